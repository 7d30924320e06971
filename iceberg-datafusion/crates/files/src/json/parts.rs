//! Takes a JSON value apart, one level at a time. Its parts stay text, so that no number is rounded.

use std::borrow::Cow;
use std::fmt;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

pub(super) type Members<'a> = Vec<(Cow<'a, str>, &'a str)>;

/// An object's members in order, with any repeats. They replace those in `room`.
pub(super) fn read_members<'a>(
    object: &'a str,
    mut room: Members<'a>,
) -> serde_json::Result<Members<'a>> {
    room.clear();
    let mut reader = serde_json::Deserializer::from_str(object);
    let members = reader.deserialize_map(Gather(room))?;
    reader.end().map(|()| members)
}

pub(super) fn elements(array: &str) -> serde_json::Result<impl ExactSizeIterator<Item = &str>> {
    Ok(serde_json::from_str::<Vec<&RawValue>>(array)?.into_iter().map(RawValue::get))
}

/// A string's contents, or any other value's JSON.
#[inline]
pub(super) fn text(value: &str) -> serde_json::Result<Cow<'_, str>> {
    match value.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(contents) if memchr::memchr(b'\\', contents.as_bytes()).is_none() => {
            Ok(contents.into())
        }
        Some(_) => serde_json::from_str(value).map(Cow::Owned),
        None => Ok(value.into()),
    }
}

#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

struct Gather<'a>(Members<'a>);

impl<'a> Visitor<'a> for Gather<'a> {
    type Value = Members<'a>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut members: A) -> Result<Members<'a>, A::Error> {
        while let Some((Key(key), value)) = members.next_entry::<_, &RawValue>()? {
            self.0.push((key, value.get()));
        }
        Ok(self.0)
    }
}
