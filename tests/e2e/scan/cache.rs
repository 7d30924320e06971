//! Row groups, pages, and the cache of decoded columns.

use std::fs::File;

use iceberg_datafusion::DataCache;
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;

use super::*;

/// One file of three row groups of 300 rows, in pages of 20, with every seventh row deleted.
async fn numbers(cache_bytes: usize) -> (Warehouse, Stock, Arc<DataCache>) {
    let warehouse = Warehouse::default();
    let rows = "SELECT value AS id, md5(CAST(value AS STRING)) AS name, -value AS other FROM generate_series(0, 899)";
    let batches = warehouse.session().query(rows).await.unwrap().collect().await.unwrap();
    let properties = WriterProperties::builder()
        .set_max_row_group_row_count(Some(300))
        .set_write_batch_size(20)
        .set_data_page_row_count_limit(20)
        .set_column_bloom_filter_enabled("name".into(), true);
    let path = warehouse.path().join("n.parquet");
    let mut writer = ArrowWriter::try_new(
        File::create(&path).unwrap(),
        batches[0].schema(),
        Some(properties.build()),
    )
    .unwrap();
    batches.iter().for_each(|batch| writer.write(batch).unwrap());
    writer.close().unwrap();
    warehouse
        .run(&format!(
            "CREATE TABLE n (id BIGINT, name STRING, other BIGINT) TBLPROPERTIES ('write.delete.mode' = 'merge-on-read');
            CALL system.add_files('n', '`parquet`.`{}`');
            DELETE FROM n WHERE id % 7 = 0",
            path.display()
        ))
        .await;
    let cache = Arc::new(DataCache::new(cache_bytes));
    let config = SessionConfig::new().with_batch_size(64).with_extension(cache.clone());
    let stock = Stock::with(&warehouse, &["n"], config, Recorder::default()).await;
    (warehouse, stock, cache)
}

#[tokio::test]
async fn selective_queries_decode_only_what_may_match() {
    let (_warehouse, stock, _) = numbers(1 << 20).await;
    let range = "SELECT other FROM n WHERE id BETWEEN 405 AND 407";
    assert_eq!(stock.counter(range, "row_groups_pruned").await, 2);
    assert_eq!(stock.counter(range, "rows_decoded").await, 20);
    assert_eq!(stock.rows(range).await, ["-405", "-407"]);
    assert_eq!(
        stock.counter("SELECT name FROM n WHERE name = md5('500')", "rows_decoded").await / 301,
        0,
        "bloom filters"
    );
    assert_eq!(
        stock.counter("SELECT other FROM n WHERE name = md5('500')", "rows_decoded").await,
        1
    );
}

#[tokio::test]
async fn cached_columns_join_fresh_ones_and_later_deletes() {
    let (warehouse, stock, _) = numbers(1 << 20).await;
    let total = "SELECT count(*), sum(other) FROM n";
    assert_eq!(stock.rows(total).await, ["771|-346758"]);
    assert_eq!(stock.counter(total, "rows_decoded").await, 0);
    assert_eq!(stock.rows("SELECT count(*) FROM n WHERE id + other = 0").await, ["771"]);
    let scattered = "SELECT id, other, name = md5(CAST(id AS STRING)) FROM n WHERE id IN (5, 7, 250, 610) ORDER BY id";
    assert_eq!(stock.rows(scattered).await, ["5|-5|true", "250|-250|true", "610|-610|true"]);
    warehouse.run("DELETE FROM n WHERE id = 8").await;
    assert_eq!(stock.rows(total).await, ["770|-346750"]);
    assert_eq!(stock.counter(total, "rows_decoded").await, 0);
}

#[tokio::test]
async fn the_cache_keeps_within_its_size() {
    for bytes in [0, 40_000] {
        let (_warehouse, stock, cache) = numbers(bytes).await;
        for _ in 0..2 {
            assert_eq!(
                stock.rows("SELECT count(DISTINCT name), sum(id + other) FROM n").await,
                ["771|0"]
            );
        }
        assert!(
            cache.used_bytes() <= bytes && (cache.used_bytes() > 0) == (bytes > 0),
            "{cache:?}"
        );
    }
}

#[tokio::test]
async fn a_large_scan_keeps_only_columns_that_were_read_before() {
    let (_warehouse, stock, cache) = numbers(256 << 10).await;
    let query = "SELECT count(DISTINCT name), sum(id) FROM n";
    assert_eq!(stock.counter(query, "rows_decoded").await, 900);
    assert_eq!(cache.used_bytes(), 0);
    assert_eq!(stock.counter(query, "rows_decoded").await, 900);
    assert_eq!(stock.counter(query, "rows_decoded").await, 0);
    assert_eq!(stock.rows(query).await, ["771|346758"]);
}

#[tokio::test]
async fn positions_count_from_the_start_of_the_file() {
    let (warehouse, ..) = numbers(0).await;
    assert_eq!(
        warehouse.run("SELECT _pos FROM n WHERE id IN (405, 406, 899) ORDER BY 1").await,
        ["405", "899"]
    );
    assert_eq!(
        warehouse.run("SELECT _pos, other FROM n WHERE name = md5('500')").await,
        ["500|-500"]
    );
}
