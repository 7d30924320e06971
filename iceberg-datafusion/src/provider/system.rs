//! System tables, such as `t.snapshots`, as DataFusion tables.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{plan_datafusion_err, project_schema};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use futures::{TryStreamExt, stream};
use iceberg_core::Table;
use iceberg_core::inspect::{Inspection, SystemTable};
use iceberg_core::scan::Version;
use iceberg_core::spec::Schema;

use super::changes;
use super::convert::to_predicate;
use crate::error::external;

const CHANGES: &str = "changes";

/// The name of each system table.
pub(crate) const NAMES: &[&str] = &{
    let mut names = [CHANGES; SystemTable::ALL.len() + 1];
    let mut index = 0;
    while index < SystemTable::ALL.len() {
        names[index] = SystemTable::ALL[index].name();
        index += 1;
    }
    names
};

/// The system table `name` of one version of a table.
pub(crate) fn provider(
    table: Table,
    name: &str,
    version: Version,
) -> Result<Arc<dyn TableProvider>> {
    if name.eq_ignore_ascii_case(CHANGES) {
        return changes::history(table, &version);
    }
    let kind = SystemTable::named(name)
        .ok_or_else(|| plan_datafusion_err!("there is no system table {name}"))?;
    let inspection = table.inspect(kind, &version).map_err(external)?;
    Ok(Arc::new(SystemTableProvider {
        schema: inspection.schema().map_err(external)?,
        pruning: inspection.pruning_schema().map_err(external)?,
        inspection,
    }))
}

#[derive(Debug)]
struct SystemTableProvider {
    inspection: Inspection,
    schema: SchemaRef,
    /// The columns by which manifests can be left out.
    pruning: Schema,
}

#[async_trait]
impl TableProvider for SystemTableProvider {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        let support =
            |filter: &&Expr| match to_predicate(std::slice::from_ref(*filter), &self.pruning)
                .can_prune()
            {
                true => TableProviderFilterPushDown::Inexact,
                false => TableProviderFilterPushDown::Unsupported,
            };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        // The projection goes to the source, so that columns left out are never built.
        let schema = project_schema(&self.schema, projection)?;
        let rows = Rows {
            inspection: self.inspection.filter(to_predicate(filters, &self.pruning)),
            projection: projection.cloned(),
            schema: Arc::clone(&schema),
        };
        Ok(Arc::new(StreamingTableExec::try_new(
            schema,
            vec![Arc::new(rows)],
            None,
            [],
            false,
            limit,
        )?))
    }
}

#[derive(Debug)]
struct Rows {
    inspection: Inspection,
    projection: Option<Vec<usize>>,
    schema: SchemaRef,
}

impl PartitionStream for Rows {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let batches =
            stream::iter([self.inspection.read(self.projection.as_deref())]).try_flatten();
        Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.schema), batches.map_err(external)))
    }
}
