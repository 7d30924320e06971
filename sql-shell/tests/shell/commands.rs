use crate::sandbox::Sandbox;

#[test]
fn results_go_to_a_file_and_back() {
    let sandbox = Sandbox::new();
    let script =
        "\\format csv\n\\o out.csv\nSELECT 1 AS a; -- kept\n\\o\nSELECT 2 AS b;\n\\q\nSELECT 3;";
    assert_eq!(sandbox.pipe(&[], script).ok(), "b\n2\n");
    assert_eq!(sandbox.read("out.csv"), "a\n1\n");
}

#[test]
fn results_do_not_replace_a_catalog() {
    let sandbox = Sandbox::new();
    sandbox.pipe(&[], "CREATE TABLE t AS SELECT 1 AS a;").ok();
    sandbox.pipe(&[], "\\o warehouse/catalog.db\nSELECT 1;").fails(1, "belongs to a catalog");
    assert_eq!(sandbox.pipe(&["--format", "csv"], "FROM t;").ok(), "a\n1\n");
}

#[test]
fn vertical_mode_prints_a_column_a_line() {
    let printed = Sandbox::new().pipe(&[], "\\x\nSELECT 1 AS id, NULL AS name;").ok();
    assert_eq!(printed, "── row 1 ────────\nid   │ 1\nname │ NULL\n");
}

#[test]
fn scripts_include_scripts_but_not_for_ever() {
    let sandbox = Sandbox::new();
    sandbox.write("my script.sql", "SELECT 1 AS a").write("loop.sql", "\\i loop.sql");
    assert_eq!(sandbox.print("csv", "\\i 'my script.sql'"), "a\n1\n");
    sandbox.run(&["-f", "loop.sql"]).fails(1, "include each other");
}

#[test]
fn tables_are_listed_and_described() {
    let printed = Sandbox::new().print("csv", "CREATE TABLE trips (fare DOUBLE);\n\\dt\n\\d trips");
    assert!(printed.contains("default,trips") && printed.contains("fare,double"), "{printed}");
}

#[test]
fn a_wrong_command_says_how_to_use_it() {
    Sandbox::new().run(&["-c", "\\log"]).fails(1, "usage: \\log TABLE");
    Sandbox::new().run(&["-c", "\\nope"]).fails(1, "\\? lists them");
}

/// Leaves out the ids, times, sizes and file names, which differ from run to run.
fn outline(drawing: &str) -> Vec<String> {
    let is_stable =
        |word: &&str| word.len() < 10 && !word.contains([':', '.']) && !word.contains('B');
    drawing
        .lines()
        .map(|line| {
            line.split(' ').filter(is_stable).collect::<Vec<_>>().join(" ").trim_end().to_owned()
        })
        .collect()
}

#[test]
fn log_draws_branches_beside_main() {
    let sandbox = Sandbox::new();
    sandbox.print(
        "csv",
        "CREATE TABLE t AS SELECT 1 AS a; ALTER TABLE t CREATE TAG v1; ALTER TABLE t CREATE BRANCH dev;
         INSERT INTO t VALUES (2), (3); INSERT INTO t.branch_dev VALUES (4)",
    );
    let expected =
        ["  * append +1 row (dev)", "* │ append +2 rows (main)", "├─╯", "* append +1 row v1)"];
    assert_eq!(outline(&sandbox.print("table", "\\log t")), expected);
}

#[test]
fn tree_draws_every_level() {
    let sandbox = Sandbox::new();
    sandbox.print("csv", "CREATE TABLE t PARTITIONED BY (a) AS SELECT 'x' AS a");
    let drawing = sandbox.print("table", "\\tree t");
    let starts = ["metadata ", "└─ manifest list ", "   └─ manifest ", "      └─ data "];
    assert_eq!(drawing.lines().count(), starts.len(), "{drawing}");
    assert!(drawing.lines().zip(starts).all(|(line, start)| line.starts_with(start)), "{drawing}");
    assert!(drawing.contains("1 row, a=x"), "{drawing}");
}
