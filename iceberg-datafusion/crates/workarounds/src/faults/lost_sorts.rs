//! The order of a sort is lost on its way up, or its first rows are the wrong ones.
//!
//! - A sort is removed if a projection above it drops its key, though a limit above that needs it. The limit is
//!   moved below the projection.
//! - A needless sort is removed after the exchanges above it were planned for its one partition. It goes first.
//! - Sorted rows are dealt out to partitions for a projection, and never merged again. They stay in one.
//! - A sort that keeps only its first rows compares lists and structs otherwise than it orders them. It keeps all,
//!   under a limit.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::physical_expr::Partitioning;
use datafusion::physical_optimizer::output_requirements::OutputRequirementExec;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::limit::{GlobalLimitExec, LocalLimitExec};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::unnest::UnnestExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};

use crate::barrier::BarrierExec;
use crate::rules::Plan;
use crate::{Example, Fix, Workaround, rules};

pub(super) const WORKAROUND: Workaround = Workaround {
    name: "lost_sorts",
    upstream: &["https://github.com/apache/datafusion/pull/25999"],
    fix: Fix::Session(|builder| {
        let rules = rules::physical(builder);
        rules.insert(0, rules::for_each_node("limits_on_sorts", lower_limit));
        rules.insert(1, rules::for_each_node("needless_sorts", drop_needless));
        let after = rules::position(rules, "EnsureRequirements")? + 1;
        rules.insert(after, rules::for_each_node("undivided_sorts", keep_together));
        rules.push(rules::for_each_node("nested_sort_keys", sort_all));
        Ok(())
    }),
    examples: &[
        Example {
            sql: "CREATE TABLE t (id INT, k INT) AS VALUES (1, 10), (2, 30), (3, 20);
                  SELECT sum(id) FROM (SELECT id FROM t ORDER BY k DESC OFFSET 1)",
            rows: &["4"],
        },
        Example {
            sql: "SET datafusion.execution.batch_size = 1; SET datafusion.execution.target_partitions = 1;
                  CREATE TABLE t (id INT, l INT[]) AS VALUES (1, [1, 2]);
                  INSERT INTO t VALUES (2, [1, NULL]); INSERT INTO t VALUES (3, [1, 3]);
                  SELECT id FROM t ORDER BY l DESC LIMIT 1",
            rows: &["2"],
        },
    ],
};

/// Whether this is a sort into one partition, under operators that pass `keeps_order`.
fn is_sorted(plan: &Plan, keeps_order: fn(&Plan) -> bool) -> bool {
    match plan.children().as_slice() {
        [input] if keeps_order(plan) => is_sorted(input, keeps_order),
        _ => {
            (plan.is::<SortExec>() || plan.is::<SortPreservingMergeExec>())
                && plan.output_partitioning().partition_count() == 1
        }
    }
}

fn lower_limit(node: Plan) -> Result<Transformed<Plan>> {
    let is_projection = |plan: &Plan| plan.is::<ProjectionExec>();
    let input = node.downcast_ref::<GlobalLimitExec>().map(GlobalLimitExec::input);
    let Some(projection) = input.filter(|it| is_projection(it) && is_sorted(it, is_projection))
    else {
        return Ok(Transformed::no(node));
    };
    let (projection, below) = (Arc::clone(projection), Arc::clone(projection.children()[0]));
    let limit = lower_limit(replace_children_if_necessary(node, vec![below])?)?.data;
    replace_children_if_necessary(projection, vec![limit]).map(Transformed::yes)
}

fn drop_needless(node: Plan) -> Result<Transformed<Plan>> {
    let is_window = node.is::<WindowAggExec>() || node.is::<BoundedWindowAggExec>();
    let ignores_order = node.is::<AggregateExec>()
        || node.is::<SortExec>()
        || node.is::<UnionExec>()
        || node.name().contains("Join")
        || is_window && node.required_input_ordering().iter().all(Option::is_some);
    if ignores_order { node.map_children(unsorted) } else { Ok(Transformed::no(node)) }
}

fn unsorted(plan: Plan) -> Result<Transformed<Plan>> {
    match plan.downcast_ref::<SortExec>() {
        Some(sort) if sort.fetch().is_none() => Ok(Transformed::yes(Arc::clone(sort.input()))),
        _ if plan.is::<ProjectionExec>() || plan.is::<FilterExec>() || plan.is::<UnnestExec>() => {
            plan.map_children(unsorted)
        }
        _ => Ok(Transformed::no(plan)),
    }
}

fn keep_together(node: Plan) -> Result<Transformed<Plan>> {
    let keeps_order = |plan: &Plan| {
        plan.is::<ProjectionExec>()
            || plan.is::<FilterExec>()
            || plan.is::<GlobalLimitExec>()
            || plan.is::<LocalLimitExec>()
            || plan.is::<CoalescePartitionsExec>()
            || plan.is::<BarrierExec>()
            || plan.is::<OutputRequirementExec>()
    };
    Ok(match node.downcast_ref::<RepartitionExec>() {
        Some(deal)
            if matches!(deal.partitioning(), Partitioning::RoundRobinBatch(_))
                && is_sorted(deal.input(), keeps_order) =>
        {
            Transformed::yes(Arc::clone(deal.input()))
        }
        _ => Transformed::no(node),
    })
}

fn sort_all(node: Plan) -> Result<Transformed<Plan>> {
    if let (Some(sort), Some(rows)) = (node.downcast_ref::<SortExec>(), node.fetch()) {
        for key in sort.expr() {
            if key.expr.data_type(&sort.input().schema())?.is_nested() {
                let all = Arc::new(sort.with_fetch(None));
                return Ok(Transformed::yes(Arc::new(LocalLimitExec::new(all, rows))));
            }
        }
    }
    Ok(Transformed::no(node))
}
