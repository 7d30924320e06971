//! Sorts are left out or moved because of what DataFusion wrongly infers about their input.
//!
//! It keeps a column constant after an outer join or a `ROLLUP` has added NULLs, keeps two columns
//! equal above a `CUBE`, takes an order through expressions that do not keep it, and moves a sort below
//! an `OFFSET`. Rather than correct each inference, a [`BarrierExec`] hides them all from the operators
//! that would act on them: sorts, windows and aggregates. What a scan says of itself is still used.
//!
//! ```text
//! SortExec             SortExec
//!   HashJoinExec   =>    BarrierExec
//!                          HashJoinExec
//! ```

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::physical_expr::expressions::{Column, Literal};
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateInputMode};
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::SortMergeJoinExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};

use crate::barrier::BarrierExec;
use crate::rules::Plan;
use crate::{Example, Fix, Workaround, rules};

pub(super) const WORKAROUND: Workaround = Workaround {
    name: "derived_properties",
    upstream: &["https://github.com/apache/datafusion/pull/25408", "https://github.com/apache/datafusion/pull/24422", "https://github.com/apache/datafusion/pull/25526", "https://github.com/apache/datafusion/blob/55.3.0/datafusion/physical-expr/src/equivalence/properties/joins.rs"],
    fix: Fix::Session(|builder| {
        let rules = rules::physical(builder);
        let rule = rules::for_each_node("property_barriers", add_barriers);
        rules.insert(rules::position(rules, "EnsureRequirements")?, rule);
        Ok(())
    }),
    examples: &[
        Example {
            sql: "CREATE TABLE t (k INT) AS VALUES (1), (2), (3);
                  SELECT t.k, u.c FROM t LEFT JOIN (SELECT k, 7 AS c FROM t WHERE k > 2) u ON t.k = u.k
                  ORDER BY u.c, t.k",
            rows: &["3|7", "1|NULL", "2|NULL"],
        },
        Example {
            sql: "CREATE TABLE t (id INT, k INT) AS VALUES (1, 10), (2, 20), (3, 30);
                  SELECT id FROM (SELECT id, k FROM t ORDER BY k DESC OFFSET 1) ORDER BY id",
            rows: &["1", "2"],
        },
    ],
};

fn add_barriers(node: Plan) -> Result<Transformed<Plan>> {
    // An endless stream can only be ordered by what is known of it.
    if node.boundedness().is_unbounded() {
        return Ok(Transformed::no(node));
    }
    let hide = BarrierExec::hiding_properties;
    let mut inputs = Vec::new();
    for input in node.children() {
        let must_hide = may_mislead(&node, input)?;
        inputs.push(if must_hide { hide(Arc::clone(input)) } else { Arc::clone(input) });
    }
    let node = replace_children_if_necessary(node, inputs)?;
    let adds_totals = first_aggregation(&node).is_some_and(|it| it.group_expr().has_grouping_set());
    Ok(Transformed::yes(if adds_totals { hide(node) } else { node }))
}

fn may_mislead(node: &Plan, input: &Plan) -> Result<bool> {
    Ok(match first_aggregation(node) {
        Some(aggregate) if aggregate.group_expr().has_grouping_set() => true,
        // A window's sort is not in the plan yet.
        Some(_) => {
            !is_scan(input) && (claims_order(input) || input.exists(|it| Ok(is_window(it)))?)
        }
        None => {
            (node.is::<SortExec>() || node.is::<SortMergeJoinExec>() || is_window(node))
                && !is_scan(input)
        }
    })
}

/// The stage of an aggregation that reads the input's rows.
fn first_aggregation(node: &Plan) -> Option<&AggregateExec> {
    node.downcast_ref::<AggregateExec>()
        .filter(|aggregate| aggregate.mode().input_mode() == AggregateInputMode::Raw)
}

fn is_window(node: &Plan) -> bool {
    node.is::<WindowAggExec>() || node.is::<BoundedWindowAggExec>()
}

fn claims_order(plan: &Plan) -> bool {
    plan.output_ordering().is_some() || !plan.equivalence_properties().constants().is_empty()
}

fn equates_columns(plan: &Plan) -> bool {
    let mut classes = plan.equivalence_properties().eq_group().iter();
    classes.any(|class| class.iter().filter(|member| !member.is::<Literal>()).count() > 1)
}

/// Whether this is a scan, under filters and projections that infer no order from an expression.
fn is_scan(plan: &Plan) -> bool {
    match (plan.children().as_slice(), plan.downcast_ref::<ProjectionExec>()) {
        ([], _) => true,
        ([input], Some(projection)) => {
            let only_selects = projection.expr().iter().all(|output| output.expr.is::<Column>());
            (only_selects || !claims_order(plan)) && is_scan(input)
        }
        ([input], None) => plan.is::<FilterExec>() && !equates_columns(plan) && is_scan(input),
        _ => false,
    }
}
