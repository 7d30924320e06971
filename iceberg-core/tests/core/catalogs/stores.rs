//! Storage: locations, and what the cloud clients send.

use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use futures::TryStreamExt;
use iceberg_core::commit::TableCreation;
use iceberg_core::maintenance::check_overwritable;
use iceberg_core::storage::{Storage, canonical};
use iceberg_core::write::{FileSource, Import, add_files};

use super::fixture::*;
use super::mocks::http::{Request, Server};

/// Answers every request with the same file.
pub fn object_store() -> Server {
    Server::start(async |_| (200, "contents".to_owned()))
}

pub fn key_id(request: &Request) -> &str {
    request.header("authorization").split_once("Credential=").unwrap().1.split('/').next().unwrap()
}

fn s3_at(endpoint: &str, more: &[(&str, &str)]) -> Storage {
    let keys = [
        ("s3.access-key-id", "KEY"),
        ("s3.secret-access-key", "secret"),
        ("s3.session-token", "hunter2"),
    ];
    Storage::new(properties(
        &[&keys[..], &[("s3.endpoint", endpoint), ("s3.region", "eu-north-1")], more].concat(),
    ))
}

/// What every store must do, in an empty folder.
pub async fn check_store(storage: &Storage, root: &str) {
    let [odd, neighbour, large] =
        ["t/p=a%2Fb+c/x y.bin", "t2/file", "t/large"].map(|name| format!("{root}/{name}"));
    storage.put(&odd, "0123456789".into()).await.unwrap();
    storage.put(&neighbour, "other".into()).await.unwrap();
    assert_eq!(storage.read(&odd).await.unwrap(), "0123456789");
    assert_eq!(storage.read_range(&odd, 2..5).await.unwrap(), "234");

    // Large enough to be uploaded in parts.
    let megabyte = Bytes::from_iter((0..1 << 20).map(|index| (index % 251) as u8));
    for is_kept in [false, true] {
        let mut writer = storage.writer(&large).unwrap();
        for _ in 0..11 {
            writer.write(megabyte.clone()).await.unwrap();
        }
        if is_kept {
            assert_eq!(writer.finish().await.unwrap(), 11 << 20);
        } else {
            writer.abort().await;
            assert!(storage.head(&large).await.unwrap_err().is_missing_file());
        }
    }
    assert!(storage.read_range(&large, 10 << 20..11 << 20).await.unwrap() == megabyte);

    let list = async || {
        let files = storage.list(&format!("{root}/t")).map_ok(|file| (file.location, file.size));
        files.try_collect::<std::collections::BTreeSet<_>>().await.unwrap()
    };
    assert_eq!(list().await, [(odd.clone(), 10), (large.clone(), 11 << 20)].into());
    storage.delete_all(vec![odd.clone(), format!("{root}/t/absent"), large]).await.unwrap();
    assert_eq!(list().await, [].into());
    assert!(storage.read(&odd).await.unwrap_err().is_missing_file());
    assert_eq!(storage.read(&neighbour).await.unwrap(), "other");
}

#[tokio::test]
async fn local_disk_and_memory_are_stores() {
    let folder = Folder::new();
    check_store(&Storage::default(), &format!("file://{}", folder.at("a b"))).await;
    assert_eq!(contents(folder.at("a b")).len(), 1, "an abandoned file leaves nothing behind");
    check_store(&Storage::default(), "memory://bucket").await;
}

#[tokio::test]
async fn a_local_file_has_many_spellings_and_a_literal_name() {
    let folder = Folder::new();
    let path = folder.at("p=a%2Fb/f");
    Storage::default().put(&path, "x".into()).await.unwrap();
    assert_eq!(std::fs::read(&path).unwrap(), b"x");
    for location in
        [format!("file:{path}"), format!("file://{path}"), format!("file://localhost{path}")]
    {
        assert_eq!(Storage::default().read(&location).await.unwrap(), "x");
        assert_eq!(canonical(&location), canonical(&path));
    }
    assert_eq!(canonical("s3a://b/k/"), canonical("s3://b/k"));
    assert_ne!(canonical("s3://b/k"), canonical("gs://b/k"));
}

#[tokio::test]
async fn s3_keys_are_literal_in_any_bucket_under_any_alias() {
    let store = object_store();
    let storage = s3_at(&store.url(), &[]);
    for (scheme, bucket) in [("s3", "one"), ("s3a", "two"), ("s3n", "one")] {
        storage.read(&format!("{scheme}://{bucket}/p=a%2Fb+c/#?")).await.unwrap();
        let request = store.requests().remove(0);
        assert_eq!(request.segments(), [bucket, "p=a%2Fb+c", "#?"]);
        assert!(
            key_id(&request) == "KEY"
                && request.header("authorization").contains("/eu-north-1/s3/")
        );
    }
    s3_at(&store.url(), &[("s3.sse.type", "kms"), ("s3.sse.key", "k")])
        .put("s3://b/f", "x".into())
        .await
        .unwrap();
    assert_eq!(store.requests()[0].header("x-amz-server-side-encryption-aws-kms-key-id"), "k");
}

#[tokio::test]
async fn deletes_go_in_bulk() {
    let deleted = "<DeleteResult><Deleted><Key>0</Key></Deleted></DeleteResult>";
    let store = Server::start(async move |_| (200, deleted.to_owned()));
    s3_at(&store.url(), &[])
        .delete_all((0..1500).map(|number| format!("s3://b/{number}")).collect())
        .await
        .unwrap();
    assert_eq!(store.requests().len(), 2);
}

#[tokio::test]
async fn a_busy_store_is_tried_again() {
    let is_busy = AtomicBool::new(true);
    let store = Server::start(async move |_| {
        (if is_busy.swap(false, Ordering::SeqCst) { 503 } else { 200 }, "x".into())
    });
    assert_eq!(s3_at(&store.url(), &[]).read("s3://b/f").await.unwrap(), "x");
    assert_eq!(store.requests().len(), 2);
}

#[tokio::test]
async fn an_error_reply_that_echoes_the_token_is_cut_short() {
    let store = Server::start(async |request| {
        let token = request.header("x-amz-security-token");
        (
            400,
            format!(
                "<Error><Code>ExpiredToken</Code><Message>Too old.</Message><Token-0>{token}</Token-0></Error>"
            ),
        )
    });
    let storage = s3_at(&store.url(), &[]);
    let error = storage.read("s3://b/f").await.unwrap_err();
    let shown =
        format!("{error} {error:?} {storage:?} {:?}", storage.resolve("s3://b/f").unwrap().0);
    assert!(
        shown.contains("s3://b/f")
            && shown.contains("ExpiredToken: Too old.")
            && !shown.contains("hunter2"),
        "{shown}"
    );
}

#[tokio::test]
async fn mistaken_settings_are_named() {
    let store = object_store();
    for (key, value) in
        [("s3.path-style-access", "yes"), ("s3.sse.type", "rot13"), ("s3.secret-access-key", "")]
    {
        assert_fails(s3_at(&store.url(), &[(key, value)]).read("s3://b/f").await, key);
    }
    assert_fails(Storage::default().read("oss://b/f").await, "oss.endpoint");
    assert_eq!(store.requests().len(), 0);
}

#[tokio::test]
async fn gcs_and_azure_send_their_tokens_to_their_endpoints() {
    let store = object_store();
    let url = store.url();
    let storage = Storage::new(properties(&[
        ("gcs.service.host", &url),
        ("gcs.oauth2.token", "google"),
        ("adls.connection-string.lake.dfs.core.windows.net", &url),
        ("adls.sas-token.lake.dfs.core.windows.net", "sv=1&sig=a%2Bb+c"),
        ("adls.sas-token.other.dfs.core.windows.net", "sig=wrong"),
    ]));
    assert_eq!(storage.read("gs://bucket/f").await.unwrap(), "contents");
    assert_eq!(
        storage.read("abfss://container@lake.dfs.core.windows.net/a/f").await.unwrap(),
        "contents"
    );
    let [google, azure] = &store.requests()[..] else { panic!("expected two requests") };
    assert_eq!(
        (google.segments().join("/"), google.header("authorization")),
        ("bucket/f".to_owned(), "Bearer google")
    );
    assert_eq!(
        (azure.segments().join("/"), &*azure.query()["sig"]),
        ("container/a/f".to_owned(), "a+b+c")
    );
}

#[tokio::test]
async fn an_unreachable_store_gives_the_cause() {
    let nowhere = format!("http://127.0.0.1:{}", super::mocks::closed_port());
    assert_fails(
        s3_at(&nowhere, &[("s3.retry.num-retries", "0")]).read("s3://b/f").await,
        "Connection refused",
    );
}

#[tokio::test]
async fn a_silent_store_is_given_up_on() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let impatient = [("storage.stall-timeout-ms", "200")];
    let storage = s3_at(&format!("http://{}", silent.local_addr().unwrap()), &impatient);
    assert_fails(storage.read("s3://b/f").await, "no answer within 200ms");
}

#[tokio::test]
async fn a_tables_files_in_an_object_store_are_not_for_overwriting() {
    let place = Place::at("memory:");
    let source = append(&place.create("source").await, 1).await;
    let storage = source.storage();
    let written = source.scan().plan().await.unwrap().tasks[0].file().path().to_owned();
    let [imported, export] = ["in/a", "in/b"].map(|key| format!("memory://bucket/{key}.parquet"));
    for copy in [&imported, &export] {
        storage.put(copy, storage.read(&written).await.unwrap()).await.unwrap();
    }
    let table = place.try_create("t", TableCreation::new(schema())).await.unwrap();
    let partition_filter = &Default::default();
    let import = Import {
        source: FileSource::Location(&imported),
        ignore_missing: false,
        partition_filter,
        check_duplicates: true,
        parallelism: 1,
    };
    add_files(&table, import).await.unwrap();

    let catalogs = [place.catalog.clone()];
    let list = source.metadata().current_snapshot().unwrap().manifest_list().unwrap();
    let hint = format!("{}/version-hint.text", source.metadata_folder());
    let doubled = imported.replace("bucket/", "bucket//");
    for file in [&written, list, source.metadata_file().unwrap(), &hint, &imported, &doubled] {
        assert_fails(check_overwritable(storage, file, &catalogs).await, "cannot write");
    }
    check_overwritable(storage, &export, &catalogs).await.unwrap();
}
