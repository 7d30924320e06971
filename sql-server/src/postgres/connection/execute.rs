//! Carrying out a statement, and sending its result.

use std::sync::Arc;
use std::time::Instant;

use iceberg_datafusion::TransactionStatus;
use pgwire::messages::extendedquery::PortalSuspended;
use pgwire::messages::response::EmptyQueryResponse;

use super::extended::Prepared;
use super::{Connection, FLUSH_BYTES};
use crate::postgres::command::Command;
use crate::postgres::error::{PgError, Result, code};
use crate::postgres::query::{Executed, Query};
use crate::postgres::rows::{Framing, Rows};
use crate::postgres::types::{Column, Format};

/// A statement with its values, and how far it has run.
pub(super) struct Portal {
    pub(super) prepared: Arc<Prepared>,
    /// The command's query, with its values.
    pub(super) query: Option<Query>,
    pub(super) value_bytes: usize,
    pub(super) formats: Vec<Format>,
    pub(super) rows: Option<Rows>,
    /// When it was described, which can start its query.
    pub(super) started: Option<Instant>,
    has_run: bool,
}

impl Portal {
    pub(super) fn new(prepared: Arc<Prepared>) -> Self {
        let query = prepared.command.query().cloned();
        Self {
            prepared,
            query,
            value_bytes: 0,
            formats: Vec::new(),
            rows: None,
            started: None,
            has_run: false,
        }
    }

    pub(super) fn query(&self) -> Result<Query> {
        self.query.clone().ok_or_else(|| PgError::new(code::INTERNAL, "the portal has no query"))
    }
}

pub(super) fn no_portal(name: &str) -> PgError {
    PgError::new(code::NO_PORTAL, format!("cursor \"{name}\" does not exist"))
}

#[derive(Clone, Copy)]
pub(super) enum Request {
    /// A statement of a simple query, whose result describes itself.
    Simple { is_last: bool },
    /// The portal is suspended after `limit` rows.
    Extended { limit: Option<u64> },
}

impl Connection<'_> {
    pub(super) async fn execute(&mut self, portal: &mut Portal, request: Request) -> Result<()> {
        let (prepared, started) =
            (Arc::clone(&portal.prepared), portal.started.take().unwrap_or_else(Instant::now));
        let is_resumed = std::mem::replace(&mut portal.has_run, true);
        if is_resumed && portal.rows.is_none() {
            return Err(PgError::new(code::NO_PORTAL, "the portal has run, and cannot run again"));
        }
        let outcome = async {
            self.enter_transaction(&prepared.command, request).await?;
            let tag = self.carry_out(portal, &prepared.command, request).await?;
            self.apply_settings().await?;
            match tag {
                Some(tag) if tag.is_empty() => self.wire().send(EmptyQueryResponse::new()),
                Some(tag) => self.wire().complete(tag),
                None => self.wire().send(PortalSuspended::new()),
            }
        };
        let outcome = outcome.await;
        if !(prepared.logged.is_empty() || is_resumed && outcome.is_ok()) {
            self.log(&prepared.logged, started, &outcome);
        }
        outcome
    }

    /// Gives the tag that completes it, or `None` if it has more rows.
    async fn carry_out(
        &mut self,
        portal: &mut Portal,
        command: &Command,
        request: Request,
    ) -> Result<Option<String>> {
        let tag = match command {
            Command::Empty => "",
            Command::Needless(tag) => tag,
            Command::Engine(_) => return self.run_query(portal, request).await,
            Command::Transaction(command) => self.control_transaction(command).await?,
            Command::Set { name, value, is_local } => {
                self.client.state.settings.lock().set(name, value.as_deref(), *is_local)?;
                if value.is_some() { "SET" } else { "RESET" }
            }
            Command::ResetAll => {
                self.client.state.settings.lock().reset_all();
                "RESET"
            }
            Command::DiscardAll => self.discard_all()?,
            Command::Deallocate(Some(name), _) if self.statements.remove(name).is_some() => {
                "DEALLOCATE"
            }
            Command::Deallocate(name, query) => {
                let query = query.clone();
                self.supervisor.run(async move { query.execute().await }).await?;
                if name.is_some() {
                    "DEALLOCATE"
                } else {
                    self.statements.retain(|name, _| name.is_empty());
                    "DEALLOCATE ALL"
                }
            }
            Command::Declare { name, is_binary, .. } => {
                self.declare(portal, name, *is_binary).await?
            }
            Command::Fetch { name, count, keeps_rows } => {
                return self
                    .fetch(name, *count, keeps_rows.then_some(portal), request)
                    .await
                    .map(Some);
            }
            Command::Close(Some(name)) => {
                self.portals.remove(name).map(|_| "CLOSE CURSOR").ok_or_else(|| no_portal(name))?
            }
            Command::Close(None) => {
                self.portals.clear();
                "CLOSE CURSOR ALL"
            }
            Command::CopyOut(copy) => return self.copy_out(copy, portal.query()?).await.map(Some),
            Command::CopyIn(copy) => return self.copy_in(copy).await.map(Some),
        };
        Ok(Some(tag.to_owned()))
    }

    async fn run_query(&mut self, portal: &mut Portal, request: Request) -> Result<Option<String>> {
        let query = portal.query()?;
        let tag = query.statement.effective_tag();
        let mut rows = match portal.rows.take() {
            Some(rows) => rows,
            None => match self.supervisor.run(async move { query.execute().await }).await? {
                Executed::Rows(rows) => rows,
                Executed::Bytes(bytes) => return self.copy_file_out(bytes).await.map(Some),
                Executed::Noted(tag, message) => {
                    return self.wire().notify(&message).map(|()| Some(tag.to_owned()));
                }
                Executed::Changed("INSERT", rows) => return Ok(Some(format!("INSERT 0 {rows}"))),
                Executed::Changed(tag @ "TRUNCATE TABLE", _) | Executed::Done(tag) => {
                    return Ok(Some(tag.to_owned()));
                }
                Executed::Changed(tag, rows) => return Ok(Some(format!("{tag} {rows}"))),
            },
        };
        self.announce(&mut rows, portal, request)?;
        let limit = if let Request::Extended { limit } = request { limit } else { None };
        let (rows, count) =
            self.send_rows(rows, limit, Framing::DataRows(portal.formats.clone())).await?;
        // Drivers take the rows of a `CALL` for its output parameters, and expect only one.
        let tag = if tag == "EXPLAIN" { tag.to_owned() } else { format!("SELECT {count}") };
        Ok(portal.rows.insert(rows).is_done().then_some(tag))
    }

    /// Describes a result, or else holds it to what the client was told before.
    fn announce(&mut self, rows: &mut Rows, portal: &Portal, request: Request) -> Result<()> {
        match (request, &*portal.prepared.described.lock()) {
            (Request::Simple { .. }, _) => {
                self.wire().send(Column::describe(&rows.columns, &portal.formats)?)
            }
            (_, Some(described)) => Column::conform(&mut rows.columns, described),
            (_, None) => Ok(()),
        }
    }

    /// Sends rows up to the limit, and tells how many.
    pub(super) async fn send_rows(
        &mut self,
        mut rows: Rows,
        limit: Option<u64>,
        mut framing: Framing,
    ) -> Result<(Rows, u64)> {
        let (limit, mut count) = (limit.unwrap_or(u64::MAX), 0);
        while count < limit && !rows.is_done() {
            let next =
                async move { Ok((rows.next_chunk(limit - count, &framing).await?, rows, framing)) };
            let (chunk, taken);
            ((chunk, taken), rows, framing) = self.supervisor.run(next).await?;
            count += taken;
            self.wire().output.unsplit(chunk);
            self.flush_if_large().await?;
        }
        Ok((rows, count))
    }

    pub(super) async fn flush_if_large(&mut self) -> Result<()> {
        match self.wire().output.len() < FLUSH_BYTES {
            true => Ok(()),
            false => self.supervisor.on_wire(async |wire| wire.flush().await).await,
        }
    }

    async fn declare(
        &mut self,
        portal: &mut Portal,
        name: &str,
        is_binary: bool,
    ) -> Result<&'static str> {
        self.require_transaction("DECLARE")?;
        let (query, mut cursor) = (portal.query()?, Portal::new(Arc::clone(&portal.prepared)));
        cursor.rows = Some(self.supervisor.run(async move { query.rows().await }).await?);
        cursor.formats.extend(is_binary.then_some(Format::Binary));
        self.add_portal(name.to_owned(), cursor)?;
        Ok("DECLARE CURSOR")
    }

    /// With no portal to send them through, the rows are passed over.
    async fn fetch(
        &mut self,
        name: &str,
        count: Option<u64>,
        to: Option<&mut Portal>,
        request: Request,
    ) -> Result<String> {
        let mut cursor = self.portals.remove(name).ok_or_else(|| no_portal(name))?;
        let mut rows = cursor.rows.take().ok_or_else(|| no_portal(name))?;
        let (verb, framing) = match to {
            Some(portal) => {
                if matches!(request, Request::Simple { .. }) {
                    portal.formats = cursor.formats.clone();
                }
                self.announce(&mut rows, portal, request)?;
                ("FETCH", Framing::DataRows(portal.formats.clone()))
            }
            None => ("MOVE", Framing::None),
        };
        let (rows, count) = self.send_rows(rows, count, framing).await?;
        self.portals.insert(name.to_owned(), Portal { rows: Some(rows), ..cursor });
        Ok(format!("{verb} {count}"))
    }

    /// Starts a new session, so that a pool can hand the connection to somebody else.
    fn discard_all(&mut self) -> Result<&'static str> {
        if self.status() != TransactionStatus::Idle {
            return Err(PgError::new(
                code::IN_TRANSACTION,
                "DISCARD ALL cannot run inside a transaction",
            ));
        }
        self.statements.clear();
        self.portals.clear();
        self.client = self.client.renewed(self.supervisor.server(), &self.supervisor.gate)?;
        Ok("DISCARD ALL")
    }
}
