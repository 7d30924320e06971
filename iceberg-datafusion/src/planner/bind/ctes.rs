//! WITH queries. Each is bound once, and each use of it copies its plan.

use std::sync::Arc;

use datafusion::arrow::datatypes::{Field, Schema};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{TableReference, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::planner::ContextProvider;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::{
    Ident, SetExpr, SetOperator, SetQuantifier, TableAlias, With,
};
use icesql_rules::MAY_BE_SHARED;
use icesql_rules::decorrelate::COMPUTED_ONCE;

use super::columns::{Bound, UniqueNames, project};
use super::{Binder, contains, from, input_order, refuse, set_operations, subqueries};
use crate::error::error_at;
use crate::names;
use crate::planner::table_functions;

pub(super) struct Cte {
    alias: TableAlias,
    /// A recursive query has none until its first term is bound, and then the rows of its last round.
    rows: Option<Bound>,
    reads: usize,
    is_used: bool,
}

impl Cte {
    fn name(&self) -> &str {
        &self.alias.name.value
    }
}

impl Binder<'_> {
    /// Brings the queries of a WITH clause into scope.
    pub(super) fn with(&mut self, with: With) -> Result<()> {
        let first = self.ctes.len();
        for cte in with.cte_tables {
            let (alias, index, reads) = (cte.alias, self.ctes.len(), self.reads);
            if self.ctes[first..].iter().any(|earlier| names::matches(&alias.name, earlier.name()))
            {
                let message = format!("the WITH query {} is defined twice", alias.name);
                return Err(error_at(alias.name.span, message));
            }
            if with.recursive {
                self.ctes.push(Cte { alias: alias.clone(), rows: None, reads: 1, is_used: false });
            }
            let rows = self.query_of_cte(*cte.query, with.recursive.then_some(index))?;
            let rows = computed_once(rows, &mut self.names)?;
            let rows = self.may_be_shared(rows)?;
            let rows = Some(from::aliased(rows, &alias)?);
            self.ctes.truncate(index);
            self.ctes.push(Cte { alias, rows, reads: self.reads - reads, is_used: false });
            self.reads = reads;
        }
        Ok(())
    }

    /// Marks a query that does more than scan, so that the optimizer can find its copies and compute it once.
    fn may_be_shared(&mut self, rows: Bound) -> Result<Bound> {
        use LogicalPlan::{Aggregate, Distinct, Filter, Join, SubqueryAlias, Window};
        // A join with no filter may give far more rows than its uses would ask of their own copies.
        let is_costly = |node: &LogicalPlan| match node {
            Filter(filter) if contains(&filter.predicate, |part| part.as_literal().is_some()) => {
                filter.input.exists(|below| Ok(matches!(below, Join(_))))
            }
            _ => Ok(matches!(node, Aggregate(_) | Distinct(_) | Window(_))),
        };
        let is_outer = |part: &Expr| matches!(part, Expr::OuterReferenceColumn(..));
        // The rows of a correlated query differ, and those of a sorted one are expected in order.
        if !rows.plan.exists(is_costly)?
            || matches!(&rows.plan, SubqueryAlias(node) if node.alias.table().starts_with(COMPUTED_ONCE))
            || !self.outer.is_empty() && subqueries::has(&rows.plan, is_outer)?
            || input_order::with_sort_keys(&rows.plan, &mut self.names)?.is_some()
        {
            return Ok(rows);
        }
        let mark = table_functions::unique_name(MAY_BE_SHARED);
        Ok(Bound::over(rows.columns, LogicalPlanBuilder::from(rows.plan).alias(mark)?.build()?))
    }

    /// The rows of the WITH query of this name.
    pub(super) fn cte(&mut self, name: &Ident) -> Result<Bound> {
        let found = names::find(name, self.ctes.iter().map(Cte::name))?.map(str::to_owned);
        let Some(cte) = self.ctes.iter_mut().rfind(|cte| Some(cte.name()) == found.as_deref())
        else {
            return Err(names::unknown("table", name, self.ctes.iter().map(Cte::name)));
        };
        let Some(rows) = cte.rows.clone() else {
            let message = format!("{name} can read itself only in the second query of a UNION");
            return Err(error_at(name.span, message));
        };
        cte.is_used = true;
        let reads = cte.reads;
        self.count_reads(reads)?;
        self.with_unique_names(rows)
    }

    /// Binds `first UNION second`, where `second` may read the last round of the WITH query at `index`.
    pub(super) fn recursive_term(
        &mut self,
        index: usize,
        first: Bound,
        operator: SetOperator,
        quantifier: SetQuantifier,
        second: SetExpr,
    ) -> Result<Bound> {
        let name = self.ctes[index].name().to_owned();
        if operator == SetOperator::Union {
            let fields = first.plan.schema().fields().iter();
            let fields: Vec<_> =
                fields.map(|field| Field::clone(field).with_nullable(true)).collect();
            let table = self.planner.create_cte_work_table(&name, Arc::new(Schema::new(fields)))?;
            let scan = LogicalPlanBuilder::scan(TableReference::bare(name.as_str()), table, None)?;
            let last_round = Bound::over(first.columns.clone(), scan.build()?);
            self.ctes[index].rows = Some(from::aliased(last_round, &self.ctes[index].alias)?);
        }
        let second = self.set_expr(second, None)?;
        if !self.ctes[index].is_used {
            return self.set_operation(first, operator, quantifier, second);
        }
        if !self.planner.options().execution.enable_recursive_ctes {
            return plan_err!("recursive queries are switched off in this session");
        }
        use SetQuantifier::{All, Distinct, None as Plain};
        refuse(!matches!(quantifier, All | Distinct | Plain), "BY NAME in a recursive query")?;
        set_operations::check_widths(&first, operator, &second)?;
        let plan = LogicalPlanBuilder::from(first.plan);
        let plan = plan.to_recursive_query(name, second.plan, quantifier != All)?.build()?;
        Ok(Bound::over(first.columns, plan))
    }
}

/// Marks a query whose rows could differ between two runs, so that all its uses read the same.
pub(super) fn computed_once(rows: Bound, names: &mut UniqueNames) -> Result<Bound> {
    let search = rows.plan.apply_with_subqueries(|node| {
        Ok(match node {
            LogicalPlan::Limit(_) => TreeNodeRecursion::Stop,
            _ => TreeNodeRecursion::Continue,
        })
    });
    if search? != TreeNodeRecursion::Stop && !subqueries::has(&rows.plan, Expr::is_volatile_node)? {
        return Ok(rows);
    }
    let once =
        |plan| LogicalPlanBuilder::from(plan).alias(table_functions::unique_name(COMPUTED_ONCE));
    let Some((with_keys, keys)) = input_order::with_sort_keys(&rows.plan, names)? else {
        return Ok(Bound::over(rows.columns, once(rows.plan)?.build()?));
    };
    // All uses must have one plan under the mark, so an aggregate that takes their order must find it above.
    let sorted = once(with_keys)?.sort(keys)?.build()?;
    let columns =
        sorted.schema().iter().take(rows.plan.schema().fields().len()).map(Expr::from).collect();
    Ok(Bound::over(rows.columns, project(sorted, columns)?))
}
