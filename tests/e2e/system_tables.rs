//! System tables and changes of tables that Spark wrote, and the remedies in `health`.

use tests::Warehouse;

fn with_spark_tables() -> Warehouse {
    let warehouse = Warehouse::default();
    for name in ["formats", "vectors", "blooms"] {
        let folder = format!("{}/fixtures/spark/{name}", env!("CARGO_MANIFEST_DIR"));
        warehouse.session().attach_table(name, &folder, Default::default()).unwrap();
    }
    warehouse
}

#[tokio::test]
async fn the_empty_bloom_filter_of_a_boolean_rules_nothing_out() {
    let sql = "SELECT id FROM blooms WHERE flag IN (SELECT true)";
    assert_eq!(with_spark_tables().run(sql).await, ["1"]);
}

#[tokio::test]
async fn every_format_reads_alike_after_deletes_and_schema_changes() {
    let warehouse = with_spark_tables();
    let full = "héllo|1.5|-1234567.89|1969-12-31|1969-12-31T23:59:58.250|9999-12-31T23:59:59.999999Z|true|00ff|\
        {renamed: 1, b: one, c: NULL}|[{x: 2, z: NULL}, NULL]|{k: {q: 3}}|{4: four}|NULL";
    let expected = [10, 20, 30]
        .map(|id| [format!("{id}|{full}"), format!("{}{}", id + 1, "|NULL".repeat(13))]);
    assert_eq!(warehouse.run("SELECT * FROM formats ORDER BY id").await, expected.concat());
    assert_eq!(warehouse.run("SELECT count(*) FROM formats").await, ["6"]);
}

#[tokio::test]
async fn changes_follow_each_kind_of_delete_in_each_format() {
    let warehouse = with_spark_tables();
    let first = warehouse
        .run("SELECT snapshot_id FROM formats.snapshots WHERE parent_id IS NULL")
        .await
        .remove(0);
    let query = format!(
        "SELECT _change_ordinal, _change_type, array_agg(id ORDER BY id) FROM table_changes('formats', {first}) GROUP BY 1, 2 ORDER BY 1"
    );
    let expected = [
        "0|DELETE|[12]",
        "1|INSERT|[20, 21, 22, 23, 24, 25]",
        "2|DELETE|[22]",
        "3|INSERT|[30, 31, 32, 33, 34, 35]",
        "4|DELETE|[32]",
        "5|DELETE|[13, 23]",
        "6|DELETE|[33]",
        "7|DELETE|[14, 15, 24, 25, 34, 35]",
    ];
    assert_eq!(warehouse.run(&query).await, expected);
    let query = "SELECT _change_ordinal, _change_type, id FROM table_changes('vectors', 'loaded') ORDER BY 1, 3";
    assert_eq!(warehouse.run(query).await, ["0|DELETE|1", "0|DELETE|7", "1|DELETE|2"]);
}

/// The expected values are what Spark shows for the same tables.
#[tokio::test]
async fn system_tables_agree_with_spark() {
    let warehouse = with_spark_tables();
    let counts = [
        ("snapshots", 9, 3),
        ("history", 9, 3),
        ("refs", 1, 2),
        ("metadata_log_entries", 22, 6),
        ("manifests", 9, 3),
        ("entries", 9, 5),
        ("files", 9, 4),
        ("partitions", 1, 2),
        ("all_manifests", 45, 6),
        ("all_entries", 9, 7),
        ("all_files", 9, 6),
        ("all_data_files", 3, 2),
        ("all_delete_files", 6, 4),
    ];
    for (name, formats, vectors) in counts {
        assert_eq!(
            warehouse.run(&format!("SELECT * FROM formats.{name}")).await.len(),
            formats,
            "{name}"
        );
        assert_eq!(
            warehouse.run(&format!("SELECT count(*) FROM vectors.{name}")).await,
            [vectors.to_string()],
            "{name}"
        );
    }
    let cases: [(&str, &[&str]); 6] = [
        (
            "SELECT * FROM formats.partitions",
            &["18|3|10773|3|3|10|3|2026-12-25T13:06:42.804Z|2545019178166347308"],
        ),
        (
            "SELECT * FROM vectors.partitions",
            &[
                "{region: eu}|0|6|1|988|2|1|0|0|2026-12-25T13:06:45.232Z|4194858514471696664",
                "{region: us}|0|4|1|937|1|1|0|0|2026-12-25T13:06:44.780Z|32471338017143599",
            ],
        ),
        (
            "SELECT * FROM vectors.refs",
            &[
                "loaded|TAG|3074166141978856654|3153600000000|NULL|NULL",
                "main|BRANCH|4194858514471696664|NULL|NULL|NULL",
            ],
        ),
        (
            "SELECT * EXCEPT (path) FROM vectors.manifests WHERE content = 0",
            &[
                "0|8166|0|3074166141978856654|2|0|0|0|0|0|[{contains_null: false, contains_nan: false, lower_bound: eu, upper_bound: us}]",
            ],
        ),
        (
            "SELECT * EXCEPT (file_path, readable_metrics), f.readable_metrics.price FROM vectors.data_files f WHERE record_count = 6",
            &[
                "0|PARQUET|0|{region: eu}|6|988|{1: 59, 2: 74, 3: 88}|{1: 6, 2: 6, 3: 6}|{1: 0, 2: 0, 3: 0}|{}|\
                {1: 00000000, 2: 6575, 3: 00}|{1: 05000000, 2: 6575, 3: 0100}|NULL|[4]|NULL|0|4|NULL|NULL|NULL|\
                {column_size: 88, value_count: 6, null_value_count: 0, nan_value_count: NULL, lower_bound: 0.00, upper_bound: 2.56}",
            ],
        ),
        (
            "SELECT content, file_format, column_sizes, content_offset, content_size_in_bytes FROM vectors.delete_files ORDER BY 5",
            &["1|PUFFIN|NULL|4|42", "1|PUFFIN|NULL|4|44"],
        ),
    ];
    for (query, expected) in cases {
        assert_eq!(warehouse.run(query).await, expected, "{query}");
    }
}

#[tokio::test]
async fn each_remedy_mends_what_health_reports() {
    let warehouse = Warehouse::default();
    let table = r#""it's a.""table""""#;
    let attention = format!("SELECT topic FROM {table}.health WHERE needs_attention");
    let fix = async |topic: &str| {
        assert_eq!(warehouse.run(&attention).await, [topic]);
        let remedy = warehouse
            .run(&format!("SELECT remedy FROM {table}.health WHERE needs_attention"))
            .await;
        warehouse.run(&remedy[0]).await;
        assert_eq!(warehouse.run(&attention).await, [""; 0], "after {remedy:?}");
    };
    let create = format!(
        "CREATE TABLE {table} (id INT, part INT) PARTITIONED BY (part) TBLPROPERTIES ('write.delete.mode' = 'merge-on-read')"
    );
    warehouse.run(&create).await;
    assert_eq!(warehouse.run(&attention).await, [""; 0]);

    warehouse
        .run(&(0..5).map(|id| format!("INSERT INTO {table} VALUES ({id}, 0);")).collect::<String>())
        .await;
    fix("small files").await;
    warehouse.run(&format!("DELETE FROM {table} WHERE id = 2")).await;
    fix("deletes").await;
    warehouse
        .run(
            &(1..22)
                .map(|part| format!("INSERT INTO {table} VALUES (9, {part});"))
                .collect::<String>(),
        )
        .await;
    fix("manifests").await;
    warehouse
        .run(&format!(
            "ALTER TABLE {table} SET TBLPROPERTIES ('history.expire.max-snapshot-age-ms' = '0')"
        ))
        .await;
    fix("snapshots").await;
    assert_eq!(warehouse.run(&format!("SELECT count(*) FROM {table}")).await, ["25"]);
}

#[tokio::test]
async fn distinct_counts_leave_out_nulls_and_deleted_rows() {
    let warehouse = Warehouse::default();
    let prepare = "CREATE TABLE t (id BIGINT, kind STRING, s STRUCT<day DATE>, tags ARRAY<INT>) PARTITIONED BY (bucket(3, id))
            TBLPROPERTIES ('write.delete.mode' = 'merge-on-read');
        CALL system.compute_table_stats('t')";
    assert_eq!(warehouse.run(prepare).await, [""; 0]);
    let fill = "INSERT INTO t SELECT value, nullif('k' || (value % 5), 'k0'), named_struct('day', CAST(CAST(value % 7 AS INT) AS DATE)), NULL
            FROM range(25000);
        DELETE FROM t WHERE kind = 'k1'";
    warehouse.run(fill).await;
    let counts = async |call: &str| {
        let file = warehouse.run(call).await.remove(0);
        let table = warehouse.session().load_table("t").await.unwrap();
        let statistics = table
            .metadata()
            .statistics_near(table.metadata().current_snapshot().unwrap().id())
            .unwrap();
        assert_eq!(statistics.path(), file);
        [1, 2, 5].map(|id| statistics.distinct_count(id))
    };
    let [ids, kinds, days] = counts("CALL system.compute_table_stats('t')").await;
    assert!((19_000..21_000).contains(&ids.unwrap()), "{ids:?}");
    assert_eq!((kinds, days), (Some(3), None));
    assert_eq!(
        counts("CALL system.compute_table_stats(table => 't', columns => array('s.day'))").await,
        [None, None, Some(7)]
    );

    for (column, cause) in [("tags", "must be primitive"), ("nope", "no column nope")] {
        let call =
            format!("CALL system.compute_table_stats(table => 't', columns => array('{column}'))");
        assert!(warehouse.error(&call).await.to_string().contains(cause));
    }
}

#[tokio::test]
async fn a_filter_leaves_out_manifests() {
    let warehouse = Warehouse::default();
    let prepare = "CREATE TABLE t (id INT, part INT) PARTITIONED BY (part) TBLPROPERTIES ('write.delete.mode' = 'merge-on-read');
        INSERT INTO t VALUES (1, 1), (2, 1);
        DELETE FROM t WHERE id = 1;
        INSERT INTO t VALUES (3, 2), (4, 2);
        DELETE FROM t WHERE id = 4;
        SELECT path FROM t.manifests WHERE partition_summaries[1].lower_bound = '1'";
    let manifests = warehouse.run(prepare).await;
    assert_eq!(manifests.len(), 2);
    manifests
        .iter()
        .for_each(|file| std::fs::remove_file(file.trim_start_matches("file://")).unwrap());

    let session = warehouse.second_session(Default::default());
    for (query, expected) in [
        ("SELECT count(*) FROM t.files WHERE partition.part = 2", "2"),
        ("SELECT count(*) FROM t.all_data_files WHERE partition.part > 1", "1"),
        ("SELECT count(*) FROM t.entries WHERE data_file.partition.part IN (2, 3)", "2"),
        ("SELECT record_count FROM t.partitions WHERE partition.part = 2", "2"),
        ("SELECT pos FROM t.position_deletes WHERE partition.part = 2", "1"),
    ] {
        assert_eq!(tests::cells(&session, query).await.unwrap(), [[expected]], "{query}");
    }
    assert!(tests::cells(&session, "SELECT * FROM t.files").await.is_err());
}
