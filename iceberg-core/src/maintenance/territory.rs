//! Where a table's files may be deleted.

use crate::commit::keys;
use crate::storage::canonical;
use crate::{Error, Result, Table};

/// The folders that a table writes its files to. A file elsewhere was brought in, and is somebody else's.
pub(crate) struct Territory(Vec<String>);

impl Territory {
    /// The table's location, and the folders that its properties send files to.
    pub(crate) fn of(table: &Table) -> Self {
        let mut territory = Self::at(table.metadata().location());
        let paths = [
            keys::DATA_PATH,
            keys::METADATA_PATH,
            "write.object-storage.path",
            "write.folder-storage.path",
        ];
        territory.0.extend(
            paths
                .iter()
                .filter_map(|key| table.metadata().properties.get(*key))
                .map(|path| canonical(path)),
        );
        territory
    }

    /// A table's location alone. Its two folders may be links to other disks.
    pub(super) fn at(location: &str) -> Self {
        let location = location.trim_end_matches('/');
        Self(
            ["", "/data", "/metadata"]
                .iter()
                .map(|folder| canonical(&format!("{location}{folder}")))
                .collect(),
        )
    }

    pub(crate) fn holds(&self, file: &str) -> bool {
        let file = canonical(file);
        self.0.iter().any(|folder| is_inside(&file, folder))
    }
}

/// Compares canonical locations by whole names, so that `t` does not hold `t2`.
pub(super) fn is_inside(file: &str, folder: &str) -> bool {
    file.strip_prefix(folder)
        .is_some_and(|rest| rest.starts_with('/') && !rest.split('/').any(|name| name == ".."))
}

/// Refuses a table whose files may belong to another as well.
pub(super) fn check_collectable(table: &Table, action: &str) -> Result<()> {
    table.check_writable()?;
    if table.metadata().property(keys::GC_ENABLED)? == Some(false) {
        return Err(Error::Invalid(format!(
            "cannot {action}: {} has gc.enabled = false, so its files may belong to another table",
            table.name()
        )));
    }
    Ok(())
}
