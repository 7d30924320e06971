//! One Parquet data file, matched to the scan's columns by field id.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::datasource::listing::FileRange;
use datafusion::datasource::physical_plan::parquet::{ParquetAccessPlan, RowGroupAccessPlanFilter};
use datafusion::error::Result;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use iceberg_core::read::{missing_column, rename_footer};
use iceberg_core::scan::FileScanTask;
use icesql_common::catch_panics;
use parquet::arrow::parquet_to_arrow_schema;
use parquet::file::metadata::ParquetMetaData;

use super::cache::FileKey;
use super::footer::FileInput;
use super::leaves;
use super::pruning::Pruner;
use super::row_group::RowGroup;
use super::rows::{Decoded, SplitReader, unreadable};
use crate::error::external;
use crate::provider::convert::to_scalar;

/// Where a stored column's values come from.
pub(super) enum Origin {
    /// The file's top-level field at this position.
    Field(usize),
    /// One value, for every row: from the partition, a default, or null.
    Constant(ArrayRef),
}

pub(super) struct ParquetFile {
    pub(super) reader: SplitReader,
    task: usize,
    pub(super) key: FileKey,
    pub(super) input: Arc<FileInput>,
    pub(super) footer: Arc<ParquetMetaData>,
    /// All of the file's fields, in the types that they are decoded to.
    pub(super) schema: SchemaRef,
    /// One for each stored column that this file must supply.
    pub(super) origins: Vec<Origin>,
}

impl ParquetFile {
    pub(super) async fn open(reader: SplitReader, task: usize) -> Result<Self> {
        let context = Arc::clone(&reader.context);
        let file = context.tasks[task].file();
        let opened = FileInput::open(
            &context.table,
            file,
            reader.predicate.is_some(),
            reader.counters.bytes_scanned.clone(),
        );
        let (mut input, stored_footer) = opened.await.map_err(external)?;
        let renamed = rename_footer(&stored_footer, &context.stored, context.mapping.as_ref());
        let renamed = renamed.map_err(|cause| unreadable(file.path(), cause))?;
        let footer = leaves::only_wanted(renamed.metadata(), context.stored.fields());
        let footer = footer.map_err(|cause| unreadable(file.path(), cause))?;
        let key = FileKey::new(&context.table, file);
        input.cache =
            context.cache.clone().filter(|_| key.is_remote()).map(|cache| (cache, key.clone()));
        input.memory_limit = context.memory_limit;
        input.footer = Some(Arc::clone(&footer));

        let schema = parquet_to_arrow_schema(
            footer.file_metadata().schema_descr(),
            footer.file_metadata().key_value_metadata(),
        );
        let schema = schema.map_err(|cause| unreadable(file.path(), cause))?;
        let mut fields = schema.fields().to_vec();
        let spec = context.table.metadata().spec_by_id(file.spec_id()).map_err(external)?;
        let mut origins = Vec::new();
        let wanted = context.stored.fields().iter().zip(context.stored_arrow.fields());
        for (column, wanted) in wanted.take(context.stored_for(&context.tasks[task])) {
            let wanted = wanted.data_type();
            let constant = spec
                .identity_value(column.id(), file.partition())
                .filter(|_| !renamed.has_field_id(column.id()));
            origins.push(if let Some(value) = constant {
                Origin::Constant(to_scalar(value.as_ref(), column.ty(), wanted)?.to_array()?)
            } else if renamed.has_field(column.id()) {
                let position = schema.index_of(column.name())?;
                if let (DataType::Utf8 | DataType::Binary, DataType::Utf8View)
                | (DataType::Binary, DataType::BinaryView) =
                    (fields[position].data_type(), wanted)
                {
                    fields[position] =
                        Arc::new(schema.field(position).clone().with_data_type(wanted.clone()));
                }
                Origin::Field(position)
            } else {
                Origin::Constant(
                    missing_column(column, wanted, 1)
                        .map_err(|cause| unreadable(file.path(), cause))?,
                )
            });
        }
        let schema = Arc::new(Schema::new(fields));
        Ok(Self { reader, task, key, input: Arc::new(input), footer, schema, origins })
    }

    pub(super) fn task(&self) -> &FileScanTask {
        &self.reader.context.tasks[self.task]
    }

    /// The rows of the row groups that start within `bytes`.
    pub(super) fn read(self, bytes: &Range<u64>) -> BoxStream<'static, Result<Decoded>> {
        let (file, bytes) = (Arc::new(self), bytes.clone());
        let location = file.task().file().path().to_owned();
        let decoded = stream::once(async move {
            let mut pruner = Pruner::default();
            // Each is pruned only when its turn comes, by when a dynamic filter may have tightened.
            stream::iter(file.row_groups_in(&bytes)).map(move |(index, first_row)| {
                match pruner.filters_for(&file, index)? {
                    Some(filters) => {
                        RowGroup::new(Arc::clone(&file), index, first_row).read(filters)
                    }
                    None => {
                        file.reader.counters.row_groups_pruned.add(1);
                        Ok(stream::empty().boxed())
                    }
                }
            })
        });
        let guarded = catch_panics(decoded.flatten().try_flatten());
        guarded
            .map(move |item| {
                item.map_err(|cause| unreadable(&location, cause))?
                    .map_err(|cause| unreadable(&location, cause.find_root()))
            })
            .boxed()
    }

    /// Each with the position of its first row.
    fn row_groups_in(&self, bytes: &Range<u64>) -> Vec<(usize, u64)> {
        let groups = self.footer.row_groups();
        // The outer splits are open-ended, so that no row group is lost to a wrong offset.
        let start = if bytes.start == 0 { i64::MIN } else { bytes.start as i64 };
        let end = if bytes.end >= self.task().file().file_size_in_bytes() {
            i64::MAX
        } else {
            bytes.end as i64
        };
        let mut filter = RowGroupAccessPlanFilter::new(ParquetAccessPlan::new_all(groups.len()));
        filter.prune_by_range(groups, &FileRange { start, end });
        let first_rows: Vec<_> = groups
            .iter()
            .scan(0, |next, group| Some(std::mem::replace(next, *next + group.num_rows() as u64)))
            .collect();
        let mut chosen: Vec<_> =
            filter.row_group_indexes().map(|index| (index, first_rows[index])).collect();
        if self.reader.backwards {
            chosen.reverse();
        }
        chosen
    }
}
