//! A session on a throwaway catalog.

use std::path::Path;

use futures::TryStreamExt;
use iceberg_datafusion::arrow::array::{Array, RecordBatch};
use iceberg_datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use iceberg_datafusion::datafusion::execution::SendableRecordBatchStream;
use iceberg_datafusion::{IcebergSession, Outcome, SessionOptions, SqlError, script};
use tempfile::TempDir;

/// A session whose current catalog, `demo`, is a temporary folder.
pub struct Warehouse {
    session: IcebergSession,
    folder: TempDir,
}

impl Default for Warehouse {
    fn default() -> Self {
        Self::with_options(SessionOptions::default())
    }
}

impl Warehouse {
    /// An empty warehouse.
    pub fn with_options(options: SessionOptions) -> Self {
        let folder = TempDir::new().unwrap();
        Self { session: open(folder.path(), options), folder }
    }

    /// The session.
    pub fn session(&self) -> &IcebergSession {
        &self.session
    }

    /// Another session on the same catalog, as a second process would have.
    pub fn second_session(&self, options: SessionOptions) -> IcebergSession {
        open(self.path(), options)
    }

    /// The catalog's folder.
    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Runs statements that must succeed, and gives the rows of the last with `|` between values.
    /// A change of rows gives their count.
    pub async fn run(&self, statements: &str) -> Vec<String> {
        let mut rows = Vec::new();
        for statement in script::split(statements) {
            let result = cells(&self.session, statement.text()).await;
            rows = result.unwrap_or_else(|error| panic!("{}\nfailed: {error}", statement.text()));
        }
        rows.iter().map(|row| row.join("|")).collect()
    }

    /// The error of a statement that must fail.
    pub async fn error(&self, statement: &str) -> SqlError {
        cells(&self.session, statement).await.expect_err(statement)
    }
}

fn open(folder: &Path, options: SessionOptions) -> IcebergSession {
    let session = IcebergSession::new(options).unwrap();
    session.attach("demo", folder.to_str().unwrap(), Default::default()).unwrap();
    // With a scheduler's `HOST:PORT` here, any test runs its statements on that cluster.
    #[cfg(feature = "cluster")]
    if let Ok(scheduler) = std::env::var("ICESQL_TEST_CLUSTER") {
        iceberg_datafusion::cluster::Cluster::new(scheduler, 3).install(session.context()).unwrap();
    }
    session
}

/// Runs one statement to its end, and gives its values as text. A change of rows gives their count.
pub async fn cells(
    session: &IcebergSession,
    statement: &str,
) -> Result<Vec<Vec<String>>, SqlError> {
    Ok(match session.execute(statement).await? {
        Outcome::Rows(rows) => text_of(rows).await?,
        Outcome::Changed(count) => vec![vec![count.to_string()]],
        _ => Vec::new(),
    })
}

/// Runs statements until one fails, and gives the values of the last.
pub async fn run_script(
    session: &IcebergSession,
    statements: &str,
) -> Result<Vec<Vec<String>>, SqlError> {
    let mut rows = Vec::new();
    for statement in script::split(statements) {
        rows = cells(session, statement.text()).await?;
    }
    Ok(rows)
}

pub(crate) async fn text_of(rows: SendableRecordBatchStream) -> Result<Vec<Vec<String>>, SqlError> {
    Ok(rows.try_collect::<Vec<_>>().await?.iter().flat_map(text_rows).collect())
}

fn text_rows(batch: &RecordBatch) -> Vec<Vec<String>> {
    let options = FormatOptions::new().with_null("NULL");
    let cell = |column: &dyn Array, row| {
        ArrayFormatter::try_new(column, &options).unwrap().value(row).to_string()
    };
    (0..batch.num_rows())
        .map(|row| batch.columns().iter().map(|column| cell(column, row)).collect())
        .collect()
}
