//! `map_extract` gives `[NULL]` for a key that the map lacks, as it does for a key whose value is NULL.
//!
//! The list is cut to no elements where the key is absent.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::error::Result;
use datafusion::functions_nested::expr_fn::{array_has, array_slice, map_keys};
use datafusion::functions_nested::map_extract::MapExtract;
use datafusion::logical_expr::{Expr, ExprSchemable, cast, lit};

use crate::{Example, Fix, Workaround};

pub(super) const WORKAROUND: Workaround = Workaround {
    name: "absent_map_key",
    upstream: &["https://github.com/apache/datafusion/issues/24981"],
    fix: Fix::Expr(cut),
    examples: &[Example {
        sql: "SELECT map_extract(m, k) FROM (VALUES ('a'), ('b'), ('c')) t(k), (SELECT MAP {'a': 1, 'b': NULL} AS m)",
        rows: &["[1]", "[NULL]", "[]"],
    }],
};

fn cut(expr: &mut Expr, schema: &DFSchema) -> Result<bool> {
    let Expr::ScalarFunction(call) = &*expr else { return Ok(false) };
    let [map, key] = call.args.as_slice() else { return Ok(false) };
    if !call.func.inner().is::<MapExtract>() || map.get_type(schema)?.is_null() {
        return Ok(false);
    }
    let length = cast(array_has(map_keys(map.clone()), key.clone()), DataType::Int64);
    *expr = array_slice(std::mem::take(expr), lit(1_i64), length, None);
    Ok(true)
}
