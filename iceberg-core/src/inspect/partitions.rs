//! `partitions`, and the one partition type that covers all of a table's specs.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::array::ArrayRef;
use futures::TryStreamExt;
use itertools::Itertools;

use super::columns::{Column, distinct_names, instants, ints, longs, structure};
use super::{Span, Subject};
use crate::Result;
use crate::columnar::datums_to_array;
use crate::manifest::{DataFile, FileContent, ManifestEntry, Metrics};
use crate::spec::{Field, Partition, TableMetadata, Transform};

/// Every partition field that the table has had, in order of id.
#[derive(Clone, Debug)]
pub(super) struct PartitionType {
    fields: Vec<Field>,
    /// For each spec, where it has each of those fields.
    positions: HashMap<i32, Vec<Option<usize>>>,
}

impl PartitionType {
    pub(super) fn of(metadata: &TableMetadata) -> Self {
        // Format version 1 turns a dropped field void, and may use its id again for another column.
        let mut fields = BTreeMap::new();
        for spec in metadata.specs().iter().sorted_by_key(|spec| spec.id) {
            for (field, typed) in spec.fields.iter().zip(metadata.partition_type(spec)) {
                let key = (field.field_id, field.source_id);
                if field.transform != Transform::Void || !fields.contains_key(&key) {
                    fields.insert(key, typed);
                }
            }
        }
        let positions = metadata.specs().iter().map(|spec| {
            let position =
                |key| spec.fields.iter().position(|field| (field.field_id, field.source_id) == key);
            (spec.id, fields.keys().copied().map(position).collect())
        });
        Self { positions: positions.collect(), fields: fields.into_values().collect() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.fields.is_empty()
    }

    /// Under the names that [`Self::array`] gives them.
    pub(super) fn fields(&self) -> Vec<Field> {
        let named =
            distinct_names(self.fields.iter().map(|field| (field.name.clone(), field.id, field)));
        named.map(|(name, field)| Field::optional(field.id, name, field.ty.clone())).collect()
    }

    /// Where a spec has each of the fields.
    pub(super) fn positions(&self, spec_id: i32) -> &[Option<usize>] {
        self.positions.get(&spec_id).map_or(&[], Vec::as_slice)
    }

    /// A file's partition, with null for the fields that its spec lacks.
    pub(super) fn values_of(&self, file: &DataFile) -> Partition {
        self.positions(file.spec_id)
            .iter()
            .map(|position| file.partition.get((*position)?)?.clone())
            .collect()
    }

    pub(super) fn array(&self, partitions: &[Partition]) -> Result<ArrayRef> {
        let members = self.fields.iter().enumerate().map(|(position, field)| {
            let values = partitions.iter().map(|partition| partition.get(position)?.as_ref());
            (field.name.clone(), field.id, datums_to_array(values, &field.ty))
        });
        Ok(Arc::new(structure(distinct_names(members), partitions.len())?))
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Sum {
    pub(super) records: u64,
    pub(super) files: u64,
    pub(super) bytes: u64,
}

#[derive(Default)]
pub(super) struct Totals {
    pub(super) spec_id: i32,
    pub(super) data: Sum,
    /// With the deletion vectors.
    pub(super) position_deletes: Sum,
    pub(super) deletion_vectors: u64,
    pub(super) equality_deletes: Sum,
    /// The time and id of the last snapshot among those of the entries, unless all have expired.
    pub(super) last_updated: Option<(i64, i64)>,
}

impl Totals {
    pub(super) fn new(spec_id: i32) -> Self {
        Self { spec_id, ..Self::default() }
    }

    pub(super) fn add(&mut self, entry: &ManifestEntry, table: &TableMetadata) {
        let file = &entry.file;
        let updated =
            table.snapshot(entry.snapshot_id).map(|snapshot| (snapshot.timestamp_ms, snapshot.id));
        if updated > self.last_updated {
            (self.last_updated, self.spec_id) = (updated, file.spec_id);
        }
        if !entry.is_live() {
            return;
        }
        let sum = match file.content {
            FileContent::Data => &mut self.data,
            FileContent::PositionDeletes => &mut self.position_deletes,
            FileContent::EqualityDeletes => &mut self.equality_deletes,
        };
        sum.records = sum.records.saturating_add(file.record_count);
        sum.bytes = sum.bytes.saturating_add(file.file_size_in_bytes);
        sum.files += 1;
        self.deletion_vectors += u64::from(file.is_deletion_vector());
    }
}

pub(super) async fn totals(subject: Arc<Subject>) -> Result<Vec<(Partition, Totals)>> {
    let mut partitions = BTreeMap::new();
    let mut manifests = subject.entries(Span::One, None, true, Metrics::NONE);
    while let Some(entries) = manifests.try_next().await? {
        for entry in entries {
            let totals = partitions.entry(subject.partition_type.values_of(&entry.file));
            totals
                .or_insert_with(|| Totals::new(entry.file.spec_id))
                .add(&entry, subject.table.metadata());
        }
    }
    Ok(partitions.into_iter().collect())
}

pub(super) fn columns(subject: &Subject) -> Vec<Column<(Partition, Totals)>> {
    let mut columns: Vec<Column<(Partition, Totals)>> = vec![
        ("partition", |rows, subject| {
            subject.partition_type.array(&rows.iter().map(|row| row.0.clone()).collect_vec())
        }),
        ("spec_id", |rows, _| ints(rows, |(_, totals)| Some(totals.spec_id))),
        ("record_count", |rows, _| longs(rows, |(_, totals)| Some(totals.data.records))),
        ("file_count", |rows, _| ints(rows, |(_, totals)| Some(totals.data.files))),
        ("total_data_file_size_in_bytes", |rows, _| {
            longs(rows, |(_, totals)| Some(totals.data.bytes))
        }),
        ("position_delete_record_count", |rows, _| {
            longs(rows, |(_, totals)| Some(totals.position_deletes.records))
        }),
        ("position_delete_file_count", |rows, _| {
            ints(rows, |(_, totals)| Some(totals.position_deletes.files))
        }),
        ("equality_delete_record_count", |rows, _| {
            longs(rows, |(_, totals)| Some(totals.equality_deletes.records))
        }),
        ("equality_delete_file_count", |rows, _| {
            ints(rows, |(_, totals)| Some(totals.equality_deletes.files))
        }),
        ("last_updated_at", |rows, _| instants(rows, |(_, totals)| Some(totals.last_updated?.0))),
        ("last_updated_snapshot_id", |rows, _| {
            longs(rows, |(_, totals)| Some(totals.last_updated?.1))
        }),
    ];
    if subject.partition_type.is_empty() {
        columns.drain(..2);
    }
    columns
}
