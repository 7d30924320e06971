//! `manifests` and `all_manifests`.

use std::sync::Arc;

use arrow::array::ArrayRef;

use super::columns::{Column, booleans, ints, lists, longs, strings, structure};
use super::{Span, Subject};
use crate::Result;
use crate::manifest::ManifestContent::{self, Data, Deletes};
use crate::manifest::ManifestFile;
use crate::spec::Datum;

/// A snapshot's id, and one of its manifests.
type Listed = (i64, ManifestFile);

pub(super) fn columns(span: Span) -> Vec<Column<Listed>> {
    let mut columns: Vec<Column<Listed>> = vec![
        ("content", |rows, _| ints(rows, |(_, manifest)| Some(manifest.content as i32))),
        ("path", |rows, _| strings(rows, |(_, manifest)| Some(&manifest.path))),
        ("length", |rows, _| longs(rows, |(_, manifest)| Some(manifest.length))),
        ("partition_spec_id", |rows, _| ints(rows, |(_, manifest)| Some(manifest.spec_id))),
        ("added_snapshot_id", |rows, _| {
            longs(rows, |(_, manifest)| Some(manifest.added_snapshot_id))
        }),
        ("added_data_files_count", |rows, _| {
            counts(rows, Data, |manifest| manifest.added_files_count)
        }),
        ("existing_data_files_count", |rows, _| {
            counts(rows, Data, |manifest| manifest.existing_files_count)
        }),
        ("deleted_data_files_count", |rows, _| {
            counts(rows, Data, |manifest| manifest.deleted_files_count)
        }),
        ("added_delete_files_count", |rows, _| {
            counts(rows, Deletes, |manifest| manifest.added_files_count)
        }),
        ("existing_delete_files_count", |rows, _| {
            counts(rows, Deletes, |manifest| manifest.existing_files_count)
        }),
        ("deleted_delete_files_count", |rows, _| {
            counts(rows, Deletes, |manifest| manifest.deleted_files_count)
        }),
        ("partition_summaries", summaries),
    ];
    if span == Span::All {
        columns.push(("reference_snapshot_id", |rows, _| {
            longs(rows, |(snapshot_id, _)| Some(*snapshot_id))
        }));
    }
    columns
}

fn counts(
    rows: &[Listed],
    content: ManifestContent,
    count: fn(&ManifestFile) -> Option<u64>,
) -> Result<ArrayRef> {
    ints(rows, |(_, manifest)| if manifest.content == content { count(manifest) } else { Some(0) })
}

fn summaries(rows: &[Listed], subject: &Subject) -> Result<ArrayRef> {
    let metadata = subject.table.metadata();
    let (mut lengths, mut summaries) = (Vec::new(), Vec::new());
    for (_, manifest) in rows {
        let spec = metadata.spec_by_id(manifest.spec_id)?;
        for (summary, field, typed) in
            itertools::izip!(&manifest.partitions, &spec.fields, metadata.partition_type(spec))
        {
            let text = |bound: &Option<Vec<u8>>| {
                Some(
                    field
                        .transform
                        .display_value(&Datum::from_bytes(bound.as_ref()?, &typed.ty)?, &typed.ty),
                )
            };
            summaries.push((summary, text(&summary.lower_bound), text(&summary.upper_bound)));
        }
        lengths.push(Some(manifest.partitions.len().min(spec.fields.len())));
    }
    let members = [
        ("contains_null", booleans(&summaries, |summary| Some(summary.0.contains_null))),
        ("contains_nan", booleans(&summaries, |summary| summary.0.contains_nan)),
        ("lower_bound", strings(&summaries, |summary| summary.1.as_ref())),
        ("upper_bound", strings(&summaries, |summary| summary.2.as_ref())),
    ];
    lists(lengths.into_iter(), Arc::new(structure(members, summaries.len())?))
}
