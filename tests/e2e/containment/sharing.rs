//! Tables that come to share files, through `register_table`, `add_files` or their folders.

use tests::{Warehouse, backdate};

use super::{EXPIRE, PURGE, SWEEP, assert_refused, assert_whole, run};

/// Table `t`, with a snapshot to expire, in the catalogs `old` and `new`.
async fn registered_twice(scheme: &str) -> Warehouse {
    let warehouse = Warehouse::default();
    let script = format!(
        "ATTACH '{scheme}$dir/old' AS old; ATTACH '$dir/new' AS new; USE old;
         CREATE TABLE t AS SELECT 0 AS id; INSERT OVERWRITE t VALUES (1)"
    );
    run(&warehouse, &script).await;
    register(&warehouse, "new.default.t").await;
    warehouse
}

async fn register(warehouse: &Warehouse, name: &str) {
    let table = warehouse.session().load_table("t").await.unwrap();
    let file = table.metadata_file().unwrap();
    warehouse.run(&format!("CALL system.register_table('{name}', '{file}')")).await;
}

#[tokio::test]
async fn neither_of_two_catalogs_deletes_a_tables_files() {
    for scheme in ["", "hadoop:"] {
        let warehouse = registered_twice(scheme).await;
        backdate(warehouse.path());
        for catalog in ["old", "new"] {
            warehouse.run(&format!("USE {catalog}")).await;
            for statement in [EXPIRE, SWEEP, PURGE] {
                assert_refused(&warehouse, statement, "claim_files").await;
            }
        }
        assert_refused(&warehouse, "ALTER TABLE t SET LOCATION '$dir/away'", "claim_files").await;
        if scheme == "hadoop:" {
            assert_refused(&warehouse, "DROP TABLE old.default.t", "claim_files").await;
        }
        assert_whole(&warehouse, "old.default.t", &["1"]).await;
        assert_whole(&warehouse, "new.default.t", &["1"]).await;
    }
}

#[tokio::test]
async fn the_last_catalog_to_hold_a_table_may_delete_its_files() {
    for (first, last) in [("old", "new"), ("new", "old")] {
        let warehouse = registered_twice("").await;
        register(&warehouse, "demo.default.t").await;
        warehouse.run(&format!("DROP TABLE {first}.default.t; USE {last}")).await;
        assert_refused(&warehouse, PURGE, "another catalog").await;
        warehouse.run(&format!("DROP TABLE demo.default.t; {EXPIRE}")).await;
        assert_whole(&warehouse, "t", &["1"]).await;
        assert_eq!(
            run(&warehouse, "SELECT * FROM iceberg_scan('$dir/old/default/t')").await,
            ["1"]
        );
        warehouse.run(PURGE).await;
        assert!(!warehouse.path().join("old/default/t").exists());
    }
}

#[tokio::test]
async fn a_claim_ends_the_sharing() {
    let warehouse = registered_twice("").await;
    assert_eq!(warehouse.run("USE new; CALL system.claim_files('t')").await, ["1"]);
    warehouse.run(PURGE).await;
    assert!(!warehouse.path().join("old/default/t").exists());
}

#[tokio::test]
async fn commits_keep_the_version_that_another_catalog_points_at() {
    let warehouse = registered_twice("").await;
    let script = "ALTER TABLE t SET TBLPROPERTIES ('write.metadata.delete-after-commit.enabled' = 'true',
        'write.metadata.previous-versions-max' = '1'); INSERT INTO t VALUES (2); INSERT INTO t VALUES (3)";
    warehouse.run(script).await;
    assert_whole(&warehouse, "new.default.t", &["1"]).await;
}

#[tokio::test]
async fn a_version_from_before_a_move_counts_as_the_same_table() {
    let warehouse = Warehouse::default();
    run(&warehouse, "ATTACH '$dir/new' AS new; CREATE TABLE t AS SELECT 1 AS id").await;
    let table = warehouse.session().load_table("t").await.unwrap();
    let script = format!(
        "ALTER TABLE t SET TBLPROPERTIES ('write.metadata.path' = '$dir/m');
         CALL system.register_table('new.default.t', '{}')",
        table.metadata_file().unwrap()
    );
    run(&warehouse, &script).await;
    assert_refused(&warehouse, PURGE, "another catalog").await;
}

#[tokio::test]
async fn another_tables_files_are_not_imported() {
    let warehouse = Warehouse::default();
    let script = "ATTACH 'hadoop:$dir/h' AS h; CREATE TABLE t (id BIGINT);
        CREATE TABLE u AS SELECT 1 AS id; CREATE TABLE h.default.u AS SELECT 1 AS id;
        CREATE TABLE v TBLPROPERTIES ('write.data.path' = '$dir/apart') AS SELECT 1 AS id;
        CREATE TABLE dropped AS SELECT 1 AS id; DROP TABLE dropped";
    run(&warehouse, script).await;
    let file = warehouse.run("SELECT _file FROM u").await.remove(0);
    std::fs::create_dir(warehouse.path().join("links")).unwrap();
    std::os::unix::fs::symlink(&file["file://".len()..], warehouse.path().join("links/a.parquet"))
        .unwrap();
    for source in [
        &file,
        "$dir/default/u/data",
        "file:$dir/default/t/../u/data",
        "$dir/h/default/u/data",
        "$dir/apart",
        "$dir/default/dropped/data",
        "$dir/links",
    ] {
        let call = format!("CALL system.add_files('t', '{source}')");
        assert_refused(&warehouse, &call, "INSERT INTO").await;
    }
}

#[tokio::test]
async fn two_tables_may_import_the_same_files_from_the_folder_of_one() {
    for folder in ["raw", "data"] {
        let warehouse = Warehouse::default();
        let script = format!(
            "COPY (SELECT 1 AS id) TO '$dir/mine/{folder}/a.parquet';
             CREATE TABLE t (id BIGINT) LOCATION '$dir/mine'; CREATE TABLE u (id BIGINT);
             CALL system.add_files('u', '$dir/mine/{folder}'); CALL system.add_files('t', '$dir/mine/{folder}');
             INSERT INTO t VALUES (2); TRUNCATE TABLE t"
        );
        run(&warehouse, &script).await;
        let unset = "ALTER TABLE t UNSET TBLPROPERTIES ('schema.name-mapping.default')";
        assert_refused(&warehouse, unset, "cannot be unset").await;
        assert!(warehouse.run(EXPIRE).await[0].starts_with("1|"), "only its own data file goes");
        backdate(warehouse.path());
        let script = format!("{SWEEP}; CALL system.add_files('t', '$dir/mine/{folder}'); {PURGE}");
        run(&warehouse, &script).await;
        assert_whole(&warehouse, "u", &["1"]).await;
    }
}

#[tokio::test]
async fn a_table_made_around_anothers_data_folder_leaves_it_alone() {
    for property in ["'write.data.path' = '$dir/x/data'", "'write.metadata.path' = '$dir/m'"] {
        let warehouse = Warehouse::default();
        let location = if property.contains("metadata") { "LOCATION '$dir/x'" } else { "" };
        let script = format!(
            "CREATE TABLE u {location} TBLPROPERTIES ({property}) AS SELECT 1 AS id;
             CREATE TABLE t LOCATION '$dir/x' AS SELECT 0 AS id; INSERT INTO u VALUES (2)"
        );
        run(&warehouse, &script).await;
        backdate(warehouse.path());
        assert_eq!(warehouse.run(SWEEP).await, [""; 0]);
        warehouse.run(PURGE).await;
        assert_whole(&warehouse, "u", &["1", "2"]).await;
    }
}

#[tokio::test]
async fn a_location_with_unmarked_data_files_is_refused() {
    let warehouse = Warehouse::default();
    run(&warehouse, "CREATE TABLE u LOCATION '$dir/x' AS SELECT 1 AS id; CREATE TABLE t (id INT)")
        .await;
    std::fs::remove_dir_all(warehouse.path().join("x/metadata")).unwrap();
    for statement in [
        "CREATE TABLE v (id INT) LOCATION '$dir/x'",
        "ALTER TABLE t SET LOCATION '$dir/x'",
        "REPLACE TABLE t LOCATION '$dir/x' AS SELECT 1 AS id",
    ] {
        assert_refused(&warehouse, statement, "data files of another table").await;
    }
    run(&warehouse, "REPLACE TABLE t LOCATION '$dir/y' AS SELECT 2 AS id").await;
    assert_whole(&warehouse, "t", &["2"]).await;
}
