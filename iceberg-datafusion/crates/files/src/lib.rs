//! CSV, JSON and Parquet files in and out: `FROM 'file.csv'`, `read_csv`, `COPY … TO`, and printing rows.
//!
//! This crate serves `iceberg-datafusion` and the shell, and promises nothing to other users. It knows nothing of Iceberg.

mod csv;
pub mod encode;
mod export;
mod json;
mod options;
mod parquet;
mod source;
mod text_table;
mod values;

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result, ScalarValue, plan_err};
use datafusion::execution::SessionState;
use icesql_common::progress::Stage;
use object_store::ObjectStore;
use object_store::path::Path;

use self::csv::CsvFiles;
use self::json::JsonFiles;
use self::options::Options;
use self::source::SourceFile;
pub use self::source::local_path;
use self::text_table::{TextFiles, TextTable};
pub use crate::export::Export;

/// Settings of an object store, such as `s3.region`.
pub type StorageProperties = BTreeMap<String, String>;

/// The object stores that one set of [`StorageProperties`] reaches.
pub trait Stores: Send + Sync {
    /// The store that holds a location, and its key there.
    fn resolve(&self, location: &str) -> Result<(Arc<dyn ObjectStore>, Path)>;
}

/// The table functions that read files.
pub const FUNCTIONS: &[&str] = &["read_csv", "read_json", "read_parquet"];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Format {
    Csv,
    Json,
    Parquet,
}

impl Format {
    /// From an extension, or the end of a function's name.
    fn named(name: &str) -> Option<Self> {
        match name {
            "csv" | "tsv" | "txt" => Some(Self::Csv),
            "json" | "jsonl" | "ndjson" => Some(Self::Json),
            "parquet" | "parq" | "pq" => Some(Self::Parquet),
            _ => None,
        }
    }

    fn of_files(files: &[SourceFile]) -> Result<Self> {
        let first = Self::named(files[0].extension());
        let other = files.iter().find(|file| Self::named(file.extension()) != first);
        match (first, other) {
            (_, Some(other)) => {
                plan_err!("{} and {} are not in one format", files[0].name(), other.name())
            }
            (Some(format), None) => Ok(format),
            (None, None) => {
                plan_err!(
                    "the name {} does not say CSV, JSON or Parquet; use {}",
                    files[0].name(),
                    FUNCTIONS.join(", ")
                )
            }
        }
    }
}

/// The files at `location` as a table, read by one of [`FUNCTIONS`] or else as their names say.
pub async fn open<S: Stores>(
    state: &SessionState,
    function: Option<&str>,
    location: &str,
    options: Vec<(String, ScalarValue)>,
    connect: impl FnOnce(StorageProperties) -> S,
) -> Result<Arc<dyn TableProvider>> {
    let format = function.and_then(|function| Format::named(function.strip_prefix("read_")?));
    let known = match format {
        Some(Format::Csv) => csv::OPTIONS,
        Some(Format::Json) => json::OPTIONS,
        Some(Format::Parquet) | None => &[],
    };
    let options = Options::new(function.unwrap_or(location), options, known)?;
    let storage = connect(options.storage_properties());
    let files = source::list(&storage, location).await?;
    let format = format.map_or_else(|| Format::of_files(&files), Ok)?;
    if format == Format::Parquet {
        return parquet::provider(state, &storage, location, &files).await;
    }
    let (compression, size) = (options.compression()?, source::total_size(&files));
    let files = files.into_iter().map(|file| file.with_compression(compression)).collect();
    let stage = Stage::begin("bytes sampled for column types", Some(size));
    let sampled = blocking(move || -> Result<Arc<dyn TextFiles>> {
        Ok(match format {
            Format::Csv => Arc::new(CsvFiles::sample(files, &options, &stage)?),
            _ => Arc::new(JsonFiles::sample(files, &options, &stage)?),
        })
    });
    text_table::provider(sampled.await?, size, state.config().target_partitions())
}

/// Whether a table that [`open`] gave is of CSV or JSON files.
pub fn is_text(table: &dyn TableProvider) -> bool {
    table.is::<TextTable>()
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    SpawnedTask::spawn_blocking(work)
        .join_unwind()
        .await
        .map_err(|error| DataFusionError::ExecutionJoin(error.into()))?
}
