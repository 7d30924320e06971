//! The folder catalog: its layout, and what happens when its folder is copied or moved.

use std::fs;
use std::path::Path;

use iceberg_core::catalog::{self, Namespace};
use iceberg_core::maintenance::drop_and_purge;
use iceberg_core::spec::Properties;
use iceberg_core::{Error, Table};

use super::fixture::*;
use super::jdbc::sql;

#[tokio::test]
async fn nothing_is_created_until_the_first_write() {
    let folder = Folder::new();
    let place = Place::at(&folder.at("new"));
    assert_eq!(place.catalog.list_namespaces(None).await.unwrap(), [Namespace::new(["default"])]);
    assert_eq!(place.table_names().await, [""; 0]);
    assert_fails(place.load("t").await, "does not exist");
    assert!(!Path::new(&folder.at("new")).exists());
}

#[tokio::test]
async fn tables_lie_under_their_names_with_a_hint_for_folder_readers() {
    let folder = Folder::new();
    let table = append(&Place::at(&folder.at("w")).create("t").await, 1).await;
    assert_eq!(table.metadata().location(), format!("file://{}", folder.at("w/default/t")));
    let hint = fs::read_to_string(folder.at("w/default/t/metadata/version-hint.text")).unwrap();
    assert!(hint.starts_with("00001-"));
    assert_eq!(
        table.metadata_file().unwrap(),
        format!("{}/{hint}.metadata.json", table.metadata_folder())
    );

    let rows = sql(
        &format!("sqlite:{}", folder.at("w/catalog.db")),
        "SELECT catalog_name FROM iceberg_tables",
    )
    .await;
    assert_eq!(rows, ["local"]);
    let under_another_name = catalog::connect("other", &folder.at("w"), Properties::new()).unwrap();
    assert_eq!(
        ids(&Table::load(under_another_name, table.ident().unwrap()).await.unwrap()).await,
        [1]
    );
}

#[tokio::test]
async fn a_copy_reads_its_own_files_and_never_touches_the_original() {
    for is_ours in [true, false] {
        let folder = Folder::new();
        let original = Place::at(&folder.at("original"));
        let table = append(&original.create("t").await, 1).await;
        original
            .catalog
            .create_view(&original.name("v"), original.view("SELECT 1", "x"), false)
            .await
            .unwrap();
        if !is_ours {
            // As PyIceberg would have left it.
            sql(
                &format!("sqlite:{}", folder.at("original/catalog.db")),
                "DROP TABLE icesql_owners",
            )
            .await;
        }
        copy_folder(folder.at("original"), folder.at("copy"));
        append(&table, 2).await;
        let before = contents(folder.at("original"));

        let copy = Place::at(&folder.at("copy"));
        let copied = copy.load("t").await.unwrap();
        assert!(matches!(try_append(&copied, 3).await, Err(Error::ReadOnly(_))));
        assert_fails(
            copy.catalog.commit_table(&copy.name("t"), setting(&copied, "k", "v")).await,
            "adopt_warehouse",
        );
        assert_fails(drop_and_purge(&copied).await, &folder.at("original"));
        assert_fails(
            copy.catalog.create_view(&copy.name("v"), copy.view("SELECT 2", "x"), true).await,
            "was copied",
        );
        assert_eq!(ids(&append(&copy.create("fresh").await, 4).await).await, [4]);
        assert_eq!(contents(folder.at("original")), before);

        fs::remove_dir_all(folder.at("original")).unwrap();
        let moved = Place::at(&folder.at("copy"));
        assert_eq!(moved.ids("t").await, [1]);
        moved.catalog.load_view(&moved.name("v")).await.unwrap();
        moved.catalog.drop_table(&moved.name("t")).await.unwrap();
    }
}

#[tokio::test]
async fn a_copy_does_not_own_the_originals_tables_elsewhere() {
    let folder = Folder::new();
    let original = Place::at(&folder.at("original"));
    append(
        &original.try_create("t", creation().with_location(folder.at("outside"))).await.unwrap(),
        1,
    )
    .await;
    copy_folder(folder.at("original"), folder.at("copy"));

    let copy = Place::at(&folder.at("copy"));
    let shared = copy.load("t").await.unwrap();
    assert_fails(drop_and_purge(&shared).await, "register_table");
    assert_eq!(ids(&append(&original.load("t").await.unwrap(), 2).await).await, [1, 2]);

    // The remedy that the message names.
    copy.catalog.drop_table(&copy.name("t")).await.unwrap();
    let adopted =
        Table::register(copy.catalog.clone(), &copy.name("t"), shared.metadata_file().unwrap())
            .await;
    adopted.unwrap().refresh().await.unwrap().check_writable().unwrap();
}

#[tokio::test]
async fn a_copy_around_its_original_is_still_a_copy() {
    let folder = Folder::new();
    Place::at(&folder.at("w/old")).create("t").await;
    copy_folder(folder.at("w/old"), folder.at("w"));
    assert_fails(
        Place::at(&folder.at("w")).load("t").await.unwrap().check_writable(),
        "copied or moved",
    );
}

#[cfg(unix)]
#[tokio::test]
async fn a_link_to_the_warehouse_is_no_copy() {
    let folder = Folder::new();
    Place::at(&folder.at("old")).create("t").await;
    fs::rename(folder.at("old"), folder.at("new")).unwrap();
    std::os::unix::fs::symlink(folder.at("new"), folder.at("old")).unwrap();
    for (id, path) in [(1, "old"), (2, "new"), (3, "new/../old")] {
        append(&Place::at(&folder.at(path)).load("t").await.unwrap(), id).await;
    }
    assert_eq!(Place::at(&folder.at("new")).ids("t").await, [1, 2, 3]);
}

#[tokio::test]
async fn a_registered_copy_of_a_table_is_read_in_place() {
    let folder = Folder::new();
    let place = Place::at(&folder.at("w"));
    let table = append(&place.create("t").await, 1).await;
    copy_folder(folder.at("w/default/t"), folder.at("backup"));
    let file = table.metadata_file().unwrap().replace("w/default/t", "backup");
    drop_and_purge(&table).await.unwrap();

    Table::register(place.catalog.clone(), &place.name("b"), &file).await.unwrap();
    assert_eq!(place.ids("b").await, [1]);
    assert_fails(try_append(&place.load("b").await.unwrap(), 2).await, "was written in");
}

#[tokio::test]
async fn damage_is_reported_with_the_file() {
    let folder = Folder::new();
    let table = Place::at(&folder.at("w")).create("t").await;
    let file = table.metadata_file().unwrap();
    fs::write(path_of(file), "{").unwrap();
    assert_fails(Place::at(&folder.at("w")).load("t").await, file);
    fs::remove_file(path_of(file)).unwrap();
    let place = Place::at(&folder.at("w"));
    assert_fails(place.load("t").await, file);
    place.catalog.drop_table(&place.name("t")).await.unwrap();

    fs::write(
        folder.at("w/catalog.db"),
        "not a database, though it is long enough to be taken for one",
    )
    .unwrap();
    assert_fails(Place::at(&folder.at("w")).load("t").await, "catalog.db");
}

#[test]
fn an_unknown_uri_is_refused_without_being_repeated() {
    for uri in [
        "oracle://scott:tiger@127.0.0.1/db",
        "postgresql://scott:tiger@[/db",
        "s3://tiger/warehouse",
    ] {
        let message = message(catalog::connect("lake", uri, Properties::new()));
        assert!(message.starts_with("catalog lake: ") && !message.contains("tiger"), "{message}");
    }
}
