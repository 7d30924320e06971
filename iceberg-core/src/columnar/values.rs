//! Single values to and from Arrow arrays.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BooleanArray, Decimal128Array, FixedSizeBinaryArray,
    Float32Array, Float64Array, Int32Array, Int64Array, ListArray, MapArray, StringArray,
    StructArray, UInt32Array, new_empty_array, new_null_array,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{cast, concat, take};
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int32Type, Int64Type,
    Time64MicrosecondType, TimeUnit, TimestampMicrosecondType, TimestampNanosecondType,
};
use icesql_common::nulls::masked;
use serde_json::Value;

use super::{Layout, type_to_arrow};
use crate::spec::{Datum, Field, Type};
use crate::{Error, Result};

/// An array of `ty` in the plain layout.
pub fn datums_to_array<'a>(
    values: impl IntoIterator<Item = Option<&'a Datum>>,
    ty: &Type,
) -> Result<ArrayRef> {
    let data_type = type_to_arrow(ty, Layout::Plain);
    if !ty.is_comparable() {
        return Ok(new_null_array(&data_type, values.into_iter().count()));
    }
    let fit = |value: &Datum| {
        value.as_type(ty).ok_or_else(|| Error::Invalid(format!("{value:?} does not fit type {ty}")))
    };
    let values =
        values.into_iter().map(|value| value.map(fit).transpose()).collect::<Result<Vec<_>>>()?;
    macro_rules! each {
        ($variant:ident($value:ident) => $stored:expr) => {
            values.iter().map(|value| match value {
                Some(Datum::$variant($value)) => Some($stored),
                _ => None,
            })
        };
    }
    let stored: ArrayRef = match ty {
        Type::Boolean => Arc::new(BooleanArray::from_iter(each!(Boolean(value) => *value))),
        Type::Int | Type::Date => Arc::new(Int32Array::from_iter(each!(Int(value) => *value))),
        Type::Float => Arc::new(Float32Array::from_iter(each!(Float(value) => *value))),
        Type::Double => Arc::new(Float64Array::from_iter(each!(Double(value) => *value))),
        Type::Decimal { .. } => Arc::new(
            Decimal128Array::from_iter(each!(Decimal(value) => *value))
                .with_data_type(data_type.clone()),
        ),
        Type::String => Arc::new(StringArray::from_iter(each!(String(value) => value))),
        Type::Binary => Arc::new(BinaryArray::from_iter(each!(Bytes(value) => value))),
        Type::Uuid => Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(
            each!(Uuid(value) => value),
            16,
        )?),
        Type::Fixed(length) => Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(
            each!(Bytes(value) => value),
            *length as i32,
        )?),
        _ => Arc::new(Int64Array::from_iter(each!(Long(value) => *value))),
    };
    Ok(cast(&stored, &data_type)?)
}

/// The value at `row` of an array that holds `ty` in any layout.
pub fn datum_at(array: &dyn Array, row: usize, ty: &Type) -> Result<Option<Datum>> {
    if array.is_null(row) {
        return Ok(None);
    }
    Ok(Some(match array.data_type() {
        DataType::Null => return Ok(None),
        DataType::Boolean => Datum::Boolean(array.as_boolean().value(row)),
        DataType::Int32 => Datum::Int(array.as_primitive::<Int32Type>().value(row)),
        DataType::Date32 => Datum::Int(array.as_primitive::<Date32Type>().value(row)),
        DataType::Int64 => Datum::Long(array.as_primitive::<Int64Type>().value(row)),
        DataType::Time64(TimeUnit::Microsecond) => {
            Datum::Long(array.as_primitive::<Time64MicrosecondType>().value(row))
        }
        DataType::Timestamp(TimeUnit::Microsecond, _) => {
            Datum::Long(array.as_primitive::<TimestampMicrosecondType>().value(row))
        }
        DataType::Timestamp(TimeUnit::Nanosecond, _) => {
            Datum::Long(array.as_primitive::<TimestampNanosecondType>().value(row))
        }
        DataType::Float32 => Datum::Float(array.as_primitive::<Float32Type>().value(row)),
        DataType::Float64 => Datum::Double(array.as_primitive::<Float64Type>().value(row)),
        DataType::Decimal128(..) => {
            Datum::Decimal(array.as_primitive::<Decimal128Type>().value(row))
        }
        DataType::Utf8 => Datum::String(array.as_string::<i32>().value(row).into()),
        DataType::LargeUtf8 => Datum::String(array.as_string::<i64>().value(row).into()),
        DataType::Utf8View => Datum::String(array.as_string_view().value(row).into()),
        DataType::Binary => Datum::Bytes(array.as_binary::<i32>().value(row).into()),
        DataType::LargeBinary => Datum::Bytes(array.as_binary::<i64>().value(row).into()),
        DataType::BinaryView => Datum::Bytes(array.as_binary_view().value(row).into()),
        DataType::FixedSizeBinary(_) => {
            let bytes = array.as_fixed_size_binary().value(row);
            Datum::from_bytes(bytes, ty).ok_or_else(|| mismatch(array.data_type(), ty))?
        }
        other => return Err(mismatch(other, ty)),
    }))
}

fn mismatch(data_type: &DataType, ty: &Type) -> Error {
    Error::Invalid(format!("an array of {data_type} does not hold values of type {ty}"))
}

/// The first value of `value`, `rows` times.
pub fn repeat(value: &dyn Array, rows: usize) -> Result<ArrayRef> {
    Ok(take(value, &UInt32Array::from(vec![0; rows]), None)?)
}

/// Follows names down through structs. The result is null wherever a struct above it is.
pub fn nested_column<'a>(
    column: &ArrayRef,
    names: impl IntoIterator<Item = &'a str>,
) -> Result<ArrayRef> {
    names.into_iter().try_fold(Arc::clone(column), |parent, name| {
        let child = parent.as_struct_opt().and_then(|parent| parent.column_by_name(name));
        let child = child
            .ok_or_else(|| Error::Invalid(format!("{} has no field {name}", parent.data_type())))?;
        Ok(masked(child, parent.nulls())?)
    })
}

/// One of a field's two defaults.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DefaultKind {
    /// For rows older than the field.
    Initial,
    /// For new rows that leave it out.
    Write,
}

/// A field's default, or else null, as one row in the plain layout.
pub fn default_array(field: &Field, kind: DefaultKind) -> Result<ArrayRef> {
    let default = match kind {
        DefaultKind::Initial => field.initial_default(),
        DefaultKind::Write => field.write_default(),
    };
    json_array(default.unwrap_or(&Value::Null), field.ty(), kind).map_err(|cause| {
        Error::Invalid(format!("the default value of {} is not valid: {cause}", field.name()))
    })
}

fn json_array(json: &Value, ty: &Type, kind: DefaultKind) -> Result<ArrayRef> {
    let items = |json: &Value, ty: &Type| {
        let items =
            json.as_array().ok_or_else(|| Error::Invalid(format!("{json} is not a list")))?;
        let mut arrays = vec![new_empty_array(&type_to_arrow(ty, Layout::Plain))];
        for item in items {
            arrays.push(json_array(item, ty, kind)?);
        }
        Ok::<_, Error>(concat(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
    };
    Ok(match (ty, type_to_arrow(ty, Layout::Plain)) {
        (_, data_type) if json.is_null() => new_null_array(&data_type, 1),
        (Type::Struct(fields), DataType::Struct(arrow_fields)) => {
            let columns = fields.iter().map(|field| match json.get(field.id().to_string()) {
                Some(value) => json_array(value, field.ty(), kind),
                None => default_array(field, kind),
            });
            Arc::new(StructArray::try_new_with_length(
                arrow_fields,
                columns.collect::<Result<_>>()?,
                None,
                1,
            )?)
        }
        (Type::List(element), DataType::List(arrow_field)) => {
            let values = items(json, element.ty())?;
            Arc::new(ListArray::try_new(
                arrow_field,
                OffsetBuffer::from_lengths([values.len()]),
                values,
                None,
            )?)
        }
        (Type::Map { key, value }, DataType::Map(entry, _)) => {
            let DataType::Struct(pair) = entry.data_type() else {
                return Err(mismatch(entry.data_type(), ty));
            };
            let columns =
                vec![items(&json["keys"], key.ty())?, items(&json["values"], value.ty())?];
            let entries = StructArray::try_new(pair.clone(), columns, None)?;
            Arc::new(MapArray::try_new(
                entry,
                OffsetBuffer::from_lengths([entries.len()]),
                entries,
                None,
                false,
            )?)
        }
        _ => datums_to_array([Some(&Datum::from_json(json, ty)?)], ty)?,
    })
}
