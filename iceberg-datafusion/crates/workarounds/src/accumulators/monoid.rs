//! Accumulators for any aggregate that is a monoid: each row gives a state, and two states merge into one.

use std::fmt::Debug;
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, PrimitiveArray};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::datatypes::{ArrowPrimitiveType, DataType};
use datafusion::arrow::error::ArrowError;
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::{Accumulator, EmitTo, GroupsAccumulator};

use super::sliding::TwoStacks;

/// An aggregate that ignores each row in which an argument is NULL.
pub(crate) trait Monoid: Clone + Debug + Send + Sync + 'static {
    /// Its default stands for no rows.
    type State: Copy + Default + Debug + Send + Sync;

    /// The state of each row alone, by its index.
    fn rows(&self, arguments: &[ArrayRef]) -> impl Fn(usize) -> Self::State;

    fn merge(&self, state: &mut Self::State, other: Self::State) -> Result<(), ArrowError>;

    fn results(&self, states: &[Self::State]) -> Result<ArrayRef>;

    /// States as columns, in which they pass from one stage of an aggregation to the next.
    fn encode(&self, states: &[Self::State]) -> Vec<ArrayRef>;

    /// Undoes `encode`. It is not asked for a row that has a NULL.
    fn decode(&self, columns: &[ArrayRef]) -> impl Fn(usize) -> Self::State;

    fn result(&self, state: Self::State) -> Result<ScalarValue> {
        ScalarValue::try_from_array(&self.results(&[state])?, 0)
    }
}

/// The accumulators of some monoid.
pub(crate) trait Accumulators {
    fn state_types(&self) -> Vec<DataType>;
    fn single(&self) -> Box<dyn Accumulator>;
    fn grouped(&self) -> Box<dyn GroupsAccumulator>;
    fn sliding(&self) -> Box<dyn Accumulator>;
    fn over_frames(&self, arguments: &[ArrayRef], frames: &[Range<u32>]) -> Result<ArrayRef>;
}

impl<M: Monoid> Accumulators for M {
    fn state_types(&self) -> Vec<DataType> {
        self.encode(&[]).iter().map(|column| column.data_type().clone()).collect()
    }

    fn single(&self) -> Box<dyn Accumulator> {
        Box::new(Single { monoid: self.clone(), state: M::State::default() })
    }

    fn grouped(&self) -> Box<dyn GroupsAccumulator> {
        Box::new(Grouped { monoid: self.clone(), states: Vec::new() })
    }

    fn sliding(&self) -> Box<dyn Accumulator> {
        Box::new(TwoStacks::new(self.clone()))
    }

    fn over_frames(&self, arguments: &[ArrayRef], frames: &[Range<u32>]) -> Result<ArrayRef> {
        super::sliding::over_frames(self, arguments, frames)
    }
}

/// Visits the index of each row that has no NULL and passes the filter.
fn for_each_row(
    columns: &[ArrayRef],
    filter: Option<&BooleanArray>,
    visit: impl FnMut(usize) -> Result<(), ArrowError>,
) -> Result<()> {
    let passing = filter.map(|filter| NullBuffer::new(filter.values().clone()));
    let masks = columns.iter().map(|column| column.nulls()).chain(filter.map(Array::nulls));
    match masks.fold(passing, |kept, mask| NullBuffer::union(kept.as_ref(), mask)) {
        Some(kept) if kept.null_count() > 0 => Ok(kept.valid_indices().try_for_each(visit)?),
        _ => Ok((0..columns[0].len()).try_for_each(visit)?),
    }
}

/// A state for each row, which is the default one where the row is ignored.
pub(crate) fn row_states<M: Monoid>(
    monoid: &M,
    arguments: &[ArrayRef],
    filter: Option<&BooleanArray>,
) -> Result<Vec<M::State>> {
    let (mut states, of_row) =
        (vec![M::State::default(); arguments[0].len()], monoid.rows(arguments));
    for_each_row(arguments, filter, |row| {
        states[row] = of_row(row);
        Ok(())
    })?;
    Ok(states)
}

#[derive(Debug)]
struct Single<M: Monoid> {
    monoid: M,
    state: M::State,
}

impl<M: Monoid> Single<M> {
    fn merged(&self, columns: &[ArrayRef], of_row: impl Fn(usize) -> M::State) -> Result<M::State> {
        let mut state = self.state;
        for_each_row(columns, None, |row| self.monoid.merge(&mut state, of_row(row)))?;
        Ok(state)
    }
}

impl<M: Monoid> Accumulator for Single<M> {
    fn update_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        self.state = self.merged(arguments, self.monoid.rows(arguments))?;
        Ok(())
    }

    fn merge_batch(&mut self, columns: &[ArrayRef]) -> Result<()> {
        self.state = self.merged(columns, self.monoid.decode(columns))?;
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let columns = self.monoid.encode(&[self.state]);
        columns.iter().map(|column| ScalarValue::try_from_array(column, 0)).collect()
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        self.monoid.result(self.state)
    }

    fn size(&self) -> usize {
        size_of_val(self)
    }
}

struct Grouped<M: Monoid> {
    monoid: M,
    states: Vec<M::State>,
}

impl<M: Monoid> GroupsAccumulator for Grouped<M> {
    fn update_batch(
        &mut self,
        arguments: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.states.resize(group_count, M::State::default());
        let (states, of_row) = (self.states.as_mut_slice(), self.monoid.rows(arguments));
        for_each_row(arguments, filter, |row| {
            self.monoid.merge(&mut states[groups[row]], of_row(row))
        })
    }

    fn merge_batch(
        &mut self,
        columns: &[ArrayRef],
        groups: &[usize],
        group_count: usize,
    ) -> Result<()> {
        self.states.resize(group_count, M::State::default());
        let (states, of_row) = (self.states.as_mut_slice(), self.monoid.decode(columns));
        for_each_row(columns, None, |row| self.monoid.merge(&mut states[groups[row]], of_row(row)))
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(self.monoid.encode(&emit.take_needed(&mut self.states)))
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        self.monoid.results(&emit.take_needed(&mut self.states))
    }

    fn convert_to_state(
        &self,
        arguments: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        Ok(self.monoid.encode(&row_states(&self.monoid, arguments, filter)?))
    }

    fn size(&self) -> usize {
        self.states.capacity() * size_of::<M::State>()
    }
}

/// The values of a column, whatever its NULLs.
pub(crate) fn values<T: ArrowPrimitiveType>(column: &ArrayRef) -> &[T::Native] {
    column.as_primitive::<T>().values()
}

/// An operation that makes one value out of two of the same type.
pub(crate) trait Operation: Clone + Debug + Send + Sync + 'static {
    type Of: ArrowPrimitiveType;

    fn apply(&self, left: Value<Self>, right: Value<Self>) -> Result<Value<Self>, ArrowError>;
}

pub(crate) type Value<O> = <<O as Operation>::Of as ArrowPrimitiveType>::Native;

impl<O: Operation> Monoid for O {
    type State = Option<Value<O>>;

    fn rows(&self, arguments: &[ArrayRef]) -> impl Fn(usize) -> Self::State {
        let values = values::<O::Of>(&arguments[0]);
        move |row| Some(values[row])
    }

    fn merge(&self, state: &mut Self::State, other: Self::State) -> Result<(), ArrowError> {
        *state = match (*state, other) {
            (Some(left), Some(right)) => Some(self.apply(left, right)?),
            (left, right) => left.or(right),
        };
        Ok(())
    }

    fn results(&self, states: &[Self::State]) -> Result<ArrayRef> {
        Ok(self.encode(states).swap_remove(0))
    }

    fn encode(&self, states: &[Self::State]) -> Vec<ArrayRef> {
        vec![Arc::new(states.iter().copied().collect::<PrimitiveArray<O::Of>>())]
    }

    fn decode(&self, columns: &[ArrayRef]) -> impl Fn(usize) -> Self::State {
        self.rows(columns)
    }
}
