//! Compaction that gives way to writers, and still gets done beside them.
//!
//! A rewrite conflicts with any delete from its files. Here such deletes are carried over to the new files instead.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::SessionState;
use futures::FutureExt;
use iceberg_core::expr::Predicate;
use iceberg_core::manifest::{DataFile, FileContent};
use iceberg_core::materialized_view::{commits_after, only_moves_rows};
use iceberg_core::scan::FileScanTask;
use iceberg_core::spec::{Operation, TableMetadata};
use iceberg_core::{Error, Table, write};
use itertools::Itertools;
use roaring::RoaringTreemap;

use super::data::{Report, Rewrite};
use super::groups::Group;
use super::moves::Moves;
use super::{Options, Strategy};
use crate::commands::dml::deleted_positions;
use crate::error::{external, iceberg_error, is_conflict};
use crate::provider::turns;
use crate::provider::write::{Branch, Destination};

/// Marks the snapshot that left nothing to do. Small targets can give files that count as small again.
const SETTLED: &str = "icesql.compacted";
/// How much is rewritten for one commit, and so can be lost to one conflict.
const COMMIT_BYTES: u64 = 2 << 30;
/// A file of this size is not rewritten for the sake of others that together have a quarter of it.
const SETTLED_BYTES: u64 = 16 << 20;
const ATTEMPTS: usize = 8;

pub(crate) struct Compaction {
    rewrite: Arc<Rewrite>,
    groups: Vec<Vec<FileScanTask>>,
}

impl Compaction {
    /// `None` if there is nothing worth rewriting. With `applies_deletes`, that is any file that has some.
    pub(crate) async fn plan(
        state: &SessionState,
        table: &Table,
        applies_deletes: bool,
    ) -> Result<Option<Self>> {
        let metadata = table.metadata();
        let line =
            metadata.current_snapshot().into_iter().flat_map(|head| metadata.ancestors(head.id()));
        if line.take_while(|it| only_moves_rows(it)).any(|it| it.summary().contains_key(SETTLED)) {
            return Ok(None);
        }
        let mut options =
            BTreeMap::from([("max-file-group-size-bytes".to_owned(), COMMIT_BYTES.to_string())]);
        options
            .extend(applies_deletes.then(|| ("delete-file-threshold".to_owned(), "1".to_owned())));
        let rewrite = Rewrite::new(state, table, Strategy::Binpack, Options::new(Some(&options)))?;
        let mut groups = rewrite.groups(rewrite.branch.files(Predicate::always()).await?);
        let size = |task: &FileScanTask| task.file().file_size_in_bytes();
        for group in &mut groups {
            while let Some(at) = group.iter().position(|task| {
                size(task) > SETTLED_BYTES.max(4 * (group.bytes() - size(task)))
                    && !rewrite.must_move(task)
            }) {
                group.remove(at);
            }
        }
        groups.retain(|group| group.len() > 1 || group.iter().any(|task| rewrite.must_move(task)));
        // With no group, deletes that reach no file are still dropped.
        Ok((applies_deletes || !groups.is_empty()).then_some(Self { rewrite, groups }))
    }

    pub(crate) fn file_count(&self) -> usize {
        self.groups.iter().map(Vec::len).sum()
    }

    /// The files that it had to leave to writers count as failed.
    pub(crate) async fn run(self) -> Result<Report> {
        let mut bytes = 0;
        let mut commits = self
            .groups
            .chunk_by(|_, next| {
                bytes += next.bytes();
                bytes = if bytes > COMMIT_BYTES { 0 } else { bytes };
                bytes > 0
            })
            .collect_vec();
        commits.extend(self.groups.is_empty().then_some(&[][..]));
        let mut report = Report::default();
        for (at, groups) in commits.iter().enumerate() {
            let (destination, added) = self.rewrite.write_groups(groups).await?;
            let settles = at + 1 == commits.len() && report.failed_files == 0;
            let mut landing = Landing {
                rewrite: &self.rewrite,
                groups,
                added,
                destination,
                settles,
                moves: HashMap::new(),
            };
            let landed = landing.commit().boxed().await;
            landing.destination.new_files.discard().await;
            let files: usize = groups.iter().map(Vec::len).sum();
            match landed? {
                Some(removed_deletes) => {
                    report.rewritten_files += files;
                    report.added_files += landing.added.iter().map(Vec::len).sum::<usize>();
                    report.removed_delete_files += removed_deletes;
                }
                None => report.failed_files += files,
            }
        }
        Ok(report)
    }
}

/// Groups that have been rewritten, on their way into the table.
struct Landing<'a> {
    rewrite: &'a Rewrite,
    groups: &'a [Vec<FileScanTask>],
    /// The new files of each group.
    added: Vec<Vec<DataFile>>,
    destination: Destination,
    settles: bool,
    /// By group. They are worked out only for those that writers have deleted from.
    moves: HashMap<usize, Moves>,
}

impl Landing<'_> {
    /// Gives how many delete files went, or `None` if it gave way.
    async fn commit(&mut self) -> Result<Option<u64>> {
        let read = &self.rewrite.branch;
        for _ in 0..ATTEMPTS {
            let Some(turn) = turns::between_writers(&read.table).await else { break };
            let latest = read.at(read.table.refresh().await.map_err(external)?);
            let Some(now) = self.files_now(&latest).await? else { break };
            let touched = (0..self.groups.len())
                .filter(|&at| self.groups[at].iter().any(|task| is_touched(task, &now)))
                .collect_vec();
            let unknown =
                touched.iter().copied().filter(|at| !self.moves.contains_key(at)).collect_vec();
            if !unknown.is_empty() {
                drop(turn);
                for at in unknown {
                    let Some(moves) = Moves::find(self.rewrite, &self.groups[at], &self.added[at])
                        .boxed()
                        .await?
                    else {
                        return Ok(None);
                    };
                    self.moves.insert(at, moves);
                }
                continue;
            }
            match self
                .attempt(if touched.is_empty() { read } else { &latest }, &touched, &now)
                .await
            {
                Err(error) if is_conflict(&error) => {}
                landed => return landed.map(Some),
            }
        }
        Ok(None)
    }

    /// Each rewritten file that is still there, with its deletes. `None` if others have done more than add and delete rows.
    async fn files_now(&self, latest: &Branch) -> Result<Option<HashMap<String, FileScanTask>>> {
        let (before, now) = (self.rewrite.branch.table.metadata(), latest.table.metadata());
        let definition = |table: &TableMetadata| {
            (table.uuid(), table.format_version(), table.schema().id(), table.spec().id())
        };
        let commits =
            commits_after(now, now.current_snapshot(), before.current_snapshot().map(|it| it.id()));
        let Some(commits) = commits.filter(|_| definition(before) == definition(now)) else {
            return Ok(None);
        };
        let by_path = |task: FileScanTask| (task.file().path().to_owned(), task);
        let rewritten: HashMap<_, _> = self.groups.iter().flatten().cloned().map(by_path).collect();
        if commits.iter().all(|commit| commit.operation() == Some(Operation::Append)) {
            return Ok(Some(rewritten));
        }
        let mut files: HashMap<_, _> =
            latest.files(Predicate::always()).await?.into_iter().map(by_path).collect();
        files.retain(|path, _| rewritten.contains_key(path));
        // The rows of a file that another compaction has taken are not deleted.
        let were_moved = files.len() < rewritten.len()
            && commits
                .iter()
                .any(|commit| commit.operation().is_none_or(|it| it == Operation::Replace));
        // An equality delete reaches only files of its own spec.
        let changes_spec = rewritten.values().any(|task| task.file().spec_id() != now.spec().id());
        Ok((!were_moved && !changes_spec).then_some(files))
    }

    async fn attempt(
        &self,
        branch: &Branch,
        touched: &[usize],
        now: &HashMap<String, FileScanTask>,
    ) -> Result<u64> {
        let mut deletes = Vec::new();
        for at in touched {
            let old = &self.groups[*at];
            let still_there = old
                .iter()
                .filter(|task| is_touched(task, now))
                .filter_map(|task| now.get(task.file().path()).cloned())
                .collect_vec();
            let positions = deleted_positions(&branch.table, &still_there).await?;
            let gone =
                old.iter().map(FileScanTask::file).filter(|file| !now.contains_key(file.path()));
            let gone =
                gone.map(|file| (file.path(), RoaringTreemap::from_iter(0..file.record_count())));
            let deleted =
                still_there.iter().map(|task| task.file().path()).zip(positions).chain(gone);
            deletes.extend(
                self.added[*at]
                    .iter()
                    .zip(self.moves[at].follow(deleted))
                    .filter(|(_, positions)| !positions.is_empty()),
            );
        }
        let for_deletes = Destination::for_deletes(&branch.table);
        let size = write::target_delete_file_size(branch.table.metadata()).map_err(external)?;
        let deletes = for_deletes
            .write_deletes(
                &self.rewrite.state,
                deletes.iter().map(|(file, positions)| (*file, positions)).collect(),
                size,
            )
            .await?;
        let added = self.added.concat();
        let change = self.rewrite.change(
            branch,
            now.values().map(|task| task.file().clone()),
            added.iter().cloned().chain(deletes),
        );
        let change = if self.settles { change.with_summary(SETTLED, "true") } else { change };
        // The new files outlast a refused commit, and must not be deleted after one whose outcome is unknown.
        self.destination.new_files.keep();
        let committed = branch.apply(change, &for_deletes).await;
        if committed
            .as_ref()
            .is_err_and(|error| !matches!(iceberg_error(error), Some(Error::CommitUnknown(_))))
        {
            self.destination.new_files.adopt(&added);
        }
        Ok(Rewrite::removed_deletes(branch, &committed?))
    }
}

/// Whether writers have removed the file, or deleted from it by position.
fn is_touched(before: &FileScanTask, now: &HashMap<String, FileScanTask>) -> bool {
    fn by_position(task: &FileScanTask) -> Vec<&str> {
        let deletes = task.deletes().iter().map(|entry| entry.file());
        deletes
            .filter(|file| file.content() == FileContent::PositionDeletes)
            .map(DataFile::path)
            .sorted()
            .collect()
    }
    now.get(before.file().path()).is_none_or(|now| by_position(now) != by_position(before))
}
