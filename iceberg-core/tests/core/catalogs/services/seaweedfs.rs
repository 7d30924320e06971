//! SeaweedFS's REST catalog, which is built on iceberg-go. Its bucket takes only files that are named
//! as Java names them.

use super::*;

fn site() -> Site {
    let settings = [
        ("rest.auth.type", "sigv4"),
        ("rest.signing-name", "s3"),
        ("rest.signing-region", "us-east-1"),
        ("client.access-key-id", USER),
        ("client.secret-access-key", PASSWORD),
        ("s3.endpoint", &url("SEAWEEDFS_S3")),
        ("s3.region", "us-east-1"),
    ];
    Site::new(url("SEAWEEDFS"), &settings).lacking(&[Feature::Views])
}

// The cases left out need what version 4.18 lacks: renaming, registering, changing a namespace, committing
// to several tables, names with punctuation, and a 404 for the tables of a missing namespace. It also checks
// and applies a commit without a lock, so that racing writers lose rows.
conformance!(@cases [#[ignore = "needs services"]] conforms, site(), [
    namespaces_with_wildcards_stay_apart
    a_created_table_is_listed_and_loaded
    a_staged_table_is_hidden_until_its_commit
    a_stale_commit_is_refused
    a_table_created_again_refuses_the_old_ones_commits
    schema_changes_are_kept
    purging_leaves_no_file
    views_are_created_replaced_and_dropped
    a_transaction_fails_if_what_it_read_has_changed
    a_transaction_swaps_a_table_in
]);

#[tokio::test]
#[ignore = "needs services"]
async fn a_route_that_the_server_lacks_is_not_taken_for_a_missing_name() {
    let place = site().open().await;
    let Place { catalog, namespace } = &place;
    place.create("t").await;
    assert_fails(catalog.rename_table(&place.name("t"), &place.name("u")).await, "does not offer");
    let changed = catalog.update_namespace_properties(namespace, properties(&[("k", "v")]), &[]);
    assert_fails(changed.await, "does not offer");
}
