use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use iceberg_core::catalog::{self, Catalog, Namespace, TableIdent};
use iceberg_core::commit::{PartitionTerm, TableCreation};
use iceberg_core::maintenance::check_table;
use iceberg_core::manifest::{DataFile, ManifestEntry, Metrics};
use iceberg_core::spec::{Field, Operation, Properties, Schema, Transform, Type};
use iceberg_core::transaction::{SnapshotChange, Transaction};
use iceberg_core::{Error, Result, Table};
use serde_json::{Value, json};
use tempfile::TempDir;

pub struct Warehouse {
    pub folder: TempDir,
    pub catalog: Arc<dyn Catalog>,
}

impl Warehouse {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let catalog =
            catalog::connect("test", folder.path().to_str().unwrap(), Properties::new()).unwrap();
        Self { folder, catalog }
    }

    pub async fn create(&self, name: &str, creation: TableCreation) -> Table {
        Table::create(self.catalog.clone(), &ident(name), creation).await.unwrap()
    }

    /// Table `t (id int, region string)`, partitioned by region.
    pub async fn table(&self, settings: &[(&str, &str)]) -> Table {
        self.create("t", by_region().with_properties(properties(settings))).await
    }
}

pub fn ident(name: &str) -> TableIdent {
    TableIdent::new(Namespace::new(["default"]), name)
}

pub fn unpartitioned() -> TableCreation {
    let fields =
        vec![Field::optional(1, "id", Type::Int), Field::optional(2, "region", Type::String)];
    TableCreation::new(Schema::new(fields).unwrap())
}

pub fn by_region() -> TableCreation {
    unpartitioned().with_partition_field(term("region", Transform::Identity))
}

pub fn path(dotted: &str) -> Vec<String> {
    dotted.split('.').filter(|name| !name.is_empty()).map(str::to_owned).collect()
}

pub fn term(column: &str, transform: Transform) -> PartitionTerm {
    PartitionTerm::new(path(column), transform)
}

pub fn properties(pairs: &[(&str, &str)]) -> Properties {
    pairs.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
}

pub fn local(location: &str) -> PathBuf {
    location.trim_start_matches("file://").into()
}

pub fn plant(file: &Path, contents: &[u8]) {
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(file, contents).unwrap();
}

/// A file of 10 rows and 100 bytes in the table's data folder, with some fields of its description replaced.
pub fn file(table: &Table, name: &str, fields: Value) -> DataFile {
    let mut file = serde_json::to_value(DataFile::default()).unwrap();
    file["path"] = format!("{}/data/{name}", table.metadata().location()).into();
    file["spec_id"] = table.metadata().spec().id().into();
    file["record_count"] = 10.into();
    file["file_size_in_bytes"] = 100.into();
    file.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    plant(&local(file["path"].as_str().unwrap()), &[0; 100]);
    serde_json::from_value(file).unwrap()
}

pub fn data(table: &Table, name: &str, region: &str) -> DataFile {
    file(table, name, json!({"partition": [{"String": region}]}))
}

/// Position deletes of two rows, in the form that the table's version calls for.
pub fn positions(table: &Table, name: &str, of: &DataFile) -> DataFile {
    let mut fields = json!({
        "content": "PositionDeletes", "record_count": 2, "referenced_data_file": of.path(),
        "spec_id": of.spec_id(), "partition": of.partition(),
    });
    if i64::from(table.metadata().format_version()) == 3 {
        let vector = json!({"format": "Puffin", "content_offset": 4, "content_size_in_bytes": 40});
        fields.as_object_mut().unwrap().extend(vector.as_object().unwrap().clone());
    }
    file(table, name, fields)
}

pub fn equality(table: &Table, name: &str, region: &str) -> DataFile {
    file(
        table,
        name,
        json!({"content": "EqualityDeletes", "equality_ids": [1], "partition": [{"String": region}]}),
    )
}

pub async fn try_edit(
    table: &Table,
    edit: impl FnOnce(&mut Transaction) -> Result<()>,
) -> Result<Table> {
    let mut transaction = Transaction::new(table);
    edit(&mut transaction)?;
    transaction.commit().await
}

pub async fn edit(table: &Table, edit: impl FnOnce(&mut Transaction) -> Result<()>) -> Table {
    try_edit(table, edit).await.unwrap()
}

pub async fn try_step(table: &Table, step: impl FnOnce(&mut Transaction)) -> Result<Table> {
    let mut transaction = Transaction::new(table);
    step(&mut transaction);
    transaction.commit().await
}

pub async fn try_commit(table: &Table, change: SnapshotChange) -> Result<Table> {
    try_step(table, |transaction| transaction.add(change)).await
}

pub async fn commit(table: &Table, change: SnapshotChange) -> Table {
    try_commit(table, change).await.unwrap()
}

pub fn adding(operation: Operation, files: &[&DataFile]) -> SnapshotChange {
    SnapshotChange::new(operation).add_files(files.iter().copied().cloned())
}

pub async fn append(table: &Table, files: &[&DataFile]) -> Table {
    commit(table, adding(Operation::Append, files)).await
}

/// One append for each name, in region `eu`.
pub async fn append_each(table: &Table, names: &[&str]) -> Table {
    let mut table = table.clone();
    for name in names {
        table = append(&table, &[&data(&table, name, "eu")]).await;
    }
    table
}

pub fn head(table: &Table) -> i64 {
    table.metadata().current_snapshot().unwrap().id()
}

pub fn summary(table: &Table, key: &str) -> Option<u64> {
    table.metadata().current_snapshot().unwrap().summary_count(key)
}

pub async fn entries_at(table: &Table, reference: &str) -> Vec<ManifestEntry> {
    let mut entries = Vec::new();
    if let Some(snapshot) = table.metadata().snapshot_of_ref(reference) {
        for manifest in table.manifests(snapshot).await.unwrap().iter() {
            entries.extend(table.entries(manifest, Metrics::All).await.unwrap());
        }
    }
    entries.sort_by_key(name);
    entries
}

pub async fn entry(table: &Table, wanted: &str) -> ManifestEntry {
    entries_at(table, "main").await.into_iter().find(|entry| name(entry) == wanted).unwrap()
}

pub fn name(entry: &ManifestEntry) -> String {
    entry.file().path().rsplit('/').next().unwrap().to_owned()
}

pub async fn live_at(table: &Table, reference: &str) -> Vec<String> {
    entries_at(table, reference).await.iter().filter(|entry| entry.is_live()).map(name).collect()
}

/// The names of the latest version's data and delete files, after checking the table.
pub async fn live(table: &Table) -> Vec<String> {
    let latest = table.refresh().await.unwrap();
    assert_eq!(check_table(&latest).await.unwrap(), []);
    live_at(&latest, "main").await
}

pub async fn manifest_count(table: &Table) -> usize {
    table.manifests(table.metadata().current_snapshot().unwrap()).await.unwrap().len()
}

pub fn files_under(folder: &Path) -> BTreeSet<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    entries
        .flat_map(|path| if path.is_dir() { files_under(&path) } else { [path].into() })
        .collect()
}

pub fn files_of(table: &Table) -> BTreeSet<PathBuf> {
    files_under(&local(table.metadata().location()))
}

/// The table as if another writer had stored this edit of its metadata.
pub async fn rewritten(
    warehouse: &Warehouse,
    table: &Table,
    edit: impl FnOnce(&mut Value),
) -> Table {
    let mut json = serde_json::to_value(table.metadata()).unwrap();
    edit(&mut json);
    let location =
        format!("{}/00900-{}.metadata.json", table.metadata_folder(), uuid::Uuid::new_v4());
    plant(&local(&location), json.to_string().as_bytes());
    warehouse.catalog.drop_table(table.ident().unwrap()).await.unwrap();
    Table::register(warehouse.catalog.clone(), table.ident().unwrap(), &location).await.unwrap()
}

#[track_caller]
pub fn assert_refused<T>(outcome: Result<T>, cause: &str) {
    let message = outcome.err().expect("it succeeded").to_string();
    assert!(message.contains(cause), "{message}");
}

#[track_caller]
pub fn assert_conflict(outcome: Result<Table>, cause: &str) {
    assert!(matches!(outcome, Err(Error::Conflict(_))), "{:?}", outcome.map(|table| table.name()));
    assert_refused(outcome, cause);
}
