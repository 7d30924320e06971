//! Functions and casts read the elements that lie under a NULL list or map, or outside a slice of rows.
//!
//! `nullif`, `CASE` and `OFFSET` leave such elements behind. Each list or map that a function or a cast is given
//! first passes through `visible_elements`, which drops them.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{Array, ArrayRef, AsArray, UInt64Array};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::DFSchema;
use datafusion::error::Result;
use datafusion::logical_expr::{
    Cast, ColumnarValue, Expr, ExprSchemable, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature, Volatility,
};

use crate::{Example, Fix, Workaround};

pub(super) const WORKAROUND: Workaround = Workaround {
    name: "hidden_elements",
    upstream: &[
        "https://github.com/apache/datafusion/pull/25229",
        "https://github.com/apache/datafusion/pull/25122",
        "https://github.com/apache/datafusion/pull/25230",
        "https://github.com/apache/datafusion/pull/24590",
    ],
    fix: Fix::Expr(wrap_operands),
    examples: &[
        Example {
            sql: "SELECT array_append(nullif(l, l), 9) FROM (VALUES ([1, 2])) t(l)",
            rows: &["[9]"],
        },
        Example {
            sql: "SELECT nullif(m, m)['k'] FROM (VALUES (MAP {'k': 1})) t(m)",
            rows: &["NULL"],
        },
        Example {
            sql: "SELECT CAST(l AS INT[]) FROM (SELECT * FROM (VALUES (['a']), (['1'])) t(l) OFFSET 1)",
            rows: &["[1]"],
        },
    ],
};

/// The function, for whoever must find it by name.
pub static VISIBLE_ELEMENTS: LazyLock<ScalarUDF> =
    LazyLock::new(|| VisibleElements(Signature::any(1, Volatility::Immutable)).into());

fn is_call(expr: &Expr) -> bool {
    matches!(expr, Expr::ScalarFunction(call) if call.func.inner().is::<VisibleElements>())
}

fn wrap_operands(expr: &mut Expr, schema: &DFSchema) -> Result<bool> {
    let operands = match expr {
        _ if is_call(expr) => return Ok(false),
        Expr::ScalarFunction(call) => call.args.as_mut_slice(),
        Expr::Cast(Cast { expr, .. }) => std::slice::from_mut(expr.as_mut()),
        _ => return Ok(false),
    };
    let mut changed = false;
    for operand in operands.iter_mut().filter(|it| !is_call(it) && it.as_literal().is_none()) {
        if matches!(operand.get_type(schema), Ok(DataType::List(_) | DataType::Map(..))) {
            *operand = VISIBLE_ELEMENTS.call(vec![std::mem::take(operand)]);
            changed = true;
        }
    }
    Ok(changed)
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct VisibleElements(Signature);

impl ScalarUDFImpl for VisibleElements {
    fn name(&self) -> &str {
        "visible_elements"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(arguments[0].clone())
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        Ok(Arc::clone(&call.arg_fields[0]))
    }

    fn invoke_with_args(&self, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        Ok(match call.args.swap_remove(0) {
            ColumnarValue::Array(rows) if hides_elements(&rows) => {
                // A NULL index gives an empty range.
                let all = UInt64Array::new((0..rows.len() as u64).collect(), rows.nulls().cloned());
                ColumnarValue::Array(take(&rows, &all, None)?)
            }
            other => other,
        })
    }
}

fn hides_elements(rows: &ArrayRef) -> bool {
    let shown = |offsets: &OffsetBuffer<i32>| -> usize {
        let lengths = offsets.lengths().enumerate();
        lengths.filter(|(row, _)| rows.is_valid(*row)).map(|(_, length)| length).sum()
    };
    match (rows.as_list_opt::<i32>(), rows.as_map_opt()) {
        (Some(lists), _) => shown(lists.offsets()) < lists.values().len(),
        (_, Some(maps)) => shown(maps.offsets()) < maps.entries().len(),
        _ => false,
    }
}
