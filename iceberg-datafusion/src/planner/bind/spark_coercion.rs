//! The conversions that Spark makes where values must have one type, and that ours would make otherwise.

use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::error::Result;
use datafusion::logical_expr::Expr;
use datafusion::sql::sqlparser::ast::{self, BinaryOperator};
use icesql_functions::kernels::spark_cast::with_fields_of;
use icesql_functions::time::is_instant;
use itertools::Itertools;

use super::columns::{Bound, project};
use super::exprs::{Visitor, take};
use super::{Binder, calls};
use crate::names;

/// The functions whose arguments, but for a condition, get one type.
const UNIFYING: [&str; 8] =
    ["array", "coalesce", "greatest", "if", "ifnull", "least", "nvl", "nvl2"];

/// What a value of the type `own` is cast to beside `others`, if that needs a cast of Spark's.
fn converted(own: &DataType, others: &[&DataType]) -> Option<DataType> {
    let find =
        |test: fn(&DataType) -> bool| others.iter().copied().find(|other| test(other)).cloned();
    match own {
        DataType::Float32 => find(|it| it.is_integer() || it.is_decimal() || it.is_string())
            .map(|_| DataType::Float64),
        DataType::Timestamp(_, None) => find(is_instant),
        _ if own.is_string() => (find(|it| it.is_floating() || it.is_decimal())
            .map(|_| DataType::Float64))
        .or(find(DataType::is_integer).map(|_| DataType::Int64))
        .or(find(is_instant))
        .or(find(|it| matches!(it, DataType::Timestamp(..))))
        .or(find(|it| matches!(it, DataType::Date32 | DataType::Boolean))),
        _ => None,
    }
}

impl Visitor<'_, '_> {
    /// Binds and converts those operands of `expr` that must have one type.
    pub(super) fn unify_operands(&mut self, expr: &mut ast::Expr) -> Result<()> {
        use BinaryOperator::{Eq, Gt, GtEq, Lt, LtEq, NotEq, Spaceship};
        match expr {
            ast::Expr::BinaryOp {
                left,
                op: Eq | NotEq | Lt | LtEq | Gt | GtEq | Spaceship,
                right,
            }
            | ast::Expr::IsDistinctFrom(left, right)
            | ast::Expr::IsNotDistinctFrom(left, right) => self.unify(vec![left, right]),
            ast::Expr::Between { expr, low, high, negated: _ } => self.unify(vec![expr, low, high]),
            ast::Expr::InList { expr, list, negated: _ } => {
                self.unify([expr.as_mut()].into_iter().chain(list).collect())
            }
            ast::Expr::Case { operand, conditions, else_result, .. } => {
                if let Some(operand) = operand {
                    self.unify(
                        conditions
                            .iter_mut()
                            .map(|when| &mut when.condition)
                            .chain([operand.as_mut()])
                            .collect(),
                    )?;
                }
                self.unify(
                    conditions
                        .iter_mut()
                        .map(|when| &mut when.result)
                        .chain(else_result.as_deref_mut())
                        .collect(),
                )
            }
            ast::Expr::Function(call) if UNIFYING.contains(&names::of_function(call).as_str()) => {
                let tests =
                    usize::from(["if", "nvl2"].contains(&names::of_function(call).as_str()));
                self.unify(calls::arguments_mut(call).into_iter().flatten().skip(tests).collect())
            }
            _ => Ok(()),
        }
    }

    fn unify(&mut self, mut values: Vec<&mut ast::Expr>) -> Result<()> {
        // The type of a parameter is inferred from what stands beside it.
        let parameters = self.binder.planner.parameters();
        values.retain(|value| !parameters.expect(value, None));
        let typed: Vec<_> = values.iter_mut().map(|value| self.typed(take(value))).try_collect()?;
        let types = typed.iter().map(|it| it.data_type().clone()).unique().collect_vec();
        for (value, mut typed) in values.into_iter().zip(typed) {
            if let Some(to) = converted(typed.data_type(), &types.iter().collect_vec()) {
                typed = self.spark_cast(typed, to, false)?;
            }
            *value = self.node(typed);
        }
        Ok(())
    }
}

impl Binder<'_> {
    /// Converts the columns of both sides of a set operation.
    pub(super) fn unify_sides(&self, left: Bound, right: Bound) -> Result<(Bound, Bound)> {
        let (of_left, of_right) = (left.plan.schema().clone(), right.plan.schema().clone());
        let zone = self.planner.time_zone();
        let side = |side: Bound, others: &[FieldRef], is_right: bool| -> Result<Bound> {
            let columns = side.plan.schema().iter().zip(others).map(|((table, own), other)| {
                let (column, from) = (Expr::from((table, own)), own.data_type());
                let value = match converted(from, &[other.data_type()]) {
                    Some(to) => self.spark_cast(column, from, &to, false)?,
                    None if is_right && from.is_nested() => {
                        with_fields_of(&zone, column, from, other.data_type())?
                    }
                    None => column,
                };
                Ok(if value.try_as_col().is_some() {
                    value
                } else {
                    value.alias_qualified(table.cloned(), own.name())
                })
            });
            let columns = columns.collect::<Result<_>>()?;
            Ok(Bound { plan: project(side.plan, columns)?, columns: side.columns })
        };
        Ok((side(left, of_right.fields(), false)?, side(right, of_left.fields(), true)?))
    }
}
