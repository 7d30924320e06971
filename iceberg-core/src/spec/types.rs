//! Iceberg's types, and the fields that nest them.

use std::fmt;

use itertools::Itertools;

use super::{Datum, FieldId, FormatVersion};
use crate::Result;

/// The type of a column.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Type {
    /// Always null, and absent from data files.
    Unknown,
    /// True or false.
    Boolean,
    /// A signed 32-bit integer.
    Int,
    /// A signed 64-bit integer.
    Long,
    /// A 32-bit floating-point number.
    Float,
    /// A 64-bit floating-point number.
    Double,
    /// A fixed-point number.
    Decimal {
        /// Total digits, at most 38.
        precision: u8,
        /// Digits after the point.
        scale: i8,
    },
    /// Days from 1970-01-01.
    Date,
    /// Microseconds from midnight.
    Time,
    /// Microseconds from 1970, with no zone.
    Timestamp,
    /// Microseconds from 1970 in UTC.
    Timestamptz,
    /// Nanoseconds from 1970, with no zone.
    TimestampNs,
    /// Nanoseconds from 1970 in UTC.
    TimestamptzNs,
    /// UTF-8 text.
    String,
    /// A 16-byte identifier.
    Uuid,
    /// Exactly this many bytes.
    Fixed(u32),
    /// Any number of bytes.
    Binary,
    /// Semi-structured data.
    Variant,
    /// A geometry or geography, under its full name, such as `geometry(srid:4326)`.
    Geospatial(String),
    /// Named fields.
    Struct(Vec<Field>),
    /// A list of `element` fields.
    List(Box<Field>),
    /// Pairs of a key and a value.
    Map {
        /// The field named `key`, always required.
        key: Box<Field>,
        /// The field named `value`.
        value: Box<Field>,
    },
}

impl Type {
    /// The fields directly inside a struct, list or map.
    pub fn children(&self) -> Vec<&Field> {
        match self {
            Self::Struct(fields) => fields.iter().collect(),
            Self::List(element) => vec![element],
            Self::Map { key, value } => vec![key, value],
            _ => Vec::new(),
        }
    }

    pub(crate) fn children_mut(&mut self) -> Vec<&mut Field> {
        match self {
            Self::Struct(fields) => fields.iter_mut().collect(),
            Self::List(element) => vec![element],
            Self::Map { key, value } => vec![key, value],
            _ => Vec::new(),
        }
    }

    /// Whether this is a struct, list or map.
    pub fn is_nested(&self) -> bool {
        matches!(self, Self::Struct(_) | Self::List(_) | Self::Map { .. })
    }

    /// Whether values of this type are [`Datum`]s, which compare and have bounds.
    #[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
    pub(crate) fn is_comparable(&self) -> bool {
        !self.is_nested() && !matches!(self, Self::Unknown | Self::Variant | Self::Geospatial(_))
    }

    /// Whether this is float or double.
    pub fn is_floating(&self) -> bool {
        matches!(self, Self::Float | Self::Double)
    }

    /// The first format version that allows this type and every type inside it.
    pub fn min_format_version(&self) -> FormatVersion {
        match self {
            Self::Unknown
            | Self::TimestampNs
            | Self::TimestamptzNs
            | Self::Variant
            | Self::Geospatial(_) => FormatVersion::V3,
            _ => self
                .children()
                .iter()
                .map(|field| field.ty.min_format_version())
                .max()
                .unwrap_or(FormatVersion::V1),
        }
    }

    /// How many of a date's or timestamp's units make a day.
    pub(crate) fn units_per_day(&self) -> Option<i64> {
        match self {
            Self::Date => Some(1),
            Self::Timestamp | Self::Timestamptz => Some(86_400_000_000),
            Self::TimestampNs | Self::TimestamptzNs => Some(86_400_000_000_000),
            _ => None,
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match self {
            Self::Unknown => "unknown",
            Self::Boolean => "boolean",
            Self::Int => "int",
            Self::Long => "long",
            Self::Float => "float",
            Self::Double => "double",
            Self::Date => "date",
            Self::Time => "time",
            Self::Timestamp => "timestamp",
            Self::Timestamptz => "timestamptz",
            Self::TimestampNs => "timestamp_ns",
            Self::TimestamptzNs => "timestamptz_ns",
            Self::String => "string",
            Self::Uuid => "uuid",
            Self::Binary => "binary",
            Self::Variant => "variant",
            Self::Geospatial(name) => name,
            Self::Decimal { precision, scale } => {
                return write!(f, "decimal({precision}, {scale})");
            }
            Self::Fixed(length) => return write!(f, "fixed[{length}]"),
            Self::List(element) => return write!(f, "list<{}>", element.ty),
            Self::Map { key, value } => return write!(f, "map<{}, {}>", key.ty, value.ty),
            Self::Struct(fields) => {
                let fields = fields.iter().map(|field| format!("{}: {}", field.name, field.ty));
                return write!(f, "struct<{}>", fields.format(", "));
            }
        };
        f.write_str(name)
    }
}

/// A column, a member of a struct, a list's element, or a map's key or value.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Field {
    pub(crate) id: FieldId,
    pub(crate) name: String,
    pub(crate) required: bool,
    #[serde(rename = "type")]
    pub(crate) ty: Type,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) doc: Option<String>,
    // Defaults stay in the spec's JSON form, so one that cannot be parsed blocks only its column.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) initial_default: Option<serde_json::Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) write_default: Option<serde_json::Value>,
}

impl Field {
    /// A field that may hold nulls.
    pub fn optional(id: FieldId, name: impl Into<String>, ty: Type) -> Self {
        Self {
            id,
            name: name.into(),
            required: false,
            ty,
            doc: None,
            initial_default: None,
            write_default: None,
        }
    }

    /// A field that never holds nulls.
    pub fn required(id: FieldId, name: impl Into<String>, ty: Type) -> Self {
        Self::optional(id, name, ty).with_required(true)
    }

    /// Sets whether nulls are forbidden.
    pub fn with_required(mut self, required: bool) -> Self {
        self.required = required;
        self
    }

    /// Sets the comment.
    pub fn with_doc(mut self, doc: impl Into<String>) -> Self {
        self.doc = Some(doc.into());
        self
    }

    /// Sets the value of rows written before the field was added.
    pub fn with_initial_default(mut self, value: &Datum) -> Result<Self> {
        self.initial_default = Some(value.to_json(&self.ty)?);
        Ok(self)
    }

    /// Sets the value of new rows that leave the field out.
    pub fn with_write_default(mut self, value: &Datum) -> Result<Self> {
        self.write_default = Some(value.to_json(&self.ty)?);
        Ok(self)
    }

    /// The id that data files know this field by.
    pub fn id(&self) -> FieldId {
        self.id
    }

    /// The name, in which a dot is an ordinary character.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The type.
    pub fn ty(&self) -> &Type {
        &self.ty
    }

    /// Whether nulls are forbidden.
    pub fn is_required(&self) -> bool {
        self.required
    }

    /// The comment.
    pub fn doc(&self) -> Option<&str> {
        self.doc.as_deref()
    }

    /// The value of rows written before the field was added, in the spec's JSON form.
    pub fn initial_default(&self) -> Option<&serde_json::Value> {
        self.initial_default.as_ref()
    }

    /// The value of new rows that leave the field out, in the spec's JSON form.
    pub fn write_default(&self) -> Option<&serde_json::Value> {
        self.write_default.as_ref()
    }

    /// This field and every field inside it, parents first.
    pub fn descendants(&self) -> Vec<&Field> {
        std::iter::once(self)
            .chain(self.ty.children().into_iter().flat_map(Field::descendants))
            .collect()
    }
}
