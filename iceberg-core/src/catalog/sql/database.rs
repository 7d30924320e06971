//! Connections to SQLite, PostgreSQL and MySQL, and what their failures mean.

use std::path::{Path, PathBuf};
use std::time::Duration;

use parking_lot::Mutex;
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use sqlx::any::AnyRow;
use sqlx::{AnyConnection, AssertSqlSafe, Column, Connection, Row as _};
use tokio::time::timeout;

use crate::error::Source;
use crate::spec::Properties;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Longer than SQLite's wait for another process's lock.
const STATEMENT_TIMEOUT: Duration = Duration::from_secs(90);
/// Below `EXTRA`, a power cut can bring the journal back and undo a commit that was acknowledged.
const SQLITE_SETUP: [&str; 2] = ["PRAGMA busy_timeout = 60000", "PRAGMA synchronous = EXTRA"];
const MAX_IDLE_CONNECTIONS: usize = 4;

pub(super) enum Server {
    Sqlite(PathBuf),
    /// Each holds a URL, perhaps with a password.
    Postgres(String),
    MySql(String),
}

/// SQL with a `?` for each of its values.
pub(super) struct Statement {
    sql: String,
    values: Vec<String>,
    must_match: bool,
}

impl Statement {
    pub(super) fn new(sql: impl Into<String>, values: &[&str]) -> Self {
        let values = values.iter().map(|value| (*value).to_owned()).collect();
        Self { sql: sql.into(), values, must_match: false }
    }

    /// Makes a change fail unless this matches a row.
    pub(super) fn matching(self) -> Self {
        Self { must_match: true, ..self }
    }
}

/// The text in a row, by lower-case column name. Nulls are absent.
pub(super) type Row = Properties;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Cause {
    MissingTable,
    MissingColumn,
    /// A duplicate key, or a lost race between transactions.
    Collision,
    /// Any other failure that certainly changed nothing.
    Refused,
    /// The server could not be reached, so nothing changed.
    Unreachable,
    /// The statement may have taken effect.
    Interrupted,
}

#[derive(Debug)]
pub(super) struct Failure {
    pub(super) cause: Cause,
    pub(super) message: String,
    pub(super) source: Option<Source>,
}

impl Failure {
    pub(super) fn new(cause: Cause, message: impl ToString) -> Self {
        Self { cause, message: message.to_string(), source: None }
    }

    fn because(self, source: sqlx::Error) -> Self {
        Self { source: Some(source.into()), ..self }
    }
}

/// Connects on first use. It has a few lines of its own in place of sqlx's pool, which retries a
/// refused connection until it times out and then reports only that.
pub(super) struct Database {
    server: Server,
    idle: Mutex<Vec<AnyConnection>>,
}

impl Database {
    pub(super) fn new(server: Server) -> Self {
        Self { server, idle: Mutex::default() }
    }

    pub(super) fn server(&self) -> &Server {
        &self.server
    }

    /// The rows of a query. A table or SQLite file that does not exist yet has none.
    pub(super) async fn rows(&self, statement: Statement) -> Result<Vec<Row>, Failure> {
        if matches!(&self.server, Server::Sqlite(file) if file.try_exists().is_ok_and(|exists| !exists))
        {
            return Ok(Vec::new());
        }
        let mut connection = self.connection().await?;
        let outcome =
            timeout(STATEMENT_TIMEOUT, self.prepare(&statement).fetch_all(&mut connection)).await;
        match self.release(connection, outcome) {
            Err(failure) if failure.cause == Cause::MissingTable => Ok(Vec::new()),
            rows => Ok(rows?.iter().map(texts).collect()),
        }
    }

    /// Runs statements in one transaction. False, with nothing changed, if one that must match a row matches none.
    pub(super) async fn change(&self, statements: &[Statement]) -> Result<bool, Failure> {
        let mut connection = self.connection().await?;
        let run = async {
            if let [only] = statements {
                return self.execute(only, &mut connection).await;
            }
            let mut transaction = connection.begin().await?;
            for statement in statements {
                if !self.execute(statement, &mut transaction).await? {
                    return transaction.rollback().await.map(|()| false);
                }
            }
            transaction.commit().await.map(|()| true)
        };
        let outcome = timeout(STATEMENT_TIMEOUT, run).await;
        self.release(connection, outcome)
    }

    async fn execute(
        &self,
        statement: &Statement,
        connection: &mut AnyConnection,
    ) -> sqlx::Result<bool> {
        let matched = self.prepare(statement).execute(connection).await?.rows_affected();
        Ok(matched > 0 || !statement.must_match)
    }

    fn prepare<'a>(
        &self,
        statement: &Statement,
    ) -> sqlx::query::Query<'a, sqlx::Any, sqlx::any::AnyArguments> {
        let mut sql = statement.sql.clone();
        if let Server::Postgres(_) = self.server {
            sql = (1..=statement.values.len())
                .fold(sql, |sql, number| sql.replacen('?', &format!("${number}"), 1));
        }
        statement
            .values
            .iter()
            .fold(sqlx::query(AssertSqlSafe(sql)), |query, value| query.bind(value.clone()))
    }

    async fn connection(&self) -> Result<AnyConnection, Failure> {
        let idle = self.idle.lock().pop();
        if let Some(mut connection) = idle
            && let Ok(Ok(())) = timeout(CONNECT_TIMEOUT, connection.ping()).await
        {
            return Ok(connection);
        }
        sqlx::any::install_default_drivers();
        match &self.server {
            Server::Sqlite(file) => open_sqlite(file).await.map_err(|error| {
                Failure::new(Cause::Refused, format!("cannot open {}: {error}", file.display()))
            }),
            Server::Postgres(url) | Server::MySql(url) => {
                let connected =
                    timeout(CONNECT_TIMEOUT, AnyConnection::connect(url)).await.map_err(|_| {
                        let message =
                            format!("cannot connect: no answer within {CONNECT_TIMEOUT:?}");
                        Failure::new(Cause::Unreachable, message)
                    })?;
                connected.map_err(|error| {
                    let is_network = matches!(error, sqlx::Error::Io(_));
                    let cause = if is_network { Cause::Unreachable } else { Cause::Refused };
                    Failure::new(cause, format!("cannot connect: {error}")).because(error)
                })
            }
        }
    }

    /// Keeps the connection only after a success, so that no broken or half-finished one is reused.
    fn release<T>(
        &self,
        connection: AnyConnection,
        outcome: Result<sqlx::Result<T>, tokio::time::error::Elapsed>,
    ) -> Result<T, Failure> {
        let outcome = outcome.map_err(|_| {
            Failure::new(Cause::Interrupted, format!("no answer within {STATEMENT_TIMEOUT:?}"))
        })?;
        let value = outcome.map_err(|error| match &self.server {
            Server::Sqlite(file) => {
                Failure::new(sqlite_cause(&error), format!("{}: {error}", file.display()))
            }
            _ => Failure::new(server_cause(&error), &error).because(error),
        })?;
        let mut idle = self.idle.lock();
        if idle.len() < MAX_IDLE_CONNECTIONS {
            idle.push(connection);
        }
        Ok(value)
    }
}

async fn open_sqlite(file: &Path) -> sqlx::Result<AnyConnection> {
    if let Some(folder) = file.parent() {
        std::fs::create_dir_all(folder)?;
    }
    let path = percent_encode(file.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC);
    let mut connection = AnyConnection::connect(&format!("sqlite:{path}?mode=rwc")).await?;
    for setting in SQLITE_SETUP {
        sqlx::query(setting).execute(&mut connection).await?;
    }
    Ok(connection)
}

fn sqlite_cause(error: &sqlx::Error) -> Cause {
    const IO_ERROR: i32 = 10;
    let Some(error) = error.as_database_error() else { return Cause::Interrupted };
    match error.message() {
        _ if error.is_unique_violation() => Cause::Collision,
        message if message.starts_with("no such table") => Cause::MissingTable,
        message if message.contains("has no column named") => Cause::MissingColumn,
        _ if error
            .code()
            .and_then(|code| code.parse::<i32>().ok())
            .is_some_and(|code| code & 0xff == IO_ERROR) =>
        {
            Cause::Interrupted
        }
        _ => Cause::Refused,
    }
}

/// By SQLSTATE. Only the classes that reject a statement as such prove that it did nothing.
fn server_cause(error: &sqlx::Error) -> Cause {
    let Some(error) = error.as_database_error() else { return Cause::Interrupted };
    match error.code().as_deref().unwrap_or_default() {
        _ if error.is_unique_violation() => Cause::Collision,
        "40001" | "40P01" | "42P07" | "42710" => Cause::Collision,
        "42P01" | "42S02" => Cause::MissingTable,
        "42703" | "42S22" => Cause::MissingColumn,
        code if ["22", "23", "25", "28", "3D", "3F", "42"]
            .iter()
            .any(|class| code.starts_with(class)) =>
        {
            Cause::Refused
        }
        _ => Cause::Interrupted,
    }
}

/// MySQL hands over text in a binary collation as bytes.
fn texts(row: &AnyRow) -> Row {
    let text = |index: usize| {
        let bytes = || String::from_utf8(row.try_get::<Option<Vec<u8>>, _>(index).ok()??).ok();
        row.try_get::<Option<String>, _>(index).ok().flatten().or_else(bytes)
    };
    row.columns()
        .iter()
        .filter_map(|column| Some((column.name().to_lowercase(), text(column.ordinal())?)))
        .collect()
}
