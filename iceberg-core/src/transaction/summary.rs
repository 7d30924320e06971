//! Snapshot summaries.

use std::collections::{BTreeMap, HashSet};

use crate::manifest::{DataFile, FileContent, ManifestFile};
use crate::spec::{Operation, Properties, Snapshot};

/// A quantity's keys: how much was added, how much removed, and the total if summaries keep one.
type Keys = (&'static str, &'static str, Option<&'static str>);

const DATA_FILES: Keys = ("added-data-files", "deleted-data-files", Some("total-data-files"));
const RECORDS: Keys = ("added-records", "deleted-records", Some("total-records"));
const BYTES: Keys = ("added-files-size", "removed-files-size", Some("total-files-size"));
const DELETE_FILES: Keys =
    ("added-delete-files", "removed-delete-files", Some("total-delete-files"));
const POSITION_DELETES: Keys =
    ("added-position-deletes", "removed-position-deletes", Some("total-position-deletes"));
const EQUALITY_DELETES: Keys =
    ("added-equality-deletes", "removed-equality-deletes", Some("total-equality-deletes"));
const POSITION_FILES: Keys = ("added-position-delete-files", "removed-position-delete-files", None);
const EQUALITY_FILES: Keys = ("added-equality-delete-files", "removed-equality-delete-files", None);
const VECTORS: Keys = ("added-dvs", "removed-dvs", None);
const QUANTITIES: [Keys; 9] = [
    DATA_FILES,
    RECORDS,
    BYTES,
    DELETE_FILES,
    POSITION_DELETES,
    EQUALITY_DELETES,
    POSITION_FILES,
    EQUALITY_FILES,
    VECTORS,
];

pub(crate) struct Summary(Properties);

impl Summary {
    pub(super) const REPLACE_PARTITIONS: &str = "replace-partitions";

    pub(crate) fn new(operation: Operation, extra: Properties) -> Self {
        let mut summary = Self(extra);
        summary.set("operation", operation.as_str());
        summary.0.entry("engine-name".into()).or_insert_with(|| "icesql".into());
        summary
            .0
            .entry("engine-version".into())
            .or_insert_with(|| env!("CARGO_PKG_VERSION").into());
        summary
    }

    pub(crate) fn set(&mut self, key: &str, value: impl ToString) {
        self.0.insert(key.to_owned(), value.to_string());
    }

    /// Records the changes, and the totals that follow from the parent's. With no parent, only the added files count.
    pub(crate) fn count_files(
        &mut self,
        added: &[DataFile],
        removed: &[DataFile],
        parent: Option<&Snapshot>,
    ) {
        let (gains, losses) = (tally(added), tally(removed));
        for keys @ (added_key, removed_key, total_key) in QUANTITIES {
            let (gain, loss) =
                (gains.get(&keys).copied().unwrap_or(0), losses.get(&keys).copied().unwrap_or(0));
            for (key, amount) in [(added_key, gain), (removed_key, loss)] {
                if amount > 0 {
                    self.set(key, amount);
                }
            }
            // A total that the parent lacks stays unknown.
            let total = |key| match parent {
                Some(parent) => parent.summary_count(key)?.checked_add(gain)?.checked_sub(loss),
                None => Some(gain),
            };
            if let Some((key, total)) = total_key.and_then(|key| Some((key, total(key)?))) {
                self.set(key, total);
            }
        }
        let partitions: HashSet<_> =
            added.iter().chain(removed).map(|file| (file.spec_id, &file.partition)).collect();
        self.set("changed-partition-count", partitions.len());
    }

    pub(crate) fn count_manifests(
        &mut self,
        snapshot_id: i64,
        before: &[ManifestFile],
        after: &[ManifestFile],
    ) {
        let created =
            after.iter().filter(|manifest| manifest.added_snapshot_id == snapshot_id).count();
        let kept = after.len() - created;
        self.set("manifests-created", created);
        self.set("manifests-kept", kept);
        self.set("manifests-replaced", before.len().saturating_sub(kept));
    }

    pub(crate) fn finish(self) -> Properties {
        self.0
    }
}

fn tally(files: &[DataFile]) -> BTreeMap<Keys, u64> {
    let mut amounts = BTreeMap::new();
    let mut add = |keys: Keys, amount: u64| {
        let sum: &mut u64 = amounts.entry(keys).or_default();
        *sum = sum.saturating_add(amount);
    };
    for file in files {
        let (kind, rows) = match file.content {
            FileContent::Data => (DATA_FILES, RECORDS),
            FileContent::PositionDeletes if file.is_deletion_vector() => {
                (VECTORS, POSITION_DELETES)
            }
            FileContent::PositionDeletes => (POSITION_FILES, POSITION_DELETES),
            FileContent::EqualityDeletes => (EQUALITY_FILES, EQUALITY_DELETES),
        };
        add(kind, 1);
        add(rows, file.record_count);
        add(DELETE_FILES, (file.content != FileContent::Data).into());
        // Vectors share their file, so each counts for its own bytes.
        add(
            BYTES,
            file.content_size_in_bytes
                .filter(|_| file.is_deletion_vector())
                .unwrap_or(file.file_size_in_bytes),
        );
    }
    amounts
}
