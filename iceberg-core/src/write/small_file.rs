//! Parquet files that are made whole in memory, and are no data files.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::Schema as ArrowSchema;
use bytes::Bytes;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;

use super::parquet_schema::parquet_schema;
use super::properties;
use crate::columnar::{Layout, field_to_arrow};
use crate::spec::{Field, TableMetadata};
use crate::{Error, Result};

/// Each item of `batches` has an array for each of `fields`, in [`Layout::Plain`].
pub(crate) fn encode_parquet(
    table: &TableMetadata,
    fields: &[Field],
    batches: impl IntoIterator<Item = Vec<ArrayRef>>,
) -> Result<Bytes> {
    let schema = Arc::new(ArrowSchema::new(
        fields.iter().map(|field| field_to_arrow(field, Layout::Plain)).collect::<Vec<_>>(),
    ));
    let options = ArrowWriterOptions::new()
        .with_properties(
            properties::for_deletes(table)?.set_statistics_truncate_length(None).build(),
        )
        .with_parquet_schema(parquet_schema(fields).map_err(Error::invalid)?)
        .with_skip_arrow_metadata(true);
    let mut writer = ArrowWriter::try_new_with_options(Vec::new(), Arc::clone(&schema), options)
        .map_err(Error::invalid)?;
    for columns in batches {
        writer
            .write(&RecordBatch::try_new(Arc::clone(&schema), columns)?)
            .map_err(Error::invalid)?;
    }
    writer.into_inner().map(Bytes::from).map_err(Error::invalid)
}
