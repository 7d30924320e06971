//! The difference between two versions of a table, as rows with a sign.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Field, Schema as ArrowSchema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use futures::{StreamExt, TryStreamExt, stream};
use iceberg_core::columnar::{Layout, field_to_arrow};
use iceberg_core::read::SnapshotChanges;
use iceberg_core::spec::Schema;

use super::net::{self, Changed};

/// The column that is 1 for a row that came, and -1 for one that went.
pub(crate) const SIGN: &str = "$sign";

/// Rows that are the same in the columns that are read cancel, so a change to other columns gives none.
#[derive(Clone, Debug)]
pub(crate) struct Delta {
    changes: Vec<SnapshotChanges>,
    schema: Schema,
    arrow_schema: SchemaRef,
}

impl Delta {
    /// `changes` follow one another, and were planned under `schema`.
    pub(crate) fn new(changes: Vec<SnapshotChanges>, schema: Schema) -> Self {
        let fields = schema.fields().iter().map(|field| field_to_arrow(field, Layout::Views));
        let fields: Vec<_> = fields.chain([Field::new(SIGN, DataType::Int64, false)]).collect();
        Self { changes, schema, arrow_schema: Arc::new(ArrowSchema::new(fields)) }
    }

    pub(crate) fn rows_to_read(&self) -> u64 {
        self.changes.iter().map(SnapshotChanges::rows_to_read).fold(0, u64::saturating_add)
    }
}

impl PartitionStream for Delta {
    fn schema(&self) -> &SchemaRef {
        &self.arrow_schema
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let rows = match self.changes.iter().all(SnapshotChanges::only_adds_files) {
            true => Ok(stream::iter(self.changes.clone())
                .flat_map(|it| net::all_as(net::INSERT, it.inserted_rows()))
                .boxed()),
            false => net::netted(self.changes.clone(), &self.schema, &[], &context),
        };
        let schema = Arc::clone(&self.arrow_schema);
        let batches = stream::iter([rows]).try_flatten().map(move |changed: Result<Changed>| {
            let Changed { mut columns, types, .. } = changed?;
            let signs = types.iter().map(|kind| if *kind == net::INSERT { 1 } else { -1 });
            columns.push(Arc::new(Int64Array::from_iter_values(signs)) as ArrayRef);
            Ok(RecordBatch::try_new(Arc::clone(&schema), columns)?)
        });
        Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.arrow_schema), batches))
    }
}

#[async_trait]
impl TableProvider for Delta {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.arrow_schema)
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let schema = Arc::clone(&self.arrow_schema);
        Ok(Arc::new(StreamingTableExec::try_new(
            schema,
            vec![Arc::new(self.clone())],
            projection,
            [],
            false,
            limit,
        )?))
    }
}
