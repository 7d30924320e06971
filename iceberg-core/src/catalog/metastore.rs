//! What a catalog needs of a service that only keeps names and pointers to metadata files.

use async_trait::async_trait;

use super::{Namespace, TableIdent};
use crate::ident::Kind;
use crate::spec::{Properties, TableMetadata};
use crate::table::{Entries, Entry, HiveTable, no_transactions};
use crate::{Error, Result};

/// The current metadata file of a table or view.
#[derive(Clone, Debug)]
pub(super) struct Pointer {
    pub(super) kind: Kind,
    pub(super) file: String,
    /// Set if the catalog is a copy, whose original this entry belongs to.
    pub(super) original: Option<Original>,
}

impl Pointer {
    pub(super) fn new(kind: Kind, file: impl Into<String>) -> Self {
        Self { kind, file: file.into(), original: None }
    }

    pub(super) fn entry(&self) -> Entry {
        Entry { kind: self.kind, metadata_file: self.file.clone() }
    }
}

/// The folder that a warehouse was copied or moved from.
#[derive(Clone, Debug)]
pub(super) struct Original {
    pub(super) folder: String,
    /// The copy's folder, if the entry's files came along.
    pub(super) copied_to: Option<String>,
}

/// Stands for a namespace's own folder where the owner of a file is recorded or asked for.
pub(super) fn namespace_marker(namespace: &Properties) -> Option<String> {
    Some(format!("{}/.", crate::storage::absolute(namespace.get("location")?)))
}

/// A change of pointer.
pub(super) struct Swap<'a> {
    /// The file that must still be current, or `None` if the name must be free.
    pub(super) from: Option<&'a str>,
    pub(super) to: &'a str,
    /// The table's new metadata, or `None` for a view.
    pub(super) table: Option<&'a TableMetadata>,
}

impl Swap<'_> {
    pub(super) fn kind(&self) -> Kind {
        if self.table.is_some() { Kind::Table } else { Kind::View }
    }
}

/// What a transaction does to one name.
pub(super) struct Replacement<'a> {
    pub(super) name: &'a TableIdent,
    /// What the name must stand for, or `None` if it must be free.
    pub(super) from: Option<&'a Entry>,
    pub(super) to: Option<&'a Entry>,
}

/// What differs between metastores beyond their calls.
#[derive(Clone, Copy, Default)]
pub(super) struct Capabilities {
    pub(super) views: bool,
    /// It can read and replace several entries atomically.
    pub(super) transactions: bool,
    pub(super) nested_namespaces: bool,
    /// The namespace `default` exists without being created.
    pub(super) default_namespace: bool,
    /// A `version-hint.text` is kept for engines that open a table by its folder.
    pub(super) version_hints: bool,
    /// What follows a namespace's name in its default folder.
    pub(super) folder_suffix: &'static str,
}

/// The caller has checked that names are well-formed and that namespaces exist, or are empty, as a call needs.
///
/// After any error but [`CommitUnknown`](crate::Error::CommitUnknown), a change has not happened.
#[async_trait]
pub(super) trait Metastore: Send + Sync {
    fn capabilities(&self) -> Capabilities;

    /// All namespaces at every depth. Parents may be left out.
    async fn namespaces(&self) -> Result<Vec<Namespace>>;

    async fn namespace(&self, namespace: &Namespace) -> Result<Option<Properties>>;

    /// False if the name is taken.
    async fn create_namespace(&self, namespace: &Namespace, properties: Properties)
    -> Result<bool>;

    async fn update_namespace(
        &self,
        namespace: &Namespace,
        set: Properties,
        remove: &[String],
    ) -> Result<()>;

    async fn drop_namespace(&self, namespace: &Namespace) -> Result<()>;

    /// Their pointers do not say whether they have an original.
    async fn entries(&self, namespace: &Namespace) -> Result<Vec<(String, Pointer)>>;

    /// Those whose name equals this one but for case. `None` if only a listing can tell.
    async fn entries_ignoring_case(
        &self,
        _name: &TableIdent,
    ) -> Result<Option<Vec<(String, Pointer)>>> {
        Ok(None)
    }

    async fn pointer(&self, name: &TableIdent) -> Result<Option<Pointer>>;

    /// Atomic. False if another writer came first.
    async fn swap(&self, name: &TableIdent, swap: &Swap<'_>) -> Result<bool>;

    async fn rename(&self, from: &TableIdent, to: &TableIdent) -> Result<()>;

    async fn remove(&self, name: &TableIdent) -> Result<()>;

    /// The table of this name, if there is one that is no Iceberg table.
    async fn hive_table(&self, _name: &TableIdent) -> Result<Option<HiveTable>> {
        Ok(None)
    }

    /// Its files stay where they are, also if it is dropped later.
    async fn rename_hive_table(&self, from: &TableIdent, _to: &TableIdent) -> Result<()> {
        Err(Error::Unsupported(format!(
            "migrating {from}, which this kind of catalog cannot rename,"
        )))
    }

    /// The entries of these names, or of all, at one instant. It may give others too.
    async fn entries_of(&self, _names: Option<&[TableIdent]>) -> Result<Entries> {
        Err(no_transactions("of this kind"))
    }

    /// The pointer to an entry's file.
    async fn pointer_to(&self, entry: &Entry) -> Result<Pointer> {
        Ok(Pointer::new(entry.kind, &entry.metadata_file))
    }

    /// Records that a metadata file in a new folder is this catalog's own.
    async fn claim(&self, _file: &str) -> Result<()> {
        Ok(())
    }

    /// Makes all replacements or none. False if another writer came first.
    async fn replace_all(&self, _replacements: &[Replacement<'_>]) -> Result<bool> {
        Err(no_transactions("of this kind"))
    }
}

pub(super) fn updated(
    mut properties: Properties,
    set: Properties,
    remove: &[String],
) -> Properties {
    properties.retain(|key, _| !remove.contains(key));
    properties.extend(set);
    properties
}
