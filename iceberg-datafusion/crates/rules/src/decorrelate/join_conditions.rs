//! Joins whose right side is `LATERAL`, or whose condition has a subquery.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, JoinType, Spans, not_impl_err};
use datafusion::error::Result;
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{Expr, Join, LogicalPlan, Subquery, binary_expr, lit};
use itertools::Itertools;

use super::build::{self, Context, contains};
use super::clauses::{self, narrowed, outer_columns};
use super::functions::row_key;
use super::needs_join;
use super::outer::{only_if, with_outer};
use super::repeatable::make_repeatable;

/// The planner wraps a lateral item in a `Subquery` node, which may be deep in the right side of the join
/// that has the columns it mentions. This wraps that whole side.
pub(super) fn mark_lateral(mut node: LogicalPlan) -> LogicalPlan {
    fn has_lateral(plan: &LogicalPlan) -> bool {
        match plan {
            LogicalPlan::Subquery(_) => true,
            LogicalPlan::SubqueryAlias(_) | LogicalPlan::Join(_) | LogicalPlan::Projection(_) => {
                plan.inputs().into_iter().any(has_lateral)
            }
            _ => false,
        }
    }
    if let LogicalPlan::Join(join) = &mut node
        && has_lateral(&join.right)
    {
        let subquery = Arc::clone(&join.right);
        let wrapper = Subquery { subquery, outer_ref_columns: Vec::new(), spans: Spans::new() };
        join.right = Arc::new(LogicalPlan::Subquery(wrapper));
    }
    node
}

pub(super) fn rewrite(context: &Context, join: Join, is_lateral: bool) -> Result<LogicalPlan> {
    let keys = join.on.iter().cloned().map(|(l, r)| binary_expr(l, build::key_operator(&join), r));
    let on =
        keys.chain(join.filter.clone().into_iter().flat_map(split_conjunction_owned)).collect_vec();
    let is_of_left = |reference: &Expr| matches!(reference, Expr::OuterReferenceColumn(_, column) if join.left.schema().has_column(column));
    let is_lateral = is_lateral && join.right.all_out_ref_exprs().iter().any(is_of_left);
    if !is_lateral && !on.iter().any(|part| contains(part, needs_join)) {
        return LogicalPlan::Join(join).recompute_schema();
    }
    let (left, right) = (Arc::unwrap_or_clone(join.left), Arc::unwrap_or_clone(join.right));
    let plan = match (join.join_type, is_lateral) {
        (JoinType::Inner, true) => {
            clauses::filter(context, lateral(context, left, JoinType::Inner, &right, &[])?, on)?
        }
        (kind, true) => lateral(context, left, kind, &right, &on)?,
        (JoinType::Inner, false) => {
            let (joined, plain) = on.into_iter().partition(|part| contains(part, needs_join));
            clauses::filter(context, build::join(left, JoinType::Inner, right, plain)?, joined)?
        }
        (kind, false) => outer_join(context, left, kind, right, on)?,
    };
    narrowed(plan, build::columns(&join.schema))
}

fn lateral(
    context: &Context,
    left: LogicalPlan,
    kind: JoinType,
    right: &LogicalPlan,
    on: &[Expr],
) -> Result<LogicalPlan> {
    use JoinType::{Inner, Left, LeftAnti, LeftSemi};
    if !matches!(kind, Inner | Left | LeftSemi | LeftAnti) {
        return not_impl_err!("LATERAL is not supported on the right of a RIGHT or FULL join");
    }
    if on.iter().any(|part| contains(part, needs_join)) {
        // The condition becomes a filter of the lateral query, to which the left side is outer.
        let outer = |(table, field)| {
            let column = Column::from((table, field));
            (column.clone().into(), Expr::OuterReferenceColumn(Arc::clone(field), column))
        };
        let on =
            build::substitute_all(on.to_vec(), &left.schema().iter().map(outer).collect_vec())?;
        return lateral(context, left, kind, &clauses::filter(context, right.clone(), on)?, &[]);
    }
    let left_columns = build::columns(left.schema());
    let (plan, right_columns) = with_outer(context, left, &[], |outer| {
        let join = outer.dependent_join(right);
        let mut rows = join.pull_up(right)?;
        let on = join.translate_all(on, right, &rows)?;
        if matches!(kind, LeftSemi | LeftAnti) {
            rows = join.localize(rows, &mut [])?;
            rows.columns.clear();
        }
        if let Some(having) = &mut rows.having {
            having.extend(on.into_iter().filter(|part| *part != lit(true)));
            let (columns, having) = outer.join_total(&join, rows)?;
            if kind == Left {
                return columns.into_iter().map(|column| only_if(having.clone(), column)).collect();
            }
            outer.plan = build::filter(std::mem::take(&mut outer.plan), having)?;
            return Ok(columns);
        }
        if kind == Left {
            rows = rows.null_padded(context)?;
        }
        outer.join(kind, rows.plan, join.resolve([rows.conditions, on].concat())?)?;
        join.resolve(rows.columns)
    })?;
    build::project(plan, [left_columns, build::named_as(right_columns, right.schema())].concat())
}

/// The columns of one side that an expression or its subqueries mention.
fn mentioned(expr: &Expr, side: &LogicalPlan) -> Result<Vec<Expr>> {
    let all = expr.column_refs().into_iter().cloned().chain(outer_columns(expr)?);
    Ok(all.filter(|column| side.schema().has_column(column)).sorted().map(Expr::Column).collect())
}

/// A subquery that mentions only one side is evaluated for that side's rows, before the join.
fn outer_join(
    context: &Context,
    left: LogicalPlan,
    kind: JoinType,
    right: LogicalPlan,
    on: Vec<Expr>,
) -> Result<LogicalPlan> {
    let mentions = |part: &Expr, side| mentioned(part, side).map(|columns| !columns.is_empty());
    for conjunct in &on {
        if conjunct.exists(|part| {
            Ok(needs_join(part) && mentions(part, &left)? && mentions(part, &right)?)
        })? {
            return through_pairs(context, left, kind, right, on);
        }
    }
    let evaluate = |side: LogicalPlan, on: Vec<Expr>, other: Option<&LogicalPlan>| {
        with_outer(context, side, &[], |outer| {
            let mut replace = |part: Expr| -> Result<Transformed<Expr>> {
                let is_of_other =
                    |other| mentioned(&part, other).map(|columns| !columns.is_empty());
                if !needs_join(&part) || other.map_or(Ok(false), is_of_other)? {
                    return Ok(Transformed::no(part));
                }
                Ok(Transformed::new(outer.value(part)?, true, TreeNodeRecursion::Jump))
            };
            on.iter()
                .map(|part| part.clone().transform_down(&mut replace).data())
                .collect::<Result<Vec<_>>>()
        })
    };
    let (left, on) = evaluate(left, on, Some(&right))?;
    let (right, on) = evaluate(right, on, None)?;
    build::join(left, kind, right, on)
}

/// Finds the pairs of values that match with an inner join, where the subquery can be a filter:
///
/// ```text
/// a FULL JOIN b ON f(a.x, b.y)
///
/// a FULL JOIN (b LEFT JOIN (SELECT DISTINCT x, y FROM a, b WHERE f(x, y)) p ON p.y = b.y) ON p.x = a.x
/// ```
fn through_pairs(
    context: &Context,
    left: LogicalPlan,
    kind: JoinType,
    right: LogicalPlan,
    on: Vec<Expr>,
) -> Result<LogicalPlan> {
    if matches!(kind, JoinType::RightSemi | JoinType::RightAnti) {
        return through_pairs(context, right, kind.swap(), left, on);
    }
    let key = |side: &LogicalPlan| -> Result<Expr> {
        Ok(row_key(on.iter().map(|part| mentioned(part, side)).flatten_ok().try_collect()?))
    };
    let (left_key, right_key) = (key(&left)?, key(&right)?);
    let (left, right) = (make_repeatable(context, left)?, make_repeatable(context, right)?);
    let product = build::join(left.clone(), JoinType::Inner, right.clone(), Vec::new())?;
    let (groups, keys) = context.aliases([left_key.clone(), right_key.clone()]);
    let pairs = build::aggregate(clauses::filter(context, product, on)?, groups, Vec::new())?;
    let right = build::join(right, JoinType::Left, pairs, vec![right_key.eq(keys[1].clone())])?;
    build::join(left, kind, right, vec![left_key.eq(keys[0].clone())])
}
