//! Maintaining tables and refreshing materialized views unattended.

use std::sync::Arc;
use std::time::Duration;

use futures::TryStreamExt;
use iceberg_core::catalog::{Catalog, CommitGate};
use iceberg_datafusion::arrow::array::RecordBatch;
use iceberg_datafusion::arrow::util::display::array_value_to_string;
use iceberg_datafusion::{Outcome, SqlError};

use crate::Shared;

/// How often a job that is being stopped is asked whether its commit has ended.
const COMMIT_POLL: Duration = Duration::from_millis(10);

#[derive(Clone, Copy)]
pub(crate) enum Job {
    Maintain,
    Refresh,
}

/// Does the job for each catalog, with a pause after each round, until the server drains.
pub(crate) async fn repeat(server: Arc<Shared>, job: Job, pause: Duration) {
    while server.draining.run_until_cancelled(tokio::time::sleep(pause)).await.is_some() {
        for catalog in server.engine.catalogs() {
            let (gate, turn) = (CommitGate::default(), server.lanes.enter());
            let mut task =
                turn.spawn(run(Arc::clone(&server), job, Arc::clone(&catalog), gate.clone()));
            match server.draining.run_until_cancelled(&mut task).await {
                Some(Ok(Ok(()))) => {}
                Some(Ok(Err(error))) => job.log_failure(catalog.name(), &error),
                Some(Err(panic)) => {
                    tracing::error!(%panic, "this is a bug in icesql, please report it")
                }
                None => {
                    while !gate.close() && !task.is_finished() {
                        tokio::time::sleep(COMMIT_POLL).await;
                    }
                    task.abort();
                    return drop(task.await);
                }
            }
        }
    }
}

/// Clients write the views' queries, so the session is confined as theirs are.
async fn run(
    server: Arc<Shared>,
    job: Job,
    current: Arc<dyn Catalog>,
    gate: CommitGate,
) -> Result<(), SqlError> {
    let mut catalogs = server.engine.catalogs();
    catalogs.sort_by_key(|catalog| catalog.name() != current.name());
    let session =
        server.engine.confined_session(false, &catalogs, server.allowed.clone(), &gate)?;
    if let Outcome::Rows(rows) = session.execute(job.statement()).await? {
        rows.try_collect::<Vec<_>>().await?.iter().for_each(|batch| job.log(batch));
    }
    Ok(())
}

impl Job {
    fn statement(self) -> &'static str {
        match self {
            Self::Maintain => "CALL system.maintain()",
            Self::Refresh => "REFRESH MATERIALIZED VIEWS",
        }
    }

    /// The message of a failed refresh can quote a row's values.
    fn log_failure(self, catalog: &str, error: &SqlError) {
        match self {
            Self::Maintain => tracing::warn!(catalog, %error, "maintenance failed"),
            Self::Refresh => {
                let first = error.message().strip_prefix("cannot refresh ");
                let view = first.and_then(|rest| rest.split_once(": ")).map(|(name, _)| name);
                tracing::warn!(catalog, view, "a refresh failed; {} tells why", self.statement())
            }
        }
    }

    fn log(self, rows: &RecordBatch) {
        for row in 0..rows.num_rows() {
            let cell = |name| {
                rows.column_by_name(name)
                    .and_then(|values| array_value_to_string(values, row).ok())
                    .unwrap_or_default()
            };
            match self {
                Self::Maintain if cell("status") == "failed" => {
                    tracing::warn!(
                        table = cell("table_name"),
                        detail = cell("detail"),
                        "{} failed",
                        cell("action")
                    );
                }
                Self::Maintain => tracing::info!(
                    table = cell("table_name"),
                    detail = cell("detail"),
                    "{} {}",
                    cell("action"),
                    cell("status")
                ),
                Self::Refresh if cell("refresh") == "fresh" => {}
                Self::Refresh => {
                    tracing::info!(view = cell("view"), rows = %cell("rows_changed"), "{} refresh", cell("refresh"))
                }
            }
        }
    }
}
