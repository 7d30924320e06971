//! A table over text files, which blocking readers turn into batches.

mod scan;

use std::fmt;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Fields, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use icesql_common::progress::Stage;
use icesql_common::zones::Zone;

use self::scan::TextScanExec;
use crate::batches::{BadRecord, Emit, OnError};
use crate::options::Options;
use crate::path_columns::PathColumns;

/// No real record is this long; an unclosed quote or a binary file is.
pub(super) const MAX_RECORD_BYTES: usize = 256 << 20;

const SAMPLE_ROWS: usize = 1_000_000;
const MIN_SAMPLE_ROWS: usize = 1000;
/// A smaller sample is not read in chunks, each of which may have more rows than that.
pub(super) const MIN_CHUNKED_ROWS: usize = 20_000;

/// What CSV and JSON are asked for alike.
pub(super) struct Reading {
    pub(super) columns: Option<Fields>,
    pub(super) on_error: OnError,
    /// How many rows of each file decide the column types.
    pub(super) sample_rows: usize,
    is_sample_given: bool,
    pub(super) keeps_null_type: bool,
    pub(super) zone: Zone,
}

impl Reading {
    pub(super) fn new(
        options: &Options,
        columns: Option<Fields>,
        keeps_null_type: bool,
        files: usize,
        zone: Zone,
    ) -> Result<Self> {
        let (on_error, given) = (OnError::new(options)?, options.count("sample_rows")?);
        if columns.is_some() && given.is_some() {
            return plan_err!("sample_rows cannot go with columns, which leaves no type to infer");
        }
        // A sound record must not be set aside just because it comes after the sample.
        let usual = match on_error {
            OnError::Stop => (SAMPLE_ROWS / files.max(1)).max(MIN_SAMPLE_ROWS),
            OnError::Skip | OnError::Only => usize::MAX,
        };
        Ok(Self {
            columns,
            on_error,
            sample_rows: given.unwrap_or(usual),
            is_sample_given: given.is_some(),
            keeps_null_type,
            zone,
        })
    }

    /// Whether to read on to learn if a column that is null in the sample is null throughout.
    pub(super) fn may_sample_all(&self) -> bool {
        self.keeps_null_type && !self.is_sample_given
    }
}

/// Files that have been sampled, and so have columns.
pub(super) trait TextFiles: Send + Sync + 'static {
    fn format(&self) -> &'static str;
    fn fields(&self) -> &Fields;
    /// Reads one file, until it ends or `emit` fails.
    fn read<'a>(&'a self, file: usize, stage: &Stage, emit: &'a mut Emit<'a>) -> Result<()>;
}

#[derive(Clone)]
pub(super) struct TextTable {
    files: Arc<dyn TextFiles>,
    paths: Arc<PathColumns>,
    schema: SchemaRef,
    stage: Stage,
}

impl TextTable {
    pub(super) fn new(
        files: Arc<dyn TextFiles>,
        paths: PathColumns,
        on_error: OnError,
        size: u64,
    ) -> Result<Self> {
        let schema = match on_error {
            OnError::Stop | OnError::Skip => paths.after(files.fields())?,
            OnError::Only => paths.after(&BadRecord::fields())?,
        };
        Ok(Self {
            files,
            paths: Arc::new(paths),
            schema,
            stage: Stage::begin("bytes read", Some(size)),
        })
    }

    fn read(&self, file: usize, mut send: impl FnMut(RecordBatch) -> Result<()>) -> Result<()> {
        let constants = self.paths.values(file)?;
        self.files.read(file, &self.stage, &mut |mut columns, rows| {
            for value in &constants {
                columns.push(value.to_array_of_size(rows)?);
            }
            let options = RecordBatchOptions::new().with_row_count(Some(rows));
            send(RecordBatch::try_new_with_options(self.schema.clone(), columns, &options)?)
        })
    }
}

impl fmt::Debug for TextTable {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("text files")
    }
}

#[async_trait]
impl TableProvider for TextTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(self.paths.pushdown(filters))
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let files = self.paths.matching(state, filters);
        let columns =
            projection.cloned().unwrap_or_else(|| (0..self.schema.fields().len()).collect());
        Ok(Arc::new(TextScanExec::new(
            self.clone(),
            files,
            columns,
            state.config().target_partitions(),
        )?))
    }
}
