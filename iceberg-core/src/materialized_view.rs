//! What makes a table a materialized view: the properties that hold its definition, and the state of its last refresh.
//!
//! The state names the view's own snapshot beside those of its sources. So it is either true of the rows, or plainly out of
//! date, whatever else writes to the table.

use std::collections::HashMap;
use std::sync::Arc;

use futures::{FutureExt, StreamExt, stream};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::clock::now_ms;
use crate::ident::{Namespace, TableIdent};
use crate::spec::{Field, Operation, Properties, RefKind, Snapshot, TableMetadata};
use crate::table::Catalog;
use crate::transaction::Transaction;
use crate::{Error, Result, Table};

/// How the names of all these properties begin.
pub const PREFIX: &str = "icesql.materialized-view.";
const VERSION: &str = "icesql.materialized-view.version";
const SQL: &str = "icesql.materialized-view.sql";
const DIALECT: &str = "icesql.materialized-view.dialect";
const SCOPE: &str = "icesql.materialized-view.scope";
const STATE: &str = "icesql.materialized-view.state";

const CURRENT_VERSION: &str = "1";
const CONCURRENT_LOADS: usize = 16;

/// Whether the table is one, in any version of the format.
pub fn is_view(table: &TableMetadata) -> bool {
    table.properties().contains_key(VERSION)
}

/// A view's query.
#[derive(Clone, Debug)]
pub struct Definition {
    /// As it was written.
    pub sql: String,
    /// The name of its dialect.
    pub dialect: String,
    /// What it took from the session that it was written in.
    pub scope: Scope,
}

/// What gives a query's short names and local times their meaning.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Scope {
    /// `None` is the view's own.
    pub catalog: Option<String>,
    /// Its levels.
    pub namespace: Vec<String>,
    /// A name or an offset.
    pub time_zone: String,
}

impl Definition {
    /// `None` if the table is no view.
    pub fn of(table: &Table) -> Result<Option<Self>> {
        let properties = table.metadata().properties();
        let damaged = |key: &str| {
            Error::Invalid(format!("the property {key} of {} is missing or damaged", table.name()))
        };
        let get = |key: &str| properties.get(key).cloned().ok_or_else(|| damaged(key));
        match properties.get(VERSION).map(String::as_str) {
            None => Ok(None),
            Some(CURRENT_VERSION) => {
                let scope = serde_json::from_str(&get(SCOPE)?).map_err(|_| damaged(SCOPE))?;
                Ok(Some(Self { sql: get(SQL)?, dialect: get(DIALECT)?, scope }))
            }
            Some(other) => Err(Error::Unsupported(format!(
                "version {other} of materialized views, which {} has",
                table.name()
            ))),
        }
    }

    /// The properties that hold it.
    pub fn properties(&self) -> Properties {
        let scope = serde_json::json!(self.scope).to_string();
        let all = [
            (VERSION, CURRENT_VERSION),
            (SQL, &self.sql),
            (DIALECT, &self.dialect),
            (SCOPE, &scope),
        ];
        all.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
    }
}

/// What the last refresh read, and what it left.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct State {
    /// A [digest] of the definition, and of the views that it reads.
    pub query: String,
    /// Whether the next refresh can use the changes since.
    pub incremental: bool,
    /// One for each scan.
    pub sources: Vec<SourceState>,
    /// The view's own.
    pub snapshot_id: Option<i64>,
    /// A [digest](columns_digest) of the view's own.
    pub columns: String,
    /// In milliseconds from 1970.
    pub refreshed_at_ms: i64,
}

/// A table as a refresh read it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct SourceState {
    /// Its UUID.
    pub uuid: Uuid,
    /// `None` if it had no snapshot.
    pub snapshot_id: Option<i64>,
    /// A [digest](columns_digest) of those that were read.
    pub columns: String,
}

impl State {
    /// `None` if it is missing or damaged, which only costs a full refresh.
    pub fn of(view: &TableMetadata) -> Option<Self> {
        serde_json::from_str(view.properties().get(STATE)?).ok()
    }

    /// Whether the view still has the columns and rows that the refresh left.
    pub fn describes(&self, view: &TableMetadata) -> bool {
        let commits = commits_after(view, view.current_snapshot(), self.snapshot_id);
        self.columns == columns_digest(view.schema().fields())
            && commits.is_some_and(|commits| commits.iter().all(|commit| only_moves_rows(commit)))
    }

    /// Makes `refresh` store this state, with the snapshot and columns that its earlier steps leave.
    ///
    /// Its commit is then a conflict if the view was refreshed, redefined or written to meanwhile.
    pub fn record(self, refresh: &mut Transaction) -> Result<()> {
        let own = |view: &TableMetadata| -> Properties {
            view.properties()
                .iter()
                .filter(|(key, _)| key.starts_with(PREFIX))
                .map(|(key, value)| (key.clone(), value.clone()))
                .collect()
        };
        let read = own(refresh.base().metadata());
        refresh.require_unchanged_rows();
        refresh.require(move |view| match own(view) == read {
            true => Ok(()),
            false => {
                Err(Error::Conflict("another writer has refreshed or replaced the view".into()))
            }
        });
        let refreshed_at_ms = now_ms();
        refresh.edit(move |draft| {
            let view = draft.metadata();
            let (snapshot_id, columns) =
                (view.current_snapshot().map(|it| it.id), columns_digest(view.schema().fields()));
            let state = Self { snapshot_id, columns, refreshed_at_ms, ..self.clone() };
            draft.set_properties(&[(STATE.to_owned(), serde_json::json!(state).to_string())].into())
        })
    }
}

/// The first 16 bytes, in hex, of the SHA-256 of the texts as a JSON array.
pub fn digest(texts: impl IntoIterator<Item = String>) -> String {
    let json = serde_json::Value::from_iter(texts).to_string();
    hex::encode(&ring::digest::digest(&ring::digest::SHA256, json.as_bytes()).as_ref()[..16])
}

/// Changes with the order, ids, names and types of the fields.
pub fn columns_digest<'a>(columns: impl IntoIterator<Item = &'a Field>) -> String {
    let text = |field: &Field| match field.ty.is_nested() {
        true => format!("{} {}", field.id, field.name),
        false => format!("{} {} {}", field.id, field.name, field.ty),
    };
    digest(columns.into_iter().flat_map(Field::descendants).map(text))
}

/// The commits that lead from `start` to `head`, oldest first. `None` if none do, or some have expired.
pub fn commits_after(
    table: &TableMetadata,
    head: Option<&Arc<Snapshot>>,
    start: Option<i64>,
) -> Option<Vec<Arc<Snapshot>>> {
    let line = head.into_iter().flat_map(|head| table.ancestors(head.id));
    let mut commits = line.take_while(|snapshot| Some(snapshot.id) != start).cloned().collect_vec();
    commits.reverse();
    let reached = commits.first().map_or(head.map(|head| head.id), |oldest| oldest.parent_id);
    (reached == start).then_some(commits)
}

/// Whether a snapshot has its parent's rows. Some engines clear a link to a parent that they expire.
pub fn only_moves_rows(snapshot: &Snapshot) -> bool {
    snapshot.operation() == Some(Operation::Replace) && snapshot.parent_id.is_some()
}

/// What a search for views has found, by name.
#[derive(Debug, Default)]
pub struct Views {
    /// The tables that are views.
    pub found: Vec<Table>,
    /// The tables that failed to load, any of which may be one.
    pub unreadable: Vec<(TableIdent, Error)>,
}

/// The views in some namespaces. Tables that are unsupported, or out of the session's bounds, are passed over.
pub async fn views_in(catalog: &Arc<dyn Catalog>, namespaces: &[Namespace]) -> Result<Views> {
    let mut loads = Vec::new();
    for namespace in namespaces {
        let names = match catalog.list_tables(namespace).await {
            Err(Error::NotFound { .. }) => Vec::new(),
            names => names?,
        };
        loads.extend(names.into_iter().sorted().map(|name| {
            let catalog = Arc::clone(catalog);
            async move { (Table::load(catalog, &name).await, name) }.boxed()
        }));
    }
    let (mut tables, mut views) =
        (stream::iter(loads).buffered(CONCURRENT_LOADS), Views::default());
    while let Some((table, name)) = tables.next().await {
        match table {
            Ok(table) if is_view(table.metadata()) => views.found.push(table),
            Ok(_) | Err(Error::NotFound { .. } | Error::Unsupported(_) | Error::Forbidden(_)) => {}
            Err(error) if error.is_retryable() => return Err(error),
            Err(error) => views.unreadable.push((name, error)),
        }
    }
    Ok(views)
}

/// The snapshots that views need for their next incremental refresh.
#[derive(Clone, Debug, Default)]
pub struct Bookmarks(Arc<HashMap<Uuid, Vec<Option<i64>>>>);

impl Bookmarks {
    /// Those of the views in the table's catalog. This loads each of its tables.
    pub async fn beside(table: &Table) -> Self {
        match table.catalog() {
            Some(catalog) => Self::in_catalog(catalog).await,
            None => Self::default(),
        }
    }

    /// A catalog that cannot be listed has none. At worst, a view is then refreshed in full.
    pub async fn in_catalog(catalog: &Arc<dyn Catalog>) -> Self {
        let views = async {
            views_in(catalog, &crate::table::all_namespaces(catalog.as_ref(), None).await?).await
        };
        let views = views
            .await
            .inspect_err(|error| tracing::debug!(%error, "cannot look for materialized views"));
        let mut marks = HashMap::<_, Vec<_>>::new();
        for view in views.unwrap_or_default().found {
            let Some(state) = State::of(view.metadata()) else { continue };
            marks.entry(view.metadata().uuid).or_default().push(state.snapshot_id);
            for source in state.sources.iter().filter(|_| state.incremental) {
                marks.entry(source.uuid).or_default().push(source.snapshot_id);
            }
        }
        Self(marks.into())
    }

    /// Each bookmark in `table`, with the commits that follow it on a branch.
    pub(crate) fn snapshots_of(&self, table: &TableMetadata) -> Vec<i64> {
        let branches = table.refs.values().filter(|named| named.kind == RefKind::Branch);
        let marks = self.0.get(&table.uuid).into_iter().flatten();
        let needed = branches.cartesian_product(marks).filter_map(|(branch, mark)| {
            let commits = commits_after(table, table.snapshot(branch.snapshot_id), *mark)?;
            Some(commits.into_iter().map(|commit| commit.id).chain(*mark))
        });
        needed.flatten().collect()
    }
}
