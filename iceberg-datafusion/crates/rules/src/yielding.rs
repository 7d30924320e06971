//! Lets a statement be cancelled while a join or `unnest` makes many batches of one.
//!
//! DataFusion hands a thread back to Tokio only after so many batches have been scanned.
//!
//! ```text
//! SELECT count(*) FROM a, b
//!
//! AggregateExec         AggregateExec
//!   CrossJoinExec  =>     CooperativeExec
//!                           CrossJoinExec
//! ```

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::joins::{
    CrossJoinExec, HashJoinExec, NestedLoopJoinExec, SortMergeJoinExec,
};
use datafusion::physical_plan::unnest::UnnestExec;

use super::Plan;

/// Each one on the way to a scan takes a unit of Tokio's budget of 128, and with none left no row is ever read.
const MAX_NESTED: usize = 64;

/// Counts their output toward that too.
#[derive(Debug)]
pub(super) struct YieldingJoins;

impl PhysicalOptimizerRule for YieldingJoins {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        wrap(plan, MAX_NESTED)
    }

    fn name(&self) -> &str {
        "yielding_joins"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn wrap(node: Plan, allowed: usize) -> Result<Plan> {
    let multiplies = node.is::<HashJoinExec>()
        || node.is::<NestedLoopJoinExec>()
        || node.is::<CrossJoinExec>()
        || node.is::<SortMergeJoinExec>()
        || node.is::<UnnestExec>();
    if allowed == 0 {
        return Ok(node);
    }
    let allowed = allowed - usize::from(multiplies);
    let wrap_input = |input| {
        stacker::maybe_grow(1 << 20, 8 << 20, || wrap(input, allowed)).map(Transformed::yes)
    };
    let node = node.map_children(wrap_input).data()?;
    if let Some(join) = node.downcast_ref().map(super::detached::detached).transpose()?.flatten() {
        return Ok(join);
    }
    Ok(if multiplies { Arc::new(CooperativeExec::new(node)) } else { node })
}
