//! Makes the files of an insert part of a table.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, UInt64Array};
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::catalog::Session;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{not_impl_err, plan_err};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::dml::InsertOp;
use datafusion::physical_expr::{EquivalenceProperties, Partitioning, PhysicalExpr};
use datafusion::physical_plan::execution_plan::EmissionType;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
    execute_stream,
};
use futures::StreamExt;
use iceberg_core::Table;
use iceberg_core::commit::SchemaChange;
use iceberg_core::expr::{Predicate, Rows};
use iceberg_core::manifest::DataFile;
use iceberg_core::scan::{FileScanTask, Version};
use iceberg_core::spec::{MAIN_BRANCH, Operation, RefKind};
use iceberg_core::transaction::{self as table_changes, RefChange, RefMode, SnapshotChange};
use icesql_workarounds::tree::only_child;

use super::{Destination, Input, WriteExec, Written};
use crate::error::{ErrorKind, external};
use crate::provider::pinned::PinnedTables;
use crate::provider::transaction::Transaction;
use crate::provider::wap::Wap;

/// The branch that a statement changes, as the statement found it.
#[derive(Clone, Debug)]
pub(crate) struct Branch {
    transaction: Arc<Transaction>,
    pub(crate) table: Table,
    name: String,
    /// Whether the change creates it, from `main`.
    is_new: bool,
    /// Under which the change is staged, leaving the branch as it is.
    wap_id: Option<String>,
    /// If `table` has fields that are yet to be committed: the table without them, and how they are added.
    evolution: Option<Box<(Table, Vec<SchemaChange>)>>,
}

impl Branch {
    /// Fails unless the table may be written to and has such a branch. The default is `main`.
    pub(crate) fn new(
        transaction: &Arc<Transaction>,
        table: &Table,
        name: Option<&str>,
    ) -> Result<Self> {
        table.check_writable().map_err(external)?;
        let (name, table_name) = (name.unwrap_or(MAIN_BRANCH), table.name());
        match table.metadata().refs().get(name).map(|found| found.kind()) {
            Some(RefKind::Branch) => {}
            None if name == MAIN_BRANCH => {}
            None => {
                return plan_err!(
                    "table {table_name} has no branch {name}; ALTER TABLE .. CREATE BRANCH makes one"
                );
            }
            Some(_) => {
                return plan_err!(
                    "{name} is a tag of table {table_name}, and only a branch can be changed"
                );
            }
        }
        Ok(Self {
            transaction: Arc::clone(transaction),
            table: table.clone(),
            name: name.to_owned(),
            is_new: false,
            wap_id: None,
            evolution: None,
        })
    }

    /// The same for a statement that changes rows, which write-audit-publish may send elsewhere.
    pub(crate) fn for_rows(state: &dyn Session, table: &Table, name: Option<&str>) -> Result<Self> {
        refuse_materialized_view(table)?;
        let (wap, transaction) = (Wap::of(state, table)?, &PinnedTables::of(state).transaction);
        match (wap.branch.as_deref(), name) {
            (None, _) => {
                Ok(Self { wap_id: wap.id.clone(), ..Self::new(transaction, table, name)? })
            }
            (Some(audited), Some(named)) => {
                plan_err!(
                    "the statement names the branch {named}, and spark.wap.branch names {audited}"
                )
            }
            (Some(audited), None) if table.metadata().refs().contains_key(audited) => {
                Self::new(transaction, table, Some(audited))
            }
            (Some(audited), None) => Ok(Self {
                name: audited.to_owned(),
                is_new: audited != MAIN_BRANCH,
                ..Self::new(transaction, table, None)?
            }),
        }
    }

    /// The same branch in another version of the table.
    pub(crate) fn at(&self, table: Table) -> Self {
        Self { table, ..self.clone() }
    }

    /// The branch whose rows the statement reads.
    fn source(&self) -> &str {
        if self.is_new { MAIN_BRANCH } else { &self.name }
    }

    fn head(&self) -> Option<i64> {
        self.table.metadata().snapshot_of_ref(self.source()).map(|head| head.id())
    }

    /// The branch with a schema that has these changes. They are committed together with its rows.
    pub(crate) fn evolved(self, changes: Vec<SchemaChange>) -> Result<Self> {
        if changes.is_empty() {
            return Ok(self);
        }
        let evolved = Self { evolution: Some(Box::new((self.table.clone(), changes))), ..self };
        Ok(Self { table: evolved.begin()?.table().clone(), ..evolved })
    }

    fn begin(&self) -> Result<table_changes::Transaction> {
        let Some((base, changes)) = self.evolution.as_deref() else {
            return Ok(table_changes::Transaction::new(&self.table));
        };
        let mut transaction = table_changes::Transaction::new(base);
        transaction.alter_schema(changes.clone()).map_err(external)?;
        Ok(transaction)
    }

    pub(crate) fn version(&self) -> Version {
        if self.source() == MAIN_BRANCH {
            Version::Current
        } else {
            Version::Ref(self.name.clone())
        }
    }

    /// The files that may hold a row that matches.
    pub(crate) async fn files(&self, filter: Predicate) -> Result<Vec<FileScanTask>> {
        Ok(self
            .table
            .scan()
            .at(self.version())
            .by_manifests()
            .filter(filter)
            .plan()
            .await
            .map_err(external)?
            .tasks)
    }

    /// A change that holds whatever has been committed meanwhile.
    pub(crate) fn blind_change(&self, operation: Operation) -> SnapshotChange {
        self.wap_id
            .iter()
            .fold(SnapshotChange::new(operation).on_branch(&self.name), SnapshotChange::staged)
    }

    /// A change that depends on what the branch held when it was read.
    pub(crate) fn change(&self, operation: Operation) -> SnapshotChange {
        self.blind_change(operation).read_at(self.head())
    }

    /// Hands a change that adds the files of `destination` to the transaction, and returns the table as it then is.
    pub(crate) async fn apply(
        &self,
        change: SnapshotChange,
        destination: &Destination,
    ) -> Result<Table> {
        let mut changes = self.begin()?;
        if self.is_new {
            let branch = RefChange::branch(&self.name).with_mode(RefMode::CreateIfAbsent);
            changes
                .set_ref(self.head().into_iter().fold(branch, RefChange::at))
                .map_err(external)?;
        }
        changes.add(change);
        self.transaction.apply(changes, Some(&destination.new_files)).await.map_err(external)
    }
}

/// Fails for a table whose rows and columns are those of a query.
pub(crate) fn refuse_materialized_view(table: &Table) -> Result<()> {
    match iceberg_core::materialized_view::is_view(table.metadata()) {
        true => Err(ErrorKind::ReadOnly.error(format!("{} is a materialized view, which only REFRESH and CREATE OR REPLACE MATERIALIZED VIEW change", table.name()))),
        false => Ok(()),
    }
}

/// What a snapshot is called, by whether it adds data files and whether it takes rows away.
pub(crate) fn operation(adds: bool, removes: bool) -> Operation {
    match (adds, removes) {
        (true, true) => Operation::Overwrite,
        (false, true) => Operation::Delete,
        (_, false) => Operation::Append,
    }
}

/// What becomes of the rows that a table had before an insert.
#[derive(Clone, Debug)]
pub(crate) enum Placement {
    /// They stay.
    Append,
    /// These files go, which are those whose rows match.
    Overwrite(Predicate, Vec<DataFile>),
    /// Those in the partitions that get new rows go.
    ///
    /// Where the new rows derive from the table's own, this has the files that were read, which must not change.
    ReplacePartitions(Option<Vec<FileScanTask>>),
}

impl Placement {
    /// Overwrites the rows that match, which must fill their files.
    pub(crate) async fn overwrite(branch: &Branch, filter: Predicate) -> Result<Self> {
        let tasks = branch.files(filter.clone()).await?;
        if let Some(mixed) = tasks.iter().find(|task| task.rows() != Rows::All) {
            return plan_err!(
                "{} may also hold rows of other partitions, as files of an earlier partition spec do; \
                 CALL system.rewrite_data_files first",
                mixed.file().path()
            );
        }
        Ok(Self::Overwrite(filter, tasks.iter().map(|task| task.file().clone()).collect()))
    }

    /// The change that adds `files`, unless it would change nothing.
    pub(crate) fn change(self, branch: &Branch, files: Vec<DataFile>) -> Option<SnapshotChange> {
        let change = match self {
            Self::Overwrite(filter, old) if !(old.is_empty() && files.is_empty()) => {
                let change = branch.change(operation(!files.is_empty(), !old.is_empty()));
                change.remove_files(old).unless_added(filter).drop_dangling_deletes()
            }
            _ if files.is_empty() => return None,
            Self::ReplacePartitions(None) => {
                branch.blind_change(Operation::Overwrite).replace_partitions()
            }
            Self::ReplacePartitions(Some(read)) => {
                let written: HashSet<_> =
                    files.iter().map(|file| (file.spec_id(), file.partition())).collect();
                let old = read.iter().map(FileScanTask::file);
                let old = old
                    .filter(|file| written.contains(&(file.spec_id(), file.partition())))
                    .cloned();
                let change = branch.change(Operation::Overwrite).replace_partitions();
                change.remove_files(old).unless_added(Predicate::always())
            }
            _ => branch.blind_change(Operation::Append),
        };
        Some(change.add_files(files))
    }

    /// Finishes the writing, applies the change, and returns the number of new rows.
    pub(crate) async fn apply(
        self,
        context: &Arc<TaskContext>,
        branch: &Branch,
        destination: &Destination,
        written: Result<Written>,
    ) -> Result<u64> {
        let files = async { destination.finish(context, written?).await };
        let files = destination.new_files.discard_on_error(files.await).await?;
        let rows = files.iter().map(DataFile::record_count).sum();
        if let Some(change) = self.change(branch, files) {
            branch.apply(change, destination).await?;
        }
        Ok(rows)
    }
}

/// The plan of DataFusion's own INSERT, whose `input` has the table's columns in order.
pub(crate) async fn insert_into(
    state: &dyn Session,
    branch: Branch,
    input: Arc<dyn ExecutionPlan>,
    operation: InsertOp,
) -> Result<Arc<dyn ExecutionPlan>> {
    if input.boundedness().is_unbounded() {
        return plan_err!("an insert commits when its input ends, and this input never does");
    }
    let placement = match operation {
        InsertOp::Append => Placement::Append,
        InsertOp::Overwrite => Placement::overwrite(&branch, Predicate::always()).await?,
        InsertOp::Replace => {
            return not_impl_err!("REPLACE INTO is not supported for an Iceberg table; use MERGE");
        }
    };
    let destination = Destination::new(&branch.table)?;
    let schema = Arc::new(Schema::new(vec![Field::new("count", DataType::UInt64, false)]));
    let (equivalences, single) =
        (EquivalenceProperties::new(schema), Partitioning::UnknownPartitioning(1));
    let properties = Arc::new(PlanProperties::new(
        equivalences,
        single,
        EmissionType::Final,
        input.boundedness(),
    ));
    let write = WriteExec::plan(
        input,
        destination.clone(),
        Input::Rows,
        Vec::new(),
        state.config().target_partitions(),
    )?;
    Ok(Arc::new(CommitExec { write, branch, destination, placement, properties }))
}

/// Commits the files of all writers at once, and emits the number of rows.
#[derive(Clone, Debug)]
struct CommitExec {
    write: Arc<dyn ExecutionPlan>,
    branch: Branch,
    destination: Destination,
    placement: Placement,
    properties: Arc<PlanProperties>,
}

impl DisplayAs for CommitExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "IcebergCommitExec: table={}, branch={}",
            self.branch.table.name(),
            self.branch.name
        )
    }
}

impl ExecutionPlan for CommitExec {
    fn name(&self) -> &str {
        "IcebergCommitExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.write]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self { write: only_child(children)?, ..Self::clone(&self) }))
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let Self { write, branch, destination, placement, properties: _ } = self.clone();
        let (messages, schema) = (execute_stream(write, Arc::clone(&context))?, self.schema());
        let count = async move {
            let written = Written::gather(messages, Input::Rows).await;
            let rows = placement.apply(&context, &branch, &destination, written).await?;
            Ok(RecordBatch::try_new(schema, vec![Arc::new(UInt64Array::from(vec![rows]))])?)
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            futures::stream::once(count).boxed(),
        )))
    }
}
