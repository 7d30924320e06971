//! An aggregate fails or miscounts if its ORDER BY has a key that cannot matter.
//!
//! `count(a ORDER BY b)` becomes `count(a)`, and `array_agg(a ORDER BY b, b)` becomes `array_agg(a ORDER BY b)`.

use datafusion::functions_aggregate::all_default_aggregate_functions;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr::AggregateFunction;
use itertools::Itertools;

use crate::{Corrected, Example, Fix, Workaround};

pub(super) const WORKAROUND: Workaround = Workaround {
    name: "aggregate_order_by",
    upstream: &[
        "https://github.com/apache/datafusion/pull/24997",
        "https://github.com/apache/datafusion/pull/25400",
        "https://github.com/apache/datafusion/pull/25402",
    ],
    fix: Fix::Expr(|expr, _| {
        Ok(if let Expr::AggregateFunction(call) = expr { drop_keys(call) } else { false })
    }),
    examples: &[
        Example {
            sql: "SELECT count(a ORDER BY b) FROM (VALUES (1, 1), (2, NULL)) t(a, b) GROUP BY a > 0",
            rows: &["2"],
        },
        Example {
            sql: "SELECT first_value(a ORDER BY b, b) FROM (VALUES (1, 2), (2, 1)) t(a, b) GROUP BY a > 0",
            rows: &["2"],
        },
    ],
};

/// Those of DataFusion's aggregates to which an ORDER BY, or WITHIN GROUP, means something.
const ORDERED: [&str; 9] = [
    "any_value",
    "approx_percentile_cont",
    "approx_percentile_cont_with_weight",
    "array_agg",
    "first_value",
    "last_value",
    "nth_value",
    "percentile_cont",
    "string_agg",
];

fn drop_keys(call: &mut AggregateFunction) -> bool {
    let (function, keys) = (Corrected::original(&call.func), &mut call.params.order_by);
    let count = keys.len();
    let is_standard =
        || all_default_aggregate_functions().iter().any(|standard| **standard == *function);
    if count > 0 && !ORDERED.contains(&function.name()) && is_standard() {
        keys.clear();
    }
    *keys = std::mem::take(keys).into_iter().unique_by(|key| key.expr.clone()).collect();
    keys.len() < count
}
