//! Files that `add_files` brings into a table, and that stay the user's.
//!
//! A table that has imported files deletes only those that an Iceberg writer named, and such files
//! cannot be imported. So no table ever deletes what another has imported.

use std::collections::{BTreeSet, HashSet};

use futures::{StreamExt, TryStreamExt, stream};

use super::reach::referenced_files;
use super::{MARKER_PREFIX, Markers, is_in_data_layout, is_written_for};
use crate::spec::{NameMapping, TableMetadata};
use crate::storage::{Storage, ancestors, canonical, file_name, is_inside, local_path, parent};
use crate::table::{MetadataCache, latest_in};
use crate::{Error, Result, Table};

/// No manifest says which files were imported, but every engine leaves a name mapping when it imports.
pub(crate) fn has_imported(table: &TableMetadata) -> bool {
    table.properties.contains_key(NameMapping::PROPERTY)
}

/// Refuses files that another table may delete. Their locations are canonical.
pub(crate) async fn check_importable(table: &Table, files: &[String]) -> Result<()> {
    let (storage, metadata) = (table.storage(), table.metadata());
    let own = canonical(&format!("{}/data", metadata.location().trim_end_matches('/')));
    let refusal = |file: &str| {
        Error::Invalid(format!(
            "cannot add {file}: it was written for another Iceberg table, whose expiry or PURGE would delete it. \
             Copy the rows with INSERT INTO ... SELECT, or add a copy of the file under another name"
        ))
    };
    let own = own.as_str();
    let checks: Vec<_> = files
        .iter()
        .map(|file| async move {
            let is_foreign = is_written_for(storage, file, None).await?
                && !(is_in_data_layout(file, own)
                    && is_written_for(storage, file, Some(metadata.uuid)).await?);
            if is_foreign { Err(refusal(file)) } else { Ok(()) }
        })
        .collect();
    stream::iter(checks).buffered(Table::MANIFEST_CONCURRENCY).try_collect::<()>().await?;

    // Some writers' names follow no pattern that is known here.
    for other in enclosing_tables(storage, files).await {
        if !other.metadata().is_version_of(metadata)
            && !has_imported(other.metadata())
            && let Some(file) = first_referenced(&other, files).await?
        {
            return Err(refusal(&file));
        }
    }
    Ok(())
}

/// The tables in whose `data` folder any of these files lies. A folder that cannot be read holds none.
pub(crate) async fn enclosing_tables(storage: &Storage, files: &[String]) -> Vec<Table> {
    let folders = files.iter().flat_map(|file| ancestors(file));
    let locations: BTreeSet<_> =
        folders.filter(|folder| file_name(folder) == "data").map(parent).collect();
    let mut tables = Vec::new();
    for location in locations {
        tables.extend(table_in(storage, &format!("{location}/metadata")).await.ok().flatten());
    }
    tables
}

async fn table_in(storage: &Storage, metadata_folder: &str) -> Result<Option<Table>> {
    let latest = latest_in(metadata_folder, storage, &MetadataCache::default()).await?;
    Ok(latest.map(Table::at_version))
}

/// One of these canonical locations that some snapshot of the table reaches.
pub(crate) async fn first_referenced(table: &Table, files: &[String]) -> Result<Option<String>> {
    let files: HashSet<_> = files.iter().collect();
    let referenced = referenced_files(table).await?.into_iter();
    let mut referenced = referenced.map(|file| canonical(&table.storage().actual_location(&file)));
    Ok(referenced.find(|file| files.contains(file)))
}

fn records_folder(source_folder: &str) -> String {
    format!("{source_folder}/{MARKER_PREFIX}imports")
}

/// Markers in the folders that a table imports from. Each has the table's UUID as its name, and holds its metadata folder.
pub(crate) struct ImportRecords {
    storage: Storage,
    files: Vec<String>,
}

impl ImportRecords {
    /// Records the import of canonical `files` from `source`. A source may well be read-only, so this cannot fail.
    pub(crate) async fn write(table: &Table, source: &str, files: &[String]) -> Self {
        let (storage, source) = (table.storage().clone(), canonical(source));
        let folders =
            files.iter().map(|file| if is_inside(file, &source) { &*source } else { parent(file) });
        let mut folders: BTreeSet<_> = folders.collect();
        if table.metadata().location().starts_with("memory:") {
            folders.clear();
        }
        let mut added = Vec::new();
        for folder in folders {
            let record = format!("{}/{}", records_folder(folder), table.metadata().uuid);
            let is_new = storage.head(&record).await.is_err_and(|error| error.is_missing_file());
            match storage.put(&record, table.metadata_folder().into()).await {
                Err(error) if error.is_denied() => {}
                Err(error) => tracing::warn!(%error, "could not mark a folder as imported"),
                Ok(()) => added.extend(is_new.then_some(record)),
            }
        }
        Self { storage, files: added }
    }

    /// The records on local disk that belong to the table's imported `files`.
    pub(crate) fn find(table: &Table, files: &[String]) -> Self {
        let local = files.iter().filter(|file| local_path(file).is_some());
        let files: Vec<_> = local.map(|file| canonical(file)).collect();
        let folders: BTreeSet<_> = files.iter().flat_map(|file| ancestors(file)).collect();
        let records = folders
            .into_iter()
            .map(|folder| format!("{}/{}", records_folder(folder), table.metadata().uuid))
            .filter(|record| local_path(record).is_some_and(|path| path.exists()));
        Self { storage: table.storage().clone(), files: records.collect() }
    }

    pub(crate) async fn discard(self) {
        for record in &self.files {
            self.storage.discard(record).await;
            drop(self.storage.remove_empty_folders(parent(record)).await);
        }
    }
}

/// The live tables that have recorded an import from a folder above the canonical `file`, but for those with `known` UUIDs.
pub(crate) async fn importers(
    storage: &Storage,
    file: &str,
    known: &[String],
) -> Result<Vec<Table>> {
    let mut tables = Vec::new();
    for source in ancestors(file) {
        // Credentials may reach no further than the file's own folder.
        let Ok(records) = storage.children(&records_folder(source)).await else { continue };
        for record in records.files {
            if known.iter().any(|uuid| uuid == file_name(&record.location)) {
                continue;
            }
            let mut folder =
                String::from_utf8_lossy(&storage.read(&record.location).await?).into_owned();
            let mut visited = HashSet::new();
            while visited.insert(folder.clone())
                && let Some(table) = table_in(storage, &folder).await?
            {
                let markers = Markers::at(storage, &folder, table.metadata());
                match markers.moved_to().await? {
                    Some(next) => folder = next,
                    None if markers.is_dropped().await? => {}
                    None => tables.push(table),
                }
            }
        }
    }
    Ok(tables)
}
