//! Listing a catalog, where a namespace that is not there is simply empty.

use datafusion::error::Result;
use iceberg_core::Error;
use iceberg_core::catalog::{Catalog, Namespace, TableIdent};

use crate::error::external;

/// `Invalid` and `Unsupported` are how a catalog refuses a name that it could never hold.
fn or_empty<T: Default>(result: Result<T, Error>) -> Result<T> {
    match result {
        Err(Error::NotFound { .. } | Error::Invalid(_) | Error::Unsupported(_)) => Ok(T::default()),
        result => result.map_err(external),
    }
}

/// Whether there is such a namespace.
pub async fn has_namespace(catalog: &dyn Catalog, namespace: &Namespace) -> Result<bool> {
    or_empty(catalog.namespace_properties(namespace).await.map(|_| true))
}

pub(crate) async fn namespaces(
    catalog: &dyn Catalog,
    parent: Option<&Namespace>,
) -> Result<Vec<Namespace>> {
    let listed = catalog.list_namespaces(parent).await;
    if parent.is_some() { or_empty(listed) } else { listed.map_err(external) }
}

/// The namespaces at every depth, sorted.
pub async fn all_namespaces(catalog: &dyn Catalog) -> Result<Vec<Namespace>> {
    namespaces_under(catalog, None).await
}

/// The namespaces at every depth below `top`, sorted.
pub(crate) async fn namespaces_under(
    catalog: &dyn Catalog,
    top: Option<&Namespace>,
) -> Result<Vec<Namespace>> {
    iceberg_core::all_namespaces(catalog, top).await.map_err(external)
}

/// The tables in a namespace.
pub async fn tables(catalog: &dyn Catalog, namespace: &Namespace) -> Result<Vec<TableIdent>> {
    or_empty(catalog.list_tables(namespace).await)
}

/// The views in a namespace.
pub async fn views(catalog: &dyn Catalog, namespace: &Namespace) -> Result<Vec<TableIdent>> {
    or_empty(catalog.list_views(namespace).await)
}

/// The names of the tables, and then of the views.
pub(crate) async fn relation_names(
    catalog: &dyn Catalog,
    namespace: &Namespace,
) -> Result<Vec<String>> {
    let (tables, views) =
        futures::try_join!(tables(catalog, namespace), views(catalog, namespace))?;
    Ok(tables.iter().chain(&views).map(|ident| ident.name().to_owned()).collect())
}

/// Names of tables and views, among which are all that equal this one but for case.
pub(crate) async fn names_near(catalog: &dyn Catalog, name: &TableIdent) -> Result<Vec<String>> {
    match or_empty(catalog.names_ignoring_case(name).await)? {
        Some(names) => Ok(names),
        None => relation_names(catalog, name.namespace()).await,
    }
}
