use iceberg_datafusion::arrow::array::AsArray;
use iceberg_datafusion::arrow::datatypes::Int32Type;
use iceberg_datafusion::arrow::ipc::reader::StreamReader;

use crate::sandbox::Sandbox;

const TEXTS: &str =
    "SELECT * FROM (VALUES (1, 'a,b'), (20, ''), (NULL, NULL), (-4, 'say \"hi\"')) AS t(n, s)";

#[test]
fn csv_tells_null_from_the_empty_string() {
    assert_eq!(
        Sandbox::new().print("csv", TEXTS),
        "n,s\n1,\"a,b\"\n20,\"\"\n,\n-4,\"say \"\"hi\"\"\"\n"
    );
}

#[test]
fn csv_never_prints_a_row_as_a_blank_line() {
    assert_eq!(Sandbox::new().print("csv", "SELECT NULL AS a"), "a\n\"\"\n");
}

#[test]
fn csv_gives_nested_values_as_json() {
    let sql = "SELECT ['a, b', NULL] AS l, {'x': 'NULL'} AS s";
    let row = r#""[""a, b"",null]","{""x"":""NULL""}""#;
    assert_eq!(Sandbox::new().print("csv", sql), format!("l,s\n{row}\n"));
}

#[test]
fn an_empty_result_is_still_a_valid_document() {
    let (sandbox, sql) = (Sandbox::new(), "SELECT 1 AS a WHERE false");
    assert_eq!(
        ["csv", "jsonl", "json"].map(|format| sandbox.print(format, sql)),
        ["a\n", "", "[]\n"]
    );
}

#[test]
fn json_loses_no_value() {
    let sql = "SELECT 9223372036854775807 AS big, 123456789012345678.91 AS exact, CAST('NaN' AS DOUBLE) AS nan, \
               NULL AS nothing, MAP {1: 'a'} AS m, named_struct('x', [1, NULL]) AS s, \
               TIMESTAMP '2999-01-01 00:00:00.5' AS at, '{\"a\": [1]}' -> 'a' AS j";
    assert_eq!(
        Sandbox::new().print("jsonl", sql),
        "{\"big\":9223372036854775807,\"exact\":123456789012345678.91,\"nan\":\"NaN\",\"nothing\":null,\
         \"m\":{\"1\":\"a\"},\"s\":{\"x\":[1,null]},\"at\":\"2999-01-01T00:00:00.500\",\"j\":[1]}\n"
    );
}

#[test]
fn json_keeps_columns_that_share_a_name() {
    let sql = "SELECT * FROM (SELECT 1 AS id) a, (SELECT 2 AS id) b";
    assert_eq!(Sandbox::new().print("json", sql), "[\n{\"id\":1,\"id_2\":2}\n]\n");
}

#[test]
fn uuids_print_as_uuids() {
    let sql = "CREATE TABLE t (u UUID); INSERT INTO t VALUES ('f79c3e09-677c-4bbd-a479-3f349cb785e7'); SELECT * FROM t";
    assert_eq!(
        Sandbox::new().print("csv", sql),
        "count\n1\nu\nf79c3e09-677c-4bbd-a479-3f349cb785e7\n"
    );
}

#[test]
fn a_spreadsheet_gets_no_formula_and_keeps_its_numbers() {
    let sql = "SELECT '=1+1' AS \"@a\", ' +2' AS b, -3 AS c, '-3' AS d, 'x;=y' AS e";
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.print("spreadsheet", sql), "'@a,b,c,d,e\n'=1+1,' +2,-3,'-3,\"x;=y\"\n");
    assert_eq!(sandbox.print("csv", sql), "@a,b,c,d,e\n=1+1, +2,-3,-3,x;=y\n");
}

#[test]
fn markdown_keeps_text_as_text() {
    let printed = Sandbox::new().print("markdown", "SELECT 1 AS row_id, '<b>a|b</b>' AS s");
    assert_eq!(printed, "| row_id | s |\n| ---: | --- |\n| 1 | \\<b\\>a\\|b\\</b\\> |\n\n");
}

#[test]
fn a_table_aligns_numbers_and_wide_characters_and_escapes_controls() {
    let sql = "SELECT * FROM (VALUES (5, '北京'), (100, chr(27) || '[2J'), (NULL, 'a' || chr(10))) AS t(n, s)";
    let expected = "\
┌──────┬───────────┐
│    n │ s         │
├──────┼───────────┤
│    5 │ 北京      │
│  100 │ \\u{1b}[2J │
│ NULL │ a\\n       │
└──────┴───────────┘
";
    assert_eq!(Sandbox::new().print("table", sql), expected);
}

#[test]
fn a_piped_table_is_never_abridged() {
    let printed = Sandbox::new().print("table", "SELECT * FROM generate_series(1, 20000)");
    assert_eq!(printed.lines().count(), 20_000 + 4);
}

#[test]
fn ddl_prints_nothing_on_standard_output() {
    let sandbox = Sandbox::new();
    for format in ["table", "csv", "jsonl"] {
        assert_eq!(sandbox.print(format, "CREATE TABLE t (a INT); DROP TABLE t"), "");
    }
}

#[test]
fn arrow_is_a_stream_of_the_querys_rows_alone() {
    let sql = format!(
        "CREATE TABLE t (n INT, s STRING); INSERT INTO t {TEXTS}; SELECT n FROM t ORDER BY n"
    );
    let output = Sandbox::new().command(&["--format", "arrow", "-c", &sql]).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let batches =
        StreamReader::try_new(output.stdout.as_slice(), None).unwrap().map(Result::unwrap);
    let values = batches.flat_map(|batch| Vec::from_iter(batch["n"].as_primitive::<Int32Type>()));
    assert_eq!(Vec::from_iter(values), [Some(-4), Some(1), Some(20), None]);
}

#[test]
fn copy_to_standard_output_prints_the_file_and_no_count() {
    let sandbox = Sandbox::new();
    let copy = |rest: &str| format!("COPY (SELECT 1 AS a, 'x;y' AS b) TO {rest}");
    assert_eq!(sandbox.print("json", &copy("STDOUT")), "a,b\n1,x;y\n");
    assert_eq!(
        sandbox.print("csv", &copy("'/dev/stdout' (DELIMITER ';', HEADER false)")),
        "1;\"x;y\"\n"
    );
    assert_eq!(
        sandbox.run(&["--read-only", "-c", &copy("STDOUT (FORMAT json)")]).ok(),
        "{\"a\":1,\"b\":\"x;y\"}\n"
    );
    let parquet =
        sandbox.command(&["-c", &copy("STDOUT (FORMAT parquet)")]).output().unwrap().stdout;
    assert_eq!(
        sandbox.write("f.parquet", parquet).print("csv", "FROM 'f.parquet'"),
        "a,b\n1,x;y\n"
    );
    sandbox.run(&["-c", "COPY (SELECT 1 / value FROM range(2)) TO STDOUT"]).fails(1, "zero");
}
