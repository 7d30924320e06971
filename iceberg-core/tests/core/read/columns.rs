//! Which stored column a field is read from, and in what type.

use std::sync::Arc;

use apache_avro::types::Value as Avro;
use arrow::array::*;
use arrow::datatypes::{DataType, Field as ArrowField, TimeUnit};
use iceberg_core::columnar::{Layout, type_to_arrow};
use iceberg_core::commit::{PartitionTerm, TableCreation};
use iceberg_core::read::{conform, rename_footer};
use iceberg_core::spec::{Datum, Field, NameMapping, Properties, Schema, Transform, Type};
use iceberg_core::{Result, Table};
use parquet::data_type::{Int32Type, Int96, Int96Type};
use parquet::file::metadata::{FileMetaData, ParquetMetaData};
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::parser::parse_message_type;
use parquet::schema::types::SchemaDescriptor;
use parquet::variant::{json_to_variant, shred_variant, variant_to_json};
use serde_json::{Value, json};

use super::{assert_fails, create, parquet, parquet_with_ids, rows, shown, store};

fn optional(id: i32, name: &str, ty: Type) -> Field {
    Field::optional(id, name, ty)
}

fn list_of(id: i32, ty: Type) -> Type {
    Type::List(optional(id, "element", ty).into())
}

fn creation(fields: Vec<Field>, mapping: Option<Value>) -> TableCreation {
    let mut properties = Properties::from([("format-version".into(), "3".into())]);
    properties.extend(mapping.map(|mapping| (NameMapping::PROPERTY.into(), mapping.to_string())));
    TableCreation::new(Schema::new(fields).unwrap()).with_properties(properties)
}

fn avro(schema: Value, row: Vec<(&str, Avro)>) -> Vec<u8> {
    let schema =
        apache_avro::Schema::parse(json!({ "type": "record", "name": "row", "fields": schema }))
            .unwrap();
    let mut writer = apache_avro::Writer::new(&schema, Vec::new()).unwrap();
    writer
        .append_value(Avro::Record(
            row.into_iter().map(|(name, value)| (name.into(), value)).collect(),
        ))
        .unwrap();
    writer.into_inner().unwrap()
}

/// The row (old_name 7, region 'stale', note 'unmapped') in each format, without field ids.
fn files_without_ids() -> [(&'static str, Vec<u8>); 3] {
    let text = |value| Arc::new(StringArray::from(vec![value])) as ArrayRef;
    let columns = [
        ("note", text("unmapped")),
        ("region", text("stale")),
        ("old_name", Arc::new(Int16Array::from(vec![7]))),
    ];
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let mut orc = Vec::new();
    let mut writer =
        orc_rust::ArrowWriterBuilder::new(&mut orc, batch.schema()).try_build().unwrap();
    writer.write(&batch).unwrap();
    writer.close().unwrap();
    let avro = avro(
        json!([{"name": "note", "type": "string"}, {"name": "region", "type": "string"}, {"name": "old_name", "type": "int"}]),
        vec![("note", "unmapped".into()), ("region", "stale".into()), ("old_name", 7.into())],
    );
    [("Parquet", parquet(&batch)), ("Orc", orc), ("Avro", avro)]
}

async fn imported_table(mapping: Option<Value>) -> Table {
    let fields = vec![
        optional(1, "id", Type::Long),
        optional(2, "region", Type::String),
        optional(3, "rank", Type::Int)
            .with_initial_default(&Datum::Int(5))
            .unwrap()
            .with_write_default(&Datum::Int(6))
            .unwrap(),
        optional(4, "note", Type::String),
    ];
    let by_region = PartitionTerm::new(vec!["region".into()], Transform::Identity);
    create(creation(fields, mapping).with_partition_field(by_region)).await
}

#[tokio::test]
async fn a_column_comes_from_the_partition_then_the_mapping_then_the_default() {
    let mapping =
        json!([{"field-id": 1, "names": ["id", "old_name"]}, {"field-id": 2, "names": ["region"]}]);
    let table = imported_table(Some(mapping)).await;
    for (format, bytes) in files_without_ids() {
        let file = store(
            &table,
            bytes,
            json!({ "format": format, "partition": [Datum::String("eu".into())] }),
        )
        .await;
        assert_eq!(rows(&table, &file).await.unwrap(), ["7|eu|5|NULL"], "{format}");
    }
}

#[tokio::test]
async fn a_file_without_ids_or_a_mapping_is_refused() {
    let table = imported_table(None).await;
    for (format, bytes) in files_without_ids() {
        let file = store(&table, bytes, json!({ "format": format, "partition": [null] })).await;
        assert_fails(
            rows(&table, &file).await,
            &[file.path(), "no field ids", NameMapping::PROPERTY],
        );
    }
}

#[tokio::test]
async fn swapped_names_follow_their_ids() {
    let table = create(creation(
        vec![optional(1, "a", Type::String), optional(2, "b", Type::Binary)],
        None,
    ))
    .await;
    let stored = [optional(2, "a", Type::Binary), optional(1, "b", Type::String)];
    let columns: Vec<ArrayRef> = vec![
        Arc::new(BinaryArray::from_vec(vec![b"\xff"])),
        Arc::new(StringArray::from(vec!["text"])),
    ];
    let file = store(&table, parquet_with_ids(&stored, columns), json!({})).await;
    assert_eq!(rows(&table, &file).await.unwrap(), ["text|ff"]);
}

#[tokio::test]
async fn a_missing_required_column_is_an_error() {
    let table = create(creation(
        vec![optional(1, "a", Type::Int), Field::required(2, "b", Type::Int)],
        None,
    ))
    .await;
    let bytes =
        parquet_with_ids(&[optional(1, "a", Type::Int)], vec![Arc::new(Int32Array::from(vec![1]))]);
    let file = store(&table, bytes, json!({})).await;
    assert_fails(rows(&table, &file).await, &[file.path(), "required column b"]);
}

fn footer(message: &str) -> Arc<ParquetMetaData> {
    let descriptor = SchemaDescriptor::new(parse_message_type(message).unwrap().into());
    Arc::new(ParquetMetaData::new(
        FileMetaData::new(1, 0, None, None, descriptor.into(), None),
        Vec::new(),
    ))
}

#[test]
fn a_footer_is_copied_only_if_a_name_must_change() {
    let raw = footer("message m { optional int32 a = 1; optional int32 dropped = 2; }");
    let same = rename_footer(&raw, &Schema::new(vec![optional(1, "a", Type::Long)]).unwrap(), None)
        .unwrap();
    assert!(Arc::ptr_eq(same.metadata(), &raw));

    let added_again =
        Schema::new(vec![optional(1, "b", Type::Int), optional(3, "dropped", Type::Int)]).unwrap();
    let renamed = rename_footer(&raw, &added_again, None).unwrap();
    let columns = renamed.metadata().file_metadata().schema_descr();
    assert_eq!(columns.column(0).name(), "b");
    assert_ne!(columns.column(1).name(), "dropped");
    assert!(renamed.has_field(1) && renamed.has_field_id(1) && !renamed.has_field(3));
}

fn raw_parquet(
    message: &str,
    write: impl FnOnce(&mut SerializedRowGroupWriter<'_, Vec<u8>>),
) -> Vec<u8> {
    let mut writer = SerializedFileWriter::new(
        Vec::new(),
        parse_message_type(message).unwrap().into(),
        Arc::default(),
    )
    .unwrap();
    let mut group = writer.next_row_group().unwrap();
    write(&mut group);
    group.close().unwrap();
    writer.into_inner().unwrap()
}

#[tokio::test]
async fn int96_timestamps_reach_the_year_9999_at_any_depth() {
    let fields = vec![
        optional(1, "at", Type::Timestamptz),
        optional(2, "times", list_of(3, Type::Timestamp)),
    ];
    let table = create(creation(fields, None)).await;
    let message = "message m { required int96 old = 1; required group l (LIST) = 2 { repeated int96 array; } }";
    let bytes = raw_parquet(message, |group| {
        let nanoseconds: u64 = 86_399_999_999_999;
        let last = [Int96::from(vec![nanoseconds as u32, (nanoseconds >> 32) as u32, 5_373_484])];
        for levels in [None, Some(([1], [0]))] {
            let mut column = group.next_column().unwrap().unwrap();
            let (defined, repeated) =
                levels.as_ref().map(|(defined, repeated)| (&defined[..], &repeated[..])).unzip();
            column.typed::<Int96Type>().write_batch(&last, defined, repeated).unwrap();
            column.close().unwrap();
        }
    });
    let file = store(&table, bytes, json!({})).await;
    assert_eq!(
        rows(&table, &file).await.unwrap(),
        ["9999-12-31T23:59:59.999999Z|[9999-12-31T23:59:59.999999]"]
    );
}

#[tokio::test]
async fn old_list_layouts_are_mapped_by_name() {
    let structs = list_of(2, Type::Struct(vec![optional(3, "new", Type::Long)]));
    let element =
        json!([{"field-id": 2, "names": ["element"], "fields": [{"field-id": 3, "names": ["x"]}]}]);
    let mapping = json!([{"field-id": 1, "names": ["old"], "fields": element}]);
    let table = create(creation(vec![optional(1, "renamed", structs)], Some(mapping))).await;
    for layout in [
        "repeated group old { required int32 x; }",
        "required group old (LIST) { repeated group array { required int32 x; } }",
        "required group old (LIST) { repeated group old_tuple { required int32 x; } }",
        "required group old (LIST) { repeated group bag { required group array_element { required int32 x; } } }",
    ] {
        let bytes = raw_parquet(&format!("message m {{ {layout} }}"), |group| {
            let mut column = group.next_column().unwrap().unwrap();
            column.typed::<Int32Type>().write_batch(&[1, 2], Some(&[1, 1]), Some(&[0, 1])).unwrap();
            column.close().unwrap();
        });
        let file = store(&table, bytes, json!({})).await;
        assert_eq!(rows(&table, &file).await.unwrap(), ["[{new: 1}, {new: 2}]"], "{layout}");
    }
}

#[tokio::test]
async fn avro_logical_and_named_types_are_read() {
    let types = [
        Type::Uuid,
        Type::Time,
        Type::Timestamptz,
        Type::TimestampNs,
        Type::Fixed(2),
        Type::Fixed(2),
    ];
    let table = create(creation(
        (1..).zip(types).map(|(id, ty)| optional(id, &format!("c{id}"), ty)).collect(),
        None,
    ))
    .await;
    let stored = [
        json!({"type": "fixed", "name": "u", "size": 16, "logicalType": "uuid"}),
        json!({"type": "int", "logicalType": "time-millis"}),
        json!({"type": "long", "logicalType": "timestamp-millis"}),
        json!({"type": "long", "logicalType": "timestamp-nanos"}),
        json!({"type": "fixed", "name": "pair", "size": 2}),
        json!(["null", "pair"]),
    ];
    let names = ["a", "b", "c", "d", "e", "f"];
    let schema = (1..)
        .zip(names)
        .zip(stored)
        .map(|((id, name), ty)| json!({"name": name, "type": ty, "field-id": id}));
    let values = [
        Avro::Uuid(uuid::Uuid::from_u128(255)),
        Avro::TimeMillis(1500),
        Avro::TimestampMillis(-1),
        Avro::TimestampNanos(1),
        Avro::Fixed(2, vec![1, 2]),
        Avro::Union(1, Avro::Fixed(2, vec![3, 4]).into()),
    ];
    let file = store(
        &table,
        avro(schema.collect(), names.into_iter().zip(values).collect()),
        json!({ "format": "Avro" }),
    )
    .await;
    let expected = "000000000000000000000000000000ff|00:00:01.500|1969-12-31T23:59:59.999Z|1970-01-01T00:00:00.000000001|0102|0304";
    assert_eq!(rows(&table, &file).await.unwrap(), [expected]);
}

fn read_as(array: impl Array + 'static, ty: Type) -> Result<ArrayRef> {
    let wanted = type_to_arrow(&ty, Layout::Views);
    let conformed = conform(&(Arc::new(array) as ArrayRef), &optional(1, "c", ty), &wanted)?;
    assert_eq!(conformed.data_type(), &wanted);
    Ok(conformed)
}

#[test]
fn timestamps_change_unit_but_not_instant() {
    let value = |array: Result<ArrayRef>| shown(&array.unwrap()).remove(0);
    assert_eq!(
        value(read_as(TimestampNanosecondArray::from(vec![-1]), Type::Timestamp)),
        "1969-12-31T23:59:59.999999"
    );
    let zoned = TimestampMillisecondArray::from(vec![1]).with_timezone("+09:00");
    assert_eq!(value(read_as(zoned, Type::Timestamp)), "1970-01-01T00:00:00.001");
    assert_eq!(
        value(read_as(Date32Array::from(vec![-1]), Type::TimestampNs)),
        "1969-12-31T00:00:00"
    );
    assert_fails(
        read_as(Date32Array::from(vec![2_932_896]), Type::TimestampNs),
        &["beyond the range"],
    );
}

#[test]
fn conversions_that_would_change_a_value_are_refused() {
    let decimal = |digits, scale| {
        Decimal128Array::from(vec![digits]).with_precision_and_scale(9, scale).unwrap()
    };
    for refused in [
        read_as(Float64Array::from(vec![0.1]), Type::Float),
        read_as(Int64Array::from(vec![1 << 40]), Type::Int),
        read_as(Float32Array::from(vec![1.5]), Type::Long),
        read_as(StringArray::from(vec!["1"]), Type::Int),
        read_as(Int64Array::from(vec![1]), Type::Timestamp),
        read_as(BinaryArray::from_vec(vec![b"\xff"]), Type::String),
        read_as(BinaryArray::from_vec(vec![b"abc"]), Type::Fixed(2)),
        read_as(decimal(1234, 3), Type::Decimal { precision: 9, scale: 2 }),
        read_as(decimal(1234, 2), Type::Decimal { precision: 3, scale: 2 }),
        read_as(Int32Array::from(vec![1]), list_of(2, Type::Int)),
    ] {
        assert_fails(refused, &["column c", "cannot be read as"]);
    }
}

#[test]
fn a_struct_that_shares_no_field_keeps_its_nulls_and_takes_defaults() {
    let old = vec![ArrowField::new("old", DataType::Timestamp(TimeUnit::Second, None), true)];
    let stored = StructArray::new(
        old.into(),
        vec![Arc::new(TimestampSecondArray::new_null(2))],
        Some(vec![true, false].into()),
    );
    let added =
        Field::required(2, "added", Type::Int).with_initial_default(&Datum::Int(7)).unwrap();
    let read =
        read_as(stored, Type::Struct(vec![added, optional(3, "other", Type::String)])).unwrap();
    assert_eq!(shown(&read), ["{added: 7, other: NULL}", "NULL"]);
}

#[test]
fn a_shredded_variant_is_put_together() {
    let json: ArrayRef =
        Arc::new(StringArray::from(vec![Some(r#"{"a":1,"b":"x"}"#), Some("true"), None]));
    let shape = DataType::Struct(vec![ArrowField::new("a", DataType::Int64, true)].into());
    let shredded = shred_variant(&json_to_variant(&json).unwrap(), &shape).unwrap().into_inner();
    assert!(shredded.column_by_name("typed_value").is_some());
    assert_eq!(
        &variant_to_json(&read_as(shredded, Type::Variant).unwrap()).unwrap(),
        json.as_string()
    );
}
