//! `EXPLAIN ANALYZE`: runs a query, and draws its operators as a tree that fits a terminal.
//!
//! With `VERBOSE` or any other option, the statement is DataFusion's, which lists every metric.

mod operator;
mod tree;

use std::sync::Arc;
use std::time::Instant;

use datafusion::arrow::array::{RecordBatch, StringArray};
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::Analyze;
use datafusion::physical_plan::execute_stream;
use datafusion::sql::parser::Statement;
use futures::TryStreamExt;

use self::operator::{duration, grouped};

/// Whether the statement is `EXPLAIN ANALYZE` with no other option.
pub(crate) fn is_plain(statement: &Statement) -> bool {
    let Statement::Explain(explain) = statement else { return false };
    let options = &explain.options;
    options.analyze
        && !options.verbose
        && options.format.is_none()
        && options.analyze_level.is_none()
        && options.analyze_categories.is_none()
}

/// One row, in the columns that EXPLAIN always has.
pub(crate) async fn run(state: &SessionState, analyze: &Analyze) -> Result<RecordBatch> {
    let start = Instant::now();
    let plan = state.create_physical_plan(&analyze.input).await?;
    let planned = start.elapsed();
    let batches = execute_stream(Arc::clone(&plan), state.task_ctx())?;
    let rows =
        batches.try_fold(0, |rows, batch| futures::future::ok(rows + batch.num_rows())).await?;
    let text = format!(
        "{} row{} in {}, after {} of planning\n\n{}",
        grouped(rows),
        if rows == 1 { "" } else { "s" },
        duration(start.elapsed().saturating_sub(planned)),
        duration(planned),
        tree::draw(plan.as_ref())
    );
    let columns =
        ["Plan with Metrics", &text].map(|cell| Arc::new(StringArray::from(vec![cell])) as _);
    Ok(RecordBatch::try_new(Arc::clone(analyze.schema.inner()), columns.into())?)
}
