//! `array_agg` counts 16 bytes for a value of a view type, however long it is, and so passes any memory limit.

use datafusion::logical_expr::Expr;

use crate::accumulators::collected::applies;
use crate::accumulators::correct;
use crate::{Example, Fix, Workaround};

pub(super) const WORKAROUND: Workaround = Workaround {
    name: "collected_views",
    upstream: &[
        "https://github.com/apache/datafusion/blob/55.3.0/datafusion/functions-aggregate/src/array_agg.rs",
    ],
    fix: Fix::Expr(|expr, schema| match expr {
        Expr::AggregateFunction(call) if call.params.order_by.is_empty() => {
            correct(expr, schema, |call| applies(call.function, &call.input))
        }
        _ => Ok(false),
    }),
    examples: &[Example {
        sql: "SET datafusion.runtime.memory_limit = '4M';
              SELECT cardinality(array_agg(arrow_cast(repeat('x', 1000) || value, 'Utf8View'))) FROM range(20000)",
        rows: &["error: out of memory"],
    }],
};
