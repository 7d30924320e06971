//! The catalogs and tables that a session knows by name, and which of them is current.

use std::sync::Arc;

use datafusion::catalog::MemoryCatalogProvider;
use datafusion::common::plan_datafusion_err;
use datafusion::error::{DataFusionError, Result};
use datafusion::sql::sqlparser::ast::Ident;
use iceberg_core::Table;
use iceberg_core::catalog::{self, Catalog, Namespace};
use iceberg_core::spec::Properties;
use parking_lot::Mutex;

use super::IcebergSession;
use crate::sql::names;
use crate::{IcebergCatalogProvider, SqlError};

#[derive(Default)]
pub(super) struct Attachments {
    catalogs: Vec<Arc<dyn Catalog>>,
    /// Catalogs that were detached. DataFusion cannot forget their names, but they are free again.
    detached: Vec<String>,
    tables: Vec<Arc<AttachedTable>>,
    current: Place,
}

/// The catalog and namespace that complete a short name.
#[derive(Clone)]
pub(crate) struct Place {
    pub(crate) catalog: Option<Arc<dyn Catalog>>,
    pub(crate) namespace: Namespace,
}

impl Default for Place {
    fn default() -> Self {
        Self { catalog: None, namespace: Self::default_namespace() }
    }
}

impl Place {
    /// The namespace that is current at first. It is created when something is first put in it.
    pub(crate) fn default_namespace() -> Namespace {
        Namespace::new(["default"])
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
    properties: Properties,
    opened: Mutex<Option<Table>>,
}

impl AttachedTable {
    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) async fn latest(&self) -> iceberg_core::Result<Table> {
        let opened = self.opened.lock().take();
        let table = match opened {
            Some(table) => table.refresh().await?,
            None => Table::open(&self.location, &self.properties).await?,
        };
        *self.opened.lock() = Some(table.clone());
        Ok(table)
    }
}

impl IcebergSession {
    /// Adds the catalog at `uri` under `name`. The first catalog becomes current.
    ///
    /// Nothing is contacted until a statement uses it. See [`catalog::connect`] for the kinds of URI.
    pub fn attach(&self, name: &str, uri: &str, properties: Properties) -> Result<(), SqlError> {
        self.attach_catalog(catalog::connect(name, uri, properties)?)
    }

    /// Adds a catalog under its own name. The first catalog becomes current.
    pub fn attach_catalog(&self, catalog: Arc<dyn Catalog>) -> Result<(), SqlError> {
        let name = catalog.name();
        let mut attachments = self.0.attachments.write();
        if attachments.detached.extract_if(.., |free| free == name).count() == 0
            && self.context().catalog(name).is_some()
        {
            return Err(iceberg_core::Error::AlreadyExists {
                kind: "catalog",
                name: name.to_owned(),
            }
            .into());
        }
        self.context()
            .register_catalog(name, Arc::new(IcebergCatalogProvider::new(catalog.clone())));
        attachments.current.catalog.get_or_insert_with(|| catalog.clone());
        attachments.catalogs.push(catalog);
        Ok(())
    }

    /// Adds a read-only table under `name`, from its folder or one of its metadata files.
    ///
    /// It is opened when a statement first uses it. `properties` configure its storage.
    pub fn attach_table(
        &self,
        name: &str,
        location: &str,
        properties: Properties,
    ) -> Result<(), SqlError> {
        let tables = &mut self.0.attachments.write().tables;
        if tables.iter().any(|table| table.name == name) {
            return Err(iceberg_core::Error::AlreadyExists {
                kind: "table",
                name: name.to_owned(),
            }
            .into());
        }
        let table = AttachedTable {
            name: name.to_owned(),
            location: location.to_owned(),
            properties,
            opened: Mutex::default(),
        };
        tables.push(Arc::new(table));
        Ok(())
    }

    /// The names of the catalogs, in the order they were attached.
    pub fn catalog_names(&self) -> Vec<String> {
        self.0.attachments.read().catalogs.iter().map(|catalog| catalog.name().to_owned()).collect()
    }

    /// The name of the current catalog, unless none is attached.
    pub fn current_catalog(&self) -> Option<String> {
        self.place().catalog.map(|catalog| catalog.name().to_owned())
    }

    /// The current namespace.
    pub fn current_namespace(&self) -> Namespace {
        self.place().namespace
    }

    /// Fails if writing to `file` would replace a file of a table or catalog, as `COPY` does.
    pub async fn check_overwritable(&self, file: &str) -> Result<(), crate::SqlError> {
        let (storage, catalogs) = (iceberg_core::storage::Storage::default(), self.catalogs());
        Ok(Box::pin(iceberg_core::maintenance::check_overwritable(&storage, file, &catalogs))
            .await?)
    }

    pub(crate) fn catalogs(&self) -> Vec<Arc<dyn Catalog>> {
        self.0.attachments.read().catalogs.clone()
    }

    pub(crate) fn place(&self) -> Place {
        self.0.attachments.read().current.clone()
    }

    pub(super) fn move_to(&self, place: Place) {
        self.0.attachments.write().current = place;
    }

    pub(super) fn detach(&self, name: &Ident) -> Result<()> {
        let catalog = self.require_catalog(name)?;
        let mut attachments = self.0.attachments.write();
        attachments.catalogs.retain(|other| other.name() != catalog.name());
        attachments.detached.push(catalog.name().to_owned());
        if attachments.current.is_in(catalog.as_ref()) {
            attachments.current =
                Place { catalog: attachments.catalogs.first().cloned(), ..Place::default() };
        }
        self.context().register_catalog(catalog.name(), Arc::new(MemoryCatalogProvider::new()));
        Ok(())
    }

    pub(crate) fn catalog(&self, name: &Ident) -> Result<Option<Arc<dyn Catalog>>> {
        let catalogs = &self.0.attachments.read().catalogs;
        let found = names::find(name, catalogs.iter().map(|catalog| catalog.name()))?;
        Ok(catalogs.iter().find(|catalog| Some(catalog.name()) == found).cloned())
    }

    pub(crate) fn require_catalog(&self, name: &Ident) -> Result<Arc<dyn Catalog>> {
        self.catalog(name)?.ok_or_else(|| {
            names::unknown("catalog", name, self.catalog_names().iter().map(String::as_str))
        })
    }

    pub(crate) fn attached_table(&self, name: &Ident) -> Result<Option<Arc<AttachedTable>>> {
        let tables = &self.0.attachments.read().tables;
        let found = names::find(name, tables.iter().map(|table| table.name()))?;
        Ok(tables.iter().find(|table| Some(table.name()) == found).cloned())
    }

    /// The tables that belong to no catalog of ours: those attached by location, and DataFusion's own.
    pub(crate) fn local_table_names(&self) -> Vec<String> {
        let mut found: Vec<String> =
            self.0.attachments.read().tables.iter().map(|table| table.name.clone()).collect();
        let defaults = self.context().copied_config().options().catalog.clone();
        if !self.catalog_names().contains(&defaults.default_catalog) {
            let schema = self
                .context()
                .catalog(&defaults.default_catalog)
                .and_then(|own| own.schema(&defaults.default_schema));
            found.extend(schema.iter().flat_map(|schema| schema.table_names()));
        }
        found.sort();
        found
    }
}
