//! How a server comes by the credentials for a table's files. No plan holds any.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use iceberg_core::catalog::{self, Catalog, TableIdent};
use iceberg_core::spec::Properties;
use iceberg_core::storage::{Storage, canonical};
use iceberg_core::{Error, PortableTable, Result, Table, TableHome};
use quick_cache::sync::Cache;
use uuid::Uuid;

const REMEMBERED_TABLES: usize = 256;

#[derive(Clone)]
struct Source {
    catalog: Arc<dyn Catalog>,
    /// `None` for a REST catalog, which may vend credentials for each table.
    storage: Option<Storage>,
}

#[derive(Clone)]
pub(super) struct Access {
    catalogs: HashMap<String, Source>,
    locations: Vec<(String, Storage)>,
    /// For every other table: whatever the environment gives.
    ambient: Storage,
    /// These renew their own credentials.
    vended: Arc<Cache<(String, Uuid), Storage>>,
    /// By the start of the statement that loaded them.
    loaded: Arc<Cache<(DateTime<Utc>, Uuid), Table>>,
}

impl Default for Access {
    fn default() -> Self {
        Self {
            catalogs: HashMap::new(),
            locations: Vec::new(),
            ambient: Storage::default(),
            vended: Arc::new(Cache::new(REMEMBERED_TABLES)),
            loaded: Arc::new(Cache::new(REMEMBERED_TABLES)),
        }
    }
}

impl Access {
    pub(super) fn add_catalog(
        &mut self,
        name: &str,
        uri: &str,
        properties: Properties,
    ) -> Result<()> {
        let is_rest =
            url::Url::parse(uri).is_ok_and(|uri| matches!(uri.scheme(), "http" | "https"));
        let storage = (!is_rest).then(|| Storage::new(properties.clone()));
        let catalog = catalog::connect(name, uri, properties)?;
        self.catalogs.insert(name.to_owned(), Source { catalog, storage });
        Ok(())
    }

    pub(super) fn add_location(&mut self, location: &str, properties: Properties) {
        self.locations.push((folder(location), Storage::new(properties)));
    }

    /// The table as the client sent it. Only a REST catalog is contacted, and only for credentials.
    pub(super) async fn open(&self, table: &PortableTable) -> Result<Table> {
        let storage = match table.home() {
            TableHome::Catalog(name, ident) => match self.catalogs.get(name) {
                Some(Source { storage: Some(storage), .. }) => storage.clone(),
                Some(Source { catalog, .. }) => self.vended(catalog, ident, table.uuid()).await?,
                None => self.ambient.clone(),
            },
            TableHome::Location(location) => self.storage_at(location),
        };
        table.open(&storage)
    }

    /// The table with its history, in one version for all scans of a statement.
    pub(super) async fn load(
        &self,
        table: &PortableTable,
        statement: DateTime<Utc>,
    ) -> Result<Table> {
        let load = async {
            match table.home() {
                TableHome::Catalog(name, ident) => match self.catalogs.get(name) {
                    Some(source) => Table::load(Arc::clone(&source.catalog), ident).await,
                    None => Err(Error::Invalid(format!("the scheduler has no catalog {name}"))),
                },
                TableHome::Location(at) => Table::open_in(at, self.storage_at(at)).await,
            }
        };
        self.loaded.get_or_insert_async(&(statement, table.uuid()), load).await
    }

    fn storage_at(&self, location: &str) -> Storage {
        let location = folder(location);
        let around = self.locations.iter().filter(|(prefix, _)| location.starts_with(prefix));
        let nearest = around.max_by_key(|(prefix, _)| prefix.len());
        nearest.map_or(&self.ambient, |(_, storage)| storage).clone()
    }

    async fn vended(
        &self,
        catalog: &Arc<dyn Catalog>,
        ident: &TableIdent,
        uuid: Uuid,
    ) -> Result<Storage> {
        let load = async { Ok(Table::load(Arc::clone(catalog), ident).await?.storage().clone()) };
        match self.vended.get_or_insert_async(&(catalog.name().to_owned(), uuid), load).await {
            // A table that is being created is not in the catalog yet.
            Err(Error::NotFound { .. }) => catalog.storage().await,
            loaded => loaded,
        }
    }
}

fn folder(location: &str) -> String {
    format!("{}/", canonical(location).trim_end_matches('/'))
}

impl fmt::Debug for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Access").field("catalogs", &self.catalogs.keys()).finish_non_exhaustive()
    }
}
