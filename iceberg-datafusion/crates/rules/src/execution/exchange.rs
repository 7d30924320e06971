//! Deals rows out to buckets by the hash of their keys, so that each bucket can be worked on alone.
//!
//! A bucket's hash table fits a processor's cache where that of all rows would not. Buckets go to disk when memory
//! is refused, which is how aggregates, joins and windows spill.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::hash_utils::create_hashes;
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::repartition::REPARTITION_RANDOM_STATE;
use icesql_common::{compact_sparse, held_size};

use super::bucket::{Bucket, Piece, Place};
use super::spill_file::SpillFileWriter;
use super::{Task, keys, take_rows};

/// The buckets of an exchange, unless it has more partitions.
const BUCKETS: usize = 64;

/// How rows are dealt out.
#[derive(Debug, Clone)]
pub(crate) struct Exchange {
    keys: Arc<[PhysicalExprRef]>,
    partitions: usize,
    buckets_per_partition: usize,
    /// Each level deals by other bits of the hash.
    level: u32,
}

impl Exchange {
    /// The partitions are those that DataFusion's `RepartitionExec` would give the same keys.
    pub(crate) fn new(keys: Vec<PhysicalExprRef>, partitions: usize) -> Self {
        let buckets_per_partition = if keys.is_empty() { 1 } else { BUCKETS.div_ceil(partitions) };
        Self { keys: keys.into(), partitions, buckets_per_partition, level: 0 }
    }

    /// The exchange that splits one of this one's buckets. `None` once that cannot be expected to help.
    pub(crate) fn finer(&self) -> Option<Self> {
        let (keys, level) = (Arc::clone(&self.keys), self.level + 1);
        (!keys.is_empty() && level < 4).then_some(Self {
            keys,
            partitions: 1,
            buckets_per_partition: 16,
            level,
        })
    }

    pub(crate) fn writer(&self, task: &Task) -> Writer {
        Writer {
            exchange: self.clone(),
            memory: task.spillable_memory(),
            task: task.clone(),
            undealt: Vec::new(),
            held: Vec::new(),
            spilled: Vec::new(),
            file: None,
        }
    }

    /// Deals out the rows of a bucket.
    pub(crate) async fn split(&self, bucket: Bucket, task: &Task) -> Result<Vec<Bucket>> {
        let mut writer = self.writer(task);
        for batch in bucket.batches(task.batch_rows()) {
            task.timed(|| writer.push(&batch?))?;
            tokio::task::coop::consume_budget().await;
        }
        let mut buckets = self.all_buckets(vec![writer.finish()?])?;
        buckets.retain(|bucket| bucket.rows() > 0);
        Ok(buckets)
    }

    /// Every bucket, in an order that depends on the exchange alone.
    pub(crate) fn all_buckets(&self, written: Vec<Scattered>) -> Result<Vec<Bucket>> {
        let mut buckets = vec![Bucket::default(); self.partitions * self.buckets_per_partition];
        for Scattered { undealt, buckets: own, memory } in written {
            buckets.iter_mut().zip(own).for_each(|(bucket, own)| bucket.append(own));
            for batch in undealt {
                self.deal(batch, &mut buckets)?;
            }
            buckets.iter_mut().for_each(|bucket| bucket.paid_by(&memory));
        }
        Ok(buckets)
    }

    /// The buckets of each partition. Neighbours are joined up to `min_rows`, and none is empty.
    pub(crate) fn partitions(
        &self,
        written: Vec<Scattered>,
        min_rows: usize,
    ) -> Result<Vec<Vec<Bucket>>> {
        let is_small = written.iter().all(|written| written.buckets.is_empty());
        let per_partition = if is_small { 1 } else { self.buckets_per_partition };
        let exchange = Self { buckets_per_partition: per_partition, ..self.clone() };
        let mut partitions = vec![Vec::<Bucket>::new(); self.partitions];
        for (number, bucket) in exchange.all_buckets(written)?.into_iter().enumerate() {
            let buckets = &mut partitions[number / per_partition];
            match buckets.last_mut() {
                _ if bucket.rows() == 0 => {}
                Some(last) if last.rows() + bucket.rows() <= min_rows => last.append(bucket),
                _ => buckets.push(bucket),
            }
        }
        Ok(partitions)
    }

    fn deal(&self, batch: RecordBatch, buckets: &mut [Bucket]) -> Result<()> {
        let (rows, bytes) = (batch.num_rows(), held_size(batch.columns()));
        let mut ends = vec![rows as u32];
        let mut batch = batch;
        if buckets.len() > 1 && !self.keys.is_empty() {
            let order;
            (order, ends) = keys::counting_sort(&self.numbers(&batch)?, buckets.len());
            batch = take_rows(&batch, order)?;
        }
        let (batch, mut start) = (Arc::new(batch), 0);
        for (bucket, end) in buckets.iter_mut().zip(ends) {
            let own = std::mem::replace(&mut start, end as usize)..end as usize;
            if !own.is_empty() {
                let (rows, bytes) = (own.len(), bytes * own.len() / rows);
                bucket.push(Piece { place: Place::Memory(Arc::clone(&batch), own), rows, bytes });
            }
        }
        Ok(())
    }

    /// The bucket of each row.
    fn numbers(&self, batch: &RecordBatch) -> Result<Vec<usize>> {
        let mut hashes = vec![0; batch.num_rows()];
        let keys = keys::evaluate(&self.keys, batch)?;
        create_hashes(&keys, REPARTITION_RANDOM_STATE.random_state(), &mut hashes)?;
        let (partitions, each) = (self.partitions as u64, self.buckets_per_partition as u64);
        let within = |hash: u64| {
            let bits = hash.wrapping_mul(keys::GOLDEN_RATIO) << (12 * self.level);
            ((bits >> 32) * each) >> 32
        };
        let numbers = hashes.into_iter();
        Ok(match partitions.is_power_of_two() {
            true => {
                numbers.map(|it| ((it & (partitions - 1)) * each + within(it)) as usize).collect()
            }
            false => numbers.map(|it| (it % partitions * each + within(it)) as usize).collect(),
        })
    }
}

/// Takes the rows of one task.
pub(crate) struct Writer {
    exchange: Exchange,
    task: Task,
    memory: MemoryReservation,
    /// Less than a batch of rows. If all writers end with no more, each partition needs only one bucket.
    undealt: Vec<RecordBatch>,
    held: Vec<Bucket>,
    spilled: Vec<Bucket>,
    file: Option<SpillFileWriter>,
}

/// What a [`Writer`] has taken.
pub(crate) struct Scattered {
    undealt: Vec<RecordBatch>,
    buckets: Vec<Bucket>,
    memory: Arc<MemoryReservation>,
}

impl Writer {
    pub(crate) fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        if batch.num_rows() == 0 {
            return Ok(());
        }
        let batch = compact_sparse(batch)?;
        let fits = self.memory.try_grow(held_size(batch.columns())).is_ok();
        self.undealt.push(batch);
        if self.undealt.iter().map(RecordBatch::num_rows).sum::<usize>()
            >= self.task.batch_rows() / 2
        {
            self.deal()?;
        }
        if fits { Ok(()) } else { self.spill() }
    }

    fn deal(&mut self) -> Result<()> {
        let Exchange { partitions, buckets_per_partition, .. } = self.exchange;
        self.held.resize_with(partitions * buckets_per_partition, Bucket::default);
        self.undealt.drain(..).try_for_each(|batch| self.exchange.deal(batch, &mut self.held))
    }

    fn spill(&mut self) -> Result<()> {
        self.deal()?;
        self.spilled.resize_with(self.held.len(), Bucket::default);
        for (held, spilled) in self.held.drain(..).zip(&mut self.spilled) {
            for batch in held.batches(self.task.batch_rows()) {
                spilled.spill(&batch?, &mut self.file, &self.task)?;
            }
        }
        self.memory.free();
        Ok(())
    }

    pub(crate) fn finish(mut self) -> Result<Scattered> {
        // Memory is short, and whoever reads the buckets needs some.
        let buckets = if self.file.is_some() {
            self.spill()?;
            self.spilled
        } else {
            self.held
        };
        Ok(Scattered { undealt: self.undealt, buckets, memory: Arc::new(self.memory) })
    }
}
