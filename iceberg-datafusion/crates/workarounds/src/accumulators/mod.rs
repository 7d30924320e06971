//! Aggregate functions with corrected accumulators. One wrapper, [`Corrected`], serves them all.

pub mod canonical;
pub(crate) mod collected;
mod distinct;
pub(crate) mod extremes;
pub(crate) mod moments;
mod monoid;
pub(crate) mod nested_extremes;
pub(crate) mod percentiles;
pub(crate) mod rounding;
mod sliding;
pub(crate) mod sums;

use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{DFSchema, ScalarValue, internal_err};
use datafusion::error::Result;
use datafusion::functions_aggregate::bit_and_or_xor::bit_xor_udaf;
use datafusion::functions_aggregate::string_agg::StringAgg;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::{AggregateOrderSensitivity, format_state_name};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Expr, ExprSchemable, GroupsAccumulator, Signature,
    StatisticsArgs, WindowFrame, WindowFunctionDefinition,
};

use self::collected::Counted;
use self::distinct::Distinct;
use self::monoid::Accumulators;
use self::nested_extremes::NestedExtreme;
use self::percentiles::Percentile;

/// An aggregate function with its own name and signature, and other accumulators where its own are wrong.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Corrected(Arc<AggregateUDF>);

/// What a workaround needs to know of a call to tell whether it is at fault.
pub(crate) struct Call<'a> {
    pub(crate) function: &'a AggregateUDF,
    /// The type of its first argument.
    pub(crate) input: DataType,
    pub(crate) is_distinct: bool,
    /// `None` outside a window.
    pub(crate) frame: Option<&'a WindowFrame>,
}

/// Wraps the function of `expr`, if that is a call of an aggregate that `is_wrong`. Tells whether it did.
pub(crate) fn correct(
    expr: &mut Expr,
    schema: &DFSchema,
    is_wrong: fn(&Call) -> bool,
) -> Result<bool> {
    let (function, arguments, is_distinct, frame) = match expr {
        Expr::AggregateFunction(call) => {
            (&mut call.func, &call.params.args, call.params.distinct, None)
        }
        Expr::WindowFunction(call) => match call.as_mut() {
            WindowFunction { fun: WindowFunctionDefinition::AggregateUDF(function), params } => {
                (function, &params.args, params.distinct, Some(&params.window_frame))
            }
            _ => return Ok(false),
        },
        _ => return Ok(false),
    };
    let input = arguments.first().map_or(Ok(DataType::Null), |first| first.get_type(schema))?;
    let applies = !function.inner().is::<Corrected>()
        && !Corrected::changes_type(function, &input)
        && is_wrong(&Call { function, input, is_distinct, frame });
    if applies {
        *function = Corrected::wrap(function);
    }
    Ok(applies)
}

impl Corrected {
    /// Wraps any aggregate function.
    pub fn wrap(function: &Arc<AggregateUDF>) -> Arc<AggregateUDF> {
        Arc::new(Self(Arc::clone(function)).into())
    }

    /// The function without the wrapper, if it has one.
    pub fn original(function: &AggregateUDF) -> &AggregateUDF {
        function.inner().downcast_ref::<Self>().map_or(function, |wrapper| &wrapper.0)
    }

    /// Whether wrapping gives the result another type, as it does for `avg` of a wide decimal. Workarounds keep types,
    /// so such a call is left to type resolution.
    pub fn changes_type(function: &AggregateUDF, input: &DataType) -> bool {
        sums::mean_type(function, input).is_some_and(|mean| {
            function.return_type(std::slice::from_ref(input)).ok() != Some(mean)
        })
    }

    /// The result of a call without DISTINCT for each of many frames, none of whose ends lies before that of the one
    /// before. `None` for a function whose partial results cannot be merged that cheaply.
    pub fn over_frames(
        function: &AggregateUDF,
        arguments: &[ArrayRef],
        result: &DataType,
        frames: &[std::ops::Range<u32>],
    ) -> Result<Option<ArrayRef>> {
        let (Some(corrected), Some(first)) =
            (function.inner().downcast_ref::<Self>(), arguments.first())
        else {
            return Ok(None);
        };
        let accumulators = (corrected.replacement(first.data_type(), result))
            .or_else(|| sums::of_floats(&corrected.0, result))
            .or_else(|| sums::of_narrow_decimals(&corrected.0, first.data_type(), result));
        accumulators.map(|accumulators| accumulators.over_frames(arguments, frames)).transpose()
    }

    fn replacement(&self, input: &DataType, result: &DataType) -> Option<Box<dyn Accumulators>> {
        sums::accumulators(&self.0, input, result)
            .or_else(|| extremes::accumulators(&self.0, input))
            .or_else(|| moments::accumulators(&self.0))
    }

    fn replacement_for(&self, call: &AccumulatorArgs) -> Option<Box<dyn Accumulators>> {
        self.replacement(first_type(call.expr_fields), call.return_type())
    }

    /// An accumulator for one group, where there is none for many. Its state is that of the function's own.
    fn simple_replacement(&self, call: &AccumulatorArgs) -> Result<Option<Box<dyn Accumulator>>> {
        let input = first_type(call.expr_fields);
        Ok(if percentiles::applies(&self.0, input) {
            Some(Box::new(Percentile::new(call)?))
        } else if nested_extremes::applies(&self.0, input) {
            Some(Box::new(NestedExtreme::new(&self.0, input)?))
        } else {
            None
        })
    }

    fn has_simple_replacement(&self, call: &AccumulatorArgs) -> bool {
        !matches!(self.simple_replacement(call), Ok(None))
    }

    /// With DISTINCT or ORDER BY, the function's own accumulators copy the values and count them.
    fn keeps_views(&self, call: &AccumulatorArgs) -> bool {
        !call.is_distinct
            && call.order_bys.is_empty()
            && collected::applies(&self.0, first_type(call.expr_fields))
    }

    fn replaces_distinct(&self, input: &DataType, result: &DataType) -> bool {
        canonical::has_intervals(input)
            || is_xor(&self.0)
            || percentiles::applies(&self.0, input)
            || self.replacement(input, result).is_some()
    }
}

/// Its own accumulators ignore `DISTINCT` within groups, and give 0 for a sliding frame of NULLs.
pub(crate) fn is_xor(function: &AggregateUDF) -> bool {
    *function == *bit_xor_udaf()
}

pub(crate) fn sorts_itself(function: &AggregateUDF) -> bool {
    function.inner().is::<StringAgg>()
}

fn first_type(arguments: &[FieldRef]) -> &DataType {
    arguments.first().map_or(&DataType::Null, |field| field.data_type())
}

impl AggregateUDFImpl for Corrected {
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
        let mean = arguments.first().and_then(|input| sums::mean_type(&self.0, input));
        mean.map_or_else(|| self.0.return_type(arguments), Ok)
    }

    fn return_field(&self, arguments: &[FieldRef]) -> Result<FieldRef> {
        let field = self.0.return_field(arguments)?;
        Ok(match sums::mean_type(&self.0, first_type(arguments)) {
            Some(mean) => Arc::new(field.as_ref().clone().with_data_type(mean)),
            None => field,
        })
    }

    fn is_nullable(&self) -> bool {
        self.0.is_nullable()
    }

    /// The value for an empty frame.
    fn default_value(&self, data_type: &DataType) -> Result<ScalarValue> {
        match moments::is_count(&self.0) {
            true => ScalarValue::new_zero(data_type),
            false => self.0.default_value(data_type),
        }
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let (input, result) = (first_type(call.input_fields), call.return_type());
        let types = if call.is_distinct && self.replaces_distinct(input, result) {
            let columns = call.input_fields.iter().chain(call.ordering_fields);
            columns.map(|column| DataType::new_list(column.data_type().clone(), true)).collect()
        } else if let Some(accumulators) = self.replacement(input, result) {
            accumulators.state_types()
        } else {
            return self.0.state_fields(call);
        };
        let field = |(index, data_type): (usize, DataType)| {
            Arc::new(Field::new(format_state_name(call.name, &index.to_string()), data_type, true))
        };
        Ok(types.into_iter().enumerate().map(field).collect())
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        if call.is_distinct
            && self.replaces_distinct(first_type(call.expr_fields), call.return_type())
        {
            let of_all =
                self.accumulator(AccumulatorArgs { is_distinct: false, ..call.clone() })?;
            return Ok(Box::new(Distinct::new(of_all, &call)?));
        }
        match self.replacement_for(&call) {
            Some(accumulators) => Ok(accumulators.single()),
            None if self.keeps_views(&call) => {
                Ok(Box::new(Counted::new(self.0.accumulator(call)?)))
            }
            None => self.simple_replacement(&call)?.map_or_else(|| self.0.accumulator(call), Ok),
        }
    }

    fn groups_accumulator_supported(&self, call: AccumulatorArgs) -> bool {
        !call.is_distinct
            && !self.has_simple_replacement(&call)
            && (self.replacement_for(&call).is_some() || self.0.groups_accumulator_supported(call))
    }

    fn create_groups_accumulator(
        &self,
        call: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        match self.replacement_for(&call) {
            _ if call.is_distinct => internal_err!("DISTINCT has an accumulator for each group"),
            Some(accumulators) => Ok(accumulators.grouped()),
            None if self.keeps_views(&call) => {
                Ok(Box::new(Counted::new(self.0.create_groups_accumulator(call)?)))
            }
            None => self.0.create_groups_accumulator(call),
        }
    }

    fn create_sliding_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let replacement =
            self.replacement_for(&call).or_else(|| sums::of_floats(&self.0, call.return_type()));
        let sliding = match replacement {
            Some(accumulators) => (!call.is_distinct).then(|| accumulators.sliding()),
            None if call.is_distinct || is_xor(&self.0) || self.has_simple_replacement(&call) => {
                None
            }
            None => self.0.create_sliding_accumulator(call.clone()).ok(),
        };
        Ok(sliding
            .filter(|accumulator| accumulator.supports_retract_batch())
            .unwrap_or_else(|| sliding::recomputing(self.clone(), &call)))
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        match sorts_itself(&self.0) {
            true => AggregateOrderSensitivity::SoftRequirement,
            false => self.0.order_sensitivity(),
        }
    }

    /// Sorted input is welcome, but not relied on.
    fn with_beneficial_ordering(
        self: Arc<Self>,
        _: bool,
    ) -> Result<Option<Arc<dyn AggregateUDFImpl>>> {
        Ok(Some(self))
    }

    fn supports_within_group_clause(&self) -> bool {
        self.0.supports_within_group_clause()
    }

    fn supports_null_handling_clause(&self) -> bool {
        self.0.supports_null_handling_clause()
    }

    fn value_from_stats(&self, statistics: &StatisticsArgs) -> Option<ScalarValue> {
        self.0.value_from_stats(statistics)
    }
}
