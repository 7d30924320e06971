//! `date_trunc` and `date_bin`.

use chrono::{Datelike, Months, NaiveDate};
use datafusion::arrow::array::{ArrayRef, AsArray, new_null_array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Date32Type, Int64Type, IntervalMonthDayNanoType};
use datafusion::common::{exec_datafusion_err, exec_err};
use datafusion::error::Result;
use icesql_common::zones::{STRICT, Zone, counts, out_of_range, per_second};

use super::{DAY, INTERVAL, NANOS, is_instant, is_text, unit_of, working_type};
use crate::definition::{Call, Definition};

pub static DATE_TRUNC: Definition = Definition {
    names: &["date_trunc", "datetrunc"],
    takes: "the name of a unit and a date or time",
    returns: |types, _| match types {
        [unit, time] if is_text(unit) => working_type(time),
        _ => None,
    },
    run: date_trunc,
};

pub static DATE_BIN: Definition = Definition {
    names: &["date_bin"],
    takes: "an interval, a date or time, and optionally an origin",
    returns: |types, _| {
        let [stride, time, origin @ ..] = types else { return None };
        let suits = (is_text(stride) || matches!(stride, DataType::Interval(_)))
            && origin.len() <= 1
            && origin.iter().all(|origin| working_type(origin).is_some());
        working_type(time).filter(|_| suits)
    },
    run: date_bin,
};

/// A unit of the clock or the calendar.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Period {
    /// So many nanoseconds, up to a day.
    Fixed(i64),
    Week,
    Months(i32),
}

impl Period {
    pub const DAY: Self = Self::Fixed(DAY * NANOS);
    pub const YEAR: Self = Self::Months(12);

    pub fn named(name: &str) -> Result<Self> {
        Ok(match name.to_lowercase().trim_end_matches('s') {
            "microsecond" => Self::Fixed(1_000),
            "millisecond" => Self::Fixed(1_000_000),
            "second" => Self::Fixed(NANOS),
            "minute" => Self::Fixed(60 * NANOS),
            "hour" => Self::Fixed(3600 * NANOS),
            "day" | "dd" => Self::DAY,
            "week" => Self::Week,
            "month" | "mon" | "mm" => Self::Months(1),
            "quarter" => Self::Months(3),
            "year" | "yyyy" | "yy" => Self::YEAR,
            "decade" => Self::Months(120),
            _ => {
                let known = "microsecond, millisecond, second, minute, hour, day, week, month, \
                             quarter, year and decade";
                return exec_err!("the units are {known}, not '{name}'");
            }
        })
    }

    /// The most nanoseconds that one such period has.
    pub fn longest(self) -> i128 {
        match self {
            Self::Fixed(nanos) => nanos.into(),
            Self::Week => (7 * DAY * NANOS).into(),
            Self::Months(months) => i128::from(months) * i128::from(31 * DAY * NANOS),
        }
    }

    pub fn is_below_day(self) -> bool {
        self.longest() < Self::DAY.longest()
    }

    /// The start of the period of a local time. Both count units of which `per_second` make a second.
    pub fn floor(self, time: i64, per_second: i64) -> Option<i64> {
        let day = || time.div_euclid(DAY * per_second);
        let first_day = match self {
            Self::Fixed(nanos) => {
                return time.checked_sub(time.rem_euclid((nanos / (NANOS / per_second)).max(1)));
            }
            // 1970 began on a Thursday.
            Self::Week => day() - (day() + 3).rem_euclid(7),
            Self::Months(length) => {
                let month = month_number(date_of(day())?);
                let first = month - month.rem_euclid(length);
                let month = u32::try_from(first.rem_euclid(12)).ok()? + 1;
                day_of(NaiveDate::from_ymd_opt(first.div_euclid(12), month, 1)?)
            }
        };
        first_day.checked_mul(DAY * per_second)
    }
}

fn date_of(day: i64) -> Option<NaiveDate> {
    Date32Type::to_naive_date_opt(day.try_into().ok()?)
}

fn day_of(date: NaiveDate) -> i64 {
    Date32Type::from_naive_date(date).into()
}

fn month_number(date: NaiveDate) -> i32 {
    date.year() * 12 + date.month0().cast_signed()
}

/// A local time so many months later. A day that the month lacks becomes its last.
pub(crate) fn add_months(time: i64, months: i32, per_second: i64) -> Option<i64> {
    let (day, step) = (DAY * per_second, Months::new(months.unsigned_abs()));
    let date = date_of(time.div_euclid(day))?;
    let date =
        if months < 0 { date.checked_sub_months(step) } else { date.checked_add_months(step) };
    day_of(date?).checked_mul(day)?.checked_add(time.rem_euclid(day))
}

/// The zone whose calendar holds for a call's result.
fn calendar(call: &Call) -> Result<Zone> {
    Ok(if is_instant(call.result) { call.zone.reading(call.result) } else { Zone::named("UTC") }?)
}

/// Maps the times that are a call's second argument.
fn map_times(call: &Call, map: impl Fn(i64) -> Option<i64>) -> Result<ArrayRef> {
    let times = counts(&call.cast(1, call.result)?)?;
    let times = times.try_unary::<_, Int64Type, _>(|time| map(time).ok_or_else(out_of_range))?;
    Ok(match call.result {
        DataType::Time32(_) => cast(&cast(&times, &DataType::Int32)?, call.result)?,
        _ => cast(&times, call.result)?,
    })
}

fn is_time_of_day(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Time32(_) | DataType::Time64(_))
}

fn date_trunc(call: &Call) -> Result<ArrayRef> {
    let Some(name) = call.constant(0, "unit")?.try_as_str().flatten() else {
        return Ok(new_null_array(call.result, call.rows));
    };
    let (period, zone) = (Period::named(name)?, calendar(call)?);
    let units = per_second(unit_of(call.result));
    if is_time_of_day(call.result) && !period.is_below_day() {
        return exec_err!("a time of day has no {name} for date_trunc to start at");
    }
    if zone.is_utc() {
        return map_times(call, |time| period.floor(time, units));
    }
    map_times(call, |instant| {
        let local = zone.to_local(instant, units)?;
        let start = period.floor(local, units)?;
        match period.is_below_day() {
            // The offset stays, so that the two hours that the clocks show alike stay apart.
            true => instant.checked_sub(local - start),
            false => zone.to_instant(start, units),
        }
    })
}

/// As in PostgreSQL, bins have one length and start at the origin. Months, and days with no origin,
/// follow the local calendar instead.
fn date_bin(call: &Call) -> Result<ArrayRef> {
    let constant = |index, what, to: &DataType| -> Result<ArrayRef> {
        Ok(call.zone.cast(&call.constant(index, what)?.to_array()?, to, &STRICT)?)
    };
    let (zone, units) = (calendar(call)?, per_second(unit_of(call.result)));
    let stride = constant(0, "stride", &INTERVAL)?;
    let has_origin = call.arguments.len() == 3;
    let origin = match has_origin {
        true => counts(&constant(2, "origin", call.result)?)?.iter().flatten().next(),
        false => zone.to_instant(0, units),
    };
    let stride = stride.as_primitive::<IntervalMonthDayNanoType>().iter().flatten().next();
    let (Some(stride), Some(origin)) = (stride, origin) else {
        return Ok(new_null_array(call.result, call.rows));
    };
    let nanos = i128::from(stride.days) * Period::DAY.longest() + i128::from(stride.nanoseconds);
    let local = |instant| zone.to_local(instant, units);
    if stride.months > 0 && nanos == 0 && !is_time_of_day(call.result) {
        let month = |time: i64| Some(month_number(date_of(time.div_euclid(DAY * units))?));
        return map_times(call, |time| {
            let (time, origin) = (local(time)?, local(origin)?);
            let months = month(time)? - month(origin)?;
            let months = months - months.rem_euclid(stride.months);
            let start = add_months(origin, months, units).filter(|start| *start <= time);
            let earlier = || add_months(origin, months.checked_sub(stride.months)?, units);
            zone.to_instant(start.or_else(earlier)?, units)
        });
    }
    if stride.months != 0 || nanos <= 0 {
        return Err(exec_datafusion_err!(
            "the stride of date_bin must be positive, and either months or days and time"
        ));
    }
    let unit = i128::from(NANOS / units);
    let floor = |time: i64, origin: i64| {
        let past = ((i128::from(time) - i128::from(origin)) * unit).rem_euclid(nanos);
        i64::try_from((i128::from(time) * unit - past).div_euclid(unit)).ok()
    };
    if is_time_of_day(call.result) {
        map_times(call, |time| Some(floor(time, origin)?.rem_euclid(DAY * units)))
    } else if !has_origin && nanos % Period::DAY.longest() == 0 {
        map_times(call, |time| zone.to_instant(floor(local(time)?, 0)?, units))
    } else {
        map_times(call, |time| floor(time, origin))
    }
}
