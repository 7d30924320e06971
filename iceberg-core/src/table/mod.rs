//! One version of a table, and the way to its next.

mod folder;
mod layout;
mod metadata_file;
pub(crate) mod portable;

use std::sync::Arc;

pub(crate) use self::folder::{
    hint_location, latest_in, metadata_files, newest_version, read_hint,
};
pub(crate) use self::layout::{
    check_apart, check_vacant, data_folder, metadata_folder, nested_tables, swept_data_folders,
};
pub(crate) use self::metadata_file::{FileName, MetadataCache, encode, is_gzipped, read_version};
use crate::catalog::{Catalog, TableIdent};
use crate::commit::{Commit, TableCreation};
use crate::spec::{Properties, TableMetadata};
use crate::storage::{Storage, canonical, file_name, parent};
use crate::{Error, Result};

/// What a [`Catalog`] knows about one version of a table.
#[derive(Clone, Debug)]
pub struct TableState {
    pub(crate) metadata: Arc<TableMetadata>,
    pub(crate) metadata_file: Option<String>,
    pub(crate) storage: Storage,
    /// Why the table must not be written to.
    pub(crate) refusal: Option<String>,
}

impl TableState {
    /// A table's metadata, the file that holds it unless it is only staged, and its storage.
    pub fn new(
        metadata: Arc<TableMetadata>,
        metadata_file: Option<String>,
        storage: Storage,
    ) -> Self {
        Self { metadata, metadata_file, storage, refusal: None }
    }

    /// The metadata.
    pub fn metadata(&self) -> &Arc<TableMetadata> {
        &self.metadata
    }

    /// The file that holds the metadata, unless the table is only staged.
    pub fn metadata_file(&self) -> Option<&str> {
        self.metadata_file.as_deref()
    }

    /// If the metadata file lies in another folder than it records, reads from there and refuses writes.
    pub(crate) fn in_place(mut self) -> Self {
        let Some(folder) = self.metadata_file.as_deref().map(parent) else { return self };
        let (recorded, actual) = (self.metadata.location(), parent(folder));
        let is_home = |home: &str| home == folder || canonical(home) == canonical(folder);
        if file_name(folder) != "metadata"
            || is_home(&metadata_folder(&self.metadata))
            || is_home(&format!("{recorded}/metadata"))
        {
            return self;
        }
        self.storage = self.storage.relocated(recorded, actual);
        self.refusal = Some(format!(
            "it lies in {actual} but was written in {recorded}, where its metadata still points. \
             Move it back, or copy its rows to a new table with CREATE TABLE ... AS SELECT"
        ));
        self
    }

    pub(crate) fn check_writable(&self, name: impl std::fmt::Display) -> Result<()> {
        match &self.refusal {
            Some(reason) => Err(Error::ReadOnly(format!("table {name} is read-only: {reason}"))),
            None => Ok(()),
        }
    }
}

#[derive(Debug)]
enum Origin {
    Catalog { catalog: Arc<dyn Catalog>, ident: TableIdent },
    Location { location: String, storage: Storage, cache: MetadataCache },
}

/// One version of a table's metadata, with the storage that holds its files. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Table {
    state: Arc<TableState>,
    origin: Arc<Origin>,
}

impl Table {
    /// The latest version of a table in a catalog.
    pub async fn load(catalog: Arc<dyn Catalog>, ident: &TableIdent) -> Result<Self> {
        Ok(Self::of_catalog(catalog.load_table(ident).await?, catalog, ident))
    }

    /// Creates an empty table.
    pub async fn create(
        catalog: Arc<dyn Catalog>,
        ident: &TableIdent,
        creation: TableCreation,
    ) -> Result<Self> {
        let staged = Self::stage(catalog, ident, creation).await?;
        staged.commit(Commit::create(staged.metadata())).await
    }

    /// A new table that files can be written for, but that nobody else sees until its first commit.
    pub async fn stage(
        catalog: Arc<dyn Catalog>,
        ident: &TableIdent,
        creation: TableCreation,
    ) -> Result<Self> {
        let is_placed = creation.location().is_some();
        let state = catalog.stage_table(ident, creation).await?;
        check_apart(&state.storage, None, &state.metadata).await?;
        if is_placed {
            check_vacant(&state.storage, &state.metadata, &Default::default()).await?;
        }
        Ok(Self::of_catalog(state, catalog, ident))
    }

    /// Adds an existing table to a catalog by its metadata file.
    ///
    /// Unless it was dropped from its last catalog, neither catalog deletes its files from then on:
    /// see [`claim_files`](crate::maintenance::claim_files).
    pub async fn register(
        catalog: Arc<dyn Catalog>,
        ident: &TableIdent,
        metadata_file: &str,
    ) -> Result<Self> {
        Ok(Self::of_catalog(catalog.register_table(ident, metadata_file).await?, catalog, ident))
    }

    /// A read-only table, without a catalog: the latest version in a table's folder, or one metadata file.
    ///
    /// A table that has been moved or copied is read where it lies. The folder of one that was dropped, or
    /// whose name went to another table, is refused. `properties` set up its storage.
    pub async fn open(location: &str, properties: &Properties) -> Result<Self> {
        Self::open_in(location, Storage::new(properties.clone())).await
    }

    /// Like [`open`](Self::open), through the given storage.
    #[doc(hidden)]
    pub async fn open_in(location: &str, storage: Storage) -> Result<Self> {
        let location = crate::storage::absolute(location);
        let origin = Origin::Location { location, storage, cache: MetadataCache::default() };
        Ok(Self { state: Arc::new(origin.latest().await?), origin: Arc::new(origin) })
    }

    /// A read-only table at a version that has been read already. Its name is its location.
    pub(crate) fn at_version(state: TableState) -> Self {
        let (location, storage) = (state.metadata.location().to_owned(), state.storage.clone());
        let origin = Origin::Location { location, storage, cache: MetadataCache::default() };
        Self { state: Arc::new(state.in_place()), origin: Arc::new(origin) }
    }

    fn of_catalog(state: TableState, catalog: Arc<dyn Catalog>, ident: &TableIdent) -> Self {
        Self {
            state: Arc::new(state),
            origin: Arc::new(Origin::Catalog { catalog, ident: ident.clone() }),
        }
    }

    fn at(&self, state: TableState) -> Self {
        Self { state: Arc::new(state), origin: Arc::clone(&self.origin) }
    }

    /// The name to show in messages: `catalog.namespace.table`, or the location that was opened.
    pub fn name(&self) -> String {
        match &*self.origin {
            Origin::Catalog { catalog, ident } => format!("{}.{ident}", catalog.name()),
            Origin::Location { location, .. } => location.clone(),
        }
    }

    /// The catalog that the table belongs to.
    pub fn catalog(&self) -> Option<&Arc<dyn Catalog>> {
        match &*self.origin {
            Origin::Catalog { catalog, .. } => Some(catalog),
            Origin::Location { .. } => None,
        }
    }

    /// The table's name in its catalog.
    pub fn ident(&self) -> Option<&TableIdent> {
        match &*self.origin {
            Origin::Catalog { ident, .. } => Some(ident),
            Origin::Location { .. } => None,
        }
    }

    /// The metadata.
    pub fn metadata(&self) -> &Arc<TableMetadata> {
        &self.state.metadata
    }

    /// The file that the metadata came from, unless the table is only staged.
    pub fn metadata_file(&self) -> Option<&str> {
        self.state.metadata_file()
    }

    /// The folder for new metadata files, manifests and statistics.
    #[doc(hidden)]
    pub fn metadata_folder(&self) -> String {
        metadata_folder(self.metadata())
    }

    /// The storage.
    pub fn storage(&self) -> &Storage {
        &self.state.storage
    }

    /// Whether the table is waiting for the commit that creates it.
    pub fn is_staged(&self) -> bool {
        self.state.metadata_file.is_none()
    }

    /// This table as it would be with other metadata.
    #[doc(hidden)]
    pub fn with_metadata(&self, metadata: impl Into<Arc<TableMetadata>>) -> Self {
        self.at(TableState { metadata: metadata.into(), ..TableState::clone(&self.state) })
    }

    /// The latest version of the table that now has this name or location.
    ///
    /// After a drop and a new `CREATE TABLE`, that is another table, with another UUID.
    pub async fn refresh(&self) -> Result<Self> {
        if self.is_staged() { Ok(self.clone()) } else { Ok(self.at(self.origin.latest().await?)) }
    }

    /// An [`Error::ReadOnly`] with the reason, if the table's files must not be written or deleted.
    pub fn check_writable(&self) -> Result<()> {
        self.writable().map(drop)
    }

    fn writable(&self) -> Result<(&Arc<dyn Catalog>, &TableIdent)> {
        let Origin::Catalog { catalog, ident } = &*self.origin else {
            let name = self.name();
            return Err(Error::ReadOnly(format!(
                "table {name} is read-only: it was opened without a catalog"
            )));
        };
        self.state.check_writable(self.name())?;
        Ok((catalog, ident))
    }

    /// Tries a commit once, and returns the version that it made.
    #[doc(hidden)]
    pub async fn commit(&self, commit: Commit) -> Result<Self> {
        let (catalog, ident) = self.writable()?;
        Ok(self.at(catalog.commit_table(ident, commit).await?))
    }
}

impl Origin {
    async fn latest(&self) -> Result<TableState> {
        match self {
            Self::Catalog { catalog, ident } => catalog.load_table(ident).await,
            Self::Location { location, storage, cache } => {
                Ok(folder::open(location, storage, cache).await?.in_place())
            }
        }
    }
}
