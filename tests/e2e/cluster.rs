//! An embedder's own Ballista deployment, with Ballista's default limits. `tests/cluster` has the shell's.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use ballista_core::extension::{SessionConfigExt, SessionStateExt};
use ballista_core::serde::BallistaCodec;
use ballista_core::serde::protobuf::scheduler_grpc_client::SchedulerGrpcClient;
use ballista_core::utils::{default_config_producer, default_session_builder};
use ballista_scheduler::standalone::new_standalone_scheduler_with_builder;
use iceberg_core::manifest::DataFile;
use iceberg_core::scan::Version;
use iceberg_core::spec::Operation;
use iceberg_core::transaction::{SnapshotChange, Transaction};
use iceberg_datafusion::arrow::array::AsArray;
use iceberg_datafusion::arrow::datatypes::Int64Type;
use iceberg_datafusion::cluster::{Cluster, IcebergCodec};
use iceberg_datafusion::datafusion::error::Result;
use iceberg_datafusion::datafusion::execution::SessionStateBuilder;
use iceberg_datafusion::datafusion::prelude::{SessionConfig, SessionContext};
use iceberg_datafusion::{IcebergCatalogProvider, IcebergTableProvider};
use tests::Warehouse;

/// Ids 0 to 99 in four files, of which the multiples of 10 are then deleted.
const TABLE: &str = "
    CREATE TABLE t PARTITIONED BY (bucket(4, id)) TBLPROPERTIES ('write.delete.mode' = 'merge-on-read')
        AS SELECT value AS id FROM range(100);
    ALTER TABLE t CREATE TAG loaded;
    DELETE FROM t WHERE id % 10 = 0";

/// Starts a scheduler and an executor, and gives the scheduler's address.
async fn deploy(codec: IcebergCodec) -> String {
    let codec = Arc::new(codec);
    let codec = BallistaCodec::new(codec.clone(), codec);
    let (sessions, settings) =
        (Arc::new(default_session_builder), Arc::new(default_config_producer));
    let address = new_standalone_scheduler_with_builder(sessions, settings, codec.clone());
    let address = address.await.unwrap();
    let scheduler = SchedulerGrpcClient::connect(format!("http://{address}")).await.unwrap();
    ballista_executor::new_standalone_executor(scheduler, 2, codec).await.unwrap();
    address.to_string()
}

async fn value(context: &SessionContext, sql: &str) -> Result<i64> {
    let batches = context.sql(sql).await?.collect().await?;
    let batch = batches.iter().find(|batch| batch.num_rows() > 0).unwrap();
    Ok(batch.column(0).as_primitive::<Int64Type>().value(0))
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stock_context_reads_and_inserts_on_the_cluster() {
    let warehouse = Warehouse::default();
    warehouse.run(TABLE).await;
    let context = SessionContext::new();
    let table = warehouse.session().load_table("t").await.unwrap();
    context.register_table("t", Arc::new(IcebergTableProvider::new(table).unwrap())).unwrap();
    Cluster::new(deploy(IcebergCodec::new()).await, 3).install(&context).unwrap();

    let insert = context.sql("INSERT INTO t SELECT id + 100 FROM t").await.unwrap();
    insert.collect().await.unwrap();
    assert_eq!(value(&context, "SELECT sum(id) FROM t").await.unwrap(), 2 * 4500 + 90 * 100);

    Cluster::new("127.0.0.1:0", 3).install(warehouse.session().context()).unwrap();
    let error = warehouse.error("SELECT sum(id) FROM t").await;
    assert!(error.message().contains("lost the scheduler"), "{error}");
}

#[tokio::test(flavor = "multi_thread")]
async fn explain_analyze_draws_what_ran_on_the_cluster() {
    let warehouse = Warehouse::default();
    warehouse.run(TABLE).await;
    let cluster = Cluster::new(deploy(IcebergCodec::new()).await, 3);
    cluster.install(warehouse.session().context()).unwrap();
    let plan = warehouse.run("EXPLAIN ANALYZE SELECT id FROM t WHERE id < 10").await.concat();
    let (local, remote) = plan.split_once("Remote ").expect(&plan);
    assert!(local.contains("|9 rows in "), "{plan}");
    assert!(remote.contains("job=") && remote.contains("Scan demo.default.t"), "{plan}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_transaction_reads_its_own_writes_on_the_cluster() {
    let warehouse = Warehouse::default();
    warehouse.run(TABLE).await;
    Cluster::new(deploy(IcebergCodec::new()).await, 3)
        .install(warehouse.session().context())
        .unwrap();
    let changes = "BEGIN; CREATE TABLE u AS SELECT * FROM t WHERE id < 10; DELETE FROM t WHERE id < 10;
                   UPDATE u SET id = id + 100; SELECT (SELECT sum(id) FROM t), (SELECT sum(id) FROM u)";
    let files = || tests::files_under(&warehouse.path().join("default")).len();
    let before = files();
    assert_eq!(warehouse.run(changes).await, ["4455|945"]);
    assert_eq!(warehouse.run("ROLLBACK; SELECT sum(id) FROM t").await, ["4500"]);
    assert_eq!(files(), before);
    warehouse.run(changes).await;
    assert_eq!(
        warehouse.run("COMMIT; SELECT sum(t.id + u.id) FROM t JOIN u ON t.id + 90 = u.id").await,
        ["1080"]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn ballistas_own_client_queries_the_latest_or_a_pinned_version() {
    let warehouse = Warehouse::default();
    warehouse.run(TABLE).await;
    let folder = warehouse.path().to_str().unwrap();
    let servers = IcebergCodec::new().with_catalog("demo", folder, Default::default()).unwrap();
    let config = SessionConfig::new_with_ballista()
        .with_ballista_logical_extension_codec(Arc::new(IcebergCodec::new()))
        .with_target_partitions(3);
    let state = SessionStateBuilder::new().with_default_features().with_config(config).build();
    let url = format!("http://{}", deploy(servers).await);
    let context = SessionContext::from(state.upgrade_for_ballista(url).unwrap());

    let table = warehouse.session().load_table("t").await.unwrap();
    let catalog = IcebergCatalogProvider::new(table.catalog().unwrap().clone());
    context.register_catalog("demo", Arc::new(catalog));
    let provider = || IcebergTableProvider::new(table.clone()).unwrap();
    for (name, provider) in [
        ("latest", provider()),
        ("pinned", provider().at(Version::Current).unwrap()),
        ("loaded", provider().at(Version::Ref("loaded".into())).unwrap()),
    ] {
        context.register_table(name, Arc::new(provider)).unwrap();
    }
    warehouse.run("INSERT INTO t VALUES (1000)").await;

    for (sql, expected) in [
        ("SELECT sum(id) FROM demo.default.t", 5500),
        ("SELECT sum(id) FROM latest", 5500),
        ("SELECT sum(id) FROM pinned", 4500),
        ("SELECT sum(id) FROM loaded WHERE id <= 10 AND id % 2 = 0", 30),
        ("SELECT count(*) FROM loaded JOIN latest USING (id)", 90),
    ] {
        assert_eq!(value(&context, sql).await.unwrap(), expected, "{sql}");
    }
    assert!(value(&context, "INSERT INTO latest VALUES (1)").await.is_err());
    warehouse.run("ALTER TABLE t ADD COLUMN more INT").await;
    let error = value(&context, "SELECT sum(id) FROM latest").await.unwrap_err();
    assert!(error.to_string().contains("register it again"), "{error}");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_plan_for_100_000_files_fits_one_message() {
    const FILES: usize = 100_000;
    const PARTITIONS: usize = 4;
    let warehouse = Warehouse::default();
    warehouse.run("CREATE TABLE t AS SELECT value AS id FROM range(40000)").await;

    // Copies of the table's one file, under names as random as a writer's.
    let table = warehouse.session().load_table("t").await.unwrap();
    let original = table.scan().plan().await.unwrap().tasks[0].file().clone();
    let target = std::path::Path::new(original.path().trim_start_matches("file://"));
    let mut json = serde_json::to_value(&original).unwrap();
    let random = |seed: usize| BuildHasherDefault::<DefaultHasher>::new().hash_one(seed);
    let copies = (1..FILES).map(|number| {
        let name = format!("{:016x}{:016x}.parquet", random(number), random(!number));
        json["path"] = target.with_file_name(name).to_str().into();
        serde_json::from_value::<DataFile>(json.clone()).unwrap()
    });
    let mut transaction = Transaction::new(&table);
    transaction.add(SnapshotChange::new(Operation::Append).add_files(copies));
    let table = transaction.commit().await.unwrap();
    // Only the first file of each partition will be read.
    for task in table.scan().plan().await.unwrap().tasks.iter().step_by(FILES / PARTITIONS) {
        if task.file().path() != original.path() {
            std::fs::copy(target, task.file().path()).unwrap();
        }
    }

    let cluster = Cluster::new(deploy(IcebergCodec::new()).await, PARTITIONS);
    cluster.install(warehouse.session().context()).unwrap();
    // Planning cannot tell which files match, so all are sent.
    let plan =
        warehouse.run("EXPLAIN ANALYZE VERBOSE SELECT id FROM t WHERE id % 2 = 0 LIMIT 1").await;
    let plan = plan.concat();
    assert!(plan.contains(&format!("files_after_column_pruning={FILES}")), "{plan}");
    let (_, rest) = plan.split_once("plan_bytes=").unwrap();
    let bytes: usize = rest.split_once(", job=").unwrap().0.parse().unwrap();
    println!("the plan takes {bytes} bytes");
    assert!(bytes < 4 << 20, "{bytes}");
}
