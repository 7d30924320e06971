//! The Parquet schema that the spec prescribes for Iceberg fields.

use std::sync::Arc;

use parquet::basic::{LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::errors::{ParquetError, Result};
use parquet::schema::types::{SchemaDescriptor, Type as ParquetType, TypePtr};

use crate::spec::{Field, Geospatial, Type};

pub(super) fn parquet_schema(fields: &[Field]) -> Result<SchemaDescriptor> {
    let root = ParquetType::group_type_builder("table").with_fields(members(fields)?).build()?;
    Ok(SchemaDescriptor::new(Arc::new(root)))
}

fn members(fields: &[Field]) -> Result<Vec<TypePtr>> {
    fields.iter().map(|field| column(field, field.name())).collect()
}

fn column(field: &Field, name: &str) -> Result<TypePtr> {
    let repetition = if field.is_required() { Repetition::REQUIRED } else { Repetition::OPTIONAL };
    let id = Some(field.id());
    let leaf = |physical, logical| {
        ParquetType::primitive_type_builder(name, physical)
            .with_logical_type(logical)
            .with_repetition(repetition)
            .with_id(id)
    };
    let group = |logical, fields| {
        ParquetType::group_type_builder(name)
            .with_logical_type(logical)
            .with_fields(fields)
            .with_repetition(repetition)
            .with_id(id)
            .build()
    };
    let timestamp =
        |utc, unit| leaf(Physical::INT64, Some(LogicalType::timestamp(utc, unit))).build();
    let built = match field.ty() {
        // Without an id, readers ignore it, whatever type the field is promoted to later.
        Type::Unknown => leaf(Physical::INT32, Some(LogicalType::Unknown)).with_id(None).build(),
        Type::Boolean => leaf(Physical::BOOLEAN, None).build(),
        Type::Int => leaf(Physical::INT32, None).build(),
        Type::Long => leaf(Physical::INT64, None).build(),
        Type::Float => leaf(Physical::FLOAT, None).build(),
        Type::Double => leaf(Physical::DOUBLE, None).build(),
        &Type::Decimal { precision, scale } => {
            let (physical, length) = match precision {
                ..=9 => (Physical::INT32, -1),
                10..=18 => (Physical::INT64, -1),
                _ => (Physical::FIXED_LEN_BYTE_ARRAY, decimal_width(precision)),
            };
            leaf(physical, Some(LogicalType::decimal(scale.into(), precision.into())))
                .with_length(length)
                .with_precision(precision.into())
                .with_scale(scale.into())
                .build()
        }
        Type::Date => leaf(Physical::INT32, Some(LogicalType::Date)).build(),
        Type::Time => {
            leaf(Physical::INT64, Some(LogicalType::time(false, TimeUnit::MICROS))).build()
        }
        Type::Timestamp => timestamp(false, TimeUnit::MICROS),
        Type::Timestamptz => timestamp(true, TimeUnit::MICROS),
        Type::TimestampNs => timestamp(false, TimeUnit::NANOS),
        Type::TimestamptzNs => timestamp(true, TimeUnit::NANOS),
        Type::String => leaf(Physical::BYTE_ARRAY, Some(LogicalType::String)).build(),
        Type::Uuid => {
            leaf(Physical::FIXED_LEN_BYTE_ARRAY, Some(LogicalType::Uuid)).with_length(16).build()
        }
        &Type::Fixed(length) => {
            leaf(Physical::FIXED_LEN_BYTE_ARRAY, None).with_length(length.try_into()?).build()
        }
        Type::Binary => leaf(Physical::BYTE_ARRAY, None).build(),
        Type::Variant => {
            group(Some(LogicalType::variant(Some(1))), vec![bytes("metadata")?, bytes("value")?])
        }
        Type::Geospatial(name) => {
            let logical = match Geospatial::of(name) {
                Geospatial { crs, algorithm: None } => LogicalType::geometry(crs),
                Geospatial { crs, algorithm: Some(edges) } => {
                    LogicalType::geography(crs, Some(edges.parse()?))
                }
            };
            leaf(Physical::BYTE_ARRAY, Some(logical)).build()
        }
        Type::Struct(fields) if fields.is_empty() => Err(ParquetError::General(format!(
            "Parquet cannot hold {name}, a struct without fields"
        ))),
        Type::Struct(fields) => group(None, members(fields)?),
        Type::List(element) => {
            group(Some(LogicalType::List), repeated("list", vec![column(element, "element")?])?)
        }
        Type::Map { key, value } => group(
            Some(LogicalType::Map),
            repeated("key_value", vec![column(key, "key")?, column(value, "value")?])?,
        ),
    };
    built.map(Arc::new)
}

fn repeated(name: &str, fields: Vec<TypePtr>) -> Result<Vec<TypePtr>> {
    let group = ParquetType::group_type_builder(name)
        .with_repetition(Repetition::REPEATED)
        .with_fields(fields);
    Ok(vec![Arc::new(group.build()?)])
}

fn bytes(name: &str) -> Result<TypePtr> {
    let leaf = ParquetType::primitive_type_builder(name, Physical::BYTE_ARRAY)
        .with_repetition(Repetition::REQUIRED);
    leaf.build().map(Arc::new)
}

/// The fewest bytes that hold this many digits and a sign.
fn decimal_width(precision: u8) -> i32 {
    let bits = 10u128.saturating_pow(precision.into()).ilog2() + 2;
    bits.div_ceil(8) as i32
}
