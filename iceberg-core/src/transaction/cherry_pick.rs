//! Publishing the changes of a snapshot from outside `main`.

use std::sync::Arc;

use async_trait::async_trait;

use super::change::{Scope, WAP_ID};
use super::produce::Producer;
use super::refs::{descends, existing, move_branch};
use super::validate::changed_by;
use super::{Attempt, SnapshotChange, Step, Summary, Transaction};
use crate::commit::TableUpdate;
use crate::manifest::{ManifestContent, ManifestEntry, Metrics};
use crate::spec::{MAIN_BRANCH, Operation, RefKind, Snapshot, SnapshotRef};
use crate::{Error, Result, Table};

const SOURCE_ID: &str = "source-snapshot-id";
const PUBLISHED_WAP_ID: &str = "published-wap-id";

impl Transaction {
    /// Applies a snapshot's changes to `main`.
    ///
    /// If the snapshot's parent is the current one, it simply becomes current. Otherwise it must be an
    /// append or a dynamic overwrite, and a new snapshot repeats it.
    pub fn cherry_pick(&mut self, snapshot_id: i64) {
        self.push(CherryPick { snapshot_id, producer: None });
    }
}

struct CherryPick {
    snapshot_id: i64,
    producer: Option<Producer>,
}

#[async_trait]
impl Step for CherryPick {
    async fn play(&mut self, attempt: &mut Attempt) -> Result<()> {
        let table = attempt.table();
        let metadata = table.metadata();
        let id = existing(metadata, self.snapshot_id)?;
        let source =
            metadata.snapshot(id).ok_or_else(|| Error::Internal("a snapshot vanished".into()))?;
        let current = metadata.current_snapshot().map(|snapshot| snapshot.id);
        if let Some(twin) = current.and_then(|current| {
            metadata.ancestors(current).find(|ancestor| repeats(ancestor, source))
        }) {
            return Err(Error::Invalid(format!(
                "cannot cherry-pick snapshot {id}: main already has its changes, in snapshot {}",
                twin.id
            )));
        }
        if source.parent_id == current {
            return move_branch(&mut attempt.draft, MAIN_BRANCH, id);
        }
        let is_on_main =
            |parent| current.is_some_and(|current| descends(metadata, current, parent));
        if source.operation() != Some(Operation::Append) && !source.parent_id.is_none_or(is_on_main)
        {
            return Err(Error::Invalid(format!(
                "cannot cherry-pick snapshot {id}: it is not an append, and its parent is not on main"
            )));
        }

        // No requirement says that a snapshot must exist, yet if it expired meanwhile its files would be deleted.
        // Tagging it for the length of the commit fails in that case.
        let ref_name = uuid::Uuid::new_v4().to_string();
        attempt.draft.push(TableUpdate::SetSnapshotRef {
            ref_name: ref_name.clone(),
            reference: SnapshotRef::new(RefKind::Tag, id),
        })?;
        attempt.draft.push(TableUpdate::RemoveSnapshotRef { ref_name })?;
        let producer = match &mut self.producer {
            Some(producer) => producer,
            unmade => unmade
                .insert(Producer::new(repetition(&table, source).await?, Arc::clone(metadata))),
        };
        producer.play(attempt).await
    }
}

fn repeats(ancestor: &Snapshot, source: &Snapshot) -> bool {
    let wap_id = source.summary.get(WAP_ID);
    ancestor.id == source.id
        || ancestor.summary.get(SOURCE_ID) == Some(&source.id.to_string())
        || (wap_id.is_some()
            && [WAP_ID, PUBLISHED_WAP_ID].iter().any(|key| ancestor.summary.get(*key) == wap_id))
}

async fn repetition(table: &Table, source: &Snapshot) -> Result<SnapshotChange> {
    let is_dynamic =
        source.summary.get(Summary::REPLACE_PARTITIONS).is_some_and(|flag| flag == "true");
    let (operation, scope) = match source.operation() {
        Some(Operation::Append) => (Operation::Append, Scope::Named),
        Some(Operation::Overwrite) if is_dynamic => {
            (Operation::Overwrite, Scope::UnchangedPartitions)
        }
        _ => {
            return Err(Error::Invalid(format!(
                "cannot cherry-pick snapshot {}: main has moved on, and only an append or a dynamic overwrite can be repeated",
                source.id
            )));
        }
    };
    let entries = changed_by(table, source, ManifestContent::Data, &Metrics::All).await?;
    let (added, removed): (Vec<_>, Vec<_>) = entries.into_iter().partition(ManifestEntry::is_live);
    let mut change = SnapshotChange { scope, ..SnapshotChange::new(operation) }
        .add_files(added.into_iter().map(|entry| entry.file))
        .remove_files(removed.into_iter().map(|entry| entry.file))
        .unless_present()
        .with_summary(SOURCE_ID, source.id.to_string());
    change
        .summary
        .extend(source.summary.get(WAP_ID).map(|id| (PUBLISHED_WAP_ID.to_owned(), id.clone())));
    Ok(change)
}
