use iceberg_core::Table;
use iceberg_core::maintenance::{ExpireOptions, expire_snapshots};
use iceberg_core::spec::Operation::{Append, Delete, Overwrite};
use iceberg_core::transaction::{RefChange, RefMode, SnapshotChange};

use super::fixture::*;

/// File `a` on `main` and on branch `side`.
async fn branched(warehouse: &Warehouse) -> Table {
    let table = append_each(&warehouse.table(&[]).await, &["a"]).await;
    edit(&table, |tx| tx.set_ref(RefChange::branch("side").with_min_snapshots_to_keep(3))).await
}

async fn on_side(table: &Table, change: SnapshotChange) -> (Table, i64) {
    let table = commit(table, change.on_branch("side")).await;
    let id = table.metadata().refs()["side"].snapshot_id();
    (table, id)
}

#[tokio::test]
async fn a_branch_takes_writes_and_main_fast_forwards_to_it() {
    let warehouse = Warehouse::new();
    let table = branched(&warehouse).await;
    let (table, id) = on_side(&table, adding(Append, &[&data(&table, "b", "eu")])).await;
    assert_eq!(live(&table).await, ["a"]);
    assert_eq!(table.metadata().refs()["side"].min_snapshots_to_keep(), Some(3));
    assert_eq!(table.metadata().snapshot_log().len(), 1);
    assert_refused(try_step(&table, |tx| tx.fast_forward("side", "main")).await, "not an ancestor");

    let table = try_step(&table, |tx| tx.fast_forward("main", "side")).await.unwrap();
    assert_eq!((head(&table), table.metadata().snapshot_log().len()), (id, 2));
}

#[tokio::test]
async fn names_and_kinds_are_checked() {
    let warehouse = Warehouse::new();
    let table = edit(&branched(&warehouse).await, |tx| tx.set_ref(RefChange::tag("v1"))).await;
    let refusals = [
        (RefChange::tag("side"), "branch side already exists"),
        (RefChange::tag("side").with_mode(RefMode::CreateOrReplace), "side is a branch, not a tag"),
        (RefChange::branch("other").with_mode(RefMode::Replace), "branch other does not exist"),
        (RefChange::tag("main"), "main must be a branch"),
        (RefChange::tag("v2").at(7), "snapshot 7 does not exist"),
        (RefChange::tag("v2").with_min_snapshots_to_keep(2), "only a branch"),
        (RefChange::branch("b").with_max_ref_age_ms(0), "above 0"),
    ];
    for (change, cause) in refusals {
        assert_refused(try_edit(&table, |tx| tx.set_ref(change)).await, cause);
    }
    assert_refused(try_edit(&table, |tx| tx.remove_branch("main")).await, "cannot be dropped");
    assert_refused(try_edit(&table, |tx| tx.remove_branch("v1")).await, "v1 is a tag");
    let write_to = |name| adding(Append, &[&data(&table, "b", "eu")]).on_branch(name);
    assert_refused(try_commit(&table, write_to("v1")).await, "v1 is a tag");
    edit(&table, |tx| tx.remove_branch("side")).await;
    assert_refused(try_commit(&table, write_to("side")).await, "branch side does not exist");
}

#[tokio::test]
async fn a_branch_of_an_empty_table_starts_with_an_empty_snapshot() {
    let warehouse = Warehouse::new();
    let table = warehouse.table(&[("format-version", "3")]).await;
    assert_refused(try_edit(&table, |tx| tx.set_ref(RefChange::tag("v1"))).await, "no snapshot");
    let table = edit(&table, |tx| tx.set_ref(RefChange::branch("side"))).await;
    let (table, _) = on_side(&table, adding(Append, &[&data(&table, "a", "eu")])).await;
    assert!(table.metadata().current_snapshot().is_none());
    try_step(&table, |tx| tx.fast_forward("main", "side")).await.unwrap();
    assert_eq!(live(&table).await, ["a"]);
}

#[tokio::test]
async fn rollback_goes_only_to_ancestors_and_is_logged() {
    let warehouse = Warehouse::new();
    let first = append_each(&warehouse.table(&[]).await, &["a"]).await;
    let second = append_each(&first, &["b"]).await;
    let made_at = first.metadata().current_snapshot().unwrap().timestamp_ms();
    assert_refused(
        try_step(&second, |tx| tx.rollback_to_timestamp(made_at - 1)).await,
        "no ancestor is as old",
    );
    let table = try_step(&second, |tx| tx.rollback_to_timestamp(made_at)).await.unwrap();
    assert_refused(
        try_step(&table, |tx| tx.rollback_to_snapshot(head(&second))).await,
        "not an ancestor",
    );
    let table = try_step(&table, |tx| tx.set_current_snapshot(head(&second))).await.unwrap();

    let log = table.metadata().snapshot_log();
    assert_eq!(
        log.iter().map(|entry| entry.snapshot_id).collect::<Vec<_>>(),
        [head(&first), head(&second)].repeat(2)
    );
    assert!(log.is_sorted_by(|earlier, later| earlier.timestamp_ms < later.timestamp_ms));
}

#[tokio::test]
async fn a_cherry_picked_append_is_published_once() {
    let warehouse = Warehouse::new();
    let table = branched(&warehouse).await;
    let (table, next) = on_side(&table, adding(Append, &[&data(&table, "b", "eu")])).await;
    let (table, later) = on_side(&table, adding(Append, &[&data(&table, "c", "eu")])).await;
    let (table, delete) =
        on_side(&table, SnapshotChange::new(Delete).remove_files([data(&table, "a", "eu")])).await;

    let table = try_step(&table, |tx| tx.cherry_pick(next)).await.unwrap();
    assert_eq!(head(&table), next);
    let table = append_each(&table, &["d"]).await;
    let table = try_step(&table, |tx| tx.cherry_pick(later)).await.unwrap();
    assert_eq!(live(&table).await, ["a", "b", "c", "d"]);
    assert_eq!(summary(&table, "source-snapshot-id"), Some(later as u64));
    assert_eq!(table.metadata().refs().len(), 2);
    assert_refused(try_step(&table, |tx| tx.cherry_pick(later)).await, "already has its changes");
    assert_refused(try_step(&table, |tx| tx.cherry_pick(delete)).await, "not an append");

    // With the record of the first cherry-pick expired, its files still give it away.
    let mut options = ExpireOptions::default();
    options.snapshot_ids = vec![head(&table)];
    expire_snapshots(&append_each(&table, &["e"]).await, options).await.unwrap();
    assert_refused(
        try_step(&table.refresh().await.unwrap(), |tx| tx.cherry_pick(later)).await,
        "already in the table",
    );
}

#[tokio::test]
async fn a_dynamic_overwrite_is_cherry_picked_only_onto_unchanged_partitions() {
    for (region, picked) in [("us", true), ("eu", false)] {
        let warehouse = Warehouse::new();
        let table = branched(&warehouse).await;
        let (table, id) =
            on_side(&table, adding(Overwrite, &[&data(&table, "b", "eu")]).replace_partitions())
                .await;
        let table = append(&table, &[&data(&table, "c", region)]).await;
        assert_eq!(try_step(&table, |tx| tx.cherry_pick(id)).await.is_ok(), picked);
        assert_eq!(live(&table).await, [if picked { "b" } else { "a" }, "c"]);
    }
}

#[tokio::test]
async fn a_snapshot_that_expires_meanwhile_is_not_cherry_picked() {
    let warehouse = Warehouse::new();
    let table = branched(&warehouse).await;
    let (table, id) = on_side(&table, adding(Append, &[&data(&table, "b", "eu")])).await;
    let stale = edit(&append_each(&table, &["c"]).await, |tx| tx.remove_branch("side")).await;
    // This leaves its manifests in the cache.
    assert_eq!(live(&stale).await, ["a", "c"]);
    let mut options = ExpireOptions::default();
    options.snapshot_ids = vec![id];
    assert_eq!(expire_snapshots(&stale, options).await.unwrap().data_files, 1);

    assert_refused(try_step(&stale, |tx| tx.cherry_pick(id)).await, "does not exist");
    assert_eq!(live(&stale).await, ["a", "c"]);
}
