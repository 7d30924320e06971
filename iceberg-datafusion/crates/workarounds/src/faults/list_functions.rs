//! Single functions of lists and maps that fail on, or misread, an unusual argument.
//!
//! - `array_repeat` and `array_concat` take the elements of inner lists to be called `item`.
//! - `array_has_any` and `array_has_all` overlook a NULL list when the other list is empty.
//! - `[x]` gives one row for many if `x` is a column of untyped NULLs.
//! - `m[key]` panics if the key is a list or a struct.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::functions_nested::expr_fn::{array_element, map_extract};
use datafusion::logical_expr::{Expr, ExprSchemable, lit, when};
use itertools::Itertools;

use crate::{Example, Fix, Workaround};

pub(super) const WORKAROUND: Workaround = Workaround {
    name: "list_functions",
    upstream: &[
        "https://github.com/apache/datafusion/pull/25953",
        "https://github.com/apache/datafusion/pull/25970",
        "https://github.com/apache/datafusion/pull/24986",
        "https://github.com/apache/datafusion/pull/25924",
        "https://github.com/apache/datafusion/pull/25130",
    ],
    fix: Fix::Expr(rewrite),
    examples: &[
        Example {
            sql: "SELECT array_repeat(arrow_cast(l, 'List(Int64, field: ''element'')'), 2) FROM (VALUES ([1])) t(l)",
            rows: &["[[1], [1]]"],
        },
        Example {
            sql: "SELECT array_has_any(l, array_remove([1], 1)) FROM (VALUES ([1]), (NULL)) t(l)",
            rows: &["false", "NULL"],
        },
        Example {
            sql: "SELECT [z] FROM (VALUES (NULL), (NULL)) t(z)",
            rows: &["[NULL]", "[NULL]"],
        },
        Example { sql: "SELECT map([[1], [2]], ['a', 'b'])[[2]]", rows: &["b"] },
    ],
};

fn rewrite(expr: &mut Expr, schema: &DFSchema) -> Result<bool> {
    let Expr::ScalarFunction(call) = &*expr else { return Ok(false) };
    let types = || call.args.iter().map(|argument| argument.get_type(schema)).try_collect();
    let rewritten = match (call.name(), call.args.as_slice()) {
        ("array_repeat" | "array_concat", arguments) => {
            let types: Vec<_> = types()?;
            let cast = |(argument, own): (&Expr, _)| argument.clone().cast_to(&plain(own), schema);
            call.func.call(arguments.iter().zip(&types).map(cast).try_collect()?)
        }
        ("array_has_any" | "array_has_all", [first, second]) if !expr.is_volatile() => {
            when(first.clone().is_not_null().and(second.clone().is_not_null()), expr.clone())
                .end()?
        }
        ("make_array", arguments) => {
            let types: Vec<DataType> = types()?;
            if !types.iter().all(DataType::is_null) {
                return Ok(false);
            }
            call.func.call(vec![lit(ScalarValue::Null); arguments.len()])
        }
        ("get_field", [map, key]) if key.get_type(schema)?.is_nested() => {
            array_element(map_extract(map.clone(), key.clone()), lit(1_i64))
        }
        _ => return Ok(false),
    };
    let rewritten = rewritten.cast_to(&expr.get_type(schema)?, schema)?;
    Ok(std::mem::replace(expr, rewritten) != *expr)
}

/// The type with Arrow's usual field in each of its lists.
fn plain(data_type: &DataType) -> DataType {
    match data_type {
        DataType::List(element) => {
            DataType::List(Arc::new(Field::new_list_field(plain(element.data_type()), true)))
        }
        other => other.clone(),
    }
}
