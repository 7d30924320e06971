//! Whether a plan gives the same rows each time it runs. DataFusion runs each copy of a subplan anew.

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::datasource::listing::ListingTable;
use datafusion::datasource::{MemTable, source_as_provider};
use datafusion::error::Result;
use datafusion::functions_table::generate_series::GenerateSeriesTable;
use datafusion::logical_expr::{Distinct, Expr, ExprSchemable, LogicalPlan};

use super::build::Context;
use super::shared;
use crate::shared::SharedTable;
use datafusion::catalog::TableProvider;
use datafusion::logical_expr::TableScan;
use icesql_workarounds::tree::mentions;

/// A plan with more operators is not copied, as copies of copies would grow exponentially.
const MAX_COPIED_OPERATORS: usize = 200;

/// Aggregates that the order of their input does not change, unless it is of floats.
const ORDERLESS: [&str; 7] = ["avg", "bool_and", "bool_or", "count", "max", "min", "sum"];

/// The same plan, which can be copied: those of its parts that might differ are computed once.
pub(super) fn make_repeatable(context: &Context, plan: LogicalPlan) -> Result<LogicalPlan> {
    if is_repeatable(context, &plan)? {
        return Ok(plan);
    }
    // A join has all the columns of its tables, and one side may not need to be held.
    let is_join = match &plan {
        LogicalPlan::Filter(filter) => matches!(*filter.input, LogicalPlan::Join(_)),
        other => matches!(other, LogicalPlan::Join(_)),
    };
    if is_join
        && !mentions(&plan, |part| part.is_volatile_node() || super::subquery_of(part).is_some())?
    {
        let inputs =
            plan.map_children(|input| make_repeatable(context, input).map(Transformed::yes));
        return inputs.data()?.recompute_schema();
    }
    shared::share(context, plan)
}

pub(super) fn is_repeatable(context: &Context, plan: &LogicalPlan) -> Result<bool> {
    let mut operators = 0;
    let walk = plan.apply_with_subqueries(|node| {
        operators += 1;
        Ok(if shared::is_deferred(node) {
            TreeNodeRecursion::Jump
        } else if operators > MAX_COPIED_OPERATORS || !is_deterministic(context, node)? {
            TreeNodeRecursion::Stop
        } else {
            TreeNodeRecursion::Continue
        })
    });
    Ok(walk? != TreeNodeRecursion::Stop)
}

/// Whether an operator's rows follow from those of its inputs, in whatever order they come.
fn is_deterministic(context: &Context, node: &LogicalPlan) -> Result<bool> {
    Ok(!mentions(node, Expr::is_volatile_node)?
        && match node {
            LogicalPlan::TableScan(scan) => {
                scan.fetch.is_none() && has_repeatable_rows(scan, context.is_repeatable_table)
            }
            LogicalPlan::Aggregate(aggregate) => {
                let schema = aggregate.input.schema();
                !mentions(node, |part| match part {
                    Expr::AggregateFunction(call) => !ORDERLESS.contains(&call.func.name()),
                    Expr::GroupingSet(_) => false,
                    other => other.get_type(schema).is_ok_and(|data_type| data_type.is_floating()),
                })?
            }
            LogicalPlan::Distinct(Distinct::All(input)) => {
                !input.schema().fields().iter().any(|field| field.data_type().is_floating())
            }
            LogicalPlan::Sort(sort) => sort.fetch.is_none(),
            LogicalPlan::Projection(_)
            | LogicalPlan::Filter(_)
            | LogicalPlan::Join(_)
            | LogicalPlan::Union(_)
            | LogicalPlan::Unnest(_)
            | LogicalPlan::Values(_)
            | LogicalPlan::EmptyRelation(_)
            | LogicalPlan::Repartition(_)
            | LogicalPlan::Subquery(_)
            | LogicalPlan::SubqueryAlias(_) => true,
            _ => false,
        })
}

/// Whether all scans of a table in one statement give the same rows, and end.
pub(crate) fn has_repeatable_rows(
    scan: &TableScan,
    is_of_format: fn(&dyn TableProvider) -> bool,
) -> bool {
    source_as_provider(&scan.source).is_ok_and(|table| {
        is_of_format(table.as_ref())
            || table.is::<MemTable>()
            || table.is::<ListingTable>()
            || table.is::<GenerateSeriesTable>()
            || table.is::<SharedTable>()
    })
}
