//! How a transaction ends with its process, and four processes that move money between two tables.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::ledger::setups;
use crate::sandbox::{Sandbox, setting};

const WRITERS: usize = 4;
const ACCOUNTS: usize = 8;
const TOTAL: &str = r#"{"total":16000}"#;

fn count_files(folder: &Path) -> usize {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| if path.is_dir() { count_files(&path) } else { 1 }).sum()
}

#[test]
fn a_transaction_that_does_not_reach_commit_leaves_nothing() {
    let sandbox = Sandbox::new();
    let catalog = ["--catalog", "c=w"];
    sandbox.open(&catalog).finish("CREATE TABLE t AS SELECT 1 AS id").ok();
    let files = || count_files(&sandbox.path("w/default"));
    let before = files();
    for (ending, status, message) in [
        ("ROLLBACK", 0, ""),
        ("", 1, "inside a transaction"),
        ("\\q\nCOMMIT", 1, "inside a transaction"),
        ("SELECT 1 / 0; COMMIT", 1, "zero"),
    ] {
        let mut shell = sandbox.open(&catalog);
        shell.run("BEGIN; UPDATE t SET id = 2; CREATE TABLE u AS SELECT * FROM t;");
        assert!(files() > before);
        shell.finish(ending).fails(status, message);
        assert_eq!(files(), before, "{ending}");
    }
    #[cfg(unix)]
    for (signal, status, running) in [
        ("INT", 130, ""),
        ("INT", 130, "SELECT sum(value % 3) FROM range(1000000000000);\n"),
        ("TERM", 143, ""),
    ] {
        use std::io::Write;
        let mut shell = sandbox.open(&catalog);
        shell.run("BEGIN; UPDATE t SET id = 2;");
        // Waiting would otherwise close the input, and so end the script before the signal does.
        let mut input = shell.0.stdin.take().unwrap();
        input.write_all(running.as_bytes()).unwrap();
        let signal = format!("kill -{signal} {}", shell.0.id());
        assert!(sandbox.program("/bin/sh").args(["-c", &signal]).status().unwrap().success());
        assert_eq!(shell.0.wait().unwrap().code(), Some(status));
        assert_eq!(files(), before, "{running}");
    }
    assert_eq!(sandbox.open(&catalog).finish("SELECT * FROM t").ok(), "{\"id\":1}\n");
}

/// What became of one writer's transfers, by their numbers.
#[derive(Default)]
struct Fates {
    acknowledged: BTreeSet<usize>,
    /// Killed after `COMMIT` was sent.
    in_doubt: BTreeSet<usize>,
    rolled_back: usize,
    killed: usize,
    conflicts: usize,
}

struct Bank(Sandbox);

impl Bank {
    const CATALOG: [&str; 2] = ["--catalog", "c=w"];

    fn run(&self, sql: &str) -> Vec<String> {
        self.0.open(&Self::CATALOG).finish(sql).ok().lines().map(str::to_owned).collect()
    }

    /// Makes `count` transfers. A transfer that meets a conflict is made again.
    fn transfer(&self, writer: usize, count: usize) -> Fates {
        let mut rng = StdRng::seed_from_u64((setting("ICESQL_SEED", 1) * WRITERS + writer) as u64);
        let (mut fates, mut number, mut commit_time) = (Fates::default(), writer, Duration::ZERO);
        while number < WRITERS * count {
            let (from, to) = (rng.random_range(0..ACCOUNTS), rng.random_range(0..ACCOUNTS));
            let amount = rng.random_range(-99..100);
            let mut shell = self.0.open(&Self::CATALOG);
            shell.run(&format!(
                "BEGIN;
                 UPDATE checking SET balance = balance - ({amount}) WHERE id = {from};
                 UPDATE savings SET balance = balance + ({amount}) WHERE id = {to};
                 INSERT INTO journal VALUES ({number}, {from}, {to}, {amount});"
            ));
            match number / WRITERS % 6 {
                1 => {
                    shell.finish("ROLLBACK").ok();
                    fates.rolled_back += 1;
                }
                kind @ (2..=4) => {
                    if kind > 2 {
                        use std::io::Write;
                        writeln!(shell.0.stdin.as_mut().unwrap(), "COMMIT;").unwrap();
                        fates.in_doubt.insert(number);
                        thread::sleep(commit_time.mul_f64(rng.random_range(0.0..1.2)));
                    }
                    shell.0.kill().unwrap();
                    shell.0.wait().unwrap();
                    fates.killed += 1;
                }
                _ => {
                    let started = Instant::now();
                    if shell.try_run("COMMIT;").is_none() {
                        shell.finish("").fails(1, "retry the transaction");
                        fates.conflicts += 1;
                        continue;
                    }
                    commit_time = started.elapsed();
                    shell.0.kill().unwrap();
                    shell.0.wait().unwrap();
                    fates.acknowledged.insert(number);
                }
            }
            number += WRITERS;
        }
        fates
    }

    /// Adds up both tables in one query, and in two of one transaction. Gives the number of sums.
    fn audit(&self, is_over: &AtomicBool) -> usize {
        let (mut shell, mut sums) = (self.0.open(&Self::CATALOG), 0);
        while !is_over.load(Ordering::SeqCst) {
            let total = "SELECT (SELECT sum(balance) FROM checking) + (SELECT sum(balance) FROM savings) AS total;";
            assert_eq!(shell.run(total), [TOTAL]);
            let halves = shell.run(
                "BEGIN READ ONLY; SELECT sum(balance) AS half FROM checking; SELECT sum(balance) AS half FROM savings; COMMIT;",
            );
            let half = |line: &String| line[8..].trim_end_matches('}').parse::<i64>().unwrap();
            assert_eq!(format!(r#"{{"total":{}}}"#, halves.iter().map(half).sum::<i64>()), TOTAL);
            sums += 2;
        }
        shell.finish("").ok();
        sums
    }
}

fn the_total_never_changes(properties: &str, transfers: usize) {
    let (bank, is_over) = (&Bank(Sandbox::new()), &AtomicBool::new(false));
    for table in ["checking", "savings"] {
        bank.run(&format!(
            "CREATE TABLE {table} PARTITIONED BY (id) TBLPROPERTIES ({properties})
             AS SELECT value AS id, 1000 AS balance FROM range({ACCOUNTS})"
        ));
    }
    bank.run("CREATE TABLE journal (number INT, payer INT, payee INT, amount INT)");
    let (fates, sums) = thread::scope(|scope| {
        let readers = [(); 2].map(|()| scope.spawn(|| bank.audit(is_over)));
        let writers =
            (0..WRITERS).map(|writer| scope.spawn(move || bank.transfer(writer, transfers)));
        let fates = Vec::from_iter(Vec::from_iter(writers).into_iter().map(|writer| writer.join()));
        is_over.store(true, Ordering::SeqCst);
        let sums: usize = readers.map(|reader| reader.join().unwrap()).iter().sum();
        (Vec::from_iter(fates.into_iter().map(Result::unwrap)), sums)
    });

    let number = |line: &String| line[10..].trim_end_matches('}').parse::<usize>().unwrap();
    let journal =
        Vec::from_iter(bank.run("SELECT number FROM journal ORDER BY 1").iter().map(number));
    let in_doubt = BTreeSet::from_iter(fates.iter().flat_map(|it| &it.in_doubt));
    let acknowledged = BTreeSet::from_iter(fates.iter().flat_map(|it| &it.acknowledged));
    let certain = journal.iter().filter(|number| !in_doubt.contains(number));
    assert_eq!(Vec::from_iter(certain), Vec::from_iter(acknowledged.iter().copied()));
    let faults = bank.run(
        "SELECT * FROM checking WHERE balance <> 1000 - (SELECT coalesce(sum(amount), 0) FROM journal WHERE payer = id);
         SELECT * FROM savings WHERE balance <> 1000 + (SELECT coalesce(sum(amount), 0) FROM journal WHERE payee = id);
         CALL system.check_table('checking'); CALL system.check_table('savings'); CALL system.check_table('journal')",
    );
    assert_eq!(faults, [""; 0]);
    let total = |count: fn(&Fates) -> usize| fates.iter().map(count).sum::<usize>();
    println!(
        "{} acknowledged, {} rolled back, {} killed ({} during COMMIT, of which {} landed), {} conflicts, {sums} sums",
        acknowledged.len(),
        total(|it| it.rolled_back),
        total(|it| it.killed),
        in_doubt.len(),
        journal.len() - acknowledged.len(),
        total(|it| it.conflicts),
    );
}

#[test]
fn a_few_transfers_between_two_tables() {
    the_total_never_changes(&setups()[4].1, 4);
}

#[test]
#[ignore = "takes minutes without optimisation"]
fn transfers_between_two_tables_in_every_mode() {
    for (_, properties) in setups().iter().filter(|(scheme, _)| scheme.is_empty()) {
        the_total_never_changes(properties, setting("ICESQL_TRANSFERS", 6));
    }
}
