//! Random statements in every write mode, checked against a map.

use std::collections::BTreeMap;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use tests::Warehouse;

use super::{strays, write_modes};

/// A statement, and how many rows it changes. `rows` maps each id to its value.
fn step(random: &mut StdRng, rows: &mut BTreeMap<i64, Option<i64>>) -> (String, Option<usize>) {
    let (low, modulus) = (random.random_range(0..50), random.random_range(2..6));
    let high = low + random.random_range(1..25);
    let before = rows.len();
    match random.random_range(0..7) {
        0 => {
            rows.retain(|id, _| !(low..high).contains(id));
            (format!("DELETE FROM t WHERE id >= {low} AND id < {high}"), Some(before - rows.len()))
        }
        1 => {
            rows.retain(|_, value| value.is_none_or(|value| value % modulus != 0));
            (format!("DELETE FROM t WHERE value % {modulus} = 0"), Some(before - rows.len()))
        }
        2 => {
            let count = rows
                .range_mut(low..)
                .filter(|(id, _)| *id % modulus == 0)
                .map(|(_, value)| *value = value.map(|value| value + 7))
                .count();
            (
                format!("UPDATE t SET value = value + 7 WHERE id >= {low} AND id % {modulus} = 0"),
                Some(count),
            )
        }
        3 | 4 => {
            for id in low..high {
                match rows.get(&id) {
                    Some(None) => rows.remove(&id),
                    Some(Some(value)) => rows.insert(id, Some(value + id)),
                    None => rows.insert(id, (id % modulus != 0).then_some(id)),
                };
            }
            let merge = format!(
                "MERGE INTO t USING (SELECT value AS id FROM range({low}, {high})) AS s ON t.id = s.id
                 WHEN MATCHED AND value IS NULL THEN DELETE
                 WHEN MATCHED THEN UPDATE SET value = value + s.id
                 WHEN NOT MATCHED THEN INSERT VALUES (id, CASE WHEN id % {modulus} <> 0 THEN id END)"
            );
            (merge, Some((high - low) as usize))
        }
        5 => (
            "CALL system.rewrite_data_files('t', options => map('min-input-files', '2'))".into(),
            None,
        ),
        _ => (
            "CALL system.rewrite_position_delete_files('t', options => map('rewrite-all', 'true'))"
                .into(),
            None,
        ),
    }
}

async fn history(seed: u64, properties: String) {
    let warehouse = Warehouse::default();
    warehouse
        .run(&format!(
            "CREATE TABLE t (id BIGINT, value BIGINT) PARTITIONED BY (truncate(20, id)) TBLPROPERTIES ({properties});
             INSERT INTO t SELECT value, value FROM range(60)"
        ))
        .await;
    let mut rows: BTreeMap<_, _> = (0..60).map(|id| (id, Some(id))).collect();
    let mut random = StdRng::seed_from_u64(seed);
    for number in 0..8 {
        if number == 4 {
            warehouse.run("ALTER TABLE t ADD PARTITION FIELD bucket(2, value)").await;
        }
        let (statement, changed) = step(&mut random, &mut rows);
        let result = warehouse.run(&statement).await;
        assert!(
            changed.is_none_or(|changed| result == [changed.to_string()]),
            "{statement} gave {result:?} with {properties}"
        );
        let shown = |(id, value): (&i64, &Option<i64>)| {
            format!("{id}|{}", value.map_or("NULL".into(), |value| value.to_string()))
        };
        let expected: Vec<_> = rows.iter().map(shown).collect();
        assert_eq!(
            warehouse.run("SELECT * FROM t ORDER BY id").await,
            expected,
            "after {statement} with {properties}"
        );
    }
    assert_eq!(warehouse.run("CALL system.check_table('t')").await, [""; 0]);
    assert!(strays(&warehouse).await.is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn every_write_mode_gives_the_rows_of_the_model() {
    let histories =
        (1..).zip(write_modes()).map(|(seed, properties)| tokio::spawn(history(seed, properties)));
    futures::future::try_join_all(histories).await.unwrap();
}

#[tokio::test]
async fn rows_keep_their_ids_when_they_move_and_their_numbers_until_they_change() {
    for properties in write_modes().iter().filter(|properties| properties.contains("= '3'")) {
        let warehouse = Warehouse::default();
        let lineage = warehouse
            .run(&format!(
                "CREATE TABLE t (id INT, value INT) TBLPROPERTIES ({properties});
                 INSERT INTO t VALUES (0, 0), (1, 0), (2, 0), (3, 0);
                 DELETE FROM t WHERE id = 0;
                 UPDATE t SET value = 1 WHERE id = 1;
                 MERGE INTO t USING (VALUES (2), (4)) AS s(id) ON t.id = s.id
                 WHEN MATCHED THEN UPDATE SET value = 2 WHEN NOT MATCHED THEN INSERT VALUES (id, 0);
                 CALL system.rewrite_data_files('t', sort_order => 'id DESC', options => map('rewrite-all', 'true'));
                 SELECT id, least(_row_id, 4), _last_updated_sequence_number FROM t ORDER BY id"
            ))
            .await;
        assert_eq!(lineage, ["1|1|3", "2|2|4", "3|3|1", "4|4|4"], "{properties}");
    }
}
