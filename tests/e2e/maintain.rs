//! `maintain`, and the catalog's health report.

use itertools::Itertools;
use tests::{Warehouse, backdate, files_under};

const SHORT_LIVED: &str = "'history.expire.max-snapshot-age-ms' = '1'";
const MAINTAIN: &str = "CALL system.maintain()";

/// A table with a file for each of the ids below `files`.
async fn scatter(warehouse: &Warehouse, table: &str, properties: &str, files: usize) {
    warehouse.run(&format!("CREATE TABLE {table} (id INT) TBLPROPERTIES ({properties})")).await;
    for id in 0..files {
        warehouse.run(&format!("INSERT INTO {table} VALUES ({id})")).await;
    }
}

/// The rows of a call, without their details.
async fn actions(warehouse: &Warehouse, call: &str) -> Vec<String> {
    warehouse.run(call).await.iter().map(|row| row.split('|').take(3).join(" ")).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn it_does_what_health_calls_for_and_then_nothing() {
    let warehouse = Warehouse::default();
    scatter(&warehouse, "busy", SHORT_LIVED, 6).await;
    scatter(&warehouse, "calm", "'k' = 'v'", 2).await;
    let script = "CREATE TABLE holed TBLPROPERTIES ('write.delete.mode' = 'merge-on-read') AS FROM range(10);
        DELETE FROM holed WHERE value < 5;
        CREATE TABLE listed (id INT) PARTITIONED BY (id)";
    warehouse.run(script).await;
    for id in 0..21 {
        warehouse.run(&format!("INSERT INTO listed VALUES ({id})")).await;
    }
    let report = "SELECT table_name, topic FROM information_schema.health WHERE needs_attention ORDER BY ALL";
    assert_eq!(
        warehouse.run(report).await,
        ["busy|small files", "busy|snapshots", "holed|deletes", "listed|manifests"]
    );

    let expected = |status| {
        [
            "busy rewrite_data_files",
            "busy expire_snapshots",
            "holed rewrite_data_files",
            "listed rewrite_manifests",
        ]
        .map(|action| format!("demo.default.{action} {status}"))
    };
    let before = files_under(warehouse.path());
    assert_eq!(
        actions(&warehouse, "CALL system.maintain(dry_run => true)").await,
        expected("planned")
    );
    assert_eq!(files_under(warehouse.path()), before);
    assert_eq!(actions(&warehouse, MAINTAIN).await, expected("done"));

    let after = files_under(warehouse.path());
    assert_eq!(actions(&warehouse, MAINTAIN).await, [""; 0]);
    assert_eq!(files_under(warehouse.path()), after);
    assert_eq!(warehouse.run(report).await, [""; 0]);
    let left = "SELECT (SELECT sum(id) FROM busy) AS a, (SELECT count(*) FROM busy.all_files) AS b,
        (SELECT sum(value) FROM holed) AS c, (SELECT count(*) FROM holed.snapshots) AS d, (SELECT sum(id) FROM listed) AS e";
    assert_eq!(warehouse.run(left).await, ["15|1|35|3|210"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn it_deletes_nothing_of_a_table_whose_garbage_is_not_collected() {
    let warehouse = Warehouse::default();
    scatter(&warehouse, "t", &format!("{SHORT_LIVED}, 'gc.enabled' = 'false'"), 6).await;
    let before = files_under(warehouse.path());
    assert_eq!(actions(&warehouse, MAINTAIN).await, ["demo.default.t rewrite_data_files done"]);
    assert!(files_under(warehouse.path()).is_superset(&before));
    assert_eq!(warehouse.run("SELECT count(*) FROM t.snapshots").await, ["7"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn it_goes_on_past_a_damaged_table_and_keeps_to_its_namespace() {
    let warehouse = Warehouse::default();
    warehouse.run("CREATE NAMESPACE db").await;
    for table in ["db.a", "db.b", "db.c", "other"] {
        scatter(&warehouse, table, "'k' = 'v'", 5).await;
    }
    for folder in ["db/a/metadata", "db/b/data"] {
        std::fs::remove_dir_all(warehouse.path().join(folder)).unwrap();
    }
    assert_eq!(
        actions(&warehouse, "CALL system.maintain(namespace => 'db')").await,
        [
            "demo.db.a health failed",
            "demo.db.b rewrite_data_files failed",
            "demo.db.c rewrite_data_files done"
        ]
    );
    let error = warehouse.error("CALL system.maintain('nowhere')").await.to_string();
    assert!(error.contains("nowhere"), "{error}");
}

#[tokio::test(flavor = "multi_thread")]
async fn it_keeps_the_snapshots_that_a_view_needs_until_that_is_refreshed() {
    let warehouse = Warehouse::default();
    scatter(&warehouse, "t", SHORT_LIVED, 5).await;
    let script =
        "CREATE NAMESPACE gold; CREATE MATERIALIZED VIEW gold.v AS SELECT sum(id) AS n FROM t;
        DELETE FROM t WHERE id = 4; INSERT INTO t VALUES (100); CALL system.maintain('default');
        SELECT operation FROM t.snapshots ORDER BY committed_at";
    assert_eq!(warehouse.run(script).await, ["append", "delete", "append", "replace"]);
    assert!(warehouse.run("REFRESH MATERIALIZED VIEW gold.v").await[0].starts_with("incremental"));
    assert_eq!(warehouse.run("FROM gold.v").await, ["106"]);
    assert_eq!(
        warehouse.run(&format!("{MAINTAIN}; SELECT count(*) FROM t.snapshots")).await,
        ["1"]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn it_removes_metadata_files_that_have_left_the_log_once_they_are_old() {
    let warehouse = Warehouse::default();
    scatter(
        &warehouse,
        "t",
        &format!("{SHORT_LIVED}, 'write.metadata.previous-versions-max' = '2'"),
        1,
    )
    .await;
    for version in 0..105 {
        warehouse.run(&format!("ALTER TABLE t SET TBLPROPERTIES ('k' = '{version}')")).await;
    }
    assert_eq!(actions(&warehouse, MAINTAIN).await, [""; 0]);
    backdate(warehouse.path());
    assert_eq!(actions(&warehouse, MAINTAIN).await, ["demo.default.t remove_orphan_files done"]);
    let files = files_under(warehouse.path());
    assert_eq!(
        files.iter().filter(|file| file.to_string_lossy().ends_with("metadata.json")).count(),
        3
    );
    assert_eq!(warehouse.run("FROM t").await, ["0"]);
}
