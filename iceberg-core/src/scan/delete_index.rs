//! Finds the delete files that apply to a data file.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use crate::expr::{MetricsView, Rows};
use crate::manifest::{DataFile, FileContent, ManifestEntry};
use crate::spec::{DELETE_FILE_PATH_ID, FieldId, Partition, TableMetadata, Type};
use crate::{Error, Result};

/// Deletes in order of sequence number.
type Deletes = Vec<Arc<ManifestEntry>>;

#[derive(Debug, Default)]
pub(crate) struct DeleteIndex {
    by_data_file: HashMap<String, Deletes>,
    by_partition: HashMap<i32, HashMap<Partition, Deletes>>,
    global: Deletes,
    /// The key columns of equality deletes whose bounds can be compared.
    keys: HashMap<FieldId, Type>,
}

impl DeleteIndex {
    /// Indexes live entries of delete manifests, read with all their metrics.
    pub(crate) fn new(
        metadata: &TableMetadata,
        entries: impl IntoIterator<Item = ManifestEntry>,
    ) -> Result<Self> {
        let mut entries: Vec<_> = entries.into_iter().collect();
        entries.sort_by_key(|entry| entry.sequence_number);
        let mut index = Self::default();
        for entry in entries {
            let file = &entry.file;
            let target = file
                .referenced_data_file()
                .filter(|_| file.content == FileContent::PositionDeletes);
            let group = match (file.content, target) {
                (FileContent::Data, _) => {
                    return Err(Error::corrupt(
                        &file.path,
                        "a delete manifest lists it as a data file",
                    ));
                }
                (_, Some(target)) => index.by_data_file.entry(target.to_owned()).or_default(),
                _ if file.is_deletion_vector() => {
                    return Err(Error::corrupt(
                        &file.path,
                        "its deletion vector references no data file",
                    ));
                }
                (FileContent::EqualityDeletes, _) if file.equality_ids.is_empty() => {
                    return Err(Error::corrupt(
                        &file.path,
                        "its manifest entry names no equality columns",
                    ));
                }
                (FileContent::EqualityDeletes, _)
                    if metadata.spec_by_id(file.spec_id)?.is_unpartitioned() =>
                {
                    &mut index.global
                }
                _ => index
                    .by_partition
                    .entry(file.spec_id)
                    .or_default()
                    .entry(file.partition.clone())
                    .or_default(),
            };
            for &id in &file.equality_ids {
                let key = metadata.schema_with_field(id).and_then(|schema| schema.field(id));
                if let Some(key) =
                    key.filter(|key| key.ty().is_comparable() && !key.ty().is_floating())
                {
                    index.keys.entry(id).or_insert_with(|| key.ty().clone());
                }
            }
            group.push(Arc::new(entry));
        }
        Ok(index)
    }

    /// The columns whose metrics in a data file can rule equality deletes out.
    pub(crate) fn key_ids(&self) -> BTreeSet<FieldId> {
        self.keys.keys().copied().collect()
    }

    pub(crate) fn deletes_for(&self, data: &ManifestEntry) -> Result<Vec<Arc<ManifestEntry>>> {
        let file = &data.file;
        let in_partition = self
            .by_partition
            .get(&file.spec_id)
            .and_then(|partitions| partitions.get(&file.partition));
        let groups = [self.by_data_file.get(&file.path), in_partition, Some(&self.global)];
        let not_older = groups.into_iter().flatten().flat_map(|group| {
            &group[group.partition_point(|delete| delete.sequence_number < data.sequence_number)..]
        });
        let applies = |delete: &&Arc<ManifestEntry>| match delete.file.content {
            FileContent::EqualityDeletes => {
                delete.sequence_number > data.sequence_number
                    && self.keys_may_meet(&delete.file, file)
            }
            _ => may_name(&delete.file, file),
        };
        let mut deletes: Vec<_> = not_older.filter(applies).cloned().collect();
        match deletes.iter().filter(|delete| delete.file.is_deletion_vector()).count() {
            0 => {}
            // A vector already holds every earlier position delete of its file.
            1 => deletes.retain(|delete| {
                delete.file.is_deletion_vector()
                    || delete.file.content == FileContent::EqualityDeletes
            }),
            _ => {
                return Err(Error::corrupt(
                    &file.path,
                    "the snapshot has more than one deletion vector for it",
                ));
            }
        }
        Ok(deletes)
    }

    /// Only key columns count: the other columns of a delete file say nothing of the rows it removes.
    fn keys_may_meet(&self, delete: &DataFile, data: &DataFile) -> bool {
        delete.equality_ids.iter().all(|id| {
            let (Some(ty), Some(deleted), Some(held)) = (self.keys.get(id), delete.column_metrics(*id), data.column_metrics(*id))
            else {
                return true;
            };
            let deleted = MetricsView::of(deleted).range(ty, delete.record_count);
            let held = MetricsView::of(held).range(ty, data.record_count);
            let is_below = |upper, lower| matches!((upper, lower), (Some(upper), Some(lower)) if upper < lower);
            let values_apart = deleted.nulls == Rows::All
                || held.nulls == Rows::All
                || is_below(deleted.upper, held.lower)
                || is_below(held.upper, deleted.lower);
            !values_apart || (deleted.nulls != Rows::None && held.nulls != Rows::None)
        })
    }
}

/// Whether a position delete file's bounds on `file_path` admit a data file.
fn may_name(delete: &DataFile, data: &DataFile) -> bool {
    let path = data.path.as_bytes();
    delete.referenced_data_file.is_some()
        || delete.column_metrics(DELETE_FILE_PATH_ID).is_none_or(|paths| {
            paths.lower_bound.as_deref().is_none_or(|lower| lower <= path)
                && paths
                    .upper_bound
                    .as_deref()
                    .is_none_or(|upper| path <= upper || path.starts_with(upper))
        })
}
