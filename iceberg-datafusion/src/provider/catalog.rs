//! A catalog for a stock DataFusion session.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{CatalogProvider, SchemaProvider, TableProvider};
use datafusion::error::Result;
use datafusion::logical_expr::TableType;
use datafusion::sql::sqlparser::ast::Ident;
use iceberg_core::catalog::{Catalog, Namespace, TableIdent};
use iceberg_core::scan::Version;
use iceberg_core::{Error, Table};
use parking_lot::RwLock;

use super::{listing, system};
use crate::error::external;
use crate::{IcebergTableProvider, names};

/// Table names by dotted namespace.
type Listing = Arc<RwLock<BTreeMap<String, Vec<String>>>>;

/// An Iceberg catalog as a DataFusion catalog, with a schema for each namespace.
///
/// A table is loaded when a statement names it, so each statement sees the latest commit. A nested
/// namespace is the schema `"a.b"`, and a system table is `t$snapshots`. Views, time travel and DDL
/// need an [`IcebergSession`](crate::IcebergSession).
#[derive(Debug, Clone)]
pub struct IcebergCatalogProvider {
    catalog: Arc<dyn Catalog>,
    listing: Listing,
}

impl IcebergCatalogProvider {
    /// Wraps `catalog` without contacting it.
    pub fn new(catalog: Arc<dyn Catalog>) -> Self {
        Self { catalog, listing: Listing::default() }
    }

    /// Fetches the names of all namespaces and tables.
    ///
    /// DataFusion lists a catalog without waiting, so its `SHOW TABLES` and `information_schema`
    /// show what the last call of this found. Queries do not need it.
    pub async fn refresh(&self) -> Result<()> {
        let mut found = BTreeMap::new();
        for namespace in listing::all_namespaces(self.catalog.as_ref()).await? {
            let tables = listing::tables(self.catalog.as_ref(), &namespace).await?;
            found.insert(
                namespace.to_string(),
                tables.iter().map(|table| table.name().to_owned()).collect(),
            );
        }
        *self.listing.write() = found;
        Ok(())
    }
}

impl CatalogProvider for IcebergCatalogProvider {
    fn schema_names(&self) -> Vec<String> {
        self.listing.read().keys().cloned().collect()
    }

    fn schema(&self, name: &str) -> Option<Arc<dyn SchemaProvider>> {
        Some(Arc::new(NamespaceProvider { parent: self.clone(), name: name.to_owned() }))
    }
}

#[derive(Debug)]
struct NamespaceProvider {
    parent: IcebergCatalogProvider,
    name: String,
}

impl NamespaceProvider {
    /// DataFusion has turned an unquoted name to lower case, so other cases are tried too.
    async fn load(&self, name: &str) -> Result<Option<Table>> {
        let (catalog, namespace) = (&self.parent.catalog, Namespace::from_dotted(&self.name));
        match Table::load(catalog.clone(), &TableIdent::new(namespace.clone(), name)).await {
            Err(Error::NotFound { .. }) => {}
            loaded => return loaded.map(Some).map_err(external),
        }
        let tables = listing::tables(catalog.as_ref(), &namespace).await?;
        let Some(name) = names::find(&Ident::new(name), tables.iter().map(TableIdent::name))?
        else {
            return Ok(None);
        };
        Table::load(catalog.clone(), &TableIdent::new(namespace, name))
            .await
            .map(Some)
            .map_err(external)
    }
}

#[async_trait]
impl SchemaProvider for NamespaceProvider {
    fn table_names(&self) -> Vec<String> {
        self.parent.listing.read().get(&self.name).cloned().unwrap_or_default()
    }

    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        if let Some((table, suffix)) = name.rsplit_once('$')
            && system::NAMES.contains(&suffix)
            && let Some(table) = self.load(table).await?
        {
            return system::provider(table, suffix, Version::Current).map(Some);
        }
        let Some(table) = self.load(name).await? else { return Ok(None) };
        Ok(Some(Arc::new(IcebergTableProvider::new(table)?)))
    }

    async fn table_type(&self, name: &str) -> Result<Option<TableType>> {
        Ok(self.table_exist(name).then_some(TableType::Base))
    }

    fn table_exist(&self, name: &str) -> bool {
        self.parent
            .listing
            .read()
            .get(&self.name)
            .is_some_and(|tables| tables.iter().any(|table| table == name))
    }
}
