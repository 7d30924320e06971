//! The functions that make dates and times of text, of numbers and of each other.

use std::sync::Arc;

use chrono::format::{Fixed, Item, Parsed, parse_and_remainder};
use chrono::{DateTime, NaiveDateTime, Weekday};
use datafusion::arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use datafusion::arrow::compute::{cast, cast_with_options};
use datafusion::arrow::datatypes::{DataType, Decimal128Type, Int64Type, TimeUnit};
use datafusion::common::{ScalarValue, exec_err};
use datafusion::error::Result;
use icesql_common::zones::{STRICT, Zone, counts, out_of_range, per_second};

use super::pattern::{Dialect, LastPattern, Part, Pattern, Token};
use super::{NANOS, earlier_offset, is_instant, is_text, unit_of, working_type};
use crate::definition::{Call, Definition};

pub static TO_TIMESTAMP: Definition = Definition {
    names: &["to_timestamp"],
    takes: "a number, a date or time, or text and any patterns",
    returns: |types, zone| instant(types, TimeUnit::Microsecond, zone),
    run: |call| match call.arguments[0].data_type().is_numeric() {
        true => from_seconds(call),
        false => convert(call, call.result),
    },
};

/// A number counts the unit of the result, here and in the three below.
pub static TO_TIMESTAMP_SECONDS: Definition = Definition {
    names: &["to_timestamp_seconds"],
    returns: |types, zone| instant(types, TimeUnit::Second, zone),
    run: |call| convert(call, call.result),
    ..TO_TIMESTAMP
};

pub static TO_TIMESTAMP_MILLIS: Definition = Definition {
    names: &["to_timestamp_millis"],
    returns: |types, zone| instant(types, TimeUnit::Millisecond, zone),
    ..TO_TIMESTAMP_SECONDS
};

pub static TO_TIMESTAMP_MICROS: Definition = Definition {
    names: &["to_timestamp_micros"],
    returns: |types, zone| instant(types, TimeUnit::Microsecond, zone),
    ..TO_TIMESTAMP_SECONDS
};

pub static TO_TIMESTAMP_NANOS: Definition = Definition {
    names: &["to_timestamp_nanos"],
    returns: |types, zone| instant(types, TimeUnit::Nanosecond, zone),
    ..TO_TIMESTAMP_SECONDS
};

pub static TO_DATE: Definition = Definition {
    names: &["to_date"],
    returns: |types, _| suits(types).then_some(DataType::Date32),
    ..TO_TIMESTAMP_SECONDS
};

pub static TO_TIME: Definition = Definition {
    names: &["to_time"],
    takes: "a timestamp, or text and any patterns",
    returns: |types, _| {
        (suits(types) && !types[0].is_numeric()).then_some(DataType::Time64(TimeUnit::Nanosecond))
    },
    ..TO_TIMESTAMP_SECONDS
};

pub static TO_UNIXTIME: Definition = Definition {
    names: &["to_unixtime"],
    returns: |types, _| suits(types).then_some(DataType::Int64),
    run: |call| {
        let seconds = DataType::Timestamp(TimeUnit::Second, Some("UTC".into()));
        Ok(Arc::new(counts(&convert(call, &seconds)?)?))
    },
    ..TO_TIMESTAMP
};

/// Type resolution turns a zone into the label of the result.
pub static FROM_UNIXTIME: Definition = Definition {
    names: &["from_unixtime"],
    takes: "seconds since 1970, and optionally a time zone",
    returns: |types, zone| {
        let [seconds, named @ ..] = types else { return None };
        let suits = (seconds.is_numeric() || seconds.is_null())
            && named.len() <= 1
            && named.iter().all(is_text);
        suits.then(|| DataType::Timestamp(TimeUnit::Microsecond, Some(zone.into())))
    },
    run: |call| match call.arguments.len() {
        1 => from_seconds(call),
        _ => exec_err!("from_unixtime needs a literal as its time zone"),
    },
};

/// Each takes text, any patterns, and last an example of the type to give.
pub(crate) static KERNELS: &[Definition] = &[
    PARSE_TIME,
    Definition {
        names: &["spark_parse_time"],
        run: |call| by_example(call, Reading { as_spark: true, gives_null: false }),
        ..PARSE_TIME
    },
    Definition {
        names: &["spark_try_parse_time"],
        run: |call| by_example(call, Reading { as_spark: true, gives_null: true }),
        ..PARSE_TIME
    },
];

const PARSE_TIME: Definition = Definition {
    names: &["try_parse_time"],
    takes: "text and patterns",
    returns: |types, _| {
        types
            .split_last()
            .filter(|(_, texts)| texts.len() > 1 && suits(texts))
            .map(|it| it.0.clone())
    },
    run: |call| by_example(call, Reading { as_spark: false, gives_null: true }),
};

#[derive(Clone, Copy, Default)]
struct Reading {
    /// Whether patterns are Spark's alone, and a local time that the clocks repeat means the earlier instant.
    as_spark: bool,
    /// Whether text that fits no pattern is NULL, and not an error.
    gives_null: bool,
}

fn by_example(call: &Call, reading: Reading) -> Result<ArrayRef> {
    let arguments = &call.arguments[..call.arguments.len() - 1];
    read_by_patterns(&Call { arguments, ..*call }, call.result, reading)
}

/// Reads a column by one of Spark's patterns, with NULL for text that does not fit.
pub(crate) fn parse_as_spark(
    texts: ArrayRef,
    pattern: &str,
    to: &DataType,
    zone: Zone,
) -> Result<ArrayRef> {
    let (rows, arguments) = (texts.len(), &[texts.into(), ScalarValue::from(pattern).into()]);
    let call = Call { name: "from_json", arguments, rows, result: to, zone };
    read_by_patterns(&call, to, Reading { as_spark: true, gives_null: true })
}

fn suits(types: &[DataType]) -> bool {
    match types {
        [] => false,
        [value] => value.is_numeric() || working_type(value).is_some(),
        _ => types.iter().all(is_text),
    }
}

fn instant(types: &[DataType], unit: TimeUnit, zone: &str) -> Option<DataType> {
    suits(types).then(|| DataType::Timestamp(unit, Some(zone.into())))
}

fn from_seconds(call: &Call) -> Result<ArrayRef> {
    let micros = call.cast(0, &DataType::Decimal128(38, 6))?;
    let micros = micros.as_primitive::<Decimal128Type>();
    let micros =
        micros.try_unary::<_, Int64Type, _>(|n| n.try_into().map_err(|_| out_of_range()))?;
    Ok(cast(&micros, call.result)?)
}

/// Casts a lone argument. Text with patterns is read by the first that fits.
fn convert(call: &Call, to: &DataType) -> Result<ArrayRef> {
    if call.arguments[0].data_type().is_numeric() {
        let count = if *to == DataType::Date32 { DataType::Int32 } else { DataType::Int64 };
        return Ok(cast(&call.cast(0, &count)?, to)?);
    }
    if call.arguments.len() == 1 {
        return call.cast(0, to);
    }
    read_by_patterns(call, to, Reading::default())
}

fn read_by_patterns(call: &Call, to: &DataType, reading: Reading) -> Result<ArrayRef> {
    let compile = |text: &str| {
        if reading.as_spark {
            Pattern::new(text, Dialect::Spark)
        } else {
            Pattern::for_parsing(text)
        }
    };

    let (texts, unit) = (call.texts(0)?, unit_of(to));
    let patterns = (1..call.arguments.len()).map(|index| call.texts(index));
    let patterns = patterns.collect::<Result<Vec<_>>>()?;
    let mut compiled: Vec<_> = patterns.iter().map(|_| LastPattern::new()).collect();
    let read = |(row, text): (usize, Option<&str>)| {
        let mut failure = None;
        for (patterns, last) in patterns.iter().zip(&mut compiled) {
            let Some(written) = patterns.is_valid(row).then(|| patterns.value(row)) else {
                continue;
            };
            let pattern = last.get(written, compile)?;
            let Some(text) = text else { continue };
            let Some((local, offset)) = parse(text, pattern, call.zone, reading.as_spark) else {
                failure = Some((text, written));
                continue;
            };
            let (local, units) = (local.and_utc(), per_second(unit));
            let seconds = local.timestamp() - if is_instant(to) { offset } else { 0 };
            let fraction = i64::from(local.timestamp_subsec_nanos()) / (NANOS / units);
            let count = seconds.checked_mul(units).and_then(|count| count.checked_add(fraction));
            return Ok(Some(count.ok_or_else(out_of_range)?));
        }
        match failure.filter(|_| !reading.gives_null) {
            Some((text, pattern)) => exec_err!("'{text}' is not a date or time like '{pattern}'"),
            None => Ok(None),
        }
    };
    let times = texts.iter().enumerate().map(read).collect::<Result<Int64Array>>()?;
    let read_as = if is_instant(to) { to.clone() } else { DataType::Timestamp(unit, None) };
    Ok(cast_with_options(&cast(&times, &read_as)?, to, &STRICT)?)
}

/// The local time that `text` states, and its offset from UTC.
fn parse(
    text: &str,
    pattern: &Pattern,
    mut zone: Zone,
    as_spark: bool,
) -> Option<(NaiveDateTime, i64)> {
    let mut fields = Parsed::new();
    let rest = match pattern {
        Pattern::Letters(dialect, tokens) => {
            read_tokens(&mut fields, text, tokens, *dialect, as_spark)?
        }
        // chrono would skip a zone's name.
        Pattern::Strftime(items) => {
            let mut rest = text;
            for item in items {
                if *item == Item::Fixed(Fixed::TimezoneName) {
                    let (name, after) = rest.split_at(rest.find(' ').unwrap_or(rest.len()));
                    (zone, rest) = (Zone::named(name).ok()?, after);
                } else {
                    rest = parse_and_remainder(&mut fields, rest, std::iter::once(item)).ok()?;
                }
            }
            rest
        }
    };
    if !(if as_spark { rest } else { rest.trim() }).is_empty() {
        return None;
    }
    if let Some(seconds) = fields.timestamp() {
        let (offset, nanos) = (zone.offset_at(seconds), fields.nanosecond().unwrap_or(0));
        let local = DateTime::from_timestamp(seconds.checked_add(offset)?, nanos)?;
        return Some((local.naive_utc(), offset));
    }
    fill_in(&mut fields);
    let local = fields.to_naive_date().ok()?.and_time(fields.to_naive_time().ok()?);
    let offset_of_local = if as_spark { earlier_offset } else { Zone::offset_of_local };
    let in_zone = || offset_of_local(zone, local.and_utc().timestamp());
    Some((local, fields.offset().map_or_else(in_zone, Into::into)))
}

/// Gives the fields that a pattern leaves out their lowest values. A field that is set stays.
fn fill_in(fields: &mut Parsed) {
    let has_week = fields.isoweek().or(fields.week_from_mon()).or(fields.week_from_sun()).is_some();
    if fields.year().or(fields.year_mod_100()).or(fields.isoyear()).is_none() {
        fields.set_year(1970).ok();
    }
    if has_week {
        fields.set_weekday(Weekday::Mon).ok();
    } else if fields.ordinal().is_none() {
        fields.set_month(1).ok();
        fields.set_day(1).ok();
    }
    fields.set_ampm(false).ok();
    fields.set_hour12(12).ok();
    fields.set_minute(0).ok();
    fields.set_second(0).ok();
}

/// Reads the start of `text`, and gives the rest. If `is_strict`, spaces and the widths of numbers must be the pattern's.
fn read_tokens<'a>(
    fields: &mut Parsed,
    mut text: &'a str,
    tokens: &[Token],
    dialect: Dialect,
    is_strict: bool,
) -> Option<&'a str> {
    let trimmed = |text: &'a str| if is_strict { text } else { text.trim_start() };
    for (index, token) in tokens.iter().enumerate() {
        let is_followed_by_digits =
            matches!(tokens.get(index + 1), Some(Token::Number(..) | Token::Fraction(_)));
        let most = |width: usize| if is_followed_by_digits { width.max(1) } else { 9 };
        text = match *token {
            Token::Literal(' ') if !is_strict => text.trim_start(),
            Token::Literal(letter) => text.strip_prefix(letter)?,
            Token::Number(part, width) => {
                let (digits, rest) = digits(trimmed(text), most(width));
                let may_be_longer =
                    width == 1 || matches!((part, width), (Part::DayOfYear, 2) | (Part::Year, 3));
                if is_strict && (digits.len() < width || digits.len() > width && !may_be_longer) {
                    return None;
                }
                set(fields, part, digits.parse().ok()?, dialect)?;
                rest
            }
            Token::Name { part, letters, .. } => {
                let text = trimmed(text);
                let (name, number) = part.names().iter().zip(1..).find_map(|(name, number)| {
                    let name = &name[..letters.min(name.len())];
                    text.get(..name.len())?.eq_ignore_ascii_case(name).then_some((name, number))
                })?;
                set(fields, part, number, dialect)?;
                &text[name.len()..]
            }
            Token::Fraction(width) => {
                let (digits, rest) = digits(text, if is_strict { width } else { most(width) });
                fields.set_nanosecond(format!("{digits:0<9}").parse().ok()?).ok()?;
                rest
            }
            Token::Offset { .. } => {
                let (offset, rest) = offset(trimmed(text))?;
                fields.set_offset(offset).ok()?;
                rest
            }
        };
    }
    Some(text)
}

fn digits(text: &str, most: usize) -> (&str, &str) {
    text.split_at(text.bytes().take(most).take_while(u8::is_ascii_digit).count())
}

/// `Z`, `+01`, `+0130` or `+01:30`, in seconds.
fn offset(text: &str) -> Option<(i64, &str)> {
    let sign = match text.chars().next()? {
        'Z' => return Some((0, &text[1..])),
        '+' => 1,
        '-' => -1,
        _ => return None,
    };
    let (hours, rest) = digits(&text[1..], 2);
    let (minutes, rest) = digits(rest.strip_prefix(':').unwrap_or(rest), 2);
    let (hours, minutes) = (hours.parse::<i64>().ok()?, minutes.parse::<i64>().unwrap_or(0));
    (hours < 24 && minutes < 60).then_some((sign * (hours * 3600 + minutes * 60), rest))
}

fn set(fields: &mut Parsed, part: Part, value: i64, dialect: Dialect) -> Option<()> {
    let weekday = |from_monday: i64| Weekday::try_from(u8::try_from(from_monday).ok()?).ok();
    let set = match part {
        Part::Year => fields.set_year(value),
        Part::YearOfCentury if dialect == Dialect::Spark && value < 100 => {
            fields.set_year(2000 + value)
        }
        Part::YearOfCentury => fields.set_year_mod_100(value),
        Part::IsoYear => fields.set_isoyear(value),
        Part::Quarter => fields.set_quarter(value),
        Part::Month => fields.set_month(value),
        Part::IsoWeek => fields.set_isoweek(value),
        Part::DayOfYear => fields.set_ordinal(value),
        Part::Day => fields.set_day(value),
        Part::Weekday => fields.set_weekday(weekday(value - 1)?),
        Part::WeekdayFromSunday => fields.set_weekday(weekday(value - 1)?.pred()),
        Part::HalfDay => fields.set_ampm(value == 2),
        Part::Hour => fields.set_hour(value),
        Part::Hour1To12 => fields.set_hour12(value),
        Part::Hour0To11 if value < 12 => fields.set_hour12(if value == 0 { 12 } else { value }),
        Part::Hour1To24 if (1..=24).contains(&value) => fields.set_hour(value % 24),
        Part::Minute => fields.set_minute(value),
        Part::Second => fields.set_second(value),
        Part::SecondOfDay => (fields.set_hour(value / 3600))
            .and_then(|()| fields.set_minute(value / 60 % 60))
            .and_then(|()| fields.set_second(value % 60)),
        Part::Hour0To11 | Part::Hour1To24 | Part::WeekOfYear | Part::WeekOfMonth => return None,
    };
    set.ok()
}
