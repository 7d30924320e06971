//! What `optimizer::install` does for a session with DataFusion's own SQL.

use iceberg_datafusion::datafusion::execution::SessionStateBuilder;
use iceberg_datafusion::datafusion::prelude::SessionContext;
use iceberg_datafusion::optimizer;

use super::run;

async fn corrected() -> SessionContext {
    let builder = SessionStateBuilder::new().with_default_features();
    let context = SessionContext::from(optimizer::install(builder).build());
    let table = "CREATE TABLE t (k INT, big BIGINT, d DECIMAL(4, 2), f DOUBLE, ts TIMESTAMP) AS VALUES
        (1, 9223372036854775807, 2.70, 0.0, '2025-01-01 08:00:00'), (2, 1, 0.01, -0.0, NULL), (2, NULL, 0.01, 1.0, NULL)";
    context.sql(table).await.unwrap();
    context
}

#[tokio::test]
async fn a_stock_session_gives_the_corrected_answers() {
    let context = corrected().await;
    for (sql, expected) in [
        ("SELECT CAST(d AS INT) FROM t WHERE k = 1", "3"),
        ("SELECT avg(d) FROM t", "0.906667"),
        ("SELECT count(DISTINCT f) FROM t", "2"),
        ("SELECT sum(10 / (k - 1)) FILTER (WHERE k <> 1) FROM t", "20"),
        ("SELECT CAST(ts AS VARCHAR) FROM t WHERE k = 1", "2025-01-01 08:00:00"),
        ("SELECT date_format(ts, 'yyyy-MM-dd') FROM t WHERE k = 1", "2025-01-01"),
        ("SELECT sum((SELECT count(*) FROM t b WHERE b.k < a.k)) FROM t a", "2"),
        (
            "SELECT (SELECT d FROM t b WHERE b.k > a.k ORDER BY d LIMIT 1) FROM t a WHERE k = 1",
            "0.01",
        ),
        ("SELECT count(*) FROM (SELECT k FROM t EXCEPT ALL SELECT 2)", "2"),
    ] {
        let rows = run(&context, sql).await.unwrap_or_else(|error| panic!("{sql}: {error}")).0;
        assert_eq!(rows, [expected], "{sql}");
    }
    let error = run(&context, "SELECT sum(big) FROM t").await.unwrap_err().to_string();
    assert!(error.contains("overflow"), "{error}");
}

/// A plan that was optimized once is analyzed again when it runs.
#[tokio::test]
async fn correcting_a_plan_twice_changes_no_answer() {
    let context = corrected().await;
    for sql in [
        "SELECT d / 3, CAST(d AS INT), ceil(d), -k, f = 0, CAST(ts AS VARCHAR) FROM t",
        "SELECT f, avg(d), sum(k), rank() OVER (ORDER BY f) FROM t GROUP BY f",
        "SELECT k FROM t a WHERE d > (SELECT avg(d) FROM t b WHERE b.k >= a.k)",
    ] {
        let optimized = context.sql(sql).await.unwrap().into_optimized_plan().unwrap();
        let twice = context.execute_logical_plan(optimized).await.unwrap().collect().await;
        assert_eq!(
            super::sorted_rows(&twice.unwrap()),
            run(&context, sql).await.unwrap().0,
            "{sql}"
        );
    }
}

/// DataFusion optimizes the query of `CREATE TABLE AS`, and then analyzes it again.
#[tokio::test]
async fn a_join_in_which_nulls_match_is_not_taken_for_a_set_operation() {
    let context = corrected().await;
    let matching = "(SELECT 1 FROM t b WHERE b.big = 1 AND b.k IS NOT DISTINCT FROM a.k)";
    for (query, expected) in [
        (format!("SELECT k FROM t a WHERE EXISTS {matching}"), &["2", "2"][..]),
        (format!("SELECT k FROM t a WHERE NOT EXISTS {matching}"), &["1"]),
        ("SELECT k FROM t INTERSECT ALL SELECT k FROM t WHERE big = 1".to_owned(), &["2"]),
        ("SELECT k FROM t EXCEPT ALL SELECT k FROM t WHERE big = 1".to_owned(), &["1", "2"]),
    ] {
        context.sql(&format!("CREATE OR REPLACE TABLE kept AS {query}")).await.unwrap();
        assert_eq!(run(&context, "SELECT * FROM kept").await.unwrap().0, expected, "{query}");
        context.sql(&format!("PREPARE p AS {query}")).await.unwrap();
        assert_eq!(run(&context, "EXECUTE p").await.unwrap().0, expected, "{query}");
        context.sql("DEALLOCATE p").await.unwrap();
    }
}

/// After an upgrade of DataFusion, this fails until each new rule has been judged.
#[test]
fn the_manual_judges_every_rule_of_datafusion() {
    let manual = include_str!("../../../docs/architecture.md");
    let state = SessionStateBuilder::new().with_default_features().build();
    let logical = state.optimizers().iter().map(|rule| rule.name());
    let names = logical.chain(state.physical_optimizers().iter().map(|rule| rule.name()));
    let missing: Vec<_> = names.filter(|name| !manual.contains(&format!("`{name}`"))).collect();
    assert_eq!(missing, [""; 0]);
}

#[tokio::test]
async fn a_session_that_lacks_a_rule_to_correct_runs_no_query() {
    let builder =
        SessionStateBuilder::new().with_default_features().with_optimizer_rules(Vec::new());
    let context = SessionContext::from(optimizer::install(builder).build());
    let error = run(&context, "SELECT 1").await.unwrap_err().to_string();
    assert!(error.contains("no optimizer rule named"), "{error}");
}
