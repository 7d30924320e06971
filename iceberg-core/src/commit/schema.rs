//! Schema evolution. No change here rewrites a file: columns keep their ids, and ids are never reused.

use std::sync::Arc;

use super::apply::{equal_schema, next_id};
use super::{Draft, TableUpdate, partitioning, properties, sorting};
use crate::spec::{
    Datum, Field, FieldId, FormatVersion, MappedField, NameMapping, Properties, Schema,
    TableMetadata, Transform, Type,
};
use crate::{Error, Result};

/// Properties whose keys end in a column's name.
const COLUMN_PROPERTIES: &[&str] = &[
    "write.metadata.metrics.column.",
    "write.parquet.bloom-filter-enabled.column.",
    "write.parquet.bloom-filter-fpp.column.",
    "write.parquet.bloom-filter-ndv.column.",
    "write.parquet.stats-enabled.column.",
];

/// A field's place among its siblings.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Position {
    /// Before all others.
    First,
    /// After the sibling with this name.
    After(String),
}

/// One step of schema evolution.
///
/// A path holds the names from a top-level column down, with `element`, `key` and `value` inside lists
/// and maps. Names match as in [`Schema::find`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[allow(clippy::large_enum_variant)] // A handful exist at a time, and a box would burden every caller.
pub enum SchemaChange {
    /// Adds a field. A required one needs an initial default.
    Add {
        /// The struct to add it to; empty for the table itself.
        parent: Vec<String>,
        /// The field, which gets new ids.
        field: Field,
        /// Where it goes, if not last.
        position: Option<Position>,
    },
    /// Drops a field.
    Drop {
        /// The field.
        path: Vec<String>,
    },
    /// Renames a field.
    Rename {
        /// The field.
        path: Vec<String>,
        /// Its new name.
        name: String,
    },
    /// Promotes a field to a wider type.
    Widen {
        /// The field.
        path: Vec<String>,
        /// Its new type.
        to: Type,
    },
    /// Lets a field hold nulls.
    MakeOptional {
        /// The field.
        path: Vec<String>,
    },
    /// Sets or removes a field's comment.
    SetDoc {
        /// The field.
        path: Vec<String>,
        /// The comment.
        doc: Option<String>,
    },
    /// Sets or removes the value of new rows that leave a field out. Old rows are unaffected.
    SetDefault {
        /// The field.
        path: Vec<String>,
        /// The value.
        default: Option<Datum>,
    },
    /// Moves a field among its siblings.
    Move {
        /// The field.
        path: Vec<String>,
        /// Where it goes.
        position: Position,
    },
    /// Replaces the set of fields that identify a row.
    SetIdentifierFields {
        /// The fields.
        paths: Vec<Vec<String>>,
    },
}

impl Draft {
    pub(crate) fn alter_schema(&mut self, changes: &[SchemaChange]) -> Result<()> {
        let before = Arc::clone(self.metadata.schema());
        let mut last_id = self.metadata.last_column_id;
        let mut schema = Schema::clone(&before);
        for change in changes {
            schema = changed(&self.metadata, &schema, change, &mut last_id)?;
        }
        self.set_schema(schema)?;

        partitioning::check_sources(&self.metadata)?;
        sorting::check_sources(&self.metadata)?;
        self.metadata
            .specs
            .iter()
            .try_for_each(|spec| partitioning::check_names(&self.metadata, spec))?;
        self.follow_columns_in_properties(&before)?;
        self.extend_name_mapping()
    }

    pub(super) fn set_schema(&mut self, schema: Schema) -> Result<()> {
        check_storable(&schema, &self.metadata)?;
        let schema_id = match equal_schema(&self.metadata, &schema) {
            Some(id) if id == self.metadata.schema().id() => return Ok(()),
            Some(id) => id,
            None => {
                let last_column_id =
                    Some(self.metadata.last_column_id.max(schema.highest_field_id()));
                let id = next_id(self.metadata.schemas.iter().map(|schema| schema.id()));
                self.push(TableUpdate::AddSchema {
                    schema: Arc::new(schema.with_id(id)),
                    last_column_id,
                })?;
                TableUpdate::LAST_ADDED
            }
        };
        self.push(TableUpdate::SetCurrentSchema { schema_id })
    }

    /// Moves per-column settings along with a renamed column, and drops them with a dropped one.
    fn follow_columns_in_properties(&mut self, before: &Schema) -> Result<()> {
        let (mut removed, mut added) = (Vec::new(), Properties::new());
        for (key, value) in &self.metadata.properties {
            let Some((prefix, name)) = COLUMN_PROPERTIES
                .iter()
                .find_map(|prefix| Some((prefix, key.strip_prefix(prefix)?)))
            else {
                continue;
            };
            let Some(field) = before
                .all_fields()
                .find(|field| before.full_name(field.id).as_deref() == Some(name))
            else {
                continue;
            };
            let now = self.metadata.schema().full_name(field.id);
            if now.as_deref() != Some(name) {
                removed.push(key.clone());
                added.extend(now.map(|name| (format!("{prefix}{name}"), value.clone())));
            }
        }
        self.remove_properties(&removed)?;
        self.set_properties(&added)
    }

    /// Teaches the name mapping, if the table has one, the names of new and renamed columns.
    pub(super) fn extend_name_mapping(&mut self) -> Result<()> {
        let Some(known) = self.metadata.name_mapping()? else {
            return Ok(());
        };
        let mut mapping = known.clone();
        extend_mapping(&mut mapping, self.metadata.schema().fields().iter().collect());
        if mapping == known {
            return Ok(());
        }
        let json =
            serde_json::to_string(&mapping).map_err(|cause| Error::Internal(cause.to_string()))?;
        self.set_properties(&[(NameMapping::PROPERTY.to_owned(), json)].into())
    }
}

/// A name that is mapped already stays with its field, or imported files would feed a dropped column's values to a new one.
fn extend_mapping(mapping: &mut NameMapping, fields: Vec<&Field>) {
    for field in fields {
        let is_free = mapping.find(&field.name).is_none();
        if is_free && !mapping.0.iter().any(|mapped| mapped.field_id == Some(field.id)) {
            mapping.0.push(MappedField {
                field_id: Some(field.id),
                names: Vec::new(),
                fields: None,
            });
        }
        if let Some(mapped) = mapping.0.iter_mut().find(|mapped| mapped.field_id == Some(field.id))
        {
            mapped.names.extend(is_free.then(|| field.name.clone()));
            if field.ty.is_nested() {
                extend_mapping(mapped.fields.get_or_insert_default(), field.ty.children());
            }
        }
    }
}

fn changed(
    table: &TableMetadata,
    schema: &Schema,
    change: &SchemaChange,
    last_id: &mut FieldId,
) -> Result<Schema> {
    // With the columns under a root, the top level is a struct like any other.
    let mut root = Field::required(0, "", Type::Struct(schema.fields().to_vec()));
    let mut identifiers = schema.identifier_field_ids().to_vec();
    match change {
        SchemaChange::Add { parent, field, position } => {
            let mut field = field.clone();
            if field.required && field.initial_default.is_none() {
                return Err(Error::Invalid(format!(
                    "cannot add NOT NULL column {} without a default, because existing rows have no value for it",
                    field.name
                )));
            }
            if field.write_default.is_none() {
                field.write_default.clone_from(&field.initial_default);
            }
            Schema::assign_ids(vec![&mut field], last_id);
            let siblings = members(&mut root, &parent_trail(schema, parent)?)?;
            refuse_duplicate(siblings, &field.name, field.id)?;
            insert(siblings, field, position.as_ref())?;
        }
        SchemaChange::Drop { path } => {
            let trail = trail(schema, path)?;
            let (siblings, index) = place_in_struct(&mut root, &trail, "drop")?;
            let dropped = siblings.remove(index);
            if siblings.is_empty() {
                return Err(Error::Invalid(format!(
                    "cannot drop {}: it is the only column left there",
                    path.join(".")
                )));
            }
            if dropped.descendants().iter().any(|field| identifiers.contains(&field.id)) {
                return Err(Error::Invalid(format!(
                    "cannot drop {}: drop it from the identifier fields first",
                    path.join(".")
                )));
            }
        }
        SchemaChange::Rename { path, name } => {
            let (siblings, index) = place_in_struct(&mut root, &trail(schema, path)?, "rename")?;
            refuse_duplicate(siblings, name, siblings[index].id)?;
            siblings[index].name.clone_from(name);
        }
        SchemaChange::Move { path, position } => {
            let (siblings, index) = place_in_struct(&mut root, &trail(schema, path)?, "move")?;
            let field = siblings.remove(index);
            if matches!(position, Position::After(name) if *name == field.name) {
                return Err(Error::Invalid(format!("cannot move {} after itself", path.join("."))));
            }
            insert(siblings, field, Some(position))?;
        }
        SchemaChange::Widen { path, to } => {
            widen(table, descend(&mut root, &trail(schema, path)?)?, to, &path.join("."), last_id)?
        }
        SchemaChange::MakeOptional { path } => {
            descend(&mut root, &trail(schema, path)?)?.required = false
        }
        SchemaChange::SetDoc { path, doc } => {
            let (siblings, index) =
                place_in_struct(&mut root, &trail(schema, path)?, "comment on")?;
            siblings[index].doc.clone_from(doc);
        }
        SchemaChange::SetDefault { path, default } => {
            let (siblings, index) =
                place_in_struct(&mut root, &trail(schema, path)?, "set a default for")?;
            let field = &mut siblings[index];
            field.write_default =
                default.as_ref().map(|value| value.to_json(&field.ty)).transpose()?;
        }
        SchemaChange::SetIdentifierFields { paths } => {
            identifiers =
                paths.iter().map(|path| Ok(find(schema, path)?.id)).collect::<Result<_>>()?;
            identifiers.sort_unstable();
            identifiers.dedup();
        }
    }
    Schema::new(std::mem::take(members(&mut root, &[])?))?.with_identifier_field_ids(identifiers)
}

fn find<'a>(schema: &'a Schema, path: &[String]) -> Result<&'a Field> {
    schema.find(path).ok_or_else(|| Error::NotFound { kind: "column", name: path.join(".") })
}

/// The fields from a top-level column down to the one at `path`, which must not be part of a map's key.
fn trail<'a>(schema: &'a Schema, path: &[String]) -> Result<Vec<&'a Field>> {
    let trail = schema.path(find(schema, path)?.id).unwrap_or_default();
    if trail
        .windows(2)
        .any(|pair| matches!(&pair[0].ty, Type::Map { key, .. } if key.id == pair[1].id))
    {
        return Err(Error::Invalid(format!(
            "cannot change {}: a map's keys must stay as they are",
            path.join(".")
        )));
    }
    Ok(trail)
}

/// Like [`trail`], but a list or map stands for its elements or values.
fn parent_trail<'a>(schema: &'a Schema, path: &[String]) -> Result<Vec<&'a Field>> {
    let mut trail = if path.is_empty() { Vec::new() } else { trail(schema, path)? };
    if let Some(Type::List(inner) | Type::Map { value: inner, .. }) =
        trail.last().map(|field| field.ty())
    {
        trail.push(inner);
    }
    Ok(trail)
}

fn descend<'a>(root: &'a mut Field, trail: &[&Field]) -> Result<&'a mut Field> {
    trail.iter().try_fold(root, |field, step| {
        let child = field.ty.children_mut().into_iter().find(|child| child.id == step.id);
        child.ok_or_else(|| Error::NotFound { kind: "column", name: step.name.clone() })
    })
}

fn members<'a>(root: &'a mut Field, trail: &[&Field]) -> Result<&'a mut Vec<Field>> {
    let field = descend(root, trail)?;
    match &mut field.ty {
        Type::Struct(members) => Ok(members),
        other => {
            Err(Error::Invalid(format!("{} has type {other}, which is not a struct", field.name)))
        }
    }
}

fn place_in_struct<'a>(
    root: &'a mut Field,
    trail: &[&Field],
    verb: &str,
) -> Result<(&'a mut Vec<Field>, usize)> {
    let place = trail.split_last().and_then(|(field, above)| {
        let siblings = members(root, above).ok()?;
        let index = siblings.iter().position(|sibling| sibling.id == field.id)?;
        Some((siblings, index))
    });
    place.ok_or_else(|| {
        let name = trail.iter().map(|field| field.name()).collect::<Vec<_>>().join(".");
        Error::Invalid(format!("cannot {verb} {name}: it is part of its list's or map's type"))
    })
}

/// Spark cannot query a table whose names differ only in case.
fn refuse_duplicate(siblings: &[Field], name: &str, id: FieldId) -> Result<()> {
    match siblings
        .iter()
        .find(|sibling| sibling.id != id && sibling.name.to_lowercase() == name.to_lowercase())
    {
        Some(twin) => Err(Error::AlreadyExists { kind: "column", name: twin.name.clone() }),
        None => Ok(()),
    }
}

fn insert(siblings: &mut Vec<Field>, field: Field, position: Option<&Position>) -> Result<()> {
    let index = match position {
        None => siblings.len(),
        Some(Position::First) => 0,
        Some(Position::After(name)) => {
            let exact = siblings.iter().position(|sibling| sibling.name == *name);
            let found = exact.or_else(|| {
                siblings
                    .iter()
                    .position(|sibling| sibling.name.to_lowercase() == name.to_lowercase())
            });
            found.ok_or_else(|| Error::NotFound { kind: "column", name: name.clone() })? + 1
        }
    };
    siblings.insert(index, field);
    Ok(())
}

fn widen(
    table: &TableMetadata,
    field: &mut Field,
    to: &Type,
    name: &str,
    last_id: &mut FieldId,
) -> Result<()> {
    let refusal = |reason: &str| {
        Err(Error::Invalid(format!(
            "cannot change column {name} from {} to {to}: {reason}",
            field.ty
        )))
    };
    let mut units = 1;
    match (&field.ty, to) {
        (from, _) if from == to => return Ok(()),
        (from, _) if is_wider(from, to) || *from == Type::Unknown => {}
        (Type::Date, Type::Timestamp | Type::TimestampNs) => {
            if table.format_version < FormatVersion::V3 {
                return refusal("that needs format version 3");
            }
            let mut fields = table
                .specs
                .iter()
                .flat_map(|spec| &spec.fields)
                .filter(|partition| partition.source_id == field.id);
            let is_stable = |transform: &Transform| {
                matches!(
                    transform,
                    Transform::Year | Transform::Month | Transform::Day | Transform::Void
                )
            };
            if let Some(partition) = fields.find(|partition| !is_stable(&partition.transform)) {
                return refusal(&format!(
                    "the values of partition field {} would change",
                    partition.name
                ));
            }
            units = to.units_per_day().unwrap_or(1);
        }
        _ => {
            return refusal(
                "only int to long, float to double, more decimal digits and date to timestamp keep old files readable",
            );
        }
    }

    for default in [&mut field.initial_default, &mut field.write_default].into_iter().flatten() {
        let value = match Datum::from_json(default, &field.ty)? {
            Datum::Int(value) => i64::from(value).checked_mul(units).map(Datum::Long),
            other => Some(other),
        };
        *default = value
            .ok_or_else(|| {
                Error::Invalid(format!("the default of {name} is out of range for {to}"))
            })?
            .to_json(to)?;
    }
    field.ty = to.clone();
    Schema::assign_ids(field.ty.children_mut(), last_id);
    Ok(())
}

/// Whether `to` is a promotion of `from` that changes no value.
pub(crate) fn is_wider(from: &Type, to: &Type) -> bool {
    match (from, to) {
        (Type::Decimal { precision, scale }, Type::Decimal { precision: wider, scale: same }) => {
            wider > precision && same == scale
        }
        _ => matches!((from, to), (Type::Int, Type::Long) | (Type::Float, Type::Double)),
    }
}

/// Checks that the table's format version, and other engines, can hold the schema.
fn check_storable(schema: &Schema, table: &TableMetadata) -> Result<()> {
    if schema.fields().is_empty() {
        return Err(Error::invalid("a table needs at least one column"));
    }
    // What another writer left in the table is not this change's fault.
    for field in schema.all_fields().filter(|field| table.schema().field(field.id) != Some(field)) {
        properties::require_text("a column's name", &field.name)?;
        let has_default = field.initial_default.is_some() || field.write_default.is_some();
        let needs_v3 = "needs format version 3; set the table property 'format-version' = '3'";
        let fault = match &field.ty {
            ty if !ty.is_nested() && ty.min_format_version() > table.format_version => {
                format!("type {ty} {needs_v3}")
            }
            _ if has_default && table.format_version < FormatVersion::V3 => {
                format!("a default value {needs_v3}")
            }
            Type::Unknown if field.required => "type unknown cannot be NOT NULL".into(),
            Type::Struct(members) if members.is_empty() => {
                "a struct needs at least one field".into()
            }
            _ => continue,
        };
        return Err(Error::Invalid(format!(
            "column {}: {fault}",
            schema.full_name(field.id).unwrap_or_default()
        )));
    }
    Ok(())
}

/// The id of the column at `path`, if a table can be partitioned or sorted by that transform of it.
pub(super) fn transform_source(
    schema: &Schema,
    path: &[String],
    transform: &Transform,
) -> Result<FieldId> {
    let (field, name) = (find(schema, path)?, path.join("."));
    if !schema.is_outside_collections(field.id) {
        return Err(Error::Invalid(format!(
            "cannot partition or sort by {name}: it is inside a list or map"
        )));
    }
    match transform {
        Transform::Bucket(0) | Transform::Truncate(0) => {
            Err(Error::Invalid(format!("{transform} of {name} needs a number above 0")))
        }
        _ if transform.accepts(&field.ty) => Ok(field.id),
        _ => Err(Error::Invalid(format!(
            "the transform {transform} cannot be applied to {name}, of type {}",
            field.ty
        ))),
    }
}

/// The name that a column has, or had when it was dropped.
pub(super) fn last_name(table: &TableMetadata, id: FieldId) -> String {
    table
        .schema_with_field(id)
        .and_then(|schema| schema.full_name(id))
        .unwrap_or_else(|| id.to_string())
}
