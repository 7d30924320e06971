//! `files`, `entries` and their variants.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray};
use itertools::Itertools;

use super::Subject;
use super::columns::{Column, build, distinct_names, ints, lists, longs, maps, strings, structure};
use crate::Result;
use crate::columnar::datums_to_array;
use crate::manifest::{ColumnMetrics, DataFile, ManifestEntry};
use crate::spec::{Datum, Field, Type};

const READABLE_METRICS: Column<ManifestEntry> = ("readable_metrics", readable_metrics);

const METRICS: [Column<ManifestEntry>; 6] = [
    ("column_sizes", |rows, _| counts(rows, |column| column.column_size)),
    ("value_counts", |rows, _| counts(rows, |column| column.value_count)),
    ("null_value_counts", |rows, _| counts(rows, |column| column.null_count)),
    ("nan_value_counts", |rows, _| counts(rows, |column| column.nan_count)),
    ("lower_bounds", |rows, _| by_field_id(rows, |column| column.lower_bound.as_deref(), binaries)),
    ("upper_bounds", |rows, _| by_field_id(rows, |column| column.upper_bound.as_deref(), binaries)),
];

const DATA_FILE: Column<ManifestEntry> =
    ("data_file", |rows, subject| Ok(Arc::new(build(&data_file_columns(subject), rows, subject)?)));

/// Whether a column is built from column metrics, which are most of the cost of decoding a manifest.
pub(super) fn needs_metrics(column: &str) -> bool {
    METRICS.iter().chain([&READABLE_METRICS, &DATA_FILE]).any(|(name, _)| *name == column)
}

pub(super) fn entry_columns() -> Vec<Column<ManifestEntry>> {
    vec![
        ("status", |rows, _| ints(rows, |entry| Some(entry.status as i32))),
        ("snapshot_id", |rows, _| longs(rows, |entry| Some(entry.snapshot_id))),
        ("sequence_number", |rows, _| longs(rows, |entry| Some(entry.sequence_number))),
        ("file_sequence_number", |rows, _| longs(rows, |entry| entry.file_sequence_number)),
        DATA_FILE,
        READABLE_METRICS,
    ]
}

pub(super) fn file_columns(subject: &Subject) -> Vec<Column<ManifestEntry>> {
    let mut columns = data_file_columns(subject);
    columns.push(READABLE_METRICS);
    columns
}

fn data_file_columns(subject: &Subject) -> Vec<Column<ManifestEntry>> {
    let mut columns: Vec<Column<ManifestEntry>> = vec![
        ("content", |rows, _| ints(rows, |entry| Some(entry.file.content as i32))),
        ("file_path", |rows, _| strings(rows, |entry| Some(&entry.file.path))),
        ("file_format", |rows, _| strings(rows, |entry| Some(entry.file.format.as_str()))),
        ("spec_id", |rows, _| ints(rows, |entry| Some(entry.file.spec_id))),
    ];
    if !subject.partition_type.is_empty() {
        columns.push(("partition", |rows, subject| {
            subject.partition_type.array(
                &rows
                    .iter()
                    .map(|entry| subject.partition_type.values_of(&entry.file))
                    .collect_vec(),
            )
        }));
    }
    columns.push(("record_count", |rows, _| longs(rows, |entry| Some(entry.file.record_count))));
    columns.push(("file_size_in_bytes", |rows, _| {
        longs(rows, |entry| Some(entry.file.file_size_in_bytes))
    }));
    columns.extend(METRICS);
    columns.extend::<[Column<ManifestEntry>; 8]>([
        ("key_metadata", |rows, _| {
            Ok(Arc::new(BinaryArray::from_iter(
                rows.iter().map(|entry| entry.file.key_metadata.as_ref()),
            )))
        }),
        ("split_offsets", |rows, _| {
            listed(rows, DataFile::split_offsets, |items| longs(items, |offset| Some(*offset)))
        }),
        ("equality_ids", |rows, _| {
            listed(rows, DataFile::equality_ids, |items| ints(items, |id| Some(*id)))
        }),
        ("sort_order_id", |rows, _| ints(rows, |entry| entry.file.sort_order_id)),
        ("first_row_id", |rows, _| longs(rows, |entry| entry.file.first_row_id)),
        ("referenced_data_file", |rows, _| {
            strings(rows, |entry| entry.file.referenced_data_file.as_ref())
        }),
        ("content_offset", |rows, _| longs(rows, |entry| entry.file.content_offset)),
        ("content_size_in_bytes", |rows, _| longs(rows, |entry| entry.file.content_size_in_bytes)),
    ]);
    columns
}

/// A list for each file, null where it is empty.
fn listed<T: Clone>(
    rows: &[ManifestEntry],
    list: fn(&DataFile) -> &[T],
    array: fn(&[T]) -> Result<ArrayRef>,
) -> Result<ArrayRef> {
    let each = rows.iter().map(|entry| list(&entry.file)).collect_vec();
    lists(
        each.iter().map(|items| Some(items.len()).filter(|&length| length > 0)),
        array(&each.concat())?,
    )
}

fn counts(rows: &[ManifestEntry], count: fn(&ColumnMetrics) -> Option<u64>) -> Result<ArrayRef> {
    by_field_id(rows, count, |counts| longs(counts, |count| Some(*count)))
}

fn binaries(values: &[&[u8]]) -> Result<ArrayRef> {
    Ok(Arc::new(BinaryArray::from_iter_values(values)))
}

/// A map from field id to one metric for each file, null where the file has no metrics at all.
fn by_field_id<'a, T>(
    rows: &'a [ManifestEntry],
    metric: impl Fn(&'a ColumnMetrics) -> Option<T>,
    array: impl Fn(&[T]) -> Result<ArrayRef>,
) -> Result<ArrayRef> {
    let (mut lengths, mut ids, mut values) = (Vec::new(), Vec::new(), Vec::new());
    for metrics in rows.iter().map(|entry| &entry.file.metrics) {
        let start = ids.len();
        for (id, value) in
            metrics.iter().filter_map(|column| Some((column.field_id, metric(column)?)))
        {
            ids.push(id);
            values.push(value);
        }
        lengths.push((!metrics.is_empty()).then(|| ids.len() - start));
    }
    maps(lengths.into_iter(), ints(&ids, |id| Some(*id))?, array(&values)?)
}

/// The metrics of each primitive field under its full name, with bounds in the field's own type.
fn readable_metrics(rows: &[ManifestEntry], subject: &Subject) -> Result<ArrayRef> {
    let primitives = subject.schema.all_fields().filter(|field| !field.ty.is_nested());
    let named = primitives.filter_map(|field| Some((subject.schema.full_name(field.id)?, field)));
    let named = distinct_names(
        named
            .sorted_by(|left, right| left.0.cmp(&right.0))
            .map(|(name, field)| (name, field.id, field)),
    );
    Ok(Arc::new(structure(
        named.map(|(name, field)| (name, field_metrics(rows, field))),
        rows.len(),
    )?))
}

fn field_metrics(rows: &[ManifestEntry], field: &Field) -> Result<ArrayRef> {
    let metrics = rows.iter().map(|entry| entry.file.column_metrics(field.id)).collect_vec();
    let count =
        |count: fn(&ColumnMetrics) -> Option<u64>| longs(&metrics, |column| count((*column)?));
    let bound = |bound: fn(&ColumnMetrics) -> Option<&Vec<u8>>| {
        // A bound that was cut short may no longer be a value of its type.
        let values = metrics.iter().map(|column| {
            Datum::from_bytes(bound((*column)?)?, &field.ty).filter(|value| fits(value, field))
        });
        datums_to_array(values.collect_vec().iter().map(Option::as_ref), &field.ty)
    };
    let members = [
        ("column_size", count(|column| column.column_size)),
        ("value_count", count(|column| column.value_count)),
        ("null_value_count", count(|column| column.null_count)),
        ("nan_value_count", count(|column| column.nan_count)),
        ("lower_bound", bound(|column| column.lower_bound.as_ref())),
        ("upper_bound", bound(|column| column.upper_bound.as_ref())),
    ];
    Ok(Arc::new(structure(members, rows.len())?))
}

fn fits(value: &Datum, field: &Field) -> bool {
    !matches!((value, &field.ty), (Datum::Bytes(bytes), Type::Fixed(length)) if bytes.len() != *length as usize)
}
