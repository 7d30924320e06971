//! Opens a Parquet file for DataFusion's Parquet source, with a footer whose fields carry current names.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::ParquetFileReaderFactory;
use datafusion::physical_plan::metrics::{Count, ExecutionPlanMetricsSet};
use futures::FutureExt;
use futures::future::BoxFuture;
use iceberg_core::manifest::DataFile;
use iceberg_core::{Error, Table};
use icesql_common::cache::ByteCache;
use icesql_common::parquet_indexes::with_usable_indexes;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use parquet::arrow::arrow_reader::ArrowReaderOptions;
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};

use super::cache::{DataCache, FileKey};
use icesql_common::parquet_sizes::BoundedPages;

/// One request for the end of a file brings its footer, and all of a small file.
const TAIL_BYTES: u64 = 512 << 10;
const FOOTER_BUDGET: u64 = 128 << 20;

/// Footers as stored, with or without page indexes.
static FOOTERS: LazyLock<ByteCache<(FileKey, bool), Arc<ParquetMetaData>>> =
    LazyLock::new(|| ByteCache::new(FOOTER_BUDGET));

/// The bytes of one file.
#[derive(Clone, Debug)]
pub(super) struct FileInput {
    pub(super) store: Arc<dyn ObjectStore>,
    pub(super) path: Path,
    size: u64,
    /// The end of the file, if it was fetched for the footer.
    tail: Bytes,
    pub(super) footer: Option<Arc<ParquetMetaData>>,
    /// Where the pages of a remote file are kept.
    pub(super) cache: Option<(Arc<DataCache>, FileKey)>,
    pub(super) memory_limit: usize,
    fetched: Count,
}

impl FileInput {
    /// Returns the file and its footer as stored. The recorded length saves a HEAD request.
    pub(super) async fn open(
        table: &Table,
        file: &DataFile,
        page_index: bool,
        fetched: Count,
    ) -> iceberg_core::Result<(Self, Arc<ParquetMetaData>)> {
        let (store, path) = table.storage().resolve(file.path())?;
        let size = file.file_size_in_bytes();
        let mut input = Self {
            store,
            path,
            size,
            tail: Bytes::new(),
            footer: None,
            cache: None,
            memory_limit: usize::MAX,
            fetched,
        };
        let key = (FileKey::new(table, file), page_index);
        if let Some(footer) = FOOTERS.get(&key) {
            return Ok((input, footer));
        }

        let wanted = size.saturating_sub(TAIL_BYTES)..size;
        input.tail = table.storage().read_range(file.path(), wanted.clone()).await?;
        input.fetched.add(input.tail.len());
        if input.tail.len() as u64 != wanted.end - wanted.start {
            return Err(Error::corrupt(
                file.path(),
                format!("it is shorter than the {size} bytes recorded for it"),
            ));
        }
        let reader = ParquetMetaDataReader::new().with_prefetch_hint(Some(input.tail.len()));
        let footer = match reader.load_and_finish(&mut input, size).await {
            Ok(footer) if page_index => with_usable_indexes(footer, &mut input).await,
            loaded => loaded,
        };
        let footer = Arc::new(footer.map_err(|cause| Error::corrupt(file.path(), cause))?);
        let rows = footer
            .row_groups()
            .iter()
            .try_fold(0u64, |rows, group| rows.checked_add(group.num_rows().try_into().ok()?));
        if rows != Some(file.record_count()) {
            return Err(Error::corrupt(
                file.path(),
                format!("it does not hold the {} rows recorded for it", file.record_count()),
            ));
        }
        FOOTERS.insert(key, Arc::clone(&footer), footer.memory_size() as u64);
        Ok((input, footer))
    }

    fn in_tail(&self, range: &Range<u64>) -> Option<Bytes> {
        let start = range.start.checked_sub(self.size - self.tail.len() as u64)? as usize;
        let end = start.checked_add(range.end.checked_sub(range.start)? as usize)?;
        (end <= self.tail.len()).then(|| self.tail.slice(start..end))
    }
}

impl AsyncFileReader for FileInput {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, Result<Bytes>> {
        async move {
            if let Some(bytes) = self.in_tail(&range) {
                return Ok(bytes);
            }
            let bytes = self
                .store
                .get_range(&self.path, range)
                .await
                .map_err(|cause| ParquetError::External(cause.into()))?;
            self.fetched.add(bytes.len());
            Ok(bytes)
        }
        .boxed()
    }

    fn get_byte_ranges(&mut self, ranges: Vec<Range<u64>>) -> BoxFuture<'_, Result<Vec<Bytes>>> {
        async move {
            let cached =
                |range| self.cache.as_ref().and_then(|(cache, key)| cache.stored(key, range));
            let mut parts: Vec<_> =
                ranges.iter().map(|range| self.in_tail(range).or_else(|| cached(range))).collect();
            let missing = ranges.iter().zip(&parts).filter(|(_, part)| part.is_none());
            let missing: Vec<_> = missing.map(|(range, _)| range.clone()).collect();
            if !missing.is_empty() {
                let fetched = self.store.get_ranges(&self.path, &missing).await;
                let fetched = fetched.map_err(|cause| ParquetError::External(cause.into()))?;
                self.fetched.add(fetched.iter().map(Bytes::len).sum());
                parts
                    .iter_mut()
                    .filter(|part| part.is_none())
                    .zip(fetched)
                    .for_each(|(part, bytes)| *part = Some(bytes));
            }
            let parts: Vec<_> = parts.into_iter().flatten().collect();
            if let Some((cache, key)) = &self.cache {
                let new = ranges
                    .iter()
                    .zip(&parts)
                    .filter(|(range, _)| cache.stored(key, range).is_none());
                new.for_each(|(range, bytes)| cache.insert_stored(key, range.clone(), bytes));
            }
            Ok(parts)
        }
        .boxed()
    }

    fn get_metadata<'a>(
        &'a mut self,
        _: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, Result<Arc<ParquetMetaData>>> {
        futures::future::ready(
            self.footer
                .clone()
                .ok_or_else(|| ParquetError::General("the footer is not loaded".into())),
        )
        .boxed()
    }
}

impl ParquetFileReaderFactory for FileInput {
    fn create_reader(
        &self,
        _: usize,
        _: PartitionedFile,
        _: Option<usize>,
        _: &ExecutionPlanMetricsSet,
    ) -> datafusion::error::Result<Box<dyn AsyncFileReader + Send>> {
        Ok(Box::new(BoundedPages::new(self.clone(), self.memory_limit)))
    }
}
