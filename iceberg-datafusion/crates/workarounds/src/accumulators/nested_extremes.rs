//! `min` and `max` of lists and structs.

use std::cmp::Ordering;

use datafusion::arrow::array::{Array, ArrayRef, make_comparator};
use datafusion::arrow::compute::{SortOptions, concat};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::{Accumulator, AggregateUDF};

use super::extremes::better;
use crate::accumulators::canonical;

pub(crate) fn applies(function: &AggregateUDF, input: &DataType) -> bool {
    input.is_nested() && better(function).is_some()
}

/// Its state is the best value so far, as that of DataFusion's is.
#[derive(Debug)]
pub(crate) struct NestedExtreme {
    better: Option<Ordering>,
    best: ScalarValue,
}

impl NestedExtreme {
    pub(crate) fn new(function: &AggregateUDF, data_type: &DataType) -> Result<Self> {
        Ok(Self { better: better(function), best: ScalarValue::try_new_null(data_type)? })
    }
}

impl Accumulator for NestedExtreme {
    fn update_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        let values = concat(&[&self.best.to_array()?, &arguments[0]])?;
        let keys = canonical::of(&values)?;
        let compare = make_comparator(&keys, &keys, SortOptions::default().nulls_last())?;
        let rows = (0..values.len()).filter(|&row| values.is_valid(row));
        let pick = |best, row| if Some(compare(row, best)) == self.better { row } else { best };
        if let Some(best) = rows.reduce(pick) {
            self.best = ScalarValue::try_from_array(&values, best)?.compacted();
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.update_batch(states)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.best.clone()])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok(self.best.clone())
    }

    fn size(&self) -> usize {
        self.best.size()
    }
}
