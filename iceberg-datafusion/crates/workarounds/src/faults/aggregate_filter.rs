//! Within groups and windows, an aggregate's arguments are computed for rows that its FILTER rejects, which can fail.
//!
//! `max(a / b) FILTER (WHERE b > 0)` becomes `max(CASE WHEN b > 0 THEN a / b END) FILTER (WHERE b > 0)`.

use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr::Case;

use crate::{Example, Fix, Workaround};

pub(super) const WORKAROUND: Workaround = Workaround {
    name: "aggregate_filter",
    upstream: &[
        "https://github.com/apache/datafusion/pull/24444",
        "https://github.com/apache/datafusion/pull/26184",
    ],
    fix: Fix::Expr(|expr, _| {
        Ok(match expr {
            Expr::AggregateFunction(call) => {
                let keys = call.params.order_by.iter_mut().map(|key| &mut key.expr);
                guard(call.params.args.iter_mut().chain(keys), call.params.filter.as_deref())
            }
            Expr::WindowFunction(call) => {
                guard(call.params.args.iter_mut(), call.params.filter.as_deref())
            }
            _ => false,
        })
    }),
    examples: &[
        Example {
            sql: "SELECT g, max(6 / n) FILTER (WHERE n > 0) FROM (VALUES (1, 2), (1, 0)) t(g, n) GROUP BY g",
            rows: &["1|3"],
        },
        Example {
            sql: "SELECT max(6 / n) FILTER (WHERE n > 0) OVER () FROM (VALUES (2), (0)) t(n)",
            rows: &["3", "3"],
        },
        Example {
            sql: "SELECT min(6 / n) FILTER (WHERE n > 0), max(6 / n) FILTER (WHERE n > 0) FROM (VALUES (2), (0)) t(n)",
            rows: &["3|3"],
        },
    ],
};

fn guard<'a>(arguments: impl Iterator<Item = &'a mut Expr>, filter: Option<&Expr>) -> bool {
    // A volatile condition would not hold for the same rows twice.
    let Some(filter) = filter.filter(|filter| !filter.is_volatile()) else { return false };
    // A constant stays one, as the separator of `string_agg` must.
    let varies = |argument: &Expr| {
        matches!(
            argument.exists(|part| Ok(matches!(part, Expr::Column(_) | Expr::ScalarSubquery(_)))),
            Ok(true)
        )
    };
    let is_computed = |argument: &&mut Expr| {
        varies(argument) && !matches!(argument, Expr::Column(_) | Expr::ScalarSubquery(_))
    };
    let mut changed = false;
    for argument in arguments.filter(is_computed) {
        let branch = (Box::new(filter.clone()), Box::new(std::mem::take(argument)));
        (*argument, changed) = (Expr::Case(Case::new(None, vec![branch], None)), true);
    }
    changed
}
