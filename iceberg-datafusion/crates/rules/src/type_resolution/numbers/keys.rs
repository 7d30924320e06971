//! One order and one equality for floats and intervals, in the keys of sorts, joins and groups.
//!
//! `ORDER BY x` becomes `ORDER BY canonical(x)`, and `GROUP BY x` becomes `GROUP BY canonical(x) AS x`. A group of
//! intervals must be shown as one of its members, so there the key is
//! `first_value(x) OVER (PARTITION BY canonical(x))`.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::JoinConstraint;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::functions_aggregate::grouping::Grouping;
use datafusion::functions_window::expr_fn::first_value;
use datafusion::logical_expr::utils::{grouping_set_to_exprlist, merge_schema};
use datafusion::logical_expr::{
    Aggregate, Distinct, Expr, ExprFunctionExt, LogicalPlan, Projection, Window, ident,
};
use icesql_workarounds::canonical;

use super::comparisons::{compare, convert, is_canonical, make_all_canonical, make_canonical};
use super::inner_nulls::split_keys;
use crate::type_resolution::type_of;

/// How the names of the columns that hold one member of each group begin.
const MEMBER: &str = "$member";

pub(super) fn rewrite(mut plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let changed = match &mut plan {
        LogicalPlan::Sort(sort) => {
            make_all_canonical(sort.expr.iter_mut().map(|key| &mut key.expr), sort.input.schema())?
                | split_keys(&mut sort.expr, sort.input.schema())
        }
        LogicalPlan::Distinct(Distinct::On(distinct)) => {
            let sorts = distinct.sort_expr.iter_mut().flatten().map(|key| &mut key.expr);
            make_all_canonical(sorts.chain(&mut distinct.on_expr), distinct.input.schema())?
        }
        LogicalPlan::Join(join) if !join.on.is_empty() => {
            let schema = merge_schema(&[&join.left, &join.right]);
            let mut changed = false;
            for (left, right) in &mut join.on {
                changed |= compare(vec![left, right], &schema)?;
            }
            // The keys of USING must be columns. Names have been resolved, so it no longer differs from ON.
            if changed {
                join.join_constraint = JoinConstraint::On;
            }
            changed
        }
        LogicalPlan::Distinct(Distinct::All(input)) => rewrite_distinct(input)?,
        LogicalPlan::Aggregate(aggregate) => rewrite_groups(aggregate)?,
        _ => false,
    };
    Ok(Transformed::new_transformed(plan, changed))
}

/// A plan of one column, with that in the canonical form of type `to`.
pub(super) fn with_canonical_column(
    plan: &Arc<LogicalPlan>,
    to: &DataType,
) -> Result<Arc<LogicalPlan>> {
    let original = Expr::from(plan.schema().qualified_field(0));
    let mut column = original.clone();
    if gives_key(plan, 0) || !convert(&mut column, to, plan.schema())? {
        return Ok(Arc::clone(plan));
    }
    project(vec![named_as(column, &original)], Arc::clone(plan))
}

fn rewrite_distinct(input: &mut Arc<LogicalPlan>) -> Result<bool> {
    let columns: Vec<Expr> = input.schema().iter().map(Expr::from).collect();
    let pending = columns.iter().enumerate().filter(|(index, _)| !gives_key(input, *index));
    let pending: Vec<_> = pending.map(|(_, column)| column).collect();
    let mut keys = group_keys(&pending, true, input)?;
    if keys.is_empty() {
        return Ok(false);
    }
    let columns =
        columns.iter().map(|column| keys.remove(column).unwrap_or_else(|| column.clone()));
    *input = project(columns.collect(), Arc::clone(input))?;
    Ok(true)
}

fn rewrite_groups(aggregate: &mut Aggregate) -> Result<bool> {
    let has_sets = matches!(aggregate.group_expr.first(), Some(Expr::GroupingSet(_)));
    let mut input = Arc::clone(&aggregate.input);
    let keys =
        group_keys(&grouping_set_to_exprlist(&aggregate.group_expr)?, !has_sets, &mut input)?;
    if keys.is_empty() {
        return Ok(false);
    }
    let replace =
        |expr: Expr| Ok(keys.get(&expr).cloned().map_or(Transformed::no(expr), Transformed::yes));
    let groups = aggregate.group_expr.iter().cloned().map(|group| match group {
        Expr::GroupingSet(_) => group.map_children(replace).data(),
        _ => replace(group).data(),
    });
    // The arguments of `grouping` must be spelt as the keys are.
    let calls = aggregate.aggr_expr.iter().map(|call| {
        let replaced = call.clone().transform_down(|part| match &part {
            Expr::AggregateFunction(call) if call.func.inner().is::<Grouping>() => {
                part.map_children(replace)
            }
            _ => Ok(Transformed::no(part)),
        })?;
        Ok(if replaced.transformed { named_as(replaced.data, call) } else { replaced.data })
    });
    *aggregate =
        Aggregate::try_new(input, groups.collect::<Result<_>>()?, calls.collect::<Result<_>>()?)?;
    Ok(true)
}

/// What to group by in place of each expression that needs it, under the same name. It may add columns to `input`.
fn group_keys(
    exprs: &[&Expr],
    are_always_together: bool,
    input: &mut Arc<LogicalPlan>,
) -> Result<HashMap<Expr, Expr>> {
    let mut keys = HashMap::new();
    for &expr in exprs.iter().filter(|expr| !is_key(expr)) {
        let (value, schema) = (expr.clone().unalias(), Arc::clone(input.schema()));
        let mut key = value.clone();
        if !make_canonical(&mut key, &schema)? {
            continue;
        }
        if canonical::has_intervals(&type_of(expr, &schema)) {
            let mut partition = vec![key];
            let others = exprs
                .iter()
                .filter(|other| are_always_together && **other != expr && !other.is_volatile());
            partition.extend(others.map(|&other| other.clone().unalias()));
            make_all_canonical(&mut partition[1..], &schema)?;
            let name = format!("{MEMBER}{}", schema.fields().len());
            let member = first_value(value).partition_by(partition).build()?.alias(&name);
            *input =
                Arc::new(LogicalPlan::Window(Window::try_new(vec![member], Arc::clone(input))?));
            key = ident(name);
        }
        keys.insert(expr.clone(), named_as(key, expr));
    }
    Ok(keys)
}

fn is_key(expr: &Expr) -> bool {
    match expr {
        Expr::Alias(alias) => is_key(&alias.expr),
        Expr::Column(column) => column.name.starts_with(MEMBER),
        _ => is_canonical(expr),
    }
}

/// Whether an earlier pass has made a key of this column.
fn gives_key(plan: &LogicalPlan, column: usize) -> bool {
    matches!(plan, LogicalPlan::Projection(projection) if is_key(&projection.expr[column]))
}

pub(super) fn named_as(expr: Expr, original: &Expr) -> Expr {
    let (qualifier, name) = original.qualified_name();
    expr.unalias().alias_qualified(qualifier, name)
}

pub(super) fn project(columns: Vec<Expr>, input: Arc<LogicalPlan>) -> Result<Arc<LogicalPlan>> {
    Ok(Arc::new(LogicalPlan::Projection(Projection::try_new(columns, input)?)))
}
