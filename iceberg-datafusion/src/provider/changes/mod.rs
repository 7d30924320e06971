//! The rows that changed between snapshots: `table_appends`, `table_changes`, `t.changes` and changelog views.

mod delta;
mod net;
mod read;

use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, AsArray, Int32Array, Int64Array, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Field, Schema as ArrowSchema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{DFSchema, plan_err, project_schema};
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use iceberg_core::Table;
use iceberg_core::columnar::{Layout, field_to_arrow};
use iceberg_core::scan::Version;
use iceberg_core::spec::{FieldId, Operation, Schema, Snapshot};

pub(crate) use self::delta::{Delta, SIGN};
use self::read::ChangeReader;
use super::convert::to_predicate;
use crate::IcebergTableProvider;
use crate::error::external;

const ORDINAL: &str = "_change_ordinal";
const SNAPSHOT_ID: &str = "_commit_snapshot_id";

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
pub(crate) fn changes(
    table: Table,
    from: Version,
    to: Option<Version>,
) -> Result<Arc<dyn TableProvider>> {
    let to = to.unwrap_or_default();
    let snapshots = table.snapshots_between(&from, &to).map_err(external)?;
    let schema = Arc::clone(table.schema_at(&to).map_err(external)?);
    let form = Form::ByCommit(schema.identifier_field_ids().to_vec());
    Ok(Arc::new(Changelog::new(table, schema, snapshots, form)?))
}

/// `t.changes`: the rows that each snapshot up to `to` took out and put in.
pub(super) fn history(table: Table, to: &Version) -> Result<Arc<dyn TableProvider>> {
    let snapshots = table.snapshots_up_to(to).map_err(external)?;
    let schema = Arc::clone(table.schema_at(to).map_err(external)?);
    Ok(Arc::new(Changelog::new(table, schema, snapshots, Form::Raw)?))
}

/// Which deletions and insertions of equal rows cancel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    /// None, so a row that copy-on-write carried over shows twice.
    Raw,
    /// Those of one commit. What is left pairs up into updates by these fields, if there are any.
    ByCommit(Vec<FieldId>),
    /// Those of all commits.
    Net,
}

/// A snapshot with its `_change_ordinal`.
type Commit = (i32, Arc<Snapshot>);

#[derive(Clone, Debug)]
pub(crate) struct Changelog {
    table: Table,
    schema: Arc<Schema>,
    arrow_schema: SchemaRef,
    commits: Vec<Commit>,
    form: Form,
}

impl Changelog {
    /// The changes of `snapshots`, which are given oldest first.
    pub(crate) fn new(
        table: Table,
        schema: Arc<Schema>,
        mut snapshots: Vec<Arc<Snapshot>>,
        form: Form,
    ) -> Result<Self> {
        snapshots.retain(|snapshot| snapshot.operation() != Some(Operation::Replace));
        let mut fields: Vec<_> =
            schema.fields().iter().map(|field| field_to_arrow(field, Layout::Views)).collect();
        let added = [
            ("_change_type", DataType::Utf8View),
            (ORDINAL, DataType::Int32),
            (SNAPSHOT_ID, DataType::Int64),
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
        let arrow_schema = Arc::new(ArrowSchema::new(fields));
        Ok(Self { table, schema, arrow_schema, commits: (0..).zip(snapshots).collect(), form })
    }

    /// The commits that no filter on their ordinal and id rules out.
    fn commits_matching(&self, state: &dyn Session, filters: &[Expr]) -> Result<Vec<Commit>> {
        let all = || self.commits.iter();
        let labels = RecordBatch::try_from_iter([
            (ORDINAL, Arc::new(Int32Array::from_iter_values(all().map(|it| it.0))) as ArrayRef),
            (SNAPSHOT_ID, Arc::new(Int64Array::from_iter_values(all().map(|it| it.1.id())))),
        ])?;
        let schema = DFSchema::try_from(labels.schema())?;
        // One that names another column does not compile.
        let test = |filter: &Expr| {
            let test = state.create_physical_expr(unnormalize_col(filter.clone()), &schema).ok()?;
            let passed = test.evaluate(&labels).ok()?.into_array(labels.num_rows()).ok()?;
            passed.as_boolean_opt().cloned()
        };
        let tests: Vec<_> =
            filters.iter().filter(|it| !it.is_volatile()).filter_map(test).collect();
        let passes = |at: usize| tests.iter().all(|passed| passed.value(at));
        Ok(all().enumerate().filter(|(at, _)| passes(*at)).map(|(_, it)| it.clone()).collect())
    }

    /// The filters that hold for both images of an update or for neither, and so may leave out files before rows are paired.
    fn on_identifiers(&self, filters: &[Expr]) -> Vec<Expr> {
        let identifiers = match &self.form {
            Form::ByCommit(ids) if !ids.is_empty() => ids,
            _ => return filters.to_vec(),
        };
        let columns = self.schema.fields().iter().filter(|field| identifiers.contains(&field.id()));
        let names: HashSet<_> = columns.map(|field| field.name()).collect();
        let is_safe =
            |filter: &&Expr| filter.column_refs().iter().all(|it| names.contains(it.name()));
        filters.iter().filter(is_safe).cloned().collect()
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
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let (commits, count) = match self.form {
            Form::Net => (self.commits.clone(), 1),
            _ => (self.commits_matching(state, filters)?, state.config().target_partitions()),
        };
        let output = project_schema(&self.arrow_schema, projection)?;
        let reader = ChangeReader {
            table: self.table.clone(),
            schema: Arc::clone(&self.schema),
            form: self.form.clone(),
            commits: Arc::default(),
            filter: to_predicate(filters, &self.schema),
            pairing_filter: to_predicate(&self.on_identifiers(filters), &self.schema),
            projection: projection
                .cloned()
                .unwrap_or_else(|| (0..output.fields().len()).collect())
                .into(),
            output: Arc::clone(&output),
        };
        let count = count.min(commits.len()).max(1);
        let partitions = (0..count).map(|first| {
            let commits = commits.iter().skip(first).step_by(count).cloned().collect();
            Arc::new(ChangeReader { commits, ..reader.clone() }) as Arc<dyn PartitionStream>
        });
        Ok(Arc::new(StreamingTableExec::try_new(
            output,
            partitions.collect(),
            None,
            [],
            false,
            limit,
        )?))
    }
}
