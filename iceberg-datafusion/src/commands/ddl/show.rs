//! SHOW, with Spark's result columns.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanArray, RecordBatch, StringArray};
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{Ident, ObjectName};
use glob::{MatchOptions, Pattern};
use iceberg_core::TableRead;
use iceberg_core::catalog::Namespace;
use iceberg_core::materialized_view::Definition;

use super::{describe, summarize};
use crate::commands::materialized;
use crate::error::{error_at, external};
use crate::names;
use crate::planner::lookup::{self, Found};
use crate::planner::{StatementContext, functions};
use crate::provider::listing;
use crate::syntax::ast::ddl::{Listed, Show};
use crate::syntax::ast::table_factor;
use crate::syntax::render;

/// Runs a SHOW or DESCRIBE statement.
pub(crate) async fn show(context: &StatementContext, statement: Show) -> Result<RecordBatch> {
    match statement {
        Show::List { what, within: written, pattern } => {
            let within = written.as_ref().map(names::parts).unwrap_or_default();
            let wanted =
                |name: &str| pattern.as_deref().is_none_or(|pattern| is_like(name, pattern));
            let (column, found) = match what {
                Listed::Catalogs => ("catalog", context.sources().catalog_names()),
                Listed::Namespaces => ("namespace", namespaces(context, &within).await?),
                Listed::MaterializedViews => {
                    return materialized::list(context, written.as_ref(), &wanted).await;
                }
                Listed::Tables | Listed::Views => {
                    return relations(context, what, &within, &wanted).await;
                }
            };
            text_rows(
                [column],
                found.into_iter().filter(|name| wanted(name)).map(|name| [Some(name)]),
            )
        }
        Show::Functions { pattern } => {
            let forms = functions::forms(context.state(), context.dialect()).into_iter();
            let wanted = forms.filter(|form| {
                pattern.as_deref().is_none_or(|pattern| is_like(&form.name, pattern))
            });
            let rows = wanted
                .map(|form| [form.name, form.usage, form.subject, form.description].map(Some));
            text_rows(["function_name", "syntax_example", "subject", "description"], rows)
        }
        Show::Summary(query) => summarize::summarize(context, query).await,
        Show::CurrentNamespace => {
            let place = context.current();
            let row = [
                place.catalog.as_ref().map(|catalog| catalog.name().to_owned()),
                Some(place.namespace.to_string()),
            ];
            text_rows(["catalog", "namespace"], [row])
        }
        Show::Properties { table, key } => {
            let mut properties = match definition(context, &table).await? {
                Found::View { view, .. } => render::shown(view.properties()),
                Found::Table { table, .. } => render::table_properties(table.metadata()),
                Found::Other { .. } => return Err(not_iceberg(&table)),
            };
            let rows = match key {
                Some(key) => vec![[Some(key.clone()), properties.remove(&key)]],
                None => {
                    properties.into_iter().map(|(key, value)| [Some(key), Some(value)]).collect()
                }
            };
            text_rows(["key", "value"], rows)
        }
        Show::Create(name) => {
            let sql = match definition(context, &name).await? {
                Found::View { view, name } => render::create_view(&name.quoted(), &view),
                Found::Table { table, name, .. } => {
                    let (quoted, metadata) = (describe::quoted(&name), table.metadata());
                    match Definition::of(&table).map_err(external)? {
                        Some(definition) => {
                            materialized::scope_note(context, &table, &definition)
                                + &render::create_materialized_view(&quoted, metadata, &definition)
                        }
                        None => render::create_table(&quoted, metadata),
                    }
                }
                Found::Other { .. } => return Err(not_iceberg(&name)),
            };
            text_rows(["createtab_stmt"], [[Some(sql)]])
        }
        Show::Columns(name) => {
            let plan = context.plan_relation(table_factor(name)).await?;
            text_rows(
                ["col_name"],
                plan.schema().fields().iter().map(|field| [Some(field.name().clone())]),
            )
        }
        Show::DescribeTable { name, extended } => describe::table(context, name, extended).await,
        Show::DescribeQuery(query) => describe::plan(&context.plan_query(*query).await?),
        Show::DescribeNamespace(name) => describe::namespace(context, &names::parts(&name)).await,
    }
}

/// What `name` means, which must be a table or view itself and not a part of one.
async fn definition(context: &StatementContext, name: &ObjectName) -> Result<Found> {
    match lookup::require(context, &names::parts(name)).await? {
        Found::Table { suffix: Some(_), .. } => Err(not_iceberg(name)),
        found => {
            if let Found::Table { table, .. } = &found {
                table.note_read(|| Some(TableRead::Definition));
            }
            Ok(found)
        }
    }
}

fn not_iceberg(name: &ObjectName) -> datafusion::error::DataFusionError {
    error_at(names::span(&names::parts(name)), format!("{name} is not an Iceberg table or view"))
}

async fn namespaces(context: &StatementContext, within: &[Ident]) -> Result<Vec<String>> {
    let named = if let [name] = within { context.sources().catalog(name)? } else { None };
    let (catalog, parent) = match (named, within) {
        (Some(catalog), _) => (catalog, None),
        (None, []) => (context.current().require_catalog()?, None),
        (None, _) => lookup::require_namespace(context, within)
            .await
            .map(|(catalog, parent)| (catalog, Some(parent)))?,
    };
    Ok(listing::namespaces(catalog.as_ref(), parent.as_ref())
        .await?
        .iter()
        .map(Namespace::to_string)
        .collect())
}

async fn relations(
    context: &StatementContext,
    what: Listed,
    within: &[Ident],
    wanted: &(dyn Fn(&str) -> bool + Sync),
) -> Result<RecordBatch> {
    let mut rows: Vec<(String, String)> = Vec::new();
    if !within.is_empty() || context.current().catalog.is_some() {
        let (catalog, namespace) = lookup::require_namespace(context, within).await?;
        let found = match what {
            Listed::Views => listing::views(catalog.as_ref(), &namespace).await?,
            _ => listing::tables(catalog.as_ref(), &namespace).await?,
        };
        rows.extend(found.iter().map(|ident| (namespace.to_string(), ident.name().to_owned())));
    }
    // As in Spark, what belongs to the session has an empty namespace.
    for name in context
        .sources()
        .local_table_names(context.state())
        .into_iter()
        .filter(|_| within.is_empty())
    {
        let found = lookup::in_datafusion(context, &[Ident::with_quote('"', &name)]).await?;
        let is_view = matches!(found, Some(Found::Other { provider, .. }) if provider.get_logical_plan().is_some());
        if is_view == (what == Listed::Views) {
            rows.push((String::new(), name));
        }
    }
    if within.is_empty() && what == Listed::Tables {
        rows.extend(
            lookup::temporary::names(context).await?.into_iter().map(|name| (String::new(), name)),
        );
    }
    rows.retain(|(_, name)| wanted(name));
    let columns: [(&str, ArrayRef); 3] = [
        (
            "namespace",
            Arc::new(StringArray::from_iter_values(rows.iter().map(|(namespace, _)| namespace))),
        ),
        (
            if what == Listed::Views { "viewName" } else { "tableName" },
            Arc::new(StringArray::from_iter_values(rows.iter().map(|(_, name)| name))),
        ),
        (
            "isTemporary",
            Arc::new(
                rows.iter()
                    .map(|(namespace, _)| Some(namespace.is_empty()))
                    .collect::<BooleanArray>(),
            ),
        ),
    ];
    Ok(RecordBatch::try_from_iter(columns)?)
}

/// Spark's patterns: `*` is any text and `|` parts alternatives, ignoring case. `%` is taken for `*`.
fn is_like(name: &str, pattern: &str) -> bool {
    let options = MatchOptions { case_sensitive: false, ..MatchOptions::new() };
    pattern.split('|').any(|choice| {
        let mut glob =
            choice.trim().split(['*', '%']).map(Pattern::escape).collect::<Vec<_>>().join("*");
        while glob.contains("**") {
            glob = glob.replace("**", "*");
        }
        Pattern::new(&glob).is_ok_and(|glob| glob.matches_with(name, options))
    })
}

/// A result whose columns are all text.
pub(super) fn text_rows<const N: usize>(
    columns: [&str; N],
    rows: impl IntoIterator<Item = [Option<String>; N]>,
) -> Result<RecordBatch> {
    let rows: Vec<_> = rows.into_iter().collect();
    let column = |(at, name): (usize, _)| {
        (
            name,
            Arc::new(rows.iter().map(|row| row[at].clone()).collect::<StringArray>()) as ArrayRef,
            true,
        )
    };
    Ok(RecordBatch::try_from_iter_with_nullable(columns.into_iter().enumerate().map(column))?)
}
