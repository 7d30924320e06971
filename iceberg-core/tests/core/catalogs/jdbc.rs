//! The JDBC layout as other engines leave it.

use iceberg_core::catalog::Namespace;
use sqlx::{AnyConnection, AssertSqlSafe, Connection, Row};

use super::fixture::*;

/// Runs a statement behind the catalog's back, and returns its first column.
pub async fn sql(url: &str, statement: &str) -> Vec<String> {
    sqlx::any::install_default_drivers();
    let mut connection = AnyConnection::connect(url).await.unwrap();
    let rows = sqlx::raw_sql(AssertSqlSafe(statement)).fetch_all(&mut connection).await.unwrap();
    rows.iter().map(|row| row.get(0)).collect()
}

/// `old` is a database in schema version 0.
pub async fn views_add_their_column_only_when_asked(old: Site) {
    let place = old.open().await;
    append(&place.create("t").await, 1).await;
    assert_fails(
        place.catalog.create_view(&place.name("v"), place.view("SELECT 1", "x"), false).await,
        "V1",
    );

    let upgrading = old.with(properties(&[("jdbc.schema-version", "V1")]));
    let new = Place { catalog: upgrading.connect(), ..place.clone() };
    new.catalog.create_view(&place.name("v"), place.view("SELECT 1", "x"), false).await.unwrap();
    // The old row's type is null, and the old connection has seen the table change shape.
    for place in [new, place] {
        assert_eq!(place.table_names().await, ["t"]);
        assert_eq!(place.ids("t").await, [1]);
    }
}

#[tokio::test]
async fn sqlite_gains_views_only_when_asked() {
    views_add_their_column_only_when_asked(Site::sqlite_v0()).await;
}

#[tokio::test]
async fn a_namespace_exists_through_its_tables_and_children() {
    let folder = Folder::new();
    let url = format!("sqlite:{}", folder.at("c.db"));
    let place = Site::new(&url, &[]).open().await;
    place.create("t").await;
    sql(&url, "DELETE FROM iceberg_namespace_properties; UPDATE iceberg_tables SET table_namespace = 'a.b'").await;
    let [outer, inner] = ["a", "a.b"].map(Namespace::from_dotted);
    assert_eq!(place.catalog.list_namespaces(None).await.unwrap(), std::slice::from_ref(&outer));
    assert_eq!(
        place.catalog.list_namespaces(Some(&outer)).await.unwrap(),
        std::slice::from_ref(&inner)
    );
    assert_eq!(Place { namespace: inner, ..place }.table_names().await, ["t"]);
}

#[tokio::test]
async fn catalogs_in_one_database_are_told_apart_by_name() {
    let folder = Folder::new();
    let file = folder.at("c.db");
    let place = Site::new(format!("sqlite:{file}"), &[("catalog-name", "prod")]).open().await;
    for uri in
        [format!("sqlite://{file}"), format!("sqlite:///{file}"), format!("jdbc:sqlite:{file}")]
    {
        let same = Site::new(&uri, &[("catalog-name", "prod")]).connect();
        assert_eq!(
            same.list_namespaces(None).await.unwrap(),
            std::slice::from_ref(&place.namespace),
            "{uri}"
        );
        assert_eq!(Site::new(&uri, &[]).connect().list_namespaces(None).await.unwrap(), []);
    }
}

#[tokio::test]
async fn a_view_that_spark_compressed_is_read_and_keeps_its_other_dialects() {
    let folder = Folder::new();
    let place = Place::at(&folder.at("w"));
    place
        .catalog
        .create_view(&place.name("v"), place.view("SELECT 1", "spark"), false)
        .await
        .unwrap();
    let (relative, json) = contents(folder.at("w/default/v")).remove(0);
    let mut view: serde_json::Value = serde_json::from_slice(&json).unwrap();
    let others = [
        serde_json::json!({"type": "substrait"}),
        serde_json::json!({"type": "sql", "dialect": "trino", "sql": "VALUES 1"}),
    ];
    view["versions"][0]["representations"].as_array_mut().unwrap().extend(others);
    let file =
        std::fs::File::create(std::path::Path::new(&folder.at("w/default/v")).join(relative))
            .unwrap();
    serde_json::to_writer(flate2::write::GzEncoder::new(file, flate2::Compression::fast()), &view)
        .unwrap();

    let view = place.catalog.load_view(&place.name("v")).await.unwrap();
    assert_eq!(
        Vec::from_iter(view.representations()),
        [("spark", "SELECT 1"), ("trino", "VALUES 1")]
    );
    assert_fails(
        place.catalog.create_view(&place.name("v"), place.view("SELECT 2", "spark"), true).await,
        "trino",
    );
}

#[tokio::test]
async fn an_unreachable_server_is_named_without_its_password() {
    let port = super::mocks::closed_port();
    for scheme in ["postgresql", "postgresql+psycopg2", "jdbc:postgresql", "mysql"] {
        let catalog =
            Site::new(format!("{scheme}://scott:tiger@127.0.0.1:{port}/db"), &[]).connect();
        let shown = format!("{} {catalog:?}", message(catalog.list_namespaces(None).await));
        assert!(
            shown.starts_with("catalog test: cannot connect") && shown.contains("refused"),
            "{shown}"
        );
        assert!(!shown.contains("tiger"));
    }
}

#[tokio::test]
async fn a_table_elsewhere_is_not_mistaken_for_its_namesake_beside_the_database() {
    let folder = Folder::new();
    let [elsewhere, beside] =
        ["elsewhere", "beside"].map(|name| Place::at(&format!("hadoop:{}", folder.at(name))));
    let table = append(&elsewhere.create("t").await, 1).await;
    append(&beside.create("t").await, 2).await;
    let place = Site::new(format!("sqlite:{}", folder.at("beside/c.db")), &[]).open().await;
    place.catalog.register_table(&place.name("t"), table.metadata_file().unwrap()).await.unwrap();
    assert_eq!(place.ids("t").await, [1]);
}
