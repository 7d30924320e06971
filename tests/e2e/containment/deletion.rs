//! PURGE, expiry and orphan removal beside files that are not the table's.

use std::fs;

use tests::{Warehouse, backdate, files_under};

use super::{EXPIRE, PURGE, SWEEP, assert_refused, assert_whole, run};

/// Imports a folder into `t`, lets go of its files, and deletes all that `t` may.
async fn import_and_purge(warehouse: &Warehouse, folder: &str) {
    let script = format!(
        "CALL system.add_files('t', '{folder}'); TRUNCATE TABLE t; {EXPIRE}; CALL system.add_files('t', '{folder}')"
    );
    run(warehouse, &script).await;
    warehouse.run(PURGE).await;
}

#[tokio::test]
async fn a_neighbour_keeps_its_files() {
    for scheme in ["", "hadoop:"] {
        let warehouse = Warehouse::default();
        let script = format!(
            "ATTACH '{scheme}$dir/w' AS c; USE c;
             CREATE TABLE t AS SELECT 1 AS id; CREATE TABLE t2 AS SELECT 2 AS id"
        );
        run(&warehouse, &script).await;
        backdate(warehouse.path());
        assert_eq!(warehouse.run(SWEEP).await, [""; 0]);
        warehouse.run(PURGE).await;
        assert_whole(&warehouse, "t2", &["2"]).await;
        assert!(!warehouse.path().join("w/default/t").exists());
    }
}

#[tokio::test]
async fn a_table_inside_keeps_its_files() {
    for folder in ["$dir/default/t/inner", "$dir/default/t/data/inner"] {
        let warehouse = Warehouse::default();
        let script = format!(
            "CREATE TABLE t AS SELECT 1 AS id; CREATE TABLE u LOCATION '{folder}' AS SELECT 2 AS id"
        );
        run(&warehouse, &script).await;
        backdate(warehouse.path());
        assert_refused(&warehouse, SWEEP, "another table's metadata").await;
        warehouse.run(PURGE).await;
        assert_whole(&warehouse, "u", &["2"]).await;
    }
}

#[tokio::test]
async fn a_folder_that_is_a_table_is_not_dropped_around_another() {
    let warehouse = Warehouse::default();
    let script = "ATTACH 'hadoop:$dir/h' AS h; USE h; CREATE TABLE t AS SELECT 1 AS id;
        CREATE TABLE demo.default.u LOCATION '$dir/h/default/t/inner' AS SELECT 2 AS id;
        CREATE NAMESPACE default.db.data; CREATE TABLE default.db.data.v (id INT)";
    run(&warehouse, script).await;
    for statement in ["DROP TABLE t", PURGE] {
        assert_refused(&warehouse, statement, "t/inner").await;
    }
    assert_refused(&warehouse, "CREATE TABLE db (id INT)", "holds a namespace").await;
    assert_whole(&warehouse, "t", &["1"]).await;
    assert_whole(&warehouse, "demo.default.u", &["2"]).await;
}

#[tokio::test]
async fn no_table_writes_into_anothers_folder() {
    let warehouse = Warehouse::default();
    warehouse.run("CREATE TABLE t (id INT); CREATE TABLE u (id INT)").await;
    for statement in [
        "ALTER TABLE u SET LOCATION '$dir/default/t'",
        "REPLACE TABLE u (id INT) LOCATION '$dir/default/t'",
        "ALTER TABLE u SET TBLPROPERTIES ('write.data.path' = '../t/data')",
        "ALTER TABLE u SET TBLPROPERTIES ('write.metadata.path' = '$dir/default/t/metadata')",
        "CREATE TABLE v (id INT) TBLPROPERTIES ('write.data.path' = '$dir/default/t/deep/down')",
        "CREATE TABLE v (id INT) LOCATION '$dir/default/t/v' TBLPROPERTIES ('write.metadata.path' = '$dir/m')",
    ] {
        assert_refused(&warehouse, statement, "default/t belongs to another table").await;
    }
    let there_and_back =
        "ALTER TABLE u SET LOCATION '$dir/elsewhere'; ALTER TABLE u SET LOCATION '$dir/default/u'";
    run(&warehouse, there_and_back).await;
}

#[tokio::test]
async fn tables_that_share_a_data_folder_delete_only_their_own() {
    let warehouse = Warehouse::default();
    let script =
        "CREATE TABLE t TBLPROPERTIES ('write.data.path' = '$dir/shared') AS SELECT 1 AS id;
        CREATE TABLE u TBLPROPERTIES ('write.data.path' = '$dir/shared') AS SELECT 2 AS id";
    run(&warehouse, script).await;
    backdate(warehouse.path());
    warehouse.run(&format!("{SWEEP}; {PURGE}")).await;
    assert_eq!(files_under(&warehouse.path().join("shared")).len(), 1);

    let script =
        "CREATE TABLE t TBLPROPERTIES ('write.data.path' = '$dir/shared') AS SELECT 1 AS id;
        COPY t TO '$dir/shared/mine.parquet'";
    run(&warehouse, script).await;
    import_and_purge(&warehouse, "$dir/shared/mine.parquet").await;
    assert_eq!(files_under(&warehouse.path().join("shared")).len(), 2);
    assert_whole(&warehouse, "u", &["2"]).await;
}

#[tokio::test]
async fn imported_files_go_only_when_asked() {
    let warehouse = Warehouse::default();
    let file = warehouse.path().join("in/a.parquet");
    run(&warehouse, "COPY (SELECT 1 AS id) TO '$dir/in/a.parquet'; CREATE TABLE t (id BIGINT)")
        .await;
    import_and_purge(&warehouse, "$dir/default/t/../../in").await;
    assert!(file.exists());

    let script = "CREATE TABLE t (id BIGINT); CALL system.add_files('t', '$dir/in'); TRUNCATE TABLE t;
        CALL system.expire_snapshots('t', older_than => TIMESTAMP '2200-01-01', include_external_files => true)";
    run(&warehouse, script).await;
    assert!(!file.exists());
}

#[tokio::test]
async fn a_catalog_holds_a_table_under_one_name() {
    let warehouse = Warehouse::default();
    warehouse.run("CREATE NAMESPACE db; CREATE TABLE t AS SELECT 1 AS id").await;
    let table = warehouse.session().load_table("t").await.unwrap();
    let register =
        format!("CALL system.register_table('db.twin', '{}')", table.metadata_file().unwrap());
    warehouse.run("INSERT INTO t VALUES (2)").await;
    assert_refused(&warehouse, &register, "a version of table default.t").await;
    warehouse.run(&format!("DROP TABLE t; {register}")).await;
    assert_whole(&warehouse, "db.twin", &["1"]).await;
}

#[tokio::test]
async fn a_table_that_moved_on_in_another_catalog_keeps_its_files() {
    // Only the twin's catalog knows of its commit, and then only the first catalog of its own.
    for (scheme, writer) in
        [("", "new.default.t"), ("hadoop:", "new.default.t"), ("hadoop:", "old.default.t")]
    {
        let warehouse = Warehouse::default();
        let script = format!(
            "ATTACH '{scheme}$dir/old' AS old; ATTACH '$dir/new' AS new; USE old;
             CREATE TABLE t AS SELECT 0 AS id; INSERT OVERWRITE t VALUES (1)"
        );
        run(&warehouse, &script).await;
        let table = warehouse.session().load_table("t").await.unwrap();
        let script = format!(
            "CALL system.register_table('new.default.t', '{}'); INSERT INTO {writer} VALUES (2); USE {}",
            table.metadata_file().unwrap(),
            if writer.starts_with("new") { "old" } else { "new" }
        );
        warehouse.run(&script).await;
        // As if another engine had registered it.
        warehouse.run("CALL system.claim_files('new.default.t')").await;
        backdate(warehouse.path());
        for statement in [EXPIRE, SWEEP, PURGE] {
            assert_refused(&warehouse, statement, "another catalog").await;
        }
        assert_whole(&warehouse, writer, &["1", "2"]).await;
    }
}

#[tokio::test]
async fn what_a_killed_writer_left_half_written_is_an_orphan() {
    let warehouse = Warehouse::default();
    warehouse.run("CREATE TABLE t AS SELECT 1 AS id").await;
    let [old, recent] = [1, 2].map(|count| {
        let name = format!("0b1c9f6e-3a52-4c1d-9e07-5d2f8a6b7c34-{count:05}.parquet#1");
        warehouse.path().join("default/t/data").join(name)
    });
    fs::write(&old, "PAR1").unwrap();
    backdate(warehouse.path());
    fs::write(&recent, "PAR1").unwrap();
    assert_eq!(warehouse.run(SWEEP).await.len(), 1);
    assert!(!old.exists() && recent.exists());
}
