//! The bytes of manifests, as other Avro readers see them.

use std::collections::HashMap;

use apache_avro::types::Value as Avro;
use iceberg_core::Table;
use iceberg_core::commit::{SchemaChange, TableCreation};
use iceberg_core::maintenance::{RewriteManifestsOptions, rewrite_manifests};
use iceberg_core::manifest::{DataFile, ManifestFile, Metrics};
use iceberg_core::spec::{Datum, Field, Operation, Schema, Transform, Type};
use serde_json::{Value, json};

use super::fixture::*;

async fn manifests(table: &Table) -> Vec<ManifestFile> {
    table.manifests(table.metadata().current_snapshot().unwrap()).await.unwrap().to_vec()
}

fn header(location: &str) -> HashMap<String, String> {
    let bytes = std::fs::read(local(location)).unwrap();
    let schema = apache_avro::Schema::parse_str(r#"{"type": "map", "values": "string"}"#).unwrap();
    let reader = apache_avro::reader::datum::GenericDatumReader::builder(&schema).build().unwrap();
    apache_avro::from_value(&reader.read_value(&mut &bytes[4..]).unwrap()).unwrap()
}

fn records(location: &str) -> Vec<Avro> {
    apache_avro::Reader::new(std::fs::File::open(local(location)).unwrap())
        .unwrap()
        .map(Result::unwrap)
        .collect()
}

fn member<'a>(record: &'a Value, name: &str) -> &'a Value {
    record["fields"]
        .as_array()
        .unwrap()
        .iter()
        .find(|field| field["name"] == name)
        .unwrap_or(&Value::Null)
}

fn summaries(table: &Table) -> Value {
    let list = records(table.metadata().current_snapshot().unwrap().manifest_list().unwrap());
    Value::try_from(list[0].clone()).unwrap()["partitions"].clone()
}

fn partitioned_by(columns: &[(&str, Type)]) -> TableCreation {
    let fields = columns.iter().map(|(name, ty)| Field::optional(0, *name, ty.clone())).collect();
    let creation = TableCreation::new(Schema::with_fresh_ids(fields).unwrap());
    columns.iter().fold(creation, |creation, (name, _)| {
        creation.with_partition_field(term(name, Transform::Identity))
    })
}

fn in_partition(table: &Table, name: &str, partition: &[Option<Datum>]) -> DataFile {
    file(table, name, json!({"partition": partition}))
}

#[tokio::test]
async fn every_partition_type_and_metric_survives_in_every_version_and_codec() {
    let columns = [
        ("flag", Type::Boolean, Datum::Boolean(true)),
        ("a-b", Type::Int, Datum::Int(-1)),
        ("1x", Type::Long, Datum::Long(i64::MIN)),
        ("a_x2Db", Type::Float, Datum::Float(f32::NAN)),
        ("größe", Type::Double, Datum::Double(-0.0)),
        ("price", Type::Decimal { precision: 9, scale: 2 }, Datum::Decimal(-999_999_999)),
        ("huge", Type::Decimal { precision: 38, scale: 0 }, Datum::Decimal(i64::MIN.into())),
        ("day", Type::Date, Datum::Int(-1)),
        ("time", Type::Time, Datum::Long(1)),
        ("ts", Type::Timestamp, Datum::Long(-1)),
        ("tstz", Type::Timestamptz, Datum::Long(2)),
        ("text", Type::String, Datum::String("北京/ x".into())),
        ("id", Type::Uuid, Datum::Uuid(uuid::Uuid::max())),
        ("fixed", Type::Fixed(2), Datum::Bytes(vec![0, 255])),
        ("bytes", Type::Binary, Datum::Bytes(vec![])),
    ];
    for (version, codec) in [("1", "gzip"), ("2", "zstd"), ("3", "snappy"), ("2", "uncompressed")] {
        let warehouse = Warehouse::new();
        let settings =
            properties(&[("format-version", version), ("write.avro.compression-codec", codec)]);
        let table = warehouse
            .create(
                "t",
                partitioned_by(&columns.clone().map(|(name, ty, _)| (name, ty)))
                    .with_properties(settings),
            )
            .await;
        let metrics = json!([
            {"field_id": 2, "column_size": 5, "value_count": 10, "null_count": 0, "lower_bound": [1, 0, 0, 0], "upper_bound": [2, 0, 0, 0]},
            {"field_id": 4, "nan_count": 10},
        ]);
        let partition = columns.clone().map(|(.., value)| Some(value));
        let full = file(
            &table,
            "a",
            json!({"partition": partition, "metrics": metrics, "split_offsets": [4, 50], "sort_order_id": 0}),
        );
        let nulls = in_partition(&table, "b", &vec![None; columns.len()]);
        let table = append(&table, &[&full, &nulls]).await;

        for (name, written) in [("a", full), ("b", nulls)] {
            let mut read = serde_json::to_value(entry(&table, name).await.file()).unwrap();
            read["first_row_id"] = Value::Null;
            assert_eq!(read, serde_json::to_value(written).unwrap());
        }
        let manifest = &manifests(&table).await[0];
        assert_eq!(std::fs::metadata(local(manifest.path())).unwrap().len(), manifest.length());

        let header = header(manifest.path());
        assert_eq!(
            serde_json::from_str::<Schema>(&header["schema"]).unwrap(),
            **table.metadata().schema()
        );
        assert_eq!(
            serde_json::from_str::<Value>(&header["partition-spec"]).unwrap()[1]["name"],
            "a-b"
        );
        assert_eq!(
            [&header["format-version"], &header["schema-id"], &header["partition-spec-id"]],
            [version, "0", "0"]
        );
        assert_eq!(header.get("content").map(String::as_str), (version != "1").then_some("data"));

        let schema: Value = serde_json::from_str(&header["avro.schema"]).unwrap();
        let data_file = &member(&schema, "data_file")["type"];
        assert_eq!(member(data_file, "block_size_in_bytes").is_null(), version != "1");
        assert_eq!(member(data_file, "lower_bounds")["type"][1]["logicalType"], "map");
        assert_eq!(member(data_file, "split_offsets")["type"][1]["element-id"], 133);
        let partition = &member(data_file, "partition")["type"];
        assert_eq!(
            ["a_x2Db", "_1x"].map(|name| member(partition, name)["field-id"].clone()),
            [1001, 1002]
        );
        assert_eq!(
            ["ts", "tstz"].map(|name| member(partition, name)["type"][1]["adjust-to-utc"].clone()),
            [false, true]
        );
        assert_eq!(
            ["price", "huge"].map(|name| member(partition, name)["type"][1]["size"].clone()),
            [4, 16]
        );
        assert_eq!(records(manifest.path()).len(), 2);
    }
}

#[tokio::test]
async fn summaries_leave_nan_out_and_put_negative_zero_first() {
    let warehouse = Warehouse::new();
    let table = warehouse.create("t", partitioned_by(&[("x", Type::Float)])).await;
    let files = [Some(0.0), Some(f32::NAN), Some(-0.0), None]
        .map(|x| in_partition(&table, &format!("{x:?}"), &[x.map(Datum::Float)]));
    let table = append(&table, &files.each_ref()).await;
    let expected = json!([{"contains_null": true, "contains_nan": true, "lower_bound": [0, 0, 0, 128], "upper_bound": [0, 0, 0, 0]}]);
    assert_eq!(summaries(&table), expected);
}

#[tokio::test]
async fn uuids_get_no_summary_where_java_would_order_them_differently() {
    let warehouse = Warehouse::new();
    let table = warehouse.create("t", partitioned_by(&[("id", Type::Uuid)])).await;
    let at = |top: u128| {
        in_partition(
            &table,
            &top.to_string(),
            &[Some(Datum::Uuid(uuid::Uuid::from_u128(top << 120)))],
        )
    };
    assert!(summaries(&append(&table, &[&at(0x10), &at(0x7f)]).await).is_array());
    assert!(summaries(&append(&table, &[&at(0x7e), &at(0x80)]).await).is_null());
}

#[tokio::test]
async fn old_partition_values_widen_with_their_column() {
    let warehouse = Warehouse::new();
    let table = warehouse.create("t", partitioned_by(&[("n", Type::Int)])).await;
    let [a, b, late] = [("a", 34), ("b", 35), ("late", 36)]
        .map(|(name, n)| in_partition(&table, name, &[Some(Datum::Int(n))]));
    let stale = append(&table, &[&a, &b]).await;
    edit(&stale, |tx| {
        tx.alter_schema(vec![SchemaChange::Widen { path: path("n"), to: Type::Long }])
    })
    .await;
    let table = commit(&stale, adding(Operation::Overwrite, &[&late]).remove_files([a])).await;
    rewrite_manifests(&table, RewriteManifestsOptions::default()).await.unwrap();

    let table = table.refresh().await.unwrap();
    assert_eq!(live(&table).await, ["b", "late"]);
    assert_eq!(summaries(&table)[0]["lower_bound"], json!(35_i64.to_le_bytes()));
}

#[tokio::test]
async fn rewritten_manifests_are_clustered_by_partition() {
    let warehouse = Warehouse::new();
    let mut table = warehouse.table(&[]).await;
    for turn in 0..2 {
        let files =
            ["us", "cn", "eu"].map(|region| data(&table, &format!("{region}{turn}"), region));
        table = append(&table, &files.each_ref()).await;
    }
    let before = entry(&table, "eu0").await;
    // So small a target gives each file a manifest of its own.
    let table = edit(&table, |tx| {
        tx.set_properties(properties(&[("commit.manifest.target-size-bytes", "1")]))
    })
    .await;
    let done = rewrite_manifests(&table, RewriteManifestsOptions::default()).await.unwrap();
    assert_eq!((done.rewritten, done.added), (2, 6));

    let table = table.refresh().await.unwrap();
    let mut regions = Vec::new();
    for manifest in manifests(&table).await {
        regions
            .push(name(&table.entries(&manifest, Metrics::NONE).await.unwrap()[0])[..2].to_owned());
    }
    assert_eq!(regions, ["cn", "cn", "eu", "eu", "us", "us"]);
    assert_eq!(table.metadata().current_snapshot().unwrap().operation(), Some(Operation::Replace));
    assert_eq!(summary(&table, "total-records"), Some(60));
    let after = entry(&table, "eu0").await;
    assert_eq!(
        (after.snapshot_id(), after.sequence_number()),
        (before.snapshot_id(), before.sequence_number())
    );

    let table =
        edit(&table, |tx| tx.remove_properties(vec!["commit.manifest.target-size-bytes".into()]))
            .await;
    assert_eq!(
        rewrite_manifests(&table, RewriteManifestsOptions::default()).await.unwrap().added,
        1
    );
    let table = table.refresh().await.unwrap();
    assert_eq!(
        rewrite_manifests(&table, RewriteManifestsOptions::default()).await.unwrap().added,
        0
    );
    assert_eq!(head(&table.refresh().await.unwrap()), head(&table));
}
