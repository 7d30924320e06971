//! The libraries' warnings reach standard error.

use crate::sandbox::Sandbox;

#[test]
fn a_warning_is_one_safe_line_and_leaves_the_results_alone() {
    let sandbox = Sandbox::new();
    let catalog = format!("c=hadoop:{}", sandbox.path("lake\u{202e}").display());
    let run = |sql: &str| sandbox.run(&["--catalog", &catalog, "--format", "csv", "-c", sql]);
    let ordinary = run("CREATE TABLE t (id INT); INSERT INTO t VALUES (1); DELETE FROM t; FROM t");
    assert_eq!((ordinary.status, ordinary.stderr.as_str()), (Some(0), ""));

    // A folder in its place keeps the hint from being written.
    let hint = sandbox.path("lake\u{202e}/default/t/metadata/version-hint.text");
    std::fs::remove_file(&hint).unwrap();
    std::fs::create_dir(&hint).unwrap();
    let warned = run("INSERT INTO t VALUES (2)");
    let message = warned.stderr.clone();
    assert_eq!(warned.ok(), "count\n1\n");
    assert!(message.starts_with("warning: left a stale version hint: cannot access "), "{message}");
    assert!(message.contains("lake\\u{202e}") && !message.contains('\u{202e}'), "{message}");
    assert_eq!(message.lines().count(), 1, "{message}");
}
