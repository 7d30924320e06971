//! Sorts as many rows as fit in memory into a run, and merges runs.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::{concat_batches, lexsort_to_indices};
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool, UnboundedMemoryPool};
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet};
use datafusion::physical_plan::sorts::streaming_merge::StreamingMergeBuilder;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::TryStreamExt;
use icesql_common::{MAX_BATCH_BYTES, compact_sparse, held_size};
use itertools::Itertools;

use crate::execution::order::{self, Codes};
use crate::execution::{Bucket, Task, keys, take_rows};

/// What sorting takes for each row, beside two copies of the rows.
const BYTES_PER_ROW: usize = 32;
/// Rows are numbered in 32 bits.
const MAX_RUN_ROWS: usize = 1 << 31;
/// The runs that are merged at once. A piece of each is in memory.
const FAN_IN: usize = 64;

pub(super) struct Sorter {
    pub(super) order: LexOrdering,
    pub(super) schema: SchemaRef,
    pub(super) task: Task,
}

impl Sorter {
    pub(super) async fn runs(&self, mut batches: SendableRecordBatchStream) -> Result<Vec<Bucket>> {
        let (memory, mut held, mut rows) = (self.task.spillable_memory(), Vec::new(), 0);
        let (mut runs, mut file) = (Vec::new(), None);
        while let Some(batch) = batches.try_next().await? {
            let batch = compact_sparse(&batch)?;
            let bytes = 2 * held_size(batch.columns()) + BYTES_PER_ROW * batch.num_rows();
            rows += batch.num_rows();
            held.push(batch);
            if memory.try_grow(bytes).is_err() || rows >= MAX_RUN_ROWS {
                let mut run = Bucket::default();
                self.task.timed(|| {
                    run.spill(&self.sort(std::mem::take(&mut held))?, &mut file, &self.task)
                })?;
                runs.push(run);
                rows = 0;
                memory.free();
            }
        }
        if rows > 0 {
            let sorted = self.task.timed(|| self.sort(held))?;
            memory.resize(held_size(sorted.columns()));
            runs.push(Bucket::holding(sorted, memory));
        }
        Ok(runs)
    }

    fn sort(&self, batches: Vec<RecordBatch>) -> Result<RecordBatch> {
        let batch = concat_batches(&self.schema, &batches)?;
        drop(batches);
        let columns: Vec<_> =
            self.order.iter().map(|key| key.evaluate_to_sort_column(&batch)).try_collect()?;
        let is_number = |data_type: &DataType| {
            keys::is_integer_like(data_type) || matches!(data_type, DataType::Decimal128(..))
        };
        if columns.len() == 1 || !columns.iter().all(|key| is_number(key.values.data_type())) {
            return take_rows(&batch, lexsort_to_indices(&columns, None)?.into_parts().1.into());
        }
        let mut codes =
            columns.iter().map(|key| Codes::of(&key.values, key.options.unwrap_or_default()));
        let none = Codes::equal(batch.num_rows());
        let codes = codes.try_fold(none.clone(), |all, next| next.map(|next| all.then(next)))?;
        take_rows(&batch, order::sort(none, codes).0)
    }

    pub(super) async fn merge(&self, mut runs: Vec<Bucket>) -> Result<SendableRecordBatchStream> {
        while runs.len() > FAN_IN {
            let (mut longer, mut file) = (Bucket::default(), None);
            let mut batches = self.merge_at_once(runs.drain(..FAN_IN).collect())?;
            while let Some(batch) = batches.try_next().await? {
                longer.spill(&batch, &mut file, &self.task)?;
                tokio::task::coop::consume_budget().await;
            }
            runs.push(longer);
        }
        self.merge_at_once(runs)
    }

    fn merge_at_once(&self, runs: Vec<Bucket>) -> Result<SendableRecordBatchStream> {
        let widest = runs.iter().map(|run| run.bytes() / run.rows().max(1)).max().unwrap_or(0);
        let rows = (MAX_BATCH_BYTES / widest.max(1)).clamp(1, self.task.batch_rows());
        let stream = |run: Bucket| -> SendableRecordBatchStream {
            let slices = move |batch: RecordBatch| {
                (0..batch.num_rows())
                    .step_by(rows)
                    .map(move |at| batch.slice(at, rows.min(batch.num_rows() - at)))
            };
            let batches = run.batches(1).map_ok(slices).flatten_ok();
            Box::pin(RecordBatchStreamAdapter::new(
                Arc::clone(&self.schema),
                futures::stream::iter(batches),
            ))
        };
        if runs.len() <= 1 {
            return Ok(stream(runs.into_iter().next().unwrap_or_default()));
        }
        // The merge would count all of a run for each slice of it.
        let uncounted: Arc<dyn MemoryPool> = Arc::new(UnboundedMemoryPool::default());
        StreamingMergeBuilder::new()
            .with_streams(runs.into_iter().map(stream).collect())
            .with_schema(Arc::clone(&self.schema))
            .with_expressions(&self.order)
            .with_metrics(BaselineMetrics::new(&ExecutionPlanMetricsSet::new(), 0))
            .with_batch_size(rows)
            .with_round_robin_tie_breaker(false)
            .with_reservation(MemoryConsumer::new("a merge").register(&uncounted))
            .build()
    }
}
