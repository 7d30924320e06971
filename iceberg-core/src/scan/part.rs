//! The files of one manifest, for a scan that has too many to list at once.

use std::fmt;
use std::sync::Arc;

use super::{DeleteIndex, FileScanTask};
use crate::expr::Rows;
use crate::manifest::{FileContent, ManifestEntry, ManifestFile, Selection};
use crate::table::Table;
use crate::{Error, Result};

/// What the manifests of one scan are planned with.
pub(super) struct Planner {
    pub(super) table: Table,
    pub(super) selection: Arc<Selection>,
    pub(super) index: DeleteIndex,
}

impl Planner {
    pub(super) fn task(&self, entry: ManifestEntry, rows: Rows) -> Result<FileScanTask> {
        if entry.file.content != FileContent::Data {
            return Err(Error::corrupt(
                &entry.file.path,
                "a data manifest lists it as a delete file",
            ));
        }
        Ok(FileScanTask { deletes: self.index.deletes_for(&entry)?, entry, rows })
    }
}

/// One manifest of a scan.
#[derive(Clone)]
#[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
pub(crate) struct ScanPart {
    pub(super) planner: Arc<Planner>,
    pub(super) manifest: ManifestFile,
}

impl ScanPart {
    /// The manifest's location.
    #[cfg_attr(feature = "internal", visibility::make(pub))]
    pub(crate) fn manifest(&self) -> &str {
        &self.manifest.path
    }

    /// The files that the scan reads of it.
    #[cfg_attr(feature = "internal", visibility::make(pub))]
    #[cfg_attr(not(feature = "internal"), expect(dead_code))]
    pub(crate) async fn tasks(&self) -> Result<Vec<FileScanTask>> {
        let selected =
            self.planner.table.select_entries(&self.manifest, &self.planner.selection).await?;
        selected.entries.into_iter().map(|(entry, rows)| self.planner.task(entry, rows)).collect()
    }
}

impl fmt::Debug for ScanPart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ScanPart").field(&self.manifest()).finish()
    }
}
