//! Subqueries that DataFusion's joins would answer wrongly.
//!
//! An aggregate without groups gives a row even for no rows, and that row is lost when it becomes one side
//! of a join. So `IN`, `EXISTS`, `ANY` and `ALL` over one are written with scalar subqueries instead.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::expr::{Exists, InSubquery, SetComparison, SetQuantifier};
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    Aggregate, Expr, LogicalPlan, LogicalPlanBuilder, Subquery, binary_expr, lit, when,
};
use datafusion::optimizer::AnalyzerRule;
use itertools::Itertools;

use super::logical::{map_named, mentions};
use super::ties;

/// The name of a subquery's column, which no column of the outer query or of a tie can be taken for.
const VALUE: &str = "$value";

#[derive(Debug)]
pub(super) struct Correlation;

impl AnalyzerRule for Correlation {
    fn name(&self) -> &str {
        "correlation"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let rewritten = plan.transform_up_with_subqueries(|plan| match plan {
            // Every subquery comes by as this, lateral ones too.
            LogicalPlan::Subquery(subquery) if !subquery.outer_ref_columns.is_empty() => {
                ties::check(&subquery.subquery, true)?;
                let plan = ties::name_apart(Arc::clone(&subquery.subquery))?;
                Ok(Transformed::yes(LogicalPlan::Subquery(subquery.with_plan(Arc::new(plan)))))
            }
            _ if mentions(&plan, |part| tested(part).is_some())? => {
                let outer = merge_schema(&plan.inputs());
                let is_projection = matches!(plan, LogicalPlan::Projection(_));
                let plan = map_named(plan, |expr| {
                    // DataFusion's rewrite of ANY and ALL would change the name of the column.
                    let is_quantified =
                        expr.exists(|part| Ok(matches!(part, Expr::SetComparison(_))))?;
                    let expr = match expr.qualified_name() {
                        (table, name) if is_projection && is_quantified => {
                            expr.unalias().alias_qualified(table, name)
                        }
                        _ => expr,
                    };
                    expr.transform_up(|part| mend(part, &outer).map(Transformed::yes))
                })?;
                plan.map_data(LogicalPlan::recompute_schema)
            }
            _ => Ok(Transformed::no(plan)),
        });
        rewritten.data()
    }
}

/// The subquery of a test that has ties to the outer row. Those of ANY and ALL always get one.
fn tested(expr: &Expr) -> Option<&Subquery> {
    match expr {
        Expr::InSubquery(InSubquery { subquery, .. }) | Expr::Exists(Exists { subquery, .. }) => {
            (!subquery.outer_ref_columns.is_empty()).then_some(subquery)
        }
        Expr::SetComparison(comparison) => Some(&comparison.subquery),
        _ => None,
    }
}

fn mend(expr: Expr, outer: &DFSchema) -> Result<Expr> {
    let Some(subquery) = tested(&expr) else { return Ok(expr) };
    let mut plan = subquery.subquery.as_ref();
    // A limit that keeps the first row does not change whether there is one.
    if let (Expr::Exists(_), LogicalPlan::Limit(limit)) = (&expr, plan)
        && limit.skip.is_none()
        && let Some(ScalarValue::Int64(Some(1..))) =
            limit.fetch.as_deref().and_then(Expr::as_literal)
    {
        plan = &limit.input;
    }
    let row = OneRow::of(plan, subquery, outer)?;
    if row.is_none() {
        ties::check(plan, false)?;
    }
    Ok(match (expr, row) {
        (Expr::Exists(Exists { negated: true, .. }), Some(row)) => row.exists.is_not_true(),
        (Expr::Exists(_), Some(row)) => row.exists.is_true(),
        (Expr::InSubquery(InSubquery { expr, negated, .. }), Some(mut row)) => {
            let value = row.values.swap_remove(0);
            let test = if negated { expr.not_eq(value) } else { (*expr).eq(value) };
            when(row.exists, test).otherwise(lit(negated))?
        }
        (Expr::SetComparison(SetComparison { expr, op, quantifier, .. }), Some(mut row)) => {
            let test = binary_expr(*expr, op, row.values.swap_remove(0));
            when(row.exists, test).otherwise(lit(quantifier == SetQuantifier::All))?
        }
        (Expr::InSubquery(test), None) => {
            Expr::InSubquery(InSubquery { subquery: renamed(&test.subquery)?, ..test })
        }
        (Expr::SetComparison(test), None) => {
            Expr::SetComparison(SetComparison { subquery: renamed(&test.subquery)?, ..test })
        }
        (other, _) => other,
    })
}

/// The same subquery, whose one column is named [`VALUE`].
fn renamed(subquery: &Subquery) -> Result<Subquery> {
    let (input, value) = match subquery.subquery.as_ref() {
        LogicalPlan::Projection(outputs) => (&outputs.input, outputs.expr[0].clone().unalias()),
        other => (&subquery.subquery, other.schema().qualified_field(0).into()),
    };
    let plan =
        LogicalPlanBuilder::from(Arc::clone(input)).project([value.alias(VALUE)])?.build()?;
    Ok(subquery.with_plan(Arc::new(plan)))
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
                ties::check(input, false)?;
                let scalar = |function: &Expr| -> Result<Expr> {
                    let plan =
                        Aggregate::try_new(Arc::clone(input), vec![], vec![function.clone()]);
                    let plan = Arc::new(LogicalPlan::Aggregate(plan?));
                    let outer_ref_columns = plan.all_out_ref_exprs();
                    renamed(&Subquery { outer_ref_columns, ..subquery.with_plan(plan) })
                        .map(Expr::ScalarSubquery)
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
