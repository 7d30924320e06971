//! `table_changes` and `table_appends` against the snapshots that they describe.

use std::collections::BTreeMap;
use std::sync::Arc;

use iceberg_core::arrow::array::{Int32Array, RecordBatch};
use iceberg_core::arrow::datatypes::Schema;
use iceberg_core::columnar::{Layout, field_to_arrow};
use iceberg_core::manifest::DataFile;
use iceberg_core::spec::{Datum, Operation};
use iceberg_core::transaction::{SnapshotChange, Transaction};
use iceberg_datafusion::SessionOptions;
use parquet::arrow::ArrowWriter;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use serde_json::json;
use tests::{Warehouse, cells};

/// Commits a delete of ids from `t`, as a streaming engine would: in a partition of spec 1, or everywhere.
async fn delete_by_key(warehouse: &Warehouse, ids: Vec<Option<i32>>, partition: Option<i32>) {
    let table = warehouse.session().load_table("t").await.unwrap();
    let key = field_to_arrow(&table.metadata().schema().fields()[0], Layout::FieldIds)
        .with_nullable(true);
    let batch = RecordBatch::try_new(
        Arc::new(Schema::new(vec![key])),
        vec![Arc::new(Int32Array::from(ids))],
    )
    .unwrap();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    let bytes = writer.into_inner().unwrap();

    let mut file = serde_json::to_value(DataFile::default()).unwrap();
    let entry = json!({
        "content": "EqualityDeletes",
        "path": format!("{}/data/keys-{}.parquet", table.metadata().location(), table.metadata().last_sequence_number()),
        "spec_id": i32::from(partition.is_some()),
        "partition": Vec::from_iter(partition.map(Datum::Int)),
        "record_count": batch.num_rows(),
        "file_size_in_bytes": bytes.len(),
        "equality_ids": [1],
    });
    file.as_object_mut().unwrap().extend(entry.as_object().unwrap().clone());
    let file: DataFile = serde_json::from_value(file).unwrap();
    table.storage().put(file.path(), bytes.into()).await.unwrap();
    let mut transaction = Transaction::new(&table);
    transaction.add(SnapshotChange::new(Operation::Delete).add_files([file]));
    transaction.commit().await.unwrap();
}

async fn random_commit(warehouse: &Warehouse, random: &mut StdRng) {
    let (id, part, text) =
        (random.random_range(0..8), random.random_range(0..3), random.random_range(0..2));
    let mode = ["copy-on-write", "merge-on-read", "merge-on-read"].choose(random).unwrap();
    // Few distinct values, so that equal rows and equal keys are common.
    let row = |_| {
        let id = ["NULL", "0", "1", "2", "3", "4", "5", "6", "7"].choose(random).unwrap();
        format!("({id}, {}, 'v{}')", random.random_range(0..3), random.random_range(0..2))
    };
    let rows = (0..6).map(row).collect::<Vec<_>>().join(", ");
    let statement = match random.random_range(0..14) {
        0..3 => format!("INSERT INTO t VALUES {rows}"),
        3 | 4 => format!("DELETE FROM t WHERE id % 4 = {}", id % 4),
        5 => format!("DELETE FROM t WHERE part = {part}"),
        6 => format!("UPDATE t SET v = 'v{text}' WHERE id >= {id}"),
        7 => format!("UPDATE t SET part = {part} WHERE id % 2 = {text}"),
        8 => format!(
            "MERGE INTO t USING (VALUES ({id}), ({})) s(id) ON t.id = s.id WHEN MATCHED AND t.part = {part} THEN DELETE
             WHEN MATCHED THEN UPDATE SET v = 'v{text}' WHEN NOT MATCHED THEN INSERT VALUES (s.id, {part}, NULL)",
            id + 1
        ),
        9 => format!("INSERT OVERWRITE t SELECT * FROM t WHERE id <> {id} UNION ALL SELECT {id}, {part}, 'new'"),
        10 => return delete_by_key(warehouse, vec![Some(id), Some(id + 2).filter(|_| text == 0)], None).await,
        11 => return delete_by_key(warehouse, vec![Some(id), Some(id + 1), Some(id + 2)], Some(part)).await,
        12 => format!("CALL system.rewrite_data_files(table => 't', options => map('rewrite-all', 'true'), where => 'part = {part}')"),
        _ => "CALL system.rewrite_manifests('t')".into(),
    };
    let modes = ["delete", "update", "merge"]
        .map(|verb| format!("'write.{verb}.mode' = '{mode}'"))
        .join(", ");
    warehouse.run(&format!("ALTER TABLE t SET TBLPROPERTIES ({modes}); {statement}")).await;
}

/// How many times each row occurs.
type Bag = BTreeMap<String, i64>;

async fn state(warehouse: &Warehouse) -> (String, Bag) {
    let mut bag = Bag::new();
    for row in warehouse.run("SELECT id, part, v FROM t").await {
        *bag.entry(row).or_default() += 1;
    }
    (warehouse.run("SELECT snapshot_id FROM t.refs").await.remove(0), bag)
}

/// Set `ICESQL_HISTORIES` to try more than one history.
#[tokio::test]
async fn replaying_changes_onto_any_snapshot_gives_each_later_one() {
    let histories = std::env::var("ICESQL_HISTORIES").map_or(1, |count| count.parse().unwrap());
    for seed in 1..=histories {
        let (warehouse, mut random) = (Warehouse::default(), StdRng::seed_from_u64(seed));
        let create = "CREATE TABLE t (id INT, part INT, v STRING) TBLPROPERTIES ('commit.manifest.min-count-to-merge' = '4');
            INSERT INTO t VALUES (1, 0, 'v0'), (1, 0, 'v0'), (2, 1, 'v1'), (NULL, 2, NULL), (4, 2, 'v0'), (7, 1, 'v0');
            ALTER TABLE t ADD PARTITION FIELD part";
        warehouse.run(create).await;
        let mut states = vec![state(&warehouse).await];
        for step in 0..14 {
            if seed % 2 == 1 && step == 5 {
                warehouse.run("ALTER TABLE t SET TBLPROPERTIES ('format-version' = '3')").await;
            }
            random_commit(&warehouse, &mut random).await;
            states.push(state(&warehouse).await);
        }
        states.dedup();

        for (start, (from, bag)) in states.iter().enumerate() {
            let query = format!(
                "SELECT _commit_snapshot_id, _change_type, id, part, v FROM table_changes('t', {from}) ORDER BY _change_ordinal"
            );
            let mut changes =
                cells(warehouse.session(), &query).await.unwrap().into_iter().peekable();
            let mut replayed = bag.clone();
            for (snapshot, expected) in &states[start + 1..] {
                let mut directions = Bag::new();
                while let Some(change) = changes.next_if(|change| change[0] == *snapshot) {
                    let (row, sign) =
                        (change[2..].join("|"), if change[1] == "INSERT" { 1 } else { -1 });
                    assert_ne!(
                        directions.insert(row.clone(), sign),
                        Some(-sign),
                        "seed {seed}: {row} was carried over"
                    );
                    *replayed.entry(row).or_default() += sign;
                }
                replayed.retain(|_, count| *count != 0);
                assert_eq!(&replayed, expected, "seed {seed}, from {from} to {snapshot}");
            }
            assert_eq!(changes.next(), None, "seed {seed}");
        }
    }
}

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
    delete_by_key(&warehouse, vec![Some(3), Some(5)], Some(2)).await;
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
