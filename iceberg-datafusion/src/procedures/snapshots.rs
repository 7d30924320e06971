//! The procedures that choose a table's current snapshot, or move a branch.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use datafusion::error::Result;
use iceberg_core::Table;
use iceberg_core::scan::Version;
use iceberg_core::spec::MAIN_BRANCH;
use iceberg_core::transaction::Transaction;
use itertools::Itertools;

use super::{Arguments, Kind, Parameter, Procedure};
use crate::error::external;
use crate::sql::StatementContext;

const TABLE: Parameter = Parameter::required("table", Kind::Text);
const SNAPSHOT_ID: Parameter = Parameter::required("snapshot_id", Kind::Integer);

pub(super) struct RollbackToSnapshot;

impl Procedure for RollbackToSnapshot {
    fn name(&self) -> &'static str {
        "rollback_to_snapshot"
    }

    fn parameters(&self) -> &'static [Parameter] {
        &[TABLE, SNAPSHOT_ID]
    }

    async fn call(&self, context: &StatementContext, arguments: &Arguments) -> Result<RecordBatch> {
        let id = arguments.integer("snapshot_id").unwrap_or_default();
        move_main(&arguments.table(context, "table").await?, |transaction| {
            transaction.rollback_to_snapshot(id)
        })
        .await
    }
}

pub(super) struct RollbackToTimestamp;

impl Procedure for RollbackToTimestamp {
    fn name(&self) -> &'static str {
        "rollback_to_timestamp"
    }

    fn parameters(&self) -> &'static [Parameter] {
        const { &[TABLE, Parameter::required("timestamp", Kind::Timestamp)] }
    }

    async fn call(&self, context: &StatementContext, arguments: &Arguments) -> Result<RecordBatch> {
        let time = arguments.timestamp_ms("timestamp").unwrap_or_default();
        move_main(&arguments.table(context, "table").await?, |transaction| {
            transaction.rollback_to_timestamp(time)
        })
        .await
    }
}

pub(super) struct SetCurrentSnapshot;

impl Procedure for SetCurrentSnapshot {
    fn name(&self) -> &'static str {
        "set_current_snapshot"
    }

    fn parameters(&self) -> &'static [Parameter] {
        const {
            &[
                TABLE,
                Parameter::optional("snapshot_id", Kind::Integer),
                Parameter::optional("ref", Kind::Text),
            ]
        }
    }

    async fn call(&self, context: &StatementContext, arguments: &Arguments) -> Result<RecordBatch> {
        let table = arguments.table(context, "table").await?;
        let id = match (arguments.integer("snapshot_id"), arguments.text("ref")) {
            (Some(id), None) => id,
            (None, Some(name)) => head(&table, name).ok_or_else(|| {
                arguments.invalid("ref", format!("there is no branch or tag '{name}'"))
            })?,
            _ => return Err(arguments.invalid("snapshot_id", "give either snapshot_id or ref")),
        };
        move_main(&table, |transaction| transaction.set_current_snapshot(id)).await
    }
}

pub(super) struct CherrypickSnapshot;

impl Procedure for CherrypickSnapshot {
    fn name(&self) -> &'static str {
        "cherrypick_snapshot"
    }

    fn parameters(&self) -> &'static [Parameter] {
        &[TABLE, SNAPSHOT_ID]
    }

    async fn call(&self, context: &StatementContext, arguments: &Arguments) -> Result<RecordBatch> {
        cherry_pick(
            &arguments.table(context, "table").await?,
            arguments.integer("snapshot_id").unwrap_or_default(),
        )
        .await
    }
}

pub(super) struct PublishChanges;

impl Procedure for PublishChanges {
    fn name(&self) -> &'static str {
        "publish_changes"
    }

    fn parameters(&self) -> &'static [Parameter] {
        const { &[TABLE, Parameter::required("wap_id", Kind::Text)] }
    }

    async fn call(&self, context: &StatementContext, arguments: &Arguments) -> Result<RecordBatch> {
        let table = arguments.table(context, "table").await?;
        let wap_id = arguments.text("wap_id").unwrap_or_default();
        let snapshots = table.metadata().snapshots().iter();
        let staged = snapshots
            .filter(|snapshot| snapshot.summary().get("wap.id").is_some_and(|id| id == wap_id));
        match staged.map(|snapshot| snapshot.id()).collect_vec()[..] {
            [id] => cherry_pick(&table, id).await,
            ref ids => Err(arguments
                .invalid("wap_id", format!("{} snapshots have wap.id '{wap_id}'", ids.len()))),
        }
    }
}

pub(super) struct FastForward;

impl Procedure for FastForward {
    fn name(&self) -> &'static str {
        "fast_forward"
    }

    fn parameters(&self) -> &'static [Parameter] {
        const {
            &[
                TABLE,
                Parameter::required("branch", Kind::Text),
                Parameter::required("to", Kind::Text),
            ]
        }
    }

    async fn call(&self, context: &StatementContext, arguments: &Arguments) -> Result<RecordBatch> {
        let table = arguments.table(context, "table").await?;
        let [branch, to] = ["branch", "to"].map(|name| arguments.text(name).unwrap_or_default());
        let after = commit(&table, |transaction| transaction.fast_forward(branch, to)).await?;
        Ok(RecordBatch::try_from_iter([
            ("branch_updated", Arc::new(StringArray::from(vec![branch])) as ArrayRef),
            ("previous_ref", id_cell(head(&table, branch))),
            ("updated_ref", id_cell(head(&after, branch))),
        ])?)
    }
}

pub(super) struct AncestorsOf;

impl Procedure for AncestorsOf {
    fn name(&self) -> &'static str {
        "ancestors_of"
    }

    fn parameters(&self) -> &'static [Parameter] {
        const { &[TABLE, Parameter::optional("snapshot_id", Kind::Integer)] }
    }

    fn writes(&self, _: &Arguments) -> bool {
        false
    }

    async fn call(&self, context: &StatementContext, arguments: &Arguments) -> Result<RecordBatch> {
        let table = arguments.table(context, "table").await?;
        let start = table.snapshot_at(
            &arguments.integer("snapshot_id").map_or(Version::Current, Version::Snapshot),
        );
        let ancestors = start
            .map_err(external)?
            .into_iter()
            .flat_map(|snapshot| table.metadata().ancestors(snapshot.id()));
        let (ids, times): (Vec<_>, Vec<_>) =
            ancestors.map(|snapshot| (snapshot.id(), snapshot.timestamp_ms())).unzip();
        let column = |values: Vec<i64>| Arc::new(Int64Array::from(values)) as ArrayRef;
        Ok(RecordBatch::try_from_iter([
            ("snapshot_id", column(ids)),
            ("timestamp", column(times)),
        ])?)
    }
}

async fn commit(table: &Table, step: impl FnOnce(&mut Transaction) + Send) -> Result<Table> {
    let mut transaction = Transaction::new(table);
    step(&mut transaction);
    transaction.commit().await.map_err(external)
}

async fn move_main(
    table: &Table,
    step: impl FnOnce(&mut Transaction) + Send,
) -> Result<RecordBatch> {
    let after = commit(table, step).await?;
    Ok(RecordBatch::try_from_iter([
        ("previous_snapshot_id", id_cell(head(table, MAIN_BRANCH))),
        ("current_snapshot_id", id_cell(head(&after, MAIN_BRANCH))),
    ])?)
}

async fn cherry_pick(table: &Table, id: i64) -> Result<RecordBatch> {
    let after = commit(table, |transaction| transaction.cherry_pick(id)).await?;
    Ok(RecordBatch::try_from_iter([
        ("source_snapshot_id", id_cell(Some(id))),
        ("current_snapshot_id", id_cell(head(&after, MAIN_BRANCH))),
    ])?)
}

fn head(table: &Table, name: &str) -> Option<i64> {
    table.metadata().snapshot_of_ref(name).map(|snapshot| snapshot.id())
}

fn id_cell(id: Option<i64>) -> ArrayRef {
    Arc::new(Int64Array::from(vec![id]))
}
