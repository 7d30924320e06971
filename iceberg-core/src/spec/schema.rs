//! A table's columns, indexed by field id.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Field, FieldId, Type};
use crate::{Error, Result};

/// Keeps recursion shallow, and a schema within the nesting that JSON parsers and Arrow streams accept.
pub(super) const MAX_NESTING: usize = 32;
/// In memory even a null takes this much, and a batch of them must stay under 2 GiB.
const MAX_FIXED_BYTES: u32 = 32 << 10;

/// A table's columns at one point in its history.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Wire", into = "Wire")]
pub struct Schema {
    id: i32,
    fields: Vec<Field>,
    identifier_field_ids: Vec<FieldId>,
    /// The child to take at each level, to reach a field.
    positions: HashMap<FieldId, Vec<usize>>,
}

impl Schema {
    /// A schema with id 0. Field ids must be unique, and names unique among siblings.
    pub fn new(fields: Vec<Field>) -> Result<Self> {
        let mut positions = HashMap::new();
        index(fields.iter().collect(), 0, &mut Vec::new(), &mut positions)?;
        Ok(Self { id: 0, fields, identifier_field_ids: Vec::new(), positions })
    }

    /// Like [`Schema::new`], but numbers the fields from 1, whatever ids they came with.
    pub fn with_fresh_ids(mut fields: Vec<Field>) -> Result<Self> {
        Self::assign_ids(fields.iter_mut().collect(), &mut 0);
        Self::new(fields)
    }

    /// Numbers siblings before their children, as other engines and REST catalogs do.
    pub(crate) fn assign_ids(mut siblings: Vec<&mut Field>, last_id: &mut FieldId) {
        for field in &mut siblings {
            *last_id += 1;
            field.id = *last_id;
        }
        for field in siblings {
            Self::assign_ids(field.ty.children_mut(), last_id);
        }
    }

    pub(crate) fn with_id(mut self, id: i32) -> Self {
        self.id = id;
        self
    }

    /// Sets the fields that identify a row. They must be required, and neither floating nor in a collection.
    pub fn with_identifier_field_ids(mut self, ids: Vec<FieldId>) -> Result<Self> {
        for &id in &ids {
            let path = self.path(id).ok_or_else(|| {
                Error::Invalid(format!("identifier field {id} is not in the schema"))
            })?;
            let fit = self.is_outside_collections(id)
                && path.iter().all(|field| field.required)
                && path
                    .last()
                    .is_some_and(|field| field.ty.is_comparable() && !field.ty.is_floating());
            if !fit {
                return Err(Error::Invalid(format!(
                    "{} cannot be an identifier field: it must be NOT NULL, primitive, not floating-point, \
                     and not inside a list, a map or an optional struct",
                    path.iter().map(|field| &field.name).format(".")
                )));
            }
        }
        self.identifier_field_ids = ids;
        Ok(self)
    }

    /// The id that snapshots refer to this schema by.
    pub fn id(&self) -> i32 {
        self.id
    }

    /// The top-level columns.
    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// The fields that identify a row.
    pub fn identifier_field_ids(&self) -> &[FieldId] {
        &self.identifier_field_ids
    }

    /// The field with this id, at any depth.
    pub fn field(&self, id: FieldId) -> Option<&Field> {
        let (first, rest) = self.positions.get(&id)?.split_first()?;
        rest.iter().try_fold(self.fields.get(*first)?, |field, &position| {
            field.ty.children().get(position).copied()
        })
    }

    /// The fields from a top-level column down to the one with this id.
    pub fn path(&self, id: FieldId) -> Option<Vec<&Field>> {
        let (first, rest) = self.positions.get(&id)?.split_first()?;
        let mut path = vec![self.fields.get(*first)?];
        for &position in rest {
            let parent: &Field = path.last()?;
            path.push(parent.ty.children().get(position)?);
        }
        Some(path)
    }

    /// The names along [`Schema::path`], joined by dots.
    pub fn full_name(&self, id: FieldId) -> Option<String> {
        Some(self.path(id)?.iter().map(|field| &field.name).join("."))
    }

    /// Whether only structs lie above the field, so that a row has one value of it.
    pub(crate) fn is_outside_collections(&self, id: FieldId) -> bool {
        self.path(id).is_some_and(|path| {
            path.iter().rev().skip(1).all(|field| matches!(field.ty, Type::Struct(_)))
        })
    }

    /// Follows names down from the top. Each matches exactly, or else uniquely when case is ignored.
    pub fn find(&self, names: &[impl AsRef<str>]) -> Option<&Field> {
        let mut siblings: Vec<&Field> = self.fields.iter().collect();
        let mut found = None;
        for name in names.iter().map(AsRef::as_ref) {
            let field =
                siblings.iter().copied().find(|field| field.name == name).or_else(|| {
                    let name = name.to_lowercase();
                    siblings
                        .iter()
                        .copied()
                        .filter(|field| field.name.to_lowercase() == name)
                        .exactly_one()
                        .ok()
                })?;
            siblings = field.ty.children();
            found = Some(field);
        }
        found
    }

    /// Every field at every depth, parents first.
    pub fn all_fields(&self) -> impl Iterator<Item = &Field> {
        self.fields.iter().flat_map(Field::descendants)
    }

    /// The same schema without these fields of structs.
    #[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
    #[cfg_attr(not(feature = "internal"), expect(dead_code))]
    pub(crate) fn without_nested(&self, ids: &[FieldId]) -> Result<Self> {
        fn remove(field: &mut Field, ids: &[FieldId]) {
            if let Type::Struct(fields) = &mut field.ty {
                fields.retain(|field| !ids.contains(&field.id));
                fields.iter_mut().for_each(|field| remove(field, ids));
            }
        }
        let mut fields = self.fields().to_vec();
        fields.iter_mut().for_each(|field| remove(field, ids));
        Ok(Self::new(fields)?.with_id(self.id()))
    }

    /// The highest id of any field, or 0.
    pub fn highest_field_id(&self) -> FieldId {
        self.positions.keys().copied().max().unwrap_or(0)
    }
}

fn index(
    siblings: Vec<&Field>,
    depth: usize,
    above: &mut Vec<usize>,
    positions: &mut HashMap<FieldId, Vec<usize>>,
) -> Result<()> {
    let mut names = HashSet::new();
    for (position, field) in siblings.into_iter().enumerate() {
        if depth > MAX_NESTING {
            return Err(Error::Invalid(format!(
                "field {} is nested more than {MAX_NESTING} levels deep, where a map counts as two",
                field.name
            )));
        }
        if matches!(field.ty, Type::Fixed(length) if !(1..=MAX_FIXED_BYTES).contains(&length)) {
            return Err(Error::Invalid(format!(
                "field {} has type {}, but a fixed type has 1 to {MAX_FIXED_BYTES} bytes",
                field.name, field.ty
            )));
        }
        if !names.insert(&field.name) {
            return Err(Error::Invalid(format!("more than one column is named {}", field.name)));
        }
        above.push(position);
        if positions.insert(field.id, above.clone()).is_some() {
            return Err(Error::Invalid(format!("more than one field has id {}", field.id)));
        }
        let levels = 1 + usize::from(matches!(field.ty, Type::Map { .. }));
        index(field.ty.children(), depth + levels, above, positions)?;
        above.pop();
    }
    Ok(())
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", tag = "type", rename = "struct")]
struct Wire {
    #[serde(default)]
    schema_id: i32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    identifier_field_ids: Option<Vec<FieldId>>,
    fields: Vec<Field>,
}

impl TryFrom<Wire> for Schema {
    type Error = Error;

    fn try_from(wire: Wire) -> Result<Self> {
        // Another writer's unfit identifier fields do not stop the table from being read.
        let identifier_field_ids = wire.identifier_field_ids.unwrap_or_default();
        Ok(Self { id: wire.schema_id, identifier_field_ids, ..Self::new(wire.fields)? })
    }
}

impl From<Schema> for Wire {
    fn from(schema: Schema) -> Self {
        let identifier_field_ids = Some(schema.identifier_field_ids).filter(|ids| !ids.is_empty());
        Self { schema_id: schema.id, identifier_field_ids, fields: schema.fields }
    }
}
