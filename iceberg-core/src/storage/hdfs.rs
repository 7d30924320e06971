//! HDFS. Its client has no time-outs and tries nothing twice, so both are added here.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryStreamExt};
use hdfs_native::{Client, ClientBuilder, HdfsError};
use hdfs_native_object_store::HdfsObjectStore;
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, GetResultPayload, ListResult, MultipartUpload,
    ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, PutMultipartOptions, PutOptions, PutPayload,
    PutResult, Result, UploadPart,
};
use parking_lot::Mutex;
use uuid::Uuid;

use super::client::{Health, LONGEST_PAUSE, Servers, Timeouts, failure};
use crate::spec::Properties;

/// So much has to arrive, or to be taken, within the stall time-out.
const CHUNK_BYTES: u64 = 8 << 20;
const CONCURRENT_DELETES: usize = 10;

#[derive(Clone)]
pub(super) struct Hdfs {
    root: String,
    settings: Arc<Properties>,
    client: Arc<Mutex<Option<Client>>>,
    timeouts: Timeouts,
    health: Arc<Health>,
}

impl Hdfs {
    /// Hadoop's own settings come from its configuration folder, and from properties that start with `hadoop.`.
    pub(super) fn connect(root: &str, properties: &Properties, servers: &Servers) -> Result<Self> {
        let settings = properties
            .iter()
            .filter_map(|(key, value)| Some((key.strip_prefix("hadoop.")?.into(), value.clone())));
        let hdfs = Self {
            root: root.to_owned(),
            settings: Arc::new(settings.collect()),
            client: Arc::default(),
            timeouts: Timeouts::of(properties)?,
            health: servers.get(root),
        };
        hdfs.client().map(|_| hdfs)
    }

    fn client(&self) -> Result<Client> {
        let mut client = self.client.lock();
        let builder =
            || ClientBuilder::new().with_url(&self.root).with_config(self.settings.iter());
        let open = client.take().map_or_else(|| builder().build(), Ok).map_err(failed)?;
        Ok(client.insert(open).clone())
    }

    fn store(&self) -> Result<HdfsObjectStore> {
        self.client().map(HdfsObjectStore::from)
    }

    /// The time that a call gets which moves so many bytes.
    fn allowance(&self, bytes: usize) -> Duration {
        self.timeouts.stall * (1 + (bytes as u64 / CHUNK_BYTES) as u32)
    }

    /// Makes a call that is safe to repeat, until it succeeds, is refused or has failed for too long.
    async fn retried<T, F: Future<Output = Result<T>>>(
        &self,
        bytes: usize,
        call: impl Fn(HdfsObjectStore) -> F,
    ) -> Result<T> {
        let (start, mut pause) = (Instant::now(), Duration::from_millis(100));
        loop {
            let error = match within(self.allowance(bytes), call(self.store()?)).await {
                Err(error) if is_transient(&error) => error,
                outcome => {
                    self.health.note_answer();
                    self.health.note_success();
                    return outcome.map_err(explained);
                }
            };
            // Its connection may be the one that hangs.
            self.client.lock().take();
            let failing_for = self.health.note_failure().max(start.elapsed());
            if !self.health.has_answered() || failing_for >= self.timeouts.retry {
                return Err(explained(error));
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    async fn delete_one(self, path: Path) -> Result<Path> {
        let key = &path;
        self.retried(0, |client| async move { client.delete(key).await }).await.map(|()| path)
    }

    /// The client leaves its own draft behind when it loses the race for a name.
    async fn create(&self, path: &Path, payload: PutPayload) -> Result<PutResult> {
        let number = Uuid::new_v4().as_u64_pair().1;
        let name = format!(".{}.tmp.{number}", path.filename().unwrap_or_default());
        let draft = Path::parse(format!("{}/{name}", path.parent().unwrap_or_default()))?;
        let put = self.put(&draft, payload).await?;
        // Not repeated: a second try would take the first one's file for a rival's.
        let client = self.store()?;
        let renamed = within(self.timeouts.stall, client.rename_if_not_exists(&draft, path)).await;
        if renamed.is_err() {
            let _ = self.clone().delete_one(draft).await;
        }
        renamed.map(|()| put).map_err(explained)
    }

    /// The store's own read panics if the file has been replaced by a shorter one since it was described.
    async fn read(&self, file: &ObjectMeta, range: Range<u64>) -> Result<Bytes> {
        let reader = self.client()?.read(&format!("/{}", file.location)).await.map_err(failed)?;
        if reader.file_length() as u64 != file.size {
            return Err(interruption("the file was replaced while it was read".into()));
        }
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        reader
            .read_range(range.start as usize, (range.end - range.start) as usize)
            .await
            .map_err(failed)
    }

    async fn read_chunk(self, file: ObjectMeta, range: Range<u64>) -> Result<Bytes> {
        self.retried(0, |_| self.read(&file, range.clone())).await
    }
}

#[async_trait]
impl ObjectStore for Hdfs {
    async fn put_opts(
        &self,
        path: &Path,
        payload: PutPayload,
        options: PutOptions,
    ) -> Result<PutResult> {
        if options.mode == PutMode::Create {
            return self.create(path, payload).await;
        }
        let (payload, options) = (&payload, &options);
        let put = |client: HdfsObjectStore| async move {
            client.put_opts(path, payload.clone(), options.clone()).await
        };
        self.retried(payload.content_length(), put).await
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        let options = &options;
        let start = |client: HdfsObjectStore| async move {
            client.put_multipart_opts(path, options.clone()).await
        };
        Ok(Box::new(Upload { parts: self.retried(0, start).await?, timeouts: self.timeouts }))
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        let options = &options;
        let open = |client: HdfsObjectStore| async move {
            let file = client.get_opts(path, options.clone().with_head(true)).await?.meta;
            let range = match &options.range {
                _ if options.head => return Ok((file, 0..0, Some(Bytes::new()))),
                Some(range) => range.as_range(file.size).map_err(|cause| failure("HDFS", cause))?,
                None => 0..file.size,
            };
            let is_small = range.end - range.start <= CHUNK_BYTES;
            let whole = if is_small { Some(self.read(&file, range.clone()).await?) } else { None };
            Ok((file, range, whole))
        };
        let (meta, range, whole) = self.retried(0, open).await?;
        let (hdfs, file, end) = (self.clone(), meta.clone(), range.end);
        let body = match whole {
            Some(bytes) => stream::iter([Ok(bytes)]).boxed(),
            None => stream::iter(range.clone().step_by(CHUNK_BYTES as usize))
                .then(move |at| {
                    hdfs.clone().read_chunk(file.clone(), at..end.min(at + CHUNK_BYTES))
                })
                .boxed(),
        };
        let payload = GetResultPayload::Stream(body);
        Ok(GetResult { payload, meta, range, attributes: Default::default() })
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        let hdfs = self.clone();
        paths
            .map_ok(move |path| hdfs.clone().delete_one(path))
            .try_buffered(CONCURRENT_DELETES)
            .boxed()
    }

    /// Goes folder by folder, so that one can be asked for again without repeating the others.
    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let start = (self.clone(), vec![prefix.cloned().unwrap_or_default()]);
        let folders = stream::try_unfold(start, |(hdfs, mut unread)| async move {
            let Some(folder) = unread.pop() else { return Ok::<_, Error>(None) };
            let listed = hdfs.list_with_delimiter(Some(&folder)).await?;
            unread.extend(listed.common_prefixes);
            Ok(Some((stream::iter(listed.objects).map(Ok), (hdfs, unread))))
        });
        folders.try_flatten().boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.retried(0, |client| async move { client.list_with_delimiter(prefix).await }).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.store()?.copy_opts(from, to, options).await.map_err(explained)
    }
}

/// A file that is being written. What HDFS has taken cannot be sent again, so a stall fails it.
#[derive(Debug)]
struct Upload {
    parts: Box<dyn MultipartUpload>,
    timeouts: Timeouts,
}

#[async_trait]
impl MultipartUpload for Upload {
    fn put_part(&mut self, part: PutPayload) -> UploadPart {
        within(self.timeouts.retry, self.parts.put_part(part))
            .map(|put| put.map_err(explained))
            .boxed()
    }

    async fn complete(&mut self) -> Result<PutResult> {
        within(self.timeouts.retry, self.parts.complete()).await.map_err(explained)
    }

    async fn abort(&mut self) -> Result<()> {
        within(self.timeouts.stall, self.parts.abort()).await.map_err(explained)
    }
}

async fn within<T>(limit: Duration, call: impl Future<Output = Result<T>>) -> Result<T> {
    let silence = |_| Err(interruption(format!("no answer in {} ms", limit.as_millis())));
    tokio::time::timeout(limit, call).await.unwrap_or_else(silence)
}

/// A failure that is worth another try.
fn interruption(cause: String) -> Error {
    failed(HdfsError::IOError(std::io::Error::other(cause)))
}

fn failed(cause: HdfsError) -> Error {
    match cause {
        HdfsError::FileNotFound(path) => Error::NotFound { path, source: "no such file".into() },
        cause => failure("HDFS", cause),
    }
}

fn cause(error: &Error) -> Option<&HdfsError> {
    match error {
        Error::Generic { source, .. } => source.downcast_ref(),
        _ => None,
    }
}

fn is_transient(error: &Error) -> bool {
    match cause(error) {
        Some(HdfsError::IOError(_) | HdfsError::DataTransferError(_)) => true,
        Some(HdfsError::RPCError(class, _)) => {
            ["StandbyException", "RetriableException"].iter().any(|name| class.ends_with(name))
        }
        _ => false,
    }
}

/// Drops the NameNode's stack trace, and marks the errors after which nothing has changed.
fn explained(error: Error) -> Error {
    const REFUSALS: [&str; 4] = ["AccessControl", "InvalidPath", "QuotaExceeded", "SafeMode"];
    let Some(HdfsError::RPCError(class, message)) = cause(&error) else { return error };
    let message = message.split("\n\tat ").next().unwrap_or_default().to_owned();
    match REFUSALS.iter().any(|name| class.contains(name)) {
        true => Error::PermissionDenied { path: "HDFS".to_owned(), source: message.into() },
        false => failure("HDFS", format!("{class}: {message}")),
    }
}

impl fmt::Display for Hdfs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.root)
    }
}

impl fmt::Debug for Hdfs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Hdfs").field(&self.root).finish()
    }
}
