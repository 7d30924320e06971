//! Decimal arithmetic that rounds, and that fails past 38 digits.
//!
//! | Written | Becomes | Because DataFusion's |
//! | --- | --- | --- |
//! | `a / b` | `decimal_divide(a, b)` | cuts the quotient, and overflows on the way to one that fits |
//! | `a * b + c` | `decimal_check(a * b + c)` | fails only past 128 bits, which hold some numbers of 39 digits |
//! | `ceil(a)`, `floor(a)` | `decimal_ceil(a)`, `decimal_floor(a)` | keep the type of `a`, in which 100 may not fit |
//! | `avg(a)` of a wide decimal | the same, with fewer places | has four more places, and no room left for the whole digits |

use std::sync::Arc;

use datafusion::arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType};
use datafusion::common::DFSchema;
use datafusion::error::Result;
use datafusion::functions::math::ceil::CeilFunc;
use datafusion::functions::math::floor::FloorFunc;
use datafusion::logical_expr::binary::BinaryTypeCoercer;
use datafusion::logical_expr::{
    AggregateUDF, BinaryExpr, Expr, ExprSchemable, Operator, WindowFunctionDefinition,
};
use icesql_functions::decimal::DecimalOperation;
use icesql_workarounds::Corrected;

use crate::type_resolution::type_of;

pub(super) fn rewrite(expr: &mut Expr, schema: &DFSchema) -> Result<bool> {
    use Operator::{Divide, Minus, Multiply, Plus};
    match expr {
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: op @ (Plus | Minus | Multiply | Divide),
            right,
        }) => {
            let (of_left, of_right) = (type_of(left, schema), type_of(right, schema));
            let Ok(types) = BinaryTypeCoercer::new(&of_left, op, &of_right).get_input_types()
            else {
                return Ok(false);
            };
            let (Some((whole_a, places_a)), Some((whole_b, places_b))) =
                (digits(&types.0), digits(&types.1))
            else {
                return Ok(false);
            };
            let most_digits = match op {
                Divide => {
                    let dividend = std::mem::take(left.as_mut()).cast_to(&types.0, schema)?;
                    let divisor = std::mem::take(right.as_mut()).cast_to(&types.1, schema)?;
                    *expr = DecimalOperation::Divide.function().call(vec![dividend, divisor]);
                    return Ok(true);
                }
                Multiply => whole_a + whole_b + places_a + places_b,
                _ => whole_a.max(whole_b) + 1 + places_a.max(places_b),
            };
            if most_digits <= DECIMAL128_MAX_PRECISION {
                return Ok(false);
            }
            // A step on the way may have 39 digits, so a chain needs one check only.
            remove_check(left);
            remove_check(right);
            *expr = DecimalOperation::Check.function().call(vec![std::mem::take(expr)]);
            Ok(true)
        }
        Expr::ScalarFunction(call) => {
            let is_check = *call.func == DecimalOperation::Check.function();
            let operation = match (call.func.inner(), call.args.as_mut_slice()) {
                (_, [operand]) if is_check => return Ok(remove_check(operand)),
                (inner, [_]) if inner.is::<CeilFunc>() => DecimalOperation::Ceil,
                (inner, [_]) if inner.is::<FloorFunc>() => DecimalOperation::Floor,
                _ => return Ok(false),
            };
            let is_decimal = digits(&type_of(&call.args[0], schema)).is_some();
            if is_decimal {
                call.func = operation.function().into();
            }
            Ok(is_decimal)
        }
        Expr::AggregateFunction(call) => Ok(retype_mean(&mut call.func, &call.params.args, schema)),
        Expr::WindowFunction(call) => Ok(match &mut call.fun {
            WindowFunctionDefinition::AggregateUDF(function) => {
                retype_mean(function, &call.params.args, schema)
            }
            WindowFunctionDefinition::WindowUDF(_) => false,
        }),
        _ => Ok(false),
    }
}

fn retype_mean(function: &mut Arc<AggregateUDF>, arguments: &[Expr], schema: &DFSchema) -> bool {
    let applies =
        matches!(arguments, [only] if Corrected::changes_type(function, &type_of(only, schema)));
    if applies {
        *function = Corrected::wrap(function);
    }
    applies
}

/// How many a decimal has before its point, and how many after.
fn digits(data_type: &DataType) -> Option<(u8, u8)> {
    let &DataType::Decimal128(precision, scale) = data_type else { return None };
    let places = u8::try_from(scale).ok()?;
    Some((precision.checked_sub(places)?, places))
}

fn remove_check(expr: &mut Expr) -> bool {
    match expr {
        Expr::ScalarFunction(call) if *call.func == DecimalOperation::Check.function() => {
            *expr = call.args.swap_remove(0);
            true
        }
        _ => false,
    }
}
