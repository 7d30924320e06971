//! `IN (subquery)` and `EXISTS` where DataFusion gets them wrong or lacks them.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::expr::{Exists, InSubquery};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::{conjunction, merge_schema, split_conjunction_owned};
use datafusion::logical_expr::{
    BinaryExpr, Expr, ExprSchemable, Filter, LogicalPlan, LogicalPlanBuilder, Operator, Projection,
    Subquery, lit, when,
};
use datafusion::optimizer::decorrelate_predicate_subquery::DecorrelatePredicateSubquery;
use datafusion::optimizer::{AnalyzerRule, ApplyOrder, OptimizerConfig, OptimizerRule};

use super::logical::{map_named, mentions};

/// DataFusion evaluates most `x IN (subquery)` as true or false, never NULL. So `a OR x NOT IN (subquery)` would
/// hold although the subquery has a NULL, and a DELETE would lose rows. This spells the NULL case out.
#[derive(Debug)]
pub(super) struct NullsInSubqueries;

impl AnalyzerRule for NullsInSubqueries {
    fn name(&self) -> &str {
        "nulls_in_subqueries"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let rewritten = plan.transform_up_with_subqueries(|plan| {
            if !mentions(&plan, |part| matches!(part, Expr::InSubquery(_)))? {
                return Ok(Transformed::no(plan));
            }
            let schema = merge_schema(&plan.inputs());
            let rewrite = if matches!(plan, LogicalPlan::Filter(_)) { in_filter } else { anywhere };
            let plan = map_named(plan, |expr| rewrite(expr, &schema).map(Transformed::yes))?;
            plan.map_data(LogicalPlan::recompute_schema)
        });
        rewritten.data()
    }
}

/// Leaves alone what becomes a plain join, where NULL and false both drop the row.
fn in_filter(predicate: Expr, schema: &DFSchema) -> Result<Expr> {
    let conjunct = |conjunct: Expr| match &conjunct {
        // DataFusion's anti join knows about NULLs only if it has exactly one key, which no constant is.
        Expr::InSubquery(test)
            if test.subquery.outer_ref_columns.is_empty() && is_column(&test.expr) =>
        {
            Ok(conjunct)
        }
        _ => {
            let rewritten = conjunct.transform_down(|part| match part {
                Expr::BinaryExpr(BinaryExpr { op: Operator::And | Operator::Or, .. })
                | Expr::InSubquery(InSubquery { negated: false, .. }) => Ok(Transformed::no(part)),
                other => {
                    Ok(Transformed::new(anywhere(other, schema)?, true, TreeNodeRecursion::Jump))
                }
            });
            rewritten.data()
        }
    };
    let conjuncts =
        split_conjunction_owned(predicate).into_iter().map(conjunct).collect::<Result<Vec<_>>>()?;
    Ok(conjunction(conjuncts).unwrap_or(lit(true)))
}

fn is_column(expr: &Expr) -> bool {
    match expr {
        Expr::Cast(cast) => is_column(&cast.expr),
        other => matches!(other, Expr::Column(_)),
    }
}

fn anywhere(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    let rewritten = expr.transform_up(|expr| {
        let Expr::InSubquery(InSubquery { expr: value, subquery, negated }) = &expr else {
            return Ok(Transformed::no(expr));
        };
        let Some(column) = subquery.subquery.schema().iter().next() else {
            return Ok(Transformed::no(expr));
        };
        let mut unknown = Vec::new();
        if column.1.is_nullable() {
            unknown.push(has_row(subquery, Expr::from(column).is_null())?);
        }
        if value.nullable(schema)? {
            unknown.push(value.clone().is_null().and(has_row(subquery, lit(true))?));
        }
        let found = Expr::InSubquery(InSubquery::new(value.clone(), subquery.clone(), false));
        let Some(unknown) = unknown.into_iter().reduce(Expr::or) else {
            let is_anti_join = *negated && !subquery.outer_ref_columns.is_empty();
            return Ok(if is_anti_join {
                Transformed::yes(found.is_not_true())
            } else {
                Transformed::no(expr)
            });
        };
        let mut case = when(found, lit(!negated));
        Ok(Transformed::yes(
            case.when(unknown, lit(ScalarValue::Boolean(None))).otherwise(lit(*negated))?,
        ))
    });
    rewritten.data()
}

fn has_row(subquery: &Subquery, condition: Expr) -> Result<Expr> {
    let mut rows = LogicalPlanBuilder::from(Arc::clone(&subquery.subquery)).filter(condition)?;
    // With nothing to join on, each outer row meets each of these.
    if subquery.outer_ref_columns.is_empty() {
        rows = rows.limit(0, Some(1))?;
    }
    Ok(Expr::Exists(Exists::new(subquery.with_plan(Arc::new(rows.build()?)), false)))
}

/// DataFusion turns `IN` and `EXISTS` into joins only in a filter. This borrows those joins for a projection,
/// such as a select list or the clauses of a MERGE.
#[derive(Debug)]
pub(super) struct SubqueriesInProjections;

impl OptimizerRule for SubqueriesInProjections {
    fn name(&self) -> &str {
        "subqueries_in_projections"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::TopDown)
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let is_test = |expr: &Expr| matches!(expr, Expr::Exists(_) | Expr::InSubquery(_));
        let has_test = |expr: &Expr| expr.exists(|expr| Ok(is_test(expr))).unwrap_or(false);
        let Projection { expr: columns, mut input, .. } = match plan {
            LogicalPlan::Projection(projection) if projection.expr.iter().any(has_test) => {
                projection
            }
            other => return Ok(Transformed::no(other)),
        };
        let names = NamePreserver::new_for_projection();
        let mut rewritten = Vec::new();
        for column in columns {
            let name = names.save(&column);
            let column = column.transform_up(|expr| match is_test(&expr) {
                true => marked(expr, &mut input, config).map(Transformed::yes),
                false => Ok(Transformed::no(expr)),
            })?;
            rewritten.push(name.restore(column.data));
        }
        Ok(Transformed::yes(LogicalPlan::Projection(Projection::try_new(rewritten, input)?)))
    }
}

/// Adds a join to `input` that marks the rows that pass `test`, and returns the mark.
fn marked(test: Expr, input: &mut Arc<LogicalPlan>, config: &dyn OptimizerConfig) -> Result<Expr> {
    // Inside another expression, the test cannot become a join that drops rows.
    let filter = LogicalPlan::Filter(Filter::try_new(test.clone().is_true(), Arc::clone(input))?);
    if let LogicalPlan::Projection(projection) =
        DecorrelatePredicateSubquery::new().rewrite(filter, config)?.data
        && let LogicalPlan::Filter(Filter { predicate: Expr::IsTrue(mark), input: joined, .. }) =
            projection.input.as_ref()
    {
        *input = Arc::clone(joined);
        return Ok(mark.as_ref().clone());
    }
    Ok(test)
}
