//! Values of any depth as text: as JSON, or as Spark casts them.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use arrow::buffer::OffsetBuffer;
use arrow::compute::cast;
use arrow::datatypes::DataType;
use base64::prelude::{BASE64_STANDARD, Engine};
use datafusion::common::not_impl_err;
use datafusion::error::Result;
use icesql_common::zones::{STRICT, Zone};
use itertools::Itertools;

use super::json::{Options, quoted};
use super::numbers::java_texts;
use super::row::Text;
use crate::definition::{Call, Definition};
use crate::time::format::format_as_spark;
use crate::time::{TIMESTAMP, is_instant};
use crate::{type_name, variant};

pub(super) static KERNELS: &[Definition] = &[Definition {
    names: &["to_json"],
    takes: "a value, whether to write it as Spark does, and options",
    returns: |types, _| (types.len() > 1).then(Text::data_type),
    run: |call: &Call| {
        let style = if call.is_true(1) { Style::SparkJson } else { Style::Json };
        let texts = Renderer { style, zone: call.zone, options: Options::read(call, 2)? }
            .texts(&call.array(0)?)?;
        Ok(Arc::new(texts))
    },
}];

/// The text that Spark's cast gives.
pub(super) fn spark_texts(values: &ArrayRef, zone: Zone) -> Result<StringArray> {
    Renderer { style: Style::SparkCast, zone, options: Options::default() }.texts(values)
}

#[derive(Clone, Copy, PartialEq)]
enum Style {
    Json,
    SparkJson,
    SparkCast,
}

struct Renderer {
    style: Style,
    zone: Zone,
    options: Options,
}

fn or_null(texts: &StringArray, row: usize) -> &str {
    if texts.is_valid(row) { texts.value(row) } else { "null" }
}

impl Renderer {
    fn texts(&self, values: &ArrayRef) -> Result<StringArray> {
        let is_json = self.style != Style::SparkCast;
        let comma = if is_json { "," } else { ", " };
        let by_row = |text: &dyn Fn(usize) -> String| {
            (0..values.len()).map(|row| values.is_valid(row).then(|| text(row))).collect()
        };
        let items = |offsets: &OffsetBuffer<i32>, row: usize| {
            offsets[row] as usize..offsets[row + 1] as usize
        };
        Ok(match values.data_type() {
            DataType::LargeList(element) | DataType::FixedSizeList(element, _) => {
                self.texts(&cast(values, &DataType::List(Arc::clone(element)))?)?
            }
            DataType::List(_) => {
                let lists = values.as_list::<i32>();
                let elements = self.texts(lists.values())?;
                by_row(&|row| {
                    format!(
                        "[{}]",
                        items(lists.offsets(), row).map(|at| or_null(&elements, at)).format(comma)
                    )
                })
            }
            DataType::Map(..) => {
                let maps = values.as_map();
                if is_json && maps.keys().data_type().is_nested() {
                    return not_impl_err!(
                        "JSON does not support keys of the type {}",
                        type_name(maps.keys().data_type())
                    );
                }
                let (keys, inner) = (self.texts(maps.keys())?, self.texts(maps.values())?);
                let entry = |at| match (keys.value(at), or_null(&inner, at)) {
                    (key, value) if !is_json => format!("{key} -> {value}"),
                    (key, value) if key.starts_with('"') => format!("{key}:{value}"),
                    (key, value) => format!("\"{key}\":{value}"),
                };
                by_row(&|row| {
                    format!("{{{}}}", items(maps.offsets(), row).map(entry).format(comma))
                })
            }
            variant if variant::is_variant(variant) => variant::to_json(values)?,
            DataType::Struct(fields) => {
                let columns: Vec<_> =
                    values.as_struct().columns().iter().map(|it| self.texts(it)).try_collect()?;
                let label = |name: &str| if is_json { quoted(name) + ":" } else { String::new() };
                let labels = fields.iter().map(|field| label(field.name())).collect_vec();
                let omits_nulls =
                    self.options.omits_nulls.unwrap_or(self.style == Style::SparkJson);
                by_row(&|row| {
                    let shown = labels
                        .iter()
                        .zip(&columns)
                        .filter(|(_, texts)| !omits_nulls || texts.is_valid(row));
                    let shown =
                        shown.map(|(label, texts)| format!("{label}{}", or_null(texts, row)));
                    format!("{{{}}}", shown.format(comma))
                })
            }
            scalar => {
                let texts = cast(&self.scalars(values)?, &DataType::Utf8)?;
                let is_finite = |text: &str| text.ends_with(|last: char| last.is_ascii_digit());
                let is_bare = |text: &str| {
                    !is_json
                        || *scalar == DataType::Boolean
                        || scalar.is_numeric() && is_finite(text)
                };
                let shown = |text: &str| if is_bare(text) { text.to_owned() } else { quoted(text) };
                texts.as_string::<i32>().iter().map(|text| text.map(shown)).collect()
            }
        })
    }

    fn scalars(&self, values: &ArrayRef) -> Result<ArrayRef> {
        let plain = |values: &ArrayRef| Ok(self.zone.cast(values, &DataType::Utf8, &STRICT)?);
        let edited = |texts: Result<ArrayRef>, edit: fn(&str) -> String| {
            Text::collect(texts?.as_string::<i32>().iter().map(|text| Ok(text.map(edit))))
        };
        let own = values.data_type();
        match (own, self.style, &self.options) {
            (DataType::Date32, _, Options { date_format: Some(pattern), .. })
            | (DataType::Timestamp(..), _, Options { timestamp_format: Some(pattern), .. }) => {
                format_as_spark(values, pattern, self.zone)
            }
            (DataType::Timestamp(..), Style::SparkJson, _) => {
                let offset = if is_instant(own) { "XXX" } else { "" };
                format_as_spark(values, &format!("yyyy-MM-dd'T'HH:mm:ss.SSS{offset}"), self.zone)
            }
            (DataType::Timestamp(..), Style::SparkCast, _) => {
                plain(&self.zone.cast(values, &TIMESTAMP, &STRICT)?)
            }
            (DataType::Timestamp(..), Style::Json, _) => {
                edited(plain(values), |text| text.replacen(' ', "T", 1))
            }
            (_, Style::SparkJson | Style::SparkCast, _) if own.is_floating() => java_texts(values),
            (DataType::FixedSizeBinary(16), ..) => crate::uuid::to_text(values),
            (_, Style::SparkCast, _) if own.is_binary() => {
                let bytes = cast(values, &DataType::Binary)?;
                Text::collect(
                    bytes
                        .as_binary::<i32>()
                        .iter()
                        .map(|bytes| Ok(bytes.map(String::from_utf8_lossy))),
                )
            }
            _ if own.is_binary() => {
                let bytes = cast(values, &DataType::Binary)?;
                Text::collect(
                    bytes
                        .as_binary::<i32>()
                        .iter()
                        .map(|bytes| Ok(bytes.map(|it| BASE64_STANDARD.encode(it)))),
                )
            }
            (DataType::Interval(_) | DataType::Duration(_), Style::Json, _) => plain(values),
            _ if own.is_nested()
                || matches!(own, DataType::Interval(_) | DataType::Duration(_)) =>
            {
                not_impl_err!("writing {} as such text is not supported", type_name(own))
            }
            _ => plain(values),
        }
    }
}
