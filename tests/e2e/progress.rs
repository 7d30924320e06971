//! What a progress bar is told about work that has no count of rows to go by.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use futures::TryStreamExt;
use iceberg_core::catalog::connect_with_storage;
use iceberg_datafusion::{IcebergSession, Outcome, SessionOptions};
use icesql_common::progress::{Meter, Reading};
use tests::{Call, Warehouse, Watcher, cells, watched};

/// Reads a meter at each call to storage.
#[derive(Debug, Default)]
struct Observer {
    meter: Meter,
    seen: Mutex<Vec<Reading>>,
}

#[async_trait]
impl Watcher for Observer {
    async fn before(&self, _: &Call) -> object_store::Result<()> {
        self.seen.lock().unwrap().extend(self.meter.reading());
        Ok(())
    }
}

#[tokio::test]
async fn maintenance_counts_towards_a_known_total() {
    // More than are read at once, so that some reads start after others have ended.
    const COMMITS: u64 = 36;
    let warehouse = Warehouse::default();
    warehouse.run("CREATE TABLE t (id INT)").await;
    warehouse.run(&"INSERT INTO t VALUES (1);".repeat(COMMITS as usize)).await;

    // A data file, a manifest and a manifest list for each commit.
    let cases = [
        ("check_table('t')", "files checked", 3 * COMMITS),
        ("remove_orphan_files('t')", "manifests read", COMMITS),
        ("rewrite_manifests('t')", "manifests read", COMMITS),
        ("expire_snapshots('t', TIMESTAMP '2999-01-01 00:00:00')", "manifest lists read", COMMITS),
    ];
    for (call, what, total) in cases {
        let observer = Arc::<Observer>::default();
        let (folder, storage) = (warehouse.path().to_str().unwrap(), watched(observer.clone()));
        let catalog = connect_with_storage("demo", folder, Default::default(), storage).unwrap();
        let session = IcebergSession::new(SessionOptions::default()).unwrap();
        session.attach_catalog(catalog).unwrap();

        observer.meter.watch(cells(&session, &format!("CALL system.{call}"))).await.unwrap();
        let seen = observer.seen.lock().unwrap();
        assert!(
            seen.iter().any(|reading| (reading.what, reading.total) == (what, Some(total))),
            "{call}: {seen:?}"
        );
        assert_eq!(observer.meter.reading(), None, "{call}");
    }
}

#[tokio::test]
async fn text_files_count_their_bytes() {
    let warehouse = Warehouse::default();
    let value = "x".repeat(400);
    let rows = [format!("{value}\n"), format!("{{\"id\":\"{value}\"}}\n")];
    for ((name, head), row) in [("a.csv", "id\n"), ("a.jsonl", "")].into_iter().zip(rows) {
        let (path, text) = (warehouse.path().join(name), head.to_owned() + &row.repeat(100_000));
        std::fs::write(&path, &text).unwrap();
        let function = if head.is_empty() { "read_json" } else { "read_csv" };
        let sql = format!("SELECT * FROM {function}('{}', sample_rows => 10)", path.display());

        let meter = Meter::default();
        let outcome = meter.watch(warehouse.session().execute(&sql)).await.unwrap();
        let Outcome::Rows(mut rows) = outcome else { panic!("{outcome:?}") };
        // The reader stays only a few chunks of the file ahead.
        rows.try_next().await.unwrap();
        let reading = meter.reading().unwrap();
        assert_eq!((reading.what, reading.total), ("bytes read", Some(text.len() as u64)));

        while rows.try_next().await.unwrap().is_some() {}
        assert_eq!(meter.reading(), None);
    }
}
