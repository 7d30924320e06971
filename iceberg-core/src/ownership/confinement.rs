//! Keeping the tables that a server's clients define or change inside the warehouse.
//!
//! What is in a catalog already is the operator's, and is trusted wherever it lies. Only what a client adds is checked.

use std::collections::HashSet;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};

use super::reach::{self, IfMissing};
use crate::commit::{Commit, TableUpdate, keys};
use crate::ident::TableIdent;
use crate::manifest::Metrics;
use crate::spec::{Properties, Snapshot, TableMetadata};
use crate::storage::{AllowedFolders, absolute, canonical, is_inside, without_secrets};
use crate::table::{Catalog, DATA_PATHS, TableState, data_folder, encode_table, metadata_folder};
use crate::{Error, Result, Table};

/// Where a client may put the files of one catalog's tables: in its warehouse, or in an allowed folder.
#[derive(Clone, Debug)]
pub struct Confinement {
    catalog: Arc<dyn Catalog>,
    allowed: AllowedFolders,
}

impl Confinement {
    /// For tables of `catalog`.
    pub fn new(catalog: &Arc<dyn Catalog>, allowed: &AllowedFolders) -> Self {
        Self { catalog: Arc::clone(catalog), allowed: allowed.clone() }
    }

    fn and(&self, folders: impl IntoIterator<Item = String>) -> Self {
        Self::new(&self.catalog, &self.allowed.and(folders))
    }

    fn holds(&self, location: &str) -> bool {
        let in_warehouse = |warehouse: String| {
            let location = canonical(location);
            // A folder catalog keeps its database, and that its journal, among the tables.
            is_inside(&location, &warehouse)
                && !location[warehouse.len()..].to_lowercase().starts_with("/catalog.db")
        };
        self.catalog.warehouse().map(canonical).is_some_and(in_warehouse)
            || self.allowed.hold(location)
    }

    fn check(&self, location: &str) -> Result<()> {
        match self.holds(location) {
            true => Ok(()),
            false => Err(Error::Forbidden(format!(
                "permission denied: {} is outside the warehouse, and the folders that the server allows (--allow-folder)",
                without_secrets(location)
            ))),
        }
    }

    /// Checks the folder of a table, view or namespace.
    pub fn check_location(&self, location: &str) -> Result<()> {
        self.check(location)?;
        self.check(&absolute(location))
    }

    /// Checks the properties that are to be set on a namespace.
    pub fn check_namespace(&self, properties: &Properties) -> Result<()> {
        properties.get(keys::LOCATION).iter().try_for_each(|folder| self.check_location(folder))
    }

    /// Checks the properties that are to be set on a table.
    pub fn check_properties(&self, properties: &Properties) -> Result<()> {
        let paths = DATA_PATHS.iter().chain([&keys::METADATA_PATH]);
        for path in paths.filter_map(|key| properties.get(*key)) {
            let stays_in_table = !path.starts_with('/')
                && !path.contains(':')
                && path.split('/').all(|name| name != "..");
            if !stays_in_table {
                self.check_location(path)?;
                // Storage would read this one from the working directory, and a table from its own folder.
                if !path.starts_with('/') && !path.contains(":/") {
                    return Err(Error::Forbidden(format!(
                        "permission denied: {path} may lead out of the table's folder"
                    )));
                }
            }
        }
        Ok(())
    }

    /// Checks a table that is to be registered, with every file that it leads to.
    pub async fn check_registration(&self, metadata_file: &str) -> Result<()> {
        let file = absolute(metadata_file);
        self.allowed.check(&file)?;
        let contents = self.catalog.storage().await?.read(&file).await?;
        let table = self.reading(TableMetadata::parse(&file, &contents)?).await?;
        self.check_location(table.metadata().location())?;
        self.check_properties(table.metadata().properties())?;
        let files = reach::all_files(&table, IfMissing::Skip).await?;
        files.iter().try_for_each(|file| self.check(file))
    }

    /// Checks every location that a commit would add to a table, down to the files in its new manifests.
    pub async fn check_commit(&self, name: &TableIdent, commit: &Commit) -> Result<()> {
        let (base, own_folders) = if commit.creates() {
            let mut namespace = self.catalog.namespace_properties(name.namespace()).await?;
            (None, Vec::from_iter(namespace.remove(keys::LOCATION)))
        } else {
            let base = Table::load(Arc::clone(&self.catalog), name).await?;
            let table = base.metadata();
            let own = vec![table.location().to_owned(), data_folder(table), metadata_folder(table)];
            (Some(base), own)
        };
        let before = base.as_ref().and_then(|it| Some((&**it.metadata(), it.metadata_file()?)));
        let confinement = self.and(own_folders);
        let next = commit.apply(before)?;
        let only_adds_rows = |update: &TableUpdate| {
            matches!(update, TableUpdate::AddSnapshot { .. } | TableUpdate::SetSnapshotRef { .. })
        };
        if !commit.updates().iter().all(only_adds_rows) {
            // Nobody could mend a table whose metadata no longer loads.
            TableMetadata::parse("the new metadata", &encode_table(&next, false)?)?;
        }
        let next = confinement.reading(next).await?;
        for update in commit.updates() {
            match update {
                TableUpdate::SetLocation { location } => confinement.check_location(location)?,
                TableUpdate::SetProperties { updates } => confinement.check_properties(updates)?,
                TableUpdate::SetStatistics { statistics, .. } => {
                    confinement.check(statistics.path())?
                }
                TableUpdate::SetPartitionStatistics { partition_statistics } => {
                    confinement.check(partition_statistics.path())?
                }
                TableUpdate::AddSnapshot { snapshot } => {
                    confinement.check_snapshot(base.as_ref(), &next, snapshot).await?
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// A table through which a client's metadata can be followed, and which reads nothing outside.
    async fn reading(&self, metadata: TableMetadata) -> Result<Table> {
        let folders = self.allowed.and(self.catalog.warehouse());
        let storage = self.catalog.storage().await?.confined(Some(folders));
        Ok(Table::at_version(TableState::new(metadata.into(), None, storage)))
    }

    async fn check_snapshot(
        &self,
        base: Option<&Table>,
        next: &Table,
        snapshot: &Snapshot,
    ) -> Result<()> {
        snapshot.manifest_list().into_iter().try_for_each(|list| self.check(list))?;
        let parent = base.zip(snapshot.parent_id());
        let inherited =
            match parent.and_then(|(base, id)| Some((base, base.metadata().snapshot(id)?))) {
                Some((base, parent)) => base.manifests(parent).await?,
                None => Arc::default(),
            };
        let inherited: HashSet<_> = inherited.iter().map(|manifest| manifest.path()).collect();
        let manifests = next.manifests(snapshot).await?;
        let mut reads = Vec::new();
        for manifest in manifests.iter().filter(|it| !inherited.contains(it.path())) {
            self.check(manifest.path())?;
            reads.push(next.entries(manifest, Metrics::NONE));
        }
        let mut reads = stream::iter(reads).buffer_unordered(Table::MANIFEST_CONCURRENCY);
        let mut outside = HashSet::new();
        while let Some(entries) = reads.try_next().await? {
            let files = entries.iter().map(|entry| entry.file());
            let paths = files.flat_map(|file| [Some(file.path()), file.referenced_data_file()]);
            outside.extend(paths.flatten().filter(|path| !self.holds(path)).map(str::to_owned));
        }
        // A rewritten manifest lists the files that the operator has imported.
        if let Some(base) = base.filter(|_| !outside.is_empty()) {
            for known in reach::referenced_files(base).await? {
                outside.remove(&known);
            }
        }
        outside.iter().try_for_each(|file| self.check(file))
    }
}
