//! DataFusion's Parquet source, run one file at a time so that an error can name its file.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::error::ArrowError;
use bytes::Bytes;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result, internal_err};
use datafusion::config::ConfigOptions;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{
    FileGroup, FileOpenFuture, FileOpener, FileScanConfig, FileSource, FileStreamBuilder,
    ParquetFileReaderFactory, ParquetSource,
};
use datafusion::datasource::table_schema::TableSchema;
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr, PhysicalSortExpr};
use datafusion::physical_plan::filter_pushdown::FilterPushdownPropagation;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::{DisplayFormatType, SortOrderPushdownResult};
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};
use icesql_common::catch_panics;
use icesql_common::parquet_indexes::with_usable_indexes;
use icesql_common::parquet_sizes::BoundedPages;
use object_store::ObjectStore;
use parquet::arrow::arrow_reader::ArrowReaderOptions;
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::errors::Result as ParquetResult;
use parquet::file::metadata::ParquetMetaData;

use super::format::FileNames;
use crate::source::unreadable;

pub(super) struct PlainSource {
    /// A [`ParquetSource`].
    pub(super) inner: Arc<dyn FileSource>,
    pub(super) readers: Arc<dyn ParquetFileReaderFactory>,
    pub(super) names: Arc<FileNames>,
}

impl PlainSource {
    fn around(&self, inner: Arc<dyn FileSource>) -> Arc<dyn FileSource> {
        Arc::new(Self { inner, readers: Arc::clone(&self.readers), names: Arc::clone(&self.names) })
    }
}

impl FileSource for PlainSource {
    fn create_file_opener(
        &self,
        store: Arc<dyn ObjectStore>,
        config: &FileScanConfig,
        partition: usize,
    ) -> Result<Arc<dyn FileOpener>> {
        let Some(source) = self.inner.downcast_ref::<ParquetSource>() else {
            return internal_err!("not a Parquet source");
        };
        let readers = Arc::new(Readers {
            inner: Arc::clone(&self.readers),
            filters: source.filter().is_some(),
        });
        let mut source = source.clone().with_parquet_file_reader_factory(readers);
        if let Some(hint) = source.table_parquet_options().global.metadata_size_hint {
            source = source.with_metadata_size_hint(hint);
        }
        let mut config = config.clone();
        config.file_groups.clear();
        config.file_source = Arc::new(source);
        Ok(Arc::new(Opener { config, store, partition, names: Arc::clone(&self.names) }))
    }

    fn table_schema(&self) -> &TableSchema {
        self.inner.table_schema()
    }

    fn with_batch_size(&self, batch_size: usize) -> Arc<dyn FileSource> {
        self.around(self.inner.with_batch_size(batch_size))
    }

    fn filter(&self) -> Option<Arc<dyn PhysicalExpr>> {
        self.inner.filter()
    }

    fn projection(&self) -> Option<&ProjectionExprs> {
        self.inner.projection()
    }

    fn metrics(&self) -> &ExecutionPlanMetricsSet {
        self.inner.metrics()
    }

    fn file_type(&self) -> &str {
        self.inner.file_type()
    }

    fn fmt_extra(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt_extra(format, f)
    }

    fn try_pushdown_filters(
        &self,
        filters: Vec<Arc<dyn PhysicalExpr>>,
        config: &ConfigOptions,
    ) -> Result<FilterPushdownPropagation<Arc<dyn FileSource>>> {
        let mut pushed = self.inner.try_pushdown_filters(filters, config)?;
        pushed.updated_node = pushed.updated_node.map(|inner| self.around(inner));
        Ok(pushed)
    }

    fn try_pushdown_sort(
        &self,
        order: &[PhysicalSortExpr],
        properties: &EquivalenceProperties,
    ) -> Result<SortOrderPushdownResult<Arc<dyn FileSource>>> {
        Ok(self.inner.try_pushdown_sort(order, properties)?.map(|inner| self.around(inner)))
    }

    fn try_pushdown_projection(
        &self,
        projection: &ProjectionExprs,
    ) -> Result<Option<Arc<dyn FileSource>>> {
        Ok(self.inner.try_pushdown_projection(projection)?.map(|inner| self.around(inner)))
    }

    fn reorder_files(&self, files: Vec<PartitionedFile>) -> Vec<PartitionedFile> {
        self.inner.reorder_files(files)
    }

    fn apply_expressions(
        &self,
        f: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.inner.apply_expressions(f)
    }
}

struct Opener {
    /// The scan, over the Parquet source itself and with no files.
    config: FileScanConfig,
    store: Arc<dyn ObjectStore>,
    partition: usize,
    names: Arc<FileNames>,
}

impl FileOpener for Opener {
    fn open(&self, file: PartitionedFile) -> Result<FileOpenFuture> {
        let name = self.names.of(&file.object_meta).to_owned();
        let mut config = self.config.clone();
        config.file_groups.push(FileGroup::new(vec![file]));
        let store = Arc::clone(&self.store);
        // The stream around this one counts the rows.
        let uncounted = ExecutionPlanMetricsSet::new();
        let batches = FileStreamBuilder::new(&config)
            .with_partition(0)
            .with_morselizer(config.file_source.create_morselizer(
                store,
                &config,
                self.partition,
            )?)
            .with_metrics(&uncounted)
            .build()?;
        let batches = catch_panics(batches);
        let named = batches.map(move |item| {
            item.map_err(|cause| unreadable(&name, cause))?.map_err(|error| naming(&name, error))
        });
        Ok(futures::future::ok(named.boxed()).boxed())
    }
}

/// The source also evaluates the query's expressions, whose errors are not the file's.
fn naming(file: &str, error: DataFusionError) -> DataFusionError {
    let is_of_file = match error.find_root() {
        DataFusionError::ArrowError(cause, _) => matches!(**cause, ArrowError::ParquetError(_)),
        root => matches!(root, DataFusionError::ParquetError(_)),
    };
    if is_of_file {
        unreadable(file, error.find_root().message().trim_start_matches("Parquet argument error: "))
    } else {
        error
    }
}

/// Readers that bound what a page inflates to.
#[derive(Debug)]
struct Readers {
    inner: Arc<dyn ParquetFileReaderFactory>,
    /// Whether the scan filters. Footers then come with the indexes that can be decoded.
    filters: bool,
}

impl ParquetFileReaderFactory for Readers {
    fn create_reader(
        &self,
        partition: usize,
        file: PartitionedFile,
        size_hint: Option<usize>,
        metrics: &ExecutionPlanMetricsSet,
    ) -> Result<Box<dyn AsyncFileReader + Send>> {
        let reader = self.inner.create_reader(partition, file, size_hint, metrics)?;
        let reader: Box<dyn AsyncFileReader> =
            if self.filters { Box::new(IndexedReader(reader)) } else { reader };
        Ok(Box::new(BoundedPages::new(reader, usize::MAX)))
    }
}

struct IndexedReader(Box<dyn AsyncFileReader + Send>);

impl AsyncFileReader for IndexedReader {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, ParquetResult<Bytes>> {
        self.0.get_bytes(range)
    }

    fn get_byte_ranges(
        &mut self,
        ranges: Vec<Range<u64>>,
    ) -> BoxFuture<'_, ParquetResult<Vec<Bytes>>> {
        self.0.get_byte_ranges(ranges)
    }

    fn get_metadata<'a>(
        &'a mut self,
        options: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, ParquetResult<Arc<ParquetMetaData>>> {
        async move {
            let footer = Arc::unwrap_or_clone(self.0.get_metadata(options).await?);
            with_usable_indexes(footer, self).await.map(Arc::new)
        }
        .boxed()
    }
}
