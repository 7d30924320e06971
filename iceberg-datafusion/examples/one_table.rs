//! One Iceberg table in a stock `SessionContext`.
//!
//! `cargo run -p iceberg-datafusion --example one_table -- TABLE_FOLDER_OR_METADATA_FILE`

use std::error::Error;
use std::sync::Arc;

use iceberg_datafusion::IcebergTableProvider;
use iceberg_datafusion::datafusion::prelude::SessionContext;
use iceberg_datafusion::iceberg_core::Table;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let location = std::env::args().nth(1).ok_or("give the folder or metadata file of a table")?;
    println!("{}", first_rows(&location).await?);
    Ok(())
}

async fn first_rows(location: &str) -> Result<String, Box<dyn Error>> {
    let table = Table::open(location, &Default::default()).await?;
    let context = SessionContext::new();
    context.register_table("t", Arc::new(IcebergTableProvider::new(table)?))?;
    Ok(context.sql("SELECT * FROM t LIMIT 10").await?.to_string().await?)
}

#[tokio::test]
async fn shows_the_rows() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let session = iceberg_datafusion::IcebergSession::new(Default::default())?;
    session.attach("lake", &folder.path().to_string_lossy(), Default::default())?;
    session.execute("CREATE TABLE t AS SELECT 'Oslo' AS city").await?;
    assert!(first_rows(&folder.path().join("default/t").to_string_lossy()).await?.contains("Oslo"));
    Ok(())
}
