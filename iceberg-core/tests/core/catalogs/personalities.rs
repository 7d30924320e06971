//! The conformance suite and the acceptance scripts on each real server's personality, and what only one of them needs.

use std::collections::BTreeSet;
use std::process::Command;

use iceberg_core::catalog::Namespace;
use iceberg_core::commit::{Commit, TableUpdate};
use iceberg_core::maintenance::drop_and_purge;
use iceberg_core::{Error, Table};

use super::fixture::*;
use super::mocks::personality::Personality::{self, *};
use super::mocks::rest::RestMock;

fn site(personality: Personality) -> Site {
    let mock = RestMock::of(personality);
    mock.as_in_recipe().keeping(mock)
}

conformance!(polaris, site(Polaris));
conformance!(polaris_without_sts, site(PolarisWithoutSts));
conformance!(lakekeeper, site(Lakekeeper));
conformance!(nessie, site(Nessie));
conformance!(gravitino, site(Gravitino));
conformance!(s3_tables, site(S3Tables));
conformance!(glue, site(Glue));
conformance!(horizon, site(Horizon));
conformance!(unity, site(Unity));
conformance!(big_lake, site(BigLake));

/// What a statement of the acceptance scripts holds if the server cannot do it, or it needs one that the server cannot.
fn beyond(personality: Personality) -> &'static [&'static str] {
    match personality {
        // It has one snapshot, one branch and one format version.
        Nessie => &[
            "${",
            "audit",
            "snapshots",
            ".refs",
            ".history",
            "'kept'",
            "count(*) FROM demo.nyc.taxis;",
            "shop.vectors",
            "remove_orphan_files",
        ],
        S3Tables => &[
            "DROP TABLE demo.nyc.copied;",
            "SELECT * FROM demo.nyc.copied;",
            "remove_orphan_files",
        ],
        // It has no tags.
        Horizon => &["opening", "kept", ".refs", "count(*) FROM demo.ops.t.snapshots"],
        // Expiry may delete nothing, which leaves orphans.
        Unity => &["remove_orphan_files"],
        _ => &[],
    }
}

#[test]
#[ignore = "needs the paths in ICESQL and ICESQL_ACCEPTANCE"]
fn the_acceptance_scripts_pass_wherever_the_server_allows() {
    let [icesql, scripts] =
        ["ICESQL", "ICESQL_ACCEPTANCE"].map(|name| std::env::var(name).unwrap());
    let run = |personality: Personality, script: &str| {
        let mock = RestMock::of(personality);
        let settings = mock.as_in_recipe().properties.into_iter();
        let settings =
            settings.flat_map(|(key, value)| ["--conf".into(), format!("demo.{key}={value}")]);
        let file = format!("{scripts}/{script}");
        let options = [
            &format!("{scripts}/run.py"),
            "--icesql",
            &icesql,
            "--catalog",
            &mock.server.url(),
            &file,
        ];
        let output = Command::new("python3").args(options).args(settings).output().unwrap();
        let (report, text) =
            (String::from_utf8(output.stdout).unwrap(), std::fs::read_to_string(&file).unwrap());
        assert!(report.contains(" passed, "), "{}", String::from_utf8_lossy(&output.stderr));
        println!("{personality:?} {script}: {}", report.lines().last().unwrap());
        let faults = report.lines().filter_map(|line| {
            let (number, fault) = line.strip_prefix(script)?[1..].split_once(": ")?;
            let statement =
                text.lines().skip(number.parse::<usize>().ok()? - 1).collect::<Vec<_>>().join(" ");
            let statement = statement.split_inclusive(';').next()?;
            let is_known = beyond(personality).iter().any(|part| statement.contains(part));
            (!is_known).then(|| format!("{personality:?}: {statement}: {fault}"))
        });
        faults.collect::<Vec<_>>()
    };
    let all = [
        Polaris,
        PolarisWithoutSts,
        Lakekeeper,
        Nessie,
        Gravitino,
        S3Tables,
        Glue,
        Horizon,
        Unity,
        BigLake,
    ];
    let faults: Vec<_> = std::thread::scope(|scope| {
        let runs = all.map(|server| {
            scope.spawn(move || {
                ["taxis.sql", "rows.sql", "upkeep.sql"].map(|it| run(server, it)).concat()
            })
        });
        runs.into_iter().flat_map(|run| run.join().unwrap()).collect()
    });
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[tokio::test]
async fn a_table_that_could_not_be_staged_is_dropped_when_it_is_given_up() {
    for personality in [S3Tables, Glue, Horizon] {
        let site = site(personality);
        let place = site.open().await;
        let staged =
            Table::stage(place.catalog.clone(), &place.name("t"), creation()).await.unwrap();
        staged.abandon().await;
        assert_eq!(place.table_names().await, [""; 0], "{personality:?}");

        // Somebody else has found it meanwhile, and their row stays.
        let staged =
            Table::stage(place.catalog.clone(), &place.name("t"), creation()).await.unwrap();
        append(&place.load("t").await.unwrap(), 1).await;
        staged.abandon().await;
        assert_eq!(place.ids("t").await, [1]);
    }
}

#[tokio::test]
async fn s3_tables_drops_only_when_told_to_purge() {
    let site = site(S3Tables);
    let place = site.open().await;
    let table = append(&place.create("t").await, 1).await;
    assert_fails(place.catalog.drop_table(&place.name("t")).await, "DROP TABLE ... PURGE");
    assert_eq!(place.ids("t").await, [1]);
    drop_and_purge(&table).await.unwrap();
    assert_eq!(place.table_names().await, [""; 0]);
}

#[tokio::test]
async fn a_signing_catalog_keeps_its_keys_and_signs_a_file_once_for_all_ranges() {
    let mock = RestMock::of(Lakekeeper);
    let place = mock.as_in_recipe().open().await;
    let table = append(&place.create("t").await, 1).await;
    let (storage, file) = (table.storage(), format!("{}/data/f", table.metadata().location()));
    storage.put(&file, "contents".into()).await.unwrap();
    mock.server.requests();
    for (range, expected) in [(0..3, "con"), (3..8, "tents")] {
        assert_eq!(storage.read_range(&file, range).await.unwrap(), expected);
    }
    assert_eq!(mock.server.requests().len(), 1);
    assert_fails(storage.read("s3://lake/elsewhere").await, "URI not allowed for signing");
}

#[tokio::test]
async fn a_change_whose_reply_is_lost_is_repeated_under_its_idempotency_key() {
    let mock = RestMock::of(Lakekeeper);
    let table = mock.as_in_recipe().open().await.create("t").await;
    let keys = || {
        let changes =
            mock.server.requests().into_iter().filter(|it| it.target.ends_with("/tables/t"));
        changes.map(|it| it.header("idempotency-key").to_owned()).collect::<Vec<_>>()
    };
    keys();
    mock.knobs.lock().commit_faults.push_back((504, true));
    table.commit(setting(&table, "k", "v")).await.unwrap();
    table.commit(setting(&table, "k", "w")).await.unwrap();
    let keys = keys();
    assert_eq!((keys.len(), BTreeSet::from_iter(&keys).len()), (3, 2), "{keys:?}");
    assert_eq!(keys[0].parse::<uuid::Uuid>().unwrap().get_version_num(), 7);
}

#[tokio::test]
async fn what_a_server_refuses_is_neither_retried_nor_of_unknown_outcome() {
    let upgrade = serde_json::json!({"action": "upgrade-format-version", "format-version": 3});
    let path =
        serde_json::json!({"action": "set-properties", "updates": {"write.data.path": "s3://b"}});
    let place = serde_json::json!({"action": "set-location", "location": "s3://lake/other"});
    for (personality, update) in
        [(Nessie, &upgrade), (Nessie, &place), (Horizon, &upgrade), (Lakekeeper, &path)]
    {
        let site = site(personality);
        let table = site.open().await.create("t").await;
        let update: TableUpdate = serde_json::from_value(update.clone()).unwrap();
        let error = table.commit(Commit::new(Vec::new(), vec![update])).await.unwrap_err();
        assert!(
            matches!(error, Error::Catalog { .. } | Error::Unsupported(_)),
            "{personality:?}: {error}"
        );
    }
}

#[tokio::test]
async fn a_flat_catalog_has_no_namespaces_inside_others() {
    for personality in [S3Tables, Glue] {
        let site = site(personality);
        let Place { catalog, namespace } = site.open().await;
        assert_eq!(catalog.list_namespaces(Some(&namespace)).await.unwrap(), []);
        assert_fails(
            catalog.list_namespaces(Some(&Namespace::new(["absent"]))).await,
            "does not exist",
        );
    }
}
