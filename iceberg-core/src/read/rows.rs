//! The rows of scan tasks, with their deletes applied.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, RecordBatchOptions};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use arrow::datatypes::{Schema as ArrowSchema, SchemaRef};
use foldhash::HashSet;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryFutureExt};
use roaring::RoaringTreemap;

use super::deletes::schema_with_keys;
use super::{Batches, DeleteLoader, EqualityDeletes, FileReader, conform};
use crate::columnar::{Layout, field_to_arrow};
use crate::manifest::FileContent;
use crate::scan::FileScanTask;
use crate::spec::Schema;
use crate::{Error, Result, Table};

impl Table {
    /// The rows of [planned](Self::scan) files, one file after another, without those that are deleted.
    ///
    /// `schema` is the [version's](Self::schema_at), or has some of its columns. The batches are as
    /// [`schema_to_arrow`](crate::columnar::schema_to_arrow) describes. A scan's filter only leaves
    /// out files, so the rows are still to be tested.
    pub fn read(
        &self,
        tasks: Vec<FileScanTask>,
        schema: &Schema,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let reader = RowReader::new(self, schema, Layout::Plain, &[], &Vec::from_iter(&tasks))?;
        Ok(stream::iter(tasks).flat_map(move |task| reader.read(Side::After, &task, None)).boxed())
    }
}

/// One of the two snapshots that a [`RowReader`] compares.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Side {
    Before = 0,
    After = 1,
}

impl Side {
    pub(crate) fn other(self) -> Self {
        match self {
            Self::Before => Self::After,
            Self::After => Self::Before,
        }
    }
}

/// Reads the rows that are live in one snapshot and not in another.
#[derive(Debug)]
pub(crate) struct RowReader {
    schema: Schema,
    arrow_schema: SchemaRef,
    /// Reads the wanted columns, then those that only equality deletes need.
    files: FileReader,
    deletes: [DeleteLoader; 2],
}

/// A task's deletes, loaded.
#[derive(Default)]
struct Deletes {
    positions: Arc<RoaringTreemap>,
    /// With the names of the columns that they test.
    equality: Option<(EqualityDeletes, Vec<String>)>,
}

impl RowReader {
    /// `layout` is that of top-level strings and binaries.
    pub(crate) fn new(
        table: &Table,
        schema: &Schema,
        layout: Layout,
        before: &[&FileScanTask],
        after: &[&FileScanTask],
    ) -> Result<Arc<Self>> {
        let deletes = before.iter().chain(after).flat_map(|task| &task.deletes);
        let ids: BTreeSet<_> =
            deletes.flat_map(|delete| delete.file.equality_ids.iter().copied()).collect();
        let keyed = schema_with_keys(table.metadata(), schema, &ids)?;
        let loader =
            |tasks: &[&FileScanTask]| DeleteLoader::new(table, &keyed, tasks.iter().copied());
        Ok(Arc::new(Self {
            schema: schema.clone(),
            arrow_schema: arrow_schema(schema, layout),
            files: FileReader::new(table, &keyed, arrow_schema(&keyed, layout))?,
            deletes: [loader(before)?, loader(after)?],
        }))
    }

    /// The live rows of `task`, which is of `side`, less those live in the other side's task for the same file.
    pub(crate) fn read(
        self: &Arc<Self>,
        side: Side,
        task: &FileScanTask,
        other: Option<&FileScanTask>,
    ) -> Batches {
        Arc::clone(self).open(side, task.clone(), other.cloned()).try_flatten_stream().boxed()
    }

    async fn open(
        self: Arc<Self>,
        side: Side,
        task: FileScanTask,
        other: Option<FileScanTask>,
    ) -> Result<Batches> {
        let mut rows = RoaringTreemap::new();
        let mut there = None;
        match &other {
            // Only positions can tell the two apart, so only those rows are read.
            Some(other) if !has_other_keys(other, &task) => {
                rows |= &*self.deletes[side.other() as usize]
                    .positions(other)
                    .await?
                    .unwrap_or_default();
            }
            _ => {
                rows.insert_range(0..task.file().record_count);
                if let Some(other) = &other {
                    there = Some(self.load(side.other(), other).await?);
                }
            }
        }
        if !rows.is_empty() {
            rows -= &*self.deletes[side as usize].positions(&task).await?.unwrap_or_default();
        }
        if rows.is_empty() {
            return Ok(stream::empty().boxed());
        }
        let here = self.load(side, &task).await?;
        let selection = (rows.len() < task.file().record_count).then(|| Arc::new(rows.clone()));
        let mut positions = rows.into_iter();
        let batches = self.files.read_rows(task.file(), selection).map(move |batch| {
            let batch = batch?;
            let mut wanted = here.keep_by_key(&batch)?;
            if let Some(there) = &there {
                let by_position =
                    |_| positions.next().is_some_and(|position| there.positions.contains(position));
                let gone = &BooleanBuffer::collect_bool(batch.num_rows(), by_position)
                    | &!&there.keep_by_key(&batch)?;
                wanted = &wanted & &gone;
            }
            self.without_keys(&filter_record_batch(&batch, &BooleanArray::new(wanted, None))?)
        });
        Ok(batches.boxed())
    }

    async fn load(&self, side: Side, task: &FileScanTask) -> Result<Deletes> {
        let loader = &self.deletes[side as usize];
        let names = loader.key_columns().iter().map(|column| column.name.clone()).collect();
        let positions = loader.positions(task).await?.unwrap_or_default();
        Ok(Deletes {
            positions,
            equality: loader.equality(task).await?.map(|deletes| (deletes, names)),
        })
    }

    fn without_keys(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let wanted = self.schema.fields().iter().zip(self.arrow_schema.fields());
        let columns = batch
            .columns()
            .iter()
            .zip(wanted)
            .map(|(column, (field, wanted))| conform(column, field, wanted.data_type()));
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        Ok(RecordBatch::try_new_with_options(
            Arc::clone(&self.arrow_schema),
            columns.collect::<Result<_>>()?,
            &options,
        )?)
    }
}

impl Deletes {
    fn keep_by_key(&self, batch: &RecordBatch) -> Result<BooleanBuffer> {
        let Some((deletes, names)) = &self.equality else {
            return Ok(BooleanBuffer::new_set(batch.num_rows()));
        };
        let columns: Option<Vec<ArrayRef>> =
            names.iter().map(|name| batch.column_by_name(name).cloned()).collect();
        deletes.keep(&columns.ok_or_else(|| Error::Internal("a key column was not read".into()))?)
    }
}

/// Whether `task` has an equality delete file that `than` lacks.
pub(super) fn has_other_keys(task: &FileScanTask, than: &FileScanTask) -> bool {
    let known: HashSet<_> = than.deletes.iter().map(|delete| &delete.file.path).collect();
    task.deletes.iter().any(|delete| {
        delete.file.content == FileContent::EqualityDeletes && !known.contains(&delete.file.path)
    })
}

fn arrow_schema(schema: &Schema, layout: Layout) -> SchemaRef {
    Arc::new(ArrowSchema::new(
        schema.fields().iter().map(|field| field_to_arrow(field, layout)).collect::<Vec<_>>(),
    ))
}
