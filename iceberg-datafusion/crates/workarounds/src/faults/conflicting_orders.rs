//! Two calls of `string_agg` with different orders are refused, as the input cannot be sorted for both, and
//! `array_agg(DISTINCT ..)` takes the order of another call.
//!
//! Their accumulators sort what they are given, so the wrapper relies on no order of the input.

use datafusion::functions_aggregate::array_agg::ArrayAgg;

use crate::accumulators::{correct, sorts_itself};
use crate::{Example, Fix, Workaround};

pub(super) const WORKAROUND: Workaround = Workaround {
    name: "conflicting_orders",
    upstream: &[
        "https://github.com/apache/datafusion/pull/26440",
        "https://github.com/apache/datafusion/issues/8582",
    ],
    fix: Fix::Expr(|expr, schema| {
        correct(expr, schema, |call| {
            sorts_itself(call.function)
                || call.is_distinct && call.function.inner().is::<ArrayAgg>()
        })
    }),
    examples: &[
        Example {
            sql: "SELECT string_agg(a, ',' ORDER BY a DESC), string_agg(b, ',' ORDER BY b DESC)
              FROM (VALUES ('x', 'q'), ('y', 'p')) t(a, b)",
            rows: &["y,x|q,p"],
        },
        Example {
            sql: "SELECT array_agg(a ORDER BY a), array_agg(DISTINCT a ORDER BY a DESC) FROM (VALUES (1), (2)) t(a)",
            rows: &["[1, 2]|[2, 1]"],
        },
    ],
};
