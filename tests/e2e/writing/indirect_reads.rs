//! A statement reads its target by another way than its name, and a second writer commits before it does.

use std::sync::Arc;

use async_trait::async_trait;
use iceberg_datafusion::IcebergTableProvider;
use iceberg_datafusion::arrow::datatypes::SchemaRef;
use iceberg_datafusion::datafusion::catalog::{Session, TableProvider};
use iceberg_datafusion::datafusion::error::Result;
use iceberg_datafusion::datafusion::logical_expr::{Expr, TableType};
use iceberg_datafusion::datafusion::physical_plan::ExecutionPlan;
use iceberg_datafusion::datafusion::prelude::SessionContext;
use iceberg_datafusion::{IcebergSession, SessionOptions};
use tests::{Warehouse, cells};

use super::rivals::{COMPACT, Race};

const ADD_ROW: &str = "INSERT INTO t VALUES (5, 50)";

async fn provider(session: &IcebergSession) -> Arc<IcebergTableProvider> {
    Arc::new(IcebergTableProvider::new(session.load_table("t").await.unwrap()).unwrap())
}

/// A race whose session knows the table `t` by each of the returned names too.
async fn race_with_aliases() -> (Race, Vec<String>) {
    let race = Race::new("'format-version' = '2'").await;
    let folder = race.warehouse.path().join("default/t").display().to_string();
    for statement in [
        "CREATE VIEW stored AS SELECT * FROM t".to_owned(),
        "CREATE TEMP VIEW temp AS SELECT * FROM t".to_owned(),
        "CREATE TEMP VIEW nested AS SELECT * FROM stored WHERE id IN (SELECT id FROM temp)"
            .to_owned(),
        format!("CREATE TEMP VIEW by_folder AS SELECT * FROM iceberg_scan('{folder}')"),
    ] {
        cells(&race.session, &statement).await.unwrap();
    }
    let context = race.session.context();
    context.register_table("own", provider(&race.session).await).unwrap();
    // This one has a connection of its own to the catalog.
    context.register_table("apart", provider(race.warehouse.session()).await).unwrap();
    context.sql("CREATE VIEW stock AS SELECT * FROM demo.default.t").await.unwrap();

    let names = ["t", "stored", "temp", "nested", "by_folder", "own", "apart", "stock"];
    let names = names.map(str::to_owned).into_iter().chain([format!("iceberg_scan('{folder}')")]);
    (race, names.collect())
}

/// Runs `statement` with each name of the table as its `@`, against a rival that commits first.
async fn check_each_name(statement: &str, rival: &str, rows: &str) {
    let (race, names) = race_with_aliases().await;
    race.warehouse.run("ALTER TABLE t CREATE TAG start").await;
    for name in names {
        race.run(&statement.replace('@', &name), rival).await.unwrap();
        assert_eq!(race.rows().await, rows, "{name}");
        race.warehouse.run("CALL system.set_current_snapshot('t', ref => 'start')").await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_update_that_runs_again_reads_the_other_writers_value() {
    let count = "UPDATE t SET n = (SELECT max(n) FROM @) + 1 WHERE id = 4";
    check_each_name(count, &count.replace('@', "t"), "1|10 2|20 3|30 4|42").await;
}

/// The new row is outside the statement's condition, so only its read of the table makes them conflict.
#[tokio::test(flavor = "multi_thread")]
async fn a_merge_conflicts_with_any_row_that_its_source_missed() {
    let merge = "MERGE INTO t USING (SELECT 1 AS id, max(n) AS n FROM @) s ON t.id = s.id
        WHEN MATCHED THEN UPDATE SET n = s.n";
    check_each_name(merge, ADD_ROW, "1|50 2|20 3|30 4|40 5|50").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_overwrite_keeps_the_other_writers_rows() {
    let overwrite = "INSERT OVERWRITE t SELECT id, n + 1 FROM @";
    check_each_name(overwrite, ADD_ROW, "1|11 2|21 3|31 4|41 5|51").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replacement_keeps_the_other_writers_rows() {
    let replace = "CREATE OR REPLACE TABLE t (id INT, n INT) AS SELECT id, n + 1 FROM @";
    check_each_name(replace, ADD_ROW, "1|11 2|21 3|31 4|41 5|51").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replacement_runs_again_after_any_change_of_rows() {
    const REPLACE: &str = "REPLACE TABLE t (id INT, n INT) AS SELECT 0, (SELECT sum(n) FROM t)";
    for (rival, rows) in [
        ("DELETE FROM t WHERE id > 2", "0|30"),
        ("UPDATE t SET n = 0 WHERE id = 1", "0|90"),
        ("TRUNCATE TABLE t", "0|NULL"),
        ("REPLACE TABLE t (id INT, n INT) AS VALUES (7, 70)", "0|70"),
        ("REPLACE TABLE t (id INT, n INT)", "0|NULL"),
    ] {
        let race = Race::new("'write.update.mode' = 'merge-on-read'").await;
        race.run(REPLACE, rival).await.unwrap();
        assert_eq!(race.rows().await, rows, "{rival}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replacement_needs_no_second_run_for_rows_that_it_did_not_miss() {
    let race = Race::new("'format-version' = '2'").await;
    // What is not known to give its rows twice makes a conflict an error.
    cells(&race.session, "CREATE TEMP VIEW once AS SELECT value FROM range(1)").await.unwrap();
    cells(&race.session, "CREATE OR REPLACE TEMP VIEW once AS FROM once").await.unwrap();
    let reading = "REPLACE TABLE t (id INT, n INT) AS SELECT id, n FROM t, once WHERE id < 3";
    race.run(reading, COMPACT).await.unwrap();
    let refusal = race.run(reading, ADD_ROW).await.unwrap_err().to_string();
    assert!(refusal.contains("changed the rows that were read"), "{refusal}");
    assert_eq!(race.rows().await, "1|10 2|20 5|50");
    race.run("REPLACE TABLE t (id INT, n INT) AS SELECT value, 0 FROM once", ADD_ROW)
        .await
        .unwrap();
    assert_eq!(race.rows().await, "0|0");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_overwrite_of_partitions_keeps_the_other_writers_rows() {
    for source in [
        "SELECT id, n + 1 FROM temp WHERE id = 1",
        "VALUES (1, (SELECT sum(n) + 1 FROM t WHERE id = 1))",
    ] {
        let (race, _) = race_with_aliases().await;
        race.warehouse.run(&format!("ALTER TABLE t ADD PARTITION FIELD id; {COMPACT}")).await;
        let overwrite = format!("INSERT OVERWRITE t PARTITION (id) {source}");
        race.run(&overwrite, "UPDATE t SET n = 100 WHERE id = 1").await.unwrap();
        assert_eq!(race.rows().await, "1|101 2|20 3|30 4|40", "{source}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_overwrite_of_a_registered_table_keeps_the_other_writers_rows() {
    let (race, _) = race_with_aliases().await;
    race.run("INSERT OVERWRITE own SELECT id, n + 1 FROM temp", ADD_ROW).await.unwrap();
    assert_eq!(race.rows().await, "1|11 2|21 3|31 4|41 5|51");
}

/// An application's wrapper of a table. Another writer commits as soon as its scan is planned.
#[derive(Debug)]
struct Overtaken {
    table: Arc<IcebergTableProvider>,
    rival: IcebergSession,
}

#[async_trait]
impl TableProvider for Overtaken {
    fn schema(&self) -> SchemaRef {
        self.table.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let scan = self.table.scan(state, projection, filters, limit).await;
        cells(&self.rival, ADD_ROW).await.unwrap();
        scan
    }
}

async fn overtaken(warehouse: &Warehouse, session: &IcebergSession) -> Arc<Overtaken> {
    let rival = warehouse.second_session(SessionOptions::default());
    Arc::new(Overtaken { table: provider(session).await, rival })
}

/// DataFusion plans the source first, so the target could be of a later version than the rows that replace it.
#[tokio::test(flavor = "multi_thread")]
async fn a_stock_sessions_overwrite_is_refused_if_its_source_is_out_of_date() {
    let Race { warehouse, session, .. } = Race::new("'format-version' = '2'").await;
    for connection in [warehouse.session(), &session] {
        let context = SessionContext::new();
        context.register_table("t", provider(warehouse.session()).await).unwrap();
        context.register_table("source", overtaken(&warehouse, connection).await).unwrap();
        context.sql("PREPARE p AS INSERT OVERWRITE t SELECT * FROM source").await.unwrap();
        for statement in ["INSERT OVERWRITE t SELECT * FROM source", "EXECUTE p"] {
            let outcome = context.sql(statement).await.unwrap().collect().await;
            let refusal = outcome.unwrap_err().to_string();
            assert!(refusal.contains("commit conflict"), "{refusal}");
        }
    }
    assert_eq!(warehouse.run("SELECT count(*) FROM t WHERE id = 5").await, ["4"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_read_through_an_applications_wrapper_counts() {
    let Race { warehouse, session, .. } = Race::new("'format-version' = '2'").await;
    session.context().register_table("source", overtaken(&warehouse, &session).await).unwrap();
    for statement in [
        "UPDATE t SET n = (SELECT max(n) FROM source) WHERE id = 1",
        "REPLACE TABLE t AS SELECT * FROM source",
    ] {
        let refusal = cells(&session, statement).await.unwrap_err().to_string();
        assert!(refusal.contains("a concurrent append"), "{refusal}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_prepared_query_sees_one_version_of_a_table() {
    let Race { warehouse, session, .. } = Race::new("'format-version' = '2'").await;
    session.context().register_table("source", overtaken(&warehouse, &session).await).unwrap();
    let prepare = "PREPARE p AS SELECT sum(n) FROM source UNION ALL SELECT sum(n) FROM t";
    for statement in ["SET datafusion.execution.planning_concurrency = 1", prepare] {
        cells(&session, statement).await.unwrap();
    }
    assert_eq!(cells(&session, "EXECUTE p").await.unwrap(), [["100"], ["100"]]);
    assert_eq!(cells(&session, "EXECUTE p").await.unwrap(), [["150"], ["150"]]);
}

#[tokio::test]
async fn a_temporary_view_does_not_take_a_new_tables_columns_for_the_old_ones() {
    let warehouse = Warehouse::default();
    let again = |columns| format!("DROP TABLE t; CREATE TABLE t ({columns}) AS VALUES (1, 2)");
    warehouse.run("CREATE TABLE t (a INT, b INT); CREATE TEMP VIEW v AS SELECT a FROM t").await;
    assert_eq!(warehouse.run(&format!("{}; FROM v", again("a INT, b INT"))).await, ["1"]);
    // A view over the one that it replaces keeps its plan.
    warehouse
        .run("CREATE TEMP VIEW kept AS FROM v; CREATE OR REPLACE TEMP VIEW kept AS FROM kept")
        .await;
    assert_eq!(warehouse.run(&format!("{}; FROM v", again("b INT, a INT"))).await, ["2"]);
    let refusal = warehouse.error("FROM kept").await.to_string();
    assert!(refusal.contains("column a of demo.default.t was dropped"), "{refusal}");
}
