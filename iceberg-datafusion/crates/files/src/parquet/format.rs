//! DataFusion's Parquet format, which here plans from footers alone.
//!
//! Its own would decode each file's page index with the footer, and refuse a file whose index it cannot read.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef, TimeUnit};
use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::{ColumnStatistics, Result, Statistics, exec_datafusion_err};
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use datafusion::datasource::file_format::parquet::ParquetFormat;
use datafusion::datasource::file_format::{FileFormat, FileMeta};
use datafusion::datasource::physical_plan::parquet::metadata::{
    DFParquetMetadata, ordering_from_parquet_metadata,
};
use datafusion::datasource::physical_plan::parquet::{
    CachedParquetFileReaderFactory, transform_binary_to_string, transform_schema_to_view,
};
use datafusion::datasource::physical_plan::{FileScanConfig, FileScanConfigBuilder, FileSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::physical_plan::ExecutionPlan;
use futures::{FutureExt, StreamExt, TryStreamExt};
use icesql_common::parquet_indexes::lacks_null_count;
use icesql_common::parquet_sizes::{decoded_bytes, rows_per_batch};
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore};
use parquet::file::metadata::{ColumnChunkMetaData, PageIndexPolicy};

use super::source::PlainSource;
use crate::source::unreadable;

/// What the user calls each file.
#[derive(Debug)]
pub(super) struct FileNames(pub(super) HashMap<Path, String>);

impl FileNames {
    pub(super) fn of<'a>(&'a self, object: &'a ObjectMeta) -> &'a str {
        self.0.get(&object.location).map_or(object.location.as_ref(), String::as_str)
    }
}

#[derive(Debug)]
pub(super) struct PlainFormat {
    pub(super) inner: ParquetFormat,
    pub(super) names: Arc<FileNames>,
}

impl PlainFormat {
    /// The rows of a batch, if those of the first file are too wide for the session's.
    async fn batch_rows(
        &self,
        state: &dyn Session,
        config: &FileScanConfig,
    ) -> Result<Option<usize>> {
        let Some(file) = config.file_groups.iter().flat_map(|group| group.iter()).next() else {
            return Ok(None);
        };
        let store = state.runtime_env().object_store(&config.object_store_url)?;
        let footer = self.footer(state, &store, &file.object_meta).fetch_metadata().await?;
        let (read, usual) = (config.projected_schema()?, state.config().batch_size());
        let stored = footer.file_metadata().schema().get_fields().iter().enumerate();
        let fields: Vec<_> =
            stored.filter(|(_, it)| read.index_of(it.name()).is_ok()).map(|(at, _)| at).collect();
        let rows = footer.row_groups().iter().enumerate().map(|(at, group)| {
            rows_per_batch(
                group.num_rows().unsigned_abs(),
                decoded_bytes(&footer, at, &fields),
                usual,
            )
        });
        Ok(rows.min().filter(|rows| *rows < usual))
    }

    fn footer<'a>(
        &self,
        state: &dyn Session,
        store: &'a Arc<dyn ObjectStore>,
        object: &'a ObjectMeta,
    ) -> DFParquetMetadata<'a> {
        let cache = state.runtime_env().cache_manager.get_file_metadata_cache();
        DFParquetMetadata::new(store.as_ref(), object)
            .with_metadata_size_hint(self.inner.metadata_size_hint())
            .with_file_metadata_cache(Some(cache))
            .with_page_index_policy(Some(PageIndexPolicy::Skip))
    }
}

#[async_trait]
impl FileFormat for PlainFormat {
    fn get_ext(&self) -> String {
        self.inner.get_ext()
    }

    fn get_ext_with_compression(&self, compression: &FileCompressionType) -> Result<String> {
        self.inner.get_ext_with_compression(compression)
    }

    fn compression_type(&self) -> Option<FileCompressionType> {
        None
    }

    async fn infer_schema(
        &self,
        state: &dyn Session,
        store: &Arc<dyn ObjectStore>,
        objects: &[ObjectMeta],
    ) -> Result<SchemaRef> {
        let options = &self.inner.options().global;
        // As nanoseconds, Spark's timestamps after 2262 would wrap around.
        let int96 = match options.coerce_int96.as_deref().map(str::to_lowercase).as_deref() {
            Some("ns") => TimeUnit::Nanosecond,
            Some("ms") => TimeUnit::Millisecond,
            Some("s") => TimeUnit::Second,
            _ => TimeUnit::Microsecond,
        };
        let mut objects: Vec<_> = objects.iter().collect();
        objects.sort_by_key(|object| &object.location);
        let mut reads = Vec::new();
        for object in objects {
            let footer = self.footer(state, store, object).with_coerce_int96(Some(int96));
            let footer =
                footer.with_coerce_int96_tz(options.coerce_int96_tz.as_deref().map(Arc::from));
            let read = async move {
                let schema = footer.fetch_schema().await;
                schema.map_err(|cause| unreadable(self.names.of(object), cause.message()))
            };
            reads.push(read.boxed());
        }
        let at_once = state.config_options().execution.meta_fetch_concurrency.get();
        let mut schemas: Vec<Schema> =
            futures::stream::iter(reads).buffered(at_once).try_collect().await?;
        if options.skip_metadata {
            schemas = schemas.iter().map(without_metadata).collect();
        }
        let mut schema = Schema::try_merge(schemas)
            .map_err(|cause| exec_datafusion_err!("the files' columns differ: {cause}"))?;
        if options.binary_as_string {
            schema = transform_binary_to_string(&schema);
        }
        if options.schema_force_view_types {
            schema = transform_schema_to_view(&schema);
        }
        Ok(Arc::new(schema))
    }

    async fn infer_stats(
        &self,
        state: &dyn Session,
        store: &Arc<dyn ObjectStore>,
        schema: SchemaRef,
        object: &ObjectMeta,
    ) -> Result<Statistics> {
        Ok(self.infer_stats_and_ordering(state, store, schema, object).await?.statistics)
    }

    async fn infer_stats_and_ordering(
        &self,
        state: &dyn Session,
        store: &Arc<dyn ObjectStore>,
        schema: SchemaRef,
        object: &ObjectMeta,
    ) -> Result<FileMeta> {
        let footer = self.footer(state, store, object).fetch_metadata().await?;
        let mut statistics = DFParquetMetadata::statistics_from_parquet_metadata(&footer, &schema)?;
        // DataFusion passes over a row group that lacks them, and calls the rest exact.
        let chunks = footer.row_groups().iter().flat_map(|group| group.columns());
        for chunk in chunks.filter(|chunk| !has_all_statistics(chunk)) {
            if let Some(Ok(column)) =
                chunk.column_path().parts().first().map(|name| schema.index_of(name))
            {
                statistics.column_statistics[column] = ColumnStatistics::new_unknown();
            }
        }
        Ok(FileMeta::new(statistics)
            .with_ordering(ordering_from_parquet_metadata(&footer, &schema)?))
    }

    async fn create_physical_plan(
        &self,
        state: &dyn Session,
        config: FileScanConfig,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let runtime = state.runtime_env();
        let readers = CachedParquetFileReaderFactory::new(
            runtime.object_store(&config.object_store_url)?,
            runtime.cache_manager.get_file_metadata_cache(),
        );
        let source = PlainSource {
            inner: Arc::clone(config.file_source()),
            readers: Arc::new(readers),
            names: Arc::clone(&self.names),
        };
        let rows = self.batch_rows(state, &config).await?;
        let config =
            FileScanConfigBuilder::from(config).with_source(Arc::new(source)).with_batch_size(rows);
        Ok(DataSourceExec::from_data_source(config.build()))
    }

    fn file_source(&self, schema: TableSchema) -> Arc<dyn FileSource> {
        self.inner.file_source(schema)
    }
}

fn has_all_statistics(chunk: &ColumnChunkMetaData) -> bool {
    chunk.statistics().is_some_and(|known| {
        let has_bounds = known.min_bytes_opt().and(known.max_bytes_opt()).is_some();
        !lacks_null_count(chunk)
            && (has_bounds || known.null_count_opt() == Some(chunk.num_values().unsigned_abs()))
    })
}

fn without_metadata(schema: &Schema) -> Schema {
    let fields = schema.fields().iter();
    let fields = fields.map(|field| field.as_ref().clone().with_metadata(HashMap::new()));
    Schema::new(fields.collect::<Vec<_>>())
}
