//! Arrow's values in PostgreSQL's text and binary forms.

use std::fmt::{Display, LowerExp, Write};
use std::sync::Arc;

use bytes::{BufMut, BytesMut};
use iceberg_datafusion::arrow::array::{Array, ArrayRef, AsArray};
use iceberg_datafusion::arrow::buffer::NullBuffer;
use iceberg_datafusion::arrow::compute::cast_with_options;
use iceberg_datafusion::arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Field, Float32Type, Float64Type, Int16Type,
    Int32Type, Int64Type, UInt32Type,
};
use icesql_common::zones::{STRICT, Zone};
use icesql_files::encode::json_texts;
use icesql_functions::variant;
use uuid::Uuid;

use super::{Format, Kind, PgType, arrays, element, numeric, time};
use crate::postgres::error::{PgError, Result, code};
use crate::postgres::wire::with_length;

/// Appends the value of a row, which is not null.
pub(super) type Writer = Box<dyn Fn(usize, &mut BytesMut) -> Result<()>>;

/// The values of one column.
pub(in crate::postgres) struct Cells {
    nulls: Option<NullBuffer>,
    writer: Writer,
}

impl Cells {
    pub(super) fn new(
        field: &Field,
        values: &ArrayRef,
        ty: PgType,
        format: Format,
        zone: Zone,
    ) -> Result<Self> {
        let values = match values.data_type() {
            DataType::Dictionary(_, plain) => cast(values, plain)?,
            DataType::RunEndEncoded(_, plain) => cast(values, plain.data_type())?,
            DataType::Null => {
                return Ok(Self { nulls: values.logical_nulls(), writer: Box::new(|_, _| Ok(())) });
            }
            _ => Arc::clone(values),
        };
        let field = field.clone().with_data_type(values.data_type().clone());
        let (values, writer) = match element(&field) {
            Some(element) if ty.is_array => {
                let lists = cast(&values, &DataType::List(element.clone().into()))?;
                let elements =
                    |values: &ArrayRef| Self::new(element, values, ty.scalar.into(), format, zone);
                (values, arrays::writer(lists.as_list(), elements, ty.scalar.oid, format)?)
            }
            _ => {
                let values =
                    if ty.scalar.kind == Kind::Json { json(field, &values)? } else { values };
                let writer = scalar_writer(&values, ty.scalar.kind, format, zone)?;
                (values, writer)
            }
        };
        Ok(Self { nulls: values.logical_nulls(), writer })
    }

    pub(super) fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    /// Appends a value, or gives false for NULL.
    pub(in crate::postgres) fn write(&self, row: usize, out: &mut BytesMut) -> Result<bool> {
        if self.is_null(row) { Ok(false) } else { (self.writer)(row, out).map(|()| true) }
    }

    /// Appends a value after its length, which is -1 for NULL.
    pub(in crate::postgres) fn write_field(&self, row: usize, out: &mut BytesMut) -> Result<()> {
        if self.is_null(row) {
            out.put_i32(-1);
            return Ok(());
        }
        with_length(out, false, |out| (self.writer)(row, out))
    }
}

pub(super) fn cast(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(values, to, &STRICT)?)
}

pub(super) fn put(out: &mut BytesMut, text: impl Display) -> Result<()> {
    write!(out, "{text}").map_err(|_| PgError::new(code::INTERNAL, "a value could not be written"))
}

pub(super) fn put_bytes(out: &mut BytesMut, bytes: &[u8]) -> Result<()> {
    out.put_slice(bytes);
    Ok(())
}

fn json(mut field: Field, values: &ArrayRef) -> Result<ArrayRef> {
    // A parameter has lost the mark.
    if variant::is_variant(field.data_type()) {
        field
            .metadata_mut()
            .insert("ARROW:extension:name".to_owned(), variant::EXTENSION.to_owned());
    }
    Ok(Arc::new(json_texts(&field.into(), values)?))
}

/// A writer of the values once they are cast to `T`.
pub(super) fn primitive<T: ArrowPrimitiveType>(
    values: &ArrayRef,
    write: impl Fn(T::Native, &mut BytesMut) -> Result<()> + 'static,
) -> Result<Writer> {
    let values = cast(values, &T::DATA_TYPE)?.as_primitive::<T>().values().clone();
    Ok(Box::new(move |row, out| write(values[row], out)))
}

fn texts(values: &ArrayRef, write: fn(&str, &mut BytesMut) -> Result<()>) -> Result<Writer> {
    let values = cast(values, &DataType::Utf8View)?.as_string_view().clone();
    Ok(Box::new(move |row, out| write(values.value(row), out)))
}

fn binaries(values: &ArrayRef, write: fn(&[u8], &mut BytesMut) -> Result<()>) -> Result<Writer> {
    let values = cast(values, &DataType::LargeBinary)?.as_binary::<i64>().clone();
    Ok(Box::new(move |row, out| write(values.value(row), out)))
}

fn scalar_writer(values: &ArrayRef, kind: Kind, format: Format, zone: Zone) -> Result<Writer> {
    use Format::{Binary, Text};
    match (kind, format) {
        (Kind::Bool, _) => {
            let (values, spellings) =
                (values.as_boolean().clone(), if format == Text { *b"ft" } else { [0, 1] });
            Ok(Box::new(move |row, out| {
                put_bytes(out, &[spellings[usize::from(values.value(row))]])
            }))
        }
        (Kind::Int2 | Kind::Int4 | Kind::Int8 | Kind::Oid, Text) => {
            primitive::<Int64Type>(values, |value, out| put(out, value))
        }
        (Kind::Int2, Binary) => {
            primitive::<Int16Type>(values, |value, out| put_bytes(out, &value.to_be_bytes()))
        }
        (Kind::Int4, Binary) => {
            primitive::<Int32Type>(values, |value, out| put_bytes(out, &value.to_be_bytes()))
        }
        (Kind::Int8, Binary) => {
            primitive::<Int64Type>(values, |value, out| put_bytes(out, &value.to_be_bytes()))
        }
        (Kind::Oid, Binary) => {
            primitive::<UInt32Type>(values, |value, out| put_bytes(out, &value.to_be_bytes()))
        }
        (Kind::Float4, Text) => {
            primitive::<Float32Type>(values, |value, out| put_float(value, 1e6, out))
        }
        (Kind::Float8, Text) => {
            primitive::<Float64Type>(values, |value, out| put_float(value, 1e15, out))
        }
        (Kind::Float4, Binary) => {
            primitive::<Float32Type>(values, |value, out| put_bytes(out, &value.to_be_bytes()))
        }
        (Kind::Float8, Binary) => {
            primitive::<Float64Type>(values, |value, out| put_bytes(out, &value.to_be_bytes()))
        }
        (Kind::Numeric, Binary) => texts(values, numeric::put_binary),
        (Kind::Text | Kind::Json | Kind::Jsonb | Kind::Numeric, _) => {
            texts(values, |text, out| put_bytes(out, text.as_bytes()))
        }
        (Kind::Bytea, Text) => {
            binaries(values, |bytes, out| put(out, format_args!("\\x{}", hex::encode(bytes))))
        }
        (Kind::Uuid, Text) => {
            binaries(values, |bytes, out| put(out, Uuid::from_slice(bytes).unwrap_or_default()))
        }
        (Kind::Bytea | Kind::Uuid, Binary) => binaries(values, |bytes, out| put_bytes(out, bytes)),
        (Kind::Date, _) => {
            primitive::<Date32Type>(values, move |days, out| time::put_date(days, format, out))
        }
        (Kind::Time, _) => time::time_writer(values, format),
        (Kind::Timestamp, _) => time::timestamp_writer(values, None, format),
        (Kind::Timestamptz, _) => time::timestamp_writer(values, Some(zone), format),
        (Kind::Interval, _) => time::interval_writer(values, format),
    }
}

/// The shortest digits that read back as the value, with an exponent if it is tiny or from `large` up.
fn put_float<T: Copy + Display + LowerExp + Into<f64>>(
    value: T,
    large: f64,
    out: &mut BytesMut,
) -> Result<()> {
    match value.into() {
        f64::INFINITY => put(out, "Infinity"),
        f64::NEG_INFINITY => put(out, "-Infinity"),
        wide if wide == 0.0 || wide.is_nan() || (1e-4..large).contains(&wide.abs()) => {
            put(out, value)
        }
        _ => {
            let text = format!("{value:e}");
            let (digits, exponent) = text.split_once('e').unwrap_or((&text, "0"));
            put(out, format_args!("{digits}e{:+03}", exponent.parse::<i32>().unwrap_or(0)))
        }
    }
}
