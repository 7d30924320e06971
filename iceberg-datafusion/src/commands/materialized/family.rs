//! All the views of a catalog or namespace, each after those that it reads.

use std::collections::{BTreeMap, HashSet};

use datafusion::common::plan_datafusion_err;
use datafusion::error::{DataFusionError, Result};
use datafusion::sql::sqlparser::ast::ObjectName;
use futures::FutureExt;
use iceberg_core::Table;
use iceberg_core::catalog::TableIdent;
use iceberg_core::materialized_view::{State, Views, views_in};
use itertools::Itertools;
use parking_lot::Mutex;

use super::method::{Method, Verdict};
use super::query::Refreshable;
use super::refresh::{Report, View};
use crate::commands::dml::rerun_on_conflict;
use crate::error::{ErrorKind, external, is_conflict};
use crate::planner::StatementContext;
use crate::planner::lookup::{self, Found, FullName};
use crate::{SqlError, names};

/// How current a view is.
pub(super) struct Staleness {
    pub(super) ident: TableIdent,
    /// `fresh`, `stale`, `volatile`, `broken` or `unreadable`.
    pub(super) status: &'static str,
    pub(super) reason: String,
    pub(super) refreshed_at_ms: Option<i64>,
    pub(super) stale_since_ms: Option<i64>,
    pub(super) is_incremental: bool,
}

impl Staleness {
    fn failed(ident: TableIdent, status: &'static str, error: DataFusionError) -> Self {
        Self {
            ident,
            status,
            reason: SqlError::from(error).message().to_owned(),
            refreshed_at_ms: None,
            stale_since_ms: None,
            is_incremental: false,
        }
    }
}

struct Family {
    /// Each view, with its plan or what stands in the way of one.
    views: Vec<(Table, Result<View>)>,
    /// The tables that may be views, too.
    unreadable: Vec<(FullName, DataFusionError)>,
}

async fn in_order(context: &StatementContext, within: Option<&ObjectName>) -> Result<Family> {
    let (catalog, namespaces) =
        lookup::namespaces_within(context, within.map(names::parts).as_deref()).await?;
    let full_name = |ident| FullName { catalog: catalog.clone(), ident };
    let Views { found, unreadable } = views_in(&catalog, &namespaces).await.map_err(external)?;
    let doubt = |error| external(error).context("cannot tell whether this table is a view");
    let unreadable =
        unreadable.into_iter().map(|(ident, error)| (full_name(ident), doubt(error))).collect();
    // All are loaded before any source, so that none has seen a later version of one than this statement does.
    let mut tables = Vec::new();
    for ident in found.iter().filter_map(Table::ident) {
        if let Some(Found::Table { table, .. }) =
            lookup::exactly(context, full_name(ident.clone())).await?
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
            ordered.extend(waiting.into_iter().map(|(table, _)| (table, circular())));
            return Ok(Family { views: ordered, unreadable });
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
    combined(failures).map_or_else(|| Ok(std::mem::take(&mut *reports.lock())), Err)
}

/// One error that names each failure, and has the last as its cause.
fn combined(failures: BTreeMap<String, DataFusionError>) -> Option<DataFusionError> {
    let mut failures = Vec::from_iter(failures);
    // A commit that may have taken effect is what a caller most needs to know of.
    failures.sort_by_key(|(_, error)| ErrorKind::of(error) == ErrorKind::CommitUnknown);
    let (name, cause) = failures.pop()?;
    let others = failures
        .into_iter()
        .map(|(name, error)| format!("cannot refresh {name}: {}", SqlError::from(error).message()));
    Some(cause.context(others.chain([format!("cannot refresh {name}")]).join("\n")))
}

/// Adds to `reports`, which has those of earlier attempts. Gives the failures.
async fn refresh_each(
    context: &StatementContext,
    within: Option<&ObjectName>,
    reports: &Mutex<Vec<(String, Report)>>,
) -> Result<BTreeMap<String, DataFusionError>> {
    let Family { views, unreadable } = in_order(context, within).await?;
    let mut failures: BTreeMap<_, _> = unreadable
        .into_iter()
        .map(|(name, error)| (format!("{}.{}", name.catalog.name(), name.ident), error))
        .collect();
    let mut changed = HashSet::new();
    for (table, view) in views {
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
            Err(error) => drop(failures.insert(name, error)),
        }
    }
    Ok(failures)
}

pub(super) async fn staleness(
    context: &StatementContext,
    within: Option<&ObjectName>,
) -> Result<Vec<Staleness>> {
    let Family { views, unreadable } = in_order(context, within).await?;
    let mut judged: Vec<(Table, Staleness)> = Vec::new();
    for (table, view) in views {
        let Some(ident) = table.ident().cloned() else { continue };
        let mut own = match view {
            Ok(view) => judge(ident, &view, &judged),
            Err(error) if is_conflict(&error) => return Err(error),
            Err(error) => Staleness::failed(ident, "broken", error),
        };
        own.refreshed_at_ms = State::of(table.metadata()).map(|state| state.refreshed_at_ms);
        judged.push((table, own));
    }
    let unreadable = unreadable
        .into_iter()
        .map(|(name, error)| Staleness::failed(name.ident, "unreadable", error));
    let all = judged.into_iter().map(|(_, own)| own).chain(unreadable);
    Ok(all.sorted_by_cached_key(|it| it.ident.to_string()).collect())
}

/// `earlier` has the views that this one may read.
fn judge(ident: TableIdent, view: &View, earlier: &[(Table, Staleness)]) -> Staleness {
    let View { table, query } = view;
    let Verdict { method, stale_since_ms } = Verdict::of(table, query);
    let upstream = earlier
        .iter()
        .filter(|(table, it)| it.status != "fresh" && query.reads(table.metadata().uuid()))
        .sorted_by_key(|(_, it)| it.status == "volatile")
        .collect_vec();
    let (status, reason) = match (&method, &query.refresh, upstream.first()) {
        (_, Refreshable::Always(why), _) => ("volatile", why.clone()),
        (Method::Fresh, _, None) => ("fresh", method.reason_and_outlook(query)),
        (Method::Fresh, _, Some((table, source))) => (
            if source.status == "volatile" { "volatile" } else { "stale" },
            format!("it reads {}, which is {}", table.name(), source.status),
        ),
        _ => ("stale", method.reason(query)),
    };
    Staleness {
        ident,
        status,
        reason,
        refreshed_at_ms: None,
        stale_since_ms: upstream
            .iter()
            .filter_map(|(_, it)| it.stale_since_ms)
            .chain(stale_since_ms)
            .min(),
        is_incremental: query.state().incremental && !matches!(method, Method::Full(_)),
    }
}
