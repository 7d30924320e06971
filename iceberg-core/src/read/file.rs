//! Reads one file of any format as batches of a wanted schema.

use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch, RecordBatchOptions};
use arrow::compute::filter_record_batch;
use arrow::datatypes::SchemaRef;
use futures::stream::BoxStream;
use futures::{StreamExt, TryFutureExt};
use icesql_common::catch_panics;
use roaring::RoaringTreemap;

use super::conform::Absent;
use super::input::Input;
use super::{Cause, Decoded, avro, orc, parquet, position_mask};
use crate::manifest::{DataFile, FileContent, FileFormat};
use crate::spec::{FieldId, MappedField, NameMapping, Schema, Transform};
use crate::{Error, Result, Table};

const DEFAULT_BATCH_SIZE: usize = 8192;

/// A stream of record batches.
pub type Batches = BoxStream<'static, Result<RecordBatch>>;

/// Reads a table's Parquet, ORC and Avro files by field id. Cheap to clone.
#[derive(Clone, Debug)]
pub struct FileReader {
    table: Table,
    request: Request,
}

/// What a decoder is asked for.
#[derive(Clone, Debug)]
pub(super) struct Request {
    pub(super) schema: Arc<Schema>,
    pub(super) arrow_schema: SchemaRef,
    pub(super) mapping: Option<Arc<NameMapping>>,
    pub(super) batch_size: usize,
}

impl FileReader {
    /// A reader of the columns of `schema`, in the form that `arrow_schema` gives them.
    pub fn new(table: &Table, schema: &Schema, arrow_schema: SchemaRef) -> Result<Self> {
        let mapping = table.metadata().name_mapping()?.map(Arc::new);
        let request = Request {
            schema: Arc::new(schema.clone()),
            arrow_schema,
            mapping,
            batch_size: DEFAULT_BATCH_SIZE,
        };
        Ok(Self { table: table.clone(), request })
    }

    /// Sets the most rows in a batch.
    pub fn with_batch_size(mut self, rows: usize) -> Self {
        self.request.batch_size = rows.max(1);
        self
    }

    /// Finds fields without ids under their present names, whatever the table's name mapping says.
    pub(super) fn by_own_names(mut self) -> Self {
        self.request.mapping = Some(Arc::new(NameMapping::of(&self.request.schema)));
        self
    }

    /// Every row of a file, in order, deleted or not. Errors name the file.
    pub fn read(&self, file: &DataFile) -> Batches {
        self.read_rows(file, None)
    }

    /// The rows at these positions, or all of them.
    pub(super) fn read_rows(&self, file: &DataFile, rows: Option<Arc<RoaringTreemap>>) -> Batches {
        let batches = self.clone().open(file.clone(), rows).try_flatten_stream();
        let path = file.path.clone();
        catch_panics(batches)
            .map(move |caught| caught.map_err(|cause| Error::corrupt(&path, cause))?)
            .boxed()
    }

    async fn open(mut self, file: DataFile, rows: Option<Arc<RoaringTreemap>>) -> Result<Batches> {
        let absent = self.prepare_for(&file)?;
        let input = Input::open(self.table.storage().clone(), &file).await?;
        let decoded = match file.format {
            FileFormat::Parquet => parquet::decode(input, &self.request, rows.as_deref()).await,
            FileFormat::Orc => orc::decode(input, &self.request).await.map(|all| select(all, rows)),
            FileFormat::Avro => avro::decode(input, &self.request, file.record_count)
                .await
                .map(|all| select(all, rows)),
            FileFormat::Puffin => Err("a Puffin file holds no rows".into()),
        };
        let decoded = decoded.map_err(|cause| Error::corrupt(&file.path, cause))?;
        let Request { schema, arrow_schema, .. } = self.request;
        let conform = move |batch: RecordBatch| -> Result<RecordBatch, Cause> {
            let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            let columns = absent.members(&batch.into(), schema.fields(), arrow_schema.fields())?;
            Ok(RecordBatch::try_new_with_options(Arc::clone(&arrow_schema), columns, &options)?)
        };
        Ok(decoded
            .map(move |batch| {
                batch.and_then(&conform).map_err(|cause| Error::corrupt(&file.path, cause))
            })
            .boxed())
    }

    /// A column comes from its id, else the partition, else the name mapping, else its default.
    fn prepare_for(&mut self, file: &DataFile) -> Result<Absent> {
        if file.content != FileContent::Data {
            return Ok(Absent::Refused);
        }
        let partition =
            self.table.metadata().spec_by_id(file.spec_id)?.fields.iter().zip(&file.partition);
        let identities = partition.filter(|(field, _)| field.transform == Transform::Identity);
        let constants: Vec<_> =
            identities.map(|(field, value)| (field.source_id, value.clone())).collect();
        if let Some(mapping) = self.request.mapping.as_mut().filter(|_| !constants.is_empty()) {
            let ids: Vec<_> = constants.iter().map(|constant| constant.0).collect();
            unmap(&mut Arc::make_mut(mapping).0, &ids);
        }
        Ok(Absent::Filled(constants))
    }
}

fn unmap(fields: &mut Vec<MappedField>, ids: &[FieldId]) {
    fields.retain(|field| field.field_id.is_none_or(|id| !ids.contains(&id)));
    fields
        .iter_mut()
        .filter_map(|field| field.fields.as_mut())
        .for_each(|nested| unmap(&mut nested.0, ids));
}

fn select(batches: Decoded, rows: Option<Arc<RoaringTreemap>>) -> Decoded {
    let Some(rows) = rows else { return batches };
    let mut start = 0;
    let select = move |batch: Result<RecordBatch, Cause>| {
        let batch = batch?;
        let selected = position_mask(&rows, start, batch.num_rows());
        start += batch.num_rows() as u64;
        Ok(filter_record_batch(&batch, &BooleanArray::new(selected, None))?)
    };
    batches.map(select).boxed()
}
