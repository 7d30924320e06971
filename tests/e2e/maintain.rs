//! `maintain`, and the catalog's health report.

use std::path::PathBuf;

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

/// A table of 62 versions, of which its log holds the last three.
async fn revise(warehouse: &Warehouse, properties: &str) {
    scatter(
        warehouse,
        "t",
        &format!("'write.metadata.previous-versions-max' = '2'{properties}"),
        1,
    )
    .await;
    for version in 0..60 {
        warehouse.run(&format!("ALTER TABLE t SET TBLPROPERTIES ('k' = '{version}')")).await;
    }
}

fn versions(warehouse: &Warehouse) -> Vec<PathBuf> {
    let files = files_under(warehouse.path()).into_iter();
    files.filter(|file| file.to_string_lossy().ends_with("metadata.json")).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn it_removes_the_versions_that_have_left_the_log_and_no_other_file() {
    let warehouse = Warehouse::default();
    revise(&warehouse, "").await;
    let first = warehouse.path().join(&versions(&warehouse)[0]);
    let uncommitted =
        first.with_file_name("00001-0e3c5a52-7d0e-4a52-9d0c-1f6f5b7f8a11.metadata.json");
    std::fs::copy(first, &uncommitted).unwrap();
    assert_eq!(actions(&warehouse, MAINTAIN).await, ["demo.default.t remove_old_metadata done"]);
    assert_eq!((versions(&warehouse).len(), uncommitted.exists()), (4, true));
    assert_eq!(actions(&warehouse, MAINTAIN).await, [""; 0]);
    assert_eq!(warehouse.run("FROM t").await, ["0"]);
    assert_eq!(warehouse.run("SELECT count(*) FROM t.metadata_log_entries").await, ["3"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn it_keeps_the_versions_of_a_table_that_asks_for_them() {
    for property in ["write.metadata.delete-after-commit.enabled", "gc.enabled"] {
        let warehouse = Warehouse::default();
        revise(&warehouse, &format!(", '{property}' = 'false'")).await;
        assert_eq!(actions(&warehouse, MAINTAIN).await, [""; 0]);
        assert_eq!(versions(&warehouse).len(), 62);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn it_frees_the_name_of_a_numbered_version_only_after_a_day() {
    let warehouse = Warehouse::default();
    let folder = warehouse.path().join("hadoop");
    warehouse.run(&format!("ATTACH 'hadoop:{}' AS h; USE h", folder.display())).await;
    revise(&warehouse, "").await;
    assert_eq!(actions(&warehouse, MAINTAIN).await, [""; 0]);
    backdate(warehouse.path());
    assert_eq!(warehouse.run("CALL system.remove_old_metadata('t')").await.len(), 59);
    assert_eq!(warehouse.run("FROM t").await, ["0"]);
}
