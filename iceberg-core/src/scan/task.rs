//! The result of planning, as plain data.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::expr::Rows;
use crate::manifest::{DataFile, FileContent, ManifestEntry};

/// One data file to read, with every delete that applies to it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileScanTask {
    pub(crate) entry: ManifestEntry,
    pub(crate) deletes: Vec<Arc<ManifestEntry>>,
    pub(crate) rows: Rows,
}

impl FileScanTask {
    /// For reading back a file that is not committed yet.
    #[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
    pub(crate) fn of_new_file(file: DataFile) -> Self {
        let status = crate::manifest::EntryStatus::Added;
        let entry = ManifestEntry {
            status,
            snapshot_id: 0,
            sequence_number: 0,
            file_sequence_number: None,
            file,
        };
        Self { entry, deletes: Vec::new(), rows: Rows::All }
    }

    /// The data file.
    pub fn file(&self) -> &DataFile {
        &self.entry.file
    }

    /// The data file with its sequence number and snapshot.
    pub fn entry(&self) -> &ManifestEntry {
        &self.entry
    }

    /// The position deletes, or the deletion vector, and the equality deletes. They do not depend on the filter.
    pub fn deletes(&self) -> &[Arc<ManifestEntry>] {
        &self.deletes
    }

    /// Whether all of the file's rows match the filter, or they must be tested.
    pub fn rows(&self) -> Rows {
        self.rows
    }

    /// Whether any equality deletes apply.
    pub fn has_equality_deletes(&self) -> bool {
        self.deletes.iter().any(|delete| delete.file.content == FileContent::EqualityDeletes)
    }

    /// About how many bytes it takes.
    pub(super) fn memory_size(&self) -> usize {
        let file = self.file();
        let metrics = file.metrics.len() * (size_of::<crate::manifest::ColumnMetrics>() + 32);
        size_of::<Self>()
            + file.path.len()
            + size_of_val(&file.partition[..])
            + metrics
            + 8 * self.deletes.len()
    }

    /// How many rows survive the deletes, where metadata alone says so.
    pub fn live_rows(&self) -> Option<u64> {
        match self.deletes.as_slice() {
            [] => Some(self.file().record_count),
            // A position delete file may name a row twice; a vector cannot.
            [only] if only.file.is_deletion_vector() => {
                self.file().record_count.checked_sub(only.file.record_count)
            }
            _ => None,
        }
    }
}

/// The files that a scan must read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ScanPlan {
    /// One for each data file.
    pub tasks: Vec<FileScanTask>,
    /// How they were chosen.
    pub report: ScanReport,
}

/// What each stage of planning kept.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ScanReport {
    /// The snapshot read, unless the table has none.
    pub snapshot_id: Option<i64>,
    /// Data manifests in the snapshot.
    pub manifests: u64,
    /// Those that had to be decoded.
    pub manifests_read: u64,
    /// Data files in the snapshot, where its manifest list counts them.
    pub files: Option<u64>,
    /// Files of the decoded manifests whose partition may hold a match.
    pub files_in_partitions: u64,
    /// Whether a limit was met before every manifest had been considered.
    pub stopped_at_limit: bool,
}
