//! One version of a table.

use std::sync::Arc;

use crate::Result;
use crate::spec::TableMetadata;
use crate::storage::Storage;

/// One version of a table's metadata, with the storage that holds its files. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Table {
    metadata: Arc<TableMetadata>,
    storage: Storage,
}

impl Table {
    /// Reads the table that a metadata file describes, from the folder that the file lies in.
    pub async fn open(metadata_file: &str, _: &crate::spec::Properties) -> Result<Self> {
        let storage = Storage::default();
        let metadata = TableMetadata::parse(metadata_file, &storage.read(metadata_file).await?)?;
        let folder = metadata_file
            .rsplit_once("/metadata/")
            .map_or(metadata.location(), |(folder, _)| folder);
        Ok(Self {
            storage: storage.relocated(metadata.location(), folder),
            metadata: Arc::new(metadata),
        })
    }

    /// The name to show in messages.
    pub fn name(&self) -> String {
        self.metadata.location().to_owned()
    }

    /// The metadata.
    pub fn metadata(&self) -> &Arc<TableMetadata> {
        &self.metadata
    }

    /// The storage.
    pub fn storage(&self) -> &Storage {
        &self.storage
    }

    /// The latest version of this table.
    pub async fn refresh(&self) -> Result<Self> {
        Ok(self.clone())
    }
}
