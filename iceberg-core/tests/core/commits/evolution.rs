use iceberg_core::commit::PartitionChange::{Add, Drop, DropNamed};
use iceberg_core::commit::{PartitionChange, Position, SchemaChange, SortTerm, TableCreation};
use iceberg_core::spec::{Datum, Field, NullOrder, Schema, SortDirection, Transform, Type};
use iceberg_core::transaction::Transaction;
use iceberg_core::{Result, Table};
use serde_json::json;

use super::fixture::*;

fn nested() -> TableCreation {
    let point = || {
        Type::Struct(vec![Field::optional(0, "x", Type::Int), Field::optional(0, "y", Type::Float)])
    };
    let fields = vec![
        Field::required(0, "id", Type::Int),
        Field::optional(0, "day", Type::Date),
        Field::optional(0, "price", Type::Decimal { precision: 9, scale: 2 }),
        Field::optional(0, "at", point()),
        Field::optional(0, "route", Type::List(Box::new(Field::required(0, "element", point())))),
        Field::optional(
            0,
            "near",
            Type::Map {
                key: Box::new(Field::required(0, "key", point())),
                value: Box::new(Field::optional(0, "value", point())),
            },
        ),
    ];
    TableCreation::new(Schema::with_fresh_ids(fields).unwrap())
}

async fn nested_table(warehouse: &Warehouse, version: &str) -> Table {
    warehouse
        .create("t", nested().with_properties(properties(&[("format-version", version)])))
        .await
}

async fn alter(table: &Table, change: SchemaChange) -> Result<Table> {
    try_edit(table, |tx| tx.alter_schema(vec![change])).await
}

async fn repartition(table: &Table, changes: Vec<PartitionChange>) -> Table {
    edit(table, |tx| tx.alter_partitioning(changes)).await
}

fn add(parent: &str, field: Field) -> SchemaChange {
    SchemaChange::Add { parent: path(parent), field, position: None }
}

fn drop_column(name: &str) -> SchemaChange {
    SchemaChange::Drop { path: path(name) }
}

fn rename(from: &str, to: &str) -> SchemaChange {
    SchemaChange::Rename { path: path(from), name: to.into() }
}

fn widen(name: &str, to: &str) -> SchemaChange {
    SchemaChange::Widen { path: path(name), to: to.parse().unwrap() }
}

fn column<'a>(table: &'a Table, name: &str) -> &'a Field {
    table.metadata().schema().find(&path(name)).unwrap()
}

fn spec(table: &Table) -> (i32, Vec<String>) {
    let spec = table.metadata().spec();
    (
        spec.id(),
        spec.fields()
            .iter()
            .map(|field| format!("{} {} {}", field.field_id(), field.name(), field.transform()))
            .collect(),
    )
}

#[tokio::test]
async fn columns_change_at_any_depth_and_keep_their_ids() {
    let warehouse = Warehouse::new();
    let before = nested_table(&warehouse, "2").await;
    let changes = vec![
        rename("route.element.x", "lon"),
        widen("route.element.lon", "long"),
        SchemaChange::Add {
            parent: path("route"),
            field: Field::optional(0, "z", Type::Int),
            position: Some(Position::First),
        },
        SchemaChange::Move { path: path("at.x"), position: Position::After("y".into()) },
        SchemaChange::MakeOptional { path: path("route.element") },
        drop_column("near.value.y"),
        add("near.value", Field::optional(0, "y", Type::String)),
        add("", Field::optional(0, "at.x", Type::Boolean)),
    ];
    let table = edit(&before, |tx| tx.alter_schema(changes)).await;

    assert_eq!(
        column(&table, "route").ty().to_string(),
        "list<struct<z: int, lon: long, y: float>>"
    );
    assert_eq!(column(&table, "at").ty().to_string(), "struct<y: float, x: int>");
    assert!(!column(&table, "route.element").is_required());
    assert_eq!(column(&table, "route.element.lon").id(), column(&before, "route.element.x").id());
    assert!(column(&table, "near.value.y").id() > before.metadata().schema().highest_field_id());
    assert_eq!(table.metadata().schema().find(&["at.x"]).unwrap().ty(), &Type::Boolean);
    assert_eq!(table.metadata().schemas().len(), 2);
}

#[tokio::test]
async fn an_id_is_never_reused_but_an_equal_schema_is() {
    let warehouse = Warehouse::new();
    let table = warehouse.table(&[]).await;
    let table = alter(&table, add("", Field::optional(0, "v", Type::Int))).await.unwrap();
    let table = alter(&table, drop_column("v")).await.unwrap();
    assert_eq!(table.metadata().schema().id(), 0);
    let table = alter(&table, add("", Field::optional(0, "v", Type::Int))).await.unwrap();
    assert_eq!((table.metadata().schema().id(), column(&table, "v").id()), (2, 4));
}

#[tokio::test]
async fn changes_that_would_break_old_files_or_other_engines_are_refused() {
    let warehouse = Warehouse::new();
    let table = nested_table(&warehouse, "2").await;
    let table = edit(&table, |tx| {
        tx.alter_schema(vec![SchemaChange::SetIdentifierFields { paths: vec![path("id")] }])?;
        tx.alter_partitioning(vec![Add(term("day", Transform::Month))])?;
        tx.set_sort_order(vec![SortTerm::new(
            path("at.x"),
            Transform::Identity,
            SortDirection::Ascending,
            NullOrder::First,
        )])
    })
    .await;
    let with_default =
        Field::optional(0, "n", Type::Int).with_initial_default(&Datum::Int(1)).unwrap();
    let refusals = [
        (widen("id", "double"), "id from int to double"),
        (widen("at.y", "int"), "at.y from float to int"),
        (widen("price", "decimal(10, 3)"), "price"),
        (widen("price", "decimal(8, 2)"), "price"),
        (widen("day", "timestamp"), "format version 3"),
        (widen("near.key.x", "long"), "keys"),
        (add("", Field::required(0, "n", Type::Int)), "without a default"),
        (add("", with_default), "format version 3"),
        (
            add("at", Field::optional(0, "n", Type::TimestampNs)),
            "at.n: type timestamp_ns needs format version 3",
        ),
        (add("", Field::optional(0, "ID", Type::Int)), "column id already exists"),
        (
            add("", Field::optional(0, "day_month", Type::Int)),
            "both a column and a partition field",
        ),
        (add("id", Field::optional(0, "n", Type::Int)), "not a struct"),
        (rename("day", "price"), "column price already exists"),
        (rename("route.element", "stop"), "part of its list's or map's type"),
        (drop_column("id"), "identifier"),
        (drop_column("day"), "partition field day_month"),
        (drop_column("at"), "at.x is in the table's sort order"),
        (drop_column("nothing"), "column nothing does not exist"),
        (SchemaChange::MakeOptional { path: path("id") }, "identifier"),
        (SchemaChange::SetIdentifierFields { paths: vec![path("route.element.x")] }, "identifier"),
    ];
    for (change, cause) in refusals {
        assert_refused(alter(&table, change).await, cause);
    }
    assert_refused(
        try_edit(&table, |tx| {
            tx.alter_schema(vec![drop_column("near.value.x"), drop_column("near.value.y")])
        })
        .await,
        "only column",
    );
    assert_eq!(table.refresh().await.unwrap().metadata_file(), table.metadata_file());
}

#[tokio::test]
async fn version_3_promotes_dates_and_unknowns_and_keeps_initial_defaults() {
    let warehouse = Warehouse::new();
    let table = nested_table(&warehouse, "3").await;
    let changes = vec![
        add(
            "",
            Field::required(0, "since", Type::Date).with_initial_default(&Datum::Int(1)).unwrap(),
        ),
        SchemaChange::SetDefault { path: path("since"), default: Some(Datum::Int(2)) },
        add("", Field::optional(0, "later", Type::Unknown)),
        widen("later", "string"),
        widen("price", "decimal(12, 2)"),
    ];
    let table = edit(&table, |tx| tx.alter_schema(changes)).await;
    let table = repartition(
        &table,
        vec![Add(term("since", Transform::Day)), Add(term("day", Transform::Bucket(4)))],
    )
    .await;
    let table = repartition(&table, vec![DropNamed("day_bucket_4".into())]).await;
    assert_refused(alter(&table, widen("day", "timestamp")).await, "day_bucket_4 would change");
    assert_refused(alter(&table, widen("since", "timestamptz")).await, "since");

    let table = alter(&table, widen("since", "timestamp")).await.unwrap();
    let since = column(&table, "since");
    assert_eq!(
        [since.initial_default(), since.write_default()],
        [Some(&json!("1970-01-02T00:00:00")), Some(&json!("1970-01-03T00:00:00"))]
    );
    assert_eq!(column(&table, "later").ty(), &Type::String);
}

#[tokio::test]
async fn settings_and_the_name_mapping_follow_a_column() {
    let warehouse = Warehouse::new();
    let mapping =
        json!([{"field-id": 1, "names": ["id"]}, {"field-id": 2, "names": ["region"]}]).to_string();
    let settings = [
        ("schema.name-mapping.default", mapping.as_str()),
        ("write.metadata.metrics.column.region", "full"),
        ("write.metadata.metrics.column.id", "none"),
    ];
    let table = warehouse.table(&settings).await;
    let changes = vec![
        rename("region", "area"),
        drop_column("id"),
        add("", Field::optional(0, "id", Type::Int)),
        add("", Field::optional(0, "n", Type::Int)),
    ];
    let table = edit(&table, |tx| tx.alter_schema(changes)).await;

    let mapping = json!([{"field-id": 1, "names": ["id"]}, {"field-id": 2, "names": ["region", "area"]}, {"field-id": 4, "names": ["n"]}]);
    let expected = properties(&[
        ("schema.name-mapping.default", &mapping.to_string()),
        ("write.metadata.metrics.column.area", "full"),
    ]);
    assert_eq!(table.metadata().properties(), &expected);
}

#[tokio::test]
async fn an_equivalent_partition_field_or_spec_gets_its_id_back() {
    let warehouse = Warehouse::new();
    let table = warehouse
        .create("t", by_region().with_partition_field(term("id", Transform::Bucket(4))))
        .await;
    assert_eq!(spec(&table).1, ["1000 region identity", "1001 id_bucket bucket[4]"]);
    let table = repartition(
        &table,
        vec![Drop(term("id", Transform::Bucket(4))), Add(term("id", Transform::Bucket(8)))],
    )
    .await;
    assert_eq!(
        spec(&table),
        (1, vec!["1000 region identity".into(), "1002 id_bucket_8 bucket[8]".into()])
    );
    let table = repartition(
        &table,
        vec![DropNamed("id_bucket_8".into()), Add(term("id", Transform::Bucket(4)))],
    )
    .await;
    assert_eq!((spec(&table).0, table.metadata().specs().len()), (0, 2));

    let refusals = [
        (Add(term("region", Transform::Identity)), "region already exists"),
        (Add(term("region", Transform::Day)), "day cannot be applied to region"),
        (Add(term("id", Transform::Truncate(0))), "above 0"),
        (Add(term("region", Transform::Truncate(2)).with_name("id")), "both a column"),
        (DropNamed("other".into()), "the fields are region, id_bucket"),
    ];
    for (change, cause) in refusals {
        assert_refused(try_edit(&table, |tx| tx.alter_partitioning(vec![change])).await, cause);
    }
}

#[tokio::test]
async fn version_1_voids_a_dropped_partition_field_in_place() {
    let warehouse = Warehouse::new();
    let table = warehouse.table(&[("format-version", "1")]).await;
    let table =
        repartition(&table, vec![DropNamed("region".into()), Add(term("id", Transform::Identity))])
            .await;
    assert_eq!(spec(&table).1, ["1000 region void", "1001 id identity"]);
    let table =
        append(&table, &[&file(&table, "a", json!({"partition": [null, {"Int": 1}]}))]).await;
    assert_eq!(live(&table).await, ["a"]);
    let table = repartition(&table, vec![Add(term("region", Transform::Identity))]).await;
    assert_eq!(spec(&table).1, ["1000 region identity", "1001 id identity"]);
}

#[tokio::test]
async fn sort_orders_are_numbered_from_1_and_reused() {
    let warehouse = Warehouse::new();
    let by = |name: &str| {
        vec![SortTerm::new(
            path(name),
            Transform::Identity,
            SortDirection::Descending,
            NullOrder::Last,
        )]
    };
    let mut table = warehouse.create("t", unpartitioned().with_sort_order(by("id"))).await;
    assert_eq!(table.metadata().sort_order().id(), 1);
    for (terms, id) in [(by("region"), 2), (Vec::new(), 0), (by("id"), 1)] {
        table = edit(&table, |tx| tx.set_sort_order(terms)).await;
        assert_eq!(table.metadata().sort_order().id(), id);
    }
}

#[tokio::test]
async fn properties_that_would_break_later_writes_are_refused() {
    let warehouse = Warehouse::new();
    let table = warehouse.table(&[]).await;
    let refusals = [
        ("format-version", "1", "downgrade"),
        ("format-version", "4", "format version 4 is not supported"),
        ("format-version", "two", "1, 2 or 3"),
        ("commit.retry.num-retries", "-1", "commit.retry.num-retries"),
        ("write.delete.mode", "fast", "copy-on-write, merge-on-read"),
        ("uuid", "x", "reserved"),
    ];
    for (key, value, cause) in refusals {
        assert_refused(
            try_edit(&table, |tx| tx.set_properties(properties(&[(key, value)]))).await,
            cause,
        );
    }
    let broken = rewritten(&warehouse, &table, |json| {
        json["properties"]["commit.retry.num-retries"] = "many".into()
    })
    .await;
    let mended =
        edit(&broken, |tx| tx.remove_properties(vec!["commit.retry.num-retries".into()])).await;
    assert!(mended.metadata().properties().is_empty());
}

#[tokio::test]
async fn replacing_a_table_keeps_its_history_and_reuses_only_unchanged_columns() {
    let warehouse = Warehouse::new();
    let old = append_each(&warehouse.table(&[("owner", "me")]).await, &["a"]).await;
    let fields =
        vec![Field::optional(1, "region", Type::String), Field::optional(2, "id", Type::String)];
    let mut transaction =
        Transaction::replace(&old, TableCreation::new(Schema::new(fields).unwrap())).unwrap();
    let b = file(transaction.table(), "b", json!({}));
    transaction.add(adding(iceberg_core::spec::Operation::Append, &[&b]));
    let table = transaction.commit().await.unwrap();

    assert_eq!(live(&table).await, ["b"]);
    assert_eq!([column(&table, "region").id(), column(&table, "id").id()], [2, 3]);
    assert_eq!(table.metadata().current_snapshot().unwrap().parent_id(), None);
    assert_eq!(table.metadata().snapshot_log().len(), 2);
    assert_eq!(
        (table.metadata().uuid(), table.metadata().properties()),
        (old.metadata().uuid(), old.metadata().properties())
    );
}
