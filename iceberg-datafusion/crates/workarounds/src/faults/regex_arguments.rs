//! Empty flags make an invalid pattern, and `regexp_instr` ignores which match is meant when it is asked for a group.
//!
//! Such flags are dropped, and such a call is refused.

use datafusion::common::{DFSchema, ScalarValue, not_impl_err};
use datafusion::error::Result;
use datafusion::logical_expr::Expr;

use crate::{Example, Fix, Workaround};

pub(super) const WORKAROUND: Workaround = Workaround {
    name: "regex_arguments",
    upstream: &[
        "https://github.com/apache/datafusion/pull/24987",
        "https://github.com/apache/datafusion/pull/25046",
        "https://github.com/apache/datafusion/pull/24991",
    ],
    fix: Fix::Expr(rewrite),
    examples: &[
        Example {
            sql: "SELECT regexp_replace(s, 'a', 'z', '') FROM (VALUES ('aa')) t(s)",
            rows: &["za"],
        },
        Example {
            sql: "SELECT regexp_instr('ab-ab', '(a)(b)', 1, 2, 'i', 2)",
            rows: &["error: regexp_instr of a group is supported only for the first match"],
        },
    ],
};

fn rewrite(expr: &mut Expr, _: &DFSchema) -> Result<bool> {
    let Expr::ScalarFunction(call) = expr else { return Ok(false) };
    match (call.name(), call.args.as_slice()) {
        ("regexp_replace", [_, _, _, flags]) | ("regexp_match", [_, _, flags])
            if constant(flags).and_then(ScalarValue::try_as_str) == Some(Some("")) =>
        {
            Ok(call.args.pop().is_some())
        }
        ("regexp_instr", [_, _, _, nth, _, group]) if !is(nth, 1) && !is(group, 0) => {
            not_impl_err!("regexp_instr of a group is supported only for the first match")
        }
        _ => Ok(false),
    }
}

/// A literal, also under the cast that coercion has added.
fn constant(expr: &Expr) -> Option<&ScalarValue> {
    match expr {
        Expr::Cast(cast) => cast.expr.as_literal(),
        other => other.as_literal(),
    }
}

fn is(expr: &Expr, number: i64) -> bool {
    constant(expr) == Some(&ScalarValue::from(number))
}
