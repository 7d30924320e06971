//! Two calls of `string_agg` with different orders are refused, as the input cannot be sorted for both.
//!
//! Its accumulator sorts what it is given, so the wrapper asks for sorted input only where that is to be had.

use datafusion::functions_aggregate::string_agg::StringAgg;
use datafusion::logical_expr::AggregateUDF;

use crate::accumulators::correct;
use crate::{Example, Fix, Workaround};

pub(super) const WORKAROUND: Workaround = Workaround {
    name: "conflicting_orders",
    upstream: &[],
    fix: Fix::Expr(|expr, schema| correct(expr, schema, |call| sorts_itself(call.function))),
    examples: &[Example {
        sql: "SELECT string_agg(a, ',' ORDER BY a DESC), string_agg(b, ',' ORDER BY b DESC)
              FROM (VALUES ('x', 'q'), ('y', 'p')) t(a, b)",
        rows: &["y,x|q,p"],
    }],
};

pub(crate) fn sorts_itself(function: &AggregateUDF) -> bool {
    function.inner().is::<StringAgg>()
}
