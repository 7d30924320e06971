//! A file that is missing, cut or overwritten fails the query, by name.

use super::*;

#[tokio::test]
async fn every_kind_of_file_is_named_when_damaged() {
    let warehouse = Warehouse::default();
    warehouse
        .run(
            "CREATE TABLE t (id INT) TBLPROPERTIES ('write.delete.mode' = 'merge-on-read');
            INSERT INTO t VALUES (1), (2); INSERT INTO t VALUES (3), (4); DELETE FROM t WHERE id = 1;
            ALTER TABLE t SET TBLPROPERTIES ('format-version' = '3'); DELETE FROM t WHERE id = 3",
        )
        .await;
    let files = warehouse
        .run(
            "SELECT file_path FROM t.files UNION ALL SELECT path FROM t.manifests
            UNION ALL SELECT manifest_list FROM t.snapshots JOIN t.refs USING (snapshot_id)",
        )
        .await;
    assert_eq!(files.len(), 9);
    for file in &files {
        let path = std::path::Path::new(file.trim_start_matches("file://"));
        let whole = std::fs::read(path).unwrap();
        for contents in
            [None, Some(Vec::new()), Some(whole[..20].to_vec()), Some(vec![b'x'; whole.len()])]
        {
            match &contents {
                Some(contents) => std::fs::write(path, contents).unwrap(),
                None => std::fs::remove_file(path).unwrap(),
            }
            let error = Stock::open(&warehouse, &["t"])
                .await
                .try_rows("SELECT id FROM t")
                .await
                .expect_err(file)
                .to_string();
            assert!(error.contains(path.file_name().unwrap().to_str().unwrap()), "{file}: {error}");
        }
        std::fs::write(path, whole).unwrap();
    }
    assert_eq!(
        Stock::open(&warehouse, &["t"]).await.rows("SELECT id FROM t ORDER BY id").await,
        ["2", "4"]
    );
}
