//! The same values in each way that Parquet can store them.

use std::fs::File;

use iceberg_datafusion::arrow::array::RecordBatch;
use iceberg_datafusion::arrow::compute::concat_batches;
use parquet::arrow::ArrowWriter;
use parquet::file::properties::{WriterProperties, WriterVersion};

use super::*;

const COLUMNS: &str =
    "id BIGINT, few INT, runs DATE, sparse DOUBLE, never FLOAT, small DECIMAL(7, 2),
    medium DECIMAL(15, 2), wide DECIMAL(30, 3), name STRING, at TIMESTAMP";
const ROWS: &str = "SELECT value AS id,
    CAST(nullif(value * 7 % 13, 3) - 6 AS INT) AS few,
    CASE WHEN value % 900 < 700 THEN DATE '2020-01-01' + CAST(value / 300 AS INT) END AS runs,
    CASE WHEN value % 97 = 0 THEN CAST(value AS DOUBLE) / 8 END AS sparse,
    CAST(NULL AS FLOAT) AS never,
    CAST(nullif(value * 31 % 1021, 5) - 500 AS DECIMAL(7, 2)) AS small,
    CAST(value * 7919 - 9000000 AS DECIMAL(15, 2)) AS medium,
    CAST(CAST(nullif(value % 50, 7) - 25 AS DECIMAL(5, 0)) * 10000000000000000000001 AS DECIMAL(30, 3)) AS wide,
    'n' || value % 5 AS name,
    CAST(to_timestamp_micros(value * 1000003) AS TIMESTAMP) AS at
    FROM range(5000)";

#[tokio::test]
async fn every_encoding_gives_the_values_that_were_written() {
    let warehouse = Warehouse::default();
    let batches = warehouse.session().query(ROWS).await.unwrap().collect().await.unwrap();
    let written: RecordBatch = concat_batches(&batches[0].schema(), &batches).unwrap();
    let pages = |rows| {
        WriterProperties::builder().set_write_batch_size(rows).set_data_page_row_count_limit(rows)
    };
    let layouts = [
        pages(5000),
        pages(333).set_max_row_group_row_count(Some(1700)),
        pages(100).set_dictionary_enabled(false),
        pages(100).set_dictionary_page_size_limit(1000),
        pages(777).set_writer_version(WriterVersion::PARQUET_2_0),
        pages(100)
            .set_writer_version(WriterVersion::PARQUET_2_0)
            .set_dictionary_page_size_limit(1000),
    ];
    let mut expected = tests::cells(warehouse.session(), ROWS).await.unwrap();
    expected.sort();
    for (number, layout) in layouts.into_iter().enumerate() {
        let path = warehouse.path().join(format!("{number}.parquet"));
        let mut writer = ArrowWriter::try_new(
            File::create(&path).unwrap(),
            written.schema(),
            Some(layout.build()),
        )
        .unwrap();
        writer.write(&written).unwrap();
        writer.close().unwrap();
        let script = format!(
            "CREATE TABLE t{number} ({COLUMNS}); CALL system.add_files('t{number}', '{}');
             SET datafusion.execution.batch_size = {}; SELECT * FROM t{number}",
            path.display(),
            [8192, 1001][number % 2],
        );
        let mut rows = tests::run_script(warehouse.session(), &script).await.unwrap();
        rows.sort();
        assert!(rows == expected, "layout {number}");
    }
}
