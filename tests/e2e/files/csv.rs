use super::Folder;

async fn read(contents: impl AsRef<[u8]>, options: &str) -> String {
    Folder::new()
        .with("f.csv", contents)
        .rows(&format!("SELECT * FROM read_csv('@/f.csv'{options})"))
        .await
}

#[tokio::test]
async fn every_way_of_saving_gives_the_same_rows() {
    let clean = "Id,城市,fare\n1,Oslo,1.5\n2,,20.25\n";
    let expected =
        "{\"Id\":1,\"城市\":\"Oslo\",\"fare\":1.5}\n{\"Id\":2,\"城市\":null,\"fare\":20.25}";
    let texts = [
        clean.to_owned(),
        clean.trim_end().to_owned(),
        format!("\u{feff}{clean}"),
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
        clean.replace('\n', "\n\n"),
        clean.replace('\n', "\n,,\n"),
        clean.replace('\n', ",\n"),
        clean.replace(',', "\t"),
        clean.replace(',', "|"),
        clean.replace(',', ", "),
        clean.replace(',', ";").replace('.', ","),
        format!("Trips of March\n{clean}"),
        format!("Trips of March,,\r\n,,\r\n{clean}"),
        format!("sep=;\n{}", clean.replace(',', ";")),
        clean.lines().map(|line| format!("\"{}\"\n", line.replace(',', "\",\""))).collect(),
    ];
    for text in texts {
        assert_eq!(read(&text, "").await, expected, "{text:?}");
    }
    let utf16: Vec<_> =
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(read(utf16, "").await, expected);
}

#[tokio::test]
async fn a_column_gets_a_type_that_loses_nothing() {
    let cases = [
        ("1|-2", "Int64", "1|-2"),
        ("1|2.5|NaN", "Float64", "1.0|2.5|NaN"),
        ("0.10000000000000001|1e3", "Float64", "0.1|1000.0"),
        ("9007199254740993|0.5", "Decimal128(38, 1)", "9007199254740993.0|0.5"),
        ("99999999999999999999|1", "Decimal128(38, 0)", "99999999999999999999|1"),
        ("TRUE|false", "Boolean", "true|false"),
        ("2025-01-31", "Date32", "2025-01-31"),
        ("9999-12-31|2025-01-31 08:30", "Timestamp(µs)", "9999-12-31T00:00:00|2025-01-31T08:30:00"),
        ("2025-01-31T08:30:00+01:00", "Timestamp(µs, \\\"+00:00\\\")", "2025-01-31T07:30:00Z"),
        ("08:30:00.5", "Time64(µs)", "08:30:00.500"),
    ];
    let texts = [
        "1|007",
        "+4712345678",
        "(3.00)|$5|free",
        "2025-02-30",
        "1|N/A|many",
        "NA|-",
        "Nan",
        "1e999",
        "2025-01-31T08:30:00Z|2025-01-31T08:30:00",
        "2025-01-31 08:30:00.123456789",
    ];
    for (values, data_type, expected) in
        cases.into_iter().chain(texts.map(|text| (text, "Utf8View", text)))
    {
        let rows: String =
            values.split('|').enumerate().map(|(row, value)| format!("{row},{value}\n")).collect();
        let folder = Folder::new().with("f.csv", format!("n,v\n{rows}"));
        let sql = "SELECT min(arrow_typeof(v)) t, string_agg(arrow_cast(v, 'Utf8'), '|' ORDER BY n) v FROM '@/f.csv'";
        assert_eq!(
            folder.rows(sql).await,
            format!("{{\"t\":\"{data_type}\",\"v\":\"{expected}\"}}")
        );
    }
}

#[tokio::test]
async fn what_is_in_doubt_is_refused_with_the_option_that_mends_it() {
    let cases: [(&[u8], &str, &str, &str); 28] = [
        (
            b"a;b\nx;3,5\ny;1 250,5\n",
            "line 3",
            "decimal => ',', thousands => ' '",
            "{\"a\":\"y\",\"b\":1250.5}",
        ),
        (
            b"a;b\n1.5;2,5\n",
            "line 2",
            "decimal => ',', text_columns => 'a'",
            "{\"a\":\"1.5\",\"b\":2.5}",
        ),
        (
            b"a,b\n31.01.2025,31 Jan 2025\n",
            "line 2",
            "text_columns => 'a'",
            "{\"a\":\"31.01.2025\",\"b\":\"2025-01-31\"}",
        ),
        (b"a,b\nx,1.5\ny,(3.25)\n", "line 3", "amounts => true", "{\"a\":\"y\",\"b\":-3.25}"),
        (b"a,b\nx,1\ny,3-\n", "line 3", "amounts => true", "{\"a\":\"y\",\"b\":-3}"),
        (
            b"a,b\nx,$5\ny,\"-$1,200.5\"\n",
            "line 2",
            "amounts => true",
            "{\"a\":\"y\",\"b\":-1200.5}",
        ),
        (b"a;b\nx;12,5 %\n", "line 2", "amounts => true", "{\"a\":\"x\",\"b\":12.5}"),
        (b"a,b\nx,$5\n", "line 2", "text_columns => 'b'", "{\"a\":\"x\",\"b\":\"$5\"}"),
        (b"a,b\nx,NA\ny,2\n", "line 2", "null => 'NA'", "{\"a\":\"y\",\"b\":2}"),
        (b"a,b\nx,2025-01-31\ny,#N/A\n", "line 3", "null => '#N/A'", "{\"a\":\"y\",\"b\":null}"),
        (b"a,b\r\n\r\n1,x\r\n2\r\n", "line 4", "pad_rows => true", "{\"a\":2,\"b\":null}"),
        (b"a,b\n1,\"x\n2,y\n", "line 2", "quote => ''", "{\"a\":2,\"b\":\"y\"}"),
        (b"a,b\n1,\"x\n2,\"y\"\n3,z\n", "line 2", "quote => ''", "{\"a\":3,\"b\":\"z\"}"),
        (
            b"a,b\n1,\"x \\\"y\\\"\"\n",
            "line 2",
            "escape => '\\'",
            "{\"a\":1,\"b\":\"x \\\"y\\\"\"}",
        ),
        (b"a,b\n1,caf\xe9\n", "line 2", "encoding => 'windows-1252'", "{\"a\":1,\"b\":\"café\"}"),
        (b"1,x\n2,y\n", "line 1", "header => false", "{\"column1\":2,\"column2\":\"y\"}"),
        (b"land,2024\nNO,5\n", "line 1", "header => true", "{\"land\":\"NO\",\"2024\":5}"),
        (b"a,b\nx,y\na,b\n", "line 3", "header => true", "{\"a\":\"a\",\"b\":\"b\"}"),
        (b"a;b\nx;1.234\n", "line 2", "thousands => '.'", "{\"a\":\"x\",\"b\":1234}"),
        (b"a\n01/02/2025\n", "line 2", "date_format => '%d/%m/%Y'", "{\"a\":\"2025-02-01\"}"),
        (b"a\n31/01/25\n", "line 2", "date_format => '%d/%m/%y'", "{\"a\":\"2025-01-31\"}"),
        (b"a,b\nx,\"1,250\"\n", "line 2", "thousands => ','", "{\"a\":\"x\",\"b\":1250}"),
        (b"a,b\nx,\"1,2\"\n", "line 2", "text_columns => 'b'", "{\"a\":\"x\",\"b\":\"1,2\"}"),
        (b"a,b\nx,1\ny,2\nTotal,3\n", "line 4", "skip_last => 1", "{\"a\":\"y\",\"b\":2}"),
        (b"a,b\n,kg\nx,1\ny,2\n", "line 2", "skip_first => 1", "{\"a\":\"y\",\"b\":2}"),
        (b"Trips, March\na,b\nx,1\ny,2\n", "line 2", "skip => 1", "{\"a\":\"y\",\"b\":2}"),
        (b"Trips\na,b\n1,x\n", "line 2", "skip => 1", "{\"a\":1,\"b\":\"x\"}"),
        (
            b"name\nSmith, John\nDoe, Jane\n",
            "line 2",
            "delimiter => '|'",
            "{\"name\":\"Doe, Jane\"}",
        ),
    ];
    for (contents, line, option, last_row) in cases {
        let name = option.split(' ').next().unwrap();
        Folder::new()
            .with("f.csv", contents)
            .refuses("SELECT * FROM '@/f.csv'", &["f.csv", line, name])
            .await;
        assert_eq!(read(contents, &format!(", {option}")).await.lines().last(), Some(last_row));
    }
}

#[tokio::test]
async fn fractions_are_not_respelled_on_their_way_into_a_text_column() {
    let folder = Folder::new().with("f.csv", "id,version\n1,1.10\n");
    folder.rows("CREATE TABLE t (id STRING, version STRING)").await;
    for sql in [
        "INSERT INTO t SELECT * FROM '@/f.csv'",
        "INSERT INTO t BY NAME FROM '@/f.csv'",
        "MERGE INTO t USING '@/f.csv' s ON t.id = s.id WHEN NOT MATCHED THEN INSERT *",
    ] {
        folder.refuses(sql, &["text_columns => 'version'"]).await;
    }
    folder.rows("INSERT INTO t FROM read_csv('@/f.csv', text_columns => 'version')").await;
    assert_eq!(folder.rows("FROM t").await, r#"{"id":"1","version":"1.10"}"#);
}

#[tokio::test]
async fn a_row_with_too_many_cells_is_refused() {
    let folder = Folder::new().with("f.csv", "a,b\n1,\"x\ny\"\n2,p,q\n");
    folder.refuses("SELECT * FROM '@/f.csv'", &["line 4", "3 cells"]).await;
}

#[tokio::test]
async fn a_type_that_changes_late_is_seen_or_refused() {
    let rows: String = (0..20_000).map(|row| format!("{row}\n")).collect();
    let folder = Folder::new().with("f.csv", format!("zip\n{rows}00501\n"));
    assert_eq!(
        folder.rows("SELECT count(*) n FROM '@/f.csv' WHERE zip = '00501'").await,
        "{\"n\":1}"
    );
    let sampled = "SELECT max(zip) m FROM read_csv('@/f.csv', sample_rows => 100";
    folder.refuses(&format!("{sampled})"), &["line 20002", "00501", "text_columns => 'zip'"]).await;
    assert_eq!(
        folder.rows(&format!("{sampled}, text_columns => 'zip')")).await,
        "{\"m\":\"9999\"}"
    );
}

#[tokio::test]
async fn a_local_notation_with_one_reading_needs_no_option() {
    let texts = [
        "day,at,sum\n31/01/2025,01/02/2025 20:30,\"-1,250.5\"\n",
        "day,at,sum\n1/31/2025,2/1/2025 8:30:00 PM,−1250.5\n",
        "day,at,sum\n31-Jan-25,1-Feb-25 20:30,-1250.5\n",
        "day;at;sum\n31.01.2025;01.02.2025 20:30:00;-1.250,5\n",
        "day;at;sum\n31 Jan 2025;1 February 2025 20:30;-1\u{a0}250,5\n",
    ];
    for text in texts {
        let expected = r#"{"day":"2025-01-31","at":"2025-02-01T20:30:00","sum":-1250.5}"#;
        assert_eq!(read(text, "").await, expected, "{text}");
    }
}

#[tokio::test]
async fn options_spell_out_a_local_notation() {
    let options = ", date_format => '%d.%m.%Y', null => 'n/a', decimal => ',', thousands => '.'";
    let rows = read("day;sum\n01.02.2025;1.234,5\nn/a;n/a\n", options).await;
    assert_eq!(rows, "{\"day\":\"2025-02-01\",\"sum\":1234.5}\n{\"day\":null,\"sum\":null}");
    Folder::new()
        .refuses(
            "SELECT * FROM read_csv('@/f.csv', delim => ';')",
            &["no option delim", "delimiter"],
        )
        .await;
}

#[tokio::test]
async fn an_option_that_cannot_work_is_refused() {
    let folder = Folder::new().with("f.csv", "a,b\n1,x\n");
    folder.refuses("FROM read_csv('@/f.csv', date_format => '%Q')", &["strftime"]).await;
    folder.refuses("FROM read_csv('@/f.csv', delimiter => '\"')", &["must differ"]).await;
    folder.refuses("COPY (SELECT 1) TO '@/out.csv' (DELIMITER '\"')", &["the quote"]).await;
}

#[tokio::test]
async fn a_sum_of_text_is_the_querys_fault() {
    let folder = Folder::new().with("f.csv", "a\nx\n");
    let error = folder.try_rows("SELECT sum(a) FROM '@/f.csv'").await.unwrap_err();
    assert!(error.message().starts_with("No function matches"), "{error}");
}

#[tokio::test]
async fn every_column_gets_a_name_of_its_own() {
    assert_eq!(read(",id,ID\n1,2,3\n", "").await, "{\"column1\":1,\"id\":2,\"ID_2\":3}");
}

#[tokio::test]
async fn the_files_of_a_glob_match_by_name() {
    let folder = Folder::new()
        .with("1.csv", "a,b\n1,x\n")
        .with("2.csv", "B;A\ny;2.5\n")
        .with(".3.csv", "hidden");
    assert_eq!(
        folder.rows("SELECT * FROM '@/*.csv' ORDER BY a").await,
        "{\"a\":1.0,\"b\":\"x\"}\n{\"a\":2.5,\"b\":\"y\"}"
    );
    let folder = folder.with("3.csv", "a\n3\n");
    folder.refuses("SELECT * FROM '@/*.csv'", &["3.csv lacks column b", "union_by_name"]).await;
    let sql = "SELECT count(*) n, count(b) b FROM read_csv('@/*.csv', union_by_name => true)";
    assert_eq!(folder.rows(sql).await, "{\"n\":3,\"b\":2}");
}

#[tokio::test]
async fn a_missing_or_empty_file_or_a_folder_is_named() {
    let folder = Folder::new().with("empty.csv", "");
    folder.refuses("SELECT * FROM '@/none.csv'", &["cannot read", "none.csv"]).await;
    folder.refuses("SELECT * FROM '@/none*.csv'", &["no file matches"]).await;
    folder.refuses("SELECT * FROM '@/empty.csv'", &["empty.csv is empty"]).await;
    folder.refuses("SELECT * FROM read_parquet('@')", &["is a folder", "iceberg_scan"]).await;
}
