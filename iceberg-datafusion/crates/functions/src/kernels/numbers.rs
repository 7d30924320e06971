//! Kernels that round numbers, and write them as text.

use std::fmt::LowerExp;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Decimal128Array};
use arrow::compute::cast_with_options;
use arrow::datatypes::{
    DECIMAL128_MAX_PRECISION, DataType, Decimal128Type, Float32Type, Float64Type,
};
use datafusion::common::{exec_datafusion_err, exec_err};
use datafusion::error::Result;
use icesql_common::zones::STRICT;
use itertools::Itertools;

use super::row::{Double, Int, Long, Row, Text, by_row};
use crate::definition::{Call, Definition};

pub(super) static KERNELS: &[Definition] = &[
    Definition {
        names: &["round_to"],
        takes: "a number, a count of places and a way to round",
        returns: |types, _| match types {
            [DataType::Decimal128(_, scale), _, _] => {
                Some(DataType::Decimal128(DECIMAL128_MAX_PRECISION, *scale))
            }
            [number, _, _] => (number.is_integer() || number.is_floating()).then(|| number.clone()),
            _ => None,
        },
        run: round_to,
    },
    by_row!(float_sqrt(number: Double) -> Double),
    by_row!(float_power(base: Double, exponent: Double) -> Double),
    by_row!(if_positive(number: Double) -> Double),
    by_row!(log1p(number: Double) -> Double),
    by_row!(format_number(number: Text, places: Int) -> Text),
    by_row!(conv(digits: Text, from: Long, to: Long) -> Text),
];

/// Which way a number between two others goes.
#[derive(Clone, Copy)]
pub(super) enum Rounding {
    HalfAway,
    HalfEven,
    Ceiling,
    Floor,
    TowardZero,
}

impl Rounding {
    fn named(name: Option<&str>) -> Result<Self> {
        Ok(match name.unwrap_or_default() {
            "half_away" => Self::HalfAway,
            "half_even" => Self::HalfEven,
            "ceiling" => Self::Ceiling,
            "floor" => Self::Floor,
            other => return exec_err!("'{other}' is not a way to round"),
        })
    }

    /// `digits` without its last `count`.
    pub(super) fn drop_digits(self, digits: i128, count: u32) -> i128 {
        let unit = 10_i128.checked_pow(count).unwrap_or(i128::MAX);
        let (kept, dropped) = (digits / unit, (digits % unit).abs());
        let goes_away = match self {
            Self::HalfAway => dropped >= unit - dropped,
            Self::HalfEven => (dropped, kept % 2 != 0) > (unit - dropped, false),
            Self::Ceiling => dropped > 0 && digits > 0,
            Self::Floor => dropped > 0 && digits < 0,
            Self::TowardZero => false,
        };
        kept + i128::from(goes_away) * digits.signum()
    }
}

/// A number as its digits and the power of ten that they are multiplied by.
#[derive(Clone, Copy)]
pub(super) struct Digits(pub(super) i128, pub(super) i32);

impl Digits {
    /// Reads `-12.5` or `1.25e1`. Places that 128 bits have no room for are dropped.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
        let (whole, places) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let (mut digits, mut exponent) = (0_i128, i32::from(exponent.parse::<i16>().ok()?));
        let mut is_full = false;
        for (index, digit) in whole.chars().chain(places.chars()).enumerate() {
            let digit = i128::from(digit.to_digit(10)?);
            match digits.checked_mul(10).and_then(|it| it.checked_add(digit)).filter(|_| !is_full) {
                Some(more) => {
                    (digits, exponent) = (more, exponent - i32::from(index >= whole.len()))
                }
                None => (is_full, exponent) = (true, exponent + i32::from(index < whole.len())),
            }
        }
        let sign = if mantissa.starts_with('-') { -1 } else { 1 };
        (whole.len() + places.len() > 0).then_some(Self(sign * digits, exponent))
    }

    /// The number in units of the last of so many places. `None` if that is too large.
    pub(super) fn at_scale(self, places: i32, rounding: Rounding) -> Option<i128> {
        match self.1.saturating_add(places) {
            _ if self.0 == 0 => Some(0),
            added @ 0.. => self.0.checked_mul(10_i128.checked_pow(added.unsigned_abs())?),
            dropped => Some(rounding.drop_digits(self.0, dropped.unsigned_abs())),
        }
    }
}

/// A float is rounded as it is printed, so 2.675 gives 2.68.
fn round_to(call: &Call) -> Result<ArrayRef> {
    let places = Int::read(call, 1)?;
    let rounding = Rounding::named(call.constant(2, "way to round")?.try_as_str().flatten())?;
    if call.result.is_floating() {
        let floats = call.cast(0, &DataType::Float64)?;
        let rounded =
            floats.as_primitive::<Float64Type>().iter().enumerate().map(|(row, float)| {
                let (Some(float), Some(places)) = (float, places.get(row)) else { return Ok(None) };
                let digits = Digits::parse(&format!("{float:e}")).filter(|it| -it.1 > places);
                let kept = digits.and_then(|digits| digits.at_scale(places, rounding));
                let text = kept.map(|kept| format!("{kept}e{}", -i64::from(places)));
                Ok(Some(text.and_then(|text| text.parse().ok()).unwrap_or(float + 0.0)))
            });
        return Ok(cast_with_options(&Double::collect(rounded)?, call.result, &STRICT)?);
    }
    let scale = if let DataType::Decimal128(_, scale) = call.result { *scale } else { 0 };
    let wide = DataType::Decimal128(DECIMAL128_MAX_PRECISION, scale);
    let numbers = call.cast(0, &wide)?;
    let rounded =
        numbers.as_primitive::<Decimal128Type>().iter().enumerate().map(|(row, digits)| {
            let (Some(digits), Some(places)) = (digits, places.get(row)) else { return Ok(None) };
            let places = places.clamp(-100, scale.into());
            let kept = Digits(digits, -i32::from(scale)).at_scale(places, rounding);
            let rounded =
                kept.and_then(|kept| Digits(kept, -places).at_scale(scale.into(), rounding));
            rounded.map(Some).ok_or_else(|| {
                exec_datafusion_err!("overflow: the rounded number has more than 38 digits")
            })
        });
    let rounded = rounded.collect::<Result<Decimal128Array>>()?.with_data_type(wide);
    rounded.validate_decimal_precision(DECIMAL128_MAX_PRECISION)?;
    Ok(cast_with_options(&rounded, call.result, &STRICT)?)
}

/// NaN for a negative number, where DataFusion's is an error.
fn float_sqrt(number: f64) -> Row<f64> {
    Ok(Some(number.sqrt()))
}

/// Java's, in which 1 to an infinite or unknown power is NaN.
fn float_power(base: f64, exponent: f64) -> Row<f64> {
    Ok(Some(if base.abs() == 1.0 && !exponent.is_finite() {
        f64::NAN
    } else {
        base.powf(exponent)
    }))
}

fn if_positive(number: f64) -> Row<f64> {
    Ok((number > 0.0 || number.is_nan()).then_some(number))
}

fn log1p(number: f64) -> Row<f64> {
    Ok((number > -1.0 || number.is_nan()).then(|| number.ln_1p()))
}

/// A float as Java prints it: `12.5`, `1.0E7`, `Infinity`.
fn java_text(float: impl LowerExp) -> String {
    let text = format!("{float:e}");
    let Some((mantissa, exponent)) = text.split_once('e') else {
        return text.replace("inf", "Infinity");
    };
    let (sign, mantissa) = mantissa.split_at(usize::from(mantissa.starts_with('-')));
    let digits = mantissa.replace('.', "");
    let with_point = |whole: usize| {
        let digits = format!("{digits:0<width$}", width = whole + 1);
        format!("{sign}{}.{}", &digits[..whole], &digits[whole..])
    };
    match exponent.parse::<isize>() {
        Ok(exponent @ 0..7) => with_point(exponent.unsigned_abs() + 1),
        Ok(exponent @ -3..0) => {
            format!("{sign}0.{}{digits}", "0".repeat(exponent.unsigned_abs() - 1))
        }
        _ => format!("{}E{exponent}", with_point(1)),
    }
}

pub(super) fn java_double(float: f64) -> String {
    java_text(float)
}

/// Floats of either width, as Java prints them.
pub(super) fn java_texts(floats: &ArrayRef) -> Result<ArrayRef> {
    match floats.as_primitive_opt::<Float32Type>() {
        Some(floats) => Text::collect(floats.iter().map(|float| Ok(float.map(java_text)))),
        None => {
            let floats: ArrayRef =
                Arc::new(cast_with_options(floats, &DataType::Float64, &STRICT)?);
            Text::collect(
                floats.as_primitive::<Float64Type>().iter().map(|it| Ok(it.map(java_text))),
            )
        }
    }
}

/// With commas between thousands. The number comes as text, so that any kind keeps its digits.
fn format_number(number: &str, places: i32) -> Row<String> {
    let Some(shown) = usize::try_from(places).ok().filter(|places| *places <= 340) else {
        return Ok(None);
    };
    let Some(digits) = Digits::parse(number) else { return Ok(Some(number.replace("inf", "∞"))) };
    let sign = if number.starts_with('-') { "-" } else { "" };
    Ok(Some(format!("{sign}{}", fixed_point(digits, shown, Rounding::HalfEven, true))))
}

/// The number without its sign, with so many places, and with commas between thousands if it `groups`.
pub(super) fn fixed_point(
    digits: Digits,
    shown: usize,
    rounding: Rounding,
    groups: bool,
) -> String {
    let places = shown as i32;
    let kept = places.min(-digits.1);
    let digits = digits.at_scale(kept, rounding).unwrap_or(digits.0).unsigned_abs();
    let digits = format!("{digits}{}", "0".repeat((places - kept).unsigned_abs() as usize));
    let digits = format!("{digits:0>width$}", width = shown + 1);
    let (whole, fraction) = digits.split_at(digits.len() - shown);
    let whole = whole.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).join(if groups {
        ","
    } else {
        ""
    });
    format!("{whole}{}{fraction}", if shown > 0 { "." } else { "" })
}

/// Reads up to the first character that is no digit. The result is unsigned, unless `to` is negative.
fn conv(digits: &str, from: i64, to: i64) -> Row<String> {
    let base = |base: u64| u32::try_from(base).ok().filter(|base| (2..=36).contains(base));
    let (digits, is_signed) = (digits.trim_matches(' '), to < 0);
    let (Some(from), Some(to), false) =
        (base(from.cast_unsigned()), base(to.unsigned_abs()), digits.is_empty())
    else {
        return Ok(None);
    };
    let (mut is_negative, unsigned) =
        digits.strip_prefix('-').map_or((false, digits), |rest| (true, rest));
    let mut digits = unsigned.chars().map_while(|digit| digit.to_digit(from));
    let value = digits
        .try_fold(0_u64, |value, digit| value.checked_mul(from.into())?.checked_add(digit.into()));
    let mut value =
        value.ok_or_else(|| exec_datafusion_err!("overflow: conv takes at most 64 bits"))?;
    if is_negative && !is_signed {
        value = if value.cast_signed() < 0 { u64::MAX } else { value.wrapping_neg() };
    } else if is_signed && value.cast_signed() < 0 {
        (value, is_negative) = (value.wrapping_neg(), true);
    }
    let rests =
        std::iter::successors(Some(value), |rest| Some(rest / u64::from(to)).filter(|it| *it > 0));
    let reversed = rests.filter_map(|rest| char::from_digit((rest % u64::from(to)) as u32, to));
    let reversed: String = reversed.chain((is_negative && is_signed).then_some('-')).collect();
    Ok(Some(reversed.to_uppercase().chars().rev().collect()))
}
