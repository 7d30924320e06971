//! One partition of an operator, and the work that its partitions share.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::runtime::JoinSet;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext, TryEmitter, async_try_stream};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, SpillMetrics};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, TryFutureExt};
use parking_lot::Mutex;

use super::Coalescer;

/// The resources and metrics of one partition.
#[derive(Clone)]
pub(crate) struct Task {
    pub(crate) context: Arc<TaskContext>,
    /// The operator, as a message about memory names it.
    name: &'static str,
    metrics: BaselineMetrics,
    pub(super) spills: SpillMetrics,
}

impl Task {
    pub(crate) fn new(
        name: &'static str,
        context: Arc<TaskContext>,
        metrics: &ExecutionPlanMetricsSet,
        partition: usize,
    ) -> Self {
        let spills = SpillMetrics::new(metrics, partition);
        Self { context, name, metrics: BaselineMetrics::new(metrics, partition), spills }
    }

    pub(crate) fn batch_rows(&self) -> usize {
        self.context.session_config().batch_size()
    }

    /// Memory that the operator can do without. It is refused early, to leave some for others.
    pub(crate) fn spillable_memory(&self) -> MemoryReservation {
        MemoryConsumer::new(self.name).with_can_spill(true).register(self.context.memory_pool())
    }

    /// Memory without which the operator fails.
    pub(crate) fn needed_memory(&self) -> MemoryReservation {
        MemoryConsumer::new(self.name).register(self.context.memory_pool())
    }

    /// Counts `work` as the operator's own time.
    pub(crate) fn timed<T>(&self, work: impl FnOnce() -> T) -> T {
        let _timer = self.metrics.elapsed_compute().timer();
        work()
    }

    /// The stream of what `produce` pushes. It starts when it is first polled.
    pub(crate) fn stream<F: Future<Output = Result<()>> + Send + 'static>(
        self,
        schema: SchemaRef,
        produce: impl FnOnce(Self, Output) -> F + Send + 'static,
    ) -> SendableRecordBatchStream {
        let coalescer = Coalescer::new(Arc::clone(&schema), self.batch_rows());
        let batches = async_try_stream(|emitter| {
            produce(self.clone(), Output { emitter, coalescer, task: self })
        });
        Box::pin(RecordBatchStreamAdapter::new(schema, batches))
    }
}

/// Where a partition's rows go.
pub(crate) struct Output {
    emitter: TryEmitter<RecordBatch, DataFusionError>,
    coalescer: Coalescer,
    task: Task,
}

impl Output {
    /// Passes on any number of rows. This is also where the statement can be cancelled.
    pub(crate) async fn push(&mut self, batch: RecordBatch) -> Result<()> {
        let (rows, step) = (batch.num_rows(), self.task.batch_rows());
        for start in (0..rows).step_by(step) {
            let part = if rows <= step {
                batch.clone()
            } else {
                batch.slice(start, step.min(rows - start))
            };
            self.task.timed(|| self.coalescer.push(part))?;
            self.emit().await;
        }
        tokio::task::coop::consume_budget().await;
        Ok(())
    }

    pub(crate) async fn finish(mut self) -> Result<()> {
        self.coalescer.flush()?;
        self.emit().await;
        Ok(())
    }

    async fn emit(&mut self) {
        while let Some(batch) = self.coalescer.next_batch() {
            self.task.metrics.record_output(batch.num_rows());
            self.emitter.emit(batch).await;
        }
    }
}

/// Work that is done once, and that all partitions wait for. It is cancelled when none is left.
pub(crate) type Phase<T> = Shared<BoxFuture<'static, Result<Arc<T>, Arc<DataFusionError>>>>;

pub(crate) fn phase<T: Send + Sync + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Phase<T> {
    work.map_ok(Arc::new).map_err(Arc::new).boxed().shared()
}

pub(crate) async fn result_of<T>(phase: Phase<T>) -> Result<Arc<T>> {
    phase.await.map_err(DataFusionError::Shared)
}

/// Runs each job as a task of its own, and gives their results in order.
pub(crate) async fn in_parallel<T: Send + 'static>(
    jobs: Vec<impl Future<Output = Result<T>> + Send + 'static>,
) -> Result<Vec<T>> {
    let mut tasks = JoinSet::new();
    for (position, job) in jobs.into_iter().enumerate() {
        tasks.spawn(job.map_ok(move |result| (position, result)));
    }
    let mut results = Vec::new();
    while let Some(joined) = tasks.join_next().await {
        results.push(joined.map_err(|error| match error.try_into_panic() {
            Ok(panic) => std::panic::resume_unwind(panic),
            Err(error) => DataFusionError::ExecutionJoin(error.into()),
        })??);
    }
    results.sort_by_key(|(position, _)| *position);
    Ok(results.into_iter().map(|(_, result)| result).collect())
}

/// State that the partitions of one run of an operator share. A partition that runs again starts a new run.
pub(crate) struct PerRun<T>(Mutex<Vec<Option<T>>>);

impl<T: Clone> PerRun<T> {
    pub(crate) fn get(&self, partition: usize, partitions: usize, start: impl FnOnce() -> T) -> T {
        let mut unclaimed = self.0.lock();
        unclaimed.get_mut(partition).and_then(Option::take).unwrap_or_else(|| {
            let state = start();
            let for_other = |other| (other != partition).then(|| state.clone());
            *unclaimed = (0..partitions).map(for_other).collect();
            state
        })
    }
}

impl<T> Default for PerRun<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> fmt::Debug for PerRun<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("PerRun")
    }
}
