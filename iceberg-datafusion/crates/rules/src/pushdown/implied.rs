//! What follows from a predicate. Whatever is derived here cannot fail, as it meets rows that the original does not.

use datafusion::common::{Column, DFSchema};
use datafusion::logical_expr::utils::split_binary;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use icesql_workarounds::tree::balanced;

use super::reads_only;
use crate::simplify::is_comparison;

/// The column that a predicate compares with literals, if it does nothing else.
fn tested_column(predicate: &Expr) -> Option<&Column> {
    let is_literal = |expr: &Expr| expr.as_literal().is_some();
    match predicate {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) if op.is_logic_operator() => {
            tested_column(left).filter(|&column| tested_column(right) == Some(column))
        }
        Expr::BinaryExpr(BinaryExpr { left, op, right })
            if is_comparison(*op) && is_literal(right) =>
        {
            left.try_as_col()
        }
        Expr::InList(list) if !list.list.is_empty() && list.list.iter().all(is_literal) => {
            list.expr.try_as_col()
        }
        _ => None,
    }
}

/// The columns of `a = b`.
pub(super) fn equal_columns(predicate: &Expr) -> Option<(&Column, &Column)> {
    match predicate {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) => {
            left.try_as_col().zip(right.try_as_col())
        }
        _ => None,
    }
}

/// `a.k > 5` gives `b.k > 5` for each column that `pairs` make equal to `a.k`, directly or through others.
pub(super) fn through_equalities(predicate: &Expr, pairs: &[(&Column, &Column)]) -> Vec<Expr> {
    let mut class = Vec::from_iter(tested_column(predicate));
    let mut next = 0;
    while let Some(&member) = class.get(next) {
        for (one, other) in pairs.iter().flat_map(|&(a, b)| [(a, b), (b, a)]) {
            if one == member && !class.contains(&other) {
                class.push(other);
            }
        }
        next += 1;
    }
    class.into_iter().skip(1).map(|column| with_column(predicate, column)).collect()
}

fn with_column(test: &Expr, column: &Column) -> Expr {
    match test {
        Expr::Column(_) => Expr::Column(column.clone()),
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
            let [left, right] = [left, right].map(|side| Box::new(with_column(side, column)));
            Expr::BinaryExpr(BinaryExpr::new(left, *op, right))
        }
        Expr::InList(list) => Expr::Column(column.clone()).in_list(list.list.clone(), list.negated),
        literal => literal.clone(),
    }
}

/// What a predicate over several inputs demands of one. For `a`, `(a.x = 1 AND b.y = 2) OR (a.x = 3 AND b.y = 4)`
/// gives `a.x = 1 OR a.x = 3`.
pub(super) fn restricted_to(predicate: &Expr, input: &DFSchema) -> Option<Expr> {
    let parts = |op| split_binary(predicate, op).into_iter().map(|part| restricted_to(part, input));
    match predicate {
        Expr::BinaryExpr(BinaryExpr { op: Operator::And, .. }) => {
            balanced(parts(Operator::And).flatten(), Operator::And)
        }
        Expr::BinaryExpr(BinaryExpr { op: Operator::Or, .. }) => {
            balanced(parts(Operator::Or).collect::<Option<Vec<_>>>()?, Operator::Or)
        }
        _ => (tested_column(predicate).is_some() && reads_only(predicate, input))
            .then(|| predicate.clone()),
    }
}

/// Whether a predicate never holds for a row in which all columns of `side` are NULL.
pub(super) fn rejects_nulls(predicate: &Expr, side: &DFSchema) -> bool {
    match predicate {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::And, right }) => {
            rejects_nulls(left, side) || rejects_nulls(right, side)
        }
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => {
            rejects_nulls(left, side) && rejects_nulls(right, side)
        }
        Expr::IsNotNull(operand) | Expr::IsTrue(operand) | Expr::IsFalse(operand) => {
            is_null_with(operand, side)
        }
        _ => is_null_with(predicate, side),
    }
}

fn is_null_with(expr: &Expr, side: &DFSchema) -> bool {
    match expr {
        Expr::Column(column) => side.is_column_from_schema(column),
        Expr::Not(operand) | Expr::Negative(operand) => is_null_with(operand, side),
        Expr::Cast(cast) => is_null_with(&cast.expr, side),
        Expr::Like(like) => is_null_with(&like.expr, side),
        Expr::InList(list) => !list.list.is_empty() && is_null_with(&list.expr, side),
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
            (is_comparison(*op) || op.is_numerical_operators())
                && (is_null_with(left, side) || is_null_with(right, side))
        }
        _ => false,
    }
}
