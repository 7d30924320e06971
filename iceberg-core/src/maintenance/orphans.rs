//! Deleting files in a table's folder that nothing refers to.

use std::collections::{BTreeMap, HashMap};

use futures::TryStreamExt;
use icesql_common::progress::counted;

use super::unlisted_metadata::UnlistedMetadata;
use crate::clock::now_ms;
use crate::ownership::reach::{self, IfMissing};
use crate::ownership::{
    DeletableRoots, check_collectable, is_in_data_layout, is_metadata_name, is_written_for,
};
use crate::storage::{FileInfo, canonical, is_inside, parent};
use crate::table::{hint_location, read_version, swept_data_folders};
use crate::{Error, Result, Table};

const DAY_MS: i64 = 86_400_000;

/// What [`remove_orphan_files`] looks at.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct OrphanOptions {
    /// Only files last written before this time, in milliseconds from 1970. By default, three days ago.
    ///
    /// The files of a write in progress look like orphans, so only a dry run may look at the last 24 hours.
    pub older_than_ms: Option<i64>,
    /// Only this folder, which must lie in the table's location.
    pub location: Option<String>,
    /// Schemes that stand for another. The aliases that storage knows, such as `s3a`, need no entry.
    pub equal_schemes: BTreeMap<String, String>,
    /// Buckets or hosts that stand for another.
    pub equal_authorities: BTreeMap<String, String>,
    /// What to do with a file whose path the table refers to under another scheme or authority.
    pub prefix_mismatch: PrefixMismatch,
    /// Only reports what would be deleted.
    pub dry_run: bool,
}

/// See [`OrphanOptions::prefix_mismatch`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum PrefixMismatch {
    /// Stop, and delete nothing.
    #[default]
    Error,
    /// Keep the file.
    Ignore,
    /// Treat it as an orphan.
    Delete,
}

impl OrphanOptions {
    /// A location's scheme and authority, and its path.
    fn split(&self, location: &str) -> (String, String) {
        let location = canonical(location);
        let (scheme, rest) = location.split_once("://").unwrap_or(("", &location));
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        let scheme = self.equal_schemes.get(scheme).map_or(scheme, String::as_str);
        let authority = self.equal_authorities.get(authority).map_or(authority, String::as_str);
        // Hadoop's file systems drop a doubled slash that the metadata keeps.
        (
            format!("{scheme}://{authority}"),
            path.split('/').filter(|name| !name.is_empty()).collect::<Vec<_>>().join("/"),
        )
    }
}

/// Deletes the old files that writers left in a table's location and that its metadata does not lead to, and returns them by location.
///
/// A file stays unless it has the name and the place that an Iceberg writer gives. A location that holds
/// another table's metadata is refused.
pub async fn remove_orphan_files(table: &Table, options: OrphanOptions) -> Result<Vec<FileInfo>> {
    check_collectable(table, "remove orphan files")?;
    let cutoff = options.older_than_ms.unwrap_or(now_ms() - 3 * DAY_MS);
    if cutoff > now_ms() - DAY_MS && !options.dry_run {
        return Err(Error::invalid(
            "older_than must be at least 24 hours ago, because the files of a write in progress look like orphans",
        ));
    }
    let home = table.metadata().location();
    if !table.storage().may_delete(home) && !options.dry_run {
        return Err(Error::invalid(
            "cannot remove orphan files: s3.delete-enabled is false. Leave them to the catalog, or list them with dry_run",
        ));
    }
    let roots = DeletableRoots::at(home);
    let swept = canonical(options.location.as_deref().unwrap_or(home));
    if !roots.holds(&format!("{swept}/file")) {
        return Err(Error::Invalid(format!(
            "{swept} is outside the table's location, {home}, so it may hold other tables' files"
        )));
    }

    // Listed first, so that whatever was committed while listing is in the version that says what is live.
    let mut listed: Vec<FileInfo> =
        counted("files listed", table.storage().list(home)).try_collect().await?;
    listed.extend(table.storage().unfinished_uploads(home).await?);
    let UnlistedMetadata { latest, foreign, .. } =
        UnlistedMetadata::read(table, &listed, "remove orphan files").await?;
    if let Some(file) = foreign.first() {
        return Err(Error::Invalid(format!(
            "cannot remove orphan files: {home} holds another table's metadata, such as {file}"
        )));
    }
    let mut live: HashMap<String, Vec<String>> = HashMap::new();
    let hints =
        [hint_location(&latest.metadata_folder()), hint_location(&format!("{home}/metadata"))];
    let mut reached = reach::all_files(&latest, IfMissing::Fail).await?;
    reached.extend(reached_as_stored(&latest).await?);
    for location in reached.iter().chain(&hints) {
        let (prefix, path) = options.split(location);
        live.entry(path).or_default().push(prefix);
    }

    let mut unknown = Vec::new();
    for file in listed {
        let (prefix, path) = options.split(&file.location);
        match (
            live.get(&path).filter(|prefixes| !prefixes.contains(&prefix)),
            options.prefix_mismatch,
        ) {
            (None, _) if live.contains_key(&path) => {}
            (None, _) | (Some(_), PrefixMismatch::Delete) => unknown.push(file),
            (Some(_), PrefixMismatch::Ignore) => {}
            (Some(prefixes), PrefixMismatch::Error) => {
                return Err(Error::Invalid(format!(
                    "cannot tell whether {} is an orphan: the table refers to its path under {}; \
                     say which are the same with equal_schemes or equal_authorities, or set prefix_mismatch_mode",
                    file.location,
                    prefixes.join(", ")
                )));
            }
        }
    }

    let is_swept = |file: &str| {
        roots.holds(file) && (options.location.is_none() || is_inside(&canonical(file), &swept))
    };
    unknown.retain(|file| file.modified_ms < cutoff && is_swept(&file.location));
    let mut unknown = left_by_writers(&latest, unknown).await?;
    unknown.sort_by(|left, right| left.location.cmp(&right.location));
    if !options.dry_run {
        table
            .storage()
            .delete_all(unknown.iter().map(|file| file.location.clone()).collect())
            .await?;
    }
    Ok(unknown)
}

/// What the metadata file leads to, where a server shows less than it holds. Glue leaves out the log and statistics.
async fn reached_as_stored(table: &Table) -> Result<Vec<String>> {
    let Some(file) = table.metadata_file().filter(|file| !file.is_empty()) else {
        return Ok(Vec::new());
    };
    match read_version(table.storage(), file).await? {
        Some(stored) if stored != **table.metadata() => {
            reach::referenced_files(&table.with_metadata(stored)).await
        }
        _ => Ok(Vec::new()),
    }
}

/// Keeps the files that have the name and the place that a writer of this table would have given them.
async fn left_by_writers(table: &Table, files: Vec<FileInfo>) -> Result<Vec<FileInfo>> {
    let metadata = table.metadata();
    let data_folders: Vec<_> =
        swept_data_folders(metadata).iter().map(|at| canonical(at)).collect();
    let usual = format!("{}/metadata", metadata.location().trim_end_matches('/'));
    let metadata_folders = [canonical(&usual), canonical(&table.metadata_folder())];
    let mut left = Vec::new();
    for file in files {
        let real = canonical(&file.location);
        let is_metadata = metadata_folders.iter().any(|folder| folder == parent(&real))
            && is_metadata_name(&file.location);
        if is_metadata
            || (data_folders.iter().any(|folder| is_in_data_layout(&real, folder))
                && is_written_for(table.storage(), &file.location, Some(metadata.uuid)).await?)
        {
            left.push(file);
        }
    }
    Ok(left)
}
