//! Pipe operators, as in `FROM t |> WHERE x > 1 |> SELECT x`.

use datafusion::common::{TableReference, plan_err};
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{
    ExprWithAliasAndOrderBy, PipeOperator, Query, SelectItem, SetOperator, SetQuantifier,
};
use itertools::Itertools;

use super::columns::Bound;
use super::grouping::{self, GroupingSets};
use super::scope::Scope;
use super::select::Clauses;
use super::{Binder, refuse};

impl Binder<'_> {
    pub(super) fn pipes(&mut self, rows: Bound, operators: Vec<PipeOperator>) -> Result<Bound> {
        if operators.is_empty() {
            return Ok(rows);
        }
        let rows = operators.into_iter().try_fold(rows, |rows, next| self.pipe(rows, next))?;
        self.select_all(rows, Vec::new())
    }

    fn pipe(&mut self, rows: Bound, operator: PipeOperator) -> Result<Bound> {
        match operator {
            PipeOperator::Where { expr } => self.filter(rows, expr),
            PipeOperator::OrderBy { exprs } => self.sort(rows, exprs),
            PipeOperator::Limit { expr, offset } => {
                let limit = self.row_count(Some(expr))?;
                self.limit(rows, offset, limit)
            }
            PipeOperator::Select { exprs } => self.select_items(rows, exprs),
            PipeOperator::Extend { exprs } => self.select_all(rows, exprs),
            PipeOperator::As { alias } => Ok(self
                .select_all(rows, Vec::new())?
                .qualified(Some(&TableReference::bare(alias.value)))),
            PipeOperator::Join(join) => self.join(rows, join, &[]),
            PipeOperator::Aggregate { full_table_exprs, group_by_expr } => {
                self.pipe_aggregate(rows, full_table_exprs, group_by_expr)
            }
            PipeOperator::Union { set_quantifier, queries } => {
                self.pipe_set_operation(rows, SetOperator::Union, set_quantifier, queries)
            }
            PipeOperator::Intersect { set_quantifier, queries } => {
                self.pipe_set_operation(rows, SetOperator::Intersect, set_quantifier, queries)
            }
            PipeOperator::Except { set_quantifier, queries } => {
                self.pipe_set_operation(rows, SetOperator::Except, set_quantifier, queries)
            }
            other => {
                let text = other.to_string();
                plan_err!(
                    "the pipe operator {} is not supported",
                    text.split(' ').next().unwrap_or(&text)
                )
            }
        }
    }

    /// `SELECT *`, followed by more items.
    fn select_all(&mut self, rows: Bound, more: Vec<SelectItem>) -> Result<Bound> {
        self.select_items(rows, [vec![SelectItem::Wildcard(Default::default())], more].concat())
    }

    fn select_items(&mut self, rows: Bound, items: Vec<SelectItem>) -> Result<Bound> {
        let scope = Scope::of(&rows);
        let outputs = self.outputs(items, &scope)?;
        self.plan_clauses(rows.plan, Clauses::new(outputs, None), &scope)
    }

    fn pipe_aggregate(
        &mut self,
        rows: Bound,
        calls: Vec<ExprWithAliasAndOrderBy>,
        keys: Vec<ExprWithAliasAndOrderBy>,
    ) -> Result<Bound> {
        let item = |ExprWithAliasAndOrderBy { expr: item, order_by }| {
            let is_ordered = order_by.asc.is_some() || order_by.nulls_first.is_some();
            refuse(is_ordered, "an order in AGGREGATE")?;
            Ok::<_, datafusion::error::DataFusionError>(match item.alias {
                Some(alias) => SelectItem::ExprWithAlias { expr: item.expr, alias },
                None => SelectItem::UnnamedExpr(item.expr),
            })
        };
        let scope = Scope::of(&rows);
        let mut outputs = self.outputs(keys.into_iter().map(item).try_collect()?, &scope)?;
        let keys = outputs.iter().map(|output| output.expr.clone()).collect_vec();
        keys.iter()
            .try_for_each(|key| grouping::refuse_aggregates(key, "GROUP BY", &scope.schema))?;
        outputs.extend(self.outputs(calls.into_iter().map(item).try_collect()?, &scope)?);
        self.plan_clauses(rows.plan, Clauses::new(outputs, Some(GroupingSets::of(keys))), &scope)
    }

    fn pipe_set_operation(
        &mut self,
        rows: Bound,
        operator: SetOperator,
        quantifier: SetQuantifier,
        queries: Vec<Query>,
    ) -> Result<Bound> {
        let first = self.select_all(rows, Vec::new())?;
        queries.into_iter().try_fold(first, |left, query| {
            let right = self.query(query)?;
            self.set_operation(left, operator, quantifier, right)
        })
    }
}
