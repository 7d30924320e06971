//! What one statement sees while it is planned and run.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::common::{DFSchema, ScalarValue, TableReference, plan_err};
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::sql::parser::Statement as DataFusionStatement;
use datafusion::sql::sqlparser::ast::{self, Ident, ObjectName, Query, TableFactor};
use futures::FutureExt;
use futures::future::BoxFuture;
use iceberg_core::Table;
use iceberg_core::catalog::TableIdent;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::bind::Binder;
use super::error::error_at;
use super::lookup::{self, Found};
use super::planner::{self, Planner};
use super::{names, parse, relations, settle, versions};
use crate::error::external;
use crate::pinned::PinnedTables;
use crate::session::{IcebergSession, Place};

/// Plans the queries and expressions of one statement.
///
/// However often the statement names a table, it sees one version of that table's metadata: the
/// latest at the time of the first mention. Clones share those versions.
#[derive(Clone)]
pub(crate) struct StatementContext {
    session: IcebergSession,
    state: Arc<SessionState>,
    place: Place,
    /// The views whose definitions are being planned, outermost first.
    views: Vec<String>,
    /// Whether the plan is kept for later statements, and so must follow its tables.
    kept: bool,
    seen: Arc<Seen>,
}

#[derive(Default)]
struct Seen {
    /// By name and depth, so that a view only ever waits for deeper ones.
    views: Mutex<HashMap<(String, usize), PlannedView>>,
    reads_once: AtomicBool,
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
    pub(crate) fn new(session: &IcebergSession) -> Self {
        let mut state = session.context().state();
        PinnedTables::install(&mut state);
        settle::set_settled(&mut state, true);
        Self {
            session: session.clone(),
            state: Arc::new(state),
            place: session.place(),
            views: Vec::new(),
            kept: false,
            seen: Arc::default(),
        }
    }

    pub(crate) fn session(&self) -> &IcebergSession {
        &self.session
    }

    pub(crate) fn state(&self) -> &SessionState {
        &self.state
    }

    /// The catalog and namespace that complete a short name.
    pub(crate) fn place(&self) -> &Place {
        &self.place
    }

    /// A context for another attempt at the statement, which loads every table again.
    pub(crate) fn for_retry(&self) -> Self {
        let mut state = SessionState::clone(&self.state);
        PinnedTables::install(&mut state);
        Self { state: Arc::new(state), seen: Arc::default(), ..self.clone() }
    }

    /// The versions of the tables that this attempt sees, and which of them it has read.
    pub(crate) fn pinned(&self) -> Arc<PinnedTables> {
        PinnedTables::of(self.state())
    }

    /// Whether something planned so far may not give the same rows if it is read again.
    pub(crate) fn reads_once(&self) -> bool {
        self.seen.reads_once.load(Ordering::Relaxed)
    }

    pub(super) fn note_reads_once(&self) {
        self.seen.reads_once.store(true, Ordering::Relaxed);
    }

    pub(crate) fn check_may_write(&self) -> Result<()> {
        if !self.session.is_read_only() {
            return Ok(());
        }
        let refusal = "the session is read-only, and this statement would write".to_owned();
        Err(external(iceberg_core::Error::ReadOnly(refusal)))
    }

    /// The same statement, with the catalog `name` current.
    pub(crate) fn in_catalog(&self, name: &Ident) -> Result<Self> {
        Ok(self.at(self.place.in_catalog(self.session.require_catalog(name)?)))
    }

    /// The same statement, with `place` current.
    pub(crate) fn at(&self, place: Place) -> Self {
        Self { place, ..self.clone() }
    }

    /// The context for the query of the view `name`, whose short names are relative to `place`.
    pub(crate) fn in_view(&self, name: String, place: Place) -> Result<Self> {
        const MAX_VIEW_DEPTH: usize = 16;
        if self.views.contains(&name) {
            return plan_err!("the view {name} refers to itself");
        }
        if self.views.len() == MAX_VIEW_DEPTH {
            return plan_err!("views refer to each other more than {MAX_VIEW_DEPTH} levels deep");
        }
        let mut inner = self.at(place);
        inner.views.push(name);
        Ok(inner)
    }

    /// Holds the plan of the view that this context is in, which is made once however often it is named.
    pub(super) fn planned_view(&self) -> PlannedView {
        let key = (self.views.last().cloned().unwrap_or_default(), self.views.len());
        Arc::clone(self.seen.views.lock().entry(key).or_default())
    }

    /// A view is shared with others, so it cannot see what only this session has.
    pub(super) fn is_in_view(&self) -> bool {
        !self.views.is_empty()
    }

    /// The context for a plan that later statements will run.
    pub(crate) fn for_kept_plan(&self) -> Self {
        Self { kept: true, ..self.clone() }
    }

    pub(super) fn is_kept(&self) -> bool {
        self.kept
    }

    /// The version of a table that this statement sees, from `load` if this is its first mention.
    pub(super) async fn pin(
        &self,
        catalog: &str,
        ident: &TableIdent,
        load: BoxFuture<'_, iceberg_core::Result<Table>>,
    ) -> iceberg_core::Result<Table> {
        self.pinned().named(catalog, ident, load).await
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
        self.plan_query(*planner::select_all_from(relation)?).await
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
            let query = std::mem::replace(query, *parse::query("SELECT 1")?);
            let statement = Planner::new(self).statement(statement)?;
            self.plan_within(statement, query).await
        }
        .boxed()
    }

    /// Plans a query, as a part of `statement` if that is EXPLAIN or PREPARE.
    fn plan_within(
        &self,
        statement: LogicalPlan,
        mut query: Query,
    ) -> BoxFuture<'_, Result<LogicalPlan>> {
        async move {
            let relations = relations::load(self, relations::extract(&mut query)?).await?;
            parse::with_stack(0, || {
                let planner = Planner::new(self);
                let bind = |parameters: &[_]| {
                    Binder::new(&planner, relations).plan_query(query, parameters)
                };
                let plan = planner::around_query(statement, bind)?;
                parse::check_plan(&plan)?;
                settle::settle_statement(&planner.time_zone(), plan)
            })
        }
        .boxed()
    }

    /// An expression over the columns of `schema`. Its subqueries may refer to them too.
    pub(crate) async fn plan_expr(&self, mut expr: ast::Expr, schema: &DFSchema) -> Result<Expr> {
        let relations = relations::load(self, relations::extract(&mut expr)?).await?;
        parse::with_stack(0, || {
            let planner = Planner::new(self);
            let expr = Binder::new(&planner, relations).plan_expr(expr, schema)?;
            settle::settle_expr(&planner.time_zone(), expr, schema)
        })
    }

    /// The value of an expression that reads no column.
    pub(crate) fn evaluate(&self, expr: ast::Expr) -> BoxFuture<'_, Result<ScalarValue>> {
        async move {
            let schema = DFSchema::empty();
            let expr = self.plan_expr(expr, &schema).await?;
            if matches!(expr, Expr::ScalarSubquery(_)) {
                return plan_err!("a constant is needed here, not a subquery");
            }
            let expr =
                self.state.create_physical_expr(self.simplify_over(expr, &schema)?, &schema)?;
            let one_row = RecordBatchOptions::new().with_row_count(Some(1));
            let batch =
                RecordBatch::try_new_with_options(schema.inner().clone(), Vec::new(), &one_row)?;
            ScalarValue::try_from_array(&expr.evaluate(&batch)?.into_array(1)?, 0)
        }
        .boxed()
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

    /// Settles the types of an expression over `schema` and folds its constants, `now()` among them.
    pub(crate) fn simplify_over(&self, expr: Expr, schema: &DFSchema) -> Result<Expr> {
        let context = SimplifyContext::builder()
            .with_schema(Arc::new(schema.clone()))
            .with_config_options(self.state.config_options().clone())
            .with_query_execution_start_time(
                self.state.execution_props().query_execution_start_time,
            );
        let context = context.build();
        let expr = ExprSimplifier::new(context.clone()).coerce(expr, schema)?;
        crate::optimizer::simplify::expression(expr, &context)
    }
}

/// The query that a statement holds.
fn query_in(statement: &mut DataFusionStatement) -> Option<&mut Query> {
    fn query_in_sql(statement: &mut ast::Statement) -> Option<&mut Query> {
        match statement {
            ast::Statement::Query(query) => Some(query),
            ast::Statement::Prepare { statement, .. } => query_in_sql(statement),
            _ => None,
        }
    }
    match statement {
        DataFusionStatement::Statement(statement) => query_in_sql(statement),
        DataFusionStatement::Explain(explain) => query_in(&mut explain.statement),
        DataFusionStatement::CopyTo(_)
        | DataFusionStatement::CreateExternalTable(_)
        | DataFusionStatement::Reset(_) => None,
    }
}
