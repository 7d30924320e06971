//! Finds what DataFusion's encoding of an operator drops without an error.

use datafusion::physical_expr::window::{
    PlainAggregateWindowExpr, SlidingAggregateWindowExpr, StandardWindowExpr, WindowExpr,
};
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::memory::LazyMemoryExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};

use super::Plan;

/// Whether `decoded` does what `operator` does. Some limits are cut to 32 bits.
pub(super) fn survives(operator: &Plan, decoded: &Plan) -> bool {
    let skip = |plan: &Plan| plan.downcast_ref::<GlobalLimitExec>().map(GlobalLimitExec::skip);
    let windows = (operator.downcast_ref::<WindowAggExec>().map(WindowAggExec::window_expr))
        .or(operator.downcast_ref::<BoundedWindowAggExec>().map(BoundedWindowAggExec::window_expr));
    // A series forgets that its one column was projected away.
    let is_bare_series = operator.is::<LazyMemoryExec>() && operator.schema().fields().is_empty();
    same_types(operator, decoded)
        && !is_bare_series
        && (operator.fetch(), skip(operator)) == (decoded.fetch(), skip(decoded))
        && windows.into_iter().flatten().all(|window| is_plain(window.as_ref()))
}

pub(super) fn same_types(one: &Plan, other: &Plan) -> bool {
    let (one, other) = (one.schema(), other.schema());
    let types = one.fields().iter().map(|field| field.data_type());
    types.eq(other.fields().iter().map(|field| field.data_type()))
}

/// A window function loses its `FILTER`, its `IGNORE NULLS`, and that the optimizer has reversed it.
/// Only its `Debug` form tells of those.
fn is_plain(window: &dyn WindowExpr) -> bool {
    let any = window.as_any();
    if let Some(standard) = any.downcast_ref::<StandardWindowExpr>() {
        let function = standard.get_standard_func_expr();
        return format!("{function:?}").ends_with("is_reversed: false, ignore_nulls: false }");
    }
    let aggregate = (any.downcast_ref().map(PlainAggregateWindowExpr::get_aggregate_expr))
        .or(any.downcast_ref().map(SlidingAggregateWindowExpr::get_aggregate_expr));
    aggregate.is_some_and(|aggregate| !aggregate.is_reversed() && aggregate.order_bys().is_empty())
        && format!("{window:?}").ends_with("filter: None }")
}
