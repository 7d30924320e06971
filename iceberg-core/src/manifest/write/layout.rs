//! The fields of manifests and manifest lists in each format version.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::UNASSIGNED;
use super::avro::{Cell, Columns, PARTITION_RECORD, field, record};
use crate::manifest::{ColumnMetrics, DataFile, FieldSummary, ManifestEntry, ManifestFile};
use crate::spec::{Datum, Field, FieldId, FormatVersion, Type};

const REQUIRED: bool = true;
const OPTIONAL: bool = false;
/// Format version 1 demands a block size that nothing reads.
const BLOCK_SIZE: i64 = 64 << 20;

pub(super) fn entry_columns(
    version: FormatVersion,
    partition_type: Vec<Field>,
) -> Columns<ManifestEntry> {
    let mut columns = Columns::<ManifestEntry>::new();
    columns.add(REQUIRED, 0, "status", "int", |entry| Some(Cell::Int(entry.status as i32)));
    columns.add(version == FormatVersion::V1, 1, "snapshot_id", "long", |entry| {
        Some(Cell::Long(entry.snapshot_id))
    });
    if version >= FormatVersion::V2 {
        columns.add(OPTIONAL, 3, "sequence_number", "long", |entry| {
            (entry.sequence_number != UNASSIGNED).then_some(Cell::Long(entry.sequence_number))
        });
        columns.add(OPTIONAL, 4, "file_sequence_number", "long", |entry| {
            entry.file_sequence_number.map(Cell::Long)
        });
    }
    let file = file_columns(version, partition_type);
    columns.add(REQUIRED, 2, "data_file", file.schema("r2"), move |entry| {
        Some(file.cells(&entry.file))
    });
    columns
}

fn file_columns(version: FormatVersion, partition_type: Vec<Field>) -> Columns<DataFile> {
    let mut columns = Columns::<DataFile>::new();
    if version >= FormatVersion::V2 {
        columns.add(REQUIRED, 134, "content", "int", |file| Some(Cell::Int(file.content as i32)));
    }
    columns.add(REQUIRED, 100, "file_path", "string", |file| Some(Cell::Text(&file.path)));
    columns
        .add(REQUIRED, 101, "file_format", "string", |file| Some(Cell::Text(file.format.as_str())));
    columns.add(REQUIRED, 102, "partition", partition_schema(&partition_type), move |file| {
        let values = file.partition.iter().zip(&partition_type);
        let cells = values.map(|(value, field)| {
            Cell::optional(value.as_ref().map(|value| partition_cell(value, &field.ty)))
        });
        Some(Cell::Partition(cells.collect()))
    });
    columns.add(REQUIRED, 103, "record_count", "long", |file| Some(long(file.record_count)));
    columns.add(REQUIRED, 104, "file_size_in_bytes", "long", |file| {
        Some(long(file.file_size_in_bytes))
    });
    if version == FormatVersion::V1 {
        columns.add(REQUIRED, 105, "block_size_in_bytes", "long", |_| Some(Cell::Long(BLOCK_SIZE)));
    }
    columns.add(OPTIONAL, 108, "column_sizes", map(117, "long"), |file| {
        counts(file, |column| column.column_size)
    });
    columns.add(OPTIONAL, 109, "value_counts", map(119, "long"), |file| {
        counts(file, |column| column.value_count)
    });
    columns.add(OPTIONAL, 110, "null_value_counts", map(121, "long"), |file| {
        counts(file, |column| column.null_count)
    });
    columns.add(OPTIONAL, 137, "nan_value_counts", map(138, "long"), |file| {
        counts(file, |column| column.nan_count)
    });
    columns.add(OPTIONAL, 125, "lower_bounds", map(126, "bytes"), |file| {
        bounds(file, |column| column.lower_bound.as_deref())
    });
    columns.add(OPTIONAL, 128, "upper_bounds", map(129, "bytes"), |file| {
        bounds(file, |column| column.upper_bound.as_deref())
    });
    columns.add(OPTIONAL, 131, "key_metadata", "bytes", |file| {
        file.key_metadata.as_deref().map(Cell::Bytes)
    });
    columns.add(OPTIONAL, 132, "split_offsets", list(133, "long".into()), |file| {
        items(&file.split_offsets, Cell::Long)
    });
    if version >= FormatVersion::V2 {
        columns.add(OPTIONAL, 135, "equality_ids", list(136, "int".into()), |file| {
            items(&file.equality_ids, Cell::Int)
        });
    }
    columns.add(OPTIONAL, 140, "sort_order_id", "int", |file| file.sort_order_id.map(Cell::Int));
    if version >= FormatVersion::V3 {
        columns
            .add(OPTIONAL, 142, "first_row_id", "long", |file| file.first_row_id.map(Cell::Long));
    }
    if version >= FormatVersion::V2 {
        columns.add(OPTIONAL, 143, "referenced_data_file", "string", |file| {
            file.referenced_data_file.as_deref().map(Cell::Text)
        });
    }
    if version >= FormatVersion::V3 {
        columns.add(OPTIONAL, 144, "content_offset", "long", |file| file.content_offset.map(long));
        columns.add(OPTIONAL, 145, "content_size_in_bytes", "long", |file| {
            file.content_size_in_bytes.map(long)
        });
    }
    columns
}

/// `fieldless_specs` are the ids of the specs whose manifests have an empty list of summaries, rather than an unknown one.
pub(super) fn list_columns(
    version: FormatVersion,
    fieldless_specs: HashSet<i32>,
) -> Columns<ManifestFile> {
    let since_v2 = version >= FormatVersion::V2;
    let int = |count: Option<u64>| count.and_then(|count| i32::try_from(count).ok()).map(Cell::Int);
    let mut columns = Columns::<ManifestFile>::new();
    columns.add(REQUIRED, 500, "manifest_path", "string", |file| Some(Cell::Text(&file.path)));
    columns.add(REQUIRED, 501, "manifest_length", "long", |file| Some(long(file.length)));
    columns.add(REQUIRED, 502, "partition_spec_id", "int", |file| Some(Cell::Int(file.spec_id)));
    if since_v2 {
        columns.add(REQUIRED, 517, "content", "int", |file| Some(Cell::Int(file.content as i32)));
        columns.add(REQUIRED, 515, "sequence_number", "long", |file| {
            Some(Cell::Long(file.sequence_number))
        });
        columns.add(REQUIRED, 516, "min_sequence_number", "long", |file| {
            Some(Cell::Long(file.min_sequence_number))
        });
    }
    columns.add(since_v2, 503, "added_snapshot_id", "long", |file| {
        Some(Cell::Long(file.added_snapshot_id))
    });
    columns.add(since_v2, 504, "added_files_count", "int", move |file| int(file.added_files_count));
    columns.add(since_v2, 505, "existing_files_count", "int", move |file| {
        int(file.existing_files_count)
    });
    columns.add(since_v2, 506, "deleted_files_count", "int", move |file| {
        int(file.deleted_files_count)
    });
    columns.add(since_v2, 512, "added_rows_count", "long", |file| file.added_rows_count.map(long));
    columns.add(since_v2, 513, "existing_rows_count", "long", |file| {
        file.existing_rows_count.map(long)
    });
    columns
        .add(since_v2, 514, "deleted_rows_count", "long", |file| file.deleted_rows_count.map(long));
    let summary = summary_columns();
    columns.add(OPTIONAL, 507, "partitions", list(508, summary.schema("r508")), move |file| {
        let is_known = !file.partitions.is_empty() || fieldless_specs.contains(&file.spec_id);
        is_known
            .then(|| Cell::List(file.partitions.iter().map(|field| summary.cells(field)).collect()))
    });
    columns.add(OPTIONAL, 519, "key_metadata", "bytes", |file| {
        file.key_metadata.as_deref().map(Cell::Bytes)
    });
    if version >= FormatVersion::V3 {
        columns
            .add(OPTIONAL, 520, "first_row_id", "long", |file| file.first_row_id.map(Cell::Long));
    }
    columns
}

fn summary_columns() -> Columns<FieldSummary> {
    let mut columns = Columns::<FieldSummary>::new();
    columns.add(REQUIRED, 509, "contains_null", "boolean", |field| {
        Some(Cell::Boolean(field.contains_null))
    });
    columns.add(OPTIONAL, 518, "contains_nan", "boolean", |field| {
        field.contains_nan.map(Cell::Boolean)
    });
    columns.add(OPTIONAL, 510, "lower_bound", "bytes", |field| {
        field.lower_bound.as_deref().map(Cell::Bytes)
    });
    columns.add(OPTIONAL, 511, "upper_bound", "bytes", |field| {
        field.upper_bound.as_deref().map(Cell::Bytes)
    });
    columns
}

fn long<'a>(value: u64) -> Cell<'a> {
    Cell::Long(value as i64)
}

fn items<'a, T: Copy>(values: &[T], cell: fn(T) -> Cell<'a>) -> Option<Cell<'a>> {
    (!values.is_empty()).then(|| Cell::List(values.iter().copied().map(cell).collect()))
}

fn counts(file: &DataFile, count: fn(&ColumnMetrics) -> Option<u64>) -> Option<Cell<'_>> {
    let pairs =
        file.metrics.iter().filter_map(|column| Some((column.field_id, count(column)? as i64)));
    (!file.metrics.is_empty()).then(|| Cell::Counts(pairs.collect()))
}

fn bounds(file: &DataFile, bound: fn(&ColumnMetrics) -> Option<&[u8]>) -> Option<Cell<'_>> {
    let pairs = file
        .metrics
        .iter()
        .filter_map(|column| Some((column.field_id, Cell::Bytes(bound(column)?))));
    (!file.metrics.is_empty()).then(|| Cell::Bounds(pairs.collect()))
}

fn list(element_id: FieldId, items: Value) -> Value {
    json!({"type": "array", "items": items, "element-id": element_id})
}

/// A map from field ids, whose value's id follows its key's.
fn map(key_id: FieldId, values: &str) -> Value {
    let value_id = key_id + 1;
    let pair = vec![
        field(REQUIRED, key_id, "key", "int".into()),
        field(REQUIRED, value_id, "value", values.into()),
    ];
    json!({"type": "array", "items": record(&format!("k{key_id}_v{value_id}"), pair), "logicalType": "map"})
}

fn partition_schema(partition_type: &[Field]) -> Value {
    let mut taken = HashSet::new();
    let fields = partition_type.iter().map(|partition| {
        let mut name = avro_name(&partition.name);
        while !taken.insert(name.clone()) {
            name.push('_');
        }
        let mut json = field(OPTIONAL, partition.id, &name, avro_type(partition));
        if name != partition.name {
            json["iceberg-field-name"] = partition.name.clone().into();
        }
        json
    });
    record(PARTITION_RECORD, fields.collect())
}

/// Escapes what Avro forbids in a name: `a-b` becomes `a_x2Db`, and `1x` becomes `_1x`.
fn avro_name(name: &str) -> String {
    let mut legal =
        String::from(if name.is_empty() || name.starts_with(|c: char| c.is_ascii_digit()) {
            "_"
        } else {
            ""
        });
    for c in name.chars() {
        if c.is_ascii_alphanumeric() || c == '_' {
            legal.push(c);
        } else {
            legal.push_str(&format!("_x{:X}", u32::from(c)));
        }
    }
    legal
}

fn avro_type(partition: &Field) -> Value {
    let name = format!("fixed_{}", partition.id);
    let timestamp =
        |unit: &str, utc: bool| json!({"type": "long", "logicalType": unit, "adjust-to-utc": utc});
    match partition.ty {
        Type::Boolean => "boolean".into(),
        Type::Long => "long".into(),
        Type::Float => "float".into(),
        Type::Double => "double".into(),
        Type::String => "string".into(),
        Type::Binary => "bytes".into(),
        Type::Date => json!({"type": "int", "logicalType": "date"}),
        Type::Time => json!({"type": "long", "logicalType": "time-micros"}),
        Type::Timestamp => timestamp("timestamp-micros", false),
        Type::Timestamptz => timestamp("timestamp-micros", true),
        Type::TimestampNs => timestamp("timestamp-nanos", false),
        Type::TimestamptzNs => timestamp("timestamp-nanos", true),
        Type::Uuid => json!({"type": "fixed", "name": name, "size": 16, "logicalType": "uuid"}),
        Type::Fixed(size) => json!({"type": "fixed", "name": name, "size": size}),
        Type::Decimal { precision, scale } => json!({
            "type": "fixed", "name": name, "size": decimal_width(precision),
            "logicalType": "decimal", "precision": precision, "scale": scale,
        }),
        // Also the void transform of any other type, whose value is always null.
        _ => "int".into(),
    }
}

/// The fewest bytes that hold every signed number of this many digits.
fn decimal_width(precision: u8) -> usize {
    let bits =
        10_u128.saturating_pow(precision.into()).saturating_sub(1).checked_ilog2().unwrap_or(0) + 2;
    (bits.div_ceil(8) as usize).min(16)
}

fn partition_cell<'a>(value: &'a Datum, ty: &Type) -> Cell<'a> {
    match (value, ty) {
        (Datum::Boolean(value), _) => Cell::Boolean(*value),
        (Datum::Int(value), _) => Cell::Int(*value),
        (Datum::Long(value), _) => Cell::Long(*value),
        (Datum::Float(value), _) => Cell::Float(*value),
        (Datum::Double(value), _) => Cell::Double(*value),
        (Datum::String(value), _) => Cell::Text(value),
        (Datum::Uuid(value), _) => Cell::Bytes(value.as_bytes()),
        (Datum::Bytes(value), _) => Cell::Bytes(value),
        (Datum::Decimal(digits), _) => {
            let width = if let Type::Decimal { precision, .. } = ty {
                decimal_width(*precision)
            } else {
                16
            };
            // A value too wide for its type stays whole, and so fails the write.
            Cell::OwnedBytes(
                digits.to_be_bytes()[16 - width.max(value.to_bytes().len())..].to_vec(),
            )
        }
    }
}
