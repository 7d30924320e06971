//! `INSERT .. VALUES`, where each cell is converted straight to its column's type.
//!
//! As a query, the list would first give each column one type, which `1e300` and `0.1` or `1` and `'2'` do not share.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, RecordBatch, new_empty_array};
use datafusion::arrow::compute::{concat_batches, interleave};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::error::Result;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::physical_plan::collect;
use datafusion::sql::sqlparser::ast::{
    self, Query, SetExpr, Spanned, TimezoneInfo, UnaryOperator, Value, ValueWithSpan,
};
use datafusion::sql::sqlparser::tokenizer::Span;
use iceberg_core::columnar::{Layout, type_to_arrow};
use iceberg_core::spec::{Field, Type};
use icesql_functions::Dialect;

use super::new_row::{by_position, expect_parameter, is_default, stored};
use super::target::scalar;
use crate::error::error_at;
use crate::planner::StatementContext;
use crate::planner::lossy_text::Lineage;
use crate::provider::write::{Assign, default_value};

/// The rows of a query that is nothing but a VALUES list.
pub(super) fn rows_of(query: &Query) -> Option<Vec<&[ast::Expr]>> {
    let Query {
        with: None,
        body,
        order_by: None,
        limit_clause: None,
        fetch: None,
        locks,
        for_clause: None,
        settings: None,
        format_clause: None,
        pipe_operators,
    } = query
    else {
        return None;
    };
    let SetExpr::Values(values) = body.as_ref() else { return None };
    (locks.is_empty() && pipe_operators.is_empty())
        .then(|| values.rows.iter().map(|row| row.content.as_slice()).collect())
}

/// A plan whose columns are `fields`, in order.
pub(super) async fn plan(
    context: &StatementContext,
    rows: &[&[ast::Expr]],
    fields: &[&Field],
    is_by_position: bool,
) -> Result<LogicalPlan> {
    if let Some((index, row)) = rows.iter().enumerate().find(|(_, row)| row.len() != fields.len()) {
        let span = row.first().map_or(Span::empty(), Spanned::span);
        let message =
            format!("row {} has {} values, for {} columns", index + 1, row.len(), fields.len());
        return Err(error_at(span, message));
    }
    let mut columns = Vec::new();
    for (index, field) in fields.iter().enumerate() {
        let is_sparks_instant =
            context.dialect() == Dialect::Spark && *field.ty() == Type::Timestamptz;
        let mut cells = Vec::with_capacity(rows.len());
        for cell in rows.iter().map(|row| &row[index]) {
            cells.push(match literal(cell, field.ty()).filter(|_| !is_sparks_instant) {
                Some(value) => value,
                None => evaluate(context, cell, field, is_by_position).await?,
            });
        }
        // Without their values, the cells are all NULL.
        let values = match context.parameters().is_unbound() {
            true => new_empty_array(&type_to_arrow(field.ty(), Layout::Views)),
            false => column(context, field, cells)?,
        };
        columns.push((field.name(), values, true));
    }
    let batch = RecordBatch::try_from_iter_with_nullable(columns)?;
    let table = MemTable::try_new(batch.schema(), vec![vec![batch]])?;
    LogicalPlanBuilder::scan("$values", provider_as_source(Arc::new(table)), None)?.build()
}

/// The value of a plain literal, which a long list cannot afford to plan. Where its text converts to `ty` just as
/// its value would, that is the text.
fn literal(cell: &ast::Expr, ty: &Type) -> Option<ScalarValue> {
    let number = |text: &str| match ty {
        Type::Int | Type::Long => text.parse::<i64>().ok().map(ScalarValue::from),
        Type::Float | Type::Double | Type::Decimal { .. } => text
            .bytes()
            .all(|byte| byte.is_ascii_digit() || b"-.".contains(&byte))
            .then(|| text.into()),
        _ => None,
    };
    match cell {
        ast::Expr::Value(value) => match &value.value {
            Value::Null => Some(ScalarValue::Null),
            Value::Boolean(value) => Some((*value).into()),
            Value::SingleQuotedString(text) => Some(text.as_str().into()),
            Value::Number(digits, false) => number(digits),
            _ => None,
        },
        ast::Expr::UnaryOp { op: UnaryOperator::Minus, expr } => match expr.as_ref() {
            ast::Expr::Value(ValueWithSpan { value: Value::Number(digits, false), .. }) => {
                number(&format!("-{digits}"))
            }
            _ => None,
        },
        ast::Expr::TypedString(typed) => match (&typed.data_type, ty, &typed.value.value) {
            (ast::DataType::Date, Type::Date, Value::SingleQuotedString(text))
            | (
                ast::DataType::Timestamp(None, TimezoneInfo::None),
                Type::Timestamp,
                Value::SingleQuotedString(text),
            ) => Some(text.as_str().into()),
            _ => None,
        },
        _ => None,
    }
}

async fn evaluate(
    context: &StatementContext,
    cell: &ast::Expr,
    field: &Field,
    is_by_position: bool,
) -> Result<ScalarValue> {
    if is_default(cell) {
        return Ok(default_value(field)?.as_literal().cloned().unwrap_or(ScalarValue::Null));
    }
    if context.parameters().is_unbound() {
        expect_parameter(context, cell, field);
        return scalar(context, cell, &DFSchema::empty()).await.map(|_| ScalarValue::Null);
    }
    let has_query = ast::visit_expressions(cell, |part| match part {
        ast::Expr::Subquery(_) | ast::Expr::Exists { .. } | ast::Expr::InSubquery { .. } => {
            ControlFlow::Break(())
        }
        _ => ControlFlow::Continue(()),
    });
    if has_query.is_continue() && context.dialect() != Dialect::Spark {
        return context.evaluate(cell.clone()).await;
    }
    let no_columns = DFSchema::empty();
    let mut value = scalar(context, cell, &no_columns).await?;
    if is_by_position {
        value = by_position(context, value, &no_columns, field)?;
    }
    let value = stored(context, value, &no_columns, field)?;
    if has_query.is_continue() {
        return context.value_of(value);
    }
    Lineage::default().check(std::slice::from_ref(&value), &no_columns, [field])?;
    let plan = context
        .state()
        .create_physical_plan(&LogicalPlanBuilder::empty(true).project([value])?.build()?)
        .await?;
    let row = concat_batches(&plan.schema(), &collect(plan, context.state().task_ctx()).await?)?;
    ScalarValue::try_from_array(row.column(0), 0)
}

/// Converts the cells of each type together.
fn column(context: &StatementContext, field: &Field, cells: Vec<ScalarValue>) -> Result<ArrayRef> {
    let mut group_of: HashMap<DataType, usize> = HashMap::new();
    let mut groups: Vec<Vec<ScalarValue>> = Vec::new();
    let mut places = Vec::with_capacity(cells.len());
    for cell in cells {
        let group = *group_of.entry(cell.data_type()).or_insert_with(|| {
            groups.push(Vec::new());
            groups.len() - 1
        });
        places.push((group, groups[group].len()));
        groups[group].push(cell);
    }
    let (assign, zone) =
        (Assign::new(field), context.state().config_options().execution.time_zone.as_deref());
    let convert = |cells: Vec<ScalarValue>| assign.apply(&ScalarValue::iter_to_array(cells)?, zone);
    let arrays = groups.into_iter().map(convert).collect::<Result<Vec<_>>>()?;
    Ok(interleave(&arrays.iter().map(AsRef::as_ref).collect::<Vec<&dyn Array>>(), &places)?)
}
