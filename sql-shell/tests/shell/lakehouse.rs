//! Runs `examples/lakehouse`.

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

#[test]
fn each_day_reaches_gold_incrementally() {
    let sandbox = Sandbox::new();
    let setup = sandbox.run(&["-f", &example("setup.sql")]);
    assert_eq!(setup.stderr.matches("it will be refreshed incrementally").count(), 2);
    setup.ok();
    for (day, gold) in [
        ("monday", "JP,1,80.00\nNO,2,135.75\n"),
        ("tuesday", "BR,1,42.10\nJP,1,75.00\nNO,1,120.50\n"),
    ] {
        let file = example(&format!("landing/{day}.jsonl"));
        let load = format!(
            "INSERT INTO shop.bronze FROM read_json('{file}', raw => true); REFRESH MATERIALIZED VIEWS"
        );
        assert_eq!(sandbox.print("csv", &load).matches("\nincremental,").count(), 2);
        let found = sandbox.print("csv", "SELECT * FROM shop.gold ORDER BY country");
        assert_eq!(found, format!("country,orders,revenue\n{gold}"));
    }
}
