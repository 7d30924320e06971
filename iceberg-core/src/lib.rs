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
//! | Read their rows, with deletes applied | [`Table::read`] |
//! | Read its metadata as rows | [`Table::inspect`] |
//! | Add Arrow batches | [`Table::append`] |
//! | Change its files, definition, branches or tags | [`transaction::Transaction`] |
//! | Change several tables at once | [`transaction::CatalogTransaction`] |
//! | Expire snapshots, remove orphan files, check it | [`maintenance`] |
//!
//! # Compatibility
//!
//! What this documentation shows keeps working in later releases. What the feature `internal` adds serves
//! icesql's other crates and its tests, and may change or go in any release. So may the wording of
//! messages, and the form that serde gives to anything but [`spec::TableMetadata`] and its parts.
//! The other crates whose types appear in signatures are re-exported.

#![cfg_attr(not(feature = "internal"), allow(dead_code, unreachable_pub, unused_imports))]

pub mod catalog;
mod clock;
pub mod columnar;
pub mod commit;
mod error;
pub mod expr;
mod ident;
pub mod inspect;
pub mod maintenance;
pub mod manifest;
#[cfg(feature = "internal")]
#[doc(hidden)]
pub mod materialized_view;
#[cfg(not(feature = "internal"))]
pub(crate) mod materialized_view;
mod ownership;
#[cfg(feature = "internal")]
#[doc(hidden)]
pub mod puffin;
#[cfg(not(feature = "internal"))]
pub(crate) mod puffin;
#[cfg(feature = "internal")]
#[doc(hidden)]
pub mod read;
#[cfg(not(feature = "internal"))]
pub(crate) mod read;
mod relocation;
pub mod scan;
pub mod spec;
pub mod storage;
mod table;
pub mod transaction;
mod view;
pub mod write;

pub use arrow;
pub use bytes;
#[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
pub(crate) use catalog::portable::{PortableTable, TableHome};
pub use error::{Error, Result};
pub use futures;
pub use object_store;
#[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
pub(crate) use ownership::Confinement;
#[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
pub(crate) use spec::json_file::from_exact_json;
#[cfg(feature = "internal")]
pub use table::Read as TableRead;
pub use table::Table;
#[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
pub(crate) use table::all_namespaces;
pub use uuid;
