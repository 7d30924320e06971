//! Leaves out a sort whose input can be read in that order.
//!
//! ```text
//! SELECT * FROM t ORDER BY id     -- each file of t is sorted by id
//!
//! SortExec: id               SortPreservingMergeExec: id
//!   DataSourceExec      =>     SortedExec
//!                                DataSourceExec
//! ```

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};

use crate::provider::scan::in_sort_order;

type Plan = Arc<dyn ExecutionPlan>;

/// The rule. Scans do not declare their order unasked, because partitions that keep an order cannot share work.
#[derive(Debug)]
pub(super) struct SortedScans;

impl PhysicalOptimizerRule for SortedScans {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        if !config.optimizer.enable_sort_pushdown {
            return Ok(plan);
        }
        plan.transform_up(|node| {
            Ok(without_sort(&node)?.map_or(Transformed::no(node), Transformed::yes))
        })
        .data()
    }

    fn name(&self) -> &str {
        "sorted_scans"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn without_sort(node: &Plan) -> Result<Option<Plan>> {
    // A top-k already reads few files, and would stop before it met a row that is out of order.
    let sort = node.downcast_ref::<SortExec>().filter(|_| node.fetch().is_none());
    let Some(sort) = sort else { return Ok(None) };
    let partitions = |plan: &Plan| plan.output_partitioning().partition_count();
    // By default, Iceberg and ORDER BY put nulls at opposite ends.
    for other_end in [false, true] {
        if let Some(input) = over_sorted_scan(sort.input(), other_end)?
            && partitions(&input) == partitions(node)
            && input.equivalence_properties().ordering_satisfy(sort.expr().iter().cloned())?
        {
            return Ok(Some(input));
        }
    }
    Ok(None)
}

fn over_sorted_scan(plan: &Plan, other_end: bool) -> Result<Option<Plan>> {
    let takes_any_order =
        plan.is::<FilterExec>() || plan.is::<ProjectionExec>() || plan.is::<RepartitionExec>();
    match plan.children().as_slice() {
        [] => Ok(in_sort_order(plan, other_end)),
        [input] if takes_any_order && plan.fetch().is_none() => over_sorted_scan(input, other_end)?
            .map(|input| replace_children_if_necessary(Arc::clone(plan), vec![input]))
            .transpose(),
        _ => Ok(None),
    }
}
