//! A pushed-down filter is applied to another column of the same name.
//!
//! DataFusion 55 finds a pushed filter's columns in each operator's input by name, and physical
//! names carry no table. In `a JOIN b ON .. JOIN c ON b.id = c.x`, the bounds of `c.x` can so land
//! on `a.id` and prune files that hold matching rows. While that rule runs, a barrier that lets
//! no filter through stands above each place where a name could mislead.

use std::borrow::Cow;
use std::sync::Arc;

use datafusion::common::JoinType;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::TreeNode;
use datafusion::error::Result;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::union::{InterleaveExec, UnionExec};
use itertools::Itertools;

use crate::barrier;
use crate::rules::Plan;
use crate::rules::{self, PhysicalRule};
use crate::{Example, Fix, Workaround};

pub(super) const WORKAROUND: Workaround = Workaround {
    name: "filter_routing",
    upstream: &["https://github.com/apache/datafusion/pull/25259"],
    fix: Fix::Session(|builder| {
        ["FilterPushdown", "FilterPushdown(Post)"].into_iter().try_for_each(|name| {
            let rules = rules::physical(builder);
            barrier::guard(rules, name, |node| Ok(names_mislead(node)))?;
            rules::wrap(rules, name, |rule| Arc::new(OnlyOrderedKeys(rule)))
        })
    }),
    examples: &[Example {
        sql: "COPY (SELECT value AS id, value AS k FROM generate_series(1, 50)) TO '$DIR/a.parquet';
              COPY (SELECT value + 1000 AS id, value AS k FROM generate_series(1, 60)) TO '$DIR/b.parquet';
              CREATE EXTERNAL TABLE a STORED AS PARQUET LOCATION '$DIR/a.parquet';
              CREATE EXTERNAL TABLE b STORED AS PARQUET LOCATION '$DIR/b.parquet';
              CREATE TABLE c AS SELECT 1007 AS x;
              SELECT a.id, b.id FROM a JOIN b ON a.k = b.k JOIN c ON b.id = c.x",
        rows: &["7|1007"],
    }],
};

/// A join tells its filter the bounds of its keys, and fails on types that have no order.
#[derive(Debug)]
struct OnlyOrderedKeys(PhysicalRule);

impl PhysicalOptimizerRule for OnlyOrderedKeys {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        let mut config = Cow::Borrowed(config);
        if plan.exists(has_nested_key)? {
            config.to_mut().optimizer.enable_join_dynamic_filter_pushdown = false;
        }
        self.0.optimize(plan, &config)
    }

    fn name(&self) -> &str {
        self.0.name()
    }

    fn schema_check(&self) -> bool {
        self.0.schema_check()
    }
}

fn has_nested_key(node: &Plan) -> Result<bool> {
    let Some(join) = node.downcast_ref::<HashJoinExec>() else { return Ok(false) };
    let types = join.on().iter().map(|(key, _)| key.data_type(&join.left().schema()));
    types.process_results(|mut types| types.any(|data_type| data_type.is_nested()))
}

fn names_mislead(node: &Plan) -> bool {
    let names =
        |plan: &Plan| plan.schema().fields().iter().map(|field| field.name().clone()).collect_vec();
    if !names(node).iter().all_unique() {
        true
    } else if let Some(join) = node.downcast_ref::<HashJoinExec>() {
        // A filter on a semi join's key is also offered to the other side.
        let misses = |key: &PhysicalExprRef, other: &Plan, other_key| {
            key.downcast_ref::<Column>()
                .is_some_and(|key| finds_another(key.name(), other, other_key))
        };
        join.on().iter().any(|(left, right)| match join.join_type() {
            JoinType::LeftSemi => misses(left, join.right(), right),
            JoinType::RightSemi => misses(right, join.left(), left),
            _ => false,
        })
    } else if let Some(aggregate) = node.downcast_ref::<AggregateExec>() {
        aggregate
            .group_expr()
            .expr()
            .iter()
            .any(|(expr, name)| finds_another(name, aggregate.input(), expr))
    } else if node.is::<UnionExec>() || node.is::<InterleaveExec>() {
        node.children().into_iter().any(|child| names(child) != names(node))
    } else {
        false
    }
}

/// Whether looking `name` up in `input` gives a column that is not `meant`.
fn finds_another(name: &str, input: &Plan, meant: &PhysicalExprRef) -> bool {
    input
        .schema()
        .column_with_name(name)
        .is_some_and(|(index, _)| meant.downcast_ref::<Column>().map(Column::index) != Some(index))
}
