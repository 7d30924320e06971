//! Decorrelation: turns subqueries and `LATERAL` into joins, after Neumann and Kemper, "Unnesting
//! Arbitrary Queries" (2015).
//!
//! The conditions that mention the outer row are pulled up through the subquery until they can be the
//! condition of a join. An equality passes an aggregate, a window or a limit by becoming one of its keys:
//!
//! ```text
//! SELECT (SELECT max(y) FROM b WHERE b.k = a.k) FROM a
//!
//! SELECT m FROM a LEFT JOIN (SELECT k, max(y) AS m FROM b GROUP BY k) s ON s.k = a.k
//! ```
//!
//! Where no equality can stand for an outer column, the subquery is joined to the *domain*, the distinct
//! values of the outer columns, and so is computed once for each:
//!
//! ```text
//! SELECT (SELECT max(y) FROM b WHERE b.k < a.k) FROM a
//!
//! SELECT m FROM a LEFT JOIN (
//!   SELECT d.k, max(y) AS m FROM (SELECT DISTINCT k FROM a) d JOIN b ON b.k < d.k GROUP BY d.k
//! ) s ON s.k IS NOT DISTINCT FROM a.k
//! ```
//!
//! The innermost subquery goes first. To it, a column of a query further out is a constant.
//!
//! | Module | Job |
//! | --- | --- |
//! | `clauses`, `join_conditions` | Find the subqueries of an operator, and the rows that they are evaluated for |
//! | `outer` | Joins one subquery to those rows, and gives the expression that replaces it |
//! | `pull_up`, `aggregates`, `joins` | Pull the correlation up through each operator of a subquery |
//! | `dependent` | The result of doing so, and the domain |
//! | `repeatable`, `shared` | Compute once what is read twice and might differ |
//!
//! Only scalar subqueries with no correlation are left, which DataFusion runs before the query.

mod aggregates;
pub(crate) mod build;
mod clauses;
mod dependent;
mod functions;
mod join_conditions;
mod joins;
mod lateral_planner;
mod outer;
mod pull_up;
mod repeatable;
mod shared;

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{not_impl_err, plan_err};
use datafusion::config::ConfigOptions;
use datafusion::datasource::cte_worktable::CteWorkTable;
use datafusion::datasource::source_as_provider;
use datafusion::error::Result;
use datafusion::functions_aggregate::expr_fn::array_agg;
use datafusion::logical_expr::expr::{Exists, InSubquery, SetComparison};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Subquery};
use datafusion::optimizer::AnalyzerRule;
use datafusion::optimizer::analyzer::type_coercion::{TypeCoercion, TypeCoercionRewriter};
use icesql_workarounds::tree::{map_named, mentions};

use self::build::{Context, contains};
pub use self::functions::functions;
pub(super) use self::lateral_planner::LateralPlanner;
pub(crate) use self::repeatable::has_repeatable_rows;
pub use self::shared::COMPUTED_ONCE;

/// The rule, with [`TableFormat::is_repeatable`](iceberg_datafusion::TableFormat::is_repeatable).
#[derive(Debug)]
pub(super) struct Decorrelate(pub(super) fn(&dyn TableProvider) -> bool);

impl AnalyzerRule for Decorrelate {
    fn name(&self) -> &str {
        "decorrelate"
    }

    fn analyze(&self, plan: LogicalPlan, options: &ConfigOptions) -> Result<LogicalPlan> {
        let context = Context::new(self.0);
        let plan = shared::share_marked(&context, plan)?;
        if !plan
            .exists(|node| Ok(matches!(node, LogicalPlan::Subquery(_)) || has_subquery(node)?))?
        {
            return Ok(plan);
        }
        let plan = rewrite(&context, plan)?;
        if let Some(Expr::OuterReferenceColumn(_, column)) = plan.all_out_ref_exprs().first() {
            return plan_err!(
                "a subquery refers to {}, which must then be in GROUP BY, or in the list of a SELECT DISTINCT",
                column.name
            );
        }
        // An outer reference had its column's type from before coercion, and now has the true one.
        TypeCoercion::new().analyze(plan, options)
    }
}

/// Rewrites a query and the subqueries in it. References to queries around it stay.
fn rewrite(context: &Context, plan: LogicalPlan) -> Result<LogicalPlan> {
    let rewritten = plan.transform_down_up(
        |node| Ok(Transformed::yes(join_conditions::mark_lateral(node))),
        |node| rewrite_node(context, node).map(Transformed::yes),
    );
    rewritten.data().map(without_lateral_mark)
}

fn rewrite_node(context: &Context, node: LogicalPlan) -> Result<LogicalPlan> {
    check_aggregates(&node)?;
    let is_lateral =
        matches!(&node, LogicalPlan::Join(join) if matches!(*join.right, LogicalPlan::Subquery(_)));
    let mut node =
        node.map_children(|input| Ok(Transformed::yes(without_lateral_mark(input))))?.data;
    if has_subquery(&node)? {
        if let LogicalPlan::Values(values) = &node {
            return rewrite(context, build::values_as_union(values)?);
        }
        if matches!(node, LogicalPlan::Limit(_)) {
            return not_impl_err!("a subquery is not supported in LIMIT or OFFSET");
        }
        node =
            map_named(node, |expr| expr.transform_up(|part| rewrite_inside(context, part)))?.data;
    }
    match node {
        LogicalPlan::Join(join) => join_conditions::rewrite(context, join, is_lateral),
        // Recomputing its schema would not tell that a column may now be NULL.
        LogicalPlan::Union(union) => TypeCoercionRewriter::coerce_union(union),
        node if mentions(&node, needs_join)? => clauses::rewrite(context, node),
        node => node.recompute_schema(),
    }
}

fn without_lateral_mark(plan: LogicalPlan) -> LogicalPlan {
    match plan {
        LogicalPlan::Subquery(lateral) => Arc::unwrap_or_clone(lateral.subquery),
        other => other,
    }
}

/// Rewrites the plan of a subquery, and finds what it still refers to.
fn rewrite_inside(context: &Context, mut expr: Expr) -> Result<Transformed<Expr>> {
    let subquery = match &mut expr {
        Expr::ScalarSubquery(subquery)
        | Expr::Exists(Exists { subquery, .. })
        | Expr::InSubquery(InSubquery { subquery, .. })
        | Expr::SetComparison(SetComparison { subquery, .. }) => subquery,
        _ => return Ok(Transformed::no(expr)),
    };
    subquery.subquery = Arc::new(rewrite(context, subquery.subquery.as_ref().clone())?);
    subquery.outer_ref_columns = subquery.subquery.all_out_ref_exprs();
    Ok(Transformed::yes(match expr {
        Expr::ScalarSubquery(subquery) if subquery.outer_ref_columns.is_empty() => {
            uncorrelated_scalar(subquery)?
        }
        other => other,
    }))
}

/// `(SELECT x FROM t)` becomes `only_value((SELECT array_agg(x) FROM (SELECT x FROM t LIMIT 2)))`.
///
/// DataFusion would hold the first never to be NULL if `x` is not, and fail on a second row even where
/// the value is not used.
fn uncorrelated_scalar(subquery: Subquery) -> Result<Expr> {
    let value = build::only_column(&subquery.subquery)?;
    if reads_last_round(&subquery.subquery)? {
        return not_impl_err!(
            "a scalar subquery that reads its recursive query is not supported; write a join"
        );
    }
    if build::has_one_row(&subquery.subquery) {
        return Ok(Expr::ScalarSubquery(subquery));
    }
    let rows =
        LogicalPlanBuilder::from(Arc::clone(&subquery.subquery)).limit(0, Some(2))?.build()?;
    // The name is the same for all, so that DataFusion can tell that two are equal and run one.
    let list = build::aggregate(rows, Vec::new(), vec![array_agg(value).alias("$rows")])?;
    Ok(functions::only_value(vec![Expr::ScalarSubquery(subquery.with_plan(Arc::new(list)))]))
}

/// Whether a plan reads the rows of a recursive query that it is itself a part of.
fn reads_last_round(plan: &LogicalPlan) -> Result<bool> {
    let (mut own, mut found) = (Vec::new(), false);
    plan.apply(|node| {
        match node {
            LogicalPlan::RecursiveQuery(query) => own.push(query.name.clone()),
            LogicalPlan::TableScan(scan) => {
                let table = source_as_provider(&scan.source).ok();
                let table = table.as_ref().and_then(|table| table.downcast_ref::<CteWorkTable>());
                found |= table.is_some_and(|table| !own.iter().any(|name| name == table.name()));
            }
            _ => {}
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(found)
}

/// In SQL, `max(a.x)` within a subquery is an aggregate of the query that has `a`. DataFusion's planner
/// makes it one of the subquery.
fn check_aggregates(node: &LogicalPlan) -> Result<()> {
    let LogicalPlan::Aggregate(aggregate) = node else { return Ok(()) };
    let is_local = |part: &Expr| matches!(part, Expr::Column(_)) || subquery_of(part).is_some();
    if aggregate.aggr_expr.iter().any(|call| call.contains_outer() && !contains(call, is_local)) {
        return not_impl_err!(
            "an aggregate of outer columns alone is not supported in a subquery; compute it in the outer query"
        );
    }
    Ok(())
}

/// The subquery that an expression is, or tests.
pub fn subquery_of(expr: &Expr) -> Option<&Subquery> {
    match expr {
        Expr::ScalarSubquery(subquery)
        | Expr::Exists(Exists { subquery, .. })
        | Expr::InSubquery(InSubquery { subquery, .. })
        | Expr::SetComparison(SetComparison { subquery, .. }) => Some(subquery),
        _ => None,
    }
}

fn has_subquery(node: &LogicalPlan) -> Result<bool> {
    mentions(node, |part| subquery_of(part).is_some())
}

/// Whether this is a subquery that DataFusion cannot run as it is.
fn needs_join(expr: &Expr) -> bool {
    match expr {
        Expr::ScalarSubquery(subquery) => !subquery.outer_ref_columns.is_empty(),
        other => subquery_of(other).is_some(),
    }
}
