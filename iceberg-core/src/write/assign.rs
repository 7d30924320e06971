//! Converts Arrow values to the type of the column that they are stored in.
//!
//! A value may be rounded to the column's scale or precision. Any other loss is an error.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, FixedSizeBinaryArray, ListArray, MapArray, StringArray, StructArray,
    new_null_array,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::cast_with_options;
use arrow::compute::kernels::cmp::distinct;
use arrow::datatypes::{DataType, Decimal128Type, Fields, Float32Type, Float64Type, TimeUnit};
use arrow::error::ArrowError;
use arrow::util::display::array_value_to_string;
use icesql_common::nulls::masked;
use icesql_common::zones::{STRICT, Zone};

use super::{map_keys, wkb};
use crate::columnar::{self, DefaultKind};
use crate::spec::{Field, Type};
use crate::{Error, Result};

/// A column, or a field inside one, that values are stored in.
#[derive(Clone, Copy)]
pub struct Slot<'a> {
    /// The field.
    pub field: &'a Field,
    /// Its Arrow type.
    pub data_type: &'a DataType,
    /// Its full name, for messages.
    pub name: &'a str,
    /// The zone of timestamps that name none, where it is not UTC.
    pub zone: Option<&'a str>,
}

impl Slot<'_> {
    /// Converts `values`. Nulls are checked inside them, but not at the top, where a row may yet be dropped.
    pub fn assign(&self, values: &ArrayRef) -> Result<ArrayRef> {
        use DataType as Arrow;
        match (values.data_type(), self.field.ty(), self.data_type) {
            (Arrow::Null, ..) => Ok(new_null_array(self.data_type, values.len())),
            (Arrow::Dictionary(_, plain), ..) => self.assign(&cast(values, plain)?),
            (Arrow::RunEndEncoded(_, plain), ..) => self.assign(&cast(values, plain.data_type())?),
            (Arrow::Struct(_), Type::Struct(members), Arrow::Struct(fields)) => {
                self.assign_struct(values.as_struct(), members, fields)
            }
            (Arrow::List(_), Type::List(element), Arrow::List(field)) => {
                let list = values.as_list::<i32>();
                let (offsets, elements) = in_use(list.offsets(), list.values());
                let elements = self.assign_inner(
                    element,
                    field.data_type(),
                    Some(&elements),
                    elements.len(),
                    None,
                )?;
                Ok(Arc::new(ListArray::try_new(
                    Arc::clone(field),
                    offsets,
                    elements,
                    list.nulls().cloned(),
                )?))
            }
            (
                Arrow::LargeList(element)
                | Arrow::FixedSizeList(element, _)
                | Arrow::ListView(element)
                | Arrow::LargeListView(element),
                Type::List(_),
                _,
            ) => self.assign(&cast(values, &Arrow::List(Arc::clone(element)))?),
            (Arrow::Map(..), Type::Map { key, value }, Arrow::Map(entry, sorted)) => {
                let Arrow::Struct(fields) = entry.data_type() else {
                    return Err(self.mismatch(values));
                };
                let map = values.as_map();
                let (offsets, keys) = in_use(map.offsets(), map.keys());
                let (_, items) = in_use(map.offsets(), map.values());
                let columns = vec![
                    self.assign_inner(key, fields[0].data_type(), Some(&keys), keys.len(), None)?,
                    self.assign_inner(
                        value,
                        fields[1].data_type(),
                        Some(&items),
                        items.len(),
                        None,
                    )?,
                ];
                let entries = StructArray::try_new(fields.clone(), columns, None)?;
                let nulls = map.nulls().cloned();
                let maps = MapArray::try_new(Arc::clone(entry), offsets, entries, nulls, *sorted)?;
                map_keys::check_distinct(&maps, &keys, self.name)?;
                Ok(Arc::new(maps))
            }
            (from, ty, to) if from == to || accepts(ty, from) => {
                self.convert(values).map_err(|error| {
                    let cause = match error {
                        ArrowError::CastError(cause)
                        | ArrowError::ParseError(cause)
                        | ArrowError::InvalidArgumentError(cause) => cause,
                        other => other.to_string(),
                    };
                    Error::InvalidValue(format!(
                        "cannot store a value in column {} of type {ty}: {cause}",
                        self.name
                    ))
                })
            }
            _ => Err(self.mismatch(values)),
        }
    }

    /// The column's write default, or nulls, for rows that leave it out.
    pub fn default_values(&self, rows: usize) -> Result<ArrayRef> {
        self.assign(&columnar::repeat(
            &columnar::default_array(self.field, DefaultKind::Write)?,
            rows,
        )?)
    }

    /// Fails if the column is required and has a null where its parent has none.
    pub(super) fn check_nulls(&self, values: &ArrayRef, parent: Option<&NullBuffer>) -> Result<()> {
        if self.field.is_required()
            && values.logical_null_count() > parent.map_or(0, NullBuffer::null_count)
        {
            return Err(Error::MissingValue { column: self.name.to_owned() });
        }
        Ok(())
    }

    fn mismatch(&self, values: &ArrayRef) -> Error {
        let (from, name, ty) = (values.data_type(), self.name, self.field.ty());
        Error::invalid(format!("cannot store values of type {from} in column {name} of type {ty}"))
    }

    fn assign_inner(
        &self,
        field: &Field,
        data_type: &DataType,
        values: Option<&ArrayRef>,
        rows: usize,
        parent: Option<&NullBuffer>,
    ) -> Result<ArrayRef> {
        let slot = Slot {
            field,
            data_type,
            name: &format!("{}.{}", self.name, field.name()),
            zone: self.zone,
        };
        // What lies under a null parent is arbitrary, and must not fail a conversion.
        let values = match values {
            Some(values) => slot.assign(&masked(values, parent)?)?,
            None => masked(&slot.default_values(rows)?, parent)?,
        };
        slot.check_nulls(&values, parent)?;
        Ok(values)
    }

    /// Members go by name. Only those of `struct(1, 'a')`, which has no names of its own, go by position.
    fn assign_struct(
        &self,
        values: &StructArray,
        members: &[Field],
        fields: &Fields,
    ) -> Result<ArrayRef> {
        let names = values.column_names();
        let is_unnamed = |(index, name): (usize, &&str)| {
            is_positional_name(name, index) && position_of(name, members).is_none()
        };
        let sources = if names.len() == members.len() && names.iter().enumerate().all(is_unnamed) {
            (0..names.len()).map(Some).collect()
        } else {
            match_by_name(names, members, &format!("column {}", self.name))?
        };
        let columns = members.iter().zip(fields).zip(sources).map(|((member, field), source)| {
            let source = source.map(|index| values.column(index));
            self.assign_inner(member, field.data_type(), source, values.len(), values.nulls())
        });
        let columns = columns.collect::<Result<_>>()?;
        Ok(Arc::new(StructArray::try_new_with_length(
            fields.clone(),
            columns,
            values.nulls().cloned(),
            values.len(),
        )?))
    }

    fn convert(&self, values: &ArrayRef) -> Result<ArrayRef, ArrowError> {
        let (from, to) = (values.data_type(), self.data_type);
        let in_zone =
            |to: &DataType| Zone::named(self.zone.unwrap_or("UTC"))?.cast(values, to, &STRICT);
        let converted = match self.field.ty() {
            _ if from == to => Arc::clone(values),
            Type::Int | Type::Long if from.is_floating() || from.is_decimal() => whole(values, to)?,
            // Arrow reads a date from the text of a timestamp too.
            Type::Date if from.is_string() || matches!(from, DataType::Timestamp(..)) => {
                let unit = match from {
                    DataType::Timestamp(unit, _) => *unit,
                    _ => TimeUnit::Microsecond,
                };
                whole(&in_zone(&DataType::Timestamp(unit, None))?, to)?
            }
            Type::Double => to_double(values)?,
            Type::Float => to_float(&to_double(values)?)?,
            // Scaling a float by a power of ten would add digits that its shortest form does not have.
            Type::Decimal { .. } if from.is_floating() => cast(&float_text(values)?, to)?,
            Type::Uuid if from.is_string() => parse_uuids(values)?,
            Type::Uuid | Type::Fixed(_) | Type::Binary if !matches!(from, DataType::Binary) => {
                cast(&cast(values, &DataType::Binary)?, to)?
            }
            _ => in_zone(to)?,
        };
        if let &DataType::Decimal128(precision, _) = to {
            converted.as_primitive::<Decimal128Type>().validate_decimal_precision(precision)?;
        }
        if matches!(self.field.ty(), Type::Geospatial(_))
            && !converted.as_binary_opt::<i32>().into_iter().flatten().flatten().all(wkb::is_valid)
        {
            return Err(ArrowError::InvalidArgumentError("it is not ISO well-known binary".into()));
        }
        Ok(converted)
    }
}

/// Whether `name` is what DataFusion or Spark calls the field at `index` of a struct that was given no names.
pub fn is_positional_name(name: &str, index: usize) -> bool {
    name == format!("c{index}") || name == format!("col{}", index + 1)
}

/// For each field, which of `names` means it: the same name, or else the only one that differs just in case.
pub fn match_by_name<'a>(
    names: impl IntoIterator<Item = &'a str>,
    fields: &[Field],
    owner: &str,
) -> Result<Vec<Option<usize>>> {
    let mut sources = vec![None; fields.len()];
    for (index, name) in names.into_iter().enumerate() {
        let Some(position) = position_of(name, fields) else {
            return Err(Error::invalid(format!("{owner} has no column {name}")));
        };
        if sources[position].replace(index).is_some() {
            return Err(Error::invalid(format!("column {name} of {owner} is given twice")));
        }
    }
    Ok(sources)
}

fn position_of(name: &str, fields: &[Field]) -> Option<usize> {
    fields.iter().position(|field| field.name() == name).or_else(|| {
        let lower = name.to_lowercase();
        let mut alike =
            (0..fields.len()).filter(|index| fields[*index].name().to_lowercase() == lower);
        alike.next().filter(|_| alike.next().is_none())
    })
}

/// Whether values of an Arrow type mean the same in a column of type `ty`.
fn accepts(ty: &Type, from: &DataType) -> bool {
    use DataType as Arrow;
    let bytes = matches!(from, Arrow::Binary | Arrow::LargeBinary | Arrow::BinaryView);
    let related = match ty {
        Type::Int | Type::Long | Type::Float | Type::Double | Type::Decimal { .. } => {
            from.is_numeric()
        }
        Type::Time => matches!(from, Arrow::Time32(_) | Arrow::Time64(_)),
        Type::Date
        | Type::Timestamp
        | Type::Timestamptz
        | Type::TimestampNs
        | Type::TimestamptzNs => {
            matches!(from, Arrow::Date32 | Arrow::Date64 | Arrow::Timestamp(..))
        }
        Type::String => bytes || from.is_numeric() || from.is_temporal() || *from == Arrow::Boolean,
        Type::Geospatial(_) => bytes,
        Type::Uuid | Type::Fixed(_) | Type::Binary => {
            bytes || matches!(from, Arrow::FixedSizeBinary(_))
        }
        _ => false,
    };
    related || (from.is_string() && ty.is_comparable())
}

fn cast(values: &dyn Array, to: &DataType) -> Result<ArrayRef, ArrowError> {
    cast_with_options(values, to, &STRICT)
}

/// The values that a list's or map's offsets reach, with the offsets rebased to them.
fn in_use(offsets: &OffsetBuffer<i32>, values: &ArrayRef) -> (OffsetBuffer<i32>, ArrayRef) {
    let (start, end) = (offsets[0] as usize, offsets[offsets.len() - 1] as usize);
    let offsets =
        if start == 0 { offsets.clone() } else { OffsetBuffer::from_lengths(offsets.lengths()) };
    (offsets, values.slice(start, end - start))
}

/// Casts to integers or dates, refusing to drop a fraction or a time of day.
fn whole(values: &ArrayRef, to: &DataType) -> Result<ArrayRef, ArrowError> {
    let converted = cast(values, to)?;
    let inexact = if values.data_type().is_floating() {
        let doubles = cast(values, &DataType::Float64)?;
        doubles
            .as_primitive::<Float64Type>()
            .iter()
            .position(|value| value.is_some_and(|value| value.fract() != 0.0))
    } else {
        distinct(values, &cast(&converted, values.data_type())?)?.values().set_indices().next()
    };
    let Some(row) = inexact else { return Ok(converted) };
    let (value, cut) =
        (array_value_to_string(values, row)?, array_value_to_string(&converted, row)?);
    Err(ArrowError::CastError(format!("{value} would become {cut}; use CAST if that is meant")))
}

fn to_double(values: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    match values.data_type() {
        // Arrow divides the digits by a power of ten, which rounds twice once they exceed a double's.
        DataType::Decimal64(16.., _)
        | DataType::Decimal128(16.., _)
        | DataType::Decimal256(16.., _) => {
            cast(&cast(values, &DataType::Utf8)?, &DataType::Float64)
        }
        _ => cast(values, &DataType::Float64),
    }
}

fn to_float(doubles: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    let narrowed =
        doubles.as_primitive::<Float64Type>().try_unary::<_, Float32Type, _>(|value| {
            match value as f32 {
                narrow if narrow.is_infinite() && value.is_finite() => {
                    Err(ArrowError::CastError(format!("{value:e} is out of range")))
                }
                narrow => Ok(narrow),
            }
        })?;
    Ok(Arc::new(narrowed))
}

/// Shortest digits, and never an exponent.
fn float_text(values: &ArrayRef) -> Result<StringArray, ArrowError> {
    if let Some(floats) = values.as_primitive_opt::<Float32Type>() {
        return Ok(floats.iter().map(|value| value.map(|value| value.to_string())).collect());
    }
    let doubles = cast(values, &DataType::Float64)?;
    Ok(doubles
        .as_primitive::<Float64Type>()
        .iter()
        .map(|value| value.map(|value| value.to_string()))
        .collect())
}

fn parse_uuids(values: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    let parse = |text: &str| {
        let parsed = uuid::Uuid::parse_str(text);
        parsed
            .map(uuid::Uuid::into_bytes)
            .map_err(|_| ArrowError::CastError(format!("'{text}' is not a UUID")))
    };
    let texts = cast(values, &DataType::Utf8View)?;
    let uuids: Vec<_> = texts
        .as_string_view()
        .iter()
        .map(|text| text.map(parse).transpose())
        .collect::<Result<_, _>>()?;
    Ok(Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(uuids.into_iter(), 16)?))
}
