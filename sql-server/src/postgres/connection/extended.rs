//! The extended protocol: prepared statements, their parameters, and portals.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use bytes::BufMut;
use iceberg_datafusion::arrow::datatypes::DataType;
use parking_lot::Mutex;
use pgwire::messages::PgWireFrontendMessage as Frontend;
use pgwire::messages::data::NoData;
use pgwire::messages::extendedquery::{
    Bind, BindComplete, CloseComplete, Parse, ParseComplete, TARGET_TYPE_BYTE_STATEMENT,
};
use tokio::sync::OnceCell;

use super::Connection;
use super::execute::{Portal, Request, no_portal};
use crate::postgres::command::{self, Command, Parsed};
use crate::postgres::error::{PgError, Result, code};
use crate::postgres::types::{Column, Format, Parameter};
use crate::postgres::wire::frame;

/// The limit on a connection's prepared statements, and that on its portals.
const MAX_KEPT: usize = 1000;
/// The limit on the text of its prepared statements, and that on the values in its portals.
const MAX_KEPT_BYTES: usize = 16 << 20;

pub(super) struct Prepared {
    pub(super) command: Command,
    pub(super) logged: String,
    size: usize,
    /// The types that the client gave its parameters. 0 is none.
    declared: Vec<u32>,
    parameters: OnceCell<Vec<Parameter>>,
    /// The columns that the client was last told of, and so expects.
    pub(super) described: Mutex<Option<Vec<Column>>>,
}

impl Prepared {
    /// The statement is planned only if the client leaves a type to the server.
    async fn parameters(&self) -> Result<&[Parameter]> {
        let query = self.command.query();
        let resolve = async || -> Result<Vec<Parameter>> {
            let count =
                query.map_or(0, |query| query.statement.parameter_count()).max(self.declared.len());
            if count > usize::from(u16::MAX) {
                return Err(PgError::new(
                    code::LIMIT,
                    "a statement can have at most 65,535 parameters",
                ));
            }
            let declared = || (0..count).map(|at| self.declared.get(at).copied().unwrap_or(0));
            let needed: Vec<Option<DataType>> = match query {
                Some(query) if declared().any(Parameter::depends_on_use) => query
                    .describe()
                    .await?
                    .map(|described| described.parameters)
                    .unwrap_or_default(),
                _ => Vec::new(),
            };
            let in_catalog = query.is_some_and(|query| query.usage.reads_catalog);
            let parameter = |(at, oid)| {
                Parameter::new(oid, needed.get::<usize>(at).cloned().flatten(), in_catalog)
            };
            declared().enumerate().map(parameter).collect()
        };
        self.parameters.get_or_try_init(resolve).await.map(Vec::as_slice)
    }
}

impl Connection<'_> {
    pub(super) async fn extended(&mut self, message: Frontend) -> Result<()> {
        self.start_statement();
        match message {
            Frontend::Parse(parse) => self.parse(parse).await,
            Frontend::Bind(bind) => self.bind(bind).await,
            Frontend::Describe(target) if target.target_type == TARGET_TYPE_BYTE_STATEMENT => {
                self.describe_statement(&target.name.unwrap_or_default()).await
            }
            Frontend::Describe(target) => {
                let (name, mut portal) = self.take_portal(target.name)?;
                self.describe_portal(&mut portal).await?;
                self.portals.insert(name, portal);
                Ok(())
            }
            Frontend::Execute(execute) => {
                let (name, mut portal) = self.take_portal(execute.name)?;
                let limit = u64::try_from(execute.max_rows).ok().filter(|&rows| rows > 0);
                self.execute(&mut portal, Request::Extended { limit }).await?;
                self.supervisor.end_statement();
                if !matches!(portal.prepared.command, Command::Transaction(_)) {
                    self.portals.insert(name, portal);
                }
                Ok(())
            }
            Frontend::Close(target) => {
                let name = target.name.unwrap_or_default();
                match target.target_type {
                    TARGET_TYPE_BYTE_STATEMENT => drop(self.statements.remove(&name)),
                    _ => drop(self.portals.remove(&name)),
                }
                self.wire().send(CloseComplete::new())
            }
            _ => Err(PgError::protocol("the message does not belong here")),
        }
    }

    /// Parses the statement at these bytes of a message, or else its only one.
    pub(super) async fn prepare(
        &mut self,
        sql: Arc<str>,
        bytes: Option<Range<usize>>,
    ) -> Result<Prepared> {
        let (client, size, started) = (self.client.clone(), sql.len(), Instant::now());
        let parse = async move {
            let statements =
                bytes.map_or_else(|| command::split(&client, &sql), |bytes| Ok(vec![bytes]))?;
            match &statements[..] {
                [] => Ok(Parsed { command: Ok(Command::Empty), logged: String::new() }),
                [only] => Ok(command::parse(&client, &sql, only.clone())),
                _ => Err(PgError::new(
                    code::SYNTAX,
                    "a prepared statement cannot hold several statements",
                )),
            }
        };
        let Parsed { command, logged } = self.supervisor.run(parse).await?;
        if command.is_err() {
            self.log(&logged, started, &command);
        }
        let (parameters, described) = (OnceCell::new(), Mutex::default());
        Ok(Prepared {
            command: command?,
            logged,
            size,
            declared: Vec::new(),
            parameters,
            described,
        })
    }

    async fn parse(&mut self, parse: Parse) -> Result<()> {
        let name = parse.name.unwrap_or_default();
        if name.is_empty() {
            self.statements.remove("");
        } else if self.statements.contains_key(&name) {
            return Err(PgError::new(
                code::DUPLICATE_STATEMENT,
                format!("prepared statement \"{name}\" already exists"),
            ));
        } else {
            let sizes = self.statements.iter().map(|(name, prepared)| name.len() + prepared.size);
            check_room("prepared statements", sizes, name.len() + parse.query.len())?;
        }
        let prepared =
            Prepared { declared: parse.type_oids, ..self.prepare(parse.query.into(), None).await? };
        self.statements.insert(name, Arc::new(prepared));
        self.wire().send(ParseComplete::new())
    }

    fn statement(&self, name: &str) -> Result<Arc<Prepared>> {
        let missing = || {
            PgError::new(
                code::NO_STATEMENT,
                format!("prepared statement \"{name}\" does not exist"),
            )
        };
        self.statements.get(name).cloned().ok_or_else(missing)
    }

    fn take_portal(&mut self, name: Option<String>) -> Result<(String, Portal)> {
        let name = name.unwrap_or_default();
        self.portals.remove_entry(&name).ok_or_else(|| no_portal(&name))
    }

    pub(super) fn add_portal(&mut self, name: String, portal: Portal) -> Result<()> {
        if !name.is_empty() {
            if self.portals.contains_key(&name) {
                return Err(PgError::new(
                    code::DUPLICATE_PORTAL,
                    format!("cursor \"{name}\" already exists"),
                ));
            }
            let size = |name: &String, portal: &Portal| {
                name.len() + portal.prepared.size + portal.value_bytes
            };
            let sizes = self.portals.iter().map(|(name, portal)| size(name, portal));
            check_room("portals and cursors", sizes, size(&name, &portal))?;
        }
        self.portals.insert(name, portal);
        Ok(())
    }

    async fn bind(&mut self, bind: Bind) -> Result<()> {
        let prepared = self.statement(&bind.statement_name.unwrap_or_default())?;
        let mut portal = Portal::new(Arc::clone(&prepared));
        portal.formats = Format::list(&bind.result_column_format_codes)?;
        portal.value_bytes = bind.parameters.iter().flatten().map(|value| value.len()).sum();
        let (formats, zone) =
            (Format::list(&bind.parameter_format_codes)?, self.client.state.zone()?);
        if !bind.parameters.is_empty()
            || portal.query.as_ref().is_some_and(|query| query.statement.parameter_count() > 0)
        {
            let started = Instant::now();
            let work = async move {
                let parameters = prepared.parameters().await?;
                let (wanted, given) = (parameters.len(), bind.parameters.len());
                if wanted != given || (formats.len() > 1 && formats.len() != given) {
                    let message = format!(
                        "the statement has {wanted} parameters, but {given} values and {} formats came",
                        formats.len()
                    );
                    return Err(PgError::new(code::PROTOCOL_VIOLATION, message));
                }
                let values = parameters.iter().zip(&bind.parameters).enumerate().map(
                    |(at, (parameter, value))| {
                        let value =
                            parameter.value(value.as_deref(), Format::at(&formats, at), zone);
                        value.map_err(|error| error.within(format!("parameter ${}", at + 1)))
                    },
                );
                let values = values.collect::<Result<_>>()?;
                prepared.command.query().map(|query| query.bind(values)).transpose()
            };
            let bound = self.supervisor.run(work).await;
            portal.query = self.log_failure(&portal.prepared, started, bound)?;
        }
        self.add_portal(bind.portal_name.unwrap_or_default(), portal)?;
        self.wire().send(BindComplete::new())
    }

    async fn describe_statement(&mut self, name: &str) -> Result<()> {
        let (prepared, zone, started) =
            (self.statement(name)?, self.client.state.zone()?, Instant::now());
        let shared = Arc::clone(&prepared);
        let work = async move {
            let parameters = shared.parameters().await?;
            let nulls =
                parameters.iter().map(|parameter| parameter.value(None, Format::Text, zone));
            let nulls = nulls.collect::<Result<_>>()?;
            let columns = match &shared.command {
                Command::Engine(query) => query.bind(nulls)?.columns().await?,
                _ => None,
            };
            Ok((parameters.iter().map(|parameter| parameter.oid).collect::<Vec<_>>(), columns))
        };
        let described = self.supervisor.run(work).await;
        let (oids, columns) = self.log_failure(&prepared, started, described)?;
        frame(&mut self.wire().output, b't', |out| {
            out.put_u16(oids.len() as u16);
            oids.iter().for_each(|&oid| out.put_u32(oid));
            Ok(())
        })?;
        self.send_description(&prepared, columns, &[])
    }

    /// A query starts here, so that it is planned once.
    async fn describe_portal(&mut self, portal: &mut Portal) -> Result<()> {
        let started = Instant::now();
        let known = portal.rows.as_ref().map(|rows| rows.columns.clone());
        let columns = match (&portal.prepared.command, portal.query.clone(), known) {
            (_, _, Some(columns)) => Ok(Some(columns)),
            (Command::Engine(_), Some(query), None)
                if query.statement.effective_tag() == "SELECT" =>
            {
                self.transaction.has_run = true;
                let rows = self.supervisor.run(async move { query.rows().await }).await;
                rows.map(|rows| Some(portal.rows.insert(rows).columns.clone()))
            }
            (Command::Engine(_), Some(query), None) => {
                self.supervisor.run(async move { query.columns().await }).await
            }
            _ => Ok(None),
        };
        portal.started = Some(started);
        let columns = self.log_failure(&portal.prepared, started, columns)?;
        self.send_description(&portal.prepared, columns, &portal.formats)
    }

    fn send_description(
        &mut self,
        prepared: &Prepared,
        columns: Option<Vec<Column>>,
        formats: &[Format],
    ) -> Result<()> {
        let columns = match &prepared.command {
            Command::Fetch { name, keeps_rows: true, .. } => self
                .portals
                .get(name)
                .and_then(|cursor| Some(cursor.rows.as_ref()?.columns.clone())),
            _ => columns,
        };
        let Some(columns) = columns else { return self.wire().send(NoData::new()) };
        self.wire().send(Column::describe(&columns, formats)?)?;
        *prepared.described.lock() = Some(columns);
        Ok(())
    }

    fn log_failure<T>(
        &self,
        prepared: &Prepared,
        started: Instant,
        outcome: Result<T>,
    ) -> Result<T> {
        if outcome.is_err() {
            self.log(&prepared.logged, started, &outcome);
        }
        outcome
    }
}

fn check_room(what: &str, sizes: impl ExactSizeIterator<Item = usize>, added: usize) -> Result<()> {
    if sizes.len() < MAX_KEPT && sizes.sum::<usize>() + added <= MAX_KEPT_BYTES {
        return Ok(());
    }
    let message = format!(
        "a connection can keep at most {MAX_KEPT} {what}, of {MAX_KEPT_BYTES} bytes in all"
    );
    Err(PgError::new(code::LIMIT, message))
}
