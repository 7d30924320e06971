//! Apache Hadoop's own NameNode and DataNode. Unlike the other stores, HDFS has real folders.

use super::*;

fn on_hdfs() -> Properties {
    properties(&[("warehouse", &format!("{}/{}", url("HDFS"), unique()))])
}

conformance!(
    #[ignore = "needs services"]
    hadoop_on_hdfs,
    hadoop(on_hdfs())
);

#[tokio::test]
#[ignore = "needs services"]
async fn is_a_store() {
    check_store(&Storage::default(), &on_hdfs()["warehouse"]).await;
}

#[tokio::test]
#[ignore = "needs services"]
async fn a_dropped_table_leaves_no_folder_to_pass_for_a_namespace() {
    let place = hadoop(on_hdfs()).open().await;
    append(&place.create("t").await, 1).await;
    place.catalog.drop_table(&place.name("t")).await.unwrap();
    assert_eq!(place.catalog.list_namespaces(Some(&place.namespace)).await.unwrap(), []);
}

/// The client writes a hidden draft and renames it, which the loser of a race fails to do.
#[tokio::test]
#[ignore = "needs services"]
async fn a_table_can_be_dropped_after_a_race() {
    let place = hadoop(on_hdfs()).open().await;
    let table = place.create("t").await;
    futures::future::join_all((0..4).map(|id| append(&table, id))).await;
    place.catalog.drop_table(&place.name("t")).await.unwrap();
}
