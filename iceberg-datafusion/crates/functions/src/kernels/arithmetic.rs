//! Spark's arithmetic: its types for decimals, its errors for a zero divisor, and the `try_` forms.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Decimal128Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, DecimalType, i256};
use arrow::error::ArrowError;
use datafusion::error::Result;
use datafusion::logical_expr::binary::comparison_coercion;
use icesql_workarounds::rounded_quotient;

use super::row::{Double, Long, Row, by_row};
use crate::definition::{Call, Definition};

const MAX_DIGITS: i32 = 38;
/// Spark gives up places to keep the whole digits of a result, but not these.
const MIN_PLACES: i32 = 6;

#[derive(Clone, Copy, PartialEq)]
enum Operation {
    Add,
    Subtract,
    Multiply,
    Divide,
}

/// Takes two decimals or two integers, and whether a failure gives NULL.
macro_rules! exact {
    ($name:literal, $operation:ident) => {
        Definition {
            names: &[$name],
            takes: "two decimals or two integers",
            returns: |types, _| Operation::$operation.result_type(types.first()?, types.get(1)?),
            run: |call| Operation::$operation.run(call),
        }
    };
}

pub(super) static KERNELS: &[Definition] = &[
    exact!("exact_add", Add),
    exact!("exact_subtract", Subtract),
    exact!("exact_multiply", Multiply),
    exact!("exact_divide", Divide),
    by_row!(float_divide(dividend: Double, divisor: Double) -> Double),
    by_row!(float_remainder(dividend: Double, divisor: Double) -> Double),
];

fn float_divide(dividend: f64, divisor: f64) -> Row<f64> {
    if divisor == 0.0 { Err(ArrowError::DivideByZero.into()) } else { Ok(Some(dividend / divisor)) }
}

fn float_remainder(dividend: f64, divisor: f64) -> Row<f64> {
    if divisor == 0.0 { Err(ArrowError::DivideByZero.into()) } else { Ok(Some(dividend % divisor)) }
}

impl Operation {
    fn result_type(self, left: &DataType, right: &DataType) -> Option<DataType> {
        let (&DataType::Decimal128(p1, s1), &DataType::Decimal128(p2, s2)) = (left, right) else {
            return comparison_coercion(left, right).filter(DataType::is_integer);
        };
        let (p1, s1, p2, s2) = (i32::from(p1), i32::from(s1), i32::from(p2), i32::from(s2));
        let (whole, places) = match self {
            Self::Add | Self::Subtract => ((p1 - s1).max(p2 - s2) + 1, s1.max(s2)),
            Self::Multiply => (p1 - s1 + p2 - s2 + 1, s1 + s2),
            Self::Divide => (p1 - s1 + s2, MIN_PLACES.max(s1 + p2 + 1)),
        };
        let places = places.min((MAX_DIGITS - whole).max(MIN_PLACES));
        Some(DataType::Decimal128(
            (whole + places).min(MAX_DIGITS).try_into().ok()?,
            places.try_into().ok()?,
        ))
    }

    fn run(self, call: &Call) -> Result<ArrayRef> {
        let gives_null = call.is_true(2);
        let &DataType::Decimal128(precision, scale) = call.result else {
            return self.try_integers(call);
        };
        let (left, right) = (call.array(0)?, call.array(1)?);
        let (left, right) =
            (left.as_primitive::<Decimal128Type>(), right.as_primitive::<Decimal128Type>());
        let (s1, s2, scale) = (i32::from(left.scale()), i32::from(right.scale()), i32::from(scale));
        let power = |exponent: i32| i256::from(10).wrapping_pow(exponent.max(0).unsigned_abs());
        let (to_left, to_right) = (power(s2 - s1), power(s1 - s2));
        let exact_scale = match self {
            Self::Add | Self::Subtract => s1.max(s2),
            Self::Multiply => s1 + s2,
            Self::Divide => s1 - s2,
        };
        let (up, down) = (power(scale - exact_scale), power(exact_scale - scale));
        let digits = |left: i256, right: i256| {
            let exact = match self {
                Self::Add => {
                    left.checked_mul(to_left)?.checked_add(right.checked_mul(to_right)?)?
                }
                Self::Subtract => {
                    left.checked_mul(to_left)?.checked_sub(right.checked_mul(to_right)?)?
                }
                Self::Multiply => left.checked_mul(right)?,
                Self::Divide => return rounded_quotient(left, up, right.checked_mul(down)?),
            };
            if exact_scale == scale { Some(exact) } else { rounded_quotient(exact, up, down) }
        };
        let results = left.iter().zip(right).map(|pair| {
            let (Some(left), Some(right)) = pair else { return Ok(None) };
            let result = match right {
                0 if self == Self::Divide => Err(ArrowError::DivideByZero),
                _ => (digits(i256::from_i128(left), i256::from_i128(right))
                    .and_then(i256::to_i128))
                .filter(|digits| Decimal128Type::is_valid_decimal_precision(*digits, precision))
                .ok_or_else(crate::decimal::overflow),
            };
            if gives_null { Ok(result.ok()) } else { result.map(Some) }
        });
        let results = results.collect::<Result<Decimal128Array, _>>()?;
        Ok(Arc::new(results.with_data_type(call.result.clone())))
    }

    /// Only the `try_` forms come here with integers.
    fn try_integers(self, call: &Call) -> Result<ArrayRef> {
        let (left, right) = (Long::read(call, 0)?, Long::read(call, 1)?);
        let apply = match self {
            Self::Add => i64::checked_add,
            Self::Subtract => i64::checked_sub,
            Self::Multiply => i64::checked_mul,
            Self::Divide => i64::checked_div,
        };
        let result = |row| Ok(left.get(row).zip(right.get(row)).and_then(|(a, b)| apply(a, b)));
        Ok(cast(&Long::collect((0..call.rows).map(result))?, call.result)?)
    }
}
