//! The commit protocol of every catalog that swaps a pointer: write the new metadata file, then swap.

mod adoption;
mod folders;
mod transactions;
mod views;

use std::collections::HashSet;
use std::fmt;

use async_trait::async_trait;
use itertools::Itertools;
use parking_lot::Mutex;
use uuid::Uuid;

use self::views::Put;
use super::metastore::{Metastore, Original, Pointer, Swap, namespace_marker};
use super::{Catalog, Namespace, TableIdent, View, ViewDefinition, in_catalog, placement};
use crate::commit::{Commit, TableCreation, TableDefaults};
use crate::ident::Kind;
use crate::ownership::{Markers, warn_unless_denied};
use crate::spec::{Properties, TableMetadata};
use crate::storage::{Settings, Storage, absolute, canonical, local_path, parent};
use crate::table::{
    Adoption, Atomicity, Entries, Entry, EntryChange, FileName, HiveTable, MetadataCache,
    TableState, encode_table, is_gzipped, metadata_folder, no_adoption, read_version,
};
use crate::view::{ViewCommit, ViewState};
use crate::{Error, Result};

/// How often a step is tried while other writers keep moving the pointer.
const ATTEMPTS: usize = 3;

pub(super) struct PointerCatalog {
    name: String,
    metastore: Box<dyn Metastore>,
    warehouse: Option<String>,
    storage: Storage,
    defaults: TableDefaults,
    cache: MetadataCache,
    /// The tables whose folders have been marked to fit their names.
    named: Mutex<HashSet<Uuid>>,
}

impl PointerCatalog {
    pub(super) fn new(
        name: &str,
        metastore: impl Metastore + 'static,
        warehouse: Option<&str>,
        storage: Storage,
        defaults: TableDefaults,
    ) -> Self {
        let (metastore, warehouse) = (Box::new(metastore), warehouse.map(absolute));
        Self {
            name: name.to_owned(),
            metastore,
            warehouse,
            storage,
            defaults,
            cache: MetadataCache::default(),
            named: Mutex::default(),
        }
    }

    fn implied_namespace(&self) -> Option<Namespace> {
        self.metastore.capabilities().default_namespace.then(Namespace::initial)
    }

    fn can_hold(&self, namespace: &Namespace) -> bool {
        namespace.levels().len() == 1 || self.metastore.capabilities().nested_namespaces
    }

    async fn pointer(&self, name: &TableIdent) -> Result<Option<Pointer>> {
        if self.can_hold(name.namespace()) { self.metastore.pointer(name).await } else { Ok(None) }
    }

    async fn pointer_of(&self, name: &TableIdent, kind: Kind) -> Result<Pointer> {
        match self.pointer(name).await? {
            Some(pointer) if pointer.kind == kind => Ok(pointer),
            other => Err(kind.mismatch(name, other.map(|pointer| pointer.kind))),
        }
    }

    async fn names(&self, namespace: &Namespace, kind: Kind) -> Result<Vec<TableIdent>> {
        self.namespace_properties(namespace).await?;
        let entries = self
            .metastore
            .entries(namespace)
            .await?
            .into_iter()
            .filter(|entry| entry.1.kind == kind);
        Ok(entries.map(|(name, _)| TableIdent::new(namespace.clone(), name)).sorted().collect())
    }

    /// Checks that `name` can be given to something new, and returns its namespace's properties.
    async fn check_free(&self, name: &TableIdent) -> Result<Properties> {
        placement::check_name(name.name())?;
        let properties = self.namespace_properties(name.namespace()).await?;
        match self.pointer(name).await? {
            Some(pointer) => Err(pointer.kind.taken(name)),
            None => Ok(properties),
        }
    }

    fn namespace_folder(&self, namespace: &Namespace) -> Option<String> {
        let folder = placement::namespace_folder_name(namespace);
        Some(format!(
            "{}/{folder}{}",
            self.warehouse.as_ref()?,
            self.metastore.capabilities().folder_suffix
        ))
    }

    fn default_folder(&self, name: &TableIdent, namespace: &Properties) -> Option<String> {
        let parent = namespace.text(&["location"]).map(absolute);
        let parent = parent.or_else(|| self.namespace_folder(name.namespace()))?;
        Some(format!("{parent}/{}", placement::folder_name(name.name())))
    }

    /// The usual folder is passed over if it holds files, or `is_reserved` for a table that has none yet.
    async fn new_folder(
        &self,
        name: &TableIdent,
        namespace: &Properties,
        is_reserved: bool,
    ) -> Result<String> {
        let folder = self.default_folder(name, namespace).ok_or_else(|| Error::Catalog {
            catalog: self.name.clone(),
            cause: format!(
                "there is no folder for {name}: set the property warehouse, or give a LOCATION"
            ),
        })?;
        if let Some(original @ Original { copied_to: Some(_), .. }) =
            self.original_of(namespace).await?
        {
            return Err(Error::ReadOnly(format!(
                "namespace {} is read-only: {}",
                name.namespace(),
                original.refusal()
            )));
        }
        let is_taken = self.storage.holds_files(&folder).await.map_err(in_catalog(&self.name))?;
        Ok(if is_taken || is_reserved { placement::with_suffix(&folder) } else { folder })
    }

    /// The warehouse in which a namespace was given its location, unless that is this one.
    async fn original_of(&self, namespace: &Properties) -> Result<Option<Original>> {
        let Some(metadata_file) = namespace_marker(namespace) else { return Ok(None) };
        Ok(self.metastore.pointer_to(&Entry { kind: Kind::Table, metadata_file }).await?.original)
    }

    fn storage_of(&self, pointer: &Pointer) -> Storage {
        match &pointer.original {
            Some(Original { folder, copied_to: Some(copy) }) => {
                self.storage.relocated(folder, copy)
            }
            _ => self.storage.clone(),
        }
    }

    async fn read_table(&self, pointer: &Pointer) -> Result<TableState> {
        let storage = self.storage_of(pointer);
        let metadata = self.cache.read(&storage, &pointer.file).await?;
        let state = TableState::new(metadata, Some(pointer.file.clone()), storage);
        Ok(match &pointer.original {
            Some(original) => TableState { refusal: Some(original.refusal()), ..state },
            // Elsewhere one place can have several names, such as those of an HDFS name service.
            None if local_path(&pointer.file).is_some() => state.in_place(),
            None => state,
        })
    }

    /// Writes and publishes the next version. `None` if another writer came first.
    async fn publish(
        &self,
        name: &TableIdent,
        from: Option<&str>,
        next: TableMetadata,
        commit: &Commit,
    ) -> Result<Option<TableState>> {
        let folder = metadata_folder(&next);
        let file = FileName::unique_after(from, &folder, is_gzipped(&next));
        let contents = encode_table(&next, is_gzipped(&next))?;
        if !self
            .write_and_swap(name, &Swap { from, to: &file, table: Some(&next) }, contents.clone())
            .await?
        {
            return Ok(None);
        }
        let metadata = self.cache.insert(&file, &contents, next);
        let state = TableState::new(metadata, Some(file), self.storage.clone());
        self.after_commit(name, &state, commit).await;
        Ok(Some(state))
    }

    async fn write_and_swap(
        &self,
        name: &TableIdent,
        swap: &Swap<'_>,
        contents: bytes::Bytes,
    ) -> Result<bool> {
        let outcome = match self.storage.put(swap.to, contents).await {
            Ok(()) => self.swap(name, swap).await,
            Err(error) => Err(in_catalog(&self.name)(error)),
        };
        if !matches!(outcome, Ok(true) | Err(Error::CommitUnknown(_))) {
            self.storage.discard(swap.to).await;
        }
        outcome
    }

    /// A swap whose reply was lost is settled only by finding it done: it might yet happen.
    async fn swap(&self, name: &TableIdent, swap: &Swap<'_>) -> Result<bool> {
        let outcome = self.metastore.swap(name, swap).await;
        match outcome {
            Err(Error::CommitUnknown(_)) if self.has_had(name, swap.to).await => Ok(true),
            outcome => outcome,
        }
    }

    /// Whether `name` is known to point, or to have pointed, to this metadata file.
    async fn has_had(&self, name: &TableIdent, file: &str) -> bool {
        let Ok(Some(latest)) = self.pointer(name).await else { return false };
        let follows = |state: TableState| {
            state.metadata.metadata_log().iter().any(|log| log.metadata_file == file)
        };
        latest.file == file || self.read_table(&latest).await.is_ok_and(follows)
    }

    async fn create(&self, name: &TableIdent, commit: &Commit) -> Result<TableState> {
        self.check_free(name).await?;
        let metadata = commit.apply(None)?;
        if let Err(occupied) = self.check_unoccupied(&metadata).await {
            self.check_free(name).await?;
            return Err(occupied);
        }
        self.publish(name, None, metadata, commit).await?.ok_or_else(|| Kind::Table.taken(name))
    }

    async fn check_unoccupied(&self, new: &TableMetadata) -> Result<()> {
        match placement::holds_table(&self.storage, new).await.map_err(in_catalog(&self.name))? {
            true => Err(Error::Conflict(format!(
                "another table has been created in {}",
                new.location()
            ))),
            false => Ok(()),
        }
    }

    /// Refuses a second name for a table: maintenance through either would delete the other's files.
    async fn check_unregistered(&self, file: &str, table: &TableMetadata) -> Result<()> {
        let folders = [canonical(parent(file)), canonical(&metadata_folder(table))];
        for namespace in self.metastore.namespaces().await? {
            // Few users may list every namespace.
            for (name, pointer) in self.metastore.entries(&namespace).await.unwrap_or_default() {
                if pointer.kind == Kind::Table
                    && folders.contains(&canonical(parent(&pointer.file)))
                    && let Some(other) = read_version(&self.storage, &pointer.file).await?
                    && other.is_version_of(table)
                {
                    return Err(Error::Invalid(format!(
                        "{file} is a version of table {namespace}.{name}, and under two names each would delete \
                         the other's files: drop that one without PURGE first, or read the file with iceberg_scan"
                    )));
                }
            }
        }
        Ok(())
    }
}

impl Original {
    fn refusal(&self) -> String {
        let folder = &self.folder;
        match &self.copied_to {
            Some(copy) => format!(
                "the warehouse {copy} was copied or moved from {folder}, where its metadata still points. \
                 CALL system.adopt_warehouse() makes its tables writable where they now lie"
            ),
            None => format!(
                "this warehouse was copied or moved from {folder}, whose catalog owns the table's files. \
                 If that one is no longer used, DROP the table here without PURGE and CALL system.register_table"
            ),
        }
    }
}

#[async_trait]
impl Catalog for PointerCatalog {
    fn name(&self) -> &str {
        &self.name
    }

    async fn storage(&self) -> Result<Storage> {
        Ok(self.storage.clone())
    }

    fn warehouse(&self) -> Option<&str> {
        self.warehouse.as_deref()
    }

    async fn list_namespaces(&self, parent: Option<&Namespace>) -> Result<Vec<Namespace>> {
        if let Some(parent) = parent {
            self.namespace_properties(parent).await?;
        }
        let all = self.metastore.namespaces().await?.into_iter().chain(self.implied_namespace());
        Ok(all.filter_map(|namespace| namespace.directly_under(parent)).sorted().dedup().collect())
    }

    async fn create_namespace(
        &self,
        namespace: &Namespace,
        mut properties: Properties,
    ) -> Result<()> {
        placement::check_namespace(namespace)?;
        if !self.can_hold(namespace) {
            return Err(Error::Unsupported(format!("a nested namespace in catalog {}", self.name)));
        }
        if let Some(location) = properties.get_mut("location") {
            *location = absolute(location);
        } else if !self.metastore.capabilities().folder_suffix.is_empty() {
            // Hive would otherwise choose a folder in its own warehouse.
            properties.extend(
                self.namespace_folder(namespace).map(|folder| ("location".to_owned(), folder)),
            );
        }
        let is_free = self.metastore.namespace(namespace).await?.is_none();
        if is_free && self.metastore.create_namespace(namespace, properties).await? {
            Ok(())
        } else {
            Err(namespace.taken())
        }
    }

    async fn drop_namespace(&self, namespace: &Namespace) -> Result<()> {
        if !self.list_namespaces(Some(namespace)).await?.is_empty()
            || !self.metastore.entries(namespace).await?.is_empty()
        {
            return Err(namespace.not_empty());
        }
        if self.implied_namespace().as_ref() == Some(namespace) {
            return Err(namespace.permanent());
        }
        self.metastore.drop_namespace(namespace).await
    }

    async fn namespace_properties(&self, namespace: &Namespace) -> Result<Properties> {
        let stored = if self.can_hold(namespace) {
            self.metastore.namespace(namespace).await?
        } else {
            None
        };
        let implied =
            || (self.implied_namespace().as_ref() == Some(namespace)).then(Properties::new);
        stored.or_else(implied).ok_or_else(|| namespace.missing())
    }

    async fn update_namespace_properties(
        &self,
        namespace: &Namespace,
        mut set: Properties,
        remove: &[String],
    ) -> Result<()> {
        self.namespace_properties(namespace).await?;
        if let Some(location) = set.get_mut("location") {
            *location = absolute(location);
        }
        self.metastore.update_namespace(namespace, set, remove).await
    }

    async fn list_tables(&self, namespace: &Namespace) -> Result<Vec<TableIdent>> {
        self.names(namespace, Kind::Table).await
    }

    async fn names_ignoring_case(&self, name: &TableIdent) -> Result<Option<Vec<String>>> {
        let entries = self.metastore.entries_ignoring_case(name).await?;
        let name =
            |(name, pointer): (String, Pointer)| (pointer.kind != Kind::Foreign).then_some(name);
        Ok(entries.map(|entries| entries.into_iter().filter_map(name).sorted().collect()))
    }

    async fn load_table(&self, table: &TableIdent) -> Result<TableState> {
        let mut pointer = self.pointer_of(table, Kind::Table).await?;
        loop {
            match self.read_table(&pointer).await {
                // Later commits may have cleaned the file up since we read the pointer.
                Err(error) if error.is_missing_file() => {
                    let latest = self.pointer_of(table, Kind::Table).await?;
                    if latest.file == pointer.file {
                        return Err(in_catalog(&self.name)(error));
                    }
                    pointer = latest;
                }
                read => return read.map_err(in_catalog(&self.name)),
            }
        }
    }

    async fn stage_table(&self, table: &TableIdent, creation: TableCreation) -> Result<TableState> {
        let namespace = match creation.reuses_name {
            true => self.namespace_properties(table.namespace()).await?,
            false => self.check_free(table).await?,
        };
        let is_placed = creation.location().is_some();
        let location = match creation.location() {
            Some(location) => absolute(location),
            None => self.new_folder(table, &namespace, creation.reuses_name).await?,
        };
        let metadata =
            self.defaults.apply(creation).with_location(&location).into_metadata(&location)?;
        if (is_placed || parent(&metadata_folder(&metadata)) != location)
            && placement::holds_table(&self.storage, &metadata)
                .await
                .map_err(in_catalog(&self.name))?
        {
            return Err(placement::occupied(metadata.location()));
        }
        Ok(TableState::new(metadata.into(), None, self.storage.clone()))
    }

    async fn commit_table(&self, table: &TableIdent, commit: Commit) -> Result<TableState> {
        if commit.creates() {
            return self.create(table, &commit).await;
        }
        for _ in 0..ATTEMPTS {
            let base = self.load_table(table).await?;
            base.check_writable(table)?;
            let next = commit.apply(base.metadata_file().map(|file| (&*base.metadata, file)))?;
            if let Some(state) = self.publish(table, base.metadata_file(), next, &commit).await? {
                return Ok(state);
            }
        }
        Err(Error::Conflict(format!("other writers keep changing {table}")))
    }

    async fn register_table(&self, table: &TableIdent, metadata_file: &str) -> Result<TableState> {
        self.check_free(table).await?;
        let pointer = Pointer::new(Kind::Table, absolute(metadata_file));
        let state = self.read_table(&pointer).await.map_err(in_catalog(&self.name))?;
        self.check_unregistered(&pointer.file, &state.metadata).await?;
        let swap = Swap { from: None, to: &pointer.file, table: Some(&state.metadata) };
        let register = async {
            if self.swap(table, &swap).await? { Ok(()) } else { Err(Kind::Table.taken(table)) }
        };
        Markers::of(&state).registering(&format!("{}.{table}", self.name), register).await?;
        self.after_naming(table, &state).await;
        Markers::of(&state).note_registered(&state).await.unwrap_or_else(warn_unless_denied);
        Ok(state)
    }

    async fn rename_table(&self, from: &TableIdent, to: &TableIdent) -> Result<()> {
        let state = self.state_to_mark(&self.pointer_of(from, Kind::Table).await?).await;
        self.check_free(to).await?;
        self.metastore.rename(from, to).await?;
        if let Some(state) = state {
            self.after_naming(to, &state).await;
        }
        Ok(())
    }

    async fn drop_table(&self, table: &TableIdent) -> Result<()> {
        let state = self.state_to_mark(&self.pointer_of(table, Kind::Table).await?).await;
        self.metastore.remove(table).await?;
        if let Some(state) = state {
            Markers::of(&state).note_drop(&state).await.unwrap_or_else(warn_unless_denied);
        }
        Ok(())
    }

    async fn list_views(&self, namespace: &Namespace) -> Result<Vec<TableIdent>> {
        self.names(namespace, Kind::View).await
    }

    async fn load_view(&self, view: &TableIdent) -> Result<View> {
        self.read_view(&self.pointer_of(view, Kind::View).await?).await?.current()
    }

    async fn create_view(
        &self,
        view: &TableIdent,
        definition: ViewDefinition,
        replace: bool,
    ) -> Result<()> {
        let mode = if replace { Put::CreateOrEdit } else { Put::Create };
        self.put_view(view, mode, &|metadata| metadata.advance(&definition).map(drop))
            .await
            .map(drop)
    }

    async fn update_view_properties(
        &self,
        view: &TableIdent,
        set: Properties,
        remove: &[String],
    ) -> Result<()> {
        self.put_view(view, Put::Edit, &|metadata| metadata.update_properties(&set, remove))
            .await
            .map(drop)
    }

    async fn rename_view(&self, from: &TableIdent, to: &TableIdent) -> Result<()> {
        self.pointer_of(from, Kind::View).await?;
        self.check_free(to).await?;
        self.metastore.rename(from, to).await
    }

    async fn drop_view(&self, view: &TableIdent) -> Result<()> {
        self.pointer_of(view, Kind::View).await?;
        self.metastore.remove(view).await
    }

    async fn load_view_state(&self, view: &TableIdent) -> Result<ViewState> {
        let pointer = self.pointer_of(view, Kind::View).await?;
        Ok(ViewState { metadata: self.read_view(&pointer).await?, metadata_location: pointer.file })
    }

    async fn commit_view(&self, view: &TableIdent, commit: ViewCommit) -> Result<ViewState> {
        let mode = if commit.creates { Put::Create } else { Put::Edit };
        self.put_view(view, mode, &|metadata| commit.apply(metadata)).await
    }

    async fn adopt_copied(&self) -> Result<Vec<Adoption>> {
        match self.metastore.capabilities().transactions {
            true => self.adopt_all().await,
            false => Err(no_adoption(&self.name)),
        }
    }

    async fn load_hive_table(&self, name: &TableIdent) -> Result<Option<HiveTable>> {
        if self.can_hold(name.namespace()) {
            self.metastore.hive_table(name).await
        } else {
            Ok(None)
        }
    }

    async fn rename_hive_table(&self, from: &TableIdent, to: Option<&TableIdent>) -> Result<()> {
        self.pointer_of(from, Kind::Foreign).await?;
        match to {
            Some(to) => {
                self.check_free(to).await?;
                self.metastore.rename_hive_table(from, to).await
            }
            None => self.metastore.remove(from).await,
        }
    }

    async fn atomicity(&self) -> Result<Atomicity> {
        let has_transactions = self.metastore.capabilities().transactions;
        Ok(if has_transactions { Atomicity::TablesAndNames } else { Atomicity::OneTable })
    }

    async fn commit_transaction(&self, changes: Vec<EntryChange>) -> Result<()> {
        self.commit_together(&changes).await
    }

    async fn load_entries(&self, names: Option<&[TableIdent]>) -> Result<Entries> {
        self.metastore.entries_of(names).await
    }

    async fn load_table_at(&self, table: &TableIdent, entry: &Entry) -> Result<TableState> {
        match self.read_table(&self.metastore.pointer_to(entry).await?).await {
            // Later commits may have cleaned the file up since the entry was read.
            Err(error)
                if error.is_missing_file()
                    && self.pointer(table).await?.is_none_or(|now| now.entry() != *entry) =>
            {
                Err(Error::Conflict(format!(
                    "{table} has changed, and its earlier version is gone"
                )))
            }
            read => read.map_err(in_catalog(&self.name)),
        }
    }

    async fn load_view_at(&self, entry: &Entry) -> Result<View> {
        self.read_view(&self.metastore.pointer_to(entry).await?).await?.current()
    }
}

impl fmt::Debug for PointerCatalog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Catalog").field("name", &self.name).finish_non_exhaustive()
    }
}
