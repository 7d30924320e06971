//! What `EXPLAIN ANALYZE` draws.

use tests::Warehouse;

const TRIPS: &str = "CREATE TABLE trips (id BIGINT, city STRING) PARTITIONED BY (city);
    INSERT INTO trips SELECT value, 'Oslo' FROM range(2000);
    INSERT INTO trips VALUES (5000, 'Oslo'), (1, 'Bergen')";

#[tokio::test]
async fn the_tree_has_rows_and_pruning() {
    let warehouse = Warehouse::default();
    warehouse.run(TRIPS).await;
    let query = "SELECT id FROM trips WHERE city = 'Oslo' AND id < 3000 AND id % 2 = 0";
    let plan = warehouse.run(&format!("EXPLAIN ANALYZE {query}")).await.concat();
    let rows_of =
        |operator| plan.lines().find(|line| line.contains(operator))?.split_whitespace().next();
    assert!(plan.contains("|1,000 rows in "), "{plan}");
    assert_eq!(rows_of("Filter "), Some("1,000"), "{plan}");
    for fact in [
        "└─ Scan demo.default.trips",
        "files: 1 of 3, 2 after partition pruning",
        "rows: 2,000 decoded",
        "cannot prune by",
    ] {
        assert!(plan.contains(fact), "{fact} in {plan}");
    }
    assert!(!plan.contains("metrics="), "{plan}");
    let verbose = warehouse.run(&format!("EXPLAIN ANALYZE VERBOSE {query}")).await.concat();
    assert!(verbose.contains("metrics=[") && verbose.contains("rows_decoded="), "{verbose}");
}

#[tokio::test]
async fn a_deep_and_wordy_plan_fits_a_terminal() {
    let warehouse = Warehouse::default();
    warehouse.run(TRIPS).await;
    let joins: String =
        (1..16).map(|n| format!(" LEFT JOIN trips t{n} ON t{n}.id = t{}.id + 1", n - 1)).collect();
    let sql = format!(
        "EXPLAIN ANALYZE SELECT max(t15.city || t0.city || '{}') FROM trips t0{joins}",
        "x".repeat(200)
    );
    let plan = warehouse.run(&sql).await.concat();
    assert!(plan.lines().all(|line| line.chars().count() <= 100), "{plan}");
    assert_eq!(plan.matches("Scan demo.default.trips").count(), 16, "{plan}");
}
