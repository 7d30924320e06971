//! Keeps joins right when their probe partitions run in different processes.
//!
//! A join that collects its build side, and emits build rows by whether they matched, must see every
//! probe row to know. DataFusion's partitions share that through memory.
//!
//! ```text
//! SELECT * FROM small LEFT JOIN large USING (k)
//!
//! HashJoinExec: mode=CollectLeft, join_type=Left   =>   HashJoinExec: mode=Partitioned, join_type=Left
//! ```

use std::sync::Arc;

use datafusion::common::JoinType;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec, PartitionMode};
use datafusion::physical_plan::limit::GlobalLimitExec;

use super::Plan;

/// Partitions such a join by its keys, or else gives it one probe partition. It runs before exchanges are planned.
#[derive(Debug)]
pub(super) struct SeparableJoins;

impl PhysicalOptimizerRule for SeparableJoins {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        let separable = |node: Plan| {
            if !shares_matches(&node) {
                return Ok(Transformed::no(node));
            }
            if let Some(join) = node.downcast_ref::<HashJoinExec>().filter(|join| !join.null_aware)
            {
                return join
                    .builder()
                    .with_partition_mode(PartitionMode::Partitioned)
                    .build_exec()
                    .map(Transformed::yes);
            }
            let mut inputs: Vec<_> = node.children().into_iter().cloned().collect();
            // A limit asks for one partition, even one that limits nothing.
            inputs[1] = Arc::new(GlobalLimitExec::new(Arc::clone(&inputs[1]), 0, None));
            replace_children_if_necessary(node, inputs).map(Transformed::yes)
        };
        plan.transform_up(separable).data()
    }

    fn name(&self) -> &str {
        "separable_joins"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// Whether the partitions of an operator give the same rows when they run apart.
pub(super) fn is_separable(node: &Plan) -> bool {
    !shares_matches(node) || node.children()[1].output_partitioning().partition_count() == 1
}

fn shares_matches(node: &Plan) -> bool {
    use JoinType::{Inner, Right, RightAnti, RightMark, RightSemi};
    let join_type =
        match (node.downcast_ref::<HashJoinExec>(), node.downcast_ref::<NestedLoopJoinExec>()) {
            (Some(join), _)
                if join.null_aware || *join.partition_mode() != PartitionMode::Partitioned =>
            {
                join.join_type()
            }
            (_, Some(join)) => join.join_type(),
            _ => return false,
        };
    !matches!(join_type, Inner | Right | RightSemi | RightAnti | RightMark)
}
