//! The items of a FROM clause.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::{DFSchema, TableReference, plan_err};
use datafusion::datasource::provider_as_source;
use datafusion::error::Result;
use datafusion::logical_expr::expr::Unnest;
use datafusion::logical_expr::planner::ContextProvider;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::{self, Ident, TableAlias, TableFactor, TableFunctionArgs};
use icesql_rules::type_resolution;
use icesql_workarounds::ignored_clauses;
use itertools::Itertools;

use super::columns::{Bound, Visibility};
use super::outputs::Output;
use super::scope::Scope;
use super::select::Clauses;
use super::{Binder, grouping, refuse, subqueries, unnest};
use crate::error::{error_at, locate};
use crate::names;
use crate::planner::relations::{self, Source};
use crate::planner::table_functions;

/// Table functions that are also functions which give a list.
const SERIES: [&str; 2] = ["generate_series", "range"];

impl Binder<'_> {
    /// Binds one item. `beside` are the items to its left.
    pub(super) fn factor(&mut self, factor: TableFactor, beside: &[&Bound]) -> Result<Bound> {
        let factor = match self.extension(factor, beside)? {
            Ok(planned) => return Ok(planned),
            Err(factor) => factor,
        };
        ignored_clauses::check(&factor)?;
        let (rows, alias) = match factor {
            TableFactor::Table { name, alias, args, .. } => {
                let parts = names::parts(&name);
                let rows = match (relations::placeholder_index(&name), args, parts.as_slice()) {
                    (Some(index), ..) => self.relation(index)?,
                    (None, None, [name]) => self.cte(name)?,
                    (None, None, _) => return plan_err!("table {name} does not exist"),
                    (None, Some(args), _) => {
                        self.lateral(beside, |it| it.function(&parts, args))?
                    }
                };
                (rows, alias)
            }
            TableFactor::Function { name, args, alias, .. } => {
                let args = TableFunctionArgs { args, settings: None };
                (self.lateral(beside, |it| it.function(&names::parts(&name), args))?, alias)
            }
            TableFactor::Derived { lateral, subquery, alias, sample: _ } => {
                let beside = if lateral { beside } else { &[] };
                (self.lateral(beside, |it| it.query(*subquery))?.qualified(None), alias)
            }
            TableFactor::NestedJoin { table_with_joins, alias } => {
                let mut rows = self.joins(*table_with_joins, beside)?;
                // An alias hides the tables of a join, as a subquery does.
                rows.columns.retain(|column| alias.is_none() || column.is_shown());
                (rows, alias)
            }
            TableFactor::UNNEST { array_exprs, alias, .. } => {
                (self.lateral(beside, |it| it.unnest_item(array_exprs))?, alias)
            }
            _ => return plan_err!("this kind of table is not supported in a FROM clause"),
        };
        match alias {
            Some(alias) => aliased(rows, &alias),
            None => Ok(rows),
        }
    }

    /// The table, view or file that a placeholder stands for.
    fn relation(&mut self, index: usize) -> Result<Bound> {
        let relation = &self.relations[index];
        let rows = match &relation.source {
            Source::Plan(plan) => Bound::of(type_resolution::unlabelled(plan.as_ref().clone())?),
            Source::Table { provider, name, metadata_columns } => {
                let stored = provider.schema().fields().len();
                let provider = provider.as_ref().clone().with_metadata_columns(metadata_columns);
                let source = provider_as_source(Arc::new(provider));
                let mut rows =
                    Bound::of(LogicalPlanBuilder::scan(name.clone(), source, None)?.build()?);
                rows.columns[stored..].iter_mut().for_each(|it| it.visibility = Visibility::Hidden);
                rows
            }
        };
        let rows = rows.qualified(Some(&relation.qualifier));
        self.count_reads(relation.source.reads())?;
        self.with_unique_names(rows)
    }

    /// Binds an item that may use the items to its left. If it does, it is marked as a subquery.
    fn lateral(
        &mut self,
        beside: &[&Bound],
        bind: impl FnOnce(&mut Self) -> Result<Bound>,
    ) -> Result<Bound> {
        if beside.is_empty() {
            return bind(self);
        }
        let scope = Scope::of_all(beside)?;
        let schema = Arc::clone(&scope.schema);
        self.outer.push(scope);
        let rows = bind(self);
        self.outer.pop();
        let rows = rows?;
        let subquery = subqueries::as_subquery(rows.plan.clone())?;
        if !subquery.outer_ref_columns.iter().any(|it| subqueries::refers_to(it, &schema)) {
            return Ok(rows);
        }
        grouping::refuse_aggregates(&Expr::ScalarSubquery(subquery.clone()), "FROM", &schema)?;
        Ok(Bound { plan: LogicalPlan::Subquery(subquery), columns: rows.columns })
    }

    fn unnest_item(&mut self, lists: Vec<ast::Expr>) -> Result<Bound> {
        let (scope, mut outputs) = (Scope::empty(), Vec::new());
        for list in lists {
            let Output { name, expr, .. } = self.named_expr(list, &scope)?;
            grouping::refuse_aggregates(&expr, "FROM", &scope.schema)?;
            let data_type = expr.get_type(&scope.schema)?;
            if !data_type.is_nested() {
                return plan_err!("UNNEST needs a list or a struct, not {data_type}");
            }
            let (name, expr) = (format!("UNNEST({name})"), Expr::Unnest(Unnest::new(expr)));
            outputs
                .extend(unnest::struct_fields(Output { table: None, name, expr }, &scope.schema)?);
        }
        self.without_input(outputs)
    }

    fn without_input(&mut self, outputs: Vec<Output>) -> Result<Bound> {
        let one_row = LogicalPlanBuilder::empty(true).build()?;
        self.plan_clauses(one_row, Clauses::new(outputs, None), &Scope::empty())
    }

    /// One of the session's table functions.
    fn function(&mut self, name: &[Ident], arguments: TableFunctionArgs) -> Result<Bound> {
        let function = name.iter().map(|part| self.planner.normalize(part.clone())).join(".");
        let table = TableReference::bare(function.as_str());
        let mut written = Vec::new();
        for (option, value) in table_functions::plain_arguments(arguments)? {
            if let Some(option) = option {
                return Err(error_at(option.span, format!("{function} takes no named argument")));
            }
            written.push(value);
        }
        if function == "unnest" {
            return self.unnest_item(written);
        }
        let values = written.into_iter().map(|value| self.row_expr(value, "FROM", &Scope::empty()));
        let values: Vec<_> = values.try_collect()?;
        let is_series = SERIES.contains(&function.as_str());
        let varies = |part: &Expr| {
            matches!(part, Expr::OuterReferenceColumn(..))
                || subqueries::subquery_of(part).is_some()
        };
        if values.iter().any(|value| super::contains(value, varies)) {
            let Some(list) = self.planner.get_function_meta(&function).filter(|_| is_series) else {
                let message = format!("the arguments of {function} in FROM must be constants");
                return Err(error_at(names::span(name), message));
            };
            let expr = Expr::Unnest(Unnest::new(list.call(values)));
            let output = Output { table: Some(table), name: "value".to_owned(), expr };
            return self.without_input(vec![output]);
        }

        let zone = self.planner.time_zone();
        let resolved = values
            .into_iter()
            .map(|it| type_resolution::resolve_expr(&zone, it, &DFSchema::empty()));
        let mut values: Vec<_> = resolved.try_collect()?;
        if is_series {
            type_resolution::series_bounds(&zone, &mut values)?;
        }
        let source = self.planner.get_table_function_source(&function, values);
        let source = source.map_err(|error| locate(error, names::span(name)))?;
        // DataFusion takes two scans of one name for the same thing.
        let scan = LogicalPlanBuilder::scan(table_functions::unique_name(&function), source, None)?;
        self.count_reads(1)?;
        self.with_unique_names(Bound::of(scan.build()?).qualified(Some(&table)))
    }
}

/// The same rows under an alias, which may also name the first columns anew.
pub(super) fn aliased(mut rows: Bound, alias: &TableAlias) -> Result<Bound> {
    let TableAlias { explicit: _, name, columns, at } = alias;
    refuse(at.is_some(), "AT after an alias")?;
    refuse(columns.iter().any(|column| column.data_type.is_some()), "a type after an alias")?;
    let width = rows.columns.iter().filter(|column| column.is_shown()).count();
    if columns.len() > width {
        let message = format!("{name} has {width} columns, but {} are named", columns.len());
        return Err(error_at(name.span, message));
    }
    for (column, new) in rows.columns.iter_mut().filter(|column| column.is_shown()).zip(columns) {
        column.name.clone_from(&new.name.value);
    }
    Ok(rows.qualified(Some(&TableReference::bare(name.value.as_str()))))
}
