//! What a transaction has read of one table, and whether other writers have changed that.

use std::collections::BTreeMap;

use crate::expr::{Predicate, Rows};
use crate::manifest::{ManifestContent, Metrics};
use crate::spec::{Operation, TableMetadata};
use crate::table::Read;
use crate::transaction::validate::{changed_by, commits_since};
use crate::{Error, Result, Table};

#[derive(Debug, Default)]
pub(super) struct ReadSet {
    /// By branch or tag.
    filters: BTreeMap<String, Vec<Predicate>>,
    has_snapshots: bool,
    has_definition: bool,
    has_metadata: bool,
}

impl ReadSet {
    pub(super) fn add(&mut self, read: Read) {
        match read {
            Read::Lineage | Read::Snapshots => self.has_snapshots = true,
            Read::Definition => self.has_definition = true,
            Read::Metadata => self.has_metadata = true,
            Read::Rows { reference, filter } => {
                let filters = self.filters.entry(reference).or_default();
                if !filters.contains(&filter) {
                    filters.push(filter);
                }
            }
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.filters.is_empty() && !(self.has_snapshots || self.has_definition || self.has_metadata)
    }

    /// An [`Error::Conflict`] if these reads of `found` could give something else in `latest`.
    pub(super) async fn check(&self, found: &TableMetadata, latest: &Table) -> Result<()> {
        let metadata = latest.metadata();
        if self.is_empty() || *found == **metadata {
            return Ok(());
        }
        if self.has_metadata {
            return Err(Error::Conflict("another writer has committed to it".into()));
        }
        if self.has_snapshots
            && (found.refs != metadata.refs
                || found.last_sequence_number != metadata.last_sequence_number)
        {
            return Err(Error::Conflict(
                "another writer has added a snapshot or moved a branch or tag, and the transaction depends on their order".into(),
            ));
        }
        let layout = |table: &TableMetadata| (table.spec().id, table.sort_order().id);
        if self.has_definition
            && (found.properties != metadata.properties || layout(found) != layout(metadata))
        {
            return Err(Error::Conflict(
                "another writer has changed its properties, partitioning or sort order".into(),
            ));
        }
        if found.schema().id() != metadata.schema().id() {
            return Err(Error::Conflict("another writer has changed its columns".into()));
        }
        for (reference, filters) in &self.filters {
            let filter = Predicate::any(filters.iter().cloned());
            let read = found.snapshot_of_ref(reference).map(|head| head.id);
            let head = metadata.snapshot_of_ref(reference).map(AsRef::as_ref);
            // A `replace` only moves rows between files.
            let mut commits = commits_since(metadata, read, head)?;
            commits.retain(|snapshot| snapshot.operation() != Some(Operation::Replace));
            // The metrics of a delete file do not describe the rows that it deletes, so only its partition counts.
            let kinds = [
                (ManifestContent::Data, Metrics::Of(filter.field_ids())),
                (ManifestContent::Deletes, Metrics::NONE),
            ];
            for snapshot in commits {
                for (content, metrics) in &kinds {
                    for entry in changed_by(latest, snapshot, *content, metrics).await? {
                        if filter
                            .rows_in_file(&entry.file, metadata.spec_by_id(entry.file.spec_id)?)
                            != Rows::None
                        {
                            let operation =
                                snapshot.operation().map_or("commit", Operation::as_str);
                            return Err(Error::Conflict(format!(
                                "a concurrent {operation} (snapshot {}) touched rows that the transaction read",
                                snapshot.id
                            )));
                        }
                    }
                }
            }
        }
        Ok(())
    }
}
