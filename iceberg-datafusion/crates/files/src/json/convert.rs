//! Converts JSON values to arrays of the types that were inferred or declared.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, ListArray, MapArray, StructArray, new_null_array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use icesql_common::zones::Zone;
use itertools::Itertools;

use super::parts::{elements, read_members, text};
use super::shape::kinds;
use crate::declared;
use crate::faults::excerpt;
use crate::values::{self, Kind, Misfit, Notation};

type Values<'a> = [Option<&'a str>];

const REMEDY: &str = "use read_json with sample_rows => 'all' or raw => true";

/// Where the types come from. An error is the reason why a value does not fit.
#[derive(Clone, Copy)]
pub(crate) enum Types {
    Inferred,
    /// Keys that are not declared are left out. Times that state no offset are in this zone.
    Declared(Zone),
}

impl Types {
    /// An array for each of the fields of these objects.
    pub(super) fn members(
        self,
        objects: &Values,
        owner: &Field,
        fields: &Fields,
    ) -> Result<Vec<ArrayRef>, String> {
        let names = || fields.iter().map(|field| field.name()).zip(0..);
        let exact: HashMap<_, usize> = names().map(|(name, at)| (name.as_str(), at)).collect();
        let folded: HashMap<_, usize> = match self {
            Self::Inferred => HashMap::new(),
            Self::Declared(_) => names().map(|(name, at)| (name.to_lowercase(), at)).collect(),
        };
        let mut columns = vec![vec![None; objects.len()]; fields.len()];
        let mut members = Vec::new();
        for (row, object) in objects.iter().enumerate() {
            let Some(object) = *object else { continue };
            members =
                read_members(object, members).map_err(|_| self.misfit(Some(object), owner))?;
            for (at, (key, value)) in members.iter().enumerate() {
                let is_in_order = fields.get(at).is_some_and(|field| field.name() == key);
                let position = match (if is_in_order { Some(&at) } else { exact.get(&**key) }, self)
                {
                    (Some(&position), _) => position,
                    (None, Self::Inferred) => return Err(format!("field {key} is new; {REMEDY}")),
                    // A key that differs in case stands in for one that the object lacks.
                    (None, Self::Declared(_)) => match folded.get(&key.to_lowercase()) {
                        Some(&at) if members.iter().all(|(key, _)| key != fields[at].name()) => at,
                        _ => continue,
                    },
                };
                if std::mem::replace(&mut columns[position][row], present(value)).is_some() {
                    return Err(twice(key));
                }
            }
        }
        columns.iter().zip(fields).map(|(values, field)| self.convert(values, field)).collect()
    }

    pub(crate) fn convert(self, values: &Values, field: &Field) -> Result<ArrayRef, String> {
        match field.data_type() {
            DataType::Null => match values.iter().find(|value| value.is_some()) {
                Some(&value) => Err(self.misfit(value, field)),
                None => Ok(new_null_array(&DataType::Null, values.len())),
            },
            DataType::Struct(fields) => Ok(Arc::new(StructArray::new(
                fields.clone(),
                self.members(values, field, fields)?,
                nulls(values),
            ))),
            DataType::List(element) => self.lists(values, field, element),
            DataType::Map(entry, _) => self.maps(values, field, entry),
            _ => self.scalars(values, field),
        }
    }

    fn scalars(self, values: &Values, field: &Field) -> Result<ArrayRef, String> {
        let data_type = field.data_type();
        // To inference a string is never a number, and a number never a time.
        let (is_strict, is_time) =
            (matches!(self, Self::Inferred) && !data_type.is_string(), data_type.is_temporal());
        let is_wrong = |value: &str| is_strict && is_time != (kinds(value) == Kind::TIMES);
        if let Some(&wrong) = values.iter().find(|value| value.is_some_and(is_wrong)) {
            return Err(self.misfit(wrong, field));
        }
        let (mut texts, notation) = (Vec::with_capacity(values.len()), Notation::default());
        for value in values {
            let Ok(text) = value.map(text).transpose() else {
                return Err(format!(
                    "field {} holds half of a Unicode surrogate pair",
                    field.name()
                ));
            };
            texts.push(text);
        }
        let texts = texts.iter().map(Option::as_deref);
        let array = match self {
            Self::Inferred => values::convert(texts, data_type, &notation),
            Self::Declared(zone) => declared::convert(texts, data_type, &notation, zone),
        };
        array.map_err(|Misfit(row)| self.misfit(values.get(row).copied().flatten(), field))
    }

    fn lists(self, values: &Values, field: &Field, element: &FieldRef) -> Result<ArrayRef, String> {
        let (mut items, mut lengths) = (Vec::new(), Vec::new());
        for &value in values {
            let array = value.map(elements).transpose().map_err(|_| self.misfit(value, field))?;
            lengths.push(array.as_ref().map_or(0, ExactSizeIterator::len));
            items.extend(array.into_iter().flatten().map(present));
        }
        let elements = self.convert(&items, &element.as_ref().clone().with_name(field.name()))?;
        Ok(Arc::new(ListArray::new(
            element.clone(),
            OffsetBuffer::from_lengths(lengths),
            elements,
            nulls(values),
        )))
    }

    fn maps(self, values: &Values, field: &Field, entry: &FieldRef) -> Result<ArrayRef, String> {
        let (Self::Declared(zone), DataType::Struct(pair)) = (self, entry.data_type()) else {
            return Err(self.misfit(None, field));
        };
        let (mut keys, mut items, mut lengths) = (Vec::new(), Vec::new(), Vec::new());
        for &value in values {
            let object = value
                .map(|object| read_members(object, Vec::new()))
                .transpose()
                .map_err(|_| self.misfit(value, field))?;
            let members = object.unwrap_or_default();
            if let Some(key) = members.iter().map(|(key, _)| key).duplicates().next() {
                return Err(twice(key));
            }
            lengths.push(members.len());
            for (key, item) in members {
                keys.push(key);
                items.push(present(item));
            }
        }
        let (texts, key_type) = (keys.iter().map(|key| Some(&**key)), pair[0].data_type());
        let keys = declared::convert(texts, key_type, &Notation::default(), zone).map_err(
            |Misfit(at)| {
                let key = excerpt(keys.get(at).map_or("", |key| key));
                declared::misfit(
                    &format!("{key:?}"),
                    &format!("the key of field {}", field.name()),
                    key_type,
                )
            },
        )?;
        let items = self.convert(&items, &pair[1].as_ref().clone().with_name(field.name()))?;
        let entries = StructArray::new(pair.clone(), vec![keys, items], None);
        Ok(Arc::new(MapArray::new(
            entry.clone(),
            OffsetBuffer::from_lengths(lengths),
            entries,
            nulls(values),
            false,
        )))
    }

    fn misfit(self, value: Option<&str>, field: &Field) -> String {
        let (value, name) = (excerpt(value.unwrap_or_default()), field.name());
        match self {
            // Only a whole record has no name. It is an object, so what could not be read is a key.
            _ if name.is_empty() => {
                format!("a key in {value} holds half of a Unicode surrogate pair")
            }
            Self::Declared(_) => {
                declared::misfit(&value, &format!("field {name}"), field.data_type())
            }
            Self::Inferred => {
                let held = values::describe(field.data_type());
                format!("{value} does not fit field {name}, which held {held} so far; {REMEDY}")
            }
        }
    }
}

fn twice(key: &str) -> String {
    format!("field {key} appears twice; remove one, or use read_json(…, raw => true)")
}

fn present(value: &str) -> Option<&str> {
    (value != "null").then_some(value)
}

fn nulls(values: &Values) -> Option<NullBuffer> {
    Some(values.iter().map(Option::is_some).collect())
}
