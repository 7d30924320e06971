//! Converts text to the types that `columns => …` declares.
//!
//! Where inference would keep `007` or a long fraction as text, a declared type takes it, as INSERT would:
//! a value may be rounded to the type's scale or precision, and any other loss is a misfit.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, FixedSizeBinaryArray, StringArray, StringViewArray};
use arrow::compute::CastOptions;
use arrow::datatypes::{DataType, Field, Fields};
use chrono::DateTime;
use datafusion::common::{Result, plan_err};
use icesql_common::zones::Zone;
use icesql_functions::type_name;
use icesql_functions::variant::is_variant;
use uuid::Uuid;

use crate::values::{Misfit, Notation, is_non_finite};

/// Refuses the types that no text converts to. Lists, structs and maps are allowed if `may_nest`.
pub(super) fn check(option: &str, fields: &Fields, may_nest: bool) -> Result<()> {
    match fields.iter().find(|field| !is_readable(field.data_type(), may_nest)) {
        Some(field) => plan_err!(
            "{option}: {} has a type that cannot be read from here; declare STRING, and convert it in the query",
            field.name()
        ),
        None => Ok(()),
    }
}

pub(super) fn is_readable(data_type: &DataType, may_nest: bool) -> bool {
    let inner = |field: &Field| may_nest && is_readable(field.data_type(), true);
    match data_type {
        DataType::Struct(fields) => {
            !is_variant(data_type) && fields.iter().all(|field| inner(field))
        }
        DataType::List(element) => inner(element),
        DataType::Map(entry, _) => match entry.data_type() {
            DataType::Struct(pair) => is_readable(pair[0].data_type(), false) && inner(&pair[1]),
            _ => false,
        },
        DataType::Boolean | DataType::FixedSizeBinary(16) => true,
        other => other.is_string() || other.is_numeric() || other.is_temporal(),
    }
}

/// Why `value` is a misfit in the column or field `owner`.
pub(super) fn misfit(value: &str, owner: &str, data_type: &DataType) -> String {
    format!("{value} does not fit {owner}, which is declared as {}", type_name(data_type))
}

/// Times that state no offset are in `zone`.
pub(super) fn convert<'a>(
    values: impl Iterator<Item = Option<&'a str>>,
    data_type: &DataType,
    notation: &Notation,
    zone: Zone,
) -> Result<ArrayRef, Misfit> {
    match data_type {
        DataType::Utf8View => Ok(Arc::new(values.collect::<StringViewArray>())),
        DataType::Utf8 => Ok(Arc::new(values.collect::<StringArray>())),
        DataType::FixedSizeBinary(_) => {
            let uuids = each(values, |text| Uuid::parse_str(text).ok().map(Uuid::into_bytes))?;
            let uuids = FixedSizeBinaryArray::try_from_sparse_iter_with_size(uuids.into_iter(), 16);
            Ok(Arc::new(uuids.map_err(|_| Misfit(0))?))
        }
        _ => {
            let texts = each(values, |text| castable(text, data_type, notation))?;
            let texts: ArrayRef = Arc::new(StringArray::from_iter(texts));
            let cast =
                zone.cast(&texts, data_type, &CastOptions::default()).map_err(|_| Misfit(0))?;
            match (0..texts.len()).find(|&row| texts.is_valid(row) && cast.is_null(row)) {
                Some(row) => Err(Misfit(row)),
                None => Ok(cast),
            }
        }
    }
}

fn each<'a, T>(
    values: impl Iterator<Item = Option<&'a str>>,
    parse: impl Fn(&'a str) -> Option<T>,
) -> Result<Vec<Option<T>>, Misfit> {
    let parsed = |(row, text): (usize, Option<&'a str>)| {
        text.map(|text| parse(text.trim()).ok_or(Misfit(row))).transpose()
    };
    values.enumerate().map(parsed).collect()
}

/// The value as Arrow's cast reads it, unless that would take it for something that it is not.
fn castable<'a>(text: &'a str, data_type: &DataType, notation: &Notation) -> Option<Cow<'a, str>> {
    match data_type {
        DataType::Int32 | DataType::Int64 => {
            let number = without_exponent(number(text, notation)?)?;
            match number.split_once('.') {
                Some((whole, fraction)) => {
                    fraction.bytes().all(|digit| digit == b'0').then(|| whole.to_owned().into())
                }
                None => Some(number),
            }
        }
        DataType::Decimal128(..) => without_exponent(number(text, notation)?),
        DataType::Float32 | DataType::Float64 if is_non_finite(text) => Some(text.into()),
        DataType::Float32 => {
            number(text, notation).filter(|number| number.parse().is_ok_and(f32::is_finite))
        }
        DataType::Float64 => {
            number(text, notation).filter(|number| number.parse().is_ok_and(f64::is_finite))
        }
        DataType::Date32 => Some(notation.date(text)?.to_string().into()),
        DataType::Time64(_) => text.contains(':').then(|| text.into()),
        DataType::Timestamp(..)
            if notation.date_format.is_some() || notation.timestamp_format.is_some() =>
        {
            let read =
                |with_zone| DateTime::from_timestamp_micros(notation.timestamp(text, with_zone)?);
            let local = read(false).map(|time| time.naive_utc().to_string());
            Some(local.or_else(|| Some(read(true)?.to_rfc3339())).map_or(text.into(), Cow::Owned))
        }
        _ => Some(text.into()),
    }
}

/// A number, which may have a plus sign or leading zeros.
fn number<'a>(text: &'a str, notation: &Notation) -> Option<Cow<'a, str>> {
    let starts_with_digit = |text: &&str| text.starts_with(|c: char| c.is_ascii_digit());
    notation.plain_number(text).or_else(|| {
        let sign = if text.starts_with('-') { "-" } else { "" };
        let mut digits =
            Some(text.strip_prefix(['+', '-']).unwrap_or(text)).filter(starts_with_digit)?;
        while let Some(rest) = digits.strip_prefix('0').filter(starts_with_digit) {
            digits = rest;
        }
        Some(notation.plain_number(&format!("{sign}{digits}"))?.into_owned().into())
    })
}

/// `1.5e3` as `1500`.
fn without_exponent(number: Cow<'_, str>) -> Option<Cow<'_, str>> {
    /// Beyond this, no exact type holds a digit of the number.
    const MAX_EXPONENT: isize = 400;
    let Some((mantissa, exponent)) = number.split_once(['e', 'E']) else { return Some(number) };
    let exponent = exponent
        .parse()
        .ok()
        .filter(|exponent| (-MAX_EXPONENT..=MAX_EXPONENT).contains(exponent))?;
    let (sign, mantissa) = mantissa.strip_prefix('-').map_or(("", mantissa), |rest| ("-", rest));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let zeros = "0".repeat(isize::unsigned_abs(exponent) + 1);
    let digits = [&zeros, whole, fraction, &zeros].concat();
    let (whole, fraction) =
        digits.split_at((zeros.len() + whole.len()).checked_add_signed(exponent)?);
    Some(
        format!("{sign}0{}.{}0", whole.trim_start_matches('0'), fraction.trim_end_matches('0'))
            .into(),
    )
}
