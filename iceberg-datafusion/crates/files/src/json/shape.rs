//! Finds the type of JSON values, and converts them to it.
//!
//! Arrow's own reader would round large numbers to doubles, and drop fields that its sample lacked.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, ListArray, StructArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::text_table::excerpt;
use crate::values::{self, Evidence, Kind, Notation};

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
            Self::Unseen | Self::Object { .. } | Self::Mixed => DataType::Utf8View,
        }
    }
}

/// A string is never a number or a boolean, however it reads.
fn kinds(value: &RawValue) -> u8 {
    match value.get().as_bytes()[0] {
        b'"' => Kind::TIMES,
        b't' | b'f' => Kind::Boolean as u8,
        _ => Kind::NUMBERS,
    }
}

/// A string's contents, or any other value's JSON.
fn text(value: &RawValue) -> serde_json::Result<Cow<'_, str>> {
    if value.get().starts_with('"') {
        Ok(Text::deserialize(value)?.0)
    } else {
        Ok(Cow::Borrowed(value.get()))
    }
}

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// An object's members in order, with any repeats.
struct Members<'a>(Vec<(Text<'a>, &'a RawValue)>);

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

/// The position of a value that cannot be converted, and why.
pub(super) struct Misfit(pub(super) usize, pub(super) String);

type Values<'a> = [Option<&'a RawValue>];

const REMEDY: &str = "use read_json with sample_rows => 'all' or raw => true";

fn misfit(values: &Values, row: usize, field: &Field) -> Misfit {
    let (value, held) =
        (excerpt(values[row].map_or("", RawValue::get)), values::describe(field.data_type()));
    Misfit(
        row,
        format!("{value} does not fit field {}, which held {held} so far; {REMEDY}", field.name()),
    )
}

fn present(value: &RawValue) -> Option<&RawValue> {
    (value.get() != "null").then_some(value)
}

fn nulls(values: &Values) -> Option<NullBuffer> {
    Some(values.iter().map(Option::is_some).collect())
}

pub(super) fn convert(values: &Values, field: &Field) -> Result<ArrayRef, Misfit> {
    match field.data_type() {
        DataType::Struct(fields) => convert_objects(values, field, fields),
        DataType::List(element) => convert_arrays(values, field, element),
        data_type => {
            let texts = values.iter().enumerate().map(|(row, value)| {
                let is_wrong = |value: &RawValue| {
                    data_type != &DataType::Utf8View
                        && data_type.is_temporal() != (kinds(value) == Kind::TIMES)
                };
                match value {
                    Some(value) if is_wrong(value) => Err(misfit(values, row, field)),
                    _ => {
                        value.map(text).transpose().map_err(|error| Misfit(row, error.to_string()))
                    }
                }
            });
            let texts = texts.collect::<Result<Vec<_>, _>>()?;
            let array = values::convert(
                texts.iter().map(Option::as_deref),
                data_type,
                &Notation::default(),
            );
            array.map_err(|values::Misfit(row)| misfit(values, row, field))
        }
    }
}

fn convert_objects(values: &Values, field: &Field, fields: &Fields) -> Result<ArrayRef, Misfit> {
    let positions: HashMap<_, _> =
        fields.iter().enumerate().map(|(index, field)| (field.name().as_str(), index)).collect();
    let mut columns = vec![vec![None; values.len()]; fields.len()];
    for (row, object) in values.iter().enumerate() {
        let Some(object) = *object else { continue };
        for (Text(key), value) in
            Members::deserialize(object).map_err(|_| misfit(values, row, field))?.0
        {
            let position = positions
                .get(&*key)
                .ok_or_else(|| Misfit(row, format!("field {key} is new; {REMEDY}")))?;
            if std::mem::replace(&mut columns[*position][row], present(value)).is_some() {
                return Err(Misfit(
                    row,
                    format!(
                        "field {key} appears twice; remove one, or use read_json(…, raw => true)"
                    ),
                ));
            }
        }
    }
    let arrays = columns
        .iter()
        .zip(fields)
        .map(|(values, field)| convert(values, field))
        .collect::<Result<_, _>>()?;
    Ok(Arc::new(StructArray::new(fields.clone(), arrays, nulls(values))))
}

fn convert_arrays(values: &Values, field: &Field, element: &FieldRef) -> Result<ArrayRef, Misfit> {
    let (mut elements, mut lengths) = (Vec::new(), Vec::new());
    for (row, array) in values.iter().enumerate() {
        let array = array
            .map(Vec::<&RawValue>::deserialize)
            .transpose()
            .map_err(|_| misfit(values, row, field))?;
        lengths.push(array.as_ref().map_or(0, Vec::len));
        elements.extend(array.into_iter().flatten().map(present));
    }
    let offsets = OffsetBuffer::<i32>::from_lengths(lengths);
    let row_of = |element: usize| offsets.partition_point(|&offset| offset as usize <= element) - 1;
    let named = element.as_ref().clone().with_name(field.name());
    let elements = convert(&elements, &named)
        .map_err(|Misfit(element, cause)| Misfit(row_of(element), cause))?;
    Ok(Arc::new(ListArray::new(element.clone(), offsets, elements, nulls(values))))
}
