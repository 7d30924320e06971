//! A whole Iceberg catalog in a stock `SessionContext`, for reading and for INSERT.
//!
//! `cargo run -p iceberg-datafusion --example catalog`

use std::error::Error;
use std::sync::Arc;

use iceberg_datafusion::IcebergCatalogProvider;
use iceberg_datafusion::datafusion::prelude::SessionContext;
use iceberg_datafusion::iceberg_core::Table;
use iceberg_datafusion::iceberg_core::catalog::{self, Namespace, TableIdent};
use iceberg_datafusion::iceberg_core::commit::TableCreation;
use iceberg_datafusion::iceberg_core::spec::{Field, Schema, Type};

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    // A folder, `postgresql://..` or `https://..` would do in place of `memory:`.
    let catalog = catalog::connect("lake", "memory:", Default::default())?;
    let namespace = Namespace::new(["nyc"]);
    catalog.create_namespace(&namespace, Default::default()).await?;
    let schema = Schema::new(vec![
        Field::required(1, "id", Type::Long),
        Field::optional(2, "city", Type::String),
    ])?;
    Table::create(
        catalog.clone(),
        &TableIdent::new(namespace, "trips"),
        TableCreation::new(schema),
    )
    .await?;

    let context = SessionContext::new();
    context.register_catalog("lake", Arc::new(IcebergCatalogProvider::new(catalog)));
    context
        .sql("INSERT INTO lake.nyc.trips VALUES (1, 'Oslo'), (2, 'Lima')")
        .await?
        .collect()
        .await?;
    context
        .sql("SELECT operation, summary['added-records'] FROM lake.nyc.trips$snapshots")
        .await?
        .show()
        .await?;

    assert_eq!(context.table("lake.nyc.trips").await?.count().await?, 2);
    Ok(())
}

#[test]
fn runs() -> Result<(), Box<dyn Error>> {
    main()
}
