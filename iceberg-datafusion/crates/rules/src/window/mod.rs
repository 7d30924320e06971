//! Window functions, a column at a time.
//!
//! Rows are dealt out to buckets by their partition. Each bucket is sorted alone, by keys packed into integers, and
//! each function is computed for all its partitions at once. Aggregates of whole partitions need no sort, and under a
//! filter on a rank only the first rows of each partition are sorted.
//!
//! ```text
//! SELECT * FROM t QUALIFY row_number() OVER (PARTITION BY k ORDER BY ts DESC) = 1
//!
//! FilterExec: n = 1              FilterExec: n = 1
//!   BoundedWindowAggExec    =>     WindowExec: top=1
//! ```

mod buckets;
mod definition;
mod exec;
mod frames;
mod functions;
mod top;

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, CastExpr, Literal};
use datafusion::physical_expr::{PhysicalExprRef, split_conjunction};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};

use self::definition::Window;
use self::exec::WindowExec;
use crate::Plan;
use crate::expressions::column_index;

/// The rule for windows with keys. It runs before DataFusion adds a sort and an exchange for them.
#[derive(Debug)]
pub(super) struct Windows;

impl PhysicalOptimizerRule for Windows {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        let rewrite = |node: Plan| {
            if let Some(window) = window_of(&node)?.filter(Window::has_keys) {
                let splits =
                    config.optimizer.repartition_windows && !window.partition_by.is_empty();
                let partitions = if splits { config.execution.target_partitions } else { 1 };
                return Ok(Transformed::yes(WindowExec::dealing(window, &node, partitions)));
            }
            let Some(filter) = node.downcast_ref::<FilterExec>() else {
                return Ok(Transformed::no(node));
            };
            let mut input = Arc::clone(filter.input());
            for (rank, highest) in
                split_conjunction(filter.predicate()).into_iter().filter_map(bound)
            {
                input = with_top(input, rank, highest)?;
            }
            replace_children_if_necessary(node, vec![input]).map(Transformed::yes)
        };
        plan.transform_up(rewrite).data()
    }

    fn name(&self) -> &str {
        "windows"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// The rule for aggregates `OVER ()`. It runs once the plan has settled in what order their rows come, and keeps that.
#[derive(Debug)]
pub(super) struct GrandTotals;

impl PhysicalOptimizerRule for GrandTotals {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        let rewrite = |node: Plan| {
            let is_one_stream =
                node.children().iter().all(|it| it.output_partitioning().partition_count() == 1);
            let window = window_of(&node)?
                .filter(|it| is_one_stream && !it.has_keys() && it.has_only_totals());
            Ok(match window {
                Some(window) => Transformed::yes(WindowExec::in_place(window, &node)),
                None => Transformed::no(node),
            })
        };
        plan.transform_up(rewrite).data()
    }

    fn name(&self) -> &str {
        "grand_totals"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn window_of(node: &Plan) -> Result<Option<Window>> {
    let (calls, input) =
        match (node.downcast_ref::<WindowAggExec>(), node.downcast_ref::<BoundedWindowAggExec>()) {
            (Some(window), _) => (window.window_expr(), window.input()),
            (_, Some(window)) => (window.window_expr(), window.input()),
            _ => return Ok(None),
        };
    if input.boundedness().is_unbounded() {
        return Ok(None);
    }
    Window::of(calls, input.schema(), node.schema())
}

/// The expression that a condition keeps at or below some number, and that number.
fn bound(condition: &PhysicalExprRef) -> Option<(&PhysicalExprRef, usize)> {
    let comparison = condition.downcast_ref::<BinaryExpr>()?;
    let (value, operator, limit) = match comparison.left().is::<Literal>() {
        true => (comparison.right(), comparison.op().swap()?, comparison.left()),
        false => (comparison.left(), *comparison.op(), comparison.right()),
    };
    let limit = match *limit.downcast_ref::<Literal>()?.value() {
        ScalarValue::Int64(limit) => usize::try_from(limit?).ok()?,
        ScalarValue::UInt64(limit) => usize::try_from(limit?).ok()?,
        _ => return None,
    };
    match operator {
        Operator::Eq | Operator::LtEq => Some((value, limit)),
        Operator::Lt => Some((value, limit.checked_sub(1)?)),
        _ => None,
    }
}

/// Tells the window that computes `rank`, if it is right below, that no higher one is wanted.
fn with_top(plan: Plan, rank: &PhysicalExprRef, highest: usize) -> Result<Plan> {
    let cast = rank.downcast_ref::<CastExpr>().filter(|cast| *cast.cast_type() == DataType::Int64);
    let Some(column) = column_index(cast.map_or(rank, CastExpr::expr)) else { return Ok(plan) };
    if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        let input =
            with_top(Arc::clone(projection.input()), &projection.expr()[column].expr, highest)?;
        return replace_children_if_necessary(plan, vec![input]);
    }
    let limited = plan.downcast_ref::<WindowExec>().and_then(|it| it.with_top(column, highest));
    Ok(limited.unwrap_or(plan))
}
