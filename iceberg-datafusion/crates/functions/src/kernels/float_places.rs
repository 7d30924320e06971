//! `round` and `trunc` of a float to some places. DataFusion's give infinity or NaN where their scaling overflows.

use arrow::array::{ArrayRef, AsArray, Float64Array};
use arrow::datatypes::{DataType, Float64Type, Int32Type};
use datafusion::error::Result;

use crate::definition::{Call, Definition};

pub static ROUND_FLOAT: Definition = Definition {
    names: &["round_float"],
    takes: "a float and a number of places",
    returns: |types, _| {
        matches!(types, [DataType::Float32 | DataType::Float64, _]).then(|| types[0].clone())
    },
    run: |call| scale_floats(call, f32::round, f64::round),
};

pub static TRUNC_FLOAT: Definition = Definition {
    names: &["trunc_float"],
    run: |call| scale_floats(call, f32::trunc, f64::trunc),
    ..ROUND_FLOAT
};

fn scale_floats(
    call: &Call,
    cut_single: impl Fn(f32) -> f32,
    cut_double: impl Fn(f64) -> f64,
) -> Result<ArrayRef> {
    let (floats, places) = (call.cast(0, &DataType::Float64)?, call.cast(1, &DataType::Int32)?);
    let is_single = *call.result == DataType::Float32;
    let results: Float64Array = arrow::compute::binary(
        floats.as_primitive::<Float64Type>(),
        places.as_primitive::<Int32Type>(),
        |float, places| {
            let factor = if is_single { 10_f32.powi(places).into() } else { 10_f64.powi(places) };
            let result = match is_single {
                true => (cut_single(float as f32 * factor as f32) / factor as f32).into(),
                false => cut_double(float * factor) / factor,
            };
            match result {
                _ if result.is_finite() => result,
                _ if factor == 0.0 && float.is_finite() => 0.0,
                _ => float,
            }
        },
    )?;
    Ok(arrow::compute::cast(&results, call.result)?)
}
