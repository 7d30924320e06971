//! What `table_changes` and `table_appends` cost. The model test checks their rows.

use iceberg_datafusion::SessionOptions;
use tests::{Warehouse, cells};

#[tokio::test]
async fn only_the_files_of_the_change_are_opened() {
    let warehouse = Warehouse::default();
    let files = warehouse
        .run(
            "CREATE TABLE t (id INT, part INT) TBLPROPERTIES ('write.delete.mode' = 'merge-on-read');
            ALTER TABLE t ADD PARTITION FIELD part;
            INSERT INTO t VALUES (1, 1), (2, 1), (3, 2), (4, 2), (5, 3);
            INSERT INTO t VALUES (9, 1);
            ALTER TABLE t CREATE TAG start;
            INSERT INTO t VALUES (6, 4);
            DELETE FROM t WHERE id = 1;
            SELECT file_path FROM t.data_files f WHERE f.readable_metrics.id.lower_bound IN (5, 9)",
        )
        .await;
    warehouse.delete_by_key("t", "SELECT unnest([3, 5]) AS id, 2 AS part", &["id"]).await;
    assert_eq!(files.len(), 2);
    files.iter().for_each(|file| std::fs::remove_file(file.trim_start_matches("file://")).unwrap());

    assert_eq!(warehouse.run("SELECT id FROM table_appends('t', 'start')").await, ["6"]);
    let changes = warehouse
        .run("SELECT _change_type, id FROM table_changes('t', 'start') ORDER BY _change_ordinal")
        .await;
    assert_eq!(changes, ["INSERT|6", "DELETE|1", "DELETE|3"]);
}

#[tokio::test]
async fn a_change_larger_than_the_memory_limit_takes_several_passes() {
    let warehouse = Warehouse::default();
    let prepare = "CREATE TABLE t (id BIGINT NOT NULL, v BIGINT);
        ALTER TABLE t SET IDENTIFIER FIELDS id;
        INSERT INTO t SELECT value, 0 FROM range(12000);
        ALTER TABLE t CREATE TAG start;
        UPDATE t SET v = 1 WHERE id % 3 > 0";
    warehouse.run(prepare).await;
    let query = "SELECT _change_type, id, v FROM table_changes('t', 'start')";

    let limited = warehouse.second_session(SessionOptions::default().with_memory_limit(512 << 10));
    let mut changes: Vec<_> =
        cells(&limited, query).await.unwrap().iter().map(|row| row.join("|")).collect();
    let updated = (0..12000).filter(|id| id % 3 > 0);
    let mut expected: Vec<_> = updated
        .flat_map(|id| [format!("UPDATE_BEFORE|{id}|0"), format!("UPDATE_AFTER|{id}|1")])
        .collect();
    changes.sort();
    expected.sort();
    assert!(changes == expected);

    let starved = warehouse.second_session(SessionOptions::default().with_memory_limit(100));
    assert!(cells(&starved, query).await.unwrap_err().to_string().contains("memory limit"));
}

#[tokio::test]
async fn a_filter_leaves_out_files_and_commits() {
    let warehouse = Warehouse::default();
    let prepare = "CREATE TABLE t (id INT, part INT) PARTITIONED BY (part);
        INSERT INTO t VALUES (0, 0);
        ALTER TABLE t CREATE TAG start;
        INSERT INTO t VALUES (1, 1), (2, 2), (3, 2);
        DELETE FROM t WHERE id = 2;
        INSERT INTO t VALUES (4, 1);
        SELECT file_path FROM t.data_files WHERE partition.part = 1";
    for file in warehouse.run(prepare).await {
        std::fs::remove_file(file.trim_start_matches("file://")).unwrap();
    }
    let changes = "SELECT _change_type, id FROM table_changes('t', 'start')";
    for (filter, expected) in [
        ("part = 2", &["DELETE|2", "INSERT|2", "INSERT|3"][..]),
        ("id = 3", &["INSERT|3"]),
        ("_change_ordinal = 1", &["DELETE|2"]),
    ] {
        assert_eq!(
            warehouse.run(&format!("{changes} WHERE {filter} ORDER BY 1, 2")).await,
            expected
        );
    }
}

#[tokio::test]
async fn only_the_columns_that_are_asked_for_are_decoded() {
    let warehouse = Warehouse::default();
    let prepare = "CREATE TABLE t (id INT, wide STRING) TBLPROPERTIES ('write.parquet.compression-codec' = 'uncompressed');
        INSERT INTO t (id) VALUES (-1);
        ALTER TABLE t CREATE TAG start;
        INSERT INTO t SELECT value, repeat('w', 100) || value FROM range(10);
        SELECT file_path FROM t.data_files WHERE record_count = 10";
    for file in warehouse.run(prepare).await {
        // Text that is no UTF-8 fails whoever decodes it.
        let (path, wide) = (file.trim_start_matches("file://"), [b'w'; 100]);
        let mut bytes = std::fs::read(path).unwrap();
        let at = bytes.windows(wide.len()).position(|window| window == wide).unwrap();
        bytes[at] = 0xff;
        std::fs::write(path, bytes).unwrap();
    }
    assert_eq!(warehouse.run("SELECT sum(id) FROM table_changes('t', 'start')").await, ["45"]);
    warehouse.error("SELECT max(wide) FROM table_changes('t', 'start')").await;
}
