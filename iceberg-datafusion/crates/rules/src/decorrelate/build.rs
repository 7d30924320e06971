//! Building plans and expressions. Unlike `LogicalPlanBuilder`, nothing here resolves or adds a column.

use std::cell::Cell;
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, JoinConstraint, JoinType, NullEquality, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::utils::{
    conjunction, disjunction, split_binary, split_conjunction, split_conjunction_owned,
};
use datafusion::logical_expr::{
    Aggregate, Expr, FetchType, Filter, Join, LogicalPlan, LogicalPlanBuilder, Operator,
    Projection, SubqueryAlias, Union, Values, ident, lit,
};
use itertools::Itertools;

/// What the rewrites of one statement share.
pub(super) struct Context {
    names_given: Cell<usize>,
    pub(super) is_repeatable_table: fn(&dyn TableProvider) -> bool,
}

impl Context {
    pub(super) fn new(is_repeatable_table: fn(&dyn TableProvider) -> bool) -> Self {
        Self { names_given: Cell::new(0), is_repeatable_table }
    }

    /// A name that nothing else in the statement has. `hint` shows in EXPLAIN.
    pub(super) fn fresh(&self, hint: &str) -> String {
        self.names_given.set(self.names_given.get() + 1);
        let word = hint.split(|c: char| !c.is_alphanumeric() && c != '_').find(|w| !w.is_empty());
        format!("${}${}", word.unwrap_or("value"), self.names_given.get())
    }

    /// The expression under a fresh name, and the column that it then is.
    pub(super) fn alias(&self, expr: Expr) -> (Expr, Expr) {
        let name = self.fresh(match &expr {
            Expr::Column(column) => &column.name,
            Expr::AggregateFunction(call) => call.func.name(),
            Expr::WindowFunction(call) => call.fun.name(),
            Expr::ScalarFunction(call) => call.name(),
            _ => "",
        });
        (expr.alias(&name), ident(name))
    }

    pub(super) fn aliases(&self, exprs: impl IntoIterator<Item = Expr>) -> (Vec<Expr>, Vec<Expr>) {
        exprs.into_iter().map(|expr| self.alias(expr)).unzip()
    }

    /// Adds a column to `plan` for each expression, and gives those columns.
    pub(super) fn append(&self, plan: &mut LogicalPlan, exprs: Vec<Expr>) -> Result<Vec<Expr>> {
        let (aliases, added) = self.aliases(exprs);
        if !added.is_empty() {
            let all = [columns(plan.schema()), aliases].concat();
            *plan = project(std::mem::take(plan), all)?;
        }
        Ok(added)
    }

    pub(super) fn append_one(&self, plan: &mut LogicalPlan, expr: Expr) -> Result<Expr> {
        Ok(self.append(plan, vec![expr])?.remove(0))
    }

    /// Adds a column to `left` that tells whether any row of `right` meets the conditions, and gives it.
    pub(super) fn mark(
        &self,
        left: &mut LogicalPlan,
        right: LogicalPlan,
        conditions: Vec<Expr>,
    ) -> Result<Expr> {
        // DataFusion names every such column `mark`, and gives it the qualifier of the right side.
        let unqualified = columns(right.schema());
        let right = SubqueryAlias::try_new(Arc::new(right), self.fresh("subquery"))?;
        let qualified = unqualified.into_iter().zip(columns(&right.schema)).collect_vec();
        let mut conditions = substitute_all(conditions, &qualified)?;
        let (alias, mark) = self.alias(Column::new(Some(right.alias.clone()), "mark").into());
        let mut outputs = columns(left.schema());
        // A column of that name with no qualifier could not stand beside it.
        if let Some(at) = outputs.iter().position(|column| *column == ident("mark")) {
            let (hidden, column) = self.alias(ident("mark"));
            conditions = substitute_all(conditions, &[(ident("mark"), column.clone())])?;
            outputs[at] = hidden;
            *left = project(std::mem::take(left), outputs.clone())?;
            outputs[at] = column.alias("mark");
        }
        outputs.push(alias);
        let right = LogicalPlan::SubqueryAlias(right);
        *left =
            project(join(std::mem::take(left), JoinType::LeftMark, right, conditions)?, outputs)?;
        Ok(mark)
    }
}

pub(crate) fn columns(schema: &DFSchema) -> Vec<Expr> {
    schema.iter().map(Expr::from).collect()
}

/// The column of a subquery that stands for values.
pub(super) fn only_column(plan: &LogicalPlan) -> Result<Expr> {
    match <[Expr; 1]>::try_from(columns(plan.schema())) {
        Ok([column]) => Ok(column),
        Err(all) => plan_err!("this subquery must have one column, but it has {}", all.len()),
    }
}

pub(crate) fn project(input: LogicalPlan, exprs: Vec<Expr>) -> Result<LogicalPlan> {
    Projection::try_new(exprs, Arc::new(input)).map(LogicalPlan::Projection)
}

/// Gives expressions the names of a schema's columns.
pub(crate) fn named_as(exprs: Vec<Expr>, schema: &DFSchema) -> Vec<Expr> {
    let named = exprs.into_iter().zip(schema.iter());
    named.map(|(expr, (table, field))| expr.alias_qualified(table.cloned(), field.name())).collect()
}

pub(crate) fn filter(input: LogicalPlan, conditions: Vec<Expr>) -> Result<LogicalPlan> {
    match conjunction(conditions) {
        Some(predicate) => Filter::try_new(predicate, Arc::new(input)).map(LogicalPlan::Filter),
        None => Ok(input),
    }
}

pub(super) fn aggregate(
    input: LogicalPlan,
    groups: Vec<Expr>,
    calls: Vec<Expr>,
) -> Result<LogicalPlan> {
    Aggregate::try_new(Arc::new(input), groups, calls).map(LogicalPlan::Aggregate)
}

/// The optimizer finds the keys among the conditions.
pub(super) fn join(
    left: LogicalPlan,
    kind: JoinType,
    right: LogicalPlan,
    conditions: Vec<Expr>,
) -> Result<LogicalPlan> {
    let filter = conjunction(conditions).or((kind != JoinType::Inner).then(|| lit(true)));
    let (left, right, nulls) = (Arc::new(left), Arc::new(right), NullEquality::NullEqualsNothing);
    Join::try_new(left, right, Vec::new(), filter, kind, JoinConstraint::On, nulls, false)
        .map(LogicalPlan::Join)
}

/// The operator that a join compares its keys with.
pub(super) fn key_operator(join: &Join) -> Operator {
    match join.null_equality {
        NullEquality::NullEqualsNothing => Operator::Eq,
        NullEquality::NullEqualsNull => Operator::IsNotDistinctFrom,
    }
}

pub(super) fn union(mut inputs: Vec<LogicalPlan>) -> Result<LogicalPlan> {
    if inputs.len() == 1 {
        return Ok(inputs.remove(0));
    }
    Union::try_new_with_loose_types(inputs.into_iter().map(Arc::new).collect())
        .map(LogicalPlan::Union)
}

/// `VALUES (a), (b)` as `SELECT a UNION ALL SELECT b`, whose expressions need not be constants.
pub(super) fn values_as_union(values: &Values) -> Result<LogicalPlan> {
    let select = |row: &Vec<Expr>| {
        project(LogicalPlanBuilder::empty(true).build()?, named_as(row.clone(), &values.schema))
    };
    union(values.values.iter().map(select).try_collect()?)
}

/// Whether a plan is known to give exactly one row.
pub(super) fn has_one_row(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Projection(node) => has_one_row(&node.input),
        LogicalPlan::SubqueryAlias(node) => has_one_row(&node.input),
        LogicalPlan::Aggregate(node) => node.group_expr.is_empty(),
        LogicalPlan::EmptyRelation(node) => node.produce_one_row,
        _ => false,
    }
}

/// Whether a plan is known to give no second row. `LogicalPlan::max_rows` is too low for some.
pub(super) fn has_at_most_one_row(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Projection(node) => has_at_most_one_row(&node.input),
        LogicalPlan::SubqueryAlias(node) => has_at_most_one_row(&node.input),
        LogicalPlan::Filter(node) => has_at_most_one_row(&node.input),
        LogicalPlan::Limit(node) => {
            matches!(node.get_fetch_type(), Ok(FetchType::Literal(Some(0 | 1))))
        }
        other => has_one_row(other),
    }
}

pub(crate) fn contains(expr: &Expr, test: impl Fn(&Expr) -> bool) -> bool {
    matches!(expr.exists(|part| Ok(test(part))), Ok(true))
}

/// Replaces each part that is the first of a pair with the second.
pub(super) fn substitute(expr: Expr, pairs: &[(Expr, Expr)]) -> Result<Expr> {
    let replaced = expr.transform_down(|part| {
        Ok(match pairs.iter().find(|(from, _)| *from == part) {
            Some((_, to)) => Transformed::new(to.clone(), true, TreeNodeRecursion::Jump),
            None => Transformed::no(part),
        })
    });
    replaced.data()
}

pub(super) fn substitute_all(exprs: Vec<Expr>, pairs: &[(Expr, Expr)]) -> Result<Vec<Expr>> {
    exprs.into_iter().map(|expr| substitute(expr, pairs)).collect()
}

/// The conjuncts of a predicate. `(a AND b) OR (a AND c)` has two, `a` and `b OR c`.
pub(super) fn conjuncts(predicate: Expr) -> Vec<Expr> {
    let factor = |conjunct: Expr| {
        let branches =
            split_binary(&conjunct, Operator::Or).into_iter().map(split_conjunction).collect_vec();
        let is_common = |part: &Expr| {
            !part.is_volatile() && branches.iter().all(|branch| branch.contains(&part))
        };
        let mut common =
            branches[0].iter().copied().filter(|part| is_common(part)).cloned().collect_vec();
        // A branch with nothing else makes the rest true.
        let rest: Option<Vec<Expr>> = branches
            .iter()
            .map(|branch| conjunction(branch.iter().copied().filter(|p| !is_common(p)).cloned()))
            .collect();
        if common.is_empty() {
            return vec![conjunct.clone()];
        }
        common.extend(rest.and_then(disjunction));
        common
    };
    split_conjunction_owned(predicate).into_iter().flat_map(factor).collect()
}
