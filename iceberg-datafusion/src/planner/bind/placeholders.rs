//! The types of unbound parameters, where DataFusion infers none or a wrong one.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, IntervalUnit};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::{BinaryExpr, Cast, Expr, Operator, TryCast};

/// `CAST($1 AS DATE)` takes a date. What is added to a time is a length of time, and not another time.
pub(super) fn refine(expr: Expr) -> Result<Expr> {
    let refined = expr.transform_up(|mut part| {
        match &mut part {
            Expr::Cast(Cast { expr, field }) | Expr::TryCast(TryCast { expr, field }) => {
                retype(expr, |_| Some(field.data_type().clone()));
            }
            Expr::BinaryExpr(BinaryExpr {
                right, op: Operator::Plus | Operator::Minus, ..
            }) => {
                retype(right, |inferred| match inferred? {
                    DataType::Date32 => Some(DataType::Int32),
                    DataType::Timestamp(..) | DataType::Time64(_) => {
                        Some(DataType::Interval(IntervalUnit::MonthDayNano))
                    }
                    _ => None,
                });
            }
            _ => {}
        }
        Ok(Transformed::yes(part))
    });
    refined.data()
}

fn retype(expr: &mut Expr, choose: impl FnOnce(Option<&DataType>) -> Option<DataType>) {
    if let Expr::Placeholder(parameter) = expr
        && let Some(data_type) = choose(parameter.field.as_ref().map(|field| field.data_type()))
    {
        parameter.field = Some(Arc::new(Field::new("", data_type, true)));
    }
}
