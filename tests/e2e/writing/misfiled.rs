//! Delete files that another writer put in the wrong partition.

use iceberg_core::manifest::DataFile;
use iceberg_core::spec::{Datum, Operation};
use iceberg_core::transaction::{SnapshotChange, Transaction};
use serde_json::json;
use tests::Warehouse;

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
