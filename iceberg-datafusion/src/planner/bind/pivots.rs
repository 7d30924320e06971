//! PIVOT, which is aggregates with a FILTER for each value, and UNPIVOT, which unnests lists of columns.

use std::collections::HashSet;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Column, plan_err};
use datafusion::error::Result;
use datafusion::functions::core::expr_fn::coalesce;
use datafusion::functions_aggregate::expr_fn::count;
use datafusion::functions_nested::expr_fn::make_array;
use datafusion::logical_expr::expr::Unnest;
use datafusion::logical_expr::{Expr, Operator, binary_expr, lit, when};
use datafusion::sql::sqlparser::ast::{
    self, ExprWithAlias, Ident, PivotValueSource, Spanned, Value,
};
use icesql_functions::Dialect;
use icesql_workarounds::tree::balanced;
use itertools::Itertools;

use super::Binder;
use super::columns::Bound;
use super::exprs::path;
use super::grouping::{self, GroupingSets};
use super::outputs::Output;
use super::scope::Scope;
use super::select::{self, Clauses};
use crate::error::error_at;

/// The items of `(a, b)`, or else the one expression.
fn items(expr: ast::Expr) -> Vec<ast::Expr> {
    match expr {
        ast::Expr::Tuple(items) => items,
        ast::Expr::Nested(inner) => items(*inner),
        single => vec![single],
    }
}

/// The shown columns of `input` that none of `used` mentions.
fn others<'e>(input: &Bound, used: impl IntoIterator<Item = &'e Expr>) -> Vec<Output> {
    let used: HashSet<&Column> = used.into_iter().flat_map(Expr::column_refs).collect();
    input
        .columns
        .iter()
        .filter(|it| it.is_shown() && !used.contains(&it.column))
        .map(Output::from)
        .collect()
}

/// The aggregates in `expr`, over only the rows that meet `condition`.
fn filtered(expr: Expr, condition: &Expr) -> Result<Expr> {
    let filtered = expr.transform_up(|mut part| {
        let Expr::AggregateFunction(call) = &mut part else { return Ok(Transformed::no(part)) };
        let own = call.params.filter.take();
        call.params.filter =
            Some(Box::new(own.map_or(condition.clone(), |own| condition.clone().and(*own))));
        Ok(Transformed::yes(part))
    });
    filtered.data()
}

fn label(value: &ast::Expr) -> String {
    match value {
        ast::Expr::Value(literal) if let Value::SingleQuotedString(text) = &literal.value => {
            text.clone()
        }
        ast::Expr::TypedString(typed) => label(&ast::Expr::Value(typed.value.clone())),
        other => path(other)
            .and_then(<[Ident]>::last)
            .map_or_else(|| other.to_string(), |name| name.value.clone()),
    }
}

impl Binder<'_> {
    pub(super) fn pivot(
        &mut self,
        input: Bound,
        aggregates: Vec<ExprWithAlias>,
        keys: Vec<ast::Expr>,
        values: PivotValueSource,
        default: Option<ast::Expr>,
    ) -> Result<Bound> {
        let PivotValueSource::List(values) = values else {
            return plan_err!("PIVOT needs its values listed after IN");
        };
        let (scope, is_spark) = (Scope::of(&input), self.planner.dialect() == Dialect::Spark);
        let keys: Vec<_> =
            keys.into_iter().map(|key| self.row_expr(key, "PIVOT", &scope)).try_collect()?;
        let default =
            default.map(|default| self.row_expr(default, "PIVOT", &Scope::empty())).transpose()?;
        let is_alone = aggregates.len() == 1;
        let mut calls = Vec::new();
        for ExprWithAlias { expr, alias } in aggregates {
            let (span, written) = (expr.span(), expr.to_string());
            let call = self.expr(expr, &scope)?;
            if !grouping::has_aggregate(&call, &scope.schema) {
                return Err(error_at(span, "PIVOT needs an aggregate here"));
            }
            let suffix = alias.map(|alias| alias.value).or((!is_alone).then_some(written));
            calls.push((call, suffix.filter(|_| !(is_spark && is_alone))));
        }
        let mut outputs = others(&input, keys.iter().chain(calls.iter().map(|(call, _)| call)));
        let groups = GroupingSets::of(outputs.iter().map(|output| output.expr.clone()).collect());
        for ExprWithAlias { expr, alias } in values {
            let (span, parts) = (expr.span(), items(expr));
            if parts.len() != keys.len() {
                return Err(error_at(
                    span,
                    format!("each value of this PIVOT needs {} parts", keys.len()),
                ));
            }
            let name = alias.map_or_else(|| parts.iter().map(label).join("_"), |alias| alias.value);
            let parts: Vec<_> = parts
                .into_iter()
                .map(|part| self.row_expr(part, "PIVOT", &Scope::empty()))
                .try_collect()?;
            let tests = keys
                .iter()
                .zip(parts)
                .map(|(key, part)| binary_expr(key.clone(), Operator::IsNotDistinctFrom, part));
            let condition = balanced(tests, Operator::And).unwrap_or(lit(true));
            for (call, suffix) in &calls {
                self.count_copied(call)?;
                let mut expr = filtered(call.clone(), &condition)?;
                // In Spark even a count is NULL where no row has the value.
                if is_spark
                    && super::contains(
                        call,
                        |part| matches!(part, Expr::AggregateFunction(it) if it.func.name() == "count"),
                    )
                {
                    expr = when(filtered(count(lit(1_i64)), &condition)?.gt(lit(0_i64)), expr)
                        .end()?;
                }
                let expr = default
                    .iter()
                    .fold(expr, |expr, default| coalesce(vec![expr, default.clone()]));
                let name =
                    suffix.as_ref().map_or(name.clone(), |suffix| format!("{name}_{suffix}"));
                outputs.push(Output { table: None, name, expr });
            }
        }
        self.plan_clauses(input.plan, Clauses::new(outputs, Some(groups)), &scope)
    }

    pub(super) fn unpivot(
        &mut self,
        input: Bound,
        values: ast::Expr,
        name: Ident,
        sources: Vec<ExprWithAlias>,
        keeps_nulls: bool,
    ) -> Result<Bound> {
        let (scope, values) = (Scope::of(&input), items(values));
        let (mut labels, mut lists) = (Vec::new(), vec![Vec::new(); values.len()]);
        for ExprWithAlias { expr, alias } in sources {
            let (span, columns) = (expr.span(), items(expr));
            if columns.len() != values.len() {
                return Err(error_at(
                    span,
                    format!("each item of this UNPIVOT needs {} columns", values.len()),
                ));
            }
            let columns: Vec<_> =
                columns.into_iter().map(|column| self.named_expr(column, &scope)).try_collect()?;
            labels.push(lit(alias
                .map_or_else(|| columns.iter().map(|it| &it.name).join("_"), |alias| alias.value)));
            for (list, column) in lists.iter_mut().zip(columns) {
                grouping::refuse_aggregates(&column.expr, "UNPIVOT", &scope.schema)?;
                list.push(column.expr);
            }
        }
        let mut outputs = others(&input, lists.iter().flatten());
        let unnested = |name: String, list| Output {
            table: None,
            name,
            expr: Expr::Unnest(Unnest::new(make_array(list))),
        };
        outputs.push(unnested(name.value, labels));
        outputs
            .extend(values.iter().map(label).zip(lists).map(|(name, list)| unnested(name, list)));
        let rows = self.plan_clauses(input.plan, Clauses::new(outputs, None), &scope)?;
        let tests =
            rows.columns.iter().rev().take(values.len()).map(|column| column.expr().is_not_null());
        match balanced(tests, Operator::Or).filter(|_| !keeps_nulls) {
            Some(condition) => Ok(Bound {
                plan: select::filter(rows.plan, condition, "UNPIVOT")?,
                columns: rows.columns,
            }),
            None => Ok(rows),
        }
    }
}
