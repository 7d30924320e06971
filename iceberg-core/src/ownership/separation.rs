//! Keeping a table's folders apart from other tables'.

use std::collections::HashSet;

use futures::TryStreamExt;

use super::{DataFileName, is_in_data_layout, is_written_for};
use crate::spec::TableMetadata;
use crate::storage::{FileInfo, Storage, canonical, is_inside, parent};
use crate::table::{
    FileName, data_folder, metadata_folder, newest_version, resolved, swept_data_folders,
};
use crate::{Error, Result};

/// The canonical folder of each table or view that lies inside `location`, at any depth.
pub(crate) async fn nested_tables(
    storage: &Storage,
    location: &str,
    own_metadata_folder: &str,
) -> Result<Vec<String>> {
    let own = [canonical(own_metadata_folder), canonical(&format!("{location}/metadata"))];
    let (mut files, mut tables) = (storage.list(location), Vec::new());
    while let Some(file) = files.try_next().await? {
        if FileName::of(&file.location).is_some() {
            let folder = canonical(parent(&file.location));
            let table = folder.strip_suffix("/metadata").unwrap_or(&folder).to_owned();
            if !own.contains(&folder) && !tables.contains(&table) {
                tables.push(table);
            }
        }
    }
    Ok(tables)
}

/// Refuses to send a table's files where another table would take them for its own, or for orphans.
///
/// `before` is the table as it is now, or `None` if it is new.
pub(crate) async fn check_apart(
    storage: &Storage,
    before: Option<&TableMetadata>,
    after: &TableMetadata,
) -> Result<()> {
    let folders = |table: &TableMetadata| {
        [resolved(table, "metadata"), metadata_folder(table), data_folder(table)]
    };
    let (old, new) = (before.map(folders), folders(after));
    if old.as_ref() == Some(&new) {
        return Ok(());
    }
    let [usual, chosen, data] = &new;
    // The metadata folders of a new table are for its catalog to choose and check.
    let is_new = |folder: &&String| old.as_ref().is_some_and(|old| !old.contains(*folder));
    let mut suspects: Vec<String> = [usual, chosen].into_iter().filter(is_new).cloned().collect();
    if chosen != usual || *data != resolved(after, "data") {
        // A table around both the data and the metadata sees the metadata, and keeps away.
        let (data, metadata) = (canonical(data), canonical(chosen));
        let around = std::iter::successors(Some(data.as_str()), |folder| Some(parent(folder)));
        suspects.extend(
            around
                .take_while(|folder| folder.contains("://") && !is_inside(&metadata, folder))
                .map(|folder| format!("{folder}/metadata")),
        );
    }
    for folder in suspects {
        if holds_another(storage, &folder, after).await {
            return Err(Error::Invalid(format!(
                "{} belongs to another table, whose maintenance would delete this one's files: \
                 choose a folder outside it",
                folder.strip_suffix("/metadata").unwrap_or(&folder)
            )));
        }
    }
    Ok(())
}

/// Credentials often reach no further than the table, so a folder that cannot be read counts as free.
async fn holds_another(storage: &Storage, metadata_folder: &str, table: &TableMetadata) -> bool {
    let newest = newest_version(storage, metadata_folder).await;
    newest.is_ok_and(|newest| newest.is_some_and(|(_, other)| !other.is_version_of(table)))
}

/// Refuses a location that is new to a table if its orphan removal would take data files that are there already.
///
/// `written` are the table's own new files.
pub(crate) async fn check_vacant(
    storage: &Storage,
    table: &TableMetadata,
    written: &HashSet<&str>,
) -> Result<()> {
    // A table may return to a location of its own.
    let newest = newest_version(storage, &resolved(table, "metadata")).await;
    if newest.is_ok_and(|newest| newest.is_some_and(|(_, old)| old.is_version_of(table))) {
        return Ok(());
    }
    for folder in swept_data_folders(table) {
        let (mut files, real) = (storage.list(&folder), canonical(&folder));
        // As elsewhere, a folder that cannot be listed counts as free.
        while let Ok(Some(FileInfo { location: file, .. })) = files.try_next().await {
            if !matches!(DataFileName::of(&file), DataFileName::OfTable(_) | DataFileName::Other)
                && !written.contains(file.as_str())
                && is_in_data_layout(&canonical(&file), &real)
                && is_written_for(storage, &file, None).await?
            {
                return Err(Error::Invalid(format!(
                    "{} holds data files of another table, such as {file}, which this one would take for \
                     its orphans: choose another LOCATION, or move them away",
                    table.location()
                )));
            }
        }
    }
    Ok(())
}
