//! DELETE and UPDATE.

use datafusion::error::Result;
use datafusion::logical_expr::{Expr, lit};
use datafusion::sql::sqlparser::ast;
use iceberg_core::expr::Rows;

use super::changes::{self, Changes, Settings};
use super::new_row;
use super::target::{TargetRows, condition};
use crate::planner::lossy_text::Lineage;
use crate::provider::write::Destination;
use crate::syntax::ast::{Delete, Update};

pub(super) async fn delete(target: &TargetRows<'_>, delete: &Delete) -> Result<Changes> {
    let Delete { table: _, alias: _, condition } = delete;
    plan(target, "delete", condition.as_ref(), None).await
}

pub(super) async fn update(target: &TargetRows<'_>, update: &Update) -> Result<Changes> {
    let Update { table: _, alias: _, assignments, condition } = update;
    let row = new_row::updated(target, assignments, &target.schema).await?;
    Lineage::default().check(&row, &target.schema, target.fields())?;
    plan(target, "update", condition.as_ref(), Some(row)).await
}

/// Replaces each row that meets the condition by `row`, or by nothing.
async fn plan(
    target: &TargetRows<'_>,
    statement: &str,
    written_condition: Option<&ast::Expr>,
    row: Option<Vec<Expr>>,
) -> Result<Changes> {
    let table = &target.branch.table;
    let settings = Settings::of(table.metadata(), statement)?;
    let keep = row.is_some();
    let destination =
        if keep { Destination::new(table)? } else { Destination::for_deletes(table) }.moving_rows();
    let condition = match written_condition {
        Some(written) => condition(target.context, written, &target.schema).await?,
        None => lit(true),
    };
    let filter = target.file_filter(&condition)?;
    let tasks = target.branch.files(filter.clone()).await?;
    let (dropped, scanned): (Vec<_>, Vec<_>) =
        tasks.into_iter().partition(|task| !keep && task.rows() == Rows::All);

    let row = row.map_or_else(|| target.fields().iter().map(changes::null_of).collect(), Ok)?;
    let columns = changes::columns(target, &destination, row, lit(keep));
    let query = target.scan(scanned.clone())?.filter(condition)?.project(columns)?.build()?;
    Ok(Changes {
        query,

        _source_memory: None,
        repeats: false,
        scanned,
        dropped,
        filter,
        settings,
        destination,
    })
}
