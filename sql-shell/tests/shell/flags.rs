use std::io::{BufRead, BufReader};

use crate::sandbox::{Run, Sandbox};

#[test]
fn the_default_warehouse_appears_on_the_first_write() {
    let sandbox = Sandbox::new();
    sandbox.print("csv", "SELECT 1; SHOW TABLES");
    assert!(!sandbox.path("warehouse").exists());
    sandbox.print("csv", "CREATE TABLE t AS SELECT 7 AS a");
    assert!(sandbox.path("warehouse/catalog.db").exists());
    assert_eq!(sandbox.print("csv", "SELECT * FROM local.default.t"), "a\n7\n");
}

#[test]
fn the_first_catalog_is_current() {
    let sandbox = Sandbox::new();
    sandbox
        .run(&["--catalog", "a=one", "--catalog", "b=two", "-c", "CREATE TABLE t AS SELECT 7 AS a"])
        .ok();
    assert_eq!(
        sandbox.run(&["--warehouse", "one", "--format", "csv", "-c", "SELECT * FROM t"]).ok(),
        "a\n7\n"
    );
}

#[test]
fn a_table_folder_opens_without_its_catalog() {
    let sandbox = Sandbox::new();
    sandbox.run(&["--warehouse", "w", "-c", "CREATE TABLE t AS SELECT 7 AS a"]).ok();
    assert_eq!(
        sandbox.run(&["--table", "x=w/default/t", "--format", "csv", "-c", "SELECT * FROM x"]).ok(),
        "a\n7\n"
    );
}

#[test]
fn read_only_refuses_writes_to_tables_and_files() {
    let sandbox = Sandbox::new();
    sandbox.print("csv", "CREATE TABLE t AS SELECT 7 AS a");
    for sql in ["INSERT INTO t VALUES (1)", "DROP TABLE t", "COPY t TO 'out.csv'"] {
        sandbox.run(&["--read-only", "-c", sql]).fails(1, "read-only");
    }
    assert!(!sandbox.path("out.csv").exists());
    assert_eq!(
        sandbox.run(&["--read-only", "--format", "csv", "-c", "SELECT * FROM t"]).ok(),
        "a\n7\n"
    );
}

#[test]
fn the_demo_has_history_and_leaves_nothing_behind() {
    let sandbox = Sandbox::new();
    std::fs::create_dir(sandbox.path("tmp")).unwrap();
    let sql = "SELECT (SELECT count(*) FROM taxis) AS now, (SELECT count(*) FROM taxis FOR VERSION AS OF 'january') AS past";
    let mut command = sandbox.command(&["--demo", "--read-only", "--format", "csv", "-c", sql]);
    assert_eq!(
        Run::from(command.env("TMPDIR", sandbox.path("tmp")).output().unwrap()).ok(),
        "now,past\n8964,3100\n"
    );
    assert_eq!(std::fs::read_dir(sandbox.path("tmp")).unwrap().count(), 0);
    assert!(!sandbox.path("warehouse").exists());
}

#[test]
fn the_demos_suggestions_run() {
    Sandbox::new().pipe(&["--demo"], include_str!("../../src/demo/tour.sql")).ok();
}

#[test]
fn timing_goes_to_standard_error_after_each_statement() {
    let run =
        Sandbox::new().run(&["--timing", "--format", "csv", "-c", "SELECT 1 AS a; SELECT 2 AS b"]);
    let seconds =
        |line: &str| line.strip_prefix("Elapsed ")?.strip_suffix(" s")?.parse::<f64>().ok();
    assert_eq!(run.stderr.lines().filter_map(seconds).count(), 2, "{}", run.stderr);
    assert_eq!(run.ok(), "a\n1\nb\n2\n");
}

#[test]
fn bad_usage_is_status_2_and_repeats_no_secret() {
    let cases: [(&[&str], &str); 7] = [
        (&["--format", "xml"], "possible values"),
        (&["--memory-limit", "lots"], "such as 512MB"),
        (&["--table", "t"], "NAME=LOCATION"),
        (&["--catalog", "postgresql://me:hunter2@localhost/db?a=b"], "NAME=URI"),
        (&["--catalog", "a=one", "--catalog", "a=two"], "given twice"),
        (&["--conf", "token=hunter2"], "NAME.KEY=VALUE"),
        (&["--conf", "prod.token=hunter2"], "no catalog or --table named prod"),
    ];
    for (args, message) in cases {
        assert!(!Sandbox::new().run(args).fails(2, message).stderr.contains("hunter2"));
    }
}

#[test]
fn a_closed_pipe_ends_the_run_quietly() {
    let sandbox = Sandbox::new();
    let mut child = sandbox
        .command(&["--format", "csv", "-c", "SELECT * FROM generate_series(1, 10000000000)"])
        .spawn()
        .unwrap();
    let first = BufReader::new(child.stdout.take().unwrap()).lines().nth(1);
    assert_eq!(first.unwrap().unwrap(), "1");
    let run = Run::from(child.wait_with_output().unwrap());
    assert_eq!((run.status, run.stderr.as_str()), (Some(1), ""));
}

#[test]
fn help_has_examples_and_completions_know_the_flags() {
    let sandbox = Sandbox::new();
    assert!(sandbox.run(&["--help"]).ok().contains("icesql --demo"));
    assert!(sandbox.run(&["--completions", "bash"]).ok().contains("--memory-limit"));
}
