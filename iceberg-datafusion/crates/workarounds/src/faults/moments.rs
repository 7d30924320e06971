//! Variance, covariance, correlation and regression, from moments about the mean.
//!
//! Within groups, DataFusion's `corr` sums raw squares, and so loses every digit on values such as epoch seconds.
//! The others merge partitions in a way that gives a constant column some variance.

use crate::accumulators::correct;
use crate::accumulators::moments::accumulators;
use crate::{Example, Fix, Workaround};

pub(super) const WORKAROUND: Workaround = Workaround {
    name: "moments",
    upstream: &["https://github.com/apache/datafusion/pull/24953"],
    fix: Fix::Expr(|expr, schema| {
        correct(expr, schema, |call| accumulators(call.function).is_some())
    }),
    examples: &[Example {
        sql: "SELECT corr(1750000000 + 10 * n, n) FROM generate_series(1, 4) t(n) GROUP BY n > 0",
        rows: &["1.0"],
    }],
};
