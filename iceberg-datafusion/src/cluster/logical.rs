//! A table in the logical plan that Ballista's own client sends. The scheduler plans its scan.

use std::sync::Arc;

use async_trait::async_trait;
use chrono::Utc;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{not_impl_err, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::filter_pushdown::FilterPushdown;
use iceberg_core::PortableTable;
use iceberg_core::scan::{FileScanTask, Version};
use iceberg_core::spec::{Field, Schema};
use serde::{Deserialize, Serialize};

use super::Plan;
use super::access::Access;
use super::prepare::Preparer;
use crate::IcebergTableProvider;
use crate::error::external;
use crate::provider::scan::{self, PortableScan, ScanRequest};

/// What an [`IcebergTableProvider`] reads.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Reference {
    table: PortableTable,
    /// `None` once pinned to a table that had no snapshot.
    version: Option<Version>,
    schema: Schema,
    columns: Vec<Field>,
}

impl Reference {
    pub(super) fn to(provider: &IcebergTableProvider) -> Result<Self> {
        let (Some(table), Some(columns)) =
            (PortableTable::of(provider.table()), provider.planned_columns())
        else {
            let name = provider.table().name();
            return not_impl_err!("a scheduler cannot plan this scan of {name}");
        };
        let version = if provider.follows_commits() {
            Some(Version::Current)
        } else {
            let snapshot = provider.table().snapshot_at(provider.version()).map_err(external)?;
            snapshot.map(|snapshot| Version::Snapshot(snapshot.id()))
        };
        let schema = Schema::clone(provider.iceberg_schema());
        Ok(Self { table, version, schema, columns: columns.to_vec() })
    }
}

#[derive(Debug)]
pub(super) struct ReferencedTable {
    pub(super) reference: Reference,
    pub(super) access: Arc<Access>,
}

#[async_trait]
impl TableProvider for ReferencedTable {
    fn schema(&self) -> SchemaRef {
        scan::arrow_schema(&self.reference.columns)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    /// The scan still applies those that the client left to it.
    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Plan> {
        let Reference { table: sent, version, schema, columns } = &self.reference;
        let statement = state.execution_props().query_execution_start_time;
        let table = self.access.load(sent, statement.unwrap_or_else(Utc::now)).await;
        let table = table.map_err(external)?;
        let follows = *version == Some(Version::Current);
        if table.metadata().uuid() != sent.uuid()
            || (follows && table.metadata().schema().id() != schema.id())
        {
            let name = table.name();
            return plan_err!("{name} was replaced, or its columns changed: register it again");
        }
        let columns = match projection {
            Some(kept) => kept.iter().filter_map(|at| columns.get(*at)).cloned().collect(),
            None => columns.clone(),
        };
        let tasks: Option<&[FileScanTask]> = version.is_none().then_some(&[]);
        let version = version.as_ref().unwrap_or(&Version::Current);
        let request = ScanRequest { table, version, schema, columns, filters, limit, tasks };
        let plan = scan::plan(state, request).await?;

        // Nothing can be pushed into the scan once it is sealed.
        let plan = FilterPushdown::new().optimize(plan, state.config_options())?;
        let context = state.task_ctx();
        let preparer = Preparer::new(&context);
        let sealed = |node: Plan| match PortableScan::take_apart(node.as_ref())? {
            Some(parts) => preparer.leaving(&preparer.scan(&node, parts)?).map(Transformed::yes),
            None => Ok(Transformed::no(node)),
        };
        plan.transform_up(sealed).data()
    }
}
