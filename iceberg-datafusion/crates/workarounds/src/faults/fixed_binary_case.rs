//! `CASE x WHEN .. END` panics if `x` is of a fixed binary type, and all else in it is constant.
//!
//! The values are compared as binary of any length.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::error::Result;
use datafusion::logical_expr::{Case, Expr, ExprSchemable, cast};

use crate::{Example, Fix, Workaround};

pub(super) const WORKAROUND: Workaround = Workaround {
    name: "fixed_binary_case",
    upstream: &[
        "https://github.com/apache/datafusion/blob/55.3.0/datafusion/physical-expr/src/expressions/case/literal_lookup_table/bytes_like_lookup_table.rs",
    ],
    fix: Fix::Expr(compare_as_binary),
    examples: &[Example {
        sql: "CREATE TABLE t AS VALUES (arrow_cast(X'01', 'FixedSizeBinary(1)'));
              SELECT CASE column1 WHEN arrow_cast(X'02', 'FixedSizeBinary(1)') THEN 2
                                  WHEN arrow_cast(X'01', 'FixedSizeBinary(1)') THEN 1 END FROM t",
        rows: &["1"],
    }],
};

fn compare_as_binary(expr: &mut Expr, schema: &DFSchema) -> Result<bool> {
    let Expr::Case(Case { expr: Some(operand), when_then_expr, .. }) = expr else {
        return Ok(false);
    };
    if !matches!(operand.get_type(schema)?, DataType::FixedSizeBinary(_)) {
        return Ok(false);
    }
    for value in when_then_expr.iter_mut().map(|(when, _)| when).chain([operand]) {
        **value = cast(std::mem::take(value), DataType::Binary);
    }
    Ok(true)
}
