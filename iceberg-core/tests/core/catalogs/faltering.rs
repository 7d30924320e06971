//! A store that is busy, stalls, loses replies or lies in another region.

use bytes::Bytes;
use futures::TryStreamExt;
use iceberg_core::storage::Storage;

use super::fixture::*;
use super::mocks::http::Delivery::{HalfTheBody, Nothing};
use super::mocks::s3::Fault::{Stall, Status};
use super::mocks::s3::S3Mock;
use super::stores::check_store;

const FILE: &str = "s3://b/t/f";

/// It has been used, so that a failure is no wrong address.
async fn store(more: &[(&str, &str)]) -> (S3Mock, Storage) {
    let mock = S3Mock::start();
    let impatient = properties(&[("storage.stall-timeout-ms", "1000")]);
    let settings = [mock.address(), S3Mock::keys("OWN"), impatient, properties(more)];
    let storage = Storage::new(settings.into_iter().flatten().collect());
    storage.put(FILE, contents()).await.unwrap();
    mock.server.requests();
    (mock, storage)
}

fn contents() -> Bytes {
    (0..100_000).map(|index| (index % 251) as u8).collect()
}

async fn upload(storage: &Storage, location: &str) -> iceberg_core::Result<u64> {
    let mut writer = storage.writer(location)?;
    writer.write(vec![7; 11 << 20].into()).await?;
    writer.finish().await
}

#[tokio::test]
async fn the_mock_is_a_store() {
    check_store(&store(&[]).await.1, "s3://b/root").await;
}

#[tokio::test]
async fn an_outage_is_ridden_out_by_reads_writes_and_listings() {
    let (mock, storage) = store(&[]).await;
    // More than the ten tries that object_store makes by itself.
    mock.fail("GET", "/f", &[[Status(503), Status(500), Status(429)]; 4].concat());
    mock.fail("PUT", "/new", &[Status(503); 3]);
    mock.fail("GET", "list-type", &[Status(502); 3]);
    let (read, written, listed) = futures::join!(
        storage.read(FILE),
        storage.put("s3://b/new", "x".into()),
        storage.list("s3://b/t").try_collect::<Vec<_>>()
    );
    assert!(read.unwrap() == contents());
    written.unwrap();
    assert_eq!((listed.unwrap().len(), mock.state.lock().faults.len()), (1, 0));
}

#[tokio::test]
async fn an_outage_that_lasts_is_reported() {
    let (mock, storage) = store(&[("storage.retry-timeout-ms", "300")]).await;
    mock.fail("GET", "/f", &[Status(503); 100]);
    assert_fails(storage.read(FILE).await, "503");
}

#[tokio::test]
async fn a_stalled_request_or_body_is_tried_again() {
    let (mock, storage) = store(&[]).await;
    mock.fail("GET", "/f", &[Stall(Nothing), Stall(HalfTheBody)]);
    assert!(storage.read(FILE).await.unwrap() == contents());
    assert_eq!(mock.server.requests().last().unwrap().header("range"), "bytes=50000-99999");

    mock.fail("PUT", "/new", &[Stall(Nothing)]);
    storage.put("s3://b/new", "x".into()).await.unwrap();
    assert_eq!(mock.state.lock().faults.len(), 0);
}

#[tokio::test]
async fn an_upload_survives_a_lost_reply_to_its_completion() {
    let (mock, storage) = store(&[]).await;
    mock.fail("POST", "uploadId", &[Stall(Nothing)]);
    assert_eq!(upload(&storage, "s3://b/large").await.unwrap(), 11 << 20);
    let state = mock.state.lock();
    assert_eq!((state.objects["b/large"].len(), state.faults.len()), (11 << 20, 0));
}

#[tokio::test]
async fn an_upload_that_is_given_up_is_aborted() {
    for (method, target) in [("PUT", "partNumber=2"), ("POST", "uploadId")] {
        let (mock, storage) = store(&[]).await;
        mock.fail(method, target, &[Status(403)]);
        assert_fails(upload(&storage, "s3://b/large").await, "403");
        let state = mock.state.lock();
        assert!(state.uploads.is_empty() && !state.objects.contains_key("b/large"), "{target}");
    }
}

#[tokio::test]
async fn a_wrong_login_is_not_tried_again() {
    let (mock, storage) = store(&[]).await;
    mock.fail("GET", "/f", &[Status(403); 2]);
    assert_fails(storage.read(FILE).await, "403");
    assert_eq!(mock.server.requests().len(), 1);
}

#[tokio::test]
async fn a_buckets_region_is_found_once() {
    let (mock, storage) = store(&[]).await;
    mock.state.lock().region = Some("eu-north-1");
    for requests in [2, 1] {
        assert!(storage.read(FILE).await.unwrap() == contents());
        assert_eq!(mock.server.requests().len(), requests);
    }
}

#[tokio::test]
async fn a_property_that_would_be_ignored_is_refused() {
    let storage = Storage::new(properties(&[("s3.access-grants.enabled", "true")]));
    assert_fails(storage.read(FILE).await, "s3.access-grants.enabled is not supported");
}

#[cfg(feature = "hdfs")]
#[tokio::test]
async fn a_silent_name_node_is_given_up_on() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let storage = Storage::new(properties(&[("storage.stall-timeout-ms", "200")]));
    let location = format!("hdfs://{}/f", silent.local_addr().unwrap());
    assert_fails(storage.read(&location).await, "no answer in 200 ms");
}
