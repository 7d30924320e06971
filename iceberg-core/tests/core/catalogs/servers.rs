//! What particular REST servers and Glue do, against mocks.

use iceberg_core::maintenance::{self, ExpireOptions, drop_and_purge};
use iceberg_core::spec::Properties;
use iceberg_core::transaction::Transaction;
use iceberg_core::{Result, Table};
use serde_json::{Value, json};

use super::fixture::*;
use super::mocks::http::Server;
use super::mocks::rest::RestMock;

fn purges_requested(mock: &RestMock) -> Vec<String> {
    let drops = mock.server.requests().into_iter().filter(|request| request.method == "DELETE");
    drops.map(|request| request.query()["purgeRequested"].clone()).collect()
}

async fn open(location: &str) -> Result<Table> {
    Table::open(location, &Properties::new()).await
}

/// Lakekeeper purges unless it is told not to.
#[tokio::test]
async fn a_drop_says_that_it_is_no_purge() {
    let mock = RestMock::plain();
    let place = mock.client(&[]).open().await;
    place.create("t").await;
    place.catalog.drop_table(&place.name("t")).await.unwrap();
    drop_and_purge(&place.create("u").await).await.unwrap();
    assert_eq!(purges_requested(&mock), ["false", "false"]);
}

#[tokio::test]
async fn nothing_is_deleted_from_s3_where_the_server_forbids_it() {
    for is_per_table in [false, true] {
        let store = Server::start(async |request| match request.method.as_str() {
            "GET" if request.query().contains_key("list-type") => {
                (200, "<ListBucketResult/>".into())
            }
            "GET" => (404, String::new()),
            _ => (200, String::new()),
        });
        let (mock, ban) = (RestMock::plain(), json!({"s3.delete-enabled": "false"}));
        match is_per_table {
            true => mock.knobs.lock().vended = json!({"config": ban}),
            false => mock.knobs.lock().config["defaults"] = ban,
        }
        let endpoint = store.url();
        let keys = [("s3.access-key-id", "KEY"), ("s3.secret-access-key", "secret")];
        let site = mock.client(&keys).with(properties(&[("s3.endpoint", &endpoint)]));
        let place = site.open().await;
        let on_s3 = properties(&[("write.data.path", "s3://bucket/t")]);
        let table = place.try_create("t", creation().with_properties(on_s3)).await.unwrap();
        let table = append(&table, 1).await;
        let table = Transaction::replace(&table, creation()).unwrap().commit().await.unwrap();

        let mut options = ExpireOptions::default();
        options.older_than_ms = Some(i64::MAX);
        let expired = maintenance::expire_snapshots(&table, options).await.unwrap();
        assert_eq!((expired.snapshots, expired.data_files), (1, 0));
        assert_fails(table.storage().delete("s3://bucket/t/file").await, "s3.delete-enabled");
        drop_and_purge(&table).await.unwrap();
        assert_eq!(purges_requested(&mock), ["true"]);
        assert!(path_of(table.metadata_file().unwrap()).exists());
        let methods: Vec<_> = store.requests().into_iter().map(|request| request.method).collect();
        assert!(methods.iter().all(|method| method == "GET" || method == "PUT"), "{methods:?}");
    }
}

/// Nessie ignores `remove-snapshot-ref`.
#[tokio::test]
async fn a_replacement_without_rows_leaves_none() {
    let mock = RestMock::plain();
    mock.knobs.lock().ignored_update = Some("remove-snapshot-ref");
    let place = mock.client(&[]).open().await;
    let table = append(&place.create("t").await, 1).await;
    let table = Transaction::replace(&table, creation()).unwrap().commit().await.unwrap();
    assert_eq!(place.ids("t").await, [0; 0]);
    assert!(maintenance::check_table(&table).await.unwrap().is_empty());
    assert_eq!(ids(&append(&table, 2).await).await, [2]);
}

#[tokio::test]
async fn a_table_with_read_restrictions_is_refused() {
    let mock = RestMock::plain();
    let place = mock.client(&[]).open().await;
    let table = append(&place.create("t").await, 1).await;
    let restrict = |rules: Value| mock.knobs.lock().vended = json!({"read-restrictions": rules});
    for rules in
        [json!({}), json!({"required-column-projections": [], "required-row-filter": true})]
    {
        restrict(rules);
        assert_eq!(place.ids("t").await, [1]);
    }
    for rules in [
        json!({"required-row-filter": {"type": "eq", "term": "id", "value": 2}}),
        json!({"required-row-filter": false}),
        json!({"required-column-projections": [{"field-id": 2, "action": "show-last-4"}]}),
        json!({"a-later-kind": {}}),
    ] {
        restrict(rules);
        assert_fails(table.refresh().await, "read-restrictions");
    }
    place.catalog.drop_table(&place.name("t")).await.unwrap();
}

#[tokio::test]
async fn a_rest_catalog_shares_a_table_like_any_other() {
    let (mock, folder) = (RestMock::plain(), Folder::new());
    let (rest, local) = (mock.client(&[]).open().await, Place::at(&folder.at("w")));
    for (name, first, second) in [("t", &rest, &local), ("u", &local, &rest)] {
        let table = append(&first.create(name).await, 1).await;
        let file = table.metadata_file().unwrap();
        let twin = Table::register(second.catalog.clone(), &second.name(name), file).await.unwrap();
        for table in [&table, &twin] {
            assert_fails(drop_and_purge(table).await, "another catalog");
        }
        rest.catalog.drop_table(&rest.name(name)).await.unwrap();
        drop_and_purge(&local.load(name).await.unwrap()).await.unwrap();
        assert_eq!(contents(path_of(table.metadata().location())), []);
    }
}

#[tokio::test]
async fn a_rest_tables_folder_is_closed_once_its_name_is_reused() {
    let mock = RestMock::plain();
    let place = mock.client(&[]).open().await;
    let (dropped, renamed) = (place.create("t").await, place.create("u").await);
    place.catalog.drop_table(&place.name("t")).await.unwrap();
    assert_fails(open(dropped.metadata().location()).await, "was dropped");
    let live = append(&place.create("t").await, 1).await;
    place.catalog.rename_table(&place.name("u"), &place.name("old")).await.unwrap();
    place.catalog.rename_table(&place.name("t"), &place.name("u")).await.unwrap();
    for table in [dropped, renamed] {
        assert_fails(open(table.metadata().location()).await, live.metadata().location());
    }
    assert_eq!(ids(&open(live.metadata().location()).await.unwrap()).await, [1]);
}

#[cfg(feature = "glue")]
#[tokio::test]
async fn comments_typed_into_glue_outlast_commits() {
    use iceberg_core::commit::SchemaChange;

    let entry = std::sync::Arc::new(parking_lot::Mutex::new(Value::Null));
    let stored = entry.clone();
    let glue = Server::start(async move |request| {
        let mut stored = stored.lock();
        match request.header("x-amz-target").trim_start_matches("AWSGlue.") {
            "GetDatabase" => (200, json!({"Database": {"Name": "default"}}).to_string()),
            "GetTable" => (200, json!({"Table": *stored}).to_string()),
            _ => {
                *stored = request.json()["TableInput"].take();
                stored["VersionId"] = "1".into();
                (200, "{}".to_owned())
            }
        }
    });
    let (folder, endpoint) = (Folder::new(), glue.url());
    let settings = [
        ("glue.endpoint", endpoint.as_str()),
        ("glue.region", "us-east-1"),
        ("glue.access-key-id", "KEY"),
        ("glue.secret-access-key", "secret"),
        ("warehouse", &folder.at("w")),
    ];
    let place = Place { catalog: Site::new("glue:", &settings).connect(), ..Place::at("memory:") };
    let table = place.create("t").await;
    entry.lock()["StorageDescriptor"]["Columns"] = json!([
        {"Name": "id", "Comment": "the key", "Parameters": {"steward": "ann"}},
        {"Name": "city", "Comment": "where"},
    ]);

    let mut transaction = Transaction::new(&append(&table, 1).await);
    let rename = SchemaChange::Rename { path: vec!["id".into()], name: "key".into() };
    transaction.alter_schema(vec![rename]).unwrap();
    transaction.commit().await.unwrap();
    let columns = entry.lock()["StorageDescriptor"]["Columns"].take();
    let shown =
        |field: &str| [0, 1].map(|index| columns[index][field].as_str().unwrap().to_owned());
    assert_eq!(shown("Name"), ["key", "city"]);
    assert_eq!(shown("Comment"), ["the key", "where"]);
    let parameters = json!({
        "steward": "ann", "iceberg.field.id": "1", "iceberg.field.optional": "true", "iceberg.field.current": "true",
    });
    assert_eq!(columns[0]["Parameters"], parameters);
}
