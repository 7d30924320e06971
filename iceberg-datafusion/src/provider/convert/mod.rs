//! DataFusion's expressions and values as Iceberg's, and back.

mod operand;
mod predicate;
mod times;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use iceberg_core::columnar::datums_to_array;
use iceberg_core::spec::{Datum, Type};
pub(crate) use predicate::to_predicate;

use crate::error::external;

/// A value of a column of type `ty`, which DataFusion sees as `data_type`.
pub(crate) fn to_scalar(
    value: Option<&Datum>,
    ty: &Type,
    data_type: &DataType,
) -> Result<ScalarValue> {
    ScalarValue::try_from_array(&datums_to_array([value], ty).map_err(external)?, 0)?
        .cast_to(data_type)
}
