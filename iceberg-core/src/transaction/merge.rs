//! Merges small manifests as commits pile up, so that neither planning nor committing slows with age.

use std::collections::HashMap;

use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::Attempt;
use crate::commit::keys;
use crate::manifest::write::is_writable;
use crate::manifest::{ManifestFile, Metrics, live_entries};
use crate::{Result, Table};

const DEFAULT_MIN_COUNT: usize = 100;

/// Once a spec has enough small manifests of one kind, packs those of earlier snapshots into few.
///
/// The new snapshot's own manifests are left alone, so that a retry can use them again.
pub(super) async fn merge_small(
    table: &Table,
    attempt: &Attempt,
    snapshot_id: i64,
    manifests: Vec<ManifestFile>,
) -> Result<Vec<ManifestFile>> {
    let metadata = table.metadata();
    let min_count = metadata.property(keys::MANIFEST_MIN_COUNT)?.unwrap_or(DEFAULT_MIN_COUNT);
    if manifests.len() < min_count || metadata.property(keys::MANIFEST_MERGE)? == Some(false) {
        return Ok(manifests);
    }
    let target_bytes = Attempt::manifest_target_bytes(metadata)?;
    // A manifest of half the target size is not rewritten again for the sake of a few more files.
    let is_small = |manifest: &ManifestFile| manifest.length < target_bytes / 2;
    let group_of = |manifest: &ManifestFile| (manifest.content, manifest.spec_id);
    let mut crowded = manifests.iter().filter(|manifest| is_small(manifest)).counts_by(group_of);
    crowded.retain(|(_, spec_id), count| {
        *count >= min_count
            && metadata
                .spec_by_id(*spec_id)
                .is_ok_and(|spec| spec.fields.iter().all(|field| is_writable(metadata, field)))
    });

    let mut bins: Vec<Vec<ManifestFile>> = Vec::new();
    let mut open = HashMap::new();
    for manifest in manifests {
        let group = group_of(&manifest);
        if manifest.added_snapshot_id == snapshot_id
            || !is_small(&manifest)
            || !crowded.contains_key(&group)
        {
            bins.push(vec![manifest]);
            continue;
        }
        match open.get_mut(&group) {
            Some((bin, room)) if manifest.length <= *room => {
                *room -= manifest.length;
                Vec::push(&mut bins[*bin], manifest);
            }
            _ => {
                open.insert(group, (bins.len(), target_bytes - manifest.length));
                bins.push(vec![manifest]);
            }
        }
    }

    let mut merged = Vec::new();
    for bin in bins {
        if bin.len() == 1 {
            merged.extend(bin);
            continue;
        }
        let reads: Vec<_> =
            bin.iter().map(|manifest| live_entries(table, manifest, Metrics::All)).collect();
        let entries =
            stream::iter(reads).buffered(Table::MANIFEST_CONCURRENCY).try_concat().await?;
        merged.extend(attempt.write_manifests(table, snapshot_id, entries).await?);
    }
    Ok(merged)
}
