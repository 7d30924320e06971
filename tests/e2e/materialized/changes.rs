//! What happens to the sources `a` and `b`, and to the views, between refreshes.

use itertools::Itertools;

use super::{History, VIEWS};
use crate::writing::write_modes;

const COLUMNS: &str = "k, g, x, d, f";
const PARTITIONING: [&str; 4] = ["", "", "PARTITIONED BY (g)", "PARTITIONED BY (bucket(2, k))"];
const EXPIRE: &str = "older_than => TIMESTAMP '2200-01-01'";
const ALL_FILES: &str = "options => map('rewrite-all', 'true')";

impl History {
    pub(super) async fn create_sources(&mut self) {
        for table in ["a", "b"] {
            let (partitioning, properties) =
                (self.dice.pick(PARTITIONING), self.dice.pick(write_modes()));
            let columns = "k BIGINT, g STRING, x INT, d DECIMAL(9, 2), f DOUBLE";
            self.run(&format!(
                "CREATE TABLE {table} ({columns}) {partitioning} TBLPROPERTIES ({properties})"
            ))
            .await;
            if !self.dice.one_in(8) {
                let rows = self.rows(12);
                self.run(&format!("INSERT INTO {table} {rows}")).await;
            }
        }
    }

    pub(super) fn view_layout(&mut self) -> String {
        let properties = self.dice.pick(write_modes());
        if self.dice.one_in(3) { String::new() } else { format!("TBLPROPERTIES ({properties})") }
    }

    /// Few values, so that rows meet and repeat. Sums of the floats are exact, and cannot be undone after an infinity.
    fn rows(&mut self, most: usize) -> String {
        let dice = &mut self.dice;
        let rows = (0..=dice.below(most)).map(|_| {
            let values = [
                dice.pick(["1", "2", "3", "4", "5", "6", "7", "NULL"]),
                dice.pick(["'p'", "'q'", "'P'", "''", "NULL"]),
                dice.pick(["-1", "1", "1", "2", "3", "5", "NULL"]),
                dice.pick(["0", "1.25", "-1.25", "7.01", "NULL"]),
                dice.pick(["'0.25'", "'0.25'", "'1.5'", "'-3'", "'-3'", "'8'", "'inf'", "NULL"]),
            ];
            let types = ["BIGINT", "STRING", "INT", "DECIMAL(9, 2)", "DOUBLE"];
            format!(
                "({})",
                values
                    .iter()
                    .zip(types)
                    .map(|(value, ty)| format!("CAST({value} AS {ty})"))
                    .join(", ")
            )
        });
        format!("SELECT * FROM (VALUES {}) AS new({COLUMNS})", Vec::from_iter(rows).join(", "))
    }

    pub(super) async fn change_rows(&mut self) {
        let (table, rows, key) = (self.dice.pick(["a", "b"]), self.rows(4), 1 + self.dice.below(7));
        let by_key = format!("k = {key}");
        let condition = self.dice.pick([
            &by_key,
            &by_key,
            "g = 'p'",
            "g IS NULL",
            "x > 2",
            "f > 1",
            "k IS NULL",
        ]);
        let assignment = self.dice.pick([
            "x = x + 1",
            "g = 'q'",
            "k = 8 - k",
            "x = NULL, d = NULL",
            "f = 2",
            "x = x",
        ]);
        let statement = match self.dice.below(20) {
            0..8 => format!("INSERT INTO {table} ({COLUMNS}) {rows}"),
            8..11 => format!("DELETE FROM {table} WHERE {condition}"),
            11..15 => format!("UPDATE {table} SET {assignment} WHERE {condition}"),
            15..18 => format!(
                "MERGE INTO {table} t USING (SELECT DISTINCT ON (k) * FROM ({rows}) ORDER BY {COLUMNS}) s ON t.k = s.k
                 WHEN MATCHED AND s.x > 2 THEN DELETE WHEN MATCHED THEN UPDATE SET x = s.x, g = s.g
                 WHEN NOT MATCHED THEN INSERT ({COLUMNS}) VALUES (s.k, s.g, s.x, s.d, s.f)"
            ),
            18 => format!("INSERT INTO {table} SELECT * FROM {table} WHERE {by_key}"),
            _ => format!("INSERT OVERWRITE {table} SELECT * FROM {table} WHERE k > {key}"),
        };
        self.run(&statement).await;
    }

    pub(super) async fn change(&mut self) {
        let (source, view) = (self.dice.pick(["a", "b"]), format!("v{}", self.dice.below(VIEWS)));
        let any = self.dice.pick([source, &view]);
        let table = self.warehouse.session().load_table(source).await.unwrap();
        let has_deletes =
            self.warehouse.run(&format!("SHOW TBLPROPERTIES {source} ('format-version')")).await
                != ["format-version|1"];
        let extra = format!("extra{}", self.script.len());
        let statement = match self.dice.below(30) {
            0..3 => format!("CALL system.rewrite_data_files('{any}', {ALL_FILES})"),
            3 if has_deletes => {
                format!("CALL system.rewrite_position_delete_files('{source}', {ALL_FILES})")
            }
            4 => format!("CALL system.rewrite_manifests('{any}')"),
            5 | 6 => format!("CALL system.expire_snapshots('{any}', {EXPIRE})"),
            7 => "CALL system.maintain()".to_owned(),
            8 => format!("ALTER TABLE {source} ADD COLUMN {extra} INT FIRST"),
            9 => format!(
                "ALTER TABLE {source} ADD PARTITION FIELD truncate({}, x) AS {extra}",
                self.script.len()
            ),
            10 => format!(
                "ALTER TABLE {any} SET TBLPROPERTIES ('format-version' = '3', 'write.merge.mode' = 'merge-on-read')"
            ),
            11..14 if has_deletes => {
                let rows = format!("SELECT * FROM {source} WHERE k = {}", 1 + self.dice.below(7));
                let keys = self.dice.pick([&["k"][..], &["k", "x"], &["g"]]);
                self.script.push(format!("-- equality deletes on {keys:?}: {rows}"));
                return self.warehouse.delete_by_key(source, &rows, keys).await;
            }
            14 | 15 => {
                let ids = Vec::from_iter(table.metadata().snapshots().iter().map(|it| it.id()));
                return self.disturb(source, &view, &ids).await;
            }
            _ => return self.change_rows().await,
        };
        self.run(&statement).await;
    }

    /// A change that a refresh need not follow.
    async fn disturb(&mut self, source: &str, view: &str, snapshots: &[i64]) {
        let current = self.warehouse.run(&format!("SELECT snapshot_id FROM {source}.refs")).await;
        let past = snapshots.iter().filter(|id| !current.contains(&id.to_string()));
        let statement = match (self.dice.below(8), self.dice.any(past)) {
            (0..3, Some(id)) => format!("CALL system.set_current_snapshot('{source}', {id})"),
            (3, Some(id)) => {
                format!("CALL system.expire_snapshots('{source}', snapshot_ids => [{id}])")
            }
            (4, _) => format!("ALTER TABLE {source} ALTER COLUMN x TYPE BIGINT"),
            (5, _) => format!(
                "CREATE OR REPLACE TABLE {source} AS SELECT {COLUMNS} FROM {source} WHERE k > 1"
            ),
            (6, _) => {
                self.disturbed.insert(view.to_owned());
                let listing =
                    format!("SELECT snapshot_id FROM {view}.snapshots ORDER BY committed_at");
                // A view that has never had a row has no snapshot.
                let Some(oldest) = self.warehouse.run(&listing).await.into_iter().next() else {
                    return;
                };
                format!("CALL system.set_current_snapshot('{view}', {oldest})")
            }
            _ => format!(
                "ALTER TABLE {source} RENAME COLUMN d TO old{}; ALTER TABLE {source} ADD COLUMN d DECIMAL(9, 2)",
                self.script.len()
            ),
        };
        self.disturbed.insert(source.to_owned());
        self.run(&statement).await;
    }
}
