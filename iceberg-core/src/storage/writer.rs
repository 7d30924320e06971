//! Writing a file piece by piece.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use object_store::path::Path;
use object_store::{MultipartUpload, ObjectStore, ObjectStoreExt, PutPayloadMut};
use tokio::task::JoinSet;

use super::client::failure;
use super::local::PendingSync;
use crate::{Error, Result};

/// Some stores want all parts but the last to be of one size.
const PART_BYTES: usize = 10 << 20;
const PARTS_IN_FLIGHT: usize = 4;

/// A file being written. A large one is uploaded in parts as it grows. Dropping it abandons the file.
pub struct FileWriter {
    store: Arc<dyn ObjectStore>,
    key: Path,
    buffer: PutPayloadMut,
    /// Present from the first part until the file is finished or abandoned.
    upload: Option<Upload>,
    /// Taken when a write fails.
    sync: Option<PendingSync>,
    location: String,
    length: u64,
}

struct Upload {
    session: Box<dyn MultipartUpload>,
    parts: JoinSet<object_store::Result<()>>,
}

impl FileWriter {
    pub(super) fn new(store: Arc<dyn ObjectStore>, key: Path, location: String) -> Self {
        let sync = Some(PendingSync::before_writing(&location));
        Self { store, key, buffer: PutPayloadMut::new(), upload: None, sync, location, length: 0 }
    }

    /// Appends bytes. After an error the file can only be abandoned.
    pub async fn write(&mut self, mut bytes: Bytes) -> Result<()> {
        let sync = self.sync.take().ok_or_else(|| self.broken())?;
        self.length += bytes.len() as u64;
        while !bytes.is_empty() {
            if self.buffer.content_length() == PART_BYTES {
                let sent = self.send_part().await.map(drop);
                self.or_abort(sent).await?;
            }
            self.buffer
                .push(bytes.split_to(bytes.len().min(PART_BYTES - self.buffer.content_length())));
        }
        self.sync = Some(sync);
        Ok(())
    }

    /// Makes the file visible and durable, and returns its length.
    pub async fn finish(mut self) -> Result<u64> {
        let sync = self.sync.take().ok_or_else(|| self.broken())?;
        let written = match self.upload {
            Some(_) => self.complete().await,
            None => {
                self.store.put(&self.key, std::mem::take(&mut self.buffer).freeze()).await.map(drop)
            }
        };
        self.or_abort(written).await?;
        self.upload = None;
        sync.run().await?;
        Ok(self.length)
    }

    /// Abandons the file, and waits until the parts uploaded so far are gone.
    pub async fn abort(mut self) {
        abort(self.upload.take()).await;
    }

    async fn send_part(&mut self) -> object_store::Result<&mut Upload> {
        let upload = match self.upload.take() {
            Some(upload) => upload,
            None => Upload {
                session: self.store.put_multipart(&self.key).await?,
                parts: JoinSet::new(),
            },
        };
        let upload = self.upload.insert(upload);
        upload.wait_until(PARTS_IN_FLIGHT - 1).await?;
        upload.parts.spawn(upload.session.put_part(std::mem::take(&mut self.buffer).freeze()));
        Ok(upload)
    }

    /// If the reply to completing is lost, the next try finds no such upload. Then the file itself tells.
    async fn complete(&mut self) -> object_store::Result<()> {
        let (store, key, length) = (Arc::clone(&self.store), self.key.clone(), self.length);
        let upload = self.send_part().await?;
        let (before, sent) = futures::join!(store.head(&key), upload.wait_until(0));
        sent?;
        let Err(error) = upload.session.complete().await else { return Ok(()) };
        match (before, store.head(&key).await) {
            (Ok(before), Ok(after)) if after.size == length && after != before => Ok(()),
            (Err(_), Ok(after)) if after.size == length => Ok(()),
            _ => Err(error),
        }
    }

    async fn or_abort(&mut self, outcome: object_store::Result<()>) -> Result<()> {
        if outcome.is_err() {
            abort(self.upload.take()).await;
        }
        outcome.map_err(|cause| Error::storage(&self.location, cause))
    }

    fn broken(&self) -> Error {
        Error::storage(&self.location, failure("upload", "an earlier write failed"))
    }
}

impl Upload {
    async fn wait_until(&mut self, in_flight: usize) -> object_store::Result<()> {
        while self.parts.len() > in_flight {
            self.parts.join_next().await.transpose()?.transpose()?;
        }
        Ok(())
    }
}

async fn abort(upload: Option<Upload>) {
    let Some(Upload { mut session, mut parts }) = upload else { return };
    parts.shutdown().await;
    if let Err(error) = session.abort().await {
        tracing::warn!(error = %Error::storage("an upload", error), "left an unfinished upload behind");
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
