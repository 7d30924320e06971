//! A column that is constant on one side of an outer join is NULL where that side has no match. So is a
//! constant key in the totals of a `ROLLUP`.
//!
//! DataFusion takes it to be constant still, and so leaves out sorts by it.

use std::fmt;
use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{JoinType, Statistics};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExprRef};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::execution_plan::{CardinalityEffect, replace_children_if_necessary};
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec, SortMergeJoinExec};
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::statistics::{ChildStats, StatisticsArgs};
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
};

use super::Plan;
use crate::error::only_child;

/// Hides those constants, under every operator that cares about order. It runs before all other rules.
#[derive(Debug)]
pub(super) struct PaddedConstants;

impl PhysicalOptimizerRule for PaddedConstants {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        let rewritten = plan.transform_down(|node| {
            if !cares_about_order(&node) {
                return Ok(Transformed::no(node));
            }
            let hidden = node.transform_up(hide_constants)?;
            Ok(Transformed { tnr: TreeNodeRecursion::Jump, ..hidden })
        });
        rewritten.data()
    }

    fn name(&self) -> &str {
        "padded_constants"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn cares_about_order(node: &Plan) -> bool {
    node.is::<SortExec>()
        || node.is::<AggregateExec>()
        || node.is::<WindowAggExec>()
        || node.is::<BoundedWindowAggExec>()
        || node.required_input_ordering().iter().any(Option::is_some)
}

fn hide_constants(node: Plan) -> Result<Transformed<Plan>> {
    let kind = (node.downcast_ref::<HashJoinExec>().map(|join| *join.join_type()))
        .or(node.downcast_ref::<NestedLoopJoinExec>().map(|join| *join.join_type()))
        .or(node.downcast_ref::<SortMergeJoinExec>().map(SortMergeJoinExec::join_type));
    let has_totals = node
        .downcast_ref::<AggregateExec>()
        .is_some_and(|node| node.group_expr().has_grouping_set());
    let padded = match kind {
        None if has_totals => [true, false],
        Some(JoinType::Left) => [false, true],
        Some(JoinType::Right) => [true, false],
        Some(JoinType::Full) => [true, true],
        _ => return Ok(Transformed::no(node)),
    };
    let side = |(input, is_padded): (&Plan, bool)| match is_padded
        && !input.equivalence_properties().constants().is_empty()
    {
        true => Arc::new(VaryingExec::new(Arc::clone(input))),
        false => Arc::clone(input),
    };
    let sides = node.children().into_iter().zip(padded).map(side).collect();
    replace_children_if_necessary(node, sides).map(Transformed::yes)
}

/// Gives the rows of its input, and tells nothing about their values or order.
#[derive(Debug)]
struct VaryingExec {
    input: Plan,
    properties: Arc<PlanProperties>,
}

impl VaryingExec {
    fn new(input: Plan) -> Self {
        let nothing = EquivalenceProperties::new(input.schema());
        let properties = PlanProperties::clone(input.properties()).with_eq_properties(nothing);
        Self { input, properties: Arc::new(properties) }
    }
}

impl DisplayAs for VaryingExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for VaryingExec {
    fn name(&self) -> &str {
        "VaryingExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn cardinality_effect(&self) -> CardinalityEffect {
        CardinalityEffect::Equal
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        vec![ChildStats::At(partition)]
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        Ok(Arc::clone(&inputs[0]))
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self::new(only_child(children)?)))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        self.input.execute(partition, context)
    }
}
