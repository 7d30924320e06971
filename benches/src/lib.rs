//! What the benchmarks share.

pub mod events;

use std::path::Path;

use futures::TryStreamExt;
use iceberg_core::spec::Properties;
use iceberg_datafusion::arrow::record_batch::RecordBatch;
use iceberg_datafusion::{IcebergSession, Outcome, SessionOptions};

/// A benchmark only ever prints its errors.
pub type Result<T, E = Box<dyn std::error::Error + Send + Sync>> = std::result::Result<T, E>;

/// A session whose current catalog is the warehouse in `folder`.
pub fn open_warehouse(folder: &Path, options: SessionOptions) -> Result<IcebergSession> {
    let session = IcebergSession::new(options)?;
    session.attach("local", &folder.to_string_lossy(), Properties::default())?;
    Ok(session)
}

/// Runs one statement to its end, and returns its rows if it has any.
pub async fn execute(session: &IcebergSession, sql: &str) -> Result<Vec<RecordBatch>> {
    match session.execute(sql).await? {
        Outcome::Rows(rows) => Ok(rows.try_collect().await?),
        _ => Ok(vec![]),
    }
}

/// `path` as a SQL string.
pub fn quoted(path: &Path) -> String {
    format!("'{}'", path.to_string_lossy().replace('\'', "''"))
}

/// The median of at least one value.
pub fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}
