//! Refreshes and unattended maintenance, overtaken by another writer.

use super::rivals::{COMPACT, Race, main_write_modes};

const REFRESH: &str = "REFRESH MATERIALIZED VIEW v";

#[tokio::test(flavor = "multi_thread")]
async fn two_refreshes_at_once_apply_a_change_once() {
    let views = [
        ("SELECT count(*) AS ids, sum(n) AS n FROM t", &["5|150"][..]),
        ("SELECT id FROM t WHERE n > 30", &["4", "5"]),
    ];
    for (query, rows) in views {
        for statement in [REFRESH, "REFRESH MATERIALIZED VIEWS"] {
            let race = Race::new("'format-version' = '2'").await;
            let script =
                format!("CREATE MATERIALIZED VIEW v AS {query}; INSERT INTO t VALUES (5, 50)");
            race.warehouse.run(&script).await;
            assert_eq!(race.run(statement, REFRESH).await.unwrap(), "fresh");
            assert_eq!(race.warehouse.run("SELECT * FROM v ORDER BY 1").await, rows);
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn what_lands_during_a_refresh_is_left_for_the_next() {
    let compact_view = COMPACT.replace("'t'", "'v'");
    for (rival, rows) in
        [("UPDATE t SET n = 0 WHERE id = 5", &["4"][..]), (&compact_view, &["4", "5"])]
    {
        let race = Race::new("'format-version' = '2'").await;
        let script = "CREATE MATERIALIZED VIEW v AS SELECT id FROM t WHERE n > 20;
            INSERT INTO t VALUES (5, 50); DELETE FROM t WHERE id = 3";
        race.warehouse.run(script).await;
        assert_eq!(race.run(REFRESH, rival).await.unwrap(), "incremental");
        assert!(!race.warehouse.run(REFRESH).await[0].starts_with("full"));
        assert_eq!(race.warehouse.run("SELECT * FROM v ORDER BY 1").await, rows);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn maintenance_keeps_what_writers_did_while_it_rewrote_their_files() {
    let rivals = [
        ("DELETE FROM t WHERE id = 2", "1|10 3|30 4|40 5|50 5|50 5|50"),
        ("DELETE FROM t WHERE id IN (1, 2, 5)", "3|30 4|40"),
        ("UPDATE t SET n = 0 WHERE id IN (1, 4)", "1|0 2|20 3|30 4|0 5|50 5|50 5|50"),
        ("DELETE FROM t WHERE id = 5 AND _pos = 1", "1|10 2|20 3|30 4|40 5|50 5|50"),
        ("INSERT INTO t VALUES (6, 60)", "1|10 2|20 3|30 4|40 5|50 5|50 5|50 6|60"),
        ("UNKEY 3", "1|10 2|20 4|40 5|50 5|50 5|50"),
        ("TRUNCATE TABLE t", ""),
        ("INSERT OVERWRITE t VALUES (7, 70)", "7|70"),
        (COMPACT, "1|10 2|20 3|30 4|40 5|50 5|50 5|50"),
    ];
    for properties in main_write_modes() {
        for (rival, rows) in rivals {
            let race = Race::at("/data/", &properties).await;
            let script = "INSERT INTO t VALUES (5, 50), (5, 50); INSERT INTO t VALUES (5, 50), (8, 80);
                INSERT INTO t VALUES (9, 90), (10, 100); DELETE FROM t WHERE id > 7 AND id < 10;
                DELETE FROM t WHERE id = 10; INSERT INTO t VALUES (11, 0), (12, 0); ALTER TABLE t WRITE ORDERED BY id DESC";
            race.warehouse.run(script).await;
            race.run("CALL system.maintain()", rival).await.unwrap();
            let found = race.warehouse.run("SELECT * FROM t WHERE id < 11 ORDER BY id, n").await;
            assert_eq!(found.join(" "), rows, "{rival} ({properties})");
            let compactions = "SELECT count(*) FROM t.snapshots WHERE operation = 'replace'";
            assert_eq!(race.warehouse.run(compactions).await, ["1"], "{rival} ({properties})");
            assert_eq!(race.warehouse.run("CALL system.check_table('t')").await, [""; 0]);
        }
    }
}
