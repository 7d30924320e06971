//! What a transaction makes of a catalog that refuses, fails or does not answer.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use iceberg_core::catalog::{Catalog, Namespace, TableIdent, TableState, View, ViewDefinition};
use iceberg_core::commit::{Commit, TableCreation};
use iceberg_core::spec::Operation::Append;
use iceberg_core::spec::Properties;
use iceberg_core::storage::Storage;
use iceberg_core::{Error, Result, Table};
use serde_json::json;

use super::fixture::*;

#[derive(Clone, Copy, Debug)]
enum Fault {
    /// Commits, and then reports an error.
    After(fn(String) -> Error),
    /// Reports an error instead of committing.
    Instead(fn(String) -> Error),
}

/// A catalog whose next commits go wrong in the given ways.
#[derive(Debug)]
struct Unreliable {
    inner: Arc<dyn Catalog>,
    faults: Mutex<VecDeque<Fault>>,
    commits: Mutex<Vec<Commit>>,
}

fn unreliable(warehouse: &Warehouse, faults: &[Fault]) -> Arc<Unreliable> {
    let faults = Mutex::new(faults.iter().copied().collect());
    Arc::new(Unreliable { inner: warehouse.catalog.clone(), faults, commits: Mutex::default() })
}

macro_rules! delegate {
    ($($method:ident($($argument:ident: $ty:ty),*) -> $output:ty;)*) => {
        #[async_trait]
        impl Catalog for Unreliable {
            fn name(&self) -> &str {
                self.inner.name()
            }

            async fn commit_table(&self, table: &TableIdent, commit: Commit) -> Result<TableState> {
                self.commits.lock().unwrap().push(commit.clone());
                let fault = self.faults.lock().unwrap().pop_front();
                match fault {
                    None => self.inner.commit_table(table, commit).await,
                    Some(Fault::After(error)) => self.inner.commit_table(table, commit).await.and(Err(error("injected".into()))),
                    Some(Fault::Instead(error)) => Err(error("injected".into())),
                }
            }

            $(async fn $method(&self, $($argument: $ty),*) -> Result<$output> {
                self.inner.$method($($argument),*).await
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
    register_table(table: &TableIdent, metadata_location: &str) -> TableState;
    rename_table(from: &TableIdent, to: &TableIdent) -> ();
    drop_table(table: &TableIdent) -> ();
    load_view(view: &TableIdent) -> View;
    create_view(view: &TableIdent, definition: ViewDefinition, replace: bool) -> ();
    drop_view(view: &TableIdent) -> ();
}

const IMPATIENT: [(&str, &str); 2] =
    [("commit.status-check.min-wait-ms", "0"), ("commit.retry.min-wait-ms", "0")];

/// Appends to a table that exists or is only staged.
async fn append_through(
    catalog: &Arc<Unreliable>,
    staged: bool,
    settings: &[(&str, &str)],
) -> (Table, Result<Table>) {
    let creation =
        by_region().with_properties(properties(&IMPATIENT)).with_properties(properties(settings));
    let table = if staged {
        Table::stage(catalog.clone(), &ident("t"), creation).await.unwrap()
    } else {
        Table::create(catalog.inner.clone(), &ident("t"), creation).await.unwrap();
        Table::load(catalog.clone(), &ident("t")).await.unwrap()
    };
    let outcome = try_commit(&table, adding(Append, &[&data(&table, "a", "eu")])).await;
    (table, outcome)
}

fn avro_files(table: &Table) -> usize {
    files_of(table).iter().filter(|file| file.extension() == Some("avro".as_ref())).count()
}

#[tokio::test]
async fn a_commit_that_landed_is_recognised_whatever_the_answer() {
    for staged in [false, true] {
        for error in [Error::CommitUnknown, Error::Conflict] {
            let warehouse = Warehouse::new();
            let catalog = unreliable(&warehouse, &[Fault::After(error)]);
            let table = append_through(&catalog, staged, &[]).await.1.unwrap();
            assert_eq!(live(&table).await, ["a"]);
            assert_eq!(catalog.commits.lock().unwrap().len(), 1);
        }
    }
}

#[tokio::test]
async fn an_unknown_outcome_deletes_nothing_so_a_late_request_is_whole() {
    for staged in [false, true] {
        let warehouse = Warehouse::new();
        let catalog = unreliable(&warehouse, &[Fault::Instead(Error::CommitUnknown)]);
        let outcome = append_through(&catalog, staged, &[]).await.1;
        assert!(matches!(outcome, Err(Error::CommitUnknown(_))));

        let late = catalog.commits.lock().unwrap().pop().unwrap();
        warehouse.catalog.commit_table(&ident("t"), late).await.unwrap();
        assert_eq!(
            live(&Table::load(warehouse.catalog.clone(), &ident("t")).await.unwrap()).await,
            ["a"]
        );
    }
}

#[tokio::test]
async fn a_definite_failure_leaves_no_manifest() {
    for staged in [false, true] {
        let warehouse = Warehouse::new();
        let (table, outcome) =
            append_through(&unreliable(&warehouse, &[Fault::Instead(Error::Invalid)]), staged, &[])
                .await;
        assert_refused(outcome, "injected");
        assert_eq!(avro_files(&table), 0);
    }
}

#[tokio::test]
async fn retries_end_when_the_table_says_so_or_nobody_makes_progress() {
    for (settings, attempts) in [(&[("commit.retry.num-retries", "2")][..], 4), (&[], 9)] {
        let warehouse = Warehouse::new();
        let catalog = unreliable(&warehouse, &[Fault::Instead(Error::Conflict); 20]);
        let (table, outcome) = append_through(&catalog, false, settings).await;
        assert_conflict(outcome, &format!("gave up after {attempts} attempts"));
        assert_eq!((catalog.commits.lock().unwrap().len(), avro_files(&table)), (attempts, 0));
    }
}

#[tokio::test]
async fn a_commit_is_the_body_of_a_rest_request() {
    let warehouse = Warehouse::new();
    let catalog = unreliable(&warehouse, &[]);
    let table = append_through(&catalog, false, &[]).await.1.unwrap();
    let commit = catalog.commits.lock().unwrap().pop().unwrap();
    let body = serde_json::to_value(&commit).unwrap();

    assert_eq!(
        body["requirements"][0],
        json!({"type": "assert-table-uuid", "uuid": table.metadata().uuid()})
    );
    let first_commit =
        json!({"type": "assert-ref-snapshot-id", "ref": "main", "snapshot-id": null});
    assert!(body["requirements"].as_array().unwrap().contains(&first_commit), "{body}");
    assert_eq!(body["updates"][0]["action"], "add-snapshot");
    assert_eq!(
        body["updates"][1],
        json!({"action": "set-snapshot-ref", "ref-name": "main", "snapshot-id": head(&table), "type": "branch"})
    );
    assert_eq!(serde_json::from_value::<Commit>(body).unwrap(), commit);

    let creation = serde_json::to_value(Commit::create(table.metadata())).unwrap();
    assert_eq!(creation["requirements"], json!([{"type": "assert-create"}]));
    assert_eq!(creation["updates"][3], json!({"action": "set-current-schema", "schema-id": -1}));
}
