//! A session of the engine.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::TryStreamExt;
use iceberg_datafusion::arrow::array::RecordBatch;
use iceberg_datafusion::datafusion::common::{ScalarValue, TableReference};
use iceberg_datafusion::datafusion::sql::sqlparser::tokenizer::Token;
use iceberg_datafusion::{
    Dialect, ErrorKind, IcebergSession, Outcome, SessionOptions, SqlError, Statement,
    TransactionStatus, Watcher, script,
};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use pyo3_arrow::{PyRecordBatch, PyRecordBatchReader};

use crate::error::{raise, refuse};
use crate::rows::Rows;
use crate::runtime::{Held, Progress, runtime, wait};
use crate::tables;

#[pyclass(frozen, module = "icesql._native")]
pub(crate) struct Session {
    session: Held<IcebergSession>,
    progress: Progress,
}

#[pymethods]
impl Session {
    #[new]
    fn new(
        read_only: bool,
        memory_limit: Option<usize>,
        dialect: &str,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<Self> {
        let _inside = runtime()?.enter();
        let options = SessionOptions::default().with_read_only(read_only);
        let options = memory_limit.into_iter().fold(options, SessionOptions::with_memory_limit);
        let session = IcebergSession::new(options).map_err(raise)?;
        let unknown =
            || refuse(ErrorKind::InvalidStatement, "the dialect must be icesql, spark or trino");
        session.set_dialect(Dialect::named(dialect).ok_or_else(unknown)?);
        let watcher = if progress.is_some() { Watcher::install(&session) } else { Arc::default() };
        Ok(Self {
            session: Held::new(session),
            progress: Progress { watcher, report: progress.map(Arc::new) },
        })
    }

    fn attach(&self, name: &str, uri: &str, properties: BTreeMap<String, String>) -> PyResult<()> {
        let _inside = runtime()?.enter();
        self.session.attach(name, uri, properties.into_iter().collect()).map_err(raise)
    }

    fn split<'a>(&self, sql: &'a str) -> Vec<&'a str> {
        script::split_in(sql, self.session.dialect()).iter().map(script::Piece::text).collect()
    }

    /// Gives `Rows`, a count of changed rows, the bytes of a file, or a message.
    ///
    /// `values` has one row. With `begins`, a change opens a transaction if none is open.
    fn execute(
        &self,
        py: Python<'_>,
        sql: String,
        values: Option<PyRecordBatch>,
        are_named: bool,
        begins: bool,
    ) -> PyResult<Py<PyAny>> {
        let (session, values) =
            (IcebergSession::clone(&self.session), values.map(PyRecordBatch::into_inner));
        let outcome = wait(py, &self.progress, async move {
            let statement = prepare(&session, &sql, values, are_named)?;
            if begins
                && statement.is_transactional_change()
                && session.transaction_status() == TransactionStatus::Idle
            {
                session.execute("BEGIN").await?;
            }
            statement.execute().await
        });
        if !matches!(outcome, Ok(Outcome::Rows(_))) {
            py.detach(|| self.progress.watcher.clear());
        }
        match outcome? {
            Outcome::Rows(rows) => Rows::new(rows, self.progress.clone())?.into_py_any(py),
            Outcome::Changed(rows) => rows.into_py_any(py),
            Outcome::Done(message) => message.into_py_any(py),
            Outcome::Bytes(pieces) => {
                let file = wait(py, &self.progress, async move {
                    Ok(pieces.try_collect::<Vec<_>>().await?.concat())
                })?;
                PyBytes::new(py, &file).into_py_any(py)
            }
            _ => Err(refuse(ErrorKind::Internal, "the statement gave an unknown kind of result")),
        }
    }

    fn register(
        &self,
        py: Python<'_>,
        name: &str,
        data: PyRecordBatchReader,
        is_streamed: bool,
    ) -> PyResult<()> {
        let (reader, context, runtime) = (data.into_reader()?, self.session.context(), runtime()?);
        let register = || {
            let (_inside, config) = (runtime.enter(), context.copied_config());
            let table = if is_streamed {
                tables::streamed(reader, &config)
            } else {
                tables::in_memory(reader, &config)
            }?;
            context.deregister_table(TableReference::bare(name))?;
            context.register_table(TableReference::bare(name), table).map(drop)
        };
        py.detach(register).map_err(raise)
    }

    /// Tells whether there was such a table.
    fn unregister(&self, py: Python<'_>, name: &str) -> PyResult<bool> {
        py.detach(|| {
            self.session
                .context()
                .deregister_table(TableReference::bare(name))
                .map(|table| table.is_some())
        })
        .map_err(raise)
    }

    #[getter]
    fn in_transaction(&self) -> bool {
        self.session.transaction_status() != TransactionStatus::Idle
    }
}

fn prepare(
    session: &IcebergSession,
    sql: &str,
    values: Option<RecordBatch>,
    are_named: bool,
) -> Result<Statement, SqlError> {
    let Some(values) = values else { return session.prepare(sql) };
    let scalars = values
        .columns()
        .iter()
        .map(|column| ScalarValue::try_from_array(column, 0))
        .collect::<Result<Vec<_>, _>>()?;
    match are_named {
        true => session.prepare_with(
            sql,
            values.schema_ref().fields().iter().map(|field| field.name().clone()).zip(scalars),
        ),
        false => session.prepare(&numbered(sql, session.dialect()))?.bind(scalars),
    }
}

/// The statement with `$1`, `$2` and so on for its question marks, unless it has such parameters already.
fn numbered(sql: &str, dialect: Dialect) -> String {
    let (tokens, _) = script::tokens(sql, dialect);
    let is_numbered = |token: &Token| matches!(token, Token::Placeholder(name) if name.strip_prefix('$').is_some_and(|it| it.parse::<usize>().is_ok()));
    if tokens.iter().any(|(token, _)| is_numbered(token)) {
        return sql.to_owned();
    }
    let (mut text, mut done) = (String::new(), 0);
    for ((_, bytes), number) in
        tokens.iter().filter(|(_, bytes)| &sql[bytes.clone()] == "?").zip(1..)
    {
        text += &format!("{} ${number} ", &sql[done..bytes.start]);
        done = bytes.end;
    }
    text + &sql[done..]
}
