//! The catalog that is only folders: a table is `NAMESPACE/TABLE`, and a commit creates `vN.metadata.json`.

mod adoption;
mod dropping;

use std::fmt;

use async_trait::async_trait;
use bytes::Bytes;
use itertools::Itertools;

use super::metastore::updated;
use super::sql::successor_in_folder_catalog;
use super::{Catalog, Namespace, TableIdent, in_catalog, placement};
use crate::commit::{Commit, TableCreation, TableDefaults, keys};
use crate::ident::Kind;
use crate::ownership::{Markers, nested_tables};
use crate::spec::{Properties, TableMetadata};
use crate::storage::{Storage, absolute, canonical, file_name, has_folders, local_path, parent};
use crate::table::{
    Adoption, FileName, MetadataCache, TableState, encode, encode_table, hint_location, is_gzipped,
    latest_in, metadata_files, read_hint,
};
use crate::{Error, Result};

/// Holds a namespace's properties, and stands for its folder where folders cannot be empty.
pub(crate) const NAMESPACE_FILE: &str = ".namespace.json";
/// How often a folder is listed while other writers keep deleting the version found.
const LISTINGS: usize = 8;

pub(super) struct HadoopCatalog {
    name: String,
    warehouse: String,
    storage: Storage,
    defaults: TableDefaults,
    cache: MetadataCache,
}

fn is_folder_name(name: &str) -> bool {
    placement::check_name(name).is_ok() && !name.starts_with('.') && !name.contains(['/', '\\'])
}

fn check_folder_name(name: &str) -> Result<()> {
    placement::check_name(name)?;
    if is_folder_name(name) {
        return Ok(());
    }
    Err(Error::Invalid(format!(
        "\"{name}\" cannot name a folder: it starts with a dot or has a slash"
    )))
}

impl HadoopCatalog {
    pub(super) fn new(
        name: &str,
        warehouse: &str,
        storage: Storage,
        defaults: TableDefaults,
    ) -> Self {
        Self {
            name: name.to_owned(),
            warehouse: absolute(warehouse),
            storage,
            defaults,
            cache: MetadataCache::default(),
        }
    }

    fn namespace_folder(&self, namespace: &Namespace) -> Result<String> {
        if namespace.levels().is_empty()
            || !namespace.levels().iter().all(|level| is_folder_name(level))
        {
            return Err(namespace.missing());
        }
        Ok(format!("{}/{}", self.warehouse, namespace.levels().join("/")))
    }

    fn table_folder(&self, table: &TableIdent) -> Result<String> {
        let namespace =
            self.namespace_folder(table.namespace()).ok().filter(|_| is_folder_name(table.name()));
        Ok(format!("{}/{}", namespace.ok_or_else(|| Kind::Table.missing(table))?, table.name()))
    }

    async fn is_table(&self, folder: &str) -> Result<bool> {
        Ok(!metadata_files(&self.storage, &format!("{folder}/metadata"))
            .await
            .map_err(in_catalog(&self.name))?
            .is_empty())
    }

    async fn exists(&self, folder: &str) -> Result<bool> {
        match local_path(folder) {
            Some(path) => Ok(path.is_dir()),
            None if has_folders(folder) => {
                let around = self.storage.children(parent(folder)).await;
                let names = around.map_err(in_catalog(&self.name))?.folder_names;
                Ok(names.iter().any(|name| name == file_name(folder)))
            }
            None => self.storage.holds_files(folder).await.map_err(in_catalog(&self.name)),
        }
    }

    /// Whether the namespace's folder is a table's, or lies in one.
    async fn is_in_table(&self, namespace: &Namespace) -> Result<bool> {
        for depth in 1..=namespace.levels().len() {
            if self
                .is_table(&self.namespace_folder(&Namespace::new(&namespace.levels()[..depth]))?)
                .await?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The names of the tables in a folder, or else of its other folders.
    async fn children(&self, folder: &str, tables: bool) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for name in
            self.storage.children(folder).await.map_err(in_catalog(&self.name))?.folder_names
        {
            if is_folder_name(&name) && self.is_table(&format!("{folder}/{name}")).await? == tables
            {
                names.push(name);
            }
        }
        Ok(names)
    }

    async fn save_namespace(&self, folder: &str, properties: &Properties) -> Result<()> {
        let file = format!("{folder}/{NAMESPACE_FILE}");
        let written = self.storage.put(&file, encode(properties)?).await;
        written.map_err(self.unless_refused())?;
        // Spark drops only an empty folder.
        if properties.is_empty() && has_folders(folder) {
            self.storage.discard(&file).await;
        }
        Ok(())
    }

    /// Here a write to storage is the change itself, and one that fails may have happened all the same.
    fn unless_refused(&self) -> impl Fn(Error) -> Error {
        let in_catalog = in_catalog(&self.name);
        move |error| match is_refusal(&error) {
            true => in_catalog(error),
            false => in_catalog(error).into_unknown(),
        }
    }

    async fn read_version(&self, folder: &str, version: u64) -> Result<Option<(String, Bytes)>> {
        for gzip in [false, true] {
            let file = version_file(folder, version, gzip);
            if let Some(contents) = self.storage.read_if_present(&file).await? {
                return Ok(Some((file, contents)));
            }
        }
        Ok(None)
    }

    /// Starts from the hint, which may lag, and reads on until a version is missing. Lists only where that proves nothing.
    async fn latest(&self, table_folder: &str) -> Result<Option<TableState>> {
        let folder = format!("{table_folder}/metadata");
        let mut latest = None;
        if let Some(hinted) =
            read_hint(&self.storage, &folder).await?.and_then(|hint| hint.parse::<u32>().ok())
        {
            let mut version = u64::from(hinted);
            while let Some(found) = self.read_version(&folder, version).await? {
                (latest, version) = (Some(found), version + 1);
            }
        }
        let state = match latest {
            Some((file, contents)) => Some(TableState::new(
                self.cache.parse(&file, &contents)?,
                Some(file),
                self.storage.clone(),
            )),
            None => None,
        };
        let state = match state {
            Some(state) if !state.metadata.deletes_old_versions() => Some(state),
            // The version that was missing may be one that has been deleted already.
            state => self.highest(&folder).await?.or(state),
        };
        Ok(state.map(|mut state| {
            if sequential_version(&state).is_none() {
                state.refusal = Some(
                    "another catalog keeps track of its versions; write through that catalog"
                        .into(),
                );
            }
            state.in_place()
        }))
    }

    async fn highest(&self, metadata_folder: &str) -> Result<Option<TableState>> {
        for _ in 1..LISTINGS {
            match latest_in(metadata_folder, &self.storage, &self.cache).await {
                Err(error) if error.is_missing_file() => {}
                found => return found,
            }
        }
        latest_in(metadata_folder, &self.storage, &self.cache).await
    }

    /// Whether the version just created is part of the table's history.
    ///
    /// Its name is also free once the table is dropped, and once later commits have deleted a rival's
    /// file of that name. A slow writer would then start a history of its own.
    async fn is_in_line(&self, base: &TableState, file: &str) -> Result<bool> {
        let base_file = base.metadata_file().unwrap_or_default();
        let has_base = match self.cache.read(&self.storage, base_file).await {
            Err(error) if error.is_missing_file() => false,
            read => read?.uuid == base.metadata.uuid,
        };
        if has_base && !base.metadata.deletes_old_versions() {
            return Ok(true);
        }
        Ok(self.highest(parent(file)).await?.is_some_and(|highest| {
            let mut logged = highest.metadata.metadata_log.iter();
            match highest.metadata_file() == Some(file) {
                true => has_base,
                false => {
                    highest.metadata.uuid == base.metadata.uuid
                        && logged.any(|entry| file_name(&entry.metadata_file) == file_name(file))
                }
            }
        }))
    }

    /// The folder of a table, in this catalog or another, that lies inside `folder`.
    async fn table_inside(&self, folder: &str) -> Result<Option<String>> {
        let tables = nested_tables(&self.storage, folder, &format!("{folder}/metadata")).await;
        Ok(tables.map_err(in_catalog(&self.name))?.pop())
    }

    async fn check_free(&self, table: &TableIdent) -> Result<String> {
        check_folder_name(table.name())?;
        self.namespace_properties(table.namespace()).await?;
        let folder = self.table_folder(table)?;
        if self.is_table(&folder).await? { Err(Kind::Table.taken(table)) } else { Ok(folder) }
    }

    /// Creates the file of a version. False if another writer came first.
    async fn create_version(&self, file: &str, contents: &Bytes) -> Result<bool> {
        let Err(error) = self.storage.put_if_absent(file, contents.clone()).await else {
            return Ok(true);
        };
        // The store's client resends a request whose reply was lost, so the file in the way may be our own.
        match self.storage.read_if_present(file).await {
            Ok(Some(found)) => Ok(found == contents),
            Ok(None) if is_refusal(&error) || local_path(file).is_some() => {
                Err(in_catalog(&self.name)(error))
            }
            _ => Err(error.into_unknown()),
        }
    }

    async fn write_hint(&self, folder: &str, version: u64) {
        if let Err(error) =
            self.storage.put_unsynced(&hint_location(folder), version.to_string().into()).await
        {
            tracing::warn!(%error, "left a stale version hint");
        }
    }

    fn unsupported(&self, what: &str) -> Error {
        Error::Unsupported(format!(
            "{what} in catalog {}, where a table's folder is its name,",
            self.name
        ))
    }

    fn check_placement(&self, folder: &str, metadata: &TableMetadata) -> Result<()> {
        if metadata.location() != folder && canonical(metadata.location()) != canonical(folder) {
            return Err(self.unsupported("a LOCATION of your own"));
        }
        if metadata.properties().contains_key(keys::METADATA_PATH) {
            return Err(self.unsupported(keys::METADATA_PATH));
        }
        Ok(())
    }
}

fn is_refusal(error: &Error) -> bool {
    matches!(error, Error::Storage { cause, .. } if matches!(
        **cause,
        object_store::Error::PermissionDenied { .. } | object_store::Error::NotFound { .. }
    ))
}

fn version_file(metadata_folder: &str, version: u64, gzip: bool) -> String {
    format!("{metadata_folder}/v{version}{}", FileName::suffix(gzip))
}

fn sequential_version(state: &TableState) -> Option<u64> {
    match FileName::of(state.metadata_file()?)? {
        FileName::Sequential(version) => Some(version),
        _ => None,
    }
}

#[async_trait]
impl Catalog for HadoopCatalog {
    fn warehouse(&self) -> Option<&str> {
        Some(&self.warehouse)
    }

    fn name(&self) -> &str {
        &self.name
    }

    async fn storage(&self) -> Result<Storage> {
        Ok(self.storage.clone())
    }

    async fn list_namespaces(&self, parent: Option<&Namespace>) -> Result<Vec<Namespace>> {
        let Some(parent) = parent else {
            let found = self
                .children(&self.warehouse, false)
                .await?
                .into_iter()
                .map(|name| Namespace::new([name]));
            return Ok(found.chain([Namespace::initial()]).sorted().dedup().collect());
        };
        self.namespace_properties(parent).await?;
        let names = self.children(&self.namespace_folder(parent)?, false).await?;
        Ok(names
            .iter()
            .map(|name| Namespace::new(parent.levels().iter().chain([name])))
            .sorted()
            .collect())
    }

    async fn create_namespace(&self, namespace: &Namespace, properties: Properties) -> Result<()> {
        placement::check_namespace(namespace)?;
        namespace.levels().iter().try_for_each(|level| check_folder_name(level))?;
        if properties.contains_key("location") {
            return Err(self.unsupported("a namespace's LOCATION"));
        }
        let folder = self.namespace_folder(namespace)?;
        if self.is_in_table(namespace).await? {
            return Err(Error::Invalid(format!(
                "the folder of namespace {namespace} belongs to a table"
            )));
        }
        if self.exists(&folder).await? {
            Err(namespace.taken())
        } else {
            self.save_namespace(&folder, &properties).await
        }
    }

    async fn drop_namespace(&self, namespace: &Namespace) -> Result<()> {
        self.namespace_properties(namespace).await?;
        let folder = self.namespace_folder(namespace)?;
        let file = format!("{folder}/{NAMESPACE_FILE}");
        let children = self.storage.children(&folder).await?;
        if !children.folder_names.is_empty()
            || children.files.iter().any(|other| other.location != file)
        {
            return Err(namespace.not_empty());
        }
        if *namespace == Namespace::initial() {
            return Err(namespace.permanent());
        }
        let deleted = self.storage.delete(&file).await.map_err(self.unless_refused());
        // A delete that failed may have happened, and the empty folder would still be a namespace.
        deleted.and(self.storage.remove_empty_folders(&folder).await)
    }

    async fn namespace_properties(&self, namespace: &Namespace) -> Result<Properties> {
        let folder = self.namespace_folder(namespace)?;
        let file = format!("{folder}/{NAMESPACE_FILE}");
        if let Some(contents) =
            self.storage.read_if_present(&file).await.map_err(in_catalog(&self.name))?
        {
            return serde_json::from_slice(&contents).map_err(|cause| Error::corrupt(&file, cause));
        }
        if *namespace == Namespace::initial()
            || (self.exists(&folder).await? && !self.is_in_table(namespace).await?)
        {
            return Ok(Properties::new());
        }
        Err(namespace.missing())
    }

    async fn update_namespace_properties(
        &self,
        namespace: &Namespace,
        set: Properties,
        remove: &[String],
    ) -> Result<()> {
        let properties = updated(self.namespace_properties(namespace).await?, set, remove);
        self.save_namespace(&self.namespace_folder(namespace)?, &properties).await
    }

    async fn list_tables(&self, namespace: &Namespace) -> Result<Vec<TableIdent>> {
        self.namespace_properties(namespace).await?;
        let names = self.children(&self.namespace_folder(namespace)?, true).await?;
        Ok(names
            .into_iter()
            .map(|name| TableIdent::new(namespace.clone(), name))
            .sorted()
            .collect())
    }

    async fn load_table(&self, table: &TableIdent) -> Result<TableState> {
        let latest =
            self.latest(&self.table_folder(table)?).await.map_err(in_catalog(&self.name))?;
        let state = latest.ok_or_else(|| Kind::Table.missing(table))?;
        if let Some(file) = state.metadata_file().filter(|_| sequential_version(&state).is_none()) {
            let (folder, metadata) = (parent(file), &state.metadata);
            Markers::at(&self.storage, folder, metadata)
                .check_current(file, successor_in_folder_catalog(folder))
                .await?;
        }
        Ok(state)
    }

    async fn stage_table(&self, table: &TableIdent, creation: TableCreation) -> Result<TableState> {
        let folder = self.check_free(table).await?;
        // Dropping the table would take along whatever else is in its folder. A writer that is creating
        // the same table, or failed to, leaves only these two.
        let children = self.storage.children(&folder).await?;
        if !children.files.is_empty()
            || children.folder_names.iter().any(|name| name != "data" && name != "metadata")
            || (!children.folder_names.is_empty() && self.table_inside(&folder).await?.is_some())
        {
            return Err(Error::Invalid(format!(
                "cannot create table {table}: {folder} holds a namespace or other files"
            )));
        }
        let metadata = self.defaults.apply(creation).into_metadata(&folder)?;
        self.check_placement(&folder, &metadata)?;
        Ok(TableState::new(metadata.into(), None, self.storage.clone()))
    }

    async fn commit_table(&self, table: &TableIdent, commit: Commit) -> Result<TableState> {
        let (base, next, version, gzip) = if commit.creates() {
            self.check_free(table).await?;
            (None, commit.apply(None)?, 1, false)
        } else {
            let base = self.load_table(table).await?;
            base.check_writable(table)?;
            let next = commit.apply(base.metadata_file().map(|file| (&*base.metadata, file)))?;
            // Rivals must aim at one name, so the codec is that of the version they share.
            let gzip = is_gzipped(&base.metadata);
            let version = sequential_version(&base).unwrap_or(0).saturating_add(1);
            (Some(base), next, version, gzip)
        };
        let folder = self.table_folder(table)?;
        self.check_placement(&folder, &next)?;
        let folder = format!("{folder}/metadata");
        let (file, contents) = (version_file(&folder, version, gzip), encode_table(&next, gzip)?);
        if !self.create_version(&file, &contents).await? {
            let conflict = Error::Conflict(format!(
                "another writer has committed version {version} of {table}"
            ));
            return Err(if commit.creates() { Kind::Table.taken(table) } else { conflict });
        }
        if let Some(base) = &base
            && !self.is_in_line(base, &file).await.map_err(Error::into_unknown)?
        {
            self.storage.discard(&file).await;
            return Err(Error::CommitUnknown(format!(
                "while version {version} of {table} was written, other writers dropped the table or deleted its older versions"
            )));
        }
        self.write_hint(&folder, version).await;
        Ok(TableState::new(
            self.cache.insert(&file, &contents, next),
            Some(file),
            self.storage.clone(),
        ))
    }

    async fn adopt_copied(&self) -> Result<Vec<Adoption>> {
        self.adopt_all().await
    }

    async fn register_table(&self, _: &TableIdent, _: &str) -> Result<TableState> {
        Err(self.unsupported("register_table"))
    }

    async fn rename_table(&self, _: &TableIdent, _: &TableIdent) -> Result<()> {
        Err(self.unsupported("renaming"))
    }

    async fn drop_table(&self, table: &TableIdent) -> Result<()> {
        self.delete_table(table).await
    }
}

impl fmt::Debug for HadoopCatalog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HadoopCatalog").field("name", &self.name).finish_non_exhaustive()
    }
}
