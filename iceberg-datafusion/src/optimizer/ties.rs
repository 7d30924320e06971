//! The conditions that tie a subquery to the outer row.
//!
//! DataFusion lifts them up to a join through whatever lies between, and there finds their columns by name
//! alone.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, JoinType, not_impl_err};
use datafusion::error::Result;
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{Distinct, Expr, LogicalPlan, LogicalPlanBuilder, ident, lit};

/// Gives each inner column of a tie a name of its own, if another column of the subquery has the same.
pub(super) fn name_apart(subquery: Arc<LogicalPlan>) -> Result<LogicalPlan> {
    let is_shared = |column: &Column| {
        subquery.exists(|node| {
            let namesakes = node.schema().fields().iter().filter(|field| *field.name() == column.name);
            let is_namesake = |output: &Expr| matches!(output, Expr::Alias(alias) if alias.name == column.name);
            Ok(namesakes.count() > 1
                || matches!(node, LogicalPlan::Projection(outputs) if outputs.expr.iter().any(is_namesake)))
        })
    };
    let mut count = 0;
    let renamed = subquery.as_ref().clone().transform_up(|node| {
        let LogicalPlan::Filter(filter) = &node else {
            return node.recompute_schema().map(Transformed::yes);
        };
        let mut copies = Vec::new();
        let mut conjuncts = split_conjunction_owned(filter.predicate.clone());
        for tie in conjuncts.iter_mut().filter(|conjunct| conjunct.contains_outer()) {
            let rewritten = std::mem::take(tie).transform_up(|part| match &part {
                Expr::Column(column) if is_shared(column)? => {
                    count += 1;
                    copies.push(part.alias(format!("$tie{count}")));
                    Ok(Transformed::yes(ident(format!("$tie{count}"))))
                }
                _ => Ok(Transformed::no(part)),
            });
            *tie = rewritten.data()?;
        }
        if copies.is_empty() {
            return Ok(Transformed::no(node));
        }
        let columns = filter.input.schema().iter().map(Expr::from).chain(copies);
        let rows = LogicalPlanBuilder::from(Arc::clone(&filter.input)).project(columns)?;
        rows.filter(conjunction(conjuncts).unwrap_or(lit(true)))?.build().map(Transformed::yes)
    });
    renamed.data()
}

/// Refuses a plan whose ties lie under an operator that they cannot be lifted through. DataFusion itself
/// takes care of the aggregates and limits of a scalar or lateral subquery.
pub(super) fn check(plan: &LogicalPlan, is_scalar: bool) -> Result<()> {
    let is_tied = |plan: &LogicalPlan| !plan.all_out_ref_exprs().is_empty();
    let search = plan.apply(|node| {
        let (obstacle, inputs) = match node {
            LogicalPlan::Aggregate(aggregate) => {
                let has_total = aggregate.group_expr.is_empty() && !is_scalar
                    || matches!(aggregate.group_expr[..], [Expr::GroupingSet(_)]);
                ("this aggregate", if has_total { node.inputs() } else { Vec::new() })
            }
            LogicalPlan::Limit(_) if !is_scalar => ("LIMIT or OFFSET", node.inputs()),
            LogicalPlan::Window(_) => ("a window function", node.inputs()),
            LogicalPlan::Distinct(Distinct::On(_)) => ("DISTINCT ON", node.inputs()),
            LogicalPlan::Join(join) => {
                use JoinType::{Full, Inner, Left, LeftAnti, LeftMark, LeftSemi};
                let optional = match join.join_type {
                    Inner => Vec::new(),
                    Full => node.inputs(),
                    Left | LeftSemi | LeftAnti | LeftMark => vec![join.right.as_ref()],
                    _ => vec![join.left.as_ref()],
                };
                ("the optional side of a join", optional)
            }
            _ => return Ok(TreeNodeRecursion::Continue),
        };
        if inputs.into_iter().any(is_tied) {
            return not_impl_err!(
                "a subquery that refers to the outer row under {obstacle} is not supported; write a join"
            );
        }
        Ok(TreeNodeRecursion::Continue)
    });
    search.map(drop)
}
