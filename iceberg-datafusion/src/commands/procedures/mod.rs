//! `CALL`: the procedures, under Spark's names and with Spark's arguments.

mod add_files;
mod changelog_view;
mod claim_files;
mod file_source;
mod maintain;
mod maintenance;
mod migrate;
mod register_table;
mod relocate;
mod rewrite_files;
mod snapshots;
mod statistics;

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::Ident;
use futures::FutureExt;
use futures::future::BoxFuture;
use iceberg_core::spec::{self, FieldId};

use crate::error::{ErrorKind, error_at};
use crate::names;
use crate::planner::StatementContext;
use crate::planner::arguments::{Arguments, Parameter};
use crate::syntax::ast::Call;

/// Every procedure.
const ALL: &[&dyn Callable] = &[
    // One line each, by name.
    &add_files::AddFiles,
    &relocate::AdoptWarehouse,
    &snapshots::AncestorsOf,
    &maintenance::CheckTable,
    &snapshots::CherrypickSnapshot,
    &claim_files::ClaimFiles,
    &statistics::ComputePartitionStats,
    &statistics::ComputeTableStats,
    &changelog_view::CreateChangelogView,
    &maintenance::ExpireSnapshots,
    &snapshots::FastForward,
    &maintain::Maintain,
    &migrate::Migrate,
    &snapshots::PublishChanges,
    &register_table::RegisterTable,
    &maintenance::RemoveOldMetadata,
    &maintenance::RemoveOrphanFiles,
    &rewrite_files::RewriteDataFiles,
    &maintenance::RewriteManifests,
    &rewrite_files::RewritePositionDeleteFiles,
    &relocate::RewriteTablePath,
    &snapshots::RollbackToSnapshot,
    &snapshots::RollbackToTimestamp,
    &snapshots::SetCurrentSnapshot,
    &migrate::Snapshot,
];

/// The names and types of a result.
type Columns = &'static [(&'static str, DataType)];

/// Something that `CALL` can run.
trait Procedure: Sync {
    /// Its name in the `system` namespace.
    fn name(&self) -> &'static str;

    /// Its parameters, in positional order.
    fn parameters(&self) -> &'static [Parameter];

    /// What it returns.
    fn columns(&self) -> Columns;

    /// Whether this call could change a table or its files, which a read-only session refuses.
    fn writes(&self, _arguments: &Arguments) -> bool {
        true
    }

    /// Whether a server's client may make this call, if the procedure checks the places that it names.
    fn is_for_clients(&self, _arguments: &Arguments) -> bool {
        true
    }

    /// Runs it, and gives the values of its columns. In `context`, the catalog that the call named is current.
    fn call(
        &self,
        context: &StatementContext,
        arguments: &Arguments,
    ) -> impl Future<Output = Result<Vec<ArrayRef>>> + Send
    where
        Self: Sized;
}

/// Boxes a procedure's future here, because `async_trait` would cost seconds of compile time for each.
trait Callable: Procedure {
    fn start<'a>(
        &'a self,
        context: &'a StatementContext,
        arguments: &'a Arguments,
    ) -> BoxFuture<'a, Result<Vec<ArrayRef>>>;
}

impl<P: Procedure> Callable for P {
    fn start<'a>(
        &'a self,
        context: &'a StatementContext,
        arguments: &'a Arguments,
    ) -> BoxFuture<'a, Result<Vec<ArrayRef>>> {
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
    let (catalog, name, procedure) = find(&parts)?;
    let context = catalog.map_or_else(|| Ok(context.clone()), |name| context.in_catalog(name))?;
    let arguments = Arguments::bind(&context, name, procedure.parameters(), call.arguments).await?;
    if !procedure.is_for_clients(&arguments) {
        context.sources().refuse_if_confined(&format!("make this call to {name}"))?;
    }
    if procedure.writes(&arguments) {
        context.check_may_write()?;
    }
    Ok(RecordBatch::try_new(schema(procedure), procedure.start(&context, &arguments).await?)?)
}

/// The columns that a `CALL` statement would return.
pub(crate) fn describe(context: &StatementContext, call: &Call) -> Result<SchemaRef> {
    let (_, _, procedure) = find(&names::parts(&call.procedure))?;
    for (position, (name, value)) in call.arguments.iter().enumerate() {
        let mut parameters = procedure.parameters().iter();
        let parameter = match name {
            Some(name) => parameters.find(|parameter| names::matches(name, parameter.name)),
            None => parameters.nth(position),
        };
        context.parameters().expect(value, parameter.and_then(Parameter::data_type));
    }
    Ok(schema(procedure))
}

/// The catalog that `parts` name, if any, and then the procedure as written and as found.
fn find(parts: &[Ident]) -> Result<(Option<&Ident>, &Ident, &'static dyn Callable)> {
    let (catalog, name) = match parts {
        [name] => (None, name),
        [system, name] if names::matches(system, "system") => (None, name),
        [catalog, system, name] if names::matches(system, "system") => (Some(catalog), name),
        _ => {
            return Err(error_at(
                names::span(parts),
                "a procedure is named [catalog.]system.procedure",
            ));
        }
    };
    let found = ALL.iter().find(|procedure| names::matches(name, procedure.name()));
    Ok((catalog, name, *found.ok_or_else(|| names::unknown("procedure", name, names()))?))
}

fn schema(procedure: &dyn Callable) -> SchemaRef {
    let fields = procedure.columns().iter().map(|(name, ty)| Field::new(*name, ty.clone(), true));
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

/// A result's column with one count in it.
fn count(count: usize) -> ArrayRef {
    Arc::new(Int64Array::from(vec![count as i64]))
}

fn refuse_transaction(context: &StatementContext, action: &str) -> Result<()> {
    match context.transaction().is_explicit() {
        true => {
            Err(ErrorKind::InTransaction.error(format!("cannot {action} inside a transaction")))
        }
        false => Ok(()),
    }
}

/// The columns that an argument lists, if it was given.
fn field_ids(
    schema: &spec::Schema,
    arguments: &Arguments,
    parameter: &str,
) -> Result<Option<Vec<FieldId>>> {
    let find = |name: &String| {
        let field =
            schema.find(&[name]).or_else(|| schema.find(&name.split('.').collect::<Vec<_>>()));
        field
            .map(spec::Field::id)
            .ok_or_else(|| arguments.invalid(parameter, format!("the table has no column {name}")))
    };
    match arguments.texts(parameter) {
        Some([]) => Err(arguments.invalid(parameter, "at least one is needed")),
        names => names.map(|names| names.iter().map(find).collect()).transpose(),
    }
}
