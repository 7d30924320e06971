//! Branches and tags, and moving them without changing any file.

use std::collections::HashSet;

use async_trait::async_trait;

use super::multi_table::Member;
use super::{Attempt, Edit, NewSnapshot, Step, Summary, Transaction};
use crate::commit::{Draft, TableUpdate};
use crate::spec::{
    Datum, MAIN_BRANCH, Operation, Properties, RefKind, SnapshotRef, TableMetadata, Type,
};
use crate::table::Read;
use crate::{Error, Result};

/// What a [`RefChange`] expects of the name it sets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum RefMode {
    /// It must be free.
    #[default]
    Create,
    /// If it is taken, nothing happens.
    CreateIfAbsent,
    /// It must exist.
    Replace,
    /// Either.
    CreateOrReplace,
}

/// A branch or tag to create or replace. A replaced one keeps the retention settings that are not given.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct RefChange {
    name: String,
    kind: RefKind,
    mode: RefMode,
    snapshot_id: Option<i64>,
    min_snapshots_to_keep: Option<i32>,
    max_snapshot_age_ms: Option<i64>,
    max_ref_age_ms: Option<i64>,
}

impl RefChange {
    /// Creates a branch at the current snapshot. In a table without one, the branch starts with an empty snapshot.
    pub fn branch(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            kind: RefKind::Branch,
            mode: RefMode::Create,
            snapshot_id: None,
            min_snapshots_to_keep: None,
            max_snapshot_age_ms: None,
            max_ref_age_ms: None,
        }
    }

    /// Creates a tag at the current snapshot.
    pub fn tag(name: impl Into<String>) -> Self {
        Self { kind: RefKind::Tag, ..Self::branch(name) }
    }

    /// Points to this snapshot in place of the current one.
    pub fn at(self, snapshot_id: i64) -> Self {
        Self { snapshot_id: Some(snapshot_id), ..self }
    }

    /// Sets whether the name must be free or taken.
    pub fn with_mode(self, mode: RefMode) -> Self {
        Self { mode, ..self }
    }

    /// Sets how many of a branch's snapshots survive expiry, however old.
    pub fn with_min_snapshots_to_keep(self, count: i32) -> Self {
        Self { min_snapshots_to_keep: Some(count), ..self }
    }

    /// Sets the age at which a branch's snapshots expire.
    pub fn with_max_snapshot_age_ms(self, age: i64) -> Self {
        Self { max_snapshot_age_ms: Some(age), ..self }
    }

    /// Sets the age of its snapshot at which the reference itself expires.
    pub fn with_max_ref_age_ms(self, age: i64) -> Self {
        Self { max_ref_age_ms: Some(age), ..self }
    }

    fn check(&self) -> Result<()> {
        let retention = [
            self.min_snapshots_to_keep.map(i64::from),
            self.max_snapshot_age_ms,
            self.max_ref_age_ms,
        ];
        let fault = if self.name.is_empty() {
            "a branch or tag needs a name"
        } else if retention.iter().flatten().any(|amount| *amount <= 0) {
            "retention must be above 0"
        } else if self.kind == RefKind::Tag && retention[..2].iter().any(Option::is_some) {
            "only a branch can have snapshot retention"
        } else if self.kind == RefKind::Tag && self.name == MAIN_BRANCH {
            "main must be a branch"
        } else {
            return Ok(());
        };
        Err(Error::invalid(fault))
    }
}

struct SetRef {
    change: RefChange,
    empty_snapshot_id: i64,
}

#[async_trait]
impl Step for SetRef {
    fn read_behind(&self, _: &HashSet<&str>) -> Option<Read> {
        None
    }

    async fn play(&mut self, attempt: &mut Attempt) -> Result<()> {
        let (change, table) = (&self.change, attempt.table());
        let (name, metadata) = (&change.name, table.metadata());
        let old = metadata.refs.get(name);
        match (old, change.mode) {
            (Some(old), RefMode::CreateIfAbsent) if old.kind == change.kind => return Ok(()),
            (Some(old), RefMode::Create | RefMode::CreateIfAbsent) => {
                return Err(Error::AlreadyExists { kind: noun(old.kind), name: name.clone() });
            }
            (Some(_), _) | (None, RefMode::Replace) => drop(named(metadata, name, change.kind)?),
            (None, _) => {}
        }
        let snapshot_id =
            match change.snapshot_id.or(metadata.current_snapshot().map(|snapshot| snapshot.id)) {
                Some(id) => existing(metadata, id)?,
                None if change.kind == RefKind::Branch && old.is_none() => {
                    let mut summary = Summary::new(Operation::Append, Properties::new());
                    summary.count_files(&[], &[], None);
                    let empty = NewSnapshot {
                        id: self.empty_snapshot_id,
                        branch: name,
                        summary: summary.finish(),
                        manifests: Vec::new(),
                    };
                    attempt.add_snapshot(&table, empty).await?;
                    self.empty_snapshot_id
                }
                None => {
                    return Err(Error::Invalid(format!(
                        "{} has no snapshot for {name} to point to",
                        table.name()
                    )));
                }
            };
        let reference = SnapshotRef::new(change.kind, snapshot_id)
            .with_min_snapshots_to_keep(
                change.min_snapshots_to_keep.or(old.and_then(|old| old.min_snapshots_to_keep)),
            )
            .with_max_snapshot_age_ms(
                change.max_snapshot_age_ms.or(old.and_then(|old| old.max_snapshot_age_ms)),
            )
            .with_max_ref_age_ms(change.max_ref_age_ms.or(old.and_then(|old| old.max_ref_age_ms)));
        set(&mut attempt.draft, name, reference)
    }
}

// These see the snapshots that the transaction has added before them, so most mistakes are reported by the commit.
impl Transaction {
    /// Creates or replaces a branch or tag.
    pub fn set_ref(&mut self, mut change: RefChange) -> Result<()> {
        change.check()?;
        // An enclosing transaction sees one version, so by default the name goes to that one's snapshot.
        if self.base.enclosing::<Member>().is_some() && self.steps.is_empty() {
            let current = self.base.metadata().current_snapshot().map(|snapshot| snapshot.id);
            change.snapshot_id = change.snapshot_id.or(current);
        }
        self.push(SetRef { change, empty_snapshot_id: NewSnapshot::random_id() });
        Ok(())
    }

    /// Removes a branch other than `main`. Its snapshots stay until they expire.
    pub fn remove_branch(&mut self, name: impl Into<String>) -> Result<()> {
        self.remove_ref(name.into(), RefKind::Branch)
    }

    /// Removes a tag. Its snapshot stays until it expires.
    pub fn remove_tag(&mut self, name: impl Into<String>) -> Result<()> {
        self.remove_ref(name.into(), RefKind::Tag)
    }

    /// Makes any snapshot of the table the current one.
    pub fn set_current_snapshot(&mut self, snapshot_id: i64) {
        self.push(Edit(move |draft: &mut Draft| {
            move_branch(draft, MAIN_BRANCH, existing(draft.metadata(), snapshot_id)?)
        }));
    }

    /// Makes an ancestor of the current snapshot the current one.
    pub fn rollback_to_snapshot(&mut self, snapshot_id: i64) {
        self.push(Edit(move |draft: &mut Draft| {
            let table = draft.metadata();
            existing(table, snapshot_id)?;
            if !table.current_snapshot().is_some_and(|current| descends(table, current.id, snapshot_id)) {
                return Err(Error::Invalid(format!(
                    "cannot roll back to snapshot {snapshot_id}: it is not an ancestor of the current one; use set_current_snapshot"
                )));
            }
            move_branch(draft, MAIN_BRANCH, snapshot_id)
        }));
    }

    /// Rolls back to the latest ancestor of the current snapshot that was made by this time, in milliseconds from 1970.
    pub fn rollback_to_timestamp(&mut self, timestamp_ms: i64) {
        self.push(Edit(move |draft: &mut Draft| {
            let table = draft.metadata();
            let found = table.current_snapshot().and_then(|current| {
                table
                    .ancestors(current.id)
                    .find(|snapshot| snapshot.timestamp_ms <= timestamp_ms)
                    .map(|snapshot| snapshot.id)
            });
            let time =
                || Datum::Long(timestamp_ms.saturating_mul(1000)).display(&Type::Timestamptz);
            let id = found.ok_or_else(|| {
                let then = table.snapshot_log().iter().rfind(|entry| entry.timestamp_ms <= timestamp_ms);
                // Its columns may not be those of the table's present schema, so going there is the user's decision.
                let advice = then.map(|entry| {
                    format!(
                        ". Snapshot {} was current then, before the table was replaced or rolled back: \
                         set_current_snapshot returns to it, and leaves the schema as it is now",
                        entry.snapshot_id
                    )
                });
                Error::Invalid(format!("cannot roll back: no ancestor is as old as {}{}", time(), advice.unwrap_or_default()))
            })?;
            move_branch(draft, MAIN_BRANCH, id)
        }));
    }

    /// Moves `branch`, creating it if need be, to the snapshot of the branch or tag `to`, which must descend from its head.
    pub fn fast_forward(&mut self, branch: impl Into<String>, to: impl Into<String>) {
        let (branch, to) = (branch.into(), to.into());
        self.push(Edit(move |draft: &mut Draft| {
            let table = draft.metadata();
            RefChange::branch(&branch).check()?;
            let target = table
                .refs
                .get(&to)
                .ok_or_else(|| Error::NotFound { kind: "branch or tag", name: to.clone() })?
                .snapshot_id;
            if table.refs.contains_key(&branch)
                && !descends(table, target, named(table, &branch, RefKind::Branch)?.snapshot_id)
            {
                return Err(Error::Invalid(format!(
                    "cannot fast-forward {branch}: its head is not an ancestor of {to}"
                )));
            }
            move_branch(draft, &branch, target)
        }));
    }

    fn remove_ref(&mut self, name: String, kind: RefKind) -> Result<()> {
        if name == MAIN_BRANCH {
            return Err(Error::invalid("the branch main cannot be dropped"));
        }
        self.push(Edit(move |draft: &mut Draft| {
            named(draft.metadata(), &name, kind)?;
            draft.push(TableUpdate::RemoveSnapshotRef { ref_name: name.clone() })
        }));
        Ok(())
    }
}

fn noun(kind: RefKind) -> &'static str {
    if kind == RefKind::Tag { "tag" } else { "branch" }
}

fn named<'a>(table: &'a TableMetadata, name: &str, kind: RefKind) -> Result<&'a SnapshotRef> {
    match table.refs.get(name) {
        Some(found) if found.kind == kind => Ok(found),
        Some(found) => {
            Err(Error::Invalid(format!("{name} is a {}, not a {}", noun(found.kind), noun(kind))))
        }
        None => Err(Error::NotFound { kind: noun(kind), name: name.to_owned() }),
    }
}

pub(super) fn existing(table: &TableMetadata, id: i64) -> Result<i64> {
    table
        .snapshot(id)
        .map(|_| id)
        .ok_or_else(|| Error::NotFound { kind: "snapshot", name: id.to_string() })
}

pub(super) fn descends(table: &TableMetadata, id: i64, from: i64) -> bool {
    table.ancestors(id).any(|snapshot| snapshot.id == from)
}

pub(super) fn move_branch(draft: &mut Draft, name: &str, snapshot_id: i64) -> Result<()> {
    let old = draft.metadata().refs.get(name).cloned();
    set(
        draft,
        name,
        SnapshotRef {
            snapshot_id,
            ..old.unwrap_or(SnapshotRef::new(RefKind::Branch, snapshot_id))
        },
    )
}

fn set(draft: &mut Draft, name: &str, reference: SnapshotRef) -> Result<()> {
    if draft.metadata().refs.get(name) == Some(&reference) {
        return Ok(());
    }
    draft.push(TableUpdate::SetSnapshotRef { ref_name: name.to_owned(), reference })
}
