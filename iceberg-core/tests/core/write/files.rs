//! What the Parquet files are like, where they go, and when they are removed.

use std::sync::Arc;

use arrow::array::{Int32Array, Int64Array, StringArray};
use iceberg_core::write::{DataWriter, WriteOptions};
use parquet::basic::Compression;
use parquet::schema::printer::print_schema;

use super::*;

fn numbers(rows: i64) -> RecordBatch {
    // Scattered, so that they do not compress to nothing.
    batch([(
        "n",
        Arc::new(Int64Array::from_iter_values(
            (0..rows).map(|n| n.wrapping_mul(0x2545_f491_4f6c_dd1d)),
        )),
    )])
}

#[tokio::test]
async fn every_type_has_the_form_and_ids_that_the_spec_gives_it() {
    let decimal = |precision| Type::Decimal { precision, scale: 1 };
    let boxed = |field| Box::new(field);
    let columns = [
        ("n", Type::Long),
        ("d1", decimal(1)),
        ("d9", decimal(9)),
        ("d10", decimal(10)),
        ("d18", decimal(18)),
        ("d19", decimal(19)),
        ("d38", decimal(38)),
        ("t", Type::Time),
        ("ts", Type::Timestamp),
        ("tz", Type::Timestamptz),
        ("ns", Type::TimestamptzNs),
        ("u", Type::Uuid),
        ("nothing", Type::Unknown),
        ("l", Type::List(boxed(Field::required(0, "element", Type::String)))),
        (
            "m",
            Type::Map {
                key: boxed(Field::required(0, "key", Type::Date)),
                value: boxed(Field::optional(0, "value", Type::Fixed(3))),
            },
        ),
    ];
    let (_folder, table) =
        create(definition(&columns).with_properties(properties(&[("format-version", "3")]))).await;
    let table = table.append([numbers(1)]).await.unwrap();

    let footer = footer(&data_files(&table).await[0]);
    let mut printed = Vec::new();
    print_schema(&mut printed, footer.file_metadata().schema());
    let expected = "message table {
  OPTIONAL INT64 n [1];
  OPTIONAL INT32 d1 [2] (DECIMAL(1,1));
  OPTIONAL INT32 d9 [3] (DECIMAL(9,1));
  OPTIONAL INT64 d10 [4] (DECIMAL(10,1));
  OPTIONAL INT64 d18 [5] (DECIMAL(18,1));
  OPTIONAL FIXED_LEN_BYTE_ARRAY (9) d19 [6] (DECIMAL(19,1));
  OPTIONAL FIXED_LEN_BYTE_ARRAY (16) d38 [7] (DECIMAL(38,1));
  OPTIONAL INT64 t [8] (TIME(MICROS,false));
  OPTIONAL INT64 ts [9] (TIMESTAMP(MICROS,false));
  OPTIONAL INT64 tz [10] (TIMESTAMP(MICROS,true));
  OPTIONAL INT64 ns [11] (TIMESTAMP(NANOS,true));
  OPTIONAL FIXED_LEN_BYTE_ARRAY (16) u [12] (UUID);
  OPTIONAL group l [14] (LIST) {
    REPEATED group list {
      REQUIRED BYTE_ARRAY element [16] (STRING);
    }
  }
  OPTIONAL group m [15] (MAP) {
    REPEATED group key_value {
      REQUIRED INT32 key [17] (DATE);
      OPTIONAL FIXED_LEN_BYTE_ARRAY (3) value [18];
    }
  }
}
";
    assert_eq!(String::from_utf8(printed).unwrap(), expected);
    assert!(footer.file_metadata().key_value_metadata().is_none_or(Vec::is_empty));
}

#[tokio::test]
async fn files_are_zstd_with_page_indexes_and_exact_lengths() {
    let (_folder, table) = create(definition(&[("n", Type::Long)])).await;
    let file = data_files(&table.append([numbers(100)]).await.unwrap()).await.remove(0);
    let footer = footer(&file);
    let chunk = footer.row_group(0).column(0);
    assert!(matches!(chunk.compression(), Compression::ZSTD(_)));
    assert!(chunk.column_index_offset().is_some() && chunk.offset_index_offset().is_some());
    assert_eq!(chunk.bloom_filter_offset(), None);
    assert_eq!(file.file_size_in_bytes(), local(file.path()).metadata().unwrap().len());
    assert_eq!(file.split_offsets(), [4]);
}

#[tokio::test]
async fn properties_choose_codec_bloom_filters_and_row_groups() {
    let settings = properties(&[
        ("write.parquet.compression-codec", "GZIP"),
        ("write.parquet.compression-level", "1"),
        ("write.parquet.bloom-filter-enabled.column.n", "true"),
        ("write.parquet.bloom-filter-max-bytes", "1024"),
        ("write.parquet.row-group-size-bytes", "20000"),
    ]);
    let (_folder, table) = create(definition(&[("n", Type::Long)]).with_properties(settings)).await;
    let rows = numbers(10_000);
    let file =
        data_files(&table.append((0..10).map(|part| rows.slice(part * 1000, 1000))).await.unwrap())
            .await
            .remove(0);
    let footer = footer(&file);
    let chunk = footer.row_group(0).column(0);
    assert!(matches!(chunk.compression(), Compression::GZIP(_)));
    assert!((1024..1100).contains(&chunk.bloom_filter_length().unwrap()));
    assert!(footer.num_row_groups() >= 4);
    assert_eq!(file.split_offsets().len(), footer.num_row_groups());
}

#[tokio::test]
async fn a_bad_property_is_named() {
    for (key, value) in [
        ("write.parquet.compression-codec", "lzma"),
        ("write.parquet.compression-level", "99"),
        ("write.target-file-size-bytes", "0"),
        ("write.metadata.metrics.default", "truncate(0)"),
        ("write.parquet.bloom-filter-enabled.column.n", "maybe"),
    ] {
        let (_folder, table) = create(definition(&[("n", Type::Long)])).await;
        let mut json = serde_json::to_value(table.metadata().as_ref()).unwrap();
        json["properties"][key] = value.into();
        let table = table.with_metadata(
            serde_json::from_value::<iceberg_core::spec::TableMetadata>(json).unwrap(),
        );
        let error = table.append([numbers(1)]).await.unwrap_err().to_string();
        assert!(error.contains(key), "{error}");
    }
}

#[tokio::test]
async fn files_close_near_the_target_size() {
    let settings = properties(&[("write.target-file-size-bytes", "100000")]);
    let (_folder, table) = create(definition(&[("n", Type::Long)]).with_properties(settings)).await;
    let files = data_files(&table.append([numbers(60_000)]).await.unwrap()).await;
    let sizes: Vec<_> = files.iter().map(DataFile::file_size_in_bytes).collect();
    assert!(
        sizes.len() >= 5
            && sizes[..sizes.len() - 1].iter().all(|size| (85_000..115_000).contains(size)),
        "{sizes:?}"
    );
    assert_eq!(files.iter().map(DataFile::record_count).sum::<u64>(), 60_000);
}

#[tokio::test]
async fn a_large_file_is_uploaded_in_parts() {
    let settings = properties(&[
        ("write.parquet.compression-codec", "uncompressed"),
        ("write.parquet.row-group-size-bytes", "3000000"),
    ]);
    let (_folder, table) =
        create(definition(&[("s", Type::String)]).with_properties(settings)).await;
    let text = |n: u8| {
        batch([(
            "s",
            Arc::new(StringArray::from(vec![char::from(b'a' + n).to_string().repeat(1 << 20)])),
        )])
    };
    let table = table.append((0..20).map(text)).await.unwrap();
    let file = data_files(&table).await.remove(0);
    assert_eq!(file.file_size_in_bytes(), local(file.path()).metadata().unwrap().len());
    let rows = rows_in(&table, &file).await;
    assert!((0..20).all(|n| &rows.column(0).slice(n.into(), 1) == text(n).column(0)));
}

#[tokio::test]
async fn partition_names_and_values_stay_inside_the_data_folder() {
    let (_folder, table) = create(
        definition(&[("a/b#", Type::String)]).with_partition_field(by("a/b#", Transform::Identity)),
    )
    .await;
    let long = "é".repeat(500);
    let values = ["../../x", "a/b c", "50%?*", "", long.as_str()];
    let table = table
        .append([batch([("a/b#", Arc::new(StringArray::from(values.to_vec())))])])
        .await
        .unwrap();
    let data = format!("{}/data/", table.metadata().location());
    let files = data_files(&table).await;
    let folders: Vec<_> = files
        .iter()
        .map(|file| file.path().strip_prefix(&data).unwrap().rsplit_once('/').unwrap().0)
        .collect();
    let cut = format!("a%2Fb%23={}", "%C3%A9".repeat(16));
    assert_eq!(
        folders,
        ["a%2Fb%23=", "a%2Fb%23=..%2F..%2Fx", "a%2Fb%23=50%25%3F%2A", "a%2Fb%23=a%2Fb+c", &cut]
    );
    assert!(files.iter().all(|file| local(file.path()).is_file()));
    assert_eq!(shown(&table).await, ["", "../../x", "50%?*", "a/b c", &long]);
}

#[tokio::test]
async fn path_properties_move_and_spread_files() {
    let elsewhere = tempfile::tempdir().unwrap();
    let path = elsewhere.path().to_str().unwrap();
    let settings =
        properties(&[("write.data.path", path), ("write.object-storage.enabled", "true")]);
    let creation =
        definition(&[("n", Type::Long)]).with_partition_field(by("n", Transform::Identity));
    let (_folder, table) = create(creation.with_properties(settings)).await;
    let file = data_files(&table.append([numbers(1)]).await.unwrap()).await.remove(0);
    let parts: Vec<_> = file.path().strip_prefix(path).unwrap().split('/').skip(1).collect();
    assert!(
        parts[..4].concat().len() == 20
            && parts[..4].concat().chars().all(|bit| "01".contains(bit)),
        "{parts:?}"
    );
    assert_eq!(parts[4], "n=0");
}

#[tokio::test]
async fn a_failed_append_leaves_no_file_and_no_snapshot() {
    let settings = properties(&[("write.target-file-size-bytes", "1000")]);
    let (folder, table) = create(definition(&[("n", Type::Long)]).with_properties(settings)).await;
    let bad = batch([("n", Arc::new(StringArray::from(vec!["many"])))]);
    assert!(table.append([numbers(1000), bad]).await.is_err());
    assert_eq!(parquet_files(folder.path()), Vec::<PathBuf>::new());
    assert!(table.refresh().await.unwrap().metadata().snapshots().is_empty());
}

#[tokio::test]
async fn a_dropped_writer_removes_its_files_and_a_finished_one_keeps_them() {
    let (folder, table) = create(definition(&[("n", Type::Long)])).await;
    let mut options = WriteOptions::default();
    options.target_file_size = Some(1000);
    let mut writer = DataWriter::with_options(&table, options).unwrap();
    writer.write(&numbers(4000)).await.unwrap();
    assert!(!parquet_files(folder.path()).is_empty());
    drop(writer);

    let mut writer = DataWriter::new(&table).unwrap();
    writer.write(&numbers(1)).await.unwrap();
    let kept = writer.finish().await.unwrap();
    let running = || tokio::runtime::Handle::current().metrics().num_alive_tasks();
    while running() > 0 {
        tokio::task::yield_now().await;
    }
    assert_eq!(parquet_files(folder.path()), [local(kept[0].path())]);
}

#[tokio::test]
async fn appending_no_rows_commits_nothing() {
    let (_folder, table) = create(definition(&[("n", Type::Int)])).await;
    let table = table
        .append([batch([("n", Arc::new(Int32Array::from(Vec::<i32>::new())))])])
        .await
        .unwrap();
    assert!(table.metadata().snapshots().is_empty());
}
