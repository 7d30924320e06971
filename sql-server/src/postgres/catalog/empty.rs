//! Cuts out the parts of a query that ask about what Iceberg does not have, such as indexes and domains.
//!
//! They give no rows, and use much of PostgreSQL that the engine could not plan.

use std::ops::ControlFlow;

use iceberg_datafusion::datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, GroupByExpr, Ident,
    JoinOperator, Query, Select, SelectItem, SetExpr, TableFactor, TableWithJoins, Value, VisitMut,
    VisitorMut, visit_expressions, visit_expressions_mut,
};
use iceberg_datafusion::datafusion::sql::sqlparser::tokenizer::Span;

use super::HOME;
use super::rewrite::{column_name, expression, function_name, select};
use super::table::{self, Source};
use crate::postgres::error::{PgError, Result};

/// Aggregates that give NULL for no rows.
const AGGREGATES: [&str; 10] = [
    "array_agg",
    "string_agg",
    "json_agg",
    "jsonb_agg",
    "json_object_agg",
    "bool_and",
    "bool_or",
    "min",
    "max",
    "sum",
];

pub(super) fn prune(query: &mut Query) -> Result<()> {
    query.visit(&mut Pruner).break_value().map_or(Ok(()), Err)
}

struct Pruner;

/// A condition that was found never to hold. Unlike one that was written, it has no place in the text.
fn never() -> Expr {
    Expr::value(Value::Boolean(false))
}

fn is_never(expr: &Expr) -> bool {
    match expr {
        Expr::Value(value) => value.value == Value::Boolean(false) && value.span == Span::empty(),
        Expr::Nested(inner) => is_never(inner),
        Expr::BinaryOp { left, op: BinaryOperator::And, right } => {
            is_never(left) || is_never(right)
        }
        _ => false,
    }
}

fn has_no_rows(body: &SetExpr) -> bool {
    match body {
        SetExpr::Select(select) => {
            select.from.is_empty() && select.selection.as_ref().is_some_and(is_never)
        }
        SetExpr::Query(query) => has_no_rows(&query.body),
        SetExpr::SetOperation { left, right, .. } => has_no_rows(left) && has_no_rows(right),
        _ => false,
    }
}

pub(super) fn is_grouped(group_by: &GroupByExpr) -> bool {
    !matches!(group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty())
}

/// The catalog's arrays, which hold options and privileges, are all NULL.
fn is_null_array(expr: &Expr) -> bool {
    let is_array = |name: &str| {
        table::all().iter().any(|table| {
            table.schema.field_with_name(name).is_ok_and(|field| field.data_type().is_nested())
        })
    };
    column_name(expr).is_some_and(is_array)
}

/// Whether it has one outside its subqueries.
fn has_aggregate(expr: &Expr) -> bool {
    let is_aggregate = |name: &str| name == "count" || name == "avg" || AGGREGATES.contains(&name);
    let mut own = expr.clone();
    let _ = visit_expressions_mut(&mut own, |part| {
        if matches!(part, Expr::Subquery(_)) {
            *part = never();
        }
        ControlFlow::<()>::Continue(())
    });
    let search = visit_expressions(&own, |part| match (part, function_name(part)) {
        (Expr::Function(call), Some(name)) if call.over.is_none() && is_aggregate(&name) => {
            ControlFlow::Break(())
        }
        _ => ControlFlow::Continue(()),
    });
    search.is_break()
}

fn is_empty(factor: &TableFactor) -> bool {
    match factor {
        TableFactor::Table { name, args: Some(arguments), .. }
            if name.to_string().eq_ignore_ascii_case("unnest") =>
        {
            matches!(&arguments.args[..], [FunctionArg::Unnamed(FunctionArgExpr::Expr(array))] if is_null_array(array))
        }
        TableFactor::Table { name, .. } => {
            let name = name.to_string();
            let own = name.strip_prefix(&HOME.join(".")).and_then(|rest| {
                table::all().iter().find(|table| rest.get(1..) == Some(table.name))
            });
            own.is_some_and(|table| matches!(table.source, Source::Empty))
        }
        TableFactor::UNNEST { array_exprs, .. } => array_exprs.iter().all(is_null_array),
        TableFactor::Derived { subquery, .. } => has_no_rows(&subquery.body),
        TableFactor::NestedJoin { table_with_joins, .. } => joins_nothing(table_with_joins),
        _ => false,
    }
}

fn joins_nothing(from: &TableWithJoins) -> bool {
    from.joins.iter().fold(is_empty(&from.relation), |has_none, join| match join.join_operator {
        JoinOperator::Join(_) | JoinOperator::Inner(_) | JoinOperator::CrossJoin(_) => {
            has_none || is_empty(&join.relation)
        }
        JoinOperator::Left(_) | JoinOperator::LeftOuter(_) => has_none,
        _ => false,
    })
}

/// A `SELECT` of NULLs with the same names and as many rows, if this one reads none.
fn without_input(old: &Select) -> Result<Option<Box<Select>>> {
    if !(old.selection.as_ref().is_some_and(is_never) || old.from.iter().any(joins_nothing)) {
        return Ok(None);
    }
    let (mut new, mut has_one_row) = (select("SELECT NULL")?, false);
    new.projection.clear();
    for (at, item) in old.projection.iter().enumerate() {
        let (expr, alias) = match item {
            SelectItem::ExprWithAlias { expr, alias } => (expr, alias.clone()),
            SelectItem::UnnamedExpr(expr) => {
                (expr, Ident::new(column_name(expr).map_or(format!("column{at}"), str::to_owned)))
            }
            _ => return Ok(None),
        };
        if !is_grouped(&old.group_by) && has_aggregate(expr) {
            has_one_row = true;
            if old.projection.len() > 1
                || old.having.is_some()
                || !function_name(expr).is_some_and(|name| AGGREGATES.contains(&name.as_str()))
            {
                return Ok(None);
            }
        }
        new.projection.push(SelectItem::ExprWithAlias { expr: Expr::value(Value::Null), alias });
    }
    new.selection = (!has_one_row).then(never);
    Ok(Some(new))
}

fn folded(expr: &mut Expr) -> Result<Option<Expr>> {
    let is_array = function_name(expr).is_some_and(|name| name == "array");
    Ok(match expr {
        // Every type is a base type.
        Expr::BinaryOp { left, op: BinaryOperator::Eq, right } if column_name(left) == Some("typtype") => {
            matches!(&**right, Expr::Value(kind) if matches!(&kind.value, Value::SingleQuotedString(kind) if kind != "b")).then(never)
        }
        Expr::Case { operand: None, conditions, else_result, .. } => {
            conditions.retain(|case| !is_never(&case.condition));
            conditions.is_empty().then(|| else_result.take().map_or(Expr::value(Value::Null), |result| *result))
        }
        Expr::Subquery(query) if has_no_rows(&query.body) => Some(Expr::value(Value::Null)),
        Expr::Exists { subquery, negated } | Expr::InSubquery { subquery, negated, .. } if has_no_rows(&subquery.body) => {
            Some(Expr::value(Value::Boolean(*negated)))
        }
        Expr::Function(call) if is_array && matches!(&call.args, FunctionArguments::Subquery(query) if has_no_rows(&query.body)) => {
            Some(expression("CAST([] AS TEXT[])")?)
        }
        _ => None,
    })
}

pub(super) fn replace<T>(node: &mut T, new: Result<Option<T>>) -> ControlFlow<PgError> {
    match new {
        Ok(Some(new)) => *node = new,
        Ok(None) => {}
        Err(error) => return ControlFlow::Break(error),
    }
    ControlFlow::Continue(())
}

impl VisitorMut for Pruner {
    type Break = PgError;

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<PgError> {
        if has_no_rows(&query.body) {
            query.order_by = None;
        }
        ControlFlow::Continue(())
    }

    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<PgError> {
        let new = without_input(select).map(|new| new.map(|new| *new));
        replace(select, new)
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<PgError> {
        let new = folded(expr);
        replace(expr, new)
    }
}
