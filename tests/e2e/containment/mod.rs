//! A table stays inside its own folder, whatever it is called, and deletes only its own files.

mod deletion;
mod names;

use tests::Warehouse;

/// Runs statements in which `$dir` is the warehouse's folder.
async fn run(warehouse: &Warehouse, statements: &str) -> Vec<String> {
    warehouse.run(&statements.replace("$dir", warehouse.path().to_str().unwrap())).await
}

async fn assert_refused(warehouse: &Warehouse, statement: &str, cause: &str) {
    let statement = statement.replace("$dir", warehouse.path().to_str().unwrap());
    let error = warehouse.error(&statement).await.to_string();
    assert!(error.contains(cause), "{statement}: {error}");
}
