//! The table provider, in a stock `SessionContext` unless a test says otherwise.

mod cache;
mod damage;
mod decoding;
mod parquet_damage;
mod pruning;
mod reads;
mod sizes;
mod sorted;
mod stock;
mod zones;

use std::sync::Arc;

use iceberg_core::Table;
use iceberg_core::catalog::{Namespace, TableIdent, connect_with_storage};
use iceberg_datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use iceberg_datafusion::datafusion::error::Result;
use iceberg_datafusion::datafusion::prelude::{SessionConfig, SessionContext};
use iceberg_datafusion::{IcebergTableProvider, optimizer};
use tests::{Recorder, Warehouse, watched};

/// A stock context that has tables of a warehouse, read through a recorder with cold caches.
struct Stock {
    context: SessionContext,
    recorder: Arc<Recorder>,
}

impl Stock {
    async fn open(warehouse: &Warehouse, tables: &[&str]) -> Self {
        Self::with(warehouse, tables, SessionConfig::new(), Recorder::default()).await
    }

    async fn with(
        warehouse: &Warehouse,
        tables: &[&str],
        config: SessionConfig,
        recorder: Recorder,
    ) -> Self {
        let (context, recorder) =
            (SessionContext::new_with_config(config.with_target_partitions(2)), Arc::new(recorder));
        let folder = warehouse.path().to_str().unwrap();
        let catalog =
            connect_with_storage("demo", folder, Default::default(), watched(recorder.clone()))
                .unwrap();
        for name in tables {
            let table =
                Table::load(catalog.clone(), &TableIdent::new(Namespace::new(["default"]), *name))
                    .await
                    .unwrap();
            context
                .register_table(*name, Arc::new(IcebergTableProvider::new(table).unwrap()))
                .unwrap();
        }
        recorder.take();
        Self { context, recorder }
    }

    /// Only such a session's run-time filters are trusted.
    fn corrected(self) -> Self {
        let state = optimizer::install(self.context.state().into()).build();
        Self { context: state.into(), ..self }
    }

    async fn try_rows(&self, sql: &str) -> Result<Vec<String>> {
        let options = FormatOptions::new().with_null("NULL");
        let mut rows = Vec::new();
        for batch in self.context.sql(sql).await?.collect().await? {
            let columns: Vec<_> = batch
                .columns()
                .iter()
                .map(|column| ArrayFormatter::try_new(column, &options).unwrap())
                .collect();
            rows.extend((0..batch.num_rows()).map(|row| {
                columns
                    .iter()
                    .map(|column| column.value(row).to_string())
                    .collect::<Vec<_>>()
                    .join("|")
            }));
        }
        Ok(rows)
    }

    async fn rows(&self, sql: &str) -> Vec<String> {
        self.try_rows(sql).await.unwrap_or_else(|error| panic!("{sql}: {error}"))
    }

    /// A query's rows, and how many manifests and data or delete files it opened.
    async fn opened(&self, sql: &str) -> (Vec<String>, usize, usize) {
        let rows = self.rows(sql).await;
        let calls = self.recorder.take();
        assert!(calls.iter().all(|call| call.method == "GET"), "{calls:?}");
        let paths: std::collections::HashSet<_> =
            calls.iter().map(|call| call.path.as_str()).collect();
        let manifests =
            paths.iter().filter(|path| path.ends_with(".avro") && !path.contains("/snap-")).count();
        (rows, manifests, paths.iter().filter(|path| path.contains("/data/")).count())
    }

    /// A counter of the query's first scan, from EXPLAIN ANALYZE VERBOSE. It must be below a thousand.
    async fn counter(&self, sql: &str, name: &str) -> usize {
        let plan = self.rows(&format!("EXPLAIN ANALYZE VERBOSE {sql}")).await.concat();
        let value = plan.split(&format!(" {name}=")).nth(1).unwrap_or_else(|| panic!("{plan}"));
        value.split([',', ']']).next().unwrap().parse().unwrap_or_else(|_| panic!("{plan}"))
    }
}
