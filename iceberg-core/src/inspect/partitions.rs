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
use crate::manifest::{DataFile, FileContent, Metrics};
use crate::spec::{Field, Partition, TableMetadata, Transform};

/// Every partition field that the table has had, in order of id.
#[derive(Debug)]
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

    /// A file's partition, with null for the fields that its spec lacks.
    pub(super) fn values_of(&self, file: &DataFile) -> Partition {
        let positions = self.positions.get(&file.spec_id).into_iter().flatten();
        positions.map(|position| file.partition.get((*position)?)?.clone()).collect()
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
struct Sum {
    records: u64,
    files: u64,
    bytes: u64,
}

#[derive(Default)]
pub(super) struct Totals {
    spec_id: i32,
    data: Sum,
    position_deletes: Sum,
    equality_deletes: Sum,
    /// The time and id of the last snapshot to add one of the files, unless all have expired.
    last_updated: Option<(i64, i64)>,
}

pub(super) async fn totals(subject: Arc<Subject>) -> Result<Vec<(Partition, Totals)>> {
    let mut partitions = BTreeMap::new();
    let mut manifests = subject.entries(Span::One, None, true, Metrics::NONE);
    while let Some(entries) = manifests.try_next().await? {
        for entry in entries {
            let file = &entry.file;
            let totals = partitions.entry(subject.partition_type.values_of(file));
            let totals =
                totals.or_insert_with(|| Totals { spec_id: file.spec_id, ..Totals::default() });
            let added = subject
                .table
                .metadata()
                .snapshot(entry.snapshot_id)
                .map(|snapshot| (snapshot.timestamp_ms, snapshot.id));
            if added > totals.last_updated {
                (totals.last_updated, totals.spec_id) = (added, file.spec_id);
            }
            let sum = match file.content {
                FileContent::Data => &mut totals.data,
                FileContent::PositionDeletes => &mut totals.position_deletes,
                FileContent::EqualityDeletes => &mut totals.equality_deletes,
            };
            sum.records = sum.records.saturating_add(file.record_count);
            sum.bytes = sum.bytes.saturating_add(file.file_size_in_bytes);
            sum.files += 1;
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
