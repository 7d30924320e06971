//! The definition of a new table, and the changes that a
//! [`Transaction`](crate::transaction::Transaction) can make to one.

mod apply;
mod creation;
mod draft;
mod partitioning;
mod properties;
mod requirement;
mod schema;
mod sorting;
mod update;

use serde::{Deserialize, Serialize};

pub use self::creation::TableCreation;
pub(crate) use self::creation::TableDefaults;
pub(crate) use self::draft::Draft;
pub use self::partitioning::{PartitionChange, PartitionTerm};
pub(crate) use self::properties::{format_version, keys};
pub use self::requirement::TableRequirement;
pub(crate) use self::schema::is_wider;
pub use self::schema::{Position, SchemaChange};
pub use self::sorting::SortTerm;
pub use self::update::TableUpdate;
use crate::clock::now_ms;
use crate::spec::{FormatVersion, MetadataLogEntry, SnapshotLogEntry, TableMetadata};
use crate::{Error, Result};

const DEFAULT_LOGGED_VERSIONS: usize = 100;

/// An atomic change to one table, as plain data: what must still hold of it, and what to change in its metadata.
///
/// It serialises to the body of the REST protocol's request. Catalogs without a server carry it out
/// with [`Commit::apply`].
#[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Commit {
    requirements: Vec<TableRequirement>,
    updates: Vec<TableUpdate>,
}

impl Commit {
    /// A commit that makes `updates`, in order, if all `requirements` hold.
    pub fn new(requirements: Vec<TableRequirement>, updates: Vec<TableUpdate>) -> Self {
        Self { requirements, updates }
    }

    /// Whether it may give an existing table another metadata folder.
    pub(crate) fn may_move(&self) -> bool {
        !self.creates()
            && self.updates.iter().any(|update| match update {
                TableUpdate::SetLocation { .. } => true,
                TableUpdate::SetProperties { updates } => updates.contains_key(keys::METADATA_PATH),
                TableUpdate::RemoveProperties { removals } => {
                    removals.iter().any(|key| key == keys::METADATA_PATH)
                }
                _ => false,
            })
    }

    /// The commit that creates a staged table.
    pub fn create(staged: &TableMetadata) -> Self {
        let updates = vec![
            TableUpdate::AssignUuid { uuid: staged.uuid },
            TableUpdate::UpgradeFormatVersion { format_version: staged.format_version },
            TableUpdate::AddSchema {
                schema: staged.schema().clone(),
                last_column_id: Some(staged.last_column_id),
            },
            TableUpdate::SetCurrentSchema { schema_id: TableUpdate::LAST_ADDED },
            TableUpdate::AddSpec { spec: staged.spec().clone() },
            TableUpdate::SetDefaultSpec { spec_id: TableUpdate::LAST_ADDED },
            TableUpdate::AddSortOrder { sort_order: staged.sort_order().clone() },
            TableUpdate::SetDefaultSortOrder { sort_order_id: TableUpdate::LAST_ADDED },
            TableUpdate::SetLocation { location: staged.location.clone() },
            TableUpdate::SetProperties { updates: staged.properties.clone() },
        ];
        Self::new(vec![TableRequirement::Create], updates)
    }

    /// Also requires that the schema and all branches and tags are still those of `base`.
    pub(crate) fn requiring_unchanged(mut self, base: &TableMetadata) -> Self {
        let mut more = TableRequirement::of_rows(base);
        more.retain(|requirement| !self.requirements.contains(requirement));
        self.requirements.extend(more);
        self
    }

    /// What must hold of the table.
    pub fn requirements(&self) -> &[TableRequirement] {
        &self.requirements
    }

    /// What changes.
    pub fn updates(&self) -> &[TableUpdate] {
        &self.updates
    }

    /// Whether this commit creates its table.
    pub fn creates(&self) -> bool {
        self.requirements.contains(&TableRequirement::Create)
    }

    /// The metadata that follows `base`, which is the table's latest metadata and its file, or `None` if there is no table.
    ///
    /// A requirement that does not hold is an [`Error::Conflict`].
    pub fn apply(&self, base: Option<(&TableMetadata, &str)>) -> Result<TableMetadata> {
        let Some((base, file)) = base else {
            return self.apply_to_nothing();
        };
        self.requirements.iter().try_for_each(|requirement| requirement.check(base))?;
        let mut next = self.apply_to(base.clone())?;
        next.metadata_log.push(MetadataLogEntry {
            timestamp_ms: base.last_updated_ms,
            metadata_file: file.to_owned(),
        });
        let kept = next.logged_versions()?;
        next.metadata_log.drain(..next.metadata_log.len().saturating_sub(kept));
        Ok(next)
    }

    fn apply_to_nothing(&self) -> Result<TableMetadata> {
        if !self.creates() {
            return Err(Error::Conflict("the table has been dropped".into()));
        }
        let version = self.updates.iter().find_map(|update| match update {
            TableUpdate::UpgradeFormatVersion { format_version } => Some(*format_version),
            _ => None,
        });
        let created = self.apply_to(creation::blank(version.unwrap_or(FormatVersion::V2))?)?;
        if created.schemas.is_empty() || created.specs.is_empty() || created.location.is_empty() {
            return Err(Error::invalid(
                "a new table needs a schema, a partition spec and a location",
            ));
        }
        Ok(created)
    }

    /// Makes the updates, with no check and no entry in the log of metadata files.
    pub(crate) fn apply_to(&self, base: TableMetadata) -> Result<TableMetadata> {
        let previous = base.current_snapshot().map(|snapshot| snapshot.id);
        let mut draft = Draft::new(base);
        self.updates.iter().try_for_each(|update| draft.apply(update))?;
        let mut next = draft.into_metadata();
        partitioning::check_sources(&next)?;
        sorting::check_sources(&next)?;

        // Only the last of a commit's snapshots was ever current, so only that one is logged.
        if let Some(current) =
            next.current_snapshot().filter(|snapshot| Some(snapshot.id) != previous)
        {
            let is_new =
                self.updates.iter().any(|update| update.added_snapshot_id() == Some(current.id));
            let at = if is_new { current.timestamp_ms } else { now_ms() };
            let entry = SnapshotLogEntry {
                timestamp_ms: at.max(after_log(&next)),
                snapshot_id: current.id,
            };
            next.last_updated_ms = next.last_updated_ms.max(entry.timestamp_ms);
            next.snapshot_log.push(entry);
        }
        next.last_updated_ms = next.last_updated_ms.max(now_ms());
        Ok(next)
    }
}

/// The earliest time that keeps the snapshot log in strict order, whatever other writers' clocks say.
pub(crate) fn after_log(metadata: &TableMetadata) -> i64 {
    metadata.snapshot_log.last().map_or(i64::MIN, |entry| entry.timestamp_ms.saturating_add(1))
}

impl TableMetadata {
    /// How many earlier metadata files its log names at most.
    pub(crate) fn logged_versions(&self) -> Result<usize> {
        Ok(self.property(keys::PREVIOUS_VERSIONS_MAX)?.unwrap_or(DEFAULT_LOGGED_VERSIONS).max(1))
    }
}
