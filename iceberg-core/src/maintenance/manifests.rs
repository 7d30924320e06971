//! Rewriting manifests so that each covers a narrow range of partitions.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use async_trait::async_trait;
use icesql_common::progress::Stage;
use itertools::Itertools;
use parking_lot::Mutex;

use crate::manifest::{ManifestContent, ManifestFile, Metrics, live_entries};
use crate::spec::{MAIN_BRANCH, Operation, Partition, PartitionSpec, Properties};
use crate::transaction::{Attempt, NewSnapshot, Step, Summary, Transaction};
use crate::{Error, Result, Table};

/// Entries are held in memory, with their metrics, until they come to about this many column metrics.
const METRICS_PER_PASS: usize = 2_000_000;

/// What [`rewrite_manifests`] rewrites.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RewriteManifestsOptions {
    /// The partition spec whose manifests to rewrite. By default, the current one.
    pub spec_id: Option<i32>,
    /// The names of the partition fields to cluster by. By default, all of them in order.
    pub sort_by: Vec<String>,
}

/// What [`rewrite_manifests`] did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct RewrittenManifests {
    /// How many manifests it replaced.
    pub rewritten: usize,
    /// How many it wrote.
    pub added: usize,
}

/// Packs the manifests of the current snapshot into as few as the target size allows, clustered by partition.
pub async fn rewrite_manifests(
    table: &Table,
    options: RewriteManifestsOptions,
) -> Result<RewrittenManifests> {
    let metadata = table.metadata();
    let spec = metadata.spec_by_id(options.spec_id.unwrap_or(metadata.spec().id))?;
    let report = Arc::default();
    let mut transaction = Transaction::new(table);
    transaction.push(Rewrite {
        spec_id: spec.id,
        key: key_positions(spec, &options.sort_by)?,
        snapshot_id: NewSnapshot::random_id(),
        done: None,
        report: Arc::clone(&report),
    });
    transaction.commit().await?;
    Ok(*report.lock())
}

fn key_positions(spec: &PartitionSpec, names: &[String]) -> Result<Vec<usize>> {
    let position = |name: &String| {
        let found = spec.fields.iter().position(|field| field.name == *name);
        found.ok_or_else(|| Error::NotFound { kind: "partition field", name: name.clone() })
    };
    if names.is_empty() {
        Ok((0..spec.fields.len()).collect())
    } else {
        names.iter().map(position).collect()
    }
}

/// A manifest's path, and the row ids that its files inherit.
type Source = (String, Option<i64>);

fn source(manifest: &ManifestFile) -> Source {
    (manifest.path.clone(), manifest.first_row_id)
}

struct Rewrite {
    spec_id: i32,
    /// Positions in a partition.
    key: Vec<usize>,
    snapshot_id: i64,
    /// The manifests that an earlier attempt replaced, and what it wrote.
    done: Option<(HashSet<Source>, Vec<ManifestFile>)>,
    report: Arc<Mutex<RewrittenManifests>>,
}

#[async_trait]
impl Step for Rewrite {
    async fn play(&mut self, attempt: &mut Attempt) -> Result<()> {
        let table = attempt.table();
        let Some(parent) = table.metadata().current_snapshot() else {
            *self.report.lock() = RewrittenManifests::default();
            return Ok(());
        };
        let inherited = table.manifests(parent).await?;
        // Appends leave the work so far valid, unless they gave the manifests their first row ids.
        let present: HashSet<Source> = inherited.iter().map(source).collect();
        let (replaced, written) = match self.done.take() {
            Some((replaced, written)) if replaced.is_subset(&present) => (replaced, written),
            _ => self.rewrite(&table, attempt, &inherited).await?,
        };
        *self.report.lock() =
            RewrittenManifests { rewritten: replaced.len(), added: written.len() };
        if replaced.is_empty() {
            return Ok(());
        }

        let kept = inherited.iter().filter(|manifest| !replaced.contains(&source(manifest)));
        let manifests = written
            .iter()
            .chain(kept)
            .cloned()
            .sorted_by_key(|manifest| manifest.content == ManifestContent::Deletes)
            .collect_vec();
        let mut summary = Summary::new(Operation::Replace, Properties::new());
        summary.count_files(&[], &[], Some(parent));
        summary.count_manifests(self.snapshot_id, &inherited, &manifests);
        summary.set(
            "entries-processed",
            written.iter().filter_map(ManifestFile::live_files_count).sum::<u64>(),
        );
        self.done = Some((replaced, written));
        attempt
            .add_snapshot(
                &table,
                NewSnapshot {
                    id: self.snapshot_id,
                    branch: MAIN_BRANCH,
                    summary: summary.finish(),
                    manifests,
                },
            )
            .await
    }
}

impl Rewrite {
    async fn rewrite(
        &self,
        table: &Table,
        attempt: &Attempt,
        all: &[ManifestFile],
    ) -> Result<(HashSet<Source>, Vec<ManifestFile>)> {
        let target_bytes = Attempt::manifest_target_bytes(table.metadata())?;
        let (mut replaced, mut written) = (HashSet::new(), Vec::new());
        for content in [ManifestContent::Data, ManifestContent::Deletes] {
            let group = all
                .iter()
                .filter(|manifest| manifest.content == content && manifest.spec_id == self.spec_id)
                .collect_vec();
            if group.len() > 1
                || group.iter().any(|manifest| manifest.length > target_bytes.saturating_mul(2))
            {
                written.extend(self.cluster(table, attempt, &group).await?);
                replaced.extend(group.into_iter().map(source));
            }
        }
        Ok((replaced, written))
    }

    /// Sorts by partition alone, then fetches whole entries a slice at a time, so that memory stays bounded.
    async fn cluster(
        &self,
        table: &Table,
        attempt: &Attempt,
        manifests: &[&ManifestFile],
    ) -> Result<Vec<ManifestFile>> {
        let mut places: BTreeMap<Partition, Vec<(usize, usize)>> = BTreeMap::new();
        let stage = Stage::begin("manifests read", Some(manifests.len() as u64));
        for (source, manifest) in manifests.iter().enumerate() {
            stage.advance(1);
            for (position, entry) in
                live_entries(table, manifest, Metrics::NONE).await?.iter().enumerate()
            {
                let key = self
                    .key
                    .iter()
                    .map(|field| entry.file.partition.get(*field).cloned().flatten())
                    .collect();
                places.entry(key).or_default().push((source, position));
            }
        }
        let order = places.into_values().flatten().collect_vec();

        let mut written = Vec::new();
        let stage = Stage::begin("manifest entries written", Some(order.len() as u64));
        let columns = table.metadata().schema().all_fields().count();
        for slice in order.chunks((METRICS_PER_PASS / (columns + 4)).max(1)) {
            let mut entries = Vec::with_capacity(slice.len());
            for (source, wanted) in
                slice.iter().enumerate().into_group_map_by(|(_, (source, _))| *source)
            {
                let mut held = live_entries(table, manifests[source], Metrics::All)
                    .await?
                    .into_iter()
                    .map(Some)
                    .collect_vec();
                entries.extend(wanted.into_iter().filter_map(|(rank, (_, position))| {
                    Some((rank, held.get_mut(*position)?.take()?))
                }));
            }
            entries.sort_unstable_by_key(|(rank, _)| *rank);
            let entries = entries.into_iter().map(|(_, entry)| entry).collect();
            written.extend(attempt.write_manifests(table, self.snapshot_id, entries).await?);
            stage.advance(slice.len());
        }
        Ok(written)
    }
}
