use iceberg_core::Table;
use iceberg_core::commit::PartitionChange;
use iceberg_core::maintenance::{RewriteManifestsOptions, rewrite_manifests};
use iceberg_core::manifest::EntryStatus;
use iceberg_core::spec::Operation::{Append, Delete, Overwrite, Replace};
use iceberg_core::spec::Transform;
use iceberg_core::transaction::{RefChange, SnapshotChange, Transaction};
use serde_json::json;

use super::fixture::*;

#[tokio::test]
async fn rewritten_entries_keep_their_numbers_and_summaries_add_up() {
    for version in ["1", "2", "3"] {
        let warehouse = Warehouse::new();
        let table = warehouse.table(&[("format-version", version)]).await;
        let (a, b, c) = (data(&table, "a", "eu"), data(&table, "b", "us"), data(&table, "c", "eu"));
        let first = append(&table, &[&a, &b]).await;
        let table = commit(&first, adding(Overwrite, &[&c]).remove_files([a])).await;

        assert_eq!(live(&table).await, ["b", "c"]);
        let numbers = if version == "1" { [0, 0, 0] } else { [1, 1, 2] };
        let entries = entries_at(&table, "main").await;
        let found: Vec<_> = entries
            .iter()
            .map(|entry| (entry.status(), entry.snapshot_id(), entry.sequence_number()))
            .collect();
        let expected = [
            (EntryStatus::Deleted, head(&table), numbers[0]),
            (EntryStatus::Existing, head(&first), numbers[1]),
            (EntryStatus::Added, head(&table), numbers[2]),
        ];
        assert_eq!(found, expected);
        let keys = [
            "added-records",
            "deleted-records",
            "total-records",
            "total-data-files",
            "total-files-size",
            "total-delete-files",
        ];
        assert_eq!(keys.map(|key| summary(&table, key).unwrap()), [10, 10, 20, 2, 200, 0]);
        assert_eq!(summary(&table, "changed-partition-count"), Some(1));
    }
}

#[tokio::test]
async fn a_total_that_the_parent_lacks_is_not_invented() {
    let warehouse = Warehouse::new();
    let table = append_each(&warehouse.table(&[]).await, &["a"]).await;
    let table = rewritten(&warehouse, &table, |json| {
        json["snapshots"][0]["summary"] = json!({"operation": "append"})
    })
    .await;
    let table = append_each(&table, &["b"]).await;
    assert_eq!(
        (summary(&table, "added-records"), summary(&table, "total-records")),
        (Some(10), None)
    );

    let table = commit(&table, adding(Overwrite, &[&data(&table, "c", "eu")]).remove_all()).await;
    assert_eq!(
        (summary(&table, "deleted-records"), summary(&table, "total-records")),
        (Some(20), Some(10))
    );
}

#[tokio::test]
async fn deletes_are_carried_forward_and_go_with_their_data_file() {
    for version in ["2", "3"] {
        let warehouse = Warehouse::new();
        let table = warehouse.table(&[("format-version", version)]).await;
        let a = data(&table, "a", "eu");
        let table = append(&table, &[&a]).await;
        let table = commit(&table, adding(Delete, &[&positions(&table, "a-del", &a)])).await;
        let table = append_each(&table, &["b"]).await;
        assert_eq!(live(&table).await, ["a", "a-del", "b"]);
        assert_eq!(summary(&table, "total-position-deletes"), Some(2));

        let table = commit(&table, SnapshotChange::new(Delete).remove_files([a])).await;
        assert_eq!(live(&table).await, ["b"]);
        assert_eq!(summary(&table, "total-position-deletes"), Some(0));
        let table = append_each(&table, &["c"]).await;
        assert_eq!(manifest_count(&table).await, 2, "manifests with no live file are dropped");
    }
}

#[tokio::test]
async fn the_sweep_drops_only_deletes_that_match_nothing() {
    let warehouse = Warehouse::new();
    let table = warehouse.table(&[]).await;
    let (a, b) = (data(&table, "a", "eu"), data(&table, "b", "us"));
    let table = append(&table, &[&a, &b]).await;
    let wide =
        file(&table, "eu-pos", json!({"content": "PositionDeletes", "partition": a.partition()}));
    let read = commit(
        &table,
        adding(
            Delete,
            &[&equality(&table, "eu-old", "eu"), &equality(&table, "us-old", "us"), &wide],
        ),
    )
    .await;
    commit(&read, adding(Delete, &[&equality(&table, "eu-new", "eu")])).await;

    let compaction =
        adding(Replace, &[&data(&table, "c", "eu")]).remove_files([a]).read_at(Some(head(&read)));
    let table =
        commit(&read, compaction.with_data_sequence_number(2).drop_dangling_deletes()).await;
    assert_eq!(live(&table).await, ["b", "c", "eu-new", "us-old"]);
    assert_eq!(entry(&table, "c").await.sequence_number(), 2);
}

#[tokio::test]
async fn a_change_that_changes_nothing_commits_nothing() {
    let warehouse = Warehouse::new();
    let table = warehouse.table(&[]).await;
    for change in [
        SnapshotChange::new(Append),
        SnapshotChange::new(Delete).remove_all(),
        SnapshotChange::new(Overwrite).replace_partitions(),
    ] {
        assert_eq!(commit(&table, change).await.metadata_file(), table.metadata_file());
    }
}

#[tokio::test]
async fn files_that_do_not_fit_are_refused() {
    let warehouse = Warehouse::new();
    let v2 = warehouse.table(&[]).await;
    let a = data(&v2, "a", "eu");
    let v2 = append(&v2, &[&a]).await;
    let old_style = positions(&v2, "del", &a);
    let before = files_of(&v2);
    assert_refused(try_commit(&v2, adding(Append, &[&a, &a])).await, "added twice");
    assert_refused(
        try_commit(&v2, adding(Append, &[&a]).unless_present()).await,
        "already in the table",
    );
    assert_refused(try_commit(&v2, adding(Append, &[&old_style])).await, "only add data files");
    assert_refused(
        try_commit(&v2, adding(Append, &[&file(&v2, "a", json!({}))])).await,
        "does not fit partition spec 0",
    );
    assert_eq!(files_of(&v2), before);

    let v3 = edit(&v2, |tx| tx.set_properties(properties(&[("format-version", "3")]))).await;
    assert_refused(
        try_commit(&v3, adding(Delete, &[&old_style])).await,
        "format version 3 does not allow",
    );
    assert_conflict(try_commit(&v2, adding(Delete, &[&old_style])).await, "upgraded");
}

#[tokio::test]
async fn a_spec_with_an_unknown_transform_is_not_written_to() {
    let warehouse = Warehouse::new();
    let table = warehouse.table(&[]).await;
    let table = rewritten(&warehouse, &table, |json| {
        json["partition-specs"][0]["fields"][0]["transform"] = "zorder".into()
    })
    .await;
    assert_refused(try_commit(&table, adding(Append, &[&data(&table, "a", "eu")])).await, "zorder");
}

#[tokio::test]
async fn dynamic_overwrite_replaces_only_the_partitions_written() {
    let warehouse = Warehouse::new();
    let stale = warehouse.table(&[]).await;
    let table = append(&stale, &[&data(&stale, "a", "eu"), &data(&stale, "b", "us")]).await;
    commit(&table, adding(Delete, &[&equality(&table, "eu-del", "eu")])).await;
    let table =
        commit(&stale, adding(Overwrite, &[&data(&table, "c", "eu")]).replace_partitions()).await;
    assert_eq!(live(&table).await, ["b", "c"]);
    assert_eq!(table.metadata().snapshots().len(), 3);

    let table = edit(&table, |tx| {
        tx.alter_partitioning(vec![PartitionChange::Add(term("id", Transform::Bucket(4)))])
    })
    .await;
    let in_region =
        |name, region| file(&table, name, json!({"partition": [{"String": region}, {"Int": 1}]}));
    assert_refused(
        try_commit(&table, adding(Overwrite, &[&in_region("d", "us")]).replace_partitions()).await,
        "another partition spec",
    );
    commit(&table, adding(Overwrite, &[&in_region("e", "cn")]).replace_partitions()).await;
    assert_eq!(live(&table).await, ["b", "c", "e"]);
}

async fn row_ids(table: &Table) -> Vec<Option<i64>> {
    entries_at(table, "main")
        .await
        .iter()
        .filter(|entry| entry.is_live())
        .map(|entry| entry.file().first_row_id())
        .collect()
}

#[tokio::test]
async fn row_ids_are_assigned_once_and_never_twice() {
    let warehouse = Warehouse::new();
    let table = append_each(&warehouse.table(&[]).await, &["a"]).await;
    let stale = edit(&table, |tx| {
        tx.set_properties(properties(&[("format-version", "3")]))?;
        tx.set_ref(RefChange::branch("side"))
    })
    .await;
    assert_eq!(row_ids(&stale).await, [None]);
    let table = append_each(&stale, &["b"]).await;
    assert_eq!(row_ids(&table).await, [Some(10), Some(0)]);

    // The next commit finds main unmoved, and must still notice that the ids are taken.
    commit(&stale, adding(Append, &[&data(&table, "s", "eu")]).on_branch("side")).await;
    let table = append_each(&table, &["c"]).await;
    assert_eq!(row_ids(&table).await, [Some(10), Some(0), Some(40)]);

    rewrite_manifests(&table, RewriteManifestsOptions::default()).await.unwrap();
    let table =
        commit(&table, SnapshotChange::new(Delete).remove_files([data(&table, "b", "eu")])).await;
    assert_eq!(row_ids(&table).await, [Some(10), Some(40)]);
}

#[tokio::test]
async fn manifests_merge_as_commits_pile_up() {
    for version in ["1", "2", "3"] {
        let warehouse = Warehouse::new();
        let mut table = warehouse
            .table(&[("format-version", version), ("commit.manifest.min-count-to-merge", "4")])
            .await;
        let mut counts = Vec::new();
        for name in ["a", "b", "c", "d", "e", "f", "g"] {
            table = append_each(&table, &[name]).await;
            counts.push(manifest_count(&table).await);
        }
        assert_eq!(counts, [1, 2, 3, 2, 3, 2, 3]);
        assert_eq!(live(&table).await.len(), 7);
        let b = entry(&table, "b").await;
        let expected = (
            table.metadata().snapshots()[1].id(),
            if version == "1" { 0 } else { 2 },
            (version == "3").then_some(10),
        );
        assert_eq!((b.snapshot_id(), b.sequence_number(), b.file().first_row_id()), expected);
    }
}

#[tokio::test]
async fn old_metadata_files_are_deleted_on_request() {
    for (enabled, expected) in [("true", 3), ("false", 6)] {
        let warehouse = Warehouse::new();
        let settings = [
            ("write.metadata.previous-versions-max", "2"),
            ("write.metadata.delete-after-commit.enabled", enabled),
        ];
        let table =
            append_each(&warehouse.table(&settings).await, &["a", "b", "c", "d", "e"]).await;
        assert_eq!(table.metadata().metadata_log().len(), 2);
        assert!(
            table
                .metadata()
                .metadata_log()
                .iter()
                .all(|entry| local(&entry.metadata_file).exists())
        );
        assert_eq!(
            files_of(&table)
                .iter()
                .filter(|file| file.extension() == Some("json".as_ref()))
                .count(),
            expected
        );
    }
}

#[tokio::test]
async fn an_upgraded_table_keeps_manifests_that_had_no_list() {
    let warehouse = Warehouse::new();
    let table = append_each(&warehouse.table(&[("format-version", "1")]).await, &["a"]).await;
    let manifest = table.manifests(table.metadata().current_snapshot().unwrap()).await.unwrap()[0]
        .path()
        .to_owned();
    let table = rewritten(&warehouse, &table, |json| {
        json["snapshots"][0].as_object_mut().unwrap().remove("manifest-list");
        json["snapshots"][0]["manifests"] = json!([manifest]);
    })
    .await;
    let table = edit(&table, |tx| tx.set_properties(properties(&[("format-version", "2")]))).await;
    let table = append_each(&table, &["b"]).await;
    assert_eq!(live(&table).await, ["a", "b"]);
    assert_eq!(
        [entry(&table, "a").await.sequence_number(), entry(&table, "b").await.sequence_number()],
        [0, 1]
    );
}

#[tokio::test]
async fn a_transaction_is_one_version_and_one_log_entry() {
    let warehouse = Warehouse::new();
    let staged = Table::stage(warehouse.catalog.clone(), &ident("t"), by_region()).await.unwrap();
    let mut transaction = Transaction::new(&staged);
    transaction.add(adding(Append, &[&data(&staged, "a", "eu")]));
    transaction.set_ref(RefChange::tag("half")).unwrap();
    transaction.add(adding(Append, &[&data(&staged, "b", "eu")]));
    assert!(Table::load(warehouse.catalog.clone(), &ident("t")).await.is_err());

    let table = transaction.commit().await.unwrap();
    assert_eq!(live(&table).await, ["a", "b"]);
    assert_eq!(live_at(&table, "half").await, ["a"]);
    assert_eq!(
        table.metadata().snapshot_log().iter().map(|entry| entry.snapshot_id).collect::<Vec<_>>(),
        [head(&table)]
    );
    assert_eq!(table.metadata().metadata_log(), []);
}

#[tokio::test]
async fn few_enough_partitions_get_a_summary_each() {
    let warehouse = Warehouse::new();
    let table = warehouse.table(&[("write.summary.partition-limit", "2")]).await;
    let by_partition = |table: &Table| {
        let mut summary = table.metadata().current_snapshot().unwrap().summary().clone();
        summary.retain(|key, _| key.starts_with("partition"));
        summary
    };
    let [a, b, c] = ["a", "b", "c"].map(|name| data(&table, name, name));
    let table = append(&table, &[&a, &b, &c]).await;
    assert_eq!(by_partition(&table), properties(&[]));

    let change = adding(Overwrite, &[&data(&table, "d", "x/y z")]).remove_files([a]);
    let expected = [
        ("partition-summaries-included", "true"),
        ("partitions.region=a", "deleted-data-files=1,removed-files-size=100,deleted-records=10"),
        ("partitions.region=x%2Fy+z", "added-data-files=1,added-files-size=100,added-records=10"),
    ];
    assert_eq!(by_partition(&commit(&table, change).await), properties(&expected));
}
