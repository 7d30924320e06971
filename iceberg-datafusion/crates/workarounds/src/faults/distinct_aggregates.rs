//! `DISTINCT` for any aggregate, by the canonical form of its first argument.
//!
//! DataFusion has an accumulator of its own for each function. That of `sum` wraps around, `stddev` has none, and
//! `bit_xor` ignores `DISTINCT` within groups. `nth_value` and the approximate percentiles ignore it, and are refused.

use datafusion::common::{DFSchema, not_impl_err};
use datafusion::error::Result;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{Expr, ExprSchemable, lit};

use crate::accumulators::canonical;
use crate::accumulators::{Call, correct, is_xor};
use crate::{Example, Fix, Workaround};

pub(super) const WORKAROUND: Workaround = Workaround {
    name: "distinct_aggregates",
    upstream: &["https://github.com/apache/datafusion/pull/24989"],
    fix: Fix::Expr(fix),
    examples: &[
        Example {
            sql: "SELECT bit_xor(DISTINCT n), count(*) FROM (VALUES (5), (5)) t(n) GROUP BY n",
            rows: &["5|2"],
        },
        Example {
            sql: "SELECT sum(DISTINCT x) FROM (VALUES (INTERVAL '1 day'), (INTERVAL '24 hours')) t(x)",
            rows: &["1 days"],
        },
    ],
};

fn fix(expr: &mut Expr, schema: &DFSchema) -> Result<bool> {
    if let Expr::AggregateFunction(call) = expr
        && call.params.distinct
        && ["nth_value", "approx_percentile"]
            .iter()
            .any(|start| call.func.name().starts_with(start))
    {
        return not_impl_err!("DISTINCT is not supported in {}", call.func.name());
    }
    let is_wrong = |call: &Call| {
        call.is_distinct && (is_xor(call.function) || canonical::has_intervals(&call.input))
    };
    let changed = correct(expr, schema, is_wrong)?;
    // Without a filter, the optimizer would remove the duplicates itself, and compare intervals field by field.
    if let Expr::AggregateFunction(AggregateFunction { params, .. }) = expr
        && let (true, Some(first)) = (params.distinct, params.args.first())
        && canonical::has_intervals(&first.get_type(schema)?)
    {
        params.filter.get_or_insert_with(|| Box::new(lit(true)));
        return Ok(true);
    }
    Ok(changed)
}
