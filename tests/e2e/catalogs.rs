//! What loading a table from a catalog costs in requests.

use std::sync::Arc;

use iceberg_core::Table;
use iceberg_core::catalog::{self, Namespace, TableIdent};
use iceberg_core::spec::Properties;
use iceberg_datafusion::IcebergTableProvider;
use iceberg_datafusion::datafusion::prelude::SessionContext;
use tests::{Recorder, Warehouse, watched};

/// Runs a query twice, checking that it makes no HEAD or LIST call.
async fn metadata_reads_of_two_queries(uri: &str) -> [usize; 2] {
    let warehouse = Warehouse::default();
    warehouse.session().attach("c", uri, Properties::new()).unwrap();
    warehouse
        .run("CREATE TABLE c.default.t AS SELECT 1 AS id; INSERT INTO c.default.t VALUES (2)")
        .await;

    let recorder = Arc::new(Recorder::default());
    let catalog =
        catalog::connect_with_storage("c", uri, Properties::new(), watched(recorder.clone()))
            .unwrap();
    let table =
        Table::load(catalog, &TableIdent::new(Namespace::new(["default"]), "t")).await.unwrap();
    let context = SessionContext::new();
    context.register_table("t", Arc::new(IcebergTableProvider::new(table).unwrap())).unwrap();
    let query = async || {
        let batches = context.sql("SELECT id FROM t").await.unwrap().collect().await.unwrap();
        assert_eq!(batches.iter().map(|batch| batch.num_rows()).sum::<usize>(), 2);
        let calls = recorder.take();
        assert!(calls.iter().all(|call| call.method == "GET"), "{calls:?}");
        calls.into_iter().filter(|call| call.path.ends_with(".metadata.json")).count()
    };
    [query().await, query().await]
}

#[tokio::test]
async fn a_query_only_gets_files_and_reads_unchanged_metadata_once() {
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(metadata_reads_of_two_queries(folder.path().to_str().unwrap()).await, [1, 0]);
}

#[tokio::test]
async fn a_query_on_hadoop_only_gets_files() {
    let folder = tempfile::tempdir().unwrap();
    // The hinted version, and the next one under both of its names.
    assert_eq!(
        metadata_reads_of_two_queries(&format!("hadoop:{}", folder.path().display())).await[1],
        3
    );
}
