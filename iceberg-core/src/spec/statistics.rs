//! What table metadata records of statistics files.

use serde::{Deserialize, Serialize};

use super::{FieldId, Properties};

/// A Puffin file of statistics about one snapshot.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct StatisticsFile {
    pub(crate) snapshot_id: i64,
    pub(crate) statistics_path: String,
    pub(crate) file_size_in_bytes: u64,
    pub(crate) file_footer_size_in_bytes: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) key_metadata: Option<String>,
    pub(crate) blob_metadata: Vec<BlobMetadata>,
}

impl StatisticsFile {
    /// The file's location.
    pub fn path(&self) -> &str {
        &self.statistics_path
    }

    /// The estimated number of distinct values in a column.
    pub fn distinct_count(&self, column: FieldId) -> Option<u64> {
        let mut blobs = self.blob_metadata.iter().filter(|blob| blob.fields == [column]);
        blobs.find_map(|blob| blob.properties.get("ndv")?.parse().ok())
    }
}

/// One statistic in a [`StatisticsFile`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct BlobMetadata {
    #[serde(rename = "type")]
    pub(crate) kind: String,
    pub(crate) snapshot_id: i64,
    pub(crate) sequence_number: i64,
    pub(crate) fields: Vec<FieldId>,
    #[serde(default, skip_serializing_if = "Properties::is_empty")]
    pub(crate) properties: Properties,
}

/// A file of per-partition statistics about one snapshot.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct PartitionStatisticsFile {
    pub(crate) snapshot_id: i64,
    pub(crate) statistics_path: String,
    pub(crate) file_size_in_bytes: u64,
}

impl PartitionStatisticsFile {
    /// The file's location.
    pub fn path(&self) -> &str {
        &self.statistics_path
    }
}
