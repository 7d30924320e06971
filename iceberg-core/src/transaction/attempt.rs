//! One try at committing a transaction, and the files that it writes.

use std::collections::HashSet;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use icesql_common::progress;
use uuid::Uuid;

use super::NewFiles;
use crate::clock::now_ms;
use crate::commit::{Commit, Draft, TableUpdate, after_log, keys};
use crate::manifest::write::{UNASSIGNED, encode_manifest_list, encode_manifests};
use crate::manifest::{ManifestContent, ManifestEntry, ManifestFile, Metrics};
use crate::spec::{
    FormatVersion, MAIN_BRANCH, Properties, RefKind, Snapshot, SnapshotRef, TableMetadata,
};
use crate::{Error, Result, Table};

const DEFAULT_MANIFEST_BYTES: u64 = 8 << 20;
const CONCURRENT_WRITES: usize = 8;

pub(crate) struct Attempt {
    pub(super) base: Table,
    pub(crate) draft: Draft,
    new_files: NewFiles,
    /// The manifests and manifest lists of the snapshots that this attempt adds, and their ids.
    pub(super) files: HashSet<String>,
    pub(super) snapshot_ids: Vec<i64>,
}

/// A snapshot before it has its place in the table's order.
pub(crate) struct NewSnapshot<'a> {
    pub(crate) id: i64,
    pub(crate) branch: &'a str,
    pub(crate) summary: Properties,
    pub(crate) manifests: Vec<ManifestFile>,
}

impl NewSnapshot<'_> {
    /// An id for a snapshot. It stays the same in every attempt, so that a commit can be recognised afterwards.
    pub(crate) fn random_id() -> i64 {
        rand::random_range(1..=i64::MAX)
    }
}

impl Attempt {
    pub(super) fn new(base: &Table, new_files: &NewFiles) -> Self {
        Self {
            base: base.clone(),
            draft: Draft::new(TableMetadata::clone(base.metadata())),
            new_files: new_files.clone(),
            files: HashSet::new(),
            snapshot_ids: Vec::new(),
        }
    }

    /// What the catalog is asked to do.
    pub(super) fn commit(&self) -> Commit {
        match self.base.exists() {
            true => self.draft.commit_onto(self.base.metadata()),
            false => self.draft.commit_creating(self.base.metadata()),
        }
    }

    /// Whether a later version of the table shows if this attempt was committed.
    pub(super) fn is_recognisable(&self) -> bool {
        !self.base.exists() || !self.snapshot_ids.is_empty()
    }

    pub(super) fn has_landed(&self, latest: &Table) -> bool {
        if !self.base.exists() {
            return latest.metadata().uuid == self.base.metadata().uuid;
        }
        // A snapshot that has expired already may still be named as a parent.
        let snapshots = latest.metadata().snapshots().iter();
        let ids = snapshots.flat_map(|snapshot| [Some(snapshot.id), snapshot.parent_id]);
        ids.flatten().any(|id| self.snapshot_ids.contains(&id))
    }

    /// The table as the steps so far have left it.
    pub(crate) fn table(&self) -> Table {
        if self.draft.is_unchanged() {
            self.base.clone()
        } else {
            self.base.with_metadata(self.draft.metadata().clone())
        }
    }

    async fn put(&self, location: &str, contents: Vec<u8>) -> Result<()> {
        let (storage, target) = (self.base.storage().clone(), location.to_owned());
        self.new_files
            .publish(
                location.to_owned(),
                async move { storage.put(&target, contents.into()).await },
            )
            .await?
    }

    pub(crate) fn manifest_target_bytes(table: &TableMetadata) -> Result<u64> {
        Ok(table.property(keys::MANIFEST_TARGET_SIZE)?.unwrap_or(DEFAULT_MANIFEST_BYTES))
    }

    /// Writes entries that share a partition spec and a kind of content, in order, as manifests of the target size.
    pub(crate) async fn write_manifests(
        &self,
        table: &Table,
        snapshot_id: i64,
        entries: Vec<ManifestEntry>,
    ) -> Result<Vec<ManifestFile>> {
        let metadata = Arc::clone(table.metadata());
        let target_bytes = Self::manifest_target_bytes(&metadata)?;
        let encoded = tokio::task::spawn_blocking(progress::inherit(move || {
            encode_manifests(&metadata, snapshot_id, entries, target_bytes)
        }));
        let prefix = format!("{}/{}", table.metadata_folder(), Uuid::new_v4());
        let writes =
            encoded.await??.into_iter().enumerate().map(move |(number, (manifest, bytes))| {
                let path = format!("{prefix}-m{number}.avro");
                async move {
                    self.put(&path, bytes).await?;
                    Ok(ManifestFile { path, ..manifest })
                }
            });
        stream::iter(writes).buffered(CONCURRENT_WRITES).try_collect().await
    }

    /// Gives a table that has been replaced by one without rows an empty snapshot, if its catalog needs one.
    pub(super) async fn keep_main_branch(&mut self) -> Result<()> {
        if self.base.metadata().current_snapshot().is_none()
            || self.draft.metadata().current_snapshot().is_some()
            || self.base.catalog().is_none_or(|catalog| catalog.can_remove_main_branch())
        {
            return Ok(());
        }
        let totals = [
            "records",
            "files-size",
            "data-files",
            "delete-files",
            "position-deletes",
            "equality-deletes",
        ];
        let mut summary =
            Properties::from(totals.map(|name| (format!("total-{name}"), "0".into())));
        summary.insert("operation".into(), "append".into());
        let id = NewSnapshot::random_id();
        let empty = NewSnapshot { id, branch: MAIN_BRANCH, summary, manifests: Vec::new() };
        self.add_snapshot(&self.table(), empty).await
    }

    /// Adds a snapshot, and makes it the head of its branch.
    pub(crate) async fn add_snapshot(&mut self, table: &Table, new: NewSnapshot<'_>) -> Result<()> {
        let reference = match table.metadata().refs.get(new.branch) {
            Some(head) => SnapshotRef { snapshot_id: new.id, ..head.clone() },
            None => SnapshotRef::new(RefKind::Branch, new.id),
        };
        let ref_name = new.branch.to_owned();
        self.stage_snapshot(table, new).await?;
        self.draft.push(TableUpdate::SetSnapshotRef { ref_name, reference })
    }

    /// Writes the manifest list of a snapshot, and adds it as a child of its branch's head.
    pub(super) async fn stage_snapshot(
        &mut self,
        table: &Table,
        new: NewSnapshot<'_>,
    ) -> Result<()> {
        let NewSnapshot { id, branch, summary, mut manifests } = new;
        let metadata = table.metadata();
        if !metadata.encryption_keys.is_empty()
            || metadata.properties.contains_key("encryption.key-id")
        {
            return Err(Error::Unsupported("writing to an encrypted table".into()));
        }
        let parent = metadata.snapshot_of_ref(branch);
        let after_parent = parent.map_or(i64::MIN, |parent| parent.timestamp_ms.saturating_add(1));
        // Java puts the number of the attempt here, and SeaweedFS accepts no name without it.
        let location = format!("{}/snap-{id}-1-{}.avro", table.metadata_folder(), Uuid::new_v4());
        let mut snapshot = Snapshot {
            id,
            parent_id: parent.map(|parent| parent.id),
            timestamp_ms: now_ms().max(after_parent).max(after_log(metadata)),
            summary,
            manifest_list: Some(location.clone()),
            schema_id: Some(metadata.schema().id()),
            ..Snapshot::default()
        };
        if metadata.format_version >= FormatVersion::V2 {
            snapshot.sequence_number = metadata.last_sequence_number.saturating_add(1);
            count_uncounted(table, &mut manifests).await?;
        }
        for manifest in
            manifests.iter_mut().filter(|manifest| manifest.sequence_number == UNASSIGNED)
        {
            manifest.sequence_number = snapshot.sequence_number;
            if manifest.min_sequence_number == UNASSIGNED {
                manifest.min_sequence_number = snapshot.sequence_number;
            }
        }
        if metadata.format_version >= FormatVersion::V3 {
            snapshot.first_row_id = Some(metadata.next_row_id);
            snapshot.added_rows = Some(assign_row_ids(&mut manifests, metadata.next_row_id)?);
        }
        self.put(&location, encode_manifest_list(metadata, &snapshot, &manifests)?).await?;

        self.files.extend(manifests.into_iter().map(|manifest| manifest.path).chain([location]));
        self.snapshot_ids.push(id);
        self.draft.push(TableUpdate::AddSnapshot { snapshot: Arc::new(snapshot) })
    }
}

/// Later versions require the counts that format version 1 may leave out.
async fn count_uncounted(table: &Table, manifests: &mut [ManifestFile]) -> Result<()> {
    for manifest in manifests {
        let counts = [
            manifest.live_files_count(),
            manifest.live_rows_count(),
            manifest.deleted_files_count,
            manifest.deleted_rows_count,
        ];
        if counts.contains(&None) {
            let entries = table.entries(manifest, Metrics::NONE).await?;
            manifest.count(&entries);
        }
    }
    Ok(())
}

/// Gives a range of row ids to each data manifest that has none, and returns how many ids that took.
fn assign_row_ids(manifests: &mut [ManifestFile], first: i64) -> Result<i64> {
    let mut next = first;
    for manifest in manifests {
        if manifest.content == ManifestContent::Data && manifest.first_row_id.is_none() {
            manifest.first_row_id = Some(next);
            let after = manifest.live_rows_count().and_then(|rows| next.checked_add_unsigned(rows));
            next = after.ok_or_else(|| Error::invalid("the table has run out of row ids"))?;
        }
    }
    Ok(next - first)
}
