//! Joins small batches.

use arrow::array::RecordBatch;
use arrow::compute::BatchCoalescer;
use arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use icesql_common::{MAX_BATCH_BYTES, batch_size};

/// Gathers rows until they fill a batch, by their number or their size.
pub(crate) struct Coalescer {
    batches: BatchCoalescer,
    bytes: usize,
    /// A batch with more rows passes as it is, which saves copying it.
    fair_rows: usize,
}

impl Coalescer {
    pub(crate) fn new(schema: SchemaRef, rows: usize) -> Self {
        Self { batches: BatchCoalescer::new(schema, rows), bytes: 0, fair_rows: rows / 8 }
    }

    pub(crate) fn push(&mut self, batch: RecordBatch) -> Result<()> {
        let is_fair = batch.num_rows() > self.fair_rows;
        let bytes = if is_fair { 0 } else { batch_size(&batch) };
        let passes = is_fair || bytes > MAX_BATCH_BYTES / 8;
        if passes || self.bytes > MAX_BATCH_BYTES {
            self.flush()?;
        }
        self.bytes += bytes;
        self.batches.set_biggest_coalesce_batch_size(passes.then_some(0));
        self.batches.push_batch(batch)?;
        if self.batches.has_completed_batch() {
            self.bytes = 0;
        }
        Ok(())
    }

    /// Makes a batch of the rows that wait.
    pub(crate) fn flush(&mut self) -> Result<()> {
        self.bytes = 0;
        Ok(self.batches.finish_buffered_batch()?)
    }

    pub(crate) fn next_batch(&mut self) -> Option<RecordBatch> {
        self.batches.next_completed_batch()
    }
}
