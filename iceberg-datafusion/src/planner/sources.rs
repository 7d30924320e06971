//! The catalogs and tables that a statement can name, and which namespace is current.

use std::sync::{Arc, OnceLock};

use datafusion::common::plan_datafusion_err;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::Ident;
use iceberg_core::catalog::{Catalog, Namespace};
use iceberg_core::spec::Properties;
use iceberg_core::storage::{AllowedFolders, Storage};
use iceberg_core::transaction::CatalogTransaction;
use iceberg_core::{Confinement, Table};
use parking_lot::Mutex;
use tempfile::TempDir;

use crate::error::{ErrorKind, external};
use crate::names;

#[derive(Clone)]
pub(crate) struct Sources {
    pub(crate) catalogs: Vec<Arc<dyn Catalog>>,
    pub(crate) tables: Vec<Arc<AttachedTable>>,
    /// Has the engine's cache and the application's stores, and no properties.
    pub(crate) storage: Storage,
    /// The catalog of temporary tables, once there has been one.
    pub(crate) temporary: Arc<OnceLock<Arc<dyn Catalog>>>,
    /// Set if the session is a server's client, which reaches no files but its catalogs' tables and these.
    pub(crate) allowed: Option<AllowedFolders>,
    /// Where such a session keeps its temporary tables, which could otherwise take all of the server's memory.
    pub(crate) temporary_folder: Arc<OnceLock<TempDir>>,
}

impl Sources {
    pub(crate) fn new(storage: Storage) -> Self {
        Self {
            catalogs: Vec::new(),
            tables: Vec::new(),
            storage,
            temporary: Arc::default(),
            allowed: None,
            temporary_folder: Arc::default(),
        }
    }

    /// Storage for a location that a statement gives.
    pub(crate) fn storage(&self, properties: Properties) -> Result<Storage> {
        // An endpoint of the client's choice would be sent the server's credentials.
        if !properties.is_empty() {
            self.refuse_if_confined("give storage properties")?;
        }
        Ok(self.storage.with_properties(properties).confined(self.allowed.clone()))
    }

    /// Fails if the session is a server's client. `action` reads as in `a client may not run ATTACH`.
    pub(crate) fn refuse_if_confined(&self, action: &str) -> Result<()> {
        match self.allowed {
            Some(_) => Err(ErrorKind::PermissionDenied
                .error(format!("permission denied: a client of the server may not {action}"))),
            None => Ok(()),
        }
    }

    /// Fails if the session is a server's client, and `check` finds that it names a place outside `catalog`'s.
    pub(crate) fn check_confined(
        &self,
        catalog: &Arc<dyn Catalog>,
        check: impl FnOnce(Confinement) -> iceberg_core::Result<()>,
    ) -> Result<()> {
        self.confinement(catalog).map_or(Ok(()), check).map_err(external)
    }

    pub(crate) fn confinement(&self, catalog: &Arc<dyn Catalog>) -> Option<Confinement> {
        self.allowed.as_ref().map(|allowed| Confinement::new(catalog, allowed))
    }

    /// Fails if the session is a server's client, and may not name this file or folder.
    pub(crate) fn check_allowed(&self, location: &str) -> Result<()> {
        let path = icesql_files::local_path(location);
        let in_home = path.as_ref().map(|path| path.to_string_lossy());
        // Some readers expand `~`, and others do not.
        let mut spellings = [location].into_iter().chain(in_home.as_deref());
        let Some(allowed) = &self.allowed else { return Ok(()) };
        spellings.try_for_each(|spelling| allowed.check(spelling)).map_err(external)
    }

    pub(crate) fn catalog_names(&self) -> Vec<String> {
        self.catalogs.iter().map(|catalog| catalog.name().to_owned()).collect()
    }

    pub(crate) fn catalog(&self, name: &Ident) -> Result<Option<Arc<dyn Catalog>>> {
        let found = names::find(name, self.catalogs.iter().map(|catalog| catalog.name()))?;
        Ok(self.catalogs.iter().find(|catalog| Some(catalog.name()) == found).cloned())
    }

    pub(crate) fn require_catalog(&self, name: &Ident) -> Result<Arc<dyn Catalog>> {
        let known = self.catalogs.iter().map(|catalog| catalog.name());
        self.catalog(name)?.ok_or_else(|| names::unknown("catalog", name, known))
    }

    pub(crate) fn attached_table(&self, name: &Ident) -> Result<Option<Arc<AttachedTable>>> {
        let found = names::find(name, self.tables.iter().map(|table| table.name()))?;
        Ok(self.tables.iter().find(|table| Some(table.name()) == found).cloned())
    }

    /// The tables that belong to no catalog of ours: those attached by location, and DataFusion's own.
    pub(crate) fn local_table_names(&self, state: &SessionState) -> Vec<String> {
        let mut found: Vec<_> = self.tables.iter().map(|table| table.name.clone()).collect();
        let defaults = &state.config_options().catalog;
        if !self.catalog_names().contains(&defaults.default_catalog) {
            let catalog = state.catalog_list().catalog(&defaults.default_catalog);
            let schema = catalog.and_then(|own| own.schema(&defaults.default_schema));
            found.extend(schema.iter().flat_map(|schema| schema.table_names()));
        }
        found.sort();
        found
    }
}

/// The catalog and namespace that complete a short name.
#[derive(Clone)]
pub(crate) struct CurrentNamespace {
    pub(crate) catalog: Option<Arc<dyn Catalog>>,
    pub(crate) namespace: Namespace,
}

impl Default for CurrentNamespace {
    fn default() -> Self {
        Self { catalog: None, namespace: Self::default_namespace() }
    }
}

impl CurrentNamespace {
    /// The namespace that is current at first. It is created when something is first put in it.
    pub(crate) fn default_namespace() -> Namespace {
        Namespace::new(["default"])
    }

    /// The same place outside any transaction, to be kept for later statements.
    pub(crate) fn committed(&self) -> Self {
        Self {
            catalog: self.catalog.as_ref().map(CatalogTransaction::committed).cloned(),
            namespace: self.namespace.clone(),
        }
    }

    pub(crate) fn is_in(&self, catalog: &dyn Catalog) -> bool {
        self.catalog.as_ref().is_some_and(|own| own.name() == catalog.name())
    }

    /// This place if it is in `catalog`, and otherwise that catalog's default namespace.
    pub(crate) fn in_catalog(&self, catalog: Arc<dyn Catalog>) -> Self {
        if self.is_in(catalog.as_ref()) {
            self.clone()
        } else {
            Self { catalog: Some(catalog), ..Self::default() }
        }
    }

    pub(crate) fn require_catalog(&self) -> Result<Arc<dyn Catalog>> {
        self.catalog.clone().ok_or_else(Self::no_catalog)
    }

    pub(crate) fn no_catalog() -> DataFusionError {
        plan_datafusion_err!("there is no catalog; add one with ATTACH 'URI' AS name")
    }
}

/// A table that is known by its location.
pub(crate) struct AttachedTable {
    name: String,
    location: String,
    storage: Storage,
    opened: Mutex<Option<Table>>,
}

impl AttachedTable {
    pub(crate) fn new(name: &str, location: &str, storage: Storage) -> Self {
        Self {
            name: name.to_owned(),
            location: location.to_owned(),
            storage,
            opened: Mutex::default(),
        }
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn add_to(self, tables: &mut Vec<Arc<Self>>) -> iceberg_core::Result<()> {
        if tables.iter().any(|table| table.name == self.name) {
            return Err(iceberg_core::Error::AlreadyExists { kind: "table", name: self.name });
        }
        tables.push(Arc::new(self));
        Ok(())
    }

    pub(crate) async fn latest(&self) -> iceberg_core::Result<Table> {
        let opened = self.opened.lock().take();
        let table = match opened {
            Some(table) => table.refresh().await?,
            None => Table::open_in(&self.location, self.storage.clone()).await?,
        };
        *self.opened.lock() = Some(table.clone());
        Ok(table)
    }
}
