//! Kernels of the calendar and of intervals.

use arrow::array::{ArrayBuilder, ArrayRef, Int64Builder, ListBuilder};
use arrow::compute::cast;
use arrow::datatypes::{DataType, IntervalMonthDayNano, TimeUnit};
use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, Timelike};
use datafusion::common::{exec_datafusion_err, exec_err};
use datafusion::error::Result;
use icesql_common::zones::{Zone, counts, out_of_range};

use super::lists::{list_of, with_values};
use super::row::{
    Boolean, Compile, Compiled, Date, Double, Int, Interval, LocalTime, Long, Row, Text, TimeZone,
    by_row,
};
use crate::definition::{Call, Definition};
use crate::time::truncate::{Period, add_months};
use crate::time::{DAY, MICROS, NANOS, TIMESTAMP, earlier_instant, is_instant};

const MAX_SERIES: usize = 1 << 26;

type Unit = Compiled<Period>;

pub(super) static KERNELS: &[Definition] = &[
    by_row!(plus_months(date: Date, months: Int) -> Date),
    by_row!(months_between(end: LocalTime, start: LocalTime, rounds: Boolean) -> Double),
    by_row!(units_between(unit: Unit, start: LocalTime, end: LocalTime) -> Long),
    by_row!(interval_of(unit: Unit, count: Long) -> Interval),
    by_row!(local_time(year: Int, month: Int, day: Int, hour: Int, minute: Int, second: Double) -> LocalTime),
    by_row!(earlier_utc_time(time: LocalTime, zone: TimeZone) -> LocalTime),
    Definition {
        names: &["time_series"],
        takes: "two dates or timestamps, and an interval",
        returns: |types, _| types.first().filter(|_| types.len() == 3).map(list_of),
        run: time_series,
    },
    by_row!(in_days(interval: Interval) -> Interval),
    by_row!(micros(time: LocalTime) -> Long),
    by_row!(mysql_pattern(pattern: Text) -> Text),
];

/// An interval times a fraction.
pub static SCALE_INTERVAL: Definition =
    by_row!(scale_interval(interval: Interval, numerator: Double, denominator: Double) -> Interval);

impl Compile for Period {
    fn compile(name: &str) -> Result<Self> {
        Self::named(name)
    }
}

fn in_range<T>(value: Option<T>) -> Row<T> {
    value.map(Some).ok_or_else(|| out_of_range().into())
}

fn calendar(time: i64) -> Result<NaiveDateTime> {
    Ok(DateTime::from_timestamp_micros(time).ok_or_else(out_of_range)?.naive_utc())
}

fn months_apart(start: NaiveDateTime, end: NaiveDateTime) -> i32 {
    (end.year() - start.year()) * 12 + end.month().cast_signed() - start.month().cast_signed()
}

fn plus_months(date: i32, months: i32) -> Row<i32> {
    in_range(
        add_months(i64::from(date) * DAY, months, 1).and_then(|time| (time / DAY).try_into().ok()),
    )
}

/// A whole number between the same days or the last days of two months, and otherwise by months of 31 days.
fn months_between(end: i64, start: i64, rounds: bool) -> Row<f64> {
    let (start, end) = (calendar(start)?, calendar(end)?);
    let months = f64::from(months_apart(start, end));
    let is_last = |time: NaiveDateTime| time.day() == u32::from(time.num_days_in_month());
    if start.day() == end.day() || is_last(start) && is_last(end) {
        return Ok(Some(months));
    }
    let seconds =
        |time: NaiveDateTime| f64::from(time.day() * 86_400 + time.num_seconds_from_midnight());
    let months = months + (seconds(end) - seconds(start)) / (31.0 * 86_400.0);
    Ok(Some(if rounds { (months * 1e8 + 0.5).floor() / 1e8 } else { months }))
}

/// How many whole units lie between two times.
fn units_between(unit: &Period, start: i64, end: i64) -> Row<i64> {
    let Period::Months(length) = *unit else {
        return in_range(
            ((i128::from(end) - i128::from(start)) * 1000 / unit.longest()).try_into().ok(),
        );
    };
    let (start, end) = (calendar(start)?, calendar(end)?);
    let (months, rest) =
        (months_apart(start, end), (end.day(), end.time()).cmp(&(start.day(), start.time())));
    let is_short = months.signum() * rest as i32 == -1;
    Ok(Some(((months - i32::from(is_short) * months.signum()) / length).into()))
}

fn interval_of(unit: &Period, count: i64) -> Row<IntervalMonthDayNano> {
    let times = |length: i32| i32::try_from(count).ok()?.checked_mul(length);
    in_range(match *unit {
        Period::Months(months) => {
            times(months).map(|months| IntervalMonthDayNano::new(months, 0, 0))
        }
        Period::Week => times(7).map(|days| IntervalMonthDayNano::new(0, days, 0)),
        Period::DAY => times(1).map(|days| IntervalMonthDayNano::new(0, days, 0)),
        Period::Fixed(nanos) => {
            nanos.checked_mul(count).map(|nanos| IntervalMonthDayNano::new(0, 0, nanos))
        }
    })
}

/// As in PostgreSQL, a fraction of a month becomes days, of which it has 30, and that of a day becomes time.
fn scale_interval(
    interval: IntervalMonthDayNano,
    numerator: f64,
    denominator: f64,
) -> Row<IntervalMonthDayNano> {
    if denominator == 0.0 {
        return Err(arrow::error::ArrowError::DivideByZero.into());
    }
    let scaled = |count: f64| count * numerator / denominator;
    // Without rounding, a third of a month would be just short of 10 days.
    let rounded = |count: f64| (count * 1e11).round() / 1e11;
    let months = scaled(interval.months.into());
    let days = rounded(scaled(interval.days.into()) + months.fract() * 30.0);
    // A double lacks the digits for many years of microseconds, so whole seconds are scaled apart.
    let seconds = scaled((interval.nanoseconds / NANOS) as f64);
    let micros = scaled((interval.nanoseconds % NANOS) as f64 / 1e3)
        + (seconds.fract() + days.fract() * DAY as f64) * MICROS as f64;
    let whole = |count: f64, most: f64| (count.abs() < most).then_some(count as i64);
    let parts = || {
        let (months, days) = (whole(months, i32::MAX.into())?, whole(days, i32::MAX.into())?);
        let micros = whole(seconds, 1e10)? * MICROS + whole(micros.round(), 1e18)?;
        let nanos = micros.checked_mul(NANOS / MICROS)?;
        Some(IntervalMonthDayNano::new(months as i32, days as i32, nanos))
    };
    in_range(parts())
}

/// Each element is the first plus a multiple of the step, so the 31st stays the last of each month. Months and days
/// go by the session's calendar.
fn time_series(call: &Call) -> Result<ArrayRef> {
    let own = call.arguments[0].data_type();
    let (zone, working) = match is_instant(&own) {
        true => (call.zone, DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))),
        false => (Zone::named("UTC")?, TIMESTAMP),
    };
    let (starts, stops) = (counts(&call.cast(0, &working)?)?, counts(&call.cast(1, &working)?)?);
    let (steps, mut lists) = (Interval::read(call, 2)?, ListBuilder::new(Int64Builder::new()));
    for (row, bounds) in starts.iter().zip(&stops).enumerate() {
        let ((Some(start), Some(stop)), Some(step)) = (bounds, steps.get(row)) else {
            lists.append_null();
            continue;
        };
        let nth = |count: i32| {
            let local =
                add_months(zone.to_local(start, MICROS)?, step.months.checked_mul(count)?, MICROS)?;
            let local = local
                .checked_add(i64::from(step.days.checked_mul(count)?).checked_mul(DAY * MICROS)?)?;
            let day = if count == 0 || (step.months, step.days) == (0, 0) {
                start
            } else {
                earlier_instant(zone, local)?
            };
            day.checked_add((step.nanoseconds / 1000).checked_mul(count.into())?)
        };
        let direction = nth(1).ok_or_else(out_of_range)?.cmp(&start);
        if direction.is_eq() || stop.cmp(&start) == direction.reverse() {
            return exec_err!("the step of a sequence must lead from its start to its stop");
        }
        let times = (0..).map_while(nth).take_while(|time| time.cmp(&stop) != direction);
        lists.append_value(times.take(MAX_SERIES + 1).map(Some));
        if lists.values_ref().len() > MAX_SERIES {
            return exec_err!(
                "the sequences of one batch of rows have more than {MAX_SERIES} elements"
            );
        }
    }
    let lists = lists.finish();
    with_values(&lists, cast(&cast(lists.values(), &working)?, &own)?)
}

/// The 60th second is the start of the next minute.
fn local_time(year: i32, month: i32, day: i32, hour: i32, minute: i32, second: f64) -> Row<i64> {
    let [month_, day_, hour_, minute_] = [month, day, hour, minute].map(i32::cast_unsigned);
    let start = NaiveDate::from_ymd_opt(year, month_, day_)
        .and_then(|date| date.and_hms_opt(hour_, minute_, 0));
    let start = start.filter(|_| (0.0..=60.0).contains(&second)).ok_or_else(|| {
        exec_datafusion_err!(
            "there is no time {year}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}"
        )
    })?;
    Ok(Some(start.and_utc().timestamp_micros() + (second * 1e6).round() as i64))
}

/// What clocks in UTC show when those of `zone` first show `time`.
fn earlier_utc_time(time: i64, zone: &Zone) -> Row<i64> {
    in_range(earlier_instant(*zone, time))
}

/// The same interval, with each 24 hours as a day.
fn in_days(interval: IntervalMonthDayNano) -> Row<IntervalMonthDayNano> {
    let (day, months) = (i128::from(DAY * NANOS), interval.months);
    let nanos = i128::from(interval.days) * day + i128::from(interval.nanoseconds);
    in_range(
        (nanos / day)
            .try_into()
            .ok()
            .map(|days| IntervalMonthDayNano::new(months, days, (nanos % day) as i64)),
    )
}

fn micros(time: i64) -> Row<i64> {
    Ok(Some(time))
}

/// The pattern of `strftime` that means what one of MySQL and Trino does.
fn mysql_pattern(pattern: &str) -> Row<String> {
    let (mut translated, mut chars) = (String::new(), pattern.chars());
    while let Some(next) = chars.next() {
        if next != '%' {
            translated.push(next);
            continue;
        }
        match chars.next() {
            Some(
                same
                @ ('Y' | 'y' | 'm' | 'd' | 'H' | 'I' | 'S' | 'p' | 'j' | 'a' | 'b' | 'T' | '%'),
            ) => {
                translated.extend(['%', same]);
            }
            Some('i') => translated += "%M",
            Some('s') => translated += "%S",
            Some('h') => translated += "%I",
            Some('f') => translated += "%6f",
            Some('M') => translated += "%B",
            Some('W') => translated += "%A",
            Some('c') => translated += "%-m",
            Some('e') => translated += "%-d",
            Some('k') => translated += "%-H",
            _ => return exec_err!("the pattern '{pattern}' has a % field that is not supported"),
        }
    }
    if !translated.contains('%') {
        return exec_err!("the pattern '{pattern}' has no % field");
    }
    Ok(Some(translated))
}
