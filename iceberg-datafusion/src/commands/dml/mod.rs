//! Statements that change rows.
//!
//! DELETE, UPDATE and MERGE each become one query, run once, that gives the position of every row that changes and
//! the rows that are new. [`changes`] turns those into a snapshot in the table's write mode.

mod changes;
mod copy_on_write;
mod delete_update;
mod evolution;
mod insert;
mod merge;
mod new_row;
mod registered;
mod rerun;
mod target;
mod values;

use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;
use futures::FutureExt;
use futures::future::BoxFuture;
use iceberg_core::expr::Predicate;
use iceberg_core::spec::Operation;

use self::changes::Changes;
pub(crate) use self::changes::{deleted_positions, is_file_scoped, null_of, prepare_changes};
#[cfg(feature = "cluster")]
pub(crate) use self::copy_on_write::Unchanged;
pub(crate) use self::insert::{create_as, write_query};
pub(crate) use self::new_row::stored;
pub(crate) use self::rerun::rerun_on_conflict;
pub(crate) use self::target::{condition, file_filter};
use crate::names;
use crate::planner::StatementContext;
use crate::planner::lookup::{self, Found};
use crate::provider::write::{Branch, Destination};
use crate::syntax::ast::{Dml, Insert};

/// Runs a statement, again after each conflict with another writer, and returns the number of rows it changed.
pub(crate) fn execute<'a>(
    context: &'a StatementContext,
    statement: &'a Dml,
) -> BoxFuture<'a, Result<u64>> {
    async move {
        context.check_may_write()?;
        let attempt = |context| async move { attempt(&context, statement).await };
        rerun_on_conflict(context, attempt).await
    }
    .boxed()
}

/// Checks a statement without running it, which shows the types of its parameters.
pub(crate) async fn describe(context: &StatementContext, statement: &Dml) -> Result<()> {
    let is_registered =
        lookup::in_datafusion(context, &names::parts(statement.table())).await?.is_some();
    match statement {
        Dml::Insert(insert) if is_registered => {
            context.plan_query(*insert.source.clone()).await.map(drop)
        }
        Dml::Truncate(name) => context.target(name).await.map(drop),
        _ => explain(context, statement).await.map(drop),
    }
}

/// The query that gives a statement's new and changed rows.
pub(crate) async fn explain(context: &StatementContext, statement: &Dml) -> Result<LogicalPlan> {
    let target = context.target(statement.table()).await?;
    let branch = Branch::for_rows(context.state(), &target.table, target.branch.as_deref())?;
    let (branch, source) = evolution::evolve(context, branch, statement).boxed().await?;
    Ok(match plan(context, &target, &branch, statement, source, false).await? {
        Plan::Insert(insert) => insert.rows,
        Plan::Changes(changes) => changes.query,
        Plan::Truncate => {
            return datafusion::common::plan_err!("TRUNCATE reads nothing, so it has no plan");
        }
    })
}

enum Plan {
    Insert(Box<insert::Insertion>),
    Changes(Box<Changes>),
    Truncate,
}

/// `source` is the plan of the statement's source, if that has been made. Planning a MERGE reads its source, but only if it `will_run`.
fn plan<'a>(
    context: &'a StatementContext,
    target: &'a crate::planner::Target,
    branch: &'a Branch,
    statement: &'a Dml,
    source: Option<LogicalPlan>,
    will_run: bool,
) -> BoxFuture<'a, Result<Plan>> {
    async move {
        let rows = |alias: &Option<_>| {
            target::TargetRows::new(context, branch, &target.name, alias.as_ref())
        };
        Ok(Plan::Changes(Box::new(match statement {
            Dml::Insert(insert) => {
                return Ok(Plan::Insert(Box::new(
                    insert::plan(context, branch, insert, source).await?,
                )));
            }
            Dml::Truncate(_) => return Ok(Plan::Truncate),
            Dml::Delete(delete) => delete_update::delete(&rows(&delete.alias)?, delete).await?,
            Dml::Update(update) => delete_update::update(&rows(&update.alias)?, update).await?,
            Dml::Merge(merge) => merge::plan(&rows(&merge.alias)?, merge, source, will_run).await?,
        })))
    }
    .boxed()
}

async fn attempt(context: &StatementContext, statement: &Dml) -> Result<u64> {
    let parts = names::parts(statement.table());
    if let Some(Found::Other { provider, name }) = lookup::in_datafusion(context, &parts).await? {
        return registered::insert(context, statement, name, provider).boxed().await;
    }
    let target = context.target(statement.table()).await?;
    let branch = Branch::for_rows(context.state(), &target.table, target.branch.as_deref())?;
    let _turn = match statement {
        Dml::Insert(Insert { overwrite: false, .. }) => None,
        _ => context.transaction().take_turn(&target.table).await,
    };
    let (branch, source) = evolution::evolve(context, branch, statement).boxed().await?;
    match plan(context, &target, &branch, statement, source, true).await? {
        Plan::Insert(insert) => insert.run(context.state(), &branch).boxed().await,
        Plan::Changes(changes) => changes.run(context.state(), &branch).boxed().await,
        Plan::Truncate => truncate(context, &branch).boxed().await,
    }
}

async fn truncate(context: &StatementContext, branch: &Branch) -> Result<u64> {
    let tasks = branch.files(Predicate::always()).await?;
    if tasks.is_empty() {
        return Ok(0);
    }
    let rows = copy_on_write::count_rows(context.state(), branch, &tasks).await?;
    let change = branch.blind_change(Operation::Delete).remove_all();
    branch.apply(change, &Destination::for_deletes(&branch.table)).await?;
    Ok(rows)
}
