//! Times and intervals as the text that PostgreSQL gives them.

use std::fmt::Write;

use arrow::array::{Array, AsArray, StringViewArray, StringViewBuilder};
use arrow::compute::cast;
use arrow::compute::kernels::cast_utils::string_to_datetime;
use arrow::datatypes::{DataType, IntervalMonthDayNanoType, IntervalUnit};
use arrow::error::Result;
use chrono::{DateTime, Utc};

use super::zones::{Zone, counts, out_of_range, per_second};

const NANOS: i64 = 1_000_000_000;
const DAY: i64 = 86_400;

/// Timestamps, times, durations or intervals as text. Instants are shown in `zone`.
pub(super) fn format(values: &dyn Array, zone: Zone) -> Result<StringViewArray> {
    use DataType::{Duration, Time32, Time64, Timestamp};
    let data_type = values.data_type();
    let (Timestamp(unit, _) | Time32(unit) | Time64(unit) | Duration(unit)) = data_type else {
        let spans = cast(values, &DataType::Interval(IntervalUnit::MonthDayNano))?;
        return each(spans.as_primitive::<IntervalMonthDayNanoType>(), |out, span| {
            interval(out, span.months, span.days.into(), span.nanoseconds);
            Ok(())
        });
    };
    let (day, to_nanos) = (DAY * per_second(*unit), NANOS / per_second(*unit));
    each(&counts(values)?, |out, count| {
        match data_type {
            Timestamp(_, label) => {
                let seconds = count.div_euclid(per_second(*unit));
                let offset = label.as_ref().map(|_| zone.offset_at(seconds));
                let local = seconds.saturating_add(offset.unwrap_or(0));
                let date = DateTime::from_timestamp(local, 0).ok_or_else(out_of_range)?;
                write!(out, "{} ", date.date_naive()).ok();
                let fraction = count.rem_euclid(per_second(*unit)) * to_nanos;
                clock(out, local.rem_euclid(DAY) * NANOS + fraction);
                offset.into_iter().for_each(|offset| utc_offset(out, offset));
            }
            Duration(_) => interval(out, 0, count / day, count % day * to_nanos),
            _ => clock(out, count.saturating_mul(to_nanos)),
        }
        Ok(())
    })
}

fn each<T>(
    values: impl IntoIterator<Item = Option<T>>,
    write: impl Fn(&mut String, T) -> Result<()>,
) -> Result<StringViewArray> {
    let (mut texts, mut text) = (StringViewBuilder::new(), String::new());
    for value in values {
        text.clear();
        let written = value.map(|value| write(&mut text, value)).transpose()?;
        texts.append_option(written.map(|()| &text));
    }
    Ok(texts.finish())
}

/// `08:00:00.5`, without a sign.
fn clock(out: &mut String, nanos: i64) {
    let (seconds, fraction) = ((nanos / NANOS).abs(), (nanos % NANOS).abs());
    write!(out, "{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60).ok();
    if fraction != 0 {
        write!(out, ".{fraction:09}").ok();
        out.truncate(out.trim_end_matches('0').len());
    }
}

/// `+01` or `-03:30`.
fn utc_offset(out: &mut String, seconds: i64) {
    out.push(if seconds < 0 { '-' } else { '+' });
    clock(out, seconds * NANOS);
    for unit in [60, 3600] {
        out.truncate(out.len() - if seconds % unit == 0 { 3 } else { 0 });
    }
}

/// `1 year 2 mons -3 days +04:05:06`.
fn interval(out: &mut String, months: i32, days: i64, nanos: i64) {
    let parts = [(i64::from(months / 12), "year"), ((months % 12).into(), "mon"), (days, "day")];
    let mut plus = "";
    for (count, unit) in parts.into_iter().filter(|(count, _)| *count != 0) {
        let (sign, plural) = (if count > 0 { plus } else { "" }, if count == 1 { "" } else { "s" });
        write!(out, "{sign}{count} {unit}{plural} ").ok();
        plus = if count < 0 { "+" } else { "" };
    }
    if nanos == 0 && out.pop().is_some() {
        return;
    }
    out.push_str(if nanos < 0 { "-" } else { plus });
    clock(out, nanos);
}

/// Timestamps with the seconds that Arrow needs, where they end at the minute.
pub(super) fn with_seconds(texts: &StringViewArray) -> StringViewArray {
    const MINUTES_END: usize = "2025-01-01 08:00".len();
    let lacks_them = |text: &str| {
        let bytes = text.as_bytes();
        text.is_char_boundary(MINUTES_END)
            && bytes[MINUTES_END - 3] == b':'
            && bytes.get(MINUTES_END) != Some(&b':')
    };
    if !texts.iter().flatten().any(lacks_them) {
        return texts.clone();
    }
    let complete = |text: &str| match lacks_them(text) {
        true => [&text[..MINUTES_END], ":00", &text[MINUTES_END..]].concat(),
        false => text.to_owned(),
    };
    texts.iter().map(|text| text.map(complete)).collect()
}

/// The date in the text of a timestamp with an offset. Arrow would give the date in UTC.
pub(super) fn date_as_written(text: &str) -> &str {
    let is_timestamp = || string_to_datetime(&Utc, text);
    text.get(..10).filter(|_| text.len() > 10 && is_timestamp().is_ok()).unwrap_or(text)
}

/// The text of an interval with `04:05:06` spelled out, as Arrow reads it.
pub(super) fn with_named_units(text: &str) -> String {
    let spell = |word: &str| {
        let word = word.trim_start_matches('+');
        let (sign, digits) = word.strip_prefix('-').map_or(("", word), |digits| ("-", digits));
        if !(2..=3).contains(&digits.split(':').count()) {
            return word.to_owned();
        }
        let parts = digits.split(':').zip(["hours", "minutes", "seconds"]);
        parts.map(|(count, unit)| format!("{sign}{count} {unit} ")).collect()
    };
    text.split_whitespace().map(spell).collect::<Vec<_>>().join(" ").trim_end().to_owned()
}
