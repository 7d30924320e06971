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
    if read_plain_members(object, &mut room).is_some() {
        return Ok(room);
    }
    room.clear();
    let mut reader = serde_json::Deserializer::from_str(object);
    let members = reader.deserialize_map(Gather(room))?;
    reader.end().map(|()| members)
}

/// Faster, but only for keys without escapes, and values that are not nested hundreds deep.
fn read_plain_members<'a>(object: &'a str, members: &mut Members<'a>) -> Option<()> {
    let mut reader = jiter::Jiter::new(object.as_bytes());
    let mut key = reader.next_object_bytes().ok()?;
    while let Some(bytes) = key {
        let name = object
            .get(bytes.as_ptr().addr().checked_sub(object.as_ptr().addr())?..)?
            .get(..bytes.len())?;
        let kind = reader
            .peek()
            .ok()
            .filter(|_| !name.bytes().fold(false, |found, byte| found | (byte == b'\\')))?;
        let start = reader.current_index();
        reader.known_skip(kind).ok()?;
        members.push((name.into(), object.get(start..reader.current_index())?));
        key = reader.next_key_bytes().ok()?;
    }
    reader.finish().ok()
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
