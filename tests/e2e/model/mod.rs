//! Random histories of one table, checked against a model of its rows.
//!
//! | Variable | Meaning |
//! | --- | --- |
//! | `ICESQL_OPERATIONS` | How many operations to run, in all |
//! | `ICESQL_SEED` | The seed of the first history; the others count on from it |
//! | `ICESQL_HISTORIES` | A file to record the histories in, for `tests/interop/test_histories.py`. They are then shorter, and keep to what Spark supports |

mod ddl;
pub mod dice;
mod dml;
mod filters;
mod history;
mod maintenance;
mod queries;
mod script;
mod table;
mod values;

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;

use futures::{FutureExt, StreamExt, stream};
use serde_json::{Value as Json, json};

use self::dice::Dice;
use self::history::History;
use self::table::{Model, Step};

/// How many steps of each kind ran, and how many [`CHECKS`].
type Counts = BTreeMap<&'static str, usize>;
const CHECKS: &str = "checks";

/// Changes the model and gives the statement that does the same, or gives up if none fits.
type Generator = fn(&mut Model, &mut Dice) -> Option<Step>;

/// Each kind of step, and its weight.
const STEPS: &[(&str, usize, Generator)] = &[
    ("insert", 14, Model::insert),
    ("insert select", 3, Model::insert_select),
    ("overwrite", 1, Model::overwrite),
    ("overwrite partitions", 4, Model::overwrite_partitions),
    ("replace", 2, Model::replace),
    ("temporary view", 6, Model::create_view),
    ("delete", 9, Model::delete),
    ("update", 9, Model::update),
    ("merge", 9, Model::merge),
    ("equality delete", 8, Model::delete_by_key),
    ("add column", 3, Model::add_column),
    ("drop column", 3, Model::drop_column),
    ("rename column", 2, Model::rename_column),
    ("alter column", 9, Model::alter_column),
    ("evolve partitions", 5, Model::evolve_partitions),
    ("sort order", 1, Model::set_order),
    ("properties", 4, Model::set_properties),
    ("set ref", 5, Model::set_ref),
    ("drop ref", 1, Model::drop_ref),
    ("roll back", 3, Model::roll_back),
    ("fast-forward", 12, Model::fast_forward),
    ("cherry-pick", 3, Model::cherry_pick),
    ("compact data", 5, Model::compact_data),
    ("compact deletes", 3, Model::compact_deletes),
    ("compact manifests", 2, Model::compact_manifests),
    ("expire", 2, Model::expire),
];

/// A step that fits `model`, and the model after it.
fn random_step(model: &Model, dice: &mut Dice) -> (Model, Step) {
    // A table starts with an insert, so that `main` exists.
    let steps = if model.states.is_empty() { &STEPS[..1] } else { STEPS };
    loop {
        let weighted = steps.iter().flat_map(|step| std::iter::repeat_n(step, step.1));
        let &(kind, _, generate) = dice.pick(Vec::from_iter(weighted));
        let mut next = model.clone();
        if let Some(step) = generate(&mut next, dice) {
            return (next, Step { kind, ..step });
        }
    }
}

/// Gives the history's counts and its record, or else reports how to repeat its failure.
async fn run(seed: u64, operations: usize, for_spark: bool) -> Result<(Counts, Json), u64> {
    let mut history = History::new(seed, for_spark);
    if AssertUnwindSafe(history.run(1 + seed % 3, operations)).catch_unwind().await.is_ok() {
        return Ok((history.counts, json!({"seed": seed, "steps": history.record})));
    }
    let (folder, script) = (history.warehouse.path().display(), history.script.text());
    println!(
        "-- ICESQL_SEED={seed} ICESQL_OPERATIONS={operations} failed. Its warehouse is {folder}\n{script}"
    );
    std::mem::forget(history.warehouse);
    Err(seed)
}

#[tokio::test(flavor = "multi_thread")]
async fn random_histories_match_the_model() {
    let number = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let (first, operations): (usize, usize) =
        (number("ICESQL_SEED", 0), number("ICESQL_OPERATIONS", 120));
    let record = std::env::var_os("ICESQL_HISTORIES");
    let (for_spark, length) = (record.is_some(), if record.is_some() { 20 } else { 40 });

    let seeds = (first..first + operations.div_ceil(length)).map(|seed| seed as u64);
    let runs = stream::iter(seeds).map(|seed| tokio::spawn(run(seed, length, for_spark)));
    let mut runs = runs.buffer_unordered(2 * std::thread::available_parallelism().unwrap().get());
    let (mut counts, mut histories, mut failed) = (Counts::new(), Vec::new(), Vec::new());
    while failed.len() < 5
        && let Some(outcome) = runs.next().await
    {
        match outcome.unwrap() {
            Ok((own, history)) => {
                own.into_iter().for_each(|(what, count)| *counts.entry(what).or_default() += count);
                histories.extend(for_spark.then_some(history));
            }
            Err(seed) => failed.push(seed),
        }
    }
    let (checks, operations) = (counts.remove(CHECKS).unwrap_or(0), counts.values().sum::<usize>());
    println!(
        "{} histories, {operations} operations, {checks} checks: {counts:?}",
        operations / length
    );
    assert!(failed.is_empty(), "the histories with these seeds failed: {failed:?}");
    if let Some(file) = record {
        std::fs::write(file, Json::from(histories).to_string()).unwrap();
    }
}
