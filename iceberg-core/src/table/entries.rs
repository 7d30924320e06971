//! What a [`Catalog`](super::Catalog) is told and asked when a transaction spans its tables.

use std::collections::BTreeMap;

use crate::commit::Commit;
use crate::ident::{Kind, TableIdent};
use crate::view::ViewDefinition;

/// Which changes a catalog can commit together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Atomicity {
    /// Changes to one table, which may be new, or the dropping of one table or view.
    OneTable,
    /// Changes to any tables that exist, and that keep their names.
    Tables,
    /// Also the creation, renaming and dropping of tables and views. All names can be read at one instant.
    TablesAndNames,
}

/// What a name in a catalog stands for, at one version.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub(crate) kind: Kind,
    pub(crate) metadata_file: String,
}

/// Entries by their names.
pub type Entries = BTreeMap<TableIdent, Entry>;

impl Entry {
    /// A table at the version in this metadata file.
    pub fn table(metadata_file: impl Into<String>) -> Self {
        Self { kind: Kind::Table, metadata_file: metadata_file.into() }
    }

    /// A view at the version in this metadata file.
    pub fn view(metadata_file: impl Into<String>) -> Self {
        Self { kind: Kind::View, metadata_file: metadata_file.into() }
    }

    /// The metadata file.
    pub fn metadata_file(&self) -> &str {
        &self.metadata_file
    }
}

/// What a transaction does to one table or view. One that was only read keeps its name, and has no update.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct EntryChange {
    /// Its name before, unless it is new.
    pub from: Option<TableIdent>,
    /// Its name afterwards, unless it is dropped.
    pub to: Option<TableIdent>,
    /// What `from` must still stand for. Only a catalog with [`Atomicity::TablesAndNames`] is told.
    pub expected: Option<Entry>,
    /// What becomes of its metadata.
    pub content: ContentChange,
}

/// The change to the metadata of a table or view.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum ContentChange {
    /// None.
    None,
    /// Requirements and updates.
    Table(Commit),
    /// New versions of a view, oldest first.
    View(Vec<ViewDefinition>),
}

impl EntryChange {
    /// A commit to the table that is at `expected`, or that it creates.
    #[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
    pub(crate) fn of_table(name: &TableIdent, expected: Option<Entry>, commit: Commit) -> Self {
        let from = expected.as_ref().map(|_| name.clone());
        Self { from, to: Some(name.clone()), expected, content: ContentChange::Table(commit) }
    }

    /// The name and the commit, if this changes or guards a table that exists and keeps its name.
    pub fn as_table_commit(&self) -> Option<(&TableIdent, &Commit)> {
        match (&self.from, &self.content) {
            (Some(name), ContentChange::Table(commit)) if self.to == self.from => {
                Some((name, commit))
            }
            _ => None,
        }
    }

    /// Whether it changes nothing, and only requires that others have not.
    pub(crate) fn is_guard(&self) -> bool {
        self.from == self.to
            && match &self.content {
                ContentChange::None => true,
                ContentChange::Table(commit) => commit.updates().is_empty(),
                ContentChange::View(_) => false,
            }
    }
}
