//! CSV, JSON and Parquet files in and out: `FROM 'file.csv'`, `read_csv`, `COPY … TO`, and printing rows.
//!
//! This crate serves `iceberg-datafusion` and the shell, and promises nothing to other users. It knows nothing of Iceberg.

mod batches;
mod chunks;
mod csv;
mod declared;
pub mod encode;
mod export;
mod faults;
mod hive;
mod json;
mod null_type;
mod options;
mod parquet;
pub mod parse;
mod partitioning;
mod path_columns;
mod source;
mod text_table;
mod values;

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::Fields;
use datafusion::catalog::TableProvider;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result, ScalarValue, plan_err};
use datafusion::execution::SessionState;
use icesql_common::progress::Stage;
use icesql_common::zones::Zone;
use object_store::ObjectStore;
use object_store::path::Path;

use self::csv::CsvFiles;
use self::json::JsonFiles;
pub use self::null_type::text_for_nulls;
use self::options::Options;
use self::parquet::ParquetTable;
pub use self::partitioning::Partitioning;
use self::path_columns::PathColumns;
use self::source::SourceFile;
pub use self::source::local_path;
use self::text_table::{Reading, TextFiles, TextTable};
pub use crate::export::Export;

/// Settings of an object store, such as `s3.region`.
pub type StorageProperties = BTreeMap<String, String>;

/// The object stores that one set of [`StorageProperties`] reaches.
pub trait Stores: Send + Sync {
    /// The store that holds a location, and its key there.
    fn resolve(&self, location: &str) -> Result<(Arc<dyn ObjectStore>, Path)>;

    /// Fails if the statement may not read this path on local disk.
    fn check_path(&self, path: &str) -> Result<()>;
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

/// The files to read, and how.
#[derive(Default)]
pub struct Request<'a> {
    /// One of [`FUNCTIONS`]. Without one, the names of the files give the format.
    pub function: Option<&'a str>,
    /// Paths, URLs and globs.
    pub locations: Vec<String>,
    /// The options, but for the two below.
    pub options: Vec<(String, ScalarValue)>,
    /// The declared columns.
    pub columns: Option<Fields>,
    /// The declared types of the columns that folders give.
    pub hive_types: Option<Fields>,
    /// Whether what is null in every row has the type `Null`, which any column can store, rather than text.
    pub keeps_null_type: bool,
}

/// Files as a table.
pub struct Opened {
    /// The columns of the files, and then those of their paths.
    pub table: Arc<dyn TableProvider>,
    /// How many columns come from the paths.
    pub path_columns: usize,
    /// Whether the caller must still convert to the declared columns, as for Parquet, which has types of its own.
    pub unconverted: bool,
}

/// Finds the files and their columns.
pub async fn open<S: Stores>(
    state: &SessionState,
    request: Request<'_>,
    connect: impl FnOnce(StorageProperties) -> Result<S>,
) -> Result<Opened> {
    let Request { function, locations, options, columns, hive_types, keeps_null_type } = request;
    let format = function.and_then(|function| Format::named(function.strip_prefix("read_")?));
    let own = match format {
        Some(Format::Csv) => csv::OPTIONS,
        Some(Format::Json) => json::OPTIONS,
        Some(Format::Parquet) | None => &[],
    };
    let known = [own, &["columns", "filename", "hive_partitioning", "hive_types"]].concat();
    let options = Options::new(function.unwrap_or("a file"), options, &known)?;
    let storage = connect(options.storage_properties())?;
    let files = source::list(&storage, &locations).await?;
    let format = format.map_or_else(|| Format::of_files(&files), Ok)?;
    let zone = Zone::named(&icesql_functions::time_zone(state.config_options()))?;
    let paths = PathColumns::new(&files, &options, hive_types.as_ref(), zone)?;
    let path_columns = paths.fields().len();
    if format == Format::Parquet {
        let table =
            parquet::provider(state, &storage, &files, paths, columns.as_ref(), keeps_null_type)
                .await?;
        return Ok(Opened { table, path_columns, unconverted: columns.is_some() });
    }
    let reading = Reading::new(&options, columns, keeps_null_type, files.len(), zone)?;
    let (compression, size, on_error) =
        (options.compression()?, source::total_size(&files), reading.on_error);
    let files = files.into_iter().map(|file| file.with_compression(compression)).collect();
    let stage = Stage::begin("bytes sampled for column types", Some(size));
    let sampled = blocking(move || -> Result<Arc<dyn TextFiles>> {
        Ok(match format {
            Format::Csv => Arc::new(CsvFiles::sample(files, &options, &reading, &stage)?),
            _ => Arc::new(JsonFiles::sample(files, &options, &reading, &stage)?),
        })
    });
    let table = Arc::new(TextTable::new(sampled.await?, paths, on_error, size)?);
    Ok(Opened { table, path_columns, unconverted: false })
}

/// Whether a table that [`open`] gave may have the type `Null` where [`Request::keeps_null_type`] asked for it.
pub fn may_keep_null_type(table: &dyn TableProvider) -> bool {
    is_text(table) || table.is::<ParquetTable>()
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
