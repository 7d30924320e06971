//! Types in the spec's JSON form.

use std::str::FromStr;

use serde::de::value::MapAccessDeserializer;
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Field, FieldId, Type};
use crate::{Error, Result};

impl FromStr for Type {
    type Err = Error;

    /// Parses the name of a type that is not nested.
    fn from_str(text: &str) -> Result<Self> {
        let name = text.replace(char::is_whitespace, "").to_ascii_lowercase();
        Ok(match name.as_str() {
            "unknown" => Self::Unknown,
            "boolean" => Self::Boolean,
            "int" => Self::Int,
            "long" => Self::Long,
            "float" => Self::Float,
            "double" => Self::Double,
            "date" => Self::Date,
            "time" => Self::Time,
            "timestamp" => Self::Timestamp,
            "timestamptz" => Self::Timestamptz,
            "timestamp_ns" => Self::TimestampNs,
            "timestamptz_ns" => Self::TimestamptzNs,
            "string" => Self::String,
            "uuid" => Self::Uuid,
            "binary" => Self::Binary,
            "variant" => Self::Variant,
            name if name.starts_with("geometry") || name.starts_with("geography") => {
                Self::Geospatial(text.to_owned())
            }
            name => parameterized(name)
                .ok_or_else(|| Error::Invalid(format!("'{text}' is not an Iceberg type")))?,
        })
    }
}

fn parameterized(name: &str) -> Option<Type> {
    if let Some(length) = name.strip_prefix("fixed[") {
        let length: i32 = length.strip_suffix(']')?.parse().ok()?;
        return u32::try_from(length).ok().map(Type::Fixed);
    }
    let (precision, scale) = name.strip_prefix("decimal(")?.strip_suffix(')')?.split_once(',')?;
    let (precision, scale) = (precision.parse().ok()?, scale.parse().ok()?);
    ((1..=38).contains(&precision) && (-38..=38).contains(&scale))
        .then_some(Type::Decimal { precision, scale })
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase", rename_all_fields = "kebab-case")]
enum Nested<F, T> {
    Struct { fields: F },
    List { element_id: FieldId, element: T, element_required: bool },
    Map { key_id: FieldId, key: T, value_id: FieldId, value: T, value_required: bool },
}

impl Serialize for Type {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let nested = match self {
            Self::Struct(fields) => Nested::Struct { fields },
            Self::List(element) => Nested::List {
                element_id: element.id,
                element: &element.ty,
                element_required: element.required,
            },
            Self::Map { key, value } => Nested::Map {
                key_id: key.id,
                key: &key.ty,
                value_id: value.id,
                value: &value.ty,
                value_required: value.required,
            },
            _ => return serializer.collect_str(self),
        };
        nested.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Type {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TypeVisitor)
    }
}

struct TypeVisitor;

impl<'de> Visitor<'de> for TypeVisitor {
    type Value = Type;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an Iceberg type")
    }

    fn visit_str<E: de::Error>(self, name: &str) -> Result<Type, E> {
        name.parse().map_err(E::custom)
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Type, A::Error> {
        let field = |id, name, ty, required| {
            Box::new(Field::optional(id, name, ty).with_required(required))
        };
        Ok(match Nested::deserialize(MapAccessDeserializer::new(map))? {
            Nested::Struct { fields } => Type::Struct(fields),
            Nested::List { element_id, element, element_required } => {
                Type::List(field(element_id, "element", element, element_required))
            }
            Nested::Map { key_id, key, value_id, value, value_required } => Type::Map {
                key: field(key_id, "key", key, true),
                value: field(value_id, "value", value, value_required),
            },
        })
    }
}
