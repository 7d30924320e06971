//! What `tests/slt/transactions.slt` cannot see: files, cancellation, and commits in the middle of planning.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use futures::FutureExt;
use iceberg_datafusion::{ErrorKind, IcebergSession, SessionOptions, TransactionStatus};
use tests::{Call, Warehouse, Watcher, files_under, run_script, watched_catalog};

const TABLES: &str = "CREATE TABLE a AS SELECT 10 AS n; CREATE TABLE b AS SELECT 10 AS n";
const TRANSFER: &str = "BEGIN; UPDATE a SET n = n - 1; UPDATE b SET n = n + 1";

async fn expect_files(warehouse: &Warehouse, count: usize) {
    let found = || files_under(&warehouse.path().join("default")).len();
    // They are deleted in the background.
    for _ in (0..1000).take_while(|_| found() != count) {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    assert_eq!(found(), count);
}

#[tokio::test]
async fn no_file_outlives_a_cancelled_statement_a_dropped_session_or_a_conflict() {
    let warehouse = Warehouse::default();
    warehouse.run(TABLES).await;
    let files = || files_under(&warehouse.path().join("default")).len();
    let (before, session) = (files(), warehouse.second_session(SessionOptions::default()));

    run_script(&session, TRANSFER).await.unwrap();
    assert!(files() > before);
    assert!(
        session
            .execute("INSERT INTO a SELECT value FROM range(1000000000)")
            .now_or_never()
            .is_none()
    );
    assert_eq!(session.transaction_status(), TransactionStatus::Failed);
    expect_files(&warehouse, before).await;

    run_script(&session, &format!("ROLLBACK; {TRANSFER}")).await.unwrap();
    assert_eq!(session.transaction_status(), TransactionStatus::Open);
    drop(session);
    expect_files(&warehouse, before).await;

    warehouse.run(TRANSFER).await;
    let (staged, other) = (files(), warehouse.second_session(SessionOptions::default()));
    run_script(&other, "INSERT INTO b VALUES (1)").await.unwrap();
    let added = files() - staged;
    let error = warehouse.error("COMMIT").await;
    assert_eq!((error.kind(), error.sqlstate()), (ErrorKind::Conflict, "40001"));
    assert!(error.is_retryable());
    assert_eq!(warehouse.session().transaction_status(), TransactionStatus::Idle);
    expect_files(&warehouse, before + added).await;
}

/// Commits a transfer once the first table has been loaded.
#[derive(Debug)]
struct Interloper(IcebergSession, AtomicBool);

#[async_trait]
impl Watcher for Interloper {
    async fn before(&self, _: &Call) -> object_store::Result<()> {
        Ok(())
    }

    async fn after(&self, call: &Call) -> object_store::Result<()> {
        if call.method == "load_entries" && !self.1.swap(true, Ordering::SeqCst) {
            run_script(&self.0, &format!("{TRANSFER}; COMMIT")).await.unwrap();
        }
        Ok(())
    }
}

#[tokio::test]
async fn a_statement_never_sees_half_of_a_transaction() {
    for statement in [
        "SELECT a.n + b.n FROM a, b",
        "SELECT a.n + v.n FROM a, v",
        "CREATE TABLE c AS SELECT a.n + b.n AS n FROM a, b; SELECT * FROM c",
        "UPDATE a SET n = n + (SELECT n FROM b); SELECT * FROM a",
    ] {
        let warehouse = Warehouse::default();
        warehouse.run(&format!("{TABLES}; CREATE VIEW v AS SELECT * FROM b")).await;
        let interloper = Arc::new(Interloper(warehouse.session().clone(), AtomicBool::new(false)));
        let session = IcebergSession::new(SessionOptions::default()).unwrap();
        let catalog = watched_catalog(warehouse.path().to_str().unwrap(), interloper.clone());
        session.attach_catalog(catalog).unwrap();
        assert_eq!(run_script(&session, statement).await.unwrap(), [["20"]], "{statement}");
        assert_eq!(warehouse.run("SELECT * FROM b").await, ["11"]);
    }
}
