//! Two timestamp literals count as equal whatever their zones, so of two expressions that differ only in that, one
//! is computed for both.
//!
//! The rules that share expressions leave alone what has timestamp literals of several zones.

use std::collections::HashSet;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::OptimizerConfig;

use crate::rules::{self, LogicalRule};
use crate::{Example, Fix, Workaround};

pub(super) const WORKAROUND: Workaround = Workaround {
    name: "timestamp_literals",
    upstream: &[
        "https://github.com/apache/datafusion/blob/55.3.0/datafusion/common/src/scalar/mod.rs",
    ],
    fix: Fix::Session(|builder| {
        let names = ["common_sub_expression_eliminate", "single_distinct_aggregation_to_group_by"];
        names.into_iter().try_for_each(|name| {
            rules::wrap(rules::logical(builder), name, |rule| rules::guarded(rule, in_one_zone))
        })
    }),
    examples: &[Example {
        sql: "SELECT CASE WHEN v > 0 THEN TIMESTAMP '2025-01-01' END AS a,
                CASE WHEN v > 0 THEN TIMESTAMP '2025-01-01' AT TIME ZONE '+00:00' END AS b
              FROM generate_series(1, 1) t(v)",
        rows: &["2025-01-01T00:00:00|2025-01-01T00:00:00Z"],
    }],
};

fn in_one_zone(
    rule: &LogicalRule,
    plan: LogicalPlan,
    config: &dyn OptimizerConfig,
) -> Result<Transformed<LogicalPlan>> {
    // A rule with no order is given the whole plan at once.
    let below = if rule.apply_order().is_some() {
        TreeNodeRecursion::Stop
    } else {
        TreeNodeRecursion::Continue
    };
    let mut zones = HashSet::new();
    plan.apply(|node| {
        node.apply_expressions(|expr| {
            expr.apply(|part| {
                if let Some(DataType::Timestamp(_, zone)) =
                    part.as_literal().map(|it| it.data_type())
                {
                    zones.insert(zone);
                }
                Ok(TreeNodeRecursion::Continue)
            })
        })?;
        Ok(below)
    })?;
    if zones.len() > 1 { Ok(Transformed::no(plan)) } else { rule.rewrite(plan, config) }
}
