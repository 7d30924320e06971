//! The one version of each table that a statement sees, however it reaches the table.
//!
//! A provider can outlive a statement: in a temporary view, a prepared query or an application's session. So it
//! keeps no version of its own, and asks here. This is also how a commit learns which tables its statement read.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Weak};

use chrono::{DateTime, Utc};
use datafusion::catalog::Session;
use datafusion::execution::SessionState;
use futures::FutureExt;
use futures::future::BoxFuture;
use iceberg_core::catalog::TableIdent;
use iceberg_core::transaction::CatalogTransaction;
use iceberg_core::uuid::Uuid;
use iceberg_core::{Error, Result, Table};
use parking_lot::Mutex;

use super::transaction::Transaction;

/// Those of statements that DataFusion runs by itself, whose states we cannot add to.
static OF_STOCK_SESSIONS: Mutex<Vec<Weak<PinnedTables>>> = Mutex::new(Vec::new());

/// The tables of one attempt at one statement.
#[derive(Debug)]
pub(crate) struct PinnedTables {
    statement: Statement,
    pub(crate) transaction: Arc<Transaction>,
    versions: Mutex<HashMap<Key, Table>>,
    read: Mutex<HashSet<Uuid>>,
}

/// The session's id, and when the statement started.
type Statement = (String, Option<DateTime<Utc>>);

#[derive(Debug, PartialEq, Eq, Hash)]
enum Key {
    /// A name that the statement uses.
    Name(String, TableIdent),
    /// Where a table is loaded from. The UUID would not do alone: a copy of a table has it too.
    Origin { catalog_address: Option<usize>, name: String, uuid: Uuid },
}

impl Key {
    fn origin_of(table: &Table) -> Self {
        Self::Origin {
            catalog_address: table
                .catalog()
                .map(|it| Arc::as_ptr(CatalogTransaction::committed(it)).addr()),
            name: table.name(),
            uuid: table.metadata().uuid(),
        }
    }
}

fn statement_of(state: &dyn Session) -> Statement {
    (state.session_id().to_owned(), state.execution_props().query_execution_start_time)
}

impl PinnedTables {
    fn new(statement: Statement, transaction: Arc<Transaction>) -> Arc<Self> {
        Arc::new(Self {
            statement,
            transaction,
            versions: Mutex::default(),
            read: Mutex::default(),
        })
    }

    /// Begins an attempt, in which the plans of `state` get their tables from `transaction`.
    pub(crate) fn install(state: &mut SessionState, transaction: Arc<Transaction>) -> Arc<Self> {
        let pinned = Self::new(statement_of(state), transaction);
        state.config_mut().set_extension(Arc::clone(&pinned));
        pinned
    }

    /// Those of the statement that `state` runs. Unless they were installed, they last while something holds them.
    pub(crate) fn of(state: &dyn Session) -> Arc<Self> {
        let statement = statement_of(state);
        let is_own = |pinned: &Arc<Self>| pinned.statement == statement;
        // An application may have made a session from the state of an earlier statement.
        if let Some(installed) = state.config().get_extension::<Self>().filter(is_own) {
            return installed;
        }
        let mut running = OF_STOCK_SESSIONS.lock();
        running.retain(|pinned| pinned.strong_count() > 0);
        let found = running.iter().filter_map(Weak::upgrade).find(is_own);
        found.filter(|_| statement.1.is_some()).unwrap_or_else(|| {
            let pinned = Self::new(statement, Transaction::consistent());
            running.push(Arc::downgrade(&pinned));
            pinned
        })
    }

    /// The table of this name, from `load` if this is its first mention.
    pub(crate) async fn named(
        &self,
        catalog: &str,
        ident: &TableIdent,
        load: BoxFuture<'_, Result<Table>>,
    ) -> Result<Table> {
        self.pin(Key::Name(catalog.to_owned(), ident.clone()), load).await
    }

    /// The statement's version of a table that was loaded before it began.
    pub(crate) async fn latest(&self, table: &Table) -> Result<Table> {
        match table.catalog().zip(table.ident()) {
            Some((catalog, name)) => {
                self.pin(Key::origin_of(table), self.transaction.load_table(catalog, name).boxed())
                    .await
            }
            None => self.by_path(table.name(), table.refresh().boxed()).await,
        }
    }

    /// A table without a catalog. `key` tells how it was named.
    pub(crate) async fn by_path(
        &self,
        key: String,
        load: BoxFuture<'_, Result<Table>>,
    ) -> Result<Table> {
        let table = self.transaction.load_by_path(key, load).await?;
        Ok(self.versions.lock().entry(Key::origin_of(&table)).or_insert(table).clone())
    }

    async fn pin(&self, key: Key, load: BoxFuture<'_, Result<Table>>) -> Result<Table> {
        if let Some(table) = self.versions.lock().get(&key) {
            return Ok(table.clone());
        }
        let loaded = load.await?;
        let mut versions = self.versions.lock();
        let table = versions.entry(Key::origin_of(&loaded)).or_insert(loaded).clone();
        Ok(versions.entry(key).or_insert(table).clone())
    }

    /// Lets the rest of the statement see a version that it has committed itself.
    pub(crate) fn advance(&self, table: &Table) {
        let origin = Key::origin_of(table);
        let mut versions = self.versions.lock();
        versions
            .values_mut()
            .filter(|own| Key::origin_of(own) == origin)
            .for_each(|own| *own = table.clone());
    }

    /// Records that the statement's outcome may depend on any row of `table`.
    pub(crate) fn note_read(&self, table: &Table) {
        self.read.lock().insert(table.metadata().uuid());
    }

    /// Whether the statement has read `table` other than as its target, under any name and at any version.
    ///
    /// Scans are noted as they are planned, so the answer is complete only once the statement's query has run.
    pub(crate) fn has_read(&self, table: &Table) -> bool {
        self.read.lock().contains(&table.metadata().uuid())
    }

    /// Fails if the statement also reached `target` by another way, and found a version that is now out of date.
    ///
    /// A commit is checked against what followed the version of its target. Where the target is not the first
    /// to be loaded, that would miss what came in between.
    pub(crate) async fn check_loaded_alike(&self, target: &Table) -> Result<()> {
        // The commit of an explicit transaction checks all that it has read.
        if self.transaction.is_explicit() {
            return Ok(());
        }
        let differs = |other: &&Table| {
            other.metadata().uuid() == target.metadata().uuid()
                && other.metadata() != target.metadata()
        };
        let others: Vec<Table> = self.versions.lock().values().filter(differs).cloned().collect();
        for other in others {
            if other.refresh().await?.metadata() != other.metadata() {
                let name = target.name();
                return Err(Error::Conflict(format!(
                    "{name} changed while the statement loaded it"
                )));
            }
        }
        Ok(())
    }
}
