//! The second phase: each bucket is grouped alone. One whose groups do not fit in memory is split.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryReservation;
use itertools::Itertools;

use super::definition::Aggregation;
use super::partial::none_seen;
use super::table::Table;
use crate::execution::{Bucket, Exchange, Task, batch_of};

/// The buckets that a task has yet to group.
pub(super) struct Merger {
    /// The next is last.
    pending: Vec<(Bucket, Exchange)>,
    memory: MemoryReservation,
    task: Task,
}

impl Merger {
    pub(super) fn new(buckets: Vec<Bucket>, exchange: &Exchange, task: &Task) -> Self {
        let pending = buckets.into_iter().rev().map(|bucket| (bucket, exchange.clone())).collect();
        Self { pending, memory: task.spillable_memory(), task: task.clone() }
    }

    /// The final results of the next bucket of partial ones.
    pub(super) async fn next_results(
        &mut self,
        aggregation: &Arc<Aggregation>,
    ) -> Result<Option<RecordBatch>> {
        let keys = (0..aggregation.group_columns).collect_vec();
        let merge = |table: &mut Table, batch: &RecordBatch| {
            let (keys, states) = batch.columns().split_at(keys.len());
            let groups = table.groups.assign(keys, batch.num_rows())?;
            table.merge(&groups, states)?;
            Ok((table.groups.len(), table.size()))
        };
        let table = self.next(|| Table::new(aggregation, &keys), merge).await?;
        let results = |table: Table| {
            let count = table.groups.len();
            batch_of(&aggregation.schema, table.into_results()?, count)
        };
        self.task.timed(|| table.map(results).transpose())
    }

    /// The distinct rows of the next bucket.
    pub(super) async fn next_distinct(
        &mut self,
        schema: &arrow::datatypes::SchemaRef,
    ) -> Result<Option<RecordBatch>> {
        let add = |seen: &mut crate::execution::Groups, batch: &RecordBatch| {
            seen.assign(batch.columns(), batch.num_rows())?;
            Ok((seen.len(), seen.size()))
        };
        let Some(seen) = self.next(|| Ok(none_seen(schema)), add).await? else { return Ok(None) };
        let count = seen.len();
        batch_of(schema, seen.into_keys()?, count).map(Some)
    }

    /// Adds all of a bucket to a new table. `add` tells how many groups and bytes that then has.
    async fn next<T>(
        &mut self,
        new: impl Fn() -> Result<T>,
        add: impl Fn(&mut T, &RecordBatch) -> Result<(usize, usize)>,
    ) -> Result<Option<T>> {
        'buckets: while let Some((bucket, exchange)) = self.pending.pop() {
            self.memory.free();
            let (mut table, mut needed) = (new()?, None::<MemoryReservation>);
            let mut batches = bucket.batches(self.task.batch_rows());
            while let Some(batch) = self.task.timed(|| batches.next()) {
                let (groups, bytes) = self.task.timed(|| add(&mut table, &batch?))?;
                // The results take as much again.
                if needed.is_some() || self.memory.try_resize(2 * bytes).is_err() {
                    self.memory.free();
                    if let Some(finer) = exchange.finer().filter(|_| groups > 1) {
                        drop(table);
                        let parts = finer.split(bucket, &self.task).await?;
                        self.pending.extend(parts.into_iter().map(|part| (part, finer.clone())));
                        continue 'buckets;
                    }
                    needed
                        .get_or_insert_with(|| self.task.needed_memory())
                        .try_resize(2 * bytes)?;
                }
                tokio::task::coop::consume_budget().await;
            }
            return Ok(Some(table));
        }
        Ok(None)
    }
}
