//! A number that is cast to an integer is rounded, as in PostgreSQL. Arrow cuts it.
//!
//! `CAST(price AS INT)` becomes `CAST(CAST(price AS DECIMAL(11, 0)) AS INT)`, in which a half goes away from zero.
//! For a float it becomes `CAST(round_even(x) AS INT)`.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::{BinaryExpr, Cast, Expr, Operator, TryCast, cast};
use icesql_functions::float::ROUND_EVEN;

use crate::type_resolution::type_of;

pub(super) fn rewrite(expr: &mut Expr, schema: &DFSchema) -> bool {
    let (Expr::Cast(Cast { expr: number, field }) | Expr::TryCast(TryCast { expr: number, field })) =
        expr
    else {
        return false;
    };
    if !field.data_type().is_integer()
        || matches!(&**number, Expr::ScalarFunction(call) if *call.func == *ROUND_EVEN)
    {
        return false;
    }
    **number = match type_of(number, schema) {
        DataType::Decimal128(precision, scale @ 1..) => {
            let whole = DataType::Decimal128(precision.saturating_sub(scale.unsigned_abs()) + 1, 0);
            cast(std::mem::take(number), whole)
        }
        float if float.is_floating() => {
            ROUND_EVEN.call(vec![cast(std::mem::take(number), DataType::Float64)])
        }
        _ => return false,
    };
    true
}

/// DataFusion would cut the fractions off, so that `1.05 ^ 2` gave 3.
pub(super) fn check_bitwise(expr: &Expr, schema: &DFSchema) -> Result<()> {
    use Operator::{BitwiseAnd, BitwiseOr, BitwiseShiftLeft, BitwiseShiftRight, BitwiseXor};
    let Expr::BinaryExpr(BinaryExpr {
        left,
        op: op @ (BitwiseAnd | BitwiseOr | BitwiseXor | BitwiseShiftLeft | BitwiseShiftRight),
        right,
    }) = expr
    else {
        return Ok(());
    };
    let has_fractions = |operand: &Expr| match type_of(operand, schema) {
        DataType::Decimal128(_, scale) => scale > 0,
        other => other.is_floating(),
    };
    match op {
        _ if !has_fractions(left) && !has_fractions(right) => Ok(()),
        BitwiseXor => {
            plan_err!("^ is the bitwise XOR, which takes integers; for a power, write power(x, y)")
        }
        _ => plan_err!("{op} works on bits, and so takes integers"),
    }
}
