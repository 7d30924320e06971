//! An application with many sessions, prepared statements, and its own store and catalog.

use std::error::Error as _;
use std::sync::Arc;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt};
use iceberg_core::catalog::{Catalog, Namespace, TableIdent, TableState};
use iceberg_core::commit::{Commit, TableCreation};
use iceberg_core::spec::Properties;
use iceberg_core::storage::Storage;
use iceberg_core::{Error, Result};
use iceberg_datafusion::arrow::array::AsArray;
use iceberg_datafusion::arrow::datatypes::{DataType, Int64Type};
use iceberg_datafusion::datafusion::common::ScalarValue;
use iceberg_datafusion::{Engine, ErrorKind, Outcome, SessionOptions, SqlError};
use object_store::ObjectStore;
use object_store::memory::InMemory;
use tests::{Warehouse, cells, run_script};
use tokio::sync::Mutex;

fn engine(options: SessionOptions) -> Engine {
    let engine = Engine::new(options).unwrap();
    engine.attach("demo", "memory:", Properties::new()).unwrap();
    engine
}

#[tokio::test]
async fn sessions_share_catalogs_and_caches_and_nothing_else() {
    let engine = engine(SessionOptions::default());
    let (first, second) = (engine.session().unwrap(), engine.read_only_session().unwrap());
    let script =
        "CREATE TABLE t AS SELECT value AS id FROM range(100); CREATE TEMPORARY VIEW v AS SELECT 1;
                  SET TIME ZONE 'Asia/Tokyo'; BEGIN; DELETE FROM t WHERE id < 50";
    run_script(&first, script).await.unwrap();

    let query = "SELECT sum(id), extract(hour FROM TIMESTAMPTZ '2025-01-01 00:00:00Z') FROM t";
    assert_eq!(cells(&second, query).await.unwrap(), [["4950", "0"]]);
    assert!(engine.data_cache().used_bytes() > 0);
    assert_eq!(cells(&first, query).await.unwrap(), [["3725", "9"]]);
    assert_eq!(
        cells(&second, "SELECT * FROM v").await.unwrap_err().kind(),
        ErrorKind::UndefinedTable
    );
    assert_eq!(cells(&second, "DELETE FROM t").await.unwrap_err().kind(), ErrorKind::ReadOnly);
}

#[tokio::test(flavor = "multi_thread")]
async fn sessions_share_one_memory_limit() {
    let engine = engine(SessionOptions::default().with_memory_limit(256 << 20));
    let (first, second) = (engine.session().unwrap(), engine.session().unwrap());
    let join = "SELECT a.value FROM range(300000) a JOIN range(300000) b ON a.value = b.value";
    let Outcome::Rows(mut rows) = first.execute(join).await.unwrap() else { panic!("{join}") };
    rows.next().await.unwrap().unwrap();
    assert!(second.context().runtime_env().memory_pool.reserved() > 1 << 20);
    let error = cells(&second, "SET datafusion.runtime.memory_limit = '4G'").await.unwrap_err();
    assert!(error.message().contains("cannot change it"), "{error}");
}

#[tokio::test(flavor = "multi_thread")]
async fn wide_rows_are_sorted_under_a_low_limit() {
    let session = engine(SessionOptions::default().with_memory_limit(64 << 20)).session().unwrap();
    let script = "SET datafusion.execution.target_partitions = 2;
                  CREATE TABLE t AS SELECT value, repeat('x', 200) || value AS s FROM range(200000);
                  SELECT value FROM t ORDER BY s DESC OFFSET 199999";
    assert_eq!(run_script(&session, script).await.unwrap(), [["0"]]);
}

#[tokio::test]
async fn memory_is_bounded_by_default_and_the_cache_gives_way() {
    use iceberg_datafusion::datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit};
    let engine = engine(SessionOptions::default());
    let session = engine.session().unwrap();
    run_script(&session, "CREATE TABLE t AS SELECT * FROM range(9000); SELECT sum(value) FROM t")
        .await
        .unwrap();
    let pool = Arc::clone(&session.context().runtime_env().memory_pool);
    let MemoryLimit::Finite(limit) = pool.memory_limit() else { panic!("there is no limit") };
    assert!(engine.data_cache().used_bytes() > 0);
    let query = MemoryConsumer::new("a query").register(&pool);
    query.try_grow(limit).unwrap();
    assert_eq!(engine.data_cache().used_bytes(), 0);
    let error = SqlError::from(query.try_grow(1).unwrap_err());
    assert_eq!(error.kind(), ErrorKind::OutOfMemory);
    assert!(error.hint().unwrap().contains("--memory-limit"));
    drop(query);
    cells(&session, "SELECT sum(value) FROM t").await.unwrap();
    assert!(engine.data_cache().used_bytes() > 0);
}

#[tokio::test]
async fn read_only_holds_for_data_frames_and_tables() {
    let engine = engine(SessionOptions::default());
    let (writer, reader) = (engine.session().unwrap(), engine.read_only_session().unwrap());
    run_script(&writer, "CREATE TABLE t AS SELECT 1 AS id; BEGIN READ ONLY").await.unwrap();
    for session in [&reader, &writer] {
        let frame = session.query("SELECT * FROM t").await.unwrap();
        let rows = frame.clone().collect().await.unwrap();
        let error = frame.write_table("demo.default.t", Default::default()).await.unwrap_err();
        assert_eq!(SqlError::from(error).kind(), ErrorKind::ReadOnly);
        let appended = session.load_table("t").await.unwrap().append(rows).await;
        assert!(matches!(appended, Err(Error::ReadOnly(_))), "{appended:?}");
    }
}

#[tokio::test]
async fn an_instant_is_read_in_the_sessions_zone_whatever_its_label() {
    let warehouse = Warehouse::default();
    warehouse.run("CREATE TABLE t (local TIMESTAMP, hour INT); SET TIME ZONE '+02:00'").await;
    let midnight = ScalarValue::TimestampMicrosecond(Some(0), Some("+09:00".into()));
    let insert =
        warehouse.session().prepare("INSERT INTO t VALUES ($1, extract(hour FROM $1))").unwrap();
    insert.bind([midnight]).unwrap().execute().await.unwrap();
    assert_eq!(warehouse.run("SELECT * FROM t").await, ["1970-01-01T02:00:00|2"]);
}

#[tokio::test]
async fn a_statement_is_described_before_it_runs() {
    let warehouse = Warehouse::default();
    warehouse.run("CREATE TABLE t (id BIGINT, day DATE)").await;
    let (id, day) = (Some(DataType::Int64), Some(DataType::Date32));
    for (sql, tag, parameters, columns) in [
        ("SELECT day, id + 1 AS next FROM t WHERE id = $1", "SELECT", vec![&id], "day next"),
        ("INSERT INTO t (day, id) VALUES ($1, $2)", "INSERT", vec![&day, &id], ""),
        ("UPDATE t SET day = $2 WHERE id = $1", "UPDATE", vec![&id, &day], ""),
        ("DELETE FROM t WHERE day < $1", "DELETE", vec![&day], ""),
        ("CREATE TABLE u AS SELECT * FROM t WHERE id > $1", "CREATE TABLE", vec![&id], ""),
        (
            "SELECT $2::bigint AS n, day + $1 AS due FROM t",
            "SELECT",
            vec![&Some(DataType::Int32), &id],
            "n due",
        ),
        ("CALL system.ancestors_of('t')", "CALL", vec![], "snapshot_id timestamp"),
        ("DROP TABLE t", "DROP TABLE", vec![], ""),
    ] {
        let statement = warehouse.session().prepare(sql).unwrap();
        let description = statement.describe().await.expect(sql);
        let fields = description.columns.iter().flat_map(|schema| schema.fields());
        let names = Vec::from_iter(fields.map(|field| field.name().as_str())).join(" ");
        let found = (statement.tag(), Vec::from_iter(&description.parameters), names.as_str());
        assert_eq!(found, (tag, parameters, columns), "{sql}");
    }
    assert_eq!(warehouse.run("SELECT count(*) FROM t.snapshots").await, ["0"]);

    let insert = warehouse.session().prepare("INSERT INTO t VALUES ($1, $2)").unwrap();
    assert!(insert.execute().await.is_err());
    assert!(insert.bind([1.into()]).is_err());
    let injection = insert.bind([1.into(), "2025-01-01'), (2, '2025-01-02".into()]).unwrap();
    assert_eq!(injection.execute().await.unwrap_err().kind(), ErrorKind::InvalidValue);
    insert.bind([1.into(), "2025-01-01".into()]).unwrap().execute().await.unwrap();
    assert_eq!(warehouse.run("SELECT * FROM t").await, ["1|2025-01-01"]);
}

#[tokio::test]
async fn an_error_has_a_kind_and_keeps_its_source() {
    let warehouse = Warehouse::default();
    warehouse.run("CREATE TABLE t (id INT NOT NULL); INSERT INTO t VALUES (2147483647)").await;
    for (sql, sqlstate) in [
        ("SELEC 1", "42601"),
        ("SELECT * FROM missing", "42P01"),
        ("USE missing", "3F000"),
        ("SELECT missing FROM t", "42703"),
        ("SELECT missing(id) FROM t", "42883"),
        ("SELECT * FROM t VERSION AS OF 'missing'", "42704"),
        ("CREATE TABLE t (id INT)", "42710"),
        ("SELECT id / (id - id) FROM t", "22012"),
        ("SELECT id + id FROM t", "22003"),
        ("SELECT CAST(id AS DECIMAL(3, 1)) FROM t", "22003"),
        ("SELECT CAST(5000000000 AS INT)", "22003"),
        ("ALTER TABLE t ADD COLUMN id INT", "42710"),
        ("EXECUTE missing", "42704"),
        ("SELECT CAST('x' || id AS DATE) FROM t", "22000"),
        ("INSERT INTO t VALUES (NULL)", "23502"),
        ("DROP NAMESPACE default", "2BP01"),
        ("COMMIT", "25P01"),
        ("SAVEPOINT s", "0A000"),
    ] {
        let error = warehouse.error(sql).await;
        assert_eq!((error.sqlstate(), error.is_retryable()), (sqlstate, false), "{sql}: {error}");
    }

    warehouse.run("ATTACH 'http://127.0.0.1:1' AS gone").await;
    let error = warehouse.error("SELECT * FROM gone.db.t").await;
    assert_eq!((error.kind(), error.is_retryable()), (ErrorKind::Unavailable, true), "{error}");
    let mut causes = std::iter::successors(error.source(), |&cause| cause.source());
    assert!(causes.any(|cause| cause.is::<std::io::Error>()), "{error:?}");
}

/// One table, `default.t`, whose metadata is kept in memory.
#[derive(Debug)]
struct OneTable {
    storage: Storage,
    state: Mutex<Option<TableState>>,
}

fn unsupported<T>() -> Result<T> {
    Err(Error::Unsupported("that".into()))
}

#[async_trait]
impl Catalog for OneTable {
    fn name(&self) -> &str {
        "own"
    }

    async fn storage(&self) -> Result<Storage> {
        Ok(self.storage.clone())
    }

    async fn list_namespaces(&self, _: Option<&Namespace>) -> Result<Vec<Namespace>> {
        Ok(vec![Namespace::new(["default"])])
    }

    async fn namespace_properties(&self, _: &Namespace) -> Result<Properties> {
        Ok(Properties::new())
    }

    async fn list_tables(&self, namespace: &Namespace) -> Result<Vec<TableIdent>> {
        Ok(Vec::from_iter(
            self.state.lock().await.as_ref().map(|_| TableIdent::new(namespace.clone(), "t")),
        ))
    }

    async fn load_table(&self, name: &TableIdent) -> Result<TableState> {
        let state = self.state.lock().await.clone().filter(|_| name.name() == "t");
        state.ok_or_else(|| Error::NotFound { kind: "table", name: name.to_string() })
    }

    async fn stage_table(&self, _: &TableIdent, creation: TableCreation) -> Result<TableState> {
        Ok(TableState::new(
            creation.into_metadata("own://bucket/t")?.into(),
            None,
            self.storage.clone(),
        ))
    }

    async fn commit_table(&self, _: &TableIdent, commit: Commit) -> Result<TableState> {
        let mut state = self.state.lock().await;
        let base = state.as_ref().map(|it| (it.metadata().as_ref(), it.metadata_file().unwrap()));
        let metadata = commit.apply(base)?;
        let file = format!("own://bucket/t/metadata/{}.metadata.json", rand::random::<u64>());
        Ok(state.insert(TableState::new(metadata.into(), Some(file), self.storage.clone())).clone())
    }

    async fn create_namespace(&self, _: &Namespace, _: Properties) -> Result<()> {
        unsupported()
    }

    async fn drop_namespace(&self, _: &Namespace) -> Result<()> {
        unsupported()
    }

    async fn update_namespace_properties(
        &self,
        _: &Namespace,
        _: Properties,
        _: &[String],
    ) -> Result<()> {
        unsupported()
    }

    async fn register_table(&self, _: &TableIdent, _: &str) -> Result<TableState> {
        unsupported()
    }

    async fn rename_table(&self, _: &TableIdent, _: &TableIdent) -> Result<()> {
        unsupported()
    }

    async fn drop_table(&self, _: &TableIdent) -> Result<()> {
        unsupported()
    }
}

#[tokio::test]
async fn an_application_brings_its_own_store_and_catalog() {
    let store = Arc::new(InMemory::new());
    let storage =
        Storage::new(Properties::new()).with_store("own://bucket", store.clone()).unwrap();
    let engine = Engine::new(SessionOptions::default().with_storage(storage.clone())).unwrap();
    engine.attach_catalog(Arc::new(OneTable { storage, state: Mutex::default() })).unwrap();
    let session = engine.session().unwrap();
    let script = "CREATE TABLE t TBLPROPERTIES ('write.delete.mode' = 'merge-on-read') AS SELECT value AS id FROM range(4);
                  BEGIN; DELETE FROM t WHERE id = 1; INSERT INTO t VALUES (7); COMMIT;
                  COPY t TO 'own://bucket/t.csv'; SELECT sum(id) FROM 'own://bucket/t.csv'";
    assert_eq!(run_script(&session, script).await.unwrap(), [["12"]]);
    let keys: Vec<_> = store.list(None).map_ok(|file| file.location).try_collect().await.unwrap();
    assert_eq!(keys.iter().filter(|key| key.extension() == Some("parquet")).count(), 3);

    // From here on, iceberg-core alone.
    let table = session.load_table("t").await.unwrap();
    let rows =
        table.read(table.scan().plan().await.unwrap().tasks, table.metadata().schema()).unwrap();
    let ids = rows.map_ok(|batch| batch.column(0).as_primitive::<Int64Type>().values().to_vec());
    let mut ids = ids.try_concat().await.unwrap();
    ids.sort_unstable();
    assert_eq!(ids, [0, 2, 3, 7]);
}
