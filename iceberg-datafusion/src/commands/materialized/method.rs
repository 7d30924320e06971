//! Choosing between doing nothing, applying changes and starting again.

use std::sync::Arc;

use iceberg_core::Table;
use iceberg_core::materialized_view::{SourceState, State, commits_after, only_moves_rows};
use iceberg_core::spec::Snapshot;
use itertools::Itertools;

use super::query::{Query, Refreshable, Source};

pub(super) enum Method {
    /// No source has other rows.
    Fresh,
    /// With what has happened to each of the query's sources.
    Incremental(Vec<History>),
    Full(String),
}

/// A source's commits since the last refresh.
pub(super) struct History {
    pub(super) start: Option<i64>,
    /// Oldest first.
    pub(super) commits: Vec<Arc<Snapshot>>,
}

impl History {
    /// The commits that changed rows.
    pub(super) fn changes(&self) -> impl Iterator<Item = &Arc<Snapshot>> {
        self.commits.iter().filter(|commit| !only_moves_rows(commit))
    }

    /// The stretches of such commits that no compaction interrupts, each as its first parent and its last commit.
    pub(super) fn stretches(&self) -> impl Iterator<Item = (Option<i64>, &Arc<Snapshot>)> {
        let stretches = self.commits.split(|commit| only_moves_rows(commit));
        stretches.filter_map(|commits| Some((commits.first()?.parent_id(), commits.last()?)))
    }
}

/// What a view needs, as far as table metadata tells.
pub(super) struct Verdict {
    pub(super) method: Method,
    /// When the oldest commit that the view lacks was made, if that is known.
    pub(super) stale_since_ms: Option<i64>,
}

impl Verdict {
    pub(super) fn of(view: &Table, query: &Query) -> Self {
        let histories = match histories(view, query) {
            Ok(histories) => histories,
            Err(why) => return Self { method: Method::Full(why), stale_since_ms: None },
        };
        let stale_since_ms =
            histories.iter().flat_map(History::changes).map(|commit| commit.timestamp_ms()).min();
        let has_expired = |(source, history): &(&Source, &History)| {
            history.changes().next().is_some()
                && history
                    .start
                    .is_some_and(|id| source.provider.table().metadata().snapshot(id).is_none())
        };
        let method = match (&query.refresh, query.sources.iter().zip(&histories).find(has_expired))
        {
            _ if stale_since_ms.is_none() => Method::Fresh,
            (Refreshable::WhenSourcesChange(why), _) => Method::Full(why.clone()),
            (_, Some((source, _))) => Method::Full(expired(source)),
            _ => Method::Incremental(histories),
        };
        Self { method, stale_since_ms }
    }
}

impl Method {
    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::Fresh => "fresh",
            Self::Incremental(_) => "incremental",
            Self::Full(_) => "full",
        }
    }

    pub(super) fn reason(&self, query: &Query) -> String {
        match self {
            Self::Fresh => "no source has changed".to_owned(),
            Self::Incremental(histories) => {
                let counts = query
                    .sources
                    .iter()
                    .zip(histories)
                    .map(|(source, history)| (source.name(), history.changes().count()));
                let changed = counts.filter(|(_, count)| *count > 0).unique();
                changed
                    .map(|(name, count)| {
                        format!(
                            "{name} has {count} new commit{}",
                            if count == 1 { "" } else { "s" }
                        )
                    })
                    .join("; ")
            }
            Self::Full(why) => why.clone(),
        }
    }

    /// For a fresh view, also why its next refresh would be a full one.
    pub(super) fn reason_and_outlook(&self, query: &Query) -> String {
        match (self, &query.refresh) {
            (Self::Fresh, Refreshable::WhenSourcesChange(_)) => {
                format!("{}; it is refreshed {}", self.reason(query), query.outlook())
            }
            _ => self.reason(query),
        }
    }
}

/// The error says why the view's rows are of no use.
fn histories(view: &Table, query: &Query) -> Result<Vec<History>, String> {
    if let Refreshable::Always(why) = &query.refresh {
        return Err(why.clone());
    }
    let (last, now) = (
        State::of(view.metadata()).ok_or("the record of its last refresh is missing or damaged")?,
        query.state(),
    );
    if !last.describes(view.metadata()) {
        return Err("the view was changed other than by a refresh".to_owned());
    }
    if (&last.query, last.incremental, last.sources.len())
        != (&now.query, now.incremental, now.sources.len())
    {
        return Err("its query, or a view that it reads, has changed".to_owned());
    }
    let history = |((source, last), now): ((&Source, SourceState), SourceState)| {
        let (name, table) = (source.name(), source.provider.table().metadata());
        if last.uuid != now.uuid {
            return Err(format!("{name} is another table than at the last refresh"));
        }
        if last.columns != now.columns {
            return Err(format!("the columns of {name} have changed"));
        }
        match commits_after(table, source.snapshot.as_ref(), last.snapshot_id) {
            Some(commits) => Ok(History { start: last.snapshot_id, commits }),
            None if last.snapshot_id.is_some_and(|id| table.snapshot(id).is_some()) => {
                Err(format!("{name} was replaced or rolled back, or has lost snapshots"))
            }
            None => Err(expired(source)),
        }
    };
    query.sources.iter().zip(last.sources).zip(now.sources).map(history).collect()
}

fn expired(source: &Source) -> String {
    format!("{} has expired the snapshot of the last refresh", source.name())
}
