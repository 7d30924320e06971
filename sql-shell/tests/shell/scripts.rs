use std::io::{BufRead, BufReader, Write};

use crate::sandbox::Sandbox;

const SCRIPT: &str =
    "-- it's a comment; with a semicolon\nSELECT 'é;\n\\q' AS a; /* ; */\n\nSELECT 2 AS b";
const RESULT: &str = "{\"a\":\"é;\\n\\\\q\"}\n{\"b\":2}\n";

#[test]
fn a_script_runs_alike_however_it_was_saved() {
    let utf16 = format!("\u{feff}{SCRIPT}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        SCRIPT.to_owned(),
        format!("\u{feff}{SCRIPT}"),
        SCRIPT.replace('\n', "\r\n"),
        SCRIPT.replace('\n', "\r"),
    ];
    for bytes in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        let sandbox = Sandbox::new();
        assert_eq!(
            sandbox.write("s.sql", &bytes).run(&["--format", "jsonl", "-f", "s.sql"]).ok(),
            RESULT
        );
        assert_eq!(sandbox.pipe(&["--format", "jsonl"], &bytes).ok(), RESULT);
    }
}

#[test]
fn none_of_a_script_in_another_encoding_runs() {
    let sandbox = Sandbox::new();
    let run = sandbox.write("s.sql", b"SELECT 1;\nSELECT 'caf\xe9';").run(&["-f", "s.sql"]);
    assert_eq!(run.fails(1, "UTF-8").stdout, "");
}

#[test]
fn commands_and_files_run_in_the_order_given() {
    let sandbox = Sandbox::new();
    let args = ["--format", "csv", "-c", "SELECT 1 AS a", "-f", "s.sql", "-c", "SELECT 3 AS c"];
    assert_eq!(sandbox.write("s.sql", "SELECT 2 AS b").run(&args).ok(), "a\n1\nb\n2\nc\n3\n");
}

#[test]
fn the_first_error_stops_the_script_and_is_pointed_at() {
    let sandbox = Sandbox::new();
    sandbox
        .write("s.sql", "SELECT 1 AS a;\n\nSELECT '北', fair\nFROM (SELECT 1 AS fare);\nSELECT 3;");
    let run = sandbox
        .run(&["--format", "csv", "-f", "s.sql"])
        .fails(1, "at s.sql:3\n  3 | SELECT '北', fair\n    |              ^^^^\n");
    assert!(run.stderr.contains("fare"), "{}", run.stderr);
    assert_eq!(run.stdout, "a\n1\n");
}

#[test]
fn an_error_does_not_quote_a_statement_with_a_secret() {
    let sql =
        "SELECT nothing FROM iceberg_scan('missing', map('s3.secret-access-key', 'hunter2')) WHERE";
    assert!(!Sandbox::new().run(&["-c", sql]).fails(1, "syntax error").stderr.contains("hunter2"));
}

#[test]
fn an_unclosed_quote_is_an_error() {
    Sandbox::new().pipe(&[], "SELECT 'a;\nSELECT 2;\n").fails(1, "syntax error");
}

#[test]
fn standard_input_is_answered_as_it_arrives() {
    let sandbox = Sandbox::new();
    let mut child = sandbox.command(&["--format", "jsonl"]).spawn().unwrap();
    let (mut input, mut output) =
        (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()).lines());
    for number in 1..3 {
        writeln!(input, "SELECT {number} AS a;").unwrap();
        assert_eq!(output.next().unwrap().unwrap(), format!("{{\"a\":{number}}}"));
    }
    drop(input);
    assert!(child.wait().unwrap().success());
}

#[cfg(unix)]
#[test]
fn ctrl_c_cancels_the_statement_and_the_rest() {
    cancel_after("SELECT * FROM generate_series(1, 100000000000)", 50_000);
}

/// It makes many batches of each that it reads, and prints nothing until the end.
#[cfg(unix)]
#[test]
fn ctrl_c_cancels_a_heavy_join() {
    let many = "(SELECT value, value % 1 AS k FROM range(30000))";
    let join = format!("{many} a JOIN {many} b USING (k) JOIN {many} c USING (k)");
    cancel_after(&format!("SELECT 1; SELECT sum(a.value + b.value + c.value) FROM {join}"), 1);
}

/// Interrupts `sql` soon after it has printed that line.
#[cfg(unix)]
fn cancel_after(sql: &str, line: usize) {
    let sandbox = Sandbox::new();
    let sql = format!("{sql}; CREATE TABLE t (a INT)");
    let mut child = sandbox.command(&["--format", "csv", "-c", &sql]).spawn().unwrap();
    let mut output = BufReader::new(child.stdout.take().unwrap()).lines();
    output.nth(line).unwrap().unwrap();
    let kill = std::process::Command::new("sh")
        .args(["-c", &format!("sleep 1; kill -INT {}", child.id())])
        .status();
    assert!(kill.unwrap().success());
    output.for_each(drop);
    crate::sandbox::Run::from(child.wait_with_output().unwrap()).fails(130, "Cancelled");
    assert!(!sandbox.path("warehouse").exists());
}

#[test]
fn variables_are_values_and_name_files() {
    let sandbox = Sandbox::new();
    sandbox.write("it's.csv", "day,n\n2025-03-01,1\n2025-03-02,2\n");
    let variables = ["--var", "file=it's.csv", "--var", "day=2025-03-02", "--var", "odd=a=b'; --"];
    let query = ["--format", "jsonl", "-c", "SELECT n, $odd AS odd FROM $file WHERE day = $day"];
    assert_eq!(
        sandbox.run(&[&variables[..], &query].concat()).ok(),
        "{\"n\":2,\"odd\":\"a=b'; --\"}\n"
    );
    sandbox.run(&["--var", "day", "-c", "SELECT 1"]).fails(2, "NAME=VALUE");
    sandbox.run(&["--var", "1=a", "-c", "SELECT 1"]).fails(1, "the name of a variable");
}

#[test]
fn a_script_is_split_in_the_dialect_of_each_statement() {
    let script = r"SELECT '\' AS a; SET dialect = spark; SELECT '\';' AS a; SET dialect = icesql; SELECT '\' AS a;";
    assert_eq!(Sandbox::new().print("csv", script), "a\n\\\na\n';\na\n\\\n");
    let run =
        Sandbox::new().run(&["--dialect", "spark", "--format", "csv", "-c", "SELECT 7 / 2 AS a"]);
    assert_eq!(run.ok(), "a\n3.5\n");
}
