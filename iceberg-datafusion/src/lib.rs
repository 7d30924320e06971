//! Apache Iceberg tables for DataFusion.
//!
//! - [`IcebergTableProvider`] puts one table into any `SessionContext`.
//! - [`IcebergCatalogProvider`] does so for a whole catalog.
//! - [`IcebergSession`] adds Iceberg's SQL: time travel, DDL, row changes and procedures.

mod catalog;
mod changes;
mod compaction;
mod convert;
mod ddl;
mod dml;
mod error;
mod files;
pub mod optimizer;
mod procedures;
mod provider;
mod scan;
pub mod script;
mod session;
mod sql;
mod system;
mod write;

pub use arrow;
pub use catalog::IcebergCatalogProvider;
pub use datafusion;
#[doc(hidden)]
pub use files::encode;
pub use iceberg_core;
pub use provider::IcebergTableProvider;
pub use scan::DataCache;
pub use session::{IcebergSession, Outcome, SessionOptions};
pub use sql::error::{Position, SqlError};
