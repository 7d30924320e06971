//! Aggregates over a sliding frame that never subtract.
//!
//! DataFusion takes a row out of a frame by subtraction, so `sum(x) OVER (ROWS 1 PRECEDING)` stays wrong after a
//! NaN or a far larger value has left it. Aggregates that cannot subtract, such as `bool_or`, are refused.

use datafusion::functions_aggregate::count::Count;
use datafusion::functions_aggregate::min_max::{Max, Min};

use crate::accumulators::correct;
use crate::{Example, Fix, Workaround};

pub(super) const WORKAROUND: Workaround = Workaround {
    name: "sliding_frames",
    upstream: &["https://github.com/apache/datafusion/pull/26485"],
    fix: Fix::Expr(|expr, schema| {
        correct(expr, schema, |call| {
            let inner = call.function.inner();
            let is_exact = inner.is::<Count>() || inner.is::<Min>() || inner.is::<Max>();
            !is_exact && call.frame.is_some_and(|frame| !frame.is_ever_expanding())
        })
    }),
    examples: &[
        Example {
            sql: "SELECT sum(x) OVER (ORDER BY i ROWS CURRENT ROW) FROM (VALUES (1, 1e20), (2, 1e0)) t(i, x)",
            rows: &["1e20", "1.0"],
        },
        Example {
            sql: "SELECT bool_or(i = 1) OVER (ORDER BY i ROWS 1 PRECEDING) FROM generate_series(1, 3) t(i)",
            rows: &["true", "true", "false"],
        },
        Example {
            sql: "SELECT bit_xor(n) OVER (ORDER BY i ROWS CURRENT ROW) FROM (VALUES (1, 5), (2, NULL)) t(i, n)",
            rows: &["5", "NULL"],
        },
    ],
};
