//! Other engines' views, and the function library beside an application's functions and a table's partitions.

use std::sync::Arc;

use iceberg_core::catalog::{Namespace, TableIdent, ViewDefinition};
use iceberg_core::spec::{Field, Schema, Type};
use iceberg_datafusion::arrow::datatypes::DataType;
use iceberg_datafusion::datafusion::common::ScalarValue;
use iceberg_datafusion::datafusion::logical_expr::{Volatility, create_udf};
use iceberg_datafusion::{Dialect, script};
use tests::Warehouse;

#[tokio::test]
async fn a_view_in_an_unknown_dialect_is_refused_by_its_name() {
    let warehouse = Warehouse::default();
    warehouse.run("CREATE TABLE t AS SELECT 7 AS n").await;
    let catalog = warehouse.session().load_table("t").await.unwrap().catalog().unwrap().clone();
    for (dialect, ty) in [("SPARK", Type::Double), ("flink", Type::Long)] {
        let (schema, namespace) = (
            Schema::with_fresh_ids(vec![Field::optional(0, "half", ty)]).unwrap(),
            Namespace::new(["default"]),
        );
        let view = ViewDefinition::new("SELECT n / 2 FROM t", dialect, schema, namespace.clone());
        catalog.create_view(&TableIdent::new(namespace, dialect), view, false).await.unwrap();
    }
    assert_eq!(warehouse.run("SELECT * FROM spark").await, ["3.5"]);
    let error = warehouse.error("SELECT * FROM flink").await.to_string();
    assert!(error.contains("the flink dialect, which icesql does not read"), "{error}");
}

#[tokio::test]
async fn an_applications_function_wins_over_the_librarys() {
    let warehouse = Warehouse::default();
    let always = Arc::new(|_: &[_]| Ok(ScalarValue::from(1999).into()));
    warehouse.session().context().register_udf(create_udf(
        "year",
        vec![DataType::Date32],
        DataType::Int32,
        Volatility::Immutable,
        always,
    ));
    for dialect in [Dialect::Icesql, Dialect::Spark] {
        warehouse.session().set_dialect(dialect);
        assert_eq!(
            warehouse.run("SELECT year(DATE '2025-03-01'), month(DATE '2025-03-01')").await,
            ["1999|3"]
        );
    }
}

#[tokio::test]
async fn filters_on_parts_of_a_time_prune() {
    let warehouse = Warehouse::default();
    let create = "CREATE TABLE t (ts TIMESTAMPTZ) PARTITIONED BY (day(ts));
        INSERT INTO t VALUES ('2024-06-01 12:00'), ('2025-06-01 12:00'), ('2026-06-01 12:00'); SET TIME ZONE 'Asia/Tokyo'";
    warehouse.run(create).await;
    warehouse.session().set_variable("day", "2025-06-01").unwrap();
    for dialect in [Dialect::Icesql, Dialect::Spark] {
        warehouse.session().set_dialect(dialect);
        for filter in [
            "year(ts) = 2025",
            "date(ts) = $day",
            "to_date(ts) = $day",
            "date_trunc('day', ts) = '2025-06-01'",
        ] {
            assert_eq!(
                warehouse.run(&format!("SELECT count(*) FROM t WHERE {filter}")).await,
                ["1"],
                "{filter}"
            );
            let plan = warehouse
                .run(&format!("EXPLAIN ANALYZE SELECT * FROM t WHERE {filter}"))
                .await
                .concat();
            assert!(plan.contains("files: 1 of 3"), "{dialect}: {filter}: {plan}");
        }
    }
}

#[test]
fn a_variable_with_a_secret_stays_out_of_the_history() {
    assert!(script::holds_secrets("SET VARIABLE api_token = 'hunter2'"));
    assert!(!script::holds_secrets("SET VARIABLE day = 'token'"));
}
