//! A table of very many data files, for planning. Only its metadata exists.

use std::path::Path;

use iceberg_core::Table;
use iceberg_core::expr::{Column, Comparison, Predicate};
use iceberg_core::manifest::DataFile;
use iceberg_core::spec::{Datum, Operation};
use iceberg_core::storage::Storage;
use iceberg_core::transaction::{SnapshotChange, Transaction};
use iceberg_datafusion::SessionOptions;
use serde_json::{Value, json};

use crate::{Result, execute, open_warehouse};

/// The files that each manifest lists.
pub const FILES_PER_MANIFEST: i64 = 5_000;
const FILES_PER_DAY: i64 = 1_000;
const ROWS_PER_FILE: i64 = 10;
const MEASURES: i32 = 8;

/// Creates the table in a warehouse in `folder`. It is partitioned by `day`, and `id` ascends.
pub async fn create(folder: &Path, manifests: i64) -> Result<Table> {
    let session = open_warehouse(folder, SessionOptions::default())?;
    let measures: String = (0..MEASURES).map(|number| format!(", m{number} BIGINT")).collect();
    let create = format!(
        "CREATE TABLE events (id BIGINT, day DATE{measures}) PARTITIONED BY (day)
         TBLPROPERTIES ('commit.manifest-merge.enabled' = 'false')"
    );
    execute(&session, &create).await?;
    let mut table = session.load_table("events").await?;
    for manifest in 0..manifests {
        let numbers = manifest * FILES_PER_MANIFEST..(manifest + 1) * FILES_PER_MANIFEST;
        let files = numbers.map(|number| describe(&table, number)).collect::<Result<Vec<_>>>()?;
        table = commit(&table, Operation::Append, files).await?;
    }
    Ok(table)
}

/// Commits one snapshot that adds `files`.
pub async fn commit(table: &Table, operation: Operation, files: Vec<DataFile>) -> Result<Table> {
    let mut transaction = Transaction::new(table);
    transaction.add(SnapshotChange::new(operation).add_files(files));
    Ok(transaction.commit().await?)
}

/// A Parquet data file's description, with these fields set.
pub fn data_file(fields: Value) -> Result<DataFile> {
    let mut file = serde_json::to_value(DataFile::default())?;
    for (name, value) in fields.as_object().into_iter().flatten() {
        file[name] = value.clone();
    }
    Ok(serde_json::from_value(file)?)
}

/// The table's file of this number.
pub fn describe(table: &Table, number: i64) -> Result<DataFile> {
    let day = Datum::Int(i32::try_from(number / FILES_PER_DAY)?);
    let (first, last) =
        (Datum::Long(number * ROWS_PER_FILE), Datum::Long((number + 1) * ROWS_PER_FILE - 1));
    let metrics = (1..=2 + MEASURES).map(|field_id| {
        let (lower, upper) = if field_id == 2 { (&day, &day) } else { (&first, &last) };
        json!({
            "field_id": field_id, "column_size": 120, "value_count": ROWS_PER_FILE, "null_count": 0,
            "lower_bound": lower.to_bytes(), "upper_bound": upper.to_bytes(),
        })
    });
    data_file(json!({
        "path": format!("{}/data/{}.parquet", table.metadata().location(), uuid::Uuid::new_v4()),
        "partition": [day],
        "record_count": ROWS_PER_FILE,
        "file_size_in_bytes": 4096,
        "metrics": metrics.collect::<Vec<_>>(),
    }))
}

/// The same table, of which nothing is cached.
pub async fn reopen(table: &Table) -> Result<Table> {
    // What is read through a wrapper is cached for that wrapper alone.
    let storage = Storage::default().wrapped(|store| store);
    Ok(Table::open_in(table.metadata_file().ok_or("the table is not stored")?, storage).await?)
}

/// Plans a lookup by `id`, which no partition helps with, and checks that it finds one file.
pub async fn look_up(table: &Table) -> Result<()> {
    let id = Column::named(table.metadata().schema(), &["id"])?;
    let filter: Predicate = id.compare(Comparison::Eq, Datum::Long(777))?;
    match table.scan().filter(filter).plan().await?.tasks.len() {
        1 => Ok(()),
        files => Err(format!("the lookup planned {files} files instead of 1").into()),
    }
}
