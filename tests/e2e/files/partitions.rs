use std::path::Path;

use super::Folder;

fn names_in(folder: &Path) -> Vec<String> {
    let entries = folder.read_dir().unwrap();
    let mut names: Vec<_> =
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[tokio::test]
async fn any_text_reads_back_from_a_folder() {
    let folder = Folder::new();
    let create = "CREATE TABLE t AS SELECT * FROM (VALUES (1, '../up'), (2, 'a=b c+%41*'), (3, ''), (4, NULL), \
        (5, '__HIVE_DEFAULT_PARTITION__'), (6, 'Bodø'), (7, 'Bodø'), (8, '..')) AS v(id, city)";
    folder.rows(create).await;
    let expected = folder.rows("SELECT * FROM t ORDER BY id").await;
    for (format, options) in [("csv", ", COMPRESSION gzip"), ("json", ""), ("parquet", "")] {
        let copy =
            format!("COPY t TO '@/{format}' (FORMAT {format}, PARTITION_BY (city){options})");
        assert_eq!(folder.cells(&copy).await, ["8"]);
        let back = format!(
            "SELECT * FROM read_{format}('@/{format}/*/*', hive_partitioning => true) ORDER BY id"
        );
        assert_eq!(folder.rows(&back).await, expected, "{format}");
    }
    assert_eq!(names_in(folder.root.path()), ["csv", "json", "parquet"]);
    let values = [
        "",
        "%5F_HIVE_DEFAULT_PARTITION__",
        ".%2E",
        "..%2Fup",
        "Bodø",
        "__HIVE_DEFAULT_PARTITION__",
        "a%3Db%20c%2B%2541%2A",
    ];
    assert_eq!(
        names_in(&folder.root.path().join("json")),
        values.map(|value| format!("city={value}"))
    );
}

#[tokio::test]
async fn a_folder_gets_one_file_with_its_rows_in_order() {
    let folder = Folder::new();
    let query =
        "SELECT value % 2 AS a, value AS id, value % 3 AS b FROM range(30000) ORDER BY id DESC";
    folder
        .rows(&format!("COPY ({query}) TO '@/out' (FORMAT csv, HEADER false, PARTITION_BY (b, a))"))
        .await;
    let [file] = &names_in(&folder.root.path().join("out/b=2/a=1"))[..] else {
        panic!("not one file")
    };
    assert!(file.ends_with(".csv"), "{file}");
    let expected: String =
        (0..30000).rev().filter(|id| id % 6 == 5).map(|id| format!("{id}\n")).collect();
    assert_eq!(folder.read(&format!("out/b=2/a=1/{file}")), expected);
}

#[tokio::test]
async fn files_that_are_there_are_neither_joined_nor_replaced() {
    let folder = Folder::new().with("out/a=9/old.csv", "old");
    let copy = |target| {
        format!("COPY (SELECT 1 AS a, 2 AS b) TO '@/{target}' (FORMAT csv, PARTITION_BY a)")
    };
    folder.refuses(&copy("out"), &["holds files already"]).await;
    folder.refuses(&copy("out/a=9/old.csv"), &["not a folder"]).await;
    assert_eq!(names_in(&folder.root.path().join("out")), ["a=9"]);
    assert_eq!(folder.read("out/a=9/old.csv"), "old");
}

#[tokio::test]
async fn what_cannot_be_partitioned_is_refused_before_any_file_is_written() {
    let folder = Folder::new();
    for (query, columns, cause) in [
        ("SELECT 1 AS a", "a", "leaves none"),
        ("SELECT 1 AS a, 2 AS b", "(a, A)", "twice"),
        ("SELECT 1 AS a, 2 AS b", "nope", "nope"),
        ("SELECT [1] AS a, 2 AS b", "a", "nested"),
        ("SELECT repeat('x', 300) AS a, 2 AS b", "a", "255 bytes"),
        ("SELECT value % 2 AS a, 1 / (20000 - value) FROM range(20001)", "a", "zero"),
    ] {
        folder
            .refuses(
                &format!("COPY ({query}) TO '@/out' (FORMAT csv, PARTITION_BY {columns})"),
                &[cause],
            )
            .await;
    }
    folder.refuses("COPY (SELECT 1 AS a, 2) TO STDOUT (PARTITION_BY a)", &["needs a folder"]).await;
    assert_eq!(names_in(folder.root.path()), [""; 0]);
}
