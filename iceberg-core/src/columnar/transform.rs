//! Partition and sort transforms on whole arrays.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int32Array, new_null_array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type};

use super::{Layout, datum_at, datums_to_array, type_to_arrow};
use crate::Result;
use crate::spec::{Datum, Transform, Type};

/// Transforms an array that holds `source`. Identity keeps the array's layout; other results are plain.
pub fn transform_array(transform: &Transform, array: &ArrayRef, source: &Type) -> Result<ArrayRef> {
    if !transform.accepts(source) {
        return Err(transform.refusal(source));
    }
    let result = transform.result_type(source);
    let data_type = type_to_arrow(&result, Layout::Plain);
    match (transform, source.units_per_day()) {
        (Transform::Identity, _) => Ok(Arc::clone(array)),
        (Transform::Void, _) => Ok(new_null_array(&data_type, array.len())),
        (
            Transform::Year | Transform::Month | Transform::Day | Transform::Hour,
            Some(units_per_day),
        ) => {
            let values = cast(array, &DataType::Int64)?;
            let periods: Int32Array = values.as_primitive::<Int64Type>().try_unary(|value| {
                let period = transform.period_of(value, units_per_day);
                let period = period.and_then(|period| i32::try_from(period).ok());
                period.ok_or_else(|| transform.overflow(&Datum::Long(value), source))
            })?;
            Ok(cast(&periods, &data_type)?)
        }
        _ => {
            let values = (0..array.len()).map(|row| match datum_at(array, row, source)? {
                Some(value) => transform.apply(&value, source),
                None => Ok(None),
            });
            datums_to_array(values.collect::<Result<Vec<_>>>()?.iter().map(Option::as_ref), &result)
        }
    }
}
