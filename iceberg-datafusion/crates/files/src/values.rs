//! Finds the type that holds every value of a text column without loss, and converts to it.
//!
//! Whatever is in doubt stays text: `007`, `+4712345678`, numbers mixed with words.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, NullArray, PrimitiveArray, StringViewArray};
use arrow::compute::kernels::cast_utils::{Parser, parse_decimal, string_to_datetime};
use arrow::datatypes::{
    ArrowPrimitiveType, DECIMAL128_MAX_PRECISION, DataType, Date32Type, Decimal128Type,
    Float64Type, Int64Type, Time64MicrosecondType, TimeUnit, TimestampMicrosecondType,
};
use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, NaiveTime, Utc};

const CLOCKS: [&str; 4] = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f %p", "%I:%M %p"];
const UNITS: &str = "$€£¥₹₩₽₺₪₫￥元円%";
const MAX_DIGITS: usize = DECIMAL128_MAX_PRECISION as usize;

/// How a file spells numbers and times.
#[derive(Clone, Debug, Default)]
pub(super) struct Notation {
    pub(super) decimal_comma: bool,
    pub(super) thousands: Option<char>,
    /// Whether numbers may be written as [`bare_amount`] takes them.
    pub(super) amounts: bool,
    pub(super) date_format: Option<String>,
    pub(super) timestamp_format: Option<String>,
}

/// The types that a column may still have, as bits, the most preferred first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Date = 1,
    Timestamp = 1 << 1,
    TimestampTz = 1 << 2,
    Time = 1 << 3,
    Boolean = 1 << 4,
    Integer = 1 << 5,
    Double = 1 << 6,
    Decimal = 1 << 7,
}

impl Kind {
    pub(super) const TIMES: u8 = Self::Date as u8 | Self::Timestamp as u8 | Self::TimestampTz as u8;
    pub(super) const NUMBERS: u8 = Self::Integer as u8 | Self::Double as u8 | Self::Decimal as u8;
    pub(super) const ANY: u8 = u8::MAX;

    fn is_in(self, kinds: u8) -> bool {
        kinds & self as u8 != 0
    }
}

/// What the values seen so far say about a column's type.
#[derive(Clone, Debug)]
pub(super) struct Evidence {
    kinds: u8,
    /// `NaN` and `inf` are numbers only among numbers.
    has_value: bool,
    has_fraction: bool,
    whole_digits: usize,
    scale: usize,
}

impl Default for Evidence {
    fn default() -> Self {
        Self { kinds: Kind::ANY, has_value: false, has_fraction: false, whole_digits: 0, scale: 0 }
    }
}

impl Evidence {
    /// Takes in a value that may be of any of `kinds`, or else text.
    pub(super) fn observe(&mut self, text: &str, kinds: u8, notation: &Notation) {
        self.kinds &= kinds;
        if self.kinds == 0 {
            return;
        }
        let text = trim(text);
        if is_non_finite(text) {
            self.kinds &= Kind::Double as u8;
            self.has_fraction = true;
            return;
        }
        self.has_value = true;
        self.keep(Kind::Date, || notation.date(text).is_some());
        if Kind::Date.is_in(self.kinds) && notation.timestamp_format.is_none() {
            // A date is also a timestamp without a zone.
            self.kinds &= !(Kind::TimestampTz as u8);
        } else {
            self.keep(Kind::Timestamp, || notation.timestamp(text, false).is_some());
            self.keep(Kind::TimestampTz, || notation.timestamp(text, true).is_some());
        }
        self.keep(Kind::Time, || time(text).is_some());
        self.keep(Kind::Boolean, || boolean(text).is_some());
        if self.kinds & Kind::NUMBERS == 0 {
            return;
        }
        let Some(number) = notation.number(text) else {
            self.kinds &= !Kind::NUMBERS;
            return;
        };
        self.has_fraction |= !number.is_whole();
        self.whole_digits = self.whole_digits.max(number.whole_digits);
        self.scale = self.scale.max(number.scale);
        let fits_decimal = !number.has_exponent && self.whole_digits + self.scale <= MAX_DIGITS;
        self.keep(Kind::Integer, || {
            number.is_whole() && (number.whole_digits < 19 || number.integer().is_some())
        });
        self.keep(Kind::Double, || number.is_exact_as_double());
        self.keep(Kind::Decimal, || fits_decimal);
    }

    /// Takes in the values that `other` has seen.
    pub(super) fn merge(&mut self, other: &Self) {
        self.kinds &= other.kinds;
        self.has_value |= other.has_value;
        self.has_fraction |= other.has_fraction;
        self.whole_digits = self.whole_digits.max(other.whole_digits);
        self.scale = self.scale.max(other.scale);
        let fits_decimal = self.whole_digits + self.scale <= MAX_DIGITS;
        self.keep(Kind::Decimal, || fits_decimal);
    }

    /// Whether no later value can make the column anything but text.
    pub(super) fn is_text(&self) -> bool {
        self.kinds == 0
    }

    fn keep(&mut self, kind: Kind, fits: impl FnOnce() -> bool) {
        if kind.is_in(self.kinds) && !fits() {
            self.kinds &= !(kind as u8);
        }
    }

    pub(super) fn data_type(&self) -> DataType {
        let may_be = |kind: Kind| self.has_value && kind.is_in(self.kinds);
        match () {
            () if may_be(Kind::Date) => DataType::Date32,
            () if may_be(Kind::Timestamp) => DataType::Timestamp(TimeUnit::Microsecond, None),
            () if may_be(Kind::TimestampTz) => {
                DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into()))
            }
            () if may_be(Kind::Time) => DataType::Time64(TimeUnit::Microsecond),
            () if may_be(Kind::Boolean) => DataType::Boolean,
            () if may_be(Kind::Integer) => DataType::Int64,
            () if may_be(Kind::Double) && self.has_fraction => DataType::Float64,
            () if may_be(Kind::Decimal) => {
                DataType::Decimal128(DECIMAL128_MAX_PRECISION, self.scale as i8)
            }
            () => DataType::Utf8View,
        }
    }
}

/// The position of a value that does not fit its column's type.
pub(super) struct Misfit(pub(super) usize);

/// Converts by the same rules that [`Evidence`] chose `data_type` by.
pub(super) fn convert<'a>(
    values: impl Iterator<Item = Option<&'a str>>,
    data_type: &DataType,
    notation: &Notation,
) -> Result<ArrayRef, Misfit> {
    match data_type {
        DataType::Date32 => primitive::<Date32Type>(values, data_type, |text| {
            notation.date(text).map(Date32Type::from_naive_date)
        }),
        DataType::Timestamp(_, zone) => {
            primitive::<TimestampMicrosecondType>(values, data_type, |text| {
                notation.timestamp(text, zone.is_some())
            })
        }
        DataType::Time64(_) => primitive::<Time64MicrosecondType>(values, data_type, time),
        DataType::Int64 => {
            primitive::<Int64Type>(values, data_type, |text| notation.number(text)?.integer())
        }
        DataType::Float64 => {
            primitive::<Float64Type>(values, data_type, |text| match notation.number(text) {
                Some(number) => number.is_exact_as_double().then(|| number.text.parse().ok())?,
                None => is_non_finite(text).then(|| text.parse().ok())?,
            })
        }
        &DataType::Decimal128(precision, scale) => {
            primitive::<Decimal128Type>(values, data_type, |text| {
                let number = notation
                    .number(text)
                    .filter(|n| !n.has_exponent && n.scale <= scale as usize)?;
                parse_decimal::<Decimal128Type>(&number.text, precision, scale).ok()
            })
        }
        DataType::Boolean => Ok(Arc::new(parse_all::<_, BooleanArray>(values, boolean)?)),
        DataType::Null => {
            Ok(Arc::new(NullArray::new(parse_all::<(), Vec<_>>(values, |_| None)?.len())))
        }
        _ => Ok(Arc::new(values.collect::<StringViewArray>())),
    }
}

fn primitive<'a, T: ArrowPrimitiveType>(
    values: impl Iterator<Item = Option<&'a str>>,
    data_type: &DataType,
    parse: impl Fn(&str) -> Option<T::Native>,
) -> Result<ArrayRef, Misfit> {
    Ok(Arc::new(
        parse_all::<_, PrimitiveArray<T>>(values, parse)?.with_data_type(data_type.clone()),
    ))
}

fn parse_all<'a, T, A: FromIterator<Option<T>>>(
    values: impl Iterator<Item = Option<&'a str>>,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<A, Misfit> {
    let mut parsed = Vec::with_capacity(values.size_hint().0);
    for text in values.map(|value| value.map(trim).filter(|text| !text.is_empty())) {
        parsed.push(text.map(|text| parse(text).ok_or(Misfit(parsed.len()))).transpose()?);
    }
    Ok(parsed.into_iter().collect())
}

/// The name of a type that [`Evidence`] chose, for messages.
pub(super) fn describe(data_type: &DataType) -> &'static str {
    match data_type {
        DataType::Date32 => "dates",
        DataType::Timestamp(..) => "timestamps",
        DataType::Time64(_) => "times",
        DataType::Boolean => "booleans",
        DataType::Int64 => "integers",
        DataType::Float64 => "doubles",
        DataType::Decimal128(..) => "decimals",
        DataType::Struct(_) => "objects",
        DataType::List(_) => "arrays",
        DataType::Null => "only nulls",
        _ => "text",
    }
}

/// Like `str::trim`, and quick where there is nothing to trim.
pub(super) fn trim(text: &str) -> &str {
    let is_kept = |byte: Option<&u8>| byte.is_some_and(u8::is_ascii_graphic);
    if is_kept(text.as_bytes().first()) && is_kept(text.as_bytes().last()) {
        text
    } else {
        text.trim()
    }
}

fn boolean(text: &str) -> Option<bool> {
    [false, true]
        .into_iter()
        .find(|&value| text.eq_ignore_ascii_case(if value { "true" } else { "false" }))
}

pub(super) fn is_non_finite(text: &str) -> bool {
    let word = text.strip_prefix('-').unwrap_or(text);
    ["nan", "inf", "infinity"].iter().any(|name| word.eq_ignore_ascii_case(name))
}

/// Drops a currency or percent sign, and turns an accountant's `(5)` or `5-` into `-5`.
pub(super) fn bare_amount(text: &str) -> Cow<'_, str> {
    fn bare(text: &str) -> &str {
        text.trim_matches(|c: char| c.is_whitespace() || UNITS.contains(c))
    }
    let text = bare(text);
    let negated = (text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')))
        .or(text.strip_prefix(['-', '−']))
        .or(text.strip_suffix('-'));
    negated.map_or(Cow::Borrowed(text), |digits| format!("-{}", bare(digits)).into())
}

/// Whether the text starts as `pattern` does, in which `9` is any digit.
fn starts_like(text: &str, pattern: &str) -> bool {
    let fits = |(byte, wanted): (u8, u8)| {
        if wanted == b'9' { byte.is_ascii_digit() } else { byte == wanted }
    };
    text.len() >= pattern.len() && text.bytes().zip(pattern.bytes()).all(fits)
}

/// Whether a time has digits past the microseconds that are not all zero.
fn is_finer_than_micros(text: &str) -> bool {
    let fraction = text.split_once('.').map_or("", |(_, fraction)| fraction);
    fraction.bytes().take_while(u8::is_ascii_digit).skip(6).any(|digit| digit != b'0')
}

fn time(text: &str) -> Option<i64> {
    let is_time = starts_like(text, "99:99:99") && text[6..] < *"60" && !is_finer_than_micros(text);
    is_time.then(|| Time64MicrosecondType::parse(text))?
}

impl Notation {
    pub(super) fn date(&self, text: &str) -> Option<NaiveDate> {
        match self.local_date(text) {
            Some((date, "")) => Some(date),
            _ => {
                let is_iso = text.len() == 10 && starts_like(text, "9999-99-99");
                let number = |digits: &str| {
                    digits.bytes().fold(0, |sum, it| sum * 10 + u32::from(it - b'0'))
                };
                is_iso.then(|| {
                    NaiveDate::from_ymd_opt(
                        number(&text[..4]) as i32,
                        number(&text[5..7]),
                        number(&text[8..]),
                    )
                })?
            }
        }
    }

    /// A date in `date_format`, and the text after it.
    fn local_date<'a>(&self, text: &'a str) -> Option<(NaiveDate, &'a str)> {
        // %Y would take 25 for the year 25.
        NaiveDate::parse_and_remainder(text, self.date_format.as_ref()?)
            .ok()
            .filter(|(date, _)| date.year() >= 1000)
    }

    /// Microseconds since 1970, of a time that has a zone or has none, as asked.
    pub(super) fn timestamp(&self, text: &str, with_zone: bool) -> Option<i64> {
        let micros = |local: NaiveDateTime| local.and_utc().timestamp_micros();
        if let Some(format) = &self.timestamp_format {
            if let Ok(zoned) = DateTime::parse_from_str(text, format) {
                return with_zone.then(|| zoned.timestamp_micros());
            }
            if let Ok(local) = NaiveDateTime::parse_from_str(text, format) {
                return (!with_zone).then(|| micros(local));
            }
        }
        if let Some(date) = self.date(text) {
            return (!with_zone).then(|| micros(date.and_time(NaiveTime::MIN)));
        }
        if let Some((date, clock)) =
            self.local_date(text).filter(|(_, clock)| clock.starts_with([' ', 'T']))
        {
            let time = CLOCKS
                .iter()
                .find_map(|format| NaiveTime::parse_from_str(&clock[1..], format).ok());
            return time
                .filter(|_| !with_zone && !is_finer_than_micros(clock))
                .map(|time| micros(date.and_time(time)));
        }
        let clock = text
            .get(11..)
            .filter(|clock| starts_like(text, "9999-99-99") && starts_like(clock, "99:99"))?;
        let has_zone = clock.contains(|c: char| !matches!(c, '0'..='9' | ':' | '.'));
        if has_zone != with_zone || is_finer_than_micros(clock) {
            return None;
        }
        let text =
            if clock.len() == 5 { Cow::Owned(format!("{text}:00")) } else { Cow::Borrowed(text) };
        string_to_datetime(&Utc, &text).ok().map(|time| time.timestamp_micros())
    }

    #[inline(always)]
    fn number<'a>(&self, text: &'a str) -> Option<Number<'a>> {
        let mark = if self.decimal_comma { ',' } else { '.' };
        let mut text = if self.amounts {
            bare_amount(text)
        } else {
            text.strip_prefix('−').map_or(Cow::Borrowed(text), |rest| format!("-{rest}").into())
        };
        if let Some(separator) = self.thousands.filter(|&separator| text.contains(separator)) {
            let (whole, fraction) = text.split_once(mark).unwrap_or((&text, ""));
            let mut groups = whole.trim_start_matches('-').split(separator);
            let first = groups.next()?;
            if !(1..=3).contains(&first.len())
                || first == "0"
                || groups.any(|group| group.len() != 3)
                || fraction.contains(separator)
            {
                return None;
            }
            text = Cow::Owned(text.replace(separator, ""));
        }
        if self.decimal_comma && text.contains([',', '.']) {
            text = Cow::Owned((!text.contains('.')).then(|| text.replace(',', "."))?);
        }
        Number::parse(text)
    }

    /// The number with a decimal point and no other mark.
    pub(super) fn plain_number<'a>(&self, text: &'a str) -> Option<Cow<'a, str>> {
        self.number(text).map(|number| number.text)
    }
}

/// A number in plain notation.
struct Number<'a> {
    text: Cow<'a, str>,
    whole_digits: usize,
    scale: usize,
    has_exponent: bool,
}

impl<'a> Number<'a> {
    #[inline(always)]
    fn parse(text: Cow<'a, str>) -> Option<Self> {
        let digits = |text: &str| text.bytes().take_while(u8::is_ascii_digit).count();
        let unsigned = text.strip_prefix('-').unwrap_or(&text);
        let (whole, rest) = unsigned.split_at(digits(unsigned));
        let (fraction, rest) =
            rest.strip_prefix('.').map_or(("", rest), |rest| rest.split_at(digits(rest)));
        let exponent =
            rest.strip_prefix(['e', 'E']).map(|rest| rest.strip_prefix(['+', '-']).unwrap_or(rest));
        let ends_well = exponent.map_or(rest.is_empty(), |exponent| {
            !exponent.is_empty() && digits(exponent) == exponent.len()
        });
        let is_code = whole.len() > 1 && whole.starts_with('0');
        let (whole_digits, scale, has_exponent) = (whole.len(), fraction.len(), exponent.is_some());
        (ends_well && !is_code && whole_digits + scale > 0 && !text.ends_with('.'))
            .then_some(Self { text, whole_digits, scale, has_exponent })
    }

    fn is_whole(&self) -> bool {
        self.scale == 0 && !self.has_exponent
    }

    fn integer(&self) -> Option<i64> {
        self.text.parse().ok()
    }

    /// Whether a double, printed to as many digits, gives these digits back.
    fn is_exact_as_double(&self) -> bool {
        if !self.has_exponent && self.whole_digits + self.scale <= f64::DIGITS as usize {
            return true;
        }
        let significant = |text: &str| {
            let digits: String = text
                .chars()
                .take_while(|c| !matches!(c, 'e' | 'E'))
                .filter(char::is_ascii_digit)
                .collect();
            digits.trim_matches('0').to_owned()
        };
        let digits = significant(&self.text);
        let precision = digits.len().saturating_sub(1);
        precision < MAX_DIGITS
            && self.text.parse::<f64>().is_ok_and(|value| {
                [format!("{value:e}"), format!("{value:.precision$e}")]
                    .iter()
                    .any(|text| significant(text) == digits)
            })
    }
}
