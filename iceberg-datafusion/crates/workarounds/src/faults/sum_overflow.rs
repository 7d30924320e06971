//! `sum` and `avg` that neither wrap around nor cut digits.
//!
//! DataFusion adds in the result's type without a check, so `sum` of 9223372036854775807 and 1 is negative. Here the
//! total is kept in a wider type. Only the result must fit, whatever the order of rows and partitions.

use crate::accumulators::correct;
use crate::accumulators::sums::is_total;
use crate::{Example, Fix, Workaround};

pub(super) const WORKAROUND: Workaround = Workaround {
    name: "sum_overflow",
    upstream: &[
        "https://github.com/apache/datafusion/pull/24371",
        "https://github.com/apache/datafusion/pull/25966",
        "https://github.com/apache/datafusion/issues/17539",
    ],
    fix: Fix::Expr(|expr, schema| correct(expr, schema, |call| is_total(call.function))),
    examples: &[Example {
        sql: "SELECT avg(CAST(n AS DECIMAL(3, 0))) FROM (VALUES (1), (1), (0)) t(n)",
        rows: &["0.6667"],
    }],
};
