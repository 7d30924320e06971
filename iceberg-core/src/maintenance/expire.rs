//! Expiring snapshots, and deleting the files that only they reached.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};

use super::retention::Retention;
use super::unlisted_metadata::UnlistedMetadata;
use crate::commit::Draft;
use crate::manifest::FileContent;
use crate::materialized_view::Bookmarks;
use crate::ownership::reach::{self, IfMissing};
use crate::ownership::{DeletableRoots, check_collectable};
use crate::spec::{Snapshot, TableMetadata};
use crate::storage::canonical;
use crate::table::metadata_files;
use crate::transaction::Transaction;
use crate::{Error, Result, Table};

/// Commits through another catalog show among this many of the newest metadata files.
const SURVEYED_VERSIONS: usize = 16;

/// What [`expire_snapshots`] expires. A branch's own retention settings come first, and the table's properties last.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ExpireOptions {
    /// Expires snapshots made before this time, in milliseconds from 1970. By default, five days ago.
    pub older_than_ms: Option<i64>,
    /// Keeps this many snapshots of each branch, however old. By default, one.
    pub retain_last: Option<usize>,
    /// Also expires these snapshots, however young.
    pub snapshot_ids: Vec<i64>,
    /// Also removes the schemas and partition specs that no remaining snapshot needs.
    pub clean_expired_metadata: bool,
    /// Also deletes unreachable files that were imported, or lie outside the table's folders.
    pub include_external_files: bool,
    /// Only reports what would be deleted.
    pub dry_run: bool,
}

/// What [`expire_snapshots`] removed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Expired {
    /// Snapshots.
    pub snapshots: u64,
    /// Data files.
    pub data_files: u64,
    /// Position delete files, and files of deletion vectors.
    pub position_delete_files: u64,
    /// Equality delete files.
    pub equality_delete_files: u64,
    /// Manifests.
    pub manifests: u64,
    /// Manifest lists.
    pub manifest_lists: u64,
    /// Files of table or partition statistics.
    pub statistics_files: u64,
    /// The size of all those files.
    pub bytes: u64,
}

struct Unreachable {
    location: String,
    bytes: u64,
    counter: fn(&mut Expired) -> &mut u64,
}

/// Unreachable files by their canonical location, as one file may be recorded in several spellings.
#[derive(Default)]
struct Garbage(HashMap<String, Unreachable>);

impl Garbage {
    fn add(&mut self, location: &str, bytes: u64, counter: fn(&mut Expired) -> &mut u64) {
        self.0.insert(
            canonical(location),
            Unreachable { location: location.to_owned(), bytes, counter },
        );
    }

    fn spare(&mut self, location: &str) {
        self.0.remove(&canonical(location));
    }
}

/// Removes the branches, tags and snapshots that retention lets go, then deletes the files that no snapshot reaches any more.
///
/// The snapshots that materialized views in the table's catalog need for their next refresh stay.
pub async fn expire_snapshots(table: &Table, options: ExpireOptions) -> Result<Expired> {
    expire_sparing(table, options, None).await
}

/// The same, with those snapshots if they are known.
#[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
pub(crate) async fn expire_sparing(
    table: &Table,
    options: ExpireOptions,
    bookmarks: Option<&Bookmarks>,
) -> Result<Expired> {
    check_collectable(table, "expire snapshots")?;
    if options.retain_last == Some(0) {
        return Err(Error::invalid("retain_last must be at least 1"));
    }
    let versions = metadata_files(table.storage(), &table.metadata_folder()).await;
    let mut versions = table.storage().or_unlisted(versions)?;
    versions.sort_by_key(|file| Reverse(file.modified_ms));
    versions.truncate(SURVEYED_VERSIONS);
    UnlistedMetadata::read(table, &versions, "expire snapshots").await?;

    let retention = Retention::new(table, options.clone(), bookmarks).await?;
    let (before, after) = if options.dry_run {
        let mut draft = Draft::new(TableMetadata::clone(table.metadata()));
        retention.apply(table, &mut draft).await?;
        (table.clone(), table.with_metadata(draft.into_metadata()))
    } else {
        let mut transaction = Transaction::new(table);
        transaction.push(retention);
        transaction.commit_with_base().await?
    };
    match collect(&before, after, &options).await {
        Err(error) if !options.dry_run => {
            Err(Error::after(format!("the snapshots of {} are expired", table.name()))(error))
        }
        report => report,
    }
}

/// Deletes the files that only the snapshots in `before` reached.
async fn collect(before: &Table, mut after: Table, options: &ExpireOptions) -> Result<Expired> {
    let is_gone = |snapshot: &&Arc<Snapshot>| after.metadata().snapshot(snapshot.id).is_none();
    let expired: Vec<_> = before.metadata().snapshots().iter().filter(is_gone).cloned().collect();
    if expired.is_empty() {
        return Ok(Expired::default());
    }
    let garbage = loop {
        match unreachable(before, &expired, &after).await {
            // Another expiry may have taken one of the remaining snapshots.
            Err(error) if error.is_missing_file() && !options.dry_run => {
                let latest = after.refresh().await?;
                if latest.metadata() == after.metadata()
                    || latest.metadata().uuid != after.metadata().uuid
                {
                    return Err(error);
                }
                after = latest;
            }
            found => break found?,
        }
    };

    let mut locations: Vec<_> = garbage.0.values().map(|file| file.location.clone()).collect();
    locations.retain(|file| after.storage().may_delete(file));
    if !options.include_external_files {
        locations = DeletableRoots::of(&after).await?.split(&after, locations).await?.0;
    }
    let mut report = Expired { snapshots: expired.len() as u64, ..Expired::default() };
    let deleted: HashSet<_> = locations.iter().collect();
    for file in garbage.0.values().filter(|file| deleted.contains(&file.location)) {
        *(file.counter)(&mut report) += 1;
        report.bytes = report.bytes.saturating_add(file.bytes);
    }
    if !options.dry_run {
        after.storage().delete_all(locations).await?;
    }
    Ok(report)
}

/// Every remaining snapshot counts, on a branch or not: a walk of `main` would miss rollbacks and cherry-picks.
async fn unreachable(before: &Table, expired: &[Arc<Snapshot>], after: &Table) -> Result<Garbage> {
    let kept_manifests =
        reach::manifests(after, after.metadata().snapshots(), IfMissing::Fail).await?;
    let mut manifests = reach::manifests(before, expired, IfMissing::Skip).await?;
    manifests.retain(|path, _| !kept_manifests.contains_key(path));

    let mut files = HashMap::new();
    reach::for_each_file(before, &manifests, IfMissing::Skip, |file| {
        files.insert(file.path, (file.content, file.file_size_in_bytes));
    })
    .await?;
    let mut garbage = Garbage::default();
    for (path, (content, bytes)) in &files {
        match content {
            FileContent::Data => garbage.add(path, *bytes, |report| &mut report.data_files),
            FileContent::PositionDeletes => {
                garbage.add(path, *bytes, |report| &mut report.position_delete_files)
            }
            FileContent::EqualityDeletes => {
                garbage.add(path, *bytes, |report| &mut report.equality_delete_files)
            }
        }
    }
    if !files.is_empty() {
        reach::for_each_file(after, &kept_manifests, IfMissing::Fail, |file| {
            garbage.spare(&file.path)
        })
        .await?;
    }

    for manifest in manifests.values() {
        garbage.add(&manifest.path, manifest.length, |report| &mut report.manifests);
    }
    let lists = expired.iter().filter_map(|snapshot| snapshot.manifest_list());
    let heads: Vec<_> = lists
        .map(|list| async move { IfMissing::Skip.handle(before.storage().head(list).await) })
        .collect();
    let lists: Vec<_> =
        stream::iter(heads).buffer_unordered(Table::MANIFEST_CONCURRENCY).try_collect().await?;
    for list in lists.iter().flatten() {
        garbage.add(&list.location, list.size, |report| &mut report.manifest_lists);
    }
    let is_expired = |id| after.metadata().snapshot(id).is_none();
    for (_, path, bytes) in reach::statistics(before.metadata()).filter(|(id, ..)| is_expired(*id))
    {
        garbage.add(path, bytes, |report| &mut report.statistics_files);
    }

    let kept_lists =
        after.metadata().snapshots().iter().filter_map(|snapshot| snapshot.manifest_list());
    let kept_statistics = reach::statistics(after.metadata()).map(|(_, path, _)| path);
    kept_manifests
        .keys()
        .map(String::as_str)
        .chain(kept_lists)
        .chain(kept_statistics)
        .for_each(|path| garbage.spare(path));
    Ok(garbage)
}
