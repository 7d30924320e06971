//! Glue, as moto imitates it. moto ignores `VersionId`, so a server in front of it does that check.

use iceberg_core::maintenance::Migration;
use iceberg_core::write::FileSource;
use serde_json::{Value, json};

use super::*;
use crate::catalogs::mocks::http::Server;

async fn call(action: &str, body: &Value) -> (u16, String) {
    // moto picks the service and region from the signature, which it does not check.
    let signature = "AWS4-HMAC-SHA256 Credential=KEY/20260101/us-east-1/glue/aws4_request, SignedHeaders=host, Signature=0";
    let client = reqwest::Client::builder().tls_built_in_root_certs(false).build().unwrap();
    let request = client.post(url("GLUE")).header("authorization", signature);
    let request = request
        .header("x-amz-target", format!("AWSGlue.{action}"))
        .header("content-type", "application/x-amz-json-1.1");
    let response = request.body(body.to_string()).send().await.unwrap();
    (response.status().as_u16(), response.text().await.unwrap())
}

async fn entry(database: &Value, name: &Value) -> Value {
    let (_, reply) = call("GetTable", &json!({"DatabaseName": database, "Name": name})).await;
    serde_json::from_str::<Value>(&reply).unwrap()["Table"].take()
}

fn checking_versions() -> Server {
    Server::start(async |request| {
        let (action, body) =
            (request.header("x-amz-target").trim_start_matches("AWSGlue."), request.json());
        // As in Glue, an update that names no version goes through unchecked.
        if action == "UpdateTable"
            && !body["VersionId"].is_null()
            && body["VersionId"]
                != entry(&body["DatabaseName"], &body["TableInput"]["Name"]).await["VersionId"]
        {
            return (400, json!({"__type": "ConcurrentModificationException"}).to_string());
        }
        call(action, &body).await
    })
}

fn site_at(endpoint: &str) -> Site {
    let account = [
        ("glue.region", "us-east-1"),
        ("glue.access-key-id", "KEY"),
        ("glue.secret-access-key", "secret"),
    ];
    let site = Site::new("glue:", &account).with(properties(&[("glue.endpoint", endpoint)]));
    site.with(on_s3()).lacking(&[Feature::Views, Feature::NestedNamespaces])
}

fn site() -> Site {
    let server = checking_versions();
    site_at(&server.url()).keeping(server)
}

conformance!(
    #[ignore = "needs services"]
    conforms,
    site()
);

#[tokio::test]
#[ignore = "needs services"]
async fn other_tables_and_others_parameters_are_left_alone() {
    let site = site();
    let place = site.open().await;
    let database = json!(place.namespace.to_string());
    let table = place.create("t").await;
    let mut parameters = entry(&database, &json!("t")).await["Parameters"].take();
    (parameters["table_type"], parameters["steward"]) = ("iceberg".into(), "finance".into());
    call("UpdateTable", &json!({"DatabaseName": database, "TableInput": {"Name": "t", "Owner": "ann", "Parameters": parameters}})).await;
    call("CreateTable", &json!({"DatabaseName": database, "TableInput": {"Name": "csv"}})).await;

    append(&table, 1).await;
    let after = entry(&database, &json!("t")).await;
    assert_eq!(
        (&after["Owner"], &after["Parameters"]["steward"]),
        (&json!("ann"), &json!("finance"))
    );
    assert_eq!(after["StorageDescriptor"]["Columns"][0]["Type"], "bigint");
    assert_eq!(place.table_names().await, ["t"]);
    assert_fails(place.load("csv").await, "not an Iceberg table");
    assert_fails(place.catalog.drop_table(&place.name("csv")).await, "not an Iceberg table");
    place.catalog.drop_table(&place.name("t")).await.unwrap();
    assert_fails(place.catalog.drop_namespace(&place.namespace).await, "not empty");
}

#[tokio::test]
#[ignore = "needs services"]
async fn survives_a_lost_reply() {
    let proxy = Proxy::before(&url("GLUE"));
    proxy.check_lost_replies(&site_at(&proxy.url), SWAP).await;
}

#[tokio::test]
#[ignore = "needs services"]
async fn a_hive_table_is_imported_from_wherever_its_partitions_lie() {
    let site = site();
    let place = site.open().await;
    let written = append(&place.create("written").await, 7).await;
    let (storage, database) = (written.storage(), place.namespace.to_string());
    let file = written.scan().plan().await.unwrap().tasks.remove(0);
    let folder = format!("{}-hive", written.metadata().location());
    let contents = storage.read(file.file().path()).await.unwrap();
    for listed in ["elsewhere", "t/part=unlisted"] {
        storage.put(&format!("{folder}/{listed}/a.parquet"), contents.clone()).await.unwrap();
    }
    let stored = |name: &str| {
        json!({
            "Columns": [{"Name": "id", "Type": "bigint"}, {"Name": "city", "Type": "string"}],
            "SerdeInfo": {"SerializationLibrary": "org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe"},
            "Location": format!("{folder}/{name}"),
        })
    };
    let table = json!({"Name": "old", "StorageDescriptor": stored("t"), "PartitionKeys": [{"Name": "part", "Type": "string"}]});
    let partition = json!({"Values": ["x"], "StorageDescriptor": stored("elsewhere")});
    call("CreateTable", &json!({"DatabaseName": database, "TableInput": table})).await;
    call(
        "CreatePartition",
        &json!({"DatabaseName": database, "TableName": "old", "PartitionInput": partition}),
    )
    .await;

    let source = place.catalog.load_hive_table(&place.name("old")).await.unwrap().unwrap();
    let (catalog, name) = (place.catalog.clone(), place.name("t"));
    let migration = Migration {
        catalog,
        name,
        properties: Properties::new(),
        parallelism: 1,
        ignore_missing: false,
    };
    assert_eq!(migration.snapshot(FileSource::Hive(&source), None).await.unwrap(), 1);
    assert_eq!(place.ids("t").await, [7]);
    assert_eq!(place.load("t").await.unwrap().metadata().spec().fields()[0].name(), "part");
}
