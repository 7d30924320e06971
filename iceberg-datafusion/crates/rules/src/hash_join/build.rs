//! Reads the build side, into one table if it fits and into buckets if not.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use datafusion::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_expr::PhysicalExprRef;
use futures::TryStreamExt;
use icesql_common::{compact_sparse, held_size};

use super::definition::{Alone, Join};
use super::table::{BYTES_PER_ROW, Table};
use crate::execution::{Bucket, Exchange, Task};

pub(super) struct Build {
    pub(super) rows: BuildRows,
    /// For the table, or for each bucket, which rows have a match. Empty where the join does not ask.
    pub(super) matched: Vec<Vec<AtomicBool>>,
    /// The probe partitions that have not ended. The last gives the build side's own rows.
    pub(super) probing: AtomicUsize,
    _memory: MemoryReservation,
}

pub(super) enum BuildRows {
    Table(Table),
    Buckets(Vec<Bucket>),
}

/// Rows gathered for a table, while memory is granted for it.
pub(super) struct Gathered {
    batches: Vec<RecordBatch>,
    memory: MemoryReservation,
}

impl Gathered {
    pub(super) fn new(task: &Task) -> Self {
        Self { batches: Vec::new(), memory: task.spillable_memory() }
    }

    /// Takes a batch, and tells whether there is room for more.
    pub(super) fn add(&mut self, batch: &RecordBatch) -> Result<bool> {
        let batch = compact_sparse(batch)?;
        let bytes = held_size(batch.columns()) + BYTES_PER_ROW * batch.num_rows();
        self.batches.push(batch);
        Ok(self.memory.try_grow(bytes).is_ok())
    }

    pub(super) fn into_table(self, join: &Join) -> Result<(Table, MemoryReservation)> {
        // A column at a time, so that only one is held twice.
        let count = self.batches.iter().map(RecordBatch::num_rows).sum();
        let mut columns: Vec<_> =
            self.batches.into_iter().map(|it| it.into_parts().1.into_iter()).collect();
        let rows = if columns.is_empty() {
            concat_batches(&join.build_schema, [])?
        } else {
            let joined = join.build_schema.fields().iter().map(|_| {
                let pieces: Vec<_> = columns.iter_mut().filter_map(Iterator::next).collect();
                arrow::compute::concat(&pieces.iter().map(AsRef::as_ref).collect::<Vec<_>>())
            });
            crate::execution::batch_of(
                &join.build_schema,
                joined.collect::<Result<_, _>>()?,
                count,
            )?
        };
        Ok((Table::new(join, rows)?, self.memory))
    }
}

/// How a side's rows are dealt out, so that rows with equal keys meet.
pub(super) fn exchange(keys: &[PhysicalExprRef]) -> Exchange {
    Exchange::new(keys.to_vec(), 1)
}

impl Build {
    pub(super) async fn read(
        join: Arc<Join>,
        mut batches: SendableRecordBatchStream,
        probe_partitions: usize,
        task: Task,
    ) -> Result<Self> {
        let (mut gathered, mut fits) = (Gathered::new(&task), true);
        while fits && let Some(batch) = batches.try_next().await? {
            fits = task.timed(|| gathered.add(&batch))?;
        }
        let (rows, counts, memory) = if fits {
            let (table, memory) = task.timed(|| gathered.into_table(&join))?;
            let count = table.rows.num_rows();
            (BuildRows::Table(table), vec![count], memory)
        } else {
            let exchange = exchange(&join.build_keys);
            let mut writer = exchange.writer(&task);
            gathered.memory.free();
            task.timed(|| gathered.batches.drain(..).try_for_each(|batch| writer.push(&batch)))?;
            while let Some(batch) = batches.try_next().await? {
                task.timed(|| writer.push(&batch))?;
            }
            let buckets = exchange.all_buckets(vec![writer.finish()?])?;
            let counts = buckets.iter().map(Bucket::rows).collect();
            (BuildRows::Buckets(buckets), counts, gathered.memory)
        };
        let unmatched = |count: usize| {
            let count = if join.of_build == Alone::None { 0 } else { count };
            memory.grow(count);
            std::iter::repeat_with(AtomicBool::default).take(count).collect()
        };
        let matched = counts.into_iter().map(unmatched).collect();
        Ok(Self { rows, matched, probing: probe_partitions.into(), _memory: memory })
    }

    pub(super) fn len(&self) -> usize {
        match &self.rows {
            BuildRows::Table(table) => table.rows.num_rows(),
            BuildRows::Buckets(buckets) => buckets.iter().map(Bucket::rows).sum(),
        }
    }
}
