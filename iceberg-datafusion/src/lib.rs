//! Apache Iceberg tables for DataFusion.
//!
//! [`IcebergTableProvider`] puts one table into any `SessionContext`.

mod changes;
mod convert;
mod error;
mod files;
pub mod optimizer;
mod provider;
mod scan;
mod system;

pub use arrow;
pub use datafusion;
#[doc(hidden)]
pub use files::encode;
pub use iceberg_core;
pub use provider::IcebergTableProvider;
pub use scan::DataCache;
