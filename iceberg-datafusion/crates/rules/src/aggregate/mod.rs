//! Hash aggregation in two phases, which spills.
//!
//! Each input partition aggregates what it can in a small table, and deals the partial results out to buckets. Each
//! bucket is then merged alone. A grouping set is computed from the partial results of a finer one, and the values of
//! a `DISTINCT` call are made distinct by buckets of their own.
//!
//! ```text
//! AggregateExec: mode=FinalPartitioned
//!   RepartitionExec                       =>   HashAggregateExec
//!     AggregateExec: mode=Partial                input
//!       input
//! ```

mod definition;
mod exec;
mod merge;
mod partial;
mod table;

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_expr::Partitioning;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{ExecutionPlanProperties, InputOrderMode};
use icesql_workarounds::BarrierExec;

use self::definition::Aggregation;
pub(crate) use self::exec::HashAggregateExec;
pub(crate) use self::table::accumulator;
use crate::Plan;
use crate::expressions::column_index;

/// The rule.
#[derive(Debug)]
pub(super) struct HashAggregates;

impl PhysicalOptimizerRule for HashAggregates {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        plan.transform_up(|node| {
            Ok(replacement(&node)?.map_or(Transformed::no(node), Transformed::yes))
        })
        .data()
    }

    fn name(&self) -> &str {
        "hash_aggregates"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn replacement(node: &Plan) -> Result<Option<Plan>> {
    let Some(last) = node.downcast_ref::<AggregateExec>() else { return Ok(None) };
    let first = match last.mode() {
        AggregateMode::Single | AggregateMode::SinglePartitioned => Some(last),
        AggregateMode::Final => partial_below(last.input()),
        AggregateMode::FinalPartitioned if is_dealt_by_groups(last) => partial_below(last.input()),
        _ => None,
    };
    let hashes = |stage: &AggregateExec| {
        *stage.input_order_mode() == InputOrderMode::Linear && stage.limit_options().is_none()
    };
    let Some(first) = first.filter(|first| hashes(first) && hashes(last)) else { return Ok(None) };
    let input = first.input();
    if input.boundedness().is_unbounded() || input.output_partitioning().partition_count() == 0 {
        return Ok(None);
    }
    let Some(aggregation) = Aggregation::of(first, node.schema())? else { return Ok(None) };
    let is_partitioned = std::ptr::eq(first, last);
    Ok(Some(Arc::new(HashAggregateExec::new(aggregation, Arc::clone(input), node, is_partitioned))))
}

/// The first stage of an aggregation, below the operators that bring its results to the last.
fn partial_below(plan: &Plan) -> Option<&AggregateExec> {
    let moves_rows = plan.is::<RepartitionExec>()
        || plan.is::<CoalescePartitionsExec>()
        || plan.is::<BarrierExec>();
    match plan.children()[..] {
        [input] if moves_rows && plan.fetch().is_none() => partial_below(input),
        _ => plan.downcast_ref::<AggregateExec>().filter(|it| *it.mode() == AggregateMode::Partial),
    }
}

/// Whether its partitions are those that an exchange on all its keys gives.
fn is_dealt_by_groups(last: &AggregateExec) -> bool {
    match last.input().output_partitioning() {
        Partitioning::Hash(keys, _) => {
            keys.iter().map(column_index).eq((0..last.group_expr().expr().len()).map(Some))
        }
        other => other.partition_count() == 1,
    }
}
