//! The types of numbers, where they must be chosen before a plan is made.
//!
//! A number with a point is a decimal, with two exceptions. One is a number with an exponent or with more digits than a
//! decimal holds. The other is a number in a division or average: a decimal quotient ends
//! four places after the dividend's last, which would make `1 / 100000.0` zero.

use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, CastKind, DataType, Expr, Function, FunctionArg, FunctionArgExpr,
    FunctionArguments, TypedString, UnaryOperator, Value,
};
use icesql_rules::type_resolution::is_unsigned_count;

use crate::names;

const MAX_DECIMAL_DIGITS: usize = 38;

/// Turns the numbers that `expr` divides or averages into doubles.
pub(super) fn choose_types(expr: &mut Expr) {
    match expr {
        Expr::BinaryOp { op: BinaryOperator::Divide, .. } => make_inexact(expr),
        Expr::Function(call) if is_average(call) => make_inexact(expr),
        _ => {}
    }
}

/// Turns `expr` into a double if it is a number that is no decimal.
pub(super) fn make_doubles(expr: &mut Expr) {
    make_double_if(expr, |digits| {
        let significant = digits.trim_start_matches('0').bytes().filter(u8::is_ascii_digit);
        digits.contains(['e', 'E']) || significant.count() > MAX_DECIMAL_DIGITS
    });
}

/// Makes a rank or a length a BIGINT. DataFusion refuses `-rank()` before type resolution.
pub(super) fn make_signed(expr: &mut Expr, state: &SessionState) {
    if matches!(expr, Expr::Function(call) if is_unsigned_count(state, &names::of_function(call))) {
        *expr = Expr::Cast {
            kind: CastKind::Cast,
            expr: Box::new(std::mem::replace(expr, Expr::value(Value::Null))),
            data_type: DataType::BigInt(None),
            array: false,
            format: None,
        };
    }
}

fn is_average(call: &Function) -> bool {
    matches!(names::of_function(call).as_str(), "avg" | "mean" | "median")
}

/// Makes doubles of the numbers that the value of `expr` is computed from. Those in its conditions,
/// casts and subqueries stay.
pub(super) fn make_inexact(expr: &mut Expr) {
    use BinaryOperator::{Divide, Minus, Multiply, Plus};
    make_double_if(expr, |digits| digits.contains('.'));
    match expr {
        Expr::BinaryOp { left, op: Plus | Minus | Multiply | Divide, right } => {
            make_inexact(left);
            make_inexact(right);
        }
        Expr::Nested(inner) | Expr::UnaryOp { expr: inner, .. } => make_inexact(inner),
        Expr::Case { conditions, else_result, .. } => {
            conditions
                .iter_mut()
                .map(|when| &mut when.result)
                .chain(else_result.as_deref_mut())
                .for_each(make_inexact);
        }
        Expr::Function(Function { args: FunctionArguments::List(list), .. }) => {
            for argument in &mut list.args {
                if let FunctionArg::Unnamed(FunctionArgExpr::Expr(argument)) = argument {
                    make_inexact(argument);
                }
            }
        }
        _ => {}
    }
}

/// If `expr` is a number whose digits pass `test`, makes it a double.
fn make_double_if(expr: &mut Expr, test: impl Fn(&str) -> bool) {
    let (sign, unsigned) = match &*expr {
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } => ("-", expr.as_ref()),
        other => ("", other),
    };
    if let Expr::Value(number) = unsigned
        && let Value::Number(digits, _) = &number.value
        && test(digits)
    {
        let value = Value::SingleQuotedString(format!("{sign}{digits}")).with_span(number.span);
        *expr = Expr::TypedString(TypedString {
            data_type: DataType::DoublePrecision,
            value,
            uses_odbc_syntax: false,
        });
    }
}
