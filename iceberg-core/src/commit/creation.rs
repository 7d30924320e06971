//! The definition of a new table, or of what replaces one.

use std::collections::BTreeMap;
use std::sync::Arc;

use uuid::Uuid;

use super::schema::is_wider;
use super::{Draft, PartitionTerm, SortTerm, TableUpdate, keys, properties};
use crate::Result;
use crate::clock::now_ms;
use crate::spec::{
    Field, FieldId, FormatVersion, MAIN_BRANCH, NameMapping, PartitionSpec, Properties, Schema,
    Snapshots, TableMetadata,
};
use crate::storage::absolute;

/// What `CREATE TABLE` says about a table.
#[derive(Clone, Debug)]
pub struct TableCreation {
    schema: Schema,
    partitioning: Vec<PartitionTerm>,
    sort_order: Vec<SortTerm>,
    location: Option<String>,
    properties: Properties,
    /// Whether the transaction that creates the table has first taken its name, or its folder, from another.
    pub(crate) reuses_name: bool,
}

impl TableCreation {
    /// An unpartitioned, unsorted table in format version 2. The table assigns new field ids.
    pub fn new(schema: Schema) -> Self {
        Self {
            schema,
            partitioning: Vec::new(),
            sort_order: Vec::new(),
            location: None,
            properties: Properties::new(),
            reuses_name: false,
        }
    }

    /// Adds a partition field.
    pub fn with_partition_field(mut self, term: PartitionTerm) -> Self {
        self.partitioning.push(term);
        self
    }

    /// Sets the order of rows within data files.
    pub fn with_sort_order(mut self, terms: Vec<SortTerm>) -> Self {
        self.sort_order = terms;
        self
    }

    /// Sets the table's folder, in place of the catalog's choice.
    pub fn with_location(mut self, location: impl Into<String>) -> Self {
        self.location = Some(location.into());
        self
    }

    /// Adds table properties. `format-version` among them chooses the format version.
    pub fn with_properties(mut self, properties: Properties) -> Self {
        self.properties.extend(properties);
        self
    }

    /// The folder that was asked for, if any.
    pub fn location(&self) -> Option<&str> {
        self.location.as_deref()
    }

    pub(crate) fn format_version(&self) -> Result<Option<FormatVersion>> {
        properties::format_version(&self.properties)
    }

    /// The table's first metadata.
    pub fn into_metadata(self, default_location: &str) -> Result<TableMetadata> {
        let mut draft = Draft::new(blank(self.format_version()?.unwrap_or(FormatVersion::V2))?);
        draft.push(TableUpdate::AssignUuid { uuid: Uuid::new_v4() })?;
        draft.push(TableUpdate::SetLocation { location: default_location.to_owned() })?;
        draft.define(&self)?;
        Ok(draft.into_metadata())
    }
}

/// The properties that a catalog gives its new tables: `table-default.KEY` and `table-override.KEY`.
#[derive(Clone, Debug, Default)]
pub(crate) struct TableDefaults {
    defaults: Properties,
    overrides: Properties,
}

impl TableDefaults {
    pub(crate) fn of(catalog: &Properties) -> Self {
        let under = |prefix| {
            catalog
                .iter()
                .filter_map(|(key, value)| {
                    Some((key.strip_prefix(prefix)?.to_owned(), value.clone()))
                })
                .collect()
        };
        Self { defaults: under("table-default."), overrides: under("table-override.") }
    }

    pub(crate) fn apply(&self, creation: TableCreation) -> TableCreation {
        let layers = [self.defaults.clone(), creation.properties, self.overrides.clone()];
        TableCreation { properties: layers.into_iter().flatten().collect(), ..creation }
    }
}

impl Draft {
    /// Empties the table and gives it a new definition. Its identity, history and other properties stay.
    pub(crate) fn define(&mut self, creation: &TableCreation) -> Result<()> {
        if self.metadata.refs.contains_key(MAIN_BRANCH) {
            self.push(TableUpdate::RemoveSnapshotRef { ref_name: MAIN_BRANCH.into() })?;
        }
        if let Some(location) = &creation.location {
            self.set_location(location)?;
        }
        self.set_properties(&creation.properties)?;
        self.set_schema(renumbered(&creation.schema, &self.metadata)?)?;
        if self.metadata.properties.contains_key(NameMapping::PROPERTY)
            && !creation.properties.contains_key(NameMapping::PROPERTY)
        {
            self.extend_name_mapping()?;
        }
        self.replace_partitioning(&creation.partitioning)?;
        self.set_sort_order(&creation.sort_order)
    }

    pub(crate) fn set_location(&mut self, location: &str) -> Result<()> {
        properties::require_text(keys::LOCATION, location.trim_end_matches('/'))?;
        self.push(TableUpdate::SetLocation { location: absolute(location) })
    }
}

/// Metadata with nothing in it yet.
pub(super) fn blank(format_version: FormatVersion) -> Result<TableMetadata> {
    Ok(TableMetadata {
        format_version,
        uuid: Uuid::nil(),
        location: String::new(),
        last_sequence_number: 0,
        last_updated_ms: now_ms(),
        last_column_id: 0,
        schemas: Vec::new(),
        current_schema: Arc::new(Schema::new(Vec::new())?),
        specs: Vec::new(),
        default_spec: Arc::default(),
        last_partition_id: PartitionSpec::FIRST_FIELD_ID - 1,
        sort_orders: Vec::new(),
        default_sort_order: Arc::default(),
        properties: Properties::new(),
        snapshots: Snapshots::default(),
        refs: BTreeMap::new(),
        snapshot_log: Vec::new(),
        metadata_log: Vec::new(),
        statistics: Vec::new(),
        partition_statistics: Vec::new(),
        next_row_id: 0,
        encryption_keys: Vec::new(),
    })
}

/// `schema` with ids that fit `table`. A column keeps its present id only if it keeps its name, and its type or a wider one,
/// because branches and old partition specs go on reading that id.
fn renumbered(schema: &Schema, table: &TableMetadata) -> Result<Schema> {
    let mut fields = schema.fields().to_vec();
    let mut fresh = Vec::new();
    for field in &mut fields {
        match table.schema().fields().iter().find(|old| is_same_column(old, field)) {
            Some(old) => copy_ids(old, field),
            None => fresh.push(field),
        }
    }
    Schema::assign_ids(fresh, &mut table.last_column_id.clone());

    let new_ids: BTreeMap<FieldId, FieldId> = schema
        .all_fields()
        .zip(fields.iter().flat_map(Field::descendants))
        .map(|(old, new)| (old.id, new.id))
        .collect();
    let identifiers =
        schema.identifier_field_ids().iter().filter_map(|id| new_ids.get(id).copied()).collect();
    Schema::new(fields)?.with_identifier_field_ids(identifiers)
}

fn is_same_column(old: &Field, new: &Field) -> bool {
    let (old_children, new_children) = (old.ty.children(), new.ty.children());
    old.name == new.name
        && old.initial_default == new.initial_default
        && (old.ty.to_string() == new.ty.to_string() || is_wider(&old.ty, &new.ty))
        && old_children.len() == new_children.len()
        && old_children.into_iter().zip(new_children).all(|(old, new)| is_same_column(old, new))
}

fn copy_ids(old: &Field, new: &mut Field) {
    new.id = old.id;
    old.ty
        .children()
        .into_iter()
        .zip(new.ty.children_mut())
        .for_each(|(old, new)| copy_ids(old, new));
}
