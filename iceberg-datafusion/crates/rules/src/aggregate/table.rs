//! Groups with the state of each call.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, new_empty_array};
use datafusion::error::Result;
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr::GroupsAccumulatorAdapter;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use itertools::Itertools;

use super::definition::Aggregation;
use crate::execution::Groups;

/// An accumulator for many groups, also of a function that has none of its own.
pub(crate) fn accumulator(call: &Arc<AggregateFunctionExpr>) -> Result<Box<dyn GroupsAccumulator>> {
    if call.groups_accumulator_supported() {
        return call.create_groups_accumulator();
    }
    let call = Arc::clone(call);
    Ok(Box::new(GroupsAccumulatorAdapter::new(move || call.create_accumulator())))
}

/// What one call reads of some rows.
pub(super) struct Arguments {
    pub(super) values: Vec<ArrayRef>,
    pub(super) filter: Option<BooleanArray>,
}

/// Partial results: keys, and the state columns of all calls.
pub(super) struct Partials {
    pub(super) keys: Vec<ArrayRef>,
    pub(super) states: Vec<ArrayRef>,
    pub(super) count: usize,
}

pub(super) struct Table {
    aggregation: Arc<Aggregation>,
    pub(super) groups: Groups,
    accumulators: Vec<Box<dyn GroupsAccumulator>>,
    /// Whether each accumulator has been told of the groups.
    is_fed: Vec<bool>,
}

impl Table {
    /// A table for these columns of the partial results.
    pub(super) fn new(aggregation: &Arc<Aggregation>, keys: &[usize]) -> Result<Self> {
        let calls = &aggregation.calls;
        Ok(Self {
            groups: Groups::new(keys.iter().map(|&key| aggregation.type_of(key))),
            accumulators: calls.iter().map(|call| accumulator(&call.function)).try_collect()?,
            is_fed: vec![false; calls.len()],
            aggregation: Arc::clone(aggregation),
        })
    }

    pub(super) fn size(&self) -> usize {
        self.groups.size() + self.accumulators.iter().map(|it| it.size()).sum::<usize>()
    }

    /// Adds rows to their groups. A call has arguments for all rows of a table, or for none.
    pub(super) fn update(&mut self, groups: &[usize], calls: &[Option<Arguments>]) -> Result<()> {
        for (call, arguments) in calls.iter().enumerate() {
            if let Some(Arguments { values, filter }) = arguments {
                let count = self.groups.len();
                self.accumulators[call].update_batch(values, groups, filter.as_ref(), count)?;
                self.is_fed[call] = true;
            }
        }
        Ok(())
    }

    pub(super) fn merge(&mut self, groups: &[usize], mut states: &[ArrayRef]) -> Result<()> {
        for (accumulator, call) in self.accumulators.iter_mut().zip(&self.aggregation.calls) {
            let own;
            (own, states) = states.split_at(call.state_columns);
            accumulator.merge_batch(own, groups, self.groups.len())?;
        }
        self.is_fed.fill(true);
        Ok(())
    }

    /// The state of each row, as if it were a group. `None` unless every call can tell that quickly.
    pub(super) fn row_states(&self, calls: &[Option<Arguments>]) -> Result<Option<Vec<ArrayRef>>> {
        let mut states = Vec::new();
        for (position, arguments) in calls.iter().enumerate() {
            let function = &self.aggregation.calls[position].function;
            let is_quick =
                function.groups_accumulator_supported() && function.order_bys().is_empty();
            let Some(Arguments { values, filter }) = arguments.as_ref().filter(|_| is_quick) else {
                return Ok(None);
            };
            states.extend(self.accumulators[position].convert_to_state(values, filter.as_ref())?);
        }
        Ok(Some(states))
    }

    pub(super) fn into_partials(mut self) -> Result<Partials> {
        let (count, mut states) = (self.groups.len(), Vec::new());
        for (position, call) in self.aggregation.calls.iter().enumerate() {
            let accumulator = &mut self.accumulators[position];
            if !self.is_fed[position] {
                // Without a filter, an accumulator may take every group to have a row.
                let filter = BooleanArray::from(Vec::<bool>::new());
                let none = call.argument_types.iter().map(new_empty_array).collect_vec();
                accumulator.update_batch(&none, &[], Some(&filter), count)?;
            }
            states.extend(accumulator.state(EmitTo::All)?);
        }
        Ok(Partials { keys: self.groups.into_keys()?, states, count })
    }

    /// The keys, and the result of each call.
    pub(super) fn into_results(self) -> Result<Vec<ArrayRef>> {
        let mut columns = self.groups.into_keys()?;
        for mut accumulator in self.accumulators {
            columns.push(accumulator.evaluate(EmitTo::All)?);
        }
        Ok(columns)
    }
}
