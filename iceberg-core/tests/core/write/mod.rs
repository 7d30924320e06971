//! The writer, through the API that an embedder without DataFusion has.

mod arranging;
mod converting;
mod files;
mod importing;
mod metrics;

use std::path::{Path, PathBuf};

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::concat_batches;
use arrow::util::display::array_value_to_string;
use futures::TryStreamExt;
use iceberg_core::Table;
use iceberg_core::catalog::{self, Namespace, TableIdent};
use iceberg_core::columnar::schema_to_arrow;
use iceberg_core::commit::{PartitionTerm, TableCreation};
use iceberg_core::manifest::{DataFile, Metrics};
use iceberg_core::read::FileReader;
use iceberg_core::spec::{Field, Properties, Schema, Transform, Type};
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaData, ParquetMetaDataReader};
use tempfile::TempDir;

fn definition(columns: &[(&str, Type)]) -> TableCreation {
    let fields = columns.iter().map(|(name, ty)| Field::optional(0, *name, ty.clone()));
    TableCreation::new(Schema::with_fresh_ids(fields.collect()).unwrap())
}

fn by(column: &str, transform: Transform) -> PartitionTerm {
    PartitionTerm::new(column.split('.').map(str::to_owned).collect(), transform)
}

fn properties(pairs: &[(&str, &str)]) -> Properties {
    pairs.iter().map(|(key, value)| ((*key).to_owned(), (*value).to_owned())).collect()
}

async fn create(definition: TableCreation) -> (TempDir, Table) {
    let folder = tempfile::tempdir().unwrap();
    let catalog =
        catalog::connect("test", &format!("hadoop:{}", folder.path().display()), Properties::new())
            .unwrap();
    let ident = TableIdent::new(Namespace::new(["default"]), "t");
    let table = Table::create(catalog, &ident, definition).await.unwrap();
    (folder, table)
}

fn batch<const N: usize>(columns: [(&str, ArrayRef); N]) -> RecordBatch {
    RecordBatch::try_from_iter(columns).unwrap()
}

async fn data_files(table: &Table) -> Vec<DataFile> {
    let tasks = table.scan().with_metrics(Metrics::All).plan().await.unwrap().tasks;
    let mut files: Vec<_> = tasks.iter().map(|task| task.file().clone()).collect();
    files.sort_by(|a, b| (a.partition(), a.path()).cmp(&(b.partition(), b.path())));
    files
}

async fn rows_in(table: &Table, file: &DataFile) -> RecordBatch {
    let (schema, arrow_schema) =
        (table.metadata().schema(), schema_to_arrow(table.metadata().schema()));
    let reader = FileReader::new(table, schema, arrow_schema.clone()).unwrap();
    concat_batches(&arrow_schema, &reader.read(file).try_collect::<Vec<_>>().await.unwrap())
        .unwrap()
}

/// Each row as its values joined by bars, file by file.
async fn shown(table: &Table) -> Vec<String> {
    let mut lines = Vec::new();
    for file in data_files(table).await {
        let rows = rows_in(table, &file).await;
        for row in 0..rows.num_rows() {
            let cells: Vec<_> = rows
                .columns()
                .iter()
                .map(|column| array_value_to_string(column, row).unwrap())
                .collect();
            lines.push(cells.join("|"));
        }
    }
    lines
}

fn local(location: &str) -> &Path {
    Path::new(location.trim_start_matches("file:"))
}

fn footer(file: &DataFile) -> ParquetMetaData {
    let reader = ParquetMetaDataReader::new().with_page_index_policy(PageIndexPolicy::Optional);
    reader.parse_and_finish(&std::fs::File::open(local(file.path())).unwrap()).unwrap()
}

fn parquet_files(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let all =
        entries.flat_map(|path| if path.is_dir() { parquet_files(&path) } else { vec![path] });
    all.filter(|path| path.extension().is_some_and(|extension| extension == "parquet")).collect()
}
