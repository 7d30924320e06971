//! `health`: what slows a table down or wastes its storage, and the call that fixes it.

use std::collections::HashMap;
use std::sync::Arc;

use futures::TryStreamExt;
use itertools::Itertools;

use super::columns::{Column, booleans, longs, strings};
use super::{Span, Subject};
use crate::maintenance::count_expirable;
use crate::manifest::{FileContent, ManifestFile, Metrics};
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

pub(super) struct Check {
    topic: &'static str,
    needs_attention: bool,
    count: u64,
    detail: String,
    /// None for a table outside any catalog, which cannot be changed.
    remedy: Option<String>,
}

pub(super) fn columns() -> Vec<Column<Check>> {
    vec![
        ("topic", |rows, _| strings(rows, |check| Some(check.topic))),
        ("needs_attention", |rows, _| booleans(rows, |check| Some(check.needs_attention))),
        ("count", |rows, _| longs(rows, |check| Some(check.count))),
        ("detail", |rows, _| strings(rows, |check| Some(&check.detail))),
        ("remedy", |rows, _| strings(rows, |check| check.remedy.as_ref())),
    ]
}

pub(super) async fn checks(subject: Arc<Subject>) -> Result<Vec<Check>> {
    let table = &subject.table;
    let files = Files::count(&subject).await?;
    let listed = subject.manifests(Span::One).try_concat().await?;
    let listed = listed.into_iter().map(|(_, manifest)| manifest).collect_vec();
    Ok(vec![
        small_files(table, &files),
        deletes(table, &files),
        manifests(table, &listed)?,
        snapshots(table)?,
    ])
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

fn small_files(table: &Table, files: &Files) -> Check {
    let Files { small, data, small_below, crowded, .. } = *files;
    Check {
        topic: "small files",
        needs_attention: crowded > 0,
        count: small,
        detail: format!(
            "{small} of {data} data files are under {small_below} bytes; {crowded} are worth merging"
        ),
        remedy: call(table, "rewrite_data_files", ""),
    }
}

fn deletes(table: &Table, files: &Files) -> Check {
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
        remedy: call(
            table,
            "rewrite_data_files",
            ", options => map('delete-file-threshold', '1', 'remove-dangling-deletes', 'true')",
        ),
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
        remedy: call(table, "rewrite_manifests", ""),
    })
}

fn snapshots(table: &Table) -> Result<Check> {
    let (count, expirable) =
        (table.metadata().snapshots().len(), count_expirable(table.metadata())?);
    Ok(Check {
        topic: "snapshots",
        needs_attention: expirable > 0,
        count: count as u64,
        detail: format!("{expirable} of {count} snapshots are past the table's retention"),
        remedy: call(table, "expire_snapshots", ""),
    })
}

/// A statement that can be run as it is, whatever the names hold.
fn call(table: &Table, procedure: &str, more_arguments: &str) -> Option<String> {
    let quoted = |name: &str| {
        let is_plain = name.starts_with(|first: char| first.is_ascii_alphabetic())
            && name.chars().all(|character| character.is_ascii_alphanumeric() || character == '_');
        if is_plain { name.to_owned() } else { format!("\"{}\"", name.replace('"', "\"\"")) }
    };
    let (catalog, ident) = (quoted(table.catalog()?.name()), table.ident()?);
    let levels = ident.namespace().levels().iter().map(String::as_str).chain([ident.name()]);
    let name = levels.map(quoted).join(".").replace('\'', "''");
    Some(format!("CALL {catalog}.system.{procedure}(table => '{name}'{more_arguments})"))
}
