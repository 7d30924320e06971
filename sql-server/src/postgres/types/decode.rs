//! PostgreSQL's text and binary forms as Arrow's values.

use std::sync::Arc;

use iceberg_datafusion::arrow::array::{
    ArrayRef, BinaryArray, BooleanArray, FixedSizeBinaryArray, Float32Array, Float64Array,
    Int64Array, StringArray,
};
use iceberg_datafusion::arrow::datatypes::{DataType, Field, IntervalUnit, TimeUnit};
use icesql_common::zones::Zone;
use icesql_files::parse;
use icesql_functions::variant;
use uuid::Uuid;

use super::encode::cast;
use super::{Format, Kind, PgType, Scalar, arrays, element, numeric, time};
use crate::postgres::error::{PgError, Result, code};
use crate::postgres::settings::flag;

pub(super) type Values<'a> = [Option<&'a [u8]>];

/// `target` is where the values go. It decides the digits of a decimal and of a time, and what JSON becomes.
pub(super) fn decode(
    values: &Values<'_>,
    ty: PgType,
    format: Format,
    target: Option<&Field>,
    zone: Zone,
) -> Result<ArrayRef> {
    if ty.is_array {
        let target = target.and_then(element);
        return arrays::decode(values, format, target, |elements| {
            decode(elements, ty.scalar.into(), format, target, zone)
        });
    }
    let (scalar, wanted) = (ty.scalar, target.map(Field::data_type));
    let data_type = arrow_type(scalar.kind, wanted);
    match (scalar.kind, format) {
        (Kind::Text, _) => Ok(Arc::new(StringArray::from(each(values, utf8)?))),
        (Kind::Jsonb, Format::Binary) => json(
            &each(values, |bytes| utf8(bytes.strip_prefix(&[1]).unwrap_or(bytes)))?,
            target,
            zone,
        ),
        (Kind::Json | Kind::Jsonb, _) => json(&each(values, utf8)?, target, zone),
        (Kind::Numeric, Format::Binary) => {
            let texts =
                each(values, |bytes| numeric::to_text(bytes).ok_or_else(|| bad_binary(scalar)))?;
            let texts: Vec<_> = texts.iter().map(Option::as_deref).collect();
            from_text(&texts, scalar, &numeric::arrow_type(&texts, wanted)?, zone)
        }
        (Kind::Numeric, Format::Text) => {
            let texts = each(values, utf8)?;
            from_text(&texts, scalar, &numeric::arrow_type(&texts, wanted)?, zone)
        }
        (_, Format::Text) => from_text(&each(values, utf8)?, scalar, &data_type, zone),
        (_, Format::Binary) => cast(&from_binary(values, scalar)?, &data_type),
    }
}

fn arrow_type(kind: Kind, wanted: Option<&DataType>) -> DataType {
    let is_fine = matches!(wanted, Some(DataType::Timestamp(TimeUnit::Nanosecond, _)));
    let unit = if is_fine { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
    match kind {
        Kind::Bool => DataType::Boolean,
        Kind::Bytea => DataType::Binary,
        Kind::Int2 | Kind::Int4 => DataType::Int32,
        Kind::Int8 => DataType::Int64,
        Kind::Oid => DataType::UInt32,
        Kind::Float4 => DataType::Float32,
        Kind::Float8 => DataType::Float64,
        Kind::Date => DataType::Date32,
        Kind::Time => DataType::Time64(TimeUnit::Microsecond),
        Kind::Timestamp => DataType::Timestamp(unit, None),
        Kind::Timestamptz => DataType::Timestamp(unit, Some("UTC".into())),
        Kind::Interval => DataType::Interval(IntervalUnit::MonthDayNano),
        Kind::Uuid => DataType::FixedSizeBinary(16),
        Kind::Text | Kind::Json | Kind::Jsonb | Kind::Numeric => DataType::Utf8,
    }
}

pub(super) fn each<A: Copy, B>(
    values: &[Option<A>],
    convert: impl Fn(A) -> Result<B>,
) -> Result<Vec<Option<B>>> {
    values.iter().map(|value| value.map(&convert).transpose()).collect()
}

pub(super) fn utf8(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|_| PgError::not_utf8())
}

pub(super) fn bad_text(text: &str, type_name: &str) -> PgError {
    let excerpt = &text[..text.floor_char_boundary(60)];
    PgError::new(code::BAD_TEXT, format!("'{excerpt}' is not a valid {type_name}"))
}

fn bad_binary(scalar: &Scalar) -> PgError {
    PgError::new(
        code::BAD_BINARY,
        format!("the bytes are not a finite {} in binary form", scalar.sql_name),
    )
}

fn json(texts: &[Option<&str>], target: Option<&Field>, zone: Zone) -> Result<ArrayRef> {
    match target {
        Some(field) if variant::is_variant(field.data_type()) => {
            Ok(variant::from_json(&StringArray::from(texts.to_vec()))?)
        }
        Some(field) if field.data_type().is_nested() => {
            parse::nested(texts, field, zone).map_err(|cause| PgError::new(code::BAD_TEXT, cause))
        }
        _ => Ok(Arc::new(StringArray::from(texts.to_vec()))),
    }
}

fn from_text(
    texts: &[Option<&str>],
    scalar: &Scalar,
    data_type: &DataType,
    zone: Zone,
) -> Result<ArrayRef> {
    let name = if scalar.kind == Kind::Numeric {
        icesql_functions::type_name(data_type)
    } else {
        scalar.sql_name.to_owned()
    };
    let advice = match scalar.kind {
        Kind::Date | Kind::Timestamp | Kind::Timestamptz => {
            "; write the year first, as in 2026-01-31"
        }
        Kind::Numeric | Kind::Float4 | Kind::Float8 => {
            "; it must fit, and have a point before its fraction"
        }
        _ => "",
    };
    let invalid = |text: &str| bad_text(text, &format!("{name}{advice}"));
    match scalar.kind {
        Kind::Bool => Ok(Arc::new(BooleanArray::from(each(texts, |text| {
            flag(text).ok_or_else(|| invalid(text))
        })?))),
        Kind::Bytea => Ok(Arc::new(BinaryArray::from_iter(each(texts, |text| {
            bytea(text).ok_or_else(|| invalid(text))
        })?))),
        Kind::Uuid => uuids(each(texts, |text| {
            Uuid::try_parse(text.trim().trim_start_matches("\\x"))
                .map(Uuid::into_bytes)
                .map_err(|_| invalid(text))
        })?),
        kind => {
            let parse = |texts: &[Option<&str>]| {
                let texts: Vec<_> = texts
                    .iter()
                    .map(|text| text.map(|text| time::as_postgres_reads(text, kind)))
                    .collect();
                parse::scalars(texts.iter().map(Option::as_deref), data_type, zone)
            };
            parse(texts).ok_or_else(|| {
                invalid(
                    texts
                        .iter()
                        .flatten()
                        .find(|text| parse(&[Some(text)]).is_none())
                        .unwrap_or(&""),
                )
            })
        }
    }
}

/// `\x` and hex digits, or else the older form, with `\\` and octal escapes.
fn bytea(text: &str) -> Option<Vec<u8>> {
    if let Some(digits) = text.strip_prefix("\\x") {
        return hex::decode(digits).ok();
    }
    let (mut bytes, mut rest) = (Vec::new(), text.as_bytes());
    loop {
        let byte;
        (byte, rest) = match rest {
            [] => return Some(bytes),
            [b'\\', b'\\', rest @ ..] => (b'\\', rest),
            [b'\\', rest @ ..] => {
                (u8::from_str_radix(str::from_utf8(rest.get(..3)?).ok()?, 8).ok()?, &rest[3..])
            }
            [byte, rest @ ..] => (*byte, rest),
        };
        bytes.push(byte);
    }
}

fn uuids(values: Vec<Option<[u8; 16]>>) -> Result<ArrayRef> {
    Ok(Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(values.into_iter(), 16)?))
}

/// Numbers may have any width, since a `SMALLINT` column is an `INT` here.
fn from_binary(values: &Values<'_>, scalar: &Scalar) -> Result<ArrayRef> {
    let invalid = || bad_binary(scalar);
    Ok(match scalar.kind {
        Kind::Bool => Arc::new(BooleanArray::from(each(values, |bytes| {
            Ok(u8::from_be_bytes(sized(bytes).ok_or_else(invalid)?) != 0)
        })?)),
        Kind::Int2 | Kind::Int4 | Kind::Int8 => {
            Arc::new(Int64Array::from(each(values, |bytes| integer(bytes).ok_or_else(invalid))?))
        }
        Kind::Oid => Arc::new(Int64Array::from(each(values, |bytes| {
            Ok(u32::from_be_bytes(sized(bytes).ok_or_else(invalid)?).into())
        })?)),
        Kind::Float4 => Arc::new(Float32Array::from(each(values, |bytes| {
            sized(bytes).map(f32::from_be_bytes).ok_or_else(invalid)
        })?)),
        Kind::Float8 => Arc::new(Float64Array::from(each(values, |bytes| {
            sized(bytes).map(f64::from_be_bytes).ok_or_else(invalid)
        })?)),
        Kind::Uuid => uuids(each(values, |bytes| sized(bytes).ok_or_else(invalid))?)?,
        Kind::Date | Kind::Time | Kind::Timestamp | Kind::Timestamptz | Kind::Interval => {
            time::from_binary(values, scalar.kind, invalid)?
        }
        Kind::Bytea | Kind::Text | Kind::Json | Kind::Jsonb | Kind::Numeric => {
            Arc::new(BinaryArray::from(values.to_vec()))
        }
    })
}

pub(super) fn sized<const N: usize>(bytes: &[u8]) -> Option<[u8; N]> {
    bytes.try_into().ok()
}

fn integer(bytes: &[u8]) -> Option<i64> {
    let narrow = || {
        sized(bytes)
            .map(i32::from_be_bytes)
            .or_else(|| Some(i16::from_be_bytes(sized(bytes)?).into()))
    };
    sized(bytes).map(i64::from_be_bytes).or_else(|| narrow().map(i64::from))
}
