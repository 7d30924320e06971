//! `table_appends` and `table_changes`: the rows that changed between two snapshots.

mod net;

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, Int32Array, Int64Array, RecordBatch, StringViewArray};
use datafusion::arrow::datatypes::{DataType, Field, Schema as ArrowSchema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use iceberg_core::Table;
use iceberg_core::columnar::{Layout, field_to_arrow};
use iceberg_core::scan::Version;
use iceberg_core::spec::{Operation, Schema, Snapshot};

use self::net::{Changed, net_changes};
use crate::IcebergTableProvider;
use crate::error::external;

/// The rows that appends added after `from`, up to and including `to`, under the schema of `to`.
pub(crate) async fn appends(
    table: Table,
    from: Version,
    to: Option<Version>,
) -> Result<Arc<dyn TableProvider>> {
    let to = to.unwrap_or_default();
    let tasks = table.appended_files(&from, &to).await.map_err(external)?;
    Ok(Arc::new(IcebergTableProvider::new(table)?.at(to)?.with_tasks(tasks)))
}

/// Every change to a row after `from`, up to and including `to`, under the schema of `to`.
pub(crate) async fn changes(
    table: Table,
    from: Version,
    to: Option<Version>,
) -> Result<Arc<dyn TableProvider>> {
    let to = to.unwrap_or_default();
    let mut snapshots = table.snapshots_between(&from, &to).map_err(external)?;
    snapshots.retain(|snapshot| snapshot.operation() != Some(Operation::Replace));
    let schema = Arc::clone(table.schema_at(&to).map_err(external)?);

    let mut fields: Vec<_> =
        schema.fields().iter().map(|field| field_to_arrow(field, Layout::Views)).collect();
    let added = [
        ("_change_type", DataType::Utf8View),
        ("_change_ordinal", DataType::Int32),
        ("_commit_snapshot_id", DataType::Int64),
    ];
    for (name, data_type) in added {
        if fields.iter().any(|field| field.name() == name) {
            return plan_err!(
                "cannot list the changes of {}, which has its own column {name}",
                table.name()
            );
        }
        fields.push(Field::new(name, data_type, false));
    }
    let commits = (0..).zip(snapshots).collect();
    Ok(Arc::new(Changelog {
        table,
        schema,
        arrow_schema: Arc::new(ArrowSchema::new(fields)),
        commits,
    }))
}

/// The changes of some commits: all of them as a table, and a share of them as one partition.
#[derive(Clone, Debug)]
struct Changelog {
    table: Table,
    schema: Arc<Schema>,
    arrow_schema: SchemaRef,
    /// Each with its `_change_ordinal`.
    commits: Arc<[(i32, Arc<Snapshot>)]>,
}

impl Changelog {
    async fn read(
        self,
        index: usize,
        context: Arc<TaskContext>,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let (ordinal, snapshot) = self.commits[index].clone();
        let changes = self.table.changes_of(&snapshot, &self.schema).await.map_err(external)?;
        let label = move |changed: Result<Changed>| {
            let Changed { mut columns, types } = changed?;
            let labels: [ArrayRef; 3] = [
                Arc::new(StringViewArray::from_iter_values(&types)),
                Arc::new(Int32Array::from_value(ordinal, types.len())),
                Arc::new(Int64Array::from_value(snapshot.id(), types.len())),
            ];
            columns.extend(labels);
            Ok(RecordBatch::try_new(Arc::clone(&self.arrow_schema), columns)?)
        };
        Ok(net_changes(changes, &self.schema, &context).await?.map(label).boxed())
    }
}

#[async_trait]
impl TableProvider for Changelog {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.arrow_schema)
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    /// Every column is read whatever the projection, since any of them can tell a changed row from a copied one.
    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let count = state.config().target_partitions().min(self.commits.len()).max(1);
        let partitions = (0..count).map(|first| {
            let commits = self.commits.iter().skip(first).step_by(count).cloned().collect();
            Arc::new(Self { commits, ..self.clone() }) as Arc<dyn PartitionStream>
        });
        let schema = Arc::clone(&self.arrow_schema);
        Ok(Arc::new(StreamingTableExec::try_new(
            schema,
            partitions.collect(),
            projection,
            [],
            false,
            limit,
        )?))
    }
}

impl PartitionStream for Changelog {
    fn schema(&self) -> &SchemaRef {
        &self.arrow_schema
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let log = self.clone();
        let commits = stream::iter(0..self.commits.len())
            .then(move |index| log.clone().read(index, Arc::clone(&context)));
        Box::pin(RecordBatchStreamAdapter::new(
            Arc::clone(&self.arrow_schema),
            commits.try_flatten(),
        ))
    }
}
