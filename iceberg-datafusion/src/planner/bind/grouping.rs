//! GROUP BY and aggregates.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, plan_err};
use datafusion::error::Result;
use datafusion::functions_aggregate::expr_fn::count;
use datafusion::functions_aggregate::grouping::Grouping;
use datafusion::logical_expr::{Aggregate, Expr, ExprSchemable, GroupingSet, LogicalPlan, lit};
use datafusion::sql::sqlparser::ast::{self, GroupByExpr, GroupByWithModifier as Modifier};
use datafusion::sql::sqlparser::tokenizer::{Location, Span};
use icesql_functions::kernels::ORDER_KEY;
use itertools::Itertools;

use super::columns::{UniqueNames, project};
use super::scope::Scope;
use super::select::Clauses;
use super::subqueries::{self, is_outer_aggregate, subquery_of};
use super::volatile::{are_alike, untagged};
use super::{Binder, contains, input_order, outputs, refuse, windows};
use crate::error::error_at;
use crate::names;

const MAX_GROUPING_SETS: usize = 4096;
/// Each has a bit in the number that tells the sets apart.
const MAX_GROUPING_KEYS: usize = 63;

/// The keys of GROUP BY, and the sets of them that rows are grouped by. A plain GROUP BY has one set.
pub(super) struct GroupingSets {
    keys: Vec<Expr>,
    /// Positions in `keys`.
    sets: Vec<Vec<usize>>,
}

impl GroupingSets {
    /// All rows are one group.
    pub(super) fn total() -> Self {
        Self::of(Vec::new())
    }

    pub(super) fn of(keys: Vec<Expr>) -> Self {
        let mut groups = Self { keys: Vec::new(), sets: Vec::new() };
        let set = keys.into_iter().map(|key| groups.add(key)).unique().collect();
        groups.sets.push(set);
        groups
    }

    fn add(&mut self, key: Expr) -> usize {
        self.position(&key).unwrap_or_else(|| {
            self.keys.push(key);
            self.keys.len() - 1
        })
    }

    fn position(&self, expr: &Expr) -> Option<usize> {
        self.keys.iter().position(|key| are_alike(key, expr))
    }

    /// The key that a part of a larger expression stands for. A constant there is only itself.
    fn position_of_part(&self, part: &Expr) -> Option<usize> {
        self.position(part).filter(|_| !is_constant(part))
    }

    /// A column of `schema` that `expr` needs, outside keys and aggregates.
    pub(super) fn ungrouped_column(&self, expr: &Expr, schema: &DFSchema) -> Option<Column> {
        let mut found = None;
        let mut note = |column: &Column| {
            if self.position(&Expr::Column(column.clone())).is_none() && schema.has_column(column) {
                found.get_or_insert(column.clone());
            }
        };
        let search = expr.apply(|part| {
            if matches!(part, Expr::AggregateFunction(_)) || self.position_of_part(part).is_some() {
                return Ok(TreeNodeRecursion::Jump);
            }
            part.try_as_col().map(&mut note);
            let Some(inner) = subquery_of(part) else { return Ok(TreeNodeRecursion::Continue) };
            subqueries::visit(&inner.subquery, |part| {
                if let Expr::OuterReferenceColumn(_, column) = part {
                    note(column);
                }
                match subqueries::is_aggregate_over(part, schema) {
                    true => TreeNodeRecursion::Jump,
                    false => TreeNodeRecursion::Continue,
                }
            })
        });
        search.ok().and(found)
    }
}

/// Whether an expression has one value for all rows of its query.
pub(super) fn is_constant(expr: &Expr) -> bool {
    !contains(expr, |part| {
        matches!(part, Expr::Column(_) | Expr::Unnest(_))
            || part.is_volatile_node()
            || subquery_of(part).is_some()
    })
}

fn is_own_aggregate(expr: &Expr) -> bool {
    matches!(expr, Expr::AggregateFunction(_)) && !is_outer_aggregate(expr)
}

/// Whether `expr` makes the query over `schema` one that aggregates.
pub(super) fn has_aggregate(expr: &Expr, schema: &DFSchema) -> bool {
    contains(expr, is_own_aggregate)
        || matches!(subqueries::has_outer_aggregate(expr, schema), Ok(true))
}

/// Fails if `expr` has an aggregate or a window function.
pub(super) fn refuse_aggregates(expr: &Expr, clause: &str, schema: &DFSchema) -> Result<()> {
    if has_aggregate(expr, schema) {
        let advice = if clause == "WHERE" { "; write HAVING" } else { "" };
        return plan_err!("an aggregate cannot be used in {clause}{advice}");
    }
    windows::refuse_calls(expr, clause)
}

impl Binder<'_> {
    pub(super) fn group_by(
        &mut self,
        group_by: GroupByExpr,
        scope: &Scope,
    ) -> Result<Option<GroupingSets>> {
        let (GroupByExpr::All(modifiers) | GroupByExpr::Expressions(_, modifiers)) = &group_by;
        let modifiers = modifiers.clone();
        let GroupByExpr::Expressions(items, _) = group_by else {
            refuse(!modifiers.is_empty(), "a modifier after GROUP BY ALL")?;
            let values = scope.outputs.iter().map(|output| &output.expr);
            let keys =
                values.filter(|it| !has_aggregate(it, &scope.schema) && !windows::has_call(it));
            let keys = keys.cloned().collect_vec();
            return Ok((!keys.is_empty()).then(|| GroupingSets::of(keys)));
        };
        if items.is_empty() {
            return Ok(None);
        }
        let mut groups = GroupingSets::total();
        let terms = |items: Vec<ast::Expr>| items.into_iter().map(|item| vec![item]).collect();
        let items = match modifiers.as_slice() {
            [] => items,
            [Modifier::Rollup] => vec![ast::Expr::Rollup(terms(items))],
            [Modifier::Cube] if 1 << items.len().min(30) <= MAX_GROUPING_SETS => {
                vec![ast::Expr::Cube(terms(items))]
            }
            [Modifier::GroupingSets(sets)] => {
                // The items only fix the order of the keys, for `grouping_id()`.
                self.group_keys(items, &mut groups, scope)?;
                vec![sets.clone()]
            }
            [Modifier::Cube] => {
                return plan_err!("GROUP BY has more than {MAX_GROUPING_SETS} grouping sets");
            }
            _ => return plan_err!("this modifier after GROUP BY is not supported"),
        };
        for item in items {
            let mut bind = |terms: Vec<Vec<ast::Expr>>| -> Result<Vec<Vec<usize>>> {
                terms.into_iter().map(|term| self.group_keys(term, &mut groups, scope)).collect()
            };
            let sets = match item {
                ast::Expr::GroupingSets(sets) => bind(sets)?,
                ast::Expr::Rollup(terms) => {
                    let terms = bind(terms)?;
                    (0..=terms.len()).rev().map(|length| terms[..length].concat()).collect()
                }
                ast::Expr::Cube(terms) => {
                    let subsets = bind(terms)?.into_iter().powerset().map(|set| set.concat());
                    subsets.collect_vec().into_iter().rev().collect()
                }
                key => bind(vec![vec![key]])?,
            };
            if groups.sets.len() * sets.len() > MAX_GROUPING_SETS {
                return plan_err!("GROUP BY has more than {MAX_GROUPING_SETS} grouping sets");
            }
            let pairs = groups.sets.iter().cartesian_product(&sets);
            let union =
                |(old, new): (&Vec<_>, &Vec<_>)| old.iter().chain(new).copied().unique().collect();
            groups.sets = pairs.map(union).collect();
        }
        if !(0..groups.keys.len()).all(|key| groups.sets.iter().any(|set| set.contains(&key))) {
            return plan_err!("each key of GROUP BY must be in one of its GROUPING SETS");
        }
        Ok(Some(groups))
    }

    fn group_keys(
        &mut self,
        written: Vec<ast::Expr>,
        groups: &mut GroupingSets,
        scope: &Scope,
    ) -> Result<Vec<usize>> {
        let mut positions = Vec::new();
        for key in written {
            let key = match (outputs::at_position(&key, "GROUP BY", scope)?, key) {
                (Some(output), _) => output.expr.clone(),
                (_, ast::Expr::Tuple(keys)) => {
                    positions.extend(self.group_keys(keys, groups, scope)?);
                    continue;
                }
                (_, key) => self.expr(key, scope)?,
            };
            refuse_aggregates(&key, "GROUP BY", &scope.schema)?;
            positions.push(groups.add(key));
        }
        Ok(positions)
    }

    /// Plans the aggregate, and rewrites the clauses over its keys and results.
    pub(super) fn aggregate(
        &mut self,
        plan: LogicalPlan,
        groups: GroupingSets,
        clauses: &mut Clauses,
        scope: &Scope,
    ) -> Result<LogicalPlan> {
        if groups.sets.len() > 1 && groups.keys.len() > MAX_GROUPING_KEYS {
            return plan_err!("grouping sets may have at most {MAX_GROUPING_KEYS} keys");
        }
        let mut columns = groups.keys.clone();
        let plan = self.unnest(plan, columns.iter_mut().collect())?;
        let plan = self.compute(plan, &mut columns)?;
        let mut results = Results { groups, columns, calls: Vec::new(), names: &mut self.names };
        for expr in clauses.exprs() {
            if let Some(column) = results.groups.ungrouped_column(expr, &scope.schema) {
                return Err(ungrouped(&column, scope));
            }
            *expr = results.rewrite(std::mem::take(expr), &scope.schema)?;
        }

        let Results { groups, columns, calls, names } = results;
        let outputs = columns
            .iter()
            .chain(calls.iter().map(|call| &call.column))
            .unique()
            .cloned()
            .collect_vec();
        let mut calls = calls.into_iter().map(|call| call.named).collect_vec();
        // DataFusion has no aggregate that computes nothing.
        if calls.is_empty() && groups.keys.is_empty() {
            calls.push(names.alias(count(lit(1_i64))).0);
        }
        let plan = input_order::inherit(plan, &mut calls, names)?;
        calls
            .iter_mut()
            .for_each(|call| order_by_bytes(call, plan.schema(), &self.planner.time_zone()));
        let plan = self.compute(plan, calls.iter_mut().flat_map(subqueries_in_order))?;
        let set = |set: &Vec<usize>| set.iter().map(|&at| columns[at].clone()).collect_vec();
        let keys = match groups.sets.as_slice() {
            [only] => set(only),
            sets => {
                vec![Expr::GroupingSet(GroupingSet::GroupingSets(sets.iter().map(set).collect()))]
            }
        };
        let plan = LogicalPlan::Aggregate(Aggregate::try_new(Arc::new(plan), keys, calls)?);
        // The column that tells the sets apart is gone once `grouping` has been resolved.
        if groups.sets.len() > 1 { project(plan, outputs) } else { Ok(plan) }
    }
}

/// Replaces each list or struct that a call is ordered by. DataFusion cannot compare all of them between partitions.
fn order_by_bytes(call: &mut Expr, schema: &DFSchema, zone: &str) {
    let Expr::Alias(alias) = call else { return };
    let Expr::AggregateFunction(call) = alias.expr.as_mut() else { return };
    for key in call.params.order_by.iter_mut().filter(|_| !call.params.distinct) {
        if key.expr.get_type(schema).is_ok_and(|it| it.is_nested()) {
            key.expr = ORDER_KEY.call(zone, vec![std::mem::take(&mut key.expr), lit(true)]);
        }
    }
}

/// The operands with subqueries of a call that is ordered by one. DataFusion names the call's state after its sort
/// keys, and a subquery's name changes once it has run.
fn subqueries_in_order(call: &mut Expr) -> Vec<&mut Expr> {
    let has_subquery = |expr: &Expr| contains(expr, |part| subqueries::subquery_of(part).is_some());
    let Expr::Alias(alias) = call else { return Vec::new() };
    match alias.expr.as_mut() {
        Expr::AggregateFunction(call)
            if call.params.order_by.iter().any(|key| has_subquery(&key.expr)) =>
        {
            let keys = call.params.order_by.iter_mut().map(|key| &mut key.expr);
            keys.chain(&mut call.params.args).filter(|operand| has_subquery(operand)).collect()
        }
        _ => Vec::new(),
    }
}

fn ungrouped(column: &Column, scope: &Scope) -> datafusion::error::DataFusionError {
    let known = scope.columns.iter().find(|binding| binding.column == *column);
    let name = names::quote(known.map_or(&column.name, |binding| &binding.name));
    let location = |at: datafusion::common::Location| Location::new(at.line, at.column);
    let span = column.spans().first().map(|at| Span::new(location(at.start), location(at.end)));
    let message = format!("the column {name} must appear in GROUP BY or be used in an aggregate");
    error_at(span.unwrap_or(Span::empty()), message)
}

struct Call {
    written: Expr,
    named: Expr,
    column: Expr,
}

/// The columns of an aggregate, as they are found to be needed.
struct Results<'n> {
    groups: GroupingSets,
    /// One for each key.
    columns: Vec<Expr>,
    calls: Vec<Call>,
    names: &'n mut UniqueNames,
}

impl Results<'_> {
    fn rewrite(&mut self, expr: Expr, schema: &DFSchema) -> Result<Expr> {
        if let Some(at) = self.groups.position(&expr) {
            return Ok(self.columns[at].clone());
        }
        let rewritten = expr.transform_down(|mut part| {
            let column = match self.groups.position_of_part(&part) {
                Some(at) => self.columns[at].clone(),
                None if is_own_aggregate(&part) => self.call(part, schema)?,
                None => {
                    subqueries::lift_aggregates(&mut part, schema, |call| self.call(call, schema))?;
                    return Ok(Transformed::yes(part));
                }
            };
            Ok(Transformed::new(column, true, TreeNodeRecursion::Jump))
        });
        rewritten.data()
    }

    fn call(&mut self, written: Expr, schema: &DFSchema) -> Result<Expr> {
        if let Some(known) = self.calls.iter().find(|known| known.written == written) {
            return Ok(known.column.clone());
        }
        written.apply_children(|argument| {
            refuse_aggregates(argument, "another aggregate", schema)?;
            let is_unnest = |part: &Expr| matches!(part, Expr::Unnest(_));
            refuse(contains(argument, is_unnest), "unnest in an aggregate")?;
            Ok(TreeNodeRecursion::Continue)
        })?;
        let mut call = written.clone();
        if let Expr::AggregateFunction(call) = &mut call
            && call.func.inner().is::<Grouping>()
        {
            // This is `grouping_id()`, which is about all keys.
            if call.params.args == [lit("*")] {
                call.params.args.clone_from(&self.groups.keys);
            }
            for argument in &mut call.params.args {
                // `grouping_id` is the library's, which casts its arguments to their final types.
                let uncast =
                    if let Expr::Cast(cast) = &*argument { &cast.expr } else { &*argument };
                let Some(at) =
                    self.groups.position(argument).or_else(|| self.groups.position(uncast))
                else {
                    return plan_err!("each argument of grouping must be a key of GROUP BY");
                };
                *argument = self.columns[at].clone();
            }
        }
        let (named, column) = self.names.alias(untagged(call));
        self.calls.push(Call { written, named, column: column.clone() });
        Ok(column)
    }
}
