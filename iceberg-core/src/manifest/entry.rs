//! What a manifest says about one data or delete file.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::spec::{DELETE_FILE_PATH_ID, FieldId, Partition};

/// What a file holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum FileContent {
    /// Rows.
    #[default]
    Data = 0,
    /// Positions of deleted rows, as a file of them or as a deletion vector.
    PositionDeletes = 1,
    /// Keys of deleted rows.
    EqualityDeletes = 2,
}

/// How a file is encoded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum FileFormat {
    /// Apache Parquet.
    #[default]
    Parquet,
    /// Apache ORC.
    Orc,
    /// Apache Avro.
    Avro,
    /// Puffin, for deletion vectors.
    Puffin,
}

impl FileFormat {
    /// The name in manifests.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Parquet => "PARQUET",
            Self::Orc => "ORC",
            Self::Avro => "AVRO",
            Self::Puffin => "PUFFIN",
        }
    }

    pub(crate) fn named(name: &[u8]) -> Option<Self> {
        [Self::Parquet, Self::Orc, Self::Avro, Self::Puffin]
            .into_iter()
            .find(|format| format.as_str().as_bytes().eq_ignore_ascii_case(name))
    }
}

impl fmt::Display for FileFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// What a writer recorded about one column of a file. An absent value is unknown, not zero.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ColumnMetrics {
    /// The column.
    pub field_id: FieldId,
    /// Bytes on disk.
    pub column_size: Option<u64>,
    /// Values, nulls and NaNs included.
    pub value_count: Option<u64>,
    /// Nulls.
    pub null_count: Option<u64>,
    /// NaNs.
    pub nan_count: Option<u64>,
    /// At most the lowest value that is neither null nor NaN; see [`Datum::from_bytes`](crate::spec::Datum::from_bytes).
    pub lower_bound: Option<Vec<u8>>,
    /// At least the highest such value.
    pub upper_bound: Option<Vec<u8>>,
}

/// A data file, a delete file or a deletion vector.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DataFile {
    pub(crate) content: FileContent,
    pub(crate) path: String,
    pub(crate) format: FileFormat,
    pub(crate) spec_id: i32,
    pub(crate) partition: Partition,
    pub(crate) record_count: u64,
    pub(crate) file_size_in_bytes: u64,
    /// Sorted by field id.
    pub(crate) metrics: Vec<ColumnMetrics>,
    pub(crate) key_metadata: Option<Vec<u8>>,
    pub(crate) split_offsets: Vec<i64>,
    pub(crate) equality_ids: Vec<FieldId>,
    pub(crate) sort_order_id: Option<i32>,
    pub(crate) first_row_id: Option<i64>,
    pub(crate) referenced_data_file: Option<String>,
    pub(crate) content_offset: Option<u64>,
    pub(crate) content_size_in_bytes: Option<u64>,
}

impl DataFile {
    /// Whether it holds rows or deletes.
    pub fn content(&self) -> FileContent {
        self.content
    }

    /// The location, exactly as recorded.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// How it is encoded.
    pub fn format(&self) -> FileFormat {
        self.format
    }

    /// The partition spec it was written under.
    pub fn spec_id(&self) -> i32 {
        self.spec_id
    }

    /// Its partition under that spec.
    pub fn partition(&self) -> &Partition {
        &self.partition
    }

    /// Its rows, deleted ones included.
    pub fn record_count(&self) -> u64 {
        self.record_count
    }

    /// Its length.
    pub fn file_size_in_bytes(&self) -> u64 {
        self.file_size_in_bytes
    }

    /// The metrics of each column that has any and was asked for, by field id.
    pub fn metrics(&self) -> &[ColumnMetrics] {
        &self.metrics
    }

    /// The metrics of one column.
    pub fn column_metrics(&self, id: FieldId) -> Option<&ColumnMetrics> {
        self.metrics.get(self.metrics.binary_search_by_key(&id, |column| column.field_id).ok()?)
    }

    /// Where its row groups or stripes start.
    pub fn split_offsets(&self) -> &[i64] {
        &self.split_offsets
    }

    /// The key columns of an equality delete file.
    pub fn equality_ids(&self) -> &[FieldId] {
        &self.equality_ids
    }

    /// The sort order that its rows are in.
    pub fn sort_order_id(&self) -> Option<i32> {
        self.sort_order_id
    }

    /// The `_row_id` that its first row inherits.
    pub fn first_row_id(&self) -> Option<i64> {
        self.first_row_id
    }

    /// The length of a deletion vector within its file.
    pub fn content_size_in_bytes(&self) -> Option<u64> {
        self.content_size_in_bytes
    }

    /// Whether this is a deletion vector.
    pub fn is_deletion_vector(&self) -> bool {
        self.format == FileFormat::Puffin
    }

    /// The one data file that all of these position deletes fall in, where the entry or its bounds say so.
    pub fn referenced_data_file(&self) -> Option<&str> {
        self.referenced_data_file.as_deref().or_else(|| {
            let paths = self.path_metrics()?;
            let only = paths
                .lower_bound
                .as_ref()
                .filter(|lower| Some(*lower) == paths.upper_bound.as_ref())?;
            std::str::from_utf8(only).ok()
        })
    }

    /// A position delete file's bounds on `file_path`, unless they have another scheme than its own location.
    /// Tools that relocate tables rewrite the one and forget the other, and to ignore bounds is always safe.
    pub(crate) fn path_metrics(&self) -> Option<&ColumnMetrics> {
        let scheme = self.path.split_inclusive([':', '/']).next().unwrap_or_default();
        let is_spelled_alike = |lower: &Vec<u8>| lower.starts_with(scheme.as_bytes());
        self.column_metrics(DELETE_FILE_PATH_ID)
            .filter(|paths| paths.lower_bound.as_ref().is_some_and(is_spelled_alike))
    }

    /// Identifies a file within a snapshot: deletion vectors share a path, and differ in offset.
    pub fn identity(&self) -> (&str, Option<u64>) {
        (&self.path, self.content_offset)
    }
}

/// What a snapshot did with a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum EntryStatus {
    /// Carried it over.
    Existing = 0,
    /// Added it.
    Added = 1,
    /// Removed it.
    Deleted = 2,
}

/// A file and its place in the table's history, with inherited values filled in.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ManifestEntry {
    pub(crate) status: EntryStatus,
    pub(crate) snapshot_id: i64,
    pub(crate) sequence_number: i64,
    /// Early version 2 writers left it out of existing entries.
    pub(crate) file_sequence_number: Option<i64>,
    pub(crate) file: DataFile,
}

impl ManifestEntry {
    /// The sequence number of a delete file that a server planned. It applies to just the tasks that list it.
    pub(crate) const APPLIES_AS_LISTED: i64 = i64::MAX;

    /// What the manifest's snapshot did with the file.
    pub fn status(&self) -> EntryStatus {
        self.status
    }

    /// Whether the file is part of the table.
    pub fn is_live(&self) -> bool {
        self.status != EntryStatus::Deleted
    }

    /// The snapshot that added the file, or that removed it.
    pub fn snapshot_id(&self) -> i64 {
        self.snapshot_id
    }

    /// The data sequence number, which decides what deletes apply.
    pub fn sequence_number(&self) -> i64 {
        self.sequence_number
    }

    /// The file.
    pub fn file(&self) -> &DataFile {
        &self.file
    }
}
