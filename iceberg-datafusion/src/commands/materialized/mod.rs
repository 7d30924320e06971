//! Materialized views: tables that hold a query's rows, and the statements that keep them current.
//!
//! A refresh plans the view's [query], chooses a [method], works out the [delta] of the plan, and applies it to the view's
//! [storage]. The snapshots that it read are committed with the rows.

mod delta;
mod family;
mod groups;
mod method;
mod query;
mod refresh;
mod shape;
mod storage;
mod totals;

use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray,
};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::sqlparser::ast::ObjectName;
use futures::FutureExt;
use iceberg_core::Table;
use iceberg_core::catalog::Catalog;
use iceberg_core::materialized_view::{Definition, Scope};
use icesql_functions::time_zone;
use itertools::Itertools;

pub(crate) use self::query::Query;
use self::refresh::{Report, View};
use super::dml::rerun_on_conflict;
use crate::names;
use crate::planner::StatementContext;
use crate::planner::lookup::FullName;
use crate::syntax::ast::Refresh;

/// The definition of a view that the statement is about to create.
pub(crate) fn define(context: &StatementContext, name: &FullName, sql: String) -> Definition {
    let scope = scope(context, name.catalog.as_ref());
    Definition { sql, dialect: context.dialect().name().to_owned(), scope }
}

/// The session's, for a view in the catalog `home`.
fn scope(context: &StatementContext, home: &dyn Catalog) -> Scope {
    let place = context.current();
    let other_catalog = place.catalog.as_ref().filter(|_| !place.is_in(home));
    Scope {
        catalog: other_catalog.map(|catalog| catalog.name().to_owned()),
        namespace: place.namespace.levels().to_vec(),
        time_zone: time_zone(context.state().config_options()).to_string(),
    }
}

/// A comment that says what the session lacks for the query to mean the same in it. Empty if it lacks nothing.
pub(crate) fn scope_note(context: &StatementContext, table: &Table, view: &Definition) -> String {
    let Some(home) = table.catalog() else { return String::new() };
    let (own, here) = (&view.scope, scope(context, home.as_ref()));
    let mut settings = Vec::new();
    if (&own.catalog, &own.namespace) != (&here.catalog, &here.namespace) {
        let catalog = own.catalog.as_deref().unwrap_or(home.name());
        let levels = [catalog].into_iter().chain(own.namespace.iter().map(String::as_str));
        settings.push(format!("USE {}", levels.map(names::quote).join(".")));
    }
    if own.time_zone != here.time_zone {
        settings.push(format!("SET TIME ZONE {}", names::literal(&own.time_zone)));
    }
    let note = |setting: String| format!("-- after {}\n", setting.replace(['\n', '\r'], " "));
    settings.into_iter().map(note).collect()
}

pub(crate) async fn execute(
    context: &StatementContext,
    statement: &Refresh,
) -> Result<RecordBatch> {
    match statement {
        Refresh::One { name, in_full, explains: true } => {
            let texts = view(context, name).await?.explain(*in_full).await?;
            let columns = [
                StringArray::from(vec!["refresh", "logical_plan"]),
                StringArray::from_iter_values(texts),
            ];
            Ok(RecordBatch::try_new(
                LogicalPlan::explain_schema(),
                columns.map(|it| Arc::new(it) as ArrayRef).into(),
            )?)
        }
        Refresh::One { name, in_full, explains: false } => {
            context.check_may_write()?;
            let attempt = |context| {
                async move { view(&context, name).await?.refresh(*in_full).await }.boxed()
            };
            let (report, _) = rerun_on_conflict(context, attempt).await?;
            reported(&[report], None)
        }
        Refresh::All { within } => {
            context.check_may_write()?;
            let (names, reports): (_, Vec<_>) =
                family::refresh(context, within.as_ref()).await?.into_iter().unzip();
            reported(&reports, Some(names))
        }
    }
}

async fn view(context: &StatementContext, name: &ObjectName) -> Result<View> {
    View::plan(context, context.table(&names::parts(name)).await?).await
}

/// The columns of the statement's result.
pub(crate) fn describe(statement: &Refresh) -> Result<SchemaRef> {
    Ok(match statement {
        Refresh::One { explains: true, .. } => LogicalPlan::explain_schema(),
        Refresh::One { .. } => reported(&[], None)?.schema(),
        Refresh::All { .. } => reported(&[], Some(Vec::new()))?.schema(),
    })
}

fn texts(values: impl IntoIterator<Item = impl AsRef<str>>) -> ArrayRef {
    Arc::new(values.into_iter().map(Some).collect::<StringArray>())
}

fn batch(columns: impl IntoIterator<Item = (&'static str, ArrayRef)>) -> Result<RecordBatch> {
    Ok(RecordBatch::try_from_iter_with_nullable(
        columns.into_iter().map(|(name, values)| (name, values, true)),
    )?)
}

fn reported(reports: &[Report], names: Option<Vec<String>>) -> Result<RecordBatch> {
    let rows = Int64Array::from_iter_values(reports.iter().map(|it| it.rows.cast_signed()));
    let columns = [
        ("refresh", texts(reports.iter().map(|it| it.method))),
        ("reason", texts(reports.iter().map(|it| &it.reason))),
        ("rows_changed", Arc::new(rows)),
    ];
    batch(columns.into_iter().chain(names.map(|names| ("view", texts(names)))))
}

/// `SHOW MATERIALIZED VIEWS`.
pub(crate) async fn list(
    context: &StatementContext,
    within: Option<&ObjectName>,
    is_wanted: &(dyn Fn(&str) -> bool + Sync),
) -> Result<RecordBatch> {
    let mut views = family::staleness(context, within).await?;
    views.retain(|view| is_wanted(view.ident.name()));
    let idents = || views.iter().map(|view| &view.ident);
    let times = |time: fn(&family::Staleness) -> Option<i64>| -> ArrayRef {
        let micros: TimestampMicrosecondArray =
            views.iter().map(|view| time(view).map(|ms| ms.saturating_mul(1000))).collect();
        Arc::new(micros.with_timezone(time_zone(context.state().config_options())))
    };
    batch([
        ("namespace", texts(idents().map(|ident| ident.namespace().to_string()))),
        ("name", texts(idents().map(|ident| ident.name()))),
        ("status", texts(views.iter().map(|view| view.status))),
        ("reason", texts(views.iter().map(|view| &view.reason))),
        (
            "next_refresh",
            texts(
                views.iter().map(|view| if view.is_incremental { "incremental" } else { "full" }),
            ),
        ),
        ("refreshed_at", times(|view| view.refreshed_at_ms)),
        ("stale_since", times(|view| view.stale_since_ms)),
    ])
}
