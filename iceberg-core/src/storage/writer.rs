//! Writing a file piece by piece.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use object_store::ObjectStore;
use object_store::buffered::BufWriter;
use object_store::path::Path;
use tokio::io::AsyncWriteExt;

use super::client::failure;
use super::local::PendingSync;
use crate::{Error, Result};

const PARTS_IN_FLIGHT: usize = 4;

/// A file being written. A large one is uploaded in parts as it grows. Dropping it abandons the file.
pub struct FileWriter {
    /// Taken when the file is finished, abandoned or broken.
    upload: Option<BufWriter>,
    sync: Option<PendingSync>,
    location: String,
    length: u64,
}

impl FileWriter {
    pub(super) fn new(store: Arc<dyn ObjectStore>, key: Path, location: String) -> Self {
        let upload = BufWriter::new(store, key).with_max_concurrency(PARTS_IN_FLIGHT);
        Self {
            upload: Some(upload),
            sync: Some(PendingSync::before_writing(&location)),
            location,
            length: 0,
        }
    }

    /// Appends bytes. After an error the file can only be abandoned.
    pub async fn write(&mut self, bytes: Bytes) -> Result<()> {
        let Some(upload) = &mut self.upload else { return Err(self.broken()) };
        self.length += bytes.len() as u64;
        let outcome = upload.put(bytes).await;
        if outcome.is_err() {
            abort(self.upload.take()).await;
        }
        outcome.map_err(|cause| Error::storage(&self.location, cause))
    }

    /// Makes the file visible and durable, and returns its length.
    pub async fn finish(mut self) -> Result<u64> {
        let mut upload = self.upload.take().ok_or_else(|| self.broken())?;
        upload.shutdown().await.map_err(|cause| {
            Error::storage(
                &self.location,
                cause.downcast().unwrap_or_else(|cause| failure("upload", cause)),
            )
        })?;
        if let Some(sync) = self.sync.take() {
            sync.run().await?;
        }
        Ok(self.length)
    }

    /// Abandons the file, and waits until the parts uploaded so far are gone.
    pub async fn abort(mut self) {
        abort(self.upload.take()).await;
    }

    fn broken(&self) -> Error {
        Error::storage(&self.location, failure("upload", "an earlier write failed"))
    }
}

async fn abort(upload: Option<BufWriter>) {
    if let Some(mut upload) = upload
        && let Err(error) = upload.abort().await
    {
        tracing::warn!(%error, "left an unfinished upload behind");
    }
}

impl Drop for FileWriter {
    fn drop(&mut self) {
        if let (Some(upload), Ok(runtime)) =
            (self.upload.take(), tokio::runtime::Handle::try_current())
        {
            runtime.spawn(abort(Some(upload)));
        }
    }
}

impl fmt::Debug for FileWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FileWriter").field("location", &self.location).finish_non_exhaustive()
    }
}
