//! Apache Iceberg tables for DataFusion.
//!
//! - [`IcebergTableProvider`] puts one table into any `SessionContext`.
//! - [`IcebergCatalogProvider`] does so for a whole catalog.
//! - [`IcebergSession`] adds Iceberg's SQL: time travel, DDL, row changes, procedures and transactions.
//! - [`Engine`] makes many such sessions, which share catalogs, caches and memory.
//!
//! Everything needs a Tokio runtime. Use the re-exported [`datafusion`], [`arrow`] and
//! [`iceberg_core`], so that your versions match.
//!
//! # Compatibility
//!
//! What this documentation shows keeps working in later releases. What the feature `internal` adds serves
//! icesql's shell and its tests, and may change or go in any release. So may the wording of messages
//! and the shape of query plans.

#![cfg_attr(not(feature = "internal"), allow(dead_code, unreachable_pub, unused_imports))]

#[cfg(feature = "cluster")]
pub mod cluster;
mod commands;
mod error;
mod names;
pub mod optimizer;
mod planner;
mod provider;
pub mod script;
mod session;
mod sql_error;
mod syntax;

pub use arrow;
pub use datafusion;
pub use error::ErrorKind;
pub use iceberg_core;
pub use icesql_functions::Dialect;
#[cfg(feature = "internal")]
#[doc(hidden)]
pub use provider::listing;
pub use provider::{DataCache, IcebergCatalogProvider, IcebergTableProvider};
pub use session::{
    Description, Engine, IcebergSession, Outcome, SessionOptions, Statement, TransactionStatus,
};
#[cfg(feature = "internal")]
#[doc(hidden)]
pub use session::{Watcher, one_pass_table};
pub use sql_error::{Position, SqlError};
#[cfg(feature = "internal")]
#[doc(hidden)]
pub use syntax::render::default_sql;
