//! Finds the delete files that apply to a data file.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use crate::expr::{MetricsView, Rows};
use crate::manifest::{DataFile, FileContent, ManifestEntry};
use crate::spec::{FieldId, Partition, TableMetadata, Type};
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
        || delete.path_metrics().is_none_or(|paths| {
            paths.lower_bound.as_deref().is_none_or(|lower| lower <= path)
                && paths
                    .upper_bound
                    .as_deref()
                    .is_none_or(|upper| path <= upper || path.starts_with(upper))
        })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::manifest::{ColumnMetrics, EntryStatus, FileFormat};
    use crate::spec::Datum;

    fn entry(path: &str, sequence_number: i64, spec_id: i32, file: DataFile) -> ManifestEntry {
        let partition = if spec_id == 0 { Vec::new() } else { vec![Some(Datum::Int(1))] };
        let file = DataFile { path: path.into(), spec_id, partition, record_count: 5, ..file };
        ManifestEntry {
            status: EntryStatus::Added,
            snapshot_id: 1,
            sequence_number,
            file_sequence_number: None,
            file,
        }
    }

    fn positions() -> DataFile {
        DataFile { content: FileContent::PositionDeletes, ..DataFile::default() }
    }

    fn keys() -> DataFile {
        DataFile {
            content: FileContent::EqualityDeletes,
            equality_ids: vec![1],
            ..DataFile::default()
        }
    }

    fn between(field_id: FieldId, lower: i32, upper: i32, nulls: u64) -> Vec<ColumnMetrics> {
        let (lower_bound, upper_bound) =
            (Some(lower.to_le_bytes().into()), Some(upper.to_le_bytes().into()));
        vec![ColumnMetrics {
            field_id,
            lower_bound,
            upper_bound,
            null_count: Some(nulls),
            ..ColumnMetrics::default()
        }]
    }

    /// The deletes that reach a data file with sequence number 5, under spec 1.
    fn reaching(metrics: Vec<ColumnMetrics>, deletes: Vec<ManifestEntry>) -> Vec<String> {
        let spec = |id: i32| json!({"spec-id": id, "fields": [{"name": "p", "transform": format!("bucket[{id}]"), "source-id": 1}]});
        let column =
            |id: i32| json!({"id": id, "name": id.to_string(), "required": false, "type": "int"});
        let metadata = serde_json::from_value(json!({
            "format-version": 2, "location": "/t", "last-updated-ms": 1, "last-column-id": 2,
            "schema": {"type": "struct", "fields": [column(1), column(2)]},
            "partition-specs": [{"spec-id": 0, "fields": []}, spec(1), spec(2)],
        }));
        let index = DeleteIndex::new(&metadata.unwrap(), deletes).unwrap();
        let found = index
            .deletes_for(&entry("data", 5, 1, DataFile { metrics, ..DataFile::default() }))
            .unwrap();
        itertools::sorted(found.iter().map(|delete| delete.file.path.clone())).collect()
    }

    #[test]
    fn only_position_deletes_reach_their_own_commit() {
        let deletes = [4, 5, 6].map(|n| {
            [entry(&format!("keys{n}"), n, 1, keys()), entry(&format!("pos{n}"), n, 1, positions())]
        });
        assert_eq!(reaching(Vec::new(), deletes.concat()), ["keys6", "pos5", "pos6"]);
    }

    #[test]
    fn only_unpartitioned_equality_deletes_are_global() {
        let deletes = [0, 2].map(|spec| {
            [
                entry(&format!("keys{spec}"), 6, spec, keys()),
                entry(&format!("pos{spec}"), 6, spec, positions()),
            ]
        });
        assert_eq!(reaching(Vec::new(), deletes.concat()), ["keys0"]);
    }

    #[test]
    fn a_vector_replaces_position_deletes_of_its_own_file() {
        let vector = |target: &str| DataFile {
            format: FileFormat::Puffin,
            referenced_data_file: Some(target.into()),
            ..positions()
        };
        let others = [entry("keys", 6, 1, keys()), entry("pos", 6, 1, positions())];
        assert_eq!(
            reaching(Vec::new(), [&others[..], &[entry("vector", 7, 1, vector("data"))]].concat()),
            ["keys", "vector"]
        );
        assert_eq!(
            reaching(Vec::new(), [&others[..], &[entry("vector", 7, 1, vector("other"))]].concat()),
            ["keys", "pos"]
        );
    }

    #[test]
    fn path_bounds_count_only_when_spelled_like_the_delete_file() {
        let naming = |own_path, target: &str| {
            let (field_id, bound) = (crate::spec::DELETE_FILE_PATH_ID, Some(Vec::from(target)));
            let paths = ColumnMetrics {
                field_id,
                lower_bound: bound.clone(),
                upper_bound: bound,
                ..ColumnMetrics::default()
            };
            entry(own_path, 6, 1, DataFile { metrics: vec![paths], ..positions() })
        };
        assert_eq!(
            reaching(
                Vec::new(),
                vec![naming("s3://b/alike", "s3://b/x"), naming("s3://b/moved", "/x")]
            ),
            ["s3://b/moved"]
        );
    }

    #[test]
    fn only_key_bounds_rule_equality_deletes_out() {
        let delete = |name, metrics| entry(name, 6, 1, DataFile { metrics, ..keys() });
        let deletes = vec![
            delete("apart", between(1, 20, 30, 0)),
            delete("meeting", between(1, 9, 30, 0)),
            delete("not a key", between(2, 20, 30, 0)),
            delete("null key", between(1, 20, 30, 1)),
        ];
        assert_eq!(
            reaching([between(1, 0, 9, 1), between(2, 0, 9, 0)].concat(), deletes),
            ["meeting", "not a key", "null key"]
        );
    }
}
