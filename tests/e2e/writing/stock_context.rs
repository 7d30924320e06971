//! The provider in a `SessionContext` that has none of our SQL.

use std::sync::Arc;

use iceberg_core::scan::Version;
use iceberg_datafusion::IcebergTableProvider;
use iceberg_datafusion::arrow::array::AsArray;
use iceberg_datafusion::arrow::datatypes::UInt64Type;
use iceberg_datafusion::datafusion::prelude::{SessionConfig, SessionContext};
use tests::Warehouse;

async fn context(warehouse: &Warehouse, version: Option<Version>) -> SessionContext {
    let provider =
        IcebergTableProvider::new(warehouse.session().load_table("t").await.unwrap()).unwrap();
    let provider = match version {
        Some(version) => provider.at(version).unwrap(),
        None => provider,
    };
    let context = SessionContext::new_with_config(SessionConfig::new().with_target_partitions(4));
    context.register_table("t", Arc::new(provider)).unwrap();
    context
}

async fn count(context: &SessionContext, statement: &str) -> Result<u64, String> {
    let batches = async { context.sql(statement).await?.collect().await }
        .await
        .map_err(|error| error.to_string())?;
    Ok(batches[0].column(0).as_primitive::<UInt64Type>().value(0))
}

#[tokio::test(flavor = "multi_thread")]
async fn inserts_commit_once_and_overwrites_replace() {
    let warehouse = Warehouse::default();
    warehouse.run("CREATE TABLE t (id BIGINT, name STRING) PARTITIONED BY (bucket(3, id))").await;
    let context = context(&warehouse, None).await;
    assert_eq!(
        count(&context, "INSERT INTO t SELECT value, 'n' || value FROM range(30000)").await,
        Ok(30000)
    );
    assert_eq!(count(&context, "INSERT INTO t SELECT * FROM t WHERE id < 0").await, Ok(0));
    assert_eq!(
        warehouse.run("SELECT operation, summary['added-data-files'] FROM t.snapshots").await,
        ["append|3"]
    );
    assert_eq!(count(&context, "INSERT OVERWRITE t SELECT * FROM t WHERE id = 7").await, Ok(1));
    assert_eq!(warehouse.run("SELECT * FROM t").await, ["7|n7"]);
}

#[tokio::test]
async fn our_sql_converts_values_for_a_registered_table_as_for_any_other() {
    let warehouse = Warehouse::default();
    warehouse.run("CREATE TABLE t (s STRUCT<id: INT, email: STRING>)").await;
    let provider = IcebergTableProvider::new(warehouse.session().load_table("t").await.unwrap());
    warehouse.session().context().register_table("own", Arc::new(provider.unwrap())).unwrap();
    let refusal = warehouse.error("INSERT INTO own SELECT {id: 1, phone: '555'}").await.to_string();
    assert!(refusal.contains("column s has no column phone"), "{refusal}");
    let rows = warehouse.run("INSERT INTO own SELECT {email: 'a', id: 1}; FROM t").await;
    assert_eq!(rows, ["{id: 1, email: a}"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn columns_left_out_get_their_defaults() {
    let warehouse = Warehouse::default();
    warehouse.run("CREATE TABLE t (id INT, tier STRING DEFAULT 'basic') TBLPROPERTIES ('format-version' = '3')").await;
    assert_eq!(
        count(&context(&warehouse, None).await, "INSERT INTO t (id) VALUES (1)").await,
        Ok(1)
    );
    assert_eq!(warehouse.run("SELECT * FROM t").await, ["1|basic"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn what_could_lose_rows_is_refused() {
    let warehouse = Warehouse::default();
    let first = warehouse
        .run("CREATE TABLE t AS SELECT 1 AS a, 2 AS b; SELECT snapshot_id FROM t.snapshots")
        .await;
    let (current, earlier) =
        (context(&warehouse, None).await, Version::Snapshot(first[0].parse().unwrap()));
    for statement in [
        "DELETE FROM t WHERE 1 = 0",
        "UPDATE t SET a = 0 WHERE 1 = 0",
        "REPLACE INTO t VALUES (1, 2)",
    ] {
        assert!(
            count(&current, statement).await.unwrap_err().contains("not supported"),
            "{statement}"
        );
    }
    let insert = "INSERT INTO t VALUES (3, 4)";
    assert!(
        count(&context(&warehouse, Some(earlier)).await, insert)
            .await
            .unwrap_err()
            .contains("earlier version")
    );
    warehouse.run("ALTER TABLE t ALTER COLUMN b FIRST").await;
    assert!(count(&current, insert).await.unwrap_err().contains("register the table again"));
    assert_eq!(warehouse.run("SELECT a, b FROM t").await, ["1|2"]);
}
