//! Turns the stored columns of a split into the scan's rows.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch, RecordBatchOptions,
};
use datafusion::arrow::buffer::{BooleanBuffer, ScalarBuffer};
use datafusion::arrow::compute::filter_record_batch;
use datafusion::arrow::datatypes::{Int64Type, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::config::TableParquetOptions;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::error::{DataFusionError, Result};
use datafusion::physical_expr::{DynamicFilterTracking, PhysicalExpr};
use datafusion::physical_expr_common::physical_expr::snapshot_physical_expr;
use datafusion::physical_optimizer::pruning::FilePruner;
use datafusion::physical_plan::metrics::{Count, ExecutionPlanMetricsSet, MetricBuilder};
use datafusion::prelude::SessionConfig;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use iceberg_core::manifest::FileFormat;
use iceberg_core::read::{DeleteLoader, EqualityDeletes, FileReader, conform, position_mask};
use iceberg_core::scan::FileScanTask;
use iceberg_core::spec::{Field, MetadataColumn, NameMapping, Schema};
use iceberg_core::{Error, Table};
use roaring::RoaringTreemap;

use super::parquet::ParquetFile;
use super::pruning::without_canonical;
use super::schedule::Batches;
use super::split::Split;
use super::{DataCache, arrow_schema, statistics};
use crate::error::external;

/// What every split of a scan needs.
pub(super) struct ScanContext {
    pub(super) table: Table,
    /// All columns of the version that is read.
    pub(super) schema: Schema,
    pub(super) tasks: Vec<FileScanTask>,
    /// Whether the files are too many to list. Then there are no tasks here, and each manifest gets a context.
    pub(super) is_in_parts: bool,
    pub(super) memory_limit: usize,
    pub(super) columns: Vec<Field>,
    pub(super) output: SchemaRef,
    /// The columns to take from files: those that the output needs, then other equality keys.
    pub(super) stored: Schema,
    pub(super) stored_arrow: SchemaRef,
    /// In the files of all tasks, deleted or not.
    pub(super) rows: u64,
    /// Roughly, of the stored columns of all tasks once decoded.
    pub(super) bytes: u64,
    /// For each stored column, a hash of all that decides how it decodes.
    pub(super) readings: Vec<u64>,
    pub(super) mapping: Option<NameMapping>,
    pub(super) cache: Option<Arc<DataCache>>,
    pub(super) parquet_options: TableParquetOptions,
    /// Positions in `stored`: of each output column that is stored, and of each equality key.
    sources: Vec<Option<usize>>,
    keys: Vec<usize>,
    deletes: DeleteLoader,
}

impl ScanContext {
    pub(super) fn new(
        config: &SessionConfig,
        table: Table,
        schema: &Schema,
        columns: Vec<Field>,
        tasks: Vec<FileScanTask>,
    ) -> Result<Self> {
        let global = config.options().execution.parquet.clone();
        Ok(Self {
            cache: config.get_extension::<DataCache>().filter(|cache| cache.is_enabled()),
            ..Self::uncached(
                TableParquetOptions { global, ..Default::default() },
                table,
                schema,
                columns,
                tasks,
            )?
        })
    }

    /// The context of one part of this scan. So many files would only push others out of the cache.
    pub(super) fn for_tasks(&self, tasks: Vec<FileScanTask>) -> Result<Self> {
        let (options, table, columns) =
            (self.parquet_options.clone(), self.table.clone(), self.columns.clone());
        Ok(Self {
            memory_limit: self.memory_limit,
            ..Self::uncached(options, table, &self.schema, columns, tasks)?
        })
    }

    fn uncached(
        parquet_options: TableParquetOptions,
        table: Table,
        schema: &Schema,
        columns: Vec<Field>,
        tasks: Vec<FileScanTask>,
    ) -> Result<Self> {
        let deletes = DeleteLoader::new(&table, schema, &tasks).map_err(external)?;
        let mut stored: Vec<Field> = Vec::new();
        let mut position_of = |field: &Field| {
            stored.iter().position(|known| known.id() == field.id()).unwrap_or_else(|| {
                stored.push(
                    deletes
                        .key_columns()
                        .iter()
                        .find(|key| key.id() == field.id())
                        .unwrap_or(field)
                        .clone(),
                );
                stored.len() - 1
            })
        };
        let sources = columns.iter().map(|column| match MetadataColumn::with_id(column.id()) {
            Some(MetadataColumn::File | MetadataColumn::Pos | MetadataColumn::SpecId) => None,
            _ => Some(position_of(column)),
        });
        let sources = sources.collect();
        let keys = deletes.key_columns().iter().map(position_of).collect();

        let mut hasher = DefaultHasher::new();
        table.metadata().properties().get(NameMapping::PROPERTY).hash(&mut hasher);
        let reading = |field: &Field| {
            let mut hasher = hasher.clone();
            format!("{field:?}").hash(&mut hasher);
            hasher.finish()
        };
        let rows = tasks.iter().map(|task| task.file().record_count()).fold(0, u64::saturating_add);
        Ok(Self {
            rows,
            bytes: statistics::decoded_bytes(rows, &stored),
            output: arrow_schema(&columns),
            stored_arrow: arrow_schema(&stored),
            readings: stored.iter().map(reading).collect(),
            stored: Schema::new(stored).map_err(external)?,
            mapping: table.metadata().name_mapping().map_err(external)?,
            cache: None,
            parquet_options,
            table,
            schema: schema.clone(),
            is_in_parts: false,
            memory_limit: usize::MAX,
            tasks,
            columns,
            sources,
            keys,
            deletes,
        })
    }

    /// How many of the stored columns a task needs.
    pub(super) fn stored_for(&self, task: &FileScanTask) -> usize {
        match task.has_equality_deletes() {
            true => self.stored.fields().len(),
            false => self.sources.iter().flatten().max().map_or(0, |last| last + 1),
        }
    }
}

/// Stored columns of some rows of a file.
pub(super) struct Decoded {
    pub(super) columns: Vec<ArrayRef>,
    pub(super) positions: Positions,
}

/// Where rows lie in their file, in ascending order.
pub(super) enum Positions {
    Run { first: u64, rows: usize },
    Each(ScalarBuffer<i64>),
}

impl Positions {
    pub(super) fn len(&self) -> usize {
        match self {
            Self::Run { rows, .. } => *rows,
            Self::Each(positions) => positions.len(),
        }
    }

    pub(super) fn values(&self) -> ScalarBuffer<i64> {
        match self {
            Self::Run { first, rows } => (*first as i64..).take(*rows).collect(),
            Self::Each(positions) => positions.clone(),
        }
    }

    fn not_among(&self, deleted: &RoaringTreemap) -> BooleanBuffer {
        match self {
            Self::Run { first, rows } => !&position_mask(deleted, *first, *rows),
            Self::Each(positions) => {
                positions.iter().map(|position| !deleted.contains(*position as u64)).collect()
            }
        }
    }
}

/// Reads splits for one partition.
#[derive(Clone)]
pub(super) struct SplitReader {
    pub(super) context: Arc<ScanContext>,
    /// Over the output's columns. Rows that fail it may be left out.
    pub(super) predicate: Option<Arc<dyn PhysicalExpr>>,
    /// Whether to read a file's last row group first.
    pub(super) backwards: bool,
    pub(super) batch_size: usize,
    pub(super) limit: Option<usize>,
    pub(super) counters: Counters,
}

/// What EXPLAIN ANALYZE shows.
#[derive(Clone)]
pub(super) struct Counters {
    pub(super) splits_pruned_at_run_time: Count,
    pub(super) row_groups_pruned: Count,
    pub(super) row_groups_cached: Count,
    pub(super) rows_decoded: Count,
    pub(super) rows_deleted: Count,
    pub(super) bytes_scanned: Count,
}

impl Counters {
    pub(super) fn new(metrics: &ExecutionPlanMetricsSet, partition: usize) -> Self {
        let counter = |name| MetricBuilder::new(metrics).counter(name, partition);
        Self {
            splits_pruned_at_run_time: counter("splits_pruned_at_run_time"),
            row_groups_pruned: counter("row_groups_pruned"),
            row_groups_cached: counter("row_groups_cached"),
            rows_decoded: counter("rows_decoded"),
            rows_deleted: counter("rows_deleted"),
            bytes_scanned: counter("bytes_scanned"),
        }
    }
}

impl SplitReader {
    /// Does nothing until it is polled.
    pub(super) fn read(&self, split: &Split) -> Batches {
        stream::once(self.clone().open(split.clone())).try_flatten().boxed()
    }

    #[tracing::instrument(name = "open_file", level = "debug", skip_all, fields(file = self.context.tasks[split.task].file().path()))]
    async fn open(self, split: Split) -> Result<Batches> {
        let context = Arc::clone(&self.context);
        let task = &context.tasks[split.task];
        if self.pruned_at_run_time(task)? {
            self.counters.splits_pruned_at_run_time.add(1);
            return Ok(stream::empty().boxed());
        }
        let (decoded, positions, equality) = futures::try_join!(
            self.decode(&split),
            context.deletes.positions(task).map_err(external),
            context.deletes.equality(task).map_err(external),
        )?;
        let finish = move |decoded: Result<Decoded>| {
            self.finish(
                &self.context.tasks[split.task],
                decoded?,
                positions.as_deref(),
                equality.as_ref(),
            )
        };
        Ok(decoded
            .map(finish)
            .try_filter(|batch| futures::future::ready(batch.num_rows() > 0))
            .boxed())
    }

    /// Join keys and top-k bounds are known only now, and may rule the file out unopened.
    fn pruned_at_run_time(&self, task: &FileScanTask) -> Result<bool> {
        let is_dynamic = |predicate: &&Arc<dyn PhysicalExpr>| {
            DynamicFilterTracking::classify(predicate).contains_dynamic_filter()
        };
        let Some(predicate) = self.predicate.as_ref().filter(is_dynamic) else { return Ok(false) };
        let ScanContext { table, columns, output, .. } = &*self.context;
        let file = PartitionedFile::new("", 0).with_statistics(Arc::new(statistics::of_file(
            table,
            task.file(),
            columns,
        )?));
        let predicate = without_canonical(&snapshot_physical_expr(Arc::clone(predicate))?)?;
        FilePruner::try_new(predicate, output, &file, Count::new())
            .map_or(Ok(false), |mut pruner| pruner.should_prune())
    }

    async fn decode(&self, split: &Split) -> Result<BoxStream<'static, Result<Decoded>>> {
        let ScanContext { table, tasks, stored, stored_arrow, .. } = &*self.context;
        let file = tasks[split.task].file();
        if file.format() == FileFormat::Parquet {
            return Ok(ParquetFile::open(self.clone(), split.task).await?.read(&split.bytes));
        }
        let reader = FileReader::new(table, stored, Arc::clone(stored_arrow))
            .map_err(external)?
            .with_batch_size(icesql_common::parquet_sizes::rows_per_batch(
                file.record_count(),
                file.file_size_in_bytes(),
                self.batch_size,
            ));
        let (mut next, rows_decoded) = (0, self.counters.rows_decoded.clone());
        let numbered = reader.read(file).map_err(external).map_ok(move |batch| {
            let positions = Positions::Run { first: next, rows: batch.num_rows() };
            next += batch.num_rows() as u64;
            rows_decoded.add(batch.num_rows());
            Decoded { columns: batch.columns().to_vec(), positions }
        });
        Ok(numbered.boxed())
    }

    fn finish(
        &self,
        task: &FileScanTask,
        decoded: Decoded,
        deleted: Option<&RoaringTreemap>,
        equality: Option<&EqualityDeletes>,
    ) -> Result<RecordBatch> {
        let context = &*self.context;
        let columns =
            (0..context.columns.len()).map(|column| self.output_column(task, &decoded, column));
        let options = RecordBatchOptions::new().with_row_count(Some(decoded.positions.len()));
        let batch = RecordBatch::try_new_with_options(
            Arc::clone(&context.output),
            columns.collect::<Result<_>>()?,
            &options,
        );
        let batch = batch.map_err(|cause| unreadable(task.file().path(), cause))?;

        let mut keep = deleted.map(|deleted| decoded.positions.not_among(deleted));
        if let Some(equality) = equality {
            let keys: Vec<_> =
                context.keys.iter().map(|key| Arc::clone(&decoded.columns[*key])).collect();
            let undeleted = equality.keep(&keys).map_err(external)?;
            keep = Some(keep.map_or_else(|| undeleted.clone(), |keep| &keep & &undeleted));
        }
        let Some(keep) = keep else { return Ok(batch) };
        let live = filter_record_batch(&batch, &BooleanArray::new(keep, None))?;
        self.counters.rows_deleted.add(batch.num_rows() - live.num_rows());
        Ok(live)
    }

    fn output_column(
        &self,
        task: &FileScanTask,
        decoded: &Decoded,
        column: usize,
    ) -> Result<ArrayRef> {
        let (field, file, rows) =
            (&self.context.columns[column], task.file(), decoded.positions.len());
        let metadata_column = MetadataColumn::with_id(field.id());
        let Some(stored) = self.context.sources[column].map(|source| &decoded.columns[source])
        else {
            return match metadata_column {
                Some(MetadataColumn::File) => {
                    ScalarValue::Utf8View(Some(file.path().to_owned())).to_array_of_size(rows)
                }
                Some(MetadataColumn::SpecId) => {
                    ScalarValue::from(file.spec_id()).to_array_of_size(rows)
                }
                _ => Ok(Arc::new(Int64Array::new(decoded.positions.values(), None))),
            };
        };
        // Rows inherit their lineage wherever the file holds null for it.
        let or_inherited = |inherited: &dyn Fn(i64) -> i64| {
            let positions = decoded.positions.values();
            let rows = stored.as_primitive::<Int64Type>().iter().zip(positions.iter());
            Arc::new(Int64Array::from_iter_values(
                rows.map(|(own, position)| own.unwrap_or_else(|| inherited(*position))),
            ))
        };
        let wanted = self.context.output.field(column).data_type();
        Ok(match (metadata_column, file.first_row_id()) {
            (Some(MetadataColumn::RowId), Some(first)) => {
                or_inherited(&|position| first.wrapping_add(position))
            }
            (Some(MetadataColumn::LastUpdatedSequenceNumber), Some(_)) => {
                or_inherited(&|_| task.entry().sequence_number())
            }
            _ if stored.data_type() == wanted => Arc::clone(stored),
            // A struct that was read with a dropped equality key put back in it.
            _ => conform(stored, field, wanted).map_err(external)?,
        })
    }
}

pub(super) fn unreadable(location: &str, cause: impl std::fmt::Display) -> DataFusionError {
    external(Error::corrupt(location, cause))
}
