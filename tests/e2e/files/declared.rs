use super::Folder;

#[tokio::test]
async fn json_takes_the_declared_names_and_types() {
    let text = r#"{"ID":"007","price":1.255,"to":{"zip":150,"street":"x"},"tags":{"1":1e2},"raw":{"a":[1]},"key":"f79c3e09-677c-4bbd-a479-3f349cb785e7"}"#;
    let columns = r#"id INT, price DECIMAL(5, 2), "to" STRUCT<zip: STRING, floor: INT>, tags MAP<INT, BIGINT>, raw STRING, key UUID, absent DATE"#;
    assert_eq!(
        Folder::new()
            .with("f.json", text)
            .rows(&format!("SELECT * FROM read_json('@/f.json', columns => '{columns}')"))
            .await,
        r#"{"id":7,"price":1.26,"to":{"zip":"150","floor":null},"tags":{"1":100},"raw":"{\"a\":[1]}","key":"f79c3e09-677c-4bbd-a479-3f349cb785e7","absent":null}"#
    );
}

#[tokio::test]
async fn a_value_is_converted_or_refused_but_never_cut() {
    let cases = [
        ("INT", "2.0", Some("2")),
        ("INT", "\"+05\"", Some("5")),
        ("BIGINT", "-9.007199254740993e15", Some("-9007199254740993")),
        ("DECIMAL(4, 3)", "125e-3", Some("0.125")),
        ("DOUBLE", "0.10000000000000000000001", Some("0.1")),
        ("INT", "2.5", None),
        ("INT", "3000000000", None),
        ("INT", "\"\"", None),
        ("INT", "true", None),
        ("DECIMAL(3, 1)", "99.99", None),
        ("FLOAT", "1e39", None),
        ("DATE", "\"2025-02-30\"", None),
        ("DATE", "\"2025-02-03 10:00:00\"", None),
        ("TIME", "5", None),
        ("TIMESTAMP", "1700000000", None),
        ("STRUCT<b: INT>", "[1]", None),
    ];
    for (ty, value, expected) in cases {
        let folder = Folder::new().with("f.json", format!("{{\"a\":null}}\n{{\"a\":{value}}}"));
        let sql = format!("SELECT * FROM read_json('@/f.json', columns => {{'a': '{ty}'}})");
        match expected {
            Some(expected) => {
                assert_eq!(folder.cells(&sql).await, ["NULL", expected], "{value} as {ty}")
            }
            None => folder.refuses(&sql, &["line 2", "does not fit field a"]).await,
        }
    }
}

#[tokio::test]
async fn times_without_an_offset_are_in_the_sessions_zone() {
    let folder = Folder::new().with("f.csv", "at\n2025-01-31 08:30\n2025-01-31T08:30:00Z\n");
    let sql = "SET TIME ZONE 'Europe/Oslo'; SELECT CAST(at AS STRING) FROM read_csv('@/f.csv', columns => 'at TIMESTAMPTZ')";
    assert_eq!(folder.cells(sql).await, ["2025-01-31 08:30:00+01", "2025-01-31 09:30:00+01"]);
}

#[tokio::test]
async fn csv_columns_go_by_name_or_without_a_header_by_position() {
    let folder = Folder::new()
        .with("f.csv", "Day;zip;note;fare\n31.01.2025;0150;01/02/2025;1,5\n")
        .with("bare.csv", "1,a\n");
    assert_eq!(
        folder
            .cells(
                "SELECT * FROM read_csv('@/f.csv', columns => 'fare FLOAT, zip STRING, day DATE')"
            )
            .await,
        ["1.5|0150|2025-01-31"]
    );
    let bare = "SELECT * FROM read_csv('@/bare.csv', columns => 'id INT, name STRING'";
    assert_eq!(folder.rows(&format!("{bare}, header => false)")).await, r#"{"id":1,"name":"a"}"#);
    folder.refuses(&format!("{bare})"), &["lacks column id", "header => false"]).await;
    folder
        .refuses(
            "SELECT * FROM read_csv('@/bare.csv', columns => 'id INT', header => false)",
            &["line 1", "2 cells"],
        )
        .await;
}

#[tokio::test]
async fn a_misfit_does_not_hide_that_its_column_reads_two_ways() {
    let folder = Folder::new().with("f.csv", "id;fare\n1;1.250\n2;free\n");
    let sql = "SELECT * FROM read_csv('@/f.csv', columns => 'fare DOUBLE', errors => 'skip')";
    folder.refuses(sql, &["1.250", "more than one way"]).await;
}

#[tokio::test]
async fn parquet_is_converted_as_insert_would() {
    let folder = Folder::new();
    folder.rows("COPY (SELECT '7' AS \"ID\", 1.5 AS fare, 0 AS other) TO '@/f.parquet'").await;
    assert_eq!(
        folder.cells("SELECT fare, id + 1, day, filename FROM read_parquet('@/f.parquet', columns => 'fare DOUBLE, id INT, day DATE', filename => true)").await,
        ["1.5|8|NULL|@/f.parquet"]
    );
    folder
        .refuses(
            "SELECT * FROM read_parquet('@/f.parquet', columns => 'fare INT')",
            &["1.5 would become"],
        )
        .await;
}

#[tokio::test]
async fn a_declaration_that_cannot_be_honoured_is_refused() {
    let folder = Folder::new().with("f", "a\n1\n");
    for (call, cause) in [
        ("read_csv('@/f', columns => 'a INTEGR')", "INTEGR"),
        ("read_csv('@/f', columns => 'a')", "expected a type"),
        ("read_csv('@/f', columns => ['a'])", "names and types"),
        ("read_csv('@/f', columns => 'a INT, A INT')", "twice"),
        ("read_csv('@/f', columns => 'a INT NOT NULL')", "NOT NULL"),
        ("read_csv('@/f', columns => 'a ARRAY<INT>')", "declare STRING"),
        ("read_csv('@/f', columns => 'a INT', all_text => true)", "cannot go with columns"),
        ("read_json('@/f', columns => 'a VARIANT')", "declare STRING"),
        ("read_json('@/f', columns => 'a INT', raw => true)", "cannot go with columns"),
        ("read_parquet('@/f', errors => 'skip')", "no option errors"),
    ] {
        folder.refuses(&format!("SELECT * FROM {call}"), &[cause]).await;
    }
}
