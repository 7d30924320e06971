//! Where a table's files may be deleted.

use std::collections::HashSet;

use futures::TryStreamExt;

use super::nested_tables;
use super::reach::referenced_files;
use crate::commit::keys;
use crate::ownership::{DataFileName, has_imported, is_marker, is_metadata_name, is_written_for};
use crate::storage::{canonical, file_name, is_inside, parent};
use crate::table::data_folder;
use crate::{Error, Result, Table};

/// The folders that a table writes its files to. A file elsewhere was brought in, and is somebody else's.
pub(crate) struct DeletableRoots {
    folders: Vec<String>,
    /// Folders of other tables inside those.
    enclaves: Vec<String>,
}

impl DeletableRoots {
    /// A table's location alone. Its two folders may be links to other disks.
    pub(crate) fn at(location: &str) -> Self {
        let location = location.trim_end_matches('/');
        let folders = ["", "/data", "/metadata"].map(|end| canonical(&format!("{location}{end}")));
        Self { folders: folders.into(), enclaves: Vec::new() }
    }

    /// Where a table's metadata files may be deleted.
    pub(crate) fn of_metadata(table: &Table) -> Self {
        let mut roots = Self::at(table.metadata().location());
        roots.folders.push(canonical(&table.metadata_folder()));
        roots
    }

    /// Where any file that a table refers to may be deleted.
    ///
    /// A table with imports may refer to others' files in a shared data folder, or in a table inside its own.
    pub(crate) async fn of(table: &Table) -> Result<Self> {
        let (metadata, mut roots) = (table.metadata(), Self::of_metadata(table));
        if has_imported(metadata) {
            let own = table.metadata_folder();
            let enclaves = nested_tables(table.storage(), metadata.location(), &own).await;
            roots.enclaves = table.storage().or_unlisted(enclaves)?;
        } else {
            roots.folders.push(canonical(&data_folder(metadata)));
        }
        Ok(roots)
    }

    /// Splits files that a table refers to into those that it may delete, and the rest.
    pub(crate) async fn split(
        &self,
        table: &Table,
        files: Vec<String>,
    ) -> Result<(Vec<String>, Vec<String>)> {
        let (metadata, storage) = (table.metadata(), table.storage());
        let data = canonical(&data_folder(metadata));
        let (mut own, mut others) = (Vec::new(), Vec::new());
        for file in files {
            let is_own = if !has_imported(metadata) {
                self.holds(&file)
            } else if self.holds(&file) {
                is_metadata_name(&file)
                    || is_written_for(storage, &file, Some(metadata.uuid)).await?
            } else {
                DataFileName::of(&file) == DataFileName::OfTable(metadata.uuid)
                    && is_inside(&canonical(&file), &data)
            };
            if is_own { own.push(file) } else { others.push(file) }
        }
        Ok((own, others))
    }

    pub(crate) fn holds(&self, file: &str) -> bool {
        let file = canonical(file);
        let is_in = |folders: &[String]| folders.iter().any(|folder| is_inside(&file, folder));
        is_in(&self.folders) && !is_in(&self.enclaves)
    }
}

/// Refuses a table whose files may belong to another as well.
pub(crate) fn check_collectable(table: &Table, action: &str) -> Result<()> {
    table.check_no_transaction(action)?;
    table.check_writable()?;
    if table.metadata().property(keys::GC_ENABLED)? == Some(false) {
        return Err(Error::SharedFiles(format!(
            "cannot {action}: {} has gc.enabled = false, so its files may belong to another table",
            table.name()
        )));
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
