//! Adding to dates and instants, and the parts of an interval.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Float64Array, Int64Array};
use datafusion::arrow::compute::{cast, cast_with_options, try_binary};
use datafusion::arrow::datatypes::{
    DataType, Date32Type, Int64Type, IntervalMonthDayNano, IntervalMonthDayNanoType,
};
use datafusion::common::exec_err;
use datafusion::error::Result;
use icesql_common::zones::{STRICT, counts, out_of_range, per_second};

use super::truncate::add_months;
use super::{DAY, INTERVAL, NANOS, unit_of};
use crate::definition::{Call, Definition};

pub static ADD_DAYS: Definition = Definition {
    names: &["add_days"],
    takes: "a date and a number of days",
    returns: |_, _| Some(DataType::Date32),
    run: |call| {
        let (dates, days) = (call.cast(0, &DataType::Date32)?, counts(&call.array(1)?)?);
        let add = |date: i32, days: i64| {
            let sum = days.checked_add(date.into()).and_then(|sum| sum.try_into().ok());
            sum.ok_or_else(out_of_range)
        };
        let dates = dates.as_primitive::<Date32Type>();
        Ok(Arc::new(try_binary::<_, _, _, Date32Type>(dates, &days, add)?))
    },
};

/// Adds months and days by the local calendar, and then the time.
pub static ADD_INTERVAL: Definition = Definition {
    names: &["add_interval"],
    takes: "an instant and an interval",
    returns: |types, _| types.first().cloned(),
    run: add_interval,
};

fn add_interval(call: &Call) -> Result<ArrayRef> {
    let (zone, units) = (call.zone.reading(call.result)?, per_second(unit_of(call.result)));
    let add = |mut time: i64, IntervalMonthDayNano { months, days, nanoseconds }| {
        if months != 0 {
            time =
                zone.to_instant(add_months(zone.to_local(time, units)?, months, units)?, units)?;
        }
        if days != 0 {
            let days = i64::from(days).checked_mul(DAY * units)?;
            time = zone.to_instant(zone.to_local(time, units)?.checked_add(days)?, units)?;
        }
        time.checked_add(nanoseconds.div_euclid(NANOS / units))
    };
    let (times, spans) = (counts(&call.array(0)?)?, call.cast(1, &INTERVAL)?);
    let spans = spans.as_primitive::<IntervalMonthDayNanoType>();
    let sums = try_binary::<_, _, _, Int64Type>(&times, spans, |time, span| {
        add(time, span).ok_or_else(out_of_range)
    })?;
    Ok(cast(&sums, call.result)?)
}

/// `date_part` of an interval or of a difference of timestamps, in the type of a third argument.
pub static INTERVAL_PART: Definition = Definition {
    names: &["interval_part"],
    takes: "the name of a part, an interval and an example of a type",
    returns: |types, _| types.get(2).cloned(),
    run: interval_part,
};

/// Months, days and nanoseconds. A difference of timestamps has whole days apart, as in PostgreSQL.
fn spans(call: &Call) -> Result<Vec<Option<(i64, i64, i64)>>> {
    let values = call.array(1)?;
    if let DataType::Duration(unit) = values.data_type() {
        let (day, to_nanos) = (DAY * per_second(*unit), NANOS / per_second(*unit));
        let split = |count: i64| (0, count / day, count % day * to_nanos);
        return Ok(counts(&values)?.iter().map(|count| count.map(split)).collect());
    }
    let split =
        |span: IntervalMonthDayNano| (span.months.into(), span.days.into(), span.nanoseconds);
    let values = cast(&values, &INTERVAL)?;
    Ok(values
        .as_primitive::<IntervalMonthDayNanoType>()
        .iter()
        .map(|span| span.map(split))
        .collect())
}

fn interval_part(call: &Call) -> Result<ArrayRef> {
    const MINUTE: i64 = 60 * NANOS;
    let name = call.constant(0, "part")?.try_as_str().flatten().unwrap_or_default();
    let spans = spans(call)?.into_iter();
    let part: fn((i64, i64, i64)) -> i64 =
        match name.trim_matches(['\'', '"']).to_lowercase().trim_end_matches('s') {
            "year" | "yr" | "y" => |(months, ..)| months / 12,
            "quarter" | "qtr" => |(months, ..)| months % 12 / 3 + 1,
            "month" | "mon" => |(months, ..)| months % 12,
            "week" | "w" => |(_, days, _)| days / 7,
            "day" | "d" => |(_, days, _)| days,
            "hour" | "hr" | "h" => |(.., nanos)| nanos / (60 * MINUTE),
            "minute" | "min" => |(.., nanos)| nanos / MINUTE % 60,
            "second" | "sec" => |(.., nanos)| nanos % MINUTE / NANOS,
            "millisecond" | "msec" => |(.., nanos)| nanos % MINUTE / 1_000_000,
            "microsecond" | "usec" => |(.., nanos)| nanos % MINUTE / 1_000,
            "nanosecond" => |(.., nanos)| nanos % MINUTE,
            "epoch" => {
                // A year has 365.25 days, and any other month 30.
                let seconds = |(months, days, nanos): (i64, i64, i64)| {
                    let whole = months / 12 * 31_557_600 + (months % 12 * 30 + days) * DAY;
                    (i128::from(whole) * i128::from(NANOS) + i128::from(nanos)) as f64 / 1e9
                };
                return Ok(Arc::new(spans.map(|span| span.map(seconds)).collect::<Float64Array>()));
            }
            _ => return exec_err!("an interval has no part '{name}'"),
        };
    let parts: Int64Array = spans.map(|span| span.map(part)).collect();
    Ok(cast_with_options(&parts, call.result, &STRICT)?)
}
