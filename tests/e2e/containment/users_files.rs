//! The user's files among a table's, and `COPY` onto a table's.

use std::fs;
use std::path::Path;

use tests::{Warehouse, backdate, files_under};

use super::{EXPIRE, PURGE, SWEEP, assert_refused, assert_whole, run};

const UUID: &str = "0b1c9f6e-3a52-4c1d-9e07-5d2f8a6b7c34";

fn plant(folder: &Path, name: &str, contents: &[u8]) {
    let file = folder.join(name.replace("UUID", UUID));
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(file, contents).unwrap();
}

#[tokio::test]
async fn only_what_a_writer_could_have_left_is_swept() {
    let warehouse = Warehouse::default();
    let folder = warehouse.path().join("mine");
    run(&warehouse, "COPY (SELECT 1 AS id) TO '$dir/plain.parquet'").await;
    let plain = fs::read(warehouse.path().join("plain.parquet")).unwrap();
    for name in [
        "notes.txt",
        "photos/UUID.jpg",
        "raw.parquet",
        "UUID-00001.parquet",
        "data/raw.parquet",
        "data/UUID.parquet",
        "data/UUID-0.parquet",
        "data/part-00000-UUID-c000.snappy.parquet",
        "data/k=v/20240101_101010_00001_abcde-UUID.parquet",
        "data/backup/UUID-00001.parquet",
        "data/notes.txt#1",
        "metadata/schema.avro",
        "metadata/README",
    ] {
        plant(&folder, name, &plain);
    }
    let users = files_under(&folder);
    fs::create_dir(folder.join("empty")).unwrap();
    run(&warehouse, "CREATE TABLE t LOCATION '$dir/mine' AS SELECT 1 AS id").await;
    let written = warehouse.run("SELECT _file FROM t").await.remove(0);
    let written = fs::read(&written["file://".len()..]).unwrap();
    let orphans = [
        "data/UUID-00001.parquet",
        "data/UUID-00002-deletes.puffin",
        "data/k=v/00000-12-UUID-0-00001.parquet",
        "data/k=v/00000-0-UUID.parquet",
        "data/0101/0110/1001/00110010/00003-4-UUID-00001-deletes.orc",
        "data/k=w/UUID.parquet",
        "data/20240101_101010_00001_abcde-UUID.parquet",
        "metadata/UUID-m0.avro",
        "metadata/snap-42-1-UUID.avro",
        "metadata/42-UUID.stats",
    ];
    orphans.iter().for_each(|name| plant(&folder, name, &written));
    backdate(warehouse.path());

    let swept = warehouse.run(SWEEP).await;
    assert_eq!(swept.len(), orphans.len(), "{swept:#?}");
    warehouse.run(&format!("INSERT OVERWRITE t VALUES (2); {EXPIRE}; {PURGE}")).await;
    assert_eq!(files_under(&folder), users);
    assert!(folder.join("empty").exists());
}

#[tokio::test]
async fn a_folder_that_is_a_table_is_not_dropped_around_the_users_files() {
    for name in ["notes.txt", "data/raw.parquet", "metadata/notes.txt"] {
        let warehouse = Warehouse::default();
        run(&warehouse, "ATTACH 'hadoop:$dir/h' AS h; USE h; CREATE TABLE t AS SELECT 1 AS id")
            .await;
        let folder = warehouse.path().join("h/default/t");
        plant(&folder, name, b"mine");
        for statement in ["DROP TABLE t", PURGE] {
            assert_refused(&warehouse, statement, name).await;
        }
        assert_whole(&warehouse, "t", &["1"]).await;
        fs::remove_file(folder.join(name)).unwrap();
        warehouse.run("DROP TABLE t").await;
        assert!(!folder.exists());
    }
}

fn copy_to(target: &str) -> String {
    format!("COPY (SELECT 9 AS id) TO '{target}' (FORMAT parquet)")
}

#[tokio::test]
async fn copy_replaces_no_file_of_a_table_or_catalog() {
    let warehouse = Warehouse::default();
    let script = "ATTACH 'hadoop:$dir/h' AS h; ATTACH 'sqlite:$dir/other.sqlite' AS s;
        CREATE NAMESPACE h.db COMMENT 'kept'; CREATE TABLE h.db.t AS SELECT 1 AS id; CREATE NAMESPACE s.db;
        CREATE TABLE t TBLPROPERTIES ('write.delete.mode' = 'merge-on-read', 'write.data.path' = '$dir/apart')
            AS SELECT * FROM (VALUES (1), (2)) AS v(id);
        DELETE FROM t WHERE id = 2; CALL system.compute_table_stats('t'); CREATE VIEW v AS SELECT 1 AS id;
        COPY (SELECT 1 AS id) TO '$dir/in/deep/a.parquet'; CREATE TABLE u (id BIGINT);
        CALL system.add_files('u', '$dir/in'); ALTER TABLE u SET LOCATION '$dir/moved'";
    run(&warehouse, script).await;
    // A session that knows none of those catalogs.
    let stranger = Warehouse::default();
    let (link, root) = (stranger.path().join("link"), warehouse.path().display());
    for file in files_under(warehouse.path()) {
        std::os::unix::fs::symlink(&file, &link).unwrap();
        let inside = file.strip_prefix(warehouse.path()).unwrap().display();
        let (direct, roundabout) =
            (format!("file://{root}/{inside}"), format!("{root}/no/../{inside}"));
        for target in [&direct, &roundabout, link.to_str().unwrap()] {
            assert_refused(&stranger, &copy_to(target), "Choose another name").await;
        }
        fs::remove_file(&link).unwrap();
    }
    for new in ["h/db/t/metadata/v2.metadata.json", "catalog.db-journal", "other.sqlite-wal"] {
        assert_refused(&warehouse, &copy_to(&format!("$dir/{new}")), "Choose another name").await;
    }
    assert_whole(&warehouse, "t", &["1"]).await;
    assert_whole(&warehouse, "u", &["1"]).await;
}

#[tokio::test]
async fn copy_replaces_an_imported_file_only_once_no_table_reads_it() {
    let warehouse = Warehouse::default();
    let copy = copy_to("$dir/in/a.parquet");
    let import = "CALL system.add_files('t', '$dir/in/a.parquet')";
    run(&warehouse, &format!("{copy}; {copy}; CREATE TABLE t (id BIGINT); {import}")).await;
    let beside = copy_to("$dir/in/b.parquet");
    run(&warehouse, &format!("{beside}; {beside}; TRUNCATE TABLE t")).await;
    // As if another engine had imported it.
    fs::remove_dir_all(warehouse.path().join("in/.icesql-imports")).unwrap();
    assert_refused(&warehouse, &copy, "demo.default.t").await;
    run(&warehouse, &format!("{EXPIRE}; {copy}; {import}; {PURGE}; {copy}")).await;
    assert_eq!(warehouse.path().join("in").read_dir().unwrap().count(), 2);
}

#[tokio::test]
async fn copy_still_replaces_exports_that_only_resemble_a_tables_files() {
    let warehouse = Warehouse::default();
    run(&warehouse, "CREATE TABLE t LOCATION '$dir/mine' AS SELECT 1 AS id").await;
    for name in ["mine/data/out.parquet", "out.metadata.json", &format!("{UUID}.parquet")] {
        let copy = copy_to(&format!("$dir/{name}"));
        run(&warehouse, &format!("{copy}; {copy}")).await;
    }
}
