//! The limits on statements: what is past one is refused, and what is within them works.

use tests::Warehouse;

fn joined(count: usize, separator: &str, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect::<Vec<_>>().join(separator)
}

fn nested(depth: usize, open: &str, inner: &str, close: &str) -> String {
    format!("{}{inner}{}", open.repeat(depth), close.repeat(depth))
}

#[tokio::test]
async fn statements_past_a_limit_are_refused() {
    let warehouse = Warehouse::default();
    let doubling = joined(60, ", ", |n| {
        format!("c{} AS (SELECT * FROM c{n} UNION ALL SELECT * FROM c{n})", n + 1)
    });
    let stacked = joined(127, ", ", |n| {
        format!("c{} AS (SELECT DISTINCT v FROM c{n} WHERE v > 0 LIMIT 1)", n + 1)
    });
    for (sql, message) in [
        (format!("SELECT {}", nested(20_000, "(", "1", ")")), "nests more than 64"),
        (
            format!("CREATE TABLE t (a {})", nested(5_000, "LIST<", "INT", ">")),
            "nests more than 64",
        ),
        (format!("SELECT CAST(NULL AS INT{})", "[]".repeat(5_000)), "nests more than 64"),
        (format!("{} SELECT 1", "EXPLAIN ".repeat(5_000)), "nests more than 64"),
        (format!("SELECT {}", nested(500, "CASE WHEN a THEN ", "1", " END")), "nests more than 64"),
        (format!("SELECT {}1", "- ".repeat(500)), "nests more than 64"),
        (format!("SELECT {}", nested(40, "CAST(", "1 +", " AS INT)")), "syntax error near here"),
        (format!("SELECT {}", "CASE WHEN a THEN ".repeat(40)), "syntax error near here"),
        (format!("SELECT {})", "INTERVAL ".repeat(40)), "syntax error near here"),
        (format!("{}+", "SELECT * FROM ((".repeat(14)), "more than one pair of parentheses"),
        (format!("SELECT {}", nested(14, "coalesce(", "a", ", 1)")), "12 levels of coalesce"),
        (format!("SELECT {}", nested(13, "map(1, ", "a", ")")), "12 levels of coalesce"),
        (format!("SELECT 1 GROUP BY CUBE({})", joined(13, ", ", |n| format!("c{n}"))), "12 terms"),
        (format!("CREATE TABLE t (a INT DEFAULT (1{}))", "+1".repeat(300)), "256 levels"),
        (format!("CREATE TABLE t (a {})", nested(33, "ARRAY<", "INT", ">")), "more than 32 levels"),
        (format!("CREATE TABLE t (a {})", nested(17, "MAP<INT, ", "INT", ">")), "counts as two"),
        (format!("CREATE TABLE t (a FIXED({}))", 32_769), "1 to 32768 bytes"),
        (format!("CREATE TABLE {} (a INT)", "t".repeat(256)), "1 to 255 characters"),
        (joined(10_001, " UNION ALL ", |_| "SELECT 1".into()), "10000 queries"),
        (joined(20_002, " UNION ALL ", |_| "SELECT 1".into()), "20000 tables and SELECTs"),
        (format!("SELECT 1{}", " |> LIMIT 1".repeat(65)), "64 pipe operators"),
        (
            format!("WITH {} SELECT 1", joined(129, ", ", |n| format!("c{n} AS (SELECT 1)"))),
            "128 queries",
        ),
        (format!("SELECT {}", nested(13, "(SELECT ", "1", ")")), "12 levels of subqueries"),
        (
            format!("DELETE FROM t WHERE {}", joined(30_000, "+", |_| "1".into())),
            "256 levels of operators",
        ),
        (format!("SELECT {}", joined(10_001, " OR ", |_| "a".into())), "10000 terms"),
        (format!("SELECT {}", joined(2049, " AND ", |_| "a".into())), "2048 terms"),
        (joined(200, " EXCEPT ", |_| "SELECT 1".into()), "128 levels of UNION"),
        (format!("SELECT 1 FROM {}", joined(200, ", ", |n| format!("t{n}"))), "128 tables"),
        (format!("WITH c0 AS (SELECT 1 AS v), {doubling} SELECT * FROM c60"), "20000 tables"),
        (format!("WITH c0 AS (SELECT 1 AS v), {stacked} SELECT * FROM c127"), "400 levels"),
    ] {
        let error = warehouse.error(&sql).await;
        assert!(error.message().contains(message), "{}: {}", &sql[..30], error.message());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn long_statements_within_the_limits_give_the_right_answer() {
    let warehouse = Warehouse::default();
    let ors = joined(300, " OR ", |n| format!("value = {}", 2 * n));
    assert_eq!(
        warehouse.run(&format!("SELECT count(*) FROM range(1000) WHERE {ors} AND false")).await,
        ["299"]
    );
    let fallbacks = nested(40, "coalesce(value, ", "0", ")");
    let casts = nested(40, "CAST(", "value", " AS INT)");
    assert_eq!(
        warehouse.run(&format!("SELECT {fallbacks}, {casts} FROM range(7, 8)")).await,
        ["7|7"]
    );
    let union = joined(200, " UNION ALL ", |n| format!("SELECT {n} AS c{n}"));
    assert_eq!(warehouse.run(&format!("SELECT sum(c0) FROM ({union})")).await, ["19900"]);
    assert_eq!(
        warehouse
            .run(&format!("SELECT {} FROM range(1, 2)", joined(250, "+", |_| "value".into())))
            .await,
        ["250"]
    );
    let chain = joined(24, " ", |n| format!("FULL JOIN (SELECT {n} AS k) t{n} USING (k)"));
    let keys = format!("SELECT count(*), sum(k) FROM (SELECT 0 AS k) first {chain}");
    assert_eq!(warehouse.run(&keys).await, ["24|276"]);
    let mixed = joined(125, "*", |_| "value / 1".into());
    assert_eq!(warehouse.run(&format!("SELECT {mixed} FROM range(1, 2)")).await, ["1"]);
    let sums = nested(60, "1 + (", "value", ")");
    assert_eq!(warehouse.run(&format!("SELECT {sums} FROM range(1, 2)")).await, ["61"]);
    let rows = joined(500, ", ", |n| match n % 3 {
        0 => format!("({n}, NULL, DATE '2024-01-01')"),
        1 => format!("({n}, {n}.25, NULL)"),
        _ => format!("({n}, -1e0, DATE '2024-01-02')"),
    });
    let values = format!("SELECT * FROM (VALUES {rows}) WHERE column1 BETWEEN 300 AND 302");
    assert_eq!(
        warehouse.run(&values).await,
        ["300|NULL|2024-01-01", "301|301.25|NULL", "302|-1.0|2024-01-02"]
    );
}

#[tokio::test]
async fn views_on_views_are_refused_when_too_deep_or_too_many() {
    let warehouse = Warehouse::default();
    let chain = joined(15, ";", |n| format!("CREATE VIEW v{} AS FROM v{n}", n + 1));
    warehouse.run(&format!("CREATE VIEW v0 AS SELECT 1 AS v; {chain}")).await;
    assert_eq!(warehouse.run("FROM v15").await, ["1"]);
    let error = warehouse.error("CREATE VIEW v16 AS FROM v15").await;
    assert!(error.message().contains("more than 16 levels"), "{error}");

    let many = |view: &str| joined(150, " UNION ALL ", |_| format!("FROM {view}"));
    warehouse.run(&format!("CREATE VIEW wide AS {}", many("v0"))).await;
    assert_eq!(warehouse.run("SELECT sum(v) FROM wide").await, ["150"]);
    assert!(warehouse.error(&many("wide")).await.message().contains("20000 tables"));
}

#[tokio::test]
async fn the_deepest_types_are_written_and_read() {
    let warehouse = Warehouse::default();
    for (depth, ty, open, close, step) in [
        (32, "ARRAY<", "[", "]", "[1]"),
        (32, "STRUCT<a: ", "named_struct('a', ", ")", "['a']"),
        (16, "MAP<BIGINT, ", "MAP {1: ", "}", "[1]"),
    ] {
        let (ty, value) = (nested(depth, ty, "BIGINT", ">"), nested(depth, open, "7", close));
        warehouse.run(&format!("CREATE TABLE t (a {ty}); INSERT INTO t VALUES ({value})")).await;
        assert_eq!(warehouse.run(&format!("SELECT a{} FROM t", step.repeat(depth))).await, ["7"]);
        warehouse.run("DROP TABLE t").await;
    }
}

#[tokio::test]
async fn a_row_of_a_csv_file_cannot_be_endless() {
    let warehouse = Warehouse::default();
    let file = warehouse.path().join("open.csv");
    std::fs::write(&file, format!("a,b\n1,\"{}", "x".repeat(257 << 20))).unwrap();
    let error = warehouse.error(&format!("FROM '{}'", file.display())).await;
    assert!(error.message().contains("over 256 MiB"), "{error}");
}

#[tokio::test]
async fn a_join_of_as_many_tables_as_are_allowed_ends() {
    let warehouse = Warehouse::default();
    let tables = joined(128, ", ", |n| format!("t t{n}"));
    let script = format!("CREATE TABLE t AS SELECT 1 AS id; SELECT count(*) FROM {tables}");
    assert_eq!(warehouse.run(&script).await, ["1"]);
}
