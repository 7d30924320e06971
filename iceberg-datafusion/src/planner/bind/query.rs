//! A whole query: WITH, its body, ORDER BY and LIMIT.

use datafusion::arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, cast, lit};
use datafusion::sql::sqlparser::ast::helpers::attached_token::AttachedToken;
use datafusion::sql::sqlparser::ast::{
    self, Fetch, LimitClause, OrderBy, OrderByExpr, OrderByKind, Query, SetExpr,
};
use datafusion::sql::sqlparser::tokenizer::Span;
use icesql_functions::Dialect;
use itertools::Itertools;

use super::columns::Bound;
use super::scope::Scope;
use super::{Binder, refuse};
use crate::error::error_at;
use crate::planner::values;

impl Binder<'_> {
    pub(super) fn query(&mut self, query: Query) -> Result<Bound> {
        self.query_of_cte(query, None)
    }

    /// With `recursive`, the query is that WITH query's, and may read it.
    pub(super) fn query_of_cte(&mut self, query: Query, recursive: Option<usize>) -> Result<Bound> {
        let Query {
            with,
            body,
            order_by,
            limit_clause,
            fetch,
            locks,
            for_clause,
            settings,
            format_clause,
            pipe_operators,
        } = query;
        refuse(!locks.is_empty() || for_clause.is_some(), "FOR after a query")?;
        refuse(settings.is_some(), "SETTINGS")?;
        refuse(format_clause.is_some(), "FORMAT after a query")?;
        let order_by = match order_by {
            None => Vec::new(),
            Some(OrderBy { kind: OrderByKind::Expressions(keys), interpolate: None }) => keys,
            Some(OrderBy { kind: OrderByKind::All(options), interpolate: None }) => {
                vec![OrderByExpr {
                    expr: ast::Expr::Wildcard(AttachedToken::empty()),
                    options,
                    with_fill: None,
                }]
            }
            Some(_) => {
                return Err(error_at(Span::empty(), "this form of ORDER BY is not supported"));
            }
        };

        let outer_ctes = self.ctes.len();
        with.into_iter().try_for_each(|with| self.with(with))?;
        let rows = match *body {
            SetExpr::Select(select) => self.select(*select, order_by)?,
            body => {
                let rows = self.set_expr(body, recursive)?;
                self.sort(rows, order_by)?
            }
        };
        let rows = self.limit_clause(rows, limit_clause, fetch)?;
        let rows = self.pipes(rows, pipe_operators)?;
        self.ctes.truncate(outer_ctes);
        Ok(rows)
    }

    pub(super) fn set_expr(&mut self, body: SetExpr, recursive: Option<usize>) -> Result<Bound> {
        stacker::maybe_grow(256 << 10, 4 << 20, || match body {
            SetExpr::Select(select) => self.select(*select, Vec::new()),
            SetExpr::Query(query) => self.query_of_cte(*query, recursive),
            SetExpr::SetOperation { left, op, set_quantifier, right } => {
                let left = self.set_expr(*left, None)?;
                match recursive {
                    Some(cte) => self.recursive_term(cte, left, op, set_quantifier, *right),
                    None => {
                        let right = self.set_expr(*right, None)?;
                        self.set_operation(left, op, set_quantifier, right)
                    }
                }
            }
            SetExpr::Values(list) => self.values(list),
            SetExpr::Table(_) => Err(error_at(
                Span::empty(),
                "TABLE is not supported as a query; write SELECT * FROM",
            )),
            SetExpr::Insert(_) | SetExpr::Update(_) | SetExpr::Delete(_) | SetExpr::Merge(_) => {
                Err(error_at(
                    Span::empty(),
                    "a query cannot change a table; put its WITH clause inside, as in INSERT INTO t WITH ... SELECT ...",
                ))
            }
        })
    }

    fn values(&mut self, list: ast::Values) -> Result<Bound> {
        self.count_reads(1)?;
        let scope = Scope::empty();
        let mut rows = Vec::with_capacity(list.rows.len());
        for row in list.rows {
            let cells = row.content.into_iter().map(|cell| self.row_expr(cell, "VALUES", &scope));
            rows.push(cells.try_collect()?);
        }
        let plan = values::plan(rows, &self.planner.time_zone())?;
        let mut rows = Bound::of(plan).qualified(None);
        if self.planner.dialect() == Dialect::Spark {
            rows.columns
                .iter_mut()
                .zip(1..)
                .for_each(|(column, number)| column.name = format!("col{number}"));
        }
        self.with_unique_names(rows)
    }

    fn limit_clause(
        &mut self,
        rows: Bound,
        clause: Option<LimitClause>,
        fetch: Option<Fetch>,
    ) -> Result<Bound> {
        let (offset, mut limit) = match clause {
            None => (None, None),
            Some(LimitClause::OffsetCommaLimit { offset, limit }) => (Some(offset), Some(limit)),
            Some(LimitClause::LimitOffset { limit, offset, limit_by }) => {
                refuse(!limit_by.is_empty(), "LIMIT BY")?;
                (offset.map(|offset| offset.value), limit)
            }
        };
        let mut default = None;
        if let Some(Fetch { with_ties, percent, quantity }) = fetch {
            refuse(with_ties || percent, "FETCH with PERCENT or TIES")?;
            refuse(limit.is_some(), "FETCH beside LIMIT")?;
            (limit, default) = (quantity, Some(lit(1_i64)));
        }
        let limit = self.row_count(limit)?.or(default);
        self.limit(rows, offset, limit)
    }

    pub(super) fn row_count(&mut self, count: Option<ast::Expr>) -> Result<Option<Expr>> {
        if let Some(count) = &count {
            self.planner.parameters().expect(count, Some(DataType::Int64));
        }
        let count = count
            .map(|count| self.row_expr(count, "LIMIT or OFFSET", &Scope::empty()))
            .transpose()?;
        // The value of a variable may be text.
        let is_text = |count: &Expr| count.as_literal().is_some_and(|it| it.try_as_str().is_some());
        Ok(count.map(|count| if is_text(&count) { cast(count, DataType::Int64) } else { count }))
    }

    pub(super) fn limit(
        &mut self,
        rows: Bound,
        offset: Option<ast::Expr>,
        limit: Option<Expr>,
    ) -> Result<Bound> {
        let offset = self.row_count(offset)?;
        if offset.is_none() && limit.is_none() {
            return Ok(rows);
        }
        let plan = LogicalPlanBuilder::from(rows.plan).limit_by_expr(offset, limit)?.build()?;
        Ok(Bound { plan, columns: rows.columns })
    }
}
