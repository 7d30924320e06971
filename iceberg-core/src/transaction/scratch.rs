//! Metadata files that are written but not yet committed.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::Result;
use crate::storage::Storage;

/// A transaction's manifests and manifest lists. Those still held when the last clone goes are deleted.
#[derive(Clone)]
pub(super) struct Scratch(Arc<Shared>);

struct Shared {
    storage: Storage,
    locations: Mutex<Vec<String>>,
}

impl Scratch {
    pub(super) fn new(storage: &Storage) -> Self {
        Self(Arc::new(Shared { storage: storage.clone(), locations: Mutex::default() }))
    }

    pub(super) async fn put(&self, location: &str, contents: Vec<u8>) -> Result<()> {
        // A write that reports failure may still have made the file.
        self.0.locations.lock().push(location.to_owned());
        self.0.storage.put(location, contents.into()).await
    }

    pub(super) fn release(&self) -> Vec<String> {
        std::mem::take(&mut *self.0.locations.lock())
    }

    pub(super) fn hold(&self, locations: Vec<String>) {
        self.0.locations.lock().extend(locations);
    }

    pub(super) async fn discard(&self) {
        delete(self.0.storage.clone(), self.release()).await;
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

async fn delete(storage: Storage, locations: Vec<String>) {
    if let Err(error) = storage.delete_all(locations).await {
        tracing::warn!(%error, "an unused file was left behind");
    }
}
