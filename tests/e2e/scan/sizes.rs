//! What a scan holds and fetches: wide rows, wide structs, large pages and very many files.

use std::fs::File;

use iceberg_datafusion::SessionOptions;
use iceberg_datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use tests::{cells, run_script};

use super::*;

/// A table `t` of one file, whose column `s` has these texts.
async fn texts(texts: Vec<String>) -> Warehouse {
    let warehouse = Warehouse::default();
    let batch = RecordBatch::try_from_iter([("s", Arc::new(StringArray::from(texts)) as ArrayRef)])
        .unwrap();
    let path = warehouse.path().join("s.parquet");
    let properties =
        WriterProperties::builder().set_compression(Compression::GZIP(Default::default()));
    let properties = Some(properties.set_dictionary_enabled(false).set_write_batch_size(1).build());
    let mut writer =
        ArrowWriter::try_new(File::create(&path).unwrap(), batch.schema(), properties).unwrap();
    writer.write(&batch).unwrap();
    writer.close().unwrap();
    warehouse
        .run(&format!(
            "CREATE TABLE t (s STRING); CALL system.add_files('t', '{}')",
            path.display()
        ))
        .await;
    warehouse
}

#[tokio::test]
async fn wide_rows_come_in_small_batches() {
    let warehouse = texts(vec!["x".repeat(1 << 20); 40]).await;
    for source in ["t".to_owned(), format!("'{}/s.parquet'", warehouse.path().display())] {
        let rows = warehouse.session().query(&format!("SELECT s FROM {source}")).await.unwrap();
        let sizes: Vec<_> =
            rows.collect().await.unwrap().iter().map(RecordBatch::num_rows).collect();
        assert_eq!(sizes, [8; 5], "{source}");
    }
}

#[tokio::test]
async fn a_page_that_is_larger_than_the_memory_limit_is_refused() {
    let warehouse = texts(vec!["x".repeat(20 << 20)]).await;
    let query = "SELECT octet_length(s) FROM t";
    let limited = warehouse.second_session(SessionOptions::default().with_memory_limit(16 << 20));
    let error = cells(&limited, query).await.unwrap_err().to_string();
    assert!(
        error.contains("a page inflates to more than 16 MiB; raise the memory limit"),
        "{error}"
    );
    assert_eq!(cells(warehouse.session(), query).await.unwrap(), [["20971520"]]);

    // The header now says that the page inflates to one byte.
    let path = warehouse.path().join("s.parquet");
    let mut file = std::fs::read(&path).unwrap();
    file[7..11].copy_from_slice(&[0x82, 0x80, 0x80, 0]);
    std::fs::write(path, file).unwrap();
    let error = cells(&limited, query).await.unwrap_err().to_string();
    assert!(error.contains("a page inflates to more than 16 MiB"), "{error}");
}

#[tokio::test]
async fn only_the_used_fields_of_a_struct_are_fetched() {
    let warehouse = Warehouse::default();
    let rows = "SELECT value AS id, CASE WHEN value % 10 > 0 THEN named_struct('text', sha512(CAST(value AS STRING)),
        'inner', named_struct('a', value % 7, 'b', md5(CAST(value AS STRING)))) END AS s FROM range(20000)";
    warehouse.run(&format!("CREATE TABLE t AS {rows}; ALTER TABLE t ADD COLUMN s.late INT")).await;
    let recorder = Recorder::default();
    let stock = Stock::with(&warehouse, &["t"], SessionConfig::new(), recorder).await.corrected();
    let decoded = async |sql: &str| {
        let plan = stock.rows(&format!("EXPLAIN ANALYZE VERBOSE {sql}")).await.concat();
        plan.split(" bytes_scanned=").nth(1).unwrap().split([',', ']']).next().unwrap().to_owned()
    };
    let narrow =
        "SELECT sum(x.s.inner.a), count(x.s.late) FROM (SELECT * FROM t WHERE s.inner.a < 2) x";
    assert_eq!(stock.rows(narrow).await, ["2572|0"]);
    assert!(!decoded(narrow).await.ends_with('M'));
    let whole = "SELECT max(s.inner.a), count(s) FROM t";
    assert_eq!(stock.rows(whole).await, ["6|18000"]);
    assert!(decoded(whole).await.ends_with('M'));
    assert_eq!(stock.rows("SELECT count(*) FROM t WHERE s.late IS NULL").await, ["20000"]);
}

#[tokio::test]
async fn files_that_are_too_many_to_list_are_read_a_manifest_at_a_time() {
    let warehouse = Warehouse::default();
    let script = "CREATE TABLE t (id BIGINT, k BIGINT) PARTITIONED BY (k) TBLPROPERTIES ('write.delete.mode' = 'merge-on-read');
        ALTER TABLE t WRITE ORDERED BY id;
        INSERT INTO t SELECT value, value % 10 FROM range(100);
        INSERT INTO t SELECT value, value % 20 FROM range(100, 200);
        DELETE FROM t WHERE id % 3 = 0";
    warehouse.run(script).await;
    let limited = warehouse.second_session(SessionOptions::default().with_memory_limit(40 << 10));
    let plan = run_script(&limited, "EXPLAIN FORMAT INDENT SELECT * FROM t")
        .await
        .unwrap()
        .concat()
        .concat();
    assert!(plan.contains("-m0.avro") && plan.contains("files_after_column_pruning=30"), "{plan}");
    for query in [
        "SELECT count(*), sum(id), max(k) FROM t",
        "SELECT count(*), min(id) FROM t WHERE id > 50 AND k <> 3",
    ] {
        assert_eq!(
            cells(&limited, query).await.unwrap(),
            cells(warehouse.session(), query).await.unwrap()
        );
    }
}
