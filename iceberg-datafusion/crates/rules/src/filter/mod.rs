//! Filters that adapt while the query runs, and that learn a join's keys from its build side.
//!
//! A hash join reads its build side first. [`CollectKeysExec`] turns those keys into a bitmap, and
//! the probe side's scans are filtered by it before their rows are copied, joined or aggregated.
//! For `part JOIN (SELECT key, avg(x) .. GROUP BY key)`, only the wanted groups are computed.
//!
//! ```text
//! SELECT * FROM part JOIN (SELECT key, avg(x) FROM item GROUP BY key) USING (key)
//!
//! HashJoinExec            HashJoinExec
//!   part                    CollectKeysExec
//!   AggregateExec    =>       part
//!     item                  AggregateExec
//!                             AdaptiveFilterExec: key is among the collected keys
//!                               item
//! ```

mod collect;
mod conjunction;
mod exec;
mod key_set;

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{JoinType, NullEquality};
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::union::{InterleaveExec, UnionExec};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, Partitioning};
use icesql_workarounds::BarrierExec;

use self::collect::{CollectKeysExec, JoinKeys};
use self::conjunction::KeyTest;
pub(crate) use self::exec::AdaptiveFilterExec;
use self::key_set::KeySet;
use super::Plan;
use super::expressions::column_index;
use crate::aggregate::HashAggregateExec;

/// A key filter sinks through at most this many operators.
const MAX_DEPTH: usize = 64;

/// The rule.
#[derive(Debug)]
pub(super) struct AdaptiveFilters;

impl PhysicalOptimizerRule for AdaptiveFilters {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        let plan = plan.transform_up(|node| {
            let adaptive = node
                .downcast_ref::<FilterExec>()
                .map(AdaptiveFilterExec::replacing)
                .transpose()?
                .flatten();
            Ok(adaptive.map_or(Transformed::no(node), |filter| Transformed::yes(Arc::new(filter))))
        })?;
        if !config.optimizer.enable_join_dynamic_filter_pushdown {
            return Ok(plan.data);
        }
        let mut filters = 0;
        plan.data
            .transform_down(|node| {
                // Each round of a recursive query builds on other rows.
                if node.is::<RecursiveQueryExec>() {
                    return Ok(Transformed::new(node, false, TreeNodeRecursion::Jump));
                }
                let filtered = with_key_filters(&node, &mut filters)?;
                Ok(filtered.map_or(Transformed::no(node), Transformed::yes))
            })
            .data()
    }

    fn name(&self) -> &str {
        "adaptive_filters"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// Adds a filter for each key of a join that ignores probe rows without a match.
fn with_key_filters(node: &Plan, filters: &mut usize) -> Result<Option<Plan>> {
    use JoinType::{Inner, Left, LeftAnti, LeftMark, LeftSemi, RightSemi};
    let Some(join) = node.downcast_ref::<HashJoinExec>() else { return Ok(None) };
    let ignores_unmatched =
        matches!(join.join_type(), Inner | Left | LeftSemi | LeftAnti | LeftMark | RightSemi)
            && join.null_equality() == NullEquality::NullEqualsNothing
            && !join.null_aware;
    // A filter holds rows back until they fill a batch.
    let wants_rows_early = join.fetch().is_some() || node.boundedness().is_unbounded();
    if !ignores_unmatched || wants_rows_early {
        return Ok(None);
    }
    let (mut build, mut probe) = (Arc::clone(join.left()), Arc::clone(join.right()));
    for (left, right) in join.on() {
        let Some((left, right)) = column_index(left).zip(column_index(right)) else { continue };
        let key_type = build.schema().field(left).data_type().clone();
        if KeySet::supports(&key_type) && probe.schema().field(right).data_type() == &key_type {
            *filters += 1;
            let keys =
                Arc::new(JoinKeys::new(*filters, build.output_partitioning().partition_count()));
            build = Arc::new(CollectKeysExec::new(build, left, Arc::clone(&keys)));
            probe = sink(probe, KeyTest { column: right, keys, feeds_aggregate: false }, 0)?;
        }
    }
    replace_children_if_necessary(Arc::clone(node), vec![build, probe]).map(Some)
}

/// Applies `test`, which names an output column of `plan`, as far down in it as is safe.
fn sink(plan: Plan, test: KeyTest, depth: usize) -> Result<Plan> {
    let sources =
        |plan: &Plan, column| if depth < MAX_DEPTH { sources(plan, column) } else { vec![] };
    if let Some(filter) = plan.downcast_ref::<AdaptiveFilterExec>() {
        let column = filter.input_column(test.column);
        if sources(filter.input(), column).is_empty() {
            return Ok(Arc::new(filter.with_key_test(KeyTest { column, ..test })));
        }
    }
    let sources = sources(&plan, test.column);
    if sources.is_empty() {
        return Ok(Arc::new(AdaptiveFilterExec::keeping_all(plan).with_key_test(test)));
    }
    let feeds_aggregate =
        test.feeds_aggregate || plan.is::<AggregateExec>() || plan.is::<HashAggregateExec>();
    let mut children: Vec<_> = plan.children().into_iter().cloned().collect();
    for (child, column) in sources {
        let test = KeyTest { column, keys: Arc::clone(&test.keys), feeds_aggregate };
        children[child] = sink(Arc::clone(&children[child]), test, depth + 1)?;
    }
    replace_children_if_necessary(plan, children)
}

/// The inputs, each with a column, in which dropping the rows that hold some value has no other
/// effect on `plan` than dropping rows that hold that value in `column`.
fn sources(plan: &Plan, column: usize) -> Vec<(usize, usize)> {
    let of_only_input =
        |source: Option<usize>| source.map(|source| (0, source)).into_iter().collect();
    if plan.fetch().is_some() {
        vec![]
    } else if let Some(filter) = plan.downcast_ref::<AdaptiveFilterExec>() {
        vec![(0, filter.input_column(column))]
    } else if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        of_only_input(column_index(&projection.expr()[column].expr))
    } else if let Some(aggregate) = plan.downcast_ref::<AggregateExec>() {
        let groups = aggregate.group_expr();
        let is_plain = groups.is_single() && aggregate.limit_options().is_none();
        of_only_input(
            groups.expr().get(column).filter(|_| is_plain).and_then(|(key, _)| column_index(key)),
        )
    } else if let Some(aggregate) = plan.downcast_ref::<HashAggregateExec>() {
        of_only_input(aggregate.key_source(column))
    } else if let Some(join) = plan.downcast_ref::<HashJoinExec>() {
        join_sources(join, column)
    } else if let Some(repartition) = plan.downcast_ref::<RepartitionExec>() {
        // Dealing out a scan's batches is what makes the filter above it parallel.
        let deals_out_scan = matches!(repartition.partitioning(), Partitioning::RoundRobinBatch(_))
            && repartition.input().children().is_empty();
        of_only_input((!deals_out_scan).then_some(column))
    } else if only_moves_rows(plan) {
        (0..plan.children().len()).map(|child| (child, column)).collect()
    } else {
        vec![]
    }
}

fn only_moves_rows(plan: &Plan) -> bool {
    plan.is::<CoalescePartitionsExec>()
        || plan.is::<BarrierExec>()
        || plan.is::<SortExec>()
        || plan.is::<SortPreservingMergeExec>()
        || plan.is::<UnionExec>()
        || plan.is::<InterleaveExec>()
}

fn join_sources(join: &HashJoinExec, column: usize) -> Vec<(usize, usize)> {
    use JoinType::{
        Full, Inner, Left, LeftAnti, LeftMark, LeftSemi, Right, RightAnti, RightMark, RightSemi,
    };
    let column = join.projection.as_ref().map_or(column, |projection| projection[column]);
    let widths = [join.left(), join.right()].map(|side| side.schema().fields().len());
    let (side, column) = match join.join_type() {
        Inner | Left | LeftSemi | LeftAnti | LeftMark if column < widths[0] => (0, column),
        Inner | Right if column >= widths[0] => (1, column - widths[0]),
        RightSemi | RightAnti | RightMark if column < widths[1] => (1, column),
        // The join itself makes this column's nulls, or its marks.
        Inner | Left | Right | Full | LeftSemi | LeftAnti | LeftMark | RightSemi | RightAnti
        | RightMark => return vec![],
    };
    let mut sources = vec![(side, column)];
    if matches!(join.join_type(), Inner | LeftSemi | RightSemi) {
        let keys = join.on().iter().map(|(left, right)| [column_index(left), column_index(right)]);
        let equal = keys.filter(|key| key[side] == Some(column)).find_map(|key| key[1 - side]);
        sources.extend(equal.map(|equal| (1 - side, equal)));
    }
    sources
}
