//! A table's folder gives the live table or an error, after its name has gone to another.

use std::fs;

use tests::{Warehouse, files_under};

use super::{assert_refused, run};

const RECREATE: &str = "DROP TABLE j; CREATE TABLE j AS SELECT 2 AS id";
const SWAP: &str = "CREATE TABLE next AS SELECT 2 AS id;
    ALTER TABLE j RENAME TO old; ALTER TABLE next RENAME TO j";

fn scan(folder: &str) -> String {
    format!("SELECT * FROM iceberg_scan('$dir/default/{folder}') ORDER BY 1")
}

/// Whether a reader that follows the version hint, as DuckDB does, finds a version.
fn has_hinted_version(warehouse: &Warehouse, folder: &str) -> bool {
    let folder = warehouse.path().join("default").join(folder).join("metadata");
    let hint = fs::read_to_string(folder.join("version-hint.text")).unwrap();
    folder.join(format!("{hint}.metadata.json")).exists()
}

async fn assert_closed(warehouse: &Warehouse, folder: &str, cause: &str) {
    assert_refused(warehouse, &scan(folder), cause).await;
    assert!(!has_hinted_version(warehouse, folder));
}

async fn assert_open(warehouse: &Warehouse, folder: &str, rows: &[&str]) {
    assert_eq!(run(warehouse, &scan(folder)).await, rows);
    assert!(has_hinted_version(warehouse, folder));
}

async fn with_table() -> Warehouse {
    let warehouse = Warehouse::default();
    warehouse.run("CREATE TABLE j AS SELECT 1 AS id").await;
    warehouse
}

async fn folder_of(warehouse: &Warehouse, table: &str) -> String {
    let table = warehouse.session().load_table(table).await.unwrap();
    table.metadata().location().rsplit('/').next().unwrap().to_owned()
}

#[tokio::test]
async fn a_dropped_tables_folder_is_closed_until_it_is_registered() {
    let warehouse = with_table().await;
    let table = warehouse.session().load_table("j").await.unwrap();
    let file = table.metadata_file().unwrap();
    warehouse.run("DROP TABLE j").await;
    assert_closed(&warehouse, "j", file).await;
    assert_eq!(warehouse.run(&format!("SELECT * FROM iceberg_scan('{file}')")).await, ["1"]);
    warehouse.run(&format!("CALL system.register_table('back', '{file}')")).await;
    assert_open(&warehouse, "j", &["1"]).await;
    warehouse.run("DROP TABLE back PURGE").await;
    assert!(!warehouse.path().join("default/j").exists());
}

#[tokio::test]
async fn the_error_leads_to_the_table_that_was_created_again() {
    let warehouse = with_table().await;
    warehouse.run(RECREATE).await;
    let second = folder_of(&warehouse, "j").await;
    assert_closed(&warehouse, "j", &second).await;
    assert_open(&warehouse, &second, &["2"]).await;
    run(&warehouse, "ATTACH 'hadoop:$dir' AS h").await;
    assert_refused(&warehouse, "SELECT * FROM h.default.j", &second).await;

    warehouse.run(RECREATE).await;
    let third = folder_of(&warehouse, "j").await;
    assert_closed(&warehouse, "j", &third).await;
    assert_closed(&warehouse, &second, &third).await;
}

#[tokio::test]
async fn a_swap_closes_the_folder_until_it_is_undone() {
    let warehouse = with_table().await;
    warehouse.run(&format!("{SWAP}; INSERT INTO old VALUES (3)")).await;
    assert_closed(&warehouse, "j", "default/next").await;
    assert_open(&warehouse, "next", &["2"]).await;

    warehouse.run("ALTER TABLE j RENAME TO next; ALTER TABLE old RENAME TO j").await;
    assert_open(&warehouse, "j", &["1", "3"]).await;
    assert_open(&warehouse, "next", &["2"]).await;
}

#[tokio::test]
async fn a_moved_table_closes_its_old_folder_until_it_returns() {
    let warehouse = with_table().await;
    run(&warehouse, "ALTER TABLE j SET LOCATION '$dir/default/k'; INSERT INTO j VALUES (2)").await;
    assert_closed(&warehouse, "j", "default/k").await;
    assert_open(&warehouse, "k", &["1", "2"]).await;
    run(&warehouse, "ALTER TABLE j SET LOCATION '$dir/default/j'").await;
    assert_open(&warehouse, "j", &["1", "2"]).await;
    assert_closed(&warehouse, "k", "default/j").await;
}

#[tokio::test]
async fn a_plain_rename_and_a_similar_name_close_nothing() {
    let warehouse = with_table().await;
    let script = r#"ALTER TABLE j RENAME TO k; INSERT INTO k VALUES (2);
        CREATE TABLE a_b AS SELECT 3 AS id; CREATE TABLE "a b" AS SELECT 4 AS id"#;
    warehouse.run(script).await;
    assert_open(&warehouse, "j", &["1", "2"]).await;
    assert_open(&warehouse, "a_b", &["3"]).await;
    assert_open(&warehouse, &folder_of(&warehouse, r#""a b""#).await, &["4"]).await;
}

#[tokio::test]
async fn a_table_registered_from_an_earlier_version_closes_its_folder() {
    let warehouse = with_table().await;
    let first = warehouse.session().load_table("j").await.unwrap();
    let file = first.metadata_file().unwrap();
    warehouse.run("INSERT INTO j VALUES (2); INSERT INTO j VALUES (3); DROP TABLE j").await;
    warehouse.run(&format!("CALL system.register_table('j', '{file}')")).await;
    assert_closed(&warehouse, "j", "left behind").await;
    assert_eq!(warehouse.run("INSERT INTO j VALUES (4); FROM j ORDER BY 1").await, ["1", "4"]);
    assert_refused(&warehouse, &scan("j"), "left behind").await;
}

/// Release 0.1 and other engines leave no tombstone, and the old hint.
#[tokio::test]
async fn a_name_reused_without_a_tombstone_is_found_in_the_catalog() {
    for script in [RECREATE, SWAP] {
        let warehouse = with_table().await;
        let folder = warehouse.path().join("default/j/metadata");
        let hint = fs::read(folder.join("version-hint.text")).unwrap();
        let before = files_under(&folder);
        warehouse.run(script).await;
        files_under(&folder).difference(&before).for_each(|file| fs::remove_file(file).unwrap());
        fs::write(folder.join("version-hint.text"), hint).unwrap();
        assert_refused(&warehouse, &scan("j"), "no longer holds table default.j").await;

        let later = warehouse.second_session(Default::default());
        later.execute("INSERT INTO j VALUES (3)").await.unwrap();
        assert_closed(&warehouse, "j", "no longer holds").await;
    }
}
