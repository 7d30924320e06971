//! Two writers read the same version; the one named `stale` commits second.

use iceberg_core::Table;
use iceberg_core::commit::{PartitionChange, SchemaChange, TableCreation};
use iceberg_core::expr::{Column, Comparison, Predicate};
use iceberg_core::maintenance::{
    ExpireOptions, RewriteManifestsOptions, expire_snapshots, rewrite_manifests,
};
use iceberg_core::manifest::DataFile;
use iceberg_core::spec::Operation::{Append, Delete, Overwrite, Replace};
use iceberg_core::spec::{Datum, Field, Schema, Type};
use iceberg_core::transaction::{SnapshotChange, Transaction};
use serde_json::json;

use super::fixture::*;

/// File `a` in `eu` and `b` in `us`.
async fn two_files(warehouse: &Warehouse, version: &str) -> (Table, DataFile, DataFile) {
    let table = warehouse.table(&[("format-version", version)]).await;
    let (a, b) = (data(&table, "a", "eu"), data(&table, "b", "us"));
    (append(&table, &[&a, &b]).await, a, b)
}

fn compaction(read: &Table, of: &DataFile, into: &DataFile) -> SnapshotChange {
    let number = read.metadata().last_sequence_number();
    adding(Replace, &[into])
        .remove_files([of.clone()])
        .read_at(Some(head(read)))
        .with_data_sequence_number(number)
}

fn row_delete(read: &Table, name: &str, of: &DataFile) -> SnapshotChange {
    adding(Delete, &[&positions(read, name, of)])
        .deletes_rows_of([of.clone()])
        .read_at(Some(head(read)))
}

fn copy_on_write(read: &Table, name: &str, of: &DataFile) -> SnapshotChange {
    let copy = file(read, name, json!({"partition": of.partition()}));
    adding(Overwrite, &[&copy]).remove_files([of.clone()]).read_at(Some(head(read)))
}

fn equals(table: &Table, column: &str, value: Datum) -> Predicate {
    Column::named(table.metadata().schema(), &[column])
        .unwrap()
        .compare(Comparison::Eq, value)
        .unwrap()
}

#[tokio::test]
async fn a_retry_takes_a_new_parent_and_number_and_leaves_no_spare_file() {
    let warehouse = Warehouse::new();
    let (stale, ..) = two_files(&warehouse, "3").await;
    let other = append_each(&stale, &["c"]).await;
    let table = append_each(&stale, &["d"]).await;

    assert_eq!(live(&table).await, ["a", "b", "c", "d"]);
    assert_eq!(table.metadata().current_snapshot().unwrap().parent_id(), Some(head(&other)));
    let d = entry(&table, "d").await;
    assert_eq!((d.sequence_number(), d.file().first_row_id()), (3, Some(30)));
    assert_eq!(
        files_of(&table).iter().filter(|file| file.extension() == Some("avro".as_ref())).count(),
        6
    );
}

#[tokio::test]
async fn changes_to_the_rows_of_one_file_conflict_in_either_order() {
    type Change = fn(&Table, &str, &DataFile) -> SnapshotChange;
    let compact: Change = |read, name, of| {
        compaction(read, of, &file(read, name, json!({"partition": of.partition()})))
    };
    let changes: [Change; 3] = [compact, row_delete, copy_on_write];
    for version in ["2", "3"] {
        for first in changes {
            for second in changes {
                let warehouse = Warehouse::new();
                let (stale, a, b) = two_files(&warehouse, version).await;
                let table = commit(&stale, first(&stale, "first", &a)).await;
                let (losing, elsewhere) =
                    (second(&stale, "second", &a), second(&stale, "third", &b));
                let before = (live(&table).await, files_of(&table));

                assert_conflict(try_commit(&stale, losing).await, a.path());
                assert_eq!((live(&table).await, files_of(&table)), before);
                commit(&stale, elsewhere).await;
                let after = live(&table).await;
                assert!(
                    after.contains(&"first".into()) && after.contains(&"third".into()),
                    "{after:?}"
                );
            }
        }
    }
}

#[tokio::test]
async fn a_data_file_never_gets_a_second_vector() {
    let warehouse = Warehouse::new();
    let (table, a, _) = two_files(&warehouse, "3").await;
    let first = positions(&table, "first", &a);
    let table = commit(&table, adding(Delete, &[&first])).await;
    assert_conflict(try_commit(&table, row_delete(&table, "second", &a)).await, "deletion vector");
    commit(&table, row_delete(&table, "second", &a).remove_files([first])).await;
    assert_eq!(live(&table).await, ["a", "b", "second"]);
}

#[tokio::test]
async fn equality_deletes_stop_a_rewrite_of_rows_but_not_a_compaction() {
    let warehouse = Warehouse::new();
    let (stale, a, _) = two_files(&warehouse, "2").await;
    commit(&stale, adding(Delete, &[&equality(&stale, "keys", "eu")])).await;
    assert_conflict(try_commit(&stale, copy_on_write(&stale, "copy", &a)).await, "deleted rows of");

    let table = commit(&stale, compaction(&stale, &a, &data(&stale, "c", "eu"))).await;
    assert!(
        entry(&table, "c").await.sequence_number() < entry(&table, "keys").await.sequence_number()
    );
}

#[tokio::test]
async fn compaction_does_not_move_rows_out_of_an_equality_deletes_reach() {
    let warehouse = Warehouse::new();
    let (old, a, _) = two_files(&warehouse, "2").await;
    let stale =
        edit(&old, |tx| tx.alter_partitioning(vec![PartitionChange::DropNamed("region".into())]))
            .await;
    commit(&old, adding(Delete, &[&equality(&old, "keys", "eu")])).await;
    assert_conflict(
        try_commit(&stale, compaction(&stale, &a, &file(&stale, "c", json!({})))).await,
        "equality deletes",
    );
}

#[tokio::test]
async fn serializable_changes_conflict_only_with_new_rows_that_may_match() {
    let warehouse = Warehouse::new();
    let (stale, a, b) = two_files(&warehouse, "2").await;
    let ids = json!([{"field_id": 1, "value_count": 10, "null_count": 0, "lower_bound": [1, 0, 0, 0], "upper_bound": [5, 0, 0, 0]}]);
    append(&stale, &[&file(&stale, "new", json!({"partition": a.partition(), "metrics": ids}))])
        .await;
    commit(&stale, compaction(&stale, &b, &data(&stale, "moved", "us"))).await;

    let in_region = |region: &str| equals(&stale, "region", Datum::String(region.into()));
    for matching in [in_region("eu"), equals(&stale, "id", Datum::Int(5))] {
        assert_conflict(
            try_commit(&stale, copy_on_write(&stale, "copy", &a).unless_added(matching)).await,
            "data/new",
        );
    }
    let disjoint = in_region("us").or(equals(&stale, "id", Datum::Int(6)));
    commit(&stale, copy_on_write(&stale, "copy", &a).unless_added(disjoint)).await;
    assert_eq!(live(&stale).await, ["copy", "moved", "new"]);
}

#[tokio::test]
async fn two_merges_into_an_empty_table_do_not_both_insert() {
    let warehouse = Warehouse::new();
    let stale = warehouse.table(&[]).await;
    let merge = |name| {
        adding(Overwrite, &[&data(&stale, name, "eu")])
            .read_at(None)
            .unless_added(Predicate::always())
    };
    commit(&stale, merge("a")).await;
    assert_conflict(try_commit(&stale, merge("b")).await, "data/a");
}

#[tokio::test]
async fn a_rollback_or_a_gap_in_history_conflicts() {
    let warehouse = Warehouse::new();
    let (first, a, _) = two_files(&warehouse, "2").await;
    let stale = append_each(&first, &["c"]).await;
    let rolled_back = try_step(&stale, |tx| tx.rollback_to_snapshot(head(&first))).await.unwrap();
    assert_conflict(try_commit(&stale, copy_on_write(&stale, "copy", &a)).await, "rolled back");

    let deleted = commit(&rolled_back, row_delete(&rolled_back, "del", &a)).await;
    let mut options = ExpireOptions::default();
    options.snapshot_ids = vec![head(&deleted)];
    expire_snapshots(&append_each(&deleted, &["d"]).await, options).await.unwrap();
    assert_conflict(
        try_commit(&rolled_back, copy_on_write(&rolled_back, "copy", &a)).await,
        "expired",
    );
}

#[tokio::test]
async fn expiry_and_appends_pass_each_other() {
    let warehouse = Warehouse::new();
    let (stale, a, _) = two_files(&warehouse, "2").await;
    let mut everything = ExpireOptions::default();
    everything.older_than_ms = Some(i64::MAX);
    let table = commit(&stale, copy_on_write(&stale, "copy", &a)).await;
    assert_eq!(expire_snapshots(&table, everything.clone()).await.unwrap().data_files, 1);

    // Its parent's manifest list is gone by now.
    append_each(&stale, &["c"]).await;
    assert_eq!(expire_snapshots(&table, everything).await.unwrap().snapshots, 1);
    assert_eq!(live(&stale).await, ["b", "c", "copy"]);
}

#[tokio::test]
async fn rewriting_manifests_loses_no_concurrent_change() {
    let warehouse = Warehouse::new();
    let (table, a, _) = two_files(&warehouse, "2").await;
    let stale = append_each(&table, &["c"]).await;
    append_each(&stale, &["d"]).await;
    rewrite_manifests(&stale, RewriteManifestsOptions::default()).await.unwrap();
    assert_eq!(live(&stale).await, ["a", "b", "c", "d"]);

    let stale = stale.refresh().await.unwrap();
    commit(&stale, SnapshotChange::new(Delete).remove_files([a])).await;
    rewrite_manifests(&stale, RewriteManifestsOptions::default()).await.unwrap();
    assert_eq!(live(&stale).await, ["b", "c", "d"]);
}

#[tokio::test]
async fn a_table_created_again_does_not_receive_the_old_ones_snapshot() {
    let warehouse = Warehouse::new();
    let stale = warehouse.table(&[]).await;
    warehouse.catalog.drop_table(&ident("t")).await.unwrap();
    let other = warehouse.table(&[]).await;
    assert_conflict(
        try_commit(&stale, adding(Append, &[&data(&stale, "a", "eu")])).await,
        "created again",
    );
    assert_eq!(other.refresh().await.unwrap().metadata().snapshots(), []);
}

#[tokio::test]
async fn schema_changes_conflict_with_each_other_but_not_with_appends() {
    let warehouse = Warehouse::new();
    let stale = warehouse.table(&[]).await;
    let add = |name: &str| {
        vec![SchemaChange::Add {
            parent: vec![],
            field: Field::optional(0, name, Type::Int),
            position: None,
        }]
    };
    append_each(&stale, &["a"]).await;
    edit(&stale, |tx| tx.alter_schema(add("x"))).await;
    assert_conflict(try_edit(&stale, |tx| tx.alter_schema(add("y"))).await, "schema");
    let table = append_each(&stale, &["b"]).await;
    assert_eq!(table.metadata().current_snapshot().unwrap().schema_id(), Some(1));

    let other =
        TableCreation::new(Schema::new(vec![Field::required(1, "key", Type::Long)]).unwrap());
    Transaction::replace(&table, other).unwrap().commit().await.unwrap();
    assert_conflict(
        try_commit(&table, adding(Append, &[&data(&table, "c", "eu")])).await,
        "requires column key",
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn contending_appends_all_land() {
    let warehouse = Warehouse::new();
    let table = warehouse.table(&[("commit.manifest.min-count-to-merge", "5")]).await;
    let writers = (0..8).map(|writer| {
        let table = table.clone();
        tokio::spawn(async move {
            for turn in 0..3 {
                append_each(&table, &[&format!("{writer}-{turn}")]).await;
            }
        })
    });
    futures::future::try_join_all(writers).await.unwrap();
    assert_eq!(live(&table).await.len(), 24);
}
