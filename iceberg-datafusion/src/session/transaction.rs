//! A session's transaction: beginning and ending it, and running statements in it or without one.

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::StreamExt;
use parking_lot::Mutex;

use super::IcebergSession;
use super::settings::Settings;
use crate::error::{ErrorKind, external, is_conflict};
use crate::planner::{Environment, StatementContext};
use crate::provider::read_only::ReadOnly;
use crate::provider::transaction::Transaction;
use crate::syntax::ast::TransactionControl;

/// How often a statement is planned while the tables that it loads keep changing.
const ATTEMPTS: usize = 8;

/// Whether a session is inside a transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TransactionStatus {
    /// Each statement commits by itself.
    Idle,
    /// Between `BEGIN` and `COMMIT` or `ROLLBACK`.
    Open,
    /// A statement has failed or was cancelled. The changes are gone, and only `ROLLBACK` is accepted.
    Failed,
}

#[derive(Clone)]
struct Begun {
    transaction: Arc<Transaction>,
    read_only: bool,
    has_failed: bool,
}

#[derive(Default)]
pub(super) struct TransactionSlot(Mutex<Option<Begun>>);

impl TransactionSlot {
    /// The open transaction, if any. It is an error if that has failed.
    fn open(&self) -> Result<Option<Begun>> {
        match self.0.lock().clone() {
            Some(Begun { has_failed: true, .. }) => Err(ErrorKind::TransactionFailed
                .error("the transaction has failed, and takes no statement but ROLLBACK")),
            begun => Ok(begun),
        }
    }

    /// Fails the open transaction, if it passes `test`, and returns it.
    fn fail_if(&self, test: impl FnOnce(&Arc<Transaction>) -> bool) -> Option<Arc<Transaction>> {
        let mut slot = self.0.lock();
        let begun = slot.as_mut().filter(|begun| test(&begun.transaction))?;
        begun.has_failed = true;
        Some(Arc::clone(&begun.transaction))
    }

    pub(super) fn fail_open(&self) {
        self.fail_if(|_| true).into_iter().for_each(roll_back_later);
    }

    fn fail(&self, transaction: &Arc<Transaction>) -> Option<Arc<Transaction>> {
        self.fail_if(|open| Arc::ptr_eq(open, transaction))
    }
}

impl Drop for TransactionSlot {
    fn drop(&mut self) {
        self.fail_open();
    }
}

/// For where nothing can be awaited.
fn roll_back_later(transaction: Arc<Transaction>) {
    if let Ok(runtime) = tokio::runtime::Handle::try_current() {
        runtime.spawn(async move { transaction.rollback().await });
    }
}

/// Fails a transaction if its statement is cancelled, or panics.
struct Running<'a>(&'a TransactionSlot, Option<Arc<Transaction>>);

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.1.take().and_then(|it| self.0.fail(&it)).into_iter().for_each(roll_back_later);
    }
}

impl IcebergSession {
    /// Whether a transaction is open.
    pub fn transaction_status(&self) -> TransactionStatus {
        match &*self.0.transaction.0.lock() {
            None => TransactionStatus::Idle,
            Some(Begun { has_failed: false, .. }) => TransactionStatus::Open,
            Some(Begun { has_failed: true, .. }) => TransactionStatus::Failed,
        }
    }

    /// [Fails](TransactionStatus::Failed) the open transaction, if any, and waits until its files are deleted.
    ///
    /// Dropping the session does the same in the background, which a process that is about to end cannot wait for.
    pub async fn abort_transaction(&self) {
        if let Some(transaction) = self.0.transaction.fail_if(|_| true) {
            transaction.rollback().await;
        }
    }

    /// What a statement sees: the open transaction, or else one of its own.
    pub(super) fn statement_context(&self) -> Result<StatementContext> {
        let begun = self.0.transaction.open()?;
        let mut state = self.context().state();
        if self.0.read_only || begun.as_ref().is_some_and(|begun| begun.read_only) {
            let what = if self.0.read_only { "session" } else { "transaction" };
            state.config_mut().set_extension(Arc::new(ReadOnly(what)));
        }
        let transaction = begun.map_or_else(Transaction::optimistic, |begun| begun.transaction);
        let (mut sources, current) = self.0.attachments.read().parts();
        sources.catalogs.iter_mut().for_each(|catalog| *catalog = transaction.catalog(catalog));
        let Settings { dialect, variables, overwrites_dynamically, wap } = self.settings();
        state.config_mut().set_extension(Arc::new(wap));
        let environment = Environment {
            sources,
            variables,
            overwrites_dynamically,
            type_planner: self.0.type_planner.clone(),
            temporary_views: Arc::clone(&self.0.temporary_views),
        };
        Ok(StatementContext::new(environment, state, transaction, current).in_dialect(dialect))
    }

    /// Runs a statement. Its failure is the open transaction's. With none open, it starts again if it has met half
    /// of another session's transaction.
    pub(super) async fn in_transaction<T, F: Future<Output = Result<T>>>(
        &self,
        statement: impl Fn(StatementContext) -> F,
    ) -> Result<T> {
        let mut context = self.statement_context()?;
        let mut running = Running(&self.0.transaction, Some(Arc::clone(context.transaction())));
        let mut outcome = statement(context.clone()).await;
        for _ in 1..ATTEMPTS {
            if !(outcome.as_ref().is_err_and(is_conflict)
                && context.transaction().is_stale()
                && context.can_run_again())
            {
                break;
            }
            context = context.for_retry();
            outcome = statement(context.clone()).await;
        }
        // A statement that cannot be described yet may still run once it has its values.
        let has_failed = outcome
            .as_ref()
            .is_err_and(|error| ErrorKind::of(error) != ErrorKind::UnboundParameter);
        if let Some(failed) =
            running.1.take().filter(|_| has_failed).and_then(|it| running.0.fail(&it))
        {
            failed.rollback().await;
        }
        outcome
    }

    /// The same rows. An error among them fails the transaction that their query ran in.
    pub(super) fn watch_rows(
        &self,
        context: &StatementContext,
        rows: SendableRecordBatchStream,
    ) -> SendableRecordBatchStream {
        if !context.transaction().is_explicit() {
            return rows;
        }
        let (session, transaction) = (Arc::downgrade(&self.0), Arc::clone(context.transaction()));
        let (schema, fail) =
            (rows.schema(), move || session.upgrade()?.transaction.fail(&transaction));
        let rows = rows.inspect(move |batch| {
            batch.is_err().then(&fail).flatten().into_iter().for_each(roll_back_later);
        });
        Box::pin(RecordBatchStreamAdapter::new(schema, rows))
    }

    /// Runs `BEGIN`, `COMMIT` or `ROLLBACK`, and says what it did.
    pub(super) async fn control_transaction(
        &self,
        control: TransactionControl,
    ) -> Result<&'static str> {
        let slot = &self.0.transaction;
        match control {
            TransactionControl::Begin { read_only } => {
                slot.open()?;
                let begun =
                    Begun { transaction: Transaction::begin(), read_only, has_failed: false };
                let transaction = Arc::clone(&begun.transaction);
                if Arc::ptr_eq(&slot.0.lock().get_or_insert(begun).transaction, &transaction) {
                    return Ok("Began a transaction");
                }
                self.abort_transaction().await;
                Err(ErrorKind::InTransaction
                    .error("a transaction is open already, and they do not nest"))
            }
            TransactionControl::Commit => {
                let begun = slot.0.lock().take_if(|begun| !begun.has_failed);
                let Some(begun) = begun else {
                    slot.open()?;
                    return Err(ErrorKind::NoTransaction.error("there is no transaction to commit"));
                };
                begun.transaction.commit().await.map_err(external).map(|()| "Committed")
            }
            TransactionControl::Rollback => {
                let begun = slot.0.lock().take();
                let Some(begun) = begun else { return Ok("There is no transaction to roll back") };
                begun.transaction.rollback().await;
                Ok("Rolled back")
            }
        }
    }
}
