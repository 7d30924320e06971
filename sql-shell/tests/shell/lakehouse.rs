//! Runs the scripts of `examples/lakehouse`.

use std::path::Path;

use crate::sandbox::Sandbox;

fn example(name: &str) -> String {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../examples/lakehouse")
        .join(name)
        .to_str()
        .unwrap()
        .to_owned()
}

fn land(day: &str) -> String {
    format!(
        "INSERT INTO shop.bronze SELECT * FROM read_json('{}', raw => true);",
        example(&format!("landing/{day}.jsonl"))
    )
}

#[test]
fn each_event_reaches_gold_even_if_it_lands_during_a_refresh() {
    let sandbox = Sandbox::new();
    let run = |script: &str| sandbox.run(&["--format", "csv", "-f", &example(script)]).ok();
    let gold = || sandbox.print("csv", "SELECT * FROM shop.gold ORDER BY country");
    run("setup.sql");

    sandbox.print("csv", &land("monday"));
    let refresh = std::fs::read_to_string(example("refresh.sql")).unwrap();
    let (start, rest) = refresh.split_at(refresh.find("ALTER TABLE shop.bronze REPLACE").unwrap());
    sandbox
        .run(&[
            "-c",
            refresh
                .strip_suffix(
                    "COMMIT;
",
                )
                .unwrap(),
        ])
        .fails(1, "transaction");
    assert_eq!(
        sandbox.print("csv", "SELECT count(*) AS n FROM shop.silver"),
        "n
0
"
    );

    let mut shell = sandbox.open(&[]);
    shell.run(start);
    sandbox.print("csv", &land("tuesday"));
    shell.finish(rest).ok();
    assert_eq!(gold(), "country,orders,revenue\nJP,1,80.00\nNO,2,135.75\n");

    let expected = "country,orders,revenue\nBR,1,42.10\nJP,1,75.00\nNO,1,120.50\n";
    assert!(run("refresh.sql").starts_with("count\n3\n"));
    assert_eq!(gold(), expected);

    run("maintain.sql");
    let left = "SELECT count(*) AS files FROM shop.silver.all_files; CALL system.check_table('shop.silver')";
    assert!(matches!(sandbox.print("jsonl", left).as_str(), "{\"files\":1}\n"));
    assert!(run("refresh.sql").starts_with("count\n0\n"));
    assert_eq!(gold(), expected);
}
