//! Reading the value of a constant expression as the type that a clause or argument needs.

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::{ScalarValue, plan_datafusion_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SessionState;
use icesql_functions::time_zone;

/// Text, or a number or boolean as it would be written.
pub(crate) fn text(value: &ScalarValue) -> Result<String> {
    if value.is_null() || value.data_type().is_nested() {
        return Err(expected("text", value));
    }
    let text = value.cast_to(&DataType::Utf8)?;
    text.try_as_str().flatten().map(str::to_owned).ok_or_else(|| expected("text", value))
}

pub(crate) fn integer(value: &ScalarValue) -> Result<i64> {
    text(value)
        .ok()
        .and_then(|text| text.parse().ok())
        .ok_or_else(|| expected("a 64-bit integer", value))
}

pub(crate) fn boolean(value: &ScalarValue) -> Result<bool> {
    text(value)
        .ok()
        .and_then(|text| text.to_lowercase().parse().ok())
        .ok_or_else(|| expected("true or false", value))
}

/// Milliseconds since the epoch, rounded down. A time without a zone is in the session's zone.
pub(crate) fn timestamp_ms(value: &ScalarValue, state: &SessionState) -> Result<i64> {
    let zoned = DataType::Timestamp(TimeUnit::Microsecond, Some(time_zone(state.config_options())));
    let is_time =
        matches!(value.data_type(), DataType::Timestamp(..) | DataType::Date32 | DataType::Date64);
    match value.cast_to(&zoned) {
        Ok(ScalarValue::TimestampMicrosecond(Some(us), _))
            if is_time || value.try_as_str().is_some() =>
        {
            Ok(us.div_euclid(1000))
        }
        _ => Err(expected("a timestamp such as '2024-06-01 12:00:00'", value)),
    }
}

fn expected(what: &str, value: &ScalarValue) -> DataFusionError {
    match value.try_as_str().flatten() {
        Some(text) => plan_datafusion_err!("expected {what}, found '{text}'"),
        None => plan_datafusion_err!("expected {what}, found {value}"),
    }
}
