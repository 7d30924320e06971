//! Dropping a table together with its files.

use std::collections::HashSet;

use super::Territory;
use super::orphans::read_version;
use super::reach::{self, IfMissing};
use super::territory::check_collectable;
use crate::storage::file_name;
use crate::table::{hint_location, metadata_files};
use crate::{Error, Result, Table};

/// Drops a table from its catalog, and deletes every file in its own folders that its metadata leads to.
///
/// Files imported from elsewhere stay, and so does whatever else lies in its folders.
pub async fn drop_and_purge(table: &Table) -> Result<()> {
    check_collectable(table, "purge")?;
    let (catalog, ident) = table
        .catalog()
        .zip(table.ident())
        .ok_or_else(|| Error::Internal("a writable table has no catalog".into()))?;
    let mut files = reach::all_files(table, IfMissing::Skip).await?;

    // Old versions have left the log, and are known only by the UUID in them.
    let folder = table.metadata_folder();
    let known: HashSet<String> = files.iter().map(|file| file_name(file).to_owned()).collect();
    let mut is_shared = false;
    for file in metadata_files(table.storage(), &folder).await? {
        if !known.contains(file_name(&file.location)) {
            match read_version(table, &file.location).await? {
                Some(version)
                    if version.uuid == table.metadata().uuid && !version.uuid.is_nil() =>
                {
                    files.push(file.location)
                }
                Some(_) => is_shared = true,
                None => {}
            }
        }
    }
    files.extend((!is_shared).then(|| hint_location(&folder)));
    let territory = Territory::of(table);
    files.retain(|file| territory.holds(file));

    catalog.drop_table(ident).await?;
    table.storage().delete_all(files).await?;
    table.storage().remove_empty_folders(table.metadata().location()).await
}
