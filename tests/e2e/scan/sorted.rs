//! Sorts that a table's sort order makes needless.

use iceberg_datafusion::SessionOptions;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use super::*;

async fn table_ordered_by(order: &str) -> Warehouse {
    let warehouse = Warehouse::default();
    warehouse
        .run(&format!(
            "SET datafusion.execution.target_partitions = 2; SET datafusion.execution.batch_size = 4;
            CREATE TABLE t (a INT, b STRING, x DOUBLE) TBLPROPERTIES ('write.delete.mode' = 'merge-on-read');
            ALTER TABLE t WRITE ORDERED BY {order}"
        ))
        .await;
    warehouse
}

async fn sorts(warehouse: &Warehouse, query: &str) -> bool {
    warehouse.run(&format!("EXPLAIN {query}")).await.concat().contains("SortExec")
}

#[tokio::test]
async fn sorted_files_are_merged_and_not_sorted() {
    let warehouse = table_ordered_by("a, b").await;
    warehouse
        .run(
            "INSERT INTO t VALUES (8, 'h', 0), (7, 'g', 0); INSERT INTO t VALUES (2, 'b', 0), (1, 'a', 0);
            INSERT INTO t VALUES (9, 'i', 0), (2, 'a', 0), (5, 'e', 0); DELETE FROM t WHERE a = 5",
        )
        .await;
    let query = "SELECT b, a AS n FROM t WHERE b <> 'h' ORDER BY n, b";
    assert!(!sorts(&warehouse, query).await);
    assert_eq!(warehouse.run(query).await, ["a|1", "a|2", "b|2", "g|7", "i|9"]);
    for other in ["a DESC", "b", "a, x", "a LIMIT 1"] {
        assert!(sorts(&warehouse, &format!("SELECT * FROM t ORDER BY {other}")).await, "{other}");
    }
    warehouse.run("ALTER TABLE t WRITE ORDERED BY b").await;
    assert!(sorts(&warehouse, "SELECT * FROM t ORDER BY b").await, "the files have an older order");
}

#[tokio::test]
async fn random_files_come_out_as_a_sort_gives_them() {
    let (mut random, mut left_out) = (StdRng::seed_from_u64(1), 0);
    for order in ["a, b", "a DESC, b", "b NULLS LAST, a DESC", "a, x"] {
        let warehouse = table_ordered_by(order).await;
        for _ in 0..5 {
            let low = random.random_range(0..6) * 2;
            let row = |_| {
                let a = low + random.random_range(0..3);
                let x =
                    ["0.0", "-0.0", "1.0", "CAST('NaN' AS DOUBLE)"].choose(&mut random).unwrap();
                match random.random_range(0..30) {
                    0 => format!("(NULL, NULL, {x})"),
                    n => format!("({a}, '{:02}', {x})", low + n % 3),
                }
            };
            let rows: Vec<_> = (0..6).map(row).collect();
            let (rows, partitions) =
                (rows.join(", "), "SET datafusion.execution.target_partitions");
            warehouse
                .run(&format!("{partitions} = 1; INSERT INTO t VALUES {rows}; {partitions} = 3"))
                .await;
            // The two zeros are equal, so either may come first.
            let columns =
                order.replace(" DESC", "").replace(" NULLS LAST", "").replace('x', "x + 0");
            let query = format!("SELECT {columns} FROM t ORDER BY {order}");
            let setting = "SET datafusion.optimizer.enable_sort_pushdown";
            let expected = warehouse.run(&format!("{setting} = false; {query}")).await;
            assert_eq!(warehouse.run(&format!("{setting} = true; {query}")).await, expected);
            left_out += usize::from(!sorts(&warehouse, &query).await);
        }
    }
    assert!(left_out >= 5, "only {left_out} queries ran without a sort");
}

#[tokio::test]
async fn a_file_that_is_not_in_its_order_is_an_error() {
    let warehouse = table_ordered_by("a").await;
    warehouse.run("INSERT INTO t VALUES (1, 'a', 0), (2, 'b', 0)").await;
    let latest = "SELECT max(file) FROM t.metadata_log_entries";
    let path = warehouse.run(latest).await.concat().replace("file://", "");
    let metadata = std::fs::read_to_string(&path).unwrap();
    std::fs::write(&path, metadata.replace("\"asc\"", "\"desc\"")).unwrap();

    let session = warehouse.second_session(SessionOptions::default());
    let error = tests::cells(&session, "SELECT a FROM t ORDER BY a DESC").await.unwrap_err();
    assert!(error.to_string().contains("is not sorted"), "{error}");
}
