//! All the views of a catalog or namespace, each after those that it reads.

use std::collections::{BTreeMap, HashSet};

use datafusion::common::{exec_err, plan_datafusion_err};
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::ObjectName;
use futures::FutureExt;
use iceberg_core::Table;
use iceberg_core::materialized_view::{State, views_in};
use itertools::Itertools;
use parking_lot::Mutex;

use super::method::{Method, Verdict};
use super::query::Refreshable;
use super::refresh::{Report, View};
use crate::commands::dml::rerun_on_conflict;
use crate::error::{external, is_conflict};
use crate::planner::StatementContext;
use crate::planner::lookup::{self, Found, FullName};
use crate::{SqlError, names};

/// How current a view is.
pub(super) struct Staleness {
    pub(super) table: Table,
    /// `fresh`, `stale`, `volatile` or `broken`.
    pub(super) status: &'static str,
    pub(super) reason: String,
    pub(super) refreshed_at_ms: Option<i64>,
    pub(super) stale_since_ms: Option<i64>,
    pub(super) is_incremental: bool,
}

/// Each view, with its plan or what stands in the way of one.
async fn in_order(
    context: &StatementContext,
    within: Option<&ObjectName>,
) -> Result<Vec<(Table, Result<View>)>> {
    let (catalog, namespaces) =
        lookup::namespaces_within(context, within.map(names::parts).as_deref()).await?;
    // All are loaded before any source, so that none has seen a later version of one than this statement does.
    let mut tables = Vec::new();
    for ident in
        views_in(&catalog, &namespaces).await.map_err(external)?.iter().filter_map(Table::ident)
    {
        if let Some(Found::Table { table, .. }) =
            lookup::exactly(context, FullName { catalog: catalog.clone(), ident: ident.clone() })
                .await?
        {
            tables.push(table);
        }
    }
    let mut waiting = Vec::new();
    for table in tables {
        waiting.push((table.clone(), View::plan(context, table).boxed().await));
    }
    let mut ordered = Vec::new();
    loop {
        let pending = waiting.iter().map(|(table, _)| table.metadata().uuid()).collect_vec();
        let is_ready = |view: &View| !pending.iter().any(|other| view.query.reads(*other));
        ordered.extend(waiting.extract_if(.., |(_, view)| view.as_ref().ok().is_none_or(is_ready)));
        if waiting.len() == pending.len() {
            let circular =
                || Err(plan_datafusion_err!("it reads views that read each other in a circle"));
            return Ok(ordered
                .into_iter()
                .chain(waiting.into_iter().map(|(table, _)| (table, circular())))
                .collect());
        }
    }
}

/// One view that fails does not hold up the others. It fails the statement once they are done.
pub(super) async fn refresh(
    context: &StatementContext,
    within: Option<&ObjectName>,
) -> Result<Vec<(String, Report)>> {
    let reports = &Mutex::new(Vec::new());
    // The statement's own commits must not make the versions that it has loaded look out of date.
    let context =
        if context.transaction().is_explicit() { context.clone() } else { context.for_retry() };
    let failures = rerun_on_conflict(&context, |context| {
        async move { refresh_each(&context, within, reports).await }.boxed()
    })
    .await?;
    match failures.is_empty() {
        true => Ok(std::mem::take(&mut reports.lock())),
        false => exec_err!(
            "{}",
            failures
                .iter()
                .map(|(name, cause)| format!("cannot refresh {name}: {cause}"))
                .join("\n")
        ),
    }
}

/// Adds to `reports`, which has those of earlier attempts. Gives the failures.
async fn refresh_each(
    context: &StatementContext,
    within: Option<&ObjectName>,
    reports: &Mutex<Vec<(String, Report)>>,
) -> Result<BTreeMap<String, String>> {
    let (mut changed, mut failures) = (HashSet::new(), BTreeMap::new());
    for (table, view) in in_order(context, within).await? {
        let (name, uuid) = (table.name(), table.metadata().uuid());
        let refreshed = async {
            // A view that could not be planned may read a column that a refresh has just added.
            let view = match view {
                Ok(view) if !changed.iter().any(|other| view.query.reads(*other)) => view,
                Err(error) if changed.is_empty() => return Err(error),
                _ => View::plan(context, table).boxed().await?,
            };
            view.refresh(false).boxed().await
        };
        let refreshed = refreshed.await;
        context.end_step();
        match refreshed {
            Ok((report, table)) => {
                context.pinned().advance(&table);
                changed.insert(uuid);
                let mut reports = reports.lock();
                match reports.iter_mut().find(|(other, _)| *other == name) {
                    Some((_, earlier)) if earlier.method == Method::Fresh.name() => {
                        *earlier = report
                    }
                    Some((_, earlier)) => earlier.rows += report.rows,
                    None => reports.push((name, report)),
                }
            }
            Err(error) if is_conflict(&error) => return Err(error),
            Err(error) => drop(failures.insert(name, SqlError::from(error).message().to_owned())),
        }
    }
    Ok(failures)
}

pub(super) async fn staleness(
    context: &StatementContext,
    within: Option<&ObjectName>,
) -> Result<Vec<Staleness>> {
    let mut all: Vec<Staleness> = Vec::new();
    for (table, view) in in_order(context, within).await? {
        let refreshed_at_ms = State::of(table.metadata()).map(|state| state.refreshed_at_ms);
        let mut own = Staleness {
            table,
            status: "broken",
            reason: String::new(),
            refreshed_at_ms,
            stale_since_ms: None,
            is_incremental: false,
        };
        match view {
            Ok(View { table, query }) => {
                let Verdict { method, stale_since_ms } = Verdict::of(&table, &query);
                let upstream = all
                    .iter()
                    .filter(|it| it.status != "fresh" && query.reads(it.table.metadata().uuid()))
                    .sorted_by_key(|it| it.status == "volatile")
                    .collect_vec();
                (own.status, own.reason) = match (&method, &query.refresh, upstream.first()) {
                    (_, Refreshable::Always(why), _) => ("volatile", why.clone()),
                    (Method::Fresh, _, None) => ("fresh", method.reason_and_outlook(&query)),
                    (Method::Fresh, _, Some(source)) => (
                        if source.status == "volatile" { "volatile" } else { "stale" },
                        format!("it reads {}, which is {}", source.table.name(), source.status),
                    ),
                    _ => ("stale", method.reason(&query)),
                };
                own.stale_since_ms =
                    upstream.iter().filter_map(|it| it.stale_since_ms).chain(stale_since_ms).min();
                own.is_incremental =
                    query.state().incremental && !matches!(method, Method::Full(_));
            }
            Err(error) if is_conflict(&error) => return Err(error),
            Err(error) => own.reason = SqlError::from(error).message().to_owned(),
        }
        all.push(own);
    }
    all.sort_by_cached_key(|it| it.table.name());
    Ok(all)
}
