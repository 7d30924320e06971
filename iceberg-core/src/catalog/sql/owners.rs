//! Noticing that a warehouse has been copied or moved.
//!
//! Iceberg records absolute locations, so a copy's catalog still points at the original's files. A
//! folder catalog therefore notes its own folder beside each table's, in a table that others ignore.

use std::path::{Path, PathBuf};

use super::database::Statement;
use crate::catalog::metastore::Original;
use crate::storage::{canonical, local_path, parent, relative_to};
use crate::table::FileName;

/// `TABLE/metadata/FILE`: anything shorter could match by chance.
const MIN_SHARED_PARTS: usize = 3;

pub(super) fn claim(file: &str, warehouse: &str) -> [Statement; 2] {
    let create = "CREATE TABLE IF NOT EXISTS icesql_owners (metadata_folder TEXT PRIMARY KEY, warehouse TEXT NOT NULL)";
    let insert = "INSERT OR REPLACE INTO icesql_owners VALUES (?, ?)";
    [Statement::new(create, &[]), Statement::new(insert, &[parent(file), warehouse])]
}

pub(super) fn lookup(file: &str) -> Statement {
    Statement::new("SELECT warehouse FROM icesql_owners WHERE metadata_folder = ?", &[parent(file)])
}

/// Where the entry with this metadata file came from, unless it belongs to `warehouse`.
pub(super) fn original(file: &str, owner: Option<&str>, warehouse: &str) -> Option<Original> {
    let Some(owner) = owner else { return guess_original(file, warehouse) };
    if owner == warehouse || canonical(owner) == warehouse {
        return None;
    }
    let came_along = relative_to(file, owner).is_some();
    Some(Original { folder: owner.to_owned(), copied_to: came_along.then(|| warehouse.to_owned()) })
}

/// For another engine's entry: the warehouse is a copy if it has its own file under the end of the same path.
fn guess_original(file: &str, warehouse: &str) -> Option<Original> {
    // Unrelated tables can both have a `v3.metadata.json`.
    if !matches!(FileName::of(file), Some(FileName::Unique(_))) {
        return None;
    }
    let (file, root) = (local_path(file)?, local_path(warehouse)?);
    let is_copy = |folder: &&Path| {
        let copy: PathBuf = root.join(file.strip_prefix(folder).unwrap_or(&file));
        copy.canonicalize().is_ok_and(|copy| file.canonicalize().ok() != Some(copy))
    };
    let folder = file.ancestors().skip(MIN_SHARED_PARTS).find(is_copy)?;
    Some(Original {
        folder: format!("file://{}", folder.display()),
        copied_to: Some(warehouse.to_owned()),
    })
}
