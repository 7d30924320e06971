//! Four of DataFusion's rules, each confined to the plans that it is kept for.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::{Aggregate, EmptyRelation, Expr, LogicalPlan, Projection};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateInputMode};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::union::UnionExec;
use icesql_workarounds::rules::{LogicalRule, PhysicalRule};
use icesql_workarounds::tree::mentions;

use super::Plan;
use super::expressions::column_index;

/// `SELECT g, count(DISTINCT x) .. GROUP BY g` groups by `g, x` first. Beside an aggregate without DISTINCT
/// the rule would aggregate that one twice, which changes the type of a decimal sum.
///
/// ```text
/// Aggregate: groupBy=[g], aggr=[count(DISTINCT x)]   =>   Aggregate: groupBy=[g], aggr=[count(x)]
///                                                           Aggregate: groupBy=[g, x]
/// ```
pub(super) fn only_distinct_aggregates(
    rule: &LogicalRule,
    plan: LogicalPlan,
    config: &dyn OptimizerConfig,
) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Aggregate(aggregate) = &plan else { return Ok(Transformed::no(plan)) };
    let calls: Vec<_> = aggregate.aggr_expr.iter().map(|call| call.clone().unalias()).collect();
    let is_distinct = |call: &Expr| match call {
        Expr::AggregateFunction(call) => call.params.distinct && call.params.args.len() == 1,
        _ => false,
    };
    if calls.is_empty() || !calls.iter().all(is_distinct) {
        return Ok(Transformed::no(plan));
    }
    // The rule does not look inside an alias.
    let Ok(bare) =
        Aggregate::try_new(Arc::clone(&aggregate.input), aggregate.group_expr.clone(), calls)
    else {
        return Ok(Transformed::no(plan));
    };
    let grouped = rule.rewrite(LogicalPlan::Aggregate(bare), config)?;
    if !grouped.transformed {
        return Ok(Transformed::no(plan));
    }
    let renamed = grouped.data.schema().iter().zip(plan.schema().iter());
    let renamed = renamed
        .map(|(new, (table, old))| Expr::from(new).alias_qualified(table.cloned(), old.name()));
    let renamed = Projection::try_new(renamed.collect(), Arc::new(grouped.data))?;
    Ok(Transformed::yes(LogicalPlan::Projection(renamed)))
}

/// Flattens a union of unions. The rule would also move projections and DISTINCT, and lose the names of columns.
///
/// ```text
/// SELECT * FROM a UNION ALL SELECT * FROM b UNION ALL SELECT * FROM c
///
/// Union(Union(a, b), c)   =>   Union(a, b, c)
/// ```
pub(super) fn only_flattening(
    _: &LogicalRule,
    plan: LogicalPlan,
    _: &dyn OptimizerConfig,
) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Union(mut union) = plan else { return Ok(Transformed::no(plan)) };
    let count = union.inputs.len();
    let branches = |input: Arc<LogicalPlan>| match input.as_ref() {
        LogicalPlan::Union(inner) => inner.inputs.clone(),
        _ => vec![input],
    };
    union.inputs = union.inputs.into_iter().flat_map(branches).collect();
    let is_flattened = union.inputs.len() > count;
    Ok(Transformed::new_transformed(LogicalPlan::Union(union), is_flattened))
}

/// Computes once what a projection or an aggregate repeats, as in TPC-H 1. In a filter, or beside an
/// aggregate's FILTER, that could evaluate an expression for rows that a condition keeps from it.
///
/// ```text
/// SELECT sum(a * b), avg(a * b) FROM t
///
/// Aggregate: sum(a * b), avg(a * b)   =>   Aggregate: sum(c), avg(c)
///                                            Projection: a * b AS c
/// ```
#[derive(Debug)]
pub(super) struct CommonSubexpressions(pub(super) LogicalRule);

impl OptimizerRule for CommonSubexpressions {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let is_risky = |part: &Expr| match part {
            Expr::AggregateFunction(call) => call.params.filter.is_some(),
            _ => matches!(part, Expr::GroupingSet(_) | Expr::Lambda(_)),
        };
        if !matches!(plan, LogicalPlan::Projection(_) | LogicalPlan::Aggregate(_))
            || mentions(&plan, is_risky)?
        {
            return Ok(Transformed::no(plan));
        }
        // The rule would go on to the nodes below, so it is shown none.
        let mut input = None;
        let alone = plan.map_children(|child| {
            let schema = Arc::clone(child.schema());
            input = Some(child);
            Ok(Transformed::yes(LogicalPlan::EmptyRelation(EmptyRelation {
                produce_one_row: false,
                schema,
            })))
        });
        let rewritten = self.0.rewrite(alone.data()?, config)?;
        let whole = rewritten
            .data
            .transform_up(|node| Ok(input.take().map_or(Transformed::no(node), Transformed::yes)));
        Ok(Transformed::new_transformed(whole.data()?, rewritten.transformed))
    }
}

/// Answers `count`, `min` and `max` from statistics, but only from a scan's own. What other operators derive
/// is not always as exact as it claims.
///
/// ```text
/// SELECT count(*) FROM t
///
/// AggregateExec: count(*)        ProjectionExec: 1000
///   DataSourceExec          =>     PlaceholderRowExec
/// ```
#[derive(Debug)]
pub(super) struct CountsFromScans(pub(super) PhysicalRule);

impl PhysicalOptimizerRule for CountsFromScans {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        plan.transform_down(|node| match aggregates_scans(&node) {
            true => self.0.optimize(node, config).map(Transformed::yes),
            false => Ok(Transformed::no(node)),
        })
        .data()
    }

    fn name(&self) -> &str {
        self.0.name()
    }

    fn schema_check(&self) -> bool {
        self.0.schema_check()
    }
}

fn aggregates_scans(node: &Plan) -> bool {
    node.downcast_ref::<AggregateExec>().is_some_and(|aggregate| {
        match aggregate.mode().input_mode() {
            AggregateInputMode::Partial => aggregates_scans(aggregate.input()),
            AggregateInputMode::Raw => only_scans(aggregate.input()),
        }
    })
}

fn only_scans(plan: &Plan) -> bool {
    let only_selects = |projection: &ProjectionExec| {
        projection.expr().iter().all(|output| column_index(&output.expr).is_some())
    };
    let passes_rows = plan.is::<UnionExec>() || plan.downcast_ref().is_some_and(only_selects);
    plan.children().into_iter().all(|child| passes_rows && only_scans(child))
}
