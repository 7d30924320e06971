//! A table of Parquet files with columns from their paths.
//!
//! DataFusion's listing table finds such columns only under one folder, and has no NULL or file name among them.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Result, project_schema};
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder};
use datafusion::datasource::table_schema::TableSchema;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;
use object_store::ObjectMeta;

use super::format::PlainFormat;
use crate::path_columns::PathColumns;

#[derive(Debug)]
pub(crate) struct ParquetTable {
    pub(super) format: Arc<PlainFormat>,
    pub(super) store: ObjectStoreUrl,
    pub(super) objects: Vec<ObjectMeta>,
    pub(super) paths: PathColumns,
    pub(super) schema: TableSchema,
}

#[async_trait]
impl TableProvider for ParquetTable {
    fn schema(&self) -> SchemaRef {
        self.schema.table_schema().clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(self.paths.pushdown(filters))
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let mut files = Vec::new();
        for index in self.paths.matching(state, filters) {
            if self.objects[index].size > 0 {
                let file = PartitionedFile::from(self.objects[index].clone());
                files.push(PartitionedFile { partition_values: self.paths.values(index)?, ..file });
            }
        }
        if files.is_empty() {
            return Ok(Arc::new(EmptyExec::new(project_schema(&self.schema(), projection)?)));
        }
        let config = FileScanConfigBuilder::new(
            self.store.clone(),
            self.format.file_source(self.schema.clone()),
        )
        .with_file_groups(FileGroup::new(files).split_files(state.config().target_partitions()))
        .with_projection_indices(projection.cloned())?
        .with_limit(limit);
        self.format.create_physical_plan(state, config.build()).await
    }
}
