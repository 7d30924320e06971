//! Which references, snapshots, schemas and specs a table's retention settings let go.

use std::collections::HashSet;

use async_trait::async_trait;

use super::ExpireOptions;
use crate::clock::now_ms;
use crate::commit::{Draft, TableUpdate, keys};
use crate::manifest::ManifestContent;
use crate::materialized_view::Bookmarks;
use crate::ownership::reach::{self, IfMissing};
use crate::spec::{MAIN_BRANCH, RefKind, TableMetadata};
use crate::transaction::{Attempt, Step};
use crate::{Error, Result, Table};

const DEFAULT_MAX_SNAPSHOT_AGE_MS: i64 = 5 * 86_400_000;

#[derive(Clone)]
pub(super) struct Retention {
    options: ExpireOptions,
    now_ms: i64,
    bookmarks: Bookmarks,
}

#[async_trait]
impl Step for Retention {
    async fn play(&mut self, attempt: &mut Attempt) -> Result<()> {
        let table = attempt.table();
        self.apply(&table, &mut attempt.draft).await
    }
}

impl Retention {
    /// Unless `bookmarks` are known, they are looked for only if there is something to expire.
    pub(super) async fn new(
        table: &Table,
        options: ExpireOptions,
        bookmarks: Option<&Bookmarks>,
    ) -> Result<Self> {
        let retention =
            Self { options, now_ms: now_ms(), bookmarks: bookmarks.cloned().unwrap_or_default() };
        Ok(match bookmarks.is_none() && retention.count(table.metadata())? > 0 {
            true => Self { bookmarks: Bookmarks::beside(table).await, ..retention },
            false => retention,
        })
    }

    fn count(&self, table: &TableMetadata) -> Result<usize> {
        let mut draft = Draft::new(table.clone());
        self.remove_expired(&mut draft)?;
        Ok(table.snapshots().len() - draft.metadata().snapshots().len())
    }

    /// Removes from `draft`, which holds the metadata of `table`, whatever has expired.
    pub(super) async fn apply(&self, table: &Table, draft: &mut Draft) -> Result<()> {
        self.remove_expired(draft)?;
        if self.options.clean_expired_metadata {
            remove_unused_definitions(table, draft).await?;
        }
        Ok(())
    }

    fn remove_expired(&self, draft: &mut Draft) -> Result<()> {
        for ref_name in self.expired_refs(draft.metadata())? {
            draft.push(TableUpdate::RemoveSnapshotRef { ref_name })?;
        }
        let snapshot_ids = self.expired_snapshots(draft.metadata())?;
        if !snapshot_ids.is_empty() {
            draft.push(TableUpdate::RemoveSnapshots { snapshot_ids })?;
        }
        Ok(())
    }

    fn expired_refs(&self, table: &TableMetadata) -> Result<Vec<String>> {
        let default_age: Option<i64> = table.property(keys::MAX_REF_AGE)?;
        let expired = table.refs.iter().filter(|(name, named)| {
            let age = table
                .snapshot(named.snapshot_id)
                .map(|snapshot| self.now_ms.saturating_sub(snapshot.timestamp_ms));
            *name != MAIN_BRANCH
                && age
                    .zip(named.max_ref_age_ms.or(default_age))
                    .is_some_and(|(age, most)| age > most)
        });
        Ok(expired.map(|(name, _)| name.clone()).collect())
    }

    fn expired_snapshots(&self, table: &TableMetadata) -> Result<Vec<i64>> {
        let before = |age: i64| self.now_ms.saturating_sub(age);
        let default_cutoff =
            self.options.older_than_ms.unwrap_or(before(max_snapshot_age_ms(table)?));
        let default_count =
            self.options.retain_last.or(table.property(keys::MIN_SNAPSHOTS_TO_KEEP)?).unwrap_or(1);

        let mut retained: HashSet<i64> =
            table.refs.values().map(|named| named.snapshot_id).collect();
        let mut on_a_branch = HashSet::new();
        for branch in table.refs.values().filter(|named| named.kind == RefKind::Branch) {
            let cutoff = branch.max_snapshot_age_ms.map_or(default_cutoff, before);
            let count = branch
                .min_snapshots_to_keep
                .and_then(|count| usize::try_from(count).ok())
                .unwrap_or(default_count);
            let ancestors = table.ancestors(branch.snapshot_id).enumerate();
            let kept = ancestors.take_while(|(position, snapshot)| {
                *position < count || snapshot.timestamp_ms >= cutoff
            });
            retained.extend(kept.map(|(_, snapshot)| snapshot.id));
            on_a_branch.extend(table.ancestors(branch.snapshot_id).map(|snapshot| snapshot.id));
        }
        // A snapshot that is staged or rolled back may yet be wanted, until it is old.
        let loose = table.snapshots().iter().filter(|snapshot| !on_a_branch.contains(&snapshot.id));
        retained.extend(
            loose
                .filter(|snapshot| snapshot.timestamp_ms >= default_cutoff)
                .map(|snapshot| snapshot.id),
        );

        retained.extend(self.bookmarks.snapshots_of(table));

        for id in &self.options.snapshot_ids {
            table
                .snapshot(*id)
                .ok_or_else(|| Error::NotFound { kind: "snapshot", name: id.to_string() })?;
            if let Some((name, _)) = table.refs.iter().find(|(_, named)| named.snapshot_id == *id) {
                return Err(Error::Invalid(format!(
                    "cannot expire snapshot {id}: {name} points to it"
                )));
            }
            retained.remove(id);
        }
        Ok(table
            .snapshots()
            .iter()
            .map(|snapshot| snapshot.id)
            .filter(|id| !retained.contains(id))
            .collect())
    }
}

fn max_snapshot_age_ms(table: &TableMetadata) -> Result<i64> {
    Ok(table.property(keys::MAX_SNAPSHOT_AGE)?.unwrap_or(DEFAULT_MAX_SNAPSHOT_AGE_MS))
}

/// How many snapshots an expiry with default options would remove now, and how many more it would but for materialized views.
pub(crate) async fn count_expirable(
    table: &Table,
    bookmarks: Option<&Bookmarks>,
) -> Result<(usize, usize)> {
    let retention = Retention::new(table, ExpireOptions::default(), bookmarks).await?;
    let expirable = retention.count(table.metadata())?;
    let past_retention =
        Retention { bookmarks: Bookmarks::default(), ..retention }.count(table.metadata())?;
    Ok((expirable, past_retention - expirable))
}

async fn remove_unused_definitions(table: &Table, draft: &mut Draft) -> Result<()> {
    let metadata = draft.metadata();
    let manifests = reach::manifests(table, metadata.snapshots(), IfMissing::Fail).await?;
    let used_specs: HashSet<i32> =
        manifests.values().map(|manifest| manifest.spec_id).chain([metadata.spec().id]).collect();
    let (kept_specs, unused_specs): (Vec<_>, Vec<_>) =
        metadata.specs.iter().partition(|spec| used_specs.contains(&spec.id));

    // An old schema is the only record of a dropped column's type, which partition values and equality deletes may need.
    let mut columns: HashSet<_> =
        kept_specs.iter().flat_map(|spec| &spec.fields).map(|field| field.source_id).collect();
    if manifests.values().any(|manifest| manifest.content == ManifestContent::Deletes) {
        columns.extend(
            metadata.schemas.iter().flat_map(|schema| schema.all_fields()).map(|field| field.id),
        );
    }
    let typing = columns
        .into_iter()
        .filter_map(|id| metadata.schema_with_field(id))
        .chain([metadata.schema()]);
    let used_schemas: HashSet<i32> = metadata
        .snapshots()
        .iter()
        .filter_map(|snapshot| snapshot.schema_id)
        .chain(typing.map(|schema| schema.id()))
        .collect();

    let schema_ids: Vec<_> = metadata
        .schemas
        .iter()
        .map(|schema| schema.id())
        .filter(|id| !used_schemas.contains(id))
        .collect();
    let spec_ids: Vec<_> = unused_specs.iter().map(|spec| spec.id).collect();
    if !spec_ids.is_empty() {
        draft.push(TableUpdate::RemovePartitionSpecs { spec_ids })?;
    }
    if !schema_ids.is_empty() {
        draft.push(TableUpdate::RemoveSchemas { schema_ids })?;
    }
    Ok(())
}
