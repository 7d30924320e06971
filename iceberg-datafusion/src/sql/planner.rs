//! Running DataFusion's SQL planner over a bound statement.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::catalog::TableFunctionArgs;
use datafusion::catalog::cte_worktable::CteWorkTable;
use datafusion::common::file_options::file_type::FileType;
use datafusion::common::{
    DFSchema, SchemaError, TableReference, internal_datafusion_err, plan_datafusion_err,
};
use datafusion::config::ConfigOptions;
use datafusion::datasource::file_format::format_as_file_type;
use datafusion::datasource::provider_as_source;
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::planner::{
    ContextProvider, ExprPlanner, PlannedRelation, RelationPlanner, RelationPlannerContext,
    RelationPlanning, TypePlanner,
};
use datafusion::logical_expr::var_provider::{VarType, is_system_variables};
use datafusion::logical_expr::{
    AggregateUDF, Expr, HigherOrderUDF, LogicalPlan, LogicalPlanBuilder, ScalarUDF, TableSource,
    WindowUDF,
};
use datafusion::sql::parser::Statement;
use datafusion::sql::planner::{ParserOptions, PlannerContext, SqlToRel};
use datafusion::sql::sqlparser::ast::{self, Ident, ObjectName, Query, SetExpr, TableFactor};
use datafusion::sql::sqlparser::tokenizer::Span;

use super::bind::Binder;
use super::error::{error_at, hinted, locate, span_of};
use super::relations::{self, Relation, Source};
use super::types::{self, IcebergTypes};
use super::{StatementContext, names, parse, settle, table_functions, values};
use crate::catalog::information_schema;

/// DataFusion's view of a statement's context.
pub(super) struct Planner<'a> {
    context: &'a StatementContext,
    relation_planners: Vec<Arc<dyn RelationPlanner>>,
    types: Arc<dyn TypePlanner>,
    /// Column names that the binder did not know, for finding the place of an error.
    unresolved: Vec<Ident>,
}

impl<'a> Planner<'a> {
    pub(super) fn new(context: &'a StatementContext, binder: Binder) -> Self {
        let (relations, unresolved) = binder.finish();
        let state = context.state();
        let mut relation_planners = state.relation_planners().to_vec();
        relation_planners.push(Arc::new(Placeholders(relations)));
        let types = IcebergTypes {
            zone: types::time_zone(state.config_options()),
            fallback: context.session().type_planner(),
        };
        Self { context, relation_planners, types: Arc::new(types), unresolved }
    }

    pub(super) fn statement(&self, statement: Statement) -> Result<LogicalPlan> {
        self.sql_to_rel().statement_to_plan(statement).map_err(|error| self.reword(error))
    }

    pub(super) fn expr(&self, expr: ast::Expr, schema: &DFSchema) -> Result<Expr> {
        let planned = self.sql_to_rel().sql_to_expr(expr, schema, &mut PlannerContext::new());
        planned.map_err(|error| self.reword(error))
    }

    fn sql_to_rel(&self) -> SqlToRel<'_, Self> {
        let options = ParserOptions::from(&self.options().sql_parser);
        SqlToRel::new_with_options(
            self,
            options.with_parse_float_as_decimal(true).with_collect_spans(true),
        )
    }

    /// Words an unknown column or function as it was written, and where.
    fn reword(&self, error: DataFusionError) -> DataFusionError {
        if let DataFusionError::SchemaError(cause, _) = error.find_root()
            && let SchemaError::FieldNotFound { field, valid_fields } = cause.as_ref()
            && let Some(ident) =
                self.unresolved.iter().find(|ident| names::matches(ident, &field.name))
        {
            let tables = || valid_fields.iter().filter_map(|valid| valid.relation.as_ref());
            if let Some(table) = field
                .relation
                .as_ref()
                .filter(|table| !tables().any(|known| known.resolved_eq(table)))
            {
                let hint = names::suggest(table.table(), tables().map(TableReference::table));
                return hinted(ident.span, format!("unknown table, alias or column {table}"), hint);
            }
            return names::unknown(
                "column",
                ident,
                valid_fields.iter().map(|column| column.name()),
            );
        }
        // DataFusion suggests scalar functions only, and the nearest however far it is.
        if let DataFusionError::Plan(message) = error.find_root()
            && let Some((name, _)) =
                message.strip_prefix("Invalid function '").and_then(|rest| rest.split_once('\''))
        {
            let known = [self.udf_names(), self.udaf_names(), self.udwf_names()].concat();
            let hint = names::suggest(name, known.iter().map(String::as_str));
            let span = span_of(&error).unwrap_or(Span::empty());
            return hinted(span, format!("unknown function {name}"), hint);
        }
        error
    }
}

impl ContextProvider for Planner<'_> {
    /// Only what DataFusion names by itself gets here, such as the table behind `SHOW ALL`.
    fn get_table_source(&self, name: TableReference) -> Result<Arc<dyn TableSource>> {
        let provider = information_schema::datafusion_table(self.context.state(), &name);
        provider
            .map(provider_as_source)
            .ok_or_else(|| plan_datafusion_err!("table {name} does not exist"))
    }

    fn get_file_type(&self, extension: &str) -> Result<Arc<dyn FileType>> {
        let factory = self.context.state().get_file_format_factory(extension);
        factory
            .map(format_as_file_type)
            .ok_or_else(|| plan_datafusion_err!("unknown file format {extension}"))
    }

    fn get_table_function_source(
        &self,
        name: &str,
        arguments: Vec<Expr>,
    ) -> Result<Arc<dyn TableSource>> {
        let state = self.context.state();
        let functions = state.table_functions();
        let Some(function) = functions.get(name).or_else(|| functions.get(&name.to_lowercase()))
        else {
            let mut known: Vec<&str> = table_functions::names().collect();
            known.extend(functions.keys().map(String::as_str));
            return Err(hinted(
                Span::empty(),
                format!("unknown table function {name}"),
                names::suggest(name, known),
            ));
        };
        let arguments = arguments
            .into_iter()
            .map(|argument| self.context.simplify_over(argument, &DFSchema::empty()))
            .collect::<Result<Vec<_>>>()?;
        Ok(provider_as_source(
            function.create_table_provider_with_args(TableFunctionArgs::new(&arguments, state))?,
        ))
    }

    fn create_cte_work_table(&self, name: &str, schema: SchemaRef) -> Result<Arc<dyn TableSource>> {
        Ok(provider_as_source(Arc::new(CteWorkTable::new(name, schema))))
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        self.context.state().expr_planners()
    }

    fn get_relation_planners(&self) -> &[Arc<dyn RelationPlanner>] {
        &self.relation_planners
    }

    fn get_type_planner(&self) -> Option<Arc<dyn TypePlanner>> {
        Some(self.types.clone())
    }

    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        self.context.state().scalar_functions().get(name).cloned()
    }

    fn get_higher_order_meta(&self, name: &str) -> Option<Arc<HigherOrderUDF>> {
        self.context.state().higher_order_functions().get(name).cloned()
    }

    fn get_aggregate_meta(&self, name: &str) -> Option<Arc<AggregateUDF>> {
        self.context.state().aggregate_functions().get(name).cloned()
    }

    fn get_window_meta(&self, name: &str) -> Option<Arc<WindowUDF>> {
        self.context.state().window_functions().get(name).cloned()
    }

    fn get_variable_type(&self, name: &[String]) -> Option<DataType> {
        let kind = if is_system_variables(name) { VarType::System } else { VarType::UserDefined };
        self.context.state().execution_props().get_var_provider(kind)?.get_type(name)
    }

    fn options(&self) -> &ConfigOptions {
        self.context.state().config_options()
    }

    fn udf_names(&self) -> Vec<String> {
        self.context.state().scalar_functions().keys().cloned().collect()
    }

    fn higher_order_function_names(&self) -> Vec<String> {
        self.context.state().higher_order_functions().keys().cloned().collect()
    }

    fn udaf_names(&self) -> Vec<String> {
        self.context.state().aggregate_functions().keys().cloned().collect()
    }

    fn udwf_names(&self) -> Vec<String> {
        self.context.state().window_functions().keys().cloned().collect()
    }
}

/// Plans the relations that placeholders stand for. It comes after the application's planners, so it
/// also refuses the clauses that none of them took and DataFusion would ignore.
struct Placeholders(Vec<Relation>);

impl std::fmt::Debug for Placeholders {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Placeholders")
    }
}

impl RelationPlanner for Placeholders {
    fn plan_relation(
        &self,
        factor: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        if let Some(clause) = ignored_clause(&factor) {
            return Err(error_at(
                Span::empty(),
                format!("{clause} is not supported in a FROM clause"),
            ));
        }
        let TableFactor::Table { name, alias, args, .. } = &factor else {
            return Ok(RelationPlanning::Original(factor.into()));
        };
        let found = match (relations::placeholder_index(name), args) {
            (Some(index), _) => self
                .0
                .get(index)
                .map(|relation| (relation.qualifier.clone(), relation.source.clone())),
            (None, Some(arguments)) => Some(table_function(name, arguments, context)?),
            (None, None) => None,
        };
        let Some((qualifier, source)) = found else {
            return Ok(RelationPlanning::Original(factor.into()));
        };
        let mut plan = match source {
            Source::Table { provider, name, metadata_columns } => {
                let provider = Arc::new(provider.with_metadata_columns(&metadata_columns));
                LogicalPlanBuilder::scan(name, provider_as_source(provider), None)?
            }
            Source::Plan(plan) => LogicalPlanBuilder::from(settle::unlabelled(*plan)?),
            Source::Values(rows) => {
                let plan = values::plan(&rows, context)?;
                return Ok(RelationPlanning::Planned(PlannedRelation::new(plan, None).into()));
            }
        };
        if alias.is_none()
            && !matches!(plan.plan(), LogicalPlan::TableScan(scan) if scan.table_name == qualifier)
        {
            plan = plan.alias(qualifier)?;
        }
        Ok(RelationPlanning::Planned(PlannedRelation::new(plan.build()?, alias.clone()).into()))
    }
}

/// One of the session's table functions. DataFusion gives all calls of one the same name, and then
/// takes two subqueries that differ only in its arguments for the same.
fn table_function(
    name: &ObjectName,
    arguments: &ast::TableFunctionArgs,
    context: &mut dyn RelationPlannerContext,
) -> Result<(TableReference, Source)> {
    let parts = names::parts(name);
    let function = parts
        .iter()
        .map(|part| context.normalize_ident(part.clone()))
        .collect::<Vec<_>>()
        .join(".");
    let (mut values, zone) = (Vec::new(), types::time_zone(context.context_provider().options()));
    for (option, value) in table_functions::plain_arguments(arguments.clone())? {
        if let Some(option) = option {
            return Err(error_at(option.span, format!("{function} takes no named argument")));
        }
        let value = context.sql_to_expr(value, &DFSchema::empty())?;
        if value.contains_outer() {
            let message = format!("the arguments of {function} in FROM must be constants");
            let hint = "for a series that depends on a row, write UNNEST(generate_series(...))";
            return Err(hinted(names::span(&parts), message, Some(hint.to_owned())));
        }
        values.push(settle::settle_expr(&zone, value, &DFSchema::empty())?);
    }
    if ["generate_series", "range"].contains(&function.as_str()) {
        settle::series_bounds(&zone, &mut values)?;
    }
    let source = context.context_provider().get_table_function_source(&function, values);
    let source = source.map_err(|error| locate(error, names::span(&parts)))?;
    let scan = LogicalPlanBuilder::scan(table_functions::unique_name(&function), source, None)?;
    Ok((TableReference::bare(function), Source::Plan(Box::new(scan.build()?))))
}

fn ignored_clause(factor: &TableFactor) -> Option<&'static str> {
    match factor {
        TableFactor::Table {
            name: _,
            alias: _,
            args: _,
            with_hints,
            version,
            with_ordinality,
            partitions,
            json_path,
            sample,
            index_hints,
        } => [
            (!with_hints.is_empty() || !index_hints.is_empty(), "a table hint"),
            (version.is_some(), "this form of time travel"),
            (*with_ordinality, "WITH ORDINALITY"),
            (!partitions.is_empty(), "PARTITION"),
            (json_path.is_some(), "a JSON path"),
            (sample.is_some(), "TABLESAMPLE"),
        ]
        .into_iter()
        .find_map(|(present, clause)| present.then_some(clause)),
        TableFactor::Derived { sample: Some(_), .. } => Some("TABLESAMPLE"),
        TableFactor::Function { with_ordinality: true, .. } => Some("WITH ORDINALITY"),
        _ => None,
    }
}

/// The item of a FROM clause that is just `name`.
pub(crate) fn table_factor(name: ObjectName) -> TableFactor {
    TableFactor::Table {
        name,
        alias: None,
        args: None,
        with_hints: Vec::new(),
        version: None,
        with_ordinality: false,
        partitions: Vec::new(),
        json_path: None,
        sample: None,
        index_hints: Vec::new(),
    }
}

/// `SELECT * FROM relation`.
pub(crate) fn select_all_from(relation: TableFactor) -> Result<Box<Query>> {
    let mut query = parse::query("SELECT * FROM t")?;
    let SetExpr::Select(select) = query.body.as_mut() else {
        return Err(internal_datafusion_err!("not a SELECT"));
    };
    select.from[0].relation = relation;
    Ok(query)
}
