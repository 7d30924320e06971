//! Manifest lists and manifests: the index of a snapshot's files.
//!
//! Planning spends its time here, so entries are decoded by a reader compiled from each file's own
//! Avro schema. It borrows from the block, and builds a [`DataFile`] only for entries that are kept.

mod avro;
mod cache;
mod decode;
mod entry;
mod file;
mod layout;
mod list;
mod pruning;
#[cfg(test)]
mod pruning_tests;
mod read;
#[cfg(test)]
mod tests;
pub(crate) mod write;

pub use entry::{ColumnMetrics, DataFile, EntryStatus, FileContent, FileFormat, ManifestEntry};
pub(crate) use file::FieldSummary;
pub use file::{ManifestContent, ManifestFile};
#[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
pub(crate) use list::decode as decode_manifest_list;
pub use read::Metrics;
#[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
pub(crate) use read::decode_manifest;
pub(crate) use read::{Selected, Selection, live_entries};
#[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
pub(crate) use write::{encode_manifest_list, encode_manifests};
