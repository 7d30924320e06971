//! Decodes a whole Parquet file, or chosen rows of it.

use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, Schema as ArrowSchema};
use bytes::Bytes;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};
use icesql_common::parquet_sizes::BoundedPages;
use itertools::Itertools;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, RowSelection};
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::arrow::{ParquetRecordBatchStreamBuilder, ProjectionMask};
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use roaring::RoaringTreemap;

use super::file::Request;
use super::input::Input;
use super::{Cause, Decoded, rename_footer};
use crate::Error;
use crate::storage::Storage;

pub(super) async fn decode(
    mut input: Input,
    request: &Request,
    rows: Option<&RoaringTreemap>,
) -> Result<Decoded, Cause> {
    let raw = input.get_metadata(None).await?;
    let footer = rename_footer(&raw, &request.schema, request.mapping.as_deref())?;
    let natural =
        ArrowReaderMetadata::try_new(Arc::clone(footer.metadata()), ArrowReaderOptions::new())?;
    let hinted = natural.schema().fields().iter().map(|field| hint(field, &request.arrow_schema));
    let options =
        ArrowReaderOptions::new().with_schema(Arc::new(ArrowSchema::new(hinted.collect_vec())));
    let metadata = ArrowReaderMetadata::try_new(Arc::clone(footer.metadata()), options)?;

    let projection = ProjectionMask::roots(metadata.parquet_schema(), footer.wanted_roots());
    let mut builder = ParquetRecordBatchStreamBuilder::new_with_metadata(
        BoundedPages::new(input, usize::MAX).with_footer(Arc::clone(&raw)),
        metadata,
    )
    .with_projection(projection)
    .with_batch_size(request.batch_size);
    if let Some(rows) = rows {
        let total = usize::try_from(raw.file_metadata().num_rows())?;
        let ranges = rows
            .iter()
            .map(|row| row as usize)
            .take_while(|&row| row < total)
            .map(|row| row..row + 1);
        builder = builder.with_row_selection(RowSelection::from_consecutive_ranges(ranges, total));
    }
    Ok(builder.build()?.err_into().boxed())
}

/// Asks for a string column's wanted layout straight away, which saves converting it afterwards.
fn hint(stored: &FieldRef, wanted: &ArrowSchema) -> FieldRef {
    match (
        stored.data_type(),
        wanted.fields().find(stored.name()).map(|(_, field)| field.data_type()),
    ) {
        (DataType::Utf8, Some(layout @ (DataType::Utf8View | DataType::Dictionary(..))))
        | (DataType::Binary, Some(layout @ DataType::BinaryView)) => {
            Arc::new(stored.as_ref().clone().with_data_type(layout.clone()))
        }
        _ => Arc::clone(stored),
    }
}

impl AsyncFileReader for Input {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, ParquetResult<Bytes>> {
        self.get(range).map_err(|cause| ParquetError::External(cause.into())).boxed()
    }

    fn get_metadata<'a>(
        &'a mut self,
        _: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, ParquetResult<Arc<ParquetMetaData>>> {
        let size = self.size();
        ParquetMetaDataReader::new().load_and_finish(self, size).map_ok(Arc::new).boxed()
    }
}

const FOOTER_GUESS: u64 = 64 << 10;

pub(crate) async fn read_footer(
    storage: &Storage,
    location: &str,
    size: u64,
) -> crate::Result<ParquetMetaData> {
    let not_parquet =
        |cause| Error::corrupt(location, format!("it is not a Parquet file: {cause}"));
    let mut reader = ParquetMetaDataReader::new();
    let mut length = FOOTER_GUESS.min(size);
    loop {
        let tail = match length {
            0 => bytes::Bytes::new(),
            _ => storage.read_range(location, size - length..size).await?,
        };
        match reader.try_parse_sized(&tail, size) {
            Ok(()) => return reader.finish().map_err(not_parquet),
            Err(ParquetError::NeedMoreData(needed))
                if (length + 1..=size).contains(&(needed as u64)) =>
            {
                length = needed as u64;
            }
            Err(cause) => return Err(not_parquet(cause)),
        }
    }
}
