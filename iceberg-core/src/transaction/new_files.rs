//! Files that are written but not yet part of a table.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::RwLock;
use tokio::task::JoinHandle;

use crate::manifest::DataFile;
use crate::storage::Storage;
use crate::transaction::Transaction;
use crate::{Error, Result, Table};

/// The files of one statement. Unless they are committed or kept, they are deleted when the last clone goes.
#[derive(Clone)]
pub struct NewFiles(Arc<Shared>);

struct Shared {
    storage: Storage,
    locations: Mutex<Vec<String>>,
    /// False once discarded. Uploads hold it shared, so that none can land after the clean-up.
    open: RwLock<bool>,
}

impl NewFiles {
    /// No files yet.
    pub fn new(table: &Table) -> Self {
        Self::in_storage(table.storage().clone())
    }

    pub(crate) fn in_storage(storage: Storage) -> Self {
        Self(Arc::new(Shared { storage, locations: Mutex::default(), open: RwLock::new(true) }))
    }

    /// Runs the `upload` that makes a file appear at `location`. It ends even if its caller is cancelled.
    pub(crate) fn publish(
        &self,
        location: String,
        upload: impl Future<Output = Result<()>> + Send + 'static,
    ) -> JoinHandle<Result<()>> {
        let shared = Arc::clone(&self.0);
        tokio::spawn(async move {
            let open = shared.open.read().await;
            if !*open {
                return Err(Error::invalid(format!(
                    "{location} belongs to a write that was abandoned"
                )));
            }
            shared.locations.lock().push(location);
            upload.await
        })
    }

    /// Takes charge of files that another process wrote for the same statement.
    pub fn adopt(&self, files: &[DataFile]) {
        self.0.locations.lock().extend(files.iter().map(|file| file.path().to_owned()));
    }

    /// Takes charge of one more file.
    pub fn adopt_file(&self, location: &str) {
        self.hold(vec![location.to_owned()]);
    }

    /// Leaves the files written so far in place.
    pub fn keep(&self) {
        self.0.locations.lock().clear();
    }

    /// Hands the files written so far over to the caller.
    pub(crate) fn release(&self) -> Vec<String> {
        std::mem::take(&mut *self.0.locations.lock())
    }

    /// Takes charge of files that nothing refers to.
    pub(crate) fn hold(&self, locations: Vec<String>) {
        self.0.locations.lock().extend(locations);
    }

    /// Deletes the files, and refuses any more.
    pub async fn discard(&self) {
        *self.0.open.write().await = false;
        let locations = self.release();
        delete(self.0.storage.clone(), locations).await;
    }

    /// Commits a transaction that adds the files, and deletes them if it certainly failed.
    pub async fn commit(&self, transaction: Transaction) -> Result<Table> {
        let committed = self.hand_to(|locations| transaction.commit_with_files(locations)).await;
        committed.map(|(_, table)| table)
    }

    /// The same for any commit, which is given their locations.
    pub(crate) async fn hand_to<T, F: Future<Output = Result<T>>>(
        &self,
        commit: impl FnOnce(Vec<String>) -> F,
    ) -> Result<T> {
        // Cancelling a commit leaves its outcome unknown too, so the files are let go first.
        let locations = self.release();
        let outcome = commit(locations.clone()).await;
        if outcome.as_ref().is_err_and(|error| !matches!(error, Error::CommitUnknown(_))) {
            self.hold(locations);
            self.discard().await;
        }
        outcome
    }

    /// Passes an outcome on, deleting the files first if it is a failure.
    pub async fn discard_on_error<T, E>(&self, outcome: Result<T, E>) -> Result<T, E> {
        if outcome.is_err() {
            self.discard().await;
        }
        outcome
    }
}

impl std::fmt::Debug for NewFiles {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("NewFiles").field(&self.0.locations.lock().len()).finish()
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        let locations = std::mem::take(self.locations.get_mut());
        if let (false, Ok(runtime)) = (locations.is_empty(), tokio::runtime::Handle::try_current())
        {
            runtime.spawn(delete(self.storage.clone(), locations));
        }
    }
}

/// A file that cannot be deleted is only an orphan, and must not hide the error that led here.
async fn delete(storage: Storage, locations: Vec<String>) {
    if let Err(error) = storage.delete_all(locations).await {
        tracing::warn!(%error, "left uncommitted files behind");
    }
}
