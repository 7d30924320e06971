//! A writer on `hadoop:` stalls just before it creates its version, and others carry on.

use std::fs;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use iceberg_core::Error;
use iceberg_datafusion::{IcebergSession, SessionOptions};
use tests::{Call, Warehouse, Watcher, cells, watched_catalog};

#[derive(Debug)]
struct Stall {
    others: IcebergSession,
    meanwhile: Mutex<Vec<&'static str>>,
}

#[async_trait]
impl Watcher for Stall {
    async fn before(&self, call: &Call) -> object_store::Result<()> {
        if call.method == "PUT" && call.path.ends_with(".tmp") {
            let statements = std::mem::take(&mut *self.meanwhile.lock().unwrap());
            for statement in statements {
                cells(&self.others, statement).await.unwrap();
            }
        }
        Ok(())
    }
}

/// The catalog `h`, with a table `t` that keeps only two metadata files.
async fn with_table() -> (Warehouse, String) {
    let warehouse = Warehouse::default();
    let uri = format!("hadoop:{}/h", warehouse.path().display());
    let script = format!(
        "ATTACH '{uri}' AS h; USE h;
         CREATE TABLE t (id INT) TBLPROPERTIES ('commit.status-check.min-wait-ms' = '0',
             'write.metadata.delete-after-commit.enabled' = 'true', 'write.metadata.previous-versions-max' = '1')"
    );
    warehouse.run(&script).await;
    (warehouse, uri)
}

/// An insert that must not be acknowledged.
async fn insert_slowly(meanwhile: &[&'static str]) -> Warehouse {
    let (warehouse, uri) = with_table().await;
    let stall = Stall { others: warehouse.session().clone(), meanwhile: meanwhile.to_vec().into() };
    let slow = IcebergSession::new(SessionOptions::default()).unwrap();
    slow.attach_catalog(watched_catalog(&uri, Arc::new(stall))).unwrap();
    let error = cells(&slow, "INSERT INTO t VALUES (0)").await.unwrap_err();
    assert!(matches!(error.iceberg_error(), Some(Error::CommitUnknown(_))), "{error}");
    warehouse
}

#[tokio::test]
async fn a_version_that_was_deleted_is_not_committed_again() {
    let warehouse = insert_slowly(&["INSERT INTO t VALUES (1)"; 3]).await;
    assert_eq!(warehouse.run("SELECT id FROM t").await, ["1"; 3]);
}

#[tokio::test]
async fn a_dropped_table_does_not_come_back() {
    let warehouse = insert_slowly(&["DROP TABLE t"]).await;
    assert_eq!(warehouse.run("SHOW TABLES").await, [""; 0]);
}

#[tokio::test]
async fn a_table_created_again_does_not_get_the_old_ones_version() {
    let warehouse = insert_slowly(&["DROP TABLE t", "CREATE TABLE t AS SELECT 7 AS other"]).await;
    assert_eq!(warehouse.run("SELECT other FROM t").await, ["7"]);
}

#[tokio::test]
async fn a_late_hint_at_a_leftover_version_hides_no_commit() {
    let (warehouse, _) = with_table().await;
    let folder = warehouse.path().join("h/default/t/metadata");
    let first = fs::read(folder.join("v1.metadata.json")).unwrap();
    warehouse.run(&"INSERT INTO t VALUES (1);".repeat(3)).await;
    fs::write(folder.join("v1.metadata.json"), first).unwrap();
    fs::write(folder.join("version-hint.text"), "1").unwrap();
    assert_eq!(warehouse.run("SELECT id FROM t").await, ["1"; 3]);
}
