//! Scan planning: from a version and a filter to the files that must be read.

mod delete_index;
mod part;
mod plan;
mod portable;
mod remote;
mod task;
mod version;

pub(crate) use delete_index::DeleteIndex;
#[cfg(feature = "internal")]
#[doc(hidden)]
pub use part::ScanPart;
pub use plan::Scan;
#[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
pub(crate) use portable::{pack_tasks, unpack_tasks};
pub(crate) use remote::RemotePlanner;
pub use task::{FileScanTask, ScanPlan, ScanReport};
pub use version::Version;
