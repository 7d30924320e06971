use std::fs;

use iceberg_core::Table;
use iceberg_core::maintenance::{ProblemKind, check_table};
use iceberg_core::spec::Operation::Delete;
use iceberg_core::transaction::SnapshotChange;

use super::fixture::*;

async fn problems(table: &Table) -> Vec<(ProblemKind, String)> {
    check_table(table)
        .await
        .unwrap()
        .into_iter()
        .map(|problem| (problem.kind, problem.location))
        .collect()
}

#[tokio::test]
async fn missing_and_resized_files_are_found_in_any_snapshot() {
    let warehouse = Warehouse::new();
    let table = warehouse.table(&[]).await;
    let (a, b) = (data(&table, "a", "eu"), data(&table, "b", "eu"));
    let first = append(&table, &[&a, &b]).await;
    let table = commit(&first, SnapshotChange::new(Delete).remove_files([a.clone()])).await;
    assert_eq!(problems(&table).await, []);

    fs::remove_file(local(a.path())).unwrap();
    fs::write(local(b.path()), b"short").unwrap();
    let found = check_table(&table).await.unwrap();
    assert_eq!(
        found.iter().map(|problem| problem.snapshot_id).collect::<Vec<_>>(),
        [head(&first), head(&table)]
    );
    assert_eq!(
        problems(&table).await,
        [(ProblemKind::MissingFile, a.path().into()), (ProblemKind::WrongSize, b.path().into())]
    );

    // The cache still has it.
    let list = table.metadata().current_snapshot().unwrap().manifest_list().unwrap();
    fs::remove_file(local(list)).unwrap();
    assert!(problems(&table).await.contains(&(ProblemKind::MissingFile, list.into())));
}

#[tokio::test]
async fn a_damaged_manifest_list_is_a_problem_not_an_error() {
    let warehouse = Warehouse::new();
    let table = append_each(&warehouse.table(&[]).await, &["a"]).await;
    let list = table.metadata().current_snapshot().unwrap().manifest_list().unwrap();
    fs::write(local(list), b"not Avro").unwrap();
    assert_eq!(problems(&table).await, [(ProblemKind::UnreadableFile, list.into())]);
}

#[tokio::test]
async fn duplicates_wrong_totals_and_broken_references_are_found() {
    let warehouse = Warehouse::new();
    let table = append_each(&warehouse.table(&[]).await, &["a", "a"]).await;
    let table = rewritten(&warehouse, &table, |json| {
        json["snapshots"][0]["schema-id"] = 9.into();
        json["snapshots"][1]["summary"]["total-records"] = "7".into();
    })
    .await;
    let kinds: Vec<_> = problems(&table).await.into_iter().map(|(kind, _)| kind).collect();
    assert_eq!(
        kinds,
        [ProblemKind::DuplicateEntry, ProblemKind::BrokenReference, ProblemKind::WrongCount]
    );
}
