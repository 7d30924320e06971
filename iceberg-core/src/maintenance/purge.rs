//! Dropping a table together with its files.

use super::Territory;
use super::reach::{self, IfMissing};
use super::survey::Survey;
use super::territory::check_collectable;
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
    let (storage, folder) = (table.storage(), table.metadata_folder());
    let listed = metadata_files(storage, &folder).await?;
    let Survey { latest, own, foreign } = Survey::take(table, &listed, "purge").await?;

    let mut files = reach::all_files(&latest, IfMissing::Skip).await?;
    files.extend(own);
    files.extend(foreign.is_empty().then(|| hint_location(&folder)));
    let territory = Territory::of(&latest).await?;
    files.retain(|file| territory.holds(file));

    catalog.drop_table(ident).await?;
    let deleted = storage.delete_all(files).await;
    deleted.map_err(Error::after(format!("table {ident} is dropped")))?;
    storage.remove_empty_folders(latest.metadata().location()).await
}
