use std::fs::{self, File};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use iceberg_core::maintenance::{OrphanOptions, PrefixMismatch, remove_orphan_files};
use iceberg_core::spec::Operation::{Append, Delete};
use iceberg_core::transaction::{RefChange, SnapshotChange};
use iceberg_core::{Result, Table};
use serde_json::json;

use super::fixture::*;

const DATA_FILE: &str = "00000-0-0b1c9f6e-3a52-4c1d-9e07-5d2f8a6b7c34.parquet";

fn backdate(warehouse: &Warehouse) {
    let long_ago = SystemTime::now() - Duration::from_secs(4 * 86_400);
    files_under(warehouse.folder.path())
        .iter()
        .for_each(|file| File::open(file).unwrap().set_modified(long_ago).unwrap());
}

fn planted(table: &Table, name: &str) -> PathBuf {
    let file = local(table.metadata().location())
        .join(name.replace("UUID", "0b1c9f6e-3a52-4c1d-9e07-5d2f8a6b7c34"));
    plant(&file, b"stray");
    file
}

async fn remove(table: &Table, set: impl FnOnce(&mut OrphanOptions)) -> Result<Vec<PathBuf>> {
    let mut options = OrphanOptions::default();
    set(&mut options);
    Ok(remove_orphan_files(table, options)
        .await?
        .iter()
        .map(|file| local(&file.location))
        .collect())
}

#[tokio::test]
async fn only_old_files_that_nothing_reaches_are_removed() {
    let warehouse = Warehouse::new();
    let stale = warehouse.table(&[]).await;
    let a = data(&stale, "region=a%2Fb+c/a", "a/b c");
    let table =
        edit(&append(&stale, &[&a]).await, |tx| tx.set_ref(RefChange::branch("side"))).await;
    let table =
        commit(&table, adding(Append, &[&data(&table, "on-side", "eu")]).on_branch("side")).await;
    let table = commit(
        &table,
        adding(Delete, &[&positions(&table, "pos", &a), &equality(&table, "keys", "eu")]),
    )
    .await;
    let table = commit(&table, SnapshotChange::new(Delete).remove_all()).await;
    let described = |name| json!({"snapshot-id": head(&table), "statistics-path": planted(&table, name), "file-size-in-bytes": 5, "file-footer-size-in-bytes": 1, "blob-metadata": []});
    let (statistics, by_partition) =
        (described("metadata/table.stats"), described("metadata/partition.parquet"));
    let previous = table.metadata_file().unwrap().to_owned();
    rewritten(&warehouse, &table, |json| {
        json["statistics"] = json!([statistics]);
        json["partition-statistics"] = json!([by_partition]);
        json["metadata-log"]
            .as_array_mut()
            .unwrap()
            .push(json!({"timestamp-ms": 0, "metadata-file": previous}));
    })
    .await;
    append_each(&warehouse.create("t2", by_region()).await, &["theirs"]).await;
    planted(&table, "data/.a.crc");
    planted(&table, "_SUCCESS");
    let orphans = [
        "data/UUID-00001.parquet",
        "data/_p=1/UUID-00002.parquet",
        "metadata/00009-UUID.metadata.json",
        "metadata/UUID-m0.avro",
    ]
    .map(|name| planted(&table, name));
    backdate(&warehouse);
    planted(&table, "data/UUID-00003.parquet");
    let mut expected = files_under(warehouse.folder.path());

    assert_eq!(remove(&stale, |options| options.dry_run = true).await.unwrap(), orphans);
    assert_eq!(files_under(warehouse.folder.path()), expected);
    let data_folder = format!("{}/data/", table.metadata().location());
    assert_eq!(
        remove(&stale, |options| options.location = Some(data_folder)).await.unwrap(),
        orphans[..2]
    );
    assert_eq!(remove(&stale, |_| {}).await.unwrap(), orphans[2..]);
    expected.retain(|file| !orphans.contains(file));
    assert_eq!(files_under(warehouse.folder.path()), expected);
}

#[tokio::test]
async fn recent_files_and_other_folders_are_off_limits() {
    let warehouse = Warehouse::new();
    let table = warehouse.table(&[]).await;
    let recent = planted(&table, "data/UUID-00001.parquet");
    assert_refused(
        remove(&table, |options| options.older_than_ms = Some(i64::MAX)).await,
        "24 hours",
    );
    assert_eq!(
        remove(&table, |options| (options.older_than_ms, options.dry_run) = (Some(i64::MAX), true))
            .await
            .unwrap(),
        [recent]
    );
    for suffix in ["2", "/..", "/data/../../other"] {
        let outside = format!("{}{suffix}", table.metadata().location());
        assert_refused(
            remove(&table, |options| options.location = Some(outside)).await,
            "outside the table's location",
        );
    }
}

#[tokio::test]
async fn a_link_does_not_lead_the_sweep_out_of_the_table() {
    let warehouse = Warehouse::new();
    let table = append_each(&warehouse.table(&[]).await, &["a"]).await;
    let elsewhere = warehouse.folder.path().join("elsewhere");
    plant(&elsewhere.join(DATA_FILE), b"keep");
    std::os::unix::fs::symlink(&elsewhere, local(table.metadata().location()).join("data/link=1"))
        .unwrap();
    backdate(&warehouse);
    assert!(remove(&table, |_| {}).await.unwrap().is_empty());
}

#[tokio::test]
async fn a_folder_with_another_tables_metadata_is_refused() {
    for folder in ["metadata", "nested/metadata"] {
        let warehouse = Warehouse::new();
        let (table, other) =
            (warehouse.table(&[]).await, warehouse.create("other", by_region()).await);
        let orphan = planted(&table, "data/UUID-00001.parquet");
        fs::copy(
            local(other.metadata_file().unwrap()),
            planted(&table, &format!("{folder}/v1.metadata.json")),
        )
        .unwrap();
        backdate(&warehouse);
        let data_folder = format!("{}/data", table.metadata().location());
        assert_refused(
            remove(&table, |options| options.location = Some(data_folder)).await,
            "another table's metadata",
        );
        assert!(orphan.exists());
    }
}

#[tokio::test]
async fn a_table_that_moved_on_in_another_catalog_is_refused() {
    let (warehouse, second) = (Warehouse::new(), Warehouse::new());
    let table = append_each(&warehouse.table(&[]).await, &["a"]).await;
    let twin = Table::register(second.catalog.clone(), &ident("t"), table.metadata_file().unwrap())
        .await
        .unwrap();
    append_each(&twin, &["b", "c"]).await;
    backdate(&warehouse);
    assert_refused(remove(&table, |_| {}).await, "another catalog");
}

#[tokio::test]
async fn a_missing_manifest_stops_the_sweep() {
    let warehouse = Warehouse::new();
    let table = append_each(&warehouse.table(&[]).await, &["a"]).await;
    fs::remove_file(local(table.metadata().current_snapshot().unwrap().manifest_list().unwrap()))
        .unwrap();
    backdate(&warehouse);
    let before = files_of(&table);
    assert_refused(remove(&table, |_| {}).await, "snap-");
    assert_eq!(files_of(&table), before);
}

#[tokio::test]
async fn a_path_known_under_another_scheme_is_not_guessed_at() {
    let warehouse = Warehouse::new();
    let table = warehouse.table(&[]).await;
    let a = data(&table, DATA_FILE, "eu");
    let mut described = serde_json::to_value(&a).unwrap();
    described["path"] = format!("mount://disk{}", local(a.path()).display()).into();
    let table = append(&table, &[&serde_json::from_value(described).unwrap()]).await;
    backdate(&warehouse);

    assert_refused(remove(&table, |_| {}).await, "mount://disk");
    assert!(
        remove(&table, |options| options.prefix_mismatch = PrefixMismatch::Ignore)
            .await
            .unwrap()
            .is_empty()
    );
    let declare_equal = |options: &mut OrphanOptions| {
        (options.equal_schemes, options.equal_authorities) =
            (properties(&[("mount", "file")]), properties(&[("disk", "")]));
    };
    assert!(remove(&table, declare_equal).await.unwrap().is_empty());
    assert_eq!(
        remove(&table, |options| options.prefix_mismatch = PrefixMismatch::Delete).await.unwrap(),
        [local(a.path())]
    );
}
