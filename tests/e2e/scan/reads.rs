//! Which files a query opens.

use std::time::Duration;

use super::*;

/// Four manifests, one for each day, of four files that hold ten ids each.
async fn events() -> Warehouse {
    let warehouse = Warehouse::default();
    warehouse.run("CREATE TABLE events (id BIGINT, ts TIMESTAMP, tag STRING, at STRUCT<x: BIGINT>) PARTITIONED BY (days(ts), truncate(10, id))").await;
    for day in 1..=4 {
        let (first, last) = (day * 100, day * 100 + 39);
        let rows = format!(
            "SELECT value, TIMESTAMP '2024-01-0{day} 12:00:00', 't' || value, named_struct('x', value) FROM generate_series({first}, {last})"
        );
        warehouse.run(&format!("INSERT INTO events {rows}")).await;
    }
    warehouse
}

#[tokio::test]
async fn pruned_manifests_and_files_are_never_opened() {
    let warehouse = events().await;
    for (filter, rows, manifests, files) in [
        ("ts >= '2024-01-04'", 40, 1, 4),
        ("CAST(ts AS DATE) IN (DATE '2024-01-01', DATE '2024-01-03')", 80, 2, 8),
        ("id BETWEEN 205 AND 212", 8, 1, 2),
        ("NOT (id > 101 OR id < 100)", 2, 1, 1),
        ("tag LIKE 't31%'", 10, 4, 1),
        ("at['x'] = 333", 1, 4, 1),
        ("tag IS NULL", 0, 4, 0),
        ("id = 205 AND id % 2 = 1", 1, 1, 1),
        ("id = 205 OR id % 100 = 1", 5, 4, 16),
    ] {
        let stock = Stock::open(&warehouse, &["events"]).await;
        let (found, opened_manifests, opened_files) =
            stock.opened(&format!("SELECT tag FROM events WHERE {filter}")).await;
        assert_eq!(
            (found.len(), opened_manifests, opened_files),
            (rows, manifests, files),
            "{filter}"
        );
    }
}

#[tokio::test]
async fn aggregates_come_from_metadata_only_where_it_is_exact() {
    let warehouse = events().await;
    let stock = Stock::open(&warehouse, &["events"]).await;
    let answer = async |sql| {
        let (rows, _, files) = stock.opened(sql).await;
        (rows.concat(), files > 0)
    };
    assert_eq!(
        answer("SELECT count(*), count(tag), min(id), max(id) FROM events").await,
        ("160|160|100|439".into(), false)
    );
    assert_eq!(
        answer("SELECT count(*) FROM events WHERE ts >= '2024-01-03'").await,
        ("80".into(), false)
    );
    assert_eq!(answer("SELECT max(tag) FROM events").await, ("t439".into(), true));
    assert_eq!(answer("SELECT count(*) FROM events WHERE id > 435").await, ("4".into(), true));
    warehouse.run("ALTER TABLE events SET TBLPROPERTIES ('write.delete.mode' = 'merge-on-read'); DELETE FROM events WHERE id = 439").await;
    assert_eq!(answer("SELECT count(*), max(id) FROM events").await, ("159|438".into(), true));
}

#[tokio::test]
async fn a_limit_plans_only_the_files_it_needs() {
    let warehouse = events().await;
    let (rows, manifests, files) =
        Stock::open(&warehouse, &["events"]).await.opened("SELECT id FROM events LIMIT 3").await;
    assert_eq!((rows.len(), manifests, files), (3, 1, 1));
    let stock = Stock::open(&warehouse, &["events"]).await;
    assert_eq!(stock.rows("SELECT id FROM events WHERE tag LIKE '%139' LIMIT 1").await, ["139"]);
    assert_eq!(
        stock.rows("SELECT id FROM events WHERE id % 10 = 9 AND id < 120 LIMIT 2").await.len(),
        2
    );
    assert_eq!(stock.rows("SELECT id FROM events LIMIT 15 OFFSET 150").await.len(), 10);
}

#[tokio::test]
async fn join_keys_and_top_k_bounds_prune_files_at_run_time() {
    let warehouse = events().await;
    warehouse.run("CREATE TABLE wanted AS SELECT 333 AS wanted_id").await;
    let stock = Stock::open(&warehouse, &["events", "wanted"]).await.corrected();
    let (rows, _, files) =
        stock.opened("SELECT tag FROM wanted JOIN events ON id = wanted_id").await;
    assert_eq!((rows.concat().as_str(), files), ("t333", 2));
    let (rows, _, files) = stock.opened("SELECT tag FROM events ORDER BY id DESC LIMIT 1").await;
    assert_eq!(rows, ["t439"]);
    assert!(files <= 2, "opened {files}");
}

#[tokio::test]
async fn a_filter_under_a_limit_stops_at_its_last_row() {
    let warehouse = events().await;
    let stock = Stock::open(&warehouse, &["events"]).await.corrected();
    let plan = stock
        .rows("EXPLAIN SELECT tag FROM events WHERE id % 100 = 1 LIMIT 1 OFFSET 1")
        .await
        .concat();
    assert!(
        plan.lines().any(|line| line.contains("FilterExec") && line.contains("fetch=2")),
        "{plan}"
    );
    assert_eq!(
        stock.rows("SELECT tag FROM events WHERE id % 100 = 1 LIMIT 2 OFFSET 1").await.len(),
        2
    );
}

#[tokio::test]
async fn a_repeated_lookup_skips_manifests_by_their_columns() {
    let warehouse = events().await;
    let stock = Stock::open(&warehouse, &["events"]).await;
    let explain = async |tag| {
        stock
            .rows(&format!("EXPLAIN SELECT id FROM events WHERE tag = '{tag}' AND id % 2 = 1"))
            .await
            .concat()
    };
    let first = explain("t333").await;
    for fact in [
        "manifests=4 of 4",
        "files_after_partition_pruning=16 of 16",
        "files_after_column_pruning=1",
        "delete_files=0",
        "cannot_prune=[id %",
    ] {
        assert!(first.contains(fact), "{fact} in {first}");
    }
    assert!(explain("t111").await.contains("manifests=1 of 4"));
    assert_eq!(stock.rows("SELECT id FROM events WHERE tag = 't111'").await, ["111"]);
}

#[tokio::test]
async fn slow_storage_is_read_many_files_at_once() {
    let warehouse = events().await;
    let stock = Stock::with(
        &warehouse,
        &["events"],
        SessionConfig::new(),
        Recorder::with_latency(Duration::from_millis(30)),
    )
    .await;
    assert_eq!(stock.rows("SELECT count(DISTINCT tag) FROM events").await, ["160"]);
    let calls = stock.recorder.take();
    assert_eq!(
        calls.len(),
        1 + 4 + 16,
        "the list, and one request for each manifest and file: {calls:?}"
    );
    assert!(stock.recorder.most_at_once() >= 8, "{}", stock.recorder.most_at_once());
}
