//! The warehouses that releases wrote, which every later release must read and write.

use std::fs::{self, File};
use std::path::Path;

use tests::Warehouse;

/// Where it was written, and so where its metadata points.
const ORIGIN: &str = "/tmp/icesql-stored-0.1";

/// What `fixtures/stored/0.1/create.sql` left, as queries and their rows.
const CONTENTS: &[(&str, &[&str])] = &[
    (
        "SELECT * FROM v1 ORDER BY id",
        &[
            "1|true|9007199254740993|1.5|NaN|-12.34|1234567890123456789012345678.0123456789|1969-12-31|\
             23:59:59.999999|1969-12-31T23:59:59.999999|2024-02-29T11:00:00Z|日本語|\
             f79c3e09677c4bbda4793f349cb785e7|0aff|00|[1, NULL]|{k: 1}|{city: Oslo, zip: 150}",
            "2|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL",
        ],
    ),
    ("SELECT id FROM v1 WHERE day < '1970-01-01' AND name = '日本語'", &["1"]),
    ("SELECT operation FROM v1.snapshots ORDER BY committed_at", &["append", "append", "delete"]),
    ("SELECT * FROM shop.v2 ORDER BY id", &["2|eu|20", "3|a/b c|5000000000", "4|a/b c|40"]),
    (
        "SELECT * FROM shop.v2 VERSION AS OF 'opening' ORDER BY id",
        &["1|eu|10|a", "2|eu|20|b", "3|a/b c|30|c", "4|a/b c|40|d"],
    ),
    (
        "SELECT * FROM shop.v2.branch_audit WHERE amount < 100 ORDER BY id",
        &["2|eu|20", "4|a/b c|40", "5|NULL|50"],
    ),
    (
        "SELECT name, type FROM shop.v2.refs ORDER BY 1",
        &["audit|BRANCH", "main|BRANCH", "opening|TAG"],
    ),
    (
        "SELECT content, file_format, count(*) FROM shop.v2.delete_files GROUP BY 1, 2",
        &["1|PARQUET|2"],
    ),
    (
        "SELECT _change_type, id, amount FROM table_changes('shop.v2', 'opening') ORDER BY _change_ordinal, 1",
        &["DELETE|1|10", "DELETE|3|30", "INSERT|3|5000000000"],
    ),
    (
        "SELECT id, exact, variant_to_json(doc), tier, least(_row_id, 3), _last_updated_sequence_number FROM v3 ORDER BY id",
        &[
            r#"1|2024-01-01T00:00:00.000000001|{"a":[1,true]}|basic|0|1"#,
            "3|NULL|NULL|gold|2|3",
            "4|NULL|NULL|basic|3|3",
        ],
    ),
    ("SELECT file_format, record_count FROM v3.delete_files", &["PUFFIN|2"]),
    ("SELECT region, total FROM shop.totals ORDER BY 1", &["a/b c|5000000040", "eu|20"]),
];

const CHANGES: &str = "
    INSERT INTO v1 (id, name) VALUES (4, 'new');
    UPDATE v1 SET place.zip = 151 WHERE id = 1;
    ALTER TABLE v1 SET TBLPROPERTIES ('format-version' = '2');
    CALL system.fast_forward('shop.v2', 'main', 'audit');
    INSERT INTO shop.v2 VALUES (6, 'eu', 60);
    UPDATE shop.v2 SET amount = amount + 1 WHERE id = 2;
    CREATE OR REPLACE VIEW shop.totals AS SELECT sum(amount) AS total FROM shop.v2;
    DELETE FROM v3 WHERE id = 4;
    INSERT INTO v3 (id) VALUES (5);
    CREATE TABLE shop.fresh AS SELECT id FROM v3";

const AFTER_CHANGES: &[(&str, &[&str])] = &[
    (
        "SELECT id, name, place.zip FROM v1 ORDER BY id",
        &["1|日本語|151", "2|NULL|NULL", "4|new|NULL"],
    ),
    (
        "SELECT id, amount FROM shop.v2 ORDER BY id",
        &["2|21", "3|5000000000", "4|40", "5|50", "6|60"],
    ),
    ("SELECT sum(qty) FROM shop.v2.tag_opening", &["100"]),
    ("SELECT * FROM shop.totals", &["5000000171"]),
    (
        "SELECT id, tier, least(_row_id, 3) FROM v3 ORDER BY id",
        &["1|basic|0", "3|gold|2", "5|basic|3"],
    ),
    ("SELECT sum(id) FROM shop.fresh", &["9"]),
];

const TABLES: [&str; 3] = ["v1", "shop.v2", "v3"];

fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in from.read_dir().unwrap().map(Result::unwrap) {
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if from.is_dir() {
            copy_folder(&from, &to);
        } else {
            fs::write(to, fs::read(from).unwrap()).unwrap();
        }
    }
}

fn copy(fixture: &str) -> Warehouse {
    let warehouse = Warehouse::default();
    let stored =
        Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("fixtures/stored/{fixture}/warehouse"));
    copy_folder(&stored, warehouse.path());
    warehouse
}

/// Links `origin` to the copy. Other runs need the same path, and a failed one leaves its link behind.
#[cfg(unix)]
fn link(warehouse: &Warehouse, origin: &str) -> File {
    let lock = format!("{origin}.lock");
    let lock = File::open(&lock).or_else(|_| File::create(&lock)).unwrap();
    lock.lock().unwrap();
    if Path::new(origin).is_symlink() {
        fs::remove_file(origin).unwrap();
    }
    std::os::unix::fs::symlink(warehouse.path(), origin).expect(origin);
    lock
}

async fn expect(warehouse: &Warehouse, contents: &[(&str, &[&str])]) {
    for (query, rows) in contents {
        assert_eq!(warehouse.run(query).await, *rows, "{query}");
    }
    for table in TABLES {
        assert_eq!(warehouse.run(&format!("CALL system.check_table('{table}')")).await, [""; 0]);
    }
}

#[tokio::test]
async fn a_copy_is_read_where_it_lies() {
    let warehouse = copy("0.1");
    expect(&warehouse, CONTENTS).await;
    assert!(warehouse.run("DESCRIBE NAMESPACE shop").await.concat().contains("sales"));
    assert!(warehouse.error("DELETE FROM v1").await.to_string().contains("copied or moved"));
}

#[tokio::test]
async fn an_adopted_copy_takes_writes() {
    let warehouse = copy("0.1");
    warehouse.run("CALL system.adopt_warehouse()").await;
    expect(&warehouse, CONTENTS).await;
    warehouse.run(CHANGES).await;
    expect(&warehouse, AFTER_CHANGES).await;
}

#[tokio::test]
async fn what_a_warehouse_records_of_its_place_follows_it() {
    let warehouse = copy("relocated");
    let here = warehouse.path().display().to_string();
    let old_folder =
        warehouse.error(&format!("SELECT * FROM iceberg_scan('{here}/default/t')")).await;
    assert!(
        old_folder.to_string().contains(&format!("went to file://{here}/default/t-")),
        "{old_folder}"
    );
    let create = "CREATE TABLE placed.u AS SELECT id, length(g) AS bytes FROM t";
    assert!(warehouse.error(create).await.to_string().contains("adopt_warehouse"));
    let script = format!(
        "CALL system.adopt_warehouse(); CALL system.publish_changes('t', 'staged'); {create}; SELECT * FROM placed.u ORDER BY 1"
    );
    assert_eq!(warehouse.run(&script).await, ["1|21", "2|NULL"]);
    assert!(warehouse.path().join("place/u").exists());
}

#[cfg(unix)]
#[tokio::test]
async fn a_copy_takes_writes_through_a_link_at_its_old_path() {
    let warehouse = copy("0.1");
    let _lock = link(&warehouse, ORIGIN);

    warehouse.run(CHANGES).await;
    expect(&warehouse, AFTER_CHANGES).await;
    for table in TABLES {
        let maintenance = format!(
            "CALL system.rewrite_data_files('{table}', options => map('rewrite-all', 'true'));
             CALL system.expire_snapshots('{table}', older_than => TIMESTAMP '2999-01-01 00:00:00');
             SELECT count(*) FROM {table}.delete_files"
        );
        assert_eq!(warehouse.run(&maintenance).await, ["0"]);
    }
    expect(&warehouse, AFTER_CHANGES).await;
    fs::remove_file(ORIGIN).unwrap();
}

#[cfg(unix)]
#[tokio::test]
async fn marker_files_keep_their_meaning() {
    let (warehouse, origin) = (copy("markers"), "/tmp/icesql-stored-markers");
    let _lock = link(&warehouse, origin);
    let stranger = Warehouse::default();
    for (session, statement, cause) in [
        (&warehouse, "DROP TABLE shared PURGE".to_owned(), "another catalog"),
        (
            &stranger,
            format!("SELECT * FROM iceberg_scan('{origin}/default/dropped')"),
            "was dropped",
        ),
        (&stranger, format!("SELECT * FROM iceberg_scan('{origin}/default/moved')"), "elsewhere"),
        (&stranger, format!("COPY (SELECT 1) TO '{origin}/in/a.parquet'"), "default/importer"),
    ] {
        let error = session.error(&statement).await.to_string();
        assert!(error.contains(cause), "{statement}: {error}");
    }
    let all = "SELECT * FROM shared UNION ALL SELECT * FROM moved UNION ALL SELECT * FROM importer ORDER BY 1";
    assert_eq!(warehouse.run(all).await, ["1", "3", "4", "5"]);

    let script = format!(
        "ATTACH '{origin}/second' AS second; DROP TABLE second.default.shared;
         DROP TABLE shared PURGE; DROP TABLE importer PURGE"
    );
    warehouse.run(&script).await;
    let count = |folder| tests::files_under(&warehouse.path().join(folder)).len();
    assert_eq!(["default/shared", "apart", "in"].map(count), [0, 0, 1]);
    fs::remove_file(origin).unwrap();
}

#[cfg(unix)]
#[tokio::test]
async fn a_folder_with_versions_that_its_catalog_left_behind_stays_closed() {
    let (warehouse, origin) = (copy("forked"), "/tmp/icesql-stored-forked");
    let _lock = link(&warehouse, origin);
    let scan = format!("SELECT * FROM iceberg_scan('{origin}/default/t')");
    let error = Warehouse::default().error(&scan).await.to_string();
    assert!(error.contains("left behind"), "{error}");
    assert_eq!(
        warehouse.run("INSERT INTO t VALUES (3); SELECT * FROM t ORDER BY 1").await,
        ["1", "3"]
    );
    fs::remove_file(origin).unwrap();
}

#[tokio::test]
async fn views_keep_their_dialects() {
    assert_eq!(
        copy("dialects").run("SELECT * FROM of_spark, of_trino").await,
        ["3.5|20|text|3|10"]
    );
}

#[tokio::test]
async fn materialized_views_go_on_from_their_last_refresh() {
    let warehouse = copy("materialized");
    assert_eq!(
        warehouse.run("FROM shop.totals ORDER BY 1").await,
        ["2026-01-01|1|0.5", "2026-01-02|2|2.5"]
    );
    let script = "CALL system.adopt_warehouse();
        CALL system.expire_snapshots('shop.sales', older_than => TIMESTAMP '2999-01-01');
        REFRESH MATERIALIZED VIEWS";
    let reports = warehouse.run(script).await;
    assert_eq!(
        Vec::from_iter(reports.iter().map(|row| row.split('|').next().unwrap())),
        ["incremental"; 2]
    );
    assert_eq!(warehouse.run("FROM shop.totals").await, ["2026-01-02|3|4.5"]);
    assert_eq!(warehouse.run("FROM overall").await, ["3"]);
}
