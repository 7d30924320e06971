//! Finds the type of JSON values.
//!
//! Arrow's own reader would round large numbers to doubles, and drop fields that its sample lacked.

use std::collections::HashMap;

use arrow::datatypes::{DataType, Field};

use super::parts::{elements, read_members, text};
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
    pub(super) fn observe(&mut self, value: &str, depth: usize) -> serde_json::Result<()> {
        let first = value.as_bytes()[0];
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
                let mut expected = 0;
                for (key, value) in read_members(value, Vec::with_capacity(members.len()))? {
                    let is_expected = members.get(expected).is_some_and(|(name, _)| *name == key);
                    let position =
                        if is_expected { expected } else { place(positions, members, &key) };
                    expected = position + 1;
                    members[position].1.observe(value, depth + 1)?;
                }
            }
            (Self::Array(element), b'[') => {
                elements(value)?.try_for_each(|value| element.observe(value, depth + 1))?;
            }
            (Self::Scalar(seen), _) if !matches!(first, b'{' | b'[') && seen.is_text() => {}
            (Self::Scalar(seen), _) if !matches!(first, b'{' | b'[') => {
                seen.observe(&text(value)?, kinds(value), &Notation::default());
            }
            _ => *self = Self::Mixed,
        }
        Ok(())
    }

    /// Takes in what later values have shown.
    pub(super) fn merge(&mut self, later: Self) {
        match (&mut *self, later) {
            (_, Self::Unseen) => {}
            (Self::Unseen, later) => *self = later,
            (Self::Scalar(seen), Self::Scalar(later)) => seen.merge(&later),
            (Self::Array(element), Self::Array(later)) => element.merge(*later),
            (Self::Object { positions, members }, Self::Object { members: later, .. })
                if members.len() <= MAX_KEYS =>
            {
                for (key, shape) in later {
                    let position = place(positions, members, &key);
                    members[position].1.merge(shape);
                }
            }
            _ => *self = Self::Mixed,
        }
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

/// The position of a member, which is added if it is new.
fn place(
    positions: &mut HashMap<String, usize>,
    members: &mut Vec<(String, Shape)>,
    key: &str,
) -> usize {
    positions.get(key).copied().unwrap_or_else(|| {
        positions.insert(key.to_owned(), members.len());
        members.push((key.to_owned(), Shape::Unseen));
        members.len() - 1
    })
}

/// A string is never a number or a boolean, however it reads.
pub(super) fn kinds(value: &str) -> u8 {
    match value.as_bytes()[0] {
        b'"' => Kind::TIMES,
        b't' | b'f' => Kind::Boolean as u8,
        _ => Kind::NUMBERS,
    }
}
