//! The procedures that choose a table's current snapshot, or move a branch.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, StringArray};
use datafusion::arrow::datatypes::DataType::{Int64, Utf8};
use datafusion::error::Result;
use iceberg_core::scan::Version;
use iceberg_core::spec::MAIN_BRANCH;
use iceberg_core::transaction::Transaction;
use iceberg_core::{Table, TableRead};
use itertools::Itertools;

use super::{Columns, Procedure};
use crate::error::external;
use crate::planner::StatementContext;
use crate::planner::arguments::{Arguments, Kind, Parameter};

const TABLE: Parameter = Parameter::required("table", Kind::Text);
const SNAPSHOT_ID: Parameter = Parameter::required("snapshot_id", Kind::Integer);
const MOVED: Columns = &[("previous_snapshot_id", Int64), ("current_snapshot_id", Int64)];
const PICKED: Columns = &[("source_snapshot_id", Int64), ("current_snapshot_id", Int64)];

pub(super) struct RollbackToSnapshot;

impl Procedure for RollbackToSnapshot {
    fn name(&self) -> &'static str {
        "rollback_to_snapshot"
    }

    fn parameters(&self) -> &'static [Parameter] {
        &[TABLE, SNAPSHOT_ID]
    }

    fn columns(&self) -> Columns {
        MOVED
    }

    async fn call(
        &self,
        context: &StatementContext,
        arguments: &Arguments,
    ) -> Result<Vec<ArrayRef>> {
        let id = arguments.integer("snapshot_id").unwrap_or_default();
        move_main(context, &arguments.table(context, "table").await?, |transaction| {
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

    fn columns(&self) -> Columns {
        MOVED
    }

    async fn call(
        &self,
        context: &StatementContext,
        arguments: &Arguments,
    ) -> Result<Vec<ArrayRef>> {
        let time = arguments.timestamp_ms("timestamp").unwrap_or_default();
        move_main(context, &arguments.table(context, "table").await?, |transaction| {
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

    fn columns(&self) -> Columns {
        MOVED
    }

    async fn call(
        &self,
        context: &StatementContext,
        arguments: &Arguments,
    ) -> Result<Vec<ArrayRef>> {
        let table = arguments.table(context, "table").await?;
        let id = match (arguments.integer("snapshot_id"), arguments.text("ref")) {
            (Some(id), None) => id,
            (None, Some(name)) => head(&table, name).ok_or_else(|| {
                arguments.invalid("ref", format!("there is no branch or tag '{name}'"))
            })?,
            _ => return Err(arguments.invalid("snapshot_id", "give either snapshot_id or ref")),
        };
        move_main(context, &table, |transaction| transaction.set_current_snapshot(id)).await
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

    fn columns(&self) -> Columns {
        PICKED
    }

    async fn call(
        &self,
        context: &StatementContext,
        arguments: &Arguments,
    ) -> Result<Vec<ArrayRef>> {
        cherry_pick(
            context,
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

    fn columns(&self) -> Columns {
        PICKED
    }

    async fn call(
        &self,
        context: &StatementContext,
        arguments: &Arguments,
    ) -> Result<Vec<ArrayRef>> {
        let table = arguments.table(context, "table").await?;
        let wap_id = arguments.text("wap_id").unwrap_or_default();
        let snapshots = table.metadata().snapshots().iter();
        let staged = snapshots
            .filter(|snapshot| snapshot.summary().get("wap.id").is_some_and(|id| id == wap_id));
        match staged.map(|snapshot| snapshot.id()).collect_vec()[..] {
            [id] => cherry_pick(context, &table, id).await,
            ref ids @ [_, ..] => {
                let (count, ids) = (ids.len(), ids.iter().join(", "));
                let why = format!(
                    "{count} snapshots have wap.id '{wap_id}': {ids}. One can be published with cherrypick_snapshot; to audit several statements, use spark.wap.branch"
                );
                Err(arguments.invalid("wap_id", why))
            }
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

    fn columns(&self) -> Columns {
        const { &[("branch_updated", Utf8), ("previous_ref", Int64), ("updated_ref", Int64)] }
    }

    async fn call(
        &self,
        context: &StatementContext,
        arguments: &Arguments,
    ) -> Result<Vec<ArrayRef>> {
        let table = arguments.table(context, "table").await?;
        let [branch, to] = ["branch", "to"].map(|name| arguments.text(name).unwrap_or_default());
        let after =
            apply(context, &table, |transaction| transaction.fast_forward(branch, to)).await?;
        Ok(vec![
            Arc::new(StringArray::from(vec![branch])),
            id_cell(head(&table, branch)),
            id_cell(head(&after, branch)),
        ])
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

    fn columns(&self) -> Columns {
        const { &[("snapshot_id", Int64), ("timestamp", Int64)] }
    }

    fn writes(&self, _: &Arguments) -> bool {
        false
    }

    async fn call(
        &self,
        context: &StatementContext,
        arguments: &Arguments,
    ) -> Result<Vec<ArrayRef>> {
        let table = arguments.table(context, "table").await?;
        table.note_read(|| Some(TableRead::Snapshots));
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
        Ok(vec![column(ids), column(times)])
    }
}

async fn apply(
    context: &StatementContext,
    table: &Table,
    step: impl FnOnce(&mut Transaction) + Send,
) -> Result<Table> {
    // The result names the snapshots before and after, and `COMMIT` must not make that untrue.
    table.note_read(|| Some(TableRead::Snapshots));
    let mut transaction = Transaction::new(table);
    step(&mut transaction);
    context.transaction().apply(transaction, None).await.map_err(external)
}

async fn move_main(
    context: &StatementContext,
    table: &Table,
    step: impl FnOnce(&mut Transaction) + Send,
) -> Result<Vec<ArrayRef>> {
    let after = apply(context, table, step).await?;
    Ok(vec![id_cell(head(table, MAIN_BRANCH)), id_cell(head(&after, MAIN_BRANCH))])
}

async fn cherry_pick(context: &StatementContext, table: &Table, id: i64) -> Result<Vec<ArrayRef>> {
    let after = apply(context, table, |transaction| transaction.cherry_pick(id)).await?;
    Ok(vec![id_cell(Some(id)), id_cell(head(&after, MAIN_BRANCH))])
}

fn head(table: &Table, name: &str) -> Option<i64> {
    table.metadata().snapshot_of_ref(name).map(|snapshot| snapshot.id())
}

fn id_cell(id: Option<i64>) -> ArrayRef {
    Arc::new(Int64Array::from(vec![id]))
}
