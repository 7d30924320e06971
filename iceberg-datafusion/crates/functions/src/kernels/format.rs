//! `format_string`, with the patterns and the rounding of Java's `Formatter`.

use arrow::array::{Array, ArrayRef, StringArray};
use arrow::datatypes::DataType;
use datafusion::common::{exec_datafusion_err, exec_err};
use datafusion::error::Result;
use itertools::Itertools;

use super::numbers::{Digits, Rounding, fixed_point};
use super::render::spark_texts;
use super::row::{Compile, Compiled, Text};
use crate::definition::{Call, Definition};
use crate::type_name;

const MAX_WIDTH: usize = 10_000;

pub(super) static KERNELS: &[Definition] = &[Definition {
    names: &["format_string"],
    takes: "a pattern and values",
    returns: |types, _| (!types.is_empty()).then(Text::data_type),
    run: format_string,
}];

/// `%[index$][flags][width][.precision]conversion`, and the plain text before it.
struct Field {
    before: String,
    /// Which value it shows, if any.
    index: Option<usize>,
    flags: String,
    width: usize,
    precision: Option<usize>,
    conversion: char,
}

struct Pattern(Vec<Field>, String);

impl Compile for Pattern {
    fn compile(pattern: &str) -> Result<Self> {
        let invalid =
            || exec_datafusion_err!("the pattern '{pattern}' has a % field that is not supported");
        let number = |digits: &str| {
            digits.parse::<usize>().ok().filter(|it| *it <= MAX_WIDTH).ok_or_else(invalid)
        };
        let (mut fields, mut rest, mut turns) = (Vec::new(), pattern, 0..);
        while let Some((before, after)) = rest.split_once('%') {
            let (options, after) = after.split_at(
                after.find(|it: char| it.is_ascii_alphabetic() || it == '%').ok_or_else(invalid)?,
            );
            let (index, options) = options
                .split_once('$')
                .map_or((None, options), |(index, rest)| (Some(index), rest));
            let (flags, sizes) = options.split_at(
                options.len() - options.trim_start_matches(['-', '+', ' ', '0', ',']).len(),
            );
            let (width, precision) =
                sizes.split_once('.').map_or((sizes, None), |(width, it)| (width, Some(it)));
            let conversion = after
                .chars()
                .next()
                .filter(|it| "sSdxXofeEbB%n".contains(*it))
                .ok_or_else(invalid)?;
            fields.push(Field {
                before: before.to_owned(),
                index: match index {
                    _ if "%n".contains(conversion) => None,
                    Some(index) => Some(number(index)?.checked_sub(1).ok_or_else(invalid)?),
                    None => turns.next(),
                },
                flags: flags.to_owned(),
                width: if width.is_empty() { 0 } else { number(width)? },
                precision: precision.map(number).transpose()?,
                conversion,
            });
            rest = &after[1..];
        }
        Ok(Self(fields, rest.to_owned()))
    }
}

fn format_string(call: &Call) -> Result<ArrayRef> {
    let as_text = |position| -> Result<(DataType, StringArray)> {
        let values = call.array(position)?;
        Ok((values.data_type().clone(), spark_texts(&values, call.zone)?))
    };
    let (patterns, values) = (
        Compiled::<Pattern>::read(call, 0)?,
        (1..call.arguments.len()).map(as_text).collect::<Result<Vec<_>>>()?,
    );
    Text::collect((0..call.rows).map(|row| {
        let Some(Pattern(fields, end)) = patterns.get(row) else { return Ok(None) };
        let mut text = String::new();
        for field in fields {
            let shown = match field.index.map(|index| values.get(index)) {
                None => if field.conversion == 'n' { "\n" } else { "%" }.to_owned(),
                Some(Some((own, texts))) => {
                    field.show(own, texts.is_valid(row).then(|| texts.value(row)))?
                }
                Some(None) => {
                    return exec_err!("the pattern has more % fields than there are values");
                }
            };
            text.extend([field.before.as_str(), &field.padded(shown)]);
        }
        Ok(Some(text + end))
    }))
}

impl Field {
    fn show(&self, own: &DataType, value: Option<&str>) -> Result<String> {
        let cut = |text: &str| text.chars().take(self.precision.unwrap_or(usize::MAX)).collect();
        let (places, groups) = (self.precision.unwrap_or(6), self.flags.contains(','));
        let text =
            match (self.conversion.to_ascii_lowercase(), value, value.and_then(Digits::parse)) {
                ('b', ..) => cut(&(value.is_some()
                    && (*own != DataType::Boolean || value == Some("true")))
                .to_string()),
                ('s', ..) | (_, None, _) => cut(value.unwrap_or("null")),
                ('f' | 'e', Some("Infinity"), None) if self.flags.contains('+') => {
                    "+Infinity".to_owned()
                }
                ('f' | 'e', Some(special), None) if own.is_floating() => special.to_owned(),
                ('d', Some(text), Some(digits)) if own.is_integer() => {
                    self.signed(text, fixed_point(digits, 0, Rounding::HalfAway, groups))
                }
                ('f', Some(text), Some(digits)) if own.is_numeric() => {
                    self.signed(text, fixed_point(digits, places, Rounding::HalfAway, groups))
                }
                ('e', Some(text), Some(digits)) if own.is_numeric() => {
                    self.signed(text, scientific(digits, places))
                }
                (base @ ('x' | 'o'), _, Some(Digits(number, _))) if own.is_integer() => {
                    let bits = number & ((1 << (8 * own.primitive_width().unwrap_or(8))) - 1);
                    self.signed(
                        "",
                        if base == 'x' { format!("{bits:x}") } else { format!("{bits:o}") },
                    )
                }
                _ => {
                    return exec_err!(
                        "%{} cannot show a value of the type {}",
                        self.conversion,
                        type_name(own)
                    );
                }
            };
        Ok(if self.conversion.is_uppercase() { text.to_uppercase() } else { text })
    }

    /// The digits with the sign of `written`, and any zeros between.
    fn signed(&self, written: &str, digits: String) -> String {
        let sign: String = written
            .chars()
            .take_while(|it| *it == '-')
            .chain(self.flags.chars().filter(|it| "+ ".contains(*it)))
            .take(1)
            .collect();
        let width =
            if self.flags.contains('0') { self.width.saturating_sub(sign.len()) } else { 0 };
        format!("{sign}{digits:0>width$}")
    }

    fn padded(&self, text: String) -> String {
        let width = self.width;
        if self.flags.contains('-') { format!("{text:<width$}") } else { format!("{text:>width$}") }
    }
}

/// The number without its sign, as `1.25e+03`.
fn scientific(Digits(digits, exponent): Digits, places: usize) -> String {
    let length = digits.unsigned_abs().checked_ilog10().unwrap_or(0).cast_signed();
    let with_point_after =
        |count: i32| fixed_point(Digits(digits, -count), places, Rounding::HalfAway, false);
    // Rounding may have carried into another digit.
    let length = length + i32::from(with_point_after(length).starts_with("10"));
    let power = if digits == 0 { 0 } else { exponent + length };
    [with_point_after(length), format!("{power:+03}")].iter().join("e")
}
