//! Loads the generated files into Iceberg tables.

use std::fmt;
use std::path::Path;
use std::time::Instant;

use benches::{Result, execute, open_warehouse, quoted};
use iceberg_datafusion::SessionOptions;

use crate::{data, engine};

/// The table whose loading is timed.
const LARGEST: &str = "lineitem";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub(crate) enum Layout {
    /// Unpartitioned
    Plain,
    /// lineitem by the month of shipping, orders by the month of ordering
    Partitioned,
    /// Unpartitioned, after 1% of lineitem and orders was updated in merge-on-read
    Updated,
}

impl Layout {
    /// Returns the seconds that creating the largest table took.
    pub(crate) async fn load(self, parquet: &Path, warehouse: &Path) -> Result<f64> {
        let session = open_warehouse(warehouse, SessionOptions::default())?;
        let mut seconds = 0.0;
        for (name, file) in data::files(parquet) {
            let clause = match (self, name) {
                (Self::Partitioned, "lineitem") => "PARTITIONED BY (months(l_shipdate))",
                (Self::Partitioned, "orders") => "PARTITIONED BY (months(o_orderdate))",
                (Self::Updated, _) => "TBLPROPERTIES ('write.update.mode' = 'merge-on-read')",
                _ => "",
            };
            let started = Instant::now();
            let source = format!("read_parquet({})", quoted(&file));
            execute(&session, &format!("CREATE TABLE {name} {clause} AS SELECT * FROM {source}"))
                .await?;
            if name == LARGEST {
                seconds = started.elapsed().as_secs_f64();
            }
        }
        if self == Self::Updated {
            // No query reads these columns, so the answers stay the same.
            execute(
                &session,
                "UPDATE lineitem SET l_comment = 'updated' WHERE l_orderkey % 100 = 1",
            )
            .await?;
            execute(&session, "UPDATE orders SET o_clerk = 'updated' WHERE o_orderkey % 100 = 1")
                .await?;
        }
        Ok(seconds)
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Plain => "plain",
            Self::Partitioned => "partitioned",
            Self::Updated => "updated",
        })
    }
}

/// The seconds that stock DataFusion takes to copy the largest table to zstd Parquet.
pub(crate) async fn time_copy(parquet: &Path, scratch: &Path) -> Result<f64> {
    let (context, copy) = (engine::bare_parquet(parquet).await?, scratch.join("copy.parquet"));
    let started = Instant::now();
    context.sql(&format!("COPY {LARGEST} TO {}", quoted(&copy))).await?.collect().await?;
    let seconds = started.elapsed().as_secs_f64();
    std::fs::remove_file(copy)?;
    Ok(seconds)
}
