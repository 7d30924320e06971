use std::fs;

use iceberg_core::Table;
use iceberg_core::commit::{PartitionChange, SchemaChange};
use iceberg_core::maintenance::{ExpireOptions, Expired, drop_and_purge, expire_snapshots};
use iceberg_core::spec::Operation::{Append, Delete, Overwrite};
use iceberg_core::spec::{Field, Type};
use iceberg_core::transaction::{RefChange, SnapshotChange};
use serde_json::json;

use super::fixture::*;

const DAY_MS: i64 = 86_400_000;

fn everything() -> ExpireOptions {
    let mut options = ExpireOptions::default();
    options.older_than_ms = Some(i64::MAX);
    options
}

async fn expire(table: &Table, options: ExpireOptions) -> (Table, Expired) {
    let expired = expire_snapshots(table, options).await.unwrap();
    (table.refresh().await.unwrap(), expired)
}

fn sequence_numbers(table: &Table) -> Vec<i64> {
    table.metadata().snapshots().iter().map(|snapshot| snapshot.sequence_number()).collect()
}

async fn with_statistics(table: &Table, name: &str) -> Table {
    let location = format!("{}/{name}", table.metadata_folder());
    plant(&local(&location), b"puffin");
    let file = json!({"snapshot-id": head(table), "statistics-path": location, "file-size-in-bytes": 6, "file-footer-size-in-bytes": 1, "blob-metadata": []});
    edit(table, |tx| tx.set_statistics(serde_json::from_value(file).unwrap())).await
}

#[tokio::test]
async fn expiry_deletes_exactly_what_it_reports() {
    let warehouse = Warehouse::new();
    let table = warehouse.table(&[]).await;
    let a = data(&table, "a", "eu");
    let table = with_statistics(&append(&table, &[&a]).await, "old.stats").await;
    let table = commit(
        &table,
        adding(Delete, &[&positions(&table, "pos", &a), &equality(&table, "keys", "eu")]),
    )
    .await;
    let table = commit(&table, adding(Overwrite, &[&data(&table, "b", "eu")]).remove_all()).await;
    let table = with_statistics(&table, "new.stats").await;
    let sizes: Vec<_> = files_of(&table)
        .into_iter()
        .map(|file| (fs::metadata(&file).unwrap().len(), file))
        .collect();

    let mut dry = everything();
    dry.dry_run = true;
    let (unchanged, predicted) = expire(&table, dry).await;
    assert_eq!(
        (unchanged.metadata_file(), files_of(&table).len()),
        (table.metadata_file(), sizes.len())
    );

    let (table, expired) = expire(&table, everything()).await;
    assert_eq!(expired, predicted);
    let Expired {
        snapshots,
        data_files,
        position_delete_files,
        equality_delete_files,
        manifests,
        manifest_lists,
        statistics_files,
        ..
    } = expired;
    assert_eq!(
        [
            snapshots,
            data_files,
            position_delete_files,
            equality_delete_files,
            manifests,
            manifest_lists,
            statistics_files
        ],
        [2, 1, 1, 1, 2, 2, 1]
    );
    assert_eq!(
        expired.bytes,
        sizes.iter().filter(|(_, file)| !file.exists()).map(|(size, _)| size).sum::<u64>()
    );
    assert_eq!(live(&table).await, ["b"]);
    assert_eq!(table.metadata().snapshot_log().len(), 1);
}

#[tokio::test]
async fn retention_follows_each_branch_and_tag() {
    let warehouse = Warehouse::new();
    let table =
        append_each(&warehouse.table(&[]).await, &["1", "2", "3", "4", "5", "6", "7", "8", "9"])
            .await;
    // Snapshot n is 10 - n days old, less an hour.
    let table = rewritten(&warehouse, &table, |json| {
        for (snapshot, days) in
            json["snapshots"].as_array_mut().unwrap().iter_mut().zip((1..=9).rev())
        {
            snapshot["timestamp-ms"] =
                (snapshot["timestamp-ms"].as_i64().unwrap() - days * DAY_MS + 3_600_000).into();
        }
    })
    .await;
    let id = |number: usize| table.metadata().snapshots()[number - 1].id();
    let table = edit(&table, |tx| {
        tx.set_ref(RefChange::tag("lapsed").at(id(1)).with_max_ref_age_ms(DAY_MS))?;
        tx.set_ref(RefChange::branch("side").at(id(3)).with_min_snapshots_to_keep(2))?;
        tx.set_ref(RefChange::tag("kept").at(id(6)))?;
        tx.set_ref(
            RefChange::branch("main")
                .with_mode(iceberg_core::transaction::RefMode::Replace)
                .with_max_ref_age_ms(1),
        )
    })
    .await;

    let (table, _) = expire(&table, ExpireOptions::default()).await;
    assert_eq!(sequence_numbers(&table), [2, 3, 5, 6, 7, 8, 9]);
    assert_eq!(table.metadata().refs().keys().collect::<Vec<_>>(), ["kept", "main", "side"]);
    assert_eq!(table.metadata().snapshot_log().len(), 5, "the log has no gap");

    let mut options = everything();
    options.retain_last = Some(2);
    let (table, expired) = expire(&table, options).await;
    assert_eq!((sequence_numbers(&table), expired.data_files), (vec![2, 3, 6, 8, 9], 0));

    let mut options = ExpireOptions::default();
    options.snapshot_ids = vec![table.metadata().refs()["kept"].snapshot_id()];
    assert_refused(expire_snapshots(&table, options).await, "kept points to it");
}

#[tokio::test]
async fn files_that_any_snapshot_reaches_stay() {
    let warehouse = Warehouse::new();
    let first = append_each(&warehouse.table(&[]).await, &["a"]).await;
    let table = edit(&first, |tx| tx.set_ref(RefChange::branch("side"))).await;
    let table =
        commit(&table, adding(Append, &[&data(&table, "picked", "eu")]).on_branch("side")).await;
    let staged = table.metadata().refs()["side"].snapshot_id();
    let table =
        commit(&table, adding(Overwrite, &[&data(&table, "undone", "eu")]).remove_all()).await;
    let table = try_step(&table, |tx| tx.rollback_to_snapshot(head(&first))).await.unwrap();
    let table =
        try_step(&append_each(&table, &["b"]).await, |tx| tx.cherry_pick(staged)).await.unwrap();
    let table = edit(&table, |tx| tx.remove_branch("side")).await;
    assert_eq!(
        expire(&table, ExpireOptions::default()).await.1.snapshots,
        0,
        "young snapshots stay, even off every branch"
    );

    let (table, expired) = expire(&table, everything()).await;
    assert_eq!((expired.snapshots, expired.data_files), (4, 1));
    assert_eq!(live(&table).await, ["a", "b", "picked"]);
}

#[tokio::test]
async fn a_file_of_vectors_stays_while_one_of_them_is_live() {
    let warehouse = Warehouse::new();
    let table = warehouse.table(&[("format-version", "3")]).await;
    let (a, b) = (data(&table, "a", "eu"), data(&table, "b", "eu"));
    let table = append(&table, &[&a, &b]).await;
    let mut second = serde_json::to_value(positions(&table, "vectors", &b)).unwrap();
    second["content_offset"] = 50.into();
    let table = commit(
        &table,
        adding(Delete, &[&positions(&table, "vectors", &a), &file(&table, "vectors", second)]),
    )
    .await;
    let (table, expired) =
        expire(&commit(&table, SnapshotChange::new(Delete).remove_files([a])).await, everything())
            .await;
    assert_eq!((expired.data_files, expired.position_delete_files), (1, 0));
    assert_eq!(live(&table).await, ["b", "vectors"]);
}

#[tokio::test]
async fn another_spelling_of_a_live_file_is_that_file() {
    let warehouse = Warehouse::new();
    let table = warehouse.table(&[]).await;
    let a = data(&table, "a", "eu");
    let respelled = file(&table, "a", json!({"path": local(a.path()), "partition": a.partition()}));
    let table =
        commit(&append(&table, &[&a]).await, adding(Overwrite, &[&respelled]).remove_all()).await;
    assert_eq!(expire(&table, everything()).await.1.data_files, 0);
    assert_eq!(live(&table).await, ["a"]);
}

#[tokio::test]
async fn a_snapshot_tagged_meanwhile_does_not_expire() {
    let warehouse = Warehouse::new();
    let first = append_each(&warehouse.table(&[]).await, &["a"]).await;
    let stale = commit(&first, SnapshotChange::new(Delete).remove_all()).await;
    edit(&stale, |tx| tx.set_ref(RefChange::tag("saved").at(head(&first)))).await;
    let (table, expired) = expire(&stale, everything()).await;
    assert_eq!(expired, Expired::default());
    assert!(live(&table).await.is_empty());
    assert_eq!(live_at(&table, "saved").await, ["a"]);
}

#[tokio::test]
async fn unused_schemas_and_specs_go_on_request() {
    let warehouse = Warehouse::new();
    let table = append_each(&warehouse.table(&[]).await, &["a"]).await;
    let table = edit(&table, |tx| {
        tx.alter_partitioning(vec![PartitionChange::DropNamed("region".into())])?;
        tx.alter_schema(vec![SchemaChange::Drop { path: path("region") }])?;
        tx.alter_schema(vec![SchemaChange::Add {
            parent: vec![],
            field: Field::optional(0, "n", Type::Int),
            position: None,
        }])
    })
    .await;
    let mut options = everything();
    options.clean_expired_metadata = true;
    let counts = |table: &Table| (table.metadata().schemas().len(), table.metadata().specs().len());

    let (table, _) =
        expire(&append(&table, &[&file(&table, "b", json!({}))]).await, options.clone()).await;
    assert_eq!(counts(&table), (2, 2), "the first schema types the partition of file a");
    let table = commit(
        &table,
        SnapshotChange::new(Delete).remove_files([entry(&table, "a").await.file().clone()]),
    )
    .await;
    let (table, _) = expire(&append(&table, &[&file(&table, "c", json!({}))]).await, options).await;
    assert_eq!(counts(&table), (1, 1));
    assert_eq!(live(&table).await, ["b", "c"]);
}

/// A table with an expirable snapshot of three files outside its folder, one of them another table's.
async fn with_imports(warehouse: &Warehouse) -> (Table, Vec<std::path::PathBuf>) {
    let table = warehouse.table(&[]).await;
    let neighbour = append_each(&warehouse.create("t2", by_region()).await, &["theirs"]).await;
    let paths = [
        entry(&neighbour, "theirs").await.file().path().to_owned(),
        format!("{}/import/a", warehouse.folder.path().display()),
        format!("{}/data/../../escaped", table.metadata().location()),
    ];
    let own = data(&table, "own", "eu");
    let imports = paths
        .each_ref()
        .map(|path| file(&table, "", json!({"path": path, "partition": own.partition()})));
    let table = append(&append(&table, &[&own]).await, &imports.each_ref()).await;
    (
        commit(&table, SnapshotChange::new(Delete).remove_all()).await,
        paths.iter().map(|path| local(path).canonicalize().unwrap()).collect(),
    )
}

#[tokio::test]
async fn files_outside_the_table_are_deleted_only_when_asked() {
    for asked in [false, true] {
        let warehouse = Warehouse::new();
        let (table, imports) = with_imports(&warehouse).await;
        let mut options = everything();
        options.include_external_files = asked;
        assert_eq!(expire(&table, options).await.1.data_files, if asked { 4 } else { 1 });
        assert!(imports.iter().all(|file| file.exists() != asked));
    }
}

#[tokio::test]
async fn purge_deletes_the_tables_own_files_and_no_others() {
    let warehouse = Warehouse::new();
    let (table, imports) = with_imports(&warehouse).await;
    let table = edit(&table, |tx| {
        tx.set_properties(properties(&[("write.metadata.previous-versions-max", "1")]))
    })
    .await;
    let stranger = local(table.metadata().location()).join("notes.txt");
    plant(&stranger, b"mine");

    drop_and_purge(&table).await.unwrap();
    assert_eq!(files_of(&table), [stranger].into());
    assert!(imports.iter().all(|file| file.exists()));
    assert_refused(table.refresh().await, "does not exist");
}

#[tokio::test]
async fn nothing_is_collected_without_gc() {
    let warehouse = Warehouse::new();
    let table = append_each(&warehouse.table(&[("gc.enabled", "FALSE")]).await, &["a", "b"]).await;
    assert_refused(expire_snapshots(&table, everything()).await, "gc.enabled");
    assert_refused(
        iceberg_core::maintenance::remove_orphan_files(&table, Default::default()).await,
        "gc.enabled",
    );
    assert_refused(drop_and_purge(&table).await, "gc.enabled");
    assert_eq!(live(&table).await, ["a", "b"]);
}
