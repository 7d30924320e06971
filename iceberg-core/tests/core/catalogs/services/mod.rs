//! Tests against real servers and emulators. `tests/services/run.py` starts those, and says where they are.

mod gcs;
#[cfg(feature = "glue")]
mod glue;
#[cfg(feature = "hdfs")]
mod hdfs;
#[cfg(feature = "hive")]
mod hive;
#[cfg(feature = "aws")]
mod seaweedfs;

use base64::Engine;
use iceberg_core::spec::Properties;
use iceberg_core::storage::Storage;

use super::fixture::*;
use super::jdbc::{sql, views_add_their_column_only_when_asked};
use super::mocks::proxy::Proxy;
use super::stores::check_store;

const USER: &str = "icesql";
const PASSWORD: &str = "icesql-password";
/// Only the request that moves a pointer names a metadata file.
const SWAP: &str = ".metadata.json";

fn url(service: &str) -> String {
    std::env::var(format!("ICESQL_TEST_{service}"))
        .expect("run this test through tests/services/run.py")
}

fn unique() -> String {
    format!("u{}", uuid::Uuid::new_v4().simple())
}

/// A fresh warehouse on MinIO.
fn on_s3() -> Properties {
    properties(&[
        ("warehouse", &format!("s3://warehouse/{}", unique())),
        ("s3.endpoint", &url("S3")),
        ("s3.region", "us-east-1"),
        ("s3.access-key-id", USER),
        ("s3.secret-access-key", PASSWORD),
    ])
}

fn on_azure() -> Properties {
    properties(&[
        ("warehouse", &format!("abfss://warehouse@{USER}.dfs.core.windows.net/{}", unique())),
        ("adls.connection-string", &url("AZURE")),
        ("adls.auth.shared-key.account.key", &base64::prelude::BASE64_STANDARD.encode(PASSWORD)),
    ])
}

fn hadoop(storage: Properties) -> Site {
    Site::new("hadoop:", &[]).with(storage).lacking(&[
        Feature::Views,
        Feature::Rename,
        Feature::Register,
        Feature::Location,
    ])
}

/// A fresh database, so that its tables are created in this schema version.
async fn database(service: &str, version: &str) -> Site {
    let (server, name) = (url(service), unique());
    sql(&server, &format!("CREATE DATABASE {name}")).await;
    let uri = format!("{}/{name}", server.rsplit_once('/').unwrap().0);
    Site::new(uri, &[("jdbc.schema-version", version)]).with(on_s3()).lacking(if version == "V0" {
        &[Feature::Views]
    } else {
        &[]
    })
}

conformance!(
    #[ignore = "needs services"]
    postgresql,
    database("POSTGRESQL", "V1").await
);
conformance!(
    #[ignore = "needs services"]
    postgresql_v0,
    database("POSTGRESQL", "V0").await
);
conformance!(
    #[ignore = "needs services"]
    mysql,
    database("MYSQL", "V1").await
);
conformance!(
    #[ignore = "needs services"]
    mysql_v0,
    database("MYSQL", "V0").await
);
conformance!(
    #[ignore = "needs services"]
    hadoop_on_s3,
    hadoop(on_s3())
);
conformance!(
    #[ignore = "needs services"]
    hadoop_on_azure,
    hadoop(on_azure())
);

#[tokio::test]
#[ignore = "needs services"]
async fn s3_oss_and_azure_are_stores() {
    let mut oss = on_s3();
    oss.extend(properties(&[
        ("warehouse", &oss["warehouse"].replace("s3:", "oss:")),
        ("s3.path-style-access", "true"),
    ]));
    for settings in [on_s3(), oss, on_azure()] {
        check_store(&Storage::new(settings.clone()), &settings["warehouse"]).await;
    }
}

#[tokio::test]
#[ignore = "needs services"]
async fn a_missing_bucket_or_a_wrong_key_names_the_catalog_and_the_cause() {
    for (key, value, cause) in [
        ("warehouse", "s3://absent/w", "NoSuchBucket"),
        ("s3.secret-access-key", "hunter2", "Signature"),
    ] {
        let place = Site::memory().with(on_s3()).with(properties(&[(key, value)])).open().await;
        let shown = message(place.try_create("t", creation()).await);
        assert!(
            shown.starts_with("catalog test: ")
                && shown.contains(cause)
                && !shown.contains("hunter2"),
            "{shown}"
        );
    }
}

#[tokio::test]
#[ignore = "needs services"]
async fn a_password_may_be_a_property_and_a_wrong_one_is_not_shown() {
    let uri = url("MYSQL").replace(&format!("{USER}:{PASSWORD}@"), "");
    let login = |password| {
        Site::new(format!("jdbc:{uri}?user={USER}"), &[("jdbc.password", password)]).connect()
    };
    login(PASSWORD).list_namespaces(None).await.unwrap();
    let shown = message(login("hunter2 @/").list_namespaces(None).await);
    assert!(
        shown.starts_with("catalog test: ")
            && shown.contains("Access denied")
            && !shown.contains("hunter2"),
        "{shown}"
    );
}

#[tokio::test]
#[ignore = "needs services"]
async fn databases_gain_views_only_when_asked() {
    for service in ["POSTGRESQL", "MYSQL"] {
        views_add_their_column_only_when_asked(database(service, "V0").await).await;
    }
}

#[tokio::test]
#[ignore = "needs services"]
async fn databases_survive_a_lost_reply() {
    for (service, in_clear) in [("POSTGRESQL", "sslmode=disable"), ("MYSQL", "ssl-mode=disabled")] {
        let site = database(service, "V1").await;
        let proxy = Proxy::before(&site.uri);
        proxy
            .check_lost_replies(&Site { uri: format!("{}?{in_clear}", proxy.url), ..site }, SWAP)
            .await;
    }
}

#[tokio::test]
#[ignore = "needs services"]
async fn hadoop_on_s3_survives_a_lost_reply() {
    let proxy = Proxy::before(&url("S3"));
    let settings = properties(&[("s3.endpoint", &proxy.url), ("s3.retry.num-retries", "1")]);
    proxy.check_lost_replies(&hadoop(on_s3()).with(settings), "if-none-match").await;
}

#[cfg(feature = "aws")]
#[tokio::test]
#[ignore = "needs services"]
async fn aws_credentials_come_from_a_profile_and_may_assume_a_role() {
    let from_profile = properties(&[("s3.endpoint", &url("S3")), ("client.profile-name", "tests")]);
    Storage::new(from_profile)
        .put(&format!("s3://warehouse/{}", unique()), "x".into())
        .await
        .unwrap();

    // moto stands in for STS, and hands out temporary keys.
    assert_eq!(std::env::var("AWS_ENDPOINT_URL_STS").unwrap(), url("GLUE"));
    let (store, mut settings) = (super::stores::object_store(), on_s3());
    let role = "arn:aws:iam::123456789012:role/reader";
    settings.extend(properties(&[("s3.endpoint", &store.url()), ("client.assume-role.arn", role)]));
    Storage::new(settings).read("s3://b/f").await.unwrap();
    assert!(super::stores::key_id(&store.requests()[0]).starts_with("ASIA"));
}
