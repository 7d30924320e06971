//! `log` is simplified by laws that hold only for some numbers, and is taken to rise whatever its base.
//!
//! So `power(2, log(2, x))` gives `x` where that is negative. `log(b, x)` becomes `log10(x) / log10(b)`.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::error::Result;
use datafusion::functions::math::expr_fn::log10;
use datafusion::functions::math::log::LogFunc;
use datafusion::logical_expr::{Expr, ExprSchemable};

use crate::{Example, Fix, Workaround};

pub(super) const WORKAROUND: Workaround = Workaround {
    name: "logarithms",
    upstream: &[
        "https://github.com/apache/datafusion/pull/23676",
        "https://github.com/apache/datafusion/pull/25138",
        "https://github.com/apache/datafusion/pull/25746",
    ],
    fix: Fix::Expr(as_quotient),
    examples: &[Example {
        sql: "SELECT power(2.0, log(2.0, x)) FROM (VALUES (-1.0)) t(x)",
        rows: &["NaN"],
    }],
};

fn as_quotient(expr: &mut Expr, schema: &DFSchema) -> Result<bool> {
    let Expr::ScalarFunction(call) = &*expr else { return Ok(false) };
    let common = |number: &Expr| number.clone().cast_to(&DataType::Float64, schema).map(log10);
    let quotient = match call.args.as_slice() {
        _ if !call.func.inner().is::<LogFunc>() => return Ok(false),
        [base, number] => common(number)? / common(base)?,
        [number] => common(number)?,
        _ => return Ok(false),
    };
    *expr = quotient.cast_to(&expr.get_type(schema)?, schema)?;
    Ok(true)
}
