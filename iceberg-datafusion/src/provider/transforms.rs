//! `system.bucket` and its family: the partition transforms as SQL functions.

use std::sync::Arc;

use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::{ScalarValue, exec_err, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, create_udf,
};
use iceberg_core::columnar::{Layout, transform_array, type_from_arrow, type_to_arrow};
use iceberg_core::spec::{FormatVersion, Transform, Type};

use crate::error::external;

const VERSION: &str = "system.iceberg_version";
const TRANSFORMS: [(&str, Transform); 6] = [
    ("system.bucket", Transform::Bucket(1)),
    ("system.truncate", Transform::Truncate(1)),
    ("system.years", Transform::Year),
    ("system.months", Transform::Month),
    ("system.days", Transform::Day),
    ("system.hours", Transform::Hour),
];

/// The name, the arguments and the description of each function.
pub(crate) const MANUAL: [(&str, &str, &str); 7] = [
    ("system.bucket", "count, value", "The bucket that Iceberg puts a value in."),
    ("system.days", "time", "The date, in UTC for an instant."),
    ("system.hours", "time", "Whole hours since 1970."),
    (VERSION, "", "The version of icesql."),
    ("system.months", "time", "Whole months since 1970."),
    (
        "system.truncate",
        "width, value",
        "A number rounded down to a multiple, or the start of a text.",
    ),
    ("system.years", "time", "Whole years since 1970."),
];

/// The function with this name, in lower case.
pub(crate) fn function(name: &str) -> Option<Arc<ScalarUDF>> {
    if name == VERSION {
        let version = |_: &[ColumnarValue]| Ok(ScalarValue::from(env!("CARGO_PKG_VERSION")).into());
        let (result, run) = (DataType::Utf8, Arc::new(version));
        return Some(Arc::new(create_udf(VERSION, Vec::new(), result, Volatility::Immutable, run)));
    }
    let (name, transform) = TRANSFORMS.into_iter().find(|(known, _)| *known == name)?;
    let has_parameter = matches!(transform, Transform::Bucket(_) | Transform::Truncate(_));
    let signature = Signature::any(1 + usize::from(has_parameter), Volatility::Immutable);
    Some(Arc::new(Transformed { name, transform, signature }.into()))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Transformed {
    name: &'static str,
    /// Its parameter comes with each call.
    transform: Transform,
    signature: Signature,
}

impl Transformed {
    fn source(&self, given: &DataType) -> Result<Type> {
        let ty = match given {
            DataType::Null if self.transform.accepts(&Type::Int) => Some(Type::Int),
            DataType::Null => Some(Type::Timestamp),
            _ => type_from_arrow(&Field::new("", given.clone(), true), FormatVersion::V3).ok(),
        };
        match ty {
            Some(ty) if self.transform.accepts(&ty) => Ok(ty),
            Some(ty) => plan_err!("{} does not take a value of type {ty}", self.name),
            None => plan_err!("{} does not take a value of type {given}", self.name),
        }
    }

    fn with_parameter(&self, arguments: &[ColumnarValue]) -> Result<Transform> {
        let [parameter, _] = arguments else { return Ok(self.transform.clone()) };
        let number = match parameter {
            ColumnarValue::Scalar(value) => value.cast_to(&DataType::Int32).ok(),
            ColumnarValue::Array(_) => None,
        };
        match (number, &self.transform) {
            (Some(ScalarValue::Int32(Some(count @ 1..))), Transform::Bucket(_)) => {
                Ok(Transform::Bucket(count.unsigned_abs()))
            }
            (Some(ScalarValue::Int32(Some(width @ 1..))), _) => {
                Ok(Transform::Truncate(width.unsigned_abs()))
            }
            _ => exec_err!("the first argument of {} must be a constant above 0", self.name),
        }
    }
}

impl ScalarUDFImpl for Transformed {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        let Some((value, parameters)) = arguments.split_last() else {
            return plan_err!("{} needs an argument", self.name);
        };
        if !parameters.iter().all(DataType::is_integer) {
            return plan_err!("the first argument of {} must be an integer", self.name);
        }
        Ok(type_to_arrow(&self.transform.result_type(&self.source(value)?), Layout::Plain))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let (transform, value) =
            (self.with_parameter(&call.args)?, &call.args[call.args.len() - 1]);
        let source = self.source(&value.data_type())?;
        let values = value.to_array(call.number_rows)?;
        let values = cast(&values, &type_to_arrow(&source, Layout::Plain))?;
        Ok(transform_array(&transform, &values, &source).map_err(external)?.into())
    }
}
