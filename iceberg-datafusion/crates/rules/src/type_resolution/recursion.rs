//! The types of a recursive query, which are those of its first term once that is resolved.
//!
//! In `WITH RECURSIVE r AS (SELECT ceil(price) AS n FROM t UNION ALL SELECT n - 1 FROM r ..)`, the second term was
//! planned to read and give the type that `n` had before.

use std::sync::Arc;

use datafusion::arrow::datatypes::{Field, Schema};
use datafusion::common::tree_node::{Transformed, TransformedResult};
use datafusion::datasource::cte_worktable::CteWorkTable;
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, RecursiveQuery, TableScan};

use super::resolve_plan;

/// Resolves each recursive query, whose terms may both change their types.
pub(super) fn retype(zone: &str, plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    plan.transform_up_with_subqueries(|plan| {
        let LogicalPlan::RecursiveQuery(query) = &plan else { return Ok(Transformed::no(plan)) };
        let first = resolve_plan(zone, query.static_term.as_ref().clone())?;
        let second = resolve_plan(zone, reading(&first, query)?)?;
        let retyped = LogicalPlanBuilder::from(first).to_recursive_query(
            query.name.clone(),
            second,
            query.is_distinct,
        );
        Ok(Transformed::yes(retyped?.build()?))
    })
}

/// The second term, over rows like those of `first`, and without its casts to the former types.
fn reading(first: &LogicalPlan, query: &RecursiveQuery) -> Result<LogicalPlan> {
    let fields =
        first.schema().fields().iter().map(|field| Field::clone(field).with_nullable(true));
    let table = CteWorkTable::new(&query.name, Arc::new(Schema::new(fields.collect::<Vec<_>>())));
    let source = provider_as_source(Arc::new(table));
    let is_own = |scan: &TableScan| {
        source_as_provider(&scan.source).is_ok_and(|table| {
            table.downcast_ref::<CteWorkTable>().is_some_and(|table| table.name() == query.name)
        })
    };
    let mut second = query.recursive_term.as_ref().clone();
    if let LogicalPlan::Projection(projection) = &mut second {
        for (expr, field) in projection.expr.iter_mut().zip(query.static_term.schema().fields()) {
            if let Expr::Cast(cast) = expr.clone().unalias()
                && cast.field.data_type() == field.data_type()
            {
                *expr = cast.expr.alias(expr.qualified_name().1);
            }
        }
    }
    let retyped = second.transform_up_with_subqueries(|plan| {
        Ok(Transformed::yes(match plan {
            LogicalPlan::TableScan(scan) if is_own(&scan) => {
                LogicalPlanBuilder::scan(scan.table_name, Arc::clone(&source), None)?.build()?
            }
            other => other.recompute_schema()?,
        }))
    });
    retyped.data()
}
