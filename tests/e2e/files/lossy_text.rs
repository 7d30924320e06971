//! `1.10` in a text file must not reach a STRING column as `1.1`, by whichever way.

use super::Folder;

async fn folder() -> Folder {
    let folder = Folder::new()
        .with("f.csv", "id,version\n1,1.10\n")
        .with("words.csv", "id,version\n2,beta\n")
        .with("f.json", r#"{"app": {"name": "x", "version": 1.10}, "all": [{"version": 2.10}]}"#);
    for statement in [
        "CREATE TABLE t (id INT, x STRING) AS VALUES (1, 'old')",
        "CREATE TABLE nested (s STRUCT<name: STRING, version: STRING>, l ARRAY<STRING>,
            m MAP<STRING, STRING>, n STRUCT<name: STRING, version: DOUBLE>)",
        "CREATE TEMP VIEW renamed (a, b) AS FROM '@/f.csv'",
        "CREATE TEMP VIEW mixed AS FROM '@/words.csv' UNION ALL FROM '@/f.csv'",
        "CREATE TEMP VIEW converted AS SELECT id, CAST(version AS STRING) AS v FROM '@/f.csv'",
    ] {
        folder.rows(statement).await;
    }
    folder
}

#[tokio::test]
async fn a_files_fractions_are_traced_to_the_column() {
    let folder = folder().await;
    let queries = [
        "SELECT id, version AS other FROM '@/f.csv'",
        "SELECT a, b FROM (SELECT * FROM '@/f.csv') AS s(a, b) WHERE b > 0 ORDER BY a LIMIT 5",
        "WITH c AS (SELECT id AS k, version AS v FROM '@/f.csv') SELECT DISTINCT k, v FROM c",
        "WITH RECURSIVE c AS (FROM '@/f.csv' UNION ALL SELECT id + 1, version FROM c WHERE id < 2) FROM c",
        "SELECT t.id, f.v FROM t FULL JOIN (SELECT id, version AS v FROM '@/f.csv') f USING (id)",
        "SELECT t.id, l.v FROM t, LATERAL (SELECT version AS v FROM '@/f.csv' f WHERE f.id = t.id) l",
        "SELECT 0, 0.5 UNION ALL FROM '@/f.csv'",
        "FROM '@/words.csv' UNION FROM '@/f.csv'",
        "SELECT id, CASE WHEN id = 1 THEN version ELSE 'none' END FROM '@/f.csv'",
        "SELECT id, coalesce(version, 0) FROM '@/f.csv'",
        "SELECT id, 'v' || version FROM '@/f.csv'",
        "SELECT id, max(version) FROM '@/f.csv' GROUP BY ROLLUP (id)",
        "SELECT count(*), version FROM '@/f.csv' GROUP BY version",
        "SELECT id, lag(version) OVER (ORDER BY id) FROM '@/f.csv'",
        "SELECT DISTINCT ON (id) id, version FROM '@/f.csv'",
        "SELECT id, unnest([version]) FROM '@/f.csv'",
        "SELECT 1, (SELECT version FROM '@/f.csv')",
        "VALUES (1, (SELECT version FROM '@/f.csv'))",
        "FROM renamed",
        "FROM mixed",
        "SELECT 1, app.version FROM '@/f.json'",
        "SELECT 1, \"all\"[1]['version'] FROM '@/f.json'",
    ];
    let others = [
        "CREATE TABLE u (id INT, x STRING) AS FROM renamed",
        "CREATE TABLE u AS FROM mixed",
        "UPDATE t SET x = (SELECT max(b) FROM renamed WHERE a = t.id)",
        "MERGE INTO t USING renamed ON id = a WHEN MATCHED THEN UPDATE SET x = b",
        "MERGE INTO t USING renamed ON id = a WHEN NOT MATCHED THEN INSERT VALUES (a, b)",
        "MERGE INTO t USING (SELECT a AS id, b AS x FROM renamed) s ON t.id = s.id WHEN MATCHED THEN UPDATE SET *",
        "INSERT INTO nested (s) SELECT app FROM '@/f.json'",
        "INSERT INTO nested (s) SELECT struct('x', b) FROM renamed",
        "INSERT INTO nested (l) SELECT array_agg(b) FROM renamed",
        "INSERT INTO nested (m) SELECT map {'k': b} FROM renamed",
        "UPDATE nested SET s.version = (SELECT b FROM renamed)",
    ];
    let inserts = queries.map(|query| format!("INSERT INTO t {query}"));
    for statement in inserts.iter().map(String::as_str).chain(others) {
        folder.refuses(statement, &["version was read as numbers", "as 1.1"]).await;
    }
}

#[tokio::test]
async fn numbers_that_the_query_makes_or_converts_are_stored() {
    let folder = folder().await;
    for (query, stored) in [
        ("SELECT id, CAST(version AS STRING) AS version FROM '@/f.csv'", "1.1"),
        ("SELECT 1, CAST((SELECT version FROM '@/f.csv') AS STRING)", "1.1"),
        ("FROM converted", "1.1"),
        ("SELECT id, CAST(version AS DECIMAL(4, 2)) FROM '@/f.csv'", "1.10"),
        ("SELECT id, version * 2 AS version FROM '@/f.csv'", "2.2"),
        ("SELECT id, 2.5e0 AS version FROM '@/f.csv' WHERE version > 1", "2.5"),
        ("SELECT f.id, w.version FROM '@/f.csv' f, '@/words.csv' w", "beta"),
        ("SELECT 1, app.name FROM '@/f.json'", "x"),
        ("FROM read_csv('@/f.csv', text_columns => 'version')", "1.10"),
    ] {
        folder.rows(&format!("INSERT OVERWRITE t {query}")).await;
        assert_eq!(
            folder.rows("SELECT x FROM t").await,
            format!(r#"{{"x":"{stored}"}}"#),
            "{query}"
        );
    }
    // The source's column has the name of a STRING column, but does not go there.
    let merge = "MERGE INTO t USING (SELECT id, version AS x FROM '@/f.csv') s ON t.id = s.id
        WHEN MATCHED AND s.x > 1 THEN DELETE";
    folder.rows(merge).await;
    assert_eq!(folder.rows("FROM t").await, "");
    folder.rows("INSERT INTO nested (n) SELECT app FROM '@/f.json'").await;
    assert_eq!(folder.rows("SELECT n FROM nested").await, r#"{"n":{"name":"x","version":1.1}}"#);
}
