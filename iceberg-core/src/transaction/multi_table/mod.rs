//! Transactions over several tables and views.
//!
//! | Module | Job |
//! | --- | --- |
//! | `snapshot` | Reads a catalog's names as of one instant |
//! | `staging` | A catalog as the transaction sees it: that snapshot, with its own changes on top |
//! | `member` | Takes a table's commits and reads in |
//! | `objects` | What the transaction has read of, and done to, one table or view |
//! | `read_set` | Checks what was read against other writers' commits |
//! | `prepare`, `commit` | Play the changes onto the latest versions, and submit them together |

mod commit;
mod member;
mod objects;
mod prepare;
mod read_set;
mod snapshot;
mod staging;

use std::any::Any;
use std::sync::Arc;

use parking_lot::Mutex;

pub(super) use self::member::Member;
pub use self::snapshot::CatalogSnapshot;
use self::staging::{StagingCatalog, Status};
use crate::table::{Atomicity, Catalog};
use crate::{Error, Result};

/// Changes to several tables and views, which become visible together or not at all.
///
/// Tables that are loaded through [`catalog`](Self::catalog) stay at one version, and show the transaction's own
/// changes. Their commits are held back until [`commit`](Self::commit). Dropping the transaction rolls it back.
///
/// ```
/// # use std::sync::Arc;
/// # use iceberg_core::arrow::array::RecordBatch;
/// # use iceberg_core::catalog::{Catalog, TableIdent};
/// # use iceberg_core::transaction::CatalogTransaction;
/// # use iceberg_core::{Result, Table};
/// async fn append_to_all(catalog: &Arc<dyn Catalog>, names: &[TableIdent], rows: &RecordBatch) -> Result<()> {
///     let transaction = CatalogTransaction::begin();
///     for name in names {
///         Table::load(transaction.catalog(catalog), name).await?.append([rows.clone()]).await?;
///     }
///     transaction.commit().await
/// }
/// ```
///
/// It may read any catalogs, but change only one, and there only what its [`Atomicity`] allows. Any other change is
/// an [`Error::InTransaction`], and so is whatever deletes files. A new namespace exists at once, and a rollback drops it.
#[derive(Debug)]
#[must_use = "a transaction does nothing until it is committed"]
pub struct CatalogTransaction {
    catalogs: Mutex<Vec<Arc<StagingCatalog>>>,
    status: Arc<Mutex<Status>>,
    /// Held until the files are deleted, so that a second rollback waits for the first.
    ending: tokio::sync::Mutex<()>,
}

impl CatalogTransaction {
    /// Begins a transaction. It sees each catalog as it is when it first reads that one.
    pub fn begin() -> Self {
        Self {
            catalogs: Mutex::default(),
            status: Arc::default(),
            ending: tokio::sync::Mutex::default(),
        }
    }

    /// `catalog` as this transaction sees it.
    pub fn catalog(&self, catalog: &Arc<dyn Catalog>) -> Arc<dyn Catalog> {
        let committed = Self::committed(catalog);
        let mut catalogs = self.catalogs.lock();
        if let Some(known) = catalogs.iter().find(|known| Arc::ptr_eq(&known.committed, committed))
        {
            return Arc::clone(known) as _;
        }
        let staging = StagingCatalog::new(committed, &self.status);
        catalogs.push(Arc::clone(&staging));
        staging
    }

    /// The catalog behind one that a transaction gave out. Any other is returned as it is.
    pub fn committed(catalog: &Arc<dyn Catalog>) -> &Arc<dyn Catalog> {
        let staging = (catalog.as_ref() as &dyn Any).downcast_ref::<StagingCatalog>();
        staging.map_or(catalog, |staging| &staging.committed)
    }

    /// Whether there is anything to commit.
    pub fn has_changes(&self) -> bool {
        self.catalogs.lock().iter().any(|catalog| catalog.has_changes())
    }

    /// Ends the transaction, and makes its changes visible.
    ///
    /// It is serializable: the error is an [`Error::Conflict`] if another writer has changed the rows that its scans
    /// could have matched, or anything else that it read. Appends that read nothing are played on top of other
    /// writers' commits. After any error but [`Error::CommitUnknown`], nothing has changed and its files are deleted.
    #[tracing::instrument(name = "commit_transaction", skip_all)]
    pub async fn commit(&self) -> Result<()> {
        let _ending = self.ending.lock().await;
        let mut parts = self.end().await.ok_or_else(ended)?;
        let outcome = async {
            let has_changes = parts.iter().any(commit::Part::has_changes);
            // Reads of one table, or of one snapshot of a catalog, cannot have seen half of another transaction.
            let instants: usize = parts
                .iter()
                .map(|part| match part.atomicity {
                    Atomicity::TablesAndNames => part.reads().min(1),
                    _ => part.reads(),
                })
                .sum();
            if has_changes || instants > 1 {
                parts.sort_by_key(commit::Part::has_changes);
                for part in &mut parts {
                    part.commit().await?;
                }
            }
            Ok(())
        };
        let outcome = outcome.await;
        commit::discard(parts, matches!(outcome, Ok(()) | Err(Error::CommitUnknown(_)))).await;
        outcome
    }

    /// Ends the transaction, if it is still open, and deletes the files that were written for it.
    pub async fn rollback(&self) {
        let _ending = self.ending.lock().await;
        commit::discard(self.end().await.unwrap_or_default(), false).await;
    }

    async fn end(&self) -> Option<Vec<commit::Part>> {
        if std::mem::replace(&mut self.status.lock().has_ended, true) {
            return None;
        }
        let (catalogs, mut parts) = (std::mem::take(&mut *self.catalogs.lock()), Vec::new());
        for catalog in catalogs {
            parts.push(catalog.take().await);
        }
        Some(parts)
    }
}

impl Drop for CatalogTransaction {
    /// Tables that outlive the transaction hold its catalogs, but must not hold on to its files.
    fn drop(&mut self) {
        self.status.lock().has_ended = true;
        self.catalogs.get_mut().iter().for_each(|catalog| catalog.clear());
    }
}

fn ended() -> Error {
    Error::InTransaction("the transaction has ended".into())
}
