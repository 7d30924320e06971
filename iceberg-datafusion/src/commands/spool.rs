//! Reads rows once and keeps them, so that their keys can rule out the files of what they are joined to.

use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, SessionState, SpillFile, TaskContext};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, ident};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, SpillMetrics};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use datafusion::physical_plan::{SpillManager, execute_stream};
use futures::TryStreamExt;
use icesql_common::{batch_size, compact};

use super::key_values::{KeyValues, Tally};
use super::plans::series;
use crate::planner::table_functions::unique_name;
use crate::provider::memory::Claim;

/// Rows that have been read.
pub(super) struct Spool {
    /// Gives the same rows again.
    pub(super) plan: LogicalPlan,
    pub(super) rows: u64,
    pub(super) keys: Vec<KeyValues>,
    /// To be kept for as long as the plan.
    pub(super) claim: Claim,
}

/// Of each key, it notes up to `max_listed` distinct values, or else their ranges.
pub(super) async fn read(
    state: &SessionState,
    source: LogicalPlan,
    keys: Vec<Expr>,
    max_listed: usize,
) -> Result<Spool> {
    let columns = source.schema().columns();
    let computed = columns.iter().cloned().map(Expr::Column).chain(keys);
    let plan = LogicalPlanBuilder::from(source).project(series("$", computed).0)?.build()?;
    let mut batches = execute_stream(state.create_physical_plan(&plan).await?, state.task_ctx())?;
    let own: Vec<usize> = (0..columns.len()).collect();
    let schema = Arc::new(batches.schema().project(&own)?);

    let runtime = state.runtime_env();
    let mut claim = Claim::of_spool(&state.task_ctx());
    let memory: MemoryReservation = MemoryConsumer::new("Spool").register(&runtime.memory_pool);
    let spills = SpillManager::new(
        Arc::clone(runtime),
        SpillMetrics::new(&ExecutionPlanMetricsSet::new(), 0),
        schema.clone(),
    );
    let (mut held, mut spill, mut rows) = (Vec::new(), None, 0);
    let mut values: Vec<_> = batches.schema().fields()[own.len()..]
        .iter()
        .map(|key| Tally::new(key.data_type()))
        .collect::<Result<_>>()?;
    while let Some(batch) = batches.try_next().await? {
        for (values, key) in values.iter_mut().zip(&batch.columns()[own.len()..]) {
            values.add(key, max_listed)?;
        }
        rows += batch.num_rows() as u64;
        let batch = compact(&batch.project(&own)?)?;
        memory.grow(batch_size(&batch));
        held.push(batch);
        if spill.is_none() && !claim.may_hold(memory.size()) {
            spill = Some(spills.create_in_progress_file("rows that were read ahead")?);
        }
        if let Some(spill) = &mut spill {
            held.drain(..).try_for_each(|batch| spill.append_batch(&batch).map(drop))?;
            memory.free();
            claim.may_hold(0);
        }
    }

    let table: Arc<dyn TableProvider> =
        match spill.map(|mut spill| spill.finish()).transpose()?.flatten() {
            Some(file) => Arc::new(StreamingTable::try_new(
                schema.clone(),
                vec![Arc::new(Spilled { spills, file })],
            )?),
            None => Arc::new(MemTable::try_new(schema.clone(), vec![held])?),
        };
    let named =
        schema.fields().iter().zip(columns).map(|(field, column)| {
            ident(field.name()).alias_qualified(column.relation, column.name)
        });
    let plan = LogicalPlanBuilder::scan(unique_name("$spool"), provider_as_source(table), None)?
        .project(named)?
        .build()?;
    Ok(Spool {
        plan,
        rows,
        keys: values.into_iter().map(Tally::finish).collect::<Result<_>>()?,
        claim,
    })
}

struct Spilled {
    spills: SpillManager,
    file: Arc<dyn SpillFile>,
}

impl std::fmt::Debug for Spilled {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Spilled")
    }
}

impl PartitionStream for Spilled {
    fn schema(&self) -> &SchemaRef {
        self.spills.schema()
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        self.spills.read_spill_as_stream(Arc::clone(&self.file), None).unwrap_or_else(
            |error: DataFusionError| {
                Box::pin(RecordBatchStreamAdapter::new(
                    self.schema().clone(),
                    futures::stream::iter([Err(error)]),
                ))
            },
        )
    }
}
