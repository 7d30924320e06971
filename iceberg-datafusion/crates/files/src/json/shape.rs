//! Finds the type of JSON values.
//!
//! Arrow's own reader would round large numbers to doubles, and drop fields that its sample lacked.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;

use arrow::datatypes::{DataType, Field};
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::values::{Evidence, Kind, Notation};

/// Values nested deeper, and objects with more different keys, stay JSON text.
const MAX_DEPTH: usize = 32;
const MAX_KEYS: usize = 5000;

#[derive(Default)]
pub(super) enum Shape {
    #[default]
    Unseen,
    Scalar(Evidence),
    Array(Box<Shape>),
    Object {
        positions: HashMap<String, usize>,
        members: Vec<(String, Shape)>,
    },
    /// Values of several shapes, which are kept as text.
    Mixed,
}

impl Shape {
    pub(super) fn observe(&mut self, value: &RawValue, depth: usize) -> serde_json::Result<()> {
        let first = value.get().as_bytes()[0];
        if first == b'n' {
            return Ok(());
        }
        if matches!(self, Self::Unseen) && depth <= MAX_DEPTH {
            *self = match first {
                b'{' => Self::Object { positions: HashMap::new(), members: Vec::new() },
                b'[' => Self::Array(Box::default()),
                _ => Self::Scalar(Evidence::default()),
            };
        }
        match (&mut *self, first) {
            (Self::Object { positions, members }, b'{') if members.len() <= MAX_KEYS => {
                for (Text(key), value) in Members::deserialize(value)?.0 {
                    let position = positions.get(&*key).copied().unwrap_or_else(|| {
                        positions.insert(key.to_string(), members.len());
                        members.push((key.into_owned(), Self::Unseen));
                        members.len() - 1
                    });
                    members[position].1.observe(value, depth + 1)?;
                }
            }
            (Self::Array(element), b'[') => {
                Vec::<&RawValue>::deserialize(value)?
                    .into_iter()
                    .try_for_each(|value| element.observe(value, depth + 1))?;
            }
            (Self::Scalar(seen), _) if !matches!(first, b'{' | b'[') => {
                seen.observe(&text(value)?, kinds(value), &Notation::default());
            }
            _ => *self = Self::Mixed,
        }
        Ok(())
    }

    /// What was never anything but null has the type `Null`.
    pub(super) fn data_type(&self) -> DataType {
        match self {
            Self::Scalar(seen) => seen.data_type(),
            Self::Array(element) => DataType::new_list(element.data_type(), true),
            Self::Object { members, .. } if (1..=MAX_KEYS).contains(&members.len()) => {
                DataType::Struct(
                    members
                        .iter()
                        .map(|(name, shape)| Field::new(name, shape.data_type(), true))
                        .collect(),
                )
            }
            Self::Unseen => DataType::Null,
            Self::Object { .. } | Self::Mixed => DataType::Utf8View,
        }
    }
}

/// A string is never a number or a boolean, however it reads.
pub(super) fn kinds(value: &RawValue) -> u8 {
    match value.get().as_bytes()[0] {
        b'"' => Kind::TIMES,
        b't' | b'f' => Kind::Boolean as u8,
        _ => Kind::NUMBERS,
    }
}

/// A string's contents, or any other value's JSON.
pub(super) fn text(value: &RawValue) -> serde_json::Result<Cow<'_, str>> {
    if value.get().starts_with('"') {
        Ok(Text::deserialize(value)?.0)
    } else {
        Ok(Cow::Borrowed(value.get()))
    }
}

#[derive(Deserialize)]
pub(super) struct Text<'a>(#[serde(borrow)] pub(super) Cow<'a, str>);

/// An object's members in order, with any repeats.
pub(super) struct Members<'a>(pub(super) Vec<(Text<'a>, &'a RawValue)>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(reader: D) -> Result<Self, D::Error> {
        reader.deserialize_map(Members(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Result<Self, A::Error> {
        while let Some(member) = members.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}
