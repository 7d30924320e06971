//! What the queries run on.

use std::path::{Path, PathBuf};
use std::time::Instant;

use benches::{Result, execute, open_warehouse};
use iceberg_datafusion::SessionOptions;
use iceberg_datafusion::arrow::record_batch::RecordBatch;
use iceberg_datafusion::arrow::util::display::array_value_to_string;
use iceberg_datafusion::datafusion::prelude::{ParquetReadOptions, SessionContext};

use crate::answers::Rows;
use crate::{data, duckdb};

pub(crate) enum Engine {
    /// DataFusion as it comes, on the generated files.
    BareParquet(PathBuf),
    DuckDb {
        program: PathBuf,
        parquet: PathBuf,
    },
    Icesql {
        warehouse: PathBuf,
        cache: bool,
        memory_limit: Option<usize>,
    },
}

pub(crate) struct Run {
    pub(crate) seconds: f64,
    pub(crate) rows: Rows,
}

impl Engine {
    /// Runs `sql` some times over in a new session, so that the first run finds nothing decoded.
    pub(crate) async fn run(&self, sql: &str, times: usize) -> Result<Vec<Run>> {
        match self {
            Self::BareParquet(parquet) => {
                let context = bare_parquet(parquet).await?;
                repeat(times, async || Ok(context.sql(sql).await?.collect().await?)).await
            }
            Self::DuckDb { program, parquet } => duckdb::run(program, parquet, sql, times),
            Self::Icesql { warehouse, cache, memory_limit } => {
                let mut options = SessionOptions::default();
                if !cache {
                    options = options.with_data_cache(0);
                }
                if let Some(limit) = *memory_limit {
                    options = options.with_memory_limit(limit);
                }
                let session = open_warehouse(warehouse, options)?;
                repeat(times, async || execute(&session, sql).await).await
            }
        }
    }
}

pub(crate) async fn bare_parquet(parquet: &Path) -> Result<SessionContext> {
    let context = SessionContext::new();
    for (name, file) in data::files(parquet) {
        context
            .register_parquet(name, file.to_string_lossy(), ParquetReadOptions::default())
            .await?;
    }
    Ok(context)
}

async fn repeat(
    times: usize,
    query: impl AsyncFn() -> Result<Vec<RecordBatch>>,
) -> Result<Vec<Run>> {
    let mut runs = vec![];
    for _ in 0..times {
        let started = Instant::now();
        let batches = query().await?;
        let seconds = started.elapsed().as_secs_f64();
        let row = |batch: &RecordBatch, row| {
            batch.columns().iter().map(|it| array_value_to_string(it, row)).collect()
        };
        let rows = batches
            .iter()
            .flat_map(|batch| (0..batch.num_rows()).map(move |index| row(batch, index)));
        runs.push(Run { seconds, rows: rows.collect::<Result<_, _>>()? });
    }
    Ok(runs)
}
