//! The operator that reads shared rows. The first reader to run computes them.

use std::any::Any;
use std::fmt;
use std::sync::{Arc, OnceLock};

use arrow::datatypes::Schema;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, Partitioning, PhysicalExprRef};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, SchedulingType};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
};
use futures::TryStreamExt;

use crate::Plan;
use crate::execution::{
    Bucket, Exchange, Phase, Task, batch_of, describe, in_parallel, phase, result_of,
};

pub(super) struct SharedRows {
    plan: Plan,
    /// Made once, as the readers of readers would otherwise multiply the work.
    estimate: OnceLock<Box<dyn Any + Send + Sync>>,
    /// The rows of each of the plan's partitions.
    computed: OnceLock<Phase<Vec<Bucket>>>,
}

impl SharedRows {
    pub(super) fn new(plan: Plan) -> Self {
        Self { plan, estimate: OnceLock::new(), computed: OnceLock::new() }
    }

    fn computed(&self, task: &Task) -> Phase<Vec<Bucket>> {
        let hold = |partition| {
            let (plan, task) = (Arc::clone(&self.plan), task.clone());
            async move {
                let exchange = Exchange::new(Vec::new(), 1);
                let mut writer = exchange.writer(&task);
                let mut batches = plan.execute(partition, Arc::clone(&task.context))?;
                while let Some(batch) = batches.try_next().await? {
                    task.timed(|| writer.push(&batch))?;
                }
                Ok(exchange.all_buckets(vec![writer.finish()?])?.remove(0))
            }
        };
        let partitions = 0..self.plan.output_partitioning().partition_count();
        self.computed.get_or_init(|| phase(in_parallel(partitions.map(hold).collect()))).clone()
    }
}

impl fmt::Debug for SharedRows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SharedRows").field(&self.plan).finish()
    }
}

#[derive(Debug, Clone)]
pub(crate) struct SharedExec {
    rows: Arc<SharedRows>,
    columns: Vec<usize>,
    /// Pairs the readers of the same rows in a printed plan.
    number: Option<usize>,
    /// Whether the shared plan is printed below this reader.
    shows_plan: bool,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl SharedExec {
    pub(super) fn new(rows: Arc<SharedRows>, schema: &Schema, columns: Vec<usize>) -> Result<Self> {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(Arc::new(schema.project(&columns)?)),
            Partitioning::UnknownPartitioning(rows.plan.output_partitioning().partition_count()),
            EmissionType::Final,
            Boundedness::Bounded,
        );
        let properties = Arc::new(properties.with_scheduling_type(SchedulingType::Cooperative));
        Ok(Self {
            rows,
            columns,
            number: None,
            shows_plan: false,
            properties,
            metrics: Default::default(),
        })
    }

    /// What `estimate` gave for the shared plan when a reader was first asked.
    pub(crate) fn estimate<T: Any + Send + Sync>(&self, estimate: fn(&Plan) -> T) -> Option<&T> {
        self.rows.estimate.get_or_init(|| Box::new(estimate(&self.rows.plan))).downcast_ref()
    }

    /// The columns of the shared plan that are read here.
    pub(crate) fn columns(&self) -> &[usize] {
        &self.columns
    }
}

impl DisplayAs for SharedExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = self.number.map(|number| format!("#{number}")).unwrap_or_default();
        describe(self.name(), &[("rows", rows)], format, f)
    }
}

impl ExecutionPlan for SharedExec {
    fn name(&self) -> &str {
        "SharedExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        self.shows_plan.then_some(&self.rows.plan).into_iter().collect()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    /// The other readers have the same plan, so it cannot be changed for this one.
    fn with_new_children(self: Arc<Self>, _: Vec<Plan>) -> Result<Plan> {
        Ok(self)
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let task = Task::new("rows that are computed once", context, &self.metrics, partition);
        let (computed, columns, schema) =
            (self.rows.computed(&task), self.columns.clone(), self.schema());
        Ok(task.stream(self.schema(), move |task, mut output| async move {
            for batch in result_of(computed).await?[partition].batches(task.batch_rows() / 8) {
                let batch = batch?.project(&columns)?;
                // The optimizer may have found that a column has no NULLs.
                output.push(batch_of(&schema, batch.columns().to_vec(), batch.num_rows())?).await?;
            }
            output.finish().await
        }))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}

/// Puts each shared plan below its first reader, for EXPLAIN. It runs last, so that no rule plans that again.
#[derive(Debug)]
pub(crate) struct ShowSharedPlans;

impl PhysicalOptimizerRule for ShowSharedPlans {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        let mut shown = Vec::<Arc<SharedRows>>::new();
        let show = |node: Plan| {
            let Some(reader) = node.downcast_ref::<SharedExec>() else {
                // Each round of a recursive query resets every operator below it.
                let next = match node.is::<RecursiveQueryExec>() {
                    true => TreeNodeRecursion::Jump,
                    false => TreeNodeRecursion::Continue,
                };
                return Ok(Transformed::new(node, false, next));
            };
            let known = shown.iter().position(|rows| Arc::ptr_eq(rows, &reader.rows));
            shown.extend(known.is_none().then(|| Arc::clone(&reader.rows)));
            let number = Some(known.map_or(shown.len(), |position| position + 1));
            let reader = SharedExec { number, shows_plan: known.is_none(), ..reader.clone() };
            Ok(Transformed::new(Arc::new(reader) as Plan, true, TreeNodeRecursion::Jump))
        };
        plan.transform_down(show).data()
    }

    fn name(&self) -> &str {
        "shared_plans"
    }

    fn schema_check(&self) -> bool {
        true
    }
}
