//! Many processes writing to one table.

use std::thread;
use std::time::Duration;

use crate::sandbox::Sandbox;

const WRITERS: usize = 8;

/// The rows, and the snapshots, of one version of the table.
const COUNTS: &str =
    "SELECT count(*) AS r, count(DISTINCT id) AS d, (SELECT count(*) FROM t.snapshots) AS s FROM t";

fn all_inserts_land(catalog: &str, inserts: usize) {
    let sandbox = Sandbox::new();
    let catalog = format!("c={catalog}{}", sandbox.path("warehouse").display());
    let run = |sql: &str| sandbox.run(&["--catalog", &catalog, "--format", "csv", "-c", sql]).ok();
    run("CREATE TABLE t (id INT)");

    thread::scope(|scope| {
        let script = |writer| {
            (0..inserts)
                .map(|turn| format!("INSERT INTO t VALUES ({});", writer * inserts + turn))
                .collect::<String>()
        };
        let writers: Vec<_> =
            (0..WRITERS).map(script).map(|script| scope.spawn(move || run(&script))).collect();
        while !writers.iter().all(|writer| writer.is_finished()) {
            let counts = run(COUNTS);
            let counts: Vec<_> = counts.lines().last().unwrap().split(',').collect();
            assert_eq!(counts, [counts[0]; 3], "a reader saw part of a commit");
            thread::sleep(Duration::from_millis(100));
        }
    });
    assert_eq!(run(COUNTS), format!("r,d,s\n{0},{0},{0}\n", WRITERS * inserts));
    assert_eq!(run("CALL system.check_table('t')").lines().skip(1).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn eight_processes_share_a_table() {
    all_inserts_land("", 2);
}

#[test]
#[ignore = "takes a minute or two without optimisation"]
fn eight_processes_make_25_inserts_each() {
    all_inserts_land("", 25);
    all_inserts_land("hadoop:", 25);
}
