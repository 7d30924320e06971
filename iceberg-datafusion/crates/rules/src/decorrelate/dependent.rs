//! A subquery whose correlation has been pulled up, and the ways to make outer values available within it.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Column, DFSchema, JoinType, TableReference};
use datafusion::error::Result;
use datafusion::logical_expr::{
    BinaryExpr, Expr, ExprSchemable, LogicalPlan, Operator, SortExpr, binary_expr, lit, when,
};
use itertools::Itertools;

use super::aggregates::any_value;
use super::build::{self, Context, contains, substitute, substitute_all};
use super::functions::row_key;

/// The rows of a subquery for one outer row: `columns` of those rows of `plan` that meet `conditions`.
///
/// The expressions may mention the outer row. The plan does not, and its columns have unique names.
#[derive(Clone, Default)]
pub(super) struct Rows {
    pub(super) plan: LogicalPlan,
    pub(super) columns: Vec<Expr>,
    pub(super) conditions: Vec<Expr>,
    /// Set above an aggregate without groups, which gives a row even for no input. If no row of the plan
    /// meets the conditions, one of NULLs then stands in. These are the filters that come afterwards.
    pub(super) having: Option<Vec<Expr>>,
    /// If the plan is joined to the domain: the key of the outer row and then each outer column, with
    /// the column that has its value.
    pub(super) domain: Vec<(Expr, Expr)>,
    /// For a limit further up.
    pub(super) order: Vec<SortExpr>,
    /// Whether no outer row has more than one.
    pub(super) is_unique: bool,
}

impl Rows {
    fn exprs_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        let order = self.order.iter_mut().map(|key| &mut key.expr);
        let having = self.having.iter_mut().flatten();
        self.columns.iter_mut().chain(&mut self.conditions).chain(having).chain(order)
    }

    fn substitute(&mut self, pairs: &[(Expr, Expr)]) -> Result<()> {
        for expr in self.exprs_mut() {
            *expr = substitute(std::mem::take(expr), pairs)?;
        }
        Ok(())
    }

    /// The same rows, from a plan that has only the columns in use, under fresh names.
    pub(super) fn renamed(mut self, context: &Context) -> Result<Self> {
        self.domain.clear();
        let schema = self.plan.schema().clone();
        let used = used_columns(&schema, self.exprs_mut().map(|expr| &*expr));
        let (mut aliases, renamed) = context.aliases(used.clone());
        if aliases.is_empty() {
            aliases.push(context.alias(lit(true)).0);
        }
        self.plan = build::project(self.plan, aliases)?;
        self.substitute(&used.into_iter().zip(renamed).collect_vec())?;
        Ok(self)
    }

    /// Prepares for the optional side of an outer join, where a constant too must become NULL.
    pub(super) fn null_padded(mut self, context: &Context) -> Result<Self> {
        let is_computed = |column: &Expr| !matches!(column, Expr::Column(_));
        if self.columns.iter().any(is_computed) {
            let is_matched = context.append_one(&mut self.plan, lit(true))?.is_not_null();
            for column in self.columns.iter_mut().filter(|column| is_computed(column)) {
                *column = when(is_matched.clone(), std::mem::take(column)).end()?;
            }
        }
        Ok(self)
    }
}

/// The columns of `schema` that any of the expressions reads.
pub(super) fn used_columns<'a>(
    schema: &DFSchema,
    exprs: impl IntoIterator<Item = &'a Expr>,
) -> Vec<Expr> {
    let used = exprs.into_iter().flat_map(Expr::column_refs);
    let positions = used.filter_map(|column| schema.maybe_index_of_column(column));
    positions.sorted().dedup().map(|at| schema.qualified_field(at).into()).collect()
}

/// A condition that makes an expression of the subquery the same value as one of the outer row.
#[derive(Clone)]
pub(super) struct Key {
    pub(super) inner: Expr,
    pub(super) operator: Operator,
    pub(super) outer: Expr,
}

impl Key {
    pub(super) fn condition(self) -> Expr {
        binary_expr(self.outer, self.operator, self.inner)
    }
}

/// Whether values of this type that compare equal are the same, and fall into the same group.
fn has_exact_equality(data_type: &DataType) -> bool {
    !data_type.is_nested()
        && !data_type.is_floating()
        && !matches!(data_type, DataType::Null | DataType::Dictionary(..))
}

/// A column of the outer query that a subquery mentions.
pub(super) struct Reference {
    /// As the subquery names it.
    pub(super) column: Column,
    /// What stands for it in [`Rows`], with its current type.
    pub(super) placeholder: Expr,
    /// As the outer plan names it.
    pub(super) value: Expr,
}

/// The join of outer rows with one subquery that depends on them.
pub(super) struct DependentJoin<'a> {
    pub(super) context: &'a Context,
    pub(super) outer: &'a LogicalPlan,
    pub(super) references: Vec<Reference>,
    /// Set once the domain has been taken from `outer`.
    pub(super) rereads_outer: &'a Cell<bool>,
    /// The shared subplans met so far, which must stay one.
    pub(super) shared: RefCell<HashMap<TableReference, Rows>>,
}

impl DependentJoin<'_> {
    pub(super) fn reference(&self, expr: &Expr) -> Option<&Reference> {
        let Expr::OuterReferenceColumn(_, column) = expr else { return None };
        self.references.iter().find(|reference| reference.column == *column)
    }

    pub(super) fn is_correlated(&self, expr: &Expr) -> bool {
        contains(expr, |part| self.reference(part).is_some())
    }

    /// An expression of the original subquery, over the [`Rows::columns`] that stand for its inputs.
    pub(super) fn translate(&self, expr: &Expr, inputs: &[(&DFSchema, &Rows)]) -> Result<Expr> {
        let translated = expr.clone().transform_up(|part| {
            let replacement = match &part {
                Expr::Alias(alias) if alias.metadata.is_none() => Some(alias.expr.as_ref()),
                Expr::Column(column) => inputs.iter().find_map(|(schema, rows)| {
                    rows.columns.get(schema.maybe_index_of_column(column)?)
                }),
                other => self.reference(other).map(|reference| &reference.placeholder),
            };
            Ok(match replacement.cloned() {
                Some(replacement) => Transformed::yes(replacement),
                None => Transformed::no(part),
            })
        });
        translated.data()
    }

    /// Expressions of [`Rows`], for use in or above the join with the outer rows.
    pub(super) fn resolve(&self, exprs: Vec<Expr>) -> Result<Vec<Expr>> {
        let pairs = self.references.iter().map(|r| (r.placeholder.clone(), r.value.clone()));
        substitute_all(exprs, &pairs.collect_vec())
    }

    pub(super) fn key(&self, condition: &Expr, schema: &DFSchema) -> Option<Key> {
        let Expr::BinaryExpr(BinaryExpr { left, op, right }) = condition else { return None };
        let (inner, outer) = if self.is_correlated(left) { (right, left) } else { (left, right) };
        let is_key = matches!(op, Operator::Eq | Operator::IsNotDistinctFrom)
            && inner.any_column_refs()
            && !self.is_correlated(inner)
            && !outer.any_column_refs()
            && !condition.is_volatile();
        let data_type = inner.get_type(schema).ok().filter(has_exact_equality)?;
        (is_key && outer.get_type(schema).ok()? == data_type).then(|| Key {
            inner: inner.as_ref().clone(),
            operator: *op,
            outer: outer.as_ref().clone(),
        })
    }

    /// Whether a condition keeps or drops whole groups, and so can be pulled up through any operator.
    pub(super) fn keeps_groups(&self, condition: &Expr, schema: &DFSchema) -> bool {
        self.key(condition, schema).is_some()
            || !condition.any_column_refs() && !condition.is_volatile()
    }

    /// The expression without outer columns, if the plan has columns that are equal to them.
    fn localized(&self, expr: &Expr, rows: &Rows) -> Result<Option<Expr>> {
        if !self.is_correlated(expr) {
            return Ok(Some(expr.clone()));
        }
        let keys = rows.conditions.iter().filter_map(|part| self.key(part, rows.plan.schema()));
        let pairs = keys.map(|key| (key.outer, key.inner)).chain(rows.domain.iter().cloned());
        let expr = substitute(expr.clone(), &pairs.collect_vec())?;
        Ok((!self.is_correlated(&expr)).then_some(expr))
    }

    pub(super) fn filter(&self, mut rows: Rows, conditions: Vec<Expr>) -> Result<Rows> {
        if let Some(having) = &mut rows.having {
            having.extend(conditions);
            return Ok(rows);
        }
        let mut local = Vec::new();
        for condition in conditions {
            match self.localized(&condition, &rows)? {
                Some(condition) => local.push(condition),
                None => rows.conditions.push(condition),
            }
        }
        rows.plan = build::filter(rows.plan, local)?;
        Ok(rows)
    }

    /// Makes every row one of the plan, and rewrites `exprs` so that the plan can compute them.
    pub(super) fn localize(&self, mut rows: Rows, exprs: &mut [Expr]) -> Result<Rows> {
        let local: Option<Vec<Expr>> =
            exprs.iter().map(|expr| self.localized(expr, &rows)).try_collect()?;
        match local.filter(|_| rows.having.is_none()) {
            Some(local) => exprs.clone_from_slice(&local),
            None => {
                rows = self.join_domain(rows)?;
                exprs.clone_from_slice(&substitute_all(exprs.to_vec(), &rows.domain)?);
            }
        }
        Ok(rows)
    }

    /// Like [`Self::localize`], for an operator over many rows. It must keep apart those that differ in
    /// the keys, whose inner sides are new columns.
    pub(super) fn partition(&self, rows: Rows, exprs: &mut [Expr]) -> Result<(Rows, Vec<Key>)> {
        let schema = rows.plan.schema();
        let residual = rows.conditions.iter().filter(|part| !self.keeps_groups(part, schema));
        let mut needed = exprs.iter().chain(residual).cloned().collect_vec();
        let mut rows = self.localize(rows, &mut needed)?;
        exprs.clone_from_slice(&needed[..exprs.len()]);

        let (whole, residual): (Vec<_>, Vec<_>) = std::mem::take(&mut rows.conditions)
            .into_iter()
            .partition(|part| self.keeps_groups(part, rows.plan.schema()));
        rows.conditions = whole;
        let mut rows = self.filter(rows, residual)?;
        let mut keys = Vec::new();
        for condition in &mut rows.conditions {
            if let Some(mut key) = self.key(condition, rows.plan.schema()) {
                key.inner = self.context.append_one(&mut rows.plan, key.inner)?;
                *condition = key.clone().condition();
                keys.push(key);
            }
        }
        Ok((rows, keys))
    }

    /// Joins the plan to the distinct values of the outer columns. The only condition left is that a row
    /// belongs to the outer row's values.
    pub(super) fn join_domain(&self, rows: Rows) -> Result<Rows> {
        match &rows.having {
            Some(_) => self.join_domain_as(JoinType::Left, rows),
            None if rows.domain.is_empty() => self.join_domain_as(JoinType::Inner, rows),
            None => Ok(rows),
        }
    }

    pub(super) fn join_domain_as(&self, kind: JoinType, mut rows: Rows) -> Result<Rows> {
        let (plan, domain) = self.domain()?;
        rows.substitute(&domain)?;
        let joined = build::join(plan, kind, rows.plan, rows.conditions)?;
        rows.plan = build::filter(joined, rows.having.take().unwrap_or_default())?;
        rows.conditions = vec![domain[0].0.clone().eq(domain[0].1.clone())];
        rows.domain = domain;
        Ok(rows)
    }

    /// Its plan, and the pairs of [`Rows::domain`].
    fn domain(&self) -> Result<(LogicalPlan, Vec<(Expr, Expr)>)> {
        self.rereads_outer.set(true);
        let (outer, values): (Vec<_>, Vec<_>) =
            self.references.iter().map(|r| (r.placeholder.clone(), r.value.clone())).unzip();
        let calls: Vec<_> =
            values.iter().map(|value| any_value(value, self.outer.schema())).try_collect()?;
        let (calls, distinct) = self.context.aliases(calls);
        let group = self.context.alias(row_key(values)).0;
        let plan = build::aggregate(self.outer.clone(), vec![group], calls)?;
        // The key is made anew, or DataFusion would hold it to be unique even after an UNNEST.
        let (key, key_column) = self.context.alias(row_key(distinct.clone()));
        let plan = build::project(plan, [vec![key], distinct.clone()].concat())?;
        let key = (row_key(outer.clone()), key_column);
        Ok((plan, [key].into_iter().chain(outer.into_iter().zip(distinct)).collect()))
    }
}
