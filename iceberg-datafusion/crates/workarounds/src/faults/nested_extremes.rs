//! `min` and `max` of structs pass over a field that is NULL, and those of maps fail.
//!
//! A NULL inside a value is above all others, as it is in a sort.

use crate::accumulators::correct;
use crate::accumulators::nested_extremes::applies;
use crate::{Example, Fix, Workaround};

pub(super) const WORKAROUND: Workaround = Workaround {
    name: "nested_extremes",
    upstream: &[
        "https://github.com/apache/datafusion/blob/55.3.0/datafusion/functions-aggregate-common/src/min_max.rs",
    ],
    fix: Fix::Expr(|expr, schema| {
        correct(expr, schema, |call| applies(call.function, &call.input))
    }),
    examples: &[Example {
        sql: "SELECT max(s) FROM (VALUES ({a: 1, b: 1}), ({a: 2, b: 1}), ({a: CAST(NULL AS BIGINT), b: 1})) t(s)",
        rows: &["{a: NULL, b: 1}"],
    }],
};
