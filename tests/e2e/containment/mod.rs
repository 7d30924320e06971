//! A table stays inside its own folder, whatever it is called, and deletes only its own files.

mod deletion;
mod names;
mod paths;
mod sharing;
mod users_files;

use tests::Warehouse;

const EXPIRE: &str = "CALL system.expire_snapshots('t', older_than => TIMESTAMP '2200-01-01')";
const SWEEP: &str = "CALL system.remove_orphan_files('t')";
const PURGE: &str = "DROP TABLE t PURGE";

async fn assert_whole(warehouse: &Warehouse, table: &str, rows: &[&str]) {
    assert_eq!(warehouse.run(&format!("CALL system.check_table('{table}')")).await, [""; 0]);
    assert_eq!(warehouse.run(&format!("SELECT * FROM {table} ORDER BY 1")).await, rows);
}

/// Runs statements in which `$dir` is the warehouse's folder.
async fn run(warehouse: &Warehouse, statements: &str) -> Vec<String> {
    warehouse.run(&statements.replace("$dir", warehouse.path().to_str().unwrap())).await
}

async fn assert_refused(warehouse: &Warehouse, statement: &str, cause: &str) {
    let statement = statement.replace("$dir", warehouse.path().to_str().unwrap());
    let error = warehouse.error(&statement).await.to_string();
    assert!(error.contains(cause), "{statement}: {error}");
}
