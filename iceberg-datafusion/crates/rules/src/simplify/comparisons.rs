//! Rewrites a comparison with a literal so that it tests the bare column, which statistics can prune by.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::logical_expr::preimage::PreimageResult;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Operator, binary_expr, lit};

use super::predicates::is_comparison;

pub(super) fn expose_column(expr: Expr, context: &SimplifyContext) -> Result<Transformed<Expr>> {
    let exposed = match &expr {
        Expr::BinaryExpr(BinaryExpr { left, op, right })
            if is_comparison(*op) && right.as_literal().is_some() =>
        {
            match without_cast(left, std::slice::from_ref(right), context) {
                Some((operand, mut values)) => Some(binary_expr(operand, *op, values.remove(0))),
                None => as_range(left, *op, right, context)?,
            }
        }
        Expr::InList(list) => without_cast(&list.expr, &list.list, context)
            .map(|(operand, values)| operand.in_list(values, list.negated)),
        _ => None,
    };
    Ok(exposed.map_or(Transformed::no(expr), Transformed::yes))
}

/// The operand of a cast that loses nothing, and the literals in its type, if that holds them exactly.
fn without_cast(
    cast: &Expr,
    literals: &[Expr],
    context: &SimplifyContext,
) -> Option<(Expr, Vec<Expr>)> {
    let Expr::Cast(cast) = cast else { return None };
    let (from, to) = (cast.expr.get_type(context.schema()).ok()?, cast.field.data_type());
    if !is_lossless(&from, to) {
        return None;
    }
    let narrowed = |literal: &Expr| {
        let wide = literal.as_literal()?;
        let narrow = wide.cast_to(&from).ok()?;
        (narrow.cast_to(to).ok()? == *wide).then(|| lit(narrow))
    };
    let values = literals.iter().map(narrowed).collect::<Option<_>>()?;
    Some((cast.expr.as_ref().clone(), values))
}

/// Whether the cast keeps all values apart, and in their order.
fn is_lossless(from: &DataType, to: &DataType) -> bool {
    use DataType::{Date32, Decimal128, Float32, Float64, Timestamp};
    let whole_digits = |precision: u8, scale: i8| i16::from(precision) - i16::from(scale);
    match (from, to) {
        (&Decimal128(narrow, low), &Decimal128(wide, high)) => {
            low <= high && whole_digits(narrow, low) <= whole_digits(wide, high)
        }
        (_, &Decimal128(precision, scale)) if from.is_integer() => {
            let digits = if from.primitive_width() > Some(4) { 19 } else { 10 };
            scale >= 0 && whole_digits(precision, scale) >= digits
        }
        (Float32, Float64) | (Date32, Timestamp(_, None)) => true,
        (Timestamp(coarse, own), Timestamp(fine, other)) => {
            coarse <= fine && own.is_some() == other.is_some()
        }
        _ if from.is_integer() && to.is_signed_integer() => {
            from.primitive_width() < to.primitive_width()
        }
        _ => from.is_string() && to.is_string(),
    }
}

/// `extract(year FROM d) = 2025` becomes `d >= '2025-01-01' AND d < '2026-01-01'`, by the function's preimage.
fn as_range(
    call: &Expr,
    operator: Operator,
    value: &Expr,
    context: &SimplifyContext,
) -> Result<Option<Expr>> {
    // The preimage of `floor` is inexact for large floats.
    let Expr::ScalarFunction(call) = call else { return Ok(None) };
    if call.name() == "floor" || value.as_literal().is_none_or(ScalarValue::is_null) {
        return Ok(None);
    }
    let PreimageResult::Range { expr, interval } =
        call.func.preimage(&call.args, value, context)?
    else {
        return Ok(None);
    };
    if expr.is_volatile() || interval.lower().is_null() || interval.upper().is_null() {
        return Ok(None);
    }
    let (first, after) = (lit(interval.lower().clone()), lit(interval.upper().clone()));
    Ok(Some(match operator {
        Operator::Lt => expr.lt(first),
        Operator::GtEq => expr.gt_eq(first),
        Operator::LtEq => expr.lt(after),
        Operator::Gt => expr.gt_eq(after),
        Operator::Eq => expr.clone().gt_eq(first).and(expr.lt(after)),
        _ => expr.clone().lt(first).or(expr.gt_eq(after)),
    }))
}
