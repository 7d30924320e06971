//! Single values as text, and in the spec's JSON form.

use arrow::datatypes::{Decimal128Type, DecimalType};
use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, Timelike};
use serde_json::Value;

use super::{Datum, Type};
use crate::{Error, Result};

impl Datum {
    /// The value as people write it: ISO 8601 for dates and times, hexadecimal for bytes.
    pub fn display(&self, ty: &Type) -> String {
        match (self, ty) {
            (Self::Boolean(value), _) => value.to_string(),
            (Self::Int(days), Type::Date) => NaiveDate::from_epoch_days(*days)
                .map_or_else(|| days.to_string(), |date| date.to_string()),
            (Self::Int(value), _) => value.to_string(),
            (Self::Long(value), _) => time_text(*value, ty).unwrap_or_else(|| value.to_string()),
            (Self::Float(value), _) => format!("{value:?}"),
            (Self::Double(value), _) => format!("{value:?}"),
            (Self::Decimal(value), Type::Decimal { scale, .. }) => {
                Decimal128Type::format_decimal(*value, 38, *scale)
            }
            (Self::Decimal(value), _) => value.to_string(),
            (Self::String(value), _) => value.clone(),
            (Self::Uuid(value), _) => value.to_string(),
            (Self::Bytes(value), _) => hex::encode(value),
        }
    }

    /// The inverse of [`Datum::display`].
    pub fn parse(text: &str, ty: &Type) -> Result<Self> {
        parse(text, ty)
            .ok_or_else(|| Error::Invalid(format!("'{text}' is not a value of type {ty}")))
    }

    pub(crate) fn to_json(&self, ty: &Type) -> Result<Value> {
        let value = self
            .as_type(ty)
            .ok_or_else(|| Error::Invalid(format!("{self:?} is not a value of type {ty}")))?;
        let text = value.display(ty);
        let json = match ty {
            Type::Boolean | Type::Int | Type::Long => text.parse().ok(),
            Type::Float | Type::Double => {
                text.parse().ok().and_then(serde_json::Number::from_f64).map(Value::Number)
            }
            _ => return Ok(Value::String(text)),
        };
        json.ok_or_else(|| Error::Invalid(format!("{text} cannot be stored as a default value")))
    }

    /// Reads a default value, in the form that [`Field::write_default`](super::Field::write_default) gives.
    #[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
    pub(crate) fn from_json(json: &Value, ty: &Type) -> Result<Self> {
        match json {
            Value::String(text) => Self::parse(text, ty),
            other => Self::parse(&other.to_string(), ty),
        }
    }
}

fn time_text(value: i64, ty: &Type) -> Option<String> {
    let text = match ty {
        Type::Time => DateTime::from_timestamp_micros(value)?.format("%H:%M:%S%.f"),
        Type::Timestamp => DateTime::from_timestamp_micros(value)?.format("%FT%T%.f"),
        Type::Timestamptz => DateTime::from_timestamp_micros(value)?.format("%FT%T%.f+00:00"),
        Type::TimestampNs => DateTime::from_timestamp_nanos(value).format("%FT%T%.f"),
        Type::TimestamptzNs => DateTime::from_timestamp_nanos(value).format("%FT%T%.f+00:00"),
        _ => return None,
    };
    Some(text.to_string())
}

fn parse(text: &str, ty: &Type) -> Option<Datum> {
    Some(match ty {
        Type::Boolean => Datum::Boolean(text.to_ascii_lowercase().parse().ok()?),
        Type::Int => Datum::Int(text.parse().ok()?),
        Type::Long => Datum::Long(text.parse().ok()?),
        Type::Float => Datum::Float(text.parse().ok()?),
        Type::Double => Datum::Double(text.parse().ok()?),
        Type::Decimal { precision, scale } => Datum::Decimal(
            arrow::compute::kernels::cast_utils::parse_decimal::<Decimal128Type>(
                text, *precision, *scale,
            )
            .ok()?,
        ),
        Type::Date => Datum::Int(text.parse::<NaiveDate>().ok()?.to_epoch_days()),
        Type::Time => {
            let time: NaiveTime = text.parse().ok()?;
            Datum::Long(
                i64::from(time.num_seconds_from_midnight()) * 1_000_000
                    + i64::from(time.nanosecond() / 1000),
            )
        }
        Type::Timestamp | Type::Timestamptz => Datum::Long(instant(text)?.timestamp_micros()),
        Type::TimestampNs | Type::TimestamptzNs => {
            Datum::Long(instant(text)?.timestamp_nanos_opt()?)
        }
        Type::String => Datum::String(text.to_owned()),
        Type::Uuid => Datum::Uuid(text.parse().ok()?),
        Type::Binary | Type::Fixed(_) => Datum::Bytes(hex::decode(text).ok()?),
        _ => return None,
    })
}

fn instant(text: &str) -> Option<DateTime<chrono::Utc>> {
    // Java leaves out seconds that are zero.
    let without_seconds =
        || NaiveDateTime::parse_from_str(text.trim_end_matches("+00:00"), "%FT%R");
    arrow::compute::kernels::cast_utils::string_to_datetime(&chrono::Utc, text)
        .ok()
        .or_else(|| Some(without_seconds().ok()?.and_utc()))
}
