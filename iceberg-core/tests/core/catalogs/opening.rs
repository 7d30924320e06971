//! Opening a table by its folder or metadata file.

use std::fs;

use iceberg_core::spec::Properties;
use iceberg_core::{Result, Table};

use super::fixture::*;

async fn open(location: &str) -> Result<Table> {
    Table::open(location, &Properties::new()).await
}

/// A table with ids 1 and 2 in `w/default/t`, and its version before the second.
async fn two_commits(folder: &Folder) -> (Table, Table) {
    let first = append(&Place::at(&folder.at("w")).create("t").await, 1).await;
    (append(&first, 2).await, first)
}

#[tokio::test]
async fn a_moved_table_opens_by_any_of_its_names() {
    let folder = Folder::new();
    let (_, first) = two_commits(&folder).await;
    fs::rename(folder.at("w/default/t"), folder.at("moved #1 50%")).unwrap();
    let moved = folder.at("moved #1 50%");
    let spellings = [
        format!("{moved}/"),
        format!("file:{moved}"),
        format!("file://{moved}/metadata"),
        format!("{moved}/data/.."),
    ];
    for location in spellings {
        assert_eq!(ids(&open(&location).await.unwrap()).await, [1, 2], "{location}");
    }
    let older = open(&first.metadata_file().unwrap().replace(&folder.at("w/default/t"), &moved))
        .await
        .unwrap();
    assert_eq!(ids(&older.refresh().await.unwrap()).await, [1]);
    assert_fails(try_append(&older, 3).await, "opened without a catalog");
}

#[tokio::test]
async fn a_folder_is_followed_past_a_stale_hint() {
    let folder = Folder::new();
    let (latest, _) = two_commits(&folder).await;
    let opened = open(&folder.at("w/default/t")).await.unwrap();
    let hint = fs::read(folder.at("w/default/t/metadata/version-hint.text")).unwrap();
    append(&latest, 3).await;
    fs::write(folder.at("w/default/t/metadata/version-hint.text"), hint).unwrap();
    assert_eq!(ids(&opened.refresh().await.unwrap()).await, [1, 2, 3]);
}

#[tokio::test]
async fn a_tie_is_settled_by_the_hint_or_not_at_all() {
    let folder = Folder::new();
    let (_, first) = two_commits(&folder).await;
    let loser = folder.at("w/default/t/metadata/00002-lost-the-race.metadata.json");
    fs::copy(path_of(first.metadata_file().unwrap()), loser).unwrap();
    assert_eq!(ids(&open(&folder.at("w/default/t")).await.unwrap()).await, [1, 2]);
    fs::remove_file(folder.at("w/default/t/metadata/version-hint.text")).unwrap();
    assert_fails(open(&folder.at("w/default/t")).await, "00002-lost-the-race.metadata.json");
}

#[tokio::test]
async fn two_tables_in_one_folder_are_not_guessed_between() {
    let folder = Folder::new();
    two_commits(&folder).await;
    Place::at(&folder.at("other")).create("t").await;
    copy_folder(folder.at("other/default/t"), folder.at("w/default/t"));
    assert_fails(open(&folder.at("w/default/t")).await, "more than one table");
}

#[tokio::test]
async fn a_folder_table_that_joined_a_catalog_counts_from_zero_again() {
    let folder = Folder::new();
    let old = append(&Place::at(&format!("hadoop:{}", folder.at("h"))).create("t").await, 1).await;
    let place = Place::at(&folder.at("w"));
    let joined =
        Table::register(place.catalog.clone(), &place.name("t"), old.metadata_file().unwrap())
            .await
            .unwrap();
    let file = path_of(append(&joined, 2).await.metadata_file().unwrap());
    fs::rename(&file, file.with_file_name("00000-as-java-names-it.metadata.json")).unwrap();
    assert_eq!(ids(&open(&folder.at("h/default/t")).await.unwrap()).await, [1, 2]);
    assert_fails(try_append(&old.refresh().await.unwrap(), 3).await, "another catalog");
}

#[tokio::test]
async fn what_is_no_table_says_why() {
    let folder = Folder::new();
    assert_fails(open(&folder.at("absent")).await, "does not exist");
    assert_fails(open(&folder.at("")).await, "is not an Iceberg table");
    assert_fails(open(&folder.at("v1.metadata.json")).await, "v1.metadata.json");
    fs::write(folder.at("trips.parquet"), "PAR1").unwrap();
    assert_fails(open(&folder.at("trips.parquet")).await, "not valid table metadata");
    assert_fails(open("ftp://127.0.0.1/table").await, "ftp://");
}
