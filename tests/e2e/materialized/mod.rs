//! Random views over random histories: after every refresh, a view has the rows of its query.
//!
//! | Variable | Meaning |
//! | --- | --- |
//! | `ICESQL_REFRESHES` | How many refreshes to run, at least |
//! | `ICESQL_SEED` | The seed of the first history; the others count on from it |

mod changes;
mod queries;
mod statements;

use std::collections::{BTreeMap, BTreeSet};
use std::panic::AssertUnwindSafe;

use futures::{FutureExt, StreamExt, stream};
use iceberg_datafusion::TransactionStatus;
use tests::Warehouse;

use self::queries::Query;
use crate::model::dice::Dice;

const VIEWS: usize = 4;
const ROUNDS: usize = 6;

/// By shape and kind of refresh.
type Counts = BTreeMap<(&'static str, String), usize>;
const ANY: &str = "any";

struct History {
    warehouse: Warehouse,
    dice: Dice,
    script: Vec<String>,
    /// Those that have been changed in a way that allows a full refresh, since the last one.
    disturbed: BTreeSet<String>,
    counts: Counts,
}

impl History {
    async fn run(&mut self, statement: &str) -> Vec<String> {
        self.script.push(format!("{statement};"));
        self.warehouse.run(statement).await
    }

    async fn play(&mut self, seed: usize) {
        self.create_sources().await;
        let mut views: Vec<(String, Query)> = Vec::new();
        for number in 0..VIEWS {
            let query = Query::random(&mut self.dice, seed * VIEWS + number, &views);
            let (name, layout) = (format!("v{number}"), self.view_layout());
            self.run(&format!("CREATE MATERIALIZED VIEW {name} {layout} AS {}", query.text)).await;
            views.push((name, query));
        }
        for _ in 0..ROUNDS {
            let in_transaction = self.dice.one_in(8);
            if in_transaction {
                self.run("BEGIN").await;
            }
            for _ in 0..=self.dice.below(4) {
                if in_transaction { self.change_rows().await } else { self.change().await }
            }
            self.refresh(&views).await;
            if in_transaction {
                let end = self.dice.pick(["COMMIT", "COMMIT", "ROLLBACK"]);
                self.run(end).await;
            }
        }
    }

    async fn refresh(&mut self, views: &[(String, Query)]) {
        let all = if self.dice.one_in(2) {
            self.run("REFRESH MATERIALIZED VIEWS").await
        } else {
            Vec::new()
        };
        for (name, query) in views {
            let report = match all.iter().find(|row| row.ends_with(name)) {
                Some(report) => report.clone(),
                None => self.run(&format!("REFRESH MATERIALIZED VIEW {name}")).await.concat(),
            };
            let (mut found, mut expected) = (
                self.warehouse.run(&format!("FROM {name}")).await,
                self.warehouse.run(&query.text).await,
            );
            found.sort();
            expected.sort();
            assert_eq!(found, expected, "{name}: {report}");

            let kind = report.split('|').next().unwrap();
            if kind == "full" {
                let is_due = self.disturbed.contains(name)
                    || query.sources.iter().any(|it| self.disturbed.contains(it));
                assert!(is_due || !query.is_incremental, "{name}: {report}");
                // Its columns may have changed.
                self.disturbed.insert(name.clone());
            }
            for shape in query.shapes.iter().chain([&ANY]) {
                *self.counts.entry((shape, kind.to_owned())).or_default() += 1;
            }
        }
        if self.warehouse.session().transaction_status() == TransactionStatus::Idle {
            self.disturbed.clear();
        }
    }
}

/// Gives the history's counts, or else prints how to repeat its failure.
async fn run(seed: usize) -> Result<Counts, usize> {
    let mut history = History {
        warehouse: Warehouse::default(),
        dice: Dice::new(seed as u64, false),
        script: Vec::new(),
        disturbed: BTreeSet::new(),
        counts: Counts::new(),
    };
    if AssertUnwindSafe(history.play(seed)).catch_unwind().await.is_ok() {
        return Ok(history.counts);
    }
    println!("-- ICESQL_SEED={seed} failed\n{}", history.script.join("\n"));
    Err(seed)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refreshed_view_has_the_rows_of_its_query() {
    let number = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let (first, refreshes): (usize, usize) =
        (number("ICESQL_SEED", 0), number("ICESQL_REFRESHES", 216));
    let runs = stream::iter(first..first + refreshes.div_ceil(VIEWS * ROUNDS))
        .map(|seed| tokio::spawn(run(seed)));
    let mut runs = runs.buffer_unordered(2 * std::thread::available_parallelism().unwrap().get());
    let (mut counts, mut failed) = (Counts::new(), Vec::new());
    while failed.len() < 5
        && let Some(outcome) = runs.next().await
    {
        match outcome.unwrap() {
            Ok(own) => {
                own.into_iter().for_each(|(key, count)| *counts.entry(key).or_default() += count)
            }
            Err(seed) => failed.push(seed),
        }
    }
    println!("{counts:?}");
    assert!(failed.is_empty(), "the histories with these seeds failed: {failed:?}");
    for shape in queries::incremental_shapes() {
        assert!(
            counts.contains_key(&(shape, "incremental".to_owned())),
            "no incremental refresh of {shape}"
        );
    }
}
