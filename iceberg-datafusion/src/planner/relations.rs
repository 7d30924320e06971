//! Finding what a query reads, and loading it before the binder, which cannot wait, starts.
//!
//! Each table, view, file or table function of ours is replaced in the syntax tree by a numbered
//! placeholder. So nothing depends on DataFusion's names, which have three parts and no version.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::TableReference;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::{MemTable, provider_as_source, source_as_provider};
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::{
    Expr, Ident, ObjectName, Query, TableFactor, TableFunctionArgs, VisitMut, VisitorMut,
};
use datafusion::sql::sqlparser::tokenizer::Span;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt};
use iceberg_core::Table;
use iceberg_core::scan::Version;
use iceberg_core::spec::MetadataColumn;
use icesql_functions::kernels;

use super::lookup::{self, Found};
use super::{StatementContext, table_functions, versions, views};
use crate::error::{ErrorKind, error_at, locate};
use crate::provider::changes::Changelog;
use crate::provider::system;
use crate::provider::wap::Wap;
use crate::syntax::parse::{self, AsOf};
use crate::{IcebergTableProvider, names};

/// The tokenizer never makes an identifier with this quote.
pub(super) const MARK: char = '[';

/// How many tables of a statement are asked for at once.
const CONCURRENT_LOADS: usize = 8;

/// Something in a FROM clause, as it was written.
pub(super) struct Request {
    pub(super) name: Vec<Ident>,
    pub(super) arguments: Option<TableFunctionArgs>,
    pub(super) as_of: Option<(AsOf, Span)>,
}

/// Something in a FROM clause, ready to be planned.
pub(super) struct Relation {
    /// What qualifies its columns if it has no alias.
    pub(super) qualifier: TableReference,
    pub(super) source: Source,
}

#[derive(Clone)]
pub(super) enum Source {
    /// An Iceberg table, with those metadata columns that the query may mean.
    Table {
        provider: Box<IcebergTableProvider>,
        name: TableReference,
        metadata_columns: Vec<MetadataColumn>,
    },
    Plan(Box<LogicalPlan>),
}

impl Source {
    /// A scan of `provider`. DataFusion takes two scans of one name for the same thing and may run
    /// only one, so `name` must tell apart all that can differ.
    pub(super) fn scan(name: TableReference, provider: Arc<dyn TableProvider>) -> Result<Self> {
        Ok(Self::Plan(Box::new(
            LogicalPlanBuilder::scan(name, provider_as_source(provider), None)?.build()?,
        )))
    }

    /// How many scans it stands for.
    pub(super) fn reads(&self) -> usize {
        let mut reads = 0;
        if let Self::Plan(plan) = self {
            let _ = plan.apply_with_subqueries(|node| {
                reads += usize::from(node.inputs().is_empty());
                Ok(TreeNodeRecursion::Continue)
            });
        }
        reads
    }
}

fn placeholder(index: usize, span: Span) -> ObjectName {
    vec![Ident::with_quote_and_span(MARK, span, index.to_string())].into()
}

/// The number of the relation that `name` stands for, if it is a placeholder.
pub(super) fn placeholder_index(name: &ObjectName) -> Option<usize> {
    name.0.first()?.as_ident().filter(|ident| ident.quote_style == Some(MARK))?.value.parse().ok()
}

/// Replaces what `tree` reads by placeholders, and gives back what each stands for.
pub(super) fn extract(tree: &mut impl VisitMut) -> Result<Requests> {
    let mut extractor = Extractor::default();
    match tree.visit(&mut extractor) {
        ControlFlow::Continue(()) => Ok(extractor.found),
        ControlFlow::Break(error) => Err(error),
    }
}

#[derive(Default)]
pub(super) struct Requests {
    relations: Vec<Request>,
    /// Those whose names occur anywhere.
    metadata_columns: Vec<MetadataColumn>,
}

#[derive(Default)]
struct Extractor {
    found: Requests,
    /// Each mention of a plain name gets the same placeholder, so that equal subqueries stay equal.
    by_name: HashMap<Vec<Ident>, usize>,
    /// One for each query that is being visited.
    withs: Vec<With>,
}

/// The names of a WITH clause. Its queries are visited first and in order, so counting them tells
/// which names are in scope.
struct With {
    names: Vec<String>,
    in_scope: usize,
}

impl VisitorMut for Extractor {
    type Break = DataFusionError;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<DataFusionError> {
        let ctes = query.with.iter().flat_map(|with| &with.cte_tables);
        let names = ctes.map(|cte| cte.alias.name.value.clone()).collect();
        self.withs.push(With {
            names,
            in_scope: query.with.as_ref().map_or(0, |with| usize::from(with.recursive)),
        });
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<DataFusionError> {
        self.withs.pop();
        if let Some(outer) = self.withs.last_mut() {
            outer.in_scope += 1;
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<DataFusionError> {
        let parts = match expr {
            // Kernels trust the library to call them rightly.
            Expr::Function(call) if names::of_function(call).starts_with(kernels::PREFIX) => {
                let error = error_at(
                    names::span(&names::parts(&call.name)),
                    format!("unknown function {}", call.name),
                );
                return ControlFlow::Break(ErrorKind::UndefinedFunction.mark(error));
            }
            Expr::Identifier(name) => std::slice::from_ref(name),
            Expr::CompoundIdentifier(parts) => parts,
            _ => &[],
        };
        for column in MetadataColumn::ALL {
            if parts.iter().any(|part| names::matches(part, column.name()))
                && !self.found.metadata_columns.contains(column)
            {
                self.found.metadata_columns.push(*column);
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<DataFusionError> {
        let TableFactor::Table { name, args, .. } = factor else {
            return ControlFlow::Continue(());
        };
        let parts = names::parts(name);
        let as_of = parse::take_clause(args);
        let mut ctes = self.withs.iter().flat_map(|with| with.names.iter().take(with.in_scope));
        let is_ours = match (parts.as_slice(), &args) {
            ([name], None) => !ctes.any(|cte| names::matches(name, cte)),
            (_, None) => true,
            ([function], Some(_)) => {
                table_functions::names().any(|known| names::matches(function, known))
            }
            (_, Some(_)) => false,
        };
        if is_ours {
            let next = self.found.relations.len();
            let index = match args.is_none() && as_of.is_none() {
                true => *self.by_name.entry(parts.clone()).or_insert(next),
                false => next,
            };
            *name = placeholder(index, names::span(&parts));
            if index == next {
                self.found.relations.push(Request { name: parts, arguments: args.take(), as_of });
            }
        } else if let Some((_, span)) = as_of {
            return ControlFlow::Break(no_versions(&parts, span));
        }
        ControlFlow::Continue(())
    }
}

pub(super) fn no_versions(name: &[Ident], clause: Span) -> DataFusionError {
    error_at(
        clause,
        format!("AS OF needs an Iceberg table, and {} is not one", names::dotted(name)),
    )
}

/// Loads what each request asks for.
pub(super) fn load(
    context: &StatementContext,
    requests: Requests,
) -> BoxFuture<'_, Result<Vec<Relation>>> {
    let Requests { relations, metadata_columns: mentioned } = requests;
    let loads: Vec<_> =
        relations.into_iter().map(|request| load_one(context, request).boxed()).collect();
    let with_metadata_columns = move |mut relation: Relation| {
        if let Source::Table { metadata_columns, .. } = &mut relation.source {
            metadata_columns.clone_from(&mentioned);
        }
        relation
    };
    let loaded = futures::stream::iter(loads).buffered(CONCURRENT_LOADS);
    loaded.map_ok(with_metadata_columns).try_collect().boxed()
}

async fn load_one(context: &StatementContext, request: Request) -> Result<Relation> {
    let span = names::span(&request.name);
    if request.arguments.is_some()
        || matches!(request.name.as_slice(), [path] if path.quote_style == Some('\''))
    {
        return table_functions::load(context, request).await.map_err(|error| locate(error, span));
    }
    let Request { name: parts, as_of, arguments: _ } = request;
    let source = match (lookup::require(context, &parts).await?, as_of) {
        (Found::Table { table, name, suffix }, as_of) => {
            table_source(context, table, name, suffix, as_of).await
        }
        (_, Some((_, clause))) => Err(no_versions(&parts, clause)),
        (Found::View { view, name }, None) => {
            views::plan(context, &view, &name).await.map(|plan| Source::Plan(plan.into()))
        }
        (Found::Other { provider, name }, None) => {
            match context.environment().temporary_views.plan(context, &provider).await.transpose() {
                Some(plan) => plan.map(|plan| Source::Plan(plan.into())),
                None => {
                    if !is_repeatable(provider.as_ref()) {
                        context.note_reads_once();
                    }
                    Source::scan(name, provider)
                }
            }
        }
    };
    let text = |ident: &Ident| ident.value.clone();
    let qualifier = match parts.as_slice() {
        [.., catalog, schema, table] => {
            TableReference::full(text(catalog), text(schema), text(table))
        }
        [schema, table] => TableReference::partial(text(schema), text(table)),
        _ => TableReference::bare(parts.iter().map(text).collect::<String>()),
    };
    Ok(Relation { qualifier, source: source.map_err(|error| locate(error, span))? })
}

/// Whether an application's table is known to give its rows more than once. A stream calls itself a view.
fn is_repeatable(provider: &dyn TableProvider) -> bool {
    let any: &dyn std::any::Any = provider;
    let Some(view) = provider.get_logical_plan() else {
        return any.is::<MemTable>() || any.is::<Changelog>() || any.is::<IcebergTableProvider>();
    };
    let walk = view.apply_with_subqueries(|node| match node {
        LogicalPlan::TableScan(scan)
            if !is_repeatable(source_as_provider(&scan.source)?.as_ref()) =>
        {
            Ok(TreeNodeRecursion::Stop)
        }
        _ => Ok(TreeNodeRecursion::Continue),
    });
    matches!(walk, Ok(TreeNodeRecursion::Continue))
}

/// The rows of `table`, or of the system table that `suffix` names, at the version asked for.
pub(super) async fn table_source(
    context: &StatementContext,
    table: Table,
    name: TableReference,
    suffix: Option<Ident>,
    as_of: Option<(AsOf, Span)>,
) -> Result<Source> {
    let (version, span) = match (suffix.as_ref().and_then(versions::version_named_by), as_of) {
        (Some(_), Some((_, span))) => {
            return Err(error_at(span, "the table's name already selects a version"));
        }
        (None, Some((clause, span))) => (
            versions::evaluate(context, &table, clause)
                .await
                .map_err(|error| locate(error, span))?,
            span,
        ),
        (version, None) => (version.unwrap_or(Version::Current), Span::empty()),
    };
    let system_table = suffix.as_ref().and_then(versions::system_table_named_by);
    let version = match version {
        Version::Current if system_table.is_none() && !context.is_kept() => {
            Wap::version(context.state(), &table)?
        }
        version => version,
    };
    let name = scan_name(name, system_table, &version);
    if let Some(system_table) = system_table {
        if context.is_kept() {
            return Err(error_at(span, "a system table cannot be kept in a temporary view"));
        }
        context.pinned().note_read(&table);
        return Source::scan(
            name,
            system::provider(table, system_table, version).map_err(|error| locate(error, span))?,
        );
    }
    let mut provider = IcebergTableProvider::new(table)?;
    match version {
        Version::Current if context.is_kept() => {}
        Version::Ref(_) if context.is_kept() => {
            return Err(error_at(span, "a branch or tag cannot be kept in a temporary view"));
        }
        version => provider = provider.at(version).map_err(|error| locate(error, span))?,
    }
    Ok(Source::Table { provider: Box::new(provider), name, metadata_columns: Vec::new() })
}

fn scan_name(
    name: TableReference,
    system_table: Option<&str>,
    version: &Version,
) -> TableReference {
    let system_table = system_table.map(|name| format!("${name}")).unwrap_or_default();
    let version = match version {
        Version::Snapshot(id) => format!("@{id}"),
        Version::Ref(name) => format!("@'{name}'"),
        Version::Timestamp(ms) => format!("@{ms}ms"),
        _ => String::new(),
    };
    let table = format!("{}{system_table}{version}", name.table());
    match name {
        TableReference::Full { catalog, schema, .. } => {
            TableReference::full(catalog, schema, table)
        }
        _ => TableReference::bare(table),
    }
}
