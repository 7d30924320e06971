//! What a manifest list says about one manifest.

use serde::{Deserialize, Serialize};

/// Whether a manifest lists data files or delete files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ManifestContent {
    /// Data files.
    #[default]
    Data = 0,
    /// Delete files and deletion vectors.
    Deletes = 1,
}

/// The range of one partition field over a manifest.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct FieldSummary {
    pub(crate) contains_null: bool,
    pub(crate) contains_nan: Option<bool>,
    pub(crate) lower_bound: Option<Vec<u8>>,
    pub(crate) upper_bound: Option<Vec<u8>>,
}

/// A manifest. Counts that format version 1 left out are unknown, not zero.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ManifestFile {
    pub(crate) path: String,
    pub(crate) length: u64,
    pub(crate) spec_id: i32,
    pub(crate) content: ManifestContent,
    pub(crate) sequence_number: i64,
    pub(crate) min_sequence_number: i64,
    pub(crate) added_snapshot_id: i64,
    pub(crate) added_files_count: Option<u64>,
    pub(crate) existing_files_count: Option<u64>,
    pub(crate) deleted_files_count: Option<u64>,
    pub(crate) added_rows_count: Option<u64>,
    pub(crate) existing_rows_count: Option<u64>,
    pub(crate) deleted_rows_count: Option<u64>,
    /// One for each field of the spec, or none at all.
    pub(crate) partitions: Vec<FieldSummary>,
    pub(crate) key_metadata: Option<Vec<u8>>,
    pub(crate) first_row_id: Option<i64>,
}

impl ManifestFile {
    /// The location.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// The length in bytes.
    pub fn length(&self) -> u64 {
        self.length
    }

    /// The partition spec of all its files.
    pub fn spec_id(&self) -> i32 {
        self.spec_id
    }

    /// Whether it lists data files or delete files.
    pub fn content(&self) -> ManifestContent {
        self.content
    }

    /// The snapshot that wrote it.
    pub fn added_snapshot_id(&self) -> i64 {
        self.added_snapshot_id
    }

    /// How many of its files are part of the table.
    pub fn live_files_count(&self) -> Option<u64> {
        self.added_files_count?.checked_add(self.existing_files_count?)
    }

    /// How many rows those files hold.
    pub fn live_rows_count(&self) -> Option<u64> {
        self.added_rows_count?.checked_add(self.existing_rows_count?)
    }
}
