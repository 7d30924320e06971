//! Cases in which a careless rule would change the answer.

use std::sync::Arc;

use iceberg_datafusion::datafusion::physical_plan::collect;
use iceberg_datafusion::datafusion::physical_plan::execution_plan::reset_plan_states;

use super::{Engines, run, sorted_rows};

#[tokio::test]
async fn a_pushed_filter_finds_its_own_column_among_namesakes() {
    let engines = Engines::standard().await;
    // No id of `medium` is below 20, and all of `tiny` are.
    let sql = "SELECT a.id AS i, b.id AS j FROM medium a LEFT JOIN large b ON a.k = b.k + 0 AND a.n < 1000 / (b.id + 1)
               JOIN tiny c ON b.id = c.id";
    assert!(!engines.agree_on(sql).await.is_empty());
    engines.with_rules.sql("SET datafusion.optimizer.join_reordering = false").await.unwrap();
    let sql = "SELECT x.i, x.j FROM tiny c JOIN (SELECT a.id AS i, b.id AS j FROM medium a JOIN large b ON a.k = b.k) x ON x.j = c.id";
    assert!(!engines.agree_on(sql).await.is_empty());
    let sql = "SELECT a.k FROM tiny c JOIN (SELECT id, k FROM small o WHERE EXISTS
               (SELECT 1 FROM medium m WHERE m.k = o.id AND m.id <> o.k)) a ON a.id = c.id";
    assert!(!engines.agree_on(sql).await.is_empty());
}

#[tokio::test]
async fn a_condition_that_can_fail_meets_no_new_rows() {
    let engines = Engines::standard().await;
    // The divisor is zero for id 0, which only the join with `medium` removes.
    let sql = "SELECT count(*) FROM medium m JOIN large l ON m.id = l.id JOIN small s ON s.id = l.id AND 100 / (s.id + l.id) > 1";
    assert_eq!(engines.agree_on(sql).await, ["6"]);
    let guarded = "SELECT count(*) FROM large WHERE id <> 0 AND 1000 / id > 100";
    assert_eq!(run(&engines.with_rules, guarded).await.unwrap().0, ["9"]);
}

#[tokio::test]
async fn a_volatile_condition_is_drawn_for_each_row_of_its_own_join() {
    let engines = Engines::standard().await;
    // Drawn before the join with `large`, all rows of one `k` would stay or go together.
    let sql = "SELECT count(*) > 0 FROM (SELECT l.k, count(*) AS kept FROM large l JOIN small a ON l.k = a.id
               JOIN small b ON a.id = b.id AND random() + (a.k - b.k) < 0.5 GROUP BY l.k) x
               JOIN (SELECT k, count(*) AS total FROM large GROUP BY k) y ON x.k = y.k WHERE kept < total";
    assert_eq!(engines.agree_on(sql).await, ["true"]);
}

#[tokio::test]
async fn nulls_keep_their_meaning() {
    let engines = Engines::standard().await;
    assert_eq!(
        engines.agree_on("SELECT count(*) FROM tiny WHERE id NOT IN (SELECT n FROM large)").await,
        ["0"]
    );
    let sql = "SELECT count(*) > 0 FROM small a JOIN large b ON (a.n IS NOT DISTINCT FROM b.n) WHERE a.n IS NULL";
    assert_eq!(engines.agree_on(sql).await, ["true"]);
    engines.agree_on("SELECT n FROM small INTERSECT SELECT n FROM large").await;
    engines.agree_on("SELECT far FROM large EXCEPT SELECT far FROM small").await;
}

#[tokio::test]
async fn two_columns_of_one_table_equal_to_a_third_are_both_compared() {
    let engines = Engines::standard().await;
    let sql = "SELECT a.id FROM large a JOIN small b ON a.id = b.id JOIN medium c ON c.k = b.id AND c.k = a.k";
    engines.agree_on(sql).await;
    engines.agree_on("SELECT a.id FROM large a JOIN large b ON a.id = b.k AND a.k = b.k JOIN small c ON c.id = a.k").await;
}

#[tokio::test]
async fn each_round_of_a_recursive_query_joins_on_its_own_keys() {
    let sql = "WITH RECURSIVE walk AS (SELECT id FROM small WHERE id = 0
               UNION ALL SELECT small.id + 1 FROM walk JOIN small ON small.id = walk.id) SELECT max(id) FROM walk";
    assert_eq!(Engines::standard().await.agree_on(sql).await, ["40"]);
}

#[tokio::test]
async fn a_plan_that_was_reset_runs_again() {
    let context = Engines::standard().await.with_rules;
    context.sql("CREATE TABLE a AS VALUES (1), (2)").await.unwrap();
    context.sql("CREATE TABLE b AS VALUES (2), (3), (4)").await.unwrap();
    let (rows, plan) =
        run(&context, "SELECT a.column1 FROM a JOIN b ON a.column1 = b.column1").await.unwrap();
    assert_eq!(rows, ["2"]);
    let again =
        collect(reset_plan_states(Arc::clone(&plan)).unwrap(), context.task_ctx()).await.unwrap();
    assert_eq!(sorted_rows(&again), rows);
}

#[tokio::test]
async fn many_tables_are_ordered_greedily() {
    let joins: String =
        (1..14).map(|n| format!(" JOIN small t{n} ON t{n}.id = t{}.k", n / 2)).collect();
    let sql = format!(
        "SELECT count(*), sum(t13.id) FROM large t0{joins} WHERE t7.n > 20 AND t3.k IN (SELECT k FROM medium)"
    );
    assert_ne!(Engines::standard().await.agree_on(&sql).await, ["0|NULL"]);
}

#[tokio::test]
async fn decimal_arithmetic_is_exact_on_both_sides_of_64_bits() {
    let engines = Engines::standard().await;
    let edges = [
        "9223372036854775807",
        "-9223372036854775808",
        "9223372036854775808",
        "-9223372036854775809",
    ];
    for edge in edges {
        let input = format!(
            "(SELECT CAST(CASE WHEN id = 3 THEN '{edge}' END AS DECIMAL(20, 0)) AS w, d, id FROM tiny)"
        );
        engines
            .agree_on(&format!(
                "SELECT w * w, w + d, d - w, w - CAST(id AS DECIMAL(30, 18)), 2 * w FROM {input}"
            ))
            .await;
    }
    let overflow = "SELECT w * w FROM (SELECT CAST(concat(id, repeat('0', 30)) AS DECIMAL(38, 0)) AS w FROM tiny)";
    let error = run(&engines.with_rules, overflow).await.unwrap_err().to_string();
    assert!(error.contains("Overflow"), "{error}");
}
