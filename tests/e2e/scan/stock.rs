//! What a provider must do without the SQL front door.

use super::*;

#[tokio::test]
async fn each_statement_sees_the_latest_commit() {
    let warehouse = Warehouse::default();
    warehouse.run("CREATE TABLE t (id INT, v INT); INSERT INTO t VALUES (1, 1)").await;
    let stock = Stock::open(&warehouse, &["t"]).await;
    stock.rows("INSERT INTO t VALUES (3, 3)").await;
    warehouse.run("ALTER TABLE t RENAME COLUMN id TO renamed; INSERT INTO t VALUES (2, 2)").await;
    assert_eq!(stock.rows("SELECT id FROM t ORDER BY id").await, ["1", "2", "3"]);
    warehouse.run("ALTER TABLE t DROP COLUMN v").await;
    assert!(
        stock
            .try_rows("SELECT id FROM t WHERE v = 1")
            .await
            .unwrap_err()
            .to_string()
            .contains("column v of")
    );
}

#[tokio::test]
async fn a_dynamic_filter_never_lands_on_a_namesake() {
    let warehouse = Warehouse::default();
    warehouse
        .run(
            "CREATE TABLE a AS SELECT value AS id, value AS k FROM generate_series(1, 50);
            CREATE TABLE b AS SELECT value + 1000 AS id, value AS k FROM generate_series(1, 60);
            CREATE TABLE c AS SELECT 1007 AS x",
        )
        .await;
    let stock = Stock::open(&warehouse, &["a", "b", "c"]).await;
    let join = "SELECT a.id, b.id FROM a JOIN b ON a.k = b.k JOIN c ON b.id = c.x";
    assert_eq!(stock.rows(join).await, ["7|1007"]);
    assert_eq!(warehouse.run(join).await, ["7|1007"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn partitions_share_a_file_and_read_each_row_once() {
    let warehouse = Warehouse::default();
    warehouse.run("CREATE TABLE t AS SELECT value AS id FROM generate_series(1, 20000)").await;
    let stock = Stock::with(
        &warehouse,
        &["t"],
        SessionConfig::new().with_batch_size(100),
        Recorder::default(),
    )
    .await;
    assert!(stock.rows("EXPLAIN SELECT id FROM t").await.concat().contains("2 groups"));
    for _ in 0..5 {
        assert_eq!(
            stock.rows("SELECT count(DISTINCT id), sum(id) FROM t").await,
            ["20000|200010000"]
        );
        assert_eq!(stock.rows("SELECT id FROM t LIMIT 15000").await.len(), 15000);
    }
}
