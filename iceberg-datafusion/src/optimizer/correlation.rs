//! Correlated subqueries that DataFusion's joins would answer wrongly.
//!
//! It lifts the conditions that tie a subquery to the outer row up to a join, through whatever lies
//! between. That changes the meaning of an aggregate without groups, which gives a row even for no rows,
//! and of windows, limits and outer joins. The first is mended, and the others are refused.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, JoinType, ScalarValue, not_impl_err};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::expr::{Exists, InSubquery};
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    Aggregate, Distinct, Expr, LogicalPlan, Projection, Subquery, lit, when,
};
use datafusion::optimizer::AnalyzerRule;
use itertools::Itertools;

use super::logical::{map_named, mentions};

#[derive(Debug)]
pub(super) struct Correlation;

impl AnalyzerRule for Correlation {
    fn name(&self) -> &str {
        "correlation"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let rewritten = plan.transform_up_with_subqueries(|plan| {
            if !mentions(&plan, |part| correlated(part).is_some())? {
                return Ok(Transformed::no(plan));
            }
            let outer = merge_schema(&plan.inputs());
            let plan = map_named(plan, |expr| {
                expr.transform_up(|part| mend(part, &outer).map(Transformed::yes))
            })?;
            plan.map_data(LogicalPlan::recompute_schema)
        });
        rewritten.data()
    }
}

fn correlated(expr: &Expr) -> Option<&Subquery> {
    let (Expr::ScalarSubquery(subquery)
    | Expr::InSubquery(InSubquery { subquery, .. })
    | Expr::Exists(Exists { subquery, .. })) = expr
    else {
        return None;
    };
    (!subquery.outer_ref_columns.is_empty()).then_some(subquery)
}

fn mend(expr: Expr, outer: &DFSchema) -> Result<Expr> {
    let Some(subquery) = correlated(&expr) else { return Ok(expr) };
    let mut plan = subquery.subquery.as_ref();
    if let Expr::ScalarSubquery(_) = expr {
        return check(plan, true).map(|()| expr);
    }
    // A limit that keeps the first row does not change whether there is one.
    if let (Expr::Exists(_), LogicalPlan::Limit(limit)) = (&expr, plan)
        && limit.skip.is_none()
        && limit
            .fetch
            .as_deref()
            .and_then(Expr::as_literal)
            .is_some_and(|rows| matches!(rows, ScalarValue::Int64(Some(1..))))
    {
        plan = &limit.input;
    }
    let row = OneRow::of(plan, subquery, outer)?;
    if row.is_none() {
        check(plan, false)?;
    }
    Ok(match (expr, row) {
        (Expr::Exists(Exists { negated: true, .. }), Some(row)) => row.exists.is_not_true(),
        (Expr::Exists(_), Some(row)) => row.exists.is_true(),
        (Expr::InSubquery(InSubquery { expr, negated, .. }), Some(mut row)) => {
            let value = row.values.swap_remove(0);
            let test = if negated { expr.not_eq(value) } else { (*expr).eq(value) };
            when(row.exists, test).otherwise(lit(negated))?
        }
        (Expr::InSubquery(test), None) => {
            Expr::InSubquery(InSubquery { subquery: renamed(test.subquery)?, ..test })
        }
        (other, _) => other,
    })
}

/// Names the output apart from the columns that the join will add to it.
fn renamed(subquery: Subquery) -> Result<Subquery> {
    let LogicalPlan::Projection(projection) = subquery.subquery.as_ref() else {
        return Ok(subquery);
    };
    let [value] = projection.expr.as_slice() else { return Ok(subquery) };
    let value = value.clone().unalias().alias("$value");
    let plan = Projection::try_new(vec![value], Arc::clone(&projection.input))?;
    Ok(subquery.with_plan(Arc::new(LogicalPlan::Projection(plan))))
}

/// The row of an aggregate without groups, as expressions of the outer query.
struct OneRow {
    values: Vec<Expr>,
    /// Whether HAVING keeps it.
    exists: Expr,
}

impl OneRow {
    fn of(plan: &LogicalPlan, subquery: &Subquery, outer: &DFSchema) -> Result<Option<Self>> {
        let input = match plan {
            LogicalPlan::Aggregate(Aggregate { input, group_expr, aggr_expr, .. })
                if group_expr.is_empty() =>
            {
                check(input, false)?;
                let scalar = |function: &Expr| -> Result<Expr> {
                    let plan =
                        Aggregate::try_new(Arc::clone(input), vec![], vec![function.clone()]);
                    let plan = Arc::new(LogicalPlan::Aggregate(plan?));
                    let outer_ref_columns = plan.all_out_ref_exprs();
                    Ok(Expr::ScalarSubquery(Subquery {
                        outer_ref_columns,
                        ..subquery.with_plan(plan)
                    }))
                };
                let values = aggr_expr.iter().map(scalar).try_collect()?;
                return Ok(Some(Self { values, exists: lit(true) }));
            }
            LogicalPlan::Projection(projection) => &projection.input,
            LogicalPlan::Filter(filter) => &filter.input,
            LogicalPlan::SubqueryAlias(alias) => &alias.input,
            _ => return Ok(None),
        };
        let Some(mut row) = Self::of(input, subquery, outer)? else { return Ok(None) };
        let lift = |expr: &Expr| {
            let lifted = expr.clone().unalias().transform_up(|part| {
                Ok(Transformed::yes(match part {
                    Expr::Column(column) => {
                        row.values[input.schema().index_of_column(&column)?].clone()
                    }
                    Expr::OuterReferenceColumn(_, column) if outer.has_column(&column) => {
                        column.into()
                    }
                    other => other,
                }))
            });
            lifted.data()
        };
        match plan {
            LogicalPlan::Projection(projection) => {
                row.values = projection.expr.iter().map(lift).try_collect()?;
            }
            LogicalPlan::Filter(filter) => row.exists = lift(&filter.predicate)?.and(row.exists),
            _ => {}
        }
        Ok(Some(row))
    }
}

/// Refuses a plan whose ties to the outer row lie under an operator that they cannot be lifted through.
fn check(plan: &LogicalPlan, is_scalar: bool) -> Result<()> {
    let is_tied = |plan: &LogicalPlan| !plan.all_out_ref_exprs().is_empty();
    let search = plan.apply(|node| {
        let (obstacle, inputs) = match node {
            LogicalPlan::Aggregate(aggregate) => {
                let has_total = aggregate.group_expr.is_empty() && !is_scalar
                    || matches!(aggregate.group_expr[..], [Expr::GroupingSet(_)]);
                ("this aggregate", if has_total { node.inputs() } else { Vec::new() })
            }
            LogicalPlan::Limit(_) if !is_scalar => ("LIMIT or OFFSET", node.inputs()),
            LogicalPlan::Window(_) => ("a window function", node.inputs()),
            LogicalPlan::Distinct(Distinct::On(_)) => ("DISTINCT ON", node.inputs()),
            LogicalPlan::Join(join) => {
                use JoinType::{Full, Inner, Left, LeftAnti, LeftMark, LeftSemi};
                let optional = match join.join_type {
                    Inner => Vec::new(),
                    Full => node.inputs(),
                    Left | LeftSemi | LeftAnti | LeftMark => vec![join.right.as_ref()],
                    _ => vec![join.left.as_ref()],
                };
                ("the optional side of a join", optional)
            }
            _ => return Ok(TreeNodeRecursion::Continue),
        };
        if inputs.into_iter().any(is_tied) {
            return not_impl_err!(
                "a subquery that refers to the outer row under {obstacle} is not supported; write a join"
            );
        }
        Ok(TreeNodeRecursion::Continue)
    });
    search.map(drop)
}
