//! Group keys, sort keys and `DISTINCT` are dropped because some columns are thought to determine others.
//!
//! DataFusion still takes a column to be unique after `unnest` has repeated its rows or an outer join has
//! added NULLs, and it takes a cast of the column for the column itself. The rules that draw these
//! conclusions run over inputs whose dependencies are hidden.

use std::sync::Arc;

use datafusion::common::FunctionalDependencies;
use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::logical_expr::{Distinct, Expr, LogicalPlan, Projection};
use datafusion::optimizer::OptimizerConfig;

use crate::rules::{self, LogicalRule};
use crate::{Example, Fix, Workaround};

pub(super) const WORKAROUND: Workaround = Workaround {
    name: "functional_dependencies",
    upstream: &[
        "https://github.com/apache/datafusion/pull/23918",
        "https://github.com/apache/datafusion/pull/26150",
    ],
    fix: Fix::Session(|builder| {
        let names = ["replace_distinct_aggregate", "eliminate_duplicated_expr", "optimize_projections"];
        names.into_iter().try_for_each(|name| {
            rules::wrap(rules::logical(builder), name, |rule| rules::guarded(rule, without_dependencies))
        })
    }),
    examples: &[
        Example {
            sql: "CREATE TABLE t (k INT, v INT) AS VALUES (1, 1), (1, 2);
                  SELECT k, x FROM (SELECT k, unnest(l) AS x FROM (SELECT k, array_agg(v ORDER BY v) AS l FROM t GROUP BY k))
                  ORDER BY k, x DESC",
            rows: &["1|2", "1|1"],
        },
    ],
};

fn without_dependencies(
    rule: &LogicalRule,
    plan: LogicalPlan,
    config: &dyn OptimizerConfig,
) -> Result<Transformed<LogicalPlan>> {
    // A rule with no order is given the whole plan at once.
    let hidden = match rule.apply_order() {
        Some(_) => hide_dependencies(plan)?,
        None => plan.transform_up_with_subqueries(hide_dependencies)?,
    };
    hidden.transform_data(|plan| rule.rewrite(plan, config))
}

/// Puts a projection that declares no dependencies under a node that would use them. A later rule removes it.
fn hide_dependencies(mut node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let input = match &mut node {
        LogicalPlan::Aggregate(aggregate) if aggregate.group_expr.len() > 1 => &mut aggregate.input,
        LogicalPlan::Sort(sort) if sort.expr.len() > 1 => &mut sort.input,
        LogicalPlan::Distinct(Distinct::All(input)) => input,
        _ => return Ok(Transformed::no(node)),
    };
    if input.schema().functional_dependencies().is_empty() {
        return Ok(Transformed::no(node));
    }
    let schema = input.schema().as_ref().clone();
    let schema = schema.with_functional_dependencies(FunctionalDependencies::empty())?;
    let columns = schema.iter().map(Expr::from).collect();
    let hidden = Projection::try_new_with_schema(columns, Arc::clone(input), Arc::new(schema))?;
    *input = Arc::new(LogicalPlan::Projection(hidden));
    Ok(Transformed::yes(node))
}
