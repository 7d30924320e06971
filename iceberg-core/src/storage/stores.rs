//! One client for each bucket and set of credentials, made when it is first needed.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use object_store::ObjectStore;
use object_store::local::LocalFileSystem;
use object_store::memory::InMemory;
use parking_lot::Mutex;

use super::client::failure;
use super::credentials::{Credentials, Scope};
use super::location::Location;
use super::{Settings, azure, gcs, s3};

static LOCAL: LazyLock<Arc<dyn ObjectStore>> = LazyLock::new(|| Arc::new(LocalFileSystem::new()));

/// A bucket, and the prefix within it whose credentials apply.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct StoreId {
    root: String,
    prefix: Option<String>,
}

#[derive(Default)]
pub(super) struct Stores {
    pub(super) credentials: Arc<Credentials>,
    clients: Mutex<HashMap<StoreId, Arc<dyn ObjectStore>>>,
}

impl Stores {
    pub(super) fn new(credentials: Arc<Credentials>) -> Self {
        Self { credentials, clients: Mutex::default() }
    }

    pub(super) fn id(&self, location: &Location<'_>) -> StoreId {
        match location {
            Location::Local(_) => StoreId::default(),
            Location::Remote { scheme, authority, .. } => StoreId {
                root: format!("{scheme}://{authority}"),
                prefix: self.credentials.prefix_of(&location.to_string()),
            },
        }
    }

    /// A value that cannot be read counts as a ban.
    pub(super) fn may_delete(&self, location: &Location<'_>) -> bool {
        let scope = || Scope::new(Arc::clone(&self.credentials), self.id(location).prefix);
        !matches!(location, Location::Remote { scheme, .. } if scheme == "s3")
            || matches!(scope().properties().parsed(&["s3.delete-enabled"]), Ok(None | Some(true)))
    }

    pub(super) fn get(
        &self,
        location: &Location<'_>,
    ) -> object_store::Result<Arc<dyn ObjectStore>> {
        let Location::Remote { scheme, authority, .. } = location else {
            return Ok(Arc::clone(&LOCAL));
        };
        let id = self.id(location);
        let mut clients = self.clients.lock();
        if let Some(client) = clients.get(&id) {
            return Ok(Arc::clone(client));
        }
        let scope = Scope::new(Arc::clone(&self.credentials), id.prefix.clone());
        let client: Arc<dyn ObjectStore> = match scheme.as_str() {
            "memory" => Arc::new(InMemory::new()),
            "s3" => Arc::new(s3::connect(authority, scope)?),
            "oss" => Arc::new(s3::connect_oss(authority, scope)?),
            "gs" => Arc::new(gcs::connect(authority, scope)?),
            "abfss" | "wasbs" | "az" => Arc::new(azure::connect(authority, scope)?),
            "hdfs" | "viewfs" => hdfs(&id.root, &scope)?,
            _ => {
                return Err(failure(
                    "storage",
                    format!("{scheme}:// is not one of file, s3, oss, gs, abfss or hdfs"),
                ));
            }
        };
        clients.insert(id, Arc::clone(&client));
        Ok(client)
    }
}

/// Hadoop's own settings come from its configuration folder, and from properties that start with `hadoop.`.
#[cfg(feature = "hdfs")]
fn hdfs(root: &str, scope: &Scope) -> object_store::Result<Arc<dyn ObjectStore>> {
    let properties = scope.properties();
    let settings =
        properties.iter().filter_map(|(key, value)| Some((key.strip_prefix("hadoop.")?, value)));
    let builder = hdfs_native_object_store::HdfsObjectStoreBuilder::new()
        .with_url(root)
        .with_config(settings);
    Ok(Arc::new(builder.build()?))
}

#[cfg(not(feature = "hdfs"))]
fn hdfs(_: &str, _: &Scope) -> object_store::Result<Arc<dyn ObjectStore>> {
    Err(failure("HDFS", "this build lacks the `hdfs` cargo feature"))
}
