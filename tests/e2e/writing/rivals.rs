//! A second writer commits after a statement has read the table, and before that statement commits.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use iceberg_core::spec::Operation;
use iceberg_core::transaction::{SnapshotChange, Transaction};
use iceberg_core::write::DataWriter;
use iceberg_datafusion::datafusion::catalog::streaming::StreamingTable;
use iceberg_datafusion::datafusion::physical_plan::test::TestPartitionStream;
use iceberg_datafusion::{IcebergSession, SessionOptions, SqlError};
use tests::{Call, Warehouse, Watcher, cells};

use super::{strays, watched_session, write_modes};

/// Runs its next statement, last first, each time that a file with `cue` in its path is about to be written.
struct Rival {
    cue: &'static str,
    session: IcebergSession,
    statements: Mutex<Vec<String>>,
}

impl std::fmt::Debug for Rival {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Rival")
    }
}

#[async_trait]
impl Watcher for Rival {
    async fn before(&self, call: &Call) -> object_store::Result<()> {
        if call.method == "PUT" && call.path.contains(self.cue) {
            let next = self.statements.lock().unwrap().pop();
            if let Some(statement) = next {
                act(&self.session, &statement).await;
            }
        }
        Ok(())
    }
}

/// Runs a statement, or `UNKEY id`, which commits an equality delete as a streaming engine would.
async fn act(session: &IcebergSession, statement: &str) {
    let Some(id) = statement.strip_prefix("UNKEY ") else {
        return drop(cells(session, statement).await.unwrap());
    };
    let table = session.load_table("t").await.unwrap();
    let mut writer = DataWriter::new(&table).unwrap();
    writer
        .write(
            &session.query(&format!("SELECT {id} AS id")).await.unwrap().collect().await.unwrap()
                [0],
        )
        .await
        .unwrap();
    let mut file = serde_json::to_value(&writer.finish().await.unwrap()[0]).unwrap();
    (file["content"], file["equality_ids"]) = ("EqualityDeletes".into(), vec![1].into());
    let mut transaction = Transaction::new(&table);
    transaction.add(
        SnapshotChange::new(Operation::Delete).add_files([serde_json::from_value(file).unwrap()]),
    );
    transaction.commit().await.unwrap();
}

pub struct Race {
    pub warehouse: Warehouse,
    pub session: IcebergSession,
    rival: Arc<Rival>,
}

impl Race {
    /// A table `t` of two files, with the rows 1|10 and 2|20, and 3|30 and 4|40.
    pub async fn new(properties: &str) -> Self {
        Self::at("/snap-", properties).await
    }

    /// The same, with a rival that acts at another file than the manifest list.
    pub async fn at(cue: &'static str, properties: &str) -> Self {
        let warehouse = Warehouse::default();
        let script = format!(
            "CREATE TABLE t (id INT, n INT) TBLPROPERTIES ({properties});
             INSERT INTO t VALUES (1, 10), (2, 20); INSERT INTO t VALUES (3, 30), (4, 40)"
        );
        warehouse.run(&script).await;
        let rival = Arc::new(Rival {
            cue,
            session: warehouse.second_session(SessionOptions::default()),
            statements: Mutex::default(),
        });
        Self { session: watched_session(&warehouse, rival.clone()), warehouse, rival }
    }

    pub async fn run(&self, statement: &str, rival: &str) -> Result<String, SqlError> {
        self.rival.statements.lock().unwrap().push(rival.to_owned());
        let outcome = cells(&self.session, statement).await;
        assert!(strays(&self.warehouse).await.is_empty(), "{statement}");
        assert!(self.rival.statements.lock().unwrap().is_empty(), "no race: {outcome:?}");
        outcome.map(|rows| rows.concat().into_iter().next().unwrap_or_default())
    }

    pub async fn rows(&self) -> String {
        self.warehouse.run("SELECT * FROM t ORDER BY id, n").await.join(" ")
    }
}

/// Copy-on-write, delete files and deletion vectors.
pub fn main_write_modes() -> [String; 3] {
    [1, 2, 5].map(|index| write_modes().swap_remove(index))
}

pub const COMPACT: &str =
    "CALL system.rewrite_data_files('t', options => map('rewrite-all', 'true'))";
const ADD_ONE: &str = "MERGE INTO t USING (VALUES (1), (5)) AS s(id) ON t.id = s.id
    WHEN MATCHED THEN UPDATE SET n = n + 1 WHEN NOT MATCHED THEN INSERT VALUES (id, 1)";

#[tokio::test(flavor = "multi_thread")]
async fn a_merge_that_loses_to_a_merge_runs_again_on_its_result() {
    for properties in main_write_modes() {
        let race = Race::new(&properties).await;
        assert_eq!(race.run(ADD_ONE, ADD_ONE).await.unwrap(), "2");
        assert_eq!(race.rows().await, "1|12 2|20 3|30 4|40 5|2", "{properties}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn compaction_and_delete_bring_no_row_back_in_either_order() {
    for properties in main_write_modes() {
        let race = Race::new(&properties).await;
        let refusal = race.run(COMPACT, "DELETE FROM t WHERE id = 1").await.unwrap_err();
        assert!(refusal.to_string().contains("commit conflict: a concurrent"), "{refusal}");
        assert_eq!(race.run("DELETE FROM t WHERE id = 3", COMPACT).await.unwrap(), "1");
        race.run(COMPACT, "INSERT INTO t VALUES (5, 50)").await.unwrap();
        assert_eq!(race.rows().await, "2|20 4|40 5|50", "{properties}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn rewriting_deletes_loses_none_in_either_order() {
    const REWRITE: &str =
        "CALL system.rewrite_position_delete_files('t', options => map('rewrite-all', 'true'))";
    for properties in write_modes().iter().filter(|properties| properties.contains("on-read")) {
        let race = Race::new(properties).await;
        race.warehouse
            .run("INSERT OVERWRITE t SELECT value, 0 FROM range(4); DELETE FROM t WHERE id = 0")
            .await;
        race.run(REWRITE, "DELETE FROM t WHERE id = 1").await.unwrap_err();
        race.run("DELETE FROM t WHERE id = 2", REWRITE).await.unwrap();
        assert_eq!(race.rows().await, "3|0", "{properties}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn only_serializable_statements_see_rows_that_arrive_meanwhile() {
    for (level, rows) in [("serializable", "1|0 1|0"), ("snapshot", "1|0 1|11")] {
        let race = Race::new(&format!("'write.update.isolation-level' = '{level}'")).await;
        race.run("UPDATE t SET n = 0 WHERE id = 1", "INSERT INTO t VALUES (1, 11)").await.unwrap();
        assert_eq!(race.rows().await, format!("{rows} 2|20 3|30 4|40"));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_statement_that_reads_its_own_table_misses_no_row() {
    let race = Race::new("'format-version' = '2'").await;
    race.run(
        "UPDATE t SET n = (SELECT max(id) FROM t) WHERE id = 1",
        "INSERT INTO t VALUES (5, 50)",
    )
    .await
    .unwrap();
    race.run("INSERT OVERWRITE t SELECT id, n + 1 FROM t", "INSERT INTO t VALUES (6, 60)")
        .await
        .unwrap();
    race.run("INSERT OVERWRITE t SELECT * FROM t", "DELETE FROM t WHERE id = 2").await.unwrap();
    assert_eq!(race.rows().await, "1|6 3|31 4|41 5|51 6|61");
}

#[tokio::test(flavor = "multi_thread")]
async fn input_that_may_not_come_again_is_not_read_again() {
    let race = Race::new("'format-version' = '2'").await;
    let rows = race.session.query("SELECT 1 AS id").await.unwrap().collect().await.unwrap();
    let stream = StreamingTable::try_new(
        rows[0].schema(),
        vec![Arc::new(TestPartitionStream::new_with_batches(rows))],
    );
    race.session.context().register_table("feed", Arc::new(stream.unwrap())).unwrap();

    let merge = "MERGE INTO t USING feed ON t.id = feed.id WHEN MATCHED THEN UPDATE SET n = 0";
    let refusal = race.run(merge, "INSERT INTO t VALUES (1, 11)").await.unwrap_err().to_string();
    assert!(
        refusal.contains("a concurrent append") && refusal.contains("may hold matching rows"),
        "{refusal}"
    );
    // Rows with other keys are no conflict.
    assert_eq!(race.run(merge, "INSERT INTO t VALUES (9, 90)").await.unwrap(), "2");
}

#[tokio::test(flavor = "multi_thread")]
async fn equality_deletes_hold_through_rewrites_and_go_once_they_match_no_file() {
    let race = Race::new("'format-version' = '2'").await;
    act(race.warehouse.session(), "UNKEY 1").await;
    assert_eq!(race.warehouse.run("UPDATE t SET n = 0 WHERE id < 3").await, ["1"]);
    race.run(COMPACT, "UNKEY 3").await.unwrap();
    assert_eq!(race.rows().await, "2|0 4|40");
    assert_eq!(race.warehouse.run("SELECT count(*) FROM t.delete_files").await, ["1"]);
    assert_eq!(race.run("UPDATE t SET n = 1", "UNKEY 4").await.unwrap(), "1");
    race.warehouse.run(COMPACT).await;
    assert_eq!(race.rows().await, "2|1");
    assert_eq!(race.warehouse.run("SELECT count(*) FROM t.delete_files").await, ["0"]);
}
