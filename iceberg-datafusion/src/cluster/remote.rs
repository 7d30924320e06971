//! The client's end of a part of a plan that runs on the cluster.

use std::fmt;
use std::sync::Arc;

use ballista_core::JobId;
use ballista_scheduler::planner::{DefaultDistributedPlanner, DistributedPlanner};
use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{exec_err, not_impl_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
};
use datafusion_proto::bytes::{
    physical_plan_from_bytes_with_extension_codec, physical_plan_to_bytes_with_extension_codec,
};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, StreamExt, TryFutureExt};
use icesql_workarounds::tree::only_child;

use super::fidelity::same_types;
use super::job::{self, Job};
use super::prepare::Preparer;
use super::sealed::SealedExec;
use super::{Cluster, IcebergCodec, MAX_MESSAGE_BYTES, Plan};

/// Leaves room in a message for settings, and for where a stage finds its inputs.
const MAX_PLAN_BYTES: usize = MAX_MESSAGE_BYTES / 4 * 3;

/// Submits one job when first asked for rows. Each partition then fetches that partition of the result.
#[derive(Clone)]
pub(super) struct RemoteExec {
    /// What the job stands for. It is shown, and never run.
    plan: Plan,
    job: Shared<BoxFuture<'static, Result<Arc<Job>, Arc<DataFusionError>>>>,
    plan_bytes: usize,
    stages: usize,
    metrics: ExecutionPlanMetricsSet,
}

impl RemoteExec {
    /// Fails unless the cluster would give the rows of `plan` for `prepared`, in its partitions and order.
    pub(super) fn try_new(
        plan: Plan,
        prepared: &Plan,
        cluster: &Arc<Cluster>,
        context: &TaskContext,
    ) -> Result<Self> {
        let codec = IcebergCodec::new();
        let prepared = Preparer::new(context).leaving(prepared)?;
        let bytes = physical_plan_to_bytes_with_extension_codec(prepared, &codec)?;
        if bytes.len() > MAX_PLAN_BYTES {
            return exec_err!(
                "the plan takes {} bytes, and a cluster accepts {MAX_PLAN_BYTES}",
                bytes.len()
            );
        }
        let settings = job::settings(context.session_config())?;
        let received = physical_plan_from_bytes_with_extension_codec(&bytes, context, &codec)?;
        let stages = DefaultDistributedPlanner::new().plan_query_stages(
            &JobId::from("rehearsal"),
            received,
            settings.options(),
        );
        let stages = stages.map_err(|cause| cause.into_datafusion())?;
        let stages: Vec<_> = stages.iter().flat_map(|writer| writer.children()).collect();
        for stage in &stages {
            if stage.exists(|node| Ok(node.is::<RepartitionExec>() || !has_its_order(node)?))? {
                return not_impl_err!(
                    "a stage relies on what an earlier stage knew about its rows"
                );
            }
        }
        if !stages.last().map_or(Ok(false), |result| stands_for(result, &plan))? {
            return not_impl_err!("the result would have other types, partitions or order");
        }
        let (plan_bytes, job) =
            (bytes.len(), Job::run(Arc::clone(cluster), bytes.into(), settings));
        let job = job.map_ok(Arc::new).map_err(Arc::new).boxed().shared();
        Ok(Self {
            plan,
            job,
            plan_bytes,
            stages: stages.len(),
            metrics: ExecutionPlanMetricsSet::new(),
        })
    }
}

fn has_its_order(node: &Plan) -> Result<bool> {
    let Some(operator) = node.downcast_ref::<SealedExec>().map(SealedExec::operator) else {
        return Ok(true);
    };
    for (input, required) in operator.children().into_iter().zip(operator.required_input_ordering())
    {
        if let Some(required) = required
            && !input
                .equivalence_properties()
                .ordering_satisfy_requirement(required.into_single())?
        {
            return Ok(false);
        }
    }
    Ok(true)
}

fn stands_for(result: &Plan, plan: &Plan) -> Result<bool> {
    for order in plan.equivalence_properties().oeq_class().iter() {
        if !result.equivalence_properties().ordering_satisfy(order.clone())? {
            return Ok(false);
        }
    }
    let partitions = |plan: &Plan| plan.output_partitioning().partition_count();
    Ok(same_types(result, plan) && partitions(result) == partitions(plan))
}

impl fmt::Debug for RemoteExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, f)
    }
}

impl DisplayAs for RemoteExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RemoteExec: stages={}, plan_bytes={}", self.stages, self.plan_bytes)?;
        match self.job.peek() {
            Some(Ok(job)) => write!(f, ", job={}", job.id()),
            _ => Ok(()),
        }
    }
}

impl ExecutionPlan for RemoteExec {
    fn name(&self) -> &str {
        "RemoteExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.plan.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.plan]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    /// A recursive query resets its plan for each round, and then fetches the same result again.
    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self { plan: only_child(children)?, ..Self::clone(&self) }))
    }

    fn execute(&self, partition: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (schema, metrics) = (self.schema(), BaselineMetrics::new(&self.metrics, partition));
        let batches = self
            .job
            .clone()
            .map_err(DataFusionError::Shared)
            .and_then(move |job| job.fetch(partition));
        // Encoding a plan loses the metadata of computed columns.
        let batches = batches.try_flatten_stream().map(move |batch| {
            let batch = batch?;
            metrics.record_output(batch.num_rows());
            let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            Ok(RecordBatch::try_new_with_options(
                Arc::clone(&schema),
                batch.columns().to_vec(),
                &options,
            )?)
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}
