//! Rewrites position deletes: merges them, drops those of files that are gone, and makes vectors of them in version 3.

use std::collections::{BTreeMap, HashMap, HashSet};

use datafusion::error::Result;
use datafusion::execution::SessionState;
use iceberg_core::Table;
use iceberg_core::expr::{Predicate, Rows};
use iceberg_core::manifest::{DataFile, FileContent, ManifestContent, Metrics};
use iceberg_core::scan::FileScanTask;
use iceberg_core::spec::{FormatVersion, Operation, Partition};
use iceberg_core::write::{self, Granularity};

use super::Options;
use super::groups::{Group, Policy};
use crate::commands::dml::{deleted_positions, is_file_scoped};
use crate::error::external;
use crate::provider::pinned::PinnedTables;
use crate::provider::write::{Branch, Destination};

/// What a rewrite did.
#[derive(Default)]
pub(crate) struct Report {
    pub(crate) rewritten_files: usize,
    pub(crate) added_files: usize,
    pub(crate) rewritten_bytes: u64,
    pub(crate) added_bytes: u64,
}

/// Position delete files of one partition, with every data file that they reach.
#[derive(Default)]
struct Deletes {
    files: Vec<DataFile>,
    targets: Vec<FileScanTask>,
}

impl Group for Deletes {
    fn file_count(&self) -> usize {
        self.files.len()
    }

    fn bytes(&self) -> u64 {
        stored_bytes(&self.files)
    }
}

/// Deletion vectors share a file, so each counts for its own part.
fn stored_bytes(files: &[DataFile]) -> u64 {
    files.iter().map(|file| file.content_size_in_bytes().unwrap_or(file.file_size_in_bytes())).sum()
}

fn position_deletes(task: &FileScanTask) -> impl Iterator<Item = &DataFile> {
    task.deletes()
        .iter()
        .map(|entry| entry.file())
        .filter(|file| file.content() == FileContent::PositionDeletes)
}

/// Rewrites the position deletes of `main` in the partitions that may hold rows matching `filter`.
pub(crate) async fn rewrite(
    state: &SessionState,
    table: &Table,
    filter: Predicate,
    mut options: Options,
) -> Result<Report> {
    let policy = Policy::read(
        &mut options,
        write::target_delete_file_size(table.metadata()).map_err(external)?,
    )?;
    options.finish()?;
    let branch = Branch::new(&PinnedTables::of(state).transaction, table, None)?;
    let mut groups = Vec::new();
    for partition in by_partition(&branch, &filter).await?.into_values() {
        groups.extend(worth_rewriting(table, &policy, partition)?);
    }
    policy.sort(&mut groups);
    // The files of a partition may reach the same data files, so a group is rewritten whole or not at all.
    let mut allowed = policy.max_files;
    groups.retain(|group| {
        allowed.checked_sub(group.file_count()).inspect(|left| allowed = *left).is_some()
    });

    let (mut report, mut failures) = (Report::default(), 0);
    for groups in policy.commits(&groups) {
        if let Some(added) =
            policy.tolerate(replace(state, &branch, &policy, groups).await, &mut failures)?
        {
            report.rewritten_files += groups.iter().map(Group::file_count).sum::<usize>();
            report.rewritten_bytes += groups.iter().map(Group::bytes).sum::<u64>();
            report.added_files += added.len();
            report.added_bytes += stored_bytes(&added);
        }
    }
    Ok(report)
}

async fn by_partition(
    branch: &Branch,
    filter: &Predicate,
) -> Result<BTreeMap<(i32, Partition), Deletes>> {
    let (table, mut partitions) = (&branch.table, BTreeMap::<_, Deletes>::new());
    let Some(snapshot) = table.metadata().current_snapshot() else { return Ok(partitions) };
    let place = |file: &DataFile| (file.spec_id(), file.partition().clone());
    let mut tasks = branch.files(Predicate::always()).await?;
    tasks.retain(|task| position_deletes(task).next().is_some());
    // Readers apply a delete file that names its data file even if a writer put it in another partition.
    let targets: HashMap<_, _> =
        tasks.iter().map(|task| (task.file().path(), task.file())).collect();
    let manifests = table.manifests(snapshot).await.map_err(external)?;
    for manifest in
        manifests.iter().filter(|manifest| manifest.content() == ManifestContent::Deletes)
    {
        for entry in table.entries(manifest, Metrics::All).await.map_err(external)? {
            let file = entry.file();
            let spec = table.metadata().spec_by_id(file.spec_id()).map_err(external)?;
            // Such a file has no metrics of the table's columns, so only its partition is tested.
            if entry.is_live()
                && file.content() == FileContent::PositionDeletes
                && filter.rows_in_file(file, spec) != Rows::None
            {
                let target =
                    file.referenced_data_file().and_then(|path| targets.get(path).copied());
                partitions
                    .entry(place(target.unwrap_or(file)))
                    .or_default()
                    .files
                    .push(file.clone());
            }
        }
    }
    for task in tasks {
        if let Some(partition) = partitions.get_mut(&place(task.file())) {
            partition.targets.push(task);
        }
    }
    Ok(partitions)
}

/// The part of a partition's deletes to rewrite, if any.
fn worth_rewriting(
    table: &Table,
    policy: &Policy,
    mut deletes: Deletes,
) -> Result<Option<Deletes>> {
    let wants_vectors = table.metadata().format_version() >= FormatVersion::V3;
    let per_file = Granularity::of(table.metadata()).map_err(external)? == Granularity::File;
    let is_in_form = |file: &DataFile| file.is_deletion_vector() == wants_vectors;

    // A data file's only deletes, in a file of their own, would come out the same.
    let is_compact = |task: &FileScanTask| {
        let mut own = position_deletes(task);
        own.next().is_some_and(|only| is_file_scoped(only) && is_in_form(only))
            && own.next().is_none()
    };
    let kept: Vec<_> = deletes
        .targets
        .extract_if(.., |task| per_file && !policy.rewrite_all && is_compact(task))
        .collect();
    let kept: HashSet<_> = kept.iter().flat_map(position_deletes).map(DataFile::identity).collect();
    deletes.files.retain(|file| !kept.contains(&file.identity()));

    let reaching: HashSet<_> =
        deletes.targets.iter().flat_map(position_deletes).map(DataFile::identity).collect();
    let is_due = |file: &DataFile| !reaching.contains(&file.identity()) || !is_in_form(file);
    let size = |file: &DataFile| stored_bytes(std::slice::from_ref(file));
    let has_wrong_sizes =
        policy.rewrite_all || deletes.files.iter().any(|file| policy.is_wrong_size(size(file)));
    let is_worth_it = deletes.files.iter().any(is_due)
        || (has_wrong_sizes && policy.is_worth_rewriting(&deletes));
    Ok((is_worth_it && !deletes.files.is_empty()).then_some(deletes))
}

async fn replace(
    state: &SessionState,
    branch: &Branch,
    policy: &Policy,
    groups: &[Deletes],
) -> Result<Vec<DataFile>> {
    let (table, destination) = (&branch.table, Destination::for_deletes(&branch.table));
    let targets: Vec<_> = groups.iter().flat_map(|group| group.targets.iter().cloned()).collect();
    let positions = deleted_positions(table, &targets).await?;
    let deletes = targets.iter().map(FileScanTask::file).zip(&positions).collect();
    let size = usize::try_from(policy.target_size).unwrap_or(usize::MAX);
    let added = destination.write_deletes(state, deletes, size).await;
    let added = destination.new_files.discard_on_error(added).await?;

    let read = table.metadata().current_snapshot().map_or(0, |snapshot| snapshot.sequence_number());
    let change = (branch.change(Operation::Replace).with_data_sequence_number(read))
        .remove_files(groups.iter().flat_map(|group| group.files.iter().cloned()))
        .deletes_rows_of(targets.iter().map(|task| task.file().clone()))
        .add_files(added.iter().cloned());
    branch.apply(change, &destination).await?;
    Ok(added)
}
