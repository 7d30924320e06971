//! Takes the files that a change removes out of the parent's manifests, and checks those that it relies on.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use futures::{StreamExt, TryStreamExt, stream};

use super::change::Scope;
use super::{Attempt, SnapshotChange};
use crate::manifest::{
    DataFile, EntryStatus, FileContent, ManifestContent, ManifestEntry, ManifestFile, Metrics,
    live_entries,
};
use crate::scan::DeleteIndex;
use crate::spec::{Datum, Field, Partition, PartitionSpec, TableMetadata, Transform, Type};
use crate::{Error, Result, Table};

/// Each holds a decoded manifest in memory.
const CONCURRENT_REWRITES: usize = 4;

/// Partitions by the id of their spec.
type Partitions<'a> = BTreeMap<i32, BTreeSet<&'a Partition>>;
type Identity = (String, Option<u64>);

pub(super) struct Removal<'a> {
    table: &'a Table,
    attempt: &'a Attempt,
    change: &'a SnapshotChange,
    snapshot_id: i64,
    scope: Scope,
    named: HashSet<(&'a str, Option<u64>)>,
    /// Data files that must stay in the table, or must not be there yet.
    targets: HashSet<&'a str>,
    newcomers: HashSet<&'a str>,
    /// Data files that get a deletion vector.
    vectored: HashSet<&'a str>,
    replaced: Partitions<'a>,
    /// Where every file that matters to the change is.
    touched: Partitions<'a>,
}

/// What became of some manifests.
#[derive(Default)]
struct Sifted {
    manifests: Vec<ManifestFile>,
    removed: Vec<DataFile>,
    targets_found: Vec<String>,
}

impl<'a> Removal<'a> {
    pub(super) fn new(
        table: &'a Table,
        attempt: &'a Attempt,
        change: &'a SnapshotChange,
        snapshot_id: i64,
    ) -> Result<Self> {
        let added_data = || change.added.iter().filter(|file| file.content == FileContent::Data);
        let position_deletes =
            || change.added.iter().filter(|file| file.content == FileContent::PositionDeletes);
        let by_partition = matches!(change.scope, Scope::Partitions | Scope::UnchangedPartitions);
        let mut scope = change.scope;
        if let (Scope::Partitions, Some(file)) = (scope, added_data().next())
            && table.metadata().spec_by_id(file.spec_id)?.is_unpartitioned()
        {
            scope = Scope::All;
        }
        let relevant_additions = added_data()
            .filter(|_| by_partition || change.unless_present)
            .chain(position_deletes());
        Ok(Self {
            table,
            attempt,
            change,
            snapshot_id,
            scope,
            named: change.removed.iter().map(DataFile::identity).collect(),
            targets: change
                .targets
                .iter()
                .map(DataFile::path)
                .chain(position_deletes().filter_map(DataFile::referenced_data_file))
                .collect(),
            newcomers: added_data().filter(|_| change.unless_present).map(DataFile::path).collect(),
            vectored: position_deletes()
                .filter(|file| file.is_deletion_vector())
                .filter_map(DataFile::referenced_data_file)
                .collect(),
            replaced: partitions(added_data().filter(|_| by_partition)),
            touched: partitions(
                change.removed.iter().chain(&change.targets).chain(relevant_additions),
            ),
        })
    }

    /// Returns the manifests that take the place of `inherited`, and the files removed from them.
    pub(super) async fn apply(
        &self,
        inherited: &[ManifestFile],
    ) -> Result<(Vec<ManifestFile>, Vec<DataFile>)> {
        let live =
            inherited.iter().filter(|manifest| manifest.live_files_count() != Some(0)).cloned();
        let (data, deletes): (Vec<_>, Vec<_>) =
            live.partition(|manifest| manifest.content == ManifestContent::Data);
        let mut data = self.sift_all(data, &|file| self.removes_data(file)).await?;

        let removed_paths: HashSet<&str> = data.removed.iter().map(DataFile::path).collect();
        let needed = match self.change.drop_dangling_deletes && !deletes.is_empty() {
            true => Some(self.needed_deletes(&data.manifests, &deletes).await?),
            false => None,
        };
        let deletes = self
            .sift_all(deletes, &|file| self.removes_deletes(file, &removed_paths, needed.as_ref()))
            .await?;

        let removed: HashSet<_> =
            data.removed.iter().chain(&deletes.removed).map(DataFile::identity).collect();
        let mut found: HashSet<&str> = data.targets_found.iter().map(String::as_str).collect();
        found.extend(self.change.added.iter().map(DataFile::path));
        let missing = self
            .named
            .difference(&removed)
            .map(|(path, _)| path)
            .chain(self.targets.difference(&found))
            .min();
        if let Some(path) = missing {
            return Err(Error::Conflict(format!(
                "a concurrent commit has removed or rewritten {path}"
            )));
        }
        data.manifests.extend(deletes.manifests);
        data.removed.extend(deletes.removed);
        Ok((data.manifests, data.removed))
    }

    fn removes_data(&self, file: &DataFile) -> Result<bool> {
        if self.scope == Scope::All || self.named.contains(&file.identity()) {
            return Ok(true);
        }
        if self.newcomers.contains(file.path()) {
            return Err(Error::Invalid(format!("{} is already in the table", file.path)));
        }
        match (self.is_in_replaced_partition(file), self.scope) {
            (true, Scope::UnchangedPartitions) => Err(Error::Conflict(format!(
                "{} has since been added to a partition that the snapshot overwrites",
                file.path
            ))),
            (true, _) => Ok(true),
            (false, _) => self.refuse_overlap(file).map(|()| false),
        }
    }

    fn removes_deletes(
        &self,
        file: &DataFile,
        removed_data: &HashSet<&str>,
        needed: Option<&HashSet<Identity>>,
    ) -> Result<bool> {
        let data_file =
            file.referenced_data_file().filter(|_| file.content == FileContent::PositionDeletes);
        let goes = self.scope == Scope::All
            || self.named.contains(&file.identity())
            || self.is_in_replaced_partition(file)
            || data_file.is_some_and(|path| removed_data.contains(path))
            || needed.is_some_and(|needed| !needed.contains(&owned_identity(file)));
        match data_file {
            Some(path) if !goes && file.is_deletion_vector() && self.vectored.contains(path) => {
                Err(Error::Conflict(format!(
                    "a concurrent commit has given {path} a deletion vector"
                )))
            }
            _ => Ok(goes),
        }
    }

    fn is_in_replaced_partition(&self, file: &DataFile) -> bool {
        self.replaced
            .get(&file.spec_id)
            .is_some_and(|partitions| partitions.contains(&file.partition))
    }

    /// Rows of a replaced partition that lie in a file of another spec would survive, and so be doubled.
    fn refuse_overlap(&self, file: &DataFile) -> Result<()> {
        let table = self.table.metadata();
        for (spec_id, partitions) in
            self.replaced.iter().filter(|(spec_id, _)| **spec_id != file.spec_id)
        {
            let shared =
                shared_fields(table.spec_by_id(*spec_id)?, table.spec_by_id(file.spec_id)?);
            if partitions.iter().any(|partition| {
                shared.iter().all(|&(new, old)| partition.get(new) == file.partition.get(old))
            }) {
                return Err(Error::Invalid(format!(
                    "cannot overwrite partitions: {} was written under another partition spec and may hold rows of them; \
                     move it to the current spec with rewrite_data_files first",
                    file.path
                )));
            }
        }
        Ok(())
    }

    async fn sift_all(
        &self,
        manifests: Vec<ManifestFile>,
        removes: &(dyn Fn(&DataFile) -> Result<bool> + Sync),
    ) -> Result<Sifted> {
        let sifts: Vec<_> =
            manifests.into_iter().map(|manifest| self.sift(manifest, removes)).collect();
        let mut sifts = stream::iter(sifts).buffered(CONCURRENT_REWRITES);
        let mut all = Sifted::default();
        while let Some(sifted) = sifts.try_next().await? {
            all.manifests.extend(sifted.manifests);
            all.removed.extend(sifted.removed);
            all.targets_found.extend(sifted.targets_found);
        }
        Ok(all)
    }

    async fn sift(
        &self,
        manifest: ManifestFile,
        removes: &(dyn Fn(&DataFile) -> Result<bool> + Sync),
    ) -> Result<Sifted> {
        let mut sifted = Sifted::default();
        if !self.may_concern(&manifest)? {
            sifted.manifests.push(manifest);
            return Ok(sifted);
        }
        // Most data manifests turn out to stay as they are, and need no metrics.
        let holds_data = manifest.content == ManifestContent::Data;
        let mut entries = live_entries(
            self.table,
            &manifest,
            if holds_data { Metrics::NONE } else { Metrics::All },
        )
        .await?;
        let verdicts: Vec<bool> =
            entries.iter().map(|entry| removes(&entry.file)).collect::<Result<_>>()?;
        for (entry, removed) in entries.iter().zip(&verdicts) {
            sifted.removed.extend(removed.then(|| entry.file.clone()));
            sifted
                .targets_found
                .extend(self.targets.get(entry.file.path()).map(|path| (*path).to_owned()));
        }
        if sifted.removed.is_empty() {
            sifted.manifests.push(manifest);
            return Ok(sifted);
        }
        if holds_data && self.scope != Scope::All {
            entries = live_entries(self.table, &manifest, Metrics::All).await?;
        }
        for (entry, removed) in entries.iter_mut().zip(verdicts) {
            if removed {
                (entry.status, entry.snapshot_id) = (EntryStatus::Deleted, self.snapshot_id);
            }
        }
        sifted.manifests =
            self.attempt.write_manifests(self.table, self.snapshot_id, entries).await?;
        Ok(sifted)
    }

    fn may_concern(&self, manifest: &ManifestFile) -> Result<bool> {
        let concerns_all = self.scope == Scope::All
            || match manifest.content {
                ManifestContent::Data => {
                    !self.newcomers.is_empty()
                        || self.replaced.keys().any(|id| *id != manifest.spec_id)
                }
                ManifestContent::Deletes => self.change.drop_dangling_deletes,
            };
        match self.touched.get(&manifest.spec_id) {
            Some(partitions) if !concerns_all => {
                let table: &TableMetadata = self.table.metadata();
                Ok(may_hold_any(
                    manifest,
                    &table.partition_type(table.spec_by_id(manifest.spec_id)?),
                    partitions,
                ))
            }
            _ => Ok(concerns_all),
        }
    }

    /// The delete files that apply to some data file after the change.
    async fn needed_deletes(
        &self,
        data: &[ManifestFile],
        deletes: &[ManifestFile],
    ) -> Result<HashSet<Identity>> {
        let reads: Vec<_> = deletes
            .iter()
            .map(|manifest| live_entries(self.table, manifest, Metrics::All))
            .collect();
        let deletes: Vec<ManifestEntry> =
            stream::iter(reads).buffered(Table::MANIFEST_CONCURRENCY).try_concat().await?;
        let index = DeleteIndex::new(self.table.metadata(), deletes)?;

        let mut needed = HashSet::new();
        let reads: Vec<_> = data
            .iter()
            .map(|manifest| live_entries(self.table, manifest, Metrics::Of(index.key_ids())))
            .collect();
        let mut reads = stream::iter(reads).buffered(CONCURRENT_REWRITES);
        while let Some(entries) = reads.try_next().await? {
            for entry in &entries {
                needed.extend(
                    index.deletes_for(entry)?.iter().map(|delete| owned_identity(&delete.file)),
                );
            }
        }
        // No position delete can name a new file, but an equality delete reaches one that is given an older number.
        if let Some(sequence_number) = self.change.data_sequence_number {
            for file in
                self.change.added.iter().filter(|file| file.content == FileContent::Data).cloned()
            {
                let entry = ManifestEntry {
                    status: EntryStatus::Added,
                    snapshot_id: 0,
                    sequence_number,
                    file_sequence_number: None,
                    file,
                };
                let deletes = index.deletes_for(&entry)?;
                let by_key = deletes
                    .iter()
                    .filter(|delete| delete.file.content == FileContent::EqualityDeletes);
                needed.extend(by_key.map(|delete| owned_identity(&delete.file)));
            }
        }
        Ok(needed)
    }
}

fn owned_identity(file: &DataFile) -> Identity {
    (file.path.clone(), file.content_offset)
}

fn partitions<'a>(files: impl Iterator<Item = &'a DataFile>) -> Partitions<'a> {
    let mut all = Partitions::new();
    for file in files {
        all.entry(file.spec_id).or_default().insert(&file.partition);
    }
    all
}

/// The positions, in each spec, of the fields that both derive alike.
fn shared_fields(left: &PartitionSpec, right: &PartitionSpec) -> Vec<(usize, usize)> {
    let known = left
        .fields
        .iter()
        .enumerate()
        .filter(|(_, field)| !matches!(field.transform, Transform::Unknown(_)));
    let pairs = known.filter_map(|(position, field)| {
        let twin = right.fields.iter().position(|other| {
            other.source_id == field.source_id && other.transform == field.transform
        });
        Some((position, twin?))
    });
    pairs.collect()
}

/// Whether a manifest's summaries admit any of these partitions.
fn may_hold_any(
    manifest: &ManifestFile,
    partition_type: &[Field],
    partitions: &BTreeSet<&Partition>,
) -> bool {
    let ranges = manifest.partitions.iter().zip(partition_type).map(|(summary, field)| {
        // Writers disagree on the order of UUIDs, and of NaN and the two zeros.
        let is_ordered = field.ty != Type::Uuid && !field.ty.is_floating();
        let bound = |bytes: &Option<Vec<u8>>| {
            Datum::from_bytes(bytes.as_deref().filter(|_| is_ordered)?, &field.ty)
        };
        (bound(&summary.lower_bound), bound(&summary.upper_bound))
    });
    let ranges: Vec<_> = ranges.collect();
    partitions.iter().any(|partition| {
        partition.iter().zip(&ranges).all(|(value, (lower, upper))| match value {
            Some(value) => {
                lower.as_ref().is_none_or(|lower| lower <= value)
                    && upper.as_ref().is_none_or(|upper| value <= upper)
            }
            None => true,
        })
    })
}
