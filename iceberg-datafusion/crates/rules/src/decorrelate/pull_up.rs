//! Pulls the correlation of a subquery up through its operators, from the leaves.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{internal_err, not_impl_err};
use datafusion::error::Result;
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::{
    Distinct, DistinctOn, Expr, ExprFunctionExt, FetchType, Filter, Limit, LogicalPlan, Projection,
    SkipType, Sort, SortExpr, SubqueryAlias, Union, Unnest, Window, WindowFrame, cast, lit, when,
};
use itertools::Itertools;

use super::build::{self, conjuncts};
use super::dependent::{DependentJoin, Key, Rows, used_columns};
use super::shared;
use icesql_workarounds::tree::mentions;

/// An expression with more nodes is computed once, so that nested projections cannot multiply it.
const MAX_INLINED_NODES: usize = 64;

impl DependentJoin<'_> {
    pub(super) fn pull_up(&self, plan: &LogicalPlan) -> Result<Rows> {
        stacker::maybe_grow(256 << 10, 4 << 20, || self.operator(plan))
    }

    fn operator(&self, plan: &LogicalPlan) -> Result<Rows> {
        if !self.depends_on_outer_row(plan)? {
            return self.leaf(plan.clone());
        }
        match plan {
            LogicalPlan::Projection(node) => self.projection(node),
            LogicalPlan::Filter(node) => self.selection(node),
            LogicalPlan::SubqueryAlias(node) if shared::is_deferred(plan) => self.shared(node),
            LogicalPlan::SubqueryAlias(node) => self.pull_up(&node.input),
            LogicalPlan::Repartition(node) => self.pull_up(&node.input),
            LogicalPlan::Aggregate(node) => self.aggregate(node),
            LogicalPlan::Distinct(Distinct::All(input)) => {
                let rows = self.pull_up(input)?;
                let columns = rows.columns.clone();
                if rows.is_unique { Ok(rows) } else { self.group(rows, columns, Vec::new()) }
            }
            LogicalPlan::Distinct(Distinct::On(node)) => self.distinct_on(node),
            LogicalPlan::Window(node) => self.window(node),
            LogicalPlan::Sort(node) => self.sort(node),
            LogicalPlan::Limit(node) => self.limit(node),
            LogicalPlan::Join(node) => self.join(node),
            LogicalPlan::Union(node) => self.union(node),
            LogicalPlan::Unnest(node) => self.unnest(node),
            LogicalPlan::Values(node) => self.pull_up(&build::values_as_union(node)?),
            LogicalPlan::RecursiveQuery(_) => {
                not_impl_err!("a recursive query that refers to an outer row is not supported")
            }
            _ => not_impl_err!("a reference to an outer row is not supported in this operator"),
        }
    }

    fn depends_on_outer_row(&self, plan: &LogicalPlan) -> Result<bool> {
        plan.exists(|node| mentions(node, |part| self.reference(part).is_some()))
    }

    fn leaf(&self, plan: LogicalPlan) -> Result<Rows> {
        let (columns, is_unique) =
            (build::columns(plan.schema()), build::has_at_most_one_row(&plan));
        Rows { plan, columns, is_unique, ..Rows::default() }.renamed(self.context)
    }

    pub(super) fn translate_all<'e>(
        &self,
        exprs: impl IntoIterator<Item = &'e Expr>,
        input: &LogicalPlan,
        rows: &Rows,
    ) -> Result<Vec<Expr>> {
        exprs.into_iter().map(|expr| self.translate(expr, &[(input.schema(), rows)])).collect()
    }

    /// Expressions wait for the join, so that they cannot fail on a row that no outer row asks for.
    fn projection(&self, node: &Projection) -> Result<Rows> {
        let mut rows = self.compute(self.pull_up(&node.input)?, is_large)?;
        rows.columns = self.translate_all(&node.expr, &node.input, &rows)?;
        self.compute(rows, Expr::is_volatile)
    }

    /// Has the plan compute those columns that pass `test`.
    fn compute(&self, rows: Rows, test: fn(&Expr) -> bool) -> Result<Rows> {
        let positions = rows.columns.iter().positions(test).collect_vec();
        if positions.is_empty() {
            return Ok(rows);
        }
        let mut exprs = positions.iter().map(|&at| rows.columns[at].clone()).collect_vec();
        let mut rows = self.localize(rows, &mut exprs)?;
        for (at, column) in positions.into_iter().zip(self.context.append(&mut rows.plan, exprs)?) {
            rows.columns[at] = column;
        }
        Ok(rows)
    }

    fn selection(&self, node: &Filter) -> Result<Rows> {
        let mut conditions = conjuncts(node.predicate.clone());
        let rows = if self.depends_on_outer_row(&node.input)? {
            self.pull_up(&node.input)?
        } else {
            // Right above a cross join, the optimizer finds its keys in these.
            let local;
            (conditions, local) = conditions.into_iter().partition(|part| self.is_correlated(part));
            self.leaf(build::filter(node.input.as_ref().clone(), local)?)?
        };
        let conditions = self.translate_all(&conditions, &node.input, &rows)?;
        self.filter(rows, conditions)
    }

    fn shared(&self, node: &SubqueryAlias) -> Result<Rows> {
        let known = self.shared.borrow().get(&node.alias).cloned();
        if let Some(rows) = known {
            return rows.renamed(self.context);
        }
        let mut rows = self.pull_up(&node.input)?.renamed(self.context)?;
        rows.plan = shared::share(self.context, rows.plan)?;
        self.shared.borrow_mut().insert(node.alias.clone(), rows.clone());
        rows.renamed(self.context)
    }

    fn window(&self, node: &Window) -> Result<Rows> {
        let rows = self.pull_up(&node.input)?;
        let mut calls = self.translate_all(&node.window_expr, &node.input, &rows)?;
        let (mut rows, keys) = self.partition(rows, &mut calls)?;
        for call in &mut calls {
            let Expr::WindowFunction(call) = call else {
                return internal_err!("a window computes something other than a window function");
            };
            call.params.partition_by.splice(0..0, keys.iter().map(|key| key.inner.clone()));
        }
        let (calls, results) = self.context.aliases(calls);
        rows.plan = LogicalPlan::Window(Window::try_new(calls, Arc::new(rows.plan))?);
        rows.columns.extend(results);
        Ok(rows)
    }

    fn ordered(&self, input: &LogicalPlan, order: &[SortExpr]) -> Result<Rows> {
        let mut rows = self.pull_up(input)?;
        let keys = self.translate_all(order.iter().map(|key| &key.expr), input, &rows)?;
        rows.order = order.iter().zip(keys).map(|(key, expr)| key.with_expr(expr)).collect();
        Ok(rows)
    }

    fn sort(&self, node: &Sort) -> Result<Rows> {
        let rows = self.ordered(&node.input, &node.expr)?;
        let Some(fetch) = node.fetch else { return Ok(rows) };
        let (rows, number) = self.numbered(rows, Vec::new())?;
        self.filter(rows, vec![number.lt_eq(lit(fetch as u64))])
    }

    /// `ORDER BY y LIMIT 2` becomes `row_number() OVER (PARTITION BY key ORDER BY y) <= 2`.
    fn limit(&self, node: &Limit) -> Result<Rows> {
        let rows = self.pull_up(&node.input)?;
        if rows.is_unique && keeps_first_row(node) {
            return Ok(rows);
        }
        let (mut rows, number) = self.numbered(rows, Vec::new())?;
        let mut conditions = Vec::new();
        if let (SkipType::Literal(skip), FetchType::Literal(fetch)) =
            (node.get_skip_type()?, node.get_fetch_type()?)
        {
            let last = fetch.map(|fetch| skip.saturating_add(fetch) as u64);
            conditions.extend((skip > 0).then(|| number.clone().gt(lit(skip as u64))));
            conditions.extend(last.map(|last| number.lt_eq(lit(last))));
            rows.is_unique |= matches!(fetch, Some(0 | 1));
        } else {
            // NULL stands for no offset, or no limit.
            let mut position = cast(number, DataType::Int64);
            if let Some(skip) = &node.skip {
                let skip = self.translate(skip, &[])?;
                position = position - when(skip.clone().is_null(), lit(0_i64)).otherwise(skip)?;
                conditions.push(position.clone().gt(lit(0_i64)));
            }
            if let Some(fetch) = &node.fetch {
                conditions.push(position.lt_eq(self.translate(fetch, &[])?).is_not_false());
            }
        }
        self.filter(rows, conditions)
    }

    fn distinct_on(&self, node: &DistinctOn) -> Result<Rows> {
        let mut rows = self.ordered(&node.input, node.sort_expr.as_deref().unwrap_or_default())?;
        let groups = self.translate_all(&node.on_expr, &node.input, &rows)?;
        rows.columns = self.translate_all(&node.select_expr, &node.input, &rows)?;
        let (rows, number) = self.numbered(rows, groups)?;
        self.compute(self.filter(rows, vec![number.eq(lit(1_u64))])?, Expr::is_volatile)
    }

    /// Numbers the rows in their order, within each group of each outer row.
    fn numbered(&self, rows: Rows, groups: Vec<Expr>) -> Result<(Rows, Expr)> {
        let mut exprs = rows.order.iter().map(|key| key.expr.clone()).chain(groups).collect_vec();
        let (mut rows, keys) = self.partition(rows, &mut exprs)?;
        let mut columns = self.context.append(&mut rows.plan, exprs)?.into_iter();
        rows.order.iter_mut().zip(&mut columns).for_each(|(key, column)| key.expr = column);
        let call = row_number()
            .partition_by(keys.into_iter().map(|key| key.inner).chain(columns).collect())
            .order_by(rows.order.clone())
            .window_frame(WindowFrame::new(Some(true)));
        let (call, number) = self.context.alias(call.build()?);
        rows.plan = LogicalPlan::Window(Window::try_new(vec![call], Arc::new(rows.plan))?);
        Ok((rows, number))
    }

    /// The branches must have the same keys. If their own differ, they all get the domain's.
    fn union(&self, node: &Union) -> Result<Rows> {
        let partition = |rows: Rows| -> Result<(Rows, Vec<Key>)> {
            let mut columns = rows.columns.clone();
            let (rows, keys) = self.partition(rows, &mut columns)?;
            Ok((Rows { columns, ..rows }, keys))
        };
        let mut branches: Vec<_> =
            node.inputs.iter().map(|input| partition(self.pull_up(input)?)).try_collect()?;
        let outer_sides = branches.iter().map(|(rows, keys)| {
            let sides = keys.iter().map(|key| (key.operator, &key.outer));
            (keys.len() == rows.conditions.len()).then(|| sides.collect_vec())
        });
        if !matches!(outer_sides.dedup().exactly_one(), Ok(Some(_))) {
            let joined = branches.into_iter().map(|(rows, _)| partition(self.join_domain(rows)?));
            branches = joined.try_collect()?;
        }
        let outputs = |(rows, keys): &(Rows, Vec<Key>)| {
            rows.columns.iter().chain(keys.iter().map(|key| &key.inner)).cloned().collect_vec()
        };
        let (first, keys) = (self.context.aliases(outputs(&branches[0])).0, branches[0].1.clone());
        let mut inputs = vec![build::project(branches.remove(0).0.plan, first)?];
        for branch in branches {
            let exprs = build::named_as(outputs(&branch), inputs[0].schema());
            inputs.push(build::project(branch.0.plan, exprs)?);
        }
        let plan = build::union(inputs)?;
        let mut columns = build::columns(plan.schema());
        let inner = columns.split_off(columns.len() - keys.len());
        let conditions = keys.into_iter().zip(inner).map(|(key, inner)| Key { inner, ..key });
        Ok(Rows {
            plan,
            columns,
            conditions: conditions.map(Key::condition).collect(),
            ..Rows::default()
        })
    }

    /// The operator names its columns, so they get their names back for it.
    fn unnest(&self, node: &Unnest) -> Result<Rows> {
        let rows = self.pull_up(&node.input)?;
        let mut columns = rows.columns.clone();
        let Rows { plan, conditions, .. } = self.localize(rows, &mut columns)?;
        let mut exprs = build::named_as(columns, node.input.schema());
        exprs.extend(used_columns(plan.schema(), &conditions));
        let input = Arc::new(build::project(plan, exprs)?);
        let unnest = Unnest::try_new(input, node.exec_columns.clone(), node.options.clone())?;
        let mut columns = build::columns(&unnest.schema);
        columns.truncate(node.schema.fields().len());
        Rows { plan: LogicalPlan::Unnest(unnest), columns, conditions, ..Rows::default() }
            .renamed(self.context)
    }
}

pub(super) fn keeps_first_row(limit: &Limit) -> bool {
    matches!(
        (limit.get_skip_type(), limit.get_fetch_type()),
        (Ok(SkipType::Literal(0)), Ok(FetchType::Literal(None | Some(1..))))
    )
}

fn is_large(expr: &Expr) -> bool {
    let mut nodes = 0;
    let walk = expr.apply(|_| {
        nodes += 1;
        Ok(if nodes > MAX_INLINED_NODES {
            TreeNodeRecursion::Stop
        } else {
            TreeNodeRecursion::Continue
        })
    });
    matches!(walk, Ok(TreeNodeRecursion::Stop))
}
