//! A tracing span around each call to a catalog.

use std::sync::Arc;

use async_trait::async_trait;
use tracing::Instrument;

use crate::Result;
use crate::commit::{Commit, TableCreation};
use crate::ident::{Namespace, TableIdent};
use crate::spec::Properties;
use crate::storage::Storage;
use crate::table::{
    Adoption, Atomicity, Catalog, Entries, Entry, EntryChange, HiveTable, TableState,
};
use crate::view::{View, ViewDefinition};

#[derive(Debug)]
pub(super) struct Traced(pub(super) Arc<dyn Catalog>);

/// The argument after `about` is recorded. Others, such as properties, may hold secrets.
macro_rules! trace {
    ($($method:ident($($argument:ident: $ty:ty),*) -> $output:ty $(, about $subject:ident)?;)*) => {
        #[async_trait]
        impl Catalog for Traced {
            fn name(&self) -> &str {
                self.0.name()
            }

            fn can_remove_main_branch(&self) -> bool {
                self.0.can_remove_main_branch()
            }

            async fn storage(&self) -> Result<Storage> {
                self.0.storage().await
            }

            async fn atomicity(&self) -> Result<Atomicity> {
                self.0.atomicity().await
            }

            $(async fn $method(&self, $($argument: $ty),*) -> Result<$output> {
                let span = tracing::debug_span!(stringify!($method), catalog = self.name() $(, name = %$subject)?);
                self.0.$method($($argument),*).instrument(span).await
            })*
        }
    };
}

trace! {
    list_namespaces(parent: Option<&Namespace>) -> Vec<Namespace>;
    create_namespace(namespace: &Namespace, properties: Properties) -> (), about namespace;
    drop_namespace(namespace: &Namespace) -> (), about namespace;
    namespace_properties(namespace: &Namespace) -> Properties, about namespace;
    update_namespace_properties(namespace: &Namespace, set: Properties, remove: &[String]) -> (), about namespace;
    list_tables(namespace: &Namespace) -> Vec<TableIdent>, about namespace;
    names_ignoring_case(name: &TableIdent) -> Option<Vec<String>>, about name;
    load_table(table: &TableIdent) -> TableState, about table;
    stage_table(table: &TableIdent, creation: TableCreation) -> TableState, about table;
    commit_table(table: &TableIdent, commit: Commit) -> TableState, about table;
    register_table(table: &TableIdent, metadata_file: &str) -> TableState, about table;
    rename_table(from: &TableIdent, to: &TableIdent) -> (), about from;
    drop_table(table: &TableIdent) -> (), about table;
    purge_table(table: &TableIdent) -> bool, about table;
    list_views(namespace: &Namespace) -> Vec<TableIdent>, about namespace;
    load_view(view: &TableIdent) -> View, about view;
    create_view(view: &TableIdent, definition: ViewDefinition, replace: bool) -> (), about view;
    update_view_properties(view: &TableIdent, set: Properties, remove: &[String]) -> (), about view;
    rename_view(from: &TableIdent, to: &TableIdent) -> (), about from;
    drop_view(view: &TableIdent) -> (), about view;
    adopt_copied() -> Vec<Adoption>;
    load_hive_table(name: &TableIdent) -> Option<HiveTable>, about name;
    rename_hive_table(from: &TableIdent, to: Option<&TableIdent>) -> (), about from;
    commit_transaction(changes: Vec<EntryChange>) -> ();
    load_entries(names: Option<&[TableIdent]>) -> Entries;
    load_table_at(table: &TableIdent, entry: &Entry) -> TableState, about table;
    load_view_at(entry: &Entry) -> View;
}
