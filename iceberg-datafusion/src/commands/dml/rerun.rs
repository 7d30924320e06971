//! Running a statement again after it conflicts with another writer's commit.

use std::time::Duration;

use datafusion::error::Result;

use crate::error::is_conflict;
use crate::planner::StatementContext;

/// How often a statement is run before a conflict becomes its error.
const ATTEMPTS: u32 = 8;
const FIRST_PAUSE: Duration = Duration::from_millis(50);

/// Runs `attempt`, and again on the latest tables after each conflict, if the statement can be.
pub(crate) async fn rerun_on_conflict<T, F: Future<Output = Result<T>>>(
    context: &StatementContext,
    attempt: impl Fn(StatementContext) -> F,
) -> Result<T> {
    let mut context = context.clone();
    for attempts in 1..ATTEMPTS {
        match attempt(context.clone()).await {
            Err(error) if is_conflict(&error) && context.can_run_again() => {
                tracing::debug!(%error, "running the statement again");
                let longest = FIRST_PAUSE * 2u32.pow(attempts - 1);
                tokio::time::sleep(longest.mul_f64(rand::random())).await;
                context = context.for_retry();
            }
            outcome => return outcome,
        }
    }
    attempt(context).await
}
