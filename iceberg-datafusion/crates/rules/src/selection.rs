//! Which optimizer rules run. An optional rule is kept only if it speeds up TPC-H, TPC-DS or pruning.
//!
//! docs/architecture.md lists them with their reasons. An application's own rules are left as they are.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::OptimizerConfig;
use datafusion::physical_expr::expressions::LambdaExpr;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use icesql_workarounds::rules::{self, LogicalRule, PhysicalRule};
use icesql_workarounds::set_operation_all::MirroredSemiJoins;

use super::options::rewrites_are_on;
use super::restricted::{
    CommonSubexpressions, CountsFromScans, only_distinct_aggregates, only_flattening,
};
use super::{
    Plan, aggregate, decimal, filter, hash_join, joins, limits, pushdown, shared, simplify, window,
    yielding,
};

const REMOVED_LOGICAL: [&str; 13] = [
    "rewrite_set_comparison",
    "decorrelate_predicate_subquery",
    "scalar_subquery_to_join",
    "decorrelate_lateral_join",
    "unions_to_filter",
    "eliminate_join",
    "extract_equijoin_predicate",
    "eliminate_filter",
    "eliminate_cross_join",
    "propagate_empty_relation",
    "filter_null_join_keys",
    "eliminate_outer_join",
    "eliminate_group_by_constant",
];

const OPTIONAL_LOGICAL: [&str; 8] = [
    "optimize_unions",
    "push_down_limit",
    "predicate_pushdown",
    "single_distinct_aggregation_to_group_by",
    "common_sub_expression_eliminate",
    "optimize_projections",
    "shifted_sums",
    "struct_fields",
];

const REMOVED_PHYSICAL: [&str; 8] = [
    "LimitedDistinctAggregation",
    "WindowTopN",
    "OptimizeAggregateOrder",
    "LimitAggregation",
    "LimitPushPastWindows",
    "HashJoinBuffering",
    "LimitPushdown",
    "TopKRepartition",
];

const OPTIONAL_PHYSICAL: [&str; 16] = [
    "aggregate_statistics",
    "join_order",
    "narrow_decimals",
    "FilterPushdown",
    "CombinePartialFinalAggregate",
    "ProjectionPushdown",
    "sorted_scans",
    "PushdownSort",
    "FilterPushdown(Post)",
    "limited_filters",
    "adaptive_filters",
    "windows",
    "grand_totals",
    "hash_aggregates",
    "hash_joins",
    "external_sorts",
];

/// These renumber the columns of what they move, and lose track of a lambda's parameters among them.
const MOVE_EXPRESSIONS: [&str; 4] =
    ["FilterPushdown", "ProjectionPushdown", "PushdownSort", "FilterPushdown(Post)"];

pub(super) fn select_logical(
    builder: &mut SessionStateBuilder,
    struct_fields: LogicalRule,
) -> Result<()> {
    let rules = rules::logical(builder);
    rules.retain(|rule| !REMOVED_LOGICAL.contains(&rule.name()));
    rules::wrap(rules, "simplify_expressions", |_| Arc::new(simplify::Simplify))?;
    rules::wrap(rules, "optimize_unions", |rule| rules::guarded(rule, only_flattening))?;
    rules::wrap(rules, "push_down_filter", |_| Arc::new(pushdown::PredicatePushdown))?;
    rules::wrap(rules, "single_distinct_aggregation_to_group_by", |rule| {
        rules::guarded(rule, only_distinct_aggregates)
    })?;
    rules::wrap(rules, "common_sub_expression_eliminate", |rule| {
        Arc::new(CommonSubexpressions(rule))
    })?;
    rules.insert(
        rules::position(rules, "common_sub_expression_eliminate")?,
        Arc::new(super::shifted_sums::ShiftedSums),
    );
    rules.push(struct_fields);
    rules.push(Arc::new(MirroredSemiJoins));
    OPTIONAL_LOGICAL
        .iter()
        .try_for_each(|name| rules::wrap(rules, name, |rule| rules::guarded(rule, optional)))
}

pub(super) fn select_physical(
    builder: &mut SessionStateBuilder,
    sorted_scans: PhysicalRule,
) -> Result<()> {
    let rules = rules::physical(builder);
    rules.retain(|rule| !REMOVED_PHYSICAL.contains(&rule.name()));
    rules::wrap(rules, "aggregate_statistics", |rule| Arc::new(CountsFromScans(rule)))?;
    let after_joins = rules::position(rules, "join_selection")? + 1;
    rules.insert(after_joins, Arc::new(decimal::NarrowDecimals));
    rules.insert(after_joins, Arc::new(joins::JoinOrder));
    rules.insert(rules::position(rules, "EnsureRequirements")?, Arc::new(window::Windows));
    rules.insert(rules::position(rules, "PushdownSort")?, sorted_scans);
    rules.push(Arc::new(limits::LimitedFilters));
    // Last, so that DataFusion's rules never meet operators that they do not know.
    rules.push(Arc::new(window::GrandTotals));
    rules.push(Arc::new(aggregate::HashAggregates));
    rules.push(Arc::new(filter::AdaptiveFilters));
    rules.push(Arc::new(hash_join::HashJoins));
    rules.push(Arc::new(super::sort::ExternalSorts));
    rules.push(Arc::new(yielding::YieldingJoins));
    OPTIONAL_PHYSICAL
        .iter()
        .try_for_each(|name| rules::wrap(rules, name, |rule| Arc::new(Optional(rule))))
}

/// Its rules must be the first and the last of all.
pub(super) fn add_sharing(
    builder: &mut SessionStateBuilder,
    is_repeatable: fn(&dyn datafusion::catalog::TableProvider) -> bool,
) {
    rules::logical(builder).insert(0, Arc::new(crate::shared_ctes::SharedCtes(is_repeatable)));
    rules::physical(builder).push(Arc::new(shared::ShowSharedPlans));
}

fn optional(
    rule: &LogicalRule,
    plan: LogicalPlan,
    config: &dyn OptimizerConfig,
) -> Result<Transformed<LogicalPlan>> {
    match rewrites_are_on(&config.options()) {
        true => rule.rewrite(plan, config),
        false => Ok(Transformed::no(plan)),
    }
}

fn has_lambda(plan: &Plan) -> Result<bool> {
    plan.exists(|node| {
        let search = node.apply_expressions(&mut |expr| {
            Ok(if expr.exists(|part| Ok(part.is::<LambdaExpr>()))? {
                TreeNodeRecursion::Stop
            } else {
                TreeNodeRecursion::Continue
            })
        });
        Ok(search? == TreeNodeRecursion::Stop)
    })
}

/// A physical rule that `SET icesql.optional_rewrites = false` switches off.
#[derive(Debug)]
struct Optional(PhysicalRule);

impl PhysicalOptimizerRule for Optional {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        let runs = rewrites_are_on(config)
            && !(MOVE_EXPRESSIONS.contains(&self.name()) && has_lambda(&plan)?);
        if runs { self.0.optimize(plan, config) } else { Ok(plan) }
    }

    fn name(&self) -> &str {
        self.0.name()
    }

    fn schema_check(&self) -> bool {
        self.0.schema_check()
    }
}
