//! An aggregate that collects values takes the order of a sorted subquery, as it does in PostgreSQL and DuckDB.
//!
//! The rows of a plan have no order once they are spread over partitions, so the sort keys become the call's own:
//!
//! ```text
//! SELECT array_agg(x) FROM (SELECT x FROM t ORDER BY y)
//!
//! Aggregate: array_agg(x)        Aggregate: array_agg(x ORDER BY key)
//!   Projection: x           =>     Projection: x, y AS key
//!     Sort: y                        Sort: y
//! ```

use datafusion::error::Result;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{Expr, LogicalPlan, SortExpr, ident};
use itertools::Itertools;

use super::columns::{UniqueNames, project};

const ORDER_SENSITIVE: [&str; 5] =
    ["array_agg", "string_agg", "first_value", "last_value", "nth_value"];

/// Orders those of `calls` that have no ORDER BY as `input` is, and gives the input with the keys that they then read.
pub(super) fn inherit(
    input: LogicalPlan,
    calls: &mut [Expr],
    names: &mut UniqueNames,
) -> Result<LogicalPlan> {
    let unordered = calls.iter_mut().filter_map(unordered_call).collect_vec();
    if unordered.is_empty() {
        return Ok(input);
    }
    let Some((input_with_keys, keys)) = with_sort_keys(&input, names)? else { return Ok(input) };
    for call in unordered {
        call.params.order_by.clone_from(&keys);
    }
    Ok(input_with_keys)
}

fn unordered_call(named: &mut Expr) -> Option<&mut AggregateFunction> {
    let Expr::Alias(alias) = named else { return None };
    let Expr::AggregateFunction(call) = alias.expr.as_mut() else { return None };
    let is_unordered = call.params.order_by.is_empty() && !call.params.distinct;
    (is_unordered && ORDER_SENSITIVE.contains(&call.func.name())).then_some(call)
}

/// The plan with a further column for each key that its rows are sorted by. `None` if they are not sorted.
pub(super) fn with_sort_keys(
    plan: &LogicalPlan,
    names: &mut UniqueNames,
) -> Result<Option<(LogicalPlan, Vec<SortExpr>)>> {
    match plan {
        LogicalPlan::Sort(sort) => {
            let (mut columns, mut keys) =
                (plan.schema().iter().map(Expr::from).collect_vec(), Vec::new());
            for key in &sort.expr {
                let name = names.unique("$order");
                columns.push(key.expr.clone().alias(&name));
                keys.push(key.with_expr(ident(name)));
            }
            Ok(Some((project(plan.clone(), columns)?, keys)))
        }
        LogicalPlan::Projection(_)
        | LogicalPlan::Filter(_)
        | LogicalPlan::Limit(_)
        | LogicalPlan::SubqueryAlias(_) => {
            let Some((input, keys)) = with_sort_keys(plan.inputs()[0], names)? else {
                return Ok(None);
            };
            let mut exprs = plan.expressions();
            let widened = if let LogicalPlan::Projection(_) = plan {
                exprs.extend(keys.iter().map(|key| key.expr.clone()));
                project(input, exprs)?
            } else {
                plan.with_new_exprs(exprs, vec![input])?
            };
            Ok(Some((widened, keys)))
        }
        _ => Ok(None),
    }
}
