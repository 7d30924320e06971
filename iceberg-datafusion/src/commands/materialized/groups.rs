//! The delta of a view that ends in an aggregate or window: the groups that changed go as they are stored, and come anew.

use datafusion::error::Result;
use datafusion::logical_expr::{
    BinaryExpr, Expr, ExprSchemable, LogicalPlan, Operator, SortExpr, ident, lit,
};
use itertools::Itertools;

use super::delta::Deltas;
use super::shape::{Top, calls, traced};
use super::storage::{Storage, column};
use super::totals::Totals;
use crate::commands::plans::{self, columns, extend, filter, is_plain, numbered, project, union};
use crate::provider::changes::SIGN;

/// How the new rows of a changed group are found.
pub(super) enum Strategy {
    /// From its stored row and the change, where they tell.
    Adjust(Totals),
    /// While rows only come, as the first of those and its stored row in this order.
    KeepFirst(Vec<SortExpr>),
    Recompute,
}

impl Strategy {
    pub(super) fn of(top: &Top) -> Self {
        Totals::of(top)
            .map(Self::Adjust)
            .or_else(|| stored_order(top).map(Self::KeepFirst))
            .unwrap_or(Self::Recompute)
    }

    pub(super) fn describe(&self) -> &'static str {
        match self {
            Self::Adjust(_) => {
                "adjusts the stored groups, and recomputes one only where that cannot tell"
            }
            Self::KeepFirst(_) => {
                "compares new rows with the stored ones; after deletes, recomputes the keys that changed"
            }
            Self::Recompute => "recomputes the groups that changed",
        }
    }
}

/// A delta of stored rows.
pub(super) async fn delta(
    top: &Top,
    deltas: &Deltas<'_>,
    storage: &Storage<'_>,
) -> Result<Option<LogicalPlan>> {
    let (keys, positions): (Vec<_>, Vec<_>) = top.keys.iter().cloned().unzip();
    let Some(changes) = deltas.of(top.input()).await? else { return Ok(None) };
    let coming = |rows: LogicalPlan| storage.delta(top.finish(rows)?, lit(1i64));
    let mut parts = Vec::new();
    let (stored, unknown) = match Strategy::of(top) {
        Strategy::Adjust(totals) => {
            let (changes, own_keys) = totals.of_changes(changes, &keys)?;
            let Some(changes) = deltas.hold(Some(changes), &own_keys).await? else {
                return Ok(None);
            };
            let stored = storage.rows_with(&changes, &positions).await?;
            let adjusted = totals.adjust(top, storage, &changes, stored.clone())?;
            let Some(adjusted) = deltas.hold(Some(adjusted), &[]).await? else { return Ok(None) };
            let (known, unknown) = totals.split(top, adjusted.plan)?;
            parts.push(coming(known)?);
            (stored, deltas.touched(Some(unknown), &own_keys).await?)
        }
        strategy => {
            let Some(changes) = deltas.hold(Some(changes), &[ident(SIGN)]).await? else {
                return Ok(None);
            };
            let Some(touched) = deltas.touched(Some(changes.plan.clone()), &keys).await? else {
                return Ok(None);
            };
            let stored = storage.rows_with(&touched, &positions).await?;
            match strategy {
                Strategy::KeepFirst(order) if changes.only_adds() => {
                    let new = coming(plans::over(
                        &top.node,
                        project(changes.plan, columns(top.input().schema()))?,
                    )?)?;
                    parts.extend(first_of_each(storage, new, stored.clone(), &positions, order)?);
                    (stored, None)
                }
                _ => (stored, Some(touched)),
            }
        }
    };
    if let Some(unknown) = unknown {
        parts.push(coming(plans::over(&top.node, unknown.select(top.input().clone(), &keys)?)?)?);
    }
    parts.push(going(stored)?);
    union(parts)
}

fn going(stored: LogicalPlan) -> Result<LogicalPlan> {
    extend(stored, [lit(-1i64).alias(SIGN)])
}

/// In a tie, the stored row stays.
fn first_of_each(
    storage: &Storage<'_>,
    new: LogicalPlan,
    stored: LogicalPlan,
    keys: &[usize],
    mut order: Vec<SortExpr>,
) -> Result<Option<LogicalPlan>> {
    order.push(ident(SIGN).sort(true, false));
    let first = |rows| {
        let rows = numbered(rows, keys.iter().copied().map(column).collect(), order, "$place")?;
        project(
            filter(rows, [ident("$place").eq(lit(1i64))])?,
            storage.columns().into_iter().chain([lit(1i64).alias(SIGN)]),
        )
    };
    union([new, going(stored)?])?.map(first).transpose()
}

/// For `row_number() OVER (.. ORDER BY keys) = 1` and no other filter, that order over stored rows.
fn stored_order(top: &Top) -> Option<Vec<SortExpr>> {
    let LogicalPlan::Window(window) = &top.node else { return None };
    let call = calls(window).exactly_one().ok().filter(|call| call.fun.name() == "row_number")?;
    let filters = top.above.iter().filter_map(|step| {
        if let LogicalPlan::Filter(filter) = step { Some(filter) } else { None }
    });
    let filter = filters.exactly_one().ok()?;
    let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq | Operator::LtEq, right }) =
        traced(filter.predicate.clone(), &filter.input)?
    else {
        return None;
    };
    let mut number = *left;
    while let Expr::Cast(cast) = number {
        number = *cast.expr;
    }
    let is_one =
        right.as_literal().is_some_and(|it| it.data_type().is_integer() && it.to_string() == "1");
    if !is_one || columns(&window.schema).last() != Some(&number) {
        return None;
    }
    let stored = |key: SortExpr| {
        key.expr.get_type(window.input.schema()).ok().filter(is_plain)?;
        Some(key.with_expr(column(top.stored(&key.expr)?)))
    };
    call.params.order_by.into_iter().map(stored).collect()
}
