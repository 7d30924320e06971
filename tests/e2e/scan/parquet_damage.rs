//! Damage inside a Parquet file. A page's checksum must expose it, and an index's must not matter.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use iceberg_core::manifest::DataFile;
use iceberg_core::spec::Operation;
use iceberg_core::transaction::{SnapshotChange, Transaction};
use iceberg_datafusion::SessionOptions;
use iceberg_datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use parquet::arrow::ArrowWriter;
use parquet::file::metadata::{
    ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataReader, ParquetMetaDataWriter,
};
use parquet::file::properties::WriterProperties;
use parquet::file::statistics::Statistics;
use serde_json::json;
use tests::{Warehouse, cells};

/// `rows.parquet` has the ids 0 to 99, each with an amount of a million more.
fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/pyarrow").join(name))
        .unwrap()
}

/// Flips the lowest bit of the first value that is `number`, which leaves a file that decodes.
fn flipped(mut file: Vec<u8>, number: i64) -> Vec<u8> {
    let at = file.windows(8).position(|bytes| bytes == number.to_le_bytes()).unwrap();
    file[at] ^= 1;
    file
}

fn put(warehouse: &Warehouse, name: &str, contents: &[u8]) -> PathBuf {
    let path = warehouse.path().join(name);
    std::fs::write(&path, contents).unwrap();
    path
}

/// A warehouse whose table `t` has this one file, and the two ways to read it.
async fn table_of(contents: &[u8]) -> (Warehouse, [String; 2]) {
    let warehouse = Warehouse::default();
    let path = put(&warehouse, "rows.parquet", contents).display().to_string();
    let script =
        format!("CREATE TABLE t (id BIGINT, amount BIGINT); CALL system.add_files('t', '{path}')");
    warehouse.run(&script).await;
    (warehouse, ["t".to_owned(), format!("read_parquet('{path}')")])
}

async fn assert_exposed(warehouse: &Warehouse, statement: &str, file: &str) {
    let error = warehouse.error(statement).await.to_string();
    let named = format!("cannot read {}", warehouse.path().display());
    let parts = [named.as_str(), file, "checksum"];
    assert!(
        parts.iter().all(|part| error.replace("file://", "").contains(part)),
        "{statement}: {error}"
    );
}

#[tokio::test]
async fn a_flipped_bit_in_a_data_file_is_an_error() {
    let (intact, names) = table_of(&fixture("rows.parquet")).await;
    for name in names {
        assert_eq!(intact.run(&format!("SELECT sum(amount) FROM {name}")).await, ["100004950"]);
    }
    let (warehouse, names) = table_of(&flipped(fixture("rows.parquet"), 1_000_041)).await;
    for name in names {
        for query in ["SELECT sum(amount) FROM @", "SELECT amount FROM @ WHERE id = 41"] {
            assert_exposed(&warehouse, &query.replace('@', &name), "rows.parquet").await;
        }
    }
    warehouse.run("ALTER TABLE t CREATE TAG before; ALTER TABLE t CREATE BRANCH emptied; TRUNCATE t.branch_emptied").await;
    for statement in [
        "DELETE FROM t WHERE id = 1",
        "CALL system.rewrite_data_files('t', options => map('rewrite-all', 'true'))",
        "FROM table_changes('t', 'before', 'emptied')",
    ] {
        assert_exposed(&warehouse, statement, "rows.parquet").await;
    }
}

/// Commits a delete file for the one data file of `t`.
async fn add_deletes(warehouse: &Warehouse, name: &str, contents: &[u8]) {
    let table = warehouse.session().load_table("t").await.unwrap();
    let data = table.scan().plan().await.unwrap().tasks[0].file().clone();
    let mut file = serde_json::to_value(&data).unwrap();
    file["path"] = json!(put(warehouse, name, contents));
    (file["record_count"], file["file_size_in_bytes"]) = (json!(3), json!(contents.len()));
    (file["metrics"], file["split_offsets"]) = (json!([]), json!([]));
    if name == "keys.parquet" {
        (file["content"], file["equality_ids"]) = (json!("EqualityDeletes"), json!([2]));
    } else {
        (file["content"], file["referenced_data_file"]) =
            (json!("PositionDeletes"), json!(data.path()));
    }
    let file: DataFile = serde_json::from_value(file).unwrap();
    let mut transaction = Transaction::new(&table);
    transaction.add(SnapshotChange::new(Operation::Delete).add_files([file]));
    transaction.commit().await.unwrap();
}

#[tokio::test]
async fn a_flipped_bit_in_a_delete_file_is_an_error() {
    const QUERY: &str = "SELECT id FROM t WHERE id BETWEEN 39 AND 43 ORDER BY id";
    for (name, value) in [("keys.parquet", 1_000_041), ("positions.parquet", 41)] {
        let (intact, _) = table_of(&fixture("rows.parquet")).await;
        add_deletes(&intact, name, &fixture(name)).await;
        assert_eq!(intact.run(QUERY).await, ["39", "43"]);

        let (warehouse, _) = table_of(&fixture("rows.parquet")).await;
        add_deletes(&warehouse, name, &flipped(fixture(name), value)).await;
        assert_exposed(&warehouse, QUERY, name).await;
    }
}

fn footer(file: &[u8]) -> ParquetMetaData {
    ParquetMetaDataReader::new().parse_and_finish(&Bytes::copy_from_slice(file)).unwrap()
}

/// The file with another footer, in which `edit` has changed the column `id`.
fn with_chunk(file: &[u8], edit: impl Fn(ColumnChunkMetaData) -> ColumnChunkMetaData) -> Vec<u8> {
    let mut builder = footer(file).into_builder();
    let mut groups = builder.take_row_groups();
    groups[0].columns_mut()[0] = edit(groups[0].column(0).clone());
    let mut edited = file.to_vec();
    ParquetMetaDataWriter::new(&mut edited, &builder.set_row_groups(groups).build())
        .finish()
        .unwrap();
    edited
}

#[tokio::test]
async fn a_file_is_read_without_an_index_that_cannot_be_decoded() {
    let whole = fixture("rows.parquet");
    let id = footer(&whole).row_group(0).column(0).clone();
    let overwritten = |at: usize, bytes: &[u8]| {
        let mut file = whole.clone();
        file[at..at + bytes.len()].copy_from_slice(bytes);
        file
    };
    let [bounds, pages, bloom] =
        [id.column_index_offset(), id.offset_index_offset(), id.bloom_filter_offset()]
            .map(|offset| offset.unwrap() as usize);
    // The header of the last list of four i64, which holds the null counts. Some old writers declared i16.
    let index = &whole[bounds..bounds + id.column_index_length().unwrap() as usize];
    let null_counts =
        bounds + index.windows(5).position(|bytes| bytes == [0x46, 0, 0, 0, 0]).unwrap();
    let bloom_of = |length| {
        with_chunk(&whole, |id| {
            id.into_builder().set_bloom_filter_length(Some(length)).build().unwrap()
        })
    };
    let beyond_the_end = |id: ColumnChunkMetaData| {
        id.into_builder().set_column_index_offset(Some(1 << 20)).build().unwrap()
    };
    for (damage, file) in [
        ("the type of a list", overwritten(null_counts, &[0x44])),
        ("the column index", overwritten(bounds, &[0xff; 8])),
        ("the offset index", overwritten(pages, &[0xff; 8])),
        ("the place of the column index", with_chunk(&whole, beyond_the_end)),
        ("the bloom filter's header", overwritten(bloom, &[0xff; 8])),
        ("a bloom filter with no blocks", bloom_of(16)),
        ("a bloom filter of negative length", bloom_of(-1)),
    ] {
        let (warehouse, names) = table_of(&file).await;
        let uncached = warehouse.second_session(SessionOptions::default().with_data_cache(0));
        for name in names {
            for (condition, sum) in
                [("true", "100004950"), ("id = 41", "1000041"), ("id > 97", "2000197")]
            {
                let query = format!("SELECT sum(amount) FROM {name} WHERE {condition}");
                let rows = cells(&uncached, &query).await;
                assert_eq!(
                    rows.unwrap_or_else(|error| panic!("{damage}, {query}: {error}")),
                    [[sum]]
                );
            }
        }
    }
}

/// The damaged page is not read at all if the index is used.
#[tokio::test]
async fn an_intact_page_index_still_skips_pages() {
    let (warehouse, names) = table_of(&flipped(fixture("rows.parquet"), 1_000_041)).await;
    for name in names {
        assert_eq!(
            warehouse.run(&format!("SELECT sum(amount) FROM {name} WHERE id > 97")).await,
            ["2000197"]
        );
    }
}

#[tokio::test]
async fn a_row_group_whose_statistics_are_incomplete_is_read() {
    let ids: ArrayRef = Arc::new(Int64Array::from(vec![None, Some(90), Some(1), Some(2)]));
    let batch = RecordBatch::try_from_iter([("id", ids.clone()), ("amount", ids)]).unwrap();
    let (mut file, properties) = (Vec::new(), WriterProperties::builder());
    let properties = properties.set_max_row_group_row_count(Some(2)).build();
    let mut writer = ArrowWriter::try_new(&mut file, batch.schema(), Some(properties)).unwrap();
    writer.write(&batch).unwrap();
    writer.close().unwrap();
    for (bound, nulls) in [(Some(90), None), (None, Some(1))] {
        let statistics = Statistics::int64(bound, bound, None, nulls, false);
        let edit = |chunk: ColumnChunkMetaData| {
            chunk.into_builder().set_statistics(statistics.clone()).build().unwrap()
        };
        let (warehouse, names) = table_of(&with_chunk(&file, edit)).await;
        for name in names {
            for (query, answer) in [
                ("SELECT count(*) FROM @ WHERE id IS NULL", "1"),
                ("SELECT count(*) FROM @ WHERE id > 50", "1"),
                ("SELECT count(id), max(id) FROM @", "3|90"),
                ("SELECT id FROM @ ORDER BY id NULLS FIRST LIMIT 1", "NULL"),
            ] {
                let query = query.replace('@', &name);
                assert_eq!(warehouse.run(&query).await, [answer], "{query}");
            }
        }
    }
}
