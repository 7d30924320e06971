//! Tells a filter how many rows a limit above it needs.
//!
//! A filter gathers a full batch before it passes any row on, so `WHERE rare LIMIT 1` would read the whole table.
//!
//! ```text
//! SELECT * FROM t WHERE id = 7 LIMIT 1
//!
//! GlobalLimitExec: fetch=1        GlobalLimitExec: fetch=1
//!   FilterExec: id = 7       =>     FilterExec: id = 7, fetch=1
//! ```

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::limit::{GlobalLimitExec, LocalLimitExec};
use datafusion::physical_plan::projection::ProjectionExec;

use super::Plan;

#[derive(Debug)]
pub(super) struct LimitedFilters;

impl PhysicalOptimizerRule for LimitedFilters {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        let rewritten = plan.transform_down(|node| {
            let skipped = node.downcast_ref::<GlobalLimitExec>().map(GlobalLimitExec::skip);
            match skipped.or(node.is::<LocalLimitExec>().then_some(0)).zip(node.fetch()) {
                Some((skipped, rows)) => {
                    node.map_children(|input| limit(input, rows.saturating_add(skipped)))
                }
                None => Ok(Transformed::no(node)),
            }
        });
        rewritten.data()
    }

    fn name(&self) -> &str {
        "limited_filters"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn limit(node: Plan, rows: usize) -> Result<Transformed<Plan>> {
    if node.is::<ProjectionExec>() || node.is::<CoalescePartitionsExec>() {
        return node.map_children(|input| limit(input, rows));
    }
    let is_open_filter = node.is::<FilterExec>() && node.fetch().is_none();
    let limited = is_open_filter.then(|| node.with_fetch(Some(rows))).flatten();
    Ok(limited.map_or(Transformed::no(node), Transformed::yes))
}
