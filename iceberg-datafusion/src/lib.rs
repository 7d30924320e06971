//! Apache Iceberg tables for DataFusion.
//!
//! - [`IcebergTableProvider`] puts one table into any `SessionContext`.
//! - [`IcebergCatalogProvider`] does so for a whole catalog.
//! - [`IcebergSession`] adds Iceberg's SQL: time travel, DDL, row changes and procedures.
//!
//! Everything needs a Tokio runtime. Use the re-exported [`datafusion`], [`arrow`] and
//! [`iceberg_core`], so that your versions match.
//!
//! # Compatibility
//!
//! What this documentation shows keeps working in later releases. Items marked `#[doc(hidden)]` serve
//! icesql's shell and its tests, and may change or go in any release. So may the wording of messages
//! and the shape of query plans.

mod catalog;
mod changes;
#[cfg(feature = "cluster")]
pub mod cluster;
mod compaction;
mod convert;
mod ddl;
mod dml;
mod error;
mod files;
mod functions;
pub mod optimizer;
mod pinned;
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
