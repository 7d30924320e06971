//! Turns changed rows into a snapshot, by copy-on-write or merge-on-read.

use datafusion::common::{ScalarValue, internal_err, plan_err};
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan, lit};
use futures::{FutureExt, StreamExt, TryStreamExt};
use iceberg_core::columnar::{Layout, type_to_arrow};
use iceberg_core::expr::Predicate;
use iceberg_core::manifest::{DataFile, FileContent};
use iceberg_core::read::DeleteLoader;
use iceberg_core::scan::FileScanTask;
use iceberg_core::spec::{Field, FormatVersion, MetadataColumn, TableMetadata};
use iceberg_core::transaction::SnapshotChange;
use iceberg_core::write::{self, Granularity};
use roaring::RoaringTreemap;

use super::copy_on_write;
use super::target::TargetRows;
use crate::error::external;
use crate::provider::memory::Claim;
use crate::provider::pinned::PinnedTables;
use crate::provider::write::{Branch, Destination, Input, Written, operation};

const CONCURRENT_LOADS: usize = 16;

/// The `write.{delete,update,merge}.*` properties of one kind of statement.
#[derive(Clone, Copy)]
pub(super) struct Settings {
    merge_on_read: bool,
    serializable: bool,
}

impl Settings {
    pub(super) fn of(table: &TableMetadata, statement: &str) -> Result<Self> {
        let setting = |name: &str, choices: [(&str, bool); 2]| {
            let chosen = write::choice(table, &format!("write.{statement}.{name}"), &choices);
            Ok::<_, datafusion::error::DataFusionError>(
                chosen.map_err(external)?.unwrap_or(choices[0].1),
            )
        };
        let merge_on_read = setting("mode", [("copy-on-write", false), ("merge-on-read", true)])?;
        if merge_on_read && table.format_version() == FormatVersion::V1 {
            return plan_err!(
                "write.{statement}.mode is merge-on-read, which needs format version 2 or later"
            );
        }
        Ok(Self {
            merge_on_read,
            serializable: setting(
                "isolation-level",
                [("serializable", true), ("snapshot", false)],
            )?,
        })
    }
}

/// A planned DELETE, UPDATE or MERGE.
pub(super) struct Changes {
    /// Gives [`Input::Changes`].
    pub(super) query: LogicalPlan,
    /// Counts the rows that the query holds of a MERGE's source.
    pub(super) _source_memory: Option<Claim>,
    /// Whether the query may name a row twice.
    pub(super) repeats: bool,
    /// The files that the query reads as the target.
    pub(super) scanned: Vec<FileScanTask>,
    /// Files that lose every row, and so need no reading.
    pub(super) dropped: Vec<FileScanTask>,
    /// Keeps every row that the query could have met as the target, had it been there.
    pub(super) filter: Predicate,
    pub(super) settings: Settings,
    pub(super) destination: Destination,
}

/// The columns of [`Input::Changes`] for a new `row` that replaces the target's row, if there is one.
pub(super) fn columns(
    target: &TargetRows<'_>,
    destination: &Destination,
    mut row: Vec<Expr>,
    keep: Expr,
) -> Vec<Expr> {
    // A changed row keeps its id, and inherits the sequence number of this commit.
    row.extend(destination.lineage().iter().map(|column| match column {
        MetadataColumn::RowId => target.column(column.name()),
        _ => lit(ScalarValue::Int64(None)),
    }));
    row.extend([
        target.column(MetadataColumn::File.name()),
        target.column(MetadataColumn::Pos.name()),
        keep,
    ]);
    numbered(row)
}

/// Names columns by position, which cannot clash with the names that they are computed from.
pub(super) fn numbered(columns: Vec<Expr>) -> Vec<Expr> {
    columns
        .into_iter()
        .enumerate()
        .map(|(index, column)| column.alias(format!("${index}")))
        .collect()
}

pub(crate) fn null_of(field: &Field) -> Result<Expr> {
    Ok(lit(ScalarValue::try_new_null(&type_to_arrow(field.ty(), Layout::Views))?))
}

/// What a statement does to the table's files.
#[derive(Default)]
struct FileChanges {
    added: Vec<DataFile>,
    removed: Vec<DataFile>,
    /// Data files that stay, with more of their rows deleted.
    deleted_from: Vec<DataFile>,
}

impl Changes {
    /// Runs the query and applies its changes. Returns the number of rows inserted, updated or deleted.
    pub(super) async fn run(self, state: &SessionState, branch: &Branch) -> Result<u64> {
        let prepared = self.prepare(state, branch).boxed().await;
        let Some((rows, change)) = self.destination.new_files.discard_on_error(prepared).await?
        else {
            return Ok(0);
        };
        branch.apply(change, &self.destination).await?;
        Ok(rows)
    }

    async fn prepare(
        &self,
        state: &SessionState,
        branch: &Branch,
    ) -> Result<Option<(u64, SnapshotChange)>> {
        let plan = state.create_physical_plan(&self.query).await?;
        let written = self
            .destination
            .write(state, plan, Input::Changes { repeats: self.repeats }, Vec::new())
            .await?;
        let changed: u64 = written.changed.values().map(RoaringTreemap::len).sum();
        let rows = written.inserted
            + changed
            + copy_on_write::count_rows(state, branch, &self.dropped).await?;
        if rows == 0 {
            return Ok(None);
        }
        let touched: Vec<_> = self
            .scanned
            .iter()
            .filter(|task| written.changed.contains_key(task.file().path()))
            .collect();
        if touched.len() != written.changed.len() {
            return internal_err!(
                "changed rows lie in {} files, not {}",
                written.changed.len(),
                touched.len()
            );
        }
        let mut files = match self.settings.merge_on_read {
            true => self.merge_on_read(state, &touched, written).await?,
            false => self.copy_on_write(state, branch, &touched, written).await?,
        };
        files.removed.extend(self.dropped.iter().map(|task| task.file().clone()));

        let adds_rows = files.added.iter().any(|file| file.content() == FileContent::Data);
        let change =
            branch.change(operation(adds_rows, !(touched.is_empty() && self.dropped.is_empty())));
        let change = change
            .add_files(files.added)
            .remove_files(files.removed)
            .deletes_rows_of(files.deleted_from);
        // Any new row may bear on a statement that also reads the table as a source.
        let depends_on = match PinnedTables::of(state).has_read(&branch.table) {
            true => Predicate::always(),
            false => self.filter.clone(),
        };
        let serializable = self.settings.serializable;
        Ok(Some((rows, if serializable { change.unless_added(depends_on) } else { change })))
    }

    async fn copy_on_write(
        &self,
        state: &SessionState,
        branch: &Branch,
        touched: &[&FileScanTask],
        written: Written,
    ) -> Result<FileChanges> {
        let has_survivors = |task: &&FileScanTask| {
            task.live_rows() != Some(written.changed[task.file().path()].len())
        };
        let to_copy = touched.iter().copied().filter(has_survivors).cloned().collect();
        Ok(FileChanges {
            added: copy_on_write::carry_over(state, branch, &self.destination, to_copy, written)
                .await?,
            removed: touched.iter().map(|task| task.file().clone()).collect(),
            deleted_from: Vec::new(),
        })
    }

    /// Where a data file has deletes of its own, the new ones include and replace them.
    async fn merge_on_read(
        &self,
        state: &SessionState,
        touched: &[&FileScanTask],
        mut written: Written,
    ) -> Result<FileChanges> {
        let table = &self.destination.table;
        let replaces = Granularity::of(table.metadata()).map_err(external)? == Granularity::File;
        let touched: Vec<FileScanTask> = touched.iter().copied().cloned().collect();
        let earlier = deleted_positions(table, &touched).await?;

        let mut files = FileChanges::default();
        let mut deletes = Vec::new();
        for (task, earlier) in touched.iter().zip(earlier) {
            let file = task.file();
            let new = written.changed.remove(file.path()).unwrap_or_default();
            let all = &new | earlier;
            if all.len() == file.record_count() && all.max() < Some(file.record_count()) {
                files.removed.push(file.clone());
                continue;
            }
            if replaces {
                let own = task
                    .deletes()
                    .iter()
                    .map(|entry| entry.file())
                    .filter(|delete| is_file_scoped(delete));
                files.removed.extend(own.cloned());
            }
            files.deleted_from.push(file.clone());
            deletes.push((file, if replaces { all } else { new }));
        }
        let size = write::target_delete_file_size(table.metadata()).map_err(external)?;
        let deletes = deletes.iter().map(|(file, positions)| (*file, positions)).collect();
        files.added = self.destination.write_deletes(state, deletes, size).await?;
        files.added.extend(self.destination.finish(&state.task_ctx(), written).await?);
        Ok(files)
    }
}

/// Writes the files for a `query` of [`Input::Changes`] to the files `scanned`, in the mode of the table's `MERGE`.
///
/// If that is not set, small files are rewritten and large ones get deletes. Gives the number of rows, unless there are none.
pub(crate) async fn prepare_changes(
    state: &SessionState,
    branch: &Branch,
    query: LogicalPlan,
    scanned: Vec<FileScanTask>,
    destination: Destination,
) -> Result<Option<(u64, SnapshotChange)>> {
    const SMALL_BYTES: u64 = 1 << 20;
    let table = branch.table.metadata();
    let mut settings = Settings::of(table, "merge")?;
    settings.merge_on_read |= !table.properties().contains_key("write.merge.mode")
        && table.format_version() > FormatVersion::V1
        && scanned.iter().map(|task| task.file().file_size_in_bytes()).sum::<u64>() > SMALL_BYTES;
    let (dropped, filter) = (Vec::new(), Predicate::always());
    let changes = Changes {
        query,
        _source_memory: None,
        repeats: false,
        scanned,
        dropped,
        filter,
        settings,
        destination,
    };
    changes.prepare(state, branch).boxed().await
}

/// Whether a delete file holds positions in just one data file.
pub(crate) fn is_file_scoped(delete: &DataFile) -> bool {
    delete.content() == FileContent::PositionDeletes && delete.referenced_data_file().is_some()
}

/// The positions that position deletes and vectors already remove from each file.
pub(crate) async fn deleted_positions(
    table: &iceberg_core::Table,
    tasks: &[FileScanTask],
) -> Result<Vec<RoaringTreemap>> {
    let loader = DeleteLoader::new(table, table.metadata().schema(), tasks).map_err(external)?;
    let loads: Vec<_> = tasks.iter().map(|task| loader.positions(task).boxed()).collect();
    let loads = futures::stream::iter(loads).buffered(CONCURRENT_LOADS);
    let loaded = icesql_common::progress::counted("files' deletes read", loads)
        .try_collect::<Vec<_>>()
        .await
        .map_err(external)?;
    Ok(loaded
        .into_iter()
        .map(|positions| positions.map(std::sync::Arc::unwrap_or_clone).unwrap_or_default())
        .collect())
}
