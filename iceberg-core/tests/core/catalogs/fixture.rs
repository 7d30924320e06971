use std::any::Any;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{AsArray, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::Int64Type;
use futures::TryStreamExt;
use iceberg_core::catalog::{self, Catalog, Namespace, TableIdent, ViewDefinition};
use iceberg_core::columnar::schema_to_arrow;
use iceberg_core::commit::{Commit, PartitionTerm, TableCreation, TableRequirement, TableUpdate};
use iceberg_core::maintenance::drop_and_purge;
use iceberg_core::read::FileReader;
use iceberg_core::spec::{Field, Properties, Schema, Transform, Type};
use iceberg_core::{Result, Table};

/// A place where a catalog lives, and what a catalog of its kind can do.
pub struct Site {
    pub uri: String,
    pub properties: Properties,
    pub lacks: &'static [Feature],
    /// Folders and servers that must outlive the test.
    pub keep: Vec<Box<dyn Any + Send + Sync>>,
}

#[derive(PartialEq)]
pub enum Feature {
    Views,
    NestedNamespaces,
    NamespaceChanges,
    Rename,
    Register,
    /// Choosing a table's folder.
    Location,
    /// Keeping a new table hidden until its first commit.
    Staging,
    /// Format versions 1 and 3.
    OtherVersions,
    /// Dropping a table without its files.
    PlainDrop,
    Purge,
    ViewDrop,
    /// Listing a table's folder.
    Listing,
    /// Committing to several tables, where the catalog claims to.
    Transactions,
    /// Being opened a second time.
    Persistence,
}

impl Site {
    pub fn new(uri: impl Into<String>, settings: &[(&str, &str)]) -> Self {
        Self { uri: uri.into(), properties: properties(settings), lacks: &[], keep: Vec::new() }
    }

    pub fn lacking(self, lacks: &'static [Feature]) -> Self {
        Self { lacks, ..self }
    }

    pub fn keeping(mut self, value: impl Any + Send + Sync) -> Self {
        self.keep.push(Box::new(value));
        self
    }

    pub fn with(mut self, settings: Properties) -> Self {
        self.properties.extend(settings);
        self
    }

    pub fn memory() -> Self {
        Self::new("memory:", &[]).lacking(&[Feature::Persistence])
    }

    pub fn folder() -> Self {
        let folder = Folder::new();
        Self::new(folder.at("a warehouse"), &[]).keeping(folder)
    }

    pub fn hadoop() -> Self {
        let folder = Folder::new();
        let site = Self::new(format!("hadoop:{}", folder.at("warehouse")), &[]);
        site.lacking(&[Feature::Views, Feature::Rename, Feature::Register, Feature::Location])
            .keeping(folder)
    }

    pub fn sqlite_v0() -> Self {
        let folder = Folder::new();
        let site =
            Self::new(format!("sqlite:{}", folder.at("old.db")), &[("jdbc.schema-version", "V0")]);
        site.lacking(&[Feature::Views]).keeping(folder)
    }

    pub fn has(&self, feature: Feature) -> bool {
        !self.lacks.contains(&feature)
    }

    /// Drops a table in the way that the catalog allows.
    pub async fn drop(&self, place: &Place, name: &str) -> Result<()> {
        match self.has(Feature::PlainDrop) {
            true => place.catalog.drop_table(&place.name(name)).await,
            false => drop_and_purge(&place.load(name).await?).await,
        }
    }

    pub fn connect(&self) -> Arc<dyn Catalog> {
        catalog::connect("test", &self.uri, self.properties.clone()).unwrap()
    }

    /// Opens the catalog, with a namespace that no other test uses.
    pub async fn open(&self) -> Place {
        let name = format!("n{}", uuid::Uuid::new_v4().simple());
        let place = Place { catalog: self.connect(), namespace: Namespace::new([name]) };
        place.catalog.create_namespace(&place.namespace, Properties::new()).await.unwrap();
        place
    }
}

/// One namespace of a catalog.
#[derive(Clone)]
pub struct Place {
    pub catalog: Arc<dyn Catalog>,
    pub namespace: Namespace,
}

impl Place {
    /// The namespace `default` of the catalog at `uri`.
    pub fn at(uri: &str) -> Self {
        Self { catalog: Site::new(uri, &[]).connect(), namespace: Namespace::new(["default"]) }
    }

    pub fn name(&self, name: &str) -> TableIdent {
        TableIdent::new(self.namespace.clone(), name)
    }

    pub async fn try_create(&self, name: &str, creation: TableCreation) -> Result<Table> {
        Table::create(self.catalog.clone(), &self.name(name), creation).await
    }

    pub async fn create(&self, name: &str) -> Table {
        self.try_create(name, creation()).await.unwrap()
    }

    pub async fn load(&self, name: &str) -> Result<Table> {
        Table::load(self.catalog.clone(), &self.name(name)).await
    }

    pub async fn ids(&self, name: &str) -> Vec<i64> {
        ids(&self.load(name).await.unwrap()).await
    }

    pub async fn table_names(&self) -> Vec<String> {
        let tables = self.catalog.list_tables(&self.namespace).await.unwrap();
        tables.iter().map(|table| table.name().to_owned()).collect()
    }

    pub fn view(&self, sql: &str, dialect: &str) -> ViewDefinition {
        ViewDefinition::new(sql, dialect, schema(), self.namespace.clone())
    }
}

/// A temporary folder, by its real path.
pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn at(&self, relative: &str) -> String {
        format!("{}/{relative}", self.0.path().canonicalize().unwrap().display())
    }
}

pub fn properties(pairs: &[(&str, &str)]) -> Properties {
    pairs.iter().map(|(key, value)| ((*key).to_owned(), (*value).to_owned())).collect()
}

pub fn schema() -> Schema {
    Schema::new(vec![
        Field::optional(1, "id", Type::Long),
        Field::optional(2, "city", Type::String),
    ])
    .unwrap()
}

pub fn creation() -> TableCreation {
    TableCreation::new(schema())
        .with_partition_field(PartitionTerm::new(vec!["city".to_owned()], Transform::Identity))
}

/// Adds one row, in a partition whose folder name needs escaping.
pub async fn try_append(table: &Table, id: i64) -> Result<Table> {
    let (id, city) = (Int64Array::from(vec![id]), StringArray::from(vec!["a/b c#%"]));
    let batch =
        RecordBatch::try_from_iter([("id", Arc::new(id) as _), ("city", Arc::new(city) as _)])
            .unwrap();
    table.append([batch]).await
}

pub async fn append(table: &Table, id: i64) -> Table {
    try_append(table, id).await.unwrap()
}

/// The ids in a table's data files, sorted.
pub async fn ids(table: &Table) -> Vec<i64> {
    let schema = Schema::new(table.metadata().schema().fields()[..1].to_vec()).unwrap();
    let reader = FileReader::new(table, &schema, schema_to_arrow(&schema)).unwrap();
    let mut ids = Vec::new();
    for task in table.scan().plan().await.unwrap().tasks {
        for batch in reader.read(task.file()).try_collect::<Vec<_>>().await.unwrap() {
            ids.extend(batch.column(0).as_primitive::<Int64Type>().values());
        }
    }
    ids.sort_unstable();
    ids
}

/// A commit that sets a property, provided that the table is still the one that was loaded.
pub fn setting(table: &Table, key: &str, value: &str) -> Commit {
    let same_table = TableRequirement::Uuid { uuid: table.metadata().uuid() };
    Commit::new(
        vec![same_table],
        vec![TableUpdate::SetProperties { updates: properties(&[(key, value)]) }],
    )
}

/// The message of a call that must fail.
pub fn message<T>(outcome: Result<T>) -> String {
    outcome.err().expect("the call should have failed").to_string()
}

#[track_caller]
pub fn assert_fails<T>(outcome: Result<T>, expected: &str) {
    let message = message(outcome);
    assert!(message.contains(expected), "expected {expected:?} in {message:?}");
}

pub fn path_of(location: &str) -> PathBuf {
    location.trim_start_matches("file://").into()
}

/// Every file under a folder with its contents, by relative path.
pub fn contents(folder: impl AsRef<Path>) -> Vec<(PathBuf, Vec<u8>)> {
    let (mut files, mut pending) = (Vec::new(), vec![folder.as_ref().to_owned()]);
    while let Some(path) = pending.pop() {
        match fs::read_dir(&path) {
            Ok(entries) => pending.extend(entries.map(|entry| entry.unwrap().path())),
            Err(_) => files.extend(
                fs::read(&path)
                    .map(|bytes| (path.strip_prefix(&folder).unwrap().to_owned(), bytes)),
            ),
        }
    }
    files.sort();
    files
}

pub fn copy_folder(from: impl AsRef<Path>, to: impl AsRef<Path>) {
    for (relative, bytes) in contents(from) {
        let copy = to.as_ref().join(relative);
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::write(copy, bytes).unwrap();
    }
}
