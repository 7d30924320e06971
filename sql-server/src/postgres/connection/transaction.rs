//! Transactions as PostgreSQL's clients expect them, on top of the engine's.

use std::time::Instant;

use iceberg_datafusion::TransactionStatus;

use super::Connection;
use super::execute::Request;
use crate::postgres::command::{Command, TransactionCommand};
use crate::postgres::error::{PgError, Result, code};
use crate::postgres::settings::READ_ONLY;

const MAX_SAVEPOINTS: usize = 1000;

/// What the server knows of the open transaction.
#[derive(Default)]
pub(super) struct Transaction {
    /// Whether the server began it, for a batch of statements that must take effect together.
    is_implicit: bool,
    read_only: bool,
    /// Whether a statement has read or written in it.
    pub(super) has_run: bool,
    writes: usize,
    savepoints: Vec<Savepoint>,
}

/// The engine cannot undo a part of a transaction, so this only tells whether there is anything to undo.
struct Savepoint {
    name: String,
    had_run: bool,
    writes: usize,
}

impl Connection<'_> {
    /// Begins a transaction for a statement, if it needs one that the client has not begun.
    ///
    /// A change that is alone in its batch commits by itself, and so is tried again if another writer comes first.
    pub(super) async fn enter_transaction(
        &mut self,
        command: &Command,
        request: Request,
    ) -> Result<()> {
        use TransactionCommand::{Commit, Rollback, RollbackTo};
        match self.status() {
            TransactionStatus::Idle if command.may_write() && self.is_read_only_by_default() => {
                self.begin(true, true).await?
            }
            TransactionStatus::Idle if command.is_change() => {
                let is_last = match request {
                    Request::Simple { is_last } => is_last,
                    Request::Extended { .. } => {
                        self.supervisor.on_wire(async |wire| wire.is_sync_next().await).await?
                    }
                };
                if !is_last {
                    self.begin(false, true).await?;
                }
            }
            TransactionStatus::Failed
                if !matches!(
                    command,
                    Command::Empty | Command::Transaction(Commit | Rollback | RollbackTo(_))
                ) =>
            {
                return Err(PgError::new(
                    code::FAILED_TRANSACTION,
                    "the transaction has failed, and takes no statement but ROLLBACK",
                ));
            }
            _ => {}
        }
        self.transaction.has_run |= command.query().is_some() || command.may_write();
        self.transaction.writes += usize::from(command.may_write());
        Ok(())
    }

    fn is_read_only_by_default(&self) -> bool {
        self.client.state.settings.lock().is_on(READ_ONLY)
    }

    pub(super) fn require_transaction(&self, what: &str) -> Result<()> {
        match self.status() == TransactionStatus::Idle || self.transaction.is_implicit {
            true => Err(PgError::new(
                code::NO_TRANSACTION,
                format!("{what} needs a transaction; start one with BEGIN"),
            )),
            false => Ok(()),
        }
    }

    pub(super) async fn control_transaction(
        &mut self,
        command: &TransactionCommand,
    ) -> Result<&'static str> {
        let is_idle = self.status() == TransactionStatus::Idle;
        Ok(match command {
            TransactionCommand::Begin { read_only } if is_idle => {
                self.begin(read_only.unwrap_or(self.is_read_only_by_default()), false).await?;
                "BEGIN"
            }
            TransactionCommand::Begin { read_only } => {
                if !std::mem::take(&mut self.transaction.is_implicit) {
                    self.wire()
                        .warn(code::IN_TRANSACTION, "there is already a transaction in progress")?;
                }
                self.set_access(*read_only).await?;
                "BEGIN"
            }
            TransactionCommand::Set { .. }
            | TransactionCommand::Commit
            | TransactionCommand::Rollback
                if is_idle =>
            {
                self.wire().warn(code::NO_TRANSACTION, "there is no transaction in progress")?;
                match command {
                    TransactionCommand::Commit => "COMMIT",
                    TransactionCommand::Rollback => "ROLLBACK",
                    _ => "SET",
                }
            }
            TransactionCommand::Set { read_only } => {
                self.set_access(*read_only).await.map(|()| "SET")?
            }
            TransactionCommand::Commit if self.status() == TransactionStatus::Open => {
                self.commit().await.map(|()| "COMMIT")?
            }
            TransactionCommand::Commit | TransactionCommand::Rollback => {
                self.roll_back().await.map(|()| "ROLLBACK")?
            }
            TransactionCommand::Savepoint(name) => {
                self.require_transaction("SAVEPOINT")?;
                let Transaction { has_run, writes, savepoints, .. } = &mut self.transaction;
                if savepoints.len() == MAX_SAVEPOINTS {
                    return Err(PgError::new(
                        code::LIMIT,
                        format!("a transaction can have at most {MAX_SAVEPOINTS} savepoints"),
                    ));
                }
                savepoints.push(Savepoint {
                    name: name.clone(),
                    had_run: *has_run,
                    writes: *writes,
                });
                "SAVEPOINT"
            }
            TransactionCommand::Release(name) => {
                let at = self.savepoint(name)?;
                self.transaction.savepoints.truncate(at);
                "RELEASE"
            }
            TransactionCommand::RollbackTo(name) => {
                self.roll_back_to(name).await.map(|()| "ROLLBACK")?
            }
        })
    }

    fn savepoint(&self, name: &str) -> Result<usize> {
        self.require_transaction("a savepoint")?;
        let at = self.transaction.savepoints.iter().rposition(|savepoint| savepoint.name == name);
        at.ok_or_else(|| {
            PgError::new(code::NO_SAVEPOINT, format!("savepoint \"{name}\" does not exist"))
        })
    }

    async fn roll_back_to(&mut self, name: &str) -> Result<()> {
        let at = self.savepoint(name)?;
        self.transaction.savepoints.truncate(at + 1);
        let Savepoint { had_run, writes, .. } = self.transaction.savepoints[at];
        if self.status() == TransactionStatus::Open && writes == self.transaction.writes {
            Ok(())
        } else if had_run {
            Err(PgError::unsupported("undoing a part of a transaction"))
        } else {
            self.restart(self.transaction.read_only).await
        }
    }

    async fn set_access(&mut self, read_only: Option<bool>) -> Result<()> {
        match read_only.filter(|&read_only| read_only != self.transaction.read_only) {
            None => Ok(()),
            Some(read_only) if !self.transaction.has_run => self.restart(read_only).await,
            Some(_) => Err(PgError::new(
                code::IN_TRANSACTION,
                "READ ONLY and READ WRITE must come before the transaction's first statement",
            )),
        }
    }

    async fn restart(&mut self, read_only: bool) -> Result<()> {
        let savepoints = std::mem::take(&mut self.transaction.savepoints);
        self.portals.clear();
        self.in_engine("ROLLBACK").await?;
        self.begin(read_only, self.transaction.is_implicit).await?;
        self.transaction.savepoints = savepoints;
        Ok(())
    }

    async fn begin(&mut self, read_only: bool, is_implicit: bool) -> Result<()> {
        self.transaction = Transaction { is_implicit, read_only, ..Transaction::default() };
        self.in_engine(if read_only { "BEGIN READ ONLY" } else { "BEGIN" }).await
    }

    async fn commit(&mut self) -> Result<()> {
        self.forget_transaction();
        // If it is stopped before it starts, the transaction must still be over.
        self.transaction.is_implicit = true;
        let session = self.client.session.clone();
        self.supervisor.run(async move { Ok(session.execute("COMMIT").await.map(drop)?) }).await?;
        self.transaction.is_implicit = false;
        Ok(())
    }

    async fn roll_back(&mut self) -> Result<()> {
        self.forget_transaction();
        self.in_engine("ROLLBACK").await
    }

    fn forget_transaction(&mut self) {
        self.transaction = Transaction::default();
        self.portals.clear();
        self.client.state.settings.lock().end_transaction();
    }

    async fn in_engine(&mut self, sql: &'static str) -> Result<()> {
        let session = self.client.session.clone();
        self.supervisor.finish(async move { Ok(session.execute(sql).await.map(drop)?) }).await
    }

    /// After an error. A transaction of the client's own stays until it is rolled back.
    pub(super) async fn fail_transaction(&mut self) -> Result<()> {
        self.client.state.settings.lock().take_for_engine();
        if self.transaction.is_implicit {
            return self.roll_back().await;
        }
        let session = self.client.session.clone();
        let abort = async move {
            session.abort_transaction().await;
            Ok(())
        };
        self.supervisor.finish(abort).await
    }

    /// Commits what the server has begun.
    pub(super) async fn end_batch(&mut self) -> Result<()> {
        if self.transaction.is_implicit {
            let (started, outcome) = (Instant::now(), self.commit().await);
            self.log("COMMIT", started, &outcome);
            outcome?;
        }
        if self.status() == TransactionStatus::Idle {
            self.forget_transaction();
            self.apply_settings().await?;
        }
        Ok(())
    }
}
