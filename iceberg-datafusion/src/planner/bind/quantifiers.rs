//! `ANY` and `ALL` over a list.

use datafusion::arrow::array::Array;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::BinaryOperator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
use datafusion::sql::sqlparser::ast::{self, ArrayElemTypeDef, Expr, UnaryOperator, Value};

use super::exprs::{Visitor, path, take};

impl Visitor<'_, '_> {
    /// `id = ANY($1)` is how PostgreSQL's drivers pass a set of keys. As an `IN` list, it prunes files.
    pub(super) fn quantified_list(&mut self, expr: &mut Expr) -> Result<()> {
        let negated = matches!(expr, Expr::AllOp { .. });
        let (Expr::AnyOp { left, compare_op, right, .. } | Expr::AllOp { left, compare_op, right }) =
            expr
        else {
            return Ok(());
        };
        let parameters = self.binder.planner.parameters().clone();
        let is_unbound = parameters.expect(right, None);
        if is_unbound {
            let element = self.typed(Expr::clone(left))?.data_type().clone();
            parameters
                .expect(right, (!element.is_null()).then(|| DataType::new_list(element, true)));
        }
        let is_simple = path(right).is_some() || matches!(**right, Expr::Value(_));
        if is_unbound || is_simple && self.typed(Expr::clone(right))?.data_type().is_null() {
            let null = Box::new(Expr::value(Value::Null));
            *expr =
                Expr::BinaryOp { left: Box::new(take(left)), op: compare_op.clone(), right: null };
        } else if *compare_op == if negated { NotEq } else { Eq }
            && !matches!(**left, Expr::Tuple(_))
            && let Some(list) = self.elements(right)?.filter(|list| !list.is_empty())
        {
            *expr = Expr::InList { expr: Box::new(take(left)), list, negated };
        }
        Ok(())
    }

    /// Those of a list that is written out, or is the value of a parameter or variable.
    fn elements(&mut self, list: &Expr) -> Result<Option<Vec<Expr>>> {
        Ok(match list {
            Expr::Array(list) => Some(list.elem.clone()),
            Expr::Cast {
                expr,
                data_type: ast::DataType::Array(ArrayElemTypeDef::SquareBracket(to, None)),
                kind: ast::CastKind::Cast | ast::CastKind::DoubleColon,
                ..
            } => {
                let cast = |element| Expr::Cast {
                    kind: ast::CastKind::Cast,
                    expr: Box::new(element),
                    data_type: (**to).clone(),
                    array: false,
                    format: None,
                };
                self.elements(expr)?.map(|elements| elements.into_iter().map(cast).collect())
            }
            _ => match self.binder.planner.value_of(list)? {
                Some(ScalarValue::List(value)) if value.is_valid(0) => {
                    let values = value.value(0);
                    let element = |at| {
                        Ok(self.constant(
                            format!("{list}[{at}]"),
                            ScalarValue::try_from_array(&values, at)?,
                        ))
                    };
                    Some((0..values.len()).map(element).collect::<Result<_>>()?)
                }
                _ => None,
            },
        })
    }
}

/// Writes `x = ANY(list)` as `NOT (x <> ALL(list))`. DataFusion's `ANY` overlooks a NULL in the list.
pub(super) fn translate_any(expr: &mut Expr) {
    let Expr::AnyOp { left, compare_op, right, .. } = expr else { return };
    let mut list = right.as_ref();
    while let Expr::Nested(inner) = list {
        list = inner;
    }
    let compare_op = match compare_op {
        _ if matches!(list, Expr::Subquery(_)) => return,
        Eq => NotEq,
        NotEq => Eq,
        Lt => GtEq,
        LtEq => Gt,
        Gt => LtEq,
        GtEq => Lt,
        _ => return,
    };
    let all = Expr::AllOp { left: left.clone(), compare_op, right: right.clone() };
    *expr = Expr::UnaryOp { op: UnaryOperator::Not, expr: Box::new(all) };
}
