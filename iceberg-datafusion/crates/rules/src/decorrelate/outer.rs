//! Joins subqueries to the outer rows, and gives the expressions that replace them.
//!
//! | Subquery | Becomes |
//! | --- | --- |
//! | `WHERE EXISTS (q)`, `WHERE x IN (q)` | A semi join, or with `NOT` an anti join |
//! | The same elsewhere | A mark join |
//! | `x IN (q)` where NULL differs from false | Also a join that counts the rows of `q` and its NULLs |
//! | `x > ALL (q)` | `NOT (x <= ANY (q))`, which is treated as `IN` is |
//! | `(q)` | A left join. Unless `q` has at most one row, it is aggregated and its rows are counted |

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Column, DFSchema, JoinType, ScalarValue, plan_err};
use datafusion::error::Result;
use datafusion::functions_aggregate::expr_fn::count;
use datafusion::logical_expr::expr::{Exists, InSubquery, SetComparison, SetQuantifier};
use datafusion::logical_expr::utils::{conjunction, disjunction};
use datafusion::logical_expr::{
    BinaryExpr, Distinct, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Operator,
    binary_expr, lit, when,
};
use itertools::Itertools;

use super::aggregates::any_value;
use super::build::{self, Context};
use super::dependent::{DependentJoin, Reference, Rows, used_columns};
use super::functions::only_value;
use super::pull_up::keeps_first_row;
use super::{needs_join, repeatable};

/// The rows that subqueries are evaluated for.
pub(super) struct Outer<'a> {
    context: &'a Context,
    /// Without the joins, for the domain.
    input: &'a LogicalPlan,
    /// Columns that the input has under another name than subqueries know them by.
    renamed: &'a [(Column, Expr)],
    is_reread: &'a Cell<bool>,
    /// The input, with the joins so far.
    pub(super) plan: LogicalPlan,
}

/// Runs `add_joins` over `input`, and gives the plan that results.
pub(super) fn with_outer<T>(
    context: &Context,
    input: LogicalPlan,
    renamed: &[(Column, Expr)],
    add_joins: impl Fn(&mut Outer) -> Result<T>,
) -> Result<(LogicalPlan, T)> {
    let is_reread = &Cell::new(false);
    let attempt = |input: &LogicalPlan| {
        let mut outer = Outer { context, input, renamed, is_reread, plan: input.clone() };
        let result = add_joins(&mut outer)?;
        Ok((outer.plan, result))
    };
    let first = attempt(&input)?;
    if is_reread.get() && !repeatable::is_repeatable(context, &input)? {
        return attempt(&repeatable::make_repeatable(context, input)?);
    }
    Ok(first)
}

/// `EXISTS`, `IN`, `ANY` or `ALL`: whether the subquery has a row for which the comparison holds.
struct Test {
    subquery: Arc<LogicalPlan>,
    comparison: Option<(Expr, Operator)>,
    is_negated: bool,
}

impl Test {
    fn of(expr: &Expr) -> Result<Option<Self>> {
        let (subquery, comparison, is_negated) = match expr {
            Expr::Not(inner) => {
                return Ok(
                    Self::of(inner)?.map(|test| Self { is_negated: !test.is_negated, ..test })
                );
            }
            Expr::Exists(Exists { subquery, negated }) => {
                (as_existence(&subquery.subquery), None, *negated)
            }
            Expr::InSubquery(InSubquery { expr, subquery, negated }) => {
                (&subquery.subquery, Some((expr, Operator::Eq)), *negated)
            }
            Expr::SetComparison(SetComparison { expr, subquery, op, quantifier }) => {
                let is_all = *quantifier == SetQuantifier::All;
                let Some(opposite) = op.negate() else {
                    return plan_err!("ANY and ALL need a comparison, and {op} is not one");
                };
                (&subquery.subquery, Some((expr, if is_all { opposite } else { *op })), is_all)
            }
            _ => return Ok(None),
        };
        if comparison.is_some() {
            build::only_column(subquery)?;
        }
        let comparison = comparison.map(|(value, operator)| (value.as_ref().clone(), operator));
        Ok(Some(Self { subquery: Arc::clone(subquery), comparison, is_negated }))
    }
}

/// Leaves out the operators that do not change whether there is a row.
fn as_existence(plan: &Arc<LogicalPlan>) -> &Arc<LogicalPlan> {
    match plan.as_ref() {
        LogicalPlan::Projection(node) => as_existence(&node.input),
        LogicalPlan::SubqueryAlias(node) if !super::shared::is_deferred(plan) => {
            as_existence(&node.input)
        }
        LogicalPlan::Distinct(Distinct::All(input)) => as_existence(input),
        LogicalPlan::Sort(node) if node.fetch.is_none() => as_existence(&node.input),
        LogicalPlan::Limit(node) if keeps_first_row(node) => as_existence(&node.input),
        _ => plan,
    }
}

/// What is wanted of a condition.
#[derive(Clone, Copy, PartialEq)]
enum Use {
    /// True, false or NULL.
    Value,
    /// Only whether it is true.
    Truth,
    /// Only the rows for which it is true.
    Filter,
}

impl<'a> Outer<'a> {
    /// Drops the rows for which `conjunct` is not true.
    pub(super) fn filter(&mut self, conjunct: Expr) -> Result<()> {
        let rest = match Test::of(&conjunct)? {
            Some(test) => self.test(test, Use::Filter)?,
            None => self.truth(conjunct)?,
        };
        if rest != lit(true) {
            self.plan = build::filter(std::mem::take(&mut self.plan), vec![rest])?;
        }
        Ok(())
    }

    /// Like [`Self::value`], but false and NULL may be confused.
    fn truth(&mut self, condition: Expr) -> Result<Expr> {
        match (Test::of(&condition)?, condition) {
            (Some(test), _) => self.test(test, Use::Truth),
            (
                _,
                Expr::BinaryExpr(BinaryExpr {
                    left,
                    op: op @ (Operator::And | Operator::Or),
                    right,
                }),
            ) => Ok(binary_expr(self.truth(*left)?, op, self.truth(*right)?)),
            (_, other) => self.value(other),
        }
    }

    /// The expression over [`Self::plan`], without its subqueries.
    pub(super) fn value(&mut self, expr: Expr) -> Result<Expr> {
        let replaced = expr.transform_up(|part| match (Test::of(&part)?, &part) {
            (Some(test), _) => self.test(test, Use::Value).map(Transformed::yes),
            (_, Expr::ScalarSubquery(subquery)) if needs_join(&part) => {
                self.scalar(&subquery.subquery).map(Transformed::yes)
            }
            _ => Ok(Transformed::no(part)),
        });
        replaced.data()
    }

    pub(super) fn dependent_join(&self, subquery: &LogicalPlan) -> DependentJoin<'a> {
        let schema = self.input.schema();
        let reference = |expr| {
            let Expr::OuterReferenceColumn(_, column) = expr else { return None };
            let renamed = self.renamed.iter().find(|(name, _)| *name == column);
            let own = renamed.and_then(|(_, own)| own.try_as_col()).unwrap_or(&column);
            let (table, field) = schema.qualified_field(schema.maybe_index_of_column(own)?);
            let placeholder = Expr::OuterReferenceColumn(Arc::clone(field), column.clone());
            Some(Reference { column, placeholder, value: (table, field).into() })
        };
        let references = subquery.all_out_ref_exprs().into_iter().filter_map(reference);
        DependentJoin {
            context: self.context,
            outer: self.input,
            references: references.unique_by(|reference| reference.column.clone()).collect(),
            rereads_outer: self.is_reread,
            shared: RefCell::default(),
        }
    }

    pub(super) fn join(&mut self, kind: JoinType, right: LogicalPlan, on: Vec<Expr>) -> Result<()> {
        self.plan = build::join(std::mem::take(&mut self.plan), kind, right, on)?;
        Ok(())
    }

    /// Joins an aggregate without groups. Gives its columns, and the conditions on which it has a row.
    pub(super) fn join_total(
        &mut self,
        join: &DependentJoin,
        rows: Rows,
    ) -> Result<(Vec<Expr>, Vec<Expr>)> {
        let kind = if build::has_one_row(&rows.plan) && rows.conditions.is_empty() {
            JoinType::Inner
        } else {
            JoinType::Left
        };
        self.join(kind, rows.plan, join.resolve(rows.conditions)?)?;
        Ok((join.resolve(rows.columns)?, join.resolve(rows.having.unwrap_or_default())?))
    }

    fn scalar(&mut self, subquery: &LogicalPlan) -> Result<Expr> {
        build::only_column(subquery)?;
        let join = self.dependent_join(subquery);
        let mut rows = join.pull_up(subquery)?;
        if !rows.is_unique {
            rows = counted(&join, rows)?;
        }
        if rows.having.is_none() {
            rows = rows.null_padded(self.context)?;
        } else if is_scaled_column(&rows.columns[0], rows.plan.schema()) {
            // Once for each group, and the optimizer can see that a comparison with it rejects NULL.
            rows.columns = self.context.append(&mut rows.plan, rows.columns)?;
        }
        let (mut columns, having) = self.join_total(&join, rows)?;
        only_if(having, columns.remove(0))
    }

    fn test(&mut self, test: Test, usage: Use) -> Result<Expr> {
        let Test { subquery, comparison, is_negated } = test;
        let negate = |found: Expr| if is_negated { !found } else { found };
        let comparison = match comparison {
            Some((value, operator)) => Some((self.operand(value)?, operator)),
            None => None,
        };
        let compare = |columns: &[Expr]| {
            comparison
                .clone()
                .map(|(value, operator)| binary_expr(value, operator, columns[0].clone()))
        };
        let join = self.dependent_join(&subquery);
        let mut rows = join.pull_up(&subquery)?;
        if rows.having.is_some() {
            let (columns, having) = self.join_total(&join, rows)?;
            let found = compare(&columns).unwrap_or(lit(true));
            return Ok(negate(match conjunction(having) {
                Some(has_row) => when(has_row, found).otherwise(lit(false))?,
                None => found,
            }));
        }

        let mut null_check = None;
        if let Some((value, _)) = &comparison
            && (is_negated || usage == Use::Value)
            && (value.nullable(self.plan.schema())?
                || rows.columns[0].nullable(rows.plan.schema())?)
        {
            rows = rows.renamed(self.context)?;
            rows.plan = repeatable::make_repeatable(self.context, rows.plan)?;
            null_check = Some((value.clone(), rows.clone().renamed(self.context)?));
        }
        let mut on = join.resolve(rows.conditions)?;
        on.extend(compare(&join.resolve(rows.columns)?));
        if on.is_empty() {
            // With nothing to join on, each outer row would meet each of these.
            rows.plan = LogicalPlanBuilder::from(rows.plan).limit(0, Some(1))?.build()?;
        }
        let found = if usage == Use::Filter {
            self.join(
                if is_negated { JoinType::LeftAnti } else { JoinType::LeftSemi },
                rows.plan,
                on,
            )?;
            None
        } else {
            Some(self.context.mark(&mut self.plan, rows.plan, on)?)
        };
        let unknown =
            null_check.map(|(value, rows)| self.meets_null(&join, value, rows)).transpose()?;
        Ok(match (found, unknown) {
            (None, None) => lit(true),
            (None, Some(unknown)) => !unknown,
            (Some(found), None) => negate(found),
            (Some(found), Some(unknown)) => when(found, lit(!is_negated))
                .when(unknown, lit(ScalarValue::Boolean(None)))
                .otherwise(lit(is_negated))?,
        })
    }

    /// The left side of a comparison with a subquery, which has one value however many rows it meets.
    fn operand(&mut self, value: Expr) -> Result<Expr> {
        let value = self.value(value)?;
        if value.is_volatile() { self.context.append_one(&mut self.plan, value) } else { Ok(value) }
    }

    /// Whether comparing `value` with some row of the subquery gives NULL.
    fn meets_null(&mut self, join: &DependentJoin, value: Expr, rows: Rows) -> Result<Expr> {
        let column = rows.columns[0].clone();
        if join.is_correlated(&column)
            || !rows.conditions.iter().all(|part| join.keeps_groups(part, rows.plan.schema()))
        {
            let mut on = join.resolve(rows.conditions)?;
            on.extend(disjunction(
                [vec![value.is_null()], join.resolve(vec![column.is_null()])?].concat(),
            ));
            return self.context.mark(&mut self.plan, rows.plan, on);
        }
        let counts = join.group(rows, Vec::new(), vec![count(lit(1_i64)), count(column)])?;
        let (counts, _) = self.join_total(join, counts)?;
        let (all, not_null) = (counts[0].clone(), counts[1].clone());
        Ok(not_null.lt(all.clone()).or(value.is_null().and(all.gt(lit(0_i64)))))
    }
}

/// The value where the conditions hold, and else NULL.
pub(super) fn only_if(conditions: Vec<Expr>, value: Expr) -> Result<Expr> {
    match conjunction(conditions) {
        Some(condition) => when(condition, value).end(),
        None => Ok(value),
    }
}

/// Reduces a scalar subquery to one row, whose column fails if there were more. So the error is raised only
/// where the value is used.
fn counted(join: &DependentJoin, rows: Rows) -> Result<Rows> {
    let (value, schema) = (rows.columns[0].clone(), rows.plan.schema());
    let used = used_columns(schema, [&value]);
    let mut calls: Vec<_> = used.iter().map(|column| any_value(column, schema)).try_collect()?;
    calls.push(count(lit(1_i64)));
    let mut rows = join.group(rows, Vec::new(), calls)?;
    let row_count = rows.columns.remove(used.len());
    let mut value = build::substitute(value, &used.into_iter().zip(rows.columns).collect_vec())?;
    if !matches!(value, Expr::Column(_)) {
        value = when(row_count.clone().eq(lit(1_i64)), value).end()?;
    }
    Ok(Rows { columns: vec![only_value(vec![value, row_count])], ..rows })
}

/// Whether this is like `0.2 * column`: NULL if the column is, and with no division or parsing to fail.
fn is_scaled_column(expr: &Expr, schema: &DFSchema) -> bool {
    let is_constant = |expr: &Expr| {
        !build::contains(expr, |part| !matches!(part, Expr::Literal(..) | Expr::Cast(_)))
    };
    match expr {
        Expr::Column(_) => expr.get_type(schema).is_ok_and(|data_type| data_type.is_numeric()),
        Expr::Cast(cast) => is_scaled_column(&cast.expr, schema),
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: Operator::Plus | Operator::Minus | Operator::Multiply,
            right,
        }) => {
            is_constant(left) && is_scaled_column(right, schema)
                || is_constant(right) && is_scaled_column(left, schema)
        }
        _ => false,
    }
}
