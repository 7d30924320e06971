//! `BETWEEN`, `coalesce` and `IN` copy their operand, and so call a volatile function in it twice.
//!
//! Such calls move to a projection below:
//!
//! ```text
//! Filter: random() BETWEEN 0.4 AND 0.5   =>   Filter: $volatile0 BETWEEN 0.4 AND 0.5
//!                                               Projection: *, random() AS $volatile0
//! ```

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{JoinType, not_impl_err};
use datafusion::error::Result;
use datafusion::logical_expr::{Distinct, Expr, Filter, LogicalPlan, Projection, ident};

use crate::tree::{map_named, mentions};
use crate::{Example, Fix, Workaround};

pub(super) const WORKAROUND: Workaround = Workaround {
    name: "volatile_operands",
    upstream: &[
        "https://github.com/apache/datafusion/issues/25457",
        "https://github.com/apache/datafusion/issues/25477",
    ],
    fix: Fix::Plan(evaluate_once),
    examples: &[
        Example {
            sql: "SELECT count(*) FROM range(10000) WHERE random() BETWEEN 0.5 AND 0.4",
            rows: &["0"],
        },
        Example {
            sql: "SELECT count(coalesce(nullif(random() < 0.5, true), true)) FROM range(1000)",
            rows: &["1000"],
        },
    ],
};

fn copies_a_volatile_call(expr: &Expr) -> bool {
    match expr {
        Expr::Between(between) => between.expr.is_volatile(),
        Expr::InList(list) => {
            list.expr.is_volatile() && list.list.iter().any(super::in_list_expressions::varies)
        }
        Expr::ScalarFunction(call) if ["coalesce", "nvl"].contains(&call.name()) => {
            call.args.iter().rev().skip(1).any(Expr::is_volatile)
        }
        Expr::ScalarFunction(call) if call.name() == "map_extract" => expr.is_volatile(),
        _ => false,
    }
}

fn evaluate_once(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    if !mentions(&node, copies_a_volatile_call)? {
        return Ok(Transformed::no(node));
    }
    let input = match node {
        LogicalPlan::Join(mut join)
            if join.join_type == JoinType::Inner && join.filter.is_some() =>
        {
            let condition = join.filter.take().unwrap_or_default();
            let filter = Filter::try_new(condition, Arc::new(LogicalPlan::Join(join)))?;
            return evaluate_once(LogicalPlan::Filter(filter));
        }
        LogicalPlan::Projection(_)
        | LogicalPlan::Filter(_)
        | LogicalPlan::Aggregate(_)
        | LogicalPlan::Window(_)
        | LogicalPlan::Sort(_)
        | LogicalPlan::Distinct(Distinct::On(_)) => Arc::new(node.inputs()[0].clone()),
        _ => {
            return not_impl_err!(
                "a function such as random() inside BETWEEN, IN or coalesce, in VALUES or an outer join's condition; compute it in a subquery"
            );
        }
    };
    let outputs: Vec<_> = node.schema().iter().map(Expr::from).collect();
    let mut columns: Vec<_> = input.schema().iter().map(Expr::from).collect();
    let mut move_down = |call: Expr| {
        if !call.is_volatile_node() {
            return Ok(Transformed::no(call));
        }
        let name = format!("$volatile{}", columns.len());
        columns.push(call.alias(&name));
        Ok(Transformed::yes(ident(name)))
    };
    let node = map_named(node, |expr| {
        expr.transform_down(|part| match copies_a_volatile_call(&part) {
            true => part.transform_down(&mut move_down),
            false => Ok(Transformed::no(part)),
        })
    })?;
    let below = LogicalPlan::Projection(Projection::try_new(columns, input)?);
    let node = node.data.with_new_exprs(node.data.expressions(), vec![below])?;
    Ok(Transformed::yes(LogicalPlan::Projection(Projection::try_new(outputs, Arc::new(node))?)))
}
