//! Subqueries in expressions, and the aggregates in them that belong to a query further out.
//!
//! In `SELECT (SELECT max(a.x) FROM b) FROM a`, `max` is an aggregate of the outer query, as it mentions only
//! that query's columns. It stays in the subquery's expression until the outer query takes it out.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Spans};
use datafusion::error::Result;
use datafusion::logical_expr::expr::{Exists, InSubquery, SetComparison, SetQuantifier};
use datafusion::logical_expr::{Expr, LogicalPlan, Operator, Subquery};
use datafusion::sql::sqlparser::ast::{self, BinaryOperator, Query, Value};
use datafusion::sql::sqlparser::tokenizer::Span;
use icesql_rules::type_resolution;
use itertools::Itertools;

use super::columns::Bound;
use super::exprs::{Visitor, as_final};
use super::{contains, refuse, rows};
use crate::error::error_at;
pub(super) use icesql_rules::decorrelate::subquery_of;

impl Visitor<'_, '_> {
    /// If `expr` is a subquery or a comparison with one, replaces it by a slot.
    pub(super) fn subquery(&mut self, expr: &mut ast::Expr) -> Result<()> {
        let boolean = || Arc::new(Field::new("", DataType::Boolean, true));
        let (label, value, field) = match expr {
            ast::Expr::Subquery(query) => {
                let (subquery, field) = self.column(query)?;
                // The name of an internal column may end in a number, which is none of the user's business.
                let name = field.name().rsplit_once('#').map_or(field.name().as_str(), |it| it.0);
                let mut typed = Arc::clone(&field);
                let value = Expr::ScalarSubquery(subquery);
                if self.needs_final_types {
                    typed = self.scope.final_field(&value, &self.binder.planner.time_zone())?;
                }
                (name.to_owned(), as_final(value, &typed, &self.scope.schema), typed)
            }
            ast::Expr::Exists { subquery, negated } => {
                let test = Expr::Exists(Exists::new(self.rows(subquery)?, *negated));
                (if *negated { "NOT EXISTS" } else { "EXISTS" }.to_owned(), test, boolean())
            }
            ast::Expr::InSubquery { expr, subquery, negated }
                if let Some(row) = rows::fields(expr).filter(|row| row.len() > 1) =>
            {
                let test = self.row_in(row.into_iter().cloned().collect(), subquery)?;
                (
                    "IN".to_owned(),
                    if *negated { Expr::Not(Box::new(test)) } else { test },
                    boolean(),
                )
            }
            ast::Expr::InSubquery { expr, subquery, negated } => {
                let (value, subquery) = self.compared(expr, subquery)?;
                let test = Expr::InSubquery(InSubquery::new(value, subquery, *negated));
                (if *negated { "NOT IN" } else { "IN" }.to_owned(), test, boolean())
            }
            ast::Expr::AnyOp { left, compare_op, right, is_some: _ } => {
                let Some(query) = as_query(right) else { return Ok(()) };
                let test = self.quantified(left, compare_op, SetQuantifier::Any, query)?;
                ("ANY".to_owned(), test, boolean())
            }
            ast::Expr::AllOp { left, compare_op, right } => {
                let Some(query) = as_query(right) else { return Ok(()) };
                let test = self.quantified(left, compare_op, SetQuantifier::All, query)?;
                ("ALL".to_owned(), test, boolean())
            }
            _ => return Ok(()),
        };
        *expr = ast::Expr::Identifier(self.slot(label, value, &field));
        Ok(())
    }

    pub(super) fn bind_subquery(&mut self, query: &Query) -> Result<Bound> {
        refuse(self.is_in_lambda(), "a subquery in a lambda")?;
        self.binder.outer.push(self.scope.clone());
        let bound = self.binder.query(query.clone());
        self.binder.outer.pop();
        bound
    }

    fn rows(&mut self, query: &Query) -> Result<Subquery> {
        if let Some(known) =
            self.scope.subqueries.borrow().get(query).filter(|_| !self.is_in_lambda())
        {
            return Ok(known.clone());
        }
        let subquery = as_subquery(self.bind_subquery(query)?.plan)?;
        if !has(&subquery.subquery, Expr::is_volatile_node)? {
            self.scope.subqueries.borrow_mut().insert(query.clone(), subquery.clone());
        }
        Ok(subquery)
    }

    fn column(&mut self, query: &Query) -> Result<(Subquery, FieldRef)> {
        let subquery = self.rows(query)?;
        match subquery.subquery.schema().fields().as_ref() {
            [field] => Ok((subquery.clone(), Arc::clone(field))),
            all => {
                let message =
                    format!("this subquery must have one column, but it has {}", all.len());
                Err(error_at(ast::Spanned::span(query), message))
            }
        }
    }

    fn compared(&mut self, value: &mut ast::Expr, query: &Query) -> Result<(Box<Expr>, Subquery)> {
        let (subquery, field) = self.column(query)?;
        self.binder.planner.parameters().expect(value, Some(field.data_type().clone()));
        let value = self.operand(std::mem::replace(value, ast::Expr::value(Value::Null)))?;
        Ok((Box::new(value), subquery))
    }

    fn quantified(
        &mut self,
        value: &mut ast::Expr,
        comparison: &BinaryOperator,
        quantifier: SetQuantifier,
        query: &Query,
    ) -> Result<Expr> {
        let operator = match comparison {
            BinaryOperator::Eq => Operator::Eq,
            BinaryOperator::NotEq => Operator::NotEq,
            BinaryOperator::Lt => Operator::Lt,
            BinaryOperator::LtEq => Operator::LtEq,
            BinaryOperator::Gt => Operator::Gt,
            BinaryOperator::GtEq => Operator::GtEq,
            other => {
                let message = format!("ANY and ALL need a comparison, and {other} is not one");
                return Err(error_at(Span::empty(), message));
            }
        };
        let (value, subquery) = self.compared(value, query)?;
        Ok(Expr::SetComparison(SetComparison::new(value, subquery, operator, quantifier)))
    }
}

fn as_query(expr: &ast::Expr) -> Option<&Query> {
    match expr {
        ast::Expr::Nested(inner) => as_query(inner),
        ast::Expr::Subquery(query) => Some(query),
        _ => None,
    }
}

/// Its list of outer columns includes those that only a subquery within it mentions.
pub(super) fn as_subquery(plan: LogicalPlan) -> Result<Subquery> {
    let mut references = Vec::new();
    visit(&plan, |part| {
        if matches!(part, Expr::OuterReferenceColumn(..)) {
            references.push(part.clone());
        }
        TreeNodeRecursion::Continue
    })?;
    let outer_ref_columns = references.into_iter().unique().collect();
    Ok(Subquery { subquery: Arc::new(plan), outer_ref_columns, spans: Spans::new() })
}

/// Visits each part of each expression in a plan and its subqueries.
pub(super) fn visit(
    plan: &LogicalPlan,
    mut visit: impl FnMut(&Expr) -> TreeNodeRecursion,
) -> Result<TreeNodeRecursion> {
    plan.apply_with_subqueries(|node| {
        node.apply_expressions(|expr| expr.apply(|part| Ok(visit(part))))
    })
}

/// Whether any part that [`visit`] reaches passes `test`.
pub(super) fn has(plan: &LogicalPlan, test: impl Fn(&Expr) -> bool) -> Result<bool> {
    let search = visit(plan, |part| match test(part) {
        true => TreeNodeRecursion::Stop,
        false => TreeNodeRecursion::Continue,
    });
    Ok(search? == TreeNodeRecursion::Stop)
}

/// Whether this is a column of `schema`, as a subquery mentions it.
pub(super) fn refers_to(expr: &Expr, schema: &DFSchema) -> bool {
    matches!(expr, Expr::OuterReferenceColumn(_, column) if schema.has_column(column))
}

/// Whether this is a call of an aggregate that belongs to some query further out.
pub(super) fn is_outer_aggregate(expr: &Expr) -> bool {
    let is_local = |part: &Expr| matches!(part, Expr::Column(_)) || subquery_of(part).is_some();
    matches!(expr, Expr::AggregateFunction(_)) && expr.contains_outer() && !contains(expr, is_local)
}

/// Whether this part of a subquery is an aggregate of the query over `schema`.
pub(super) fn is_aggregate_over(expr: &Expr, schema: &DFSchema) -> bool {
    is_outer_aggregate(expr) && contains(expr, |part| refers_to(part, schema))
}

/// Whether a subquery in `expr` has an aggregate of the query over `schema`.
pub(super) fn has_outer_aggregate(expr: &Expr, schema: &DFSchema) -> Result<bool> {
    expr.exists(|part| match subquery_of(part) {
        Some(inner) if !inner.outer_ref_columns.is_empty() => {
            has(&inner.subquery, |part| is_aggregate_over(part, schema))
        }
        _ => Ok(false),
    })
}

/// If `expr` is a subquery, takes the aggregates over `schema` out of it. `column_for` gives the column
/// that will hold a call.
pub(super) fn lift_aggregates(
    expr: &mut Expr,
    schema: &DFSchema,
    mut column_for: impl FnMut(Expr) -> Result<Expr>,
) -> Result<()> {
    use datafusion::logical_expr::ExprSchemable;
    let Some(inner) =
        type_resolution::subquery_of(expr).filter(|it| !it.outer_ref_columns.is_empty())
    else {
        return Ok(());
    };
    let as_own = |part: Expr| {
        Ok(match part {
            Expr::OuterReferenceColumn(_, column) if schema.has_column(&column) => {
                Transformed::yes(Expr::Column(column))
            }
            other => Transformed::no(other),
        })
    };
    let mut lift = |part: Expr| {
        if !is_aggregate_over(&part, schema) {
            return Ok(Transformed::no(part));
        }
        let call = part.transform_up(as_own).data()?;
        let field = Arc::new(Field::new("", call.get_type(schema)?, true));
        let column = column_for(call)?.try_as_col().cloned();
        let reference = column.map(|column| Expr::OuterReferenceColumn(field, column));
        Ok(Transformed::yes(reference.unwrap_or_default()))
    };
    let plan = inner.subquery.as_ref().clone().transform_up_with_subqueries(|node| {
        node.map_expressions(|expr| expr.transform_down(&mut lift))
    })?;
    if plan.transformed {
        *inner = as_subquery(plan.data)?;
    }
    Ok(())
}
