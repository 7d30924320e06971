//! Reads the source of a MERGE once, before the target, so that its keys can rule out files.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef};
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::catalog::TableProvider;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::common::ScalarValue;
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, SessionState, SpillFile, TaskContext};
use datafusion::functions_aggregate::min_max::{MaxAccumulator, MinAccumulator};
use datafusion::logical_expr::{Accumulator, Expr, LogicalPlan, LogicalPlanBuilder, ident, lit};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, SpillMetrics};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use datafusion::physical_plan::{SpillManager, execute_stream};
use futures::TryStreamExt;
use icesql_common::{batch_size, compact};

use super::changes::numbered;
use crate::provider::memory::Claim;

/// Up to this many distinct keys prune one by one, which buckets need. More prune by their range.
const MAX_LISTED_KEYS: usize = 10_000;

/// An equality of the ON condition.
pub(super) struct Key {
    /// An expression over the target.
    pub(super) target: Expr,
    /// One of the same type over the source.
    pub(super) source: Expr,
    pub(super) data_type: DataType,
}

/// A source that has been read.
pub(super) struct Source {
    /// Gives the same rows again.
    pub(super) plan: LogicalPlan,
    /// For each key, a condition on the target that every row with a match meets.
    pub(super) conditions: Vec<Expr>,
    /// To be kept for as long as the plan.
    pub(super) claim: Claim,
}

pub(super) async fn read(
    state: &SessionState,
    source: LogicalPlan,
    keys: Vec<Key>,
) -> Result<Source> {
    let columns = source.schema().columns();
    let computed =
        columns.iter().cloned().map(Expr::Column).chain(keys.iter().map(|key| key.source.clone()));
    let plan = LogicalPlanBuilder::from(source).project(numbered(computed.collect()))?.build()?;
    let mut batches = execute_stream(state.create_physical_plan(&plan).await?, state.task_ctx())?;
    let own: Vec<usize> = (0..columns.len()).collect();
    let schema = Arc::new(batches.schema().project(&own)?);

    let runtime = state.runtime_env();
    let mut claim = Claim::of_merge_source(&state.task_ctx());
    let memory: MemoryReservation =
        MemoryConsumer::new("MergeSource").register(&runtime.memory_pool);
    let spills = SpillManager::new(
        Arc::clone(runtime),
        SpillMetrics::new(&ExecutionPlanMetricsSet::new(), 0),
        schema.clone(),
    );
    let (mut held, mut spill) = (Vec::new(), None);
    let mut values: Vec<_> =
        keys.iter().map(|key| KeyValues::new(&key.data_type)).collect::<Result<_>>()?;
    while let Some(batch) = batches.try_next().await? {
        for (values, key) in values.iter_mut().zip(&batch.columns()[own.len()..]) {
            values.add(key)?;
        }
        let batch = compact(&batch.project(&own)?)?;
        memory.grow(batch_size(&batch));
        held.push(batch);
        if spill.is_none() && !claim.may_hold(memory.size()) {
            spill = Some(spills.create_in_progress_file("the source of a MERGE")?);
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
    let plan = LogicalPlanBuilder::scan("$source", provider_as_source(table), None)?
        .project(named)?
        .build()?;
    let conditions = keys.into_iter().zip(values).map(|(key, values)| values.condition(key.target));
    Ok(Source { plan, conditions: conditions.collect::<Result<_>>()?, claim })
}

/// The values that the source has for a key, other than NULL.
struct KeyValues {
    /// Absent once there are too many.
    listed: Option<HashSet<ScalarValue>>,
    least: MinAccumulator,
    most: MaxAccumulator,
}

impl KeyValues {
    fn new(data_type: &DataType) -> Result<Self> {
        let (least, most) =
            (MinAccumulator::try_new(data_type)?, MaxAccumulator::try_new(data_type)?);
        Ok(Self { listed: Some(HashSet::new()), least, most })
    }

    fn add(&mut self, values: &ArrayRef) -> Result<()> {
        self.least.update_batch(std::slice::from_ref(values))?;
        self.most.update_batch(std::slice::from_ref(values))?;
        if let Some(listed) = &mut self.listed {
            for row in (0..values.len()).filter(|row| values.is_valid(*row)) {
                listed.insert(ScalarValue::try_from_array(values, row)?);
            }
        }
        self.listed.take_if(|listed| listed.len() > MAX_LISTED_KEYS);
        Ok(())
    }

    fn condition(mut self, key: Expr) -> Result<Expr> {
        Ok(match self.listed {
            Some(listed) if listed.is_empty() => lit(false),
            Some(listed) => key.in_list(listed.into_iter().map(lit).collect(), false),
            None => key.between(lit(self.least.evaluate()?), lit(self.most.evaluate()?)),
        })
    }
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
