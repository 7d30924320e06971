//! Catalogs: where the name of a table leads to its current metadata, and where commits land.
//!
//! [`connect`] opens one from a URI. Most catalogs only keep a pointer to a metadata file and swap it
//! atomically; they share one implementation of the commit protocol over a small `Metastore` trait.
//! The Hadoop catalog commits by creating the next version's file, and a REST server commits by itself.

mod adoption;
mod by_path;
mod connect;
#[macro_use]
mod delegation;
mod gate;
#[cfg(feature = "glue")]
mod glue;
mod hadoop;
#[cfg(feature = "hive")]
mod hive;
#[cfg(any(feature = "glue", feature = "hive"))]
mod hive_layout;
#[cfg(any(feature = "glue", feature = "hive"))]
mod hive_source;
mod http;
mod memory;
mod metastore;
mod placement;
mod pointer;
pub(crate) mod portable;
mod rest;
mod sql;
mod traced;

pub use self::connect::connect;
pub use self::connect::connect_with_storage;
#[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
pub(crate) use self::gate::CommitGate;
pub(crate) use self::hadoop::NAMESPACE_FILE;
use crate::Error;
pub use crate::ident::{Namespace, TableIdent};
#[doc(hidden)]
pub use crate::table::HiveTable;
pub use crate::table::{
    Adoption, Atomicity, Catalog, ContentChange, Entries, Entry, EntryChange, TableState,
};
pub use crate::view::{View, ViewDefinition};
#[doc(hidden)]
pub use crate::view::{ViewCommit, ViewCreation, ViewState};

/// Adds the catalog's name to a failure of its storage, such as a missing bucket.
fn in_catalog(catalog: &str) -> impl Fn(Error) -> Error {
    move |error| match error {
        Error::Storage { .. } if error.is_retryable() => {
            let (catalog, cause) = (catalog.to_owned(), error.to_string());
            Error::Unavailable { catalog, cause, source: Some(error.into()) }
        }
        Error::Storage { .. } => {
            Error::Catalog { catalog: catalog.to_owned(), cause: error.to_string() }
        }
        other => other,
    }
}
