//! Files that another writer put in the wrong partition.

use iceberg_core::manifest::DataFile;
use iceberg_core::spec::{Datum, Operation};
use iceberg_core::transaction::{SnapshotChange, Transaction};
use serde_json::json;
use tests::Warehouse;

/// Java lets an hour beyond an int wrap around, as release 0.1 did.
#[tokio::test]
async fn a_row_whose_hour_wrapped_around_is_found() {
    let warehouse = Warehouse::default();
    let prepare = "CREATE TABLE plain AS SELECT to_timestamp_micros(8000000000000000000) AS ts;
        CREATE TABLE t (ts TIMESTAMP) PARTITIONED BY (hour(ts))";
    warehouse.run(prepare).await;
    let plain = warehouse.session().load_table("plain").await.unwrap().scan().plan().await.unwrap();
    let mut file = serde_json::to_value(plain.tasks[0].file()).unwrap();
    file["partition"] = json!([Datum::Int((8_000_000_000_000_000_000_i64 / 3_600_000_000) as i32)]);
    let file: DataFile = serde_json::from_value(file).unwrap();
    let mut transaction = Transaction::new(&warehouse.session().load_table("t").await.unwrap());
    transaction.add(SnapshotChange::new(Operation::Append).add_files([file]));
    transaction.commit().await.unwrap();
    for (test, count) in [(">", "1"), ("<", "0")] {
        let query = format!("SELECT count(*) FROM t WHERE ts {test} '2020-01-01'");
        assert_eq!(warehouse.run(&query).await, [count]);
    }
}

#[tokio::test]
async fn an_overwrite_that_only_adds_is_an_append_beside_a_dangling_delete_file() {
    let warehouse = Warehouse::default();
    warehouse.run("CREATE TABLE t (id INT, part INT) PARTITIONED BY (part) AS VALUES (1, 1)").await;
    warehouse.delete_by_key("t", "SELECT 7 AS id, 7 AS part", &["id", "part"]).await;
    let script =
        "ALTER TABLE t CREATE TAG before; INSERT OVERWRITE t PARTITION (part = 2) VALUES (2);
        FROM table_appends('t', 'before')";
    assert_eq!(warehouse.run(script).await, ["2|2"]);
}

#[tokio::test]
async fn compaction_keeps_the_deletes_that_queries_apply() {
    let warehouse = Warehouse::default();
    let prepare = "CREATE TABLE t (id INT, part INT) PARTITIONED BY (part) TBLPROPERTIES ('write.delete.mode' = 'merge-on-read');
        INSERT INTO t VALUES (1, 1), (2, 1);
        ALTER TABLE t CREATE TAG whole;
        DELETE FROM t WHERE id = 1";
    warehouse.run(prepare).await;
    let plan = warehouse.session().load_table("t").await.unwrap().scan().plan().await.unwrap();
    let mut file = serde_json::to_value(plan.tasks[0].deletes()[0].file()).unwrap();
    file["partition"] = json!([Datum::Int(7)]);
    let file: DataFile = serde_json::from_value(file).unwrap();

    warehouse.run("CALL system.set_current_snapshot('t', ref => 'whole')").await;
    let mut transaction = Transaction::new(&warehouse.session().load_table("t").await.unwrap());
    let change = SnapshotChange::new(Operation::Delete).add_files([file]);
    transaction.add(change.deletes_rows_of([plan.tasks[0].file().clone()]));
    transaction.commit().await.unwrap();
    assert_eq!(warehouse.run("SELECT id FROM t").await, ["2"]);

    for call in [
        "rewrite_data_files('t', options => map('remove-dangling-deletes', 'true', 'delete-ratio-threshold', '1'))",
        "rewrite_position_delete_files('t')",
        "rewrite_position_delete_files('t', map('rewrite-all', 'true'))",
    ] {
        assert_eq!(
            warehouse.run(&format!("CALL system.{call}; SELECT id FROM t")).await,
            ["2"],
            "{call}"
        );
    }
}
