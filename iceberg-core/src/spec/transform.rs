//! Partition and sort transforms on single values.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Datum, Type};
use crate::{Error, Result};

/// How a partition or sort value is derived from a column.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
#[non_exhaustive]
pub enum Transform {
    /// The value itself.
    Identity,
    /// The value's hash, modulo this many buckets.
    Bucket(u32),
    /// The value rounded down to a multiple of this width, or cut to this length.
    Truncate(u32),
    /// Years from 1970.
    Year,
    /// Months from January 1970.
    Month,
    /// The date.
    Day,
    /// Hours from the start of 1970.
    Hour,
    /// Always null.
    Void,
    /// A transform from a later version of the format. It prunes nothing, and cannot be written.
    Unknown(String),
}

impl Transform {
    /// The type of the transformed values.
    pub fn result_type(&self, source: &Type) -> Type {
        match self {
            Self::Identity | Self::Truncate(_) | Self::Void => source.clone(),
            Self::Bucket(_) | Self::Year | Self::Month | Self::Hour => Type::Int,
            Self::Day => Type::Date,
            Self::Unknown(_) => Type::Unknown,
        }
    }

    /// Whether the spec defines this transform for a column of this type.
    pub fn accepts(&self, source: &Type) -> bool {
        let valid = |parameter: &u32| (1..=i32::MAX as u32).contains(parameter);
        match self {
            Self::Identity => source.is_comparable(),
            Self::Bucket(count) => {
                valid(count)
                    && source.is_comparable()
                    && !source.is_floating()
                    && *source != Type::Boolean
            }
            Self::Truncate(width) => {
                valid(width)
                    && matches!(
                        source,
                        Type::Int | Type::Long | Type::Decimal { .. } | Type::String | Type::Binary
                    )
            }
            Self::Year | Self::Month | Self::Day => source.units_per_day().is_some(),
            Self::Hour => source.units_per_day().is_some_and(|units| units > 1),
            Self::Void => true,
            Self::Unknown(_) => false,
        }
    }

    /// Transforms a value of type `source`. Only [`Transform::Void`] gives `None`.
    ///
    /// It is an error if the result lies outside its type, as that of `truncate[10]` does for the lowest int.
    pub fn apply(&self, value: &Datum, source: &Type) -> Result<Option<Datum>> {
        match self.apply_wrapping(value, source)? {
            Some(result) if !self.holds(value, &result, source) => {
                Err(self.overflow(value, source))
            }
            result => Ok(result),
        }
    }

    /// The same, but a result that overflows wraps around. Java stores such partitions, so a reader meets them.
    pub(crate) fn apply_wrapping(&self, value: &Datum, source: &Type) -> Result<Option<Datum>> {
        if *self == Self::Void {
            return Ok(None);
        }
        let result = self.accepts(source).then(|| self.apply_accepted(value, source)).flatten();
        result.map(Some).ok_or_else(|| self.refusal(source))
    }

    fn holds(&self, value: &Datum, result: &Datum, source: &Type) -> bool {
        match (self, value, result, source) {
            (Self::Truncate(_), Datum::Int(value), Datum::Int(result), _) => result <= value,
            (Self::Truncate(_), Datum::Long(value), Datum::Long(result), _) => result <= value,
            (Self::Truncate(_), _, Datum::Decimal(result), Type::Decimal { precision, .. }) => {
                10u128
                    .checked_pow((*precision).into())
                    .is_none_or(|end| result.unsigned_abs() < end)
            }
            // No date or timestamp has a year, month or day beyond an int.
            (Self::Hour, Datum::Long(value), Datum::Int(result), _) => {
                let hour = source.units_per_day().and_then(|units| self.period_of(*value, units));
                hour == Some(i64::from(*result))
            }
            _ => true,
        }
    }

    pub(crate) fn overflow(&self, value: &Datum, source: &Type) -> Error {
        let (value, result) = (value.display(source), self.result_type(source));
        Error::Invalid(format!(
            "the transform {self} cannot hold {value}: the result is out of range for {result}"
        ))
    }

    /// A transformed value of type `ty` as people write it, such as `2024-06` for a month.
    pub fn display_value(&self, value: &Datum, ty: &Type) -> String {
        match (self, value) {
            (Self::Year, &Datum::Int(years)) => format!("{:04}", 1970 + i64::from(years)),
            (Self::Month, &Datum::Int(months)) => {
                format!("{:04}-{:02}", 1970 + months.div_euclid(12), 1 + months.rem_euclid(12))
            }
            (Self::Hour, &Datum::Int(hours)) => chrono::DateTime::from_timestamp(
                i64::from(hours) * 3600,
                0,
            )
            .map_or_else(|| hours.to_string(), |time| time.format("%Y-%m-%d-%H").to_string()),
            _ => value.display(ty),
        }
    }

    pub(crate) fn refusal(&self, source: &Type) -> Error {
        Error::Invalid(format!("the transform {self} cannot be applied to type {source}"))
    }

    fn apply_accepted(&self, value: &Datum, source: &Type) -> Option<Datum> {
        Some(match (self, value) {
            (Self::Identity, _) => value.clone(),
            (Self::Bucket(count), _) => {
                Datum::Int(((hash(value, source) & i32::MAX as u32) % count) as i32)
            }
            (Self::Truncate(width), Datum::Int(value)) => {
                Datum::Int(value.wrapping_sub(value.rem_euclid(*width as i32)))
            }
            (Self::Truncate(width), Datum::Long(value)) => {
                Datum::Long(value.wrapping_sub(value.rem_euclid((*width).into())))
            }
            (Self::Truncate(width), Datum::Decimal(value)) => {
                Datum::Decimal(value.wrapping_sub(value.rem_euclid((*width).into())))
            }
            (Self::Truncate(width), Datum::String(value)) => {
                Datum::String(value.chars().take(*width as usize).collect())
            }
            (Self::Truncate(width), Datum::Bytes(value)) => {
                Datum::Bytes(value.iter().copied().take(*width as usize).collect())
            }
            (_, Datum::Int(value)) => {
                Datum::Int(self.period_of((*value).into(), source.units_per_day()?)? as i32)
            }
            (_, Datum::Long(value)) => {
                Datum::Int(self.period_of(*value, source.units_per_day()?)? as i32)
            }
            _ => return None,
        })
    }

    /// The year, month, day or hour that holds a date or timestamp.
    #[inline]
    pub(crate) fn period_of(&self, value: i64, units_per_day: i64) -> Option<i64> {
        let days = value.div_euclid(units_per_day);
        Some(match self {
            Self::Year => month_of_day(days).div_euclid(12),
            Self::Month => month_of_day(days),
            Self::Day => days,
            Self::Hour => value.checked_div_euclid(units_per_day / 24)?,
            _ => return None,
        })
    }

    /// The first date or timestamp of a year, month, day or hour.
    pub(crate) fn start_of(&self, period: i64, units_per_day: i64) -> Option<i128> {
        let (count, units) = match self {
            Self::Year => (first_day_of_month(period * 12), units_per_day),
            Self::Month => (first_day_of_month(period), units_per_day),
            Self::Day => (period, units_per_day),
            Self::Hour => (period, units_per_day / 24),
            _ => return None,
        };
        Some(i128::from(count) * i128::from(units))
    }
}

/// The 32-bit hash of the spec's appendix B.
fn hash(value: &Datum, source: &Type) -> u32 {
    let of = |bytes: &[u8]| murmur3::murmur3_32_of_slice(bytes, 0);
    match (value, source) {
        (Datum::Int(value), _) => of(&i64::from(*value).to_le_bytes()),
        (Datum::Long(nanos), Type::TimestampNs | Type::TimestamptzNs) => {
            of(&nanos.div_euclid(1000).to_le_bytes())
        }
        (Datum::Long(value), _) => of(&value.to_le_bytes()),
        (Datum::String(value), _) => of(value.as_bytes()),
        _ => of(&value.to_bytes()),
    }
}

// The calendar repeats every 400 years, which brings any date within chrono's range.
const DAYS_PER_CYCLE: i64 = 146_097;
const MONTHS_PER_CYCLE: i64 = 4800;

fn month_of_day(days: i64) -> i64 {
    use chrono::Datelike;
    let date = chrono::NaiveDate::from_epoch_days(days.rem_euclid(DAYS_PER_CYCLE) as i32)
        .unwrap_or_default();
    days.div_euclid(DAYS_PER_CYCLE) * MONTHS_PER_CYCLE
        + i64::from(date.year() - 1970) * 12
        + i64::from(date.month0())
}

fn first_day_of_month(months: i64) -> i64 {
    let within = months.rem_euclid(MONTHS_PER_CYCLE) as u32;
    let date = chrono::NaiveDate::from_ymd_opt(1970 + (within / 12) as i32, within % 12 + 1, 1)
        .unwrap_or_default();
    months.div_euclid(MONTHS_PER_CYCLE) * DAYS_PER_CYCLE + i64::from(date.to_epoch_days())
}

impl fmt::Display for Transform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Identity => f.write_str("identity"),
            Self::Bucket(count) => write!(f, "bucket[{count}]"),
            Self::Truncate(width) => write!(f, "truncate[{width}]"),
            Self::Year => f.write_str("year"),
            Self::Month => f.write_str("month"),
            Self::Day => f.write_str("day"),
            Self::Hour => f.write_str("hour"),
            Self::Void => f.write_str("void"),
            Self::Unknown(name) => f.write_str(name),
        }
    }
}

impl From<String> for Transform {
    fn from(text: String) -> Self {
        let name = text.to_ascii_lowercase();
        let parameter = |prefix| {
            let value: i32 = name.strip_prefix(prefix)?.strip_suffix(']')?.trim().parse().ok()?;
            u32::try_from(value).ok().filter(|value| *value > 0)
        };
        match name.as_str() {
            "identity" => Self::Identity,
            "year" => Self::Year,
            "month" => Self::Month,
            "day" => Self::Day,
            "hour" => Self::Hour,
            "void" => Self::Void,
            _ => parameter("bucket[")
                .map(Self::Bucket)
                .or_else(|| parameter("truncate[").map(Self::Truncate))
                .unwrap_or(Self::Unknown(text)),
        }
    }
}

impl From<Transform> for String {
    fn from(transform: Transform) -> Self {
        transform.to_string()
    }
}
