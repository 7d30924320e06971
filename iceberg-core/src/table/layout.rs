//! The folders that a table writes to.

use crate::commit::keys;
use crate::spec::TableMetadata;
use crate::storage::{canonical, is_inside};

/// The properties that name the data folder, of which the first that is set counts.
pub(crate) const DATA_PATHS: [&str; 3] =
    [keys::DATA_PATH, "write.object-storage.path", "write.folder-storage.path"];

/// The folder for new metadata files, manifests and statistics.
pub(crate) fn metadata_folder(table: &TableMetadata) -> String {
    resolved(table, table.properties().get(keys::METADATA_PATH).map_or("metadata", String::as_str))
}

/// The folder for new data and delete files.
pub(crate) fn data_folder(table: &TableMetadata) -> String {
    let path = DATA_PATHS.iter().find_map(|key| table.properties().get(*key));
    resolved(table, path.map_or("data", String::as_str))
}

/// A relative path starts from the table's location, and never from the working directory.
pub(crate) fn resolved(table: &TableMetadata, path: &str) -> String {
    match path.trim_end_matches('/') {
        absolute if absolute.starts_with('/') || absolute.contains(":/") => absolute.to_owned(),
        relative => format!("{}/{relative}", table.location().trim_end_matches('/')),
    }
}

/// The data folders within a table's location. One elsewhere may be shared, so it is never swept for orphans.
pub(crate) fn swept_data_folders(table: &TableMetadata) -> Vec<String> {
    let (usual, chosen) = (resolved(table, "data"), data_folder(table));
    let is_within =
        is_inside(&format!("{}/file", canonical(&chosen)), &canonical(table.location()));
    let chosen = Some(chosen).filter(|chosen| is_within && *chosen != usual);
    [usual].into_iter().chain(chosen).collect()
}
