//! Decides which stored field holds which wanted field.

use foldhash::{HashMap, HashSet};

use crate::spec::{Field, FieldId, NameMapping, Type};
use crate::{Error, Result};

/// A field as a file describes it.
#[derive(Clone, Copy)]
pub(super) struct Stored<'a> {
    pub(super) name: &'a str,
    pub(super) id: Option<FieldId>,
}

/// A wanted field, with the name mapping of what is inside it.
#[derive(Clone, Copy)]
pub(super) struct Target<'a> {
    pub(super) field: &'a Field,
    mapping: Option<&'a NameMapping>,
}

/// The wanted fields of one struct, or of the whole row.
#[derive(Clone, Copy)]
pub(super) struct Members<'a> {
    fields: &'a [Field],
    mapping: Option<&'a NameMapping>,
}

impl<'a> Target<'a> {
    fn new(field: &'a Field, siblings: Option<&'a NameMapping>) -> Self {
        let siblings = siblings.filter(|_| field.ty.is_nested());
        let mapped = siblings.and_then(|siblings| {
            siblings.0.iter().find(|mapped| mapped.field_id == Some(field.id))
        });
        Self { field, mapping: mapped.and_then(|mapped| mapped.fields.as_ref()) }
    }

    pub(super) fn members(self) -> Option<Members<'a>> {
        match &self.field.ty {
            Type::Struct(fields) => Some(Members { fields, mapping: self.mapping }),
            _ => None,
        }
    }

    pub(super) fn element(self) -> Option<Self> {
        match &self.field.ty {
            Type::List(element) => Some(Self::new(element, self.mapping)),
            _ => None,
        }
    }

    pub(super) fn key_and_value(self) -> Option<[Self; 2]> {
        match &self.field.ty {
            Type::Map { key, value } => {
                Some([Self::new(key, self.mapping), Self::new(value, self.mapping)])
            }
            _ => None,
        }
    }
}

impl<'a> Members<'a> {
    /// The top level of a file. One that cannot be matched at all is refused, not read as nulls.
    pub(super) fn of_row(
        fields: &'a [Field],
        mapping: Option<&'a NameMapping>,
        stored: &[Stored<'_>],
    ) -> Result<Self> {
        if mapping.is_none() && !stored.is_empty() && stored.iter().all(|field| field.id.is_none())
        {
            let property = NameMapping::PROPERTY;
            return Err(Error::Invalid(format!(
                "it has no field ids, and the table has no {property} property"
            )));
        }
        Ok(Self { fields, mapping })
    }

    /// What each stored field holds. A wanted field is given out once, and an id outranks a name.
    pub(super) fn targets(self, stored: &[Stored<'_>]) -> Vec<Option<Target<'a>>> {
        // The spec has whatever is stored for a column of unknown type ignored.
        let known = self.fields.iter().filter(|field| field.ty != Type::Unknown);
        let mut unclaimed: HashMap<FieldId, &Field> =
            known.map(|field| (field.id, field)).collect();
        let mut claim = |id: FieldId| Some(Target::new(unclaimed.remove(&id)?, self.mapping));
        let mut targets: Vec<_> =
            stored.iter().map(|field| field.id.and_then(&mut claim)).collect();
        for (target, field) in
            targets.iter_mut().zip(stored).filter(|(_, field)| field.id.is_none())
        {
            *target = self
                .mapping
                .and_then(|mapping| mapping.find(field.name)?.field_id)
                .and_then(&mut claim);
        }
        targets
    }

    /// Names under which each stored field matches its target, and nothing else.
    pub(super) fn names(
        self,
        stored: &[Stored<'_>],
        targets: &[Option<Target<'_>>],
    ) -> Vec<String> {
        let taken: HashSet<&str> = self.fields.iter().map(Field::name).collect();
        let names =
            stored.iter().zip(targets).enumerate().map(|(index, (field, target))| match target {
                Some(target) => target.field.name.clone(),
                None if taken.contains(field.name) => format!("\0unwanted {index}"),
                None => field.name.to_owned(),
            });
        names.collect()
    }
}
