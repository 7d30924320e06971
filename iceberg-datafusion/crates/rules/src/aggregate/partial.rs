//! The first phase: one task aggregates its rows as far as pays, and deals the partial results out.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_expr::PhysicalExprRef;
use itertools::Itertools;

use super::definition::{Aggregation, Call, DistinctValues};
use super::table::{Arguments, Partials, Table};
use crate::execution::{Exchange, Groups, Scattered, Task, Writer, batch_of, keys, take_rows};

/// A table is emptied at this many batches' worth of groups, or at `MIN_BATCHES` if few rows find theirs in it.
const MAX_BATCHES: usize = 64;
const MIN_BATCHES: usize = 2;
/// When nearly every row is a group, this many batches pass ungrouped before the table is tried again.
const SKIPPED_BATCHES: usize = 32;

/// Decides whether a table is worth keeping, and worth using at all.
#[derive(Default)]
struct Policy {
    batches_to_skip: usize,
}

impl Policy {
    fn skips(&mut self) -> bool {
        let skips = self.batches_to_skip > 0;
        self.batches_to_skip -= usize::from(skips);
        skips
    }

    /// Whether to empty a table that has grown from `before` to `after` groups for these rows.
    fn empties(&mut self, groups: &[usize], before: usize, after: usize, task: &Task) -> bool {
        if after < MIN_BATCHES * task.batch_rows() || before == 0 {
            return false;
        }
        let is_useless = groups.iter().filter(|&&group| group < before).count() * 20 < groups.len();
        if is_useless && (after - before) * 10 > groups.len() * 9 {
            self.batches_to_skip = SKIPPED_BATCHES;
        }
        is_useless || after >= MAX_BATCHES * task.batch_rows()
    }
}

/// A table for each grouping set.
pub(super) struct Partial {
    aggregation: Arc<Aggregation>,
    tables: Vec<(Table, Policy)>,
    writer: Writer,
    memory: MemoryReservation,
    task: Task,
}

impl Partial {
    pub(super) fn new(aggregation: &Arc<Aggregation>, to: &Exchange, task: &Task) -> Result<Self> {
        let tables = aggregation.sets.iter().map(|set| Table::new(aggregation, &set.keys));
        Ok(Self {
            tables: tables.map_ok(|table| (table, Policy::default())).try_collect()?,
            aggregation: Arc::clone(aggregation),
            writer: to.writer(task),
            memory: task.spillable_memory(),
            task: task.clone(),
        })
    }

    /// Adds rows of the input, for the calls that read it.
    pub(super) fn add_input(&mut self, keys: &[ArrayRef], batch: &RecordBatch) -> Result<()> {
        let arguments = |call: &Call| -> Result<Arguments> {
            let value = |it: &PhysicalExprRef| it.evaluate(batch)?.into_array(batch.num_rows());
            let values = call.arguments.iter().map(value).try_collect()?;
            Ok(Arguments { values, filter: passing(call.filter.as_ref(), batch)? })
        };
        let calls = self.aggregation.calls.iter();
        let calls = calls.map(|call| call.distinct.is_none().then(|| arguments(call)).transpose());
        self.add(keys, &calls.collect::<Result<Vec<_>>>()?, batch.num_rows())
    }

    /// Adds rows of one of the [`DistinctValues`], for the calls that read those.
    pub(super) fn add_distinct(&mut self, source: usize, batch: &RecordBatch) -> Result<()> {
        let (keys, value) = batch.columns().split_at(batch.num_columns() - 1);
        let arguments = |call: &Call| {
            (call.distinct == Some(source))
                .then(|| Arguments { values: value.to_vec(), filter: None })
        };
        let calls = self.aggregation.calls.iter().map(arguments).collect_vec();
        self.add(keys, &calls, batch.num_rows())
    }

    fn add(&mut self, keys: &[ArrayRef], calls: &[Option<Arguments>], rows: usize) -> Result<()> {
        let aggregation = Arc::clone(&self.aggregation);
        for set in aggregation.sets.iter().positions(|set| set.parent.is_none()) {
            let keys = aggregation.sets[set].keys.iter().map(|&key| Arc::clone(&keys[key]));
            let keys = keys.collect_vec();
            let (table, policy) = &mut self.tables[set];
            match policy.skips().then(|| table.row_states(calls)).transpose()?.flatten() {
                Some(states) => self.pass_on(set, &Partials { keys, states, count: rows })?,
                None => {
                    self.group(set, &keys, rows, |table, groups| table.update(groups, calls))?
                }
            }
        }
        if self.memory.try_resize(self.tables.iter().map(|(it, _)| it.size()).sum()).is_err() {
            self.empty_all()?;
        }
        Ok(())
    }

    fn group(
        &mut self,
        set: usize,
        keys: &[ArrayRef],
        rows: usize,
        accumulate: impl FnOnce(&mut Table, &[usize]) -> Result<()>,
    ) -> Result<()> {
        let (table, policy) = &mut self.tables[set];
        let before = table.groups.len();
        let groups = table.groups.assign(keys, rows)?;
        accumulate(table, &groups)?;
        let empties = policy.empties(&groups, before, table.groups.len(), &self.task);
        if empties { self.empty(set) } else { Ok(()) }
    }

    fn empty(&mut self, set: usize) -> Result<()> {
        if self.tables[set].0.groups.len() == 0 {
            return Ok(());
        }
        let new = Table::new(&self.aggregation, &self.aggregation.sets[set].keys)?;
        let partials = std::mem::replace(&mut self.tables[set].0, new).into_partials()?;
        self.pass_on(set, &partials)
    }

    fn empty_all(&mut self) -> Result<()> {
        self.memory.free();
        (0..self.tables.len()).try_for_each(|set| self.empty(set))
    }

    /// Deals out a set's partial results, and adds them to the sets that are computed from it.
    fn pass_on(&mut self, set: usize, partials: &Partials) -> Result<()> {
        let aggregation = Arc::clone(&self.aggregation);
        let batch = aggregation.partial_batch(&aggregation.sets[set], partials)?;
        self.writer.push(&batch)?;
        for child in aggregation.sets.iter().positions(|other| other.parent == Some(set)) {
            let keys =
                aggregation.sets[child].keys.iter().map(|&key| Arc::clone(batch.column(key)));
            let (keys, count) = (keys.collect_vec(), partials.count);
            if self.tables[child].1.skips() {
                self.pass_on(child, &Partials { keys, states: partials.states.clone(), count })?;
            } else {
                self.group(child, &keys, count, |table, groups| {
                    table.merge(groups, &partials.states)
                })?;
            }
        }
        Ok(())
    }

    pub(super) fn finish(mut self) -> Result<Scattered> {
        self.empty_all()?;
        self.writer.finish()
    }
}

fn passing(filter: Option<&PhysicalExprRef>, batch: &RecordBatch) -> Result<Option<BooleanArray>> {
    let passing = |filter: &PhysicalExprRef| {
        let values = filter.evaluate(batch)?.into_array(batch.num_rows())?;
        Ok(arrow::compute::cast(&values, &arrow::datatypes::DataType::Boolean)?
            .as_boolean()
            .clone())
    };
    filter.map(passing).transpose()
}

/// Drops the repeats among one task's values for a DISTINCT call, as far as pays, and deals the rest out.
pub(super) struct Deduplicator {
    seen: Groups,
    policy: Policy,
    writer: Writer,
    memory: MemoryReservation,
    task: Task,
}

impl Deduplicator {
    pub(super) fn new(values: &DistinctValues, to: &Exchange, task: &Task) -> Self {
        let (writer, memory) = (to.writer(task), task.spillable_memory());
        let seen = none_seen(&values.schema);
        Self { seen, policy: Policy::default(), writer, memory, task: task.clone() }
    }

    pub(super) fn add(
        &mut self,
        values: &DistinctValues,
        keys: &[ArrayRef],
        input: &RecordBatch,
    ) -> Result<()> {
        let value = keys::evaluate(std::slice::from_ref(&values.value), input)?;
        let mut batch = batch_of(&values.schema, [keys, &value].concat(), input.num_rows())?;
        if let Some(passing) = passing(values.filter.as_ref(), input)? {
            batch = filter_record_batch(&batch, &passing)?;
        }
        if self.policy.skips() {
            return self.writer.push(&batch);
        }
        let before = self.seen.len();
        let (groups, firsts) = self.seen.number(batch.columns(), batch.num_rows())?;
        if self.policy.empties(&groups, before, self.seen.len(), &self.task)
            || self.memory.try_resize(self.seen.size()).is_err()
        {
            self.seen = none_seen(&values.schema);
            self.memory.free();
        }
        self.writer.push(&take_rows(&batch, firsts)?)
    }

    pub(super) fn finish(self) -> Result<Scattered> {
        self.writer.finish()
    }
}

pub(super) fn none_seen(schema: &SchemaRef) -> Groups {
    Groups::new(schema.fields().iter().map(|field| field.data_type().clone()))
}
