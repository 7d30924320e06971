//! Iceberg's SQL added to an application's session, which keeps its functions, tables and settings.
//!
//! `cargo run -p iceberg-datafusion --example full_sql`

use std::error::Error;
use std::sync::Arc;

use iceberg_datafusion::arrow::array::{AsArray, Float64Array};
use iceberg_datafusion::arrow::datatypes::{DataType, Float64Type};
use iceberg_datafusion::datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use iceberg_datafusion::datafusion::prelude::{SessionConfig, SessionContext};
use iceberg_datafusion::{IcebergSession, Outcome, SessionOptions, script};

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let session = IcebergSession::from_context(application().await?, SessionOptions::default())?;
    session.attach("lake", "memory:", Default::default())?;

    let statements = "
        CREATE TABLE trips PARTITIONED BY (bucket(4, id)) AS SELECT id, to_km(miles) AS km FROM readings;
        ALTER TABLE trips CREATE TAG loaded;
        DELETE FROM trips WHERE km > 10";
    for statement in script::split(statements) {
        match session.execute(statement.text()).await? {
            Outcome::Changed(rows) => println!("{rows} changed"),
            Outcome::Done(message) => println!("{message}"),
            _ => {}
        }
    }

    let deleted = session
        .query("SELECT * FROM trips VERSION AS OF 'loaded' EXCEPT SELECT * FROM trips")
        .await?;
    deleted.clone().show().await?;
    assert_eq!(deleted.count().await?, 1);
    Ok(())
}

/// A session with a setting, a function and a table of its own.
async fn application() -> Result<SessionContext, Box<dyn Error>> {
    let context = SessionContext::new_with_config(SessionConfig::new().with_target_partitions(2));
    let to_km = Arc::new(|arguments: &[ColumnarValue]| {
        let miles = ColumnarValue::values_to_arrays(arguments)?;
        let km: Float64Array =
            miles[0].as_primitive::<Float64Type>().unary(|miles| miles * 1.609_344);
        Ok(ColumnarValue::Array(Arc::new(km)))
    });
    context.register_udf(create_udf(
        "to_km",
        vec![DataType::Float64],
        DataType::Float64,
        Volatility::Immutable,
        to_km,
    ));
    context
        .sql("CREATE TABLE readings (id INT, miles DOUBLE) AS VALUES (1, 2.5), (2, 26.2)")
        .await?;
    Ok(context)
}

#[test]
fn runs() -> Result<(), Box<dyn Error>> {
    main()
}
