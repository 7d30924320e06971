//! Scanning a table of `pg_catalog`.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use futures::{FutureExt, StreamExt, TryStreamExt};
use iceberg_datafusion::ErrorKind;
use iceberg_datafusion::arrow::array::{AsArray, RecordBatch};
use iceberg_datafusion::arrow::datatypes::SchemaRef;
use iceberg_datafusion::datafusion::catalog::{Session, TableProvider};
use iceberg_datafusion::datafusion::common::DFSchema;
use iceberg_datafusion::datafusion::datasource::memory::MemorySourceConfig;
use iceberg_datafusion::datafusion::error::Result;
use iceberg_datafusion::datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use iceberg_datafusion::datafusion::physical_plan::ExecutionPlan;

use super::listing::{CONCURRENT_LOADS, Relation};
use super::table::{Loaded, Row, Source, Table};
use crate::postgres::client::State;

/// The most tables that are loaded only for their comments.
const MAX_INCIDENTAL_LOADS: usize = 50;

pub(super) struct Provider {
    table: &'static Table,
    state: Arc<State>,
}

impl Provider {
    pub(super) fn new(table: &'static Table, state: &Arc<State>) -> Self {
        Self { table, state: Arc::clone(state) }
    }

    pub(super) fn loads_tables(&self) -> bool {
        matches!(self.table.source, Source::Loaded(_))
    }

    async fn rows(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
    ) -> Result<Vec<Row>> {
        let state = &*self.state;
        let listing = || state.snapshots.listing();
        Ok(match self.table.source {
            Source::Empty => Vec::new(),
            Source::Session(rows) => rows(state),
            Source::Schemas(row) => {
                listing().await?.schemas.iter().map(|(oid, name)| row(state, *oid, name)).collect()
            }
            Source::Relations(row) => {
                listing().await?.relations.iter().filter_map(|it| row(state, it)).collect()
            }
            Source::Loaded(loaded) => {
                let listing = listing().await?;
                let (relations, keys): (Vec<_>, Vec<_>) = listing
                    .relations
                    .iter()
                    .filter_map(|it| Some((it, (loaded.key)(state, it)?)))
                    .unzip();
                let is_key = |column: &str| {
                    keys.first().is_some_and(|key| key.iter().any(|(name, _)| *name == column))
                };
                let is_read = |at: &usize| is_key(self.table.schema.field(*at).name());
                // A view has exactly one row, so a list of them needs no load.
                if self.table.name.ends_with("views")
                    && projection.is_some_and(|columns| columns.iter().all(is_read))
                {
                    return Ok(keys);
                }
                let filters = filters.iter().filter(|filter| {
                    filter.column_refs().iter().all(|column| is_key(&column.name))
                });
                let passes = passing(&self.table.batch(&keys)?, filters, session)?;
                let asked = relations
                    .into_iter()
                    .zip(keys)
                    .zip(passes)
                    .filter_map(|(asked, passes)| passes.then_some(asked));
                load(loaded, asked.collect()).await?
            }
        })
    }
}

/// For each row, whether it may pass all the filters.
fn passing<'a>(
    rows: &RecordBatch,
    filters: impl Iterator<Item = &'a Expr>,
    session: &dyn Session,
) -> Result<Vec<bool>> {
    let (schema, mut passes) = (DFSchema::try_from(rows.schema())?, vec![true; rows.num_rows()]);
    // One with a subquery cannot be evaluated here.
    for filter in
        filters.filter_map(|filter| session.create_physical_expr(filter.clone(), &schema).ok())
    {
        let verdicts = filter.evaluate(rows)?.into_array(rows.num_rows())?;
        let verdicts = verdicts.as_boolean_opt().into_iter().flatten();
        passes
            .iter_mut()
            .zip(verdicts)
            .for_each(|(passes, verdict)| *passes &= verdict == Some(true));
    }
    Ok(passes)
}

/// One damaged table does not hide the others from a client that lists them all.
async fn load(loaded: &Loaded, mut asked: Vec<(&Relation, Row)>) -> Result<Vec<Row>> {
    let (is_list, rows) = (asked.len() > 1, loaded.rows);
    if loaded.is_incidental && asked.len() > MAX_INCIDENTAL_LOADS {
        asked.retain(|(relation, _)| relation.is_loaded());
    }
    let mut loads = Vec::new();
    for (relation, key) in asked {
        let load = async move {
            match relation.load().await {
                Ok(details) => {
                    Ok(rows(details).into_iter().map(|row| [key.clone(), row].concat()).collect())
                }
                // It was dropped after it was listed.
                Err(error) if error.kind() == ErrorKind::UndefinedTable => Ok(Vec::new()),
                Err(error) if is_list && !error.is_retryable() => {
                    tracing::warn!(%error, "left {}.{} out of a listing", relation.schema, relation.name());
                    Ok(Vec::new())
                }
                Err(error) => Err(error.into()),
            }
        };
        loads.push(load.boxed());
    }
    futures::stream::iter(loads).buffered(CONCURRENT_LOADS).try_concat().await
}

#[async_trait]
impl TableProvider for Provider {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.table.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let batch = self.table.batch(&self.rows(session, projection, filters).await?)?;
        Ok(MemorySourceConfig::try_new_exec(&[vec![batch]], self.schema(), projection.cloned())?)
    }
}

impl fmt::Debug for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.table.name)
    }
}
