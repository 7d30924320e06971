//! The session's Rust interface: errors, read-only, scripts and embedding.

use std::sync::Arc;

use iceberg_core::Error;
use iceberg_core::catalog::{self, Namespace, TableIdent, ViewDefinition};
use iceberg_core::spec::{Field, Schema, Type};
use iceberg_datafusion::arrow::datatypes::DataType;
use iceberg_datafusion::datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use iceberg_datafusion::datafusion::prelude::{SessionConfig, SessionContext};
use iceberg_datafusion::{IcebergCatalogProvider, IcebergSession, SessionOptions, script};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use tests::{Warehouse, cells};

#[tokio::test]
async fn errors_point_at_the_fault_and_suggest_a_name() {
    let warehouse = Warehouse::default();
    warehouse.run("CREATE TABLE trips (VendorID INT); CREATE NAMESPACE db; CREATE TABLE db.stops (id INT)").await;
    for (sql, fault, hint) in [
        ("SELECT '北京',\n  vendrid FROM trips", "vendrid", Some("did you mean VendorID?")),
        ("SELECT 1 FROM trips ORDER BY Vendor", "Vendor", Some("did you mean VendorID?")),
        ("SELECT * FROM default.trip t", "default.trip", Some("did you mean trips?")),
        ("SELECT * FROM Stops", "Stops", Some("did you mean db.stops?")),
        ("SELECT summ(1)", "summ", Some("did you mean sum?")),
        ("SELECT * FROM iceberg_scn('x')", "iceberg_scn", Some("did you mean iceberg_scan?")),
        ("SELEC 1", "SELEC", Some("did you mean SELECT?")),
        ("CALL system.register_table(tabel => 'x')", "tabel", Some("did you mean table?")),
        ("SELECT * FROM trips VERSION AS OF 7", "VERSION", None),
        ("DROP TABLE trips please", "please", None),
    ] {
        let error = warehouse.error(sql).await;
        assert_eq!(
            (&sql[error.position().unwrap().byte_range()], error.hint()),
            (fault, hint),
            "{error}"
        );
    }
    for (sql, line, column) in
        [("SELECT 1,\r\n  2 + FROM )", 2, 12), ("SELECT * FROM trips\nWHERE ", 2, 6)]
    {
        let error = warehouse.error(sql).await;
        assert_eq!(
            error.position().map(|at| (at.line(), at.column())),
            Some((line, column)),
            "{error}"
        );
    }
}

#[tokio::test]
async fn a_read_only_session_refuses_every_write() {
    let warehouse = Warehouse::default();
    warehouse.run("CREATE TABLE t AS SELECT 1 AS id; CREATE VIEW v AS SELECT * FROM t; CREATE NAMESPACE db").await;
    let state = "SELECT (SELECT count(*) FROM t.metadata_log_entries) AS a, (SELECT count(*) FROM information_schema.tables) AS b";
    let before = warehouse.run(state).await;
    let reader = warehouse.second_session(SessionOptions::default().with_read_only(true));
    let file = warehouse.path().join("out.csv");
    for sql in [
        "INSERT INTO t VALUES (2)",
        "INSERT OVERWRITE t VALUES (2)",
        "DELETE FROM t",
        "UPDATE t SET id = 2",
        "MERGE INTO t USING v ON t.id = v.id WHEN MATCHED THEN DELETE",
        "TRUNCATE t",
        "CREATE TABLE u (id INT)",
        "CREATE OR REPLACE TABLE t AS SELECT 2 AS id",
        "ALTER TABLE t CREATE TAG x",
        "ALTER TABLE t RENAME TO u",
        "DROP TABLE t",
        "DROP TABLE t PURGE",
        "CREATE VIEW w AS SELECT 1 AS one",
        "DROP VIEW v",
        "CREATE NAMESPACE other",
        "ALTER NAMESPACE db SET PROPERTIES ('a' = 'b')",
        "DROP NAMESPACE db",
        "CALL system.register_table('u', 'x')",
        &format!("COPY t TO '{}'", file.display()),
    ] {
        let error = cells(&reader, sql).await.expect_err(sql);
        assert!(matches!(error.iceberg_error(), Some(Error::ReadOnly(_))), "{sql}: {error}");
    }
    for sql in [
        "EXPLAIN ANALYZE INSERT INTO t VALUES (2)",
        "PREPARE p AS DELETE FROM t; EXECUTE p",
        "BEGIN READ WRITE; DELETE FROM t",
        &format!("EXPLAIN ANALYZE COPY t TO '{}'", file.display()),
    ] {
        tests::run_script(&reader, sql).await.expect_err(sql);
        cells(&reader, "ROLLBACK").await.unwrap();
    }
    cells(&reader, "CREATE TEMP VIEW mine AS SELECT * FROM v").await.unwrap();
    assert_eq!(cells(&reader, "SELECT * FROM mine").await.unwrap(), [["1"]]);
    assert_eq!(warehouse.run(state).await, before);
    assert!(!file.exists());
}

#[tokio::test]
async fn show_create_table_makes_the_same_table_again() {
    let warehouse = Warehouse::default();
    let create = r#"
        CREATE TABLE "it's ""odd""" ("select" INT NOT NULL COMMENT 'a ''b''; --', "a.b" STRUCT<"x>": BINARY>, not_ TIMESTAMPTZ DEFAULT '2024-01-01 08:00:00+08:00',
            "constraint" FIXED(2) DEFAULT X'0aff', u UUID DEFAULT 'f79c3e09-677c-4bbd-a479-3f349cb785e7', d DOUBLE DEFAULT 1e300, "北京" STRING DEFAULT 'x''y')
        PARTITIONED BY (day(not_), bucket(2, "select") AS "../b", "北京") COMMENT 'line
            break' TBLPROPERTIES ('format-version' = '3', 'k''' = 'v\');
        ALTER TABLE "it's ""odd""" WRITE ORDERED BY "a.b"."x>" DESC;
        ALTER TABLE "it's ""odd""" SET IDENTIFIER FIELDS "select""#;
    let show = r#"SHOW CREATE TABLE "it's ""odd""""#;
    warehouse.run(create).await;
    let shown = warehouse.run(show).await;
    warehouse.run(r#"DROP TABLE "it's ""odd""" PURGE"#).await;
    warehouse.run(&shown[0]).await;
    assert_eq!(warehouse.run(show).await, shown);
    assert!(shown[0].contains("DEFAULT '2024-01-01T00:00:00+00:00'"), "{shown:?}");
}

#[tokio::test]
async fn a_view_of_another_engine_is_read_or_its_dialect_named() {
    let warehouse = Warehouse::default();
    warehouse.run("CREATE TABLE t AS SELECT 7 AS id").await;
    let catalog =
        catalog::connect("theirs", warehouse.path().to_str().unwrap(), Default::default()).unwrap();
    let namespace = Namespace::new(["default"]);
    for (name, sql) in [
        ("plain", "SELECT `id` + 1 FROM t"),
        ("odd", "SELECT transform(array(id), x -> x ! 1) FROM t"),
    ] {
        let schema = Schema::new(vec![Field::optional(1, "next", Type::Int)]).unwrap();
        let view = ViewDefinition::new(sql, "spark", schema, namespace.clone())
            .with_default_catalog("spark_catalog");
        catalog.create_view(&TableIdent::new(namespace.clone(), name), view, false).await.unwrap();
    }
    assert_eq!(warehouse.run("SELECT next, arrow_typeof(next) FROM plain").await, ["8|Int32"]);
    assert!(warehouse.error("SELECT * FROM odd").await.message().contains("in the spark dialect"));
}

#[tokio::test]
async fn a_broken_catalog_or_table_stops_only_its_own_statements() {
    let warehouse = Warehouse::default();
    let not_a_database = warehouse.path().join("broken.db");
    std::fs::write(&not_a_database, "text ".repeat(100)).unwrap();
    warehouse
        .run(&format!(
            "ATTACH 'sqlite:{}' AS broken; CREATE TABLE t AS SELECT 1 AS id",
            not_a_database.display()
        ))
        .await;
    warehouse
        .session()
        .attach_table("gone", warehouse.path().join("gone").to_str().unwrap(), Default::default())
        .unwrap();
    assert!(warehouse.error("SELECT * FROM broken.db.t").await.message().contains("broken"));
    assert!(warehouse.error("SELECT * FROM gone").await.message().contains("gone"));
    assert!(warehouse.error("DROP TABLE gone").await.message().contains("a table of this session"));
    assert_eq!(warehouse.run("SELECT table_name FROM information_schema.tables").await, ["t"]);
    assert_eq!(warehouse.session().table_names().await.unwrap(), ["gone", "t", "default.t"]);
}

#[tokio::test]
async fn a_faulty_attach_does_not_repeat_its_secrets() {
    let warehouse = Warehouse::default();
    for sql in [
        "ATTACH 'postgresql://u:hunter2@127.0.0.1:1/db' p",
        "ATTACH 'memory:' AS p (password = hunter2)",
        "ATTACH 'memory:' AS p (password = 'a') 'hunter2'",
        "ATTACH 'memory:' AS p (password = 'hunter2",
        "ATTACH 'memory:' AS demo (password = 'hunter2')",
        "ATTACH 'nonsense://u:hunter2@127.0.0.1:1' AS p",
    ] {
        let error = warehouse.error(sql).await;
        assert!(!format!("{error} {error:?}").contains("hunter2"), "{error:?}");
        assert!(script::holds_secrets(sql), "{sql}");
    }
    assert!(script::holds_secrets("ATACH 'x' AS y ('s3.secret-access-key' = 'z')"));
    assert!(!script::holds_secrets("SELECT attach FROM 's3://b/k' WHERE token = 'x'"));
}

#[tokio::test]
async fn an_application_keeps_its_tables_functions_and_settings() {
    let context = SessionContext::new_with_config(SessionConfig::new().with_batch_size(7));
    let same = Arc::new(|arguments: &[ColumnarValue]| Ok(arguments[0].clone()));
    context.register_udf(create_udf(
        "json_length",
        vec![DataType::Int64],
        DataType::Int64,
        Volatility::Immutable,
        same,
    ));
    context.sql("CREATE TABLE mine (id BIGINT) AS VALUES (5)").await.unwrap();
    let session = IcebergSession::from_context(context.clone(), SessionOptions::default()).unwrap();
    session.attach("lake", "memory:", Default::default()).unwrap();

    cells(&session, "CREATE TABLE t AS SELECT json_length(id) AS id FROM Mine").await.unwrap();
    assert_eq!(cells(&session, "INSERT INTO mine SELECT id + 1 FROM t").await.unwrap(), [["1"]]);
    assert_eq!(cells(&session, "SELECT sum(id) FROM mine").await.unwrap(), [["11"]]);
    cells(&session, "DELETE FROM mine WHERE 1 = 0").await.unwrap_err();
    assert_eq!(context.copied_config().batch_size(), 7);
    assert_eq!(
        context
            .sql("SELECT * FROM lake.default.t JOIN mine USING (id)")
            .await
            .unwrap()
            .count()
            .await
            .unwrap(),
        1
    );
}

#[tokio::test]
async fn a_stock_session_reads_a_catalog_as_it_changes() {
    let warehouse = Warehouse::default();
    let catalog =
        catalog::connect("lake", warehouse.path().to_str().unwrap(), Default::default()).unwrap();
    let provider = IcebergCatalogProvider::new(catalog);
    let context =
        SessionContext::new_with_config(SessionConfig::new().with_information_schema(true));
    context.register_catalog("lake", Arc::new(provider.clone()));
    let count = async |sql: &str| context.sql(sql).await.unwrap().count().await.unwrap();

    warehouse
        .run("CREATE NAMESPACE a; CREATE NAMESPACE a.b; CREATE TABLE a.b.Trips AS SELECT 1 AS id")
        .await;
    assert_eq!(count(r#"SELECT * FROM lake."a.b".Trips"#).await, 1);
    warehouse.run("INSERT INTO a.b.trips VALUES (2)").await;
    assert_eq!(count(r#"SELECT * FROM lake."a.b".trips$snapshots"#).await, 2);
    provider.refresh().await.unwrap();
    assert_eq!(
        count("SELECT * FROM information_schema.tables WHERE table_schema = 'a.b'").await,
        1
    );
}

#[test]
fn a_script_splits_only_at_semicolons_between_statements() {
    let long = format!("SELECT '{}'", "北;".repeat(40_000));
    let statements = [
        "SELECT ';'",
        "SELECT \"a;\" /* ; /* ; */ ; */ + $$;$$",
        r"SELECT E'\';'",
        &long,
        "SELECT 1 -- ;\n+ 1",
    ];
    let text = format!("\u{feff}-- first;\r\n{};; /* last */", statements.join(";\r\n"));
    let pieces = script::split(&text);
    assert_eq!(pieces.iter().map(|piece| piece.text()).collect::<Vec<_>>(), statements);
    assert!(pieces.iter().all(|piece| text[piece.offset()..].starts_with(piece.text())));
    assert!(script::is_complete(&text));
    for unfinished in ["SELECT 1", "SELECT ';", "SELECT 1; /* ;", "SELECT 1; \"a;", "SELECT 1 -- ;"]
    {
        assert!(!script::is_complete(unfinished), "{unfinished}");
    }
}

const WORDS: &str = "SELECT * FROM t t.files a a.b . , ( ) [ ] < > >> = => ; 1 1.5 1e9 'x' \"\" _pos AS OF FOR VERSION TIMESTAMP WITH VALUES \
    JOIN USING ON WHERE ORDER BY UNION CREATE TABLE VIEW ALTER ADD DROP COLUMN PARTITION FIELD BRANCH SET INT STRUCT MAP DEFAULT NULL";

proptest! {
    #![proptest_config(Config { cases: 3, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_damaged_statement_runs_or_is_blamed_within_its_text(edits in prop::collection::vec(any::<(usize, usize, usize, bool)>(), 60)) {
        const STATEMENTS: [&str; 6] = [
            "SELECT a , _pos FROM t FOR VERSION AS OF 'main' x JOIN ( VALUES ( 1 ) ) v ( a ) USING ( a ) ORDER BY 1",
            "CREATE TABLE u ( a MAP < INT , STRUCT < b : INT >> NOT NULL ) PARTITIONED BY ( bucket ( 4 , a ) )",
            "ALTER TABLE t ADD COLUMN b INT COMMENT 'x' AFTER a",
            "CREATE VIEW v ( a ) AS WITH c AS ( SELECT * FROM t ) SELECT a FROM c",
            "CALL system.register_table ( 't' , metadata_file => 1 )",
            "DESCRIBE t . files TIMESTAMP AS OF 1",
        ];
        let words: Vec<&str> = WORDS.split(' ').collect();
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let session = IcebergSession::new(SessionOptions::default()).unwrap();
            session.attach("demo", "memory:", Default::default()).unwrap();
            cells(&session, "CREATE TABLE t (a INT)").await.unwrap();
            for (statement, place, word, inserts) in edits {
                let mut tokens: Vec<&str> = STATEMENTS[statement % STATEMENTS.len()].split(' ').collect();
                let place = place % tokens.len();
                tokens.splice(place..place + usize::from(!inserts), [words[word % words.len()]]);
                let sql = tokens.join(" ");
                if let Err(error) = cells(&session, &sql).await {
                    assert!(!error.message().contains("Internal error"), "{sql}: {error}");
                    assert!(error.position().is_none_or(|at| sql.get(at.byte_range()).is_some()), "{sql}: {error}");
                }
            }
        });
    }
}
