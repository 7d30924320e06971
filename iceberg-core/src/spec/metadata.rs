//! One version of a table's metadata.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{
    Field, FieldId, MAIN_BRANCH, NameMapping, PartitionSpec, PartitionStatisticsFile, Properties,
    Schema, Snapshot, SnapshotRef, Snapshots, SortOrder, StatisticsFile, Type,
};
use crate::{Error, Result};

/// A version of the table format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "i64", into = "i64")]
#[non_exhaustive]
pub enum FormatVersion {
    /// Immutable data files.
    V1 = 1,
    /// Adds delete files.
    V2 = 2,
    /// Adds deletion vectors, row lineage, default values and more types.
    V3 = 3,
}

impl TryFrom<i64> for FormatVersion {
    type Error = Error;

    fn try_from(number: i64) -> Result<Self> {
        match number {
            1 => Ok(Self::V1),
            2 => Ok(Self::V2),
            3 => Ok(Self::V3),
            _ => Err(Error::Unsupported(format!("format version {number}"))),
        }
    }
}

impl From<FormatVersion> for i64 {
    fn from(version: FormatVersion) -> Self {
        version as Self
    }
}

impl fmt::Display for FormatVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        i64::from(*self).fmt(f)
    }
}

/// When a snapshot became the current one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct SnapshotLogEntry {
    /// Milliseconds from 1970.
    pub timestamp_ms: i64,
    /// The snapshot.
    #[serde(deserialize_with = "super::metadata_json::any_id")]
    pub snapshot_id: i64,
}

/// An earlier metadata file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct MetadataLogEntry {
    /// When it was written, in milliseconds from 1970.
    pub timestamp_ms: i64,
    /// Its location.
    pub metadata_file: String,
}

/// Everything a metadata file says about a table. It serialises to the spec's JSON.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "super::metadata_json::Incoming")]
pub struct TableMetadata {
    pub(crate) format_version: FormatVersion,
    /// Nil where a version 1 table has none.
    pub(crate) uuid: Uuid,
    pub(crate) location: String,
    pub(crate) last_sequence_number: i64,
    pub(crate) last_updated_ms: i64,
    pub(crate) last_column_id: FieldId,
    pub(crate) schemas: Vec<Arc<Schema>>,
    /// One of `schemas`, as the default spec and sort order are of their lists.
    pub(crate) current_schema: Arc<Schema>,
    pub(crate) specs: Vec<Arc<PartitionSpec>>,
    pub(crate) default_spec: Arc<PartitionSpec>,
    pub(crate) last_partition_id: FieldId,
    pub(crate) sort_orders: Vec<Arc<SortOrder>>,
    pub(crate) default_sort_order: Arc<SortOrder>,
    pub(crate) properties: Properties,
    pub(crate) snapshots: Snapshots,
    /// The current snapshot is the head of `main` here.
    pub(crate) refs: BTreeMap<String, SnapshotRef>,
    pub(crate) snapshot_log: Vec<SnapshotLogEntry>,
    pub(crate) metadata_log: Vec<MetadataLogEntry>,
    pub(crate) statistics: Vec<StatisticsFile>,
    pub(crate) partition_statistics: Vec<PartitionStatisticsFile>,
    pub(crate) next_row_id: i64,
    /// Carried over unread.
    pub(crate) encryption_keys: Vec<serde_json::Value>,
}

impl TableMetadata {
    /// The version of the format.
    pub fn format_version(&self) -> FormatVersion {
        self.format_version
    }

    /// The table's identity, which survives renaming. Nil where a version 1 table has none.
    pub fn uuid(&self) -> Uuid {
        self.uuid
    }

    /// The folder that new files go under.
    pub fn location(&self) -> &str {
        &self.location
    }

    /// When this version was written, in milliseconds from 1970.
    pub fn last_updated_ms(&self) -> i64 {
        self.last_updated_ms
    }

    /// The highest sequence number of any commit.
    pub fn last_sequence_number(&self) -> i64 {
        self.last_sequence_number
    }

    /// The current schema.
    pub fn schema(&self) -> &Arc<Schema> {
        &self.current_schema
    }

    /// Every schema that the table retains.
    pub fn schemas(&self) -> &[Arc<Schema>] {
        &self.schemas
    }

    /// The schema with this id.
    pub fn schema_by_id(&self, id: i32) -> Option<&Arc<Schema>> {
        self.schemas.iter().find(|schema| schema.id() == id)
    }

    /// The current schema if it has this field, or else the last one that did.
    pub(crate) fn schema_with_field(&self, id: FieldId) -> Option<&Arc<Schema>> {
        std::iter::once(&self.current_schema)
            .chain(self.schemas.iter().rev())
            .find(|schema| schema.field(id).is_some())
    }

    /// The spec that new files are written under.
    pub fn spec(&self) -> &Arc<PartitionSpec> {
        &self.default_spec
    }

    /// Every partition spec that the table retains.
    pub fn specs(&self) -> &[Arc<PartitionSpec>] {
        &self.specs
    }

    /// The partition spec with this id.
    pub fn spec_by_id(&self, id: i32) -> Result<&Arc<PartitionSpec>> {
        let spec = self.specs.iter().find(|spec| spec.id == id);
        spec.ok_or_else(|| Error::NotFound { kind: "partition spec", name: id.to_string() })
    }

    /// The fields of a spec's partition values, typed by the latest form of their source columns.
    pub fn partition_type(&self, spec: &PartitionSpec) -> Vec<Field> {
        let typed = spec.fields.iter().map(|field| {
            let source = self
                .schema_with_field(field.source_id)
                .and_then(|schema| schema.field(field.source_id));
            let ty = field.transform.result_type(source.map_or(&Type::Unknown, Field::ty));
            Field::optional(field.field_id, &field.name, ty)
        });
        typed.collect()
    }

    /// The order that new files are written in.
    pub fn sort_order(&self) -> &Arc<SortOrder> {
        &self.default_sort_order
    }

    /// The table's properties.
    pub fn properties(&self) -> &Properties {
        &self.properties
    }

    /// Parses a property, if it is set.
    pub fn property<T: FromStr>(&self, key: &str) -> Result<Option<T>> {
        let parse = |text: &String| {
            // Java reads booleans in any case.
            let value = text.parse().or_else(|_| text.trim().to_ascii_lowercase().parse());
            value.map_err(|_| {
                Error::Invalid(format!("'{text}' is not a valid value of table property {key}"))
            })
        };
        self.properties.get(key).map(parse).transpose()
    }

    /// The ids of columns by name, for data files that have none.
    pub fn name_mapping(&self) -> Result<Option<NameMapping>> {
        let parsed = self
            .properties
            .get(NameMapping::PROPERTY)
            .map(|json| serde_json::from_str(json))
            .transpose();
        parsed.map_err(|cause| {
            Error::Invalid(format!(
                "table property {} is malformed: {cause}",
                NameMapping::PROPERTY
            ))
        })
    }

    /// The snapshots that have not expired, oldest first.
    pub fn snapshots(&self) -> &[Arc<Snapshot>] {
        self.snapshots.as_slice()
    }

    /// The snapshot with this id.
    pub fn snapshot(&self, id: i64) -> Option<&Arc<Snapshot>> {
        self.snapshots.get(id)
    }

    /// The head of `main`, unless the table has never held data.
    pub fn current_snapshot(&self) -> Option<&Arc<Snapshot>> {
        self.snapshot_of_ref(MAIN_BRANCH)
    }

    /// The snapshot that a branch or tag names.
    pub fn snapshot_of_ref(&self, name: &str) -> Option<&Arc<Snapshot>> {
        self.snapshot(self.refs.get(name)?.snapshot_id)
    }

    /// A snapshot, its parent, and so on until one has expired.
    pub fn ancestors(&self, id: i64) -> impl Iterator<Item = &Arc<Snapshot>> {
        // The bound ends the walk even where damaged metadata has a cycle.
        std::iter::successors(self.snapshot(id), |snapshot| self.snapshot(snapshot.parent_id?))
            .take(self.snapshots().len())
    }

    /// Branches and tags by name.
    pub fn refs(&self) -> &BTreeMap<String, SnapshotRef> {
        &self.refs
    }

    /// Each change of the current snapshot, oldest first.
    pub fn snapshot_log(&self) -> &[SnapshotLogEntry] {
        &self.snapshot_log
    }

    /// Earlier metadata files, oldest first.
    pub fn metadata_log(&self) -> &[MetadataLogEntry] {
        &self.metadata_log
    }

    /// The statistics of a snapshot, or of its nearest ancestor that has any.
    #[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
    pub(crate) fn statistics_near(&self, snapshot_id: i64) -> Option<&StatisticsFile> {
        if self.statistics.is_empty() {
            return None;
        }
        self.ancestors(snapshot_id).find_map(|snapshot| {
            self.statistics.iter().find(|file| file.snapshot_id == snapshot.id)
        })
    }
}
