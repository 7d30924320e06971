//! An operator that passes its input's rows on, and stops what the optimizer would carry across it.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use datafusion::common::Statistics;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::disk_manager::{DiskManager, DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, Partitioning, PhysicalExprRef};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::execution_plan::CardinalityEffect;
use datafusion::physical_plan::filter_pushdown::{FilterDescription, FilterPushdownPhase};
use datafusion::physical_plan::statistics::{ChildStats, StatisticsArgs};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
};
use futures::StreamExt;

use crate::rules::{self, PhysicalRule, Plan};
use crate::tree::only_child;

/// What a barrier stops.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Blocked {
    /// Filters and projections on their way down.
    Pushdown,
    /// Spilling to disk by the operator below.
    Spills,
    /// That ban, so that it does not reach further down.
    SpillBan,
    /// On their way up: orders, constants, equalities of columns and partitioning.
    Properties,
}

/// Gives the rows of its input unchanged.
#[derive(Debug)]
pub struct BarrierExec {
    pub(crate) input: Plan,
    pub(crate) blocked: Blocked,
    properties: Arc<PlanProperties>,
}

impl BarrierExec {
    /// A barrier that tells the operators above it nothing about the values or the order of its rows.
    pub fn hiding_properties(input: Arc<dyn ExecutionPlan>) -> Arc<dyn ExecutionPlan> {
        Self::over(input, Blocked::Properties)
    }

    pub(crate) fn over(input: Plan, blocked: Blocked) -> Plan {
        let mut properties = Arc::clone(input.properties());
        if blocked == Blocked::Properties {
            let partitions = input.output_partitioning().partition_count();
            let unknown = Arc::unwrap_or_clone(properties)
                .with_eq_properties(EquivalenceProperties::new(input.schema()))
                .with_partitioning(Partitioning::UnknownPartitioning(partitions));
            properties = Arc::new(unknown);
        }
        Arc::new(Self { input, blocked, properties })
    }
}

impl DisplayAs for BarrierExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for BarrierExec {
    fn name(&self) -> &str {
        "BarrierExec"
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
        CardinalityEffect::Equal
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        vec![ChildStats::At(partition)]
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        Ok(Arc::clone(&inputs[0]))
    }

    fn gather_filters_for_pushdown(
        &self,
        _: FilterPushdownPhase,
        filters: Vec<PhysicalExprRef>,
        _: &ConfigOptions,
    ) -> Result<FilterDescription> {
        match self.blocked {
            Blocked::Pushdown => Ok(FilterDescription::all_unsupported(&filters, &self.children())),
            _ => FilterDescription::from_children(filters, &self.children()),
        }
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        Ok(Self::over(only_child(children)?, self.blocked))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let context = match self.blocked {
            Blocked::Spills => without_disk(context)?,
            Blocked::SpillBan => restored(context),
            _ => context,
        };
        let batches = self.input.execute(partition, context)?;
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            batches.map(|batch| without_unused_buffers(batch?)),
        )))
    }
}

/// The context that an operator had before [`without_disk`].
struct Original(Arc<TaskContext>);

fn without_disk(context: Arc<TaskContext>) -> Result<Arc<TaskContext>> {
    let disabled: DiskManager =
        DiskManagerBuilder::default().with_mode(DiskManagerMode::Disabled).build()?;
    let mut runtime = RuntimeEnv::clone(&context.runtime_env());
    runtime.disk_manager = Arc::new(disabled);
    let original = Arc::new(Original(Arc::clone(&context)));
    Ok(Arc::new(TaskContext::new(
        context.task_id(),
        context.session_id(),
        context.session_config().clone().with_extension(original),
        context.scalar_functions().clone(),
        context.higher_order_functions().clone(),
        context.aggregate_functions().clone(),
        context.window_functions().clone(),
        Arc::new(runtime),
    )))
}

fn restored(context: Arc<TaskContext>) -> Arc<TaskContext> {
    let original = context.session_config().get_extension::<Original>();
    original.map_or(context, |original| Arc::clone(&original.0))
}

/// Each sort and window gives a batch the buffers of all the batches that it joined, so in a chain they multiply.
fn without_unused_buffers(batch: RecordBatch) -> Result<RecordBatch> {
    let is_bloated = |column: &ArrayRef| {
        let texts = column.as_string_view_opt().map(|texts| texts.data_buffers().len());
        let buffers = texts.or(column.as_binary_view_opt().map(|bytes| bytes.data_buffers().len()));
        buffers > Some(column.len())
    };
    if !batch.columns().iter().any(is_bloated) {
        return Ok(batch);
    }
    let compact =
        |column: &ArrayRef| match (column.as_string_view_opt(), column.as_binary_view_opt()) {
            (Some(texts), _) => Arc::new(texts.gc()) as ArrayRef,
            (_, Some(bytes)) => Arc::new(bytes.gc()),
            _ => Arc::clone(column),
        };
    Ok(RecordBatch::try_new(batch.schema(), batch.columns().iter().map(compact).collect())?)
}

type Test = fn(&Plan) -> Result<bool>;

/// While the rule of this name runs, a barrier stands above each operator that passes `test`.
pub(crate) fn guard(rules: &mut [PhysicalRule], name: &str, test: Test) -> Result<()> {
    rules::wrap(rules, name, |rule| Arc::new(Guarded(rule, test)))
}

#[derive(Debug)]
struct Guarded(PhysicalRule, Test);

impl PhysicalOptimizerRule for Guarded {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        let guarded = plan.transform_up(|node| {
            Ok(match self.1(&node)? {
                true => Transformed::yes(BarrierExec::over(node, Blocked::Pushdown)),
                false => Transformed::no(node),
            })
        })?;
        let optimized = self.0.optimize(guarded.data, config)?;
        let bare = optimized.transform_up(|node| {
            Ok(match node.downcast_ref::<BarrierExec>() {
                Some(BarrierExec { input, blocked: Blocked::Pushdown, .. }) => {
                    Transformed::yes(Arc::clone(input))
                }
                _ => Transformed::no(node),
            })
        });
        bare.data()
    }

    fn name(&self) -> &str {
        self.0.name()
    }

    fn schema_check(&self) -> bool {
        self.0.schema_check()
    }
}
