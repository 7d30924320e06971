//! The functions that decorrelation puts into plans.

use std::sync::Arc;

use datafusion::arrow::array::{Array, AsArray, UInt32Array};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Int64Type};
use datafusion::arrow::row::{RowConverter, SortField};
use datafusion::common::{ScalarValue, exec_err, internal_err};
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};

/// All of them, for a process that is sent a plan.
pub fn functions() -> [ScalarUDF; 2] {
    [OnlyValue(any_arguments()).into(), RowKey(any_arguments()).into()]
}

fn any_arguments() -> Signature {
    Signature::variadic_any(Volatility::Immutable)
}

/// The value of a scalar subquery, from a value and a count of rows, or from a list of its rows. It is
/// an error if there are several.
pub(super) fn only_value(arguments: Vec<Expr>) -> Expr {
    ScalarUDF::from(OnlyValue(any_arguments())).call(arguments)
}

/// Bytes that are equal only for values that nothing can tell apart. Unlike `=`, this finds NULL equal to
/// NULL and -0.0 different from 0.0, and takes every type.
pub(super) fn row_key(values: Vec<Expr>) -> Expr {
    ScalarUDF::from(RowKey(any_arguments())).call(values)
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct OnlyValue(Signature);

impl ScalarUDFImpl for OnlyValue {
    fn name(&self) -> &str {
        "only_value"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        match arguments {
            [DataType::List(row)] => Ok(row.data_type().clone()),
            [value, _] => Ok(value.clone()),
            _ => internal_err!("only_value takes a list, or a value and a count"),
        }
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let several =
            || exec_err!("a subquery that stands for one value returned more than one row");
        if let [value, counts] = &call.args[..] {
            let counts = counts.to_array(call.number_rows)?;
            let is_several = counts.as_primitive::<Int64Type>().iter().flatten().any(|n| n > 1);
            return if is_several { several() } else { Ok(value.clone()) };
        }
        let arrays = ColumnarValue::values_to_arrays(&call.args)?;
        let lists = arrays[0].as_list::<i32>();
        let length = |row| if lists.is_valid(row) { lists.value_length(row) } else { 0 };
        if call.number_rows > 0 && (0..lists.len()).any(|row| length(row) > 1) {
            return several();
        }
        let firsts: UInt32Array = (0..lists.len())
            .map(|row| (length(row) > 0).then(|| lists.value_offsets()[row].unsigned_abs()))
            .collect();
        let values = take(lists.values(), &firsts, None)?;
        Ok(match call.args[0] {
            ColumnarValue::Scalar(_) => ScalarValue::try_from_array(&values, 0)?.into(),
            ColumnarValue::Array(_) => values.into(),
        })
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct RowKey(Signature);

impl ScalarUDFImpl for RowKey {
    fn name(&self) -> &str {
        "row_key"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Binary)
    }

    fn return_field_from_args(&self, _: ReturnFieldArgs) -> Result<FieldRef> {
        Ok(Arc::new(Field::new(self.name(), DataType::Binary, false)))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let arrays = call.args.iter().map(|value| value.to_array(call.number_rows));
        let arrays = arrays.collect::<Result<Vec<_>>>()?;
        let fields = arrays.iter().map(|array| SortField::new(array.data_type().clone()));
        let rows = RowConverter::new(fields.collect())?.convert_columns(&arrays)?;
        Ok(ColumnarValue::Array(Arc::new(rows.try_into_binary()?)))
    }
}
