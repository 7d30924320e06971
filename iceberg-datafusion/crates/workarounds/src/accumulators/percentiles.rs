//! `median` and `percentile_cont`.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Float64Array};
use datafusion::arrow::datatypes::{DataType, Float64Type};
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::common::{ScalarValue, plan_err};
use datafusion::error::Result;
use datafusion::functions_aggregate::percentile_cont::PercentileCont;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{Accumulator, AggregateUDF};
use datafusion::physical_expr::expressions::Literal;

use crate::accumulators::canonical::Canonical;

pub(crate) fn applies(function: &AggregateUDF, input: &DataType) -> bool {
    function.inner().is::<PercentileCont>() && input.is_floating()
}

/// Keeps every value. Its state is a list of them, as that of DataFusion's is.
#[derive(Debug)]
pub(crate) struct Percentile {
    fraction: f64,
    data_type: DataType,
    values: Vec<f64>,
}

impl Percentile {
    pub(crate) fn new(call: &AccumulatorArgs) -> Result<Self> {
        let fraction = call.exprs.get(1).and_then(|it| it.downcast_ref::<Literal>());
        let Some(&ScalarValue::Float64(Some(fraction @ 0.0..=1.0))) = fraction.map(Literal::value)
        else {
            return plan_err!("the fraction of percentile_cont must be a constant from 0 to 1");
        };
        let descends = call.order_bys.first().is_some_and(|key| key.options.descending);
        let fraction = if descends { 1.0 - fraction } else { fraction };
        Ok(Self { fraction, data_type: call.return_type().clone(), values: Vec::new() })
    }
}

impl Accumulator for Percentile {
    fn update_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        let values = datafusion::arrow::compute::cast(&arguments[0], &DataType::Float64)?;
        let values = values.as_primitive::<Float64Type>().iter().flatten();
        self.values.extend(values.map(Canonical::canonical));
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        states[0].as_list::<i32>().iter().flatten().try_for_each(|list| self.update_batch(&[list]))
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let values: ArrayRef = Arc::new(Float64Array::from(self.values.clone()));
        let values = datafusion::arrow::compute::cast(&values, &self.data_type)?;
        Ok(vec![SingleRowListArrayBuilder::new(values).build_list_scalar()])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let value = self.values.len().checked_sub(1).map(|last| {
            let position = self.fraction * last as f64;
            let (_, &mut low, above) =
                self.values.select_nth_unstable_by(position as usize, f64::total_cmp);
            match above.iter().copied().min_by(f64::total_cmp) {
                Some(high) if position.fract() > 0.0 && high != low => {
                    let between = low + (high - low) * position.fract();
                    // The difference may overflow, or be one of infinities.
                    let weighted = low * (1.0 - position.fract()) + high * position.fract();
                    if between.is_finite() { between } else { weighted }
                }
                _ => low,
            }
        });
        ScalarValue::Float64(value).cast_to(&self.data_type)
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.values.capacity() * size_of::<f64>()
    }
}
