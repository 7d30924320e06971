use super::Folder;

/// Each function, with the extension of its files.
const FORMATS: [(&str, &str); 4] = [
    ("read_csv", "csv"),
    ("read_json", "json"),
    ("read_json", "json.gz"),
    ("read_parquet", "parquet"),
];

#[tokio::test]
async fn a_list_of_files_may_hold_an_empty_one() {
    for (read, end) in FORMATS {
        let folder = Folder::new().with(&format!("a0.{end}"), "");
        for (name, id) in [("a1", 1), ("b", 2), ("c", 3)] {
            folder.rows(&format!("COPY (SELECT {id} AS id) TO '@/{name}.{end}'")).await;
        }
        let from = format!("FROM {read}(['@/c.{end}', '@/a*.{end}']");
        assert_eq!(folder.cells(&format!("SELECT id {from}) ORDER BY id")).await, ["1", "3"]);
        assert_eq!(
            folder
                .cells(&format!("SELECT id, source {from}, filename => 'source') ORDER BY id"))
                .await,
            [format!("1|@/a1.{end}"), format!("3|@/c.{end}")]
        );
        assert_eq!(
            folder
                .cells(&format!("SELECT count(id) FROM {read}('@/a0.{end}', columns => 'id INT')"))
                .await,
            ["0"]
        );
        folder
            .refuses(&format!("SELECT * FROM {read}('@/a0.{end}')"), &["is empty", "columns"])
            .await;
        folder
            .refuses(&format!("SELECT * FROM {read}(['@/b.{end}', '@/*.{end}'])"), &["twice"])
            .await;
        folder
            .refuses(&format!("SELECT * FROM {read}(['@/b.{end}', '@/z*'])"), &["no file matches"])
            .await;
        folder
            .refuses(&format!("SELECT * {from}, filename => 'ID')"), &["second column called ID"])
            .await;
    }
}

#[tokio::test]
async fn folders_become_columns() {
    for (read, end) in FORMATS {
        let folder = Folder::new();
        for (id, path) in [
            (1, "dt=2025-03-01/n=7/zip=0150"),
            (2, "dt=2025-03-02/n=__HIVE_DEFAULT_PARTITION__/zip=12"),
        ] {
            folder.rows(&format!("COPY (SELECT {id} AS id) TO '@/{path}/f.{end}'")).await;
        }
        let from = format!("FROM {read}('@/**/*.{end}'");
        assert_eq!(
            folder
                .rows(&format!(
                    "SELECT * {from}, hive_partitioning => true) WHERE dt + 1 < DATE '2025-03-03'"
                ))
                .await,
            r#"{"id":1,"dt":"2025-03-01","n":7,"zip":"0150"}"#
        );
        assert_eq!(folder.cells(&format!("SELECT zip {from}, hive_types => 'zip INT') WHERE n IS NULL OR id = 1 ORDER BY 1")).await, ["12", "150"]);
        assert_eq!(
            folder
                .cells(&format!("SELECT count(*) {from}, hive_partitioning => true) WHERE n = 8"))
                .await,
            ["0"]
        );
        assert_eq!(folder.cells(&format!("SELECT * {from}) ORDER BY id")).await, ["1", "2"]);
        folder
            .refuses(
                &format!("SELECT * {from}, hive_types => 'dt INT')"),
                &["does not fit column dt"],
            )
            .await;
        folder
            .refuses(&format!("SELECT * {from}, hive_types => 'day DATE')"), &["no folder for day"])
            .await;
        folder.rows(&format!("COPY (SELECT 3 AS id) TO '@/stray.{end}'")).await;
        folder
            .refuses(
                &format!("SELECT * {from}, hive_partitioning => true)"),
                &["(dt, n, zip)", "stray"],
            )
            .await;
    }
}

#[tokio::test]
async fn a_filter_on_a_folder_leaves_other_files_unread() {
    let folder = Folder::new().with("dt=1/f.json", r#"{"id":1}"#).with("dt=2/f.json", "broken");
    let from = "FROM read_json('@/*/*.json', columns => 'id INT', hive_partitioning => true)";
    assert_eq!(folder.cells(&format!("SELECT id {from} WHERE dt = 1")).await, ["1"]);
    let plan =
        folder.cells(&format!("EXPLAIN ANALYZE SELECT id {from} WHERE dt = 1")).await.concat();
    let scan = plan.lines().find(|line| line.ends_with("Scan json")).expect(&plan);
    assert!(scan.trim_start().starts_with("1 ") && plan.contains("files: 1 of 2"), "{plan}");
    folder.refuses(&format!("SELECT id {from}"), &["dt=2/f.json, line 1"]).await;
}
