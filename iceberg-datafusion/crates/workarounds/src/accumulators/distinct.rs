//! DISTINCT for any aggregate.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray, new_empty_array};
use datafusion::arrow::compute::{concat, filter};
use datafusion::common::ScalarValue;
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::error::Result;
use datafusion::logical_expr::Accumulator;
use datafusion::logical_expr::function::AccumulatorArgs;

use crate::accumulators::canonical;

/// Passes on the first row with each value.
#[derive(Debug)]
pub(crate) struct Distinct {
    inner: Box<dyn Accumulator>,
    seen: HashSet<ScalarValue>,
    /// The rows passed on: for each argument and sort key, its values in pieces.
    columns: Vec<Vec<ArrayRef>>,
    bytes: usize,
}

impl Distinct {
    pub(crate) fn new(inner: Box<dyn Accumulator>, call: &AccumulatorArgs) -> Result<Self> {
        let arguments = call.expr_fields.iter().map(|field| Ok(field.data_type().clone()));
        let keys = call.order_bys.iter().map(|key| key.expr.data_type(call.schema));
        let columns = arguments.chain(keys).map(|data_type| Ok(vec![new_empty_array(&data_type?)]));
        Ok(Self { inner, seen: HashSet::new(), columns: columns.collect::<Result<_>>()?, bytes: 0 })
    }
}

impl Accumulator for Distinct {
    fn update_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        let keys = canonical::of(&arguments[0])?;
        let is_new = (0..keys.len())
            .map(|row| Ok(self.seen.insert(ScalarValue::try_from_array(&keys, row)?)));
        let is_new = BooleanArray::from(is_new.collect::<Result<Vec<_>>>()?);
        if is_new.true_count() == 0 {
            return Ok(());
        }
        let new = arguments.iter().map(|column| filter(column, &is_new));
        let new = new.collect::<Result<Vec<_>, _>>()?;
        for (pieces, piece) in self.columns.iter_mut().zip(&new) {
            self.bytes += piece.to_data().get_slice_memory_size()?;
            pieces.push(Arc::clone(piece));
        }
        self.inner.update_batch(&new)
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        (0..states[0].len()).try_for_each(|row| {
            let columns = states.iter().map(|lists| lists.as_list::<i32>().value(row));
            self.update_batch(&columns.collect::<Vec<_>>())
        })
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let list = |pieces: &Vec<ArrayRef>| {
            let values = concat(&pieces.iter().map(AsRef::as_ref).collect::<Vec<_>>())?;
            Ok(SingleRowListArrayBuilder::new(values).build_list_scalar())
        };
        self.columns.iter().map(list).collect()
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        self.inner.evaluate()
    }

    fn size(&self) -> usize {
        self.inner.size() + self.seen.capacity() * size_of::<ScalarValue>() + self.bytes
    }
}
