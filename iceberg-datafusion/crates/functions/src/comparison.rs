//! Functions that compare values by their canonical forms, in which SQL's order is Arrow's.

use std::cmp::Ordering;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanArray, Int8Array, make_comparator};
use datafusion::arrow::buffer::{BooleanBuffer, NullBuffer};
use datafusion::arrow::compute::kernels::zip::zip;
use datafusion::arrow::compute::{SortOptions, nullif};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};
use datafusion::physical_expr::{PhysicalExprRef, ScalarFunctionExpr};
use icesql_common::nulls::spread_nulls;
use icesql_workarounds::canonical;
use icesql_workarounds::tree::map_values;

/// `canonical(x)`: the one value that stands for all that equal `x`.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Canonical(Signature);

impl Canonical {
    pub fn function() -> ScalarUDF {
        Self(Signature::any(1, Volatility::Immutable)).into()
    }

    /// The `x` of `canonical(x)`.
    pub fn argument(expr: &Expr) -> Option<&Expr> {
        let Expr::ScalarFunction(call) = expr else { return None };
        call.args.first().filter(|_| call.func.inner().is::<Self>())
    }

    /// The same, in a physical plan.
    pub fn physical_argument(expr: &PhysicalExprRef) -> Option<&PhysicalExprRef> {
        let call = expr.downcast_ref::<ScalarFunctionExpr>()?;
        call.args().first().filter(|_| call.fun().inner().is::<Self>())
    }
}

impl ScalarUDFImpl for Canonical {
    fn name(&self) -> &str {
        "canonical"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(arguments[0].clone())
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        Ok(Arc::new(Field::clone(&call.arg_fields[0]).with_name(self.name())))
    }

    fn is_strict(&self) -> bool {
        true
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        map_values(&call.args[0], canonical::of)
    }
}

/// A function that compares its arguments, in the type of the first. A NULL inside them is the highest value.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Choice {
    NullIf,
    Greatest,
    Least,
    /// -1, 0 or 1, as the first of two is below, at or above the second.
    Sign,
}

impl Choice {
    pub fn function(self) -> ScalarUDF {
        Choose(self, Signature::variadic_any(Volatility::Immutable)).into()
    }

    fn between(self, first: &ArrayRef, second: &ArrayRef) -> Result<ArrayRef> {
        let options = SortOptions::default().nulls_last();
        let order = make_comparator(&canonical::of(first)?, &canonical::of(second)?, options)?;
        let rows_where = |wanted: Ordering| {
            let holds =
                |row| second.is_valid(row) && (first.is_null(row) || order(row, row) == wanted);
            BooleanArray::from(BooleanBuffer::collect_bool(first.len(), holds))
        };
        Ok(match self {
            Self::NullIf => spread_nulls(&nullif(first, &rows_where(Ordering::Equal))?)?,
            Self::Greatest => zip(&rows_where(Ordering::Less), second, first)?,
            Self::Least => zip(&rows_where(Ordering::Greater), second, first)?,
            Self::Sign => {
                let signs = (0..first.len()).map(|row| order(row, row) as i8).collect();
                Arc::new(Int8Array::new(signs, NullBuffer::union(first.nulls(), second.nulls())))
            }
        })
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Choose(Choice, Signature);

impl ScalarUDFImpl for Choose {
    fn name(&self) -> &str {
        match self.0 {
            Choice::NullIf => "canonical_nullif",
            Choice::Greatest => "canonical_greatest",
            Choice::Least => "canonical_least",
            Choice::Sign => "canonical_compare",
        }
    }

    fn signature(&self) -> &Signature {
        &self.1
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(if self.0 == Choice::Sign { DataType::Int8 } else { arguments[0].clone() })
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let common = call.arg_fields[0].data_type();
        let column =
            |argument: &ColumnarValue| argument.cast_to(common, None)?.into_array(call.number_rows);
        let chosen = call.args[1..].iter().try_fold(column(&call.args[0])?, |chosen, next| {
            self.0.between(&chosen, &column(next)?)
        });
        Ok(chosen?.into())
    }
}
