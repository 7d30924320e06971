//! What DataFusion's SQL planner still does: single expressions, and the statements around a query.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::catalog::TableFunctionArgs;
use datafusion::catalog::cte_worktable::CteWorkTable;
use datafusion::common::display::{PlanType, ToStringifiedPlan};
use datafusion::common::file_options::file_type::FileType;
use datafusion::common::{DFSchema, ScalarValue, TableReference, plan_datafusion_err};
use datafusion::config::ConfigOptions;
use datafusion::datasource::file_format::format_as_file_type;
use datafusion::datasource::provider_as_source;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SessionState;
use datafusion::logical_expr::planner::{ContextProvider, ExprPlanner, TypePlanner};
use datafusion::logical_expr::var_provider::{VarType, is_system_variables};
use datafusion::logical_expr::{
    AggregateUDF, Expr, ExprSchemable, HigherOrderUDF, LogicalPlan, ScalarUDF, TableSource,
    WindowUDF,
};
use datafusion::sql::parser::Statement;
use datafusion::sql::planner::{
    IdentNormalizer, NullOrdering, ParserOptions, PlannerContext, SqlToRel,
};
use datafusion::sql::sqlparser::ast::{self, CastKind, Ident, Value, ValueWithSpan};
use datafusion::sql::sqlparser::tokenizer::Span;
use icesql_functions::{Dialect, kernels, time_zone};

use super::operators::Operators;
use super::types::IcebergTypes;
use super::{Parameters, StatementContext, functions, information_schema, table_functions};
use crate::error::{ErrorKind, error_at, hinted};
use crate::names;
use crate::provider::transforms;
use crate::sql_error::span_of;
use crate::syntax::parse::parameter_number;

/// DataFusion's view of a statement's context.
pub(super) struct Planner<'a> {
    context: &'a StatementContext,
    types: Arc<dyn TypePlanner>,
    expr_planners: Vec<Arc<dyn ExprPlanner>>,
}

impl<'a> Planner<'a> {
    pub(super) fn new(context: &'a StatementContext) -> Self {
        Self::with_types_of(Dialect::Icesql, context)
    }

    fn with_types_of(dialect: Dialect, context: &'a StatementContext) -> Self {
        let zone = time_zone(context.state().config_options());
        let fallback = context.environment().type_planner.clone();
        let types = Arc::new(IcebergTypes { zone: Arc::clone(&zone), dialect, fallback });
        let mut expr_planners = context.state().expr_planners().to_vec();
        expr_planners.insert(0, Arc::new(Operators { zone }));
        Self { context, types, expr_planners }
    }

    pub(super) fn dialect(&self) -> Dialect {
        self.context.dialect()
    }

    /// The value of `expr`, if it is a variable or a parameter that is bound.
    pub(super) fn value_of(&self, expr: &ast::Expr) -> Result<Option<&'a ScalarValue>> {
        let ast::Expr::Value(ValueWithSpan { value: Value::Placeholder(written), span }) = expr
        else {
            return Ok(None);
        };
        match (
            parameter_number(written),
            written.strip_prefix('$').filter(|name| names::is_plain(name)),
        ) {
            (Some(number), _) => self.parameters().value(number, *span),
            (_, Some(_)) if self.context.is_in_view() => {
                Err(error_at(*span, "a view cannot use a variable, as other sessions lack it"))
            }
            (_, Some(name)) => self.context.environment().variables.require(name, *span).map(Some),
            _ => Err(error_at(
                *span,
                format!(
                    "{written} is not a parameter; write $1, $2 and so on, or $name for a variable"
                ),
            )),
        }
    }

    /// The type that a cast of Spark's names.
    pub(super) fn spark_type(&self, written: &ast::DataType) -> Result<DataType> {
        let (expr, data_type) = (Box::new(ast::Expr::value(Value::Null)), written.clone());
        let cast =
            ast::Expr::Cast { kind: CastKind::Cast, expr, data_type, array: false, format: None };
        let (planner, schema) =
            (Self::with_types_of(Dialect::Spark, self.context), DFSchema::empty());
        planner
            .sql_to_rel()
            .sql_to_expr(cast, &schema, &mut PlannerContext::new())?
            .get_type(&schema)
    }

    /// The expression with its constants folded.
    pub(super) fn simplified(&self, expr: Expr, schema: &DFSchema) -> Result<Expr> {
        self.context.simplify_over(self.context.resolve_expr(expr, schema)?, schema)
    }

    pub(super) fn sources(&self) -> &super::Sources {
        self.context.sources()
    }

    pub(super) fn state(&self) -> &'a SessionState {
        self.context.state()
    }

    pub(super) fn parameters(&self) -> &'a Parameters {
        self.context.parameters()
    }

    pub(super) fn time_zone(&self) -> Arc<str> {
        time_zone(self.options())
    }

    /// Where NULL sorts unless a query says.
    pub(super) fn nulls_first(&self, ascends: bool) -> bool {
        match self.dialect() {
            Dialect::Spark => ascends,
            Dialect::Trino => false,
            _ => NullOrdering::from(self.options().sql_parser.default_null_ordering.as_str())
                .nulls_first(ascends),
        }
    }

    /// A name as DataFusion spells it.
    pub(super) fn normalize(&self, name: Ident) -> String {
        IdentNormalizer::new(self.options().sql_parser.enable_ident_normalization).normalize(name)
    }

    /// Plans a statement that reads no table of ours.
    pub(super) fn statement(&self, statement: Statement) -> Result<LogicalPlan> {
        self.sql_to_rel().statement_to_plan(statement).map_err(|error| self.reword(error))
    }

    pub(super) fn sql_to_rel(&self) -> SqlToRel<'_, Self> {
        let options = ParserOptions::from(&self.options().sql_parser);
        SqlToRel::new_with_options(self, options.with_parse_float_as_decimal(true))
    }

    /// Words an unknown function as it was written, and where.
    pub(super) fn reword(&self, error: DataFusionError) -> DataFusionError {
        // DataFusion suggests scalar functions only, and the nearest however far it is.
        if let DataFusionError::Plan(message) = error.find_root()
            && let Some((name, _)) =
                message.strip_prefix("Invalid function '").and_then(|rest| rest.split_once('\''))
        {
            let hint = functions::hint(name, self.state());
            let span = span_of(&error).unwrap_or(Span::empty());
            return ErrorKind::UndefinedFunction.mark(hinted(
                span,
                format!("unknown function {name}"),
                hint,
            ));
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
            let error = hinted(
                Span::empty(),
                format!("unknown table function {name}"),
                names::suggest(name, known),
            );
            return Err(ErrorKind::UndefinedFunction.mark(error));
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
        &self.expr_planners
    }

    fn get_type_planner(&self) -> Option<Arc<dyn TypePlanner>> {
        Some(self.types.clone())
    }

    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        match name.strip_prefix(kernels::PREFIX) {
            Some(kernel) => kernels::scalar(kernel, &self.time_zone()),
            None => self
                .context
                .state()
                .scalar_functions()
                .get(name)
                .cloned()
                .or_else(|| transforms::function(name)),
        }
    }

    fn get_higher_order_meta(&self, name: &str) -> Option<Arc<HigherOrderUDF>> {
        self.context.state().higher_order_functions().get(name).cloned()
    }

    fn get_aggregate_meta(&self, name: &str) -> Option<Arc<AggregateUDF>> {
        match name.strip_prefix(kernels::PREFIX) {
            Some(kernel) => kernels::aggregate(kernel),
            None => self.context.state().aggregate_functions().get(name).cloned(),
        }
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

/// Puts a query in place of the stand-in that EXPLAIN was planned around.
pub(super) fn around_query(
    mut statement: LogicalPlan,
    plan_query: impl FnOnce() -> Result<LogicalPlan>,
) -> Result<LogicalPlan> {
    match &mut statement {
        LogicalPlan::Explain(explain) => {
            explain.plan = around_query(explain.plan.as_ref().clone(), plan_query)?.into();
            explain.stringified_plans =
                vec![explain.plan.to_stringified(PlanType::InitialLogicalPlan)];
        }
        LogicalPlan::Analyze(analyze) => {
            analyze.input = around_query(analyze.input.as_ref().clone(), plan_query)?.into();
        }
        _ => return plan_query(),
    }
    Ok(statement)
}
