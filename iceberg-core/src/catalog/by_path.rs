//! Opening a table by its folder or metadata file, with no catalog to ask.

use async_trait::async_trait;

use super::sql::successor_in_folder_catalog;
use crate::ownership::Markers;
use crate::spec::Properties;
use crate::storage::{Storage, local_path};
use crate::table::{MetadataCache, TableState, VersionFinder, latest_in};
use crate::{Error, Result, Table};

impl Table {
    /// A read-only table, without a catalog: the latest version in a table's folder, or one metadata file.
    ///
    /// A table that has been moved or copied is read where it lies. The folder of one that was dropped, or
    /// whose name went to another table, is refused. `properties` set up its storage.
    pub async fn open(location: &str, properties: &Properties) -> Result<Self> {
        Self::open_in(location, Storage::new(properties.clone())).await
    }

    /// Like [`open`](Self::open), through the given storage.
    pub async fn open_in(location: &str, storage: Storage) -> Result<Self> {
        let location = crate::storage::absolute(location);
        let finder =
            ByPath { location: location.clone(), storage, cache: MetadataCache::default() };
        Ok(Self::of_location(finder.latest().await?, location, Some(Box::new(finder))))
    }
}

#[derive(Debug)]
struct ByPath {
    location: String,
    storage: Storage,
    cache: MetadataCache,
}

#[async_trait]
impl VersionFinder for ByPath {
    async fn latest(&self) -> Result<TableState> {
        Ok(find(&self.location, &self.storage, &self.cache).await?.in_place())
    }
}

/// `location` is a metadata file, a table's folder, or the metadata folder in it.
async fn find(location: &str, storage: &Storage, cache: &MetadataCache) -> Result<TableState> {
    if location.ends_with(".json")
        || location.ends_with(".gz")
        || local_path(location).is_some_and(|path| path.is_file())
    {
        return Ok(TableState::new(
            cache.read(storage, location).await?,
            Some(location.to_owned()),
            storage.clone(),
        ));
    }
    for folder in [&format!("{location}/metadata"), location] {
        if let Some(state) = latest_in(folder, storage, cache).await? {
            let file = state.metadata_file().unwrap_or_default();
            Markers::at(storage, folder, &state.metadata)
                .check_current(file, successor_in_folder_catalog(folder))
                .await?;
            return Ok(state);
        }
    }
    if local_path(location).is_some_and(|path| !path.exists()) {
        return Err(Error::NotFound { kind: "folder", name: location.to_owned() });
    }
    Err(Error::Invalid(format!(
        "{location} is not an Iceberg table: it has no metadata/*.metadata.json"
    )))
}
