//! Adding Parquet files that were written without Iceberg.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Int32Array, StringArray, TimestampMillisecondArray};
use iceberg_core::spec::Datum;
use iceberg_core::write::{FileSource, Import, add_files};
use parquet::arrow::ArrowWriter;

use super::*;

fn save(folder: &TempDir, name: &str, rows: RecordBatch) {
    let path = folder.path().join(name);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    let mut writer =
        ArrowWriter::try_new(std::fs::File::create(path).unwrap(), rows.schema(), None).unwrap();
    writer.write(&rows).unwrap();
    writer.close().unwrap();
}

fn ids(values: &[Option<i32>]) -> RecordBatch {
    batch([("id", Arc::new(Int32Array::from(values.to_vec())))])
}

async fn import(table: &Table, location: &Path, filter: &[(&str, &str)]) -> Result<Table, String> {
    let filter: BTreeMap<_, _> = properties(filter);
    let import = Import {
        source: FileSource::Location(location.to_str().unwrap()),
        ignore_missing: false,
        partition_filter: &filter,
        check_duplicates: true,
        parallelism: 2,
    };
    add_files(&table.refresh().await.unwrap(), import).await.map_err(|error| error.to_string())?;
    Ok(table.refresh().await.unwrap())
}

fn by_city() -> TableCreation {
    definition(&[("id", Type::Long), ("city", Type::String)])
        .with_partition_field(by("city", Transform::Identity))
}

#[tokio::test]
async fn hive_folders_give_partition_values_and_nothing_is_copied() {
    let source = tempfile::tempdir().unwrap();
    save(&source, "city=a%2Fb/0.parquet", ids(&[Some(1), Some(2)]));
    save(&source, "city=__HIVE_DEFAULT_PARTITION__/0", ids(&[Some(3)]));
    save(&source, "city=Oslo/0.parquet", ids(&[Some(4)]));
    save(&source, "_temporary/city=Oslo/0.parquet", ids(&[Some(5)]));
    std::fs::write(source.path().join("_SUCCESS"), "").unwrap();
    let (folder, table) = create(by_city()).await;

    let table = import(&table, source.path(), &[("city", "a/b")]).await.unwrap();
    assert_eq!(
        data_files(&table).await[0].column_metrics(1).unwrap().upper_bound,
        Some(2i64.to_le_bytes().to_vec())
    );
    assert!(import(&table, source.path(), &[]).await.unwrap_err().contains("is already in table"));
    import(&table, &source.path().join("city=Oslo"), &[]).await.unwrap();
    let table = import(&table, &source.path().join("city=__HIVE_DEFAULT_PARTITION__/0"), &[])
        .await
        .unwrap();
    assert_eq!(shown(&table).await, ["3|", "4|Oslo", "1|a/b", "2|a/b"]);
    assert_eq!(parquet_files(folder.path()), Vec::<PathBuf>::new());
}

#[tokio::test]
async fn statistics_give_a_partition_and_bounds_in_the_unit_of_the_column() {
    let (_folder, table) = create(
        definition(&[("ts", Type::Timestamp)]).with_partition_field(by("ts", Transform::Day)),
    )
    .await;
    let times = |millis: [i64; 2]| {
        batch([("ts", Arc::new(TimestampMillisecondArray::from(millis.to_vec())))])
    };
    let source = tempfile::tempdir().unwrap();
    save(&source, "one-day.parquet", times([-2000, -1]));
    save(&source, "two-days.parquet", times([-1, 0]));

    let refusal = import(&table, source.path(), &[]).await.unwrap_err();
    assert!(
        refusal.contains("two-days.parquet") && refusal.contains("the same ts_day"),
        "{refusal}"
    );
    let file =
        data_files(&import(&table, &source.path().join("one-day.parquet"), &[]).await.unwrap())
            .await
            .remove(0);
    assert_eq!(file.partition(), &[Some(Datum::Int(-1))]);
    assert_eq!(
        file.column_metrics(1).unwrap().lower_bound,
        Some((-2_000_000i64).to_le_bytes().to_vec())
    );
}

#[tokio::test]
async fn a_file_that_would_be_misread_is_refused() {
    let text = |name| batch([(name, Arc::new(StringArray::from(vec!["x"])) as ArrayRef)]);
    let fields =
        vec![Field::required(1, "id", Type::Long), Field::optional(2, "city", Type::String)];
    let (_folder, table) = create(TableCreation::new(Schema::new(fields).unwrap())).await;
    for (name, rows, cause) in [
        ("0.parquet", text("id"), "id"),
        ("0.parquet", text("CITY"), "names must match exactly"),
        ("0.parquet", text("other"), "none of the table's columns"),
        ("0.parquet", text("city"), "column id is required"),
        ("0.parquet", ids(&[None]), "column id is required"),
        ("city=Oslo/0.parquet", ids(&[Some(1)]), "PARTITIONED BY (city)"),
        ("year=2024/0.parquet", ids(&[Some(1)]), "has no column year"),
    ] {
        let source = tempfile::tempdir().unwrap();
        save(&source, name, rows);
        let refusal = import(&table, source.path(), &[]).await.unwrap_err();
        assert!(refusal.contains(name) && refusal.contains(cause), "{refusal}");
    }
    let source = tempfile::tempdir().unwrap();
    assert!(import(&table, source.path(), &[]).await.unwrap_err().contains("there are no files"));
    std::fs::write(source.path().join("rows.csv"), "id\n1\n2\n3\n4\n5\n").unwrap();
    assert!(import(&table, source.path(), &[]).await.unwrap_err().contains("not a Parquet file"));
    assert!(table.refresh().await.unwrap().metadata().snapshots().is_empty());
}
