//! `percentile_cont` cuts the weight of its two neighbours to six digits.

use crate::accumulators::correct;
use crate::accumulators::percentiles::applies;
use crate::{Example, Fix, Workaround};

pub(super) const WORKAROUND: Workaround = Workaround {
    name: "percentiles",
    upstream: &["https://github.com/apache/datafusion/pull/24577"],
    fix: Fix::Expr(|expr, schema| {
        correct(expr, schema, |call| applies(call.function, &call.input))
    }),
    examples: &[Example {
        sql: "SELECT round(percentile_cont(0.7) WITHIN GROUP (ORDER BY x)) FROM (VALUES (0e0), (1e6), (2e6), (3e6)) t(x)",
        rows: &["2100000.0"],
    }],
};
