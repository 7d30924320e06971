//! Time zones, as in PostgreSQL.
//!
//! An instant that Arrow labels UTC has no zone of its own, and is read in the session's. A local
//! time that the clocks skip takes the offset before the change, and one that they repeat the
//! offset after it. Arrow's casts refuse both.

use arrow::array::timezone::Tz;
use arrow::array::{Array, AsArray, Int64Array};
use arrow::compute::{CastOptions, cast};
use arrow::datatypes::{DataType, TimeUnit};
use arrow::error::{ArrowError, Result};
use arrow::util::display::FormatOptions;
use chrono::{DateTime, Datelike, NaiveDate, Offset, TimeZone};

/// Makes a cast fail on a value that it cannot convert.
pub const STRICT: CastOptions = CastOptions { safe: false, format_options: FormatOptions::new() };

const DAY: i64 = 86_400;
/// The zone database lists no changes of the clocks after this year.
const LAST_LISTED_YEAR: i32 = 2099;

/// The rules of a time zone. Times and offsets are in seconds.
#[derive(Debug, Clone, Copy)]
pub struct Zone {
    rules: Tz,
    fixed: Option<i64>,
}

impl Zone {
    /// The zone of a name such as `Europe/Oslo`, or of an offset such as `+08:00`.
    pub fn named(name: &str) -> Result<Self> {
        let rules: Tz = name.parse().or_else(|_| name.to_uppercase().parse()).map_err(|_| {
            let hint = "a time zone is a name such as 'Europe/Oslo', or '+08:00'";
            ArrowError::ParseError(format!("unknown time zone '{name}': {hint}"))
        })?;
        let zone = Self { rules, fixed: None };
        let is_fixed = name.starts_with(['+', '-']) || name == "UTC";
        Ok(Self { fixed: is_fixed.then(|| zone.offset_at(0)), ..zone })
    }

    /// Whether instants with this label are read in the session's zone.
    pub fn is_neutral(label: &str) -> bool {
        matches!(label, "UTC" | "+00:00" | "+00")
    }

    /// The zone in which this session reads values of a type.
    pub fn reading(self, data_type: &DataType) -> Result<Self> {
        match data_type {
            DataType::Timestamp(_, Some(label)) if !Self::is_neutral(label) => Self::named(label),
            _ => Ok(self),
        }
    }

    /// Whether local time is always UTC.
    pub fn is_utc(self) -> bool {
        self.fixed == Some(0)
    }

    /// How far local time is ahead of UTC at an instant.
    pub fn offset_at(self, instant: i64) -> i64 {
        self.fixed.unwrap_or_else(|| {
            let utc = DateTime::from_timestamp(instant, 0).unwrap_or_default().naive_utc();
            let utc = utc.with_year(listed_year(utc.year())).unwrap_or(utc);
            self.rules.offset_from_utc_datetime(&utc).fix().local_minus_utc().into()
        })
    }

    /// How far a local time is ahead of the instant that it means.
    pub fn offset_of_local(self, local: i64) -> i64 {
        let after = self.offset_at(local.saturating_add(DAY));
        match self.offset_at(local.saturating_sub(after)) == after {
            true => after,
            false => self.offset_at(local.saturating_sub(DAY)),
        }
    }

    /// The local time at an instant. Both count units of which `per_second` make a second.
    pub fn to_local(self, instant: i64, per_second: i64) -> Option<i64> {
        instant.checked_add(self.offset_at(instant.div_euclid(per_second)) * per_second)
    }

    /// The instant that a local time means.
    pub fn to_instant(self, local: i64, per_second: i64) -> Option<i64> {
        local.checked_sub(self.offset_of_local(local.div_euclid(per_second)) * per_second)
    }
}

/// The year itself, or past the zone database's end the last one with the same calendar.
fn listed_year(year: i32) -> i32 {
    if year <= LAST_LISTED_YEAR {
        return year;
    }
    let calendar =
        |year| NaiveDate::from_yo_opt(year, 1).map(|first| (first.weekday(), first.leap_year()));
    (0..=LAST_LISTED_YEAR).rev().find(|listed| calendar(*listed) == calendar(year)).unwrap_or(year)
}

/// How many of a unit make a second.
pub fn per_second(unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => 1,
        TimeUnit::Millisecond => 1_000,
        TimeUnit::Microsecond => 1_000_000,
        TimeUnit::Nanosecond => 1_000_000_000,
    }
}

/// Timestamps, times or durations as counts of their unit.
pub fn counts(values: &dyn Array) -> Result<Int64Array> {
    Ok(cast(values, &DataType::Int64)?.as_primitive().clone())
}

/// The error for a date or time that its type cannot hold.
pub fn out_of_range() -> ArrowError {
    ArrowError::ComputeError("the date or time is out of range".into())
}
