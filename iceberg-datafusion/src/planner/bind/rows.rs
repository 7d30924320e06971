//! Comparisons of rows, as in `(day, id) > (d, 7)`. DataFusion compares structs, in which NULL is a value.
//!
//! `(a, b) <> (1, 2)` becomes `a <> 1 OR b <> 2`. `IN`, `BETWEEN`, `CASE row WHEN` and `IS NULL` are spelled out likewise.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::BinaryOperator::{
    self, And, Eq, Gt, GtEq, Lt, LtEq, NotEq, Or,
};
use datafusion::sql::sqlparser::ast::helpers::attached_token::AttachedToken;
use datafusion::sql::sqlparser::ast::{CaseWhen, Expr, UnaryOperator, Value, visit_expressions};
use itertools::Itertools;

use crate::names;
use crate::syntax::parse::MAX_NESTING;

/// In a longer list of constants, a row without NULLs is looked up by its hash.
const SHORT_LIST: usize = 32;
/// A column may be written many times, so tests of rows within it multiply at each level.
const MAX_INNER_ROWS: usize = 8;

/// The same test, column by column. `None` if `expr` is not one of rows of one shape.
pub(super) fn spelled_out(expr: &Expr) -> Option<Expr> {
    match expr {
        Expr::BinaryOp { left, op: op @ (Eq | NotEq | Lt | LtEq | Gt | GtEq), right } => {
            compare(left, op, right)
        }
        Expr::Between { expr, negated, low, high } => Some(negated_if(
            *negated,
            binary(compare(expr, &GtEq, low)?, And, compare(expr, &LtEq, high)?),
        )),
        Expr::InList { expr, list, negated } => Some(negated_if(*negated, is_in(expr, list)?)),
        Expr::IsNull(row) => {
            all(fields(row)?.into_iter().map(|field| Expr::IsNull(field.clone().into())))
        }
        Expr::IsNotNull(row) => {
            all(fields(row)?.into_iter().map(|field| Expr::IsNotNull(field.clone().into())))
        }
        Expr::Case { operand: Some(row), conditions, else_result, case_token, end_token } => {
            let branch = |when: &CaseWhen| {
                Some(CaseWhen {
                    condition: compare(row, &Eq, &when.condition)?,
                    result: when.result.clone(),
                })
            };
            Some(Expr::Case {
                operand: None,
                conditions: conditions.iter().map(branch).collect::<Option<_>>()?,
                else_result: else_result.clone(),
                case_token: case_token.clone(),
                end_token: end_token.clone(),
            })
        }
        _ => None,
    }
}

/// The fields of `(a, b)` or `ROW(a, b)`, in any number of parentheses.
pub(super) fn fields(expr: &Expr) -> Option<Vec<&Expr>> {
    match expr {
        Expr::Nested(inner) => fields(inner),
        Expr::Tuple(fields) => Some(fields.iter().collect()),
        Expr::Function(call) if names::of_function(call) == "row" => super::calls::arguments(call),
        _ => None,
    }
}

/// The fields of two rows side by side, with those of rows within them in their place.
fn pairs<'a>(left: &'a Expr, right: &'a Expr) -> Option<Vec<(&'a Expr, &'a Expr)>> {
    let (left, right) = (fields(left)?, fields(right)?);
    let inner = |(left, right)| pairs(left, right).unwrap_or_else(|| vec![(left, right)]);
    (left.len() == right.len()).then(|| left.into_iter().zip(right).flat_map(inner).collect())
}

fn compare(left: &Expr, op: &BinaryOperator, right: &Expr) -> Option<Expr> {
    let columns = pairs(left, right)?;
    if columns.iter().map(|(left, right)| rows_in(left) + rows_in(right)).sum::<usize>()
        > MAX_INNER_ROWS
    {
        return None;
    }
    let test = |(left, right): (&Expr, &Expr), op| binary(left.clone(), op, right.clone());
    match op {
        Eq => all(columns.into_iter().map(|column| test(column, Eq))),
        NotEq => any(columns.into_iter().map(|column| test(column, NotEq))),
        _ if columns.len() > MAX_NESTING => None,
        _ => {
            let mut columns = columns.into_iter().rev();
            let last = test(columns.next()?, op.clone());
            Some(columns.fold(last, |rest, column| {
                let decides = test(column, if matches!(op, Lt | LtEq) { Lt } else { Gt });
                binary(decides, Or, binary(test(column, Eq), And, rest))
            }))
        }
    }
}

fn rows_in(expr: &Expr) -> usize {
    let mut count = 0;
    let _ = visit_expressions(expr, |part| {
        count += usize::from(!matches!(part, Expr::Nested(_)) && fields(part).is_some());
        ControlFlow::<()>::Continue(())
    });
    count
}

fn is_in(row: &Expr, list: &[Expr]) -> Option<Expr> {
    if list.len() > SHORT_LIST && rows_in(row) > 1 {
        return None;
    }
    let tests = list.iter().map(|item| compare(row, &Eq, item)).collect::<Option<Vec<_>>>()?;
    let exact = any(tests.into_iter())?;
    let is_constant = |field: &Expr| match field {
        Expr::Value(value) => value.value != Value::Null,
        _ => matches!(field, Expr::TypedString(_)),
    };
    if list.len() <= SHORT_LIST || !list.iter().filter_map(fields).flatten().all(is_constant) {
        return Some(exact);
    }
    let as_struct = |row: &Expr| {
        Some(Expr::Struct {
            values: fields(row)?.into_iter().cloned().collect(),
            fields: Vec::new(),
        })
    };
    let list = list.iter().map(as_struct).collect::<Option<_>>()?;
    let lookup = Expr::InList { expr: Box::new(as_struct(row)?), list, negated: false };
    Some(Expr::Case {
        case_token: AttachedToken::empty(),
        end_token: AttachedToken::empty(),
        operand: None,
        conditions: vec![CaseWhen {
            condition: Expr::IsNotNull(row.clone().into()),
            result: lookup,
        }],
        else_result: Some(Box::new(exact)),
    })
}

pub(super) fn all(tests: impl Iterator<Item = Expr>) -> Option<Expr> {
    tests.tree_reduce(|left, right| binary(left, And, right))
}

pub(super) fn any(tests: impl Iterator<Item = Expr>) -> Option<Expr> {
    tests.tree_reduce(|left, right| binary(left, Or, right))
}

pub(super) fn negated_if(negated: bool, test: Expr) -> Expr {
    if negated { Expr::UnaryOp { op: UnaryOperator::Not, expr: Box::new(test) } } else { test }
}

pub(super) fn binary(left: Expr, op: BinaryOperator, right: Expr) -> Expr {
    Expr::BinaryOp { left: Box::new(left), op, right: Box::new(right) }
}
