//! `to_char` and `date_format`.

use std::fmt::{self, Write};
use std::sync::Arc;

use chrono::format::DelayedFormat;
use chrono::{DateTime, Datelike, FixedOffset, NaiveDate, NaiveTime, Timelike};
use datafusion::arrow::array::{Array, ArrayRef, StringArray, StringBuilder};
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::util::display::{ArrayFormatter, DurationFormat, FormatOptions};
use datafusion::common::{ScalarValue, exec_datafusion_err, exec_err};
use datafusion::error::Result;
use icesql_common::zones::{Zone, counts, out_of_range, per_second};

use super::pattern::{Case, Dialect, LastPattern, Part, Pattern, Token};
use super::{NANOS, TIMESTAMP, is_instant, is_text, unit_of, working_type};
use crate::definition::{Call, Definition};

pub static TO_CHAR: Definition = Definition {
    names: &["to_char"],
    takes: "a date or time and a pattern",
    returns: |types, _| {
        let [value, pattern] = types else { return None };
        let is_time = working_type(value).is_some() || matches!(value, DataType::Duration(_));
        (is_time && is_text(pattern)).then_some(DataType::Utf8)
    },
    run: |call| format(call, Dialect::Postgres),
};

pub static DATE_FORMAT: Definition =
    Definition { names: &["date_format"], run: |call| format(call, Dialect::Spark), ..TO_CHAR };

/// `date_format` of a column.
pub(crate) fn format_as_spark(values: &ArrayRef, pattern: &str, zone: Zone) -> Result<ArrayRef> {
    let arguments = &[Arc::clone(values).into(), ScalarValue::from(pattern).into()];
    format(
        &Call { name: "date_format", arguments, rows: values.len(), result: &DataType::Utf8, zone },
        Dialect::Spark,
    )
}

/// A local time. A time of day has no date and no offset.
struct Moment {
    date: Option<NaiveDate>,
    time: NaiveTime,
    offset: Option<FixedOffset>,
}

fn format(call: &Call, dialect: Dialect) -> Result<ArrayRef> {
    let (given, patterns) = (call.arguments[0].data_type(), call.texts(1)?);
    if matches!(given, DataType::Duration(_)) {
        return durations(&call.array(0)?, patterns.iter());
    }
    let data_type = working_type(&given).unwrap_or(TIMESTAMP);
    let (zone, units) = (call.zone.reading(&data_type)?, per_second(unit_of(&data_type)));
    let has_date = matches!(data_type, DataType::Timestamp(..));
    let moment = |count: i64| {
        let (seconds, nanos) = (count.div_euclid(units), count.rem_euclid(units) * (NANOS / units));
        let (offset, shift) = match is_instant(&data_type) {
            true => (zone.offset_at(seconds), 1),
            false => (zone.offset_of_local(seconds), 0),
        };
        let local = seconds.checked_add(offset * shift)?;
        let local = DateTime::from_timestamp(local, nanos.try_into().ok()?)?;
        Some(Moment {
            date: has_date.then(|| local.date_naive()),
            time: local.time(),
            offset: FixedOffset::east_opt(offset.try_into().ok()?).filter(|_| has_date),
        })
    };
    let (mut texts, mut last) = (StringBuilder::new(), LastPattern::new());
    for (count, text) in counts(&call.cast(0, &data_type)?)?.iter().zip(&patterns) {
        let pattern = text.map(|text| last.get(text, |text| Pattern::new(text, dialect)));
        let (Some(count), Some(pattern)) = (count, pattern.transpose()?) else {
            texts.append_null();
            continue;
        };
        write(&mut texts, pattern, &moment(count).ok_or_else(out_of_range)?).map_err(|_| {
            let text = text.unwrap_or_default();
            exec_datafusion_err!("the pattern '{text}' has a field that a {data_type} lacks")
        })?;
        texts.append_value("");
    }
    Ok(Arc::new(texts.finish()))
}

fn durations<'a>(
    values: &ArrayRef,
    styles: impl Iterator<Item = Option<&'a str>>,
) -> Result<ArrayRef> {
    let texts = styles.enumerate().map(|(row, style)| {
        let style = match style.map(str::to_lowercase).as_deref() {
            Some("iso8601") => DurationFormat::ISO8601,
            Some("pretty") => DurationFormat::Pretty,
            Some(other) => {
                return exec_err!(
                    "a duration is formatted as 'ISO8601' or 'pretty', not '{other}'"
                );
            }
            None => return Ok(None),
        };
        let cells =
            ArrayFormatter::try_new(values, &FormatOptions::new().with_duration_format(style))?;
        Ok(values.is_valid(row).then(|| cells.value(row).to_string()))
    });
    Ok(Arc::new(texts.collect::<Result<StringArray>>()?))
}

fn write(out: &mut impl Write, pattern: &Pattern, moment: &Moment) -> fmt::Result {
    let (date, time) = (moment.date, Some(moment.time));
    match (pattern, &moment.offset) {
        (Pattern::Letters(_, tokens), _) => {
            tokens.iter().try_for_each(|token| write_token(out, *token, moment))
        }
        (Pattern::Strftime(items), Some(offset)) => {
            DelayedFormat::new_with_offset(date, time, offset, items.iter()).write_to(out)
        }
        (Pattern::Strftime(items), None) => {
            DelayedFormat::new(date, time, items.iter()).write_to(out)
        }
    }
}

fn write_token(out: &mut impl Write, token: Token, moment: &Moment) -> fmt::Result {
    match token {
        Token::Literal(letter) => out.write_char(letter),
        Token::Number(part, width) => {
            write!(out, "{:0width$}", moment.get(part).ok_or(fmt::Error)?)
        }
        Token::Name { part, letters, width, case } => {
            let index = moment.get(part).and_then(|number| usize::try_from(number - 1).ok());
            let name = index.and_then(|index| part.names().get(index)).ok_or(fmt::Error)?;
            let name = &name[..letters.min(name.len())];
            match case {
                Case::Upper => write!(out, "{:width$}", name.to_uppercase()),
                Case::Lower => write!(out, "{:width$}", name.to_lowercase()),
                Case::Title => write!(out, "{name:width$}"),
            }
        }
        Token::Fraction(digits) => {
            out.write_str(&format!("{:09}", moment.time.nanosecond())[..digits])
        }
        Token::Offset { separator, has_minutes, zero_is_z } => {
            let minutes = moment.offset.ok_or(fmt::Error)?.local_minus_utc() / 60;
            if minutes == 0 && zero_is_z {
                return out.write_char('Z');
            }
            write!(out, "{}{:02}", if minutes < 0 { '-' } else { '+' }, minutes.abs() / 60)?;
            match has_minutes || minutes % 60 != 0 {
                true => write!(out, "{separator}{:02}", minutes.abs() % 60),
                false => Ok(()),
            }
        }
    }
}

impl Moment {
    fn get(&self, part: Part) -> Option<i64> {
        let (date, time) = (self.date, self.time);
        Some(i64::from(match part {
            Part::Year => return Some(date?.year().into()),
            Part::IsoYear => return Some(date?.iso_week().year().into()),
            Part::YearOfCentury => date?.year().unsigned_abs() % 100,
            Part::Quarter => date?.quarter(),
            Part::Month => date?.month(),
            Part::IsoWeek => date?.iso_week().week(),
            Part::WeekOfYear => date?.ordinal0() / 7 + 1,
            Part::WeekOfMonth => date?.day0() / 7 + 1,
            Part::DayOfYear => date?.ordinal(),
            Part::Day => date?.day(),
            Part::Weekday => date?.weekday().number_from_monday(),
            Part::WeekdayFromSunday => date?.weekday().number_from_sunday(),
            Part::HalfDay => time.hour() / 12 + 1,
            Part::Hour => time.hour(),
            Part::Hour1To12 => time.hour12().1,
            Part::Hour0To11 => time.hour() % 12,
            Part::Hour1To24 => (time.hour() + 23) % 24 + 1,
            Part::Minute => time.minute(),
            Part::Second => time.second(),
            Part::SecondOfDay => time.num_seconds_from_midnight(),
        }))
    }
}
