//! `lpad` and `rpad` panic if a column gives them a negative length. It becomes 0, as a constant one does.

use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::functions::unicode::lpad::LPadFunc;
use datafusion::functions::unicode::rpad::RPadFunc;
use datafusion::logical_expr::{Expr, ExprSchemable, lit, when};

use crate::{Example, Fix, Workaround};

pub(super) const WORKAROUND: Workaround = Workaround {
    name: "negative_padding",
    upstream: &[
        "https://github.com/apache/datafusion/blob/55.3.0/datafusion/functions/src/unicode/lpad.rs",
    ],
    fix: Fix::Expr(at_least_zero),
    examples: &[Example {
        sql: "SELECT length(lpad(s, n)) FROM (VALUES ('a', -2), ('b', 1)) t(s, n)",
        rows: &["0", "1"],
    }],
};

fn at_least_zero(expr: &mut Expr, schema: &DFSchema) -> Result<bool> {
    let Expr::ScalarFunction(call) = expr else { return Ok(false) };
    let pads = call.func.inner().is::<LPadFunc>() || call.func.inner().is::<RPadFunc>();
    let Some(length) = call
        .args
        .get_mut(1)
        .filter(|length| pads && length.any_column_refs() && !length.is_volatile())
    else {
        return Ok(false);
    };
    let zero = lit(ScalarValue::new_zero(&length.get_type(schema)?)?);
    *length = when(length.clone().lt(zero.clone()), zero).otherwise(length.clone())?;
    Ok(true)
}
