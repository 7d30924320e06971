//! What each update does to table metadata.

use std::collections::HashSet;
use std::sync::Arc;

use super::{Draft, TableUpdate};
use crate::spec::{
    FormatVersion, MAIN_BRANCH, PartitionSpec, RefKind, Schema, Snapshot, SnapshotRef, SortOrder,
    TableMetadata,
};
use crate::{Error, Result};

impl Draft {
    pub(super) fn apply(&mut self, update: &TableUpdate) -> Result<()> {
        let table = &mut self.metadata;
        match update {
            TableUpdate::AssignUuid { uuid } if table.uuid.is_nil() || table.uuid == *uuid => {
                table.uuid = *uuid
            }
            TableUpdate::AssignUuid { .. } => {
                return Err(Error::invalid("a table's UUID cannot change"));
            }
            TableUpdate::UpgradeFormatVersion { format_version } => {
                if *format_version < table.format_version {
                    let from = table.format_version;
                    return Err(Error::Invalid(format!(
                        "cannot downgrade from format version {from} to {format_version}"
                    )));
                }
                table.format_version = *format_version;
            }
            TableUpdate::AddSchema { schema, last_column_id } => {
                self.last_added.schema = Some(add_schema(table, schema));
                table.last_column_id = table
                    .last_column_id
                    .max(schema.highest_field_id())
                    .max(last_column_id.unwrap_or(0));
            }
            TableUpdate::SetCurrentSchema { schema_id } => {
                table.current_schema = choose(
                    "schema",
                    &table.schemas,
                    Schema::id,
                    *schema_id,
                    self.last_added.schema,
                )?;
            }
            TableUpdate::RemoveSchemas { schema_ids } => {
                if schema_ids.contains(&table.schema().id()) {
                    return Err(Error::invalid("the current schema cannot be removed"));
                }
                table.schemas.retain(|schema| !schema_ids.contains(&schema.id()));
            }
            TableUpdate::AddSpec { spec } => self.last_added.spec = Some(add_spec(table, spec)),
            TableUpdate::SetDefaultSpec { spec_id } => {
                table.default_spec = choose(
                    "partition spec",
                    &table.specs,
                    PartitionSpec::id,
                    *spec_id,
                    self.last_added.spec,
                )?;
            }
            TableUpdate::RemovePartitionSpecs { spec_ids } => {
                if spec_ids.contains(&table.spec().id) {
                    return Err(Error::invalid("the default partition spec cannot be removed"));
                }
                table.specs.retain(|spec| !spec_ids.contains(&spec.id));
            }
            TableUpdate::AddSortOrder { sort_order } => {
                self.last_added.sort_order = Some(add_sort_order(table, sort_order))
            }
            TableUpdate::SetDefaultSortOrder { sort_order_id } => {
                table.default_sort_order = choose(
                    "sort order",
                    &table.sort_orders,
                    SortOrder::id,
                    *sort_order_id,
                    self.last_added.sort_order,
                )?;
            }
            TableUpdate::AddSnapshot { snapshot } => add_snapshot(table, snapshot)?,
            TableUpdate::RemoveSnapshots { snapshot_ids } => {
                remove_snapshots(table, &snapshot_ids.iter().copied().collect())?
            }
            TableUpdate::SetSnapshotRef { ref_name, reference } => {
                set_ref(table, ref_name, reference)?
            }
            TableUpdate::RemoveSnapshotRef { ref_name } => drop(table.refs.remove(ref_name)),
            TableUpdate::SetLocation { location } => {
                location.trim_end_matches('/').clone_into(&mut table.location)
            }
            TableUpdate::SetProperties { updates } => table.properties.extend(updates.clone()),
            TableUpdate::RemoveProperties { removals } => {
                table.properties.retain(|key, _| !removals.contains(key))
            }
            TableUpdate::SetStatistics { statistics, snapshot_id: _ } => {
                require_snapshot(table, statistics.snapshot_id)?;
                table.statistics.retain(|file| file.snapshot_id != statistics.snapshot_id);
                table.statistics.push(statistics.clone());
            }
            TableUpdate::RemoveStatistics { snapshot_id } => {
                table.statistics.retain(|file| file.snapshot_id != *snapshot_id)
            }
            TableUpdate::SetPartitionStatistics { partition_statistics: new } => {
                require_snapshot(table, new.snapshot_id)?;
                table.partition_statistics.retain(|file| file.snapshot_id != new.snapshot_id);
                table.partition_statistics.push(new.clone());
            }
            TableUpdate::RemovePartitionStatistics { snapshot_id } => {
                table.partition_statistics.retain(|file| file.snapshot_id != *snapshot_id);
            }
        }
        Ok(())
    }
}

fn choose<T>(
    kind: &str,
    all: &[Arc<T>],
    id_of: fn(&T) -> i32,
    id: i32,
    last_added: Option<i32>,
) -> Result<Arc<T>> {
    let wanted = if id == TableUpdate::LAST_ADDED { last_added } else { Some(id) };
    let found = all.iter().find(|item| Some(id_of(item)) == wanted);
    found.cloned().ok_or_else(|| Error::Conflict(format!("the table has no {kind} {id}")))
}

/// The id of the table's schema that differs from this one in its id alone.
pub(super) fn equal_schema(table: &TableMetadata, schema: &Schema) -> Option<i32> {
    let identifiers =
        |schema: &Schema| schema.identifier_field_ids().iter().copied().collect::<HashSet<_>>();
    let mut known =
        std::iter::once(table.schema()).filter(|_| !table.schemas.is_empty()).chain(&table.schemas);
    known
        .find(|known| {
            known.fields() == schema.fields() && identifiers(known) == identifiers(schema)
        })
        .map(|known| known.id())
}

pub(super) fn equal_spec(table: &TableMetadata, spec: &PartitionSpec) -> Option<i32> {
    table.specs.iter().find(|known| known.fields == spec.fields).map(|known| known.id)
}

pub(super) fn equal_sort_order(table: &TableMetadata, order: &SortOrder) -> Option<i32> {
    table.sort_orders.iter().find(|known| known.fields == order.fields).map(|known| known.id)
}

pub(super) fn next_id(ids: impl Iterator<Item = i32>) -> i32 {
    ids.max().map_or(0, |id| id.saturating_add(1))
}

fn add_schema(table: &mut TableMetadata, schema: &Schema) -> i32 {
    equal_schema(table, schema).unwrap_or_else(|| {
        let id = next_id(table.schemas.iter().map(|schema| schema.id()));
        table.schemas.push(Arc::new(schema.clone().with_id(id)));
        id
    })
}

fn add_spec(table: &mut TableMetadata, spec: &PartitionSpec) -> i32 {
    table.last_partition_id = table.last_partition_id.max(spec.highest_field_id());
    equal_spec(table, spec).unwrap_or_else(|| {
        let id = next_id(table.specs.iter().map(|spec| spec.id));
        table.specs.push(Arc::new(PartitionSpec { id, fields: spec.fields.clone() }));
        id
    })
}

fn add_sort_order(table: &mut TableMetadata, order: &SortOrder) -> i32 {
    equal_sort_order(table, order).unwrap_or_else(|| {
        let id = if order.fields.is_empty() {
            0
        } else {
            next_id(table.sort_orders.iter().map(|order| order.id)).max(1)
        };
        table.sort_orders.push(Arc::new(SortOrder { id, fields: order.fields.clone() }));
        id
    })
}

fn add_snapshot(table: &mut TableMetadata, snapshot: &Arc<Snapshot>) -> Result<()> {
    if table.snapshot(snapshot.id).is_some() {
        return Err(Error::Conflict(format!("the table already has snapshot {}", snapshot.id)));
    }
    // A commit to another branch breaks no requirement, but takes the sequence number and the row ids.
    if table.format_version >= FormatVersion::V2 {
        if snapshot.sequence_number <= table.last_sequence_number {
            return Err(Error::Conflict(format!(
                "another writer has used sequence number {}",
                snapshot.sequence_number
            )));
        }
        table.last_sequence_number = snapshot.sequence_number;
    }
    if table.format_version >= FormatVersion::V3 {
        let first = snapshot.first_row_id.filter(|first| *first >= table.next_row_id);
        let next =
            first.zip(snapshot.added_rows).and_then(|(first, added)| first.checked_add(added));
        table.next_row_id = next
            .ok_or_else(|| Error::Conflict("the snapshot's row ids are missing or taken".into()))?;
    }
    table.last_updated_ms = table.last_updated_ms.max(snapshot.timestamp_ms);
    table.snapshots.push(Arc::clone(snapshot));
    Ok(())
}

fn remove_snapshots(table: &mut TableMetadata, ids: &HashSet<i64>) -> Result<()> {
    if let Some((name, named)) =
        table.refs.iter().find(|(_, named)| ids.contains(&named.snapshot_id))
    {
        return Err(Error::Conflict(format!("snapshot {} is in use by {name}", named.snapshot_id)));
    }
    table.snapshots.retain(|snapshot| !ids.contains(&snapshot.id));
    table.statistics.retain(|file| !ids.contains(&file.snapshot_id));
    table.partition_statistics.retain(|file| !ids.contains(&file.snapshot_id));
    // With a gap in the log, time travel into the gap would find the snapshot before it.
    if let Some(gap) =
        table.snapshot_log.iter().rposition(|entry| table.snapshot(entry.snapshot_id).is_none())
    {
        table.snapshot_log.drain(..=gap);
    }
    Ok(())
}

fn set_ref(table: &mut TableMetadata, name: &str, reference: &SnapshotRef) -> Result<()> {
    require_snapshot(table, reference.snapshot_id)?;
    if name == MAIN_BRANCH && reference.kind != RefKind::Branch {
        return Err(Error::invalid("main must be a branch"));
    }
    table.refs.insert(name.to_owned(), reference.clone());
    Ok(())
}

fn require_snapshot(table: &TableMetadata, id: i64) -> Result<()> {
    table
        .snapshot(id)
        .map(drop)
        .ok_or_else(|| Error::Conflict(format!("snapshot {id} has expired")))
}
