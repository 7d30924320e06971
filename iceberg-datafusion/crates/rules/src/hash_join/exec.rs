//! The operator. To plans and to EXPLAIN it is the `HashJoinExec` that it replaces.

use std::fmt;
use std::sync::Arc;

use datafusion::common::internal_datafusion_err;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder, MetricsSet};
use datafusion::physical_plan::stream::{EmptyRecordBatchStream, RecordBatchStreamAdapter};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::TryStreamExt;

use super::build::{Build, BuildRows};
use super::definition::{Alone, Join};
use super::dynamic_filter::DynamicFilter;
use super::probe::Probe;
use crate::Plan;
use crate::execution::{PerRun, Phase, Task, phase, result_of};

#[derive(Debug)]
pub(super) struct SpillingJoinExec {
    replaced: Plan,
    join: Arc<Join>,
    /// The build side, where all partitions probe one.
    build: PerRun<Phase<Build>>,
    filter: PerRun<Option<Arc<DynamicFilter>>>,
    metrics: ExecutionPlanMetricsSet,
}

impl SpillingJoinExec {
    pub(super) fn replacing(node: &Plan) -> Result<Option<Self>> {
        let join = node.downcast_ref().filter(|_| node.downcast_delegate().is_none());
        let join = join.map(Join::of).transpose()?.flatten();
        Ok(join.map(|join| Self::new(Arc::clone(node), Arc::new(join))))
    }

    fn new(replaced: Plan, join: Arc<Join>) -> Self {
        let (build, filter, metrics) = Default::default();
        Self { replaced, join, build, filter, metrics }
    }

    fn build(&self, node: &HashJoinExec, partition: usize, task: &Task) -> Phase<Build> {
        let partitions = self.properties().partitioning.partition_count();
        let is_shared = node.mode == PartitionMode::CollectLeft;
        let (tables, probers) = if is_shared { (1, partitions) } else { (partitions, 1) };
        let filter = self.filter.get(partition, partitions, || {
            let filter = node.dynamic_expressions_produced().pop()?;
            Some(Arc::new(DynamicFilter::new(filter, node.right().schema(), tables)))
        });
        let (join, input, task) = (Arc::clone(&self.join), Arc::clone(node.left()), task.clone());
        let built = MetricBuilder::new(&self.metrics).counter("build_input_rows", partition);
        let start = || {
            phase(async move {
                let batches = input.execute(partition % tables, Arc::clone(&task.context))?;
                let build = Build::read(Arc::clone(&join), batches, probers, task).await?;
                built.add(build.len());
                if let (Some(filter), BuildRows::Table(table)) = (filter, &build.rows) {
                    filter.add(&join, &table.keys)?;
                }
                Ok(build)
            })
        };
        if is_shared { self.build.get(partition, partitions, start) } else { start() }
    }
}

impl DisplayAs for SpillingJoinExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.replaced.fmt_as(format, f)
    }
}

impl ExecutionPlan for SpillingJoinExec {
    fn name(&self) -> &str {
        self.replaced.name()
    }

    fn downcast_delegate(&self) -> Option<&dyn ExecutionPlan> {
        Some(self.replaced.as_ref())
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.replaced.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        self.replaced.children()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.replaced.apply_expressions(visit)
    }

    fn dynamic_expressions_produced(&self) -> Vec<PhysicalExprRef> {
        self.replaced.dynamic_expressions_produced()
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        let replaced = replace_children_if_necessary(Arc::clone(&self.replaced), children)?;
        Ok(Arc::new(Self::new(replaced, Arc::clone(&self.join))))
    }

    fn reset_state(self: Arc<Self>) -> Result<Plan> {
        Ok(Arc::new(Self::new(Arc::clone(&self.replaced).reset_state()?, Arc::clone(&self.join))))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let node = self.replaced.downcast_ref::<HashJoinExec>();
        let node = node.ok_or_else(|| internal_datafusion_err!("a join has changed its kind"))?;
        let task = Task::new("a join", Arc::clone(&context), &self.metrics, partition);
        let (join, build) = (Arc::clone(&self.join), self.build(node, partition, &task));
        let probed = MetricBuilder::new(&self.metrics).counter("input_rows", partition);
        let batches = node.right().execute(partition, context)?;
        let schema = batches.schema();
        let batches = batches.inspect_ok(move |batch| probed.add(batch.num_rows()));
        Ok(task.stream(self.schema(), |task, mut output| async move {
            let build = result_of(build).await?;
            let needs_no_rows =
                build.len() == 0 && matches!(join.of_probe, Alone::None | Alone::Matched);
            let batches: SendableRecordBatchStream = match needs_no_rows {
                true => Box::pin(EmptyRecordBatchStream::new(schema)),
                false => Box::pin(RecordBatchStreamAdapter::new(schema, batches)),
            };
            Probe { join: &join, task: &task, output: &mut output }.run(&build, batches).await?;
            drop(build);
            output.finish().await
        }))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}
