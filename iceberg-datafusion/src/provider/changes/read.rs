//! Reads the changes of some commits, and no more of their files and columns than a query needs.

use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, Int32Array, Int64Array, RecordBatch, RecordBatchOptions, StringViewArray,
};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use iceberg_core::Table;
use iceberg_core::expr::Predicate;
use iceberg_core::read::SnapshotChanges;
use iceberg_core::spec::{Operation, Schema, Snapshot};
use itertools::Itertools;

use super::net::{self, Changed, Changes};
use super::{Commit, Form};
use crate::error::external;

const CONCURRENT_COMMITS: usize = 4;

type Batches = BoxStream<'static, Result<RecordBatch>>;

/// One partition of a changelog's scan.
#[derive(Clone, Debug)]
pub(super) struct ChangeReader {
    pub(super) table: Table,
    pub(super) schema: Arc<Schema>,
    pub(super) form: Form,
    pub(super) commits: Arc<[Commit]>,
    pub(super) filter: Predicate,
    /// The part of the filter that may be used where rows pair up into updates.
    pub(super) pairing_filter: Predicate,
    /// Positions among the table's columns and the three that follow them.
    pub(super) projection: Arc<[usize]>,
    pub(super) output: SchemaRef,
}

impl ChangeReader {
    async fn plan(self, snapshot: Arc<Snapshot>) -> Result<SnapshotChanges> {
        let is_append = snapshot.operation() == Some(Operation::Append);
        let filter = if is_append { &self.filter } else { &self.pairing_filter };
        self.table.changes_of(&snapshot, &self.schema, filter).await.map_err(external)
    }

    async fn read_commit(self, index: usize, context: Arc<TaskContext>) -> Result<Batches> {
        let changes = self.clone().plan(Arc::clone(&self.commits[index].1)).await?;
        let all = || (0..self.schema.fields().len()).collect_vec();
        // Any column can tell a changed row from a copied one, so all are read where rows are compared.
        if self.form == Form::Raw || !changes.replaces_files() {
            let (columns, schema) = self.wanted()?;
            let narrow = changes.with_schema(&schema).map_err(external)?;
            if let Some(rows) = net::uncompared(&narrow, self.form == Form::Raw).await? {
                return Ok(self.labelled(rows, columns, index));
            }
        }
        let identifiers = if let Form::ByCommit(ids) = &self.form { ids.as_slice() } else { &[] };
        let rows = net::netted(vec![changes], &self.schema, identifiers, &context)?;
        Ok(self.labelled(rows, all(), index))
    }

    async fn read_net(self, context: Arc<TaskContext>) -> Result<Batches> {
        let plans =
            self.commits.iter().map(|(_, it)| self.clone().plan(Arc::clone(it))).collect_vec();
        let changes = stream::iter(plans).buffered(CONCURRENT_COMMITS).try_collect().await?;
        let rows = net::netted(changes, &self.schema, &[], &context)?;
        Ok(self.labelled(rows, (0..self.schema.fields().len()).collect(), 0))
    }

    /// The table's columns that the query asks for, and at least one, since rows are counted by it.
    fn wanted(&self) -> Result<(Vec<usize>, Schema)> {
        let fields = self.schema.fields();
        let mut columns =
            self.projection.iter().copied().filter(|at| *at < fields.len()).unique().collect_vec();
        if columns.is_empty() {
            columns.push(fields.iter().position(|field| !field.ty().is_nested()).unwrap_or(0));
        }
        let schema =
            Schema::new(columns.iter().filter_map(|at| fields.get(*at)).cloned().collect());
        Ok((columns, schema.map_err(external)?))
    }

    /// The output for rows that have these columns of the table. Their commits are numbered from `first`.
    fn labelled(&self, rows: Changes, columns: Vec<usize>, first: usize) -> Batches {
        let reader = self.clone();
        let label = move |changed: Result<Changed>| {
            let changed = changed?;
            let commits = || changed.commits.iter().map(|index| &reader.commits[first + index]);
            let column = |position: &usize| -> ArrayRef {
                match columns.iter().position(|read| read == position) {
                    Some(at) => Arc::clone(&changed.columns[at]),
                    None => match position - reader.schema.fields().len() {
                        0 => Arc::new(StringViewArray::from_iter_values(&changed.types)),
                        1 => Arc::new(Int32Array::from_iter_values(commits().map(|it| it.0))),
                        _ => Arc::new(Int64Array::from_iter_values(commits().map(|it| it.1.id()))),
                    },
                }
            };
            let options = RecordBatchOptions::new().with_row_count(Some(changed.types.len()));
            let columns = reader.projection.iter().map(column).collect();
            Ok(RecordBatch::try_new_with_options(Arc::clone(&reader.output), columns, &options)?)
        };
        rows.map(label).boxed()
    }
}

impl PartitionStream for ChangeReader {
    fn schema(&self) -> &SchemaRef {
        &self.output
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let reader = self.clone();
        let reads = match self.form {
            Form::Net => stream::once(reader.read_net(context)).boxed(),
            _ => stream::iter(0..self.commits.len())
                .then(move |index| reader.clone().read_commit(index, Arc::clone(&context)))
                .boxed(),
        };
        Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.output), reads.try_flatten()))
    }
}
