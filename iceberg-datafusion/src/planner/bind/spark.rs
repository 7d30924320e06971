//! What Spark's dialect changes in an expression beside its library: literals, casts, names of fields, and orders.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, cast, lit, try_cast};
use datafusion::sql::sqlparser::ast::{
    self, AccessExpr, CastKind, Ident, TypedString, UnaryOperator, Value,
};
use icesql_common::zones::Zone;
use icesql_functions::kernels::{ORDER_KEY, spark_cast};

use super::exprs::{Typed, Visitor, take};
use super::scope::Scope;
use super::{Binder, aggregate_clauses, calls, refuse};
use crate::error::error_at;
use crate::names;

impl Visitor<'_, '_> {
    /// Rewrites the top of `expr`.
    pub(super) fn as_in_spark(&mut self, expr: &mut ast::Expr) -> Result<()> {
        if let Some(number) = suffixed_number(expr)? {
            *expr = self.constant(expr.to_string(), number);
        }
        self.unify_operands(expr)?;
        match expr {
            ast::Expr::TypedString(TypedString { data_type, value, .. }) => {
                let (data_type, value) = (data_type.clone(), ast::Expr::Value(value.clone()));
                *expr = self.written_cast(expr.to_string(), value, data_type, false)?;
            }
            ast::Expr::Cast { kind, expr: value, data_type, array: false, format: None } => {
                let (gives_null, data_type) =
                    (matches!(kind, CastKind::TryCast | CastKind::SafeCast), data_type.clone());
                // A cast of a column keeps its name.
                let label = name_of(value).map_or_else(
                    || format!("CAST({value} AS {data_type})"),
                    |name| name.value.clone(),
                );
                *expr = self.written_cast(label, value.as_ref().clone(), data_type, gives_null)?;
            }
            ast::Expr::Struct { values, .. } | ast::Expr::Tuple(values) => {
                let named = |(value, number): (ast::Expr, usize)| match value {
                    named @ ast::Expr::Named { .. } => named,
                    value => {
                        let name = name_of(&value)
                            .cloned()
                            .unwrap_or_else(|| Ident::new(format!("col{number}")));
                        ast::Expr::Named { expr: Box::new(value), name }
                    }
                };
                *values = std::mem::take(values).into_iter().zip(1..).map(named).collect();
            }
            ast::Expr::CompoundFieldAccess { access_chain, .. } => {
                let is_slice = |access: &AccessExpr| {
                    matches!(access, AccessExpr::Subscript(ast::Subscript::Slice { .. }))
                };
                refuse(
                    access_chain.iter().any(is_slice),
                    "[from:to] in Spark's dialect (write slice)",
                )?;
            }
            ast::Expr::Like { expr: value, .. } | ast::Expr::ILike { expr: value, .. } => {
                let mut typed = self.typed(take(value))?;
                if typed.data_type().is_numeric() || typed.data_type().is_temporal() {
                    typed = self.spark_cast(typed, DataType::Utf8, false)?;
                }
                **value = self.node(typed);
            }
            // Keys and values take turns, where ours takes a list of each.
            ast::Expr::Function(call)
                if names::of_function(call) == "map"
                    && let Some(parts) = calls::arguments(call) =>
            {
                let list = |first| {
                    calls::call(
                        "array",
                        parts.iter().skip(first).step_by(2).map(|&part| part.clone()),
                    )
                };
                *expr = calls::call("map_from_arrays", [list(0), list(1)]);
            }
            ast::Expr::Function(call) => {
                for key in aggregate_clauses::sort_keys(call) {
                    key.options.nulls_first.get_or_insert(key.options.asc != Some(false));
                    let mut typed = self.typed(take(&mut key.expr))?;
                    if typed.data_type().is_nested() {
                        typed.value =
                            ORDER_KEY.call(&self.binder.planner.time_zone(), vec![typed.value]);
                        typed.field = Arc::new(Field::new("", DataType::Binary, true));
                    }
                    key.expr = ast::Expr::Nested(Box::new(self.node(typed)));
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn written_cast(
        &mut self,
        label: String,
        value: ast::Expr,
        to: ast::DataType,
        gives_null: bool,
    ) -> Result<ast::Expr> {
        let typed = self.typed(value)?;
        let cast = self.spark_cast(typed, self.binder.planner.spark_type(&to)?, gives_null)?;
        Ok(self.node(Typed { label, ..cast }))
    }

    pub(super) fn spark_cast(
        &mut self,
        typed: Typed,
        to: DataType,
        gives_null: bool,
    ) -> Result<Typed> {
        let value =
            self.binder.spark_cast(typed.value, typed.field.data_type(), &to, gives_null)?;
        Ok(Typed { label: typed.label, value, field: Arc::new(Field::new("", to, true)) })
    }
}

impl Binder<'_> {
    pub(super) fn spark_cast(
        &self,
        value: Expr,
        from: &DataType,
        to: &DataType,
        gives_null: bool,
    ) -> Result<Expr> {
        let zone = self.planner.time_zone();
        spark_cast::check(from, to)?;
        Ok(match (spark_cast::differs(from, to, Zone::named(&zone)?), gives_null) {
            _ if from == to => value,
            (false, false) => cast(value, to.clone()),
            (false, true) => try_cast(value, to.clone()),
            (true, _) => {
                let kernel = if gives_null { &spark_cast::TRY_CAST } else { &spark_cast::CAST };
                kernel.call(&zone, vec![value, lit(ScalarValue::try_new_null(to)?)])
            }
        })
    }

    /// A key of ORDER BY that sorts as in Spark, where a NULL inside a list or a struct is lowest.
    pub(super) fn spark_sort_key(&self, key: Expr, scope: &Scope) -> Result<Expr> {
        let zone = self.planner.time_zone();
        let is_nested = scope.final_field(&key, &zone)?.data_type().is_nested();
        Ok(if is_nested { ORDER_KEY.call(&zone, vec![key]) } else { key })
    }
}

/// The name that Spark gives a column or a field that is used as it is.
fn name_of(expr: &ast::Expr) -> Option<&Ident> {
    match expr {
        ast::Expr::CompoundFieldAccess { access_chain, .. } => match access_chain.last()? {
            AccessExpr::Dot(field) => name_of(field),
            AccessExpr::Subscript(_) => None,
        },
        _ => super::exprs::path(expr)?.last(),
    }
}

/// The value of a number such as `-2L` or `1.5F`.
fn suffixed_number(expr: &ast::Expr) -> Result<Option<ScalarValue>> {
    let (sign, unsigned) = match expr {
        ast::Expr::UnaryOp { op: UnaryOperator::Minus, expr } => ("-", expr.as_ref()),
        other => ("", other),
    };
    let ast::Expr::Value(literal) = unsigned else { return Ok(None) };
    let Value::Number(written, is_long) = &literal.value else { return Ok(None) };
    let (digits, suffix) = written.split_at(written.trim_end_matches(char::is_alphabetic).len());
    let to = match suffix {
        "" if !is_long => return Ok(None),
        "Y" => DataType::Int8,
        "S" => DataType::Int16,
        "F" => DataType::Float32,
        "D" => DataType::Float64,
        "BD" => {
            let places = digits.split_once('.').map_or(0, |(_, places)| places.len());
            let precision =
                digits.trim_start_matches('0').bytes().filter(u8::is_ascii_digit).count();
            DataType::Decimal128(precision.clamp(1, 38) as u8, places.min(38) as i8)
        }
        _ => DataType::Int64,
    };
    let number = ScalarValue::from(format!("{sign}{digits}")).cast_to(&to);
    number
        .map(Some)
        .map_err(|_| error_at(literal.span, format!("{sign}{written} does not fit its type")))
}
