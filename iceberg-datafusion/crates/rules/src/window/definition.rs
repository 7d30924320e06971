//! What a window computes.

use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::functions_window::lead_lag::{lag_udwf, lead_udwf};
use datafusion::functions_window::nth_value::{first_value_udwf, last_value_udwf};
use datafusion::functions_window::rank::{dense_rank_udwf, rank_udwf};
use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::expressions::Literal;
use datafusion::physical_expr::window::{
    PlainAggregateWindowExpr, SlidingAggregateWindowExpr, StandardWindowExpr,
};
use datafusion::physical_expr::{PhysicalExprRef, PhysicalSortExpr};
use datafusion::physical_plan::WindowExpr;
use datafusion::physical_plan::windows::WindowUDFExpr;

use crate::execution::keys;

#[derive(Debug, Clone)]
pub(super) struct Window {
    /// Constant keys are left out.
    pub(super) partition_by: Vec<PhysicalExprRef>,
    pub(super) order_by: Vec<PhysicalSortExpr>,
    pub(super) calls: Vec<(Arc<dyn WindowExpr>, Function)>,
    /// Rows whose rank is higher may be left out.
    pub(super) top: Option<usize>,
    pub(super) input_schema: SchemaRef,
    pub(super) schema: SchemaRef,
}

#[derive(Debug, Clone)]
pub(super) enum Function {
    RowNumber,
    Rank,
    DenseRank,
    /// `lead`, or with a negative offset `lag`.
    Shift {
        offset: i64,
        default: ScalarValue,
    },
    First,
    Last,
    Aggregate(Arc<AggregateFunctionExpr>),
    /// DataFusion computes it, a partition at a time.
    Other,
}

impl Window {
    /// `None` for what is left to DataFusion.
    pub(super) fn of(
        calls: &[Arc<dyn WindowExpr>],
        input_schema: SchemaRef,
        schema: SchemaRef,
    ) -> Result<Option<Self>> {
        let keys_of = |call: &Arc<dyn WindowExpr>| {
            let (mut partition_by, mut order_by) =
                (call.partition_by().to_vec(), call.order_by().to_vec());
            partition_by.retain(|key| !key.is::<Literal>());
            order_by.retain(|key| !key.expr.is::<Literal>());
            (partition_by, order_by)
        };
        let Some(keys) = calls.first().map(keys_of) else { return Ok(None) };
        let mut all_keys = keys.0.iter().chain(keys.1.iter().map(|key| &key.expr));
        if calls.iter().any(|call| keys_of(call) != keys)
            || !all_keys.all(|key| keys::is_supported(key, &input_schema))
        {
            return Ok(None);
        }
        let function = |call| Function::of(call, &input_schema).unwrap_or(Function::Other);
        let calls = calls.iter().map(|call| (Arc::clone(call), function(call.as_ref()))).collect();
        let (partition_by, order_by) = keys;
        Ok(Some(Self { partition_by, order_by, calls, top: None, input_schema, schema }))
    }

    pub(super) fn has_keys(&self) -> bool {
        !(self.partition_by.is_empty() && self.order_by.is_empty())
    }

    /// Whether every call is an aggregate of its whole partition, in no order.
    pub(super) fn has_only_totals(&self) -> bool {
        self.order_by.is_empty()
            && self.calls.iter().all(|(call, function)| {
                let frame = call.get_window_frame();
                matches!(function, Function::Aggregate(_))
                    && frame.start_bound.is_unbounded()
                    && frame.end_bound.is_unbounded()
            })
    }
}

impl Function {
    fn of(call: &dyn WindowExpr, input: &Schema) -> Option<Self> {
        let any = call.as_any();
        let plain = any.downcast_ref().map(PlainAggregateWindowExpr::get_aggregate_expr);
        let sliding = any.downcast_ref().map(SlidingAggregateWindowExpr::get_aggregate_expr);
        if let Some(aggregate) = plain.or(sliding) {
            return ends_with(call, "filter: None")
                .then(|| Self::Aggregate(Arc::new(aggregate.clone())));
        }
        let standard = any.downcast_ref::<StandardWindowExpr>()?.get_standard_func_expr();
        let standard = standard.as_any().downcast_ref::<WindowUDFExpr>()?;
        if !ends_with(standard, "is_reversed: false, ignore_nulls: false") {
            return None;
        }
        let shift = |sign: i64| {
            let (value, rest) = standard.args().split_first()?;
            let constant =
                |it: &PhysicalExprRef| Some(it.downcast_ref::<Literal>()?.value().clone());
            let rest = rest.iter().map(constant).collect::<Option<Vec<_>>>()?;
            let offset = match rest.first() {
                None => 1,
                Some(ScalarValue::Int64(offset)) => (*offset)?,
                Some(_) => return None,
            };
            let data_type = value.data_type(input).ok().filter(|it| !it.is_null())?;
            let default = rest.get(1).unwrap_or(&ScalarValue::Null).cast_to(&data_type).ok()?;
            Some(Self::Shift { offset: offset.checked_mul(sign)?, default })
        };
        let simple = [
            (row_number_udwf(), Some(Self::RowNumber)),
            (rank_udwf(), Some(Self::Rank)),
            (dense_rank_udwf(), Some(Self::DenseRank)),
            (first_value_udwf(), Some(Self::First)),
            (last_value_udwf(), Some(Self::Last)),
            (lag_udwf(), shift(-1)),
            (lead_udwf(), shift(1)),
        ];
        simple.into_iter().find(|(function, _)| function == standard.fun())?.1
    }
}

/// Whether these are a struct's last fields. DataFusion shows a call's FILTER and IGNORE NULLS in no other way.
/// Were it to print them differently, calls would only become slower.
fn ends_with(value: &(impl std::fmt::Debug + ?Sized), fields: &str) -> bool {
    format!("{value:?}").strip_suffix(" }").is_some_and(|text| text.ends_with(fields))
}
