//! Moves each condition as near to the scans as it can go, and turns equalities into join keys.
//!
//! ```text
//! SELECT * FROM a, b WHERE a.k = b.k AND a.k = 5 AND b.v > 0
//!
//! Filter: a.k = b.k AND a.k = 5 AND b.v > 0       Inner Join: a.k = b.k
//!   Cross Join                               =>     TableScan: a, filters=[a.k = 5]
//!     TableScan: a                                  TableScan: b, filters=[b.v > 0, b.k = 5]
//!     TableScan: b
//! ```
//!
//! It stands in for five of DataFusion's rules, which also move volatile conditions, merge conditions on a
//! column wrongly, filter below an aggregate that has no groups, and confuse `=` with `IS NOT DISTINCT FROM`.

mod implied;
mod inner_joins;
mod joins;

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Column, DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{
    Aggregate, Distinct, Expr, Filter, LogicalPlan, Operator, TableProviderFilterPushDown,
    TableScan, Window,
};
use datafusion::optimizer::{OptimizerConfig, OptimizerRule};
use icesql_workarounds::tree::balanced;
use itertools::Itertools;

/// The rule.
#[derive(Debug)]
pub(super) struct PredicatePushdown;

impl OptimizerRule for PredicatePushdown {
    fn name(&self) -> &str {
        "predicate_pushdown"
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        push(plan, Vec::new()).map(Transformed::yes)
    }
}

/// The rows of `plan` that pass all `predicates`, none of which is pinned. Earlier ones are tested first.
fn push(plan: LogicalPlan, predicates: Vec<Expr>) -> Result<LogicalPlan> {
    stacker::maybe_grow(128 << 10, 2 << 20, || {
        let plan = plan.map_subqueries(|inner| push(inner, Vec::new()).map(Transformed::yes))?;
        push_into_node(plan.data, predicates)
    })
}

fn push_into_node(plan: LogicalPlan, predicates: Vec<Expr>) -> Result<LogicalPlan> {
    match plan {
        LogicalPlan::Filter(Filter { predicate, input, .. }) => {
            let (pinned, movable): (Vec<_>, Vec<_>) = conjuncts(predicate).partition(is_pinned);
            let input = push(Arc::unwrap_or_clone(input), [movable, predicates].concat())?;
            Ok(filtered(input, pinned))
        }
        LogicalPlan::Join(join) => joins::push_into(join, predicates),
        LogicalPlan::TableScan(scan) if scan.fetch.is_none() => push_into_scan(scan, predicates),
        LogicalPlan::Union(mut union) => {
            for input in &mut union.inputs {
                let own = |predicate: &Expr| {
                    substitute(predicate, &union.schema, |index| {
                        Some(column_at(input.schema(), index))
                    })
                };
                let own: Option<_> = predicates.iter().map(own).collect();
                let Some(own) = own else {
                    return Ok(filtered(LogicalPlan::Union(union), predicates));
                };
                *input = Arc::new(push(Arc::unwrap_or_clone(std::mem::take(input)), own)?);
            }
            Ok(LogicalPlan::Union(union))
        }
        node => {
            let (mut below, mut above) = (Vec::new(), Vec::new());
            for predicate in predicates {
                match over_input(&node, &predicate).filter(|moved| !is_pinned(moved)) {
                    Some(moved) => below.push(moved),
                    None => above.push(predicate),
                }
            }
            let node = node.map_children(|input| push(input, below.clone()).map(Transformed::yes));
            Ok(filtered(node.data()?, above))
        }
    }
}

/// The same test over the input of `node`, if dropping the input's rows by it drops just those of the output.
fn over_input(node: &LogicalPlan, predicate: &Expr) -> Option<Expr> {
    let [input] = node.inputs()[..] else { return None };
    let passed = |index| Some(column_at(input.schema(), index));
    let with =
        |source: &dyn Fn(usize) -> Option<Expr>| substitute(predicate, node.schema(), source);
    match node {
        LogicalPlan::Projection(projection) => {
            with(&|index| Some(projection.expr[index].clone().unalias()))
        }
        LogicalPlan::Sort(sort) if sort.fetch.is_none() => with(&passed),
        LogicalPlan::SubqueryAlias(_)
        | LogicalPlan::Repartition(_)
        | LogicalPlan::Distinct(Distinct::All(_)) => with(&passed),
        LogicalPlan::Aggregate(aggregate) if has_plain_groups(aggregate) => {
            with(&|index| Some(aggregate.group_expr.get(index)?.clone().unalias()))
        }
        LogicalPlan::Window(window) => with(&|index| {
            let key = (index < input.schema().fields().len()).then(|| passed(index))??;
            partitions_all(window, &key).then_some(key)
        }),
        LogicalPlan::Unnest(unnest) => with(&|index| {
            let source = *unnest.dependency_indices.get(index)?;
            let is_unnested = unnest.struct_type_columns.contains(&source)
                || unnest.list_type_columns.iter().any(|(list, _)| *list == source);
            passed(source).filter(|_| !is_unnested)
        }),
        LogicalPlan::Extension(extension) if predicate.any_column_refs() => {
            let blocked = extension.node.prevent_predicate_push_down_columns();
            let passes = |column: &&Column| {
                !blocked.contains(&column.name) && input.schema().has_column(column)
            };
            predicate.column_refs().iter().all(passes).then(|| predicate.clone())
        }
        _ => None,
    }
}

/// Without groups there is a row even for no input, and the totals of a ROLLUP have keys that no input row has.
fn has_plain_groups(aggregate: &Aggregate) -> bool {
    !aggregate.group_expr.is_empty()
        && aggregate.group_expr.iter().all_unique()
        && !aggregate.group_expr.iter().any(|key| matches!(key, Expr::GroupingSet(_)))
}

fn partitions_all(window: &Window, key: &Expr) -> bool {
    window.window_expr.iter().all(|call| {
        let call = if let Expr::Alias(alias) = call { &alias.expr } else { call };
        matches!(call, Expr::WindowFunction(call) if call.params.partition_by.contains(key))
    })
}

fn push_into_scan(mut scan: TableScan, predicates: Vec<Expr>) -> Result<LogicalPlan> {
    let offered =
        predicates.iter().filter(|predicate| !predicate.contains_scalar_subquery()).collect_vec();
    let mut applied = Vec::new();
    if !offered.is_empty() {
        for (&predicate, support) in
            offered.iter().zip(scan.source.supports_filters_pushdown(&offered)?)
        {
            if support != TableProviderFilterPushDown::Unsupported {
                scan.filters.push(predicate.clone());
            }
            if support == TableProviderFilterPushDown::Exact {
                applied.push(predicate);
            }
        }
    }
    scan.filters = scan.filters.into_iter().unique().collect();
    let left =
        predicates.iter().filter(|predicate| !applied.contains(predicate)).cloned().collect();
    Ok(filtered(LogicalPlan::TableScan(scan), left))
}

/// Whether a predicate must be tested where it was written.
fn is_pinned(predicate: &Expr) -> bool {
    let pins = |part: &Expr| {
        Ok(match part {
            Expr::ScalarSubquery(subquery) => !subquery.outer_ref_columns.is_empty(),
            Expr::Exists(_) | Expr::InSubquery(_) | Expr::SetComparison(_) => true,
            Expr::OuterReferenceColumn(..) => true,
            _ => part.is_volatile_node(),
        })
    };
    !matches!(predicate.exists(pins), Ok(false))
}

fn conjuncts(condition: Expr) -> impl Iterator<Item = Expr> {
    let always = |part: &Expr| part.as_literal() == Some(&ScalarValue::Boolean(Some(true)));
    split_conjunction_owned(condition).into_iter().filter(move |part| !always(part))
}

fn conjunction(predicates: Vec<Expr>) -> Option<Expr> {
    let mut distinct: Vec<Expr> = Vec::new();
    for predicate in predicates {
        if !distinct.contains(&predicate) || predicate.is_volatile() {
            distinct.push(predicate);
        }
    }
    balanced(distinct, Operator::And)
}

fn filtered(plan: LogicalPlan, predicates: Vec<Expr>) -> LogicalPlan {
    match conjunction(predicates) {
        Some(condition) => LogicalPlan::Filter(Filter::new(condition, Arc::new(plan))),
        None => plan,
    }
}

fn column_at(schema: &DFSchema, index: usize) -> Expr {
    Expr::from(schema.qualified_field(index))
}

/// Whether `schema` has every column that `expr` reads.
fn reads_only(expr: &Expr, schema: &DFSchema) -> bool {
    expr.column_refs().into_iter().all(|column| schema.is_column_from_schema(column))
}

/// Replaces each column by the `source` of its position in `schema`. `None` if one has none.
fn substitute(
    predicate: &Expr,
    schema: &DFSchema,
    source: impl Fn(usize) -> Option<Expr>,
) -> Option<Expr> {
    let mut is_whole = true;
    let replaced = predicate.clone().transform_up(|part| {
        let Expr::Column(column) = &part else { return Ok(Transformed::no(part)) };
        let found = schema.maybe_index_of_column(column).and_then(&source);
        is_whole &= found.is_some();
        Ok(found.map_or(Transformed::no(part), Transformed::yes))
    });
    replaced.data().ok().filter(|_| is_whole)
}
