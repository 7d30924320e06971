//! Rewrites data files: merges small ones, splits large ones, applies deletes, and moves rows to the current spec.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::common::runtime::SpawnedTask;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SessionState;
use datafusion::logical_expr::ident;
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};
use iceberg_core::expr::Predicate;
use iceberg_core::manifest::DataFile;
use iceberg_core::scan::FileScanTask;
use iceberg_core::spec::{FormatVersion, Operation};
use iceberg_core::transaction::SnapshotChange;
use iceberg_core::{Table, write};
use icesql_common::progress::counted;
use itertools::Itertools;

use super::groups::{Group, Policy};
use super::{Options, Strategy};
use crate::commands::dml::is_file_scoped;
use crate::error::external;
use crate::provider::pinned::PinnedTables;
use crate::provider::table::scan_files;
use crate::provider::write::{Branch, Destination, Input, reading_whole_files};

/// What a rewrite did.
#[derive(Default)]
pub(crate) struct Report {
    pub(crate) rewritten_files: usize,
    pub(crate) added_files: usize,
    pub(crate) rewritten_bytes: u64,
    pub(crate) failed_files: usize,
    pub(crate) removed_delete_files: u64,
}

impl Group for Vec<FileScanTask> {
    fn file_count(&self) -> usize {
        self.len()
    }

    fn bytes(&self) -> u64 {
        self.iter().map(|task| task.file().file_size_in_bytes()).sum()
    }
}

pub(super) struct Rewrite {
    pub(super) state: SessionState,
    pub(super) branch: Branch,
    strategy: Strategy,
    policy: Policy,
    spec_id: i32,
    delete_file_threshold: usize,
    delete_ratio_threshold: f64,
    keeps_sequence_number: bool,
}

/// Rewrites the files of `main` that may hold rows matching `filter`, where the options find it worth while.
pub(crate) async fn rewrite(
    state: &SessionState,
    table: &Table,
    filter: Predicate,
    strategy: Strategy,
    mut options: Options,
) -> Result<Report> {
    let sweeps = options.flag("remove-dangling-deletes", false)?;
    let rewrite = Rewrite::new(state, table, strategy, options)?;
    let groups = rewrite.groups(rewrite.branch.files(filter).await?);
    let (mut report, mut failures) = (Report::default(), 0);
    let mut commits = rewrite.policy.commits(&groups).collect_vec();
    if commits.is_empty() && sweeps {
        commits.push(&[]);
    }
    for groups in commits {
        let files: usize = groups.iter().map(Group::file_count).sum();
        let Some((added, removed_deletes)) =
            rewrite.policy.tolerate(rewrite.replace(groups).await, &mut failures)?
        else {
            report.failed_files += files;
            continue;
        };
        report.rewritten_files += files;
        report.rewritten_bytes += groups.iter().map(Group::bytes).sum::<u64>();
        report.added_files += added;
        report.removed_delete_files += removed_deletes;
    }
    Ok(report)
}

impl Rewrite {
    pub(super) fn new(
        state: &SessionState,
        table: &Table,
        strategy: Strategy,
        mut options: Options,
    ) -> Result<Arc<Self>> {
        let metadata = table.metadata();
        let mut policy =
            Policy::read(&mut options, write::target_file_size(metadata).map_err(external)?)?;
        policy.concurrency = policy.concurrency.min(state.config().target_partitions());
        let rewrite = Self {
            state: reading_whole_files(state, 1),
            branch: Branch::new(&PinnedTables::of(state).transaction, table, None)?,
            strategy,
            policy,
            spec_id: options.number("output-spec-id", 0..)?.unwrap_or(metadata.spec().id()),
            delete_file_threshold: options
                .number("delete-file-threshold", 0..)?
                .unwrap_or(usize::MAX),
            delete_ratio_threshold: options
                .number("delete-ratio-threshold", 0.0..=1.0)?
                .unwrap_or(0.3),
            keeps_sequence_number: options.flag("use-starting-sequence-number", true)?,
        };
        options.finish()?;
        metadata.spec_by_id(rewrite.spec_id).map_err(external)?;
        Ok(Arc::new(rewrite))
    }

    /// Groups the files worth rewriting by partition. Those of other specs form one, as their rows may go anywhere.
    pub(super) fn groups(&self, mut tasks: Vec<FileScanTask>) -> Vec<Vec<FileScanTask>> {
        let policy = &self.policy;
        tasks.retain(|task| {
            policy.rewrite_all
                || policy.is_wrong_size(task.file().file_size_in_bytes())
                || self.must_move(task)
        });
        tasks.sort_by_key(|task| task.entry().sequence_number());
        let mut partitions: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for task in tasks {
            let partition =
                (task.file().spec_id() == self.spec_id).then(|| task.file().partition().clone());
            partitions.entry(partition).or_default().push(task);
        }
        let mut groups = partitions
            .into_iter()
            .flat_map(|(partition, tasks)| self.split(tasks, partition.is_some()))
            .collect_vec();
        groups.retain(|group| {
            policy.is_worth_rewriting(group) || group.iter().any(|task| self.must_move(task))
        });
        policy.sort(&mut groups);
        let mut allowed = policy.max_files;
        groups.retain_mut(|group| {
            group.truncate(allowed);
            allowed -= group.len();
            !group.is_empty()
        });
        groups
    }

    /// Whether a file is to be rewritten whatever its size: for its spec, or for its deletes.
    pub(super) fn must_move(&self, task: &FileScanTask) -> bool {
        let deletes = task.deletes().iter().map(|entry| entry.file());
        let deleted: u64 =
            deletes.filter(|delete| is_file_scoped(delete)).map(DataFile::record_count).sum();
        task.file().spec_id() != self.spec_id
            || task.deletes().len() >= self.delete_file_threshold
            || (deleted > 0
                && deleted as f64
                    >= self.delete_ratio_threshold * task.file().record_count() as f64)
    }

    /// Keeps groups under the size limit, and shares out a large one whose rows need not meet.
    fn split(&self, tasks: Vec<FileScanTask>, one_partition: bool) -> Vec<Vec<FileScanTask>> {
        let policy = &self.policy;
        let is_unsorted = matches!(self.strategy, Strategy::Binpack)
            && self.branch.table.metadata().sort_order().fields().is_empty();
        let share = match is_unsorted && one_partition {
            true => (tasks.bytes() / policy.concurrency as u64)
                .max(policy.target_size.saturating_mul(4)),
            false => u64::MAX,
        };
        let (mut groups, mut bytes) = (Vec::<Vec<_>>::new(), 0);
        for task in tasks {
            let size = task.file().file_size_in_bytes();
            match groups.last_mut() {
                Some(group) if bytes < share && bytes + size <= policy.max_group_size => {
                    group.push(task)
                }
                _ => {
                    groups.push(vec![task]);
                    bytes = 0;
                }
            }
            bytes += size;
        }
        groups
    }

    /// Rewrites some groups in one snapshot. Returns how many data files it adds, and delete files it removes.
    async fn replace(self: &Arc<Self>, groups: &[Vec<FileScanTask>]) -> Result<(usize, u64)> {
        let (destination, added) = self.write_groups(groups).await?;
        let (removed, added) =
            (groups.iter().flatten().map(|task| task.file().clone()), added.concat());
        let count = added.len();
        let committed =
            self.branch.apply(self.change(&self.branch, removed, added), &destination).await?;
        Ok((count, Self::removed_deletes(&self.branch, &committed)))
    }

    /// Gives the new files of each group.
    pub(super) async fn write_groups(
        self: &Arc<Self>,
        groups: &[Vec<FileScanTask>],
    ) -> Result<(Destination, Vec<Vec<DataFile>>)> {
        let mut destination = Destination::new(&self.branch.table)?.moving_rows();
        destination.options.spec_id = Some(self.spec_id);
        destination.sharers = self.policy.at_once(groups);
        let spawn = |(at, group): (usize, Vec<_>)| {
            SpawnedTask::spawn(
                Arc::clone(self)
                    .write(destination.clone(), group)
                    .map_ok(move |files| (at, files))
                    .boxed(),
            )
        };
        let jobs = futures::stream::iter(groups.to_vec())
            .enumerate()
            .map(spawn)
            .buffer_unordered(destination.sharers);
        let added = counted("file groups rewritten", jobs)
            .map(|job| job.map_err(|cause| DataFusionError::ExecutionJoin(cause.into()))?)
            .try_collect::<BTreeMap<_, _>>()
            .boxed();
        let added = destination.new_files.discard_on_error(added.await).await?;
        Ok((destination, added.into_values().collect()))
    }

    /// The change to `branch`, which may be a later version than the one that was read.
    pub(super) fn change(
        &self,
        branch: &Branch,
        removed: impl IntoIterator<Item = DataFile>,
        added: impl IntoIterator<Item = DataFile>,
    ) -> SnapshotChange {
        let change = branch
            .change(Operation::Replace)
            .remove_files(removed)
            .add_files(added)
            .drop_dangling_deletes();
        let table = self.branch.table.metadata();
        match table.current_snapshot() {
            Some(read)
                if self.keeps_sequence_number && table.format_version() > FormatVersion::V1 =>
            {
                change.with_data_sequence_number(read.sequence_number())
            }
            _ => change,
        }
    }

    /// How many delete files a commit to `branch` has removed.
    pub(super) fn removed_deletes(branch: &Branch, committed: &Table) -> u64 {
        let new = committed
            .metadata()
            .current_snapshot()
            .filter(|new| branch.table.metadata().snapshot(new.id()).is_none());
        new.and_then(|new| new.summary_count("removed-delete-files")).unwrap_or(0)
    }

    async fn write(
        self: Arc<Self>,
        mut destination: Destination,
        tasks: Vec<FileScanTask>,
    ) -> Result<Vec<DataFile>> {
        // One file a little over the target is better than one at it and a small one, which would be rewritten again.
        let (bytes, policy) = (tasks.bytes(), &self.policy);
        let even = bytes / (bytes / policy.target_size).max(1);
        let size = if even <= policy.max_size {
            (even + even / 16).clamp(policy.target_size, policy.max_size)
        } else {
            policy.target_size
        };
        destination.options.target_file_size = Some(usize::try_from(size).unwrap_or(usize::MAX));
        destination.options.order = self.strategy.order(&self.state, &self.branch, &tasks).await?;

        let columns = destination.columns().into_iter().map(ident).collect_vec();
        let rows =
            scan_files(&self.branch, tasks, destination.lineage())?.project(columns)?.build()?;
        let plan = self.state.create_physical_plan(&rows).await?;
        let written = destination.write(&self.state, plan, Input::Rows, Vec::new()).await?;
        destination.finish(&self.state.task_ctx(), written).await
    }
}
