//! One client for each bucket and set of credentials, made when it is first needed.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use object_store::ObjectStore;
use object_store::local::LocalFileSystem;
use object_store::memory::InMemory;
use parking_lot::Mutex;

use super::client::{Connector, Servers, failure};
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

#[derive(Clone)]
pub(super) struct Client {
    pub(super) store: Arc<dyn ObjectStore>,
    /// Whether its credentials may not allow a batch of deletes.
    pub(super) deletes_singly: bool,
}

impl Client {
    pub(super) fn new(store: Arc<dyn ObjectStore>) -> Self {
        Self { store, deletes_singly: false }
    }
}

#[derive(Default)]
pub(super) struct Stores {
    pub(super) credentials: Arc<Credentials>,
    servers: Arc<Servers>,
    clients: Mutex<HashMap<StoreId, Client>>,
}

impl Stores {
    pub(super) fn with_credentials(&self, credentials: Arc<Credentials>) -> Self {
        Self { credentials, servers: Arc::clone(&self.servers), clients: Mutex::default() }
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

    pub(super) fn get(&self, location: &Location<'_>) -> object_store::Result<Client> {
        let Location::Remote { scheme, authority, .. } = location else {
            return Ok(Client::new(Arc::clone(&LOCAL)));
        };
        let id = self.id(location);
        let mut clients = self.clients.lock();
        if let Some(client) = clients.get(&id) {
            return Ok(client.clone());
        }
        let scope = Scope::new(Arc::clone(&self.credentials), id.prefix.clone());
        let connector = Connector::new(&scope.properties(), &self.servers)?;
        let client = match scheme.as_str() {
            "memory" => Client::new(Arc::new(InMemory::new())),
            "s3" => s3::connect(authority, scope, connector)?,
            "oss" => s3::connect_oss(authority, scope, connector)?,
            "gs" => Client::new(Arc::new(gcs::connect(authority, scope, connector)?)),
            "abfss" | "wasbs" | "az" => azure::connect(authority, scope, connector)?,
            #[cfg(feature = "hdfs")]
            "hdfs" | "viewfs" => Client::new(Arc::new(super::hdfs::Hdfs::connect(
                &id.root,
                &scope.properties(),
                &self.servers,
            )?)),
            #[cfg(not(feature = "hdfs"))]
            "hdfs" | "viewfs" => {
                return Err(failure("HDFS", "this build lacks the `hdfs` cargo feature"));
            }
            _ => {
                return Err(failure(
                    "storage",
                    format!("{scheme}:// is not one of file, s3, oss, gs, abfss or hdfs"),
                ));
            }
        };
        clients.insert(id, client.clone());
        Ok(client)
    }
}
