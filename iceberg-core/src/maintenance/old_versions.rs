//! The metadata files that have left a table's log. Each lists every snapshot, so together they grow with the square of the commits.

use std::collections::HashMap;

use crate::clock::now_ms;
use crate::commit::keys;
use crate::ownership::{DeletableRoots, check_collectable, check_unshared};
use crate::storage::{FileInfo, canonical};
use crate::table::{FileName, metadata_files, read_version};
use crate::{Result, Table};

/// A name such as `v7` is free once its file is deleted, and a writer that is far behind could commit it again.
const MIN_SEQUENTIAL_AGE_MS: i64 = 86_400_000;

/// The files in a table's metadata folder that its log does not name, by their canonical locations.
pub(crate) struct UnloggedVersions(HashMap<String, FileInfo>);

impl UnloggedVersions {
    pub(crate) async fn list(table: &Table) -> Result<Self> {
        let (storage, folder) = (table.storage(), table.metadata_folder());
        let files = storage.or_unlisted(metadata_files(storage, &folder).await)?;
        let mut files: HashMap<_, _> =
            files.into_iter().map(|file| (canonical(&file.location), file)).collect();
        let logged = table.metadata().metadata_log.iter().map(|entry| entry.metadata_file.as_str());
        for file in logged.chain(table.metadata_file()) {
            files.remove(&canonical(file));
        }
        Ok(Self(files))
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    /// Those that older logs lead to, and that may go. Another table's file, or an uncommitted one, is in no such log.
    pub(crate) async fn removable(mut self, table: &Table) -> Result<Vec<FileInfo>> {
        let (metadata, storage) = (table.metadata(), table.storage());
        let mut found = Vec::new();
        let mut oldest = metadata.metadata_log.first().map(|entry| entry.metadata_file.clone());
        while let Some(file) = oldest.filter(|_| !self.0.is_empty()) {
            let version = read_version(storage, &file).await?;
            let Some(version) = version.filter(|it| it.is_version_of(metadata)) else { break };
            let (before, log) = (found.len(), version.metadata_log.iter());
            found.extend(log.filter_map(|entry| self.0.remove(&canonical(&entry.metadata_file))));
            oldest = found.get(before).map(|file: &FileInfo| file.location.clone());
        }
        let (roots, cutoff) =
            (DeletableRoots::of_metadata(table), now_ms() - MIN_SEQUENTIAL_AGE_MS);
        found.retain(|FileInfo { location, modified_ms, .. }| {
            let is_sequential = matches!(FileName::of(location), Some(FileName::Sequential(_)));
            roots.holds(location)
                && storage.may_delete(location)
                && (!is_sequential || *modified_ms < cutoff)
        });
        Ok(found)
    }
}

/// Whether the table says that it wants them.
pub(crate) fn keeps_old_versions(table: &Table) -> Result<bool> {
    Ok(table.metadata().property(keys::DELETE_AFTER_COMMIT)? == Some(false))
}

/// Deletes the earlier versions of a table's metadata that have left its log, and returns them. No snapshot is lost.
pub async fn remove_old_metadata(table: &Table) -> Result<Vec<FileInfo>> {
    const ACTION: &str = "remove old metadata";
    check_collectable(table, ACTION)?;
    check_unshared(table, &table.name(), ACTION).await?;
    let files = UnloggedVersions::list(table).await?.removable(table).await?;
    table.storage().delete_all(files.iter().map(|file| file.location.clone()).collect()).await?;
    Ok(files)
}
