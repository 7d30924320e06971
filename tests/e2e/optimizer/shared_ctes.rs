//! WITH queries that are used several times.

use iceberg_datafusion::SessionOptions;
use tests::Warehouse;

const WITH: &str = "WITH g AS (SELECT value % 50 AS k, value % 7 AS s, sum(value) AS total
    FROM range(1000) GROUP BY 1, 2)";

async fn is_shared(warehouse: &Warehouse, query: &str) -> bool {
    warehouse.run(&format!("EXPLAIN {WITH} {query}")).await.concat().contains("SharedExec")
}

#[tokio::test]
async fn a_shared_query_gives_the_rows_of_its_copies() {
    let (warehouse, plain) = (Warehouse::default(), Warehouse::default());
    plain.run("SET icesql.optional_rewrites = false").await;
    for query in [
        "SELECT a.s, b.total FROM g a JOIN g b ON a.s = b.s WHERE a.k < 20 AND b.k IN (30, 31)",
        "SELECT k, s FROM g WHERE total > (SELECT avg(total) FROM g)",
        "SELECT count(*), 0 FROM g UNION ALL SELECT total, k FROM g WHERE s = 3",
    ] {
        assert!(is_shared(&warehouse, query).await && !is_shared(&plain, query).await, "{query}");
        let sql = format!("{WITH} {query} ORDER BY 1, 2");
        assert_eq!(warehouse.run(&sql).await, plain.run(&sql).await, "{query}");
    }
}

#[tokio::test]
async fn a_query_is_not_shared_if_each_use_needs_other_rows() {
    let query = "SELECT total FROM g WHERE s = 3 UNION ALL SELECT total FROM g WHERE k = 7";
    assert!(!is_shared(&Warehouse::default(), query).await);
}

#[tokio::test]
async fn shared_rows_spill() {
    let warehouse = Warehouse::with_options(SessionOptions::default().with_memory_limit(4 << 20));
    let sql = "WITH g AS (SELECT value AS k, count(*) AS n FROM range(200000) GROUP BY 1)
        SELECT sum(a.n + b.k) FROM g a JOIN g b ON a.k = b.k + 1";
    assert_eq!(warehouse.run(sql).await, ["19999900000"]);
    let plan = warehouse.run(&format!("EXPLAIN ANALYZE VERBOSE {sql}")).await.join("\n");
    let spilled = |line: &str| line.contains("spill_count=") && !line.contains("spill_count=0");
    assert!(plan.lines().any(|line| line.contains("SharedExec") && spilled(line)), "{plan}");
}
