//! The one suite that every catalog passes.

use iceberg_core::catalog::{Namespace, TableIdent};
use iceberg_core::commit::{Commit, SchemaChange, TableRequirement};
use iceberg_core::maintenance::drop_and_purge;
use iceberg_core::spec::{Field, FormatVersion, Properties, Type};
use iceberg_core::transaction::Transaction;
use iceberg_core::{Error, Table};

use super::fixture::*;
pub use super::transactions::*;

/// A module with a test for each case, on the site that `$site` makes.
macro_rules! conformance {
    ($(#[$attribute:meta])* $module:ident, $site:expr) => {
        conformance!(@cases [$(#[$attribute])*] $module, $site, [
            namespaces_are_created_changed_and_dropped
            nested_namespaces_list_one_level
            namespaces_with_wildcards_stay_apart
            missing_things_are_named
            a_created_table_is_listed_and_loaded
            a_staged_table_is_hidden_until_its_commit
            a_stale_commit_is_refused
            a_table_created_again_refuses_the_old_ones_commits
            racing_writers_lose_no_row
            schema_changes_are_kept
            a_renamed_table_keeps_its_folder_to_itself
            a_dropped_table_can_be_registered
            purging_leaves_no_file
            odd_names_stay_text
            views_are_created_replaced_and_dropped
            a_transaction_changes_all_of_its_tables_or_none
            a_transaction_fails_if_what_it_read_has_changed
            racing_transactions_lose_no_row
            a_transaction_swaps_a_table_in
        ]);
    };
    (@cases $attributes:tt $module:ident, $site:expr, [$($case:ident)*]) => {
        mod $module {
            use super::*;
            $(conformance!(@case $attributes $case, $site);)*
        }
    };
    (@case [$(#[$attribute:meta])*] $case:ident, $site:expr) => {
        #[tokio::test]
        $(#[$attribute])*
        async fn $case() {
            Box::pin($crate::catalogs::conformance::$case(&$site)).await;
        }
    };
}

#[track_caller]
fn assert_missing<T>(outcome: iceberg_core::Result<T>, expected: &str) {
    match outcome.err() {
        Some(Error::NotFound { kind, .. }) => assert_eq!(kind, expected),
        other => panic!("expected a missing {expected}, got {other:?}"),
    }
}

#[track_caller]
fn assert_taken<T>(outcome: iceberg_core::Result<T>) {
    let error = outcome.err();
    assert!(matches!(error, Some(Error::AlreadyExists { .. })), "{error:?}");
}

pub async fn namespaces_are_created_changed_and_dropped(site: &Site) {
    let place = site.open().await;
    let Place { catalog, namespace } = &place;
    catalog.drop_namespace(namespace).await.unwrap();
    let first = properties(&[("comment", "it's ours"), ("team", "a"), ("tier", "1")]);
    catalog.create_namespace(namespace, first.clone()).await.unwrap();
    assert!(catalog.list_namespaces(None).await.unwrap().contains(namespace));
    assert_taken(catalog.create_namespace(namespace, Properties::new()).await);

    let changed = catalog
        .update_namespace_properties(namespace, properties(&[("team", "b")]), &["tier".into()])
        .await;
    assert_eq!(changed.is_ok(), site.has(Feature::NamespaceChanges), "{changed:?}");
    let mut stored = catalog.namespace_properties(namespace).await.unwrap();
    stored.remove("location");
    let second = properties(&[("comment", "it's ours"), ("team", "b")]);
    assert_eq!(stored, if changed.is_ok() { second } else { first });

    place.create("t").await;
    assert_fails(catalog.drop_namespace(namespace).await, "not empty");
    site.drop(&place, "t").await.unwrap();
    catalog.drop_namespace(namespace).await.unwrap();
    assert!(!catalog.list_namespaces(None).await.unwrap().contains(namespace));
}

pub async fn nested_namespaces_list_one_level(site: &Site) {
    let Place { catalog, namespace } = site.open().await;
    let [child, grandchild] =
        ["a b", "a b.c"].map(|inner| Namespace::from_dotted(&format!("{namespace}.{inner}")));
    let created = catalog.create_namespace(&child, Properties::new()).await;
    if !site.has(Feature::NestedNamespaces) {
        return assert_fails(created, "not supported");
    }
    created.unwrap();
    catalog.create_namespace(&grandchild, Properties::new()).await.unwrap();
    assert_eq!(
        catalog.list_namespaces(Some(&namespace)).await.unwrap(),
        std::slice::from_ref(&child)
    );
    assert_eq!(
        catalog.list_namespaces(Some(&child)).await.unwrap(),
        std::slice::from_ref(&grandchild)
    );
    assert!(!catalog.list_namespaces(None).await.unwrap().contains(&child));
    assert_fails(catalog.drop_namespace(&child).await, "not empty");

    let inner = Place { catalog: catalog.clone(), namespace: grandchild.clone() };
    append(&inner.create("t").await, 1).await;
    assert_eq!(inner.ids("t").await, [1]);
    assert_eq!(catalog.list_tables(&child).await.unwrap(), []);
    assert_eq!(catalog.list_namespaces(Some(&grandchild)).await.unwrap(), []);
}

pub async fn namespaces_with_wildcards_stay_apart(site: &Site) {
    let Place { catalog, namespace } = site.open().await;
    let [plain, wild] = ["axb", "a_b"].map(|end| Namespace::new([format!("{namespace}{end}")]));
    catalog.create_namespace(&plain, Properties::new()).await.unwrap();
    Place { catalog: catalog.clone(), namespace: plain }.create("t").await;
    assert_missing(catalog.namespace_properties(&wild).await, "namespace");
    catalog.create_namespace(&wild, Properties::new()).await.unwrap();
    assert_eq!(catalog.list_tables(&wild).await.unwrap(), []);
    catalog.drop_namespace(&wild).await.unwrap();
}

pub async fn missing_things_are_named(site: &Site) {
    let place = site.open().await;
    let catalog = &place.catalog;
    let nowhere = Place { namespace: Namespace::new(["nowhere"]), ..place.clone() };
    assert_fails(
        place.load("absent").await,
        &format!("table {}.absent does not exist", place.namespace),
    );
    assert_missing(nowhere.load("t").await, "table");
    assert_missing(site.drop(&place, "absent").await, "table");
    assert_missing(catalog.load_view(&place.name("absent")).await, "view");
    if site.has(Feature::ViewDrop) {
        assert_missing(catalog.drop_view(&place.name("absent")).await, "view");
    }
    assert_missing(nowhere.try_create("t", creation()).await, "namespace");
    assert_missing(catalog.list_tables(&nowhere.namespace).await, "namespace");
    assert_missing(catalog.drop_namespace(&nowhere.namespace).await, "namespace");
}

pub async fn a_created_table_is_listed_and_loaded(site: &Site) {
    let place = site.open().await;
    for (name, version) in
        [("c", FormatVersion::V3), ("a", FormatVersion::V1), ("b", FormatVersion::V2)]
    {
        let is_refused = version != FormatVersion::V2 && !site.has(Feature::OtherVersions);
        if is_refused {
            let asked = properties(&[("format-version", &version.to_string())]);
            assert_fails(
                place.try_create(name, creation().with_properties(asked)).await,
                "not supported",
            );
        }
        let version = if is_refused { FormatVersion::V2 } else { version };
        let settings = [
            ("format-version", &*version.to_string()),
            ("write.metadata.compression-codec", "gzip"),
        ];
        let created = place
            .try_create(name, creation().with_properties(properties(&settings)))
            .await
            .unwrap();
        let committed = append(&created, 7).await;

        let catalog =
            if site.has(Feature::Persistence) { site.connect() } else { place.catalog.clone() };
        let loaded = Table::load(catalog, &place.name(name)).await.unwrap();
        assert_eq!(loaded.metadata(), committed.metadata());
        assert_eq!(loaded.metadata_file(), committed.metadata_file());
        assert_eq!(loaded.metadata().format_version(), version);
        assert_eq!(loaded.metadata().spec().fields()[0].name(), "city");
        assert_eq!(ids(&loaded).await, [7]);
        let again = loaded.refresh().await.unwrap();
        assert!(
            std::sync::Arc::ptr_eq(again.metadata(), loaded.metadata()),
            "unchanged metadata was parsed again"
        );
    }
    assert_eq!(place.table_names().await, ["a", "b", "c"]);
    assert_taken(place.try_create("a", creation()).await);
}

pub async fn a_staged_table_is_hidden_until_its_commit(site: &Site) {
    let place = site.open().await;
    let name = place.name("t");
    let stage = || Table::stage(place.catalog.clone(), &name, creation());
    if !site.has(Feature::Staging) {
        let first = stage().await.unwrap();
        assert_taken(stage().await);
        append(&first, 1).await;
        first.abandon().await;
        return assert_eq!(place.ids("t").await, [1]);
    }
    let (first, second) = (stage().await.unwrap(), stage().await.unwrap());
    assert!(first.is_staged());
    assert_missing(place.load("t").await, "table");
    assert_eq!(place.table_names().await, [""; 0]);

    assert!(!append(&first, 1).await.is_staged());
    assert_taken(try_append(&second, 2).await);
    assert_eq!(place.ids("t").await, [1]);
}

pub async fn a_stale_commit_is_refused(site: &Site) {
    let place = site.open().await;
    let stale = place.create("t").await;
    let latest = append(&stale, 1).await;
    let still_empty = TableRequirement::RefSnapshotId { name: "main".into(), snapshot_id: None };
    let refused = stale
        .commit(Commit::new(vec![still_empty], setting(&stale, "k", "v").updates().to_vec()))
        .await;
    assert!(matches!(refused, Err(Error::Conflict(_))), "{refused:?}");
    assert_eq!(place.load("t").await.unwrap().metadata(), latest.metadata());

    // One that assumes nothing about the rows goes on top of them.
    let both = stale.commit(setting(&stale, "k", "v")).await.unwrap();
    assert_eq!(both.metadata().properties()["k"], "v");
    assert_eq!(ids(&both).await, [1]);
}

pub async fn a_table_created_again_refuses_the_old_ones_commits(site: &Site) {
    let place = site.open().await;
    let old = place.create("t").await;
    site.drop(&place, "t").await.unwrap();
    assert_missing(old.commit(setting(&old, "k", "v")).await, "table");

    let new = place.create("t").await;
    assert_ne!(new.metadata().uuid(), old.metadata().uuid());
    assert_eq!(old.refresh().await.unwrap().metadata().uuid(), new.metadata().uuid());
    assert!(matches!(try_append(&old, 1).await, Err(Error::Conflict(_))));
    assert_eq!(place.ids("t").await, [0; 0]);
}

pub async fn racing_writers_lose_no_row(site: &Site) {
    let place = site.open().await;
    place.create("t").await;
    let write = async |writer: i64| {
        let catalog =
            if site.has(Feature::Persistence) { site.connect() } else { place.catalog.clone() };
        let mut table = Table::load(catalog, &place.name("t")).await.unwrap();
        for turn in 0..3 {
            table = append(&table, writer * 3 + turn).await;
        }
    };
    futures::future::join_all((0..4).map(write)).await;
    assert_eq!(place.ids("t").await, Vec::from_iter(0..12));

    if !site.has(Feature::Listing) {
        return;
    }
    // Whoever lost a race took back its metadata file.
    let table = place.load("t").await.unwrap();
    let files = futures::TryStreamExt::try_collect::<Vec<_>>(
        table.storage().list(&table.metadata_folder()),
    )
    .await;
    assert_eq!(
        files.unwrap().iter().filter(|file| file.location.ends_with(".metadata.json")).count(),
        13
    );
}

pub async fn schema_changes_are_kept(site: &Site) {
    let place = site.open().await;
    let mut table = append(&place.create("t").await, 1).await;
    let nested = Type::Struct(vec![Field::optional(0, "odd: name", Type::Timestamptz)]);
    let add = |name: &str, ty| SchemaChange::Add {
        parent: Vec::new(),
        field: Field::optional(0, name, ty),
        position: None,
    };
    // Hive balks at a column that takes the place of one of another type.
    for change in [
        add("first", nested),
        add("second", Type::Boolean),
        SchemaChange::Drop { path: vec!["first".into()] },
    ] {
        let mut transaction = Transaction::new(&table);
        transaction.alter_schema(vec![change]).unwrap();
        table = transaction.commit().await.unwrap();
    }
    let loaded = place.load("t").await.unwrap();
    assert_eq!(
        Vec::from_iter(loaded.metadata().schema().fields().iter().map(Field::name)),
        ["id", "city", "second"]
    );
}

pub async fn a_renamed_table_keeps_its_folder_to_itself(site: &Site) {
    let (place, elsewhere) = (site.open().await, site.open().await.namespace);
    let elsewhere =
        if site.has(Feature::Persistence) { elsewhere } else { place.namespace.clone() };
    let (catalog, new_name) = (&place.catalog, TableIdent::new(elsewhere, "renamed"));
    let first = append(&place.create("t").await, 1).await;
    let renamed = catalog.rename_table(&place.name("t"), &new_name).await;
    if !site.has(Feature::Rename) {
        return assert_fails(renamed, "not supported");
    }
    renamed.unwrap();
    assert_missing(place.load("t").await, "table");
    assert_missing(catalog.rename_table(&place.name("t"), &place.name("u")).await, "table");

    let second = append(&place.create("t").await, 2).await;
    assert_ne!(second.metadata().location(), first.metadata().location());
    let squatter = creation().with_location(first.metadata().location());
    let reason = if site.has(Feature::Location) { "already holds a table" } else { "" };
    assert_fails(place.try_create("u", squatter).await, reason);
    assert_taken(catalog.rename_table(&place.name("t"), &new_name).await);
    assert_eq!(drop_and_purge(&second).await.is_ok(), site.has(Feature::Purge));
    assert_eq!(
        ids(&append(&Table::load(catalog.clone(), &new_name).await.unwrap(), 3).await).await,
        [1, 3]
    );
}

pub async fn a_dropped_table_can_be_registered(site: &Site) {
    let place = site.open().await;
    let table = append(&place.create("t").await, 1).await;
    site.drop(&place, "t").await.unwrap();
    assert_eq!(place.table_names().await, [""; 0]);
    let name = place.name("back");
    let register = || Table::register(place.catalog.clone(), &name, table.metadata_file().unwrap());
    if !site.has(Feature::Register) {
        return assert_fails(register().await, "not supported");
    }
    append(&register().await.unwrap(), 2).await;
    assert_eq!(place.ids("back").await, [1, 2]);
    assert_taken(register().await);
}

pub async fn purging_leaves_no_file(site: &Site) {
    let place = site.open().await;
    let (table, neighbour) =
        (append(&place.create("t").await, 1).await, append(&place.create("t2").await, 2).await);
    let purged = drop_and_purge(&table).await;
    if !site.has(Feature::Purge) {
        assert_fails(purged, "gc.enabled");
        return assert_eq!(place.ids("t").await, [1]);
    }
    purged.unwrap();
    assert_eq!(ids(&neighbour).await, [2]);
    if !site.has(Feature::Listing) {
        return assert!(
            table
                .storage()
                .read(table.metadata_file().unwrap())
                .await
                .unwrap_err()
                .is_missing_file()
        );
    }
    let left = futures::TryStreamExt::try_collect::<Vec<_>>(
        table.storage().list(table.metadata().location()),
    )
    .await;
    assert_eq!(left.unwrap(), []);
}

pub async fn odd_names_stay_text(site: &Site) {
    let place = site.open().await;
    let plain = place.create("plain").await;
    let (namespace_folder, _) = plain.metadata().location().rsplit_once('/').unwrap();
    let mut accepted = vec!["plain".to_owned()];
    for name in
        ["it's", "a b+c", "50%2F?#", "日本", "../../up", "x'; DROP TABLE iceberg_tables; --"]
    {
        // A catalog may refuse a name, but must not mistake it.
        let Ok(table) = place.try_create(name, creation()).await else { continue };
        let folder = table.metadata().location().strip_prefix(namespace_folder).unwrap();
        assert_eq!(folder.matches('/').count(), 1, "{folder}");
        append(&table, 1).await;
        assert_eq!(place.ids(name).await, [1]);
        accepted.push(name.to_owned());
    }
    accepted.sort();
    assert_eq!(place.table_names().await, accepted);
    if site.has(Feature::NestedNamespaces) {
        assert!(accepted.len() >= 6, "only Hive and Glue restrict names: {accepted:?}");
    }
    assert_fails(place.try_create("", creation()).await, "not a valid name");
}

pub async fn views_are_created_replaced_and_dropped(site: &Site) {
    let place = site.open().await;
    let (catalog, name) = (&place.catalog, place.name("v"));
    place.create("t").await;
    let first =
        place.view("SELECT 1", "icesql").with_properties(properties(&[("comment", "first")]));
    let created = catalog.create_view(&name, first.clone(), false).await;
    if !site.has(Feature::Views) {
        assert!(created.is_err());
        return assert_eq!(catalog.list_views(&place.namespace).await.unwrap(), []);
    }
    created.unwrap();
    assert_taken(catalog.create_view(&name, first.clone(), false).await);
    assert_taken(catalog.create_view(&place.name("t"), first, true).await);
    assert_taken(place.try_create("v", creation()).await);
    assert_missing(place.load("v").await, "table");
    assert_missing(catalog.drop_table(&name).await, "table");
    assert_eq!(place.table_names().await, ["t"]);
    assert_eq!(catalog.list_views(&place.namespace).await.unwrap(), std::slice::from_ref(&name));

    catalog
        .create_view(&name, place.view("SELECT 2", "icesql").with_default_catalog("other"), true)
        .await
        .unwrap();
    assert_fails(
        catalog.create_view(&name, place.view("SELECT 3", "trino"), true).await,
        "lose its icesql SQL",
    );
    let view = catalog.load_view(&name).await.unwrap();
    assert_eq!(Vec::from_iter(view.representations()), [("icesql", "SELECT 2")]);
    assert_eq!(
        (view.default_catalog(), view.default_namespace()),
        (Some("other"), &place.namespace)
    );
    assert_eq!(view.schema().fields(), schema().fields());
    assert_eq!(view.properties()["comment"], "first");

    let (more, renamed) = (properties(&[("owner", "us")]), place.name("w"));
    catalog.update_view_properties(&name, more, &["comment".to_owned()]).await.unwrap();
    assert_taken(catalog.rename_view(&name, &place.name("t")).await);
    assert_missing(catalog.rename_view(&place.name("t"), &renamed).await, "view");
    catalog.rename_view(&name, &renamed).await.unwrap();
    assert_missing(catalog.load_view(&name).await, "view");
    let view = catalog.load_view(&renamed).await.unwrap();
    assert_eq!(Vec::from_iter(view.representations()), [("icesql", "SELECT 2")]);
    assert_eq!((view.properties().get("comment"), &*view.properties()["owner"]), (None, "us"));

    assert_eq!(catalog.drop_view(&renamed).await.is_ok(), site.has(Feature::ViewDrop));
    assert_eq!(catalog.load_view(&renamed).await.is_err(), site.has(Feature::ViewDrop));
}
