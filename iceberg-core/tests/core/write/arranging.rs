//! Partitioning and sorting, in and out of memory.

use std::sync::Arc;

use arrow::array::{AsArray, Int32Array, StringViewArray, TimestampMicrosecondArray};
use arrow::datatypes::Int32Type;
use iceberg_core::commit::SortTerm;
use iceberg_core::spec::{Datum, NullOrder, SortDirection};
use iceberg_core::write::{DataWriter, WriteOptions};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::*;

/// Writes rows of `(p, n, n as text)` a hundred at a time. Returns the files and the most memory held.
async fn write_within(
    table: &Table,
    memory_limit: usize,
    rows: &[(i32, i32)],
) -> (Vec<DataFile>, usize) {
    let spills = tempfile::tempdir().unwrap();
    let mut options = WriteOptions::default();
    options.memory_limit = memory_limit;
    options.spill_folder = spills.path().to_owned();
    let (mut writer, mut most) = (DataWriter::with_options(table, options).unwrap(), 0);
    for rows in rows.chunks(100) {
        let rows = batch([
            ("p", Arc::new(Int32Array::from_iter_values(rows.iter().map(|row| row.0)))),
            ("n", Arc::new(Int32Array::from_iter_values(rows.iter().map(|row| row.1)))),
            (
                "s",
                Arc::new(StringViewArray::from_iter_values(
                    rows.iter().map(|row| format!("{:020}", row.1)),
                )),
            ),
        ]);
        writer.write(&rows).await.unwrap();
        most = most.max(writer.memory_size());
    }
    // Rows without an order spill to a file that has no name.
    let is_sorted = !table.metadata().sort_order().fields().is_empty();
    assert_eq!(spills.path().read_dir().unwrap().next().is_some(), is_sorted);
    let files = writer.finish().await.unwrap();
    assert!(spills.path().read_dir().unwrap().next().is_none());
    (files, most)
}

async fn numbers_in(table: &Table, file: &DataFile) -> Vec<i32> {
    let rows = rows_in(table, file).await;
    let numbers = rows.column(1).as_primitive::<Int32Type>().values().to_vec();
    assert!(
        rows.column(2)
            .as_string::<i32>()
            .iter()
            .flatten()
            .eq(numbers.iter().map(|n| format!("{n:020}")))
    );
    numbers
}

fn columns() -> TableCreation {
    definition(&[("p", Type::Int), ("n", Type::Int), ("s", Type::String)])
}

#[tokio::test]
async fn unsorted_rows_of_many_partitions_make_one_file_each_in_bounded_memory() {
    let (_folder, table) =
        create(columns().with_partition_field(by("p", Transform::Identity))).await;
    let mut random = StdRng::seed_from_u64(7);
    let rows: Vec<_> = (0..20_000).map(|n| (random.random_range(0..200), n)).collect();
    let (files, most) = write_within(&table, 200_000, &rows).await;
    assert_eq!(files.len(), 200);
    assert!(most < 400_000, "{most}");
    for file in &files {
        let expected = rows
            .iter()
            .filter(|(p, _)| file.partition() == &[Some(Datum::Int(*p))])
            .map(|(_, n)| *n);
        assert_eq!(numbers_in(&table, file).await, expected.collect::<Vec<_>>());
    }
}

#[tokio::test]
async fn the_sort_order_holds_across_more_spills_than_one_merge_takes() {
    let order = vec![SortTerm::new(
        vec!["p".into()],
        Transform::Identity,
        SortDirection::Descending,
        NullOrder::Last,
    )];
    let (_folder, table) = create(columns().with_sort_order(order)).await;
    let mut random = StdRng::seed_from_u64(8);
    let mut rows: Vec<_> = (0..15_000).map(|n| (random.random_range(-50..50), n)).collect();
    let (files, _) = write_within(&table, 1000, &rows).await;
    rows.sort_by_key(|(p, _)| -p);
    assert_eq!(files.len(), 1);
    assert_eq!(files[0].sort_order_id(), Some(table.metadata().sort_order().id()));
    assert_eq!(
        numbers_in(&table, &files[0]).await,
        rows.iter().map(|(_, n)| *n).collect::<Vec<_>>()
    );
}

#[tokio::test]
async fn times_before_1970_and_nulls_get_their_own_partitions() {
    let creation =
        definition(&[("ts", Type::Timestamptz)]).with_partition_field(by("ts", Transform::Hour));
    let (_folder, table) = create(creation).await;
    let times =
        TimestampMicrosecondArray::from(vec![Some(-1), None, Some(0)]).with_timezone("-08:00");
    let files = data_files(&table.append([batch([("ts", Arc::new(times))])]).await.unwrap()).await;
    let partitions: Vec<_> = files.iter().map(|file| file.partition()[0].clone()).collect();
    assert_eq!(partitions, [None, Some(Datum::Int(-1)), Some(Datum::Int(0))]);
    let folders: Vec<_> =
        files.iter().map(|file| file.path().rsplit('/').nth(1).unwrap()).collect();
    assert_eq!(folders, ["ts_hour=null", "ts_hour=1969-12-31-23", "ts_hour=1970-01-01-00"]);
}

#[tokio::test]
async fn a_spec_with_an_unknown_transform_is_not_written_to() {
    let (_folder, table) =
        create(columns().with_partition_field(by("p", Transform::Identity))).await;
    let json =
        serde_json::to_string(table.metadata().as_ref()).unwrap().replace("identity", "hilbert");
    let table = table
        .with_metadata(serde_json::from_str::<iceberg_core::spec::TableMetadata>(&json).unwrap());
    assert!(DataWriter::new(&table).err().unwrap().to_string().contains("hilbert"));
}
