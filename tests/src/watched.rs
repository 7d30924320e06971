//! Storage whose every call can be counted, delayed or failed.

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use iceberg_core::storage::Storage;
use object_store::path::Path;
use object_store::{
    CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    ObjectStoreExt, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};

/// One request to storage, or to a catalog.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    /// `GET`, `HEAD`, `LIST`, `PUT`, `COPY` or `DELETE`, or the name of a catalog's method.
    pub method: &'static str,
    /// The key.
    pub path: String,
}

impl Call {
    /// Whether it changes nothing.
    pub fn is_read(&self) -> bool {
        let reads = ["GET", "HEAD", "LIST", "list_", "load_", "namespace_", "stage_", "storage"];
        reads.iter().any(|start| self.method.starts_with(start))
    }
}

/// Sees each call. An error from either method becomes the call's result.
#[async_trait]
pub trait Watcher: fmt::Debug + Send + Sync + 'static {
    /// Runs before the call takes effect.
    async fn before(&self, call: &Call) -> Result<()>;

    /// Runs once it has.
    async fn after(&self, _call: &Call) -> Result<()> {
        Ok(())
    }
}

/// Storage that shows its calls to `watcher`, and starts with cold caches.
pub fn watched(watcher: Arc<dyn Watcher>) -> Storage {
    Storage::default()
        .wrapped(move |store| Arc::new(Watched { store, watcher: Arc::clone(&watcher) }))
}

/// Keeps a list of calls, and can make each slow.
#[derive(Debug, Default)]
pub struct Recorder {
    latency: Duration,
    calls: Mutex<Vec<Call>>,
    /// Calls under way now, and the most there have been.
    waiting: Mutex<(usize, usize)>,
}

impl Recorder {
    /// A recorder that holds each call up.
    pub fn with_latency(latency: Duration) -> Self {
        Self { latency, ..Self::default() }
    }

    /// The calls since this was last asked.
    pub fn take(&self) -> Vec<Call> {
        std::mem::take(&mut self.calls.lock().unwrap())
    }

    /// The most calls that have been held up at once.
    pub fn most_at_once(&self) -> usize {
        self.waiting.lock().unwrap().1
    }
}

#[async_trait]
impl Watcher for Recorder {
    async fn before(&self, call: &Call) -> Result<()> {
        self.calls.lock().unwrap().push(call.clone());
        if !self.latency.is_zero() {
            let count = |step| {
                let (now, most) = &mut *self.waiting.lock().unwrap();
                *now = now.strict_add_signed(step);
                *most = (*now).max(*most);
            };
            count(1);
            tokio::time::sleep(self.latency).await;
            count(-1);
        }
        Ok(())
    }
}

#[derive(Clone, Debug)]
struct Watched {
    store: Arc<dyn ObjectStore>,
    watcher: Arc<dyn Watcher>,
}

impl Watched {
    async fn call<T>(
        &self,
        method: &'static str,
        path: Option<&Path>,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let call = Call { method, path: path.map(Path::to_string).unwrap_or_default() };
        self.watcher.before(&call).await?;
        let result = work.await?;
        self.watcher.after(&call).await?;
        Ok(result)
    }
}

impl fmt::Display for Watched {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "watched {}", self.store)
    }
}

#[async_trait]
impl ObjectStore for Watched {
    async fn put_opts(
        &self,
        path: &Path,
        payload: PutPayload,
        options: PutOptions,
    ) -> Result<PutResult> {
        self.call("PUT", Some(path), self.store.put_opts(path, payload, options)).await
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.call("PUT", Some(path), self.store.put_multipart_opts(path, options)).await
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        self.call(
            if options.head { "HEAD" } else { "GET" },
            Some(path),
            self.store.get_opts(path, options),
        )
        .await
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        let this = self.clone();
        let delete = move |path: Path| {
            let this = this.clone();
            async move {
                this.call("DELETE", Some(&path), this.store.delete(&path))
                    .await
                    .map(|()| path.clone())
            }
        };
        paths.and_then(delete).boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let (this, prefix) = (self.clone(), prefix.cloned());
        let listing = async move {
            this.call("LIST", prefix.as_ref(), async { Ok(this.store.list(prefix.as_ref())) }).await
        };
        stream::once(listing).try_flatten().boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.call("LIST", prefix, self.store.list_with_delimiter(prefix)).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.call("COPY", Some(to), self.store.copy_opts(from, to, options)).await
    }
}
