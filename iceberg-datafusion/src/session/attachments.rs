//! The catalogs and tables that a session knows by name, and which of them is current.

use std::sync::Arc;

use datafusion::catalog::MemoryCatalogProvider;
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::Ident;
use iceberg_core::Error;
use iceberg_core::catalog::{Catalog, Namespace, connect_with_storage};
use iceberg_core::maintenance::check_overwritable;
use iceberg_core::spec::Properties;
use iceberg_core::transaction::CatalogTransaction;

use super::IcebergSession;
use crate::planner::{AttachedTable, CurrentNamespace, Sources};
use crate::{IcebergCatalogProvider, SqlError};

pub(super) struct Attachments {
    pub(super) sources: Sources,
    /// Catalogs that were detached. DataFusion cannot forget their names, but they are free again.
    detached: Vec<String>,
    current: CurrentNamespace,
}

impl Attachments {
    pub(super) fn new(sources: Sources) -> Self {
        Self { sources, detached: Vec::new(), current: CurrentNamespace::default() }
    }

    pub(super) fn parts(&self) -> (Sources, CurrentNamespace) {
        (self.sources.clone(), self.current.clone())
    }
}

impl IcebergSession {
    /// Adds the catalog at `uri` under `name`. The first catalog becomes current.
    ///
    /// Nothing is contacted until a statement uses it. See [`connect`](iceberg_core::catalog::connect) for the
    /// kinds of URI.
    pub fn attach(&self, name: &str, uri: &str, properties: Properties) -> Result<(), SqlError> {
        let storage = self.0.attachments.read().sources.storage(properties.clone())?;
        self.attach_catalog(connect_with_storage(name, uri, properties, storage)?)
    }

    /// Adds a catalog under its own name. The first catalog becomes current.
    pub fn attach_catalog(&self, catalog: Arc<dyn Catalog>) -> Result<(), SqlError> {
        let name = catalog.name();
        let mut attachments = self.0.attachments.write();
        if attachments.detached.extract_if(.., |free| free == name).count() == 0
            && self.context().catalog(name).is_some()
        {
            return Err(Error::AlreadyExists { kind: "catalog", name: name.to_owned() }.into());
        }
        self.context()
            .register_catalog(name, Arc::new(IcebergCatalogProvider::new(catalog.clone())));
        attachments.current.catalog.get_or_insert_with(|| catalog.clone());
        attachments.sources.catalogs.push(catalog);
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
        let sources = &mut self.0.attachments.write().sources;
        Ok(AttachedTable::new(name, location, sources.storage(properties)?)
            .add_to(&mut sources.tables)?)
    }

    /// The names of the catalogs, in the order they were attached.
    pub fn catalog_names(&self) -> Vec<String> {
        self.0.attachments.read().sources.catalog_names()
    }

    /// The name of the current catalog, unless none is attached.
    pub fn current_catalog(&self) -> Option<String> {
        self.0.attachments.read().current.catalog.as_ref().map(|catalog| catalog.name().to_owned())
    }

    /// The current namespace.
    pub fn current_namespace(&self) -> Namespace {
        self.0.attachments.read().current.namespace.clone()
    }

    /// Fails if writing to `file` would replace a file of a table or catalog, as `COPY` does.
    pub async fn check_overwritable(&self, file: &str) -> Result<(), SqlError> {
        let (sources, _) = self.0.attachments.read().parts();
        Ok(Box::pin(check_overwritable(&sources.storage, file, &sources.catalogs)).await?)
    }

    /// The current catalog, and that of the temporary tables, as the next statement would see them.
    #[cfg(feature = "internal")]
    #[doc(hidden)]
    pub fn visible_catalogs(&self) -> Result<[Option<Arc<dyn Catalog>>; 2], SqlError> {
        let context = self.statement_context()?;
        Ok([
            context.current().catalog.clone(),
            crate::planner::lookup::temporary::catalog(&context),
        ])
    }

    /// Makes a namespace of the current catalog current, whether or not it exists. `None` is the one to start with.
    #[cfg(feature = "internal")]
    #[doc(hidden)]
    pub fn set_namespace(&self, namespace: Option<Namespace>) {
        self.0.attachments.write().current.namespace =
            namespace.unwrap_or_else(CurrentNamespace::default_namespace);
    }

    pub(super) fn move_to(&self, catalog: &Arc<dyn Catalog>, namespace: Namespace) {
        let catalog = Some(Arc::clone(CatalogTransaction::committed(catalog)));
        self.0.attachments.write().current = CurrentNamespace { catalog, namespace };
    }

    pub(super) fn detach(&self, name: &Ident) -> Result<()> {
        let mut attachments = self.0.attachments.write();
        let catalog = attachments.sources.require_catalog(name)?;
        attachments.sources.catalogs.retain(|other| other.name() != catalog.name());
        attachments.detached.push(catalog.name().to_owned());
        if attachments.current.is_in(catalog.as_ref()) {
            let catalog = attachments.sources.catalogs.first().cloned();
            attachments.current = CurrentNamespace { catalog, ..CurrentNamespace::default() };
        }
        self.context().register_catalog(catalog.name(), Arc::new(MemoryCatalogProvider::new()));
        Ok(())
    }
}
