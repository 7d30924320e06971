//! The table functions whose answers take I/O, and files named in a FROM clause.

use std::sync::atomic::{AtomicU64, Ordering};

use datafusion::common::TableReference;
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{
    Expr, FunctionArg, FunctionArgExpr, Ident, Spanned, TableFunctionArgs,
};
use futures::FutureExt;
use iceberg_core::Table;

use super::arguments::{Arguments, Kind, Parameter};
use super::parameters::has_parameter;
use super::relations::{self, Relation, Request, Source};
use super::{StatementContext, files, versions};
use crate::error::{ErrorKind, error_at, external};
use crate::names;
use crate::provider::changes;
use crate::syntax::parse::AsOf;

const SCAN: &str = "iceberg_scan";
const APPENDS: &str = "table_appends";
const CHANGES: &str = "table_changes";

pub(crate) fn names() -> impl Iterator<Item = &'static str> {
    [SCAN, APPENDS, CHANGES].into_iter().chain(icesql_files::FUNCTIONS.iter().copied())
}

pub(super) async fn load(context: &StatementContext, request: Request) -> Result<Relation> {
    let Request { name: parts, arguments, as_of } = request;
    let name = parts.first().cloned().unwrap_or_else(|| Ident::new(""));
    let function = names().find(|known| arguments.is_some() && names::matches(&name, known));
    let arguments = arguments.map(plain_arguments).transpose()?.unwrap_or_default();
    if arguments.iter().any(|(_, value)| context.parameters().is_unbound() && has_parameter(value))
    {
        let message = format!("the columns of {name} are unknown until its parameters have values");
        return Err(ErrorKind::UnboundParameter.mark(error_at(name.span, message)));
    }
    let source = match (function, as_of) {
        (Some(SCAN), as_of) => iceberg_scan(context, &name, arguments, as_of).await?,
        (_, Some((_, clause))) => return Err(relations::no_versions(&parts, clause)),
        (Some(function @ (APPENDS | CHANGES)), None) => {
            incremental(context, &name, function, arguments).await?
        }
        (function, None) => files::open(context, &name, function, arguments).await?,
    };
    // A file goes by its name without folder or extension.
    let stem = || {
        name.value.rsplit('/').next().and_then(|file| file.split('.').next()).unwrap_or_default()
    };
    Ok(Relation { qualifier: TableReference::bare(function.unwrap_or_else(stem)), source })
}

pub(super) fn plain_arguments(arguments: TableFunctionArgs) -> Result<Vec<(Option<Ident>, Expr)>> {
    let TableFunctionArgs { args, settings } = arguments;
    if let Some(setting) = settings.iter().flatten().next() {
        return Err(error_at(setting.key.span, "SETTINGS is not supported"));
    }
    let plain = |argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Ok(named_by_equals_sign(value)),
        FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. } => {
            Ok((Some(name), value))
        }
        other => Err(error_at(other.span(), format!("{other} cannot be an argument here"))),
    };
    args.into_iter().map(plain).collect()
}

/// Reads `name = value`, which is how DuckDB's users write an option, as `name => value`.
fn named_by_equals_sign(argument: Expr) -> (Option<Ident>, Expr) {
    use datafusion::sql::sqlparser::ast::BinaryOperator::Eq;
    if let Expr::BinaryOp { left, op: Eq, right } = &argument
        && let Expr::Identifier(name) = left.as_ref()
    {
        return (Some(name.clone()), (**right).clone());
    }
    (None, argument)
}

async fn iceberg_scan(
    context: &StatementContext,
    name: &Ident,
    arguments: Vec<(Option<Ident>, Expr)>,
    as_of: Option<(AsOf, datafusion::sql::sqlparser::tokenizer::Span)>,
) -> Result<Source> {
    const PARAMETERS: &[Parameter] =
        &[Parameter::required("location", Kind::Text), Parameter::optional("options", Kind::Map)];
    let arguments = Arguments::bind(context, name, PARAMETERS, arguments).await?;
    let location = arguments.text("location").unwrap_or_default();
    let properties = arguments.map("options").cloned().unwrap_or_default();
    context.sources().check_allowed(location)?;
    let load = Table::open_in(location, context.sources().storage(properties)?).boxed();
    let table = context.pinned().by_path(location.to_owned(), load).await.map_err(external)?;
    relations::table_source(context, table, unique_name(SCAN), None, as_of).await
}

async fn incremental(
    context: &StatementContext,
    name: &Ident,
    function: &str,
    arguments: Vec<(Option<Ident>, Expr)>,
) -> Result<Source> {
    const PARAMETERS: &[Parameter] = &[
        Parameter::required("table", Kind::Text),
        Parameter::required("from", Kind::Text),
        Parameter::optional("to", Kind::Text),
    ];
    if context.is_kept() {
        return Err(error_at(name.span, format!("{function} cannot be kept in a temporary view")));
    }
    let arguments = Arguments::bind(context, name, PARAMETERS, arguments).await?;
    let table = arguments.table(context, "table").await?;
    context.pinned().note_read(&table);
    let version = |text: &str| versions::id_or_ref(&table, text.to_owned());
    let (from, to) =
        (version(arguments.text("from").unwrap_or_default()), arguments.text("to").map(version));
    let provider = match function {
        APPENDS => changes::appends(table, from, to).await?,
        _ => changes::changes(table, from, to)?,
    };
    Source::scan(unique_name(function), provider)
}

/// A scan name that no other has. The arguments would do, but they may hold secrets.
pub(crate) fn unique_name(function: &str) -> TableReference {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    TableReference::bare(format!("{function}#{}", NEXT.fetch_add(1, Ordering::Relaxed)))
}
