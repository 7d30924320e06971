//! An endless script whose effect is known after every statement, to be cut short.

use std::collections::BTreeMap;

use crate::sandbox::{Run, Sandbox};

/// Each catalog with each way to store a change.
pub fn setups() -> Vec<(&'static str, String)> {
    let modes = [(2, "copy-on-write"), (2, "merge-on-read"), (3, "merge-on-read")];
    let properties = modes.map(|(version, mode)| {
        let modes =
            ["delete", "update", "merge"].map(|verb| format!("'write.{verb}.mode' = '{mode}'"));
        format!("'format-version' = '{version}', {}", modes.join(", "))
    });
    properties.iter().flat_map(|own| ["", "hadoop:"].map(|scheme| (scheme, own.clone()))).collect()
}

const TRIM: &str = "'write.metadata.delete-after-commit.enabled' = 'true', 'write.metadata.previous-versions-max' = '3'";
const TOTALS: &str = "SELECT id % 2 AS odd, count(*) AS ids, sum(n) AS n FROM t GROUP BY 1";
const REFRESH: &str = "REFRESH MATERIALIZED VIEW totals";
const ACKNOWLEDGED: &str = "acknowledged";

pub struct Ledger {
    pub sandbox: Sandbox,
    catalog: String,
    /// The number of statements that have taken effect, and the rows after them.
    step: i64,
    rows: BTreeMap<i64, i64>,
}

impl Ledger {
    pub fn new(sandbox: Sandbox, (scheme, properties): &(&str, String)) -> Self {
        let catalog = format!("c={scheme}{}", sandbox.path("warehouse").display());
        let ledger = Self { sandbox, catalog, step: 0, rows: BTreeMap::new() };
        let create = format!(
            "CREATE TABLE t (id BIGINT, n BIGINT) PARTITIONED BY (bucket(2, id)) TBLPROPERTIES ({properties}, {TRIM});
             CREATE MATERIALIZED VIEW totals TBLPROPERTIES ({properties}, {TRIM}) AS {TOTALS}"
        );
        ledger.run(&create).ok();
        ledger
    }

    pub fn arguments<'a>(&'a self, script: &'a str) -> [&'a str; 6] {
        ["--catalog", &self.catalog, "--format", "jsonl", "-c", script]
    }

    pub fn run(&self, script: &str) -> Run {
        self.sandbox.run(&self.arguments(script))
    }

    /// The next statements. Each is followed by a line of output that says it has returned.
    pub fn script(&self, statements: i64) -> String {
        let mut rows = self.rows.clone();
        (self.step..self.step + statements)
            .map(|step| format!("{}; SELECT 1 AS {ACKNOWLEDGED};", statement(step, &mut rows)))
            .collect()
    }

    pub fn is_acknowledgement(line: &str) -> bool {
        line.contains(ACKNOWLEDGED)
    }

    /// Checks that the table has these statements' changes, and all or none of the next one's if that `may_land`.
    pub fn check(&mut self, acknowledged: usize, may_land: bool) {
        for _ in 0..acknowledged {
            statement(self.step, &mut self.rows);
            self.step += 1;
        }
        let found = self.run("CALL system.check_table('t'); SELECT * FROM t ORDER BY id").ok();
        let printed = |rows: &BTreeMap<i64, i64>| -> String {
            rows.iter().map(|(id, n)| format!("{{\"id\":{id},\"n\":{n}}}\n")).collect()
        };
        if may_land && found != printed(&self.rows) {
            statement(self.step, &mut self.rows);
            self.step += 1;
        }
        assert_eq!(found, printed(&self.rows), "{} after {} statements", self.catalog, self.step);
    }

    /// Checks that the next refresh neither misses a change nor repeats one, and need not start again.
    pub fn check_view(&self) {
        let report = self.run(REFRESH).ok();
        assert!(!report.contains("full"), "{report}");
        let found = self.run("CALL system.check_table('totals'); FROM totals ORDER BY 1").ok();
        assert_eq!(found, self.run(&format!("{TOTALS} ORDER BY 1")).ok());
    }
}

/// A statement, whose change is also made to `rows`.
fn statement(step: i64, rows: &mut BTreeMap<i64, i64>) -> String {
    match step % 9 {
        0 => {
            rows.extend((step..step + 4).map(|id| (id, 0)));
            format!("INSERT INTO t SELECT value, 0 FROM range({step}, {})", step + 4)
        }
        1 => {
            rows.values_mut().for_each(|n| *n += 1);
            "UPDATE t SET n = n + 1".into()
        }
        2 | 8 => REFRESH.into(),
        3 => {
            for id in step..step + 4 {
                *rows.entry(id).or_default() += 10;
            }
            format!(
                "MERGE INTO t USING range({step}, {}) s ON id = value \
                 WHEN MATCHED THEN UPDATE SET n = n + 10 WHEN NOT MATCHED THEN INSERT VALUES (value, 10)",
                step + 4
            )
        }
        4 => {
            rows.retain(|id, _| *id > step - 10 && *id != step);
            format!("DELETE FROM t WHERE id <= {} OR id = {step}", step - 10)
        }
        5 => "CALL system.rewrite_data_files('t', options => map('rewrite-all', 'true'))".into(),
        6 => "CALL system.expire_snapshots('t', older_than => now())".into(),
        _ => {
            rows.values_mut().for_each(|n| *n += 100);
            "INSERT OVERWRITE t SELECT id, n + 100 FROM t".into()
        }
    }
}
