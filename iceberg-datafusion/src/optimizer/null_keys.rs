//! Keeps `=` and `IS NOT DISTINCT FROM` apart in joins.
//!
//! A join has one setting for whether NULL keys match. DataFusion adds `=` keys to a join in which they
//! do, and gives all of a tree of inner joins the setting of the topmost.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::common::{JoinType, NullEquality};
use datafusion::error::Result;
use datafusion::logical_expr::{Join, LogicalPlan};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

type Rule = Arc<dyn OptimizerRule + Send + Sync>;

/// The same rule, which passes such joins by if it is one of the two at fault.
pub(super) fn guard(rule: Rule) -> Rule {
    let skips = match rule.name() {
        "extract_equijoin_predicate" => |plan: &LogicalPlan| Ok(matching_nulls(plan).is_some()),
        // It is given the whole plan at once.
        "eliminate_cross_join" => |plan: &LogicalPlan| {
            let search = plan.apply_with_subqueries(|node| {
                Ok(match matching_nulls(node).map(|join| join.join_type) {
                    Some(JoinType::Inner) => TreeNodeRecursion::Stop,
                    _ => TreeNodeRecursion::Continue,
                })
            });
            Ok(search? == TreeNodeRecursion::Stop)
        },
        _ => return rule,
    };
    Arc::new(Guarded { rule, skips })
}

fn matching_nulls(plan: &LogicalPlan) -> Option<&Join> {
    let LogicalPlan::Join(join) = plan else { return None };
    (join.null_equality == NullEquality::NullEqualsNull).then_some(join)
}

#[derive(Debug)]
struct Guarded {
    rule: Rule,
    skips: fn(&LogicalPlan) -> Result<bool>,
}

impl OptimizerRule for Guarded {
    fn name(&self) -> &str {
        self.rule.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.rule.apply_order()
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        if (self.skips)(&plan)? {
            Ok(Transformed::no(plan))
        } else {
            self.rule.rewrite(plan, config)
        }
    }
}
