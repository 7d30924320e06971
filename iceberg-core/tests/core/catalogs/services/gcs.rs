//! Google Cloud Storage's XML API, as MinIO serves it behind a front that translates two headers.

use super::*;

fn on_gcs() -> Properties {
    properties(&[
        ("warehouse", &format!("gs://warehouse/{}", unique())),
        ("gcs.service.host", &url("GCS")),
        ("gcs.oauth2.token", PASSWORD),
    ])
}

conformance!(
    #[ignore = "needs services"]
    hadoop_on_gcs,
    hadoop(on_gcs())
);

#[tokio::test]
#[ignore = "needs services"]
async fn is_a_store() {
    let settings = on_gcs();
    check_store(&Storage::new(settings.clone()), &settings["warehouse"]).await;
}

#[tokio::test]
#[ignore = "needs services"]
async fn survives_a_lost_reply() {
    let proxy = Proxy::before(&url("GCS"));
    let settings = [("gcs.service.host", &*proxy.url), ("storage.retry-timeout-ms", "1000")];
    let site = hadoop(on_gcs()).with(properties(&settings));
    proxy.check_lost_replies(&site, "x-goog-if-generation-match").await;
}
