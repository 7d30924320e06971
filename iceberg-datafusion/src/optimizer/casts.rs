//! The casts that DataFusion sees through though it must not.

use datafusion::arrow::datatypes::DataType;

/// Whether comparing the result of this cast can differ from comparing its operand.
pub(crate) fn changes_values(from: &DataType, to: &DataType) -> bool {
    let scale = |data_type: &DataType| match *data_type {
        DataType::Decimal32(_, scale)
        | DataType::Decimal64(_, scale)
        | DataType::Decimal128(_, scale)
        | DataType::Decimal256(_, scale) => scale,
        _ => 0,
    };
    match (from, to) {
        (DataType::Timestamp(_, None), DataType::Timestamp(_, Some(zone))) => {
            !matches!(zone.as_ref(), "UTC" | "+00:00")
        }
        _ => !to.is_floating() && scale(to) < scale(from),
    }
}

/// Whether this cast can put two values in the other order.
pub(crate) fn reorders(from: &DataType, to: &DataType) -> bool {
    let is_ordered =
        |ty: &DataType| ty.is_numeric() || ty.is_temporal() || *ty == DataType::Boolean;
    match (from, to) {
        (DataType::Timestamp(..), DataType::Time32(_) | DataType::Time64(_)) => true,
        (_, DataType::Boolean) if from.is_numeric() => true,
        _ => from.is_string() && is_ordered(to) || is_ordered(from) && to.is_string(),
    }
}
