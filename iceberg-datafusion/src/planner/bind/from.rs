//! The items of a FROM clause.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::catalog::TableProvider;
use datafusion::common::{DFSchema, TableReference, plan_err};
use datafusion::datasource::provider_as_source;
use datafusion::error::Result;
use datafusion::logical_expr::expr::Unnest;
use datafusion::logical_expr::planner::ContextProvider;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, cast};
use datafusion::sql::sqlparser::ast::{
    Ident, NullInclusion, TableAlias, TableFactor, TableFunctionArgs,
};
use icesql_functions::Dialect;
use icesql_rules::type_resolution;
use icesql_workarounds::ignored_clauses;
use itertools::Itertools;

use super::columns::{Bound, Visibility};
use super::outputs::Output;
use super::scope::Scope;
use super::select::Clauses;
use super::{Binder, grouping, refuse, subqueries};
use crate::error::{error_at, locate};
use crate::names;
use crate::planner::relations::{self, Source};
use crate::planner::table_functions;

/// Table functions that are also functions which give a list.
pub(super) const SERIES: [&str; 2] = ["generate_series", "range"];

impl Binder<'_> {
    /// Binds one item. `beside` are the items to its left.
    pub(super) fn factor(&mut self, factor: TableFactor, beside: &[&Bound]) -> Result<Bound> {
        let mut factor = match self.extension(factor, beside)? {
            Ok(planned) => return Ok(planned),
            Err(factor) => factor,
        };
        if let Some(generator) = self.generator_of(&factor) {
            let rows = self.lateral(beside, |it| {
                let outputs = it.generate(&generator, false, &Scope::empty())?;
                outputs.iter().try_for_each(|it| {
                    grouping::refuse_aggregates(&it.expr, "FROM", &DFSchema::empty())
                })?;
                it.without_input(outputs)
            })?;
            return generator.alias.iter().try_fold(rows, aliased);
        }
        let sample = match &mut factor {
            TableFactor::Table { sample, .. } | TableFactor::Derived { sample, .. } => {
                sample.take()
            }
            _ => None,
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
            TableFactor::Pivot {
                table,
                aggregate_functions,
                value_column,
                value_source,
                default_on_null,
                alias,
            } => {
                let input = self.factor(*table, &[])?;
                (
                    self.pivot(
                        input,
                        aggregate_functions,
                        value_column,
                        value_source,
                        default_on_null,
                    )?,
                    alias,
                )
            }
            TableFactor::Unpivot { table, value, name, columns, null_inclusion, alias } => {
                let input = self.factor(*table, &[])?;
                (
                    self.unpivot(
                        input,
                        value,
                        name,
                        columns,
                        null_inclusion == Some(NullInclusion::IncludeNulls),
                    )?,
                    alias,
                )
            }
            _ => return plan_err!("this kind of table is not supported in a FROM clause"),
        };
        let rows = match sample {
            Some(_) if matches!(rows.plan, LogicalPlan::Subquery(_)) => {
                return plan_err!("TABLESAMPLE of a lateral item is not supported");
            }
            Some(sample) => self.sample(rows, sample)?,
            None => rows,
        };
        alias.iter().try_fold(rows, aliased)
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
        let values = written.into_iter().map(|value| self.row_expr(value, "FROM", &Scope::empty()));
        let values: Vec<_> = values.try_collect()?;
        let is_series = SERIES.contains(&function.as_str());
        let is_sparks_range = function == "range" && self.planner.dialect() == Dialect::Spark;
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
            let output = Output {
                table: Some(table),
                name: if is_sparks_range { "id" } else { "value" }.to_owned(),
                expr,
            };
            return self.without_input(vec![output]);
        }

        let zone = self.planner.time_zone();
        let resolved = values
            .into_iter()
            .map(|it| type_resolution::resolve_expr(&zone, it, &DFSchema::empty()));
        let mut values: Vec<_> = resolved.try_collect()?;
        if is_sparks_range {
            // A fourth argument is the number of Spark's partitions.
            values = values.into_iter().take(3).map(|value| cast(value, DataType::Int64)).collect();
        }
        if is_series {
            type_resolution::series_bounds(&zone, &mut values)?;
        }
        let source = self.planner.get_table_function_source(&function, values);
        let source = source.map_err(|error| locate(error, names::span(name)))?;
        // DataFusion takes two scans of one name for the same thing.
        let scan = LogicalPlanBuilder::scan(table_functions::unique_name(&function), source, None)?;
        self.count_reads(1)?;
        let mut rows = Bound::of(scan.build()?).qualified(Some(&table));
        rows.columns
            .iter_mut()
            .filter(|_| is_sparks_range)
            .for_each(|column| column.name = "id".to_owned());
        self.with_unique_names(rows)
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
