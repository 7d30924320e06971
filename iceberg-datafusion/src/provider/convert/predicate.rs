//! DataFusion's filters as Iceberg predicates.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::utils::split_binary;
use datafusion::logical_expr::{Between, BinaryExpr, Expr, Like, Operator};
use iceberg_core::expr::{Comparison, Predicate};
use iceberg_core::spec::Schema;

use super::operand::Operand;

/// The conjunction of `filters`. Whatever has no exact equivalent becomes an opaque part.
pub(crate) fn to_predicate(filters: &[Expr], schema: &Schema) -> Predicate {
    Predicate::all(filters.iter().map(|filter| convert(filter, schema)))
}

fn convert(expr: &Expr, schema: &Schema) -> Predicate {
    try_convert(expr, schema).unwrap_or(Predicate::opaque())
}

fn try_convert(expr: &Expr, schema: &Schema) -> Option<Predicate> {
    let parts =
        |operator| split_binary(expr, operator).into_iter().map(|part| convert(part, schema));
    // These tests are never null, which their operand cannot show.
    let holds = |predicate: Predicate| predicate.and(Predicate::opaque());
    Some(match expr {
        Expr::Alias(alias) => convert(&alias.expr, schema),
        Expr::Literal(ScalarValue::Boolean(Some(true)), _) => Predicate::always(),
        Expr::Literal(ScalarValue::Boolean(Some(false)), _) => Predicate::never(),
        Expr::Not(inner) => !convert(inner, schema),
        Expr::IsTrue(inner) => holds(convert(inner, schema)),
        Expr::IsFalse(inner) => holds(!convert(inner, schema)),
        Expr::IsNotTrue(inner) => !holds(convert(inner, schema)),
        Expr::IsNotFalse(inner) => !holds(!convert(inner, schema)),
        Expr::IsNull(inner) => Operand::of(inner, schema)?.column.is_null(),
        Expr::IsNotNull(inner) => !Operand::of(inner, schema)?.column.is_null(),
        Expr::BinaryExpr(BinaryExpr { op: Operator::And, .. }) => {
            Predicate::all(parts(Operator::And))
        }
        Expr::BinaryExpr(BinaryExpr { op: Operator::Or, .. }) => {
            Predicate::any(parts(Operator::Or))
        }
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
            match (left.as_literal(), right.as_literal()) {
                (None, Some(literal)) => comparison(&Operand::of(left, schema)?, *op, literal)?,
                (Some(literal), None) => {
                    comparison(&Operand::of(right, schema)?, op.swap()?, literal)?
                }
                _ => return None,
            }
        }
        Expr::Between(Between { expr, negated, low, high }) => {
            let operand = Operand::of(expr, schema)?;
            let low = operand.compare(Comparison::GtEq, low.as_literal()?)?;
            negated_if(*negated, low.and(operand.compare(Comparison::LtEq, high.as_literal()?)?))
        }
        Expr::InList(InList { expr, list, negated }) => {
            negated_if(*negated, in_list(&Operand::of(expr, schema)?, list)?)
        }
        Expr::Like(Like {
            negated,
            expr,
            pattern,
            escape_char: None | Some('\\'),
            case_insensitive: false,
        }) => negated_if(*negated, like(&Operand::of(expr, schema)?, text(pattern)?)?),
        Expr::ScalarFunction(call) if call.name() != "get_field" => {
            match (call.name(), call.args.as_slice()) {
                ("isnan", [value]) => Operand::of(value, schema)?.column.is_nan(),
                ("starts_with", [value, prefix]) => {
                    Operand::of(value, schema)?.column.starts_with(text(prefix)?).ok()?
                }
                _ => return None,
            }
        }
        _ => Operand::of(expr, schema)?.compare(Comparison::Eq, &true.into())?,
    })
}

fn text(expr: &Expr) -> Option<&str> {
    expr.as_literal()?.try_as_str()?
}

fn negated_if(negated: bool, predicate: Predicate) -> Predicate {
    if negated { !predicate } else { predicate }
}

fn comparison(operand: &Operand, operator: Operator, literal: &ScalarValue) -> Option<Predicate> {
    let comparison = match operator {
        Operator::Eq => Comparison::Eq,
        Operator::NotEq => Comparison::NotEq,
        Operator::Lt => Comparison::Lt,
        Operator::LtEq => Comparison::LtEq,
        Operator::Gt => Comparison::Gt,
        Operator::GtEq => Comparison::GtEq,
        Operator::IsNotDistinctFrom | Operator::IsDistinctFrom => {
            let same = operand.compare(Comparison::Eq, literal)?.and(!operand.column.is_null());
            return Some(negated_if(operator == Operator::IsDistinctFrom, same));
        }
        _ => return None,
    };
    operand.compare(comparison, literal)
}

fn in_list(operand: &Operand, list: &[Expr]) -> Option<Predicate> {
    let (mut values, mut others) = (Vec::new(), Vec::new());
    for item in list {
        let literal = item.as_literal()?;
        match operand.values_equal_to(literal) {
            Some((first, last)) if first == last => values.push(first),
            _ => {
                others.push(operand.compare(Comparison::Eq, literal).unwrap_or(Predicate::opaque()))
            }
        }
    }
    Some(operand.column.is_in(values).ok()?.or(Predicate::any(others)))
}

fn like(operand: &Operand, pattern: &str) -> Option<Predicate> {
    let (prefix, rest) = pattern.split_at(pattern.find(['%', '_', '\\']).unwrap_or(pattern.len()));
    match rest {
        "" => operand.compare(Comparison::Eq, &prefix.into()),
        "%" => operand.column.starts_with(prefix).ok(),
        _ if prefix.is_empty() => None,
        _ => Some(operand.column.starts_with(prefix).ok()?.and(Predicate::opaque())),
    }
}
