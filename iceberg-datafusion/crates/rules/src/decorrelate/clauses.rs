//! Subqueries in the expressions of an operator with one input. Their joins go below it.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, not_impl_err};
use datafusion::error::Result;
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{Distinct, Expr, LogicalPlan};
use itertools::Itertools;

use super::build::{self, Context, contains};
use super::outer::with_outer;
use super::{needs_join, subquery_of};
use icesql_workarounds::tree::map_named;

pub(super) fn rewrite(context: &Context, node: LogicalPlan) -> Result<LogicalPlan> {
    let mut input = match &node {
        LogicalPlan::Filter(node) => {
            let conjuncts = split_conjunction_owned(node.predicate.clone());
            return filter(context, node.input.as_ref().clone(), conjuncts);
        }
        LogicalPlan::Projection(_)
        | LogicalPlan::Aggregate(_)
        | LogicalPlan::Window(_)
        | LogicalPlan::Sort(_)
        | LogicalPlan::Repartition(_)
        | LogicalPlan::Distinct(Distinct::On(_)) => node.inputs()[0].clone(),
        _ => return not_impl_err!("a subquery is not supported in this clause"),
    };
    let outputs = build::columns(node.schema());
    let renamed = match &node {
        LogicalPlan::Sort(_) => expose_sort_columns(context, &node, &mut input)?,
        _ => Vec::new(),
    };
    let (input, node) = with_outer(context, input, &renamed, |outer| {
        // Expressions that were equal stay so, as those of grouping sets and DISTINCT ON must.
        let mut replaced: Vec<(Expr, Expr)> = Vec::new();
        let mut replace = |part: Expr| -> Result<Transformed<Expr>> {
            if !needs_join(&part) {
                return Ok(Transformed::no(part));
            }
            let value = match replaced.iter().find(|(from, _)| *from == part) {
                Some((_, value)) => value.clone(),
                None => outer.value(part.clone())?,
            };
            replaced.push((part, value.clone()));
            Ok(Transformed::new(value, true, TreeNodeRecursion::Jump))
        };
        Ok(map_named(node.clone(), |expr| expr.transform_down(&mut replace))?.data)
    })?;
    let mut node = node.map_children(|_| Ok(Transformed::yes(input.clone())))?.data;
    if let LogicalPlan::Sort(sort) = &mut node {
        sort.expr.iter_mut().for_each(|key| key.expr = std::mem::take(&mut key.expr).unalias());
    }
    narrowed(node.recompute_schema()?, outputs)
}

/// The rows of `input` that meet all the conditions.
pub(super) fn filter(
    context: &Context,
    input: LogicalPlan,
    conjuncts: Vec<Expr>,
) -> Result<LogicalPlan> {
    let outputs = build::columns(input.schema());
    let (joined, plain): (Vec<_>, Vec<_>) =
        conjuncts.into_iter().partition(|conjunct| contains(conjunct, needs_join));
    let (plan, ()) = with_outer(context, build::filter(input, plain)?, &[], |outer| {
        joined.iter().try_for_each(|conjunct| outer.filter(conjunct.clone()))
    })?;
    narrowed(plan, outputs)
}

/// Drops the columns that the joins have added.
pub(super) fn narrowed(plan: LogicalPlan, outputs: Vec<Expr>) -> Result<LogicalPlan> {
    if plan.schema().fields().len() == outputs.len() {
        Ok(plan)
    } else {
        build::project(plan, outputs)
    }
}

/// The outer columns that the subqueries of an expression mention.
pub(super) fn outer_columns(expr: &Expr) -> Result<Vec<Column>> {
    let mut columns = Vec::new();
    expr.apply(|part| {
        for reference in subquery_of(part).iter().flat_map(|subquery| &subquery.outer_ref_columns) {
            if let Expr::OuterReferenceColumn(_, column) = reference {
                columns.push(column.clone());
            }
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(columns)
}

/// A subquery in ORDER BY may mention a column that is not selected. This adds each such to the select
/// list, and gives the name that it has there.
fn expose_sort_columns(
    context: &Context,
    sort: &LogicalPlan,
    input: &mut LogicalPlan,
) -> Result<Vec<(Column, Expr)>> {
    let LogicalPlan::Projection(select) = input else { return Ok(Vec::new()) };
    let mentioned: Vec<_> =
        sort.expressions().iter().map(outer_columns).flatten_ok().try_collect()?;
    let missing = mentioned.into_iter().unique().filter(|column| {
        !select.schema.has_column(column) && select.input.schema().has_column(column)
    });
    let missing = missing.collect_vec();
    let (aliases, added) = context.aliases(missing.iter().cloned().map(Expr::Column));
    let exprs = [select.expr.clone(), aliases].concat();
    *input = build::project(Arc::unwrap_or_clone(Arc::clone(&select.input)), exprs)?;
    Ok(missing.into_iter().zip(added).collect())
}
