//! The snapshot producer: turns a [`SnapshotChange`] into manifests on top of a branch's head.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use async_trait::async_trait;
use itertools::Itertools;

use super::change::Scope;
use super::removal::Removal;
use super::{Attempt, NewSnapshot, SnapshotChange, Step, Summary, merge, validate};
use crate::expr::Predicate;
use crate::manifest::write::UNASSIGNED;
use crate::manifest::{
    DataFile, EntryStatus, FileContent, ManifestContent, ManifestEntry, ManifestFile,
};
use crate::spec::{Field, FormatVersion, MAIN_BRANCH, Operation, RefKind, Snapshot, TableMetadata};
use crate::table::Read;
use crate::{Error, Result, Table};

pub(super) struct Producer {
    change: SnapshotChange,
    /// The metadata that the added files were written for.
    written_for: Arc<TableMetadata>,
    snapshot_id: i64,
    /// The manifests of the added files, which serve every attempt in the same format version.
    added: Option<(FormatVersion, Vec<ManifestFile>)>,
}

impl Producer {
    pub(super) fn new(mut change: SnapshotChange, written_for: Arc<TableMetadata>) -> Self {
        if change.unless_added.is_some() && change.read_at.is_none() {
            change.read_at =
                Some(written_for.snapshot_of_ref(&change.branch).map(|snapshot| snapshot.id));
        }
        Self { change, written_for, snapshot_id: NewSnapshot::random_id(), added: None }
    }

    fn head<'a>(&self, table: &'a TableMetadata) -> Result<Option<&'a Snapshot>> {
        let name = &self.change.branch;
        match table.refs.get(name).map(|named| named.kind) {
            Some(RefKind::Tag) => {
                Err(Error::Invalid(format!("{name} is a tag; only a branch can be written to")))
            }
            None if name != MAIN_BRANCH => {
                Err(Error::NotFound { kind: "branch", name: name.clone() })
            }
            _ => Ok(table.snapshot_of_ref(name).map(Arc::as_ref)),
        }
    }

    /// Checks that the added files suit the operation and the table.
    fn check_files(&self, table: &TableMetadata) -> Result<()> {
        let change = &self.change;
        let only_appends = change.removed.is_empty()
            && change.scope == Scope::Named
            && change.added.iter().all(|file| file.content == FileContent::Data);
        if change.operation == Operation::Append && !only_appends {
            return Err(Error::invalid("an append can only add data files"));
        }
        // Deletes take another form in each version, and rewritten rows carry their ids only from version 3.
        if table.format_version != self.written_for.format_version && !only_appends {
            return Err(Error::Conflict(format!(
                "another writer has upgraded the table to format version {}",
                table.format_version
            )));
        }
        let is_unfilled = |field: &&Field| {
            let written = self.written_for.schema().field(field.id);
            field.required
                && written.map_or(field.initial_default.is_none(), |written| !written.required)
        };
        if let Some(column) = table.schema().fields().iter().find(is_unfilled) {
            return Err(Error::Conflict(format!(
                "the table has been replaced, and now requires column {}",
                column.name
            )));
        }
        // A column that was dropped and one that is new may be the same to their users, and new rows would lose its values.
        let ids = |table: &TableMetadata| -> HashSet<_> {
            table
                .schema()
                .fields()
                .iter()
                .flat_map(Field::descendants)
                .map(|field| field.id)
                .collect()
        };
        if change.operation != Operation::Replace
            && table.schema().id() != self.written_for.schema().id()
            && change.added.iter().any(|file| file.content == FileContent::Data)
            && let (now, written) = (ids(table), ids(&self.written_for))
            && !now.is_subset(&written)
            && !written.is_subset(&now)
        {
            return Err(Error::Conflict("another writer has replaced some of its columns".into()));
        }
        if let Some(twice) = change.added.iter().map(DataFile::identity).duplicates().next() {
            return Err(Error::Invalid(format!("{} is added twice", twice.0)));
        }
        for file in &change.added {
            table.spec_by_id(file.spec_id)?;
            let fits = match file.content {
                FileContent::Data => true,
                FileContent::EqualityDeletes => table.format_version >= FormatVersion::V2,
                FileContent::PositionDeletes if file.is_deletion_vector() => {
                    table.format_version >= FormatVersion::V3
                }
                FileContent::PositionDeletes => table.format_version == FormatVersion::V2,
            };
            if !fits {
                let version = table.format_version;
                return Err(Error::Invalid(format!(
                    "format version {version} does not allow the kind of deletes in {}",
                    file.path
                )));
            }
        }
        Ok(())
    }

    async fn added_manifests(
        &mut self,
        table: &Table,
        attempt: &Attempt,
    ) -> Result<Vec<ManifestFile>> {
        let version = table.metadata().format_version;
        if let Some((_, manifests)) =
            self.added.as_ref().filter(|(written_in, _)| *written_in == version)
        {
            return Ok(manifests.clone());
        }
        let mut groups: BTreeMap<(bool, i32), Vec<ManifestEntry>> = BTreeMap::new();
        for file in &self.change.added {
            groups.entry((file.content != FileContent::Data, file.spec_id)).or_default().push(
                ManifestEntry {
                    status: EntryStatus::Added,
                    snapshot_id: self.snapshot_id,
                    sequence_number: self.change.data_sequence_number.unwrap_or(UNASSIGNED),
                    file_sequence_number: None,
                    file: DataFile { first_row_id: None, ..file.clone() },
                },
            );
        }
        let mut manifests = Vec::new();
        for mut entries in groups.into_values() {
            // Where they fill several manifests, each then covers a narrow range of partitions.
            entries.sort_by(|left, right| left.file.partition.cmp(&right.file.partition));
            manifests.extend(attempt.write_manifests(table, self.snapshot_id, entries).await?);
        }
        self.added = Some((version, manifests.clone()));
        Ok(manifests)
    }
}

#[async_trait]
impl Step for Producer {
    fn added_files(&self) -> &[DataFile] {
        &self.change.added
    }

    fn read_behind(&self, uncommitted: &HashSet<&str>) -> Option<Read> {
        let change = &self.change;
        change.read_at?;
        // The row ids and sequence numbers of uncommitted files hold only if no other commit comes first.
        let copies_ids = self.written_for.format_version >= FormatVersion::V3
            && change
                .removed
                .iter()
                .chain(&change.targets)
                .any(|file| uncommitted.contains(file.path()));
        if copies_ids || change.data_sequence_number.is_some() {
            return Some(Read::Snapshots);
        }
        let filter = change.unless_added.clone().unwrap_or_else(Predicate::always);
        Some(Read::Rows { reference: change.branch.clone(), filter })
    }

    async fn play(&mut self, attempt: &mut Attempt) -> Result<()> {
        let table = attempt.table();
        let parent = self.head(table.metadata())?;
        self.check_files(table.metadata())?;
        validate::check_commits_since_read(&table, &self.change, parent).await?;

        let inherited = match parent {
            Some(parent) => table.manifests(parent).await?.to_vec(),
            None => Vec::new(),
        };
        let removal = Removal::new(&table, attempt, &self.change, self.snapshot_id)?;
        let (kept, removed) = removal.apply(&inherited).await?;
        if self.change.added.is_empty() && removed.is_empty() {
            return Ok(());
        }
        let mut manifests = self.added_manifests(&table, attempt).await?;
        manifests.extend(kept);
        let mut manifests =
            merge::merge_small(&table, attempt, self.snapshot_id, manifests).await?;
        manifests.sort_by_key(|manifest| manifest.content == ManifestContent::Deletes);

        let mut summary = Summary::new(self.change.operation, self.change.summary.clone());
        // After everything is removed, the totals are known even if the parent lacks them.
        summary.count_files(
            &self.change.added,
            &removed,
            parent.filter(|_| self.change.scope != Scope::All),
        );
        summary.count_by_partition(table.metadata(), &self.change.added, &removed)?;
        summary.count_manifests(self.snapshot_id, &inherited, &manifests);
        if matches!(self.change.scope, Scope::Partitions | Scope::UnchangedPartitions) {
            summary.set(Summary::REPLACE_PARTITIONS, true);
        }
        let snapshot = NewSnapshot {
            id: self.snapshot_id,
            branch: &self.change.branch,
            summary: summary.finish(),
            manifests,
        };
        match self.change.is_staged {
            true => attempt.stage_snapshot(&table, snapshot).await,
            false => attempt.add_snapshot(&table, snapshot).await,
        }
    }
}
