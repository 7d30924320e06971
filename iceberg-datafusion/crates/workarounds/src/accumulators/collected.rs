//! Accumulators that keep their input, with the long values of view arrays counted in their size.

use datafusion::arrow::array::{ArrayRef, BooleanArray};
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::functions_aggregate::array_agg::ArrayAgg;
use datafusion::logical_expr::{Accumulator, AggregateUDF, EmitTo, GroupsAccumulator};
use icesql_common::{compact_sparse_column, view_buffers_size};

pub(crate) fn applies(function: &AggregateUDF, input: &DataType) -> bool {
    function.inner().is::<ArrayAgg>() && has_views(input)
}

fn has_views(data_type: &DataType) -> bool {
    let inside = |field: &Field| has_views(field.data_type());
    match data_type {
        DataType::List(item) | DataType::LargeList(item) | DataType::Map(item, _) => inside(item),
        DataType::Struct(fields) => fields.iter().any(|field| inside(field)),
        other => matches!(other, DataType::Utf8View | DataType::BinaryView),
    }
}

#[derive(Debug)]
pub(super) struct Counted<A> {
    inner: A,
    uncounted: usize,
}

impl<A> Counted<A> {
    pub(super) fn new(inner: A) -> Self {
        Self { inner, uncounted: 0 }
    }

    fn keep(&mut self, columns: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
        let columns = columns.iter().map(compact_sparse_column).collect::<Result<Vec<_>, _>>()?;
        self.uncounted += columns.iter().map(view_buffers_size).sum::<usize>();
        Ok(columns)
    }
}

impl Accumulator for Counted<Box<dyn Accumulator>> {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let values = self.keep(values)?;
        self.inner.update_batch(&values)
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        let states = self.keep(states)?;
        self.inner.merge_batch(&states)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        self.inner.state()
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        self.inner.evaluate()
    }

    fn size(&self) -> usize {
        self.inner.size() + self.uncounted
    }
}

impl Counted<Box<dyn GroupsAccumulator>> {
    /// The groups that stay are taken to keep their share of the values.
    fn emit<T>(&mut self, emit: impl FnOnce(&mut dyn GroupsAccumulator) -> T) -> T {
        let before = self.inner.size().max(1);
        let emitted = emit(self.inner.as_mut());
        let share = self.inner.size().min(before) as f64 / before as f64;
        self.uncounted = (self.uncounted as f64 * share) as usize;
        emitted
    }
}

impl GroupsAccumulator for Counted<Box<dyn GroupsAccumulator>> {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        count: usize,
    ) -> Result<()> {
        let values = self.keep(values)?;
        self.inner.update_batch(&values, groups, filter, count)
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        let states = self.keep(states)?;
        self.inner.merge_batch(&states, groups, count)
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        self.emit(|inner| inner.state(emit_to))
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        self.emit(|inner| inner.evaluate(emit_to))
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        self.inner.convert_to_state(values, filter)
    }

    fn size(&self) -> usize {
        self.inner.size() + self.uncounted
    }
}
