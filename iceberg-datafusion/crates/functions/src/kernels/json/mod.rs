//! JSON text. It is split one level at a time, so that numbers keep their digits.

pub(super) mod path;
pub(super) mod read;

use std::borrow::Cow;
use std::fmt;

use arrow::array::{Array, AsArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use datafusion::common::exec_err;
use datafusion::error::Result;
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::numbers::java_double;
use crate::definition::Call;

/// The text of one valid value.
#[derive(Clone, Copy)]
struct Json<'a>(&'a str);

#[derive(serde::Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

/// The members of an object, in order and with any repeated keys.
struct Members<'a>(Vec<(Cow<'a, str>, Json<'a>)>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(object: D) -> Result<Self, D::Error> {
        object.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut object: A) -> Result<Self, A::Error> {
        while let Some((Key(key), value)) = object.next_entry::<_, &RawValue>()? {
            self.0.push((key, Json(value.get())));
        }
        Ok(self)
    }
}

impl<'a> Json<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        serde_json::from_str::<&RawValue>(text).ok().map(|value| Self(value.get()))
    }

    fn is_null(self) -> bool {
        self.0 == "null"
    }

    fn members(self) -> Option<Vec<(Cow<'a, str>, Self)>> {
        self.0
            .starts_with('{')
            .then(|| serde_json::from_str(self.0).ok())
            .flatten()
            .map(|Members(all)| all)
    }

    fn elements(self) -> Option<Vec<Self>> {
        let all: Vec<&RawValue> =
            self.0.starts_with('[').then(|| serde_json::from_str(self.0).ok())??;
        Some(all.into_iter().map(|value| Self(value.get())).collect())
    }

    fn string(self) -> Option<Cow<'a, str>> {
        self.0
            .starts_with('"')
            .then(|| serde_json::from_str(self.0).ok())
            .flatten()
            .map(|Key(text)| text)
    }

    /// The value without white space. Spark also prints each fraction as the double that is nearest.
    fn compact(self, as_spark: bool) -> String {
        let mut compact = String::with_capacity(self.0.len());
        for token in tokens(self.0) {
            let is_fraction =
                || !token.starts_with(['"', 't', 'f']) && token.contains(['.', 'e', 'E']);
            match token.parse() {
                Ok(float) if as_spark && is_fraction() => compact += &java_double(float),
                _ if as_spark && token.contains('\\') => {
                    compact += &quoted(&Json(token).string().unwrap_or_default())
                }
                _ => compact += token,
            }
        }
        compact
    }

    /// A string without its quotes, and any other value as JSON.
    fn text(self, as_spark: bool) -> Cow<'a, str> {
        self.string().unwrap_or_else(|| self.compact(as_spark).into())
    }
}

/// The strings, in either kind of quotes, the words and the punctuation of a text.
fn tokens(mut rest: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        rest = rest.trim_start();
        let is_punctuation = |it: char| "[]{},:".contains(it) || it.is_whitespace();
        let length = match rest.chars().next()? {
            quote @ ('"' | '\'') => {
                let mut is_escaped = true;
                let end = rest.find(|next| {
                    let is_plain = std::mem::take(&mut is_escaped);
                    is_escaped = !is_plain && next == '\\';
                    !is_plain && next == quote
                });
                end.map_or(rest.len(), |end| end + 1)
            }
            first if is_punctuation(first) => 1,
            _ => rest.find(is_punctuation).unwrap_or(rest.len()),
        };
        let (token, after) = rest.split_at(length);
        rest = after;
        Some(token)
    })
}

/// The text with double quotes around its strings. Spark reads single ones too.
fn with_double_quotes(text: &str) -> Cow<'_, str> {
    if !text.contains('\'') || Json::parse(text).is_some() {
        return text.into();
    }
    let requoted = |token: &str| match token.strip_prefix('\'').and_then(|it| it.strip_suffix('\''))
    {
        Some(inner) => {
            format!("\"{}\" ", inner.replace("\\'", "'").replace("\\\"", "\"").replace('"', "\\\""))
        }
        None => format!("{token} "),
    };
    tokens(text).map(requoted).collect::<String>().into()
}

/// `text` as a JSON string.
pub(super) fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// Spark's options for reading and writing JSON.
#[derive(Default)]
pub(super) struct Options {
    pub(super) date_format: Option<String>,
    pub(super) timestamp_format: Option<String>,
    pub(super) omits_nulls: Option<bool>,
    fails_fast: bool,
}

impl Options {
    /// Reads them from a constant map, if the call has an argument at this position.
    pub(super) fn read(call: &Call, position: usize) -> Result<Self> {
        let mut options = Self::default();
        if position >= call.arguments.len() {
            return Ok(options);
        }
        let map = call.constant(position, "options")?.to_array()?;
        let Some(map) = map.as_map_opt().filter(|map| map.is_valid(0)) else { return Ok(options) };
        let [keys, values] = [0, 1].map(|index| cast(map.value(0).column(index), &DataType::Utf8));
        for (key, value) in
            keys?.as_string::<i32>().iter().flatten().zip(values?.as_string::<i32>())
        {
            let word = value.unwrap_or_default().to_lowercase();
            match (key.to_lowercase().as_str(), word.as_str()) {
                ("dateformat", _) => options.date_format = value.map(str::to_owned),
                ("timestampformat", _) => options.timestamp_format = value.map(str::to_owned),
                ("ignorenullfields", "true" | "false") => {
                    options.omits_nulls = Some(word == "true")
                }
                ("mode", "permissive" | "failfast") => options.fails_fast = word == "failfast",
                _ => {
                    let known = "dateFormat, timestampFormat, ignoreNullFields, and the mode PERMISSIVE or FAILFAST";
                    return exec_err!(
                        "the option {key} = '{word}' is not supported; those of JSON are {known}"
                    );
                }
            }
        }
        Ok(options)
    }
}
