//! Dropping a table together with its files.

use super::unlisted_metadata::UnlistedMetadata;
use crate::ownership::reach::referenced_files;
use crate::ownership::{
    DeletableRoots, ImportRecords, Markers, check_collectable, has_imported, warn_unless_denied,
};
use crate::storage::is_inside;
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
    let listed = storage.or_unlisted(metadata_files(storage, &folder).await)?;
    let UnlistedMetadata { latest, own, foreign } =
        UnlistedMetadata::read(table, &listed, "purge").await?;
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
    let (mut files, kept) = DeletableRoots::of(&latest).await?.split(&latest, files).await?;
    if foreign.is_empty() {
        files.push(hint_location(&folder));
    }

    catalog.drop_table(ident).await?;
    let tidied = async {
        storage.delete_all(files).await?;
        if foreign.is_empty() {
            // A bucket that takes only Iceberg's own files refuses the very name.
            let tombstone = Markers::at(storage, &folder, metadata).tombstone_location();
            storage.delete(&tombstone).await.unwrap_or_else(warn_unless_denied);
        }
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
