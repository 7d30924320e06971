//! Reads YAML as settings whose values are all text, so that an account id such as `012345678901`
//! or a password such as `1e3` is never taken for a number and respelled.

use std::fmt;

use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, Visitor};
use serde_norway::{Mapping, Value};

/// The lower-case keys that lead to a value, and the value unless it is left blank.
pub(super) type Setting = (Vec<String>, Option<String>);

pub(super) fn settings(text: &str) -> Result<Vec<Setting>, serde_norway::Error> {
    // The first reading tells mappings from scalars, so that the second can ask for each scalar's own text.
    let shape: Value = serde_norway::from_str(text)?;
    let mut found = Vec::new();
    match shape {
        Value::Null => {}
        Value::Mapping(_) => Node { shape: &shape, path: Vec::new(), found: &mut found }
            .deserialize(serde_norway::Deserializer::from_str(text))?,
        _ => return Err(Error::custom("expected settings of the form `key: value`")),
    }
    Ok(found)
}

struct Node<'a> {
    shape: &'a Value,
    path: Vec<String>,
    found: &'a mut Vec<Setting>,
}

impl<'de> DeserializeSeed<'de> for Node<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, reader: D) -> Result<(), D::Error> {
        let Self { shape, path, found } = self;
        match shape {
            Value::Mapping(shape) => return reader.deserialize_map(Entries { shape, path, found }),
            Value::Sequence(_) => {
                found.push((path, Some(Vec::<String>::deserialize(reader)?.join(","))))
            }
            Value::Tagged(_) => {
                return Err(Error::custom(format!(
                    "put the value of {} in quotes, as it starts with !",
                    path.join(".")
                )));
            }
            Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => {
                found.push((path, Option::deserialize(reader)?))
            }
        }
        Ok(())
    }
}

struct Entries<'a> {
    shape: &'a Mapping,
    path: Vec<String>,
    found: &'a mut Vec<Setting>,
}

impl<'de> Visitor<'de> for Entries<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a mapping")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        for shape in self.shape.values() {
            let key: String = entries.next_key()?.unwrap_or_default();
            if key == "<<" {
                return Err(Error::custom("merge keys (<<) are not supported"));
            }
            let path = [&self.path[..], &[key.to_lowercase()]].concat();
            entries.next_value_seed(Node { shape, path, found: self.found })?;
        }
        Ok(())
    }
}
