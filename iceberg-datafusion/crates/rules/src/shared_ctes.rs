//! Computes a WITH query once for all its uses, with only the columns and rows that one of them needs.
//!
//! ```text
//! WITH s AS (SELECT year, sum(x) AS x FROM t GROUP BY year)
//! SELECT * FROM s a, s b WHERE a.year = 2024 AND b.year = 2025
//!
//! Join                               Join
//!   Filter: year = 2024                Filter: year = 2024
//!     Aggregate                 =>       TableScan: $shared, which is the aggregate of 2024 and 2025
//!   Filter: year = 2025                Filter: year = 2025
//!     Aggregate                          TableScan: $shared
//! ```

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{ScalarValue, TableReference};
use datafusion::error::Result;
use datafusion::logical_expr::utils::{conjunction, disjunction};
use datafusion::logical_expr::{
    Expr, LogicalPlan, LogicalPlanBuilder, Operator, SubqueryAlias, TableProviderFilterPushDown,
    TableScan, TableSource, ident, lit,
};
use datafusion::optimizer::optimize_projections::OptimizeProjections;
use datafusion::optimizer::{OptimizerConfig, OptimizerRule};
use icesql_workarounds::tree::mentions;
use itertools::Itertools;

use crate::decorrelate::{build, has_repeatable_rows};
use crate::options::rewrites_are_on;
use crate::pushdown::PredicatePushdown;
use crate::shared::SharedTable;
use crate::simplify::{Simplify, is_comparison};

/// The start of the alias that marks each copy of a WITH query that is costly to compute.
pub const MAY_BE_SHARED: &str = "$with";

/// The rule, with [`TableFormat::is_repeatable`](crate::TableFormat::is_repeatable).
#[derive(Debug)]
pub(crate) struct SharedCtes(pub(crate) fn(&dyn TableProvider) -> bool);

impl OptimizerRule for SharedCtes {
    fn name(&self) -> &str {
        "shared_ctes"
    }

    fn rewrite(
        &self,
        mut plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        // A query that is not shared may use others that are.
        while rewrites_are_on(&config.options())
            && let queries = outermost_repeated(&plan)?
            && !queries.is_empty()
        {
            let mut uses = uses(&plan, &queries, config).unwrap_or_default();
            let mut shared = HashMap::new();
            for (name, query) in &queries {
                if let Some(uses) = uses.remove(name).filter(|uses| uses.len() > 1)
                    && self.can_share(query)?
                {
                    shared.extend(share(query, &uses)?.map(|reader| (name, reader)));
                }
            }
            plan = replace(plan, &queries, |copy| match shared.get(&copy.alias) {
                Some(reader) => Ok(reader.clone()),
                None => unmarked(&copy, copy.input.as_ref().clone()),
            })?;
        }
        // The rules to come may make a copy differ from the others, so none keeps its mark.
        plan.transform_up_with_subqueries(|node| match marked(&node) {
            Some(copy) => unmarked(copy, copy.input.as_ref().clone()).map(Transformed::yes),
            None => Ok(Transformed::no(node)),
        })
    }
}

impl SharedCtes {
    /// Whether a query stands on its own, and ends.
    fn can_share(&self, query: &SubqueryAlias) -> Result<bool> {
        let is_open =
            |part: &Expr| matches!(part, Expr::Placeholder(_) | Expr::OuterReferenceColumn(..));
        let walk = query.input.apply_with_subqueries(|node| {
            let may_not_end =
                matches!(node, LogicalPlan::TableScan(scan) if !has_repeatable_rows(scan, self.0));
            Ok(if may_not_end || mentions(node, is_open)? {
                TreeNodeRecursion::Stop
            } else {
                TreeNodeRecursion::Continue
            })
        });
        Ok(walk? != TreeNodeRecursion::Stop)
    }
}

type Queries = BTreeMap<TableReference, SubqueryAlias>;

fn marked(node: &LogicalPlan) -> Option<&SubqueryAlias> {
    match node {
        LogicalPlan::SubqueryAlias(copy) if copy.alias.table().starts_with(MAY_BE_SHARED) => {
            Some(copy)
        }
        _ => None,
    }
}

/// One copy of each query that is used more than once, other than within another such.
fn outermost_repeated(plan: &LogicalPlan) -> Result<Queries> {
    let (mut counts, mut queries) = (HashMap::<_, usize>::new(), Queries::new());
    plan.apply_with_subqueries(|node| {
        marked(node)
            .into_iter()
            .for_each(|copy| *counts.entry(copy.alias.clone()).or_default() += 1);
        Ok(TreeNodeRecursion::Continue)
    })?;
    plan.apply_with_subqueries(|node| {
        let Some(copy) = marked(node).filter(|copy| counts[&copy.alias] > 1) else {
            return Ok(TreeNodeRecursion::Continue);
        };
        queries.entry(copy.alias.clone()).or_insert_with(|| copy.clone());
        Ok(TreeNodeRecursion::Jump)
    })?;
    Ok(queries)
}

/// Replaces each copy of these queries that is not within another.
fn replace(
    plan: LogicalPlan,
    queries: &Queries,
    replacement: impl Fn(SubqueryAlias) -> Result<LogicalPlan>,
) -> Result<LogicalPlan> {
    let replaced = plan.transform_down_with_subqueries(|node| match node {
        LogicalPlan::SubqueryAlias(copy) if queries.contains_key(&copy.alias) => {
            Ok(Transformed::new(replacement(copy)?, true, TreeNodeRecursion::Jump))
        }
        other => Ok(Transformed::no(other)),
    });
    replaced.data()
}

/// `rows` under the names of a copy's columns.
fn unmarked(copy: &SubqueryAlias, rows: LogicalPlan) -> Result<LogicalPlan> {
    let columns = build::named_as(build::columns(rows.schema()), &copy.schema);
    build::project(rows, columns)
}

/// Stands for a query while the rest of the plan is optimized, to learn what is asked of it.
struct Stand(SchemaRef);

impl TableSource for Stand {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.0)
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }
}

/// For each query, a scan for each use, with its columns and filters. Columns are named by their position.
fn uses(
    plan: &LogicalPlan,
    queries: &Queries,
    config: &dyn OptimizerConfig,
) -> Result<HashMap<TableReference, Vec<TableScan>>> {
    let trial = replace(plan.clone(), queries, |copy| {
        let fields = copy.schema.fields().iter().enumerate();
        let fields = fields.map(|(at, field)| Field::clone(field).with_name(at.to_string()));
        let stand = Arc::new(Stand(Arc::new(Schema::new(fields.collect_vec()))));
        unmarked(&copy, LogicalPlanBuilder::scan(copy.alias.clone(), stand, None)?.build()?)
    })?;
    let trial = trial.transform_up_with_subqueries(|node| Simplify.rewrite(node, config))?.data;
    let trial = PredicatePushdown.rewrite(trial, config)?.data;
    let trial = trial.transform_up_with_subqueries(|node| Simplify.rewrite(node, config))?.data;
    let mut uses = HashMap::<_, Vec<_>>::new();
    OptimizeProjections::new().rewrite(trial, config)?.data.apply_with_subqueries(|node| {
        if let LogicalPlan::TableScan(scan) = node
            && queries.contains_key(&scan.table_name)
        {
            uses.entry(scan.table_name.clone()).or_default().push(scan.clone());
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(uses)
}

/// What each use reads in place of its copy. `None` where each use filters by a column that another does not, as
/// the uses may then need far fewer rows than they would share.
fn share(query: &SubqueryAlias, uses: &[TableScan]) -> Result<Option<LogicalPlan>> {
    let columns = build::columns(query.input.schema());
    let tests = uses
        .iter()
        .map(|scan| scan.filters.iter().filter_map(tested_column).into_group_map())
        .collect_vec();
    let is_common = |column: &usize| tests.iter().all(|tests| tests.contains_key(column));
    let Some(broadest) = tests.iter().find(|tests| tests.keys().all(is_common)) else {
        return Ok(None);
    };
    let mut conditions = Vec::new();
    for column in broadest.keys().sorted() {
        let of_each = tests
            .iter()
            .filter_map(|tests| conjunction(tests[column].iter().map(|&it| it.clone())));
        if let Some(condition) = disjunction(of_each.unique()) {
            let own = |part| {
                Ok(match part {
                    Expr::Column(_) => Transformed::yes(columns[*column].clone()),
                    other => Transformed::no(other),
                })
            };
            conditions.push(condition.transform_up(own)?.data);
        }
    }

    let read =
        |scan: &TableScan| scan.projection.clone().unwrap_or_else(|| (0..columns.len()).collect());
    let read: BTreeSet<_> = uses.iter().flat_map(read).collect();
    let name = |column: usize| format!("{}${column}", query.schema.field(column).name());
    let rows = build::filter(query.input.as_ref().clone(), conditions)?;
    let rows =
        build::project(rows, read.iter().map(|&it| columns[it].clone().alias(name(it))).collect())?;
    let output = |column: usize| match read.contains(&column) {
        true => Ok(ident(name(column))),
        false => ScalarValue::try_from(query.schema.field(column).data_type()).map(lit),
    };
    let outputs = build::named_as((0..columns.len()).map(output).try_collect()?, &query.schema);
    build::project(SharedTable::scan_of("$shared", rows, true)?, outputs).map(Some)
}

/// The column that a condition compares with constants, if that is all it does. Such a condition cannot fail.
fn tested_column(condition: &Expr) -> Option<(usize, &Expr)> {
    let is_plain = |part: &Expr| match part {
        Expr::BinaryExpr(binary) => {
            is_comparison(binary.op) || matches!(binary.op, Operator::And | Operator::Or)
        }
        _ => matches!(
            part,
            Expr::Column(_)
                | Expr::Literal(..)
                | Expr::InList(_)
                | Expr::IsNull(_)
                | Expr::IsNotNull(_)
        ),
    };
    let column = condition.column_refs().into_iter().exactly_one().ok()?;
    let position = column.name.parse().ok()?;
    (!build::contains(condition, |part| !is_plain(part))).then_some((position, condition))
}
