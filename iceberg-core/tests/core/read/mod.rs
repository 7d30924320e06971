//! Reading data and delete files.

mod columns;
mod damage;
mod deletes;
mod limits;
mod puffin;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use futures::TryStreamExt;
use iceberg_core::catalog::{self, Namespace, TableIdent};
use iceberg_core::columnar::{Layout, field_to_arrow, schema_to_arrow};
use iceberg_core::commit::TableCreation;
use iceberg_core::manifest::DataFile;
use iceberg_core::read::FileReader;
use iceberg_core::spec::{Field, Properties};
use iceberg_core::{Result, Table};
use itertools::Itertools;
use parquet::arrow::ArrowWriter;
use serde_json::{Value, json};

async fn spark_table(name: &str) -> Table {
    let folder = std::fs::canonicalize(format!(
        "{}/../tests/fixtures/spark/{name}",
        env!("CARGO_MANIFEST_DIR")
    ))
    .unwrap();
    Table::open(folder.to_str().unwrap(), &Properties::new()).await.unwrap()
}

async fn create(creation: TableCreation) -> Table {
    let catalog = catalog::connect("test", "memory:", Properties::new()).unwrap();
    Table::create(catalog, &TableIdent::new(Namespace::new(["default"]), "t"), creation)
        .await
        .unwrap()
}

/// Stores a file under the table, and describes it as a Parquet data file unless `entry` says otherwise.
async fn store(table: &Table, bytes: Vec<u8>, entry: Value) -> DataFile {
    let path = format!("{}/data/{}", table.metadata().location(), uuid::Uuid::new_v4());
    let file = changed(
        &changed(&DataFile::default(), json!({ "path": path, "file_size_in_bytes": bytes.len() })),
        entry,
    );
    table.storage().put(file.path(), bytes.into()).await.unwrap();
    file
}

fn changed(file: &DataFile, changes: Value) -> DataFile {
    let mut entry = serde_json::to_value(file).unwrap();
    entry.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    serde_json::from_value(entry).unwrap()
}

fn parquet(batch: &RecordBatch) -> Vec<u8> {
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(batch).unwrap();
    writer.into_inner().unwrap()
}

/// A Parquet file whose columns carry the ids of `fields`.
fn parquet_with_ids(fields: &[Field], columns: Vec<ArrayRef>) -> Vec<u8> {
    let fields = fields.iter().map(|field| field_to_arrow(field, Layout::FieldIds)).collect_vec();
    parquet(
        &RecordBatch::try_new(Arc::new(arrow::datatypes::Schema::new(fields)), columns).unwrap(),
    )
}

/// Each row of a file under the table's schema, with its values joined by bars.
async fn rows(table: &Table, file: &DataFile) -> Result<Vec<String>> {
    let schema = table.metadata().schema();
    let batches: Vec<_> =
        FileReader::new(table, schema, schema_to_arrow(schema))?.read(file).try_collect().await?;
    let mut rows = Vec::new();
    for batch in batches {
        let columns = batch.columns().iter().map(shown).collect_vec();
        rows.extend(
            (0..batch.num_rows()).map(|row| columns.iter().map(|column| &column[row]).join("|")),
        );
    }
    Ok(rows)
}

fn shown(array: &ArrayRef) -> Vec<String> {
    let formatter =
        ArrayFormatter::try_new(array, &FormatOptions::new().with_null("NULL")).unwrap();
    (0..array.len()).map(|row| formatter.value(row).to_string()).collect()
}

#[track_caller]
fn assert_fails<T>(result: Result<T>, words: &[&str]) {
    let message = result.err().expect("an error").to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{message} lacks one of {words:?}");
}
