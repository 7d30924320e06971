//! What a commit assumes about the table it changes.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::TableUpdate;
use crate::spec::{FieldId, MAIN_BRANCH, RefKind, TableMetadata};
use crate::{Error, Result};

/// A condition on a table's latest metadata, as the REST protocol defines it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all_fields = "kebab-case")]
#[non_exhaustive]
pub enum TableRequirement {
    /// The table does not exist.
    #[serde(rename = "assert-create")]
    Create,
    /// The table has not been dropped and created again.
    #[serde(rename = "assert-table-uuid")]
    Uuid {
        /// Its identity.
        uuid: Uuid,
    },
    /// A branch or tag has not moved.
    #[serde(rename = "assert-ref-snapshot-id")]
    RefSnapshotId {
        /// Its name.
        #[serde(rename = "ref")]
        name: String,
        /// Its snapshot, or `None` if it must not exist.
        snapshot_id: Option<i64>,
    },
    /// No column has been added.
    #[serde(rename = "assert-last-assigned-field-id")]
    LastAssignedFieldId {
        /// The highest field id.
        last_assigned_field_id: FieldId,
    },
    /// The schema has not changed.
    #[serde(rename = "assert-current-schema-id")]
    CurrentSchemaId {
        /// Its id.
        current_schema_id: i32,
    },
    /// No partition field has been added.
    #[serde(rename = "assert-last-assigned-partition-id")]
    LastAssignedPartitionId {
        /// The highest partition field id.
        last_assigned_partition_id: FieldId,
    },
    /// The default partition spec has not changed.
    #[serde(rename = "assert-default-spec-id")]
    DefaultSpecId {
        /// Its id.
        default_spec_id: i32,
    },
    /// The default sort order has not changed.
    #[serde(rename = "assert-default-sort-order-id")]
    DefaultSortOrderId {
        /// Its id.
        default_sort_order_id: i32,
    },
}

impl TableRequirement {
    pub(crate) fn check(&self, latest: &TableMetadata) -> Result<()> {
        let (holds, otherwise) = match self {
            Self::Create => (false, "the table already exists"),
            Self::Uuid { uuid } => {
                (*uuid == latest.uuid, "the table has been dropped and created again")
            }
            Self::RefSnapshotId { name, .. } if *self == Self::unmoved(latest, name) => {
                return Ok(());
            }
            Self::RefSnapshotId { name, .. } => {
                return Err(Error::Conflict(format!("another writer has changed {name}")));
            }
            Self::LastAssignedFieldId { last_assigned_field_id: id } => {
                (*id == latest.last_column_id, "another writer has added a column")
            }
            Self::CurrentSchemaId { current_schema_id: id } => {
                (*id == latest.schema().id(), "another writer has changed the schema")
            }
            Self::LastAssignedPartitionId { last_assigned_partition_id: id } => {
                (*id == latest.last_partition_id, "another writer has added a partition field")
            }
            Self::DefaultSpecId { default_spec_id: id } => {
                (*id == latest.spec().id, "another writer has changed the partitioning")
            }
            Self::DefaultSortOrderId { default_sort_order_id: id } => {
                (*id == latest.sort_order().id, "another writer has changed the sort order")
            }
        };
        if holds { Ok(()) } else { Err(Error::Conflict(otherwise.into())) }
    }

    fn unmoved(base: &TableMetadata, name: &str) -> Self {
        Self::RefSnapshotId {
            name: name.to_owned(),
            snapshot_id: base.refs.get(name).map(|named| named.snapshot_id),
        }
    }

    /// The parts of `base` that decide its rows.
    pub(super) fn of_rows(base: &TableMetadata) -> Vec<Self> {
        let others = base.refs.keys().map(String::as_str).filter(|name| *name != MAIN_BRANCH);
        let refs = others.chain([MAIN_BRANCH]).map(|name| Self::unmoved(base, name));
        refs.chain([Self::CurrentSchemaId { current_schema_id: base.schema().id() }]).collect()
    }

    /// The parts of `base` that `updates` were worked out from.
    pub(crate) fn of(base: &TableMetadata, updates: &[TableUpdate]) -> Vec<Self> {
        let schema = || Self::CurrentSchemaId { current_schema_id: base.schema().id() };
        let spec = || Self::DefaultSpecId { default_spec_id: base.spec().id };
        let order = || Self::DefaultSortOrderId { default_sort_order_id: base.sort_order().id };
        let all_refs = || base.refs.keys().map(|name| Self::unmoved(base, name));
        let needed_by = |update: &TableUpdate| match update {
            TableUpdate::AddSchema { .. } => {
                vec![Self::LastAssignedFieldId { last_assigned_field_id: base.last_column_id }]
            }
            TableUpdate::AddSpec { .. } => {
                vec![Self::LastAssignedPartitionId {
                    last_assigned_partition_id: base.last_partition_id,
                }]
            }
            TableUpdate::SetCurrentSchema { .. } => vec![schema(), spec(), order()],
            TableUpdate::SetDefaultSpec { .. } => vec![schema(), spec()],
            // Some servers call a sequence number that another branch took a bad request, and not a conflict.
            TableUpdate::AddSnapshot { .. } => {
                let branches = base.refs.iter().filter(|(_, named)| named.kind == RefKind::Branch);
                branches
                    .map(|(name, _)| Self::unmoved(base, name))
                    .chain([schema(), spec()])
                    .collect()
            }
            TableUpdate::SetDefaultSortOrder { .. } => vec![schema(), order()],
            TableUpdate::SetSnapshotRef { ref_name, .. }
            | TableUpdate::RemoveSnapshotRef { ref_name } => {
                vec![Self::unmoved(base, ref_name)]
            }
            TableUpdate::RemoveSnapshots { .. } => all_refs().collect(),
            TableUpdate::RemoveSchemas { .. } | TableUpdate::RemovePartitionSpecs { .. } => {
                all_refs().chain([schema(), spec()]).collect()
            }
            _ => Vec::new(),
        };

        let mut all: Vec<Self> =
            (!base.uuid.is_nil()).then_some(Self::Uuid { uuid: base.uuid }).into_iter().collect();
        for requirement in updates.iter().flat_map(needed_by) {
            if !all.contains(&requirement) {
                all.push(requirement);
            }
        }
        all
    }
}
