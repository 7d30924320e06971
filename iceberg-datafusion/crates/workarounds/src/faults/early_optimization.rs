//! `PREPARE` optimizes its query before the analyzer has run, though the rules rely on coerced types.
//!
//! Every rule leaves such a plan alone. `EXECUTE` analyzes and optimizes it as usual.

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::OptimizerConfig;

use crate::rules::{self, LogicalRule};
use crate::{Example, Fix, Workaround};

pub(super) const WORKAROUND: Workaround = Workaround {
    name: "early_optimization",
    upstream: &[
        "https://github.com/apache/datafusion/blob/55.3.0/datafusion/core/src/execution/context/mod.rs",
    ],
    fix: Fix::Session(|builder| {
        for rule in rules::logical(builder) {
            *rule = rules::guarded(Arc::clone(rule), after_analysis);
        }
        Ok(())
    }),
    examples: &[Example {
        sql: "CREATE TABLE t (k INT) AS VALUES (1), (2);
              PREPARE q AS SELECT k FROM t WHERE k = 1 AND k = '1'; EXECUTE q",
        rows: &["1"],
    }],
};

fn after_analysis(
    rule: &LogicalRule,
    plan: LogicalPlan,
    config: &dyn OptimizerConfig,
) -> Result<Transformed<LogicalPlan>> {
    // Only PREPARE runs the rules with neither a session nor a start time.
    if config.function_registry().is_none() && config.query_execution_start_time().is_none() {
        return Ok(Transformed::no(plan));
    }
    rule.rewrite(plan, config)
}
