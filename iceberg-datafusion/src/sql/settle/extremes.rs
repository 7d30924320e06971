//! `min` and `max` of floats. With groups, DataFusion's miss the infinities and lose track at a NaN.

use std::cmp::Ordering;
use std::sync::Arc;

use datafusion::arrow::datatypes::{
    ArrowNativeTypeOp, ArrowPrimitiveType, DataType, FieldRef, Float32Type, Float64Type,
};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::functions_aggregate::min_max::{Max, Min};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, GroupsAccumulator, ReversedUDAF, Signature,
    StatisticsArgs,
};
use datafusion_functions_aggregate_common::aggregate::groups_accumulator::prim_op::PrimitiveGroupsAccumulator;

/// DataFusion's `min` or `max`, which within groups goes by the order that sorts use.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct FloatExtreme(AggregateUDF);

impl FloatExtreme {
    /// `None` for any other function.
    pub(crate) fn replacing(function: &AggregateUDF) -> Option<Arc<AggregateUDF>> {
        let is_extreme = function.inner().is::<Min>() || function.inner().is::<Max>();
        is_extreme.then(|| Arc::new(Self(function.clone()).into()))
    }

    fn by_group<T: ArrowPrimitiveType + Send>(&self) -> Box<dyn GroupsAccumulator> {
        let (better, start) = match self.0.inner().is::<Min>() {
            true => (Ordering::Less, T::Native::MAX_TOTAL_ORDER),
            false => (Ordering::Greater, T::Native::MIN_TOTAL_ORDER),
        };
        let keep_better = move |best: &mut T::Native, value: T::Native| {
            if value.compare(*best) == better {
                *best = value;
            }
        };
        let groups = PrimitiveGroupsAccumulator::<T, _>::new(&T::DATA_TYPE, keep_better);
        Box::new(groups.with_starting_value(start))
    }
}

impl AggregateUDFImpl for FloatExtreme {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn coerce_types(&self, arguments: &[DataType]) -> Result<Vec<DataType>> {
        self.0.coerce_types(arguments)
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        self.0.return_type(arguments)
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        self.0.state_fields(call)
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        self.0.accumulator(call)
    }

    fn groups_accumulator_supported(&self, call: AccumulatorArgs) -> bool {
        matches!(call.return_type(), DataType::Float32 | DataType::Float64)
    }

    fn create_groups_accumulator(
        &self,
        call: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(match call.return_type() {
            DataType::Float32 => self.by_group::<Float32Type>(),
            _ => self.by_group::<Float64Type>(),
        })
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        self.0.order_sensitivity()
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        ReversedUDAF::Identical
    }

    fn value_from_stats(&self, statistics: &StatisticsArgs) -> Option<ScalarValue> {
        self.0.value_from_stats(statistics)
    }
}
