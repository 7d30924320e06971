//! Asking a folder catalog whether one of its folders still holds the table that it is named after.
//!
//! This finds what no tombstone shows: a name that was reused by another engine, or by release 0.1.

use super::Sql;
use crate::catalog::metastore::{Metastore, Pointer};
use crate::catalog::placement;
use crate::ident::Kind;
use crate::spec::Properties;
use crate::storage::{canonical, file_name, local_path, parent};

/// For `WAREHOUSE/NAMESPACE/TABLE/metadata`, the full name and metadata folder of that table if it is elsewhere.
pub(crate) async fn successor_in_folder_catalog(metadata_folder: &str) -> Option<(String, String)> {
    let folder = canonical(metadata_folder);
    let table = folder.strip_suffix("/metadata")?;
    let (namespace_folder, warehouse) = (parent(table), parent(parent(table)));
    if !local_path(warehouse)?.join("catalog.db").is_file() {
        return None;
    }
    let catalog = Sql::in_folder("folder", warehouse, &Properties::new());
    let mut tables = Vec::new();
    for namespace in catalog.namespaces().await.ok()? {
        if placement::namespace_folder_name(&namespace) == file_name(namespace_folder) {
            for (name, pointer) in catalog.entries(&namespace).await.ok()? {
                let entry = (placement::folder_name(&name), format!("{namespace}.{name}"), pointer);
                tables.extend((entry.2.kind == Kind::Table).then_some(entry));
            }
        }
    }
    // The end of the path is enough, as the warehouse may have been moved.
    let tail = folder.strip_prefix(warehouse)?;
    let is_here = |pointer: &Pointer| parent(&pointer.file).ends_with(tail);
    let mut wanted = file_name(table);
    if !tables.iter().any(|(name, _, pointer)| name == wanted || is_here(pointer)) {
        wanted = placement::without_suffix(wanted)?;
    }
    tables.retain(|(name, ..)| name == wanted);
    if tables.iter().any(|(.., pointer)| is_here(pointer)) {
        return None;
    }
    tables.pop().map(|(_, name, pointer)| (name, parent(&pointer.file).to_owned()))
}
