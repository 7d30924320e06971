//! The caches keep nothing of files that were deleted, so a table that changes all the time does not fill them.

use std::sync::Arc;

use iceberg_core::spec::Properties;
use iceberg_core::storage::{ManifestCache, Storage};
use iceberg_datafusion::{Engine, IcebergSession, SessionOptions};
use tempfile::TempDir;
use tests::run_script;

const SUM: &str = "SELECT sum(n) FROM t";
const EXPIRE: &str = "CALL system.expire_snapshots('t', TIMESTAMP '2999-01-01 00:00:00')";

struct Cached {
    engine: Engine,
    session: IcebergSession,
    manifests: Arc<ManifestCache>,
    _folder: TempDir,
}

impl Cached {
    /// A table `t` whose `n` is 0 in a hundred rows, in a catalog whose URI starts with `scheme`.
    async fn new(scheme: &str) -> Self {
        let (folder, manifests) = (TempDir::new().unwrap(), Arc::new(ManifestCache::default()));
        let storage = Storage::default().with_manifest_cache(Arc::clone(&manifests));
        let engine = Engine::new(SessionOptions::default().with_storage(storage)).unwrap();
        let uri = format!("{scheme}{}", folder.path().display());
        engine.attach("demo", &uri, Properties::new()).unwrap();
        let cached =
            Self { session: engine.session().unwrap(), engine, manifests, _folder: folder };
        cached.run("CREATE TABLE t AS SELECT value AS id, 0 AS n FROM range(100)").await;
        cached
    }

    async fn run(&self, script: &str) -> Vec<Vec<String>> {
        run_script(&self.session, script).await.unwrap()
    }

    /// Bytes of data, and of manifests.
    fn used(&self) -> [usize; 2] {
        [self.engine.data_cache().used_bytes(), self.manifests.used_bytes()]
    }
}

#[tokio::test]
async fn expiry_keeps_the_caches_level() {
    let cached = Cached::new("").await;
    let mut used = Vec::new();
    for round in 1..=12 {
        let script = format!("UPDATE t SET n = n + 1; {SUM}; {EXPIRE}; {SUM}");
        assert_eq!(cached.run(&script).await, [[(round * 100).to_string()]]);
        used.push(cached.used());
    }
    for (early, late) in used[1].into_iter().zip(used[11]) {
        assert!(late > 0 && late < early + early / 4, "{used:?}");
    }
}

#[tokio::test]
async fn expiry_leaves_live_files_cached() {
    let cached = Cached::new("").await;
    cached.run(&format!("INSERT INTO t VALUES (100, 5); {SUM}")).await;
    let [data, _] = cached.used();
    cached.run(EXPIRE).await;
    assert!(data > 0 && cached.used()[0] == data, "{data}, then {:?}", cached.used());
}

#[tokio::test]
async fn a_rollback_leaves_nothing_cached() {
    let cached = Cached::new("").await;
    cached.run(SUM).await;
    let before = cached.used();
    cached.run(&format!("BEGIN; INSERT INTO t VALUES (100, 5); {SUM}")).await;
    assert!(cached.used()[0] > before[0] && cached.used()[1] > before[1]);
    cached.run("ROLLBACK").await;
    assert_eq!(cached.used(), before);
}

#[tokio::test]
async fn a_dropped_table_leaves_nothing_cached() {
    for (scheme, drop) in [("", "DROP TABLE t PURGE"), ("hadoop:", "DROP TABLE t")] {
        let cached = Cached::new(scheme).await;
        cached.run(SUM).await;
        assert!(!cached.used().contains(&0));
        cached.run(drop).await;
        assert_eq!(cached.used(), [0, 0], "{drop}");
    }
}

#[tokio::test]
async fn a_cache_of_thousands_of_columns_is_swept_too() {
    let cached = Cached::new("").await;
    let columns: Vec<_> = (0..110).map(|at| format!("value + {at} AS c{at}")).collect();
    let create = format!(
        "CREATE TABLE wide PARTITIONED BY (c0) AS SELECT {} FROM range(20); SELECT * FROM wide",
        columns.join(", ")
    );
    assert_eq!(cached.run(&create).await.len(), 20);
    assert!(cached.used()[0] > 2048 * 256, "{:?}", cached.used());
    cached.run("DROP TABLE wide PURGE").await;
    assert_eq!(cached.used()[0], 0);
}
