//! A statement for the engine, once PostgreSQL's own names in it are translated.

use std::sync::Arc;

use iceberg_datafusion::arrow::datatypes::SchemaRef;
use iceberg_datafusion::datafusion::common::ScalarValue;
use iceberg_datafusion::{Description, Dialect, ErrorKind, Outcome, SqlError, Statement, script};

use super::catalog::{self, Usage};
use super::client::Client;
use super::error::{PgError, Result, code};
use super::rows::Rows;
use super::types::Column;
use super::words::Located;

/// The message that a statement came in, and the byte at which it starts.
type Origin = Option<(Arc<str>, usize)>;

#[derive(Clone)]
pub(super) struct Query {
    pub(super) statement: Statement,
    client: Client,
    pub(super) usage: Usage,
    origin: Origin,
}

impl Query {
    pub(super) fn new(client: &Client, sql: &str) -> Result<Self> {
        Self::from_tokens(client, sql, &script::tokens(sql, client.session.dialect()).0, None)
    }

    /// A query inside another statement.
    pub(super) fn of_rows(client: &Client, sql: &str) -> Result<Self> {
        let query = Self::new(client, sql)?;
        match query.statement.tag() {
            "SELECT" | "SHOW" | "EXPLAIN" => Ok(query),
            other => Err(PgError::new(code::SYNTAX, format!("expected a query, found {other}"))),
        }
    }

    pub(super) fn from_tokens(
        client: &Client,
        sql: &str,
        tokens: &[Located],
        origin: Origin,
    ) -> Result<Self> {
        let respelled = catalog::respell(sql, tokens, client.session.dialect())?;
        let origin = origin.filter(|_| respelled.sql.len() == sql.len());
        let dialect =
            if respelled.names_pg_catalog { Dialect::default() } else { client.session.dialect() };
        let mut statement = client
            .session
            .prepare_in(&respelled.sql, dialect)
            .map_err(|error| locate(error, &origin))?;
        let usage = match statement.query_mut() {
            Some(query) if respelled.needs_rewriting => {
                catalog::rewrite(query, &client.state.database())?
            }
            _ => Usage::default(),
        };
        Ok(Self { statement, client: client.clone(), usage, origin })
    }

    /// Values past its last parameter are left out, as a client may declare more than it uses.
    pub(super) fn bind(&self, mut values: Vec<ScalarValue>) -> Result<Self> {
        values.truncate(self.statement.parameter_count());
        Ok(Self { statement: self.statement.bind(values)?, ..self.clone() })
    }

    /// `None` if it cannot be planned without the values of its parameters.
    pub(super) async fn describe(&self) -> Result<Option<Description>> {
        catalog::begin_statement(&self.client, Usage { needs_listing: false, ..self.usage })
            .await?;
        match self.statement.describe().await {
            Err(error) if error.kind() == ErrorKind::UnboundParameter => Ok(None),
            described => described.map(Some).map_err(|error| locate(error, &self.origin)),
        }
    }

    /// Its columns, if it gives rows.
    pub(super) async fn columns(&self) -> Result<Option<Vec<Column>>> {
        if !matches!(
            self.statement.effective_tag(),
            "SELECT" | "SHOW" | "EXPLAIN" | "CALL" | "REFRESH MATERIALIZED VIEW"
        ) {
            return Ok(None);
        }
        let unknown = || {
            PgError::new(
                ErrorKind::UnboundParameter.sqlstate(),
                "the columns depend on the value of a parameter",
            )
        };
        self.describe()
            .await?
            .ok_or_else(unknown)?
            .columns
            .map(|schema| self.columns_of(&schema))
            .transpose()
    }

    fn columns_of(&self, schema: &SchemaRef) -> Result<Vec<Column>> {
        if schema.fields().len() > i16::MAX as usize {
            return Err(PgError::new(
                code::LIMIT,
                "the result has more than the protocol's limit of 32,767 columns",
            ));
        }
        Ok(schema
            .fields()
            .iter()
            .map(|field| Column::new(field, self.usage.reads_catalog))
            .collect())
    }

    pub(super) async fn execute(&self) -> Result<Executed> {
        catalog::begin_statement(&self.client, self.usage).await?;
        let outcome =
            self.statement.execute().await.map_err(|error| locate(error, &self.origin))?;
        let tag = self.statement.effective_tag();
        Ok(match outcome {
            Outcome::Rows(rows) => Executed::Rows(Rows::new(
                self.columns_of(&rows.schema())?,
                rows,
                self.client.state.zone()?,
            )),
            Outcome::Bytes(bytes) => Executed::Bytes(bytes),
            Outcome::Changed(rows) => Executed::Changed(tag, rows),
            // It tells how the view will be refreshed.
            Outcome::Done(message) if tag == "CREATE MATERIALIZED VIEW" => {
                Executed::Noted(tag, message)
            }
            _ => Executed::Done(match tag {
                "CREATE NAMESPACE" => "CREATE SCHEMA",
                "ALTER NAMESPACE" => "ALTER SCHEMA",
                "DROP NAMESPACE" => "DROP SCHEMA",
                tag => tag,
            }),
        })
    }

    pub(super) async fn rows(&self) -> Result<Rows> {
        match self.execute().await? {
            Executed::Rows(rows) => Ok(rows),
            _ => Err(PgError::new(code::INTERNAL, "a query gave no rows")),
        }
    }
}

/// What a statement gave.
pub(super) enum Executed {
    Rows(Rows),
    Bytes(
        futures::stream::BoxStream<
            'static,
            iceberg_datafusion::datafusion::error::Result<bytes::Bytes>,
        >,
    ),
    /// Its tag, and the rows that it affected.
    Changed(&'static str, u64),
    /// Its tag.
    Done(&'static str),
    /// Its tag, and a notice.
    Noted(&'static str, String),
}

fn locate(error: SqlError, origin: &Origin) -> PgError {
    let position =
        error.position().zip(origin.as_ref()).and_then(|(position, (message, offset))| {
            Some(message.get(..offset + position.byte_range().start)?.chars().count() + 1)
        });
    PgError { position, ..error.into() }
}
