//! Where every statement gets its tables, and the one place that commits.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::future::BoxFuture;
use iceberg_core::catalog::{Catalog, TableIdent, View};
use iceberg_core::transaction::{
    self as table_changes, CatalogSnapshot, CatalogTransaction, NewFiles,
};
use iceberg_core::uuid::Uuid;
use iceberg_core::{Error, Result, Table};
use parking_lot::Mutex;

use super::turns::{self, Turn};

/// The name of the catalog, in memory, that holds a session's temporary tables.
pub(crate) const TEMPORARY: &str = "$temporary";

/// One version of each table, and the changes that are waiting for `COMMIT`.
#[derive(Debug)]
pub(crate) struct Transaction {
    scope: Scope,
    /// Tables that no catalog holds, by how they were named.
    by_path: Mutex<HashMap<String, Table>>,
    /// Those of an explicit transaction, by table.
    turns: Mutex<HashMap<Uuid, Turn>>,
}

#[derive(Debug)]
enum Scope {
    /// One attempt at one statement, whose change is committed as soon as it is applied.
    Autocommit {
        snapshots: Mutex<Vec<Arc<CatalogSnapshot>>>,
        take_snapshot: fn(Arc<dyn Catalog>) -> CatalogSnapshot,
        is_stale: AtomicBool,
    },
    /// From `BEGIN` on.
    Explicit {
        shared: CatalogTransaction,
        /// One such transaction changes one catalog, and temporary tables must not use that up.
        temporary: CatalogTransaction,
    },
}

impl Transaction {
    pub(crate) fn begin() -> Arc<Self> {
        Self::new(Scope::Explicit {
            shared: CatalogTransaction::begin(),
            temporary: CatalogTransaction::begin(),
        })
    }

    /// For a statement's first attempt. It reads only the names that it needs, and so can turn out [stale](Self::is_stale).
    pub(crate) fn optimistic() -> Arc<Self> {
        Self::autocommit(CatalogSnapshot::incremental)
    }

    /// For a statement that has met other writers, or that cannot be planned again.
    pub(crate) fn consistent() -> Arc<Self> {
        Self::autocommit(CatalogSnapshot::whole)
    }

    fn autocommit(take_snapshot: fn(Arc<dyn Catalog>) -> CatalogSnapshot) -> Arc<Self> {
        Self::new(Scope::Autocommit {
            snapshots: Mutex::default(),
            take_snapshot,
            is_stale: AtomicBool::new(false),
        })
    }

    fn new(scope: Scope) -> Arc<Self> {
        Arc::new(Self { scope, by_path: Mutex::default(), turns: Mutex::default() })
    }

    pub(crate) fn is_explicit(&self) -> bool {
        matches!(self.scope, Scope::Explicit { .. })
    }

    /// Whether a table could not be loaded at the same instant as those before it.
    pub(crate) fn is_stale(&self) -> bool {
        matches!(&self.scope, Scope::Autocommit { is_stale, .. } if is_stale.load(Ordering::Relaxed))
    }

    /// `catalog` as this transaction sees it. Creating, renaming and dropping there are a part of the transaction.
    pub(crate) fn catalog(&self, catalog: &Arc<dyn Catalog>) -> Arc<dyn Catalog> {
        match &self.scope {
            Scope::Explicit { temporary, .. } if catalog.name() == TEMPORARY => {
                temporary.catalog(catalog)
            }
            Scope::Explicit { shared, .. } => shared.catalog(catalog),
            Scope::Autocommit { .. } => Arc::clone(CatalogTransaction::committed(catalog)),
        }
    }

    pub(crate) async fn load_table(
        &self,
        catalog: &Arc<dyn Catalog>,
        name: &TableIdent,
    ) -> Result<Table> {
        self.noting_staleness(match self.snapshot(catalog) {
            Some(snapshot) => snapshot.load_table(name).await,
            None => Table::load(self.catalog(catalog), name).await,
        })
    }

    pub(crate) async fn load_view(
        &self,
        catalog: &Arc<dyn Catalog>,
        name: &TableIdent,
    ) -> Result<View> {
        self.noting_staleness(match self.snapshot(catalog) {
            Some(snapshot) => snapshot.load_view(name).await,
            None => self.catalog(catalog).load_view(name).await,
        })
    }

    /// The table that `key` stands for, from `load` if this is its first mention.
    pub(crate) async fn load_by_path(
        &self,
        key: String,
        load: BoxFuture<'_, Result<Table>>,
    ) -> Result<Table> {
        if let Some(table) = self.by_path.lock().get(&key) {
            return Ok(table.clone());
        }
        let loaded = load.await?;
        Ok(self.by_path.lock().entry(key).or_insert(loaded).clone())
    }

    fn snapshot(&self, catalog: &Arc<dyn Catalog>) -> Option<Arc<CatalogSnapshot>> {
        let Scope::Autocommit { snapshots, take_snapshot, .. } = &self.scope else { return None };
        let (catalog, mut snapshots) = (self.catalog(catalog), snapshots.lock());
        let known = snapshots.iter().find(|snapshot| Arc::ptr_eq(snapshot.catalog(), &catalog));
        Some(
            known
                .cloned()
                .unwrap_or_else(|| Arc::clone(snapshots.push_mut(take_snapshot(catalog).into()))),
        )
    }

    fn noting_staleness<T>(&self, loaded: Result<T>) -> Result<T> {
        if let (Err(Error::Conflict(_)), Scope::Autocommit { is_stale, .. }) =
            (&loaded, &self.scope)
        {
            is_stale.store(true, Ordering::Relaxed);
        }
        loaded
    }

    /// Keeps unattended compaction off a table while the result is held or, in an explicit transaction, until that ends.
    pub(crate) async fn take_turn(&self, table: &Table) -> Option<Turn> {
        let uuid = table.metadata().uuid();
        if self.turns.lock().contains_key(&uuid) {
            return None;
        }
        let turn = turns::of_writer(table).await;
        if self.is_explicit() { self.turns.lock().insert(uuid, turn) } else { Some(turn) }
    }

    /// Takes a statement's changes to a table, with the files that they add, and gives the table as it then is.
    pub(crate) async fn apply(
        &self,
        changes: table_changes::Transaction,
        files: Option<&NewFiles>,
    ) -> Result<Table> {
        let table = changes.table();
        if table.catalog().is_some_and(|own| !Arc::ptr_eq(own, &self.catalog(own))) {
            let name = table.name();
            return Err(Error::InTransaction(format!(
                "{name} was loaded in a transaction that has ended, or in none"
            )));
        }
        match files {
            Some(files) => files.commit(changes).await,
            None => changes.commit().await,
        }
    }

    /// Ends an explicit transaction, whatever the outcome.
    pub(crate) async fn commit(&self) -> Result<()> {
        let Scope::Explicit { shared, temporary } = &self.scope else { return Ok(()) };
        let _turns = std::mem::take(&mut *self.turns.lock());
        let committed = async {
            if shared.has_changes()
                && let Err(error) = self.check_tables_by_path().await
            {
                shared.rollback().await;
                return Err(error);
            }
            shared.commit().await
        };
        match committed.await {
            Ok(()) => temporary.commit().await,
            Err(error) => {
                temporary.rollback().await;
                Err(error)
            }
        }
    }

    /// Deletes the files that an explicit transaction has written.
    pub(crate) async fn rollback(&self) {
        self.turns.lock().clear();
        if let Scope::Explicit { shared, temporary } = &self.scope {
            shared.rollback().await;
            temporary.rollback().await;
        }
    }

    async fn check_tables_by_path(&self) -> Result<()> {
        let tables: Vec<_> = self.by_path.lock().values().cloned().collect();
        for table in tables {
            if table.refresh().await?.metadata() != table.metadata() {
                return Err(Error::Conflict(format!(
                    "{} changed during the transaction. Nothing was committed; retry the transaction",
                    table.name()
                )));
            }
        }
        Ok(())
    }
}
