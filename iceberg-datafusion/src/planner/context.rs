//! What one statement sees while it is planned and run.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::common::{DFSchema, ScalarValue, TableReference, plan_err};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::logical_expr::planner::TypePlanner;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::sql::parser::Statement as DataFusionStatement;
use datafusion::sql::sqlparser::ast::{self, Ident, ObjectName, Query, TableFactor};
use datafusion::sql::sqlparser::tokenizer::Span;
use futures::FutureExt;
use futures::future::BoxFuture;
use iceberg_core::Table;
use iceberg_core::catalog::{CommitGate, Namespace};
use icesql_functions::{Dialect, time_zone};
use icesql_rules::{type_resolution, value_sizes};
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tracing::Instrument;

use super::bind::Binder;
use super::context_provider::{self, Planner};
use super::lookup::{self, Found, FullName};
use super::relations::{Relation, Source};
use super::{
    CurrentNamespace, Parameters, Sources, TemporaryViews, Variables, relations, versions,
};
use crate::error::error_at;
use crate::names;
use crate::provider::pinned::PinnedTables;
use crate::provider::read_only::ReadOnly;
use crate::provider::transaction::Transaction;
use crate::provider::wap::Wap;
use crate::syntax::parse;

const MAX_VALUE_BYTES: usize = 512 << 20;

/// What a statement takes from its session.
#[derive(Clone)]
pub(crate) struct Environment {
    /// With its catalogs as the statement's transaction sees them.
    pub(crate) sources: Sources,
    /// The application's, which the session state does not give out.
    pub(crate) type_planner: Option<Arc<dyn TypePlanner>>,
    pub(crate) temporary_views: Arc<TemporaryViews>,
    pub(crate) variables: Variables,
    /// Whether Spark's `partitionOverwriteMode` is `dynamic`.
    pub(crate) overwrites_dynamically: bool,
}

/// Plans the queries and expressions of one statement.
///
/// However often the statement names a table, it sees the one version that its transaction has. Clones share those.
#[derive(Clone)]
pub(crate) struct StatementContext {
    environment: Arc<Environment>,
    state: Arc<SessionState>,
    pinned: Arc<PinnedTables>,
    parameters: Parameters,
    dialect: Dialect,
    current: CurrentNamespace,
    /// The views whose definitions are being planned, outermost first.
    views: Vec<String>,
    /// Whether the plan is kept for later statements, and so must follow its tables.
    kept: bool,
    /// Whether the rows go into the columns of a table that exists.
    loads: bool,
    /// The names that mean a catalog's table even if the session has one too.
    in_catalogs: Arc<[Vec<Ident>]>,
    attempt: Arc<Attempt>,
}

/// What one attempt at the statement has planned so far.
#[derive(Default)]
struct Attempt {
    /// By name and depth, so that a view only ever waits for deeper ones.
    views: Mutex<HashMap<(String, usize), PlannedView>>,
    reads_once: AtomicBool,
    /// All that gives each view its meaning, as text.
    views_read: Mutex<BTreeSet<String>>,
}

type PlannedView = Arc<OnceCell<LogicalPlan>>;

/// The table that a statement changes.
#[derive(Debug, Clone)]
pub(crate) struct Target {
    pub(crate) table: Table,
    /// From `table.branch_NAME`; otherwise the change goes to `main`.
    pub(crate) branch: Option<String>,
    /// The full name of the table.
    pub(crate) name: TableReference,
}

impl StatementContext {
    pub(crate) fn new(
        environment: Environment,
        mut state: SessionState,
        transaction: Arc<Transaction>,
        current: CurrentNamespace,
    ) -> Self {
        let pinned = PinnedTables::install(&mut state, transaction);
        type_resolution::set_resolved(&mut state, true);
        let context = Self {
            environment: Arc::new(environment),
            state: Arc::new(state),
            pinned,
            parameters: Parameters::default(),
            dialect: Dialect::default(),
            current: CurrentNamespace::default(),
            views: Vec::new(),
            kept: false,
            loads: false,
            in_catalogs: Arc::default(),
            attempt: Arc::default(),
        };
        context.at(current)
    }

    pub(crate) fn environment(&self) -> &Environment {
        &self.environment
    }

    pub(crate) fn sources(&self) -> &Sources {
        &self.environment.sources
    }

    pub(crate) fn transaction(&self) -> &Arc<Transaction> {
        &self.pinned.transaction
    }

    pub(crate) fn parameters(&self) -> &Parameters {
        &self.parameters
    }

    pub(crate) fn with_parameters(&self, parameters: Parameters) -> Self {
        Self { parameters, ..self.clone() }
    }

    pub(crate) fn dialect(&self) -> Dialect {
        self.dialect
    }

    pub(crate) fn with_variables(&self, variables: Variables) -> Self {
        Self {
            environment: Arc::new(Environment {
                variables,
                ..Environment::clone(&self.environment)
            }),
            ..self.clone()
        }
    }

    pub(crate) fn in_dialect(&self, dialect: Dialect) -> Self {
        Self { dialect, ..self.clone() }
    }

    pub(crate) fn state(&self) -> &SessionState {
        &self.state
    }

    /// The catalog and namespace that complete a short name.
    pub(crate) fn current(&self) -> &CurrentNamespace {
        &self.current
    }

    /// A context for another attempt at the statement, which loads every table again.
    pub(crate) fn for_retry(&self) -> Self {
        let mut state = SessionState::clone(&self.state);
        let pinned = PinnedTables::install(&mut state, Transaction::consistent());
        Self { state: Arc::new(state), pinned, attempt: Arc::default(), ..self.clone() }
    }

    /// The versions of the tables that this attempt sees, and which of them it has read.
    pub(crate) fn pinned(&self) -> &PinnedTables {
        &self.pinned
    }

    /// A server lets a statement that has committed run to its end. One of independent steps calls this after each.
    pub(crate) fn end_step(&self) {
        if let Some(gate) = self.state().config().get_extension::<CommitGate>() {
            gate.end_step();
        }
    }

    /// False in an explicit transaction, and once something is planned that may not give its rows twice.
    pub(crate) fn can_run_again(&self) -> bool {
        !self.transaction().is_explicit() && !self.reads_once()
    }

    pub(super) fn reads_once(&self) -> bool {
        self.attempt.reads_once.load(Ordering::Relaxed)
    }

    pub(super) fn note_reads_once(&self) {
        self.attempt.reads_once.store(true, Ordering::Relaxed);
    }

    pub(crate) fn check_may_write(&self) -> Result<()> {
        ReadOnly::check(self.state())
    }

    /// The same statement, with the catalog `name` current.
    pub(crate) fn in_catalog(&self, name: &Ident) -> Result<Self> {
        Ok(self.at(self.current.in_catalog(self.sources().require_catalog(name)?)))
    }

    /// The same statement, with `place` current.
    pub(crate) fn at(&self, place: CurrentNamespace) -> Self {
        let catalog = place.catalog.as_ref().map(|catalog| self.transaction().catalog(catalog));
        Self { current: CurrentNamespace { catalog, ..place }, ..self.clone() }
    }

    /// The context for the query of the view `name`, whose short names are relative to `place`.
    pub(crate) fn in_view(&self, name: String, place: CurrentNamespace) -> Result<Self> {
        const MAX_VIEW_DEPTH: usize = 16;
        if self.views.contains(&name) {
            return plan_err!("the view {name} refers to itself");
        }
        if self.views.len() == MAX_VIEW_DEPTH {
            return plan_err!("views refer to each other more than {MAX_VIEW_DEPTH} levels deep");
        }
        let mut inner = Self { parameters: Parameters::default(), ..self.at(place) };
        inner.views.push(name);
        Ok(inner)
    }

    /// Where the short names in a view's query lead.
    pub(crate) fn place_of_view(
        &self,
        name: &FullName,
        catalog: Option<&str>,
        namespace: &Namespace,
    ) -> Result<CurrentNamespace> {
        // Each engine has its own alias for a catalog, so one that is not attached here means the view's own.
        let named =
            catalog.map(|catalog| self.sources().catalog(&names::exact(catalog, Span::empty())));
        let catalog = named.transpose()?.flatten().unwrap_or_else(|| name.catalog.clone());
        let namespace =
            if namespace.levels().is_empty() { name.ident.namespace() } else { namespace };
        Ok(CurrentNamespace { catalog: Some(catalog), namespace: namespace.clone() })
    }

    /// The context for a materialized view's query, which must mean the same whichever session refreshes it.
    pub(crate) fn in_materialized_view(
        &self,
        name: String,
        place: CurrentNamespace,
        zone: &str,
    ) -> Result<Self> {
        let mut state = SessionState::clone(&self.state);
        state.config_mut().set_extension(Arc::new(Wap::default()));
        let options = state.config_mut().options_mut();
        options.execution.time_zone = Some(zone.to_owned());
        options.sql_parser.default_null_ordering =
            ConfigOptions::default().sql_parser.default_null_ordering;
        icesql_rules::use_optional_rewrites(options);
        Self { state: Arc::new(state), attempt: Arc::default(), ..self.clone() }
            .in_view(name, place)
    }

    pub(super) fn note_view_read(&self, definition: String) {
        self.attempt.views_read.lock().insert(definition);
    }

    /// The definitions of the views that have been planned.
    pub(crate) fn views_read(&self) -> BTreeSet<String> {
        self.attempt.views_read.lock().clone()
    }

    /// Holds the plan of the view that this context is in, which is made once however often it is named.
    pub(super) fn planned_view(&self) -> PlannedView {
        let key = (self.views.last().cloned().unwrap_or_default(), self.views.len());
        Arc::clone(self.attempt.views.lock().entry(key).or_default())
    }

    /// The same for a temporary view.
    pub(super) fn planned_temporary_view(&self, name: &str) -> PlannedView {
        Arc::clone(self.attempt.views.lock().entry((name.to_owned(), 0)).or_default())
    }

    /// The context for the query of a temporary view. Its columns are typed as they were when it was created.
    pub(super) fn in_temporary_view(&self, in_catalogs: Arc<[Vec<Ident>]>) -> Self {
        Self { parameters: Parameters::default(), loads: true, in_catalogs, ..self.clone() }
    }

    /// Whether `name` may mean a table or view that only this session has.
    pub(super) fn may_be_in_session(&self, name: &[Ident]) -> bool {
        !self.is_in_view() && !self.in_catalogs.iter().any(|known| known == name)
    }

    /// A view is shared with others, so it cannot see what only this session has.
    pub(super) fn is_in_view(&self) -> bool {
        !self.views.is_empty()
    }

    /// The context for a plan that later statements will run.
    pub(crate) fn for_kept_plan(&self) -> Self {
        Self { kept: true, ..self.clone() }
    }

    /// The context for a statement that stores rows in a table that exists.
    pub(crate) fn for_load(&self) -> Self {
        Self { loads: true, ..self.clone() }
    }

    pub(super) fn is_load(&self) -> bool {
        self.loads
    }

    pub(super) fn is_kept(&self) -> bool {
        self.kept
    }

    /// The Iceberg table of this name. It may have no suffix such as a branch.
    pub(crate) async fn table(&self, name: &[Ident]) -> Result<Table> {
        match self.target(&name.to_vec().into()).await? {
            Target { table, branch: None, .. } => Ok(table),
            _ => Err(error_at(
                names::span(name),
                format!("{} is a branch, not a table", names::dotted(name)),
            )),
        }
    }

    /// The table, or branch of a table, that a statement is about to change.
    pub(crate) async fn target(&self, name: &ObjectName) -> Result<Target> {
        let parts = names::parts(name);
        let refuse = |what: &str| Err(error_at(names::span(&parts), format!("{name} is {what}")));
        match lookup::require(self, &parts).await? {
            Found::Table { table, name, suffix: None } => Ok(Target { table, branch: None, name }),
            Found::Table { table, name, suffix: Some(suffix) } => {
                match versions::branch_named_by(&suffix) {
                    Some(branch) => Ok(Target { table, branch: Some(branch.to_owned()), name }),
                    None => {
                        refuse("for reading only; name the table itself or one of its branches")
                    }
                }
            }
            Found::View { .. } => refuse("a view, not a table"),
            Found::Other { .. } => refuse("not an Iceberg table"),
        }
    }

    /// The plan of a query, not yet optimized.
    pub(crate) fn plan_query(&self, query: Query) -> BoxFuture<'_, Result<LogicalPlan>> {
        self.plan_within(LogicalPlan::default(), query)
    }

    /// The plan of one item of a FROM clause. Its columns are qualified as they would be there.
    pub(crate) async fn plan_relation(&self, relation: TableFactor) -> Result<LogicalPlan> {
        self.plan_query(*parse::select_all_from(relation)?).await
    }

    /// The plan of a statement that DataFusion runs.
    pub(crate) fn plan_statement(
        &self,
        mut statement: DataFusionStatement,
    ) -> BoxFuture<'_, Result<LogicalPlan>> {
        async move {
            let Some(query) = query_in(&mut statement) else {
                return Planner::new(self).statement(statement);
            };
            let query = std::mem::replace(query, *parse::query("SELECT 1", Dialect::Icesql)?);
            let statement = Planner::new(self).statement(statement)?;
            self.plan_within(statement, query).await
        }
        .boxed()
    }

    /// Plans a query, as a part of `statement` if that is EXPLAIN.
    fn plan_within(
        &self,
        statement: LogicalPlan,
        mut query: Query,
    ) -> BoxFuture<'_, Result<LogicalPlan>> {
        async move {
            let relations = relations::load(self, relations::extract(&mut query)?).await?;
            self.bind(statement, query, relations)
        }
        .instrument(tracing::info_span!("plan_query"))
        .boxed()
    }

    /// Plans a query whose only table stands for `rows`.
    pub(crate) fn plan_over(&self, rows: LogicalPlan, mut query: Query) -> Result<LogicalPlan> {
        relations::extract(&mut query)?;
        let rows = Relation {
            qualifier: TableReference::bare("rows"),
            source: Source::Plan(Box::new(rows)),
        };
        self.bind(LogicalPlan::default(), query, vec![rows])
    }

    fn bind(
        &self,
        statement: LogicalPlan,
        query: Query,
        relations: Vec<Relation>,
    ) -> Result<LogicalPlan> {
        parse::with_stack(0, || {
            let planner = Planner::new(self);
            let bind = || Binder::new(&planner, relations).plan_query(query);
            let plan = context_provider::around_query(statement, bind)?;
            parse::check_plan(&plan)?;
            let plan = type_resolution::resolve_statement(&planner.time_zone(), plan)?;
            match self.value_limit() {
                Some(limit) => value_sizes::bound_plan(plan, limit),
                None => Ok(plan),
            }
        })
    }

    /// An expression over the columns of `schema`. Its subqueries may refer to them too.
    pub(crate) async fn plan_expr(&self, mut expr: ast::Expr, schema: &DFSchema) -> Result<Expr> {
        let relations = relations::load(self, relations::extract(&mut expr)?).await?;
        parse::with_stack(0, || {
            let planner = Planner::new(self);
            let expr = Binder::new(&planner, relations).plan_expr(expr, schema)?;
            self.resolve_expr(expr, schema)
        })
    }

    pub(super) fn resolve_expr(&self, expr: Expr, schema: &DFSchema) -> Result<Expr> {
        let expr =
            type_resolution::resolve_expr(&time_zone(self.state.config_options()), expr, schema)?;
        match self.value_limit() {
            Some(limit) => value_sizes::bound_expr(expr, limit),
            None => Ok(expr),
        }
    }

    /// For a server's client, the bytes that one call may give for a batch of rows.
    fn value_limit(&self) -> Option<usize> {
        match (&self.sources().allowed, self.state.runtime_env().memory_pool.memory_limit()) {
            (Some(_), MemoryLimit::Finite(limit)) => Some((limit / 8).min(MAX_VALUE_BYTES)),
            _ => None,
        }
    }

    /// The value of an expression that reads no column.
    pub(crate) fn evaluate(&self, expr: ast::Expr) -> BoxFuture<'_, Result<ScalarValue>> {
        async move {
            let schema = DFSchema::empty();
            let expr = self.plan_expr(expr, &schema).await?;
            if matches!(expr, Expr::ScalarSubquery(_)) {
                return plan_err!("a constant is needed here, not a subquery");
            }
            self.value_of(expr)
        }
        .boxed()
    }

    /// The same, for an expression that has been planned.
    pub(crate) fn value_of(&self, expr: Expr) -> Result<ScalarValue> {
        let schema = DFSchema::empty();
        let expr = self.state.create_physical_expr(self.simplify_over(expr, &schema)?, &schema)?;
        let one_row = RecordBatchOptions::new().with_row_count(Some(1));
        let batch =
            RecordBatch::try_new_with_options(schema.inner().clone(), Vec::new(), &one_row)?;
        ScalarValue::try_from_array(&expr.evaluate(&batch)?.into_array(1)?, 0)
    }

    /// Like [`Self::evaluate`], but `"text"` is a string, as it is to Spark: no column is in reach.
    pub(crate) async fn evaluate_argument(&self, expr: ast::Expr) -> Result<ScalarValue> {
        match expr {
            ast::Expr::Identifier(ident) if ident.quote_style == Some('"') => {
                Ok(ident.value.into())
            }
            expr => self.evaluate(expr).await,
        }
    }

    /// Coerces the types of an expression over `schema` and folds its constants, `now()` among them.
    pub(crate) fn simplify_over(&self, expr: Expr, schema: &DFSchema) -> Result<Expr> {
        let context = SimplifyContext::builder()
            .with_schema(Arc::new(schema.clone()))
            .with_config_options(self.state.config_options().clone())
            .with_query_execution_start_time(
                self.state.execution_props().query_execution_start_time,
            );
        let context = context.build();
        let expr = ExprSimplifier::new(context.clone()).coerce(expr, schema)?;
        icesql_rules::simplify::expression(expr, &context)
    }
}

/// The query that a statement holds.
pub(crate) fn query_in(statement: &mut DataFusionStatement) -> Option<&mut Query> {
    match statement {
        DataFusionStatement::Statement(statement) => match statement.as_mut() {
            ast::Statement::Query(query) => Some(query),
            _ => None,
        },
        DataFusionStatement::Explain(explain) => query_in(&mut explain.statement),
        DataFusionStatement::CopyTo(_)
        | DataFusionStatement::CreateExternalTable(_)
        | DataFusionStatement::Reset(_) => None,
    }
}
