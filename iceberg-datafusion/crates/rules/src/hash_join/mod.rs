//! A hash join that spills, in place of DataFusion's.
//!
//! If the build side fits in memory, the probe side streams past one table. If not, both sides are dealt out to
//! buckets, which are joined one by one. A bucket that is still too large is joined a part at a time.
//!
//! ```text
//! HashJoinExec (DataFusion's)   =>   HashJoinExec (this one)
//! ```

mod build;
mod definition;
mod dynamic_filter;
mod exec;
mod probe;
mod slots;
mod table;

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlanProperties;

use self::exec::SpillingJoinExec;
use crate::Plan;

/// The rule.
#[derive(Debug)]
pub(super) struct HashJoins;

impl PhysicalOptimizerRule for HashJoins {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        replace(plan, false)
    }

    fn name(&self) -> &str {
        "hash_joins"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// Spilling loses the order of the probe side, so a join stays as it is where an operator above relies on that.
fn replace(node: Plan, needs_order: bool) -> Result<Plan> {
    let orders = node.required_input_ordering().into_iter().zip(node.maintains_input_order());
    let mut orders = orders.map(|(required, is_kept)| required.is_some() || needs_order && is_kept);
    let node = node.map_children(|input| {
        let needs_order = orders.next().unwrap_or(true);
        stacker::maybe_grow(1 << 20, 8 << 20, || replace(input, needs_order)).map(Transformed::yes)
    });
    let node = node.data()?;
    if needs_order && node.output_ordering().is_some() || node.boundedness().is_unbounded() {
        return Ok(node);
    }
    Ok(SpillingJoinExec::replacing(&node)?.map_or(node, |join| Arc::new(join)))
}
