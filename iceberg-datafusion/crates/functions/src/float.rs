//! Rounding of floats.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::{DataType, Float64Type};
use datafusion::logical_expr::{ScalarUDF, Volatility, create_udf};
use icesql_workarounds::tree::map_values;

/// The nearest whole number, and of two the even one.
pub static ROUND_EVEN: LazyLock<ScalarUDF> = LazyLock::new(|| {
    let function = Arc::new(|arguments: &[_]| {
        map_values(&arguments[0], |floats| {
            Ok(Arc::new(
                floats.as_primitive::<Float64Type>().unary::<_, Float64Type>(f64::round_ties_even),
            ))
        })
    });
    create_udf(
        "round_even",
        vec![DataType::Float64],
        DataType::Float64,
        Volatility::Immutable,
        function,
    )
});
