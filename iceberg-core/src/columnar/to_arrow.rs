//! Iceberg types as Arrow types.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{self, DataType, TimeUnit};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;

use super::{
    EXTENSION_DETAILS_KEY, EXTENSION_KEY, UUID_EXTENSION, VARIANT_EXTENSION, WKB_EXTENSION,
};
use crate::spec::{Field, Geospatial, Schema, Type};

/// Which of the equivalent Arrow forms of a type to use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// `Utf8` and `Binary`, and no field ids.
    Plain,
    /// As `Plain`, but top-level strings and binaries are view arrays.
    Views,
    /// As `Plain`, with the field ids that Parquet's writer stores.
    FieldIds,
}

/// The Arrow schema of a table's rows.
pub fn schema_to_arrow(schema: &Schema) -> datatypes::SchemaRef {
    let fields = schema.fields().iter().map(|field| field_to_arrow(field, Layout::Plain));
    Arc::new(datatypes::Schema::new(fields.collect::<Vec<_>>()))
}

/// A field as an Arrow field.
pub fn field_to_arrow(field: &Field, layout: Layout) -> datatypes::Field {
    let mut metadata = HashMap::new();
    if layout == Layout::FieldIds {
        metadata.insert(PARQUET_FIELD_ID_META_KEY.to_owned(), field.id().to_string());
    }
    match field.ty() {
        Type::Uuid => metadata.insert(EXTENSION_KEY.to_owned(), UUID_EXTENSION.to_owned()),
        Type::Variant => metadata.insert(EXTENSION_KEY.to_owned(), VARIANT_EXTENSION.to_owned()),
        Type::Geospatial(name) => {
            let kind = Geospatial::of(name);
            let mut details = serde_json::json!({"crs": kind.crs_name()});
            if let Some(edges) = kind.algorithm {
                details["edges"] = edges.into();
            }
            metadata.insert(EXTENSION_DETAILS_KEY.to_owned(), details.to_string());
            metadata.insert(EXTENSION_KEY.to_owned(), WKB_EXTENSION.to_owned())
        }
        _ => None,
    };
    datatypes::Field::new(field.name(), type_to_arrow(field.ty(), layout), !field.is_required())
        .with_metadata(metadata)
}

/// A type as an Arrow type.
pub fn type_to_arrow(ty: &Type, layout: Layout) -> DataType {
    let inner =
        |field| field_to_arrow(field, if layout == Layout::Views { Layout::Plain } else { layout });
    match ty {
        Type::Unknown => DataType::Null,
        Type::Boolean => DataType::Boolean,
        Type::Int => DataType::Int32,
        Type::Long => DataType::Int64,
        Type::Float => DataType::Float32,
        Type::Double => DataType::Float64,
        Type::Decimal { precision, scale } => DataType::Decimal128(*precision, *scale),
        Type::Date => DataType::Date32,
        Type::Time => DataType::Time64(TimeUnit::Microsecond),
        Type::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
        Type::Timestamptz => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        Type::TimestampNs => DataType::Timestamp(TimeUnit::Nanosecond, None),
        Type::TimestamptzNs => DataType::Timestamp(TimeUnit::Nanosecond, Some("UTC".into())),
        Type::String if layout == Layout::Views => DataType::Utf8View,
        Type::String => DataType::Utf8,
        Type::Binary if layout == Layout::Views => DataType::BinaryView,
        Type::Binary | Type::Geospatial(_) => DataType::Binary,
        Type::Uuid => DataType::FixedSizeBinary(16),
        Type::Fixed(length) => DataType::FixedSizeBinary(*length as i32),
        Type::Variant => {
            let part = |name| datatypes::Field::new(name, DataType::Binary, false);
            DataType::Struct(vec![part("metadata"), part("value")].into())
        }
        Type::Struct(fields) => DataType::Struct(fields.iter().map(inner).collect()),
        Type::List(element) => DataType::List(inner(element).into()),
        Type::Map { key, value } => {
            let entry = DataType::Struct(vec![inner(key), inner(value)].into());
            DataType::Map(datatypes::Field::new("key_value", entry, false).into(), false)
        }
    }
}
