//! The Apache Iceberg table format, without a query engine.
//!
//! A [`Table`] is one version of a table's [metadata](spec::TableMetadata) together with its
//! [storage](storage::Storage). [`Table::scan`] plans which files a filter needs.

pub mod catalog;
pub mod columnar;
pub mod commit;
mod error;
pub mod expr;
pub mod inspect;
pub mod maintenance;
pub mod manifest;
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
pub use error::{Error, Result};
pub use object_store;
pub use table::Table;
