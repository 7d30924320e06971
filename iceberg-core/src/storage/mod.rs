//! Files by location, through the object store that each location calls for.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};

use crate::{Error, Result};

type Wrapper = dyn Fn(Arc<dyn ObjectStore>) -> Arc<dyn ObjectStore> + Send + Sync;

/// Reads and writes a table's files.
#[derive(Clone, Default)]
pub struct Storage {
    /// A recorded table location, and the folder where its files now lie.
    relocation: Option<Arc<(String, String)>>,
    wrapper: Option<Arc<Wrapper>>,
    cache_scope: u64,
}

impl Storage {
    /// Finds files recorded under `recorded` in the folder `actual` instead.
    pub(crate) fn relocated(self, recorded: &str, actual: &str) -> Self {
        Self { relocation: Some(Arc::new((bare(recorded).to_owned(), actual.to_owned()))), ..self }
    }

    /// Sends every call through a wrapper, to count, delay or fail it. The result starts with cold caches.
    pub fn wrapped(
        self,
        wrapper: impl Fn(Arc<dyn ObjectStore>) -> Arc<dyn ObjectStore> + Send + Sync + 'static,
    ) -> Self {
        static SCOPES: AtomicU64 = AtomicU64::new(1);
        Self {
            wrapper: Some(Arc::new(wrapper)),
            cache_scope: SCOPES.fetch_add(1, Ordering::Relaxed),
            ..self
        }
    }

    /// Part of every cache key, so that nothing cached elsewhere bypasses a wrapper.
    #[doc(hidden)]
    pub fn cache_scope(&self) -> u64 {
        self.cache_scope
    }

    /// Where a recorded location is to be found.
    #[doc(hidden)]
    pub fn actual_location(&self, location: &str) -> String {
        let moved = self.relocation.as_deref().and_then(|(recorded, actual)| {
            let rest = bare(location).strip_prefix(recorded.as_str())?;
            rest.starts_with('/').then(|| format!("{actual}{rest}"))
        });
        moved.unwrap_or_else(|| location.to_owned())
    }

    /// The store that holds a location, and its key there.
    #[doc(hidden)]
    pub fn resolve(&self, location: &str) -> Result<(Arc<dyn ObjectStore>, Path)> {
        let location = self.actual_location(location);
        let local = location.strip_prefix("file:").unwrap_or(&location);
        if local.contains("://") {
            return Err(Error::Unsupported(format!("the storage of {location}")));
        }
        let absolute =
            std::path::absolute(local).map_err(|cause| Error::corrupt(&location, cause))?;
        let path = Path::parse(absolute.to_string_lossy().trim_start_matches('/'));
        let path = path.map_err(|cause| Error::storage(&location, cause.into()))?;
        let store: Arc<dyn ObjectStore> = Arc::new(LocalFileSystem::new());
        Ok((self.wrapper.iter().fold(store, |store, wrap| wrap(store)), path))
    }

    /// Reads a whole file.
    pub async fn read(&self, location: &str) -> Result<Bytes> {
        let (store, path) = self.resolve(location)?;
        async { store.get(&path).await?.bytes().await }
            .await
            .map_err(|cause| Error::storage(location, cause))
    }

    /// Reads part of a file.
    pub async fn read_range(&self, location: &str, range: Range<u64>) -> Result<Bytes> {
        let (store, path) = self.resolve(location)?;
        store.get_range(&path, range).await.map_err(|cause| Error::storage(location, cause))
    }
}

/// A location without its scheme, authority and outer slashes.
fn bare(location: &str) -> &str {
    let path = match location.split_once("://") {
        Some((_, rest)) => rest.find('/').map_or("", |start| &rest[start..]),
        None => location.strip_prefix("file:").unwrap_or(location),
    };
    path.trim_start_matches('/').trim_start_matches("./").trim_end_matches('/')
}

impl fmt::Debug for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Storage").finish_non_exhaustive()
    }
}
