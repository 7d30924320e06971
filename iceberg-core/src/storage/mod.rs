//! Files by location, through the object store that each location calls for.
//!
//! A location is a literal key after its scheme and authority: it is never percent-decoded.

mod allowed;
#[cfg(feature = "aws")]
pub(crate) mod aws;
mod azure;
mod cache;
mod client;
mod credentials;
mod gcs;
#[cfg(feature = "hdfs")]
mod hdfs;
mod local;
pub(crate) mod location;
mod s3;
mod settings;
mod stores;
mod unsupported;
mod writer;

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use icesql_common::cache::{forget_files, forget_folder};
use icesql_common::progress::Stage;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt, PutMode};
use uuid::Uuid;

#[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
pub(crate) use self::allowed::AllowedFolders;
pub(crate) use self::allowed::without_secrets;
pub(crate) use self::cache::CacheKey;
pub use self::cache::ManifestCache;
pub(crate) use self::credentials::{Credentials, Grant, overlaid};
use self::local::PendingSync;
pub(crate) use self::local::finished_name;
#[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
pub(crate) use self::location::canonical;
use self::location::{Location, Relocation};
pub(crate) use self::location::{
    absolute, ancestors, file_name, has_folders, is_inside, local_path, parent, relative_to,
};
pub(crate) use self::s3::{RemoteSigner, SignError, SignRequest, Signed};
pub(crate) use self::settings::Settings;
use self::stores::{Client, Stores};
pub(crate) use self::unsupported::check_supported;
#[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
pub(crate) use self::writer::FileWriter;
use crate::spec::Properties;
use crate::{Error, Result};

const CONCURRENT_SINGLE_DELETES: usize = 32;

type Wrapper = dyn Fn(Arc<dyn ObjectStore>) -> Arc<dyn ObjectStore> + Send + Sync;

/// The way to a table's files, with its credentials. Cheap to clone; clones share their connections.
#[derive(Clone, Default)]
pub struct Storage {
    stores: Arc<Stores>,
    relocation: Option<Arc<Relocation>>,
    /// The application's own stores, by scheme and authority.
    given: Arc<HashMap<String, Arc<dyn ObjectStore>>>,
    wrapper: Option<Arc<Wrapper>>,
    manifest_cache: Arc<ManifestCache>,
    cache_scope: u64,
    /// What is wrong with the properties that the user gave.
    refusal: Option<Arc<str>>,
    /// Whether a catalog's server decides what may be done here.
    is_managed: bool,
    /// If set, nothing outside these is reached.
    allowed: Option<AllowedFolders>,
}

/// A file in storage.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FileInfo {
    /// Where it is.
    pub location: String,
    /// Its length in bytes.
    pub size: u64,
    /// When it was last written, in milliseconds from 1970.
    pub modified_ms: i64,
}

impl FileInfo {
    fn new(location: String, object: &ObjectMeta) -> Self {
        Self { location, size: object.size, modified_ms: object.last_modified.timestamp_millis() }
    }
}

/// What lies directly inside a folder.
#[derive(Default)]
pub(crate) struct Children {
    pub(crate) files: Vec<FileInfo>,
    pub(crate) folder_names: Vec<String>,
}

impl Storage {
    /// Storage set up by Iceberg's usual properties, such as `s3.endpoint`. It connects on first use.
    pub fn new(properties: Properties) -> Self {
        Self::default().with_properties(properties)
    }

    pub(crate) fn with_credentials(&self, credentials: Arc<Credentials>) -> Self {
        Self { stores: Arc::new(self.stores.with_credentials(credentials)), ..self.clone() }
    }

    pub(crate) fn managed(self) -> Self {
        Self { is_managed: true, ..self }
    }

    /// The same storage, which reaches only these folders or, given `None`, all.
    #[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
    pub(crate) fn confined(&self, allowed: Option<AllowedFolders>) -> Self {
        Self { allowed, ..self.clone() }
    }

    /// An [`Error::Forbidden`] if the storage is [confined](Self::confined) to other folders.
    #[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
    pub(crate) fn check_allowed(&self, location: &str) -> Result<()> {
        self.allowed.iter().try_for_each(|allowed| allowed.check(location))
    }

    /// Takes a listing that a catalog's server does not allow for an empty one. S3 Tables and Nessie allow none.
    pub(crate) fn or_unlisted<T: Default>(&self, listed: Result<T>) -> Result<T> {
        match listed {
            Err(error) if self.is_managed && error.is_denied() => Ok(T::default()),
            listed => listed,
        }
    }

    pub(crate) fn has_vended_credentials(&self) -> bool {
        self.stores.credentials.is_renewed()
    }

    /// Finds files recorded under `recorded` in the folder `actual` instead.
    pub(crate) fn relocated(&self, recorded: &str, actual: &str) -> Self {
        self.with_relocation(Some(Arc::new(Relocation::new(recorded, actual))))
    }

    pub(crate) fn with_relocation(&self, relocation: Option<Arc<Relocation>>) -> Self {
        Self { relocation, ..self.clone() }
    }

    pub(crate) fn relocation(&self) -> Option<Arc<Relocation>> {
        self.relocation.clone()
    }

    /// Sends every call through a wrapper, to count, delay or fail it. The result starts with cold caches.
    #[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
    pub(crate) fn wrapped(
        self,
        wrapper: impl Fn(Arc<dyn ObjectStore>) -> Arc<dyn ObjectStore> + Send + Sync + 'static,
    ) -> Self {
        Self { wrapper: Some(Arc::new(wrapper)), cache_scope: new_cache_scope(), ..self }
    }

    /// Reaches all locations under `root`, such as `s3://bucket` or `mine://host`, through the application's store.
    ///
    /// The key of a file in that store is the rest of its location. Fails if `root` is local or has a path.
    pub fn with_store(mut self, root: &str, store: Arc<dyn ObjectStore>) -> Result<Self> {
        let Location::Remote { scheme, authority, key: "" } = Location::parse(root) else {
            return Err(Error::invalid(format!("{root} is not of the form scheme://bucket")));
        };
        Arc::make_mut(&mut self.given).insert(format!("{scheme}://{authority}"), store);
        Ok(Self { cache_scope: new_cache_scope(), ..self })
    }

    /// The application's store that holds a location, if any.
    pub(crate) fn given_store(&self, location: &str) -> Option<&Arc<dyn ObjectStore>> {
        let Location::Remote { scheme, authority, .. } = Location::parse(location) else {
            return None;
        };
        self.given.get(&format!("{scheme}://{authority}"))
    }

    /// Keeps manifests in a cache that other storage may share.
    pub fn with_manifest_cache(self, manifest_cache: Arc<ManifestCache>) -> Self {
        Self { manifest_cache, ..self }
    }

    pub(crate) fn manifest_cache(&self) -> &Arc<ManifestCache> {
        &self.manifest_cache
    }

    /// The same stores and cache, with other properties.
    pub fn with_properties(&self, properties: Properties) -> Self {
        let refusal = check_supported(&properties).err().map(Arc::from);
        Self { refusal, ..self.with_credentials(Arc::new(Credentials::fixed(properties))) }
    }

    /// Part of every cache key, so that nothing cached elsewhere bypasses a wrapper or a given store.
    #[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
    pub(crate) fn cache_scope(&self) -> u64 {
        self.cache_scope
    }

    /// Where a recorded location is to be found.
    #[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
    pub(crate) fn actual_location(&self, location: &str) -> String {
        self.relocation
            .as_ref()
            .and_then(|moved| moved.apply(location))
            .unwrap_or_else(|| location.to_owned())
    }

    /// The store that holds a location, and its key there.
    pub fn resolve(&self, location: &str) -> Result<(Arc<dyn ObjectStore>, Path)> {
        self.client(location).map(|(client, key)| (client.store, key))
    }

    fn client(&self, location: &str) -> Result<(Client, Path)> {
        let actual = self.actual_location(location);
        self.check_allowed(&actual)?;
        let (parsed, failed) = (Location::parse(&actual), |cause| Error::storage(&actual, cause));
        let client = match (self.given_store(&actual), &self.refusal) {
            (Some(given), _) => Client::new(Arc::clone(given)),
            (None, Some(refusal)) => return Err(Error::invalid(refusal)),
            (None, None) => self.stores.get(&parsed).map_err(failed)?,
        };
        let store = self.wrapper.iter().fold(client.store, |store, wrap| wrap(store));
        Ok((Client { store, ..client }, parsed.key().map_err(failed)?))
    }

    /// Reads a whole file.
    pub async fn read(&self, location: &str) -> Result<Bytes> {
        let (store, key) = self.resolve(location)?;
        async { store.get(&key).await?.bytes().await }
            .await
            .map_err(|cause| self.failed(location, cause))
    }

    /// Reads a whole file, if there is one.
    pub(crate) async fn read_if_present(&self, location: &str) -> Result<Option<Bytes>> {
        match self.read(location).await {
            Err(error) if error.is_missing_file() => Ok(None),
            read => read.map(Some),
        }
    }

    /// Reads part of a file.
    pub async fn read_range(&self, location: &str, range: Range<u64>) -> Result<Bytes> {
        let (store, key) = self.resolve(location)?;
        store.get_range(&key, range).await.map_err(|cause| self.failed(location, cause))
    }

    /// The size and age of a file.
    pub async fn head(&self, location: &str) -> Result<FileInfo> {
        let (store, key) = self.resolve(location)?;
        let object = store.head(&key).await.map_err(|cause| self.failed(location, cause))?;
        Ok(FileInfo::new(location.to_owned(), &object))
    }

    /// Writes a whole file, atomically and durably, in place of any that is there.
    pub async fn put(&self, location: &str, contents: Bytes) -> Result<()> {
        let sync = PendingSync::before_writing(&self.actual_location(location));
        self.put_unsynced(location, contents).await?;
        sync.run().await
    }

    /// Writes a file that a power cut may lose.
    pub(crate) async fn put_unsynced(&self, location: &str, contents: Bytes) -> Result<()> {
        let (store, key) = self.resolve(location)?;
        store
            .put(&key, contents.into())
            .await
            .map(drop)
            .map_err(|cause| self.failed(location, cause))
    }

    /// Writes a file unless one is there. Of several writers, at most one succeeds.
    pub(crate) async fn put_if_absent(&self, location: &str, contents: Bytes) -> Result<()> {
        let (store, key) = self.resolve(location)?;
        if local_path(location).is_none() {
            let put = store.put_opts(&key, contents.into(), PutMode::Create.into()).await;
            return put.map(drop).map_err(|cause| self.failed(location, cause));
        }
        // The contents must be on disk before the name is, or a power cut leaves an empty file.
        let draft = format!("{}/{}.tmp", parent(location), Uuid::new_v4());
        let link = async {
            self.put(&draft, contents).await?;
            let linked = store.copy_if_not_exists(&self.resolve(&draft)?.1, &key).await;
            linked.map_err(|cause| self.failed(location, cause))
        };
        let linked = link.await;
        self.discard(&draft).await;
        linked?;
        PendingSync::before_writing(location).run().await
    }

    /// Starts a file of any size, which appears when it is finished.
    #[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
    pub(crate) fn writer(&self, location: &str) -> Result<FileWriter> {
        let (store, key) = self.resolve(location)?;
        Ok(FileWriter::new(store, key, self.actual_location(location)))
    }

    /// Every file under a folder, at any depth. Their locations start with `folder` as it is spelled here.
    pub fn list(&self, folder: &str) -> BoxStream<'static, Result<FileInfo>> {
        let (store, key) = match self.resolve(folder) {
            Ok(resolved) => resolved,
            Err(error) => return stream::iter([Err(error)]).boxed(),
        };
        let folder = folder.to_owned();
        let objects = store.list(Some(&key));
        objects
            .map(move |object| match object {
                Ok(object) => Ok(FileInfo::new(spelled(&folder, &key, &object.location), &object)),
                Err(cause) => Err(Error::storage(&folder, cause)),
            })
            .boxed()
    }

    /// What killed writers left half written under a local folder, which [`list`](Self::list) hides.
    pub(crate) async fn unfinished_uploads(&self, folder: &str) -> Result<Vec<FileInfo>> {
        let Some(path) = local_path(folder) else { return Ok(Vec::new()) };
        let location = folder.trim_end_matches('/').to_owned();
        let found =
            tokio::task::spawn_blocking(move || local::unfinished_uploads(&path, &location));
        Ok(found.await?)
    }

    pub(crate) async fn children(&self, folder: &str) -> Result<Children> {
        let (store, key) = self.resolve(folder)?;
        let listed = store
            .list_with_delimiter(Some(&key))
            .await
            .map_err(|cause| self.failed(folder, cause))?;
        let files = listed
            .objects
            .iter()
            .map(|object| FileInfo::new(spelled(folder, &key, &object.location), object));
        let folder_names =
            listed.common_prefixes.iter().filter_map(|path| path.filename().map(str::to_owned));
        Ok(Children { files: files.collect(), folder_names: folder_names.collect() })
    }

    /// False where `s3.delete-enabled` is off, which is how catalogs keep dropped tables recoverable.
    pub(crate) fn may_delete(&self, location: &str) -> bool {
        self.stores.may_delete(&Location::parse(&self.actual_location(location)))
    }

    /// Deletes a file. One that is not there counts as deleted.
    pub async fn delete(&self, location: &str) -> Result<()> {
        self.delete_all(vec![location.to_owned()]).await
    }

    /// Deletes a file that nothing refers to, where a failure only wastes space.
    pub(crate) async fn discard(&self, location: &str) {
        if let Err(error) = self.delete(location).await {
            tracing::warn!(%error, "left an unused file behind");
        }
    }

    /// Deletes files, in bulk where the store can. It tries them all, then reports the first failure.
    pub async fn delete_all(&self, locations: Vec<String>) -> Result<()> {
        // By store: its client, a location to name in errors, and the keys.
        let mut batches = HashMap::new();
        let mut outcome = Ok(());
        for location in &locations {
            if let Some(path) = local_path(location).filter(|_| local::is_unfinished(location)) {
                let removed = local::remove_file(path).await;
                outcome = outcome.and(removed.map_err(|cause| self.failed(location, cause)));
                continue;
            }
            if !self.may_delete(location) {
                let cause = client::failure("S3", "s3.delete-enabled is false");
                outcome = outcome.and(Err(self.failed(location, cause)));
                continue;
            }
            let (client, key) = self.client(location)?;
            let id = self.stores.id(&Location::parse(&self.actual_location(location)));
            batches.entry(id).or_insert_with(|| (client, location, Vec::new())).2.push(key);
        }
        forget_files(locations.iter().map(|location| self.actual_location(location)));
        let stage = Stage::begin("files deleted", Some(locations.len() as u64));
        for (Client { store, deletes_singly }, first, keys) in batches.into_values() {
            let keys = stream::iter(keys);
            let mut deleted = match deletes_singly {
                true => keys
                    .map(|key| client::delete_one(store.as_ref(), key))
                    .buffer_unordered(CONCURRENT_SINGLE_DELETES)
                    .boxed(),
                false => store.delete_stream(keys.map(Ok).boxed()),
            };
            while let Some(result) = deleted.next().await {
                stage.advance(1);
                match result {
                    Ok(_) | Err(object_store::Error::NotFound { .. }) => {}
                    Err(cause) => outcome = outcome.and(Err(self.failed(parent(first), cause))),
                }
            }
        }
        outcome
    }

    /// Makes a folder on local disk, for a writer that does not make its own.
    #[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
    pub(crate) async fn create_folder(&self, folder: &str) -> Result<()> {
        let Some(path) = local_path(&self.actual_location(folder)) else { return Ok(()) };
        let failure =
            |cause: std::io::Error| Error::Invalid(format!("cannot create {folder}: {cause}"));
        tokio::fs::create_dir_all(path).await.map_err(failure)
    }

    /// Removes a folder and those inside it, where they hold no file. Object stores have no folders.
    #[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
    pub(crate) async fn remove_empty_folders(&self, folder: &str) -> Result<()> {
        if let Some(path) = local_path(&self.actual_location(folder)) {
            tokio::task::spawn_blocking(move || local::remove_empty_folders(&path)).await?;
        } else if has_folders(folder) {
            let children = self.children(folder).await?;
            for name in &children.folder_names {
                let inner = format!("{}/{name}", folder.trim_end_matches('/'));
                Box::pin(self.remove_empty_folders(&inner)).await?;
            }
            // HDFS refuses to delete a folder that holds anything.
            if children.files.is_empty() && self.head(folder).await.is_err() {
                let _ = self.delete(folder).await;
            }
        }
        Ok(())
    }

    /// Deletes a folder with all that is in it, and nothing that a symbolic link in it leads to.
    pub(crate) async fn delete_folder(&self, folder: &str) -> Result<()> {
        let Some(path) = local_path(folder) else {
            self.delete_all(self.list(folder).map_ok(|file| file.location).try_collect().await?)
                .await?;
            return self.remove_empty_folders(folder).await;
        };
        forget_folder(folder);
        let removed = tokio::task::spawn_blocking(move || std::fs::remove_dir_all(path)).await?;
        removed.map_err(|cause| Error::storage(folder, client::failure("local", cause)))
    }

    pub(crate) async fn holds_files(&self, folder: &str) -> Result<bool> {
        Ok(self.list(folder).try_next().await?.is_some())
    }

    fn failed(&self, location: &str, cause: object_store::Error) -> Error {
        Error::storage(&self.actual_location(location), cause)
    }
}

fn new_cache_scope() -> u64 {
    static SCOPES: AtomicU64 = AtomicU64::new(1);
    SCOPES.fetch_add(1, Ordering::Relaxed)
}

/// The location of `file`, which lies under `folder`, whose key is `folder_key`.
fn spelled(folder: &str, folder_key: &Path, file: &Path) -> String {
    let rest = file.as_ref().strip_prefix(folder_key.as_ref()).unwrap_or(file.as_ref());
    format!("{}/{}", folder.trim_end_matches('/'), rest.trim_start_matches('/'))
}

impl fmt::Debug for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Storage").finish_non_exhaustive()
    }
}
