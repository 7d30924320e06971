use serde_json::json;

use super::*;

const DECIMAL: Type = Type::Decimal { precision: 9, scale: 2 };

fn value(text: &str, ty: &Type) -> Datum {
    Datum::parse(text, ty).unwrap()
}

fn transformed(transform: Transform, text: &str, ty: &Type) -> String {
    transform.apply(&value(text, ty), ty).unwrap().unwrap().display(&transform.result_type(ty))
}

#[test]
fn hashes_are_those_of_the_spec() {
    let cases = [
        (Type::Int, "34", 2017239379),
        (Type::Long, "34", 2017239379),
        (DECIMAL, "14.20", -500754589),
        (Type::Date, "2017-11-16", -653330422),
        (Type::Time, "22:31:08", -662762989),
        (Type::Timestamp, "2017-11-16T22:31:08", -2047944441),
        (Type::Timestamp, "2017-11-16T22:31:08.000001", -1207196810),
        (Type::Timestamptz, "2017-11-16T14:31:08-08:00", -2047944441),
        (Type::Timestamptz, "2017-11-16T14:31:08.000001-08:00", -1207196810),
        (Type::TimestampNs, "2017-11-16T22:31:08.000001001", -1207196810),
        (Type::TimestamptzNs, "2017-11-16T14:31:08.000001001-08:00", -1207196810),
        (Type::String, "iceberg", 1210000089),
        (Type::Uuid, "f79c3e09-677c-4bbd-a479-3f349cb785e7", 1488055340),
        (Type::Fixed(4), "00010203", -188683207),
        (Type::Binary, "00010203", -188683207),
    ];
    for (ty, text, hash) in cases {
        // With this many buckets, the bucket is the hash less its sign bit.
        assert_eq!(
            transformed(Transform::Bucket(i32::MAX as u32), text, &ty),
            (hash & i32::MAX).to_string(),
            "{ty} {text}"
        );
    }
    assert_eq!(transformed(Transform::Bucket(16), "14.20", &DECIMAL), "3");
}

#[test]
fn truncate_rounds_down_and_counts_code_points() {
    assert_eq!(transformed(Transform::Truncate(10), "-1", &Type::Int), "-10");
    assert_eq!(transformed(Transform::Truncate(10), "19", &Type::Long), "10");
    assert_eq!(transformed(Transform::Truncate(50), "10.65", &DECIMAL), "10.50");
    assert_eq!(transformed(Transform::Truncate(2), "日本語", &Type::String), "日本");
    assert_eq!(transformed(Transform::Truncate(3), "0102030405", &Type::Binary), "010203");
}

#[test]
fn times_round_down_in_utc() {
    for ty in [Type::Timestamp, Type::TimestampNs] {
        for transform in [Transform::Year, Transform::Month, Transform::Day, Transform::Hour] {
            assert_eq!(
                transform.apply(&Datum::Long(-1), &ty).unwrap(),
                Some(Datum::Int(-1)),
                "{transform}"
            );
        }
    }
    assert_eq!(
        transformed(Transform::Day, "2024-01-01T23:30:00-08:00", &Type::Timestamptz),
        "2024-01-02"
    );
    assert_eq!(transformed(Transform::Month, "2025-02-15", &Type::Date), "661");
    assert_eq!(transformed(Transform::Year, "0001-01-01", &Type::Date), "-1969");
    assert_eq!(Transform::Void.apply(&Datum::Int(1), &Type::Int).unwrap(), None);
    assert!(Transform::Hour.apply(&Datum::Int(1), &Type::Date).is_err());
}

#[test]
fn decimal_bounds_are_shortest_twos_complement() {
    for (text, bytes) in
        [("1.28", &[0x00, 0x80][..]), ("-1.28", &[0x80]), ("0", &[0]), ("-1.29", &[0xff, 0x7f])]
    {
        assert_eq!(value(text, &DECIMAL).to_bytes(), bytes);
        assert_eq!(Datum::from_bytes(bytes, &DECIMAL), Some(value(text, &DECIMAL)));
    }
}

#[test]
fn bounds_from_before_a_promotion_decode_by_length() {
    assert_eq!(Datum::from_bytes(&[0x22, 0, 0, 0], &Type::Long), Some(Datum::Long(34)));
    assert_eq!(Datum::from_bytes(&1.5f32.to_le_bytes(), &Type::Double), Some(Datum::Double(1.5)));
    assert_eq!(
        Datum::from_bytes(&[1, 0, 0, 0], &Type::Timestamp),
        Some(value("1970-01-02T00:00:00", &Type::Timestamp))
    );
    assert_eq!(Datum::from_bytes(&[1, 0, 0], &Type::Long), None);
}

#[test]
fn serialised_values_keep_nan_and_every_digit() {
    let values = [
        Datum::Double(f64::NAN),
        Datum::Float(-0.0),
        Datum::Double(0.1 + 0.2),
        Datum::Decimal(i128::MIN),
    ];
    assert_eq!(
        serde_json::from_str::<Vec<Datum>>(&serde_json::to_string(&values).unwrap()).unwrap(),
        values
    );
}

fn oldest_metadata() -> serde_json::Value {
    json!({
        "format-version": 1, "location": "/t", "last-updated-ms": 1, "last-column-id": 3,
        "schema": {"type": "struct", "fields": [
            {"id": 1, "name": "a.b", "required": false, "type": "decimal(9,2)"},
            {"id": 2, "name": "a", "required": false, "type": {"type": "struct", "fields": [
                {"id": 3, "name": "b", "required": false, "type": "decimal(9, 2)"}]}}]},
        "partition-spec": [
            {"name": "x", "transform": "bucket[4]", "source-id": 1},
            {"name": "y", "transform": "zorder", "source-id": 3}],
        "snapshots": [{"snapshot-id": 9007199254740993i64, "timestamp-ms": 1, "manifests": []}],
    })
}

fn parse(json: &serde_json::Value) -> crate::Result<TableMetadata> {
    TableMetadata::parse("v1.metadata.json", json.to_string().as_bytes())
}

#[test]
fn version_1_metadata_gets_its_defaults() {
    let metadata = parse(&oldest_metadata()).unwrap();
    let fields = metadata.spec().fields();
    assert_eq!([fields[0].field_id(), fields[1].field_id()], [1000, 1001]);
    assert_eq!(*fields[1].transform(), Transform::Unknown("zorder".into()));
    assert_eq!(metadata.snapshots()[0].sequence_number(), 0);
    let schema = metadata.schema();
    assert_eq!(schema.find(&["a.b"]).map(|field| (field.id(), field.ty())), Some((1, &DECIMAL)));
    assert_eq!(schema.find(&["A", "b"]).map(|field| (field.id(), field.ty())), Some((3, &DECIMAL)));
    assert_eq!(parse(&serde_json::to_value(&metadata).unwrap()).unwrap(), metadata);
}

#[test]
fn the_current_snapshot_is_main() {
    let mut json = oldest_metadata();
    assert!(parse(&json).unwrap().current_snapshot().is_none());
    for (id, expected) in [
        (json!(-1), None),
        (json!(null), None),
        (json!(9007199254740993i64), Some(9007199254740993)),
    ] {
        json["current-snapshot-id"] = id;
        assert_eq!(
            parse(&json).unwrap().refs().get(MAIN_BRANCH).map(SnapshotRef::snapshot_id),
            expected
        );
    }
    (json["current-snapshot-id"], json["snapshots"][0]["snapshot-id"]) =
        (json!(u64::MAX - 1), json!(u64::MAX - 1));
    assert_eq!(parse(&json).unwrap().current_snapshot().unwrap().id(), -2);
    json["current-snapshot-id"] = json!(7);
    assert!(parse(&json).unwrap_err().to_string().contains("snapshot 7, which is missing"));
}

#[test]
fn gzip_is_recognised_by_its_contents() {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    serde_json::to_writer(&mut gzip, &oldest_metadata()).unwrap();
    let gzip = gzip.finish().unwrap();
    assert_eq!(TableMetadata::parse("any", &gzip).unwrap(), parse(&oldest_metadata()).unwrap());
    assert!(
        TableMetadata::parse("cut.json", &gzip[..40])
            .unwrap_err()
            .to_string()
            .starts_with("cannot read cut.json")
    );
}

#[test]
fn a_later_format_version_is_named_as_the_cause() {
    let error = parse(&json!({"location": 5, "format-version": 4})).unwrap_err();
    assert_eq!(
        error.to_string(),
        "cannot read v1.metadata.json: format version 4 is not supported"
    );
}

#[test]
fn types_nest_to_the_limit_and_no_further() {
    let nested = |levels| {
        let ty =
            (0..levels).fold(Type::Int, |ty, _| Type::Struct(vec![Field::optional(0, "f", ty)]));
        Schema::with_fresh_ids(vec![Field::optional(0, "column", ty)])
    };
    let mut json = oldest_metadata();
    json["schema"] = serde_json::to_value(nested(32).unwrap()).unwrap();
    assert_eq!(**parse(&json).unwrap().schema(), nested(32).unwrap());
    assert!(nested(33).unwrap_err().to_string().contains("more than 32 levels"));
}
