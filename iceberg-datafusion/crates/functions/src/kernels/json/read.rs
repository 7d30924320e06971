//! `from_json`. As in Spark, what does not fit its type is NULL, unless the mode is FAILFAST.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ListArray, MapArray, StringArray, StructArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use datafusion::common::{exec_err, not_impl_err};
use datafusion::error::Result;
use icesql_common::zones::Zone;
use itertools::Itertools;

use super::{Json, Options, with_double_quotes};
use crate::definition::{Call, Definition};
use crate::kernels::spark_cast;
use crate::time::parse::parse_as_spark;
use crate::type_name;

pub(in crate::kernels) static KERNELS: &[Definition] = &[Definition {
    names: &["from_json"],
    takes: "JSON text, a type and options",
    returns: |types, _| types.get(1).filter(|data_type| data_type.is_nested()).cloned(),
    run: from_json,
}];

fn from_json(call: &Call) -> Result<ArrayRef> {
    let reader = Reader { zone: call.zone, options: Options::read(call, 2)? };
    let texts = call.texts(0)?;
    let texts = texts
        .iter()
        .map(|text| text.filter(|it| !it.trim().is_empty()).map(with_double_quotes))
        .collect_vec();
    let is_struct = matches!(call.result, DataType::Struct(_));
    let mut values = Vec::with_capacity(texts.len());
    for text in &texts {
        values.push(match text.as_ref().map(|text| (text, Json::parse(text))) {
            None => None,
            Some((_, Some(value))) if !is_struct || value.0.starts_with('{') => Some(value),
            Some((text, _)) if reader.options.fails_fast => return mismatch(text, call.result),
            Some(_) => is_struct.then_some(Json("{}")),
        });
    }
    reader.column(&values, call.result, true)
}

fn mismatch<T>(text: &str, to: &DataType) -> Result<T> {
    exec_err!(
        "from_json cannot read {} as {}",
        &text[..text.floor_char_boundary(80)],
        type_name(to)
    )
}

struct Reader {
    zone: Zone,
    options: Options,
}

/// The offsets and the NULLs of lists of these items.
fn shape<T>(lists: &[Option<Vec<T>>]) -> (OffsetBuffer<i32>, Option<NullBuffer>) {
    let lengths = lists.iter().map(|list| list.as_ref().map_or(0, Vec::len));
    (OffsetBuffer::from_lengths(lengths), Some(lists.iter().map(Option::is_some).collect()))
}

impl Reader {
    fn column(&self, values: &[Option<Json>], to: &DataType, is_top: bool) -> Result<ArrayRef> {
        let objects = || values.iter().map(|value| value.and_then(Json::members)).collect_vec();
        let column: ArrayRef = match to {
            DataType::Struct(fields) => {
                let objects = objects();
                let columns = fields.iter().map(|field| {
                    let members = objects
                        .iter()
                        .map(|object| object.as_ref()?.iter().rfind(|it| it.0 == *field.name()));
                    self.column(
                        &members.map(|member| Some(member?.1)).collect_vec(),
                        field.data_type(),
                        false,
                    )
                });
                Arc::new(StructArray::try_new(
                    fields.clone(),
                    columns.try_collect()?,
                    shape(&objects).1,
                )?)
            }
            DataType::List(element) => {
                // One object stands for a list of them.
                let takes_object = is_top && matches!(element.data_type(), DataType::Struct(_));
                let alone = |value| {
                    Some(vec![value])
                        .filter(|_: &Vec<Json>| takes_object && value.0.starts_with('{'))
                };
                let lists = values
                    .iter()
                    .map(|&value| value?.elements().or_else(|| alone(value?)))
                    .collect_vec();
                let elements = lists.iter().flatten().flatten().copied().map(Some).collect_vec();
                let ((offsets, nulls), elements) =
                    (shape(&lists), self.column(&elements, element.data_type(), false)?);
                Arc::new(ListArray::try_new(Arc::clone(element), offsets, elements, nulls)?)
            }
            DataType::Map(entry, _)
                if let DataType::Struct(pair) = entry.data_type()
                    && pair[0].data_type().is_string() =>
            {
                let distinct = |members: Vec<(Cow<'_, str>, _)>| {
                    let mut kept = members
                        .into_iter()
                        .rev()
                        .unique_by(|it| it.0.to_string())
                        .map(|(key, value)| (key.into_owned(), value))
                        .collect_vec();
                    kept.reverse();
                    kept
                };
                let objects =
                    objects().into_iter().map(|object| object.map(distinct)).collect_vec();
                let members = || objects.iter().flatten().flatten();
                let keys = cast(
                    &members().map(|it| Some(&it.0)).collect::<StringArray>(),
                    pair[0].data_type(),
                )?;
                let inner = self.column(
                    &members().map(|it| Some(it.1)).collect_vec(),
                    pair[1].data_type(),
                    false,
                )?;
                let ((offsets, nulls), entries) =
                    (shape(&objects), StructArray::try_new(pair.clone(), vec![keys, inner], None)?);
                Arc::new(MapArray::try_new(Arc::clone(entry), offsets, entries, nulls, false)?)
            }
            _ => self.scalars(values, to)?,
        };
        let is_lost = |(row, value): &(usize, &Option<Json>)| {
            value.is_some_and(|it| !it.is_null()) && column.is_null(*row)
        };
        match values.iter().enumerate().filter(|_| self.options.fails_fast).find(is_lost) {
            Some((_, Some(value))) => mismatch(value.0, to),
            _ => Ok(column),
        }
    }

    fn scalars<'a>(&self, values: &[Option<Json<'a>>], to: &DataType) -> Result<ArrayRef> {
        let is_number =
            |value: Json| value.0.starts_with(|first: char| first == '-' || first.is_ascii_digit());
        let is_special =
            |text: &Cow<str>| ["NaN", "Infinity", "+Infinity", "-Infinity"].contains(&&**text);
        let text = |value: Json<'a>| match to {
            _ if value.is_null() => None,
            _ if to.is_string() => Some(value.text(true)),
            _ if to.is_numeric() && is_number(value) => Some(value.0.into()),
            _ if to.is_floating() => value.string().filter(is_special),
            // A number is seconds since 1970.
            DataType::Timestamp(_, Some(_)) if is_number(value) => Some(
                chrono::DateTime::from_timestamp(value.0.parse().ok()?, 0)?.to_rfc3339().into(),
            ),
            DataType::Boolean => ["true", "false"].contains(&value.0).then(|| value.0.into()),
            _ if to.is_integer() => None,
            _ => value.string(),
        };
        let texts: ArrayRef =
            Arc::new(values.iter().map(|value| value.and_then(text)).collect::<StringArray>());
        match (to, &self.options) {
            (DataType::Date32, Options { date_format: Some(pattern), .. })
            | (DataType::Timestamp(..), Options { timestamp_format: Some(pattern), .. }) => {
                parse_as_spark(texts, pattern, to, self.zone)
            }
            _ if to.is_binary() || to.is_nested() => {
                not_impl_err!("from_json does not support {}", type_name(to))
            }
            _ => spark_cast::cast(&texts, to, self.zone, true),
        }
    }
}
