//! A plan is refused if a window or an aggregate is ordered by an expression, such as `abs(f(x))` or `f(x) < y`.
//!
//! DataFusion fails to find the bounds of such a key, and then cannot tell that the rows are sorted by it. So a
//! projection computes the key.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection, ident};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use super::in_list_expressions::varies;
use crate::tree::map_named;
use crate::{Example, Fix, Workaround, rules};

pub(super) const WORKAROUND: Workaround = Workaround {
    name: "sort_expressions",
    upstream: &[
        "https://github.com/apache/datafusion/blob/55.3.0/datafusion/physical-expr/src/equivalence/properties/mod.rs",
    ],
    fix: Fix::Session(|builder| {
        rules::logical(builder).insert(0, Arc::new(ComputedKeys));
        Ok(())
    }),
    examples: &[Example {
        sql: "SELECT count(*) OVER (ORDER BY upper(s) < s) FROM (VALUES ('a'), ('A')) t(s) ORDER BY s",
        rows: &["1", "2"],
    }],
};

#[derive(Debug)]
struct ComputedKeys;

impl OptimizerRule for ComputedKeys {
    fn name(&self) -> &str {
        "computed_sort_keys"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(
        &self,
        node: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let input = match &node {
            LogicalPlan::Window(window) => Arc::clone(&window.input),
            LogicalPlan::Aggregate(aggregate) => Arc::clone(&aggregate.input),
            _ => return Ok(Transformed::no(node)),
        };
        let (schema, mut computed) = (Arc::clone(node.schema()), Vec::new());
        let mut columns = HashMap::new();
        let mut compute = |key: &mut Expr| {
            let column = columns.entry(std::mem::take(key)).or_insert_with_key(|key| {
                // A plan that has been optimized before has such names already.
                let mut names = std::iter::repeat_with(|| config.alias_generator().next("$key"));
                let is_free =
                    |name: &String| !input.schema().has_column_with_unqualified_name(name);
                let name = names.find(is_free).unwrap_or_default();
                computed.push(key.clone().alias(&name));
                ident(name)
            });
            key.clone_from(column);
        };
        let rewritten = map_named(node, |call| {
            call.transform_up(|mut part| {
                let changed = keys(&mut part)
                    .into_iter()
                    .filter(|key| is_computed(key))
                    .map(&mut compute)
                    .count();
                Ok(Transformed::new_transformed(part, changed > 0))
            })
        })?;
        if !rewritten.transformed {
            return Ok(rewritten);
        }
        let below = input.schema().iter().map(Expr::from).chain(computed).collect();
        let below = LogicalPlan::Projection(Projection::try_new(below, input)?);
        let node = rewritten.data.with_new_exprs(rewritten.data.expressions(), vec![below])?;
        let outputs = schema.iter().map(Expr::from).collect();
        Ok(Transformed::yes(LogicalPlan::Projection(Projection::try_new(outputs, Arc::new(node))?)))
    }
}

/// What a call's input is sorted by. With DISTINCT, its arguments must stay equal to those.
fn keys(call: &mut Expr) -> Vec<&mut Expr> {
    let (order, others) = match call {
        Expr::WindowFunction(call) => {
            (&mut call.params.order_by, call.params.partition_by.as_mut_slice())
        }
        Expr::AggregateFunction(call) => {
            let is_tied = call.params.distinct && !call.params.order_by.is_empty();
            (
                &mut call.params.order_by,
                if is_tied { call.params.args.as_mut_slice() } else { &mut [] },
            )
        }
        _ => return Vec::new(),
    };
    order.iter_mut().map(|key| &mut key.expr).chain(others).collect()
}

fn is_computed(key: &Expr) -> bool {
    // A constant with a lambda is not folded.
    let has_lambda = !matches!(key.exists(|part| Ok(matches!(part, Expr::Lambda(_)))), Ok(false));
    !matches!(key, Expr::Column(_)) && (varies(key) || has_lambda)
}
