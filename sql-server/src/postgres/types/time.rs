//! Dates, times and intervals. PostgreSQL counts from the year 2000, in microseconds; finer digits are cut off.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::{BufMut, BytesMut};
use chrono::{Datelike, NaiveDate};
use iceberg_datafusion::arrow::array::{
    ArrayRef, Date32Array, IntervalMonthDayNanoArray, Time64MicrosecondArray,
    TimestampMicrosecondArray,
};
use iceberg_datafusion::arrow::datatypes::{
    DataType, IntervalMonthDayNano, IntervalMonthDayNanoType, Time64MicrosecondType,
};
use icesql_common::zones::{Zone, counts, per_second};

use super::decode::{Values, each, sized};
use super::encode::{Writer, primitive, put, put_bytes};
use super::{Format, Kind};
use crate::postgres::error::{PgError, Result, code};

const SECOND: i64 = 1_000_000;
const DAY: i64 = 86_400 * SECOND;
/// From 1970 to 2000.
const EPOCH_DAYS: i32 = 10_957;
const EPOCH: i64 = EPOCH_DAYS as i64 * DAY;

fn out_of_range() -> PgError {
    PgError::new(
        code::OUT_OF_RANGE,
        "a date or time is too far off for PostgreSQL's protocol; cast it to text",
    )
}

/// Appends the year, month and day, and gives what must follow the whole value.
fn put_day(days: i64, out: &mut BytesMut) -> Result<&'static str> {
    let date =
        i32::try_from(days).ok().and_then(NaiveDate::from_epoch_days).ok_or_else(out_of_range)?;
    let (is_common_era, year) = date.year_ce();
    put(out, format_args!("{year:04}-{:02}-{:02}", date.month(), date.day()))?;
    Ok(if is_common_era { "" } else { " BC" })
}

fn put_clock(micros: u64, out: &mut BytesMut) -> Result<()> {
    let (seconds, fraction) = (micros / SECOND as u64, micros % SECOND as u64);
    put(out, format_args!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60))?;
    if fraction == 0 { Ok(()) } else { put(out, format!(".{fraction:06}").trim_end_matches('0')) }
}

fn put_offset(seconds: i64, out: &mut BytesMut) -> Result<()> {
    let size = seconds.abs();
    put(out, format_args!("{}{:02}", if seconds < 0 { '-' } else { '+' }, size / 3600))?;
    match (size / 60 % 60, size % 60) {
        (0, 0) => Ok(()),
        (minutes, 0) => put(out, format_args!(":{minutes:02}")),
        (minutes, seconds) => put(out, format_args!(":{minutes:02}:{seconds:02}")),
    }
}

pub(super) fn put_date(days: i32, format: Format, out: &mut BytesMut) -> Result<()> {
    match format {
        Format::Text => put_day(days.into(), out).and_then(|era| put(out, era)),
        Format::Binary => {
            put_bytes(out, &days.checked_sub(EPOCH_DAYS).ok_or_else(out_of_range)?.to_be_bytes())
        }
    }
}

pub(super) fn time_writer(values: &ArrayRef, format: Format) -> Result<Writer> {
    primitive::<Time64MicrosecondType>(values, move |micros, out| match format {
        Format::Text => put_clock(micros.unsigned_abs(), out),
        Format::Binary => put_bytes(out, &micros.to_be_bytes()),
    })
}

/// The microseconds of a timestamp or duration, by its row.
fn micros(values: &ArrayRef) -> Result<impl Fn(usize) -> Result<i64> + use<>> {
    let units = match values.data_type() {
        DataType::Timestamp(unit, _) | DataType::Duration(unit) => per_second(*unit),
        _ => SECOND,
    };
    let counts = counts(values)?;
    Ok(move |row| match units > SECOND {
        true => Ok(counts.value(row).div_euclid(units / SECOND)),
        false => counts.value(row).checked_mul(SECOND / units).ok_or_else(out_of_range),
    })
}

/// With a zone, the values are instants.
pub(super) fn timestamp_writer(
    values: &ArrayRef,
    zone: Option<Zone>,
    format: Format,
) -> Result<Writer> {
    let micros = micros(values)?;
    Ok(Box::new(move |row, out| {
        let micros = micros(row)?;
        if format == Format::Binary {
            return put_bytes(
                out,
                &micros.checked_sub(EPOCH).ok_or_else(out_of_range)?.to_be_bytes(),
            );
        }
        let offset = zone.map(|zone| zone.offset_at(micros.div_euclid(SECOND)));
        let local = micros.checked_add(offset.unwrap_or(0) * SECOND).ok_or_else(out_of_range)?;
        let era = put_day(local.div_euclid(DAY), out)?;
        out.put_u8(b' ');
        put_clock(local.rem_euclid(DAY) as u64, out)?;
        offset.map_or(Ok(()), |offset| put_offset(offset, out))?;
        put(out, era)
    }))
}

pub(super) fn interval_writer(values: &ArrayRef, format: Format) -> Result<Writer> {
    if matches!(values.data_type(), DataType::Duration(_)) {
        let micros = micros(values)?;
        return Ok(Box::new(move |row, out| {
            let micros = micros(row)?;
            put_interval(0, (micros / DAY) as i32, micros % DAY, format, out)
        }));
    }
    primitive::<IntervalMonthDayNanoType>(values, move |it, out| {
        put_interval(it.months, it.days, it.nanoseconds / 1000, format, out)
    })
}

fn put_interval(
    months: i32,
    days: i32,
    micros: i64,
    format: Format,
    out: &mut BytesMut,
) -> Result<()> {
    if format == Format::Binary {
        out.put_i64(micros);
        out.put_i32(days);
        out.put_i32(months);
        return Ok(());
    }
    let (mut gap, mut follows_minus) = ("", false);
    for (count, unit) in [(months / 12, "year"), (months % 12, "mon"), (days, "day")]
        .into_iter()
        .filter(|part| part.0 != 0)
    {
        let (plus, plural) =
            (if follows_minus && count > 0 { "+" } else { "" }, if count == 1 { "" } else { "s" });
        put(out, format_args!("{gap}{plus}{count} {unit}{plural}"))?;
        (gap, follows_minus) = (" ", count < 0);
    }
    if micros == 0 && !gap.is_empty() {
        return Ok(());
    }
    put(
        out,
        format_args!(
            "{gap}{}",
            if micros < 0 {
                "-"
            } else if follows_minus {
                "+"
            } else {
                ""
            }
        ),
    )?;
    put_clock(micros.unsigned_abs(), out)
}

/// The lowest and highest counts stand for infinity, which no column holds.
pub(super) fn from_binary(
    values: &Values<'_>,
    kind: Kind,
    invalid: impl Fn() -> PgError,
) -> Result<ArrayRef> {
    let micros =
        |bytes: &[u8]| sized(bytes).map(i64::from_be_bytes).filter(|&micros| micros != i64::MIN);
    let number =
        |bytes: &[u8]| sized(bytes).map(i32::from_be_bytes).filter(|&number| number != i32::MIN);
    Ok(match kind {
        Kind::Date => Arc::new(Date32Array::from(each(values, |bytes| {
            number(bytes).and_then(|days| days.checked_add(EPOCH_DAYS)).ok_or_else(&invalid)
        })?)),
        Kind::Time => Arc::new(Time64MicrosecondArray::from(each(values, |bytes| {
            micros(bytes).filter(|micros| (0..DAY).contains(micros)).ok_or_else(&invalid)
        })?)),
        Kind::Interval => {
            let interval = |bytes: &[u8]| {
                Some(IntervalMonthDayNano::new(
                    number(bytes.get(12..)?)?,
                    number(&bytes[8..12])?,
                    micros(&bytes[..8])?.checked_mul(1000)?,
                ))
            };
            Arc::new(IntervalMonthDayNanoArray::from(each(values, |bytes| {
                interval(bytes).ok_or_else(&invalid)
            })?))
        }
        _ => {
            let times = each(values, |bytes| {
                micros(bytes).and_then(|micros| micros.checked_add(EPOCH)).ok_or_else(&invalid)
            })?;
            Arc::new(
                TimestampMicrosecondArray::from(times)
                    .with_timezone_opt((kind == Kind::Timestamptz).then_some("UTC")),
            )
        }
    })
}

/// The text in ISO's form, if its date is spelled in another way that has only one meaning.
pub(super) fn as_postgres_reads(text: &str, kind: Kind) -> Cow<'_, str> {
    const SPELLINGS: [&str; 7] =
        ["%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%B %d %Y", "%B %d, %Y", "%d-%B-%Y", "%d %B %Y"];
    let is_iso = matches!(text.as_bytes(), [_, _, _, _, b'-', _, _, b'-', _, b'0'..=b'9', ..]);
    let has_date = matches!(kind, Kind::Date | Kind::Timestamp | Kind::Timestamptz);
    let read = |spelling: &&str| {
        let (date, rest) = chrono::NaiveDate::parse_and_remainder(text.trim(), spelling).ok()?;
        // A year of two digits could be a day.
        (chrono::Datelike::year(&date) >= 1000 && (rest.is_empty() || rest.starts_with([' ', 'T'])))
            .then(|| format!("{date}{rest}"))
    };
    match (has_date && !is_iso).then(|| SPELLINGS.iter().find_map(read)).flatten() {
        Some(iso) => without_offset(&iso, kind).to_owned().into(),
        None => without_offset(text, kind).into(),
    }
}

/// PostgreSQL passes over an offset in a value that has no zone, and pgjdbc always sends one.
fn without_offset(text: &str, kind: Kind) -> &str {
    let start = match kind {
        Kind::Date | Kind::Timestamp => "2000-01-01".len(),
        Kind::Time => "00:00".len(),
        _ => return text,
    };
    let text = text.trim();
    let offset =
        text.get(start..).and_then(|rest| rest.rfind(['+', '-', 'Z'])).map(|at| start + at);
    let offset = offset
        .filter(|&at| text[at + 1..].bytes().all(|byte| byte.is_ascii_digit() || byte == b':'));
    let local = offset.map_or(text, |at| text[..at].trim_end());
    match kind {
        Kind::Date => {
            local.strip_suffix("00:00:00").map_or(local, |date| date.trim_end_matches([' ', 'T']))
        }
        _ => local,
    }
}
