//! docs/functions.md is made from `SHOW FUNCTIONS`. `ICESQL_UPDATE_DOCS=1` writes it anew.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;

use tests::{Warehouse, cells};

const INTRODUCTION: &str = "\
# Functions

```sql
SELECT year(DATE '2025-03-01'), split('a,b', ','), transform([1, 2], x -> x * 10);
SHOW FUNCTIONS LIKE 'date*';
```

This page is made from `SHOW FUNCTIONS`. Brackets mark an argument that may be left out, and `...` any number of them.
Some functions have [another meaning in Spark's dialect](differences.md), where `SHOW FUNCTIONS` gives that.
The descriptions that start with a verb such as \"Returns\" come from Apache DataFusion, under the Apache License 2.0.
";

const SUBJECTS: [&str; 9] = [
    "Dates and times",
    "Text",
    "Numbers and hashes",
    "Conditions",
    "Aggregates",
    "Windows",
    "Lists and maps",
    "JSON",
    "Other",
];

#[tokio::test]
async fn the_function_reference_is_current() {
    let warehouse = Warehouse::default();
    let session = warehouse.second_session(Default::default());
    let rows = cells(&session, "SHOW FUNCTIONS").await.unwrap();
    let mut page = INTRODUCTION.to_owned();
    for subject in SUBJECTS {
        // Aliases and overloads share a row, which is in the place of its first name.
        let mut usages: BTreeMap<&str, Vec<String>> = BTreeMap::new();
        for row in rows.iter().filter(|row| row[2] == subject) {
            assert_ne!(row[3], "", "{} has no description", row[0]);
            usages.entry(&row[3]).or_default().push(format!("`{}`", row[1]));
        }
        let mut lines: Vec<_> =
            usages.iter().map(|(text, usages)| [usages.join("<br>"), (*text).to_owned()]).collect();
        lines.sort();
        write!(page, "\n## {subject}\n\n| Function | Gives |\n| --- | --- |\n").unwrap();
        for [usages, text] in lines {
            writeln!(page, "| {} | {} |", usages.replace('|', "\\|"), text.replace('|', "\\|"))
                .unwrap();
        }
    }
    assert!(rows.iter().all(|row| SUBJECTS.contains(&row[2].as_str())));

    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/functions.md");
    if std::env::var_os("ICESQL_UPDATE_DOCS").is_some() {
        std::fs::write(&file, &page).unwrap();
    }
    assert!(
        std::fs::read_to_string(file).unwrap() == page,
        "run this test with ICESQL_UPDATE_DOCS=1"
    );
}
