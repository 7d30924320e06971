//! Turns Arrow batches into a table's data files.

use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{LargeBinaryArray, LargeBinaryBuilder, RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use arrow::datatypes::{Schema as ArrowSchema, SchemaRef};

use super::assign::{Slot, match_by_name};
use super::keys::{Partitions, SortKeys, Term};
use super::metrics::MetricsPlan;
use super::output::{Layout, Output, Series, Uploads};
use super::parquet_schema::parquet_schema;
use super::properties::{self, MIB};
use super::queues::Queues;
use super::sorter::Sorter;
use super::zorder::ZOrder;
use crate::manifest::DataFile;
use crate::spec::{Field, MetadataColumn, Schema, SortField, TableMetadata, Transform, Type};
use crate::transaction::NewFiles;
use crate::{Error, Result, Table, columnar};
use itertools::Itertools;

const MAX_OPEN_FILES: usize = 16;
/// What an open file needs for a column before its first row: a dictionary, a page and a compressor.
const MEMORY_PER_OPEN_COLUMN: usize = MIB / 2;

/// The columns that a row keeps when it moves to another file of a version 3 table.
pub const ROW_LINEAGE: [MetadataColumn; 2] =
    [MetadataColumn::RowId, MetadataColumn::LastUpdatedSequenceNumber];

/// The order of rows within a partition.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub enum RowOrder {
    /// The table's sort order.
    #[default]
    OfTable,
    /// By these keys, or as they come if there are none.
    Sorted(Vec<SortField>),
    /// Along a curve through several columns.
    Z(Arc<ZOrder>),
}

/// How a [`DataWriter`] works, beyond what the table's properties say.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct WriteOptions {
    /// About the most memory that it uses for rows, in bytes. The default is 512 MiB.
    pub memory_limit: usize,
    /// Where it spills rows that must wait for their partition's turn, or for sorting.
    pub spill_folder: PathBuf,
    /// The size at which it closes a file, instead of `write.target-file-size-bytes`.
    pub target_file_size: Option<usize>,
    /// The partition spec to write under, instead of the current one.
    pub spec_id: Option<i32>,
    #[cfg(feature = "internal")]
    #[doc(hidden)]
    pub order: RowOrder,
    #[cfg(not(feature = "internal"))]
    pub(crate) order: RowOrder,
    /// Whether batches carry the [`ROW_LINEAGE`] columns.
    #[cfg(feature = "internal")]
    #[doc(hidden)]
    pub row_lineage: bool,
    #[cfg(not(feature = "internal"))]
    pub(crate) row_lineage: bool,
    /// Who deletes the files on failure, if not the writer alone.
    #[cfg(feature = "internal")]
    #[doc(hidden)]
    pub new_files: Option<NewFiles>,
    #[cfg(not(feature = "internal"))]
    pub(crate) new_files: Option<NewFiles>,
}

impl Default for WriteOptions {
    fn default() -> Self {
        Self {
            memory_limit: 512 * MIB,
            spill_folder: std::env::temp_dir(),
            target_file_size: None,
            spec_id: None,
            order: RowOrder::OfTable,
            row_lineage: false,
            new_files: None,
        }
    }
}

enum Keys {
    None,
    Sorted(SortKeys),
    Z(Arc<ZOrder>),
}

/// Writes rows to new Parquet files, split by the table's partition spec and ordered by its sort order.
///
/// Each partition gets one file, and more only past the target size, in whatever order rows arrive. The first few
/// partitions are encoded at once; rows of the others wait, on disk if need be, until [`DataWriter::finish`].
///
/// The files become part of the table when a [`Transaction`](crate::transaction::Transaction) adds them. A writer
/// that is dropped before it finishes deletes them.
pub struct DataWriter {
    input: Input,
    partitions: Partitions,
    keys: Keys,
    template: DataFile,
    /// The series of each partition whose number is below `max_open`.
    open: Vec<Series>,
    max_open: usize,
    row_group_budget: usize,
    /// Rows that wait are in the first if they have an order, and in the second if not.
    sorter: Sorter,
    queues: Queues,
    output: Output,
    own_files: Option<NewFiles>,
}

impl DataWriter {
    /// A writer with the default options.
    pub fn new(table: &Table) -> Result<Self> {
        Self::with_options(table, WriteOptions::default())
    }

    /// A writer with these options.
    pub fn with_options(table: &Table, options: WriteOptions) -> Result<Self> {
        let metadata = table.metadata();
        let schema = metadata.schema();
        let spec = options.spec_id.map_or(Ok(metadata.spec()), |id| metadata.spec_by_id(id))?;
        let (keys, sort_order_id) = sort_keys(metadata, options.order)?;
        let lineage =
            ROW_LINEAGE.iter().filter(|_| options.row_lineage).map(|column| column.field());
        let input = Input::new(schema.fields().iter().cloned().chain(lineage).collect());
        let layout = layout(metadata, &input, options.target_file_size)?;

        let half = options.memory_limit / 2;
        let fitting = half / (MEMORY_PER_OPEN_COLUMN * layout.parquet_schema.num_columns().max(1));
        let new_files = options.new_files.clone().unwrap_or_else(|| NewFiles::new(table));
        Ok(Self {
            partitions: Partitions::new(schema, spec)?,
            template: DataFile {
                spec_id: spec.id(),
                sort_order_id: Some(sort_order_id),
                ..DataFile::default()
            },
            open: Vec::new(),
            max_open: if matches!(keys, Keys::None) { fitting.clamp(1, MAX_OPEN_FILES) } else { 0 },
            row_group_budget: half.max(4 * MIB),
            sorter: Sorter::new(&layout.schema, half, options.spill_folder.clone()),
            queues: Queues::new(half, options.spill_folder),
            own_files: options.new_files.is_none().then(|| new_files.clone()),
            output: Output::new(layout, Uploads::new(table, new_files)?),
            input,
            keys,
        })
    }

    /// Adds rows.
    ///
    /// Columns match by name. One that is left out gets its write default, or null. Values are converted to the
    /// column's type, and fail if that would do more than round them. After an error, drop the writer.
    pub async fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let batch = self.input.stored(batch)?;
        let numbers = self.partitions.of(&batch)?;
        let Some(&first) = numbers.first() else { return Ok(()) };
        if numbers.iter().all(|number| *number == first) && (first as usize) < self.max_open {
            return self.write_now(first, &batch).await;
        }
        let order = match &self.keys {
            Keys::None => return self.write_unordered(&batch, &numbers).await,
            Keys::Sorted(order) => {
                sort_column(&numbers, order.of(&batch)?.iter().map(|row| row.data()))
            }
            Keys::Z(order) => sort_column(&numbers, order.keys(&batch)?.chunks(order.key_length())),
        };
        Ok(self.sorter.push(&batch, order)?)
    }

    async fn write_unordered(&mut self, batch: &RecordBatch, numbers: &[u32]) -> Result<()> {
        let mut groups =
            vec![Vec::new(); numbers.iter().max().map_or(0, |last| *last as usize + 1)];
        numbers.iter().zip(0_u32..).for_each(|(number, row)| groups[*number as usize].push(row));
        let waiting = groups.split_off(self.max_open.min(groups.len()));
        for (number, rows) in (0..).zip(groups).filter(|(_, rows)| !rows.is_empty()) {
            self.write_now(number, &take_record_batch(batch, &UInt32Array::from(rows))?).await?;
        }
        let runs =
            (self.max_open..).zip(waiting.iter().map(Vec::len)).filter(|(_, rows)| *rows > 0);
        let runs: Vec<_> = runs.collect();
        if !runs.is_empty() {
            self.queues
                .push(&take_record_batch(batch, &UInt32Array::from(waiting.concat()))?, &runs)?;
        }
        Ok(())
    }

    /// About how much memory it holds now.
    pub fn memory_size(&self) -> usize {
        self.sorter.memory_size()
            + self.queues.memory_size()
            + self.open.iter().map(Series::memory_size).sum::<usize>()
    }

    /// Changes [`WriteOptions::memory_limit`], from the next batch on.
    #[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
    pub(crate) fn set_memory_limit(&mut self, bytes: usize) {
        self.row_group_budget = (bytes / 2).max(4 * MIB);
        (self.sorter.budget, self.queues.budget) = (bytes / 2, bytes / 2);
    }

    /// Writes the remaining rows, and returns the files once they are stored.
    pub async fn finish(mut self) -> Result<Vec<DataFile>> {
        for series in &mut self.open {
            self.output.close(series).await?;
        }
        let mut current: Option<(u32, Series)> = None;
        let sorted =
            self.sorter.finish()?.map_ok(|(batch, keys)| by_partition(&batch, &keys)).flatten_ok();
        for rows in self.queues.finish().chain(sorted) {
            let (number, batch) = rows?;
            if let Some((_, mut done)) = current.take_if(|(open, _)| *open != number) {
                self.output.close(&mut done).await?;
            }
            let (_, series) = current
                .get_or_insert_with(|| (number, series(&self.template, &self.partitions, number)));
            self.output.write(series, &batch).await?;
            if series.memory_size() > self.row_group_budget {
                self.output.end_row_group(series).await?;
            }
            // Nothing else here need ever wait, and a statement can be cancelled only where it does.
            tokio::task::yield_now().await;
        }
        if let Some((_, mut last)) = current {
            self.output.close(&mut last).await?;
        }
        let files = self.output.finish().await?;
        self.own_files.iter().for_each(NewFiles::keep);
        Ok(files)
    }

    async fn write_now(&mut self, number: u32, batch: &RecordBatch) -> Result<()> {
        for new in self.open.len() as u32..=number {
            self.open.push(series(&self.template, &self.partitions, new));
        }
        self.output.write(&mut self.open[number as usize], batch).await?;
        if self.open.iter().map(Series::memory_size).sum::<usize>() > self.row_group_budget
            && let Some(largest) = self.open.iter_mut().max_by_key(|series| series.memory_size())
        {
            self.output.end_row_group(largest).await?;
        }
        Ok(())
    }
}

/// A sorted row's key is the number of its partition, then its place in the order.
fn sort_column<'a>(numbers: &[u32], order: impl Iterator<Item = &'a [u8]>) -> LargeBinaryArray {
    let (mut keys, mut key) = (LargeBinaryBuilder::new(), Vec::new());
    for (number, order) in numbers.iter().zip(order) {
        key.clear();
        key.extend_from_slice(&number.to_be_bytes());
        key.extend_from_slice(order);
        keys.append_value(&key);
    }
    keys.finish()
}

/// Cuts sorted rows where their partition changes.
fn by_partition(batch: &RecordBatch, keys: &LargeBinaryArray) -> Vec<(u32, RecordBatch)> {
    let number = |row| keys.value(row).first_chunk().map_or(0, |bytes| u32::from_be_bytes(*bytes));
    let mut start = 0;
    let run = |(rows, number)| {
        start += rows;
        (number, batch.slice(start - rows, rows))
    };
    (0..batch.num_rows()).map(number).dedup_with_count().map(run).collect()
}

fn series(template: &DataFile, partitions: &Partitions, number: u32) -> Series {
    Series::new(DataFile { partition: partitions.value(number).clone(), ..template.clone() })
}

/// The keys to sort by, and the id of the sort order that files may then claim.
fn sort_keys(table: &TableMetadata, order: RowOrder) -> Result<(Keys, i32)> {
    let of_table = table.sort_order();
    let fields = match &order {
        RowOrder::Z(order) => return Ok((Keys::Z(Arc::clone(order)), 0)),
        RowOrder::Sorted(fields) => fields.as_slice(),
        // The spec lets files be unsorted, so a transform from a later version need not block writing.
        RowOrder::OfTable
            if of_table
                .fields()
                .iter()
                .any(|key| matches!(key.transform(), Transform::Unknown(_))) =>
        {
            &[]
        }
        RowOrder::OfTable => of_table.fields(),
    };
    let keys = if fields.is_empty() {
        Keys::None
    } else {
        Keys::Sorted(SortKeys::new(table.schema(), fields)?)
    };
    Ok((keys, if fields == of_table.fields() { of_table.id() } else { 0 }))
}

fn layout(table: &TableMetadata, input: &Input, target_size: Option<usize>) -> Result<Layout> {
    let schema: &Schema = table.schema();
    let stored: Vec<Field> =
        input.fields.iter().filter(|field| is_stored(field)).cloned().collect();
    if stored.is_empty() {
        return Err(Error::Unsupported(
            "writing to a table whose columns are all of the unknown type".into(),
        ));
    }
    let parquet_schema = parquet_schema(&stored).map_err(Error::invalid)?;
    let metrics = MetricsPlan::new(table, schema)?;
    let mut properties = properties::for_data(table, schema, &parquet_schema)?;
    if metrics.needs_long_statistics() {
        properties = properties.set_statistics_truncate_length(None);
    }
    let float = |id| Ok((id, Term::new(schema, id, &Transform::Identity)?));
    Ok(Layout {
        schema: Arc::clone(&input.stored_schema),
        parquet_schema,
        properties: properties.build(),
        floats: metrics.floating_columns().map(float).collect::<Result<_>>()?,
        metrics,
        target_size: target_size.map_or_else(|| properties::target_file_size(table), Ok)?,
        suffix: ".parquet",
    })
}

fn is_stored(field: &Field) -> bool {
    *field.ty() != Type::Unknown
}

/// Brings batches to the form in which they are stored.
struct Input {
    fields: Vec<Field>,
    schema: ArrowSchema,
    stored_schema: SchemaRef,
    /// The last batch's schema, and where each field is in it.
    matched: Option<(SchemaRef, Vec<Option<usize>>)>,
}

impl Input {
    fn new(fields: Vec<Field>) -> Self {
        let to_arrow = |field| columnar::field_to_arrow(field, columnar::Layout::Views);
        let stored = fields.iter().filter(|field| is_stored(field)).map(to_arrow);
        Self {
            schema: ArrowSchema::new(fields.iter().map(to_arrow).collect::<Vec<_>>()),
            stored_schema: Arc::new(ArrowSchema::new(stored.collect::<Vec<_>>())),
            fields,
            matched: None,
        }
    }

    fn stored(&mut self, batch: &RecordBatch) -> Result<RecordBatch> {
        let sources = match self.matched.take() {
            Some((schema, sources)) if schema == *batch.schema_ref() => sources,
            _ => {
                let names = batch.schema_ref().fields().iter().map(|field| field.name().as_str());
                match_by_name(names, &self.fields, "the table")?
            }
        };
        let mut columns = Vec::with_capacity(self.fields.len());
        for ((field, arrow), source) in self.fields.iter().zip(self.schema.fields()).zip(&sources) {
            let slot = Slot { field, data_type: arrow.data_type(), name: field.name(), zone: None };
            let values = match source {
                Some(index) => slot.assign(batch.column(*index))?,
                None => slot.default_values(batch.num_rows())?,
            };
            slot.check_nulls(&values, None)?;
            columns.extend(is_stored(field).then_some(values));
        }
        self.matched = Some((batch.schema(), sources));
        Ok(RecordBatch::try_new(Arc::clone(&self.stored_schema), columns)?)
    }
}
