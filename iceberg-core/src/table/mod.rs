//! One version of a table, and the way to its next.

mod catalog;
mod enclosing;
mod entries;
mod folder;
mod hive_table;
mod layout;
mod metadata_file;
mod provisional;

use std::any::Any;
use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;

#[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
pub(crate) use self::catalog::all_namespaces;
pub use self::catalog::{Adoption, Catalog};
pub(crate) use self::catalog::{no_adoption, no_transactions, no_views};
#[cfg(feature = "internal")]
pub use self::enclosing::Read;
#[cfg(not(feature = "internal"))]
pub(crate) use self::enclosing::Read;
pub(crate) use self::enclosing::{Enclosing, not_in_transaction};
pub use self::entries::{Atomicity, ContentChange, Entries, Entry, EntryChange};
pub(crate) use self::folder::{
    hint_location, latest_in, metadata_files, newest_version, read_hint,
};
pub(crate) use self::hive_table::HivePartition;
pub use self::hive_table::HiveTable;
pub(crate) use self::layout::{
    DATA_PATHS, data_folder, metadata_folder, resolved, swept_data_folders,
};
pub(crate) use self::metadata_file::{
    FileName, MetadataCache, encode, encode_table, is_gzipped, read_version,
};
pub(crate) use self::provisional::Provisional;
use crate::commit::Commit;
use crate::ident::TableIdent;
use crate::spec::TableMetadata;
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
    pub(crate) enclosing: Option<Arc<dyn Enclosing>>,
    /// Set if the catalog could not stage the table, and created it instead.
    pub(crate) provisional: Option<Arc<dyn Provisional>>,
    /// Set if the catalog plans the table's scans.
    pub(crate) planner: Option<Arc<dyn Any + Send + Sync>>,
}

impl TableState {
    /// A table's metadata, the file that holds it unless it is only staged, and its storage.
    pub fn new(
        metadata: Arc<TableMetadata>,
        metadata_file: Option<String>,
        storage: Storage,
    ) -> Self {
        Self {
            metadata,
            metadata_file,
            storage,
            refusal: None,
            enclosing: None,
            provisional: None,
            planner: None,
        }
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
             In its folder or hadoop: catalog, CALL system.adopt_warehouse() makes it writable where it lies"
        ));
        self
    }

    pub(crate) async fn abandon(&self) {
        if let Some(provisional) = &self.provisional {
            provisional.abandon().await;
        }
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
    Location { location: String, finder: Option<Box<dyn VersionFinder>> },
}

/// Finds the latest version of a table that has no catalog.
#[async_trait]
pub(crate) trait VersionFinder: Debug + Send + Sync {
    async fn latest(&self) -> Result<TableState>;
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

    /// A read-only table at a version that has been read already. Its name is its location.
    pub(crate) fn at_version(state: TableState) -> Self {
        let location = state.metadata.location().to_owned();
        Self::of_location(state.in_place(), location, None)
    }

    /// A read-only table. Without a `finder`, it stays at this version.
    pub(crate) fn of_location(
        state: TableState,
        location: String,
        finder: Option<Box<dyn VersionFinder>>,
    ) -> Self {
        Self { state: Arc::new(state), origin: Arc::new(Origin::Location { location, finder }) }
    }

    pub(crate) fn of_catalog(
        state: TableState,
        catalog: Arc<dyn Catalog>,
        ident: &TableIdent,
    ) -> Self {
        Self {
            state: Arc::new(state),
            origin: Arc::new(Origin::Catalog { catalog, ident: ident.clone() }),
        }
    }

    pub(crate) fn state(&self) -> &TableState {
        &self.state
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
    pub fn metadata_folder(&self) -> String {
        metadata_folder(self.metadata())
    }

    /// The storage.
    pub fn storage(&self) -> &Storage {
        &self.state.storage
    }

    /// Whether the table is waiting for the commit that creates it.
    pub fn is_staged(&self) -> bool {
        !self.exists() || self.state.provisional.as_ref().is_some_and(|it| it.is_pending())
    }

    /// Whether its catalog has it. That is so for a staged table too, if the catalog cannot stage.
    pub(crate) fn exists(&self) -> bool {
        self.state.metadata_file.is_some()
    }

    /// Gives up a staged table. A catalog that cannot stage has created it empty, and now drops it.
    ///
    /// A commit that fails does this itself. So does dropping the table's last clone, in the background.
    pub async fn abandon(&self) {
        self.state.abandon().await;
    }

    /// This table as it would be with other metadata.
    #[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
    pub(crate) fn with_metadata(&self, metadata: impl Into<Arc<TableMetadata>>) -> Self {
        self.at(TableState { metadata: metadata.into(), ..TableState::clone(&self.state) })
    }

    /// The same table, which refuses writes for this reason.
    #[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
    pub(crate) fn read_only(&self, reason: String) -> Self {
        self.at(TableState { refusal: Some(reason), ..TableState::clone(&self.state) })
    }

    /// The latest version of the table that now has this name or location.
    ///
    /// After a drop and a new `CREATE TABLE`, that is another table, with another UUID.
    pub async fn refresh(&self) -> Result<Self> {
        Ok(match &*self.origin {
            _ if !self.exists() && self.state.enclosing.is_none() => self.clone(),
            Origin::Catalog { catalog, ident } => self.at(catalog.load_table(ident).await?),
            Origin::Location { finder: Some(finder), .. } => self.at(finder.latest().await?),
            Origin::Location { finder: None, .. } => self.clone(),
        })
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
        self.state.enclosing.iter().try_for_each(|enclosing| enclosing.check_may_change())?;
        Ok((catalog, ident))
    }

    /// Tries a commit once, and returns the version that it made.
    #[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
    pub(crate) async fn commit(&self, commit: Commit) -> Result<Self> {
        let (catalog, ident) = self.writable()?;
        Ok(self.at(catalog.commit_table(ident, commit).await?))
    }
}
