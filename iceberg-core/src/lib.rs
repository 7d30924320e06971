//! The Apache Iceberg table format, without a query engine.
//!
//! A [`Table`] is one version of a table's [metadata](spec::TableMetadata) together with its
//! [storage](storage::Storage). Everything that reads or writes needs a Tokio runtime.
//!
//! | To | Start at |
//! | --- | --- |
//! | Find a table | [`catalog::connect`] and [`Table::load`], or [`Table::open`] without a catalog |
//! | Make one | [`Table::create`] |
//! | List the files that a filter needs | [`Table::scan`] |
//! | Read its metadata as rows | [`Table::inspect`] |
//! | Add Arrow batches | [`Table::append`] |
//! | Change its files, definition, branches or tags | [`transaction::Transaction`] |
//! | Expire snapshots, remove orphan files, check it | [`maintenance`] |
//!
//! # Compatibility
//!
//! What this documentation shows keeps working in later releases. Items marked `#[doc(hidden)]` serve
//! icesql's other crates and its tests, and may change or go in any release. So may the wording of
//! messages, and the form that serde gives to anything but [`spec::TableMetadata`] and its parts.
//! The other crates whose types appear in signatures are re-exported.

#[doc(hidden)]
pub mod cache;
pub mod catalog;
pub mod columnar;
pub mod commit;
mod error;
pub mod expr;
pub mod inspect;
pub mod maintenance;
pub mod manifest;
mod ownership;
#[doc(hidden)]
pub mod progress;
#[doc(hidden)]
pub mod puffin;
#[doc(hidden)]
pub mod read;
pub mod scan;
pub mod spec;
pub mod storage;
mod table;
pub mod transaction;
pub mod write;

pub use arrow;
pub use bytes;
pub use error::{Error, Result};
pub use futures;
pub use object_store;
#[doc(hidden)]
pub use spec::json_file::from_exact_json;
pub use table::Table;
#[doc(hidden)]
pub use table::portable::{PortableTable, TableHome};
pub use uuid;
