//! Operations on decimals that round where Arrow's cut, and fail where a result has more than 38 digits.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Decimal128Array};
use datafusion::arrow::compute::try_binary;
use datafusion::arrow::datatypes::{DataType, Decimal128Type, DecimalType, Field, FieldRef, i256};
use datafusion::arrow::error::ArrowError;
use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::logical_expr::binary::BinaryTypeCoercer;
use datafusion::logical_expr::{
    ColumnarValue, Operator, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl,
    Signature, Volatility,
};
use icesql_workarounds::rounded_quotient;

/// Each takes 128-bit decimals whose scale is not negative.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum DecimalOperation {
    /// Has the type of `/`, and rounds a half away from zero.
    Divide,
    Ceil,
    Floor,
    /// Its argument, if that has no more digits than its type allows.
    Check,
}

impl DecimalOperation {
    pub fn function(self) -> ScalarUDF {
        let arguments = if self == Self::Divide { 2 } else { 1 };
        DecimalFunction(self, Signature::any(arguments, Volatility::Immutable)).into()
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct DecimalFunction(DecimalOperation, Signature);

impl ScalarUDFImpl for DecimalFunction {
    fn name(&self) -> &str {
        match self.0 {
            DecimalOperation::Divide => "decimal_divide",
            DecimalOperation::Ceil => "decimal_ceil",
            DecimalOperation::Floor => "decimal_floor",
            DecimalOperation::Check => "decimal_check",
        }
    }

    fn signature(&self) -> &Signature {
        &self.1
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        use DataType::Decimal128;
        match (self.0, arguments) {
            (DecimalOperation::Divide, [left @ Decimal128(..), right @ Decimal128(..)]) => {
                BinaryTypeCoercer::new(left, &Operator::Divide, right).get_result_type()
            }
            (DecimalOperation::Check, [same @ Decimal128(..)]) | (_, [same @ Decimal128(_, 0)]) => {
                Ok(same.clone())
            }
            // 99.5 becomes 100.
            (_, &[Decimal128(precision, scale)]) => {
                Ok(Decimal128(precision - scale.unsigned_abs() + 1, 0))
            }
            _ => plan_err!("{} takes decimals", self.name()),
        }
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        let types: Vec<_> = call.arg_fields.iter().map(|field| field.data_type().clone()).collect();
        let nullable = call.arg_fields.iter().any(|field| field.is_nullable());
        Ok(Arc::new(Field::new(self.name(), self.return_type(&types)?, nullable)))
    }

    fn is_strict(&self) -> bool {
        true
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let columns = call.args.iter().map(|argument| argument.to_array(call.number_rows));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let first = columns[0].as_primitive::<Decimal128Type>();
        let one = 10_i128.pow(first.scale().unsigned_abs().into());
        let results = match self.0 {
            DecimalOperation::Divide => {
                divide(first, columns[1].as_primitive(), call.return_type())?
            }
            DecimalOperation::Ceil => first.unary(|value| -value.saturating_neg().div_euclid(one)),
            DecimalOperation::Floor => first.unary(|value| value.div_euclid(one)),
            DecimalOperation::Check => first.clone(),
        };
        Ok(checked(results.with_data_type(call.return_type().clone()))?.into())
    }
}

pub(crate) fn overflow() -> ArrowError {
    ArrowError::ArithmeticOverflow("the result has more than the 38 digits of a DECIMAL".to_owned())
}

fn checked(decimals: Decimal128Array) -> Result<ArrayRef> {
    let precision = decimals.precision();
    let fits = |value| Decimal128Type::is_valid_decimal_precision(value, precision);
    // The first test is the faster one, but also sees what lies beneath NULLs.
    if decimals.values().iter().copied().all(fits) || decimals.iter().flatten().all(fits) {
        Ok(Arc::new(decimals))
    } else {
        Err(overflow().into())
    }
}

fn divide(
    dividends: &Decimal128Array,
    divisors: &Decimal128Array,
    result: &DataType,
) -> Result<Decimal128Array> {
    let &DataType::Decimal128(_, scale) = result else {
        return plan_err!("a quotient is a decimal");
    };
    let shift = (scale - dividends.scale() + divisors.scale()).unsigned_abs();
    let wide_factor = i256::from(10).wrapping_pow(shift.into());
    let factor = wide_factor.to_i128();
    let quotient = |dividend: i128, divisor: i128| {
        if divisor == 0 {
            return Err(ArrowError::DivideByZero);
        }
        let wide =
            || rounded_quotient(i256::from_i128(dividend), wide_factor, i256::from_i128(divisor));
        factor
            .and_then(|factor| rounded_quotient(dividend, factor, divisor))
            .or_else(|| wide()?.to_i128())
            .ok_or_else(overflow)
    };
    Ok(try_binary(dividends, divisors, quotient)?)
}
