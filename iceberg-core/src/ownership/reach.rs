//! The files that snapshots reach.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use icesql_common::progress::counted;

use crate::manifest::{DataFile, ManifestFile, Metrics, live_entries};
use crate::spec::{Snapshot, TableMetadata};
use crate::{Result, Table};

/// What to do about a manifest or manifest list that is not there.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum IfMissing {
    /// For files that are to be kept: what it listed is unknown, so nothing is safe to delete.
    Fail,
    /// For files that are to be deleted: somebody has begun already.
    Skip,
}

impl IfMissing {
    pub(crate) fn handle<T>(self, read: Result<T>) -> Result<Option<T>> {
        match read {
            Err(error) if self == Self::Skip && error.is_missing_file() => Ok(None),
            read => read.map(Some),
        }
    }
}

/// The distinct manifests of some snapshots, by path.
pub(crate) async fn manifests(
    table: &Table,
    snapshots: &[Arc<Snapshot>],
    if_missing: IfMissing,
) -> Result<HashMap<String, ManifestFile>> {
    let reads: Vec<_> = snapshots
        .iter()
        .map(|snapshot| async move { if_missing.handle(table.manifests(snapshot).await) })
        .collect();
    let lists = stream::iter(reads).buffer_unordered(Table::MANIFEST_CONCURRENCY);
    let mut lists = counted("manifest lists read", lists);
    let mut all = HashMap::new();
    while let Some(list) = lists.try_next().await? {
        for manifest in list.as_deref().unwrap_or_default() {
            if !all.contains_key(&manifest.path) {
                all.insert(manifest.path.clone(), manifest.clone());
            }
        }
    }
    Ok(all)
}

/// Visits the live files of each manifest.
pub(crate) async fn for_each_file(
    table: &Table,
    manifests: &HashMap<String, ManifestFile>,
    if_missing: IfMissing,
    mut visit: impl FnMut(DataFile) + Send,
) -> Result<()> {
    let read = |manifest| async move {
        if_missing.handle(live_entries(table, manifest, Metrics::NONE).await)
    };
    let reads: Vec<_> = manifests.values().map(read).collect();
    let reads = stream::iter(reads).buffer_unordered(Table::MANIFEST_CONCURRENCY);
    let mut reads = counted("manifests read", reads);
    while let Some(entries) = reads.try_next().await? {
        entries.into_iter().flatten().for_each(|entry| visit(entry.file));
    }
    Ok(())
}

/// The statistics files of every kind, each with its snapshot and size.
pub(crate) fn statistics(table: &TableMetadata) -> impl Iterator<Item = (i64, &str, u64)> {
    let of_tables = table
        .statistics
        .iter()
        .map(|file| (file.snapshot_id, file.statistics_path.as_str(), file.file_size_in_bytes));
    of_tables.chain(
        table
            .partition_statistics
            .iter()
            .map(|file| (file.snapshot_id, file.statistics_path.as_str(), file.file_size_in_bytes)),
    )
}

/// Every file that the table's metadata leads to. One may be listed more than once.
pub(crate) async fn all_files(table: &Table, if_missing: IfMissing) -> Result<Vec<String>> {
    let metadata = table.metadata();
    let manifests = manifests(table, metadata.snapshots(), if_missing).await?;
    let mut files = HashSet::new();
    for_each_file(table, &manifests, if_missing, |file| files.extend([file.path])).await?;

    let lists = metadata.snapshots().iter().filter_map(|snapshot| snapshot.manifest_list());
    let versions = metadata
        .metadata_log
        .iter()
        .map(|entry| entry.metadata_file.as_str())
        .chain(table.metadata_file());
    let others = lists
        .chain(versions)
        .chain(statistics(metadata).map(|(_, path, _)| path))
        .map(str::to_owned);
    Ok(files.into_iter().chain(manifests.into_keys()).chain(others).collect())
}

/// Every file that can still be found through the table's metadata.
pub(crate) async fn referenced_files(table: &Table) -> Result<Vec<String>> {
    all_files(table, IfMissing::Skip).await
}
