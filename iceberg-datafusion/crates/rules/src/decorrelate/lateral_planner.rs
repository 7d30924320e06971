//! Marks a `LATERAL` query as such in the plan. DataFusion does not if only a subquery within it mentions
//! the tables beside it.

use std::sync::Arc;

use datafusion::common::Spans;
use datafusion::common::tree_node::TreeNode;
use datafusion::error::Result;
use datafusion::logical_expr::planner::{
    PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::logical_expr::{LogicalPlan, Subquery};
use datafusion::sql::sqlparser::ast::TableFactor;

#[derive(Debug)]
pub(crate) struct LateralPlanner;

impl RelationPlanner for LateralPlanner {
    fn plan_relation(
        &self,
        factor: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        let TableFactor::Derived { lateral: true, subquery, alias, sample } = factor else {
            return Ok(RelationPlanning::Original(factor.into()));
        };
        // The tables beside it are already in scope.
        let mut plan =
            context.plan(TableFactor::Derived { lateral: false, subquery, alias: None, sample })?;
        if plan.exists(super::has_subquery)? {
            let outer_ref_columns = plan.all_out_ref_exprs();
            let subquery = Arc::new(plan);
            plan = LogicalPlan::Subquery(Subquery {
                subquery,
                outer_ref_columns,
                spans: Spans::new(),
            });
        }
        Ok(RelationPlanning::Planned(PlannedRelation::new(plan, alias).into()))
    }
}
