//! A catalog whose every call can be counted, delayed or failed.

use std::sync::Arc;

use async_trait::async_trait;
use iceberg_core::catalog::{
    Adoption, Atomicity, Catalog, Entries, Entry, EntryChange, Namespace, TableIdent, TableState,
    View, ViewDefinition, connect_with_storage,
};
use iceberg_core::commit::{Commit, TableCreation};
use iceberg_core::spec::Properties;
use iceberg_core::storage::Storage;
use iceberg_core::{Error, Result};

use crate::{Call, Watcher, watched};

/// The catalog `demo` at `uri`, with cold caches. `watcher` sees the calls to it and to its storage.
///
/// An error before a call is a refusal, and one after it a lost reply.
pub fn watched_catalog(uri: &str, watcher: Arc<dyn Watcher>) -> Arc<dyn Catalog> {
    let storage = watched(Arc::clone(&watcher));
    let catalog = connect_with_storage("demo", uri, Properties::new(), storage).unwrap();
    Arc::new(WatchedCatalog { catalog, watcher })
}

#[derive(Debug)]
struct WatchedCatalog {
    catalog: Arc<dyn Catalog>,
    watcher: Arc<dyn Watcher>,
}

impl WatchedCatalog {
    async fn call<T>(
        &self,
        method: &'static str,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let call = Call { method, path: String::new() };
        let refused = |cause: object_store::Error| Error::Catalog {
            catalog: self.name().to_owned(),
            cause: cause.to_string(),
        };
        self.watcher.before(&call).await.map_err(refused)?;
        let result = work.await?;
        self.watcher.after(&call).await.map_err(|cause| match call.is_read() {
            true => refused(cause),
            false => Error::CommitUnknown(cause.to_string()),
        })?;
        Ok(result)
    }
}

macro_rules! delegate {
    ($($method:ident($($argument:ident: $ty:ty),*) -> $output:ty;)*) => {
        #[async_trait]
        impl Catalog for WatchedCatalog {
            fn name(&self) -> &str {
                self.catalog.name()
            }

            async fn atomicity(&self) -> Result<Atomicity> {
                self.catalog.atomicity().await
            }

            async fn adopt_copied(&self) -> Result<Vec<Adoption>> {
                self.catalog.adopt_copied().await
            }

            $(async fn $method(&self, $($argument: $ty),*) -> Result<$output> {
                self.call(stringify!($method), self.catalog.$method($($argument),*)).await
            })*
        }
    };
}

delegate! {
    storage() -> Storage;
    list_namespaces(parent: Option<&Namespace>) -> Vec<Namespace>;
    create_namespace(namespace: &Namespace, properties: Properties) -> ();
    drop_namespace(namespace: &Namespace) -> ();
    namespace_properties(namespace: &Namespace) -> Properties;
    update_namespace_properties(namespace: &Namespace, set: Properties, remove: &[String]) -> ();
    list_tables(namespace: &Namespace) -> Vec<TableIdent>;
    load_table(table: &TableIdent) -> TableState;
    stage_table(table: &TableIdent, creation: TableCreation) -> TableState;
    commit_table(table: &TableIdent, commit: Commit) -> TableState;
    register_table(table: &TableIdent, metadata_file: &str) -> TableState;
    update_view_properties(view: &TableIdent, set: Properties, remove: &[String]) -> ();
    rename_view(from: &TableIdent, to: &TableIdent) -> ();
    rename_table(from: &TableIdent, to: &TableIdent) -> ();
    drop_table(table: &TableIdent) -> ();
    list_views(namespace: &Namespace) -> Vec<TableIdent>;
    load_view(view: &TableIdent) -> View;
    create_view(view: &TableIdent, definition: ViewDefinition, replace: bool) -> ();
    drop_view(view: &TableIdent) -> ();
    commit_transaction(changes: Vec<EntryChange>) -> ();
    load_entries(names: Option<&[TableIdent]>) -> Entries;
    load_table_at(table: &TableIdent, entry: &Entry) -> TableState;
    load_view_at(entry: &Entry) -> View;
}
