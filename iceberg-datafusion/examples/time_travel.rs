//! Reading each snapshot of a table from Rust.
//!
//! `cargo run -p iceberg-datafusion --example time_travel`

use std::error::Error;
use std::sync::Arc;

use iceberg_datafusion::datafusion::prelude::SessionContext;
use iceberg_datafusion::iceberg_core::scan::Version;
use iceberg_datafusion::{IcebergSession, IcebergTableProvider, SessionOptions};

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let session = IcebergSession::new(SessionOptions::default())?;
    session.attach("lake", "memory:", Default::default())?;
    session.execute("CREATE TABLE trips AS SELECT 1 AS id").await?;
    session.execute("INSERT INTO trips VALUES (2), (3)").await?;
    let table = session.load_table("trips").await?;

    let context = SessionContext::new();
    let mut counts = Vec::new();
    for entry in table.metadata().snapshot_log() {
        // `Version::Ref` picks a branch or tag, and `Version::Timestamp` a time.
        let provider =
            IcebergTableProvider::new(table.clone())?.at(Version::Snapshot(entry.snapshot_id))?;
        let rows = context.read_table(Arc::new(provider))?.count().await?;
        println!("snapshot {} has {rows} rows", entry.snapshot_id);
        counts.push(rows);
    }
    assert_eq!(counts, [1, 3]);
    Ok(())
}

#[test]
fn runs() -> Result<(), Box<dyn Error>> {
    main()
}
