//! A statement that has been parsed, and can be described, given values and run.

use std::fmt;
use std::future::poll_fn;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::Query;
use futures::FutureExt;
use futures::future::BoxFuture;
use icesql_functions::Dialect;
use icesql_functions::time::cast::labelled;
use tracing::Instrument;

use super::{IcebergSession, Outcome, dispatch};
use crate::SqlError;
use crate::error::ErrorKind;
use crate::planner::{Parameters, StatementContext, Variables, query_in};
use crate::syntax::ast::ddl::Ddl;
use crate::syntax::{ast, parse};

/// One statement of a session, from [`IcebergSession::prepare`]. Cheap to clone.
///
/// It is planned each time that it runs, with the tables, settings and transaction that the session has then.
///
/// ```
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # use iceberg_datafusion::arrow::datatypes::DataType;
/// # use iceberg_datafusion::{IcebergSession, SessionOptions};
/// # let session = IcebergSession::new(SessionOptions::default())?;
/// # session.attach("demo", "memory:", Default::default())?;
/// session.execute("CREATE TABLE trips (id INT, city STRING)").await?;
/// let insert = session.prepare("INSERT INTO trips VALUES ($1, $2)")?;
/// assert_eq!(insert.describe().await?.parameters, [Some(DataType::Int32), Some(DataType::Utf8)]);
/// insert.bind([1.into(), "L'Aquila".into()])?.execute().await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Statement {
    session: IcebergSession,
    parsed: Arc<Parsed>,
    values: Option<Arc<[ScalarValue]>>,
}

struct Parsed {
    sql: String,
    tree: ast::Statement,
    parameters: usize,
    dialect: Dialect,
    /// Variables of this statement alone, which hide the session's.
    variables: Variables,
}

/// What a [`Statement`] takes and gives.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Description {
    /// The type of `$1`, `$2` and so on, where the statement tells. Bind a value in its own type: converting it to
    /// this one first could round it.
    pub parameters: Vec<Option<DataType>>,
    /// The columns, if the outcome is [`Outcome::Rows`].
    pub columns: Option<SchemaRef>,
}

impl Statement {
    pub(super) fn parse(
        session: &IcebergSession,
        sql: &str,
        dialect: Dialect,
        own: Variables,
    ) -> Result<Self, SqlError> {
        let variables = session.settings().variables;
        let text = |name: &str| own.text(name).or_else(|| variables.text(name));
        let parsed = parse::statement(sql, dialect, &text).and_then(|tree| {
            let is_prepare = matches!(tree, ast::Statement::Prepare { .. });
            let parameters = if is_prepare { 0 } else { parse::parameter_count(sql, dialect)? };
            Ok(Parsed { sql: sql.to_owned(), tree, parameters, dialect, variables: own.clone() })
        });
        let parsed = parsed.inspect_err(|_| session.0.transaction.fail_open());
        let parsed = Arc::new(parsed.map_err(|error| SqlError::new(error, sql))?);
        Ok(Self { session: session.clone(), parsed, values: None })
    }

    /// What kind of statement it is, such as `SELECT`, `MERGE` or `CREATE TABLE`.
    pub fn tag(&self) -> &'static str {
        self.parsed.tree.tag()
    }

    /// Its [tag](Self::tag) or, for `EXECUTE`, that of the statement that it runs.
    #[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
    pub(crate) fn effective_tag(&self) -> &'static str {
        match &self.parsed.tree {
            ast::Statement::Execute { name, .. }
                if let Some(prepared) = self.session.0.prepared.get(name) =>
            {
                prepared.statement.tag()
            }
            tree => tree.tag(),
        }
    }

    /// Whether it makes a change that a transaction can hold, so that a driver may begin one for it.
    #[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
    pub(crate) fn is_transactional_change(&self) -> bool {
        match &self.parsed.tree {
            ast::Statement::Ddl(ddl) => !matches!(
                ddl,
                Ddl::AlterNamespace { .. }
                    | Ddl::DropNamespace { .. }
                    | Ddl::AlterView { .. }
                    | Ddl::DropTable { purge: true, .. }
                    | Ddl::DropMaterializedView { purge: true, .. }
            ),
            ast::Statement::Execute { .. } => self.effective_tag() != "SELECT",
            ast::Statement::Refresh(refresh) => {
                matches!(refresh, ast::Refresh::One { explains: false, .. })
            }
            tree => matches!(tree, ast::Statement::Dml(_)),
        }
    }

    /// The syntax tree, if it is a query and has no clone yet.
    #[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
    pub(crate) fn query_mut(&mut self) -> Option<&mut Query> {
        match &mut Arc::get_mut(&mut self.parsed)?.tree {
            ast::Statement::DataFusion(statement) => query_in(statement),
            _ => None,
        }
    }

    fn configure(&self, context: &StatementContext, parameters: Parameters) -> StatementContext {
        let context = context.with_parameters(parameters).in_dialect(self.parsed.dialect);
        match self.parsed.variables.over(&context.environment().variables) {
            Some(variables) => context.with_variables(variables),
            None => context,
        }
    }

    /// How many values it takes: the highest `$n` in it.
    pub fn parameter_count(&self) -> usize {
        self.parsed.parameters
    }

    /// The same statement, with values for `$1`, `$2` and so on. A value is never read as SQL.
    pub fn bind(&self, values: impl IntoIterator<Item = ScalarValue>) -> Result<Self, SqlError> {
        let values: Arc<[_]> = values.into_iter().map(in_session_zone).collect::<Result<_>>()?;
        let (wanted, given) = (self.parameter_count(), values.len());
        if wanted != given {
            let message =
                format!("the number of parameters is {wanted}, but that of values is {given}");
            return Err(ErrorKind::InvalidStatement.error(message).into());
        }
        Ok(Self { values: Some(values), ..self.clone() })
    }

    /// Plans the statement without running it.
    ///
    /// A column that is computed from a parameter has its final type only once the values are [bound](Self::bind).
    pub async fn describe(&self) -> Result<Description, SqlError> {
        let parameters = self.values.clone().map_or_else(Parameters::unbound, Parameters::Bound);
        let describe = |context: StatementContext| {
            let context = self.configure(&context, parameters.clone());
            async move { dispatch::describe(&self.session, &context, &self.parsed.tree).await }
        };
        let columns = match self.parsed.tree {
            ast::Statement::Transaction(_) => None,
            _ => self.finish(self.session.in_transaction(describe).boxed()).await?,
        };
        let parameters = (1..=self.parameter_count()).map(|number| parameters.data_type(number));
        Ok(Description { parameters: parameters.collect(), columns })
    }

    /// Runs the statement, as [`IcebergSession::execute`] does.
    pub async fn execute(&self) -> Result<Outcome, SqlError> {
        let session = &self.session;
        let execute = |context: StatementContext| async move {
            let parameters = self.values.clone().map(Parameters::Bound).unwrap_or_default();
            let context = self.configure(&context, parameters);
            Ok(match dispatch::execute(session, &context, &self.parsed.tree).await? {
                Outcome::Rows(rows) => Outcome::Rows(session.watch_rows(&context, rows)),
                other => other,
            })
        };
        let outcome = async {
            match self.parsed.tree {
                ast::Statement::Transaction(control) => {
                    Ok(Outcome::Done(session.control_transaction(control).await?.to_owned()))
                }
                _ => session.in_transaction(execute).await,
            }
        };
        // The text stays out of the span, as it may hold secrets.
        self.finish(outcome.instrument(tracing::info_span!("statement", tag = self.tag())).boxed())
            .await
    }

    async fn finish<T>(&self, mut work: BoxFuture<'_, Result<T>>) -> Result<T, SqlError> {
        // Not all of DataFusion's optimizer guards its own recursion.
        let outcome = poll_fn(|task| parse::with_stack(0, || work.as_mut().poll(task))).await;
        outcome.map_err(|error| SqlError::new(error, &self.parsed.sql))
    }
}

/// Drops the zone of each instant in a value, so that it is read in the session's zone as a column's are.
pub(super) fn in_session_zone(value: ScalarValue) -> Result<ScalarValue> {
    let neutral = labelled(&value.data_type(), "UTC", true);
    if neutral == value.data_type() { Ok(value) } else { value.cast_to(&neutral) }
}

impl fmt::Debug for Statement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Statement").field("tag", &self.tag()).finish_non_exhaustive()
    }
}
