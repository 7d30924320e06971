//! Reads a table's manifest lists and manifests, through the cache.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::avro::{Container, Decoded};
use super::cache::{ColumnRange, Key, LoadedManifest};
use super::decode::RawEntry;
use super::{EntryStatus, ManifestContent, ManifestEntry, ManifestFile, layout, list};
use crate::expr::{Condition, Evidence, PartitionEvidence, Predicate, Rows, ValueRange};
use crate::spec::{FieldId, PartitionSpec, Snapshot, TableMetadata, Type};
use crate::{Error, Result, Table};

/// Below this, handing a manifest to another thread costs more than decoding it.
const INLINE_BYTES: u64 = 16 << 10;

/// Which columns' metrics to keep for each file.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Metrics {
    /// Every column's.
    All,
    /// Only these columns'.
    Of(BTreeSet<FieldId>),
}

impl Metrics {
    /// No column's.
    pub const NONE: Self = Self::Of(BTreeSet::new());

    pub(super) fn is_empty(&self) -> bool {
        matches!(self, Self::Of(ids) if ids.is_empty())
    }

    pub(super) fn includes(&self, id: FieldId) -> bool {
        match self {
            Self::All => true,
            Self::Of(ids) => ids.contains(&id),
        }
    }
}

/// Which entries of a manifest to decode, and how much of each.
#[derive(Clone, Debug)]
pub(crate) struct Selection {
    /// Delete files are tested by partition only: their metrics describe deletes, not rows.
    pub(crate) filter: Predicate,
    pub(crate) metrics: Metrics,
    pub(crate) keep_deleted: bool,
}

/// The entries that a [`Selection`] kept, each with how many of its rows match.
#[derive(Debug, Default)]
pub(crate) struct Selected {
    pub(crate) entries: Vec<(ManifestEntry, Rows)>,
    /// Live files, before and after pruning by partition.
    pub(crate) live_files: u64,
    pub(crate) files_in_partitions: u64,
    /// Column ranges learnt earlier ruled the manifest out, so it was not decoded.
    pub(crate) skipped: bool,
}

impl Table {
    /// How many manifests to fetch at once.
    pub(crate) const MANIFEST_CONCURRENCY: usize = 32;

    /// The manifests of a snapshot.
    pub async fn manifests(&self, snapshot: &Snapshot) -> Result<Arc<[ManifestFile]>> {
        if snapshot.key_id.is_some() {
            return Err(Error::Unsupported("reading an encrypted table".into()));
        }
        let Some(location) = &snapshot.manifest_list else {
            return self.inline_manifests(snapshot).await;
        };
        let key = Key::new(self, location, snapshot.id as u64);
        if let Some(manifests) = key.list() {
            return Ok(manifests);
        }
        let manifests = list::decode(&self.storage().read(location).await?);
        let manifests: Arc<[_]> =
            manifests.map_err(|cause| Error::corrupt(location, cause))?.into();
        // Nothing records a list's length, and one cut after its header is still valid Avro.
        if manifests.is_empty()
            && ["added-records", "total-records"]
                .iter()
                .all(|key| snapshot.summary_count(key) > Some(0))
        {
            return Err(Error::corrupt(
                location,
                "it lists no manifest though its snapshot added rows, so it is truncated",
            ));
        }
        key.keep_list(&manifests);
        Ok(manifests)
    }

    /// Format version 1 may name manifests in the snapshot, leaving their spec to their headers.
    async fn inline_manifests(&self, snapshot: &Snapshot) -> Result<Arc<[ManifestFile]>> {
        let missing = || {
            Error::Invalid(format!(
                "snapshot {} has neither a manifest list nor manifests",
                snapshot.id
            ))
        };
        let manifests =
            stream::iter(snapshot.manifests.clone().ok_or_else(missing)?).map(|path| async move {
                let bytes = self.storage().read(&path).await?;
                let container =
                    Container::open(&bytes).map_err(|cause| Error::corrupt(&path, cause))?;
                let spec_id = container
                    .metadata("partition-spec-id")
                    .and_then(|id| std::str::from_utf8(id).ok()?.parse().ok());
                let (length, spec_id) = (bytes.len() as u64, spec_id.unwrap_or(0));
                Ok::<_, Error>(ManifestFile {
                    path,
                    length,
                    spec_id,
                    added_snapshot_id: snapshot.id,
                    ..ManifestFile::default()
                })
            });
        Ok(manifests.buffered(Self::MANIFEST_CONCURRENCY).try_collect::<Vec<_>>().await?.into())
    }

    /// Every entry of a manifest, deleted ones included.
    pub async fn entries(
        &self,
        manifest: &ManifestFile,
        metrics: Metrics,
    ) -> Result<Vec<ManifestEntry>> {
        let selection =
            Arc::new(Selection { filter: Predicate::always(), metrics, keep_deleted: true });
        Ok(self
            .select_entries(manifest, &selection)
            .await?
            .entries
            .into_iter()
            .map(|(entry, _)| entry)
            .collect())
    }

    /// The entries of each manifest in turn. Few are read ahead, as each may decode to many megabytes.
    pub(crate) fn entry_stream(
        &self,
        manifests: Vec<ManifestFile>,
        metrics: Metrics,
    ) -> BoxStream<'static, Result<Vec<ManifestEntry>>> {
        let table = self.clone();
        let reads = stream::iter(manifests).map(move |manifest| {
            let (table, metrics) = (table.clone(), metrics.clone());
            async move { table.entries(&manifest, metrics).await }
        });
        reads.buffered(Self::MANIFEST_CONCURRENCY / 4).boxed()
    }

    pub(crate) async fn select_entries(
        &self,
        manifest: &ManifestFile,
        selection: &Arc<Selection>,
    ) -> Result<Selected> {
        let key = Key::new(self, &manifest.path, manifest.length);
        let cached = key.manifest();
        let loaded = match &cached {
            Some(loaded) if !selection.keep_deleted && loaded.rules_out(&selection.filter) => {
                return Ok(Selected { skipped: true, ..Selected::default() });
            }
            Some(loaded) => Arc::clone(loaded),
            None => Arc::new(self.load_manifest(manifest).await?),
        };
        let job = (
            Arc::clone(&loaded),
            Arc::clone(self.metadata()),
            manifest.clone(),
            Arc::clone(selection),
        );
        let decode = move || job.0.select(&job.1, &job.2, &job.3);
        let selected = if loaded.length < INLINE_BYTES {
            decode()
        } else {
            tokio::task::spawn_blocking(decode).await?
        };
        let selected = selected.map_err(|cause| Error::corrupt(&manifest.path, cause))?;
        if cached.is_none() {
            key.keep_manifest(loaded);
        }
        Ok(selected)
    }

    async fn load_manifest(&self, manifest: &ManifestFile) -> Result<LoadedManifest> {
        if manifest.key_metadata.as_ref().is_some_and(|key| !key.is_empty()) {
            return Err(Error::Unsupported(format!(
                "reading the encrypted manifest {}",
                manifest.path
            )));
        }
        let spec = self.metadata().spec_by_id(manifest.spec_id)?;
        let bytes = self.storage().read(&manifest.path).await?;
        LoadedManifest::open(&bytes, spec).map_err(|cause| Error::corrupt(&manifest.path, cause))
    }
}

/// The entries that `filter` keeps of a manifest that is in memory, deleted ones included.
pub fn decode_manifest(
    metadata: &TableMetadata,
    manifest: &ManifestFile,
    contents: &bytes::Bytes,
    filter: Predicate,
) -> Decoded<Vec<ManifestEntry>> {
    let loaded = LoadedManifest::open(contents, metadata.spec_by_id(manifest.spec_id)?)?;
    let selection = Selection { filter, metrics: Metrics::All, keep_deleted: true };
    let selected = loaded.select(metadata, manifest, &selection)?;
    Ok(selected.entries.into_iter().map(|(entry, _)| entry).collect())
}

impl LoadedManifest {
    fn open(contents: &bytes::Bytes, spec: &PartitionSpec) -> Decoded<Self> {
        let container = Container::open(contents)?;
        let steps = layout::compile(&container.schema()?, spec)?;
        Ok(Self { container, length: contents.len() as u64, steps, ranges: Default::default() })
    }

    fn rules_out(&self, filter: &Predicate) -> bool {
        let ranges = self.ranges.lock();
        let evidence = |condition: &Condition| match ranges
            .iter()
            .find(|range| range.column == condition.column)
        {
            Some(range) => range.range().rows_passing(condition),
            None => Rows::Some,
        };
        filter.rows_matching(&evidence) == Rows::None
    }

    fn select(
        &self,
        metadata: &TableMetadata,
        manifest: &ManifestFile,
        selection: &Selection,
    ) -> Decoded<Selected> {
        let spec = metadata.spec_by_id(manifest.spec_id)?;
        let partition_type = metadata.partition_type(spec);
        let holds_data = manifest.content == ManifestContent::Data;
        let conditions = if holds_data { selection.filter.conditions() } else { Vec::new() };
        let tested =
            conditions.iter().map(|condition| &condition.column).unique_by(|column| column.id);
        let mut ranges: Vec<_> = tested.cloned().map(ColumnRange::new).collect();
        let tested_ids: Vec<_> = ranges.iter().map(|range| range.column.id).collect();

        let (mut selected, mut seen) = (Selected::default(), 0);
        let mut next_row_id = manifest.first_row_id.filter(|_| holds_data);
        self.container.for_each_block(|records, count| {
            let mut entry = RawEntry::new(&self.steps, &partition_type, &tested_ids);
            let mut file_ranges = Vec::with_capacity(ranges.len());
            for _ in 0..count {
                entry.read(records)?;
                seen += 1;
                if entry.status()? == EntryStatus::Deleted {
                    if selection.keep_deleted {
                        selected.entries.push((
                            entry.to_entry(manifest, entry.first_row_id(), &selection.metrics)?,
                            Rows::Some,
                        ));
                    }
                    continue;
                }
                let record_count = entry.record_count()?;
                let first_row_id = entry.first_row_id().or_else(|| {
                    let first = next_row_id?;
                    next_row_id = first.checked_add_unsigned(record_count);
                    Some(first)
                });
                file_ranges.clear();
                for (range, metrics) in ranges.iter_mut().zip(&entry.tested) {
                    let file_range = metrics.range(&range.column.ty, record_count);
                    range.include(&file_range);
                    file_ranges.push(file_range);
                }

                selected.live_files += 1;
                let partition = PartitionEvidence(spec, |position: usize, _: &Type| {
                    Some(ValueRange::only(entry.partition[position]))
                });
                let by_partition = selection.filter.rows_matching(&partition);
                selected.files_in_partitions += u64::from(by_partition != Rows::None);
                let rows = by_partition.or_ask(|| {
                    selection.filter.rows_matching(&|condition: &Condition| {
                        partition.rows_passing(condition).or_ask(|| {
                            let position =
                                tested_ids.iter().position(|id| *id == condition.column.id);
                            position.map_or(Rows::Some, |position| {
                                file_ranges[position].rows_passing(condition)
                            })
                        })
                    })
                });
                if rows != Rows::None {
                    selected
                        .entries
                        .push((entry.to_entry(manifest, first_row_id, &selection.metrics)?, rows));
                }
            }
            Ok(())
        })?;

        // A manifest cut between blocks is still valid Avro.
        let listed = manifest
            .live_files_count()
            .zip(manifest.deleted_files_count)
            .map(|(live, deleted)| live.saturating_add(deleted));
        if self.length < manifest.length && listed.is_none_or(|listed| seen < listed) {
            return Err(format!(
                "it has {} of the {} bytes recorded for it, so it is truncated",
                self.length, manifest.length
            )
            .into());
        }
        let mut known = self.ranges.lock();
        known.retain(|range| !tested_ids.contains(&range.column.id));
        known.append(&mut ranges);
        Ok(selected)
    }
}

/// The files of a manifest as a later snapshot lists them: existing, with what they inherited spelt out.
pub(crate) async fn live_entries(
    table: &Table,
    manifest: &ManifestFile,
    metrics: Metrics,
) -> Result<Vec<ManifestEntry>> {
    let mut entries = table.entries(manifest, metrics).await?;
    entries.retain(ManifestEntry::is_live);
    entries.iter_mut().for_each(|entry| entry.status = EntryStatus::Existing);
    Ok(entries)
}
