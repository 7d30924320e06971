//! `numeric`, whose binary form has digits in base 10,000.

use std::fmt::Write;

use bytes::{BufMut, BytesMut};
use iceberg_datafusion::arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType};

use crate::postgres::error::{PgError, Result, code};

const NEGATIVE: u16 = 0x4000;
const SPECIAL: [(u16, &str); 3] = [(0xC000, "NaN"), (0xD000, "Infinity"), (0xF000, "-Infinity")];

/// Appends a number that is written without an exponent.
pub(super) fn put_binary(text: &str, out: &mut BytesMut) -> Result<()> {
    let unsigned = text.trim_start_matches('-');
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let (before, after) = (whole.len().div_ceil(4), fraction.len().div_ceil(4));
    let padded = format!("{whole:0>0$}{fraction:0<1$}", before * 4, after * 4);
    let group =
        |digits: &[u8]| digits.iter().fold(0, |value, digit| value * 10 + u16::from(digit & 0xf));
    let groups: Vec<u16> = padded.as_bytes().chunks(4).map(group).collect();
    let ends = groups
        .iter()
        .position(|&group| group != 0)
        .zip(groups.iter().rposition(|&group| group != 0));
    let (kept, weight) = ends.map_or((&[][..], 0), |(first, last)| {
        (&groups[first..=last], before as i16 - 1 - first as i16)
    });
    out.put_u16(kept.len() as u16);
    out.put_i16(weight);
    out.put_u16(if text.starts_with('-') { NEGATIVE } else { 0 });
    out.put_u16(fraction.len() as u16);
    kept.iter().for_each(|&group| out.put_u16(group));
    Ok(())
}

pub(super) fn to_text(bytes: &[u8]) -> Option<String> {
    let (words, []) = bytes.as_chunks() else { return None };
    let words: Vec<_> = words.iter().copied().map(u16::from_be_bytes).collect();
    let &[count, weight, sign, scale, ref groups @ ..] = &words[..] else { return None };
    if let Some((_, name)) = SPECIAL.iter().find(|(mark, _)| *mark == sign) {
        return Some((*name).to_owned());
    }
    let (weight, scale) = (i32::from(weight as i16), usize::from(scale));
    // No decimal has so many digits, and spelling them out would take far more room than they came in.
    let is_modest = weight.abs() < 100 && scale < 400;
    if groups.len() != usize::from(count)
        || groups.iter().any(|&group| group > 9999)
        || sign & !NEGATIVE != 0
        || !is_modest
    {
        return None;
    }
    let group = |power: i32| {
        usize::try_from(weight - power).ok().and_then(|at| groups.get(at)).copied().unwrap_or(0)
    };
    let mut text = format!("{}{}", if sign == NEGATIVE { "-" } else { "" }, group(weight.max(0)));
    (0..weight).rev().try_for_each(|power| write!(text, "{:04}", group(power))).ok()?;
    if scale > 0 {
        text.push('.');
        let end = text.len() + scale;
        (1..=scale.div_ceil(4) as i32)
            .try_for_each(|power| write!(text, "{:04}", group(-power)))
            .ok()?;
        text.truncate(end);
    }
    Some(text)
}

/// The `wanted` decimal, or else one that holds every digit of these numbers. No decimal holds NaN or infinity.
pub(super) fn arrow_type(texts: &[Option<&str>], wanted: Option<&DataType>) -> Result<DataType> {
    if let Some(decimal @ DataType::Decimal128(..)) = wanted {
        return Ok(decimal.clone());
    }
    let (mut before, mut after) = (1, 0);
    for text in texts.iter().flatten().map(|text| text.trim()) {
        if SPECIAL.iter().any(|(_, name)| name.eq_ignore_ascii_case(text)) {
            return Ok(DataType::Float64);
        }
        let (digits, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        let exponent = i64::from(exponent.parse::<i32>().unwrap_or(0));
        before = before.max(whole.trim_start_matches(['+', '-', '0']).len() as i64 + exponent);
        after = after.max(fraction.len() as i64 - exponent);
    }
    let max = i64::from(DECIMAL128_MAX_PRECISION);
    match before + after {
        precision if precision <= max || (after == max && before == 1) => {
            Ok(DataType::Decimal128(precision.min(max) as u8, after as i8))
        }
        _ => Err(PgError::new(code::OUT_OF_RANGE, format!("a decimal has at most {max} digits"))),
    }
}
