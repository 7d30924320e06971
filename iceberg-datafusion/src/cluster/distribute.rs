//! Decides which parts of a plan run on the cluster.
//!
//! Each is a largest subtree that reads or writes a table and that Ballista can run faithfully. The
//! rest runs on the client, over their results: the last merge, and whatever is above an operator that
//! cannot leave. The choice is made when the plan starts, once its scalar subqueries have values.

use std::fmt;
use std::sync::{Arc, OnceLock};

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::scalar_subquery::ScalarSubqueryExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, collect,
};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, TryFutureExt};
use icesql_workarounds::tree::only_child;

use super::prepare::Preparer;
use super::remote::RemoteExec;
use super::{Cluster, Plan};
use crate::provider::scan::PortableScan;
use crate::provider::write::PortableWrite;

/// The last optimizer rule of a session that has a cluster.
#[derive(Debug)]
pub(super) struct Distribute(pub(super) Arc<Cluster>);

impl PhysicalOptimizerRule for Distribute {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        distribute(plan, &self.0)
    }

    fn name(&self) -> &str {
        "distribute"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// A plan with the same partitions, which reads and writes tables on the cluster.
pub(super) fn distribute(plan: Plan, cluster: &Arc<Cluster>) -> Result<Plan> {
    if !plan.exists(|node| Ok(is_table_work(node)))? {
        return Ok(plan);
    }
    Ok(Arc::new(ClusterExec { input: plan, cluster: Arc::clone(cluster), placed: OnceLock::new() }))
}

fn is_table_work(node: &Plan) -> bool {
    PortableScan::is_scan(node.as_ref()) || PortableWrite::is_write(node.as_ref())
}

/// Started by the first partition to run, and awaited by all.
type Placing = Shared<BoxFuture<'static, Result<Plan, Arc<DataFusionError>>>>;

struct ClusterExec {
    input: Plan,
    cluster: Arc<Cluster>,
    placed: OnceLock<Placing>,
}

async fn place(plan: Plan, cluster: Arc<Cluster>, context: Arc<TaskContext>) -> Result<Plan> {
    let plan = run_subqueries(plan, &cluster, &context).await?;
    Candidate::of(plan, &Preparer::new(&context))?.place(&cluster, &context)
}

/// Gives scalar subqueries their values, and takes them out of the plan, as it does any earlier placement.
fn run_subqueries<'a>(
    plan: Plan,
    cluster: &'a Arc<Cluster>,
    context: &'a Arc<TaskContext>,
) -> BoxFuture<'a, Result<Plan>> {
    Box::pin(async move {
        if plan.is::<ClusterExec>() || plan.is::<RemoteExec>() {
            let inner = Arc::clone(plan.children()[0]);
            return run_subqueries(inner, cluster, context).await;
        }
        if let Some(node) = plan.downcast_ref::<ScalarSubqueryExec>() {
            let mut children = vec![Arc::new(EmptyExec::new(plan.schema())) as Plan];
            for subquery in node.subqueries() {
                children.push(distribute(Arc::clone(&subquery.plan), cluster)?);
            }
            collect(
                replace_children_if_necessary(Arc::clone(&plan), children)?,
                Arc::clone(context),
            )
            .await?;
            return run_subqueries(Arc::clone(node.input()), cluster, context).await;
        }
        // There a subquery may have another value in each round.
        if plan.is::<RecursiveQueryExec>() {
            return Ok(plan);
        }
        let mut children: Vec<_> = plan.children().into_iter().cloned().collect();
        for child in &mut children {
            *child = run_subqueries(Arc::clone(child), cluster, context).await?;
        }
        replace_children_if_necessary(plan, children)
    })
}

/// A subtree, and what would stand for it on the cluster.
struct Candidate {
    plan: Plan,
    prepared: Option<Plan>,
    inputs: Vec<Candidate>,
    has_table_work: bool,
    /// Whether it only takes the merged output of a parallel step further, which one process must do anyway.
    is_last_step: bool,
}

impl Candidate {
    fn of(plan: Plan, preparer: &Preparer<'_>) -> Result<Self> {
        let inputs = plan.children().into_iter().map(|input| Self::of(Arc::clone(input), preparer));
        let inputs: Vec<_> = inputs.collect::<Result<_>>()?;
        let prepared = match PortableScan::take_apart(plan.as_ref())? {
            Some(parts) => Some(preparer.scan(&plan, parts)?),
            None => {
                inputs.iter().map(|input| input.prepared.clone()).collect::<Option<_>>().and_then(
                    |inputs| {
                        preparer
                            .operator(&plan, inputs)
                            .inspect_err(|reason| note_staying(&plan, reason))
                            .ok()
                    },
                )
            }
        };
        let merges = plan.is::<CoalescePartitionsExec>() || plan.is::<SortPreservingMergeExec>();
        Ok(Self {
            has_table_work: is_table_work(&plan) || inputs.iter().any(|input| input.has_table_work),
            is_last_step: merges
                || !is_table_work(&plan)
                    && matches!(&inputs[..], [input] if input.is_last_step)
                    && !plan.is::<RepartitionExec>(),
            plan,
            prepared,
            inputs,
        })
    }

    fn place(self, cluster: &Arc<Cluster>, context: &Arc<TaskContext>) -> Result<Plan> {
        if !self.has_table_work {
            return Ok(self.plan);
        }
        let is_worth_it = !self.is_last_step && !self.plan.is::<RepartitionExec>();
        if let Some(prepared) = self.prepared.filter(|_| is_worth_it) {
            match RemoteExec::try_new(Arc::clone(&self.plan), &prepared, cluster, context) {
                Ok(remote) => return Ok(Arc::new(remote)),
                Err(error) if self.inputs.is_empty() => return Err(error),
                Err(reason) => note_staying(&self.plan, &reason),
            }
        }
        let inputs = self.inputs.into_iter().map(|input| input.place(cluster, context));
        replace_children_if_necessary(self.plan, inputs.collect::<Result<_>>()?)
    }
}

fn note_staying(plan: &Plan, reason: &DataFusionError) {
    tracing::debug!(operator = plan.name(), %reason, "an operator runs on the client");
}

impl fmt::Debug for ClusterExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClusterExec").field("input", &self.input).finish_non_exhaustive()
    }
}

impl DisplayAs for ClusterExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ClusterExec: scheduler={}", self.cluster.address)
    }
}

impl ExecutionPlan for ClusterExec {
    fn name(&self) -> &str {
        "ClusterExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    /// Once it has run, this shows what ran where.
    fn children(&self) -> Vec<&Plan> {
        let placed = self.placed.get().and_then(|placed| placed.peek()?.as_ref().ok());
        vec![placed.unwrap_or(&self.input)]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        distribute(only_child(children)?, &self.cluster)
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let placed = self.placed.get_or_init(|| {
            let placed =
                place(Arc::clone(&self.input), Arc::clone(&self.cluster), Arc::clone(&context));
            placed.map_err(Arc::new).boxed().shared()
        });
        let batches = placed.clone().map(move |placed| {
            placed.map_err(DataFusionError::Shared)?.execute(partition, context)
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches.try_flatten_stream())))
    }
}
