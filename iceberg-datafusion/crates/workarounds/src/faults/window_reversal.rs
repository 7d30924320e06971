//! To save a sort, DataFusion runs a window backwards, and its aggregate then sees the rows in reverse.
//!
//! So `array_agg(id) OVER (ORDER BY id)` gives `[2, 1]` beside a window ordered by `id DESC`. The wrapper has no
//! reverse, and only `count`, `min` and `max` go without it.

use datafusion::functions_aggregate::count::Count;
use datafusion::functions_aggregate::min_max::{Max, Min};

use crate::accumulators::correct;
use crate::{Example, Fix, Workaround};

pub(super) const WORKAROUND: Workaround = Workaround {
    name: "window_reversal",
    upstream: &[
        "https://github.com/apache/datafusion/blob/55.3.0/datafusion/physical-expr/src/window/aggregate.rs",
    ],
    fix: Fix::Expr(|expr, schema| {
        correct(expr, schema, |call| {
            let inner = call.function.inner();
            call.frame.is_some() && !(inner.is::<Count>() || inner.is::<Min>() || inner.is::<Max>())
        })
    }),
    examples: &[Example {
        sql: "SELECT array_agg(id) OVER (ORDER BY id), row_number() OVER (ORDER BY id DESC)
              FROM (VALUES (1), (2)) t(id) ORDER BY id",
        rows: &["[1]|2", "[1, 2]|1"],
    }],
};
