//! Warehouses and tables that are copied to another place.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use iceberg_datafusion::IcebergSession;
use tests::{Warehouse, cells, files_under, run_script};

const QUERIES: [&str; 6] = [
    "SELECT * FROM t ORDER BY id",
    "SELECT * FROM t VERSION AS OF 'first' ORDER BY id",
    "SELECT * FROM t.branch_side ORDER BY id",
    "SELECT snapshot_id, parent_id, committed_at FROM t.snapshots ORDER BY 1",
    "SELECT * FROM t.refs ORDER BY 1",
    "SELECT * FROM t.history ORDER BY 1",
];

async fn with_history(version: u8) -> Warehouse {
    let warehouse = Warehouse::default();
    warehouse
        .run(&format!(
            "CREATE TABLE t (id INT, part STRING) PARTITIONED BY (part)
                TBLPROPERTIES ('format-version' = '{version}', 'write.delete.mode' = 'merge-on-read');
            INSERT INTO t VALUES (1, 'a/b'), (2, 'a/b'), (3, 'c'), (4, 'c');
            ALTER TABLE t CREATE TAG first;
            DELETE FROM t WHERE id = 1;
            ALTER TABLE t CREATE BRANCH side;
            DELETE FROM t.branch_side WHERE id = 3;
            INSERT INTO t VALUES (5, 'c');
            CALL system.compute_table_stats('t');
            CALL system.compute_partition_stats('t');
            CREATE VIEW v AS SELECT max(id) AS most FROM t"
        ))
        .await;
    warehouse.delete_by_key("t", "SELECT 4 AS id, 'c' AS part", &["id"]).await;
    warehouse
}

async fn answers(session: &IcebergSession) -> Vec<Vec<Vec<String>>> {
    let mut answers = Vec::new();
    for query in QUERIES {
        answers.push(cells(session, query).await.unwrap());
    }
    answers
}

fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    files_under(folder).into_iter().map(|file| (file.clone(), fs::read(file).unwrap())).collect()
}

fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to.parent().unwrap()).unwrap();
    fs::copy(from, to).unwrap();
}

async fn attached(folder: &Path) -> IcebergSession {
    let session = Warehouse::default().second_session(Default::default());
    run_script(&session, &format!("ATTACH '{}' AS copied; USE copied", folder.display()))
        .await
        .unwrap();
    session
}

#[tokio::test]
async fn an_adopted_copy_has_all_history_and_leaves_the_original_alone() {
    for version in [2, 3] {
        let (original, folder) = (with_history(version).await, tempfile::tempdir().unwrap());
        let (expected, before) = (answers(original.session()).await, contents(original.path()));
        for file in before.keys() {
            copy(file, &folder.path().join(file.strip_prefix(original.path()).unwrap()));
        }
        let session = attached(folder.path()).await;
        let refused = cells(&session, "INSERT INTO t VALUES (9, 'c')").await.unwrap_err();
        assert!(refused.to_string().contains("adopt_warehouse"), "{refused}");

        let adopted = cells(&session, "CALL system.adopt_warehouse()").await.unwrap();
        assert_eq!(
            Vec::from_iter(adopted.iter().map(|row| row[..2].join("|"))),
            ["default.t|true", "default.v|true"]
        );
        assert_eq!(answers(&session).await, expected);
        assert_eq!(cells(&session, "CALL system.adopt_warehouse()").await.unwrap().len(), 0);
        assert_eq!(cells(&session, "CALL system.check_table('t')").await.unwrap().len(), 0);

        let changes = "INSERT INTO t VALUES (9, 'c'); DELETE FROM t WHERE id = 2;
            CALL system.rewrite_data_files(table => 't', options => map('rewrite-all', 'true'));
            CALL system.expire_snapshots(table => 't', older_than => TIMESTAMP '2999-01-01')";
        run_script(&session, changes).await.unwrap();
        assert!(contents(original.path()) == before);
        drop(original);
        assert_eq!(
            cells(&session, "SELECT id FROM t ORDER BY 1").await.unwrap(),
            [["3"], ["5"], ["9"]]
        );
        assert_eq!(cells(&session, "SELECT * FROM v").await.unwrap(), [["9"]]);
        assert_eq!(cells(&session, QUERIES[2]).await.unwrap(), expected[2]);
    }
}

#[tokio::test]
async fn a_table_is_copied_by_its_file_lists_at_first_and_later() {
    for version in [2, 3] {
        let (source, folder) = (with_history(version).await, tempfile::tempdir().unwrap());
        let (from, to) = (source.path().display(), folder.path().join("copy"));
        let (mut since, mut counts) = (String::new(), Vec::new());
        for round in 0..2 {
            let call = format!(
                "CALL system.rewrite_table_path(table => 't', source_prefix => 'file://{from}', target_prefix => 'file://{}'{since})",
                to.display()
            );
            let staged = cells(source.session(), &call).await.unwrap().remove(0);
            let list = fs::read_to_string(staged[1].trim_start_matches("file://"))
                .unwrap()
                .replace("file://", "");
            let pairs: Vec<_> = list.lines().map(|line| line.split_once(',').unwrap()).collect();
            pairs.iter().for_each(|(from, to)| copy(from.as_ref(), to.as_ref()));
            counts.push(pairs.len());

            let (_, latest) = pairs.iter().find(|(_, to)| to.ends_with(&staged[0])).unwrap();
            let session = attached(&folder.path().join(format!("catalog{round}"))).await;
            run_script(&session, &format!("CALL system.register_table('t', '{latest}')"))
                .await
                .unwrap();
            assert_eq!(answers(&session).await, answers(source.session()).await);
            let outside =
                format!("SELECT file_path FROM t.all_files WHERE file_path LIKE '%{from}%'");
            assert_eq!(cells(&session, &outside).await.unwrap().len(), 0);
            assert_eq!(cells(&session, "CALL system.check_table('t')").await.unwrap().len(), 0);

            since = format!(", start_version => '{}'", staged[0]);
            source.run("INSERT INTO t VALUES (7, 'c'), (8, 'c'); DELETE FROM t WHERE id = 7").await;
        }
        assert!(counts[1] < counts[0], "{counts:?}");
    }
}

#[tokio::test]
async fn a_moved_hadoop_catalog_is_adopted() {
    let (folder, warehouse) = (tempfile::tempdir().unwrap(), Warehouse::default());
    let [old, new] = ["old", "new"].map(|name| folder.path().join(name));
    let attach =
        |name, at: &Path| format!("ATTACH 'hadoop:{}' AS {name}; USE {name}", at.display());
    let prepare = "CREATE NAMESPACE a; CREATE NAMESPACE a.b;
        CREATE TABLE a.b.t TBLPROPERTIES ('write.delete.mode' = 'merge-on-read') AS SELECT * FROM range(3);
        DELETE FROM a.b.t WHERE value = 1";
    warehouse.run(&format!("{}; {prepare}", attach("old", &old))).await;
    fs::rename(&old, &new).unwrap();
    let adopted =
        warehouse.run(&format!("{}; CALL system.adopt_warehouse()", attach("new", &new))).await;
    assert_eq!(adopted, ["a.b.t|true|NULL"]);
    let rows = warehouse.run("INSERT INTO a.b.t VALUES (7); SELECT * FROM a.b.t ORDER BY 1").await;
    assert_eq!(rows, ["0", "2", "7"]);
    assert!(!old.exists());
}

#[tokio::test]
async fn no_path_that_a_copy_has_recorded_leads_a_write_to_the_original() {
    let (original, folder) = (Warehouse::default(), tempfile::tempdir().unwrap());
    let root = original.path().display();
    let prepare = format!(
        "CREATE TABLE again AS SELECT 1 AS id; DROP TABLE again; CREATE TABLE again AS SELECT 2 AS id;
        CREATE TABLE moved AS SELECT 1 AS id; ALTER TABLE moved SET LOCATION '{root}/there';
        CREATE TABLE apart TBLPROPERTIES ('write.metadata.path' = '{root}/default/apart/m') AS SELECT 1 AS id;
        CREATE NAMESPACE placed LOCATION '{root}/place'"
    );
    original.run(&prepare).await;
    let before = contents(original.path());
    for file in before.keys() {
        copy(file, &folder.path().join(file.strip_prefix(original.path()).unwrap()));
    }
    let (session, create) =
        (attached(folder.path()).await, "CREATE TABLE placed.t AS SELECT 1 AS id");
    assert!(cells(&session, create).await.unwrap_err().to_string().contains("adopt_warehouse"));
    let changes = format!(
        "CALL system.adopt_warehouse(); {create};
        INSERT INTO again VALUES (3); INSERT INTO moved VALUES (3); INSERT INTO apart VALUES (3);
        DROP TABLE again; CREATE TABLE again AS SELECT 4 AS id"
    );
    run_script(&session, &changes).await.unwrap();
    assert!(contents(original.path()) == before);
}

/// As Spark's `rewrite_table_path` leaves them.
#[tokio::test]
async fn position_deletes_are_read_whose_size_is_not_the_recorded_one() {
    let warehouse = Warehouse::default();
    let prepare = "CREATE TABLE t TBLPROPERTIES ('write.delete.mode' = 'merge-on-read') AS SELECT * FROM range(3);
        DELETE FROM t WHERE value = 1;
        SELECT file_path FROM t.delete_files";
    let file = warehouse.run(prepare).await.remove(0).replace("file://", "");
    let bytes = fs::read(&file).unwrap();
    let footer = 8 + u32::from_le_bytes(bytes[bytes.len() - 8..][..4].try_into().unwrap()) as usize;
    let (rows, footer) = bytes.split_at(bytes.len() - footer);
    fs::write(&file, [rows, &[0; 40], footer].concat()).unwrap();
    let session = warehouse.second_session(Default::default());
    assert_eq!(cells(&session, "SELECT * FROM t ORDER BY 1").await.unwrap(), [["0"], ["2"]]);
}
