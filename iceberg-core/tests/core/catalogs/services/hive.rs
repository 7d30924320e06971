//! Apache Hive's own metastore, which keeps its tables on local disk here.

use super::*;
use crate::catalogs::mocks::closed_port;

fn site_at(uri: &str) -> Site {
    let folder = Folder::new();
    Site::new(uri, &[("warehouse", &folder.at("w"))])
        .lacking(&[Feature::Views, Feature::NestedNamespaces])
        .keeping(folder)
}

conformance!(
    #[ignore = "needs services"]
    conforms,
    site_at(&url("HIVE"))
);

#[tokio::test]
#[ignore = "needs services"]
async fn the_second_server_is_used_when_the_first_is_down() {
    let down = format!("thrift://127.0.0.1:{}", closed_port());
    assert_fails(
        site_at(&down).connect().list_namespaces(None).await,
        "catalog test: cannot connect to 127.0.0.1",
    );
    site_at(&format!("{down},{}", url("HIVE"))).open().await;
}

#[tokio::test]
#[ignore = "needs services"]
async fn survives_a_lost_reply_and_waits_for_the_lock_that_it_left() {
    let proxy = Proxy::before(&url("HIVE"));
    let site = site_at(&proxy.url).with(properties(&[("iceberg.hive.lock-timeout-ms", "200")]));
    let table = proxy.check_lost_replies(&site, SWAP).await;
    // The network went down before the last commit could unlock the table.
    assert_fails(try_append(&table, 4).await, "holds the lock");
    assert_eq!(ids(&table.refresh().await.unwrap()).await, [1, 2, 3]);
}

#[tokio::test]
#[ignore = "needs services"]
async fn a_change_that_hive_ignores_is_reported() {
    let site = site_at(&url("HIVE"));
    let Place { catalog, namespace } = site.open().await;
    let changed = catalog
        .update_namespace_properties(&namespace, properties(&[("comment", "new")]), &[])
        .await;
    assert_fails(changed, "changing a namespace's comment");
}
