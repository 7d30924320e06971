//! Shows how planning grows with a table's files, and a commit with its history.

use std::time::Instant;

use benches::{Result, events, execute, median, open_warehouse};
use iceberg_datafusion::SessionOptions;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const COMMITS: usize = 1_000;
/// A commit's time is the median of this many, ending with it.
const WINDOW: usize = 9;
const EXPIRY_INTERVAL: usize = 100;

#[tokio::main]
async fn main() -> Result<()> {
    println!("Planning a lookup, nothing cached");
    for manifests in [20, 60, 200] {
        let (files, seconds) = (manifests * events::FILES_PER_MANIFEST, planning(manifests).await?);
        println!(
            "{files:>9} files {:8.1} ms {:6.0} ns per file",
            seconds * 1e3,
            seconds * 1e9 / files as f64
        );
    }
    println!("One-row INSERT, old metadata files deleted");
    for (expires, label) in
        [(true, "snapshots expired every 100 commits"), (false, "all snapshots kept")]
    {
        let seconds = commits(expires).await?;
        let [early, late] =
            [10, COMMITS].map(|commit| median(&seconds[commit - WINDOW..commit]) * 1e3);
        println!(
            "10th {early:6.1} ms, {COMMITS}th {late:6.1} ms, ratio {:4.1}: {label}",
            late / early
        );
    }
    Ok(())
}

async fn planning(manifests: i64) -> Result<f64> {
    let folder = tempfile::tempdir()?;
    let table = events::create(folder.path(), manifests).await?;
    let mut seconds = vec![];
    for _ in 0..5 {
        let started = Instant::now();
        events::look_up(&events::reopen(&table).await?).await?;
        seconds.push(started.elapsed().as_secs_f64());
    }
    Ok(median(&seconds))
}

async fn commits(expires: bool) -> Result<Vec<f64>> {
    let folder = tempfile::tempdir()?;
    let session = open_warehouse(folder.path(), SessionOptions::default())?;
    let create = "CREATE TABLE log (id BIGINT) TBLPROPERTIES ('write.metadata.delete-after-commit.enabled' = 'true')";
    execute(&session, create).await?;
    let mut seconds = vec![];
    for commit in 1..=COMMITS {
        let started = Instant::now();
        execute(&session, &format!("INSERT INTO log VALUES ({commit})")).await?;
        seconds.push(started.elapsed().as_secs_f64());
        if expires && commit.is_multiple_of(EXPIRY_INTERVAL) {
            let expire = "CALL system.expire_snapshots(table => 'log', older_than => now(), retain_last => 10)";
            execute(&session, expire).await?;
        }
    }
    Ok(seconds)
}
