//! Dropping a table together with its files.

use std::collections::HashSet;

use futures::TryStreamExt;

use super::Territory;
use super::reach::referenced_files;
use super::survey::Survey;
use super::territory::check_collectable;
use crate::ownership::{
    ImportRecords, Markers, has_imported, is_marker, is_metadata_name, is_written_for,
};
use crate::storage::{canonical, file_name, is_inside, parent};
use crate::table::{data_folder, hint_location, metadata_files};
use crate::{Error, Result, Table};

/// Drops a table from its catalog, and deletes every file in its own folders that its metadata leads to.
///
/// Imported files stay, and so does whatever else lies in its folders. Where `s3.delete-enabled` is
/// `false`, a REST catalog is asked to purge the table instead.
pub async fn drop_and_purge(table: &Table) -> Result<()> {
    check_collectable(table, "purge")?;
    let (catalog, ident) = table
        .catalog()
        .zip(table.ident())
        .ok_or_else(|| Error::Internal("a writable table has no catalog".into()))?;
    let (storage, folder) = (table.storage(), table.metadata_folder());
    let listed = metadata_files(storage, &folder).await?;
    let Survey { latest, own, foreign } = Survey::take(table, &listed, "purge").await?;
    let metadata = latest.metadata();
    if !storage.may_delete(&folder) || !storage.may_delete(&data_folder(metadata)) {
        // A server would delete the imported files too.
        if !has_imported(metadata) && catalog.purge_table(ident).await? {
            return Ok(());
        }
        return Err(Error::Invalid(format!(
            "cannot purge {}: s3.delete-enabled is false. Drop it without PURGE",
            table.name()
        )));
    }

    let mut files = referenced_files(&latest).await?;
    files.extend(own);
    let (mut files, kept) = Territory::of(&latest).await?.split(&latest, files).await?;
    if foreign.is_empty() {
        files.push(hint_location(&folder));
        files.push(Markers::at(storage, &folder, metadata).tombstone_location());
    }

    catalog.drop_table(ident).await?;
    let tidied = async {
        storage.delete_all(files).await?;
        ImportRecords::find(&latest, &kept).discard().await;
        remove_empty_folders(&latest).await
    };
    tidied.await.map_err(Error::after(format!("table {ident} is dropped")))
}

/// Other folders in the table's location are the user's, even if they are empty.
async fn remove_empty_folders(table: &Table) -> Result<()> {
    let (storage, location) = (table.storage(), table.metadata().location());
    let usual = ["data", "metadata"].map(|name| format!("{location}/{name}"));
    for folder in usual.into_iter().chain([data_folder(table.metadata()), table.metadata_folder()])
    {
        if is_inside(&folder, location) {
            storage.remove_empty_folders(&folder).await?;
        }
    }
    if let Some(path) = crate::storage::local_path(location) {
        // This fails unless the folder is empty.
        drop(tokio::fs::remove_dir(path).await);
    }
    Ok(())
}

/// A file in the table's location that none of its writers put there. Links to elsewhere do not count.
pub(crate) async fn foreign_file(table: &Table) -> Result<Option<String>> {
    let (storage, metadata) = (table.storage(), table.metadata());
    let (location, metadata_folder) =
        (canonical(metadata.location()), canonical(&table.metadata_folder()));
    let (mut listed, mut unknown) = (storage.list(&location), Vec::new());
    while let Some(file) = listed.try_next().await? {
        let (name, file) = (file_name(&file.location), canonical(&file.location));
        let is_by_product = (name.starts_with('.') && name.ends_with(".crc"))
            || matches!(name, "_SUCCESS" | ".DS_Store")
            || is_marker(&file);
        let is_own = is_by_product
            || (parent(&file) == metadata_folder && is_metadata_name(&file))
            || is_written_for(storage, &file, Some(metadata.uuid)).await?;
        if !is_own && is_inside(&file, &location) {
            unknown.push(file);
        }
    }
    if !unknown.is_empty() && !has_imported(metadata) {
        let referenced = referenced_files(table).await?;
        let referenced: HashSet<_> = referenced.iter().map(|file| canonical(file)).collect();
        unknown.retain(|file| !referenced.contains(file));
    }
    Ok(unknown.into_iter().min())
}
