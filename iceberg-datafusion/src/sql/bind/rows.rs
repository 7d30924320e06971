//! Comparisons of rows, as in `(day, id) > (d, 7)`. DataFusion compares structs, in which NULL is a value.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::BinaryOperator::{And, Eq, Gt, GtEq, Lt, LtEq, NotEq, Or};
use datafusion::sql::sqlparser::ast::{Expr, visit_expressions};

use super::binary;
use crate::sql::parse::MAX_NESTING;

/// The same comparison, column by column. `None` if `expr` is not one of two flat rows.
pub(super) fn spelled_out(expr: &Expr) -> Option<Expr> {
    let Expr::BinaryOp { left, op: op @ (Eq | NotEq | Lt | LtEq | Gt | GtEq), right } = expr else {
        return None;
    };
    let (Expr::Tuple(left), Expr::Tuple(right)) = (left.as_ref(), right.as_ref()) else {
        return None;
    };
    // Each column is written twice, so rows within rows would double at each level.
    let is_flat = |row: &Vec<Expr>| {
        let search = visit_expressions(row, |part| match part {
            Expr::Tuple(_) => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        });
        search.is_continue()
    };
    if left.len() != right.len() || left.len() > MAX_NESTING || !is_flat(left) || !is_flat(right) {
        return None;
    }
    let mut columns = left.iter().zip(right).rev();
    let test = |(left, right): (&Expr, &Expr), op| binary(left.clone(), op, right.clone());
    let last = test(columns.next()?, op.clone());
    Some(columns.fold(last, |rest, column| match op {
        Eq => binary(test(column, Eq), And, rest),
        NotEq => binary(test(column, NotEq), Or, rest),
        _ => {
            let decides = test(column, if matches!(op, Lt | LtEq) { Lt } else { Gt });
            binary(decides, Or, binary(test(column, Eq), And, rest))
        }
    }))
}
