//! Table metadata in the spec's JSON. The defaults of format version 1 are applied here and nowhere else.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::de::Error as _;
use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;
use uuid::Uuid;

use super::{
    FieldId, FormatVersion, MAIN_BRANCH, MetadataLogEntry, PartitionField, PartitionSpec,
    PartitionStatisticsFile, Properties, RefKind, Schema, Snapshot, SnapshotLogEntry, SnapshotRef,
    Snapshots, SortOrder, StatisticsFile, TableMetadata, json_file,
};
use crate::{Error, Result};

const MAX_INFLATED_BYTES: u64 = 512 << 20;

impl TableMetadata {
    /// Parses the contents of a metadata file, plain or gzipped. `location` names it in errors.
    pub fn parse(location: &str, contents: &[u8]) -> Result<Self> {
        let json: &[u8] = &json_file::text(location, contents, MAX_INFLATED_BYTES)?;
        let parsed = serde_json::from_slice::<Self>(json);
        parsed.and_then(|parsed| parsed.with_exact_defaults(json)).map_err(|cause| {
            // A later version may fail on any field, but the version is the real cause.
            #[derive(Deserialize)]
            #[serde(rename_all = "kebab-case")]
            struct Versioned {
                format_version: i64,
            }
            match serde_json::from_slice::<Versioned>(json)
                .map(|file| FormatVersion::try_from(file.format_version))
            {
                Ok(Err(unsupported)) => Error::corrupt(location, unsupported),
                _ => json_file::invalid(location, "table", &cause),
            }
        })
    }

    /// Reads again, from the metadata's `json`, each schema whose default values may hold fractions.
    fn with_exact_defaults(mut self, json: &[u8]) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Texts<'a> {
            #[serde(borrow)]
            schema: Option<&'a RawValue>,
            #[serde(borrow)]
            schemas: Option<Vec<&'a RawValue>>,
        }
        let may_be_inexact = |schema: &Arc<Schema>| {
            let defaults = schema
                .all_fields()
                .flat_map(|field| [&field.initial_default, &field.write_default]);
            defaults.flatten().any(|value| value.is_f64() || value.is_array() || value.is_object())
        };
        if !self.schemas.iter().any(may_be_inexact) {
            return Ok(self);
        }
        let Texts { schema, schemas } = serde_json::from_slice(json)?;
        let texts = schemas.unwrap_or_else(|| schema.into_iter().collect());
        for (schema, text) in self.schemas.iter_mut().zip(texts) {
            let exact: Arc<Schema> = serde_json::from_value(json_file::exact_value(text)?)?;
            if Arc::ptr_eq(schema, &self.current_schema) {
                self.current_schema = Arc::clone(&exact);
            }
            *schema = exact;
        }
        Ok(self)
    }
}

/// Reads null as the empty value.
pub(super) fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    from: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or_default())
}

/// Reads a snapshot id, also from writers that take its 64 bits as unsigned.
pub(super) fn any_optional_id<'de, D: Deserializer<'de>>(from: D) -> Result<Option<i64>, D::Error> {
    let bits =
        |number: serde_json::Number| number.as_i64().or(number.as_u64().map(u64::cast_signed));
    let id = Option::deserialize(from)?.map(|number| {
        bits(number).ok_or_else(|| D::Error::custom("a snapshot id is not an integer"))
    });
    id.transpose()
}

pub(super) fn any_id<'de, D: Deserializer<'de>>(from: D) -> Result<i64, D::Error> {
    any_optional_id(from)?.ok_or_else(|| D::Error::custom("a snapshot id is null"))
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Incoming {
    format_version: FormatVersion,
    table_uuid: Option<Uuid>,
    location: String,
    last_sequence_number: Option<i64>,
    last_updated_ms: i64,
    last_column_id: FieldId,
    schema: Option<Arc<Schema>>,
    schemas: Option<Vec<Arc<Schema>>>,
    current_schema_id: Option<i32>,
    partition_spec: Option<Vec<PartitionField>>,
    partition_specs: Option<Vec<Arc<PartitionSpec>>>,
    default_spec_id: Option<i32>,
    last_partition_id: Option<FieldId>,
    sort_orders: Option<Vec<Arc<SortOrder>>>,
    default_sort_order_id: Option<i32>,
    properties: Option<Properties>,
    #[serde(default, deserialize_with = "any_optional_id")]
    current_snapshot_id: Option<i64>,
    snapshots: Option<Vec<Arc<Snapshot>>>,
    refs: Option<BTreeMap<String, SnapshotRef>>,
    snapshot_log: Option<Vec<SnapshotLogEntry>>,
    metadata_log: Option<Vec<MetadataLogEntry>>,
    statistics: Option<Vec<StatisticsFile>>,
    partition_statistics: Option<Vec<PartitionStatisticsFile>>,
    next_row_id: Option<i64>,
    encryption_keys: Option<Vec<serde_json::Value>>,
}

impl TryFrom<Incoming> for TableMetadata {
    type Error = String;

    fn try_from(file: Incoming) -> Result<Self, String> {
        let current_schema_id =
            file.current_schema_id.or(file.schema.as_ref().map(|schema| schema.id()));
        let schemas = file.schemas.unwrap_or_else(|| file.schema.into_iter().collect());
        let current_schema = schemas.iter().find(|schema| Some(schema.id()) == current_schema_id);
        let current_schema = Arc::clone(current_schema.ok_or("the current schema is missing")?);

        let specs = file.partition_specs.filter(|specs| !specs.is_empty());
        let specs = specs.unwrap_or_else(|| {
            vec![Arc::new(PartitionSpec::new(file.partition_spec.unwrap_or_default()))]
        });
        let default_spec = specs.iter().find(|spec| spec.id == file.default_spec_id.unwrap_or(0));
        let default_spec = Arc::clone(default_spec.ok_or("the default partition spec is missing")?);
        let highest_partition_id = specs.iter().map(|spec| spec.highest_field_id()).max();

        let sort_orders = file
            .sort_orders
            .filter(|orders| !orders.is_empty())
            .unwrap_or_else(|| vec![Arc::default()]);
        let sort_order_id = file.default_sort_order_id.unwrap_or(0);
        let default_sort_order = match sort_orders.iter().find(|order| order.id == sort_order_id) {
            Some(order) => Arc::clone(order),
            None if sort_order_id == 0 => Arc::default(),
            None => return Err("the default sort order is missing".into()),
        };

        let snapshots: Snapshots = file.snapshots.unwrap_or_default().into_iter().collect();
        let refs = with_main(file.refs.unwrap_or_default(), file.current_snapshot_id)?;
        if let Some((name, lost)) =
            refs.iter().find(|(_, named)| snapshots.get(named.snapshot_id).is_none())
        {
            return Err(format!(
                "{name} points to snapshot {}, which is missing",
                lost.snapshot_id
            ));
        }

        Ok(Self {
            format_version: file.format_version,
            uuid: file.table_uuid.unwrap_or_default(),
            location: file.location,
            last_sequence_number: file.last_sequence_number.unwrap_or(0),
            last_updated_ms: file.last_updated_ms,
            last_column_id: file.last_column_id,
            schemas,
            current_schema,
            specs,
            default_spec,
            last_partition_id: file.last_partition_id.max(highest_partition_id).unwrap_or_default(),
            sort_orders,
            default_sort_order,
            properties: file.properties.unwrap_or_default(),
            snapshots,
            refs,
            snapshot_log: file.snapshot_log.unwrap_or_default(),
            metadata_log: file.metadata_log.unwrap_or_default(),
            statistics: file.statistics.unwrap_or_default(),
            partition_statistics: file.partition_statistics.unwrap_or_default(),
            next_row_id: file.next_row_id.unwrap_or(0),
            encryption_keys: file.encryption_keys.unwrap_or_default(),
        })
    }
}

/// Folds `current-snapshot-id` into the references, where it is the head of `main`.
fn with_main(
    mut refs: BTreeMap<String, SnapshotRef>,
    current: Option<i64>,
) -> Result<BTreeMap<String, SnapshotRef>, String> {
    if let Some(current) = current.filter(|id| *id != -1) {
        let main = refs
            .entry(MAIN_BRANCH.to_owned())
            .or_insert(SnapshotRef::new(RefKind::Branch, current));
        if main.snapshot_id != current {
            return Err(format!(
                "the current snapshot is {current}, but main points to {}",
                main.snapshot_id
            ));
        }
    }
    Ok(refs)
}

impl Serialize for TableMetadata {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.serialize_with(self.snapshots(), serializer)
    }
}

impl TableMetadata {
    /// What `Serialize` gives, but faster for a table of many snapshots.
    pub(crate) fn to_json(&self) -> serde_json::Result<Vec<u8>> {
        let snapshots = self.snapshots.as_json()?;
        let mut json = Vec::with_capacity(snapshots.iter().map(|it| it.get().len() * 9 / 8).sum());
        self.serialize_with(&snapshots, &mut serde_json::Serializer::new(&mut json))?;
        Ok(json)
    }

    fn serialize_with<S: Serializer>(
        &self,
        snapshots: &[impl Serialize],
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("format-version", &self.format_version)?;
        if !self.uuid.is_nil() {
            map.serialize_entry("table-uuid", &self.uuid)?;
        }
        map.serialize_entry("location", &self.location)?;
        if self.format_version == FormatVersion::V1 {
            map.serialize_entry("schema", &self.current_schema)?;
            map.serialize_entry("partition-spec", &self.default_spec.fields)?;
        } else {
            map.serialize_entry("last-sequence-number", &self.last_sequence_number)?;
        }
        map.serialize_entry("last-updated-ms", &self.last_updated_ms)?;
        map.serialize_entry("last-column-id", &self.last_column_id)?;
        map.serialize_entry("current-schema-id", &self.current_schema.id())?;
        map.serialize_entry("schemas", &self.schemas)?;
        map.serialize_entry("default-spec-id", &self.default_spec.id)?;
        map.serialize_entry("partition-specs", &self.specs)?;
        map.serialize_entry("last-partition-id", &self.last_partition_id)?;
        map.serialize_entry("default-sort-order-id", &self.default_sort_order.id)?;
        map.serialize_entry("sort-orders", &self.sort_orders)?;
        map.serialize_entry("properties", &self.properties)?;
        // Older readers need -1 for an empty table; version 3 forbids it.
        let none = (self.format_version < FormatVersion::V3).then_some(-1);
        map.serialize_entry(
            "current-snapshot-id",
            &self.current_snapshot().map(|snapshot| snapshot.id).or(none),
        )?;
        if self.format_version >= FormatVersion::V3 {
            map.serialize_entry("next-row-id", &self.next_row_id)?;
        }
        if !self.encryption_keys.is_empty() {
            map.serialize_entry("encryption-keys", &self.encryption_keys)?;
        }
        map.serialize_entry("refs", &self.refs)?;
        map.serialize_entry("snapshots", snapshots)?;
        map.serialize_entry("statistics", &self.statistics)?;
        map.serialize_entry("partition-statistics", &self.partition_statistics)?;
        map.serialize_entry("snapshot-log", &self.snapshot_log)?;
        map.serialize_entry("metadata-log", &self.metadata_log)?;
        map.end()
    }
}
