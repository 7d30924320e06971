//! The catalog that is only folders.

use std::fs;

use iceberg_core::catalog::Namespace;
use iceberg_core::spec::Properties;

use super::fixture::*;

fn hadoop(folder: &Folder, relative: &str) -> Place {
    Place::at(&format!("hadoop:{}", folder.at(relative)))
}

#[tokio::test]
async fn the_latest_version_is_found_whatever_the_hint_says() {
    let folder = Folder::new();
    append(&append(&hadoop(&folder, "w").create("t").await, 1).await, 2).await;
    let hint = folder.at("w/default/t/metadata/version-hint.text");
    assert_eq!(fs::read_to_string(&hint).unwrap(), "3");
    for text in ["1", "2\r\n", "9", "", "rubbish"] {
        fs::write(&hint, text).unwrap();
        assert_eq!(hadoop(&folder, "w").ids("t").await, [1, 2], "{text:?}");
    }
    fs::remove_file(&hint).unwrap();
    let table = append(&hadoop(&folder, "w").load("t").await.unwrap(), 3).await;
    assert!(table.metadata_file().unwrap().ends_with("/v4.metadata.json"));
}

#[tokio::test]
async fn another_catalogs_table_is_only_read() {
    let folder = Folder::new();
    append(&Place::at(&folder.at("w")).create("t").await, 1).await;
    let before = contents(folder.at("w"));
    let place = hadoop(&folder, "w");
    assert_eq!(place.ids("t").await, [1]);
    assert_fails(try_append(&place.load("t").await.unwrap(), 2).await, "another catalog");
    assert_fails(place.catalog.drop_table(&place.name("t")).await, "another catalog");
    assert_eq!(contents(folder.at("w")), before);
}

#[tokio::test]
async fn a_copy_is_only_read() {
    let folder = Folder::new();
    append(&hadoop(&folder, "w").create("t").await, 1).await;
    fs::rename(folder.at("w"), folder.at("moved")).unwrap();
    let place = hadoop(&folder, "moved");
    assert_eq!(place.ids("t").await, [1]);
    assert_fails(try_append(&place.load("t").await.unwrap(), 2).await, "adopt_warehouse");
}

#[tokio::test]
async fn tables_and_namespaces_never_share_a_folder() {
    let folder = Folder::new();
    let place = hadoop(&folder, "w");
    let inner = Place { namespace: Namespace::new(["default", "inner"]), ..place.clone() };
    place.catalog.create_namespace(&inner.namespace, Properties::new()).await.unwrap();
    inner.create("t").await;
    assert_fails(place.try_create("inner", creation()).await, "holds a namespace");

    place.create("t").await;
    let in_table = Namespace::new(["default", "t", "data"]);
    assert_fails(
        place.catalog.create_namespace(&in_table, Properties::new()).await,
        "belongs to a table",
    );
    assert_fails(
        place.try_create("u", creation().with_location(folder.at("elsewhere"))).await,
        "LOCATION",
    );
}

#[cfg(unix)]
#[tokio::test]
async fn dropping_removes_the_folder_but_follows_no_link() {
    let folder = Folder::new();
    let place = hadoop(&folder, "w");
    append(&place.create("t").await, 1).await;
    fs::create_dir(folder.at("precious")).unwrap();
    fs::write(folder.at("precious/file"), "kept").unwrap();
    std::os::unix::fs::symlink(folder.at("precious"), folder.at("w/default/t/data/link")).unwrap();
    place.catalog.drop_table(&place.name("t")).await.unwrap();
    assert_eq!(contents(folder.at("w")), []);
    assert_eq!(fs::read_to_string(folder.at("precious/file")).unwrap(), "kept");
}
