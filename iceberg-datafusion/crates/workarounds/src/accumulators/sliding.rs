//! Aggregates over frames that rows leave as well as enter.

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::compute::concat;
use datafusion::arrow::datatypes::{FieldRef, Schema};
use datafusion::common::{ScalarValue, internal_err};
use datafusion::error::Result;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{Accumulator, AggregateUDFImpl};
use datafusion::physical_expr::PhysicalExprRef;

use crate::accumulators::Corrected;
use crate::accumulators::monoid::{Monoid, row_states};

/// As many states as a processor's cache holds.
const FRAMES_AT_ONCE: usize = 4096;

/// The rows of a frame as a queue made of two stacks. Each row is merged twice, whatever the frame's size.
#[derive(Debug)]
pub(crate) struct TwoStacks<M: Monoid> {
    monoid: M,
    /// The older rows, oldest on top. Each is merged with all below it.
    leaving: Vec<M::State>,
    /// The newer rows, newest on top.
    entered: Vec<M::State>,
    /// All of `entered`, merged.
    total: M::State,
}

impl<M: Monoid> TwoStacks<M> {
    pub(crate) fn new(monoid: M) -> Self {
        Self { monoid, leaving: Vec::new(), entered: Vec::new(), total: M::State::default() }
    }
}

impl<M: Monoid> Accumulator for TwoStacks<M> {
    fn update_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        for state in row_states(&self.monoid, arguments, None)? {
            self.monoid.merge(&mut self.total, state)?;
            self.entered.push(state);
        }
        Ok(())
    }

    fn retract_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        for _ in 0..arguments[0].len() {
            if self.leaving.is_empty() {
                self.total = M::State::default();
                while let Some(mut state) = self.entered.pop() {
                    self.monoid
                        .merge(&mut state, self.leaving.last().copied().unwrap_or_default())?;
                    self.leaving.push(state);
                }
            }
            self.leaving.pop();
        }
        Ok(())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let mut state = self.leaving.last().copied().unwrap_or_default();
        self.monoid.merge(&mut state, self.total)?;
        self.monoid.result(state)
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn size(&self) -> usize {
        (self.leaving.capacity() + self.entered.capacity()) * size_of::<M::State>()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        not_in_stages()
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        not_in_stages()
    }
}

/// The result for each frame, by the same two stacks. Neither end of a frame lies before that of the one before.
pub(crate) fn over_frames<M: Monoid>(
    monoid: &M,
    arguments: &[ArrayRef],
    frames: &[std::ops::Range<u32>],
) -> Result<ArrayRef> {
    let of_row = monoid.rows(arguments);
    let nulls =
        arguments.iter().fold(None, |all, column| NullBuffer::union(all.as_ref(), column.nulls()));
    let state_of = |row: u32| match &nulls {
        Some(nulls) if nulls.is_null(row as usize) => M::State::default(),
        _ => of_row(row as usize),
    };
    // Each row before `middle`, last first, is merged with the later of those. `total` has the rows up to `end`.
    let (mut leaving, mut total, mut middle, mut end) = (Vec::new(), M::State::default(), 0, 0);
    let (mut states, mut results) = (Vec::new(), Vec::new());
    for frames in frames.chunks(FRAMES_AT_ONCE) {
        states.clear();
        for frame in frames {
            if frame.start > middle {
                end = end.max(frame.start);
                leaving.clear();
                for row in (frame.start..end).rev() {
                    let mut state = state_of(row);
                    monoid.merge(&mut state, leaving.last().copied().unwrap_or_default())?;
                    leaving.push(state);
                }
                (middle, total) = (end, M::State::default());
            }
            (end..frame.end).try_for_each(|row| monoid.merge(&mut total, state_of(row)))?;
            end = frame.end;
            let mut state = total;
            if frame.start < middle {
                state = leaving[(middle - frame.start - 1) as usize];
                monoid.merge(&mut state, total)?;
            }
            states.push(state);
        }
        results.push(monoid.results(&states)?);
    }
    Ok(concat(&results.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
}

fn not_in_stages<T>() -> Result<T> {
    internal_err!("a sliding frame is not aggregated in stages")
}

/// An accumulator that keeps the rows of the frame, and aggregates them anew for each result.
pub(crate) fn recomputing(function: Corrected, call: &AccumulatorArgs) -> Box<dyn Accumulator> {
    Box::new(Recomputing {
        function,
        result: call.return_field.clone(),
        schema: call.schema.clone(),
        arguments: call.exprs.to_vec(),
        fields: call.expr_fields.to_vec(),
        ignore_nulls: call.ignore_nulls,
        is_distinct: call.is_distinct,
        frame: Vec::new(),
    })
}

#[derive(Debug)]
struct Recomputing {
    function: Corrected,
    result: FieldRef,
    schema: Schema,
    arguments: Vec<PhysicalExprRef>,
    fields: Vec<FieldRef>,
    ignore_nulls: bool,
    is_distinct: bool,
    /// A column for each argument, once a row has entered.
    frame: Vec<ArrayRef>,
}

impl Accumulator for Recomputing {
    fn update_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        if self.frame.is_empty() {
            self.frame = arguments.to_vec();
            return Ok(());
        }
        for (column, entering) in self.frame.iter_mut().zip(arguments) {
            *column = concat(&[column.as_ref(), entering.as_ref()])?;
        }
        Ok(())
    }

    fn retract_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        for (column, leaving) in self.frame.iter_mut().zip(arguments) {
            *column = column.slice(leaving.len(), column.len() - leaving.len());
        }
        Ok(())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let mut accumulator = self.function.accumulator(AccumulatorArgs {
            return_field: self.result.clone(),
            schema: &self.schema,
            ignore_nulls: self.ignore_nulls,
            order_bys: &[],
            is_reversed: false,
            name: self.result.name(),
            is_distinct: self.is_distinct,
            exprs: &self.arguments,
            expr_fields: &self.fields,
        })?;
        if self.frame.first().is_some_and(|column| !column.is_empty()) {
            accumulator.update_batch(&self.frame)?;
        }
        accumulator.evaluate()
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn size(&self) -> usize {
        self.frame.iter().map(|column| column.get_array_memory_size()).sum()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        not_in_stages()
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        not_in_stages()
    }
}
