//! Reading a catalog's tables and views as of one instant.

use std::sync::Arc;

use tokio::sync::Mutex;

use crate::ident::{Kind, Namespace, TableIdent};
use crate::table::{Atomicity, Catalog, Entries, Entry};
use crate::view::View;
use crate::{Error, Result, Table};

/// With more names than this, all of the catalog's are read instead.
const MAX_NAMES: usize = 32;

/// Loads tables and views so that together they show all or none of each transaction.
///
/// That takes a catalog with [`Atomicity::TablesAndNames`]. From any other, each is loaded as it is at the time.
#[derive(Debug)]
pub struct CatalogSnapshot {
    catalog: Arc<dyn Catalog>,
    known: Mutex<Known>,
}

#[derive(Debug, Default)]
struct Known {
    entries: Entries,
    asked: Vec<TableIdent>,
    wants_all: bool,
    has_all: bool,
}

impl CatalogSnapshot {
    /// Reads all of the catalog's names when the first is needed.
    pub fn whole(catalog: Arc<dyn Catalog>) -> Self {
        Self { catalog, known: Mutex::new(Known { wants_all: true, ..Known::default() }) }
    }

    /// Reads names only as they are needed. A load is an [`Error::Conflict`] if an earlier one is out of date by then.
    pub fn incremental(catalog: Arc<dyn Catalog>) -> Self {
        Self { catalog, known: Mutex::default() }
    }

    /// The catalog.
    pub fn catalog(&self) -> &Arc<dyn Catalog> {
        &self.catalog
    }

    /// Like [`Table::load`].
    pub async fn load_table(&self, name: &TableIdent) -> Result<Table> {
        let state = match self.entry_of(name, Kind::Table).await? {
            Some(entry) => self.catalog.load_table_at(name, &entry).await?,
            None => self.catalog.load_table(name).await?,
        };
        Ok(Table::of_catalog(state, Arc::clone(&self.catalog), name))
    }

    /// Like [`Catalog::load_view`].
    pub async fn load_view(&self, name: &TableIdent) -> Result<View> {
        match self.entry_of(name, Kind::View).await? {
            Some(entry) => self.catalog.load_view_at(&entry).await,
            None => self.catalog.load_view(name).await,
        }
    }

    /// The names of one kind in a namespace. Only a [whole](Self::whole) snapshot knows them.
    pub(super) async fn list(&self, namespace: &Namespace, kind: Kind) -> Result<Vec<TableIdent>> {
        if !self.has_entries().await? {
            return match kind {
                Kind::View => self.catalog.list_views(namespace).await,
                _ => self.catalog.list_tables(namespace).await,
            };
        }
        self.catalog.namespace_properties(namespace).await?;
        let mut known = self.known.lock().await;
        self.read(&mut known, None).await?;
        let entries = known
            .entries
            .iter()
            .filter(|(name, entry)| name.namespace() == namespace && entry.kind == kind);
        Ok(entries.map(|(name, _)| name.clone()).collect())
    }

    /// The entry of a name, which must be of this kind. `None` if the catalog has no entries.
    pub(super) async fn entry_of(&self, name: &TableIdent, kind: Kind) -> Result<Option<Entry>> {
        if !self.has_entries().await? {
            return Ok(None);
        }
        let mut known = self.known.lock().await;
        self.read(&mut known, Some(name)).await?;
        match known.entries.get(name) {
            Some(entry) if entry.kind == kind => Ok(Some(entry.clone())),
            other => Err(kind.mismatch(name, other.map(|entry| entry.kind))),
        }
    }

    async fn has_entries(&self) -> Result<bool> {
        Ok(self.catalog.atomicity().await? == Atomicity::TablesAndNames)
    }

    /// Makes sure that `name`, or every name, is known.
    async fn read(&self, known: &mut Known, name: Option<&TableIdent>) -> Result<()> {
        if known.has_all || name.is_some_and(|name| known.asked.contains(name)) {
            return Ok(());
        }
        let asked: Vec<_> = known.asked.iter().chain(name).cloned().collect();
        let has_all = known.wants_all || name.is_none() || asked.len() > MAX_NAMES;
        let entries = self.catalog.load_entries((!has_all).then_some(&asked)).await?;
        if let Some(moved) = known.asked.iter().find(|it| entries.get(it) != known.entries.get(it))
        {
            return Err(Error::Conflict(format!("{moved} changed while other tables were loaded")));
        }
        *known = Known { entries, asked, has_all, ..*known };
        Ok(())
    }
}
