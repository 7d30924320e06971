//! Fails each call that a statement, or a transaction, makes to its catalog and to storage, in turn.

mod cases;
mod injector;
mod site;
mod stalls;

use std::sync::Arc;
use std::time::Duration;

use iceberg_core::Error;
use iceberg_datafusion::IcebergSession;
use tests::run_script;

use self::cases::Case;
use self::injector::{Fault, Injector, Moment};
use self::site::Site;

/// What a statement does when nothing fails.
struct Expected {
    old: Vec<String>,
    new: Vec<String>,
    result: Vec<Vec<String>>,
}

/// Returns whether the statement made the call.
async fn try_fault(
    site: &mut Site,
    expected: &Expected,
    fault: &Fault,
) -> Result<bool, Box<dyn std::error::Error>> {
    site.restore();
    let injector = Arc::new(Injector::of(fault));
    let outcome = run_script(&site.session(injector.clone()), &site.statement).await;
    let found = site.describe().await?;
    let (is_old, is_new) = (found == expected.old, found == expected.new);
    let reports_fault = |result: &[Vec<String>]| result.concat().concat().contains("injected");
    let error = match outcome {
        // A refresh starts again in full, and `maintain` goes on to the next table.
        Ok(result) if reports_fault(&result) && (is_new || is_old && result[0][2] == "failed") => {
            return Ok(true);
        }
        // A procedure that commits may return a new id.
        Ok(result)
            if result != expected.result && (is_old || !site.statement.starts_with("CALL")) =>
        {
            return Err(format!("the result is {result:?}").into());
        }
        Ok(_) if is_new => return Ok(injector.has_struck()),
        Ok(_) => return Err(format!("it was acknowledged, but left {found:#?}").into()),
        Err(error) => error,
    };
    let (is_allowed, is_definite) = match error.iceberg_error() {
        Some(Error::CommitUnknown(_)) => (is_old || is_new, false),
        Some(Error::CleanUp { .. }) => (is_new, false),
        // The source failed to load while views were sought. The view is refreshed all the same.
        _ if error.message().starts_with("cannot refresh demo.default.t: ") => (is_new, false),
        _ => (is_old, true),
    };
    if !error.to_string().contains("injected") {
        return Err(format!("the error hides its cause: {error}").into());
    }
    if !is_allowed {
        return Err(format!("it failed with \"{error}\", and left {found:#?}").into());
    }
    if is_definite && fault.moment != Moment::Outage {
        // Cancelled writers tidy up in the background.
        for _ in 0..500 {
            if site.new_files().is_empty() {
                break;
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        if let Some(file) = site.new_files().first() {
            return Err(format!("it failed with \"{error}\", and left {}", file.display()).into());
        }
    } else if is_old && !site.new_files().is_empty() {
        // What it left must not be in the way of another try.
        match run_script(&site.session(Arc::new(Injector::default())), &site.statement).await {
            // Only the user can tell that no catalog has the table whose metadata lies there.
            Err(error) if error.to_string().contains("if a failed migration left it") => {}
            again => drop(again?),
        }
    }
    Ok(injector.has_struck())
}

/// Tries one fault in `stride`, or in `ICESQL_FAULT_STRIDE`. Each case starts at another.
/// `ICESQL_FAULT_CASES` keeps only the statements that start with its text.
async fn sweep(scheme: &str, mut cases: Vec<Case>, stride: usize) {
    let start = std::env::var("ICESQL_FAULT_CASES").unwrap_or_default();
    cases.retain(|case| case.statement.starts_with(&start));
    let stride = std::env::var("ICESQL_FAULT_STRIDE").map_or(stride, |text| text.parse().unwrap());
    let (mut tried, mut failures) = (0, Vec::new());
    for (number, case) in cases.iter().enumerate() {
        let mut site = Site::new(scheme, case).await;
        site.restore();
        let old = site.describe().await.unwrap();
        let recorder = Arc::new(Injector::default());
        let result = run_script(&site.session(recorder.clone()), &site.statement).await;
        let result = result.expect(case.statement);
        let expected = Expected { old, new: site.describe().await.unwrap(), result };
        let only_reads = [
            "SELECT *",
            "BEGIN READ ONLY",
            "CALL system.ancestors",
            "CALL system.check",
            "CALL system.claim",
            "CALL system.create_changelog",
            "CALL system.remove",
            "CALL system.rewrite_table_path",
        ]
        .iter()
        .any(|start| case.statement.starts_with(start));
        assert_eq!(expected.old == expected.new, only_reads, "{}", case.statement);

        let before = tried;
        let chances = recorder.chances();
        for fault in chances.iter().skip(number % stride.min(chances.len())).step_by(stride) {
            match try_fault(&mut site, &expected, fault).await {
                Ok(has_struck) => tried += usize::from(has_struck),
                Err(error) => failures
                    .push(format!("{} ({})\n{fault:?}: {error}", case.statement, case.properties)),
            }
        }
        assert!(tried > before, "no fault struck {}: {failures:#?}", case.statement);
    }
    let catalog = if scheme.is_empty() { "the SQL catalog" } else { scheme };
    println!("{tried} faults in {} statements on {catalog}", cases.len());
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

#[tokio::test]
async fn a_few_statements_on_the_sql_catalog() {
    sweep("", cases::few().into_iter().chain(cases::swap()).collect(), 4).await;
}

#[tokio::test]
async fn a_few_statements_on_hadoop() {
    sweep("hadoop:", cases::few(), 4).await;
}

#[tokio::test]
#[ignore = "takes minutes without optimisation"]
async fn every_statement_on_the_sql_catalog() {
    sweep(
        "",
        cases::common().into_iter().chain(cases::beyond_folders()).chain(cases::swap()).collect(),
        1,
    )
    .await;
}

#[tokio::test]
#[ignore = "takes minutes without optimisation"]
async fn every_statement_on_hadoop() {
    sweep("hadoop:", cases::common(), 1).await;
}

#[test]
fn the_sweep_calls_every_procedure() {
    let cases = [cases::common(), cases::beyond_folders()];
    for name in IcebergSession::procedure_names() {
        let call = format!("CALL system.{name}(");
        assert!(cases.iter().flatten().any(|case| case.statement.starts_with(&call)), "{name}");
    }
}
