//! The operator that runs both phases of an aggregation.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{OrderingRequirements, PhysicalExprRef};
use datafusion::physical_plan::execution_plan::{CardinalityEffect, apply_expression_roots};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
};
use futures::TryStreamExt;
use icesql_workarounds::tree::only_child;
use itertools::Itertools;
use parking_lot::Mutex;

use super::definition::{Aggregation, leading_columns};
use super::merge::Merger;
use super::partial::{Deduplicator, Partial};
use crate::Plan;
use crate::execution::{
    Bucket, Exchange, PerRun, Phase, Scattered, Task, in_parallel, keys, phase, result_of,
};
use crate::expressions::column_index;

/// The buckets of partial results that each output partition has yet to take.
type Dealt = (Exchange, Mutex<Vec<Vec<Bucket>>>);

#[derive(Debug)]
pub(crate) struct HashAggregateExec {
    aggregation: Arc<Aggregation>,
    input: Plan,
    /// DataFusion's operators for the same, whose properties and estimates hold for this one.
    replaced: Plan,
    /// Whether each group's rows are in one partition of the input already.
    is_partitioned: bool,
    run: PerRun<Phase<Dealt>>,
    metrics: ExecutionPlanMetricsSet,
}

impl HashAggregateExec {
    pub(super) fn new(
        aggregation: impl Into<Arc<Aggregation>>,
        input: Plan,
        replaced: &Plan,
        is_partitioned: bool,
    ) -> Self {
        let (aggregation, replaced) = (aggregation.into(), Arc::clone(replaced));
        let (run, metrics) = Default::default();
        Self { aggregation, input, replaced, is_partitioned, run, metrics }
    }

    pub(crate) fn replaced(&self) -> &Plan {
        &self.replaced
    }

    /// The input column that an output column is, if it is a key of every group.
    pub(crate) fn key_source(&self, column: usize) -> Option<usize> {
        let Aggregation { keys, group_columns, .. } = &*self.aggregation;
        column_index(keys.get(column).filter(|_| *group_columns == keys.len())?)
    }

    fn task(&self, context: &Arc<TaskContext>, partition: usize) -> Task {
        Task::new("an aggregate", Arc::clone(context), &self.metrics, partition)
    }

    fn first_phase(
        &self,
        inputs: Range<usize>,
        outputs: usize,
        context: &Arc<TaskContext>,
    ) -> Phase<Dealt> {
        let aggregation = Arc::clone(&self.aggregation);
        let keys = leading_columns(&aggregation.partial_schema, aggregation.group_columns);
        let of_values = aggregation.distinct.iter().map(|values| {
            Exchange::new(
                leading_columns(&values.schema, values.schema.fields().len()),
                inputs.len(),
            )
        });
        let work = FirstPhase {
            of_values: of_values.collect(),
            of_partials: Exchange::new(keys, outputs),
            input: Arc::clone(&self.input),
            aggregation,
        };
        let tasks = inputs.map(|partition| (partition, self.task(context, partition))).collect();
        phase(Arc::new(work).run(tasks))
    }
}

struct FirstPhase {
    aggregation: Arc<Aggregation>,
    input: Plan,
    of_partials: Exchange,
    /// One for each of the aggregation's distinct values.
    of_values: Vec<Exchange>,
}

impl FirstPhase {
    async fn run(self: Arc<Self>, tasks: Vec<(usize, Task)>) -> Result<Dealt> {
        let read =
            |(partition, task): &(usize, Task)| Arc::clone(&self).read(*partition, task.clone());
        let (mut partials, mut values): (Vec<_>, Vec<_>) =
            in_parallel(tasks.iter().map(read).collect()).await?.into_iter().unzip();
        let min_rows = tasks[0].1.batch_rows() / 2;
        for (source, exchange) in self.of_values.iter().enumerate().rev() {
            let written = values.iter_mut().filter_map(Vec::pop).collect();
            let shares = exchange.partitions(written, min_rows)?.into_iter().zip(&tasks);
            let jobs = shares.map(|(buckets, (_, task))| {
                Arc::clone(&self).add_distinct(source, buckets, task.clone())
            });
            partials.extend(in_parallel(jobs.collect()).await?);
        }
        let buckets = tasks[0].1.timed(|| self.of_partials.partitions(partials, min_rows))?;
        Ok((self.of_partials.clone(), Mutex::new(buckets)))
    }

    /// The partial results of an input partition, and its values for each DISTINCT call.
    async fn read(
        self: Arc<Self>,
        partition: usize,
        task: Task,
    ) -> Result<(Scattered, Vec<Scattered>)> {
        let Self { aggregation, input, of_partials, of_values } = &*self;
        let mut partial = Partial::new(aggregation, of_partials, &task)?;
        let distinct = aggregation.distinct.iter().zip(of_values);
        let mut distinct = distinct
            .map(|(values, to)| (values, Deduplicator::new(values, to, &task)))
            .collect_vec();
        let mut batches = input.execute(partition, Arc::clone(&task.context))?;
        while let Some(batch) = batches.try_next().await? {
            if batch.num_rows() == 0 {
                continue;
            }
            task.timed(|| {
                let keys = keys::evaluate(&aggregation.keys, &batch)?;
                partial.add_input(&keys, &batch)?;
                distinct.iter_mut().try_for_each(|(values, seen)| seen.add(values, &keys, &batch))
            })?;
        }
        drop(batches);
        let values = distinct.into_iter().map(|(_, seen)| seen.finish());
        task.timed(|| Ok((partial.finish()?, values.try_collect()?)))
    }

    async fn add_distinct(
        self: Arc<Self>,
        source: usize,
        buckets: Vec<Bucket>,
        task: Task,
    ) -> Result<Scattered> {
        let mut partial = Partial::new(&self.aggregation, &self.of_partials, &task)?;
        let mut merger = Merger::new(buckets, &self.of_values[source], &task);
        while let Some(values) =
            merger.next_distinct(&self.aggregation.distinct[source].schema).await?
        {
            task.timed(|| partial.add_distinct(source, &values))?;
        }
        partial.finish()
    }
}

impl DisplayAs for HashAggregateExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Aggregation { description: [keys, calls], sets, .. } = &*self.aggregation;
        let sets = if sets.len() > 1 { sets.len().to_string() } else { String::new() };
        let facts = [("group_by", keys.clone()), ("sets", sets), ("aggr", calls.clone())];
        crate::execution::describe(self.name(), &facts, format, f)
    }
}

impl ExecutionPlan for HashAggregateExec {
    fn name(&self) -> &str {
        "HashAggregateExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.replaced.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn required_input_ordering(&self) -> Vec<Option<OrderingRequirements>> {
        vec![self.aggregation.input_order.clone()]
    }

    fn cardinality_effect(&self) -> CardinalityEffect {
        CardinalityEffect::Unknown
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        let calls = self.aggregation.calls.iter();
        let read = calls.flat_map(|call| call.arguments.iter().cloned().chain(call.filter.clone()));
        apply_expression_roots(self.aggregation.keys.iter().cloned().chain(read), visit)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        let (aggregation, input) = (Arc::clone(&self.aggregation), only_child(children)?);
        Ok(Arc::new(Self::new(aggregation, input, &self.replaced, self.is_partitioned)))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let (dealt, own) = if self.is_partitioned {
            (self.first_phase(partition..partition + 1, 1, &context), 0)
        } else {
            let inputs = 0..self.input.output_partitioning().partition_count();
            let outputs = self.properties().partitioning.partition_count();
            (
                self.run.get(partition, outputs, || self.first_phase(inputs, outputs, &context)),
                partition,
            )
        };
        let aggregation = Arc::clone(&self.aggregation);
        Ok(self.task(&context, partition).stream(
            self.schema(),
            move |task, mut output| async move {
                let (exchange, buckets) = &*result_of(dealt).await?;
                let buckets = std::mem::take(&mut buckets.lock()[own]);
                let mut merger = Merger::new(buckets, exchange, &task);
                while let Some(results) = merger.next_results(&aggregation).await? {
                    output.push(results).await?;
                }
                output.finish().await
            },
        ))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}
