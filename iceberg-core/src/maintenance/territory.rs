//! Where a table's files may be deleted.

use crate::commit::keys;
use crate::spec::NameMapping;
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
    /// No manifest says which files were imported, but every engine leaves a name mapping when it imports.
    /// Such a table may refer to others' files in a shared data folder, or in a table inside its own.
    pub(super) async fn of(table: &Table) -> Result<Self> {
        let (metadata, mut territory) = (table.metadata(), Self::of_metadata(table));
        if metadata.properties.contains_key(NameMapping::PROPERTY) {
            let own = table.metadata_folder();
            territory.enclaves = nested_tables(table.storage(), metadata.location(), &own).await?;
        } else {
            territory.folders.push(canonical(&data_folder(metadata)));
        }
        Ok(territory)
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
