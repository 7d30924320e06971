//! Brings the reason for a failed task back to the client.
//!
//! Ballista passes on the `Debug` form of an error, inside those of its own. The executor marks the
//! message that a user should see, and the client picks it out.

use std::error::Error;
use std::fmt;
use std::iter::successors;

use ballista_core::error::BallistaError;
use datafusion::common::{exec_datafusion_err, exec_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::TaskContext;

use crate::SqlError;

const OPEN: char = '⟦';
const CLOSE: char = '⟧';
const START_OVER: &str = "an executor was lost, and with it rows that the statement still needed";

struct Marked(String);

impl fmt::Display for Marked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{OPEN}{}{CLOSE}", self.0)
    }
}

impl fmt::Debug for Marked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Error for Marked {}

fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    successors(Some(error), |error| (*error).source())
}

/// Leaves Ballista's own errors alone: by them it knows which tasks to run again.
pub(super) fn mark(error: DataFusionError) -> DataFusionError {
    if causes(&error).any(|cause| cause.is::<BallistaError>() || cause.is::<Marked>()) {
        return error;
    }
    DataFusionError::External(Box::new(Marked(SqlError::from(error).message().to_owned())))
}

/// Fails a task of a stage that Ballista runs a second time, after it lost an executor.
///
/// Ballista keeps what the first run passed on, so the next stage would get those rows twice. The job
/// must start over instead. A task that is retried within the first run is safe.
pub(super) fn refuse_repeated_stage(context: &TaskContext) -> Result<()> {
    // The id ends in `/STAGE.ATTEMPT/TASK.ATTEMPT`.
    let id = context.task_id().unwrap_or_default();
    match id.rsplit('/').nth(1).and_then(|stage| stage.split_once('.')) {
        Some((_, attempt)) if attempt != "0" => exec_err!("{START_OVER}"),
        _ => Ok(()),
    }
}

pub(super) fn asks_to_start_over(report: &str) -> bool {
    report.contains(START_OVER) || is_broken_fetch(report)
}

/// Ballista recovers from an executor that is lost while it sends rows, unless that happens before their schema.
/// The task then fails with the gRPC status inside an IPC error.
fn is_broken_fetch(report: &str) -> bool {
    !report.contains(OPEN) && report.contains("Ipc error: code: '")
}

/// The error for what the scheduler says about a failed job.
pub(super) fn of_job(report: &str) -> DataFusionError {
    match report.split_once(OPEN).and_then(|(_, rest)| rest.split_once(CLOSE)) {
        Some((message, _)) => exec_datafusion_err!("{message}"),
        None if is_broken_fetch(report) => exec_datafusion_err!("{START_OVER}"),
        None => exec_datafusion_err!("the cluster gave up on the statement: {}", report.trim()),
    }
}

pub(super) fn root_cause(error: &(dyn Error + 'static)) -> String {
    causes(error).last().unwrap_or(error).to_string()
}

pub(super) fn malformed(cause: impl fmt::Display) -> DataFusionError {
    exec_datafusion_err!("a plan for the cluster is malformed: {cause}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_starts_over_if_a_fetch_breaks_off_before_the_schema() {
        let report = r#"Job failed due to stage 3 failed: Task failed due to runtime execution error:
            DataFusionError(Shared(External(ArrowError(IpcError("Arrow error: Ipc error: code: 'Unknown error',
            message: \"h2 protocol error: error reading a body from connection\"")))))"#;
        assert!(asks_to_start_over(report));
        assert_eq!(of_job(report).message(), START_OVER);
        assert!(!asks_to_start_over("⟦cannot cast \"Ipc error: code: '\" to INT⟧"));
    }
}
