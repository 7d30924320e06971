//! Spark's casts in ANSI mode, where they differ from ours.

use std::sync::{Arc, LazyLock};

use arrow::array::{
    Array, ArrayRef, AsArray, Decimal128Array, Int64Array, ListArray, MapArray, StructArray,
};
use arrow::compute::{self, CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Decimal128Type, DecimalType, FieldRef, Float64Type, TimeUnit};
use chrono::{NaiveDate, NaiveTime};
use datafusion::common::{ScalarValue, exec_err, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, lit};
use icesql_common::zones::{Zone, counts};
use itertools::Itertools;
use regex::Regex;

use super::numbers::{Digits, Rounding};
use super::render::spark_texts;
use super::row::{Boolean, Date, Double, Long};
use crate::definition::Definition;
use crate::time::cast::is_container;
use crate::time::{TIMESTAMP, earlier_instant, is_instant};
use crate::type_name;

/// Its first argument, in the type of its second.
pub static CAST: Definition = Definition {
    names: &["spark_cast"],
    takes: "a value and an example of a type",
    returns: |types, _| types.get(1).cloned(),
    run: |call| cast(&call.array(0)?, call.result, call.zone, false),
};

/// The same, with NULL for a value that cannot be cast.
pub static TRY_CAST: Definition = Definition {
    names: &["spark_try_cast"],
    run: |call| cast(&call.array(0)?, call.result, call.zone, true),
    ..CAST
};

/// Whether our own cast, through which filters prune, can give another value than Spark's.
pub fn differs(from: &DataType, to: &DataType, zone: Zone) -> bool {
    use DataType::{Boolean, Date32, Timestamp};
    match (from, to) {
        _ if from == to || from.is_null() || *to == crate::uuid::UUID => false,
        _ if from.is_string() => to.is_numeric() || matches!(to, Boolean | Date32 | Timestamp(..)),
        _ if to.is_string() => {
            !(from.is_integer() || from.is_decimal() || matches!(from, Boolean | Date32))
        }
        (Timestamp(_, None), Timestamp(_, Some(_))) => !zone.is_utc(),
        _ if from.is_floating() => to.is_integer() || to.is_decimal(),
        _ => {
            from.is_decimal() && (to.is_integer() || to.is_floating() || *to == Boolean)
                || is_container(from)
        }
    }
}

/// Fails for a cast that Spark has no meaning for, and that ours would give one.
pub fn check(from: &DataType, to: &DataType) -> Result<()> {
    let is_date = |it: &DataType| matches!(it, DataType::Date32 | DataType::Timestamp(_, None));
    let is_span = matches!(from, DataType::Interval(_) | DataType::Duration(_));
    if (is_date(from) || is_span) && to.is_numeric()
        || from.is_numeric() && (is_date(to) || to.is_binary())
    {
        return plan_err!(
            "in Spark's dialect, {} cannot be cast to {}",
            type_name(from),
            type_name(to)
        );
    }
    Ok(())
}

/// `value`, with the fields of its structs named after those at the same positions in `other`.
pub fn with_fields_of(zone: &str, value: Expr, own: &DataType, other: &DataType) -> Result<Expr> {
    let to = renamed(own, other);
    Ok(if to == *own {
        value
    } else {
        CAST.call(zone, vec![value, lit(ScalarValue::try_new_null(&to)?)])
    })
}

fn renamed(own: &DataType, other: &DataType) -> DataType {
    let inner = |own: &FieldRef, other: &FieldRef| {
        own.as_ref().clone().with_data_type(renamed(own.data_type(), other.data_type()))
    };
    match (own, other) {
        (DataType::Struct(own), DataType::Struct(other)) if own.len() == other.len() => {
            DataType::Struct(
                own.iter()
                    .zip(other)
                    .map(|(own, other)| inner(own, other).with_name(other.name()))
                    .collect(),
            )
        }
        (DataType::List(own), DataType::List(other)) => DataType::List(Arc::new(inner(own, other))),
        (DataType::Map(own, sorted), DataType::Map(other, _)) => {
            DataType::Map(Arc::new(inner(own, other)), *sorted)
        }
        _ => own.clone(),
    }
}

pub(super) fn cast(
    values: &ArrayRef,
    to: &DataType,
    zone: Zone,
    gives_null: bool,
) -> Result<ArrayRef> {
    let (from, options) =
        (values.data_type(), CastOptions { safe: gives_null, ..CastOptions::default() });
    if !differs(from, to, zone) {
        return Ok(zone.cast(values, to, &options)?);
    }
    if to.is_string() {
        return Ok(compute::cast(&spark_texts(values, zone)?, to)?);
    }
    if is_container(from) {
        return cast_parts(values, to, zone, gives_null);
    }
    let converted = compute::cast(&convert(values, to, zone)?, to)?;
    match (0..values.len())
        .filter(|_| !gives_null)
        .find(|row| values.is_valid(*row) && converted.is_null(*row))
    {
        Some(row) => exec_err!(
            "cannot cast '{}' to {}",
            spark_texts(&values.slice(row, 1), zone)?.value(0),
            type_name(to)
        ),
        None => Ok(converted),
    }
}

/// The fields of a struct go by position.
fn cast_parts(values: &ArrayRef, to: &DataType, zone: Zone, gives_null: bool) -> Result<ArrayRef> {
    let part = |values: &ArrayRef, to: &DataType| cast(values, to, zone, gives_null);
    Ok(match (values.data_type(), to) {
        (DataType::List(_), DataType::List(element)) => {
            let (_, offsets, elements, nulls) = values.as_list::<i32>().clone().into_parts();
            Arc::new(ListArray::try_new(
                Arc::clone(element),
                offsets,
                part(&elements, element.data_type())?,
                nulls,
            )?)
        }
        (DataType::Map(..), DataType::Map(entry, _)) => {
            let (_, offsets, entries, nulls, _) = values.as_map().clone().into_parts();
            let entries =
                part(&(Arc::new(entries) as ArrayRef), entry.data_type())?.as_struct().clone();
            Arc::new(MapArray::try_new(Arc::clone(entry), offsets, entries, nulls, false)?)
        }
        (DataType::Struct(own), DataType::Struct(fields)) if own.len() == fields.len() => {
            let rows = icesql_common::nulls::spread_nulls(values)?;
            let columns = rows
                .as_struct()
                .columns()
                .iter()
                .zip(fields)
                .map(|(it, field)| part(it, field.data_type()));
            Arc::new(StructArray::try_new(
                fields.clone(),
                columns.try_collect()?,
                values.nulls().cloned(),
            )?)
        }
        (from, _) => return exec_err!("cannot cast {} to {}", type_name(from), type_name(to)),
    })
}

/// The values in a type that Arrow casts to `to` without a change, or with NULL where they do not fit.
fn convert(values: &ArrayRef, to: &DataType, zone: Zone) -> Result<ArrayRef> {
    let from = values.data_type();
    if is_instant(to) && !from.is_string() {
        let local = counts(&compute::cast(values, &TIMESTAMP)?)?;
        return as_times(local.iter().map(|time| earlier_instant(zone, time?)).collect(), to);
    }
    if from.is_floating() && to.is_integer() {
        let floats = compute::cast(values, &DataType::Float64)?;
        return Double::collect(
            floats.as_primitive::<Float64Type>().iter().map(|float| Ok(float.map(f64::trunc))),
        );
    }
    // A float becomes the decimal that it is printed as, and a decimal the float that is nearest.
    let values = if from.is_floating() {
        compute::cast(values, &DataType::Float64)?
    } else {
        Arc::clone(values)
    };
    let texts = compute::cast(&values, &DataType::Utf8View)?;
    let texts = texts
        .as_string_view()
        .iter()
        .map(|text| text.map(|it| it.trim_matches(|c: char| c <= ' ')));
    match *to {
        DataType::Boolean if from.is_decimal() => {
            Boolean::collect(texts.map(|text| Ok(text.and_then(Digits::parse).map(|it| it.0 != 0))))
        }
        DataType::Boolean => Boolean::collect(texts.map(|text| Ok(text.and_then(boolean)))),
        DataType::Date32 => Date::collect(texts.map(|text| Ok(text.and_then(date)))),
        DataType::Timestamp(..) => as_times(
            texts.map(|text| timestamp(text?, is_instant(to).then_some(zone))).collect(),
            to,
        ),
        DataType::Decimal128(precision, scale) => {
            let digits =
                texts.map(|text| Digits::parse(text?)?.at_scale(scale.into(), Rounding::HalfAway));
            let digits = digits.map(|it| {
                it.filter(|it| Decimal128Type::is_valid_decimal_precision(*it, precision))
            });
            Ok(Arc::new(digits.collect::<Decimal128Array>().with_data_type(to.clone())))
        }
        _ if to.is_floating() => Double::collect(texts.map(|text| Ok(text.and_then(float)))),
        _ if from.is_decimal() => {
            let whole =
                |text| Digits::parse(text)?.at_scale(0, Rounding::TowardZero)?.try_into().ok();
            Long::collect(texts.map(|text| Ok(text.and_then(whole))))
        }
        _ => Long::collect(texts.map(|text| Ok(text.and_then(|text| text.parse().ok())))),
    }
}

fn as_times(micros: Int64Array, to: &DataType) -> Result<ArrayRef> {
    let own = DataType::Timestamp(TimeUnit::Microsecond, is_instant(to).then(|| "UTC".into()));
    Ok(cast_with_options(&micros, &own, &CastOptions::default())?)
}

fn boolean(text: &str) -> Option<bool> {
    match text.to_lowercase().as_str() {
        "t" | "true" | "y" | "yes" | "1" => Some(true),
        "f" | "false" | "n" | "no" | "0" => Some(false),
        _ => None,
    }
}

/// Java reads a `d` or an `f` after the digits too.
fn float(text: &str) -> Option<f64> {
    let digits = text
        .strip_suffix(['d', 'D', 'f', 'F'])
        .filter(|it| it.ends_with(|c: char| c == '.' || c.is_ascii_digit()));
    digits.unwrap_or(text).parse().ok()
}

/// `2025`, `2025-3` or `2025-3-1`, and what follows a whole date after a space or a `T`.
fn leading_date(text: &str) -> Option<(NaiveDate, &str)> {
    let (date, rest) =
        text.split_once([' ', 'T']).map_or((text, None), |(date, rest)| (date, Some(rest)));
    let (sign, date) =
        date.strip_prefix('-').map_or((1, date.strip_prefix('+').unwrap_or(date)), |it| (-1, it));
    let mut parts = date.split('-');
    let mut number = |lengths: std::ops::RangeInclusive<usize>| match parts.next() {
        Some(it) => (lengths.contains(&it.len()) && it.bytes().all(|it| it.is_ascii_digit()))
            .then(|| it.parse::<u32>().ok())?,
        None => rest.is_none().then_some(1),
    };
    let date = NaiveDate::from_ymd_opt(
        sign * number(4..=7)?.cast_signed(),
        number(1..=2)?,
        number(1..=2)?,
    )?;
    parts.next().is_none().then_some((date, rest.unwrap_or_default()))
}

fn date(text: &str) -> Option<i32> {
    leading_date(text).map(|(date, _)| date.to_epoch_days())
}

/// Microseconds since 1970. With a `zone` they are those of an instant, and otherwise a zone in the text is ignored.
fn timestamp(text: &str, zone: Option<Zone>) -> Option<i64> {
    static TIME: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r"^(?-u:(\d\d?)(?::(\d\d?)(?::(\d\d?)(?:\.(\d{0,6})\d*)?\s*(?u:(.*)))?)?)?$")
            .ok()
    });
    let (date, time) = leading_date(text)?;
    let parts = TIME.as_ref()?.captures(time)?;
    let part = |index| parts.get(index).map_or("", |part| part.as_str());
    let [hour, minute, second] = [1, 2, 3].map(|index| part(index).parse().unwrap_or(0));
    let time = NaiveTime::from_hms_micro_opt(
        hour,
        minute,
        second,
        format!("{:0<6}", part(4)).parse().ok()?,
    )?;
    let local = date.and_time(time).and_utc().timestamp_micros();
    let written = match part(5) {
        "" => None,
        "Z" => Zone::named("UTC").ok(),
        name => Some(
            Zone::named(
                name.strip_prefix("UTC")
                    .or(name.strip_prefix("GMT"))
                    .filter(|it| !it.is_empty())
                    .unwrap_or(name),
            )
            .ok()?,
        ),
    };
    zone.map_or(Some(local), |zone| earlier_instant(written.unwrap_or(zone), local))
}
