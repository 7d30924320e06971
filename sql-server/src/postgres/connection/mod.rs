//! A connection whose client has logged in: its loop of messages.

mod copy;
mod execute;
mod extended;
mod transaction;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use iceberg_datafusion::TransactionStatus;
use pgwire::messages::PgWireFrontendMessage as Frontend;
use pgwire::messages::response::{self, EmptyQueryResponse, ReadyForQuery};
use pgwire::messages::startup::{BackendKeyData, ParameterStatus, SecretKey};
use tokio::time::timeout;

use self::execute::Portal;
use self::extended::Prepared;
use self::transaction::Transaction;
use super::client::Client;
use super::command;
use super::error::{PgError, Result, code};
use super::login::Login;
use super::settings::{self, IDLE_TIMEOUT, STATEMENT_TIMEOUT};
use super::supervisor::Supervisor;
use super::wire::{Received, Wire};

/// Output is sent once it is this large, without waiting for the client to ask.
const FLUSH_BYTES: usize = 64 << 10;

pub(super) struct Connection<'a> {
    supervisor: Supervisor<'a>,
    client: Client,
    statements: HashMap<String, Arc<Prepared>>,
    /// Cursors are among them.
    portals: HashMap<String, Portal>,
    transaction: Transaction,
    /// Whether the client has been told that the server is ready, and has sent nothing since.
    is_ready: bool,
}

impl<'a> Connection<'a> {
    pub(super) async fn open(supervisor: Supervisor<'a>, login: Login) -> Result<Self> {
        let Login { user, mut parameters } = login;
        let database = parameters.remove("database").unwrap_or_default();
        let client =
            Client::new(supervisor.server(), &supervisor.gate, supervisor.id, user, &database)?;
        let options = settings::in_options(&parameters.remove("options").unwrap_or_default())?;
        for (name, value) in options.into_iter().chain(parameters) {
            client.state.settings.lock().set(&name, Some(&value), false)?;
        }
        supervisor
            .wire
            .send(BackendKeyData::new(supervisor.id, SecretKey::I32(supervisor.secret)))?;
        let (statements, portals) = (HashMap::new(), HashMap::new());
        let mut connection = Self {
            supervisor,
            client,
            statements,
            portals,
            transaction: Transaction::default(),
            is_ready: false,
        };
        connection.apply_settings().await?;
        connection.client.state.settings.lock().keep_as_defaults();
        Ok(connection)
    }

    /// However it ends, an open transaction is rolled back.
    pub(super) async fn run(mut self) -> Result<()> {
        let outcome = self.answer_all().await;
        self.portals.clear();
        self.fail_transaction().await.and(outcome)
    }

    async fn answer_all(&mut self) -> Result<()> {
        self.synchronize().await?;
        // After an error in the extended protocol, messages are passed over up to the next Sync.
        let mut is_skipping = false;
        loop {
            let Received { message, is_utf8 } = self.receive().await?;
            let is_simple = matches!(message, Frontend::Query(_));
            let outcome = match message {
                Frontend::Terminate(_) => return Ok(()),
                Frontend::Sync(_) => {
                    is_skipping = false;
                    self.synchronize().await
                }
                // The rest of a COPY that has failed.
                Frontend::CopyData(_) | Frontend::CopyDone(_) | Frontend::CopyFail(_) => Ok(()),
                _ if is_skipping => continue,
                _ if !is_utf8 => Err(PgError::not_utf8()),
                Frontend::Query(query) => self.simple_query(query.query.into()).await,
                Frontend::Flush(_) => self.flush().await,
                other => self.extended(other).await,
            };
            if let Err(error) = outcome {
                self.report(error).await?;
                is_skipping = !is_simple;
            }
            if is_simple {
                self.synchronize().await?;
            }
        }
    }

    fn wire(&mut self) -> &mut Wire {
        self.supervisor.wire
    }

    fn status(&self) -> TransactionStatus {
        self.client.session.transaction_status()
    }

    fn start_statement(&mut self) {
        self.is_ready = false;
        let limit = self.client.state.settings.lock().timeout(STATEMENT_TIMEOUT);
        self.supervisor.start_statement(limit);
    }

    async fn receive(&mut self) -> Result<Received> {
        let server = self.supervisor.server();
        let is_idle = self.status() == TransactionStatus::Idle && self.portals.is_empty();
        let stop = if is_idle && self.is_ready { &server.draining } else { &server.closing };
        if stop.is_cancelled() {
            return Err(PgError::shutdown());
        }
        if self.wire().has_message() && self.wire().output.len() < FLUSH_BYTES {
            return self.wire().receive().await;
        }
        self.supervisor.end_statement();
        self.flush().await?;
        let (waits, limit) =
            (!self.wire().has_message(), self.client.state.settings.lock().timeout(IDLE_TIMEOUT));
        let received = tokio::select! {
            received = self.supervisor.wire.receive() => received,
            () = stop.cancelled() => Err(PgError::shutdown()),
            () = tokio::time::sleep(limit), if !is_idle => {
                let message = format!("the transaction was idle for {limit:?}, and is rolled back (idle-in-transaction timeout)");
                Err(PgError::fatal(code::IDLE_TRANSACTION, message))
            }
        };
        if waits {
            self.supervisor.forget_cancel();
        }
        received
    }

    /// A client that stops reading has as long as one that is idle in a transaction.
    async fn flush(&mut self) -> Result<()> {
        let server = self.supervisor.server();
        let flushed = server
            .closing
            .run_until_cancelled(timeout(server.limits.idle_transaction, self.wire().flush()))
            .await;
        flushed
            .ok_or_else(PgError::shutdown)?
            .map_err(|_| PgError::lost("the client does not read"))?
    }

    async fn simple_query(&mut self, sql: Arc<str>) -> Result<()> {
        self.start_statement();
        self.statements.remove("");
        self.portals.remove("");
        let (client, text) = (self.client.clone(), Arc::clone(&sql));
        let statements = self.supervisor.run(async move { command::split(&client, &text) }).await?;
        if statements.is_empty() {
            return self.wire().send(EmptyQueryResponse::new());
        }
        for (at, bytes) in statements.iter().cloned().enumerate() {
            self.start_statement();
            let mut portal =
                Portal::new(Arc::new(self.prepare(Arc::clone(&sql), Some(bytes)).await?));
            self.execute(
                &mut portal,
                execute::Request::Simple { is_last: at + 1 == statements.len() },
            )
            .await?;
            self.supervisor.end_statement();
        }
        Ok(())
    }

    /// Tells the client of an error, which fails its transaction. A fatal one is handed on instead.
    async fn report(&mut self, error: PgError) -> Result<()> {
        if error.is_fatal {
            return Err(error);
        }
        self.portals.clear();
        self.fail_transaction().await?;
        self.supervisor.end_statement();
        self.supervisor.forget_cancel();
        self.wire().send_error(&error)?;
        self.flush().await
    }

    /// Ends a batch of statements, and tells the client that the server is ready.
    async fn synchronize(&mut self) -> Result<()> {
        self.start_statement();
        if let Err(error) = self.end_batch().await {
            self.report(error).await?;
        }
        self.supervisor.end_statement();
        let changes = self.client.state.settings.lock().take_reports();
        for (name, value) in changes {
            self.wire().send(ParameterStatus::new(name.to_owned(), value))?;
        }
        let status = match self.status() {
            TransactionStatus::Idle => response::TransactionStatus::Idle,
            TransactionStatus::Open => response::TransactionStatus::Transaction,
            _ => response::TransactionStatus::Error,
        };
        self.is_ready = true;
        self.wire().send(ReadyForQuery::new(status))?;
        self.flush().await
    }

    async fn apply_settings(&mut self) -> Result<()> {
        self.client.observe();
        if !self.client.state.settings.lock().has_changes_for_engine() {
            return Ok(());
        }
        self.supervisor.run(self.client.clone().apply_settings()).await
    }

    /// An error's message can quote values, so only its code is logged.
    fn log<T>(&self, statement: &str, started: Instant, outcome: &Result<T>) {
        let (connection, user) = (self.supervisor.id, self.client.state.user.name.as_str());
        let sqlstate = if let Err(error) = outcome { error.code } else { "00000" };
        let ms = started.elapsed().as_millis();
        tracing::info!(connection, user, sqlstate, ms, "{statement}");
    }
}
