use super::Folder;

const CREATE: &str = "CREATE TABLE t (id INT, buyer STRUCT<id: INT, address: STRUCT<zip: INT>>, items ARRAY<STRUCT<sku: STRING>>)";

#[tokio::test]
async fn what_is_always_null_or_empty_loads_into_any_column() {
    let folder = Folder::new()
        .with("1.json", r#"{"id":1,"buyer":null,"items":[]}"#)
        .with("2.json", r#"{"id":2,"buyer":{"id":5,"address":null},"items":null}"#)
        .with("3.json", r#"{"id":3,"buyer":null,"items":[null]}"#)
        .with("4.csv", "id,buyer,items\n4,,\n");
    let sql = format!(
        "{CREATE};
        INSERT INTO t SELECT * FROM '@/1.json';
        MERGE INTO t USING (SELECT * FROM read_json('@/2.json')) s ON t.id = s.id
            WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *;
        CREATE TEMPORARY VIEW batch AS SELECT * FROM '@/3.json';
        MERGE INTO t USING batch s ON t.id = s.id WHEN NOT MATCHED THEN INSERT *;
        INSERT INTO t SELECT * FROM '@/4.csv';
        COPY (SELECT 5 AS id, NULL AS buyer, NULL AS items) TO '@/5.parquet';
        INSERT INTO t SELECT * FROM '@/5.parquet';
        SELECT * FROM t ORDER BY id"
    );
    assert_eq!(
        folder.cells(&sql).await,
        [
            "1|NULL|[]",
            "2|{id: 5, address: NULL}|NULL",
            "3|NULL|[NULL]",
            "4|NULL|NULL",
            "5|NULL|NULL"
        ]
    );
}

#[tokio::test]
async fn a_new_table_has_text_for_it() {
    let folder = Folder::new().with("f.json", r#"{"note":null,"items":[]}"#);
    folder.rows("CREATE TEMPORARY VIEW batch AS SELECT * FROM '@/f.json'").await;
    for source in ["'@/f.json'", "batch"] {
        let sql = format!(
            "CREATE OR REPLACE TABLE t AS SELECT * FROM {source}; INSERT INTO t VALUES ('a', ['b']); SELECT * FROM t ORDER BY note"
        );
        assert_eq!(folder.cells(&sql).await, ["a|[b]", "NULL|[]"]);
    }
}

#[tokio::test]
async fn a_value_after_the_sample_is_kept() {
    let folder = Folder::new().with("f.json", "{\"note\":null}\n{\"note\":\"late\"}");
    let sql = "CREATE TABLE t (note STRING); INSERT INTO t SELECT * FROM read_json('@/f.json', sample_rows => 1); SELECT max(note) FROM t";
    assert_eq!(folder.cells(sql).await, ["late"]);
}
