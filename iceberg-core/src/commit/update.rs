//! The changes that a commit can make to table metadata.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::spec::{
    FieldId, FormatVersion, PartitionSpec, PartitionStatisticsFile, Properties, Schema, Snapshot,
    SnapshotRef, SortOrder, StatisticsFile,
};

/// One change to table metadata, as the REST protocol defines it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "kebab-case", rename_all_fields = "kebab-case")]
#[non_exhaustive]
pub enum TableUpdate {
    /// Gives a new table its identity.
    AssignUuid {
        /// The identity.
        uuid: Uuid,
    },
    /// Raises the format version.
    UpgradeFormatVersion {
        /// The new version.
        format_version: FormatVersion,
    },
    /// Adds a schema, unless the table has an equal one. The table chooses its id.
    AddSchema {
        /// The schema.
        schema: Arc<Schema>,
        /// The highest field id in use, which older servers ask for.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        last_column_id: Option<FieldId>,
    },
    /// Makes a schema current.
    SetCurrentSchema {
        /// Its id, or [`TableUpdate::LAST_ADDED`].
        schema_id: i32,
    },
    /// Removes schemas other than the current one.
    RemoveSchemas {
        /// Their ids.
        schema_ids: Vec<i32>,
    },
    /// Adds a partition spec, unless the table has an equal one. The table chooses its id.
    AddSpec {
        /// The spec.
        spec: Arc<PartitionSpec>,
    },
    /// Chooses the spec of new files.
    SetDefaultSpec {
        /// Its id, or [`TableUpdate::LAST_ADDED`].
        spec_id: i32,
    },
    /// Removes partition specs other than the default one.
    RemovePartitionSpecs {
        /// Their ids.
        spec_ids: Vec<i32>,
    },
    /// Adds a sort order, unless the table has an equal one. The table chooses its id.
    AddSortOrder {
        /// The order.
        sort_order: Arc<SortOrder>,
    },
    /// Chooses the order of new files.
    SetDefaultSortOrder {
        /// Its id, or [`TableUpdate::LAST_ADDED`].
        sort_order_id: i32,
    },
    /// Adds a snapshot, without making it current.
    AddSnapshot {
        /// The snapshot.
        snapshot: Arc<Snapshot>,
    },
    /// Removes snapshots that no branch or tag names, with their statistics.
    RemoveSnapshots {
        /// Their ids.
        snapshot_ids: Vec<i64>,
    },
    /// Creates or moves a branch or tag.
    SetSnapshotRef {
        /// Its name.
        ref_name: String,
        /// Its snapshot, kind and retention.
        #[serde(flatten)]
        reference: SnapshotRef,
    },
    /// Removes a branch or tag.
    RemoveSnapshotRef {
        /// Its name.
        ref_name: String,
    },
    /// Changes the folder that new files go under.
    SetLocation {
        /// The folder.
        location: String,
    },
    /// Sets properties.
    SetProperties {
        /// Their keys and values.
        updates: Properties,
    },
    /// Removes properties.
    RemoveProperties {
        /// Their keys.
        removals: Vec<String>,
    },
    /// Sets the statistics of a snapshot.
    SetStatistics {
        /// The snapshot again, which older servers ask for.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        snapshot_id: Option<i64>,
        /// The statistics.
        statistics: StatisticsFile,
    },
    /// Removes the statistics of a snapshot.
    RemoveStatistics {
        /// The snapshot.
        snapshot_id: i64,
    },
    /// Sets the partition statistics of a snapshot.
    SetPartitionStatistics {
        /// The statistics.
        partition_statistics: PartitionStatisticsFile,
    },
    /// Removes the partition statistics of a snapshot.
    RemovePartitionStatistics {
        /// The snapshot.
        snapshot_id: i64,
    },
}

impl TableUpdate {
    /// Stands for the id of the schema, spec or sort order that the same commit added last.
    pub const LAST_ADDED: i32 = -1;

    pub(crate) fn added_snapshot_id(&self) -> Option<i64> {
        match self {
            Self::AddSnapshot { snapshot } => Some(snapshot.id),
            _ => None,
        }
    }
}
