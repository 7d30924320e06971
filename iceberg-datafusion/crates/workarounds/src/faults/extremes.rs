//! `min` and `max` of floats and intervals, in the order of their canonical forms.
//!
//! Within groups, DataFusion's miss the infinities and lose track at a NaN.

use crate::accumulators::correct;
use crate::accumulators::extremes::accumulators;
use crate::{Example, Fix, Workaround};

pub(super) const WORKAROUND: Workaround = Workaround {
    name: "extremes",
    upstream: &["https://github.com/apache/datafusion/issues/24432"],
    fix: Fix::Expr(|expr, schema| {
        correct(expr, schema, |call| accumulators(call.function, &call.input).is_some())
    }),
    examples: &[
        Example {
            sql: "SELECT min(x) FROM (VALUES (1, CAST('inf' AS DOUBLE))) t(g, x) GROUP BY g",
            rows: &["inf"],
        },
        Example {
            sql: "SELECT max(x) FROM (VALUES (INTERVAL '36 hours'), (INTERVAL '1 day')) t(x)",
            rows: &["36 hours"],
        },
    ],
};
