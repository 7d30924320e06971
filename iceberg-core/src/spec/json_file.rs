//! The JSON of table and view metadata files, which may be gzipped.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::Read;

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

use super::schema::MAX_NESTING;
use crate::{Error, Result};

const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];

/// The text of the file at `location`, inflated to at most `limit` bytes if it is gzipped.
pub(crate) fn text<'a>(location: &str, contents: &'a [u8], limit: u64) -> Result<Cow<'a, [u8]>> {
    if !contents.starts_with(GZIP_MAGIC) {
        return Ok(contents.into());
    }
    let mut inflated = Vec::new();
    let mut reader = flate2::bufread::MultiGzDecoder::new(contents).take(limit + 1);
    reader.read_to_end(&mut inflated).map_err(|cause| Error::corrupt(location, cause))?;
    if reader.limit() == 0 {
        let cause = format!("it inflates past the limit of {} MiB", limit >> 20);
        return Err(Error::corrupt(location, cause));
    }
    Ok(inflated.into())
}

/// Parses JSON with each fraction as the nearest double. Without its `float_roundtrip` feature,
/// serde_json can miss that by a bit.
pub(super) fn exact_value(json: &RawValue) -> serde_json::Result<Value> {
    let mut value = serde_json::from_str(json.get())?;
    make_exact(&mut value, json.get())?;
    Ok(value)
}

/// Deserialises JSON that holds schemas, whose default values must not change on the way.
pub fn from_exact_json<T: DeserializeOwned>(json: &[u8]) -> serde_json::Result<T> {
    serde_json::from_value(exact_value(serde_json::from_slice(json)?)?)
}

fn make_exact(value: &mut Value, text: &str) -> serde_json::Result<()> {
    match value {
        Value::Number(number) if number.is_f64() => *value = text.parse::<f64>().ok().into(),
        Value::Array(items) => {
            for (item, text) in items.iter_mut().zip(serde_json::from_str::<Vec<&RawValue>>(text)?)
            {
                make_exact(item, text.get())?;
            }
        }
        Value::Object(members) => {
            for (key, text) in serde_json::from_str::<HashMap<String, &RawValue>>(text)? {
                members.get_mut(&key).map_or(Ok(()), |member| make_exact(member, text.get()))?;
            }
        }
        _ => {}
    }
    Ok(())
}

/// The error for text that does not parse as the metadata of a `kind`, such as a table.
pub(crate) fn invalid(location: &str, kind: &str, cause: &serde_json::Error) -> Error {
    // serde_json tells this cause from others only by its text.
    let cause = if cause.to_string().starts_with("recursion limit exceeded") {
        format!("its JSON nests 128 levels or more; a column's type may nest {MAX_NESTING}")
    } else {
        format!("not valid {kind} metadata: {cause}")
    };
    Error::corrupt(location, cause)
}
