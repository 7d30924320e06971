//! A table over text files, which blocking readers turn into batches.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::physical_plan::streaming::PartitionStream;
use icesql_common::progress::Stage;

use super::options::Options;

/// A batch ends after this many rows or bytes of text.
pub(super) const BATCH_ROWS: usize = 8192;
pub(super) const BATCH_BYTES: usize = 16 << 20;
/// No real record is this long; an unclosed quote or a binary file is.
pub(super) const MAX_RECORD_BYTES: usize = 256 << 20;

const SAMPLE_ROWS: usize = 1_000_000;
const MIN_SAMPLE_ROWS: usize = 1000;

/// How many rows of each file decide the column types.
pub(super) fn sample_rows(options: &Options, files: usize) -> Result<usize> {
    Ok(options.count("sample_rows")?.unwrap_or((SAMPLE_ROWS / files.max(1)).max(MIN_SAMPLE_ROWS)))
}

pub(super) fn fault(file: &str, line: u64, message: impl fmt::Display) -> DataFusionError {
    exec_datafusion_err!("{file}, line {line}: {message}")
}

/// The start of a value, for a message.
pub(super) fn excerpt(value: &str) -> String {
    let start: String = value.chars().take(40).collect();
    if start.len() < value.len() { start + "…" } else { start }
}

/// Files that have been sampled, and so have a schema.
pub(super) trait TextFiles: Send + Sync + 'static {
    fn schema(&self) -> &SchemaRef;
    fn file_count(&self) -> usize;
    /// Reads one file, until it ends or `emit` fails.
    fn read(
        &self,
        file: usize,
        stage: &Stage,
        emit: &mut dyn FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()>;
}

pub(super) fn provider(
    files: Arc<dyn TextFiles>,
    size: u64,
    max_partitions: usize,
) -> Result<Arc<dyn TableProvider>> {
    let count = files.file_count().min(max_partitions);
    let stage = Stage::begin("bytes read", Some(size));
    let partitions = (0..count).map(|first| {
        Arc::new(Partition { files: files.clone(), first, step: count, stage: stage.clone() }) as _
    });
    Ok(Arc::new(TextTable(StreamingTable::try_new(files.schema().clone(), partitions.collect())?)))
}

/// A type of its own tells a table whose types were inferred from an application's stream.
#[derive(Debug)]
pub(super) struct TextTable(StreamingTable);

#[async_trait]
impl TableProvider for TextTable {
    fn schema(&self) -> SchemaRef {
        self.0.schema()
    }

    fn table_type(&self) -> TableType {
        self.0.table_type()
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        self.0.scan(state, projection, filters, limit).await
    }
}

struct Partition {
    files: Arc<dyn TextFiles>,
    first: usize,
    step: usize,
    stage: Stage,
}

impl fmt::Debug for Partition {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "text files, part {} of {}", self.first + 1, self.step)
    }
}

impl PartitionStream for Partition {
    fn schema(&self) -> &SchemaRef {
        self.files.schema()
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let mut stream = RecordBatchReceiverStreamBuilder::new(self.schema().clone(), 2);
        let (sender, files, stage) = (stream.tx(), self.files.clone(), self.stage.clone());
        let mut indexes = (self.first..files.file_count()).step_by(self.step);
        stream.spawn_blocking(move || {
            let mut emit = |batch| {
                sender
                    .blocking_send(Ok(batch))
                    .map_err(|_| exec_datafusion_err!("the query has ended"))
            };
            indexes.try_for_each(|file| files.read(file, &stage, &mut emit))
        });
        stream.build()
    }
}
