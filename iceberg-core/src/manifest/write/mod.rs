//! Encoding manifests and manifest lists.

mod avro;
mod layout;

use itertools::Itertools;

use self::avro::Container;
use super::{EntryStatus, FieldSummary, ManifestContent, ManifestEntry, ManifestFile};
use crate::spec::{
    Datum, Field, FormatVersion, PartitionField, PartitionSpec, Snapshot, TableMetadata, Transform,
    Type,
};
use crate::{Error, Result};

/// In place of a sequence number that is inherited from the commit, so that a retry can reuse the manifest.
pub(crate) const UNASSIGNED: i64 = -1;

/// Encodes `entries`, which share a partition spec and a kind of content, as manifests of about `target_bytes` each.
///
/// The descriptions have no path yet, and their sequence number is `UNASSIGNED`.
pub fn encode_manifests(
    table: &TableMetadata,
    snapshot_id: i64,
    mut entries: Vec<ManifestEntry>,
    target_bytes: u64,
) -> Result<Vec<(ManifestFile, Vec<u8>)>> {
    let Some(first) = entries.first() else {
        return Ok(Vec::new());
    };
    let (spec, content) =
        (table.spec_by_id(first.file.spec_id)?, ManifestContent::of(first.file.content));
    if let Some(field) = spec.fields.iter().find(|field| !is_writable(table, field)) {
        return Err(Error::Unsupported(format!(
            "writing files under partition field {} ({})",
            field.name, field.transform
        )));
    }
    let partition_type = table.partition_type(spec);
    entries.iter_mut().try_for_each(|entry| conform_partition(entry, &partition_type))?;

    let columns = layout::entry_columns(table.format_version, partition_type);
    let container =
        Container::new(table, "manifest_entry", columns, manifest_header(table, spec, content)?)?;
    let mut manifests = Vec::new();
    let mut rest = entries.as_slice();
    while !rest.is_empty() {
        let (bytes, count) = container.encode(rest, target_bytes)?;
        let (written, later) = rest.split_at(count);
        let manifest = ManifestFile {
            length: bytes.len() as u64,
            content,
            added_snapshot_id: snapshot_id,
            ..describe(spec, written)
        };
        manifests.push((manifest, bytes));
        rest = later;
    }
    Ok(manifests)
}

/// Encodes the manifest list of `snapshot`.
pub fn encode_manifest_list(
    table: &TableMetadata,
    snapshot: &Snapshot,
    manifests: &[ManifestFile],
) -> Result<Vec<u8>> {
    let mut header = vec![
        ("format-version", table.format_version.to_string()),
        ("snapshot-id", snapshot.id.to_string()),
        (
            "parent-snapshot-id",
            snapshot.parent_id.map_or_else(|| "null".into(), |id| id.to_string()),
        ),
    ];
    if table.format_version >= FormatVersion::V2 {
        header.push(("sequence-number", snapshot.sequence_number.to_string()));
    }
    header.extend(snapshot.first_row_id.map(|id| ("first-row-id", id.to_string())));
    let fieldless =
        table.specs.iter().filter(|spec| spec.fields.is_empty()).map(|spec| spec.id).collect();
    let columns = layout::list_columns(table.format_version, fieldless);
    Ok(Container::new(table, "manifest_file", columns, header)?.encode(manifests, u64::MAX)?.0)
}

/// Whether the values of a partition field are understood well enough to be written again.
pub(crate) fn is_writable(table: &TableMetadata, field: &PartitionField) -> bool {
    match field.transform {
        Transform::Unknown(_) => false,
        Transform::Identity | Transform::Truncate(_) => {
            table.schema_with_field(field.source_id).is_some()
        }
        _ => true,
    }
}

impl ManifestContent {
    pub(crate) fn of(content: super::FileContent) -> Self {
        if content == super::FileContent::Data { Self::Data } else { Self::Deletes }
    }
}

impl ManifestFile {
    /// Fills in the counts of files and rows.
    pub(crate) fn count(&mut self, entries: &[ManifestEntry]) {
        let totals = |status| {
            let files = entries.iter().filter(|entry| entry.status == status);
            let (files, rows) = files.fold((0, 0_u64), |(files, rows), entry| {
                (files + 1, rows.saturating_add(entry.file.record_count))
            });
            (Some(files), Some(rows))
        };
        (self.added_files_count, self.added_rows_count) = totals(EntryStatus::Added);
        (self.existing_files_count, self.existing_rows_count) = totals(EntryStatus::Existing);
        (self.deleted_files_count, self.deleted_rows_count) = totals(EntryStatus::Deleted);
    }
}

/// Widens partition values that predate the promotion of their column.
fn conform_partition(entry: &mut ManifestEntry, partition_type: &[Field]) -> Result<()> {
    let file = &mut entry.file;
    let misfit = || {
        Error::Invalid(format!(
            "the partition of {} does not fit partition spec {}",
            file.path, file.spec_id
        ))
    };
    if file.partition.len() != partition_type.len() {
        return Err(misfit());
    }
    for (value, field) in file.partition.iter_mut().zip(partition_type) {
        match (&value, &field.ty) {
            (None, _) | (Some(Datum::String(_)), Type::String) => {}
            (Some(narrow), ty) => *value = Some(narrow.as_type(ty).ok_or_else(misfit)?),
        }
    }
    Ok(())
}

fn manifest_header(
    table: &TableMetadata,
    spec: &PartitionSpec,
    content: ManifestContent,
) -> Result<Vec<(&'static str, String)>> {
    // Readers bind the spec to this schema, so it should have the spec's columns even if they have since been dropped.
    let mut schemas = std::iter::once(table.schema()).chain(table.schemas.iter().rev());
    let schema = schemas
        .find(|schema| spec.fields.iter().all(|field| schema.field(field.source_id).is_some()));
    let schema = schema.unwrap_or(table.schema());
    let fault = |cause: serde_json::Error| Error::Internal(cause.to_string());
    let mut header = vec![
        ("schema", serde_json::to_string(schema).map_err(fault)?),
        ("schema-id", schema.id().to_string()),
        ("partition-spec", serde_json::to_string(&spec.fields).map_err(fault)?),
        ("partition-spec-id", spec.id.to_string()),
        ("format-version", table.format_version.to_string()),
    ];
    if table.format_version >= FormatVersion::V2 {
        header.push((
            "content",
            if content == ManifestContent::Data { "data" } else { "deletes" }.into(),
        ));
    }
    Ok(header)
}

fn describe(spec: &PartitionSpec, entries: &[ManifestEntry]) -> ManifestFile {
    let assigned = entries
        .iter()
        .filter(|entry| entry.is_live())
        .map(|entry| entry.sequence_number)
        .filter(|number| *number != UNASSIGNED);
    let summaries: Option<Vec<_>> =
        (0..spec.fields.len()).map(|position| summarize(entries, position)).collect();
    let mut manifest = ManifestFile {
        spec_id: spec.id,
        sequence_number: UNASSIGNED,
        min_sequence_number: assigned.min().unwrap_or(UNASSIGNED),
        partitions: summaries.unwrap_or_default(),
        ..ManifestFile::default()
    };
    manifest.count(entries);
    manifest
}

/// The range of one partition field, or `None` if no bounds would be right for every reader.
fn summarize(entries: &[ManifestEntry], position: usize) -> Option<FieldSummary> {
    let values =
        || entries.iter().map(|entry| entry.file.partition.get(position).and_then(Option::as_ref));
    let range = values().flatten().filter(|value| !value.is_nan()).minmax().into_option();
    if let Some((Datum::Uuid(lower), Datum::Uuid(upper))) = range {
        // Java orders UUIDs as two signed halves.
        let signed = |id: &uuid::Uuid| (id.as_u64_pair().0 as i64, id.as_u64_pair().1 as i64);
        let is_inside = |value: &Datum| matches!(value, Datum::Uuid(id) if (signed(lower)..=signed(upper)).contains(&signed(id)));
        if !values().flatten().all(is_inside) {
            return None;
        }
    }
    Some(FieldSummary {
        contains_null: values().any(|value| value.is_none()),
        contains_nan: Some(values().flatten().any(Datum::is_nan)),
        lower_bound: range.map(|(lower, _)| lower.to_bytes()),
        upper_bound: range.map(|(_, upper)| upper.to_bytes()),
    })
}
