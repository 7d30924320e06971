//! Every method of [`Catalog`](super::Catalog), for the catalogs that wrap another.

/// Implements `Catalog` for a type with a field `inner`. Each call goes through the macro `$around`, which is given
/// the wrapper, the effect of the call, its name, the argument that it is about, and the future.
macro_rules! delegate {
    ($wrapper:ty, $around:ident) => {
        const _: () = {
            use $crate::catalog::*;
            use $crate::commit::{Commit, TableCreation};
            use $crate::spec::Properties;

            delegate! { @methods $wrapper, $around,
                reads list_namespaces(parent: Option<&Namespace>) -> Vec<Namespace>;
                prepares create_namespace(namespace: &Namespace, properties: Properties) -> (), about namespace;
                commits drop_namespace(namespace: &Namespace) -> (), about namespace;
                reads namespace_properties(namespace: &Namespace) -> Properties, about namespace;
                commits update_namespace_properties(namespace: &Namespace, set: Properties, remove: &[String]) -> (), about namespace;
                reads list_tables(namespace: &Namespace) -> Vec<TableIdent>, about namespace;
                reads names_ignoring_case(name: &TableIdent) -> Option<Vec<String>>, about name;
                reads load_table(table: &TableIdent) -> TableState, about table;
                reads stage_table(table: &TableIdent, creation: TableCreation) -> TableState, about table;
                commits commit_table(table: &TableIdent, commit: Commit) -> TableState, about table;
                commits register_table(table: &TableIdent, metadata_file: &str) -> TableState, about table;
                commits rename_table(from: &TableIdent, to: &TableIdent) -> (), about from;
                commits drop_table(table: &TableIdent) -> (), about table;
                commits purge_table(table: &TableIdent) -> bool, about table;
                reads list_views(namespace: &Namespace) -> Vec<TableIdent>, about namespace;
                reads load_view(view: &TableIdent) -> View, about view;
                reads load_view_state(view: &TableIdent) -> ViewState, about view;
                commits commit_view(view: &TableIdent, commit: ViewCommit) -> ViewState, about view;
                commits create_view(view: &TableIdent, definition: ViewDefinition, replace: bool) -> (), about view;
                commits update_view_properties(view: &TableIdent, set: Properties, remove: &[String]) -> (), about view;
                commits rename_view(from: &TableIdent, to: &TableIdent) -> (), about from;
                commits drop_view(view: &TableIdent) -> (), about view;
                commits adopt_copied() -> Vec<Adoption>;
                reads load_hive_table(name: &TableIdent) -> Option<HiveTable>, about name;
                commits rename_hive_table(from: &TableIdent, to: Option<&TableIdent>) -> (), about from;
                commits commit_transaction(changes: Vec<EntryChange>) -> ();
                reads load_entries(names: Option<&[TableIdent]>) -> Entries;
                reads load_table_at(table: &TableIdent, entry: &Entry) -> TableState, about table;
                reads load_view_at(entry: &Entry) -> View;
            }
        };
    };
    (@methods $wrapper:ty, $around:ident,
     $($effect:ident $method:ident($($argument:ident: $ty:ty),*) -> $output:ty $(, about $subject:ident)?;)*) => {
        #[async_trait::async_trait]
        impl Catalog for $wrapper {
            fn name(&self) -> &str {
                self.inner.name()
            }

            fn warehouse(&self) -> Option<&str> {
                self.inner.warehouse()
            }

            fn can_remove_main_branch(&self) -> bool {
                self.inner.can_remove_main_branch()
            }

            async fn storage(&self) -> $crate::Result<$crate::storage::Storage> {
                self.inner.storage().await
            }

            async fn atomicity(&self) -> $crate::Result<Atomicity> {
                self.inner.atomicity().await
            }

            $(async fn $method(&self, $($argument: $ty),*) -> $crate::Result<$output> {
                $around!(self, $effect, $method, [$($subject)?], self.inner.$method($($argument),*))
            })*
        }
    };
}
