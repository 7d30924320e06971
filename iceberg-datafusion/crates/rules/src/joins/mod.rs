//! Chooses the order of joins, the side that each builds on, and whether to repartition for it.
//!
//! Adjacent inner, semi and anti hash joins form a [`Graph`], for which `search` finds a cheap
//! tree and `assemble` builds the operators. Any other join stays where it is, and only has its
//! sides chosen. Where a scan cannot tell its row count, DataFusion's choices stand.
//!
//! ```text
//! SELECT * FROM sales JOIN customers USING (customer) JOIN stores USING (store) WHERE city = 'Oslo'
//!
//! HashJoinExec                      HashJoinExec
//!   HashJoinExec                      HashJoinExec
//!     sales (built)            =>       stores, city = 'Oslo' (built)
//!     customers                         sales
//!   stores, city = 'Oslo'             customers
//! ```

mod assemble;
mod graph;
mod search;

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};

use self::graph::Graph;
use super::Plan;
use super::estimate::Estimate;

/// The rule.
#[derive(Debug)]
pub(super) struct JoinOrder;

impl PhysicalOptimizerRule for JoinOrder {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        if !config.optimizer.join_reordering {
            return Ok(plan);
        }
        // The walk goes on through the operators just assembled, to reach the graph's relations.
        let mut assembled: Vec<Plan> = vec![];
        plan.transform_down(|node| {
            if assembled.iter().any(|done| Arc::ptr_eq(done, &node)) {
                return Ok(Transformed::no(node));
            }
            let chosen = match reorder(&node, config, &mut assembled)? {
                Some(reordered) => Some(reordered),
                None => choose_sides(&node, config)?,
            };
            // Where two inputs' schema metadata disagree, their order decides the result's.
            let chosen = chosen.filter(|chosen| chosen.schema() == node.schema());
            Ok(chosen.map_or(Transformed::no(node), Transformed::yes))
        })
        .data()
    }

    fn name(&self) -> &str {
        "join_order"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn reorder(root: &Plan, config: &ConfigOptions, assembled: &mut Vec<Plan>) -> Result<Option<Plan>> {
    let Some(graph) = Graph::rooted_at(root)? else { return Ok(None) };
    let Some(tree) = search::cheapest_tree(&graph) else { return Ok(None) };
    assemble::plan(&graph, &tree, &root.schema(), config, assembled).map(Some)
}

fn choose_sides(node: &Plan, config: &ConfigOptions) -> Result<Option<Plan>> {
    // `NOT IN` over nullable keys works one way round only.
    let Some(join) = node.downcast_ref::<HashJoinExec>().filter(|join| !join.null_aware) else {
        return Ok(None);
    };
    let Some((left, right)) = Estimate::of(join.left()).zip(Estimate::of(join.right())) else {
        return Ok(None);
    };
    if right.rows < left.rows && join.join_type().supports_swap() {
        join.swap_inputs(partition_mode(right.rows, left.rows, config)).map(Some)
    } else {
        let mode = partition_mode(left.rows, right.rows, config);
        join.builder().with_partition_mode(mode).recompute_properties().build_exec().map(Some)
    }
}

/// One shared hash table is built by one core, but spares both inputs a repartitioning, which
/// costs about as much per row as building does and is spread over all cores.
fn partition_mode(build_rows: f64, probe_rows: f64, config: &ConfigOptions) -> PartitionMode {
    let cores = config.execution.target_partitions as f64;
    let small = config.optimizer.hash_join_single_partition_threshold_rows as f64;
    let shared_is_cheaper =
        build_rows < small || build_rows <= (2.0 * build_rows + probe_rows) / cores;
    let shared_is_allowed =
        small > 0.0 && config.optimizer.hash_join_single_partition_threshold > 0;
    let can_repartition = cores > 1.0 && config.optimizer.repartition_joins;
    if !can_repartition || (shared_is_allowed && shared_is_cheaper) {
        PartitionMode::CollectLeft
    } else {
        PartitionMode::Partitioned
    }
}
