//! The front door: a DataFusion session that speaks Iceberg's SQL.

mod attachments;
mod completion;
mod dispatch;
mod kept;
mod memory;
mod options;

use std::fmt;
use std::future::poll_fn;
use std::sync::Arc;

use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{FunctionRegistry, SendableRecordBatchStream, SessionStateBuilder};
use datafusion::logical_expr::planner::TypePlanner;
use datafusion::prelude::{DataFrame, SessionConfig, SessionContext};
use datafusion::sql::sqlparser::tokenizer::Span;
use iceberg_core::Table;
use parking_lot::RwLock;

use self::attachments::Attachments;
pub(crate) use self::attachments::Place;
pub use self::options::SessionOptions;
use crate::scan::DataCache;
use crate::sql::{StatementContext, parse, settle};
use crate::{SqlError, files, optimizer};

/// Rows in a batch. Larger batches than DataFusion's default make scans and joins faster.
const BATCH_ROWS: usize = 32_768;

/// Runs SQL on Iceberg catalogs and tables: queries with time travel, DDL, DML and procedures.
///
/// Clones share their catalogs, settings and current namespace.
///
/// ```
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// use iceberg_datafusion::{IcebergSession, SessionOptions};
///
/// let session = IcebergSession::new(SessionOptions::default())?;
/// session.attach("demo", "memory:", Default::default())?;
/// session.execute("CREATE TABLE trips AS SELECT 1 AS id").await?;
/// assert_eq!(session.query("SELECT * FROM trips.snapshots").await?.count().await?, 1);
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct IcebergSession(Arc<Shared>);

struct Shared {
    context: SessionContext,
    read_only: bool,
    /// The application's, which the session state does not give out.
    type_planner: Option<Arc<dyn TypePlanner>>,
    attachments: RwLock<Attachments>,
    kept: kept::Kept,
}

/// What a statement gave.
#[non_exhaustive]
pub enum Outcome {
    /// The result of a query, SHOW, DESCRIBE or CALL. A query runs as its rows are read.
    Rows(SendableRecordBatchStream),
    /// How many rows INSERT, UPDATE, DELETE, MERGE or COPY affected. The change is committed.
    Changed(u64),
    /// A line for people that says what any other statement did, CREATE TABLE ... AS among them.
    Done(String),
}

impl IcebergSession {
    /// A session of its own, with no catalog yet.
    pub fn new(options: SessionOptions) -> Result<Self, SqlError> {
        let mut config = SessionConfig::new().with_batch_size(BATCH_ROWS);
        config.options_mut().execution.time_zone = Some("UTC".to_owned());
        let mut builder = SessionStateBuilder::new().with_config(config).with_default_features();
        let type_planner = builder.type_planner().clone();
        let mut state = equip(builder, &options)?.build();
        files::register_functions(&mut state)?;
        Ok(Self::around(SessionContext::from(state), &options, type_planner))
    }

    /// Adds Iceberg's SQL to an application's session, which keeps its tables, functions and settings.
    ///
    /// `context` gains the [optimizer rules](crate::optimizer) and a data cache, and later each
    /// catalog that is attached. It loses its prepared statements.
    pub fn from_context(
        context: SessionContext,
        options: SessionOptions,
    ) -> Result<Self, SqlError> {
        let before = context.state();
        let functions: Vec<_> = before.scalar_functions().values().cloned().collect();
        let mut builder =
            SessionStateBuilder::new_from_existing(before).with_session_id(context.session_id());
        let type_planner = builder.type_planner().clone();
        let mut state = equip(builder, &options)?.build();
        files::register_functions(&mut state)?;
        for function in functions {
            if state.scalar_functions().get(function.name()) != Some(&function) {
                state.register_udf(function)?;
            }
        }
        crate::functions::replacements::register(&mut state)?;
        *context.state_ref().write() = state;
        Ok(Self::around(context, &options, type_planner))
    }

    fn around(
        context: SessionContext,
        options: &SessionOptions,
        type_planner: Option<Arc<dyn TypePlanner>>,
    ) -> Self {
        Self(Arc::new(Shared {
            context,
            read_only: options.read_only,
            type_planner,
            attachments: RwLock::default(),
            kept: kept::Kept::default(),
        }))
    }

    pub(crate) fn kept(&self) -> &kept::Kept {
        &self.0.kept
    }

    /// The DataFusion session, for registering functions and tables or changing settings.
    ///
    /// Its own `sql` method reads the attached catalogs too, but knows only DataFusion's SQL and is
    /// not bound by [read-only](SessionOptions::with_read_only).
    pub fn context(&self) -> &SessionContext {
        &self.0.context
    }

    /// Runs one statement. [`script::split`](crate::script::split) cuts a script into statements.
    ///
    /// Dropping the future, or the stream of rows, cancels the statement. A change that is cancelled
    /// is either committed whole or not at all.
    pub async fn execute(&self, sql: &str) -> Result<Outcome, SqlError> {
        // Not all of DataFusion's optimizer guards its own recursion.
        let mut statement = Box::pin(dispatch::execute(self, sql));
        let outcome = poll_fn(|task| parse::with_stack(0, || statement.as_mut().poll(task))).await;
        outcome.map_err(|error| SqlError::new(error, sql))
    }

    /// Plans a query without running it. The data frame keeps reading the snapshots that are current now.
    pub async fn query(&self, sql: &str) -> Result<DataFrame, SqlError> {
        let context = StatementContext::new(self);
        let plan = async { context.plan_query(*parse::query(sql)?).await };
        let plan = plan.await.map_err(|error| SqlError::new(error, sql))?;
        // The application may add to the plan.
        let mut state = context.state().clone();
        settle::set_settled(&mut state, false);
        Ok(DataFrame::new(state, plan))
    }

    /// The latest version of the table that `name` means in SQL, such as `nyc.taxis`.
    pub async fn load_table(&self, name: &str) -> Result<Table, SqlError> {
        Ok(StatementContext::new(self).table(&parse::name_in_text(name, Span::empty())?).await?)
    }

    pub(crate) fn is_read_only(&self) -> bool {
        self.0.read_only
    }

    pub(crate) fn type_planner(&self) -> Option<Arc<dyn TypePlanner>> {
        self.0.type_planner.clone()
    }
}

fn equip(
    mut builder: SessionStateBuilder,
    options: &SessionOptions,
) -> Result<SessionStateBuilder, SqlError> {
    let config = builder.config().get_or_insert_default();
    if options.data_cache.is_some() || config.get_extension::<DataCache>().is_none() {
        config.set_extension(Arc::new(DataCache::new(options.data_cache_bytes())));
    }
    if let Some(bytes) = options.memory_limit {
        let runtime = builder
            .runtime_env()
            .as_deref()
            .map_or_else(RuntimeEnvBuilder::new, RuntimeEnvBuilder::from_runtime_env);
        // When memory runs out, the error names the largest user.
        let pool = memory::LimitedPool::new(bytes);
        let runtime = runtime.with_memory_pool(Arc::new(pool)).build_arc()?;
        // Left alone, one sort's merge takes the whole pool, and the sorts beside it fail.
        runtime.disk_manager.set_max_spill_merge_fan_in(4);
        builder = builder.with_runtime_env(runtime);
    }
    optimizer::try_install(&mut builder)?;
    Ok(builder)
}

impl fmt::Debug for IcebergSession {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut session = f.debug_struct("IcebergSession");
        session
            .field("catalogs", &self.catalog_names())
            .field("read_only", &self.0.read_only)
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rows(rows) => f.debug_tuple("Rows").field(&rows.schema()).finish(),
            Self::Changed(rows) => f.debug_tuple("Changed").field(rows).finish(),
            Self::Done(message) => f.debug_tuple("Done").field(message).finish(),
        }
    }
}
