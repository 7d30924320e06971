//! The two analyzer rules that apply the workarounds for logical plans, each in one walk.

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::AnalyzerRule;

use crate::tree::{input_schema, map_named};
use crate::{ExprFix, PlanFix};

#[derive(Debug)]
pub(crate) struct PlanFixes(pub(crate) Vec<PlanFix>);

impl AnalyzerRule for PlanFixes {
    fn name(&self) -> &str {
        "plan_workarounds"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let fix_node = |node| {
            self.0.iter().try_fold(Transformed::no(node), |node, fix| node.transform_data(fix))
        };
        plan.transform_up_with_subqueries(fix_node).data()
    }
}

#[derive(Debug)]
pub(crate) struct ExprFixes(pub(crate) Vec<ExprFix>);

impl AnalyzerRule for ExprFixes {
    fn name(&self) -> &str {
        "expression_workarounds"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let fix_node = |node: LogicalPlan| {
            let schema = input_schema(&node)?;
            map_named(node, |expr| {
                expr.transform_up(|mut part| {
                    let mut changed = false;
                    for fix in &self.0 {
                        changed |= fix(&mut part, &schema)?;
                    }
                    Ok(Transformed::new_transformed(part, changed))
                })
            })
        };
        plan.transform_up_with_subqueries(fix_node).data()
    }
}
