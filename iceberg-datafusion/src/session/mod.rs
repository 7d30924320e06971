//! The front door: an [`Engine`] has sessions, a session has a transaction, and that runs [`Statement`]s.

mod attachments;
#[cfg(feature = "internal")]
mod completion;
mod dispatch;
mod engine;
mod memory;
#[cfg(feature = "internal")]
mod one_pass;
mod options;
mod prepared;
#[cfg(feature = "internal")]
mod progress;
mod settings;
mod statement;
mod transaction;

use std::fmt;
use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::logical_expr::planner::TypePlanner;
use datafusion::prelude::{DataFrame, SessionContext};
use datafusion::sql::sqlparser::tokenizer::Span;
use iceberg_core::Table;
use iceberg_core::storage::Storage;
use icesql_functions::Dialect;
use icesql_rules::type_resolution;
use parking_lot::RwLock;

use self::attachments::Attachments;
pub use self::engine::Engine;
#[cfg(feature = "internal")]
pub use self::one_pass::one_pass_table;
pub use self::options::SessionOptions;
use self::prepared::PreparedStatements;
#[cfg(feature = "internal")]
pub use self::progress::Watcher;
use self::settings::Settings;
pub use self::statement::{Description, Statement};
use self::transaction::TransactionSlot;
pub use self::transaction::TransactionStatus;
use crate::SqlError;
use crate::planner::{Sources, StatementContext, TemporaryViews, Variables};
use crate::provider::read_only::ReadOnly;
use crate::syntax::parse;

/// Runs SQL on Iceberg catalogs and tables: queries with time travel, DDL, DML and procedures.
///
/// Clones are the same session, with one transaction. An [`Engine`] makes independent ones.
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
    type_planner: Option<Arc<dyn TypePlanner>>,
    attachments: RwLock<Attachments>,
    temporary_views: Arc<TemporaryViews>,
    prepared: PreparedStatements,
    settings: RwLock<Settings>,
    transaction: TransactionSlot,
}

/// What a statement gave.
#[non_exhaustive]
pub enum Outcome {
    /// The result of a query, SHOW, DESCRIBE or CALL. A query runs as its rows are read.
    Rows(SendableRecordBatchStream),
    /// How many rows INSERT, UPDATE, DELETE, MERGE or COPY affected. Outside a transaction, the change is committed.
    Changed(u64),
    /// The file that `COPY … TO STDOUT` gives, in pieces. Its query runs as they are read.
    Bytes(futures::stream::BoxStream<'static, datafusion::error::Result<bytes::Bytes>>),
    /// A line for people that says what any other statement did, CREATE TABLE ... AS among them.
    Done(String),
}

impl IcebergSession {
    /// A session with an [`Engine`] of its own, and no catalog yet.
    pub fn new(options: SessionOptions) -> Result<Self, SqlError> {
        Engine::new(options)?.session()
    }

    /// Adds Iceberg's SQL to an application's session, which keeps its tables, functions and settings.
    ///
    /// `context` gains the [optimizer rules](crate::optimizer) and a data cache, and later each
    /// catalog that is attached. It loses its prepared statements.
    pub fn from_context(
        context: SessionContext,
        options: SessionOptions,
    ) -> Result<Self, SqlError> {
        Engine::adopt(context, options)
    }

    fn around(
        context: SessionContext,
        storage: Storage,
        read_only: bool,
        type_planner: Option<Arc<dyn TypePlanner>>,
    ) -> Self {
        let sources = Sources::new(storage);
        Self(Arc::new(Shared {
            context,
            read_only,
            type_planner,
            attachments: RwLock::new(Attachments::new(sources)),
            temporary_views: Arc::default(),
            prepared: PreparedStatements::default(),
            settings: RwLock::default(),
            transaction: TransactionSlot::default(),
        }))
    }

    /// The DataFusion session, for registering functions and tables or changing settings.
    ///
    /// Its own `sql` method reads the attached catalogs too, but knows only DataFusion's SQL, takes no part in
    /// a transaction, and is not bound by [read-only](SessionOptions::with_read_only).
    pub fn context(&self) -> &SessionContext {
        &self.0.context
    }

    /// Runs one statement. [`script::split`](crate::script::split) cuts a script into statements.
    ///
    /// Dropping the future, or the stream of rows, cancels the statement. A change that is cancelled
    /// is either committed whole or not at all.
    ///
    /// After `BEGIN`, changes wait for `COMMIT`. An error, or a future that is dropped, then
    /// [fails the transaction](TransactionStatus::Failed).
    pub async fn execute(&self, sql: &str) -> Result<Outcome, SqlError> {
        self.prepare(sql)?.execute().await
    }

    /// Parses one statement, to be [described](Statement::describe) or run any number of times.
    pub fn prepare(&self, sql: &str) -> Result<Statement, SqlError> {
        Statement::parse(self, sql, self.dialect(), Variables::default())
    }

    /// Like [`prepare`](Self::prepare), with values for `$name` that only this statement sees.
    pub fn prepare_with(
        &self,
        sql: &str,
        variables: impl IntoIterator<Item = (String, ScalarValue)>,
    ) -> Result<Statement, SqlError> {
        let mut own = Variables::default();
        for (name, value) in variables {
            own.set(&name, Some(statement::in_session_zone(value)?))?;
        }
        Statement::parse(self, sql, self.dialect(), own)
    }

    /// Like [`prepare`](Self::prepare), whatever the session's dialect.
    #[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
    pub(crate) fn prepare_in(&self, sql: &str, dialect: Dialect) -> Result<Statement, SqlError> {
        Statement::parse(self, sql, dialect, Variables::default())
    }

    /// Plans a query without running it. The data frame keeps reading the snapshots that are current now.
    pub async fn query(&self, sql: &str) -> Result<DataFrame, SqlError> {
        let plan = |context: StatementContext| async move {
            let variables = &context.environment().variables;
            let query = parse::query_with(sql, context.dialect(), &|name| variables.text(name))?;
            let plan = context.plan_query(*query).await?;
            // The application may add to the plan.
            let mut state = context.state().clone();
            type_resolution::set_resolved(&mut state, false);
            Ok(DataFrame::new(state, plan))
        };
        self.in_transaction(plan).await.map_err(|error| SqlError::new(error, sql))
    }

    /// The latest version of the table that `name` means in SQL, such as `nyc.taxis`.
    ///
    /// Inside a transaction it is the transaction's version, and what is committed to it waits for `COMMIT`.
    pub async fn load_table(&self, name: &str) -> Result<Table, SqlError> {
        let context = self.statement_context()?;
        let table = context.table(&parse::name_in_text(name, Span::empty())?).await?;
        Ok(ReadOnly::apply(context.state(), table))
    }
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
            Self::Bytes(_) => f.write_str("Bytes"),
            Self::Done(message) => f.debug_tuple("Done").field(message).finish(),
        }
    }
}
