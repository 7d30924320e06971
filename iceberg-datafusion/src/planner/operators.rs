//! Operators that DataFusion finds no type for, or a wrong one.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::error::Result;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::{Expr, ExprSchemable, cast, lit};
use datafusion::sql::sqlparser::ast::BinaryOperator::{
    Divide, Eq, Gt, GtEq, Lt, LtEq, Minus, Modulo, Multiply, NotEq, Plus, StringConcat,
};
use icesql_functions::kernels::SCALE_INTERVAL;
use icesql_functions::time::TIMESTAMP;
use icesql_functions::uuid::UUID;

/// Plans an interval times a number, and gives quoted text the type that suits the other operand, as in `$days * 2`.
#[derive(Debug)]
pub(super) struct Operators {
    pub(super) zone: Arc<str>,
}

impl ExprPlanner for Operators {
    fn plan_binary_op(
        &self,
        mut expr: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        let type_of = |operand: &Expr| operand.get_type(schema).unwrap_or(DataType::Null);
        match (&expr.op, type_of(&expr.left), type_of(&expr.right)) {
            // DataFusion would take the NULL for an element.
            (StringConcat, DataType::List(_), DataType::Null)
                if expr.right.as_literal().is_some() =>
            {
                return Ok(PlannerResult::Planned(expr.left));
            }
            (StringConcat, DataType::Null, DataType::List(_))
                if expr.left.as_literal().is_some() =>
            {
                return Ok(PlannerResult::Planned(expr.right));
            }
            (Eq | NotEq | Lt | LtEq | Gt | GtEq, UUID, text) if text.is_string() => {
                expr.right = cast(expr.right, UUID)
            }
            (Eq | NotEq | Lt | LtEq | Gt | GtEq, text, UUID) if text.is_string() => {
                expr.left = cast(expr.left, UUID)
            }
            _ => {}
        }
        let RawBinaryExpr { op: op @ (Plus | Minus | Multiply | Divide | Modulo), left, right } =
            &mut expr
        else {
            return Ok(PlannerResult::Original(expr));
        };
        let scales = matches!(op, Multiply | Divide);
        let read_text = |text: &mut Expr, other: &Expr| {
            if !matches!(text.as_literal().map(|it| it.try_as_str()), Some(Some(_))) {
                return;
            }
            let to = match type_of(other) {
                span if is_span(&span) && !scales => TIMESTAMP,
                integer if integer.is_integer() => DataType::Int64,
                DataType::Date32 if matches!(op, Plus) => DataType::Int64,
                other if other.is_numeric() || is_span(&other) => DataType::Float64,
                _ => return,
            };
            *text = cast(std::mem::take(text), to);
        };
        read_text(left, right);
        read_text(right, left);
        let arguments = match op {
            Multiply if is_span(&type_of(right)) => vec![right.clone(), left.clone(), lit(1.0)],
            Multiply if is_span(&type_of(left)) => vec![left.clone(), right.clone(), lit(1.0)],
            Divide if is_span(&type_of(left)) => vec![left.clone(), lit(1.0), right.clone()],
            _ => return Ok(PlannerResult::Original(expr)),
        };
        Ok(PlannerResult::Planned(SCALE_INTERVAL.call(&self.zone, arguments)))
    }
}

fn is_span(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Interval(_) | DataType::Duration(_))
}
