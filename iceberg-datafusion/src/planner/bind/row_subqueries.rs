//! `(a, b) IN (SELECT x, y ..)`, as tests of existence that can each run as a hash join.
//!
//! It is true if a row equals `(a, b)`. Otherwise it is unknown if one differs in no column that both know, which takes
//! a NULL in that row or in `(a, b)`. So it is `equal OR (NULL AND (possible among rows with a NULL OR
//! possible for a NULL in (a, b)))`.

use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::expr::Exists;
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator, lit, when};
use datafusion::sql::sqlparser::ast::{self, Ident, Query, Spanned};
use icesql_workarounds::tree::balanced;
use itertools::Itertools;

use super::exprs::Visitor;
use super::{ctes, select, subqueries};
use crate::error::error_at;

impl Visitor<'_, '_> {
    pub(super) fn row_in(&mut self, row: Vec<ast::Expr>, query: &Query) -> Result<Expr> {
        let mut values = Vec::new();
        for value in row {
            let name = Ident::with_span(value.span(), value.to_string());
            let value = self.operand(value)?;
            let refusal = |_| {
                error_at(
                    name.span,
                    format!("{name} cannot be part of a row that is compared with a subquery"),
                )
            };
            values.push(self.scope.seen_from_subquery(value, &name).map_err(refusal)?);
        }
        let rows = ctes::computed_once(self.bind_subquery(query)?, &mut self.binder.names)?;
        if rows.columns.len() != values.len() {
            let message = format!(
                "the row has {} columns, but this subquery has {}",
                values.len(),
                rows.columns.len()
            );
            return Err(error_at(query.span(), message));
        }
        let all = |tests: Vec<Expr>| balanced(tests, Operator::And).unwrap_or(lit(true));
        let has_null = |values: &[Expr]| {
            balanced(values.iter().cloned().map(Expr::is_null), Operator::Or).unwrap_or(lit(false))
        };
        let equalities = |columns: &[Expr]| {
            values.iter().zip(columns).map(|(value, it)| it.clone().eq(value.clone())).collect_vec()
        };
        let is_possible = |columns: &[Expr]| {
            all(equalities(columns).into_iter().map(Expr::is_not_false).collect())
        };
        let mut copy = || -> Result<(LogicalPlan, Vec<Expr>)> {
            let copy = self.binder.with_unique_names(rows.clone())?;
            Ok((copy.plan, copy.columns.iter().map(|column| column.expr()).collect()))
        };
        let exists = |plan, condition| -> Result<Expr> {
            Ok(Expr::Exists(Exists::new(
                subqueries::as_subquery(select::filter(plan, condition, "IN")?)?,
                false,
            )))
        };
        let (plan, columns) = copy()?;
        let equal = exists(plan, all(equalities(&columns)))?;
        let (plan, columns) = copy()?;
        let among_nulls = exists(plan, has_null(&columns).and(is_possible(&columns)))?;
        // A NULL key keeps each outer row that has no NULL out of this join.
        let ((plan, columns), mut key) = (copy()?, lit(true));
        let plan = self.binder.compute(plan, [&mut key])?;
        let for_nulls = exists(
            plan,
            key.eq(when(has_null(&values), lit(true)).end()?).and(is_possible(&columns)),
        )?;
        Ok(equal.or(lit(ScalarValue::Boolean(None)).and(among_nulls.or(for_nulls))))
    }
}

/// The same condition for WHERE, where unknown is as good as false.
pub(super) fn without_unknown(condition: Expr) -> Expr {
    let Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::And | Operator::Or), right }) =
        condition
    else {
        return condition;
    };
    let is_never_true = matches!(right.as_ref(), Expr::BinaryExpr(BinaryExpr { left, op: Operator::And, .. })
        if left.as_literal() == Some(&ScalarValue::Boolean(None)));
    match op {
        Operator::Or if is_never_true && matches!(*left, Expr::Exists(_)) => *left,
        _ => Expr::BinaryExpr(BinaryExpr::new(
            Box::new(without_unknown(*left)),
            op,
            Box::new(without_unknown(*right)),
        )),
    }
}
