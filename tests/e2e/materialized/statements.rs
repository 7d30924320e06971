//! What the statements tell of a view, and what a refresh reads.

use iceberg_datafusion::{ErrorKind, SessionOptions};
use itertools::Itertools;
use tests::{Warehouse, cells, files_under};

const SETUP: &str = "
    CREATE TABLE t (day INT, n INT) PARTITIONED BY (day);
    INSERT INTO t VALUES (1, 10), (1, 11), (2, 20), (2, 21), (3, 30);
    CREATE MATERIALIZED VIEW v PARTITIONED BY (day) TBLPROPERTIES ('k' = 'v')
    AS SELECT day, avg(n) AS mean, min(n) AS low FROM t GROUP BY day";

#[tokio::test]
async fn show_tells_how_stale_each_is() {
    let warehouse = Warehouse::default();
    let script = "CREATE MATERIALIZED VIEW above AS SELECT max(low) AS n FROM v;
        CREATE MATERIALIZED VIEW dice AS SELECT random() AS n;
        CREATE TABLE u AS SELECT 1 AS n;
        CREATE MATERIALIZED VIEW orphan AS FROM u;
        DROP TABLE u";
    warehouse.run(&format!("{SETUP}; {script}")).await;
    let show = async || {
        let rows = warehouse.run("SHOW MATERIALIZED VIEWS").await;
        let cells = rows.iter().map(|row| row.split('|').collect_vec());
        cells
            .map(|row| format!("{} {} {} {}", row[1], row[2], row[4], row[6] != "NULL"))
            .collect_vec()
    };
    let others = ["dice volatile full false", "orphan broken full false"];
    assert_eq!(
        show().await,
        ["above fresh incremental false", others[0], others[1], "v fresh incremental false"]
    );
    warehouse.run("DELETE FROM t WHERE n = 10").await;
    assert_eq!(
        show().await,
        ["above stale incremental true", others[0], others[1], "v stale incremental true"]
    );
}

#[tokio::test]
async fn show_create_makes_the_same_view() {
    let warehouse = Warehouse::default();
    warehouse.run(SETUP).await;
    let statement = warehouse.run("SHOW CREATE MATERIALIZED VIEW v").await.concat();
    assert!(statement.contains("PARTITIONED BY") && !statement.contains("icesql."), "{statement}");
    let script =
        format!("DROP MATERIALIZED VIEW v PURGE; {statement}; SHOW CREATE MATERIALIZED VIEW v");
    assert_eq!(warehouse.run(&script).await.concat(), statement);

    let script = "CREATE NAMESPACE db; USE db; SET TIME ZONE 'Asia/Tokyo'; SHOW CREATE MATERIALIZED VIEW default.v";
    let notes = "-- after USE demo.default\n-- after SET TIME ZONE 'UTC'\n";
    assert_eq!(warehouse.run(script).await.concat(), format!("{notes}{statement}"));
}

#[tokio::test]
async fn explain_changes_nothing() {
    let warehouse = Warehouse::default();
    warehouse.run(&format!("{SETUP}; INSERT INTO t VALUES (3, 31)")).await;
    let before = files_under(warehouse.path());
    let plan = warehouse.run("EXPLAIN REFRESH MATERIALIZED VIEW v").await;
    assert_eq!(plan[0], "refresh|incremental: demo.default.t has 1 new commit");
    assert!(plan[1].contains("rows read for its changes: about 1"), "{plan:?}");
    assert_eq!(files_under(warehouse.path()), before);
}

#[tokio::test]
async fn only_the_groups_that_changed_are_read() {
    let warehouse = Warehouse::default();
    warehouse.run(&format!("{SETUP}; DELETE FROM t WHERE n = 20")).await;
    for table in ["t", "v"] {
        for file in warehouse
            .run(&format!("SELECT file_path FROM {table}.files WHERE partition.day <> 2"))
            .await
        {
            std::fs::remove_file(file.trim_start_matches("file://")).unwrap();
        }
    }
    // A new session has none of the files in its cache.
    let session = warehouse.second_session(Default::default());
    let report = tests::cells(&session, "REFRESH MATERIALIZED VIEW v").await.unwrap();
    assert_eq!(report[0][0], "incremental");
    assert_eq!(warehouse.run("SELECT * FROM v WHERE day = 2").await, ["2|21.0|21"]);
}

#[tokio::test]
async fn a_view_that_another_engine_wrote_to_starts_again() {
    let warehouse = Warehouse::default();
    warehouse.run(SETUP).await;
    warehouse.delete_by_key("v", "SELECT * FROM v WHERE day = 1", &["day"]).await;
    assert_eq!(
        warehouse.run("REFRESH MATERIALIZED VIEW v").await,
        ["full|the view was changed other than by a refresh|3"]
    );
}

#[tokio::test]
async fn a_view_is_no_fresher_than_those_that_it_reads() {
    let warehouse = Warehouse::default();
    let script = "CREATE MATERIALIZED VIEW above AS SELECT max(low) AS n FROM v;
        CREATE MATERIALIZED VIEW dice AS SELECT random() AS n;
        CREATE MATERIALIZED VIEW doubled AS SELECT 2 * n AS n FROM dice;
        CREATE TABLE other AS SELECT 1 AS n;
        CREATE MATERIALIZED VIEW one AS SELECT n FROM other LIMIT 1;
        ALTER TABLE t RENAME COLUMN n TO m;
        SHOW MATERIALIZED VIEWS";
    let rows = warehouse.run(&format!("{SETUP}; {script}")).await;
    let told = |at: usize| rows[at].split('|').skip(1).take(3).join(": ");
    assert_eq!(told(0), "above: stale: it reads demo.default.v, which is broken");
    assert_eq!(told(2), "doubled: volatile: it reads demo.default.dice, which is volatile");
    assert_eq!(
        told(3),
        "one: fresh: no source has changed; it is refreshed in full, because it has a LIMIT"
    );
}

#[tokio::test]
async fn a_view_that_fails_to_load_is_named_and_holds_up_no_other() {
    let warehouse = Warehouse::default();
    let script = "CREATE MATERIALIZED VIEW damaged AS SELECT n FROM t;
        CREATE MATERIALIZED VIEW shares AS SELECT 60 % n AS n FROM t;
        INSERT INTO t VALUES (4, 0)";
    warehouse.run(&format!("{SETUP}; {script}")).await;
    let damaged = warehouse.session().load_table("damaged").await.unwrap();
    let file = damaged.metadata_file().unwrap().strip_prefix("file://").unwrap();
    std::fs::write(file, "{").unwrap();

    let session = warehouse.second_session(SessionOptions::default());
    let error = cells(&session, "REFRESH MATERIALIZED VIEWS").await.unwrap_err();
    let (first, second) = error.message().lines().collect_tuple().unwrap();
    assert!(first.starts_with("cannot refresh demo.default.damaged: cannot tell"), "{first}");
    assert!(first.contains(file), "{first}");
    assert!(second.starts_with("cannot refresh demo.default.shares: "), "{second}");
    assert_eq!(error.kind(), ErrorKind::DivisionByZero);
    let rows = cells(&session, "SHOW MATERIALIZED VIEWS").await.unwrap();
    assert_eq!(
        rows.iter().map(|row| row[1..3].join(" ")).collect_vec(),
        ["damaged unreadable", "shares stale", "v fresh"]
    );
}
