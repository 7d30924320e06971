//! Arrow types as the nearest Iceberg types that lose nothing.

use arrow::datatypes::{self, DataType, TimeUnit};

use super::{
    EXTENSION_DETAILS_KEY, EXTENSION_KEY, UUID_EXTENSION, VARIANT_EXTENSION, WKB_EXTENSION,
};
use crate::spec::{Field, FormatVersion, Geospatial, Schema, Type};
use crate::{Error, Result};

/// A schema, with fresh field ids, that holds rows of this Arrow schema.
///
/// Small and unsigned integers widen. Before format version 3, nanosecond timestamps become microseconds,
/// and geometries binary.
pub fn schema_from_arrow(schema: &datatypes::Schema, version: FormatVersion) -> Result<Schema> {
    let fields = schema.fields().iter().map(|field| field_from_arrow(field.name(), field, version));
    Schema::with_fresh_ids(fields.collect::<Result<_>>()?)
}

fn field_from_arrow(name: &str, field: &datatypes::Field, version: FormatVersion) -> Result<Field> {
    let ty = type_from_arrow(field, version)?;
    let required = !field.is_nullable() && ty != Type::Unknown;
    Ok(Field::optional(0, name, ty).with_required(required))
}

/// The type of an Arrow field. Fields inside it all have id 0.
pub fn type_from_arrow(field: &datatypes::Field, version: FormatVersion) -> Result<Type> {
    match (field.metadata().get(EXTENSION_KEY).map(String::as_str), field.data_type()) {
        (Some(UUID_EXTENSION), DataType::FixedSizeBinary(16)) => Ok(Type::Uuid),
        (Some(VARIANT_EXTENSION), DataType::Struct(_)) => Ok(Type::Variant),
        (Some(WKB_EXTENSION), DataType::Binary) if version >= FormatVersion::V3 => {
            Ok(geospatial(field).unwrap_or(Type::Binary))
        }
        (_, data_type) => convert(field.name(), data_type, version),
    }
}

/// `None` unless GeoArrow's metadata gives the CRS by name.
fn geospatial(field: &datatypes::Field) -> Option<Type> {
    let details: serde_json::Value = field.metadata().get(EXTENSION_DETAILS_KEY)?.parse().ok()?;
    let text = |key| details[key].as_str().map(str::to_owned);
    Geospatial {
        crs: Some(text("crs")?),
        algorithm: text("edges").filter(|edges| edges != "planar"),
    }
    .to_type()
}

fn convert(column: &str, data_type: &DataType, version: FormatVersion) -> Result<Type> {
    let v3 = version >= FormatVersion::V3;
    Ok(match data_type {
        DataType::Null if v3 => Type::Unknown,
        DataType::Boolean => Type::Boolean,
        DataType::Int8 | DataType::Int16 | DataType::Int32 | DataType::UInt8 | DataType::UInt16 => {
            Type::Int
        }
        DataType::Int64 | DataType::UInt32 => Type::Long,
        DataType::UInt64 => Type::Decimal { precision: 20, scale: 0 },
        DataType::Float16 | DataType::Float32 => Type::Float,
        DataType::Float64 => Type::Double,
        DataType::Decimal32(precision, scale)
        | DataType::Decimal64(precision, scale)
        | DataType::Decimal128(precision, scale)
        | DataType::Decimal256(precision, scale)
            if *precision <= 38 && *scale >= 0 =>
        {
            Type::Decimal { precision: *precision, scale: *scale }
        }
        DataType::Date32 | DataType::Date64 => Type::Date,
        DataType::Time32(_) | DataType::Time64(_) => Type::Time,
        DataType::Timestamp(TimeUnit::Nanosecond, None) if v3 => Type::TimestampNs,
        DataType::Timestamp(TimeUnit::Nanosecond, Some(_)) if v3 => Type::TimestamptzNs,
        DataType::Timestamp(_, None) => Type::Timestamp,
        DataType::Timestamp(_, Some(_)) => Type::Timestamptz,
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => Type::String,
        DataType::Binary | DataType::LargeBinary | DataType::BinaryView => Type::Binary,
        DataType::FixedSizeBinary(length) => Type::Fixed(length.unsigned_abs()),
        DataType::Dictionary(_, values) => convert(column, values, version)?,
        DataType::RunEndEncoded(_, values) => convert(column, values.data_type(), version)?,
        DataType::Struct(fields) => {
            let fields = fields.iter().map(|field| field_from_arrow(field.name(), field, version));
            Type::Struct(fields.collect::<Result<_>>()?)
        }
        DataType::List(element)
        | DataType::LargeList(element)
        | DataType::ListView(element)
        | DataType::LargeListView(element)
        | DataType::FixedSizeList(element, _) => {
            Type::List(field_from_arrow("element", element, version)?.into())
        }
        DataType::Map(entry, _) => match entry.data_type() {
            DataType::Struct(pair) if pair.len() == 2 => Type::Map {
                key: field_from_arrow("key", &pair[0], version)?.with_required(true).into(),
                value: field_from_arrow("value", &pair[1], version)?.into(),
            },
            _ => return Err(no_equivalent(column, data_type)),
        },
        DataType::Union(..) => {
            return Err(Error::Invalid(format!(
                "column {column} mixes types, which an Iceberg table cannot store: cast it to one, or take JSON as text with ->>"
            )));
        }
        _ => return Err(no_equivalent(column, data_type)),
    })
}

fn no_equivalent(column: &str, data_type: &DataType) -> Error {
    Error::Invalid(format!(
        "column {column} has type {data_type}, which an Iceberg table cannot store: cast it to another"
    ))
}
