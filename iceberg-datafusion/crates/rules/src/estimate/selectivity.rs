//! The share of rows that a predicate keeps, assuming even spread and independent columns.

use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{
    BinaryExpr, InListExpr, IsNotNullExpr, IsNullExpr, LikeExpr, Literal, NotExpr,
};
use datafusion::physical_expr::{PhysicalExprRef, split_conjunction};
use icesql_functions::comparison::Canonical;

use super::values::Range;
use super::{Estimate, MAX_DEPTH, Values};
use crate::expressions::column_index;

/// For an equality or pattern on a column of which nothing is known, and for a null test.
const MATCH: f64 = 0.1;
/// For a comparison with an aggregate, which is usually written to pick outliers.
const OUTLIER: f64 = 0.1;
/// For any other condition.
const OTHER: f64 = 0.4;
/// Up to this size a table is taken to be a list of names, each different.
const LOOKUP_TABLE_ROWS: f64 = 100.0;

/// What is left of `input` after `predicate`.
pub(super) fn apply(predicate: &PhysicalExprRef, mut input: Estimate) -> Estimate {
    input.rows *= conjunction_share(predicate, &mut input, 0);
    input
}

/// Narrows the columns as it goes, so that `x >= a AND x < b` counts as one range.
fn conjunction_share(predicate: &PhysicalExprRef, input: &mut Estimate, depth: usize) -> f64 {
    split_conjunction(predicate)
        .into_iter()
        .map(|condition| narrow(condition, input).unwrap_or_else(|| share(condition, input, depth)))
        .product()
}

/// Handles the comparison of a column that has bounds with a literal.
fn narrow(condition: &PhysicalExprRef, input: &mut Estimate) -> Option<f64> {
    let binary = condition.downcast_ref::<BinaryExpr>()?;
    let (column, op, literal) = match binary.right().downcast_ref::<Literal>() {
        Some(literal) => (binary.left(), *binary.op(), literal),
        None => (binary.right(), binary.op().swap()?, binary.left().downcast_ref::<Literal>()?),
    };
    let column = Canonical::physical_argument(column).unwrap_or(column);
    let values = input.columns.get_mut(column_index(column)?)?;
    let (old, point) = (values.range?, Range::point(literal.value())?);
    let (low, high) = match op {
        Operator::Eq => (point.low, point.high),
        Operator::Gt => (point.low + old.step, old.high),
        Operator::GtEq => (point.low, old.high),
        Operator::Lt => (old.low, point.high - old.step),
        Operator::LtEq => (old.low, point.high),
        _ => return None,
    };
    let new = Range { low: low.max(old.low), high: high.min(old.high), ..old };
    if new.low > new.high {
        return Some(0.0);
    }
    let kept = (new.width() / old.width()).max(1.0 / values.distinct).min(1.0);
    let not_null = 1.0 - values.null_share.unwrap_or(0.0);
    *values = Values {
        distinct: (values.distinct * kept).max(1.0),
        range: Some(new),
        null_share: Some(0.0),
        ..*values
    };
    Some(kept * not_null)
}

fn share(condition: &PhysicalExprRef, input: &Estimate, depth: usize) -> f64 {
    let nested = |inner| conjunction_share(inner, &mut input.clone(), depth + 1);
    let negate_if =
        |negated: bool, share: f64| if negated { (1.0 - share).max(MATCH) } else { share };
    if depth > MAX_DEPTH {
        OTHER
    } else if let Some(binary) = condition.downcast_ref::<BinaryExpr>() {
        let (left, right) = (binary.left(), binary.right());
        let tested = input.values_of(if left.is::<Literal>() { right } else { left });
        match binary.op() {
            Operator::Or => 1.0 - (1.0 - nested(left)) * (1.0 - nested(right)),
            Operator::Eq | Operator::IsNotDistinctFrom => equal_share(&tested),
            Operator::NotEq | Operator::IsDistinctFrom => negate_if(true, equal_share(&tested)),
            _ if tested.is_aggregate => OUTLIER,
            _ => OTHER,
        }
    } else if let Some(list) = condition.downcast_ref::<InListExpr>() {
        let each = equal_share(&input.values_of(list.expr()));
        negate_if(list.negated(), (each * list.len() as f64).min(1.0))
    } else if let Some(like) = condition.downcast_ref::<LikeExpr>() {
        negate_if(like.negated(), MATCH)
    } else if let Some(not) = condition.downcast_ref::<NotExpr>() {
        negate_if(true, nested(not.arg()))
    } else if let Some(test) = condition.downcast_ref::<IsNullExpr>() {
        input.values_of(test.arg()).null_share.filter(|&share| share > 0.0).unwrap_or(MATCH)
    } else if let Some(test) = condition.downcast_ref::<IsNotNullExpr>() {
        1.0 - input.values_of(test.arg()).null_share.unwrap_or(0.0)
    } else {
        OTHER
    }
}

fn equal_share(values: &Values) -> f64 {
    if values.counted || values.range.is_some() || values.distinct <= LOOKUP_TABLE_ROWS {
        1.0 / values.distinct
    } else {
        MATCH
    }
}
