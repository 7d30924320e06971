//! Eight processes at a time move money between accounts, beside compaction and expiry.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::ledger::setups;
use crate::sandbox::{Sandbox, setting};

const WRITERS: usize = 8;
const ACCOUNTS: usize = 32;
const ACCOUNTS_PER_PARTITION: usize = 4;
const OPENING_BALANCE: i64 = 1000;

struct Bank {
    sandbox: Sandbox,
    catalog: String,
}

impl Bank {
    /// The lines of the results, without their headers. `None` if the statement lost to other
    /// writers, or to the expiry of the snapshot that it read, and so must have changed nothing.
    fn attempt(&self, sql: &str) -> Option<Vec<String>> {
        let run = self.sandbox.run(&["--catalog", &self.catalog, "--format", "csv", "-c", sql]);
        if run.status == Some(1)
            && ["commit conflict", "not found"].iter().any(|cause| run.stderr.contains(cause))
        {
            return None;
        }
        let output = run.ok();
        let rows = output.lines().filter(|line| !line.starts_with(char::is_alphabetic));
        Some(rows.map(str::to_owned).collect())
    }

    fn run(&self, sql: &str) -> Vec<String> {
        self.attempt(sql).expect(sql)
    }

    /// Makes transfers, and returns what they add to each account.
    fn transfer(&self, seed: u64, count: usize) -> [i64; ACCOUNTS] {
        let (mut rng, mut moved) = (StdRng::seed_from_u64(seed), [0; ACCOUNTS]);
        for _ in 0..count {
            let (from, amount) = (rng.random_range(0..ACCOUNTS), rng.random_range(1..100));
            let to = (from + rng.random_range(1..ACCOUNTS)) % ACCOUNTS;
            let merge = format!(
                "MERGE INTO t USING (VALUES ({from}, -{amount}), ({to}, {amount})) AS s(id, amount) ON t.id = s.id
                 WHEN MATCHED THEN UPDATE SET balance = balance + amount"
            );
            let changed = (0..100).find_map(|_| self.attempt(&merge));
            assert_eq!(changed.expect(&merge), ["2"]);
            moved[from] -= amount;
            moved[to] += amount;
        }
        moved
    }

    /// Compacts a partition, then the deletes, then the manifests, and so on.
    fn compact(&self, turn: usize) {
        let all = "options => map('rewrite-all', 'true')";
        let first = turn * ACCOUNTS_PER_PARTITION % ACCOUNTS;
        let range = format!("where => 'id >= {first} AND id < {}'", first + ACCOUNTS_PER_PARTITION);
        self.attempt(&match turn % 3 {
            0 => format!("CALL system.rewrite_data_files('t', {range}, {all})"),
            1 => format!("CALL system.rewrite_position_delete_files('t', {range}, {all})"),
            _ => "CALL system.rewrite_manifests('t')".to_owned(),
        });
    }

    /// Adds up each snapshot that is not among `audited`, and only then expires those before the last three.
    fn audit_and_expire(&self, audited: &mut HashSet<String>) {
        let snapshots = self.run(
            "SELECT snapshot_id, operation, committed_at FROM t.snapshots ORDER BY committed_at",
        );
        let new: Vec<_> = snapshots.iter().filter(|line| audited.insert((*line).clone())).collect();
        let sums = new.iter().map(|line| {
            let id = line.split(',').next().unwrap();
            format!(
                "SELECT count(*) AS c, count(DISTINCT id), sum(balance) FROM t VERSION AS OF {id};"
            )
        });
        if !new.is_empty() {
            let total = format!("{ACCOUNTS},{ACCOUNTS},{}", ACCOUNTS as i64 * OPENING_BALANCE);
            assert_eq!(self.run(&String::from_iter(sums)), vec![total; new.len()], "{new:#?}");
        }
        let time = snapshots[snapshots.len().saturating_sub(3)].rsplit(',').next().unwrap();
        self.attempt(&format!("CALL system.expire_snapshots('t', older_than => '{time}')"));
    }
}

fn the_total_never_changes((scheme, properties): &(&str, String), transfers: usize) {
    let sandbox = Sandbox::new();
    let bank = Bank { catalog: format!("c={scheme}{}", sandbox.path("w").display()), sandbox };
    bank.run(&format!(
        "CREATE TABLE t PARTITIONED BY (truncate({ACCOUNTS_PER_PARTITION}, id)) TBLPROPERTIES ({properties})
         AS SELECT value AS id, {OPENING_BALANCE} AS balance FROM range({ACCOUNTS})"
    ));
    let (bank, is_over, mut audited) = (&bank, AtomicBool::new(false), HashSet::new());
    let moved: Vec<_> = thread::scope(|scope| {
        let is_open = || !is_over.load(Ordering::SeqCst);
        scope.spawn(move || (0..).take_while(|_| is_open()).for_each(|turn| bank.compact(turn)));
        let audited = &mut audited;
        scope.spawn(move || {
            while is_open() {
                bank.audit_and_expire(audited);
            }
        });
        let seeds =
            (0..WRITERS).map(|writer| (setting("ICESQL_SEED", 1) * WRITERS + writer) as u64);
        let writers: Vec<_> =
            seeds.map(|seed| scope.spawn(move || bank.transfer(seed, transfers))).collect();
        let moved = writers.into_iter().map(|writer| writer.join()).collect();
        is_over.store(true, Ordering::SeqCst);
        moved
    });
    let moved: Vec<_> = moved.into_iter().map(Result::unwrap).collect();
    let expired =
        audited.len().saturating_sub(bank.run("SELECT snapshot_id FROM t.snapshots").len());
    bank.audit_and_expire(&mut audited);

    let count = |operation| audited.iter().filter(|line| line.contains(operation)).count();
    assert_eq!(count("overwrite"), WRITERS * transfers, "each transfer is one snapshot");
    let balance =
        |id| OPENING_BALANCE + moved.iter().map(|moved: &[i64; ACCOUNTS]| moved[id]).sum::<i64>();
    let balances: Vec<_> = (0..ACCOUNTS).map(|id: usize| balance(id).to_string()).collect();
    assert_eq!(bank.run("SELECT balance FROM t ORDER BY id"), balances);
    let problems =
        ["--catalog", &bank.catalog, "--format", "jsonl", "-c", "CALL system.check_table('t')"];
    assert_eq!(bank.sandbox.run(&problems).ok(), "");
    println!(
        "{} transfers and {} compactions; {} snapshots added up, at least {expired} expired meanwhile",
        count("overwrite"),
        count("replace"),
        audited.len()
    );
}

#[test]
fn a_few_transfers() {
    the_total_never_changes(&setups()[4], 1);
}

#[test]
#[ignore = "takes minutes without optimisation"]
fn transfers_in_every_mode_and_catalog() {
    for setup in &setups() {
        the_total_never_changes(setup, setting("ICESQL_TRANSFERS", 2));
    }
}
