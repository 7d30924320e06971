//! What Trino's dialect allows in an expression: only what is known to mean here what it does in Trino.

use datafusion::arrow::datatypes::DataType;
use datafusion::error::{DataFusionError, Result};
use datafusion::sql::sqlparser::ast::{self, Expr, TimezoneInfo, TypedString, UnaryOperator};
use icesql_functions::{Dialect, type_name};

use super::exprs::{Visitor, take};
use super::{aggregate_clauses, calls};
use crate::error::ErrorKind;
use crate::names;

pub(super) fn refusal(what: &str) -> DataFusionError {
    ErrorKind::Unsupported.error(format!("{what} is not supported in Trino's dialect"))
}

impl Visitor<'_, '_> {
    /// Checks the top of `expr`. Calls and operators are left to the library.
    pub(super) fn as_in_trino(&mut self, expr: &mut Expr) -> Result<()> {
        let is_known = match expr {
            Expr::Function(call) if names::of_function(call) == "kernel.like_pattern" => {
                for argument in calls::arguments_mut(call).unwrap_or_default() {
                    let typed = self.typed(take(argument))?;
                    *argument = self.node(typed);
                }
                let pattern = self.typed_in(Dialect::Icesql, take(expr))?;
                *expr = self.node(pattern);
                true
            }
            Expr::Function(call) => {
                aggregate_clauses::sort_keys(call)
                    .into_iter()
                    .for_each(|key| _ = key.options.nulls_first.get_or_insert(false));
                true
            }
            Expr::Cast { expr: value, data_type, .. } => {
                let typed = self.typed(take(value))?;
                if !casts_alike(typed.data_type(), data_type) {
                    return Err(refusal(&format!(
                        "a cast from {} to {data_type}",
                        type_name(typed.data_type())
                    )));
                }
                **value = self.node(typed);
                true
            }
            // In Trino NaN equals nothing, and a NULL inside a value makes a comparison unknown.
            Expr::Case { operand: Some(value), .. }
            | Expr::InList { expr: value, .. }
            | Expr::InSubquery { expr: value, .. } => {
                let typed = self.typed(take(value))?;
                if typed.data_type().is_floating() || typed.data_type().is_nested() {
                    return Err(refusal(&format!(
                        "IN or a simple CASE over {}",
                        type_name(typed.data_type())
                    )));
                }
                **value = self.node(typed);
                true
            }
            // Text with a zone would make a timestamp of another type.
            Expr::TypedString(TypedString {
                data_type: ast::DataType::Timestamp(None, TimezoneInfo::None),
                value,
                ..
            }) => {
                let text = value.to_string();
                text.matches('-').count() == 2
                    && text.chars().all(|it| it.is_ascii_digit() || "'-:. ".contains(it))
            }
            Expr::TypedString(typed) => {
                matches!(typed.data_type, ast::DataType::Date | ast::DataType::DoublePrecision)
            }
            Expr::UnaryOp { op, .. } => {
                matches!(op, UnaryOperator::Not | UnaryOperator::Minus | UnaryOperator::Plus)
            }
            Expr::Identifier(_)
            | Expr::CompoundIdentifier(_)
            | Expr::CompoundFieldAccess { .. }
            | Expr::Value(_)
            | Expr::Interval(_)
            | Expr::Array(_)
            | Expr::Nested(_)
            | Expr::BinaryOp { .. }
            | Expr::IsNull(_)
            | Expr::IsNotNull(_)
            | Expr::IsDistinctFrom(..)
            | Expr::IsNotDistinctFrom(..)
            | Expr::Between { .. }
            | Expr::Like { .. }
            | Expr::Case { .. }
            | Expr::Subquery(_)
            | Expr::Exists { .. } => true,
            _ => false,
        };
        if is_known { Ok(()) } else { Err(refusal(&expr.to_string())) }
    }
}

fn casts_alike(from: &DataType, to: &ast::DataType) -> bool {
    use ast::DataType as To;
    let is_exact = from.is_integer() || from.is_decimal();
    match to {
        _ if from.is_null() => true,
        To::Int(None)
        | To::Integer(None)
        | To::BigInt(None)
        | To::SmallInt(None)
        | To::TinyInt(None) => is_exact || from.is_string(),
        To::Decimal(ast::ExactNumberInfo::PrecisionAndScale(..)) => is_exact,
        To::Double(_) | To::DoublePrecision => from.is_numeric(),
        To::Varchar(None) => {
            is_exact || from.is_string() || matches!(from, DataType::Date32 | DataType::Boolean)
        }
        To::Date => {
            from.is_string() || matches!(from, DataType::Date32 | DataType::Timestamp(_, None))
        }
        To::Timestamp(precision, TimezoneInfo::None) => {
            *from == DataType::Date32
                || *precision == Some(6) && matches!(from, DataType::Timestamp(_, None))
        }
        _ => false,
    }
}
