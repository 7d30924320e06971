//! A CASE or `nullif` that gives a NULL struct leaves its fields' values under it, where `get_field` finds them.
//!
//! `null_struct_fields` trusts a column, and this result may become one. Decorrelation makes such a CASE too.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, ExprSchemable};

use super::null_struct_fields;
use crate::{Example, Fix, Workaround};

pub(super) const WORKAROUND: Workaround = Workaround {
    name: "null_struct_results",
    upstream: &[
        "https://github.com/apache/datafusion/blob/55.3.0/datafusion/functions/src/core/getfield.rs",
    ],
    fix: Fix::Expr(spread_nulls),
    examples: &[
        Example {
            sql: "CREATE TABLE t AS SELECT 1 AS id, named_struct('a', 2) AS s;
              SELECT c['a'] FROM (SELECT CASE WHEN id > 5 THEN s END AS c FROM t)",
            rows: &["NULL"],
        },
        Example {
            sql: "SELECT n['a'] FROM (SELECT nullif(s, s) AS n FROM (VALUES (named_struct('a', 1))) t(s))",
            rows: &["NULL"],
        },
    ],
};

fn spread_nulls(expr: &mut Expr, schema: &DFSchema) -> Result<bool> {
    let adds_nulls = matches!(expr, Expr::Case(_))
        || matches!(expr, Expr::ScalarFunction(call) if call.name() == "nullif");
    let applies = adds_nulls && matches!(expr.get_type(schema), Ok(DataType::Struct(_)));
    if applies {
        *expr = null_struct_fields::function().call(vec![std::mem::take(expr)]);
    }
    Ok(applies)
}
