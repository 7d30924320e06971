//! Pushdown through one join, and finding its keys.

use std::sync::Arc;

use datafusion::common::{DFSchema, JoinType, NullEquality};
use datafusion::error::Result;
use datafusion::logical_expr::utils::can_hash;
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Join, LogicalPlan, Operator};

use super::{conjunction, conjuncts, filtered, implied, inner_joins, is_pinned, push, reads_only};

pub(super) fn push_into(mut join: Join, predicates: Vec<Expr>) -> Result<LogicalPlan> {
    use JoinType::*;
    narrow_outer_join(&mut join, &predicates);
    if inner_joins::can_flatten(&join) {
        return inner_joins::push_into(join, predicates);
    }
    // For each side: whether all of its rows that the join gives come through unchanged, and whether the join
    // ignores those that match nothing.
    let (passes, drops_unmatched) = match join.join_type {
        Inner => ([true, true], [true, true]),
        Left | LeftAnti | LeftMark => ([true, false], [false, true]),
        Right | RightAnti | RightMark => ([false, true], [true, false]),
        LeftSemi => ([true, false], [true, true]),
        RightSemi => ([false, true], [true, true]),
        Full => ([false, false], [false, false]),
    };
    // For `NOT IN`, a NULL on either side counts though it matches nothing.
    let drops_unmatched = drops_unmatched.map(|drops| drops && !join.null_aware);
    let sides = [Arc::clone(join.left.schema()), Arc::clone(join.right.schema())];
    let mut below = [Vec::new(), Vec::new()];
    let mut distribute = |predicates: Vec<Expr>, allowed: [bool; 2]| {
        let mut left_over = Vec::new();
        for predicate in predicates {
            let mut open = (0..2).filter(|&side| allowed[side] && !is_pinned(&predicate));
            match open.clone().find(|&side| reads_only(&predicate, &sides[side])) {
                Some(side) => below[side].push(predicate),
                None => {
                    open.by_ref().for_each(|side| {
                        below[side].extend(implied::restricted_to(&predicate, &sides[side]))
                    });
                    left_over.push(predicate);
                }
            }
        }
        left_over
    };
    let condition =
        distribute(join.filter.take().into_iter().flat_map(conjuncts).collect(), drops_unmatched);
    let above = distribute(predicates, passes);
    set_condition(&mut join, condition);

    // A row whose key fails the other side's test matches nothing.
    let keys = join.on.iter().filter_map(|(left, right)| left.try_as_col().zip(right.try_as_col()));
    let keys: Vec<_> = keys.collect();
    let tests = below.iter().flatten().flat_map(|test| implied::through_equalities(test, &keys));
    for test in tests.collect::<Vec<_>>() {
        if let Some(side) =
            (0..2).find(|&side| drops_unmatched[side] && reads_only(&test, &sides[side]))
        {
            below[side].push(test);
        }
    }

    let [left, right] = below;
    join.left = Arc::new(push(Arc::unwrap_or_clone(join.left), left)?);
    join.right = Arc::new(push(Arc::unwrap_or_clone(join.right), right)?);
    Ok(filtered(LogicalPlan::Join(join), above))
}

/// An outer join need not add the rows that a predicate above it would drop for their NULLs.
pub(super) fn narrow_outer_join(join: &mut Join, predicates: &[Expr]) {
    let keeps_nulls_of = |side: &LogicalPlan| {
        !predicates.iter().any(|predicate| implied::rejects_nulls(predicate, side.schema()))
    };
    let (pads_left, pads_right) = match join.join_type {
        JoinType::Left => (false, true),
        JoinType::Right => (true, false),
        JoinType::Full => (true, true),
        _ => return,
    };
    join.join_type = match (
        pads_left && keeps_nulls_of(&join.left),
        pads_right && keeps_nulls_of(&join.right),
    ) {
        (false, false) => JoinType::Inner,
        (false, true) => JoinType::Left,
        (true, false) => JoinType::Right,
        (true, true) => JoinType::Full,
    };
}

/// Makes keys of the equalities among `condition`, and the join's filter of the rest.
///
/// One setting tells for all keys whether NULLs match, so `IS NOT DISTINCT FROM` makes keys only where `=` makes none.
pub(super) fn set_condition(join: &mut Join, mut condition: Vec<Expr>) {
    let kinds = [
        (Operator::Eq, NullEquality::NullEqualsNothing),
        (Operator::IsNotDistinctFrom, NullEquality::NullEqualsNull),
    ];
    for (operator, nulls) in kinds {
        if join.null_aware || !join.on.is_empty() && join.null_equality != nulls {
            continue;
        }
        condition.retain(|predicate| {
            let Some((left, right)) =
                as_key(predicate, operator, join.left.schema(), join.right.schema())
            else {
                return true;
            };
            let key = (left.clone(), right.clone());
            if !join.on.contains(&key) {
                join.on.push(key);
            }
            join.null_equality = nulls;
            false
        });
    }
    join.filter = conjunction(condition);
}

/// The left and the right side's operand, if `predicate` compares one of each by `operator`.
pub(super) fn as_key<'a>(
    predicate: &'a Expr,
    operator: Operator,
    left: &DFSchema,
    right: &DFSchema,
) -> Option<(&'a Expr, &'a Expr)> {
    let Expr::BinaryExpr(BinaryExpr { left: one, op, right: other }) = predicate else {
        return None;
    };
    if *op != operator || is_pinned(predicate) || predicate.contains_scalar_subquery() {
        return None;
    }
    let key_type = |key: &Expr, side| {
        (key.any_column_refs() && reads_only(key, side)).then(|| key.get_type(side).ok())?
    };
    [(one.as_ref(), other.as_ref()), (other.as_ref(), one.as_ref())].into_iter().find(|(a, b)| {
        key_type(a, left).is_some_and(|own| can_hash(&own) && key_type(b, right) == Some(own))
    })
}
