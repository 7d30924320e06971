//! Scan planning: from a version and a filter to the files that must be read.

mod delete_index;
mod incremental;
mod plan;
mod portable;
mod task;
mod version;

pub(crate) use delete_index::DeleteIndex;
#[doc(hidden)]
pub use incremental::SnapshotChanges;
pub use plan::Scan;
#[doc(hidden)]
pub use portable::{pack_tasks, unpack_tasks};
pub use task::{FileScanTask, ScanPlan, ScanReport};
pub use version::Version;
