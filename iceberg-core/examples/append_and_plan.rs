//! The table format without a query engine: append Arrow batches, then plan a scan.
//!
//! `cargo run -p iceberg-core --example append_and_plan`

use std::error::Error;
use std::sync::Arc;

use iceberg_core::arrow::array::{Int64Array, RecordBatch, StringArray};
use iceberg_core::catalog::{self, Namespace, TableIdent};
use iceberg_core::commit::{PartitionTerm, TableCreation};
use iceberg_core::expr::{Column, Comparison};
use iceberg_core::spec::{Datum, Field, Schema, Transform, Type};
use iceberg_core::{Table, columnar};

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let catalog = catalog::connect("lake", "memory:", Default::default())?;
    let schema = Schema::new(vec![
        Field::required(1, "id", Type::Long),
        Field::optional(2, "city", Type::String),
    ])?;
    let creation = TableCreation::new(schema)
        .with_partition_field(PartitionTerm::new(vec!["city".into()], Transform::Identity));
    let table =
        Table::create(catalog, &TableIdent::new(Namespace::new(["default"]), "trips"), creation)
            .await?;

    let batch = RecordBatch::try_new(
        columnar::schema_to_arrow(table.metadata().schema()),
        vec![
            Arc::new(Int64Array::from(vec![1, 2, 3])),
            Arc::new(StringArray::from(vec!["Oslo", "Lima", "Oslo"])),
        ],
    )?;
    let table = table.append([batch]).await?;

    let city = Column::named(table.metadata().schema(), &["city"])?;
    let plan = table
        .scan()
        .filter(city.compare(Comparison::Eq, Datum::String("Oslo".into()))?)
        .plan()
        .await?;
    for task in &plan.tasks {
        println!("{} holds {} rows", task.file().path(), task.file().record_count());
    }
    assert_eq!(plan.tasks.len(), 1);
    Ok(())
}

#[test]
fn runs() -> Result<(), Box<dyn Error>> {
    main()
}
