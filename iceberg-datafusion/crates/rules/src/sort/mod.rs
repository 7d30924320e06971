//! A sort that counts memory by the bytes of its rows, in place of DataFusion's.
//!
//! That one counts every buffer that a batch shares with others, and merges a fixed number of rows however wide they
//! are, so under a memory limit it can fail. It keeps the sorts for a small limit, and those by lists or structs.
//!
//! ```text
//! SortPreservingMergeExec
//!   SortExec                 =>   ExternalSortExec
//! ```

mod exec;
mod runs;

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;

use self::exec::ExternalSortExec;
use crate::Plan;
use crate::execution::keys;

/// DataFusion keeps the first rows of a sort in a heap, which cannot spill.
const MAX_HEAP_ROWS: usize = 100_000;

/// The rule.
#[derive(Debug)]
pub(super) struct ExternalSorts;

impl PhysicalOptimizerRule for ExternalSorts {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        plan.transform_down(|node| {
            Ok(replacement(&node).map_or(Transformed::no(node), Transformed::yes))
        })
        .data()
    }

    fn name(&self) -> &str {
        "external_sorts"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn replacement(node: &Plan) -> Option<Plan> {
    let sort = match node.downcast_ref::<SortPreservingMergeExec>() {
        Some(merge) => {
            merge.input().downcast_ref::<SortExec>().filter(|sort| sort.expr() == merge.expr())
        }
        None => node.downcast_ref::<SortExec>(),
    }?;
    let (input, schema) = (sort.input(), sort.input().schema());
    let is_flat = |key| {
        keys::is_supported(key, &schema) && key.data_type(&schema).is_ok_and(|it| !it.is_nested())
    };
    // Each partition of a sort under a merge has its own limit.
    let is_limited_once = sort.fetch().is_none() || sort.fetch() == node.fetch();
    let applies = sort.expr().iter().all(|key| is_flat(&key.expr))
        && is_limited_once
        && sort.fetch().is_none_or(|rows| rows > MAX_HEAP_ROWS)
        && !input.boundedness().is_unbounded();
    applies.then(|| {
        ExternalSortExec::plan(sort.expr().clone(), node.fetch(), input, node.properties())
    })
}

/// Sorts all of `input` into one partition.
pub(crate) fn sorted(input: Plan, order: datafusion::physical_expr::LexOrdering) -> Plan {
    let sort: Plan = Arc::new(SortExec::new(order, input));
    replacement(&sort).unwrap_or(sort)
}
