//! Catalogs: where the name of a table leads to its current metadata, and where commits land.
//!
//! [`connect`] opens one from a URI. Most catalogs only keep a pointer to a metadata file and swap it
//! atomically; they share one implementation of the commit protocol over a small `Metastore` trait.
//! The Hadoop catalog commits by creating the next version's file, and a REST server commits by itself.

mod connect;
#[cfg(feature = "glue")]
mod glue;
mod hadoop;
#[cfg(feature = "hive")]
mod hive;
#[cfg(any(feature = "glue", feature = "hive"))]
mod hive_layout;
mod http;
mod ident;
mod memory;
mod metastore;
mod placement;
mod pointer;
mod rest;
mod sql;
mod view;

use std::fmt::Debug;

use async_trait::async_trait;

pub use self::connect::connect;
#[doc(hidden)]
pub use self::connect::connect_with_storage;
pub(crate) use self::hadoop::NAMESPACE_FILE;
pub use self::ident::{Namespace, TableIdent};
use self::metastore::Kind;
pub(crate) use self::sql::successor_in_folder_catalog;
pub use self::view::{View, ViewDefinition};
use crate::commit::{Commit, TableCreation};
use crate::spec::Properties;
use crate::storage::Storage;
#[doc(hidden)]
pub use crate::table::TableState;
use crate::{Error, Result};

/// A set of namespaces, and of the tables and views in them.
///
/// Names are case-sensitive, except in Hive and Glue. [`Table`](crate::Table) loads, creates and registers tables.
///
/// A change that fails has not happened, unless its error is [`Error::CommitUnknown`] or [`Error::CleanUp`].
///
/// [`connect`] is the only way to get one. The trait is not for implementing: it has hidden methods, and may gain more.
#[async_trait]
pub trait Catalog: Debug + Send + Sync {
    /// The name by which this catalog was opened.
    fn name(&self) -> &str;

    /// Storage with this catalog's settings, for files that belong to no table yet.
    #[doc(hidden)]
    async fn storage(&self) -> Result<Storage>;

    /// The namespaces directly under `parent`, or the top-level ones, sorted.
    async fn list_namespaces(&self, parent: Option<&Namespace>) -> Result<Vec<Namespace>>;

    /// Creates a namespace. It is an error if it exists.
    async fn create_namespace(&self, namespace: &Namespace, properties: Properties) -> Result<()>;

    /// Drops a namespace that holds no table, view or namespace.
    async fn drop_namespace(&self, namespace: &Namespace) -> Result<()>;

    /// The properties of a namespace. It is an error if it does not exist.
    async fn namespace_properties(&self, namespace: &Namespace) -> Result<Properties>;

    /// Sets and removes properties of a namespace.
    async fn update_namespace_properties(
        &self,
        namespace: &Namespace,
        set: Properties,
        remove: &[String],
    ) -> Result<()>;

    /// The Iceberg tables in a namespace, sorted.
    async fn list_tables(&self, namespace: &Namespace) -> Result<Vec<TableIdent>>;

    /// The latest state of a table.
    #[doc(hidden)]
    async fn load_table(&self, table: &TableIdent) -> Result<TableState>;

    /// The first metadata of a new table, and its storage. Nobody else sees the table until a
    /// commit that asserts its creation succeeds.
    #[doc(hidden)]
    async fn stage_table(&self, table: &TableIdent, creation: TableCreation) -> Result<TableState>;

    /// Checks the requirements and applies the updates, atomically.
    #[doc(hidden)]
    async fn commit_table(&self, table: &TableIdent, commit: Commit) -> Result<TableState>;

    /// Adds an existing table by its metadata file.
    #[doc(hidden)]
    async fn register_table(&self, table: &TableIdent, metadata_file: &str) -> Result<TableState>;

    /// Renames a table. Its files stay where they are.
    async fn rename_table(&self, from: &TableIdent, to: &TableIdent) -> Result<()>;

    /// Removes a table from the catalog. Its files stay, unless the catalog is only folders.
    async fn drop_table(&self, table: &TableIdent) -> Result<()>;

    /// Drops a table and leaves deleting its files to the server. False, with nothing done, if none would.
    #[doc(hidden)]
    async fn purge_table(&self, _table: &TableIdent) -> Result<bool> {
        Ok(false)
    }

    /// Whether a commit that removes the branch `main` is sure to leave the table without rows.
    #[doc(hidden)]
    fn can_remove_main_branch(&self) -> bool {
        true
    }

    /// The views in a namespace, sorted. Empty in a catalog without views.
    async fn list_views(&self, _namespace: &Namespace) -> Result<Vec<TableIdent>> {
        Ok(Vec::new())
    }

    /// The current version of a view.
    async fn load_view(&self, view: &TableIdent) -> Result<View> {
        Err(Kind::View.missing(view))
    }

    /// Creates a view or, with `replace`, makes `definition` the current version of an existing one.
    async fn create_view(
        &self,
        _view: &TableIdent,
        _definition: ViewDefinition,
        _replace: bool,
    ) -> Result<()> {
        Err(no_views(self.name()))
    }

    /// Drops a view.
    async fn drop_view(&self, view: &TableIdent) -> Result<()> {
        Err(Kind::View.missing(view))
    }
}

/// Adds the catalog's name to a failure of its storage, such as a missing bucket.
fn in_catalog(catalog: &str) -> impl Fn(Error) -> Error {
    move |error| match error {
        Error::Storage { .. } => {
            Error::Catalog { catalog: catalog.to_owned(), cause: error.to_string() }
        }
        other => other,
    }
}

fn no_views(catalog: &str) -> Error {
    Error::Unsupported(format!("a view in catalog {catalog}"))
}
