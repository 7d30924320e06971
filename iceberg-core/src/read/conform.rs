//! Makes a decoded array exactly the type that a field is wanted in.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Int64Array, ListArray, MapArray, StructArray, new_null_array,
};
use arrow::compute::{CastOptions, cast, cast_with_options};
use arrow::datatypes::{DataType, Decimal128Type, Fields, Int64Type, TimeUnit};
use icesql_common::nulls::spread_nulls;
use parquet::variant::{VariantArray, unshred_variant};

use crate::columnar::{DefaultKind, datums_to_array, default_array, repeat};
use crate::spec::{Datum, Field, FieldId, Type};
use crate::{Error, Result};

/// Seconds to nine places. ORC timestamps are decoded as this, as no 64-bit unit holds them all.
pub(super) const WIDE_NANOSECONDS: DataType = DataType::Decimal128(38, 9);

/// Converts an array whose struct fields already carry their wanted names.
///
/// Types are promoted, fields are reordered, and absent ones take their initial default or null. A
/// conversion that would change a value is an error, except that a timestamp finer than its column is
/// rounded down, as in other engines. The fields of a null struct become null, as DataFusion expects.
pub fn conform(array: &ArrayRef, field: &Field, wanted: &DataType) -> Result<ArrayRef> {
    Absent::DEFAULTS.conform(array, field, wanted)
}

/// The values of a field that a file lacks: its initial default, or else null if it is optional.
pub fn missing_column(field: &Field, wanted: &DataType, rows: usize) -> Result<ArrayRef> {
    Absent::DEFAULTS.fill(field, wanted, rows)
}

/// What stands in for fields that a file lacks.
#[derive(Clone, Debug)]
pub(super) enum Absent {
    /// These identity partition values, then initial defaults, then null.
    Filled(Vec<(FieldId, Option<Datum>)>),
    /// Nothing. A made-up key in a delete file would remove the wrong rows.
    Refused,
}

impl Absent {
    const DEFAULTS: Self = Self::Filled(Vec::new());

    /// The wanted fields, from the stored fields of a row or struct.
    pub(super) fn members(
        &self,
        stored: &StructArray,
        fields: &[Field],
        wanted: &Fields,
    ) -> Result<Vec<ArrayRef>> {
        let columns = wanted.iter().enumerate().map(|(position, wanted)| {
            // Trying the same position first keeps wide tables linear.
            let is_it = |name: &str| name == wanted.name();
            let field = fields.get(position).filter(|field| is_it(&field.name));
            let field = field.or_else(|| fields.iter().find(|field| is_it(&field.name)));
            let field = field.ok_or_else(|| {
                Error::Internal(format!("{} is not in the schema", wanted.name()))
            })?;
            let column = stored
                .fields()
                .get(position)
                .filter(|field| is_it(field.name()))
                .map(|_| stored.column(position));
            match column.or_else(|| stored.column_by_name(wanted.name())) {
                Some(column) => self.conform(column, field, wanted.data_type()),
                None => self.fill(field, wanted.data_type(), stored.len()),
            }
        });
        columns.collect()
    }

    fn fill(&self, field: &Field, wanted: &DataType, rows: usize) -> Result<ArrayRef> {
        let Self::Filled(constants) = self else {
            return Err(Error::Invalid(format!(
                "it lacks the column {} (field id {})",
                field.name, field.id
            )));
        };
        let value = match constants.iter().find(|constant| constant.0 == field.id) {
            Some((_, value)) => datums_to_array([value.as_ref()], &field.ty)?,
            None => default_array(field, DefaultKind::Initial)?,
        };
        if value.logical_null_count() == 0 {
            repeat(&conform(&value, field, wanted)?, rows)
        } else if field.required {
            let Field { name, id, .. } = field;
            Err(Error::Invalid(format!(
                "it lacks the required column {name} (field id {id}), which has no default"
            )))
        } else {
            Ok(new_null_array(wanted, rows))
        }
    }

    fn conform(&self, array: &ArrayRef, field: &Field, wanted: &DataType) -> Result<ArrayRef> {
        if array.data_type() == wanted {
            return Ok(spread_nulls(array)?);
        }
        let nulls = array.nulls().cloned();
        Ok(match (array.data_type(), &field.ty, wanted) {
            (DataType::Null, ..) | (_, Type::Unknown, _) => new_null_array(wanted, array.len()),
            (DataType::Struct(_), Type::Struct(fields), DataType::Struct(wanted)) => {
                let columns = self.members(array.as_struct(), fields, wanted)?;
                let members =
                    StructArray::try_new_with_length(wanted.clone(), columns, nulls, array.len())?;
                spread_nulls(&(Arc::new(members) as ArrayRef))?
            }
            (DataType::Struct(_), Type::Variant, DataType::Struct(wanted)) => {
                variant(array, wanted)?
            }
            (DataType::List(_), Type::List(element), DataType::List(wanted)) => {
                let list = array.as_list::<i32>();
                let values = self.conform(list.values(), element, wanted.data_type())?;
                Arc::new(ListArray::try_new(
                    Arc::clone(wanted),
                    list.offsets().clone(),
                    values,
                    nulls,
                )?)
            }
            (DataType::Map(..), Type::Map { key, value }, DataType::Map(entries, sorted)) => {
                let DataType::Struct(pair) = entries.data_type() else {
                    return Err(mismatch(array, field));
                };
                let map = array.as_map();
                let parts = map.entries().columns().iter().zip([key, value]).zip(pair);
                let columns = parts
                    .map(|((part, field), wanted)| self.conform(part, field, wanted.data_type()));
                let pairs =
                    StructArray::try_new(pair.clone(), columns.collect::<Result<_>>()?, None)?;
                Arc::new(MapArray::try_new(
                    Arc::clone(entries),
                    map.offsets().clone(),
                    pairs,
                    nulls,
                    *sorted,
                )?)
            }
            (_, _, DataType::Timestamp(unit, _)) => {
                cast(&timestamps(array, field, *unit)?, wanted)?
            }
            (stored, ..) if is_readable_as(stored, wanted) => cast_with_options(
                array,
                wanted,
                &CastOptions { safe: false, ..CastOptions::default() },
            )
            .map_err(|cause| {
                Error::Invalid(format!(
                    "column {} cannot be read as {}: {cause}",
                    field.name, field.ty
                ))
            })?,
            _ => return Err(mismatch(array, field)),
        })
    }
}

fn mismatch(array: &ArrayRef, field: &Field) -> Error {
    Error::Invalid(format!(
        "column {} is stored as {}, which cannot be read as {}",
        field.name,
        array.data_type(),
        field.ty
    ))
}

/// Whether Arrow's checked cast either keeps each value or fails.
fn is_readable_as(stored: &DataType, wanted: &DataType) -> bool {
    use DataType::*;
    match (stored, wanted) {
        (Dictionary(_, stored), _) => **stored == *wanted || is_readable_as(stored, wanted),
        (_, Dictionary(_, wanted)) => *stored == **wanted || is_readable_as(stored, wanted),
        (_, Int32 | Int64) => stored.is_integer(),
        (Float16, Float32) | (Float16 | Float32, Float64) => true,
        (Decimal128(_, stored) | Decimal256(_, stored), Decimal128(_, wanted)) => stored == wanted,
        // ORC has no type for times, and some writers leave dates unannotated.
        (Int32, Date32) | (Int64 | Time32(_) | Time64(_), Time64(_)) => true,
        (Binary | BinaryView | FixedSizeBinary(_), Binary | BinaryView)
        | (Binary, FixedSizeBinary(_)) => true,
        // Hive and Impala store strings as unannotated bytes.
        (Utf8 | Utf8View | Binary | BinaryView, Utf8 | Utf8View)
        | (Utf8 | Utf8View, Binary | BinaryView) => true,
        _ => false,
    }
}

/// Counts of `unit` from 1970. Arrow's own cast would shift values between zones, and round toward 1970.
fn timestamps(array: &ArrayRef, field: &Field, unit: TimeUnit) -> Result<Int64Array> {
    let nanoseconds = |unit: &TimeUnit| match unit {
        TimeUnit::Second => 1_000_000_000,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1_000,
        TimeUnit::Nanosecond => 1_i64,
    };
    let beyond = || {
        Error::Invalid(format!(
            "column {} holds a value beyond the range of {}",
            field.name, field.ty
        ))
    };
    let to = nanoseconds(&unit);
    let from = match array.data_type() {
        DataType::Timestamp(stored, _) => nanoseconds(stored),
        DataType::Date32 => 86_400 * nanoseconds(&TimeUnit::Second),
        stored if *stored == WIDE_NANOSECONDS => {
            let narrow =
                |wide: i128| i64::try_from(wide.div_euclid(to.into())).map_err(|_| beyond());
            return array.as_primitive::<Decimal128Type>().try_unary(narrow);
        }
        _ => return Err(mismatch(array, field)),
    };
    let counts = cast(array, &DataType::Int64)?;
    let counts = counts.as_primitive::<Int64Type>();
    match (from / to, to / from) {
        (1, _) => Ok(counts.clone()),
        (0, divisor) => Ok(counts.unary(|count| count.div_euclid(divisor))),
        (factor, _) => counts.try_unary(|count| count.checked_mul(factor).ok_or_else(beyond)),
    }
}

/// Folds shredded values back into the encoded ones.
fn variant(array: &ArrayRef, wanted: &Fields) -> Result<ArrayRef> {
    let whole = unshred_variant(&VariantArray::try_new(array)?)?;
    let parts = [whole.metadata_column(), whole.value_column()].into_iter().zip(wanted);
    let columns =
        parts.map(|(part, wanted)| cast(part, wanted.data_type())).collect::<Result<_, _>>()?;
    Ok(Arc::new(StructArray::try_new(wanted.clone(), columns, array.nulls().cloned())?))
}
