//! What statements read and write, how much memory they need, and what they leave when they fail.

use std::sync::Arc;

use async_trait::async_trait;
use iceberg_datafusion::SessionOptions;
use tests::{Call, Recorder, Warehouse, Watcher, cells};
use tokio::sync::Notify;

use super::{strays, watched_session};

/// Runs a statement on a table of ten files. Returns how many data files it read, and how many it wrote.
async fn files_used(partitioning: &str, statement: &str) -> (usize, usize) {
    let warehouse = Warehouse::default();
    let script = format!(
        "CREATE TABLE t PARTITIONED BY ({partitioning}) AS SELECT value AS id, 0 AS n FROM range(30000)"
    );
    warehouse.run(&script).await;
    let recorder = Arc::new(Recorder::default());
    cells(&watched_session(&warehouse, recorder.clone()), statement).await.unwrap();
    let calls = recorder.take();
    let count = |method| {
        let calls =
            calls.iter().filter(|call| call.method == method && call.path.ends_with(".parquet"));
        calls.map(|call| &call.path).collect::<std::collections::HashSet<_>>().len()
    };
    (count("GET"), count("PUT"))
}

const BY_RANGE: &str = "truncate(3000, id)";

#[tokio::test(flavor = "multi_thread")]
async fn a_delete_of_whole_files_reads_none_and_an_update_rewrites_only_those_it_changes() {
    assert_eq!(files_used(BY_RANGE, "DELETE FROM t WHERE id < 9000").await, (0, 0));
    assert_eq!(files_used(BY_RANGE, "DELETE FROM t WHERE id < 9001").await, (1, 1));
    assert_eq!(files_used(BY_RANGE, "UPDATE t SET n = 1 WHERE id % 20000 = 7").await, (10, 2));
}

#[tokio::test(flavor = "multi_thread")]
async fn merge_reads_only_the_files_that_the_keys_of_its_source_reach() {
    let merge = |source| {
        format!(
            "MERGE INTO t USING {source} AS s(id) ON t.id = s.id
             WHEN MATCHED THEN UPDATE SET n = 1 WHEN NOT MATCHED THEN INSERT VALUES (s.id, 1)"
        )
    };
    assert_eq!(files_used(BY_RANGE, &merge("(VALUES (5), (29999))")).await, (2, 2));
    assert_eq!(files_used("bucket(10, id)", &merge("(VALUES (5))")).await, (1, 1));
    assert_eq!(files_used(BY_RANGE, &merge("range(3000, 15000)")).await, (4, 4));
    let ends = "(FROM range(6000) UNION ALL FROM range(24000, 30000))";
    assert_eq!(files_used(BY_RANGE, &merge(ends)).await, (4, 4));
}

#[tokio::test(flavor = "multi_thread")]
async fn merge_finds_every_key_at_the_edges_of_its_ranges() {
    let time = "TIMESTAMP '1969-12-31 23:00:00' + value * INTERVAL 1 SECOND";
    let times = ["TIMESTAMP", "TIMESTAMPTZ", "TIMESTAMP_NS"].map(|it| format!("({time})::{it}"));
    let others = ["(value - 99)::INT", "DATE '1960-01-01' + value::INT"].map(String::from);
    for key in times.iter().chain(&others) {
        // Each end of the source's two ranges is the only key of the source in its file.
        let script = format!(
            "SET TIME ZONE 'Asia/Tokyo';
             CREATE TABLE t PARTITIONED BY (part) TBLPROPERTIES ('format-version' = '3')
             AS SELECT {key} AS k, value // 6000 AS part, 0 AS n FROM range(48000);
             MERGE INTO t USING (SELECT {key} AS k FROM (FROM range(5999, 12001) UNION ALL FROM range(35999, 42001))) s
             ON t.k = s.k WHEN MATCHED THEN UPDATE SET n = 1;
             SELECT sum(n) FROM t"
        );
        assert_eq!(Warehouse::default().run(&script).await, ["12004"], "{key}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn loading_and_sorting_stay_within_a_memory_limit() {
    // The rows take about 40 MiB.
    let warehouse = Warehouse::with_options(SessionOptions::default().with_memory_limit(32 << 20));
    let rows = "SELECT value AS id, value % 40 AS part, repeat('x', 1000) || value AS text FROM range(40000)";
    let script = format!(
        "SET datafusion.execution.target_partitions = 2; SET datafusion.execution.batch_size = 500;
         CREATE TABLE t PARTITIONED BY (part) AS {rows};
         SELECT count(*), sum(record_count) FROM t.files"
    );
    assert_eq!(warehouse.run(&script).await, ["40|40000"]);
    let script = "CREATE TABLE flat AS SELECT * FROM t;
         CALL system.rewrite_data_files('flat', sort_order => 'id DESC', options => map('rewrite-all', 'true'));
         SELECT count(*) FROM flat WHERE id + _pos = 39999";
    assert_eq!(warehouse.run(script).await, ["40000"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_source_of_a_merge_waits_on_disk_when_it_is_large() {
    // The source takes about 20 MiB, which is above its share of the limit.
    let warehouse = Warehouse::with_options(SessionOptions::default().with_memory_limit(72 << 20));
    let script = "SET datafusion.execution.target_partitions = 2; SET datafusion.execution.batch_size = 200;
        SET datafusion.execution.sort_spill_reservation_bytes = 1000000;
        CREATE TABLE t AS SELECT 7 AS id, 0 AS length;
        MERGE INTO t USING (SELECT value AS id, repeat('x', 4000) || value AS text FROM range(5000)) AS s ON t.id = s.id
        WHEN MATCHED THEN UPDATE SET length = -1 WHEN NOT MATCHED THEN INSERT VALUES (id, octet_length(text));
        SELECT count(*), min(length), max(length) FROM t";
    assert_eq!(warehouse.run(script).await, ["5000|-1|4004"]);
}

/// Fails, or holds up, the upload of the file in partition 3.
#[derive(Debug, Default)]
struct Obstacle {
    holds: bool,
    reached: Notify,
    released: Notify,
    deleted: Notify,
}

#[async_trait]
impl Watcher for Obstacle {
    async fn before(&self, call: &Call) -> object_store::Result<()> {
        if call.method != "PUT" || !call.path.contains("/id=3/") {
            return Ok(());
        }
        if !self.holds {
            return Err(object_store::Error::Generic {
                store: "test",
                source: "the disk is full".into(),
            });
        }
        self.reached.notify_one();
        self.released.notified().await;
        Ok(())
    }

    async fn after(&self, call: &Call) -> object_store::Result<()> {
        if call.method == "DELETE" {
            self.deleted.notify_one();
        }
        Ok(())
    }
}

const CREATE: &str = "CREATE TABLE t (id BIGINT) PARTITIONED BY (id)";
const INSERT: &str = "INSERT INTO t SELECT value FROM range(40)";

#[tokio::test(flavor = "multi_thread")]
async fn a_failed_statement_removes_its_files() {
    let warehouse = Warehouse::default();
    warehouse.run(CREATE).await;
    let error = cells(&watched_session(&warehouse, Arc::new(Obstacle::default())), INSERT)
        .await
        .unwrap_err();
    assert!(error.to_string().contains("the disk is full"), "{error}");
    assert!(strays(&warehouse).await.is_empty());
    assert_eq!(warehouse.run("SELECT count(*) FROM t.snapshots").await, ["0"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cancelled_statement_removes_its_files_even_one_still_on_its_way() {
    let warehouse = Warehouse::default();
    warehouse.run(CREATE).await;
    let obstacle = Arc::new(Obstacle { holds: true, ..Obstacle::default() });
    let session = watched_session(&warehouse, obstacle.clone());
    tokio::select! {
        outcome = cells(&session, INSERT) => panic!("{outcome:?}"),
        () = obstacle.reached.notified() => obstacle.released.notify_one(),
    }
    obstacle.deleted.notified().await;
    while !strays(&warehouse).await.is_empty() {
        obstacle.deleted.notified().await;
    }
    assert_eq!(warehouse.run("SELECT count(*) FROM t.snapshots").await, ["0"]);
}
