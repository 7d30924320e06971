//! `health`: what slows a table down or wastes its storage, and the call that fixes it.

use std::collections::HashMap;
use std::sync::Arc;

use futures::TryStreamExt;
use itertools::Itertools;

use super::columns::{Column, booleans, longs, strings};
use super::{Span, Subject};
use crate::maintenance::{UnloggedVersions, count_expirable, keeps_old_versions};
use crate::manifest::{FileContent, ManifestFile, Metrics};
use crate::materialized_view::Bookmarks;
use crate::scan::Version;
use crate::transaction::Attempt;
use crate::write::target_file_size;
use crate::{Result, Table};

/// Compaction's own defaults: a file is small below three quarters of the target, and five make a rewrite.
const SMALL_PERCENT: u64 = 75;
const MIN_SMALL_FILES: u64 = 5;
/// Deletes matter once they cover this share of the rows, or fill this many files for each data file.
const DELETED_PERCENT: u64 = 10;
const DELETE_FILES_PER_DATA_FILE: u64 = 2;
/// Fewer spare manifests than this cost a scan next to nothing.
const SPARE_MANIFESTS: u64 = 20;
/// Finding old metadata files takes reading one, so it waits until this many can go.
const OLD_METADATA_FILES: usize = 50;

/// One row of `health`.
pub struct Check {
    /// What was looked at.
    pub topic: &'static str,
    /// Whether the remedy is worth its cost.
    pub needs_attention: bool,
    /// How many there are of what the topic names.
    pub count: u64,
    /// The same in words.
    pub detail: String,
    /// What would help.
    pub remedy: Remedy,
}

/// What mends a table.
pub enum Remedy {
    /// Rewriting data files.
    Compact {
        /// Whether each file that has deletes is among them.
        applies_deletes: bool,
    },
    /// Packing manifests.
    RewriteManifests,
    /// Expiry by the table's retention.
    Expire,
    /// Removing the metadata files that have left the log.
    RemoveMetadata,
}

pub(super) fn columns() -> Vec<Column<Check>> {
    vec![
        ("topic", |rows, _| strings(rows, |check| Some(check.topic))),
        ("needs_attention", |rows, _| booleans(rows, |check| Some(check.needs_attention))),
        ("count", |rows, _| longs(rows, |check| Some(check.count))),
        ("detail", |rows, _| strings(rows, |check| Some(&check.detail))),
        ("remedy", |rows, subject| strings(rows, |check| check.remedy.call(&subject.table))),
    ]
}

/// The health of a table's current version. Unless `bookmarks` are known, they are looked for if need be.
pub async fn diagnose(table: &Table, bookmarks: Option<&Bookmarks>) -> Result<Vec<Check>> {
    checks(Arc::new(Subject::new(table, &Version::Current)?), bookmarks.cloned()).await
}

pub(super) async fn checks(
    subject: Arc<Subject>,
    bookmarks: Option<Bookmarks>,
) -> Result<Vec<Check>> {
    let table = &subject.table;
    let files = Files::count(&subject).await?;
    let listed = subject.manifests(Span::One).try_concat().await?;
    let listed = listed.into_iter().map(|(_, manifest)| manifest).collect_vec();
    let mut checks = vec![
        small_files(&files),
        deletes(&files),
        manifests(table, &listed)?,
        snapshots(table, bookmarks.as_ref()).await?,
    ];
    checks.extend(old_metadata(table).await?);
    Ok(checks)
}

#[derive(Default)]
struct Files {
    small_below: u64,
    data: u64,
    rows: u64,
    small: u64,
    /// Small files in partitions that have enough of them to compact.
    crowded: u64,
    deletes: u64,
    deleted_rows: u64,
}

impl Files {
    async fn count(subject: &Subject) -> Result<Self> {
        let target = target_file_size(subject.table.metadata())? as u64;
        let mut files =
            Self { small_below: target.saturating_mul(SMALL_PERCENT) / 100, ..Self::default() };
        let mut small = HashMap::<_, u64>::new();
        let mut manifests = subject.entries(Span::One, None, true, Metrics::NONE);
        while let Some(entries) = manifests.try_next().await? {
            for file in entries.into_iter().map(|entry| entry.file) {
                if file.content != FileContent::Data {
                    files.deletes += 1;
                    files.deleted_rows = files.deleted_rows.saturating_add(file.record_count);
                    continue;
                }
                files.data += 1;
                files.rows = files.rows.saturating_add(file.record_count);
                if file.file_size_in_bytes < files.small_below {
                    *small.entry((file.spec_id, file.partition)).or_default() += 1;
                }
            }
        }
        files.small = small.values().sum();
        files.crowded = small.into_values().filter(|&count| count >= MIN_SMALL_FILES).sum();
        Ok(files)
    }
}

fn small_files(files: &Files) -> Check {
    let Files { small, data, small_below, crowded, .. } = *files;
    Check {
        topic: "small files",
        needs_attention: crowded > 0,
        count: small,
        detail: format!(
            "{small} of {data} data files are under {small_below} bytes; {crowded} are worth merging"
        ),
        remedy: Remedy::Compact { applies_deletes: false },
    }
}

fn deletes(files: &Files) -> Check {
    let Files { deletes, deleted_rows, data, rows, .. } = *files;
    let are_many = deleted_rows.saturating_mul(100) >= rows.saturating_mul(DELETED_PERCENT)
        || deletes >= data * DELETE_FILES_PER_DATA_FILE;
    Check {
        topic: "deletes",
        needs_attention: deletes > 0 && are_many,
        count: deletes,
        detail: format!(
            "{deletes} delete files hold {deleted_rows} deletes against {rows} stored rows"
        ),
        remedy: Remedy::Compact { applies_deletes: true },
    }
}

fn manifests(table: &Table, manifests: &[ManifestFile]) -> Result<Check> {
    let target = Attempt::manifest_target_bytes(table.metadata())?.max(1);
    let groups =
        manifests.iter().into_group_map_by(|manifest| (manifest.content, manifest.spec_id));
    let needed = groups.values().map(|group| {
        let bytes = group.iter().map(|manifest| manifest.length).fold(0, u64::saturating_add);
        bytes.div_ceil(target).clamp(1, group.len() as u64)
    });
    let (count, needed) = (manifests.len() as u64, needed.sum::<u64>());
    Ok(Check {
        topic: "manifests",
        needs_attention: count - needed >= SPARE_MANIFESTS,
        count,
        detail: format!("{count} manifests list what {needed} could"),
        remedy: Remedy::RewriteManifests,
    })
}

async fn snapshots(table: &Table, bookmarks: Option<&Bookmarks>) -> Result<Check> {
    let (count, (expirable, kept)) =
        (table.metadata().snapshots().len(), count_expirable(table, bookmarks).await?);
    let kept = if kept > 0 {
        format!(", and {kept} more are kept for materialized views")
    } else {
        String::new()
    };
    Ok(Check {
        topic: "snapshots",
        needs_attention: expirable > 0,
        count: count as u64,
        detail: format!("{expirable} of {count} snapshots are past the table's retention{kept}"),
        remedy: Remedy::Expire,
    })
}

/// `None` until a version has left the table's log.
async fn old_metadata(table: &Table) -> Result<Option<Check>> {
    if table.metadata().metadata_log.len() < table.metadata().logged_versions()? {
        return Ok(None);
    }
    let unlogged = UnloggedVersions::list(table).await?;
    let count = unlogged.len();
    let needs_attention = count >= OLD_METADATA_FILES
        && !keeps_old_versions(table)?
        && unlogged.removable(table).await?.len() >= OLD_METADATA_FILES;
    Ok((count > 0).then(|| Check {
        topic: "metadata files",
        needs_attention,
        count: count as u64,
        detail: format!("{count} metadata files are not in the table's log"),
        remedy: Remedy::RemoveMetadata,
    }))
}

impl Remedy {
    /// The name of the procedure.
    pub fn procedure(&self) -> &'static str {
        match self {
            Self::Compact { .. } => "rewrite_data_files",
            Self::RewriteManifests => "rewrite_manifests",
            Self::Expire => "expire_snapshots",
            Self::RemoveMetadata => "remove_old_metadata",
        }
    }

    /// A statement that can be run as it is, whatever the names hold. `None` for a table outside any catalog.
    pub fn call(&self, table: &Table) -> Option<String> {
        let quoted = |name: &str| {
            let is_plain = name.starts_with(|first: char| first.is_ascii_alphabetic())
                && name
                    .chars()
                    .all(|character| character.is_ascii_alphanumeric() || character == '_');
            if is_plain { name.to_owned() } else { format!("\"{}\"", name.replace('"', "\"\"")) }
        };
        let (catalog, ident) = (quoted(table.catalog()?.name()), table.ident()?);
        let levels = ident.namespace().levels().iter().map(String::as_str).chain([ident.name()]);
        let name = levels.map(quoted).join(".").replace('\'', "''");
        let more = match self {
            Self::Compact { applies_deletes: true } => {
                ", options => map('delete-file-threshold', '1', 'remove-dangling-deletes', 'true')"
            }
            _ => "",
        };
        Some(format!("CALL {catalog}.system.{}(table => '{name}'{more})", self.procedure()))
    }
}
