//! What a table needs of its catalog.

use std::any::Any;
use std::fmt::Debug;

use async_trait::async_trait;

use super::{Atomicity, Entries, Entry, EntryChange, HiveTable, TableState};
use crate::commit::{Commit, TableCreation};
use crate::ident::{Kind, Namespace, TableIdent};
use crate::spec::Properties;
use crate::storage::Storage;
use crate::view::{View, ViewCommit, ViewDefinition, ViewState};
use crate::{Error, Result};

/// A set of namespaces, and of the tables and views in them.
///
/// Names are case-sensitive, except in Hive and Glue. [`Table`](crate::Table) loads, creates and registers tables.
///
/// A change that fails has not happened, unless its error is [`Error::CommitUnknown`] or [`Error::CleanUp`].
///
/// [`connect`](crate::catalog::connect) opens the built-in ones. An application can implement its own: methods that
/// later releases add will have defaults.
#[async_trait]
pub trait Catalog: Any + Debug + Send + Sync {
    /// The name by which this catalog was opened.
    fn name(&self) -> &str;

    /// Storage with this catalog's settings, for files that belong to no table yet.
    async fn storage(&self) -> Result<Storage>;

    /// The folder under which it puts new tables, if that is known here.
    #[doc(hidden)]
    fn warehouse(&self) -> Option<&str> {
        None
    }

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

    /// The names of the tables and views that equal this one but for case, if the catalog can tell without a listing.
    async fn names_ignoring_case(&self, _name: &TableIdent) -> Result<Option<Vec<String>>> {
        Ok(None)
    }

    /// The latest state of a table.
    async fn load_table(&self, table: &TableIdent) -> Result<TableState>;

    /// The first metadata of a new table, and its storage. Nobody else sees the table until a
    /// commit that asserts its creation succeeds.
    async fn stage_table(&self, table: &TableIdent, creation: TableCreation) -> Result<TableState>;

    /// Checks the requirements and applies the updates, atomically.
    async fn commit_table(&self, table: &TableIdent, commit: Commit) -> Result<TableState>;

    /// Adds an existing table by its metadata file.
    async fn register_table(&self, table: &TableIdent, metadata_file: &str) -> Result<TableState>;

    /// Renames a table. Its files stay where they are.
    async fn rename_table(&self, from: &TableIdent, to: &TableIdent) -> Result<()>;

    /// Removes a table from the catalog. Its files stay, unless the catalog is only folders.
    async fn drop_table(&self, table: &TableIdent) -> Result<()>;

    /// Drops a table and leaves deleting its files to the server. False, with nothing done, if none would.
    async fn purge_table(&self, _table: &TableIdent) -> Result<bool> {
        Ok(false)
    }

    /// Whether a commit that removes the branch `main` is sure to leave the table without rows.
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

    /// Sets and removes properties of a view.
    async fn update_view_properties(
        &self,
        _view: &TableIdent,
        _set: Properties,
        _remove: &[String],
    ) -> Result<()> {
        Err(no_views(self.name()))
    }

    /// Renames a view.
    async fn rename_view(&self, _from: &TableIdent, _to: &TableIdent) -> Result<()> {
        Err(no_views(self.name()))
    }

    /// Drops a view.
    async fn drop_view(&self, view: &TableIdent) -> Result<()> {
        Err(Kind::View.missing(view))
    }

    /// All of a view's metadata.
    #[doc(hidden)]
    async fn load_view_state(&self, _view: &TableIdent) -> Result<ViewState> {
        Err(no_views(self.name()))
    }

    /// Creates or changes a view, atomically.
    #[doc(hidden)]
    async fn commit_view(&self, _view: &TableIdent, _commit: ViewCommit) -> Result<ViewState> {
        Err(no_views(self.name()))
    }

    /// Makes the tables and views that were copied or moved along with this catalog writable where they now lie.
    ///
    /// Returns those that were not its own yet. Nothing of the original is changed.
    async fn adopt_copied(&self) -> Result<Vec<Adoption>> {
        Err(no_adoption(self.name()))
    }

    /// The table of this name, if the catalog is a metastore and that is no Iceberg table.
    #[doc(hidden)]
    async fn load_hive_table(&self, _name: &TableIdent) -> Result<Option<HiveTable>> {
        Ok(None)
    }

    /// Renames such a table, or without a new name removes it. Its files stay where they are.
    #[doc(hidden)]
    async fn rename_hive_table(&self, from: &TableIdent, _to: Option<&TableIdent>) -> Result<()> {
        Err(Kind::Table.missing(from))
    }

    /// Which changes it can commit together. That decides which of the methods below are called.
    async fn atomicity(&self) -> Result<Atomicity> {
        Ok(Atomicity::OneTable)
    }

    /// Makes all of these changes or none. What has moved on since is an [`Error::Conflict`].
    async fn commit_transaction(&self, _changes: Vec<EntryChange>) -> Result<()> {
        Err(no_transactions(self.name()))
    }

    /// What these names, or else all names, stand for at one instant. Needs [`Atomicity::TablesAndNames`].
    async fn load_entries(&self, _names: Option<&[TableIdent]>) -> Result<Entries> {
        Err(no_transactions(self.name()))
    }

    /// A table as [`load_entries`](Self::load_entries) found it. An [`Error::Conflict`] if that version is gone.
    async fn load_table_at(&self, _table: &TableIdent, _entry: &Entry) -> Result<TableState> {
        Err(no_transactions(self.name()))
    }

    /// A view as [`load_entries`](Self::load_entries) found it.
    async fn load_view_at(&self, _entry: &Entry) -> Result<View> {
        Err(no_transactions(self.name()))
    }
}

/// What [`Catalog::adopt_copied`] did with one table or view.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Adoption {
    /// Its name.
    pub name: TableIdent,
    /// Whether it is writable now.
    pub is_adopted: bool,
    /// Why it is not, or what else has changed.
    pub note: Option<String>,
}

impl Adoption {
    pub(crate) fn done(name: &TableIdent, note: Option<String>) -> Self {
        Self { name: name.clone(), is_adopted: true, note }
    }

    pub(crate) fn left(name: &TableIdent, reason: &str) -> Self {
        Self { name: name.clone(), is_adopted: false, note: Some(reason.to_owned()) }
    }
}

pub(crate) fn no_adoption(catalog: &str) -> Error {
    Error::Unsupported(format!(
        "adopting the tables of catalog {catalog}, which is neither a folder nor a hadoop: catalog,"
    ))
}

pub(crate) fn no_transactions(catalog: &str) -> Error {
    Error::Unsupported(format!("a transaction over several tables in catalog {catalog}"))
}

pub(crate) fn no_views(catalog: &str) -> Error {
    Error::Unsupported(format!("a view in catalog {catalog}"))
}

/// The namespaces at every depth below `top`, sorted.
#[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
pub(crate) async fn all_namespaces(
    catalog: &dyn Catalog,
    top: Option<&Namespace>,
) -> Result<Vec<Namespace>> {
    let (mut all, mut pending) = (Vec::new(), vec![top.cloned()]);
    while let Some(parent) = pending.pop() {
        let mut children = match catalog.list_namespaces(parent.as_ref()).await {
            // The last two are how a catalog without nested namespaces refuses.
            Err(Error::NotFound { .. } | Error::Invalid(_) | Error::Unsupported(_))
                if parent.is_some() =>
            {
                Vec::new()
            }
            children => children?,
        };
        // A server that ignores the parent would otherwise be asked for ever.
        children.retain(|child| {
            parent
                .as_ref()
                .is_none_or(|parent| child != parent && child.levels().starts_with(parent.levels()))
        });
        pending.extend(children.iter().cloned().map(Some));
        all.append(&mut children);
    }
    all.sort();
    Ok(all)
}
