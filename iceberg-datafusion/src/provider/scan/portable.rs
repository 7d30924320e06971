//! A planned scan as data, which another process can run.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder};
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::Result;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::SessionConfig;
use iceberg_core::scan::{pack_tasks, unpack_tasks};
use iceberg_core::spec::{Field, Schema};
use iceberg_core::{PortableTable, Table};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::explain::Explanation;
use super::rows::ScanContext;
use super::source::IcebergSource;
use super::split::Split;
use crate::error::external;

/// What all partitions of a scan have in common.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct PortableScan {
    schema: Schema,
    columns: Vec<Field>,
    limit: Option<usize>,
}

/// A scan, taken apart.
pub(crate) struct ScanParts {
    pub(crate) table: PortableTable,
    pub(crate) scan: PortableScan,
    /// Only prunes.
    pub(crate) predicate: Option<PhysicalExprRef>,
    /// The splits of each partition, packed.
    pub(crate) partitions: Vec<Vec<u8>>,
}

impl PortableScan {
    pub(crate) fn is_scan(plan: &dyn ExecutionPlan) -> bool {
        let source = plan.downcast_ref::<DataSourceExec>();
        source.is_some_and(|source| source.downcast_to_file_source::<IcebergSource>().is_some())
    }

    /// `None` unless `plan` scans a table that other processes can reach.
    pub(crate) fn take_apart(plan: &dyn ExecutionPlan) -> Result<Option<ScanParts>> {
        let found = plan.downcast_ref::<DataSourceExec>();
        let Some((config, source)) =
            found.and_then(DataSourceExec::downcast_to_file_source::<IcebergSource>)
        else {
            return Ok(None);
        };
        let ScanContext { table, schema, columns, tasks, .. } = &*source.context;
        let Some(table) = PortableTable::of(table).filter(|_| !source.context.is_in_parts) else {
            return Ok(None);
        };
        let pack = |group: &FileGroup| {
            let splits = group
                .iter()
                .filter_map(|entry| entry.extension::<Split>())
                .chunk_by(|split| split.task);
            let files = splits.into_iter().map(|(task, splits)| {
                (&tasks[task], splits.map(|split| split.bytes.clone()).collect_vec())
            });
            pack_tasks(files).map_err(external)
        };
        Ok(Some(ScanParts {
            table,
            scan: Self { schema: schema.clone(), columns: columns.clone(), limit: config.limit },
            predicate: source.predicate.clone(),
            partitions: config.file_groups.iter().map(pack).try_collect()?,
        }))
    }

    pub(crate) fn output(&self) -> SchemaRef {
        super::arrow_schema(&self.columns)
    }

    /// A plan of one partition, which reads the packed splits.
    pub(crate) fn plan(
        &self,
        table: Table,
        splits: &[u8],
        predicate: Option<PhysicalExprRef>,
        config: &SessionConfig,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let (tasks, ranges): (Vec<_>, Vec<Vec<Range<u64>>>) =
            unpack_tasks(splits).map_err(external)?.into_iter().unzip();
        let entries = ranges.into_iter().enumerate().flat_map(|(task, ranges)| {
            ranges
                .into_iter()
                .map(move |bytes| PartitionedFile::new("", 0).with_extension(Split { task, bytes }))
        });
        let context =
            Arc::new(ScanContext::new(config, table, &self.schema, self.columns.clone(), tasks)?);
        let mut source = IcebergSource::new(context, Explanation::default(), false);
        source.predicate = predicate;
        let config =
            FileScanConfigBuilder::new(ObjectStoreUrl::local_filesystem(), Arc::new(source))
                .with_file_group(entries.collect())
                .with_limit(self.limit);
        Ok(DataSourceExec::from_data_source(config.build()))
    }
}
