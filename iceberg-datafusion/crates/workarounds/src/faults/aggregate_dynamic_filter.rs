//! A running `min` or `max` prunes files that another aggregate of the query still needs.
//!
//! In `SELECT min(d), max(price * qty) FROM sales`, the least `d` so far becomes a filter of the scan,
//! though `max` must see every row. That filter is never made.

use std::sync::Arc;

use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;

use crate::rules::Plan;
use crate::rules::{self, PhysicalRule};
use crate::{Example, Fix, Workaround};

pub(super) const WORKAROUND: Workaround = Workaround {
    name: "aggregate_dynamic_filter",
    upstream: &["https://github.com/apache/datafusion/pull/24817"],
    fix: Fix::Session(|builder| {
        let rules = rules::physical(builder);
        rules::wrap(rules, "FilterPushdown(Post)", |rule| Arc::new(WithoutAggregates(rule)))
    }),
    examples: &[Example {
        sql: "COPY (SELECT value AS file, value AS n FROM generate_series(100, 199))
                TO '$DIR' STORED AS PARQUET PARTITIONED BY (file);
              CREATE EXTERNAL TABLE t STORED AS PARQUET LOCATION '$DIR';
              SELECT min(n), max(n + 1) FROM t",
        rows: &["100|200"],
    }],
};

/// Runs the rule with the setting off, whatever the session says.
#[derive(Debug)]
struct WithoutAggregates(PhysicalRule);

impl PhysicalOptimizerRule for WithoutAggregates {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        let mut config = config.clone();
        config.optimizer.enable_aggregate_dynamic_filter_pushdown = false;
        self.0.optimize(plan, &config)
    }

    fn name(&self) -> &str {
        self.0.name()
    }

    fn schema_check(&self) -> bool {
        self.0.schema_check()
    }
}
