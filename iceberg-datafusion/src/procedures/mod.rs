//! `CALL`: the procedures, under Spark's names and with Spark's arguments.

mod add_files;
mod arguments;
mod claim_files;
mod compute_table_stats;
mod register_table;
mod rewrite_files;
mod snapshots;
mod upkeep;

use datafusion::arrow::array::RecordBatch;
use datafusion::error::Result;
use futures::FutureExt;
use futures::future::BoxFuture;

pub(crate) use self::arguments::{Arguments, Kind, Parameter};
use crate::sql::StatementContext;
use crate::sql::ast::Call;
use crate::sql::error::error_at;
use crate::sql::names;

/// Every procedure.
const ALL: &[&dyn Callable] = &[
    // One line each, by name.
    &add_files::AddFiles,
    &snapshots::AncestorsOf,
    &upkeep::CheckTable,
    &snapshots::CherrypickSnapshot,
    &claim_files::ClaimFiles,
    &compute_table_stats::ComputeTableStats,
    &upkeep::ExpireSnapshots,
    &snapshots::FastForward,
    &snapshots::PublishChanges,
    &register_table::RegisterTable,
    &upkeep::RemoveOrphanFiles,
    &rewrite_files::RewriteDataFiles,
    &upkeep::RewriteManifests,
    &rewrite_files::RewritePositionDeleteFiles,
    &snapshots::RollbackToSnapshot,
    &snapshots::RollbackToTimestamp,
    &snapshots::SetCurrentSnapshot,
];

/// Something that `CALL` can run.
pub(crate) trait Procedure: Sync {
    /// Its name in the `system` namespace.
    fn name(&self) -> &'static str;

    /// Its parameters, in positional order.
    fn parameters(&self) -> &'static [Parameter];

    /// Whether this call could change a table or its files, which a read-only session refuses.
    fn writes(&self, _arguments: &Arguments) -> bool {
        true
    }

    /// Runs it. In `context`, the catalog that the call named is current.
    fn call(
        &self,
        context: &StatementContext,
        arguments: &Arguments,
    ) -> impl Future<Output = Result<RecordBatch>> + Send
    where
        Self: Sized;
}

/// Boxes a procedure's future here, because `async_trait` would cost seconds of compile time for each.
trait Callable: Procedure {
    fn start<'a>(
        &'a self,
        context: &'a StatementContext,
        arguments: &'a Arguments,
    ) -> BoxFuture<'a, Result<RecordBatch>>;
}

impl<P: Procedure> Callable for P {
    fn start<'a>(
        &'a self,
        context: &'a StatementContext,
        arguments: &'a Arguments,
    ) -> BoxFuture<'a, Result<RecordBatch>> {
        self.call(context, arguments).boxed()
    }
}

/// The names of all procedures.
pub(crate) fn names() -> impl Iterator<Item = &'static str> {
    ALL.iter().map(|procedure| procedure.name())
}

/// The names of a procedure's parameters; none if there is no such procedure.
pub(crate) fn parameter_names(name: &str) -> Vec<&'static str> {
    let named = ALL.iter().filter(|procedure| procedure.name().eq_ignore_ascii_case(name));
    named.flat_map(|procedure| procedure.parameters()).map(|parameter| parameter.name).collect()
}

/// Runs a `CALL` statement.
pub(crate) async fn call(context: &StatementContext, call: Call) -> Result<RecordBatch> {
    let parts = names::parts(&call.procedure);
    let (context, name) = match parts.as_slice() {
        [name] => (context.clone(), name),
        [system, name] if names::matches(system, "system") => (context.clone(), name),
        [catalog, system, name] if names::matches(system, "system") => {
            (context.in_catalog(catalog)?, name)
        }
        _ => {
            return Err(error_at(
                names::span(&parts),
                "a procedure is named [catalog.]system.procedure",
            ));
        }
    };
    let Some(procedure) = ALL.iter().find(|procedure| names::matches(name, procedure.name()))
    else {
        return Err(names::unknown("procedure", name, names()));
    };
    let arguments = Arguments::bind(&context, name, procedure.parameters(), call.arguments).await?;
    if procedure.writes(&arguments) {
        context.check_may_write()?;
    }
    procedure.start(&context, &arguments).await
}
