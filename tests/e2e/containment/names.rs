//! Names and values that would mean something in a path, a URL, a pattern or a query.

use std::path::{Path, PathBuf};

use tests::{Warehouse, cells, files_under};

use super::{assert_refused, run};

const ODD: [&str; 12] = [
    "../../up",
    "..",
    "/etc/x",
    "it's",
    "say \"hi\" `now`",
    "100%_",
    "a%2Fb%00",
    " two  words ",
    "back\\slash\\",
    "what?#1",
    "x'); DROP TABLE iceberg_tables; --",
    "日本 */ {a}",
];

fn name(text: &str) -> String {
    format!("\"{}\"", text.replace('"', "\"\""))
}

fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// A session in a catalog that lies deep enough for a file that escapes to be seen.
async fn open(scheme: &str) -> (Warehouse, PathBuf) {
    let warehouse = Warehouse::default();
    run(&warehouse, &format!("ATTACH '{scheme}$dir/1/2/3/4/w' AS c; USE c")).await;
    let root = warehouse.path().canonicalize().unwrap().join("1/2/3/4/w");
    (warehouse, root)
}

/// Checks that the table's folder is `root/NAMESPACE/TABLE`, and that no file lies outside it.
async fn assert_contained(warehouse: &Warehouse, root: &Path, table: &str) {
    let table = warehouse.session().load_table(table).await.unwrap();
    let folder = Path::new(table.metadata().location().trim_start_matches("file://"));
    let folder = folder.canonicalize().unwrap();
    assert_eq!(folder.ancestors().nth(2), Some(root), "{}", folder.display());
    let depth = table.metadata().spec().fields().len();
    for file in files_under(&warehouse.path().canonicalize().unwrap()) {
        let is_in = |inner, depth| file.ancestors().nth(depth + 1) == Some(&folder.join(inner));
        let is_contained = is_in("metadata", 0) || is_in("data", depth);
        assert!(is_contained || file == root.join("catalog.db"), "{}", file.display());
    }
}

/// Purges the table, and makes it again from what SHOW CREATE TABLE says.
async fn assert_round_trip(warehouse: &Warehouse, table: &str) {
    let definition = async || {
        let table = warehouse.session().load_table(table).await.unwrap();
        let metadata = table.metadata();
        let schema = metadata.schema();
        let parts = (schema.fields(), schema.identifier_field_ids(), metadata.spec().fields());
        let rest = (metadata.sort_order().fields(), metadata.properties(), metadata.location());
        format!("{parts:#?} {rest:#?}")
    };
    let before = definition().await;
    let shown = warehouse.run(&format!("SHOW CREATE TABLE {table}")).await.concat();
    warehouse.run(&format!("DROP TABLE {table} PURGE")).await;
    assert!(files_under(warehouse.path()).iter().all(|file| file.ends_with("catalog.db")));
    warehouse.run(&shown).await;
    assert_eq!(definition().await, before, "{shown}");
}

#[tokio::test]
async fn tables_and_namespaces() {
    for scheme in ["", "hadoop:"] {
        let (warehouse, root) = open(scheme).await;
        for odd in ODD {
            // Where a name is a folder, or its dots separate levels, some have to be refused.
            let is_no_folder = !scheme.is_empty() && odd.contains(['.', '/', '\\']);
            let mut namespace = odd;
            if is_no_folder || odd.contains('.') {
                assert_refused(&warehouse, &format!("CREATE NAMESPACE {}", name(odd)), odd).await;
                namespace = "plain";
            }
            warehouse.run(&format!("CREATE NAMESPACE {}", name(namespace))).await;
            let table = format!("{}.{}", name(namespace), name(odd));
            let create = format!("CREATE TABLE {table} AS SELECT 1 AS id");
            if is_no_folder {
                assert_refused(&warehouse, &create, "cannot name a folder").await;
                assert_refused(&warehouse, &format!("DROP TABLE {table}"), "does not exist").await;
            } else {
                warehouse.run(&create).await;
                assert_eq!(warehouse.run(&format!("SELECT * FROM {table}")).await, ["1"]);
                let show = format!("SHOW TABLES IN {}", name(namespace));
                let listed = cells(warehouse.session(), &show).await.unwrap();
                assert!(listed.len() == 1 && listed[0].contains(&odd.to_owned()), "{listed:?}");
                assert_contained(&warehouse, &root, &table).await;
                assert_round_trip(&warehouse, &table).await;
                warehouse.run(&format!("DROP TABLE {table} PURGE")).await;
            }
            warehouse.run(&format!("DROP NAMESPACE {}", name(namespace))).await;
        }
        assert_eq!(warehouse.run("SHOW NAMESPACES").await, ["default"]);
    }
}

#[tokio::test]
async fn columns_partitions_branches_and_properties() {
    let (warehouse, root) = open("").await;
    for odd in ODD {
        let (column, text) = (name(odd), literal(odd));
        let (field, branch) = (name(&format!("{odd}2")), name(&format!("branch_{odd}")));
        let script = format!(
            "CREATE TABLE t ({column} STRING NOT NULL DEFAULT {text} COMMENT {text}, id INT, s STRUCT<{column}: INT>)
             PARTITIONED BY ({column}, bucket(2, s.{column}) AS {field})
             COMMENT {text} TBLPROPERTIES ('format-version' = '3', {text} = {text});
             ALTER TABLE t WRITE ORDERED BY {column};
             ALTER TABLE t SET IDENTIFIER FIELDS {column};
             ALTER TABLE t CREATE BRANCH {column};
             INSERT INTO t.{branch} ({column}, id) VALUES ({text}, 1), ('plain', 2);
             SELECT {column}, id FROM t VERSION AS OF {text} WHERE {column} = {text}"
        );
        assert_eq!(warehouse.run(&script).await, [format!("{odd}|1")]);
        assert_eq!(warehouse.run("SELECT name FROM t.refs").await, [odd]);
        assert_contained(&warehouse, &root, "t").await;
        assert_round_trip(&warehouse, "t").await;
        warehouse.run("DROP TABLE t PURGE").await;
    }
}

#[tokio::test]
async fn views_and_new_names() {
    let (warehouse, root) = open("").await;
    warehouse.run("CREATE TABLE t AS SELECT 1 AS id").await;
    for odd in ODD.map(name) {
        let script = format!(
            "ALTER TABLE t RENAME TO {odd}; ALTER TABLE {odd} RENAME TO t;
             CREATE VIEW {odd} ({odd}) AS SELECT id FROM t; SELECT {odd} FROM {odd}"
        );
        assert_eq!(warehouse.run(&script).await, ["1"]);
    }
    for file in files_under(&warehouse.path().canonicalize().unwrap()) {
        let namespace = file.ancestors().nth(3);
        assert!(namespace == Some(&root.join("default")) || file == root.join("catalog.db"));
    }
}

#[tokio::test]
async fn a_namespace_cannot_take_the_place_of_the_catalogs_journal() {
    let script = r#"CREATE NAMESPACE catalog."db-journal";
        CREATE TABLE catalog."db-journal".t AS SELECT 1 AS id; SELECT * FROM catalog."db-journal".t"#;
    assert_eq!(Warehouse::default().run(script).await, ["1"]);
}

#[tokio::test]
async fn no_stored_location_depends_on_the_working_directory() {
    let warehouse = Warehouse::default();
    // The temporary folder, as reached from here.
    let up = "../".repeat(std::env::current_dir().unwrap().components().count() - 1);
    let script = format!(
        "CREATE NAMESPACE db; ALTER NAMESPACE db SET LOCATION '{up}$dir/db';
         CREATE TABLE t (id INT) TBLPROPERTIES ('write.metadata.path' = 'meta');
         ALTER TABLE t SET LOCATION '{up}$dir/moved'; INSERT INTO t VALUES (1);
         SELECT file_path FROM t.files UNION ALL SELECT manifest_list FROM t.snapshots"
    );
    let folder = format!("file://{}", warehouse.path().canonicalize().unwrap().display());
    let files = run(&warehouse, &script).await;
    assert!(
        files.len() == 2 && files.iter().all(|file| file.starts_with(&format!("{folder}/moved/")))
    );
    assert!(
        warehouse.run("DESCRIBE NAMESPACE db").await.concat().contains(&format!("{folder}/db"))
    );
}
