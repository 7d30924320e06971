//! Checks a change against the commits that others made since it read the table.

use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::SnapshotChange;
use crate::expr::Rows;
use crate::manifest::{
    DataFile, EntryStatus, FileContent, ManifestContent, ManifestEntry, Metrics,
};
use crate::scan::DeleteIndex;
use crate::spec::{Operation, Snapshot, TableMetadata};
use crate::{Error, Result, Table};

/// That the files themselves are still in the table is checked where they are removed.
pub(super) async fn check_commits_since_read(
    table: &Table,
    change: &SnapshotChange,
    head: Option<&Snapshot>,
) -> Result<()> {
    let Some(read) = change.read_at else {
        return Ok(());
    };
    let metadata = table.metadata();
    let guarded = change
        .removed
        .iter()
        .chain(&change.targets)
        .filter(|file| file.content == FileContent::Data);
    let guarded: Vec<_> = guarded.map(|file| as_oldest_entry(file.clone())).collect();
    // A `replace` moves rows and deletes between files, but adds none.
    for snapshot in commits_since(metadata, read, head)? {
        if snapshot.operation() == Some(Operation::Replace) {
            continue;
        }
        let conflict = |what: String| {
            let operation = snapshot.operation().map_or("commit", Operation::as_str);
            Err(Error::Conflict(format!(
                "a concurrent {operation} (snapshot {}) {what}",
                snapshot.id
            )))
        };
        if let Some(filter) = &change.unless_added {
            for entry in
                added_by(table, snapshot, ManifestContent::Data, &Metrics::Of(filter.field_ids()))
                    .await?
            {
                if filter.rows_in_file(&entry.file, metadata.spec_by_id(entry.file.spec_id)?)
                    != Rows::None
                {
                    return conflict(format!(
                        "added {}, which may hold matching rows",
                        entry.file.path
                    ));
                }
            }
        }
        if !guarded.is_empty() {
            let mut deletes =
                added_by(table, snapshot, ManifestContent::Deletes, &Metrics::All).await?;
            if change.data_sequence_number.is_some() {
                if let Some(path) = scoped_differently(metadata, change, &deletes) {
                    return conflict(format!(
                        "added equality deletes, {path}, that depend on the partition spec of the files being rewritten"
                    ));
                }
                deletes.retain(|delete| delete.file.content != FileContent::EqualityDeletes);
            }
            let index = DeleteIndex::new(metadata, deletes)?;
            for data in &guarded {
                if !index.deletes_for(data)?.is_empty() {
                    return conflict(format!("deleted rows of {}", data.file.path));
                }
            }
        }
    }
    Ok(())
}

pub(super) fn commits_since<'a>(
    table: &'a TableMetadata,
    read: Option<i64>,
    head: Option<&Snapshot>,
) -> Result<Vec<&'a Snapshot>> {
    let Some(head) = head.filter(|head| Some(head.id) != read) else {
        return if head.is_none() && read.is_some() { Err(lost_history()) } else { Ok(Vec::new()) };
    };
    let commits: Vec<&Snapshot> = table
        .ancestors(head.id)
        .map(AsRef::as_ref)
        .take_while_inclusive(|snapshot: &&Snapshot| snapshot.parent_id != read)
        .collect();
    if commits.last().is_some_and(|oldest| oldest.parent_id == read) {
        Ok(commits)
    } else {
        Err(lost_history())
    }
}

fn lost_history() -> Error {
    Error::Conflict("since the table was read, it has been rolled back or replaced, or later snapshots have expired".into())
}

/// The entries of the files that a snapshot added.
pub(super) async fn added_by(
    table: &Table,
    snapshot: &Snapshot,
    content: ManifestContent,
    metrics: &Metrics,
) -> Result<Vec<ManifestEntry>> {
    let mut entries = changed_by(table, snapshot, content, metrics).await?;
    entries.retain(|entry| entry.status == EntryStatus::Added);
    Ok(entries)
}

/// The entries of the files that a snapshot added or removed.
pub(super) async fn changed_by(
    table: &Table,
    snapshot: &Snapshot,
    content: ManifestContent,
    metrics: &Metrics,
) -> Result<Vec<ManifestEntry>> {
    let mut manifests = table.manifests(snapshot).await?.to_vec();
    // Format version 1 may not say which snapshot wrote a manifest.
    manifests.retain(|manifest| {
        manifest.content == content && [snapshot.id, 0].contains(&manifest.added_snapshot_id)
    });
    let reads = stream::iter(manifests)
        .map(|manifest| async move { table.entries(&manifest, metrics.clone()).await });
    let mut entries: Vec<ManifestEntry> =
        reads.buffered(Table::MANIFEST_CONCURRENCY).try_concat().await?;
    entries
        .retain(|entry| entry.snapshot_id == snapshot.id && entry.status != EntryStatus::Existing);
    Ok(entries)
}

/// An equality delete reaches only files of its own spec, so moving rows between specs changes which rows it deletes.
fn scoped_differently<'a>(
    table: &TableMetadata,
    change: &SnapshotChange,
    deletes: &'a [ManifestEntry],
) -> Option<&'a str> {
    let data =
        change.added.iter().chain(&change.removed).filter(|file| file.content == FileContent::Data);
    let is_global =
        |file: &DataFile| table.spec_by_id(file.spec_id).is_ok_and(|spec| spec.is_unpartitioned());
    if data.map(|file| file.spec_id).all_equal() {
        return None;
    }
    let mut files = deletes.iter().map(|delete| &delete.file);
    files
        .find(|file| file.content == FileContent::EqualityDeletes && !is_global(file))
        .map(DataFile::path)
}

fn as_oldest_entry(file: DataFile) -> ManifestEntry {
    ManifestEntry {
        status: EntryStatus::Existing,
        snapshot_id: 0,
        sequence_number: 0,
        file_sequence_number: None,
        file,
    }
}
