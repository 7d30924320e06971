//! Snapshot summaries.

use std::collections::{BTreeMap, HashSet};

use itertools::{Itertools, izip};
use url::form_urlencoded;

use crate::Result;
use crate::commit::keys;
use crate::manifest::{DataFile, FileContent, ManifestFile};
use crate::spec::{Operation, Partition, PartitionSpec, Properties, Snapshot, TableMetadata};

/// A quantity's keys: how much was added, how much removed, and the total if summaries keep one.
type Keys = (&'static str, &'static str, Option<&'static str>);
type Tally = BTreeMap<Keys, u64>;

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
        changes(&gains, &losses).for_each(|(key, amount)| self.set(key, amount));
        for keys @ (_, _, total_key) in QUANTITIES {
            let [gain, loss] =
                [&gains, &losses].map(|tally| tally.get(&keys).copied().unwrap_or(0));
            // A total that the parent lacks stays unknown.
            let total = |key| match parent {
                Some(parent) => parent.summary_count(key)?.checked_add(gain)?.checked_sub(loss),
                None => Some(gain),
            };
            if let Some((key, total)) = total_key.and_then(|key| Some((key, total(key)?))) {
                self.set(key, total);
            }
        }
        self.set("changed-partition-count", partitions(added, removed).len());
    }

    /// Records the changes in each partition, if the table asks for that and they are few enough.
    pub(super) fn count_by_partition(
        &mut self,
        table: &TableMetadata,
        added: &[DataFile],
        removed: &[DataFile],
    ) -> Result<()> {
        let limit: usize = table.property(keys::SUMMARY_PARTITION_LIMIT)?.unwrap_or(0);
        let changed = partitions(added, removed);
        if changed.len() > limit {
            return Ok(());
        }
        for (spec_id, partition) in changed {
            let spec = table.spec_by_id(spec_id)?;
            if spec.is_unpartitioned() {
                continue;
            }
            let is_here =
                |file: &&DataFile| file.spec_id == spec_id && file.partition == *partition;
            let [gains, losses] = [added, removed].map(|files| tally(files.iter().filter(is_here)));
            let counts = changes(&gains, &losses).map(|(key, amount)| format!("{key}={amount}"));
            self.set(
                &format!("partitions.{}", partition_path(table, spec, partition)),
                counts.format(","),
            );
            self.set("partition-summaries-included", true);
        }
        Ok(())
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

fn partitions<'a>(added: &'a [DataFile], removed: &'a [DataFile]) -> HashSet<(i32, &'a Partition)> {
    added.iter().chain(removed).map(|file| (file.spec_id, &file.partition)).collect()
}

/// `name=value/name=value`, form-encoded. Unlike a folder's name, it is never cut short.
fn partition_path(table: &TableMetadata, spec: &PartitionSpec, partition: &Partition) -> String {
    let fields = izip!(&spec.fields, table.partition_type(spec), partition);
    let mut pairs = fields.map(|(field, typed, value)| {
        let text = value.as_ref().map(|value| field.transform.display_value(value, &typed.ty));
        form_urlencoded::Serializer::new(String::new())
            .append_pair(&field.name, text.as_deref().unwrap_or("null"))
            .finish()
    });
    pairs.join("/")
}

/// The key and the amount of each quantity that was added or removed.
fn changes(gains: &Tally, losses: &Tally) -> impl Iterator<Item = (&'static str, u64)> {
    let gains = gains.iter().map(|(keys, amount)| (keys.0, *amount));
    let losses = losses.iter().map(|(keys, amount)| (keys.1, *amount));
    gains.chain(losses).filter(|(_, amount)| *amount > 0)
}

fn tally<'a>(files: impl IntoIterator<Item = &'a DataFile>) -> Tally {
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
