//! A warehouse that can be put back as it was, and described whole.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use iceberg_core::Table;
use iceberg_core::catalog::Catalog;
use iceberg_core::maintenance::check_table;
use iceberg_datafusion::{IcebergSession, SessionOptions, script};
use tempfile::TempDir;
use tests::{Watcher, backdate, cells, files_under, watched_catalog};

use super::cases::{Case, SETUP};
use super::injector::Injector;

pub struct Site {
    folder: TempDir,
    uri: String,
    saved: BTreeMap<PathBuf, Vec<u8>>,
    /// The rows of each snapshot and schema seen so far. `check_table` vouches for their files from then on.
    rows: HashMap<(i64, i32), Vec<Vec<String>>>,
    /// The statement, with its variables filled in.
    pub statement: String,
}

fn session_on(catalog: Arc<dyn Catalog>) -> IcebergSession {
    let session = IcebergSession::new(SessionOptions::default()).unwrap();
    session.attach_catalog(catalog).unwrap();
    session
}

impl Site {
    /// Sets the scene for a case, in a catalog whose URI starts with `scheme`.
    pub async fn new(scheme: &str, case: &Case) -> Self {
        let folder = TempDir::new().unwrap();
        let path = folder.path().to_str().unwrap().to_owned();
        let (uri, statement) = (format!("{scheme}{path}/w"), String::new());
        let mut site =
            Self { folder, uri, saved: BTreeMap::new(), rows: HashMap::new(), statement };
        let session = site.session(Arc::new(Injector::default()));
        let run = async |statements: &str| {
            let statements =
                statements.replace("$dir", &path).replace("$properties", case.properties);
            for statement in script::split(&statements) {
                let text = statement.text();
                cells(&session, text).await.expect(text);
            }
        };
        run(SETUP).await;
        let first = session.load_table("t").await.unwrap();
        if case.statement.contains("remove_orphan_files") {
            let orphan = format!("{path}/w/default/t/metadata/{}-m0.avro", first.metadata().uuid());
            fs::write(orphan, "Obj").unwrap();
        }
        run(case.before).await;
        let latest = session.load_table("t").await.unwrap_or(first.clone());
        let (oldest, newest) = (first.metadata().snapshots(), latest.metadata().snapshots());
        site.statement = case
            .statement
            .replace("$dir", &path)
            .replace("$properties", case.properties)
            .replace("$file", first.metadata_file().unwrap())
            .replace("$oldest", &oldest[0].id().to_string())
            .replace("$newest", &newest.last().unwrap().id().to_string())
            .replace("$time", &oldest[0].timestamp_ms().to_string());
        if case.statement.contains("adopt_warehouse") {
            fs::rename(format!("{path}/w"), format!("{path}/moved")).unwrap();
            site.uri = format!("{scheme}{path}/moved");
        }
        site.saved = site.files().map(|file| (file.clone(), fs::read(file).unwrap())).collect();
        site
    }

    /// A new session, which shares no cache with any other.
    pub fn session(&self, watcher: Arc<dyn Watcher>) -> IcebergSession {
        session_on(watched_catalog(&self.uri, watcher))
    }

    fn files(&self) -> impl Iterator<Item = PathBuf> + use<> {
        files_under(self.folder.path()).into_iter()
    }

    pub fn restore(&self) {
        fs::remove_dir_all(self.folder.path()).unwrap();
        for (file, contents) in &self.saved {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, contents).unwrap();
        }
        backdate(self.folder.path());
    }

    pub fn new_files(&self) -> Vec<PathBuf> {
        self.files().filter(|file| !self.saved.contains_key(file)).collect()
    }

    /// All that a newcomer finds in the catalog, less the ids and times that differ from run to run.
    pub async fn describe(&mut self) -> Result<Vec<String>, Box<dyn std::error::Error>> {
        let catalog = watched_catalog(&self.uri, Arc::new(Injector::default()));
        let mut lines = Vec::new();
        for namespace in catalog.list_namespaces(None).await? {
            let properties = catalog.namespace_properties(&namespace).await?;
            lines.push(format!("namespace {namespace} {properties:?}"));
            for name in catalog.list_views(&namespace).await? {
                let view = catalog.load_view(&name).await?;
                lines.push(format!("view {name} {:?}", Vec::from_iter(view.representations())));
            }
            for name in catalog.list_tables(&namespace).await? {
                let table = Table::load(Arc::clone(&catalog), &name).await?;
                if let Some(problem) = check_table(&table).await?.first() {
                    return Err(format!("check_table: {problem:?}").into());
                }
                lines.extend(definition(&table));
                for (reference, head) in table.metadata().refs() {
                    let key = (head.snapshot_id(), table.metadata().schema().id());
                    if let Entry::Vacant(unread) = self.rows.entry(key) {
                        let query = format!("SELECT * FROM {name} VERSION AS OF '{reference}'");
                        let mut rows = cells(&session_on(Arc::clone(&catalog)), &query).await?;
                        rows.sort();
                        unread.insert(rows);
                    }
                    let depth = table.metadata().ancestors(key.0).count();
                    lines.push(format!("{reference} at {depth}: {:?}", self.rows[&key]));
                }
            }
        }
        Ok(lines)
    }
}

fn definition(table: &Table) -> Vec<String> {
    let mut json = serde_json::to_value(table.metadata()).unwrap();
    if let Some(state) = json["properties"].get_mut("icesql.materialized-view.state") {
        *state =
            serde_json::from_str::<serde_json::Value>(state.as_str().unwrap()).unwrap()["sources"]
                .take();
    }
    let keys = "format-version location schemas current-schema-id partition-specs default-spec-id \
                sort-orders default-sort-order-id properties";
    let fields = keys.split(' ').map(|key| format!("{} {key} {}", table.name(), json[key]));
    let snapshots = table.metadata().snapshots().iter().map(|snapshot| snapshot.operation());
    let count = |key: &str| json[key].as_array().map_or(0, Vec::len);
    let statistics = count("statistics") + count("partition-statistics");
    fields.chain([format!("{:?}, {statistics} statistics", Vec::from_iter(snapshots))]).collect()
}
