//! A scan or a write, on an executor.
//!
//! A scan's input is an in-memory table with the packed splits of each partition. Ballista gives each
//! task its own partitions of such a table, so every split is read once, and the scheduler never
//! unpacks one.

use std::fmt;
use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{AsArray, LargeBinaryArray, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{
    EquivalenceProperties, Partitioning, PhysicalExprRef, conjunction_opt,
};
use datafusion::physical_plan::common::collect;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
};
use futures::{FutureExt, TryFutureExt, TryStreamExt};
use iceberg_core::{PortableTable, from_exact_json};
use icesql_workarounds::tree::only_child;
use serde::{Deserialize, Serialize};

use super::Plan;
use super::access::Access;
use super::expressions::Expressions;
use super::failure::malformed;
use super::sealed::Seal;
use crate::error::external;
use crate::provider::scan::PortableScan;
use crate::provider::write::PortableWrite;

static SPLITS: LazyLock<SchemaRef> = LazyLock::new(|| {
    Arc::new(Schema::new(vec![Field::new("splits", DataType::LargeBinary, false)]))
});

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Work {
    pub(super) table: PortableTable,
    /// What to show in a printed plan.
    pub(super) label: String,
    pub(super) action: Action,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Action {
    Scan(PortableScan),
    Write(PortableWrite),
}

/// The input of a scan.
pub(super) fn splits_table(partitions: Vec<Vec<u8>>) -> Result<Plan> {
    let batches = partitions.into_iter().map(|splits| {
        Ok(vec![RecordBatch::try_new(
            SPLITS.clone(),
            vec![Arc::new(LargeBinaryArray::from_iter_values([splits]))],
        )?])
    });
    Ok(MemorySourceConfig::try_new_exec(
        &batches.collect::<Result<Vec<_>>>()?,
        SPLITS.clone(),
        None,
    )?)
}

#[derive(Clone, Debug)]
pub(super) struct TableExec {
    work: Arc<Work>,
    predicate: Option<PhysicalExprRef>,
    input: Plan,
    access: Arc<Access>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl TableExec {
    pub(super) fn decode(
        seal: &Seal,
        input: Plan,
        context: &TaskContext,
        access: &Arc<Access>,
    ) -> Result<Self> {
        let work: Work = from_exact_json(&seal.work).map_err(malformed)?;
        let schema = match &work.action {
            Action::Scan(scan) => scan.output(),
            Action::Write(_) => PortableWrite::output(),
        };
        let expressions = Expressions::new(context);
        let conditions =
            seal.conditions.iter().map(|condition| expressions.decode(condition, &schema, context));
        Ok(Self {
            work: Arc::new(work),
            predicate: conjunction_opt(conditions.collect::<Result<Vec<_>>>()?),
            access: Arc::clone(access),
            properties: properties(schema, &input),
            input,
            metrics: ExecutionPlanMetricsSet::new(),
        })
    }

    async fn start(
        self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let table = self.access.open(&self.work.table).await.map_err(external)?;
        match &self.work.action {
            Action::Write(write) => write.run(table, self.input, partition, context).await,
            Action::Scan(scan) => {
                let batches = collect(self.input.execute(partition, Arc::clone(&context))?).await?;
                let splits = match batches.as_slice() {
                    [batch] if batch.num_rows() == 1 => batch.column(0).as_binary_opt::<i64>(),
                    _ => None,
                };
                let splits = splits
                    .ok_or_else(|| malformed("a partition of a scan has one list of splits"))?;
                scan.plan(table, splits.value(0), self.predicate, context.session_config())?
                    .execute(0, context)
            }
        }
    }
}

fn properties(schema: SchemaRef, input: &Plan) -> Arc<PlanProperties> {
    let partitioning =
        Partitioning::UnknownPartitioning(input.output_partitioning().partition_count());
    let equivalences = EquivalenceProperties::new(schema);
    Arc::new(PlanProperties::new(
        equivalences,
        partitioning,
        EmissionType::Incremental,
        Boundedness::Bounded,
    ))
}

impl DisplayAs for TableExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.work.label)
    }
}

impl ExecutionPlan for TableExec {
    fn name(&self) -> &str {
        "IcebergTableExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        let input = only_child(children)?;
        let (properties, metrics) =
            (properties(self.schema(), &input), ExecutionPlanMetricsSet::new());
        Ok(Arc::new(Self { input, properties, metrics, ..Self::clone(&self) }))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let metrics = BaselineMetrics::new(&self.metrics, partition);
        let batches = self.clone().start(partition, context).boxed().try_flatten_stream();
        let batches = batches.inspect_ok(move |batch| metrics.record_output(batch.num_rows()));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}
