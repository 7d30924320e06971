//! What changed between snapshots.
//!
//! A commit's changes are found by comparing the manifests that it does not share with its parent, so
//! the work follows the size of the change, and does not rely on what a writer marked as added or deleted.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};

use super::rows::{RowReader, Side, has_other_keys};
use crate::columnar::Layout;
use crate::expr::{Predicate, Rows};
use crate::manifest::{
    EntryStatus, FileContent, ManifestContent, ManifestEntry, ManifestFile, Metrics, Selection,
};
use crate::read::Batches;
use crate::scan::{DeleteIndex, FileScanTask, Version};
use crate::spec::{Datum, Operation, Partition, Scalar, Schema, Snapshot, TableMetadata, Type};
use crate::{Error, Result, Table};

/// A data file as it was before a commit and as it was after. It is absent on one side at most.
type FileChange = [Option<FileScanTask>; 2];

/// The rows that one commit took out of a table and put into it.
///
/// A row that copy-on-write carried over into a new file is among both.
#[derive(Clone, Debug)]
pub struct SnapshotChanges {
    table: Table,
    reader: Arc<RowReader>,
    files: Arc<[FileChange]>,
}

impl SnapshotChanges {
    fn new(table: &Table, schema: &Schema, files: Arc<[FileChange]>) -> Result<Self> {
        let tasks = |side: Side| {
            files.iter().filter_map(|change| change[side as usize].as_ref()).collect::<Vec<_>>()
        };
        let reader = RowReader::new(
            table,
            schema,
            Layout::Views,
            &tasks(Side::Before),
            &tasks(Side::After),
        )?;
        Ok(Self { table: table.clone(), reader, files })
    }

    /// The same rows, with these columns.
    pub fn with_schema(&self, schema: &Schema) -> Result<Self> {
        Self::new(&self.table, schema, Arc::clone(&self.files))
    }

    /// Whether the commit both removed data files and added some.
    pub fn replaces_files(&self) -> bool {
        [0, 1].iter().all(|&side| self.files.iter().any(|change| change[side].is_none()))
    }

    /// Whether no row can have gone.
    pub fn only_adds_files(&self) -> bool {
        self.files.iter().all(|[before, _]| before.is_none())
    }

    /// About how many rows both sides read.
    pub fn rows_to_read(&self) -> u64 {
        let by_position = |task: &FileScanTask| -> u64 {
            let deletes = task.deletes.iter().map(|entry| &entry.file);
            deletes
                .filter(|file| file.content == FileContent::PositionDeletes)
                .map(|file| file.record_count)
                .fold(0, u64::saturating_add)
        };
        let rows = self.files.iter().map(|change| match change {
            [Some(before), Some(after)] if has_other_keys(after, before) => {
                before.file().record_count
            }
            [Some(before), Some(after)] => by_position(after)
                .abs_diff(by_position(before))
                .min(before.file().record_count)
                .max(1),
            [before, after] => {
                before.iter().chain(after).map(|task| task.file().record_count).sum()
            }
        });
        rows.fold(0, u64::saturating_add)
    }

    /// The rows that were live before the commit, and no longer are.
    pub fn deleted_rows(&self) -> Batches {
        self.rows(Side::Before)
    }

    /// The rows that are live after the commit, and were not before.
    pub fn inserted_rows(&self) -> Batches {
        self.rows(Side::After)
    }

    fn rows(&self, side: Side) -> Batches {
        let Self { reader, files, .. } = self.clone();
        let reads = (0..files.len()).filter_map(move |index| {
            let change = &files[index];
            Some(reader.read(
                side,
                change[side as usize].as_ref()?,
                change[side.other() as usize].as_ref(),
            ))
        });
        stream::iter(reads).flatten().boxed()
    }
}

impl Table {
    /// The snapshots after `from`, up to and including `to`, oldest first. All must still exist.
    pub fn snapshots_between(&self, from: &Version, to: &Version) -> Result<Vec<Arc<Snapshot>>> {
        [from, to].iter().for_each(|version| self.note_read_at(version, &Predicate::always()));
        let (start, end) = (self.snapshot_at(from)?, self.snapshot_at(to)?);
        let start_id = start.map(|start| start.id);
        let ancestors = end.into_iter().flat_map(|end| self.metadata().ancestors(end.id));
        let mut between: Vec<_> =
            ancestors.take_while(|snapshot| Some(snapshot.id) != start_id).cloned().collect();
        between.reverse();
        let reached = between.first().map_or(end.map(|end| end.id), |oldest| oldest.parent_id);
        if reached == start_id {
            return Ok(between);
        }
        let describe =
            |id: Option<i64>| id.map_or("the empty table".into(), |id| format!("snapshot {id}"));
        let (from, to) = (describe(start_id), describe(end.map(|end| end.id)));
        let age = |snapshot: &Snapshot| (snapshot.sequence_number, snapshot.timestamp_ms);
        let may_be_ancestor = between
            .first()
            .is_some_and(|oldest| start.is_none_or(|start| age(start) <= age(oldest)));
        Err(match reached.filter(|_| may_be_ancestor) {
            Some(gone) => Error::NoSuchVersion(format!(
                "the changes to {} from {from} to {to} are lost: snapshot {gone} has expired",
                self.name()
            )),
            None => Error::Invalid(format!(
                "{from} of {} is not an ancestor of {to}; its snapshots table shows each one's parent",
                self.name()
            )),
        })
    }

    /// The snapshot of a version and those of its ancestors that still exist, oldest first.
    pub fn snapshots_up_to(&self, version: &Version) -> Result<Vec<Arc<Snapshot>>> {
        self.note_read_at(version, &Predicate::always());
        let end = self.snapshot_at(version)?.into_iter();
        let newest_first: Vec<_> = end.flat_map(|end| self.metadata().ancestors(end.id)).collect();
        Ok(newest_first.into_iter().rev().cloned().collect())
    }

    /// The files that appends added after `from`, up to and including `to`. Other commits are passed over.
    pub async fn appended_files(&self, from: &Version, to: &Version) -> Result<Vec<FileScanTask>> {
        let mut appends = self.snapshots_between(from, to)?;
        appends.retain(|snapshot| {
            snapshot.operation().is_none_or(|operation| operation == Operation::Append)
        });
        let reads = appends
            .into_iter()
            .map(|snapshot| async move { self.files_added_by(&snapshot).await })
            .collect::<Vec<_>>();
        stream::iter(reads).buffered(Self::MANIFEST_CONCURRENCY).try_concat().await
    }

    async fn files_added_by(&self, snapshot: &Snapshot) -> Result<Vec<FileScanTask>> {
        let mut manifests = self.manifests(snapshot).await?.to_vec();
        manifests.retain(|manifest| manifest.added_snapshot_id == snapshot.id);
        let mut entries = self.entry_stream(manifests, Metrics::NONE).try_concat().await?;
        entries.retain(|entry| {
            entry.snapshot_id == snapshot.id && entry.status != EntryStatus::Existing
        });
        // Where the writer named no operation, only the entries tell that it was not an append.
        let adds_rows =
            |entry: &ManifestEntry| entry.is_live() && entry.file.content == FileContent::Data;
        if snapshot.operation().is_none() && !entries.iter().all(adds_rows) {
            return Ok(Vec::new());
        }
        // Writers may drop dangling delete files in an append.
        entries.retain(adds_rows);
        Ok(entries
            .into_iter()
            .map(|entry| FileScanTask { entry, deletes: Vec::new(), rows: Rows::All })
            .collect())
    }

    /// Plans the reading of one commit's changes under `schema`, with top-level strings as view arrays.
    ///
    /// Files without a row that matches `filter` may be left out.
    #[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
    pub(crate) async fn changes_of(
        &self,
        snapshot: &Snapshot,
        schema: &Schema,
        filter: &Predicate,
    ) -> Result<SnapshotChanges> {
        SnapshotChanges::new(self, schema, self.changed_files(snapshot, filter).await?.into())
    }

    /// The same for all that differs between two snapshots. With no `start`, every row is new.
    #[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
    pub(crate) async fn changes_between(
        &self,
        start: Option<&Snapshot>,
        end: &Snapshot,
        schema: &Schema,
        filter: &Predicate,
    ) -> Result<SnapshotChanges> {
        let before = match start {
            Some(start) => self.manifests(start).await?,
            None => Arc::default(),
        };
        SnapshotChanges::new(
            self,
            schema,
            self.files_changed_since(&before, end, filter).await?.into(),
        )
    }

    async fn changed_files(
        &self,
        snapshot: &Snapshot,
        filter: &Predicate,
    ) -> Result<Vec<FileChange>> {
        let before = match snapshot.parent_id.map(|id| self.metadata().snapshot(id)) {
            None => Arc::default(),
            Some(Some(parent)) => self.manifests(parent).await?,
            Some(None) if snapshot.operation() == Some(Operation::Append) => {
                let added = self.files_added_by(snapshot).await?;
                return Ok(added.into_iter().map(|task| [None, Some(task)]).collect());
            }
            Some(None) => {
                return Err(Error::NoSuchVersion(format!(
                    "what snapshot {} of {} changed is lost, as its parent has expired; ask for the changes after it",
                    snapshot.id,
                    self.name()
                )));
            }
        };
        self.files_changed_since(&before, snapshot, filter).await
    }

    async fn files_changed_since(
        &self,
        before: &[ManifestFile],
        snapshot: &Snapshot,
        filter: &Predicate,
    ) -> Result<Vec<FileChange>> {
        let after = self.manifests(snapshot).await?;
        let [removed, added] =
            self.difference(before, &after, ManifestContent::Data, filter).await?;
        let deletes = self.difference(before, &after, ManifestContent::Deletes, filter).await?;
        let mut touched = self.files_reached_by(deletes, &after, filter).await?;
        let is_new: HashSet<_> = added.iter().map(identity).collect();
        touched.retain(|entry| !is_new.contains(&identity(entry)));

        let old = self.delete_index(before, removed.iter().chain(&touched).collect()).await?;
        let new = self.delete_index(&after, added.iter().chain(&touched).collect()).await?;
        let task = |index: &DeleteIndex, entry: &ManifestEntry| {
            Ok::<_, Error>(Some(FileScanTask {
                deletes: index.deletes_for(entry)?,
                entry: entry.clone(),
                rows: Rows::All,
            }))
        };
        let removed = removed.iter().map(|entry| Ok([task(&old, entry)?, None]));
        let touched = touched.iter().map(|entry| Ok([task(&old, entry)?, task(&new, entry)?]));
        removed
            .chain(touched)
            .chain(added.iter().map(|entry| Ok([None, task(&new, entry)?])))
            .collect()
    }

    /// The live files of one kind that only `before` has, and those that only `after` has.
    async fn difference(
        &self,
        before: &[ManifestFile],
        after: &[ManifestFile],
        content: ManifestContent,
        filter: &Predicate,
    ) -> Result<[Vec<ManifestEntry>; 2]> {
        let unshared = |these: &[ManifestFile], those: &[ManifestFile]| {
            let shared: HashSet<_> = those.iter().map(|manifest| &manifest.path).collect();
            let own = these
                .iter()
                .filter(|manifest| manifest.content == content && !shared.contains(&manifest.path));
            let metrics =
                if content == ManifestContent::Data { Metrics::NONE } else { Metrics::All };
            self.live_entries(own.cloned().collect(), metrics, filter)
        };
        let (old, new) = futures::try_join!(unshared(before, after), unshared(after, before))?;
        let without = |these: &[ManifestEntry], those: &[ManifestEntry]| {
            let shared: HashSet<_> = those.iter().map(identity).collect();
            these.iter().filter(|entry| !shared.contains(&identity(entry))).cloned().collect()
        };
        Ok([without(&old, &new), without(&new, &old)])
    }

    /// The data files among `manifests` that any of the removed or added delete files applies to.
    async fn files_reached_by(
        &self,
        deletes: [Vec<ManifestEntry>; 2],
        manifests: &[ManifestFile],
        filter: &Predicate,
    ) -> Result<Vec<ManifestEntry>> {
        let Some(newest) = deletes.iter().flatten().map(|delete| delete.sequence_number).max()
        else {
            return Ok(Vec::new());
        };
        let scope = Scope::of(deletes.iter().flatten());
        let mut manifests = scope.manifests(self.metadata(), manifests, ManifestContent::Data)?;
        manifests.retain(|manifest| manifest.min_sequence_number <= newest);
        // Two indexes, as one refuses a vector beside the vector that replaced it.
        let [removed, added] = deletes.map(|entries| DeleteIndex::new(self.metadata(), entries));
        let (removed, added) = (removed?, added?);
        let mut reached = Vec::new();
        for entry in self
            .live_entries(manifests, Metrics::Of(&removed.key_ids() | &added.key_ids()), filter)
            .await?
        {
            if !removed.deletes_for(&entry)?.is_empty() || !added.deletes_for(&entry)?.is_empty() {
                reached.push(entry);
            }
        }
        Ok(reached)
    }

    /// An index that is complete for these data files.
    async fn delete_index(
        &self,
        manifests: &[ManifestFile],
        files: Vec<&ManifestEntry>,
    ) -> Result<DeleteIndex> {
        let Some(oldest) = files.iter().map(|file| file.sequence_number).min() else {
            return Ok(DeleteIndex::default());
        };
        let mut manifests =
            Scope::of(files).manifests(self.metadata(), manifests, ManifestContent::Deletes)?;
        manifests.retain(|manifest| manifest.sequence_number >= oldest);
        DeleteIndex::new(
            self.metadata(),
            self.live_entries(manifests, Metrics::All, &Predicate::always()).await?,
        )
    }

    async fn live_entries(
        &self,
        manifests: Vec<ManifestFile>,
        metrics: Metrics,
        filter: &Predicate,
    ) -> Result<Vec<ManifestEntry>> {
        let selection =
            &Arc::new(Selection { filter: filter.clone(), metrics, keep_deleted: false });
        let read = |manifest: ManifestFile| async move {
            let spec = self.metadata().spec_by_id(manifest.spec_id)?;
            if manifest.live_files_count() == Some(0)
                || filter.rows_in_manifest(&manifest, spec) == Rows::None
            {
                return Ok(Vec::new());
            }
            Ok(self
                .select_entries(&manifest, selection)
                .await?
                .entries
                .into_iter()
                .map(|(entry, _)| entry)
                .collect())
        };
        let reads: Vec<_> = manifests.into_iter().map(read).collect();
        stream::iter(reads).buffered(Self::MANIFEST_CONCURRENCY / 4).try_concat().await
    }
}

/// A file that is added again later is another file to the deletes that lie between.
fn identity(entry: &ManifestEntry) -> ((&str, Option<u64>), i64) {
    (entry.file.identity(), entry.sequence_number)
}

/// The partitions of some files, by spec id.
struct Scope<'a>(HashMap<i32, HashSet<&'a Partition>>);

impl<'a> Scope<'a> {
    fn of(entries: impl IntoIterator<Item = &'a ManifestEntry>) -> Self {
        let mut partitions = HashMap::<_, HashSet<_>>::new();
        for entry in entries {
            partitions.entry(entry.file.spec_id).or_default().insert(&entry.file.partition);
        }
        Self(partitions)
    }

    /// The manifests of one kind that may list a file sharing rows or deletes with these.
    fn manifests(
        &self,
        metadata: &TableMetadata,
        all: &[ManifestFile],
        content: ManifestContent,
    ) -> Result<Vec<ManifestFile>> {
        let mut kept = Vec::new();
        for manifest in all.iter().filter(|manifest| manifest.content == content) {
            // Some deletes reach across specs, so partitions are compared only where one spec is in play.
            let comparable = self.0.get(&manifest.spec_id).filter(|_| self.0.len() == 1);
            let fields = metadata.partition_type(metadata.spec_by_id(manifest.spec_id)?);
            let may_hold = |partition: &&Partition| {
                itertools::izip!(*partition, &manifest.partitions, &fields).all(|(value, summary, field)| {
                    let Some(value) = value.as_ref().map(Datum::scalar) else { return summary.contains_null };
                    let [lower, upper] = [&summary.lower_bound, &summary.upper_bound]
                        .map(|bound| Scalar::from_bytes(bound.as_deref()?, &field.ty));
                    // Writers disagree on the order of UUIDs, NaN is outside bounds, and long values may be cut short.
                    let is_cut = matches!((value, upper), (Scalar::Bytes(value), Some(Scalar::Bytes(upper))) if value.starts_with(upper));
                    field.ty == Type::Uuid
                        || field.ty.is_floating()
                        || (lower.is_none_or(|lower| lower <= value) && (is_cut || upper.is_none_or(|upper| value <= upper)))
                })
            };
            if comparable.is_none_or(|partitions| partitions.iter().any(may_hold)) {
                kept.push(manifest.clone());
            }
        }
        Ok(kept)
    }
}
