//! The table format's model: types, schemas, partitioning, snapshots and table metadata.

mod datum;
mod datum_text;
mod geospatial;
pub(crate) mod json_file;
mod metadata;
mod metadata_json;
mod name_mapping;
mod partition;
mod reserved;
mod schema;
mod snapshot;
mod sort;
mod statistics;
#[cfg(test)]
mod tests;
mod transform;
mod types;
mod types_json;

pub use datum::Datum;
pub(crate) use datum::{Scalar, decimal_from_bytes};
#[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
pub(crate) use geospatial::Geospatial;
pub use metadata::{FormatVersion, MetadataLogEntry, SnapshotLogEntry, TableMetadata};
pub use name_mapping::{MappedField, NameMapping};
pub use partition::{Partition, PartitionField, PartitionSpec};
pub use reserved::MetadataColumn;
#[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
pub(crate) use reserved::{DELETE_FILE_PATH_ID, DELETE_POS_ID};
pub use schema::Schema;
pub(crate) use snapshot::Snapshots;
pub use snapshot::{MAIN_BRANCH, Operation, RefKind, Snapshot, SnapshotRef};
pub use sort::{NullOrder, SortDirection, SortField, SortOrder};
pub use statistics::{BlobMetadata, PartitionStatisticsFile, StatisticsFile};
pub use transform::Transform;
pub use types::{Field, Type};

/// Identifies a column or a partition field for the life of a table, whatever it is renamed to.
pub type FieldId = i32;

/// String settings of a table, a namespace or a catalog.
pub type Properties = std::collections::BTreeMap<String, String>;
