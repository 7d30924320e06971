//! Telling a table's own files from the user's and from other tables'.
//!
//! Iceberg records which files a table reads, but not which it owns, nor which catalogs hold it.
//! File names answer the first question. Small marker files, which other engines ignore, answer the rest.

mod confinement;
mod deletable;
pub(crate) mod imports;
mod naming;
pub(crate) mod reach;
mod registrations;
mod separation;
mod tombstone;

use uuid::Uuid;

pub use self::confinement::Confinement;
pub(crate) use self::deletable::{DeletableRoots, check_collectable, foreign_file};
pub(crate) use self::imports::{ImportRecords, check_importable, has_imported};
pub(crate) use self::naming::{
    DataFileName, data_file_prefix, is_in_data_layout, is_metadata_name, is_written_for,
};
pub(crate) use self::registrations::check_unshared;
pub use self::registrations::claim_files;
pub(crate) use self::separation::{check_apart, check_vacant, nested_tables};
use crate::Error;
use crate::spec::TableMetadata;
use crate::storage::Storage;
use crate::table::{TableState, metadata_folder};

/// Every marker file has a name, or lies in a folder, that starts with this.
const MARKER_PREFIX: &str = ".icesql-";

/// The marker files of one table in one metadata folder.
pub(crate) struct Markers {
    storage: Storage,
    folder: String,
    table: Uuid,
}

impl Markers {
    pub(crate) fn of(state: &TableState) -> Self {
        Self::at(&state.storage, &metadata_folder(&state.metadata), &state.metadata)
    }

    pub(crate) fn at(storage: &Storage, metadata_folder: &str, table: &TableMetadata) -> Self {
        Self { storage: storage.clone(), folder: metadata_folder.to_owned(), table: table.uuid }
    }
}

pub(crate) fn is_marker(location: &str) -> bool {
    location.rsplit('/').take(2).any(|name| name.starts_with(MARKER_PREFIX))
}

/// For markers that follow a change which has happened. Credentials often end with the table, or at its folder.
pub(crate) fn warn_unless_denied(error: Error) {
    if !error.is_denied() {
        tracing::warn!(%error, "could not update a table's folder, so reading it by path may give old rows");
    }
}
