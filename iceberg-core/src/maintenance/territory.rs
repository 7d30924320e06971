//! Where a table's files may be deleted.

use crate::commit::keys;
use crate::ownership::{DataFileName, has_imported, is_metadata_name, is_written_for};
use crate::storage::{canonical, is_inside};
use crate::table::{data_folder, nested_tables};
use crate::{Error, Result, Table};

/// The folders that a table writes its files to. A file elsewhere was brought in, and is somebody else's.
pub(crate) struct Territory {
    folders: Vec<String>,
    /// Folders of other tables inside those.
    enclaves: Vec<String>,
}

impl Territory {
    /// A table's location alone. Its two folders may be links to other disks.
    pub(super) fn at(location: &str) -> Self {
        let location = location.trim_end_matches('/');
        let folders = ["", "/data", "/metadata"].map(|end| canonical(&format!("{location}{end}")));
        Self { folders: folders.into(), enclaves: Vec::new() }
    }

    /// Where a table's metadata files may be deleted.
    pub(crate) fn of_metadata(table: &Table) -> Self {
        let mut territory = Self::at(table.metadata().location());
        territory.folders.push(canonical(&table.metadata_folder()));
        territory
    }

    /// Where any file that a table refers to may be deleted.
    ///
    /// A table with imports may refer to others' files in a shared data folder, or in a table inside its own.
    pub(super) async fn of(table: &Table) -> Result<Self> {
        let (metadata, mut territory) = (table.metadata(), Self::of_metadata(table));
        if has_imported(metadata) {
            let own = table.metadata_folder();
            territory.enclaves = nested_tables(table.storage(), metadata.location(), &own).await?;
        } else {
            territory.folders.push(canonical(&data_folder(metadata)));
        }
        Ok(territory)
    }

    /// Splits files that a table refers to into those that it may delete, and the rest.
    pub(super) async fn split(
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
    table.check_writable()?;
    if table.metadata().property(keys::GC_ENABLED)? == Some(false) {
        return Err(Error::Invalid(format!(
            "cannot {action}: {} has gc.enabled = false, so its files may belong to another table",
            table.name()
        )));
    }
    Ok(())
}
