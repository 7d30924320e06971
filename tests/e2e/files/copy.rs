use super::Folder;

const CREATE: &str = "CREATE TABLE t AS SELECT * FROM (VALUES \
    (1, 'a,\"b\"' || chr(10) || 'c', 1e300, DATE '1969-12-31', TIMESTAMP '2999-01-01 00:00:00.000001'), \
    (2, '', NULL, NULL, NULL), (3, NULL, -0.5, NULL, NULL)) AS v(id, text, ratio, day, at)";

#[tokio::test]
async fn each_format_reads_back_what_was_written() {
    let folder = Folder::new();
    folder.rows(CREATE).await;
    let expected = folder.rows("SELECT * FROM t ORDER BY id").await;
    for name in ["a.csv", "b.tsv.gz", "c.csv.bz2", "d.jsonl.zst", "e.json.xz", "50% #1.parquet"] {
        folder.rows(&format!("COPY t TO '@/{name}'")).await;
        folder.rows(&format!("CREATE OR REPLACE TABLE back AS SELECT * FROM '@/{name}'")).await;
        assert_eq!(folder.rows("SELECT * FROM back ORDER BY id").await, expected, "{name}");
    }
}

#[tokio::test]
async fn parquet_types_that_iceberg_lacks_load_without_loss() {
    let folder = Folder::new();
    let query = "SELECT NULL AS nothing, arrow_cast('18446744073709551615', 'UInt64') AS big";
    folder.rows(&format!("COPY ({query}) TO '@/f.parquet'")).await;
    folder.rows("CREATE TABLE t AS SELECT * FROM '@/f.parquet'").await;
    assert_eq!(
        folder.rows("SELECT * FROM t").await,
        r#"{"nothing":null,"big":18446744073709551615}"#
    );
}

#[tokio::test]
async fn a_column_that_a_parquet_file_lacks_is_null() {
    let folder = Folder::new();
    folder.rows("COPY (SELECT 1 AS a) TO '@/1.parquet'").await;
    folder.rows("COPY (SELECT 2 AS a, 3 AS b) TO '@/2.parquet'").await;
    assert_eq!(
        folder.rows("SELECT * FROM '@/*.parquet' ORDER BY a").await,
        "{\"a\":1,\"b\":null}\n{\"a\":2,\"b\":3}"
    );
    assert_eq!(folder.rows("SELECT count(b) n FROM '@/*.parquet'").await, "{\"n\":1}");
}

#[tokio::test]
async fn options_choose_the_format() {
    let folder = Folder::new();
    folder.rows("COPY (SELECT '=1' a, 2 b) TO '@/out' (FORMAT spreadsheet, DELIMITER ';', HEADER false)").await;
    assert_eq!(folder.read("out"), "'=1;2\n");
    folder.refuses("COPY (SELECT 1) TO '@/out'", &["FORMAT csv"]).await;
    folder.refuses("COPY (SELECT 1) TO '@/out.parquet' (HEADER)", &["only to CSV"]).await;
    folder.refuses("COPY (SELECT 1) TO '@/out.csv' (APPEND)", &["no option append"]).await;
    folder.refuses("COPY (SELECT 1) TO '@' (FORMAT csv)", &["not a regular file"]).await;
}

#[tokio::test]
async fn a_failed_copy_leaves_the_old_file_and_no_other() {
    let folder = Folder::new().with("out.csv", "old");
    let query = "SELECT 1 / (20000 - value) FROM generate_series(1, 20000)";
    folder.refuses(&format!("COPY ({query}) TO '@/out.csv'"), &["zero"]).await;
    assert_eq!(folder.read("out.csv"), "old");
    assert_eq!(std::fs::read_dir(folder.root.path()).unwrap().count(), 1);
}

#[tokio::test]
async fn a_truncated_archive_is_an_error() {
    let folder = Folder::new();
    folder.rows("COPY (SELECT * FROM generate_series(1, 5000)) TO '@/whole.csv.gz'").await;
    let bytes = std::fs::read(folder.root.path().join("whole.csv.gz")).unwrap();
    folder
        .with("cut.csv.gz", &bytes[..bytes.len() / 2])
        .refuses("SELECT * FROM '@/cut.csv.gz'", &["cut.csv.gz"])
        .await;
}
