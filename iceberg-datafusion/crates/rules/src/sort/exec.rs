//! The operator.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{LexOrdering, PhysicalExprRef};
use datafusion::physical_plan::execution_plan::{CardinalityEffect, apply_expression_roots};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
};
use futures::TryStreamExt;
use icesql_workarounds::tree::only_child;
use itertools::Itertools;

use super::runs::Sorter;
use crate::Plan;
use crate::execution::{Task, describe, in_parallel};

/// Sorts all of its input into one partition, or each partition of it alone.
#[derive(Debug)]
pub(super) struct ExternalSortExec {
    order: LexOrdering,
    fetch: Option<usize>,
    input: Plan,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl ExternalSortExec {
    pub(super) fn plan(
        order: LexOrdering,
        fetch: Option<usize>,
        input: &Plan,
        properties: &Arc<PlanProperties>,
    ) -> Plan {
        let (input, properties) = (Arc::clone(input), Arc::clone(properties));
        Arc::new(Self { order, fetch, input, properties, metrics: Default::default() })
    }
}

impl DisplayAs for ExternalSortExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let facts = [("expr", self.order.to_string()), ("fetch", self.fetch.iter().join(""))];
        describe(self.name(), &facts, format, f)
    }
}

impl ExecutionPlan for ExternalSortExec {
    fn name(&self) -> &str {
        "ExternalSortExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn fetch(&self) -> Option<usize> {
        self.fetch
    }

    fn cardinality_effect(&self) -> CardinalityEffect {
        CardinalityEffect::LowerEqual
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        apply_expression_roots(self.order.iter().map(|key| &key.expr), visit)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        Ok(Self::plan(self.order.clone(), self.fetch, &only_child(children)?, &self.properties))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let inputs = match self.properties.partitioning.partition_count() {
            1 => 0..self.input.output_partitioning().partition_count(),
            _ => partition..partition + 1,
        };
        let task = Task::new("a sort", context, &self.metrics, partition);
        let sorter = Arc::new(Sorter {
            order: self.order.clone(),
            schema: self.schema(),
            task: task.clone(),
        });
        let runs =
            inputs.map(|partition| {
                let (input, sorter) = (Arc::clone(&self.input), Arc::clone(&sorter));
                async move {
                    sorter.runs(input.execute(partition, Arc::clone(&sorter.task.context))?).await
                }
            });
        let (runs, mut wanted) = (runs.collect(), self.fetch.unwrap_or(usize::MAX));
        Ok(task.stream(self.schema(), move |_, mut output| async move {
            let mut batches = sorter.merge(in_parallel(runs).await?.concat()).await?;
            while wanted > 0
                && let Some(batch) = batches.try_next().await?
            {
                let rows = batch.num_rows().min(wanted);
                wanted -= rows;
                output.push(batch.slice(0, rows)).await?;
            }
            output.finish().await
        }))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}
