//! One SELECT. Its clauses are bound over the rows of FROM, and then planned in the order that they apply in:
//! WHERE, GROUP BY, HAVING, windows, QUALIFY, `unnest`, the select list, DISTINCT and ORDER BY.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::{
    Distinct, Expr, ExprSchemable, Filter, LogicalPlan, Sort, SortExpr, ident,
};
use datafusion::sql::sqlparser::ast::{
    self, GroupByExpr, OrderByExpr, Select, SelectFlavor, SelectItem,
};
use icesql_functions::Dialect;
use itertools::Itertools;

use super::columns::{Binding, Bound, project, replace};
use super::grouping::{self, GroupingSets};
use super::outputs::{self, Output};
use super::row_subqueries::without_unknown;
use super::scope::Scope;
use super::volatile::{are_alike, untagged};
use super::{Binder, contains, exprs, refuse, windows};
use crate::names;

/// The clauses after WHERE. Each step of the plan replaces the parts of them that it computes by columns.
#[derive(Default)]
pub(super) struct Clauses {
    pub(super) outputs: Vec<Output>,
    /// Set if the query aggregates.
    pub(super) groups: Option<GroupingSets>,
    having: Option<Expr>,
    qualify: Option<Expr>,
    is_distinct: bool,
    distinct_on: Vec<Expr>,
    order: Vec<SortExpr>,
}

impl Clauses {
    pub(super) fn new(outputs: Vec<Output>, groups: Option<GroupingSets>) -> Self {
        Self { outputs, groups, ..Self::default() }
    }

    pub(super) fn exprs(&mut self) -> impl Iterator<Item = &mut Expr> {
        (self.outputs.iter_mut().map(|output| &mut output.expr))
            .chain(&mut self.having)
            .chain(&mut self.qualify)
            .chain(&mut self.distinct_on)
            .chain(self.order.iter_mut().map(|key| &mut key.expr))
    }
}

impl Binder<'_> {
    pub(super) fn select(
        &mut self,
        select: Select,
        mut order_by: Vec<OrderByExpr>,
    ) -> Result<Bound> {
        let Select {
            select_token: _,
            optimizer_hints: _,
            distinct,
            select_modifiers,
            top,
            top_before_distinct: _,
            mut projection,
            exclude,
            into,
            from,
            lateral_views,
            prewhere,
            selection,
            connect_by,
            group_by,
            cluster_by,
            distribute_by,
            sort_by,
            having,
            named_window,
            qualify,
            window_before_qualify: _,
            value_table_mode,
            flavor,
        } = select;
        refuse(into.is_some(), "SELECT INTO (write CREATE TABLE ... AS SELECT)")?;
        refuse(top.is_some(), "TOP (write LIMIT)")?;
        refuse(select_modifiers.is_some() || value_table_mode.is_some(), "this form of SELECT")?;
        refuse(exclude.is_some(), "EXCLUDE after the select list")?;
        refuse(prewhere.is_some(), "PREWHERE")?;
        refuse(!connect_by.is_empty(), "CONNECT BY")?;
        if self.planner.dialect() != Dialect::Spark {
            refuse(!cluster_by.is_empty(), "CLUSTER BY")?;
            refuse(!distribute_by.is_empty(), "DISTRIBUTE BY")?;
            refuse(!sort_by.is_empty(), "SORT BY (write ORDER BY)")?;
        } else if order_by.is_empty() {
            // They order the rows within each of Spark's partitions, and here all rows are in one.
            order_by = cluster_by
                .into_iter()
                .map(|expr| OrderByExpr { expr, options: Default::default(), with_fill: None })
                .chain(sort_by)
                .collect();
        }
        if flavor == SelectFlavor::FromFirstNoSelect {
            projection = vec![SelectItem::Wildcard(Default::default())];
        }

        self.count_reads(1)?;
        let mut input = self.from(from)?;
        for view in lateral_views {
            input = self.lateral_view(input, view)?;
        }
        let mut selection = selection;
        if let Some(condition) =
            selection.take_if(|condition| !self.needs_alias(condition, &projection, &input))
        {
            input = self.filter(input, condition)?;
        }
        if matches!(&group_by, GroupByExpr::Expressions(keys, _) if keys.iter().any(|key| exprs::path(key).is_none() && !matches!(key, ast::Expr::Value(_))))
        {
            input = self.with_final_types(input)?;
        }
        let mut scope = Scope::of(&input);
        scope.windows = windows::define(named_window)?.into();
        let outputs = self.outputs(projection, &scope)?;
        if let Some(condition) = selection {
            // WHERE would compute such a value anew.
            scope.aliases.borrow_mut().retain(|alias| !alias.expr.is_volatile());
            input.plan = filter(
                input.plan,
                without_unknown(self.row_expr(condition, "WHERE", &scope)?),
                "WHERE",
            )?;
        }
        scope.aliases.take();
        scope.outputs = outputs.as_slice().into();
        let mut groups = self.group_by(group_by, &scope)?;
        let aggregates = |output: &Output| grouping::has_aggregate(&output.expr, &scope.schema);
        if having.is_some() || outputs.iter().any(aggregates) {
            groups.get_or_insert_with(GroupingSets::total);
        }

        let mut clauses = Clauses::new(outputs, groups);
        clauses.having = having.map(|test| self.later_expr(test, &clauses, &scope)).transpose()?;
        clauses.qualify =
            qualify.map(|test| self.later_expr(test, &clauses, &scope)).transpose()?;
        match distinct {
            None | Some(ast::Distinct::All) => {}
            Some(ast::Distinct::Distinct) => clauses.is_distinct = true,
            Some(ast::Distinct::On(keys)) => {
                let keys =
                    keys.into_iter().map(|key| self.key(key, "DISTINCT ON", &clauses, &scope));
                clauses.distinct_on = keys.try_collect()?;
            }
        }
        clauses.order = self.order_by(order_by, &clauses, &scope)?;
        distribute_by
            .into_iter()
            .try_for_each(|key| self.key(key, "DISTRIBUTE BY", &clauses, &scope).map(drop))?;
        self.plan_clauses(input.plan, clauses, &scope)
    }

    /// The same rows, whose columns have their final types already. A call of the library would otherwise cast them, and
    /// its argument would no longer be the same as a key of GROUP BY.
    fn with_final_types(&self, input: Bound) -> Result<Bound> {
        let (scope, zone) = (Scope::of(&input), self.planner.time_zone());
        let columns = scope.schema.iter().map(|(table, field)| {
            let column = Expr::from((table, field));
            Ok(
                match exprs::as_final(
                    column.clone(),
                    scope.final_field(&column, &zone)?.as_ref(),
                    &scope.schema,
                ) {
                    cast @ Expr::Cast(_) => cast.alias_qualified(table.cloned(), field.name()),
                    column => column,
                },
            )
        });
        Ok(Bound {
            plan: project(input.plan, columns.collect::<Result<_>>()?)?,
            columns: input.columns,
        })
    }

    /// Whether a condition has a name that is an alias of the select list, and no column.
    fn needs_alias(&self, condition: &ast::Expr, items: &[SelectItem], input: &Bound) -> bool {
        let is_alias = |name| {
            items.iter().any(|item| matches!(item, SelectItem::ExprWithAlias { alias, .. } if names::matches(name, &alias.value)))
        };
        let mut used = Vec::new();
        let _ = ast::visit_expressions(condition, |part| {
            used.extend(exprs::path(part).map(|parts| parts[0].clone()));
            ControlFlow::<()>::Continue(())
        });
        used.iter().any(|name| {
            is_alias(name)
                && self
                    .resolve(std::slice::from_ref(name), &Scope::of(input), false, false)
                    .is_err()
        })
    }

    /// Applies a WHERE clause.
    pub(super) fn filter(&mut self, input: Bound, condition: ast::Expr) -> Result<Bound> {
        let condition = without_unknown(self.row_expr(condition, "WHERE", &Scope::of(&input))?);
        Ok(Bound { plan: filter(input.plan, condition, "WHERE")?, columns: input.columns })
    }

    /// Binds an expression of a clause that sees one row at a time.
    pub(super) fn row_expr(
        &mut self,
        expr: ast::Expr,
        clause: &str,
        scope: &Scope,
    ) -> Result<Expr> {
        let expr = self.expr(expr, scope)?;
        grouping::refuse_aggregates(&expr, clause, &scope.schema)?;
        refuse_unnest(&expr, clause)?;
        Ok(untagged(expr))
    }

    /// Applies ORDER BY to the result of a query.
    pub(super) fn sort(&mut self, input: Bound, order_by: Vec<OrderByExpr>) -> Result<Bound> {
        if order_by.is_empty() {
            return Ok(input);
        }
        let mut scope = Scope::of(&input);
        scope.outputs = input.columns.iter().filter(|it| it.is_shown()).map(Output::from).collect();
        let mut clauses = Clauses::new(scope.outputs.to_vec(), None);
        clauses.order = self.order_by(order_by, &clauses, &scope)?;
        self.plan_clauses(input.plan, clauses, &scope)
    }

    fn order_by(
        &mut self,
        keys: Vec<OrderByExpr>,
        clauses: &Clauses,
        scope: &Scope,
    ) -> Result<Vec<SortExpr>> {
        let mut order = Vec::new();
        for OrderByExpr { expr, options, with_fill } in keys {
            refuse(with_fill.is_some(), "WITH FILL")?;
            let ascends = options.asc.unwrap_or(true);
            let nulls_first = options.nulls_first.unwrap_or(self.planner.nulls_first(ascends));
            let keys = match expr {
                // This is ORDER BY ALL.
                ast::Expr::Wildcard(_) => {
                    scope.outputs.iter().map(|output| output.expr.clone()).collect()
                }
                expr => vec![self.key(expr, "ORDER BY", clauses, scope)?],
            };
            for key in keys {
                let key = if self.planner.dialect() == Dialect::Spark {
                    self.spark_sort_key(key, scope)?
                } else {
                    key
                };
                order.push(key.sort(ascends, nulls_first));
            }
        }
        Ok(order)
    }

    /// A key of ORDER BY or DISTINCT ON. Only here does an output win over a column of its name.
    fn key(
        &mut self,
        key: ast::Expr,
        clause: &str,
        clauses: &Clauses,
        scope: &Scope,
    ) -> Result<Expr> {
        let mut bare = &key;
        while let ast::Expr::Nested(inner) = bare {
            bare = inner;
        }
        let output = match bare {
            ast::Expr::Identifier(name) => scope.output(name)?,
            other => outputs::at_position(other, clause, scope)?,
        };
        if let Some(output) = output {
            return Ok(output.expr.clone());
        }
        // In Spark and Trino it wins inside an expression too.
        let key = match self.planner.dialect() {
            Dialect::Icesql => self.later_expr(key, clauses, scope)?,
            _ => self.expr(key, &Scope { prefers_outputs: true, ..scope.clone() })?,
        };
        let same = scope.outputs.iter().find(|output| are_alike(&output.expr, &key));
        Ok(same.map_or(key, |output| output.expr.clone()))
    }

    /// Binds an expression that comes after the select list. Its names mean columns of FROM, unless those
    /// are gone by then, as `x` is in `SELECT sum(x) AS x .. HAVING x > 1`.
    fn later_expr(&mut self, expr: ast::Expr, clauses: &Clauses, scope: &Scope) -> Result<Expr> {
        let is_available = |expr: &Expr| match &clauses.groups {
            Some(groups) => groups.ungrouped_column(expr, &scope.schema).is_none(),
            None if clauses.is_distinct => {
                let selected = clauses.outputs.iter().map(|output| output.expr.clone());
                GroupingSets::of(selected.collect()).ungrouped_column(expr, &scope.schema).is_none()
            }
            None => true,
        };
        let over_columns = self.expr(expr.clone(), scope);
        if over_columns.as_ref().is_ok_and(is_available) {
            return over_columns;
        }
        // A subquery is remembered only once it has been bound, so one that fails would fail at each level twice.
        if over_columns.is_err() && !self.outer.is_empty() {
            return over_columns;
        }
        match self.expr(expr, &Scope { prefers_outputs: true, ..scope.clone() }) {
            Ok(over_outputs) if is_available(&over_outputs) => Ok(over_outputs),
            _ => over_columns,
        }
    }

    pub(super) fn plan_clauses(
        &mut self,
        mut plan: LogicalPlan,
        mut clauses: Clauses,
        scope: &Scope,
    ) -> Result<Bound> {
        let aggregates = clauses.exprs().any(|expr| grouping::has_aggregate(expr, &scope.schema));
        if let Some(groups) = clauses.groups.take().or(aggregates.then(GroupingSets::total)) {
            plan = self.aggregate(plan, groups, &mut clauses, scope)?;
        }
        plan = self.compute_repeated_calls(plan, &mut clauses)?;
        if let Some(condition) = clauses.having.take() {
            windows::refuse_calls(&condition, "HAVING")?;
            refuse_unnest(&condition, "HAVING")?;
            plan = filter(plan, condition, "HAVING")?;
        }
        if clauses.qualify.is_some() && !clauses.exprs().any(|expr| windows::has_call(expr)) {
            return plan_err!("QUALIFY needs a window function, in it or in the select list");
        }
        plan = self.compute_windows(plan, &mut clauses)?;
        plan = self.compute_repeated_calls(plan, &mut clauses)?;
        if let Some(condition) = clauses.qualify.take() {
            refuse_unnest(&condition, "QUALIFY")?;
            plan = filter(plan, condition, "QUALIFY")?;
        }
        plan = self.unnest(plan, clauses.exprs().collect())?;
        if !clauses.distinct_on.is_empty() {
            plan = self.compute(plan, clauses.exprs())?;
            let keys = std::mem::take(&mut clauses.distinct_on);
            plan = self.first_of_each(plan, keys, clauses.order.clone())?;
        }
        self.plan_outputs(plan, clauses, scope)
    }

    /// The select list, DISTINCT and ORDER BY.
    fn plan_outputs(
        &mut self,
        plan: LogicalPlan,
        clauses: Clauses,
        scope: &Scope,
    ) -> Result<Bound> {
        let Clauses { outputs, is_distinct, mut order, .. } = clauses;
        let (mut exprs, mut columns, mut kept) = (Vec::new(), Vec::new(), HashSet::new());
        for Output { name, expr, .. } in &outputs {
            if expr.try_as_col().is_some_and(|column| kept.insert(column)) {
                exprs.push(expr.clone());
                columns.push(expr.clone());
            } else {
                let name = self.names.unique(name);
                exprs.push(untagged(expr.clone()).alias(&name));
                columns.push(ident(name));
            }
        }

        let values = outputs.iter().map(|output| output.expr.clone()).collect_vec();
        for key in &mut order {
            if let Some(at) = values.iter().position(|value| *value == key.expr) {
                key.expr = columns[at].clone();
            } else if is_distinct {
                over_outputs(&mut key.expr, &values, &columns, scope, plan.schema())?;
            } else if let Some(column) = key.expr.try_as_col() {
                exprs.push(Expr::Column(column.clone()));
            } else {
                let (alias, column) = self.names.alias(untagged(std::mem::take(&mut key.expr)));
                exprs.push(alias);
                key.expr = column;
            }
        }
        let mut plan = project(plan, exprs.into_iter().unique().collect())?;
        if is_distinct {
            plan = LogicalPlan::Distinct(Distinct::All(Arc::new(plan)));
        }
        if !order.is_empty() {
            plan = self.compute(plan, order.iter_mut().map(|key| &mut key.expr))?;
            let expr = order.into_iter().unique_by(|key| key.expr.clone()).collect();
            plan = LogicalPlan::Sort(Sort { expr, input: Arc::new(plan), fetch: None });
        }
        let plan = project(plan, columns)?;
        let named = outputs.into_iter().zip(plan.schema().columns());
        let columns = named.map(|(output, column)| Binding::new(output.table, output.name, column));
        Ok(Bound { columns: columns.collect(), plan })
    }
}

/// Rewrites a sort key of SELECT DISTINCT, which can be computed only from what is selected.
fn over_outputs(
    key: &mut Expr,
    values: &[Expr],
    columns: &[Expr],
    scope: &Scope,
    schema: &DFSchema,
) -> Result<()> {
    let (values, columns): (Vec<_>, Vec<_>) = (values.iter().cloned().zip(columns.iter().cloned()))
        .filter(|(value, _)| !grouping::is_constant(value))
        .unzip();
    replace([&mut *key], &values, &columns)?;
    let Some(column) = GroupingSets::of(columns).ungrouped_column(key, schema) else {
        return Ok(());
    };
    let known = scope.columns.iter().find(|binding| binding.column == column);
    let what = known.map_or("a key of ORDER BY", |binding| &binding.name);
    plan_err!("with SELECT DISTINCT, {what} must be in the select list to be sorted by")
}

fn refuse_unnest(expr: &Expr, clause: &str) -> Result<()> {
    refuse(contains(expr, |part| matches!(part, Expr::Unnest(_))), &format!("unnest in {clause}"))
}

/// Fails unless `condition` is true or false.
pub(super) fn check_condition(condition: &Expr, clause: &str, schema: &DFSchema) -> Result<()> {
    match condition.get_type(schema) {
        Ok(DataType::Boolean | DataType::Null) | Err(_) => Ok(()),
        Ok(other) => {
            plan_err!("the condition of {clause} must be true or false, but it is {other}")
        }
    }
}

pub(super) fn filter(plan: LogicalPlan, condition: Expr, clause: &str) -> Result<LogicalPlan> {
    check_condition(&condition, clause, plan.schema())?;
    Filter::try_new(untagged(condition), Arc::new(plan)).map(LogicalPlan::Filter)
}
