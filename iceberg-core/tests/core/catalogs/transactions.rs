//! The cases of the conformance suite that run in a transaction. Each asks as much as the catalog claims.

use iceberg_core::Error;
use iceberg_core::catalog::Atomicity;
use iceberg_core::transaction::CatalogTransaction;

use super::fixture::*;

fn begin(place: &Place) -> (CatalogTransaction, Place) {
    let transaction = CatalogTransaction::begin();
    let inside = Place { catalog: transaction.catalog(&place.catalog), ..place.clone() };
    (transaction, inside)
}

async fn add(place: &Place, table: &str, id: i64) {
    append(&place.load(table).await.unwrap(), id).await;
}

pub async fn a_transaction_changes_all_of_its_tables_or_none(site: &Site) {
    let place = site.open().await;
    place.create("a").await;
    place.create("b").await;
    let takes_both = place.catalog.atomicity().await.unwrap() != Atomicity::OneTable;
    for commits in [false, true] {
        let (transaction, inside) = begin(&place);
        add(&inside, "a", 1).await;
        add(&inside, "a", 2).await;
        match try_append(&inside.load("b").await.unwrap(), 3).await {
            Ok(_) => assert!(takes_both),
            Err(error) => {
                assert!(!takes_both && matches!(error, Error::InTransaction(_)), "{error}")
            }
        }
        assert_eq!(inside.ids("a").await, [1, 2]);
        assert_eq!(place.ids("a").await, [0; 0]);
        assert_eq!(place.ids("b").await, [0; 0]);
        match commits {
            true if !site.has(Feature::Transactions) => {
                assert_fails(transaction.commit().await, "403");
                return assert_eq!([place.ids("a").await, place.ids("b").await], [[0; 0]; 2]);
            }
            true => transaction.commit().await.unwrap(),
            false => transaction.rollback().await,
        }
    }
    assert_eq!(place.ids("a").await, [1, 2]);
    assert_eq!(place.ids("b").await, Vec::from_iter(takes_both.then_some(3)));
}

pub async fn a_transaction_fails_if_what_it_read_has_changed(site: &Site) {
    let place = site.open().await;
    place.create("source").await;
    place.create("target").await;
    let (transaction, inside) = begin(&place);
    assert_eq!(inside.ids("source").await, [0; 0]);
    add(&place, "source", 1).await;
    assert_eq!(inside.ids("source").await, [0; 0]);
    add(&inside, "target", 2).await;

    let error = transaction.commit().await.unwrap_err();
    assert!(
        matches!(&error, Error::Conflict(cause) if cause.contains(".source changed")),
        "{error}"
    );
    assert_eq!(place.ids("target").await, [0; 0]);
}

pub async fn racing_transactions_lose_no_row(site: &Site) {
    let place = site.open().await;
    let tables = match place.catalog.atomicity().await.unwrap() {
        Atomicity::OneTable => vec!["a"],
        _ if !site.has(Feature::Transactions) => vec!["a"],
        _ => vec!["a", "b"],
    };
    for table in &tables {
        place.create(table).await;
    }
    let writers = (0..4).map(async |id| {
        let (transaction, inside) = begin(&place);
        // In both orders, which must not deadlock.
        for turn in 0..tables.len() {
            add(&inside, tables[(turn + id as usize) % tables.len()], id).await;
        }
        transaction
    });
    let transactions = futures::future::join_all(writers).await;
    futures::future::try_join_all(transactions.iter().map(CatalogTransaction::commit))
        .await
        .unwrap();
    for table in tables {
        assert_eq!(place.ids(table).await, [0, 1, 2, 3]);
    }
}

pub async fn a_transaction_swaps_a_table_in(site: &Site) {
    let place = site.open().await;
    append(&place.create("live").await, 1).await;
    let (transaction, inside) = begin(&place);
    let next = inside.try_create("next", creation()).await;
    if !site.has(Feature::Staging) {
        assert_fails(next, "inside a transaction");
        return assert_eq!(place.table_names().await, ["live"]);
    }
    append(&next.unwrap(), 2).await;
    let renamed = inside.catalog.rename_table(&place.name("live"), &place.name("old")).await;
    if place.catalog.atomicity().await.unwrap() != Atomicity::TablesAndNames {
        assert!(matches!(renamed, Err(Error::InTransaction(_))), "{renamed:?}");
        assert_eq!(place.table_names().await, ["live"]);
        transaction.commit().await.unwrap();
        return assert_eq!(place.ids("next").await, [2]);
    }
    renamed.unwrap();
    inside.catalog.rename_table(&place.name("next"), &place.name("live")).await.unwrap();
    assert_eq!(inside.table_names().await, ["live", "old"]);
    assert_eq!(place.table_names().await, ["live"]);

    transaction.commit().await.unwrap();
    assert_eq!(place.table_names().await, ["live", "old"]);
    add(&place, "live", 3).await;
    assert_eq!(place.ids("live").await, [2, 3]);
    assert_eq!(place.ids("old").await, [1]);
}
