//! Decodes manifest lists.

use bytes::Bytes;

use super::avro::{Container, Cursor, Decoded, Member, Node, Value};
use super::{FieldSummary, ManifestContent, ManifestFile};
use crate::spec::FieldId;

type Setter<T> = fn(&mut T, &mut Cursor<'_>, &Node) -> Decoded<()>;

macro_rules! set {
    ($field:ident, |$value:ident| $converted:expr) => {
        |target, cursor, node| {
            let $value: Value<'_> = cursor.value(node)?;
            target.$field = $converted;
            Ok(())
        }
    };
}

const MANIFEST: &[(FieldId, &str, Setter<ManifestFile>)] = &[
    (500, "manifest_path", set!(path, |value| value.text()?.unwrap_or_default())),
    (501, "manifest_length", set!(length, |value| value.count().unwrap_or(0))),
    (502, "partition_spec_id", set!(spec_id, |value| value.integer().unwrap_or(0).try_into()?)),
    (517, "content", set!(content, |value| content(value)?)),
    (515, "sequence_number", set!(sequence_number, |value| value.integer().unwrap_or(0))),
    (516, "min_sequence_number", set!(min_sequence_number, |value| value.integer().unwrap_or(0))),
    (503, "added_snapshot_id", set!(added_snapshot_id, |value| value.integer().unwrap_or(0))),
    (504, "added_files_count", set!(added_files_count, |value| value.count())),
    (504, "added_data_files_count", set!(added_files_count, |value| value.count())),
    (505, "existing_files_count", set!(existing_files_count, |value| value.count())),
    (505, "existing_data_files_count", set!(existing_files_count, |value| value.count())),
    (506, "deleted_files_count", set!(deleted_files_count, |value| value.count())),
    (506, "deleted_data_files_count", set!(deleted_files_count, |value| value.count())),
    (512, "added_rows_count", set!(added_rows_count, |value| value.count())),
    (513, "existing_rows_count", set!(existing_rows_count, |value| value.count())),
    (514, "deleted_rows_count", set!(deleted_rows_count, |value| value.count())),
    (507, "partitions", read_summaries),
    (519, "key_metadata", set!(key_metadata, |value| value.bytes().map(Vec::from))),
    (520, "first_row_id", set!(first_row_id, |value| value.integer())),
];

const SUMMARY: &[(FieldId, &str, Setter<FieldSummary>)] = &[
    (509, "contains_null", set!(contains_null, |value| value.integer() != Some(0))),
    (518, "contains_nan", set!(contains_nan, |value| value.integer().map(|flag| flag != 0))),
    (510, "lower_bound", set!(lower_bound, |value| value.bytes().map(Vec::from))),
    (511, "upper_bound", set!(upper_bound, |value| value.bytes().map(Vec::from))),
];

/// The manifests that a manifest list names.
pub fn decode(file: &Bytes) -> Decoded<Vec<ManifestFile>> {
    let container = Container::open(file)?;
    let schema = container.schema()?;
    let mut manifests = Vec::new();
    container.for_each_block(|records, count| {
        for _ in 0..count {
            let manifest = read_record(records, &schema, MANIFEST)?;
            if manifest.path.is_empty() {
                return Err("a record has no manifest_path, so it is not a manifest list".into());
            }
            manifests.push(manifest);
        }
        Ok(())
    })?;
    Ok(manifests)
}

fn read_record<T: Default>(
    cursor: &mut Cursor<'_>,
    node: &Node,
    setters: &[(FieldId, &str, Setter<T>)],
) -> Decoded<T> {
    let Node::Record(members) = cursor.branch(node)? else {
        return Err("it is not a manifest list".into());
    };
    let mut record = T::default();
    for member @ Member { node, .. } in members {
        match member.role(setters) {
            Some(set) => set(&mut record, cursor, node)?,
            None => drop(cursor.value(node)?),
        }
    }
    Ok(record)
}

fn read_summaries(
    manifest: &mut ManifestFile,
    cursor: &mut Cursor<'_>,
    node: &Node,
) -> Decoded<()> {
    cursor.array(node, |cursor, item| {
        manifest.partitions.push(read_record(cursor, item, SUMMARY)?);
        Ok(())
    })
}

fn content(value: Value<'_>) -> Decoded<ManifestContent> {
    match value.integer() {
        None | Some(0) => Ok(ManifestContent::Data),
        Some(1) => Ok(ManifestContent::Deletes),
        Some(other) => Err(format!("manifest content {other} is not known").into()),
    }
}
