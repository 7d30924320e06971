//! The operator.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{ColumnStatistics, Statistics};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, Partitioning, PhysicalExprRef};
use datafusion::physical_plan::execution_plan::{
    Boundedness, CardinalityEffect, EmissionType, apply_expression_roots,
};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::statistics::{ChildStats, StatisticsArgs};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
};
use futures::TryStreamExt;
use icesql_workarounds::tree::only_child;
use itertools::Itertools;
use parking_lot::Mutex;

use super::definition::{Function, Window};
use super::{buckets, top};
use crate::Plan;
use crate::execution::{
    Bucket, Exchange, PerRun, Phase, Scattered, Task, in_parallel, phase, result_of,
};

/// After a batch of which most rows may be among the first, this many are dealt out as they are.
const UNTRIED_BATCHES: usize = 16;

/// Takes rows in any order and partitioning. Each of its partitions computes whichever bucket is next.
#[derive(Debug)]
pub(super) struct WindowExec {
    window: Arc<Window>,
    input: Plan,
    properties: Arc<PlanProperties>,
    /// The buckets that no partition has taken yet, the next one last.
    run: PerRun<Phase<Mutex<Vec<Bucket>>>>,
    metrics: ExecutionPlanMetricsSet,
}

impl WindowExec {
    /// In place of one of DataFusion's window operators, with this many partitions.
    pub(super) fn dealing(window: Window, replaced: &Plan, partitions: usize) -> Plan {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(replaced.schema()),
            Partitioning::UnknownPartitioning(partitions),
            EmissionType::Final,
            Boundedness::Bounded,
        );
        Self::plan(Arc::new(window), replaced.children()[0], &Arc::new(properties))
    }

    /// The same, for a window that keeps the order of its one partition.
    pub(super) fn in_place(window: Window, replaced: &Plan) -> Plan {
        Self::plan(Arc::new(window), replaced.children()[0], replaced.properties())
    }

    fn plan(window: Arc<Window>, input: &Plan, properties: &Arc<PlanProperties>) -> Plan {
        let (input, properties) = (Arc::clone(input), Arc::clone(properties));
        Arc::new(Self {
            window,
            input,
            properties,
            run: PerRun::default(),
            metrics: Default::default(),
        })
    }

    /// `None` unless `column` is a rank, and no call depends on the rows after its own.
    pub(super) fn with_top(&self, column: usize, highest: usize) -> Option<Plan> {
        let Window { calls, input_schema, top, .. } = &*self.window;
        let (_, limited) = calls.get(column.checked_sub(input_schema.fields().len())?)?;
        let is_place =
            |function: &Function| matches!(function, Function::RowNumber | Function::Rank);
        let is_rank =
            |function: &Function| is_place(function) || matches!(function, Function::DenseRank);
        let top = Some(top.unwrap_or(usize::MAX).min(highest));
        (is_place(limited) && calls.iter().all(|(_, function)| is_rank(function))).then(|| {
            Self::plan(
                Arc::new(Window { top, ..Window::clone(&self.window) }),
                &self.input,
                &self.properties,
            )
        })
    }

    fn task(&self, context: &Arc<TaskContext>, partition: usize) -> Task {
        Task::new("a window", Arc::clone(context), &self.metrics, partition)
    }

    fn deal(&self, exchange: &Exchange, context: &Arc<TaskContext>) -> Phase<Mutex<Vec<Bucket>>> {
        let reads = (0..self.input.output_partitioning().partition_count()).map(|partition| {
            let (input, task) = (Arc::clone(&self.input), self.task(context, partition));
            read(Arc::clone(&self.window), input, partition, exchange.clone(), task)
        });
        let (reads, exchange) = (reads.collect(), exchange.clone());
        let min_rows = context.session_config().batch_size() / 2;
        phase(async move {
            let mut buckets = exchange.partitions(in_parallel(reads).await?, min_rows)?.concat();
            // The largest first, so that the partitions end at about the same time.
            buckets.sort_by_cached_key(Bucket::rows);
            Ok(Mutex::new(buckets))
        })
    }
}

async fn read(
    window: Arc<Window>,
    input: Plan,
    partition: usize,
    exchange: Exchange,
    task: Task,
) -> Result<Scattered> {
    let (mut writer, mut untried) = (exchange.writer(&task), 0_usize);
    let mut batches = input.execute(partition, Arc::clone(&task.context))?;
    while let Some(batch) = batches.try_next().await? {
        task.timed(|| {
            let Some(top) = window.top.filter(|_| untried == 0) else {
                untried = untried.saturating_sub(1);
                return writer.push(&batch);
            };
            let first = top::first_rows(&window, top, &batch)?;
            if first.num_rows() * 3 > batch.num_rows() * 2 {
                untried = UNTRIED_BATCHES;
            }
            writer.push(&first)
        })?;
    }
    task.timed(|| writer.finish())
}

impl DisplayAs for WindowExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Window { partition_by, order_by, calls, top, .. } = &*self.window;
        let facts = [
            ("top", top.iter().join("")),
            ("partition_by", partition_by.iter().join(", ")),
            ("order_by", order_by.iter().join(", ")),
            ("calls", calls.iter().map(|(call, _)| call.name()).join(", ")),
        ];
        crate::execution::describe(self.name(), &facts, format, f)
    }
}

impl ExecutionPlan for WindowExec {
    fn name(&self) -> &str {
        "WindowExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn cardinality_effect(&self) -> CardinalityEffect {
        CardinalityEffect::LowerEqual
    }

    fn child_stats_requests(&self, _: Option<usize>) -> Vec<ChildStats> {
        vec![ChildStats::At(None)]
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let mut statistics = Statistics::clone(&inputs[0]).to_inexact();
        let columns = self.window.schema.fields().len();
        statistics.column_statistics.resize(columns, ColumnStatistics::new_unknown());
        Ok(Arc::new(statistics))
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        let all = self.window.calls.iter().map(|(call, _)| call.all_expressions());
        let all = all.flat_map(|it| [it.args, it.partition_by_exprs, it.order_by_exprs].concat());
        apply_expression_roots(all, visit)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        Ok(Self::plan(Arc::clone(&self.window), &only_child(children)?, &self.properties))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let window = Arc::clone(&self.window);
        let exchange = Exchange::new(window.partition_by.clone(), 1);
        let partitions = self.properties.partitioning.partition_count();
        let dealt = self.run.get(partition, partitions, || self.deal(&exchange, &context));
        Ok(self.task(&context, partition).stream(self.schema(), |task, mut output| async move {
            let pending = result_of(dealt).await?;
            while let Some(bucket) = { pending.lock().pop() } {
                buckets::compute(&window, bucket, &exchange, &task, &mut output).await?;
            }
            output.finish().await
        }))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}
