//! Runs each workaround's examples in a stock session, with it and without.

use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SessionStateBuilder;
use datafusion::prelude::{SessionConfig, SessionContext};
use icesql_workarounds::{ALL, Workaround, install};
use itertools::Itertools;

async fn run(script: &str, workarounds: &[Workaround]) -> Result<Vec<String>> {
    let config = SessionConfig::new().with_target_partitions(2);
    let mut builder = SessionStateBuilder::new().with_default_features().with_config(config);
    install(&mut builder, workarounds)?;
    let context = SessionContext::from(builder.build());
    let folder = tempfile::tempdir()?;
    let mut batches = Vec::new();
    for statement in script.replace("$DIR", &folder.path().to_string_lossy()).split(';') {
        batches = context.sql(statement).await?.collect().await?;
    }
    let options = FormatOptions::new().with_null("NULL");
    let mut rows = Vec::new();
    for batch in &batches {
        let columns = batch.columns().iter().map(|it| ArrayFormatter::try_new(it, &options));
        let columns: Vec<_> = columns.try_collect()?;
        let row = |row| columns.iter().map(|column| column.value(row)).join("|");
        rows.extend((0..batch.num_rows()).map(row));
    }
    Ok(rows)
}

/// The examples whose being right differs from `expected`, each with its result.
async fn exceptions(
    expected: bool,
    installed: fn(&'static Workaround) -> &'static [Workaround],
) -> Vec<String> {
    let mut found = Vec::new();
    for workaround in ALL {
        assert!(!workaround.examples.is_empty(), "{} has no example", workaround.name);
        assert!(!workaround.upstream.is_empty(), "{} has no link", workaround.name);
        for (index, example) in workaround.examples.iter().enumerate() {
            // Some faults are panics.
            let result = tokio::spawn(run(example.sql, installed(workaround))).await;
            let failure = |error: DataFusionError| match error.find_root() {
                DataFusionError::ResourcesExhausted(_) => vec!["error: out of memory".to_owned()],
                cause => vec![format!("error: {}", cause.message())],
            };
            let result = result.map(|rows| rows.unwrap_or_else(failure));
            if matches!(&result, Ok(rows) if rows == example.rows) != expected {
                found.push(format!("{}, example {}: {result:?}", workaround.name, index + 1));
            }
        }
    }
    found
}

#[tokio::test]
async fn each_example_is_right_with_its_workaround() {
    assert_eq!(exceptions(true, std::slice::from_ref).await, [""; 0]);
}

#[tokio::test]
async fn each_example_is_right_with_all_of_them() {
    assert_eq!(exceptions(true, |_| ALL).await, [""; 0]);
}

/// A workaround that fails here is no longer needed.
#[tokio::test]
async fn each_example_is_wrong_without() {
    assert_eq!(exceptions(false, |_| &[]).await, [""; 0]);
}

#[test]
fn a_missing_rule_is_an_error() {
    let mut builder = SessionStateBuilder::new().with_physical_optimizer_rules(Vec::new());
    let error = install(&mut builder, ALL).err().map(|error| error.to_string());
    assert!(error.is_some_and(|error| error.contains("no optimizer rule named FilterPushdown")));
}
