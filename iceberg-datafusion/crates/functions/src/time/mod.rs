//! Functions of dates and times. They follow the session's time zone, and work in every year that
//! their types can hold.

pub mod arithmetic;
pub mod cast;
pub mod format;
pub mod parse;
mod pattern;
pub mod truncate;

use datafusion::arrow::datatypes::{DataType, IntervalUnit, TimeUnit};
use icesql_common::zones::Zone;

/// Seconds in a day.
pub const DAY: i64 = 86_400;
/// Microseconds in a second.
pub const MICROS: i64 = 1_000_000;
/// Nanoseconds in a second.
pub const NANOS: i64 = 1_000_000_000;
/// The type of `INTERVAL`.
const INTERVAL: DataType = DataType::Interval(IntervalUnit::MonthDayNano);
/// The type of `TIMESTAMP`.
pub const TIMESTAMP: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);

fn is_text(data_type: &DataType) -> bool {
    data_type.is_string() || data_type.is_null()
}

/// The type in which a function works on a timestamp, a time, a date or text.
fn working_type(data_type: &DataType) -> Option<DataType> {
    match data_type {
        DataType::Timestamp(..) | DataType::Time32(_) | DataType::Time64(_) => {
            Some(data_type.clone())
        }
        DataType::Date32 | DataType::Date64 => Some(TIMESTAMP),
        _ => is_text(data_type).then_some(TIMESTAMP),
    }
}

/// The unit of a timestamp, a time or a duration.
pub fn unit_of(data_type: &DataType) -> TimeUnit {
    use DataType::{Duration, Time32, Time64, Timestamp};
    match data_type {
        Timestamp(unit, _) | Time32(unit) | Time64(unit) | Duration(unit) => *unit,
        _ => TimeUnit::Microsecond,
    }
}

/// Whether values of a type are instants.
pub fn is_instant(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Timestamp(_, Some(_)))
}

/// The instant that a local time means to Spark, in microseconds: of two at which the clocks show it, the earlier.
pub(crate) fn earlier_instant(zone: Zone, local: i64) -> Option<i64> {
    local.checked_sub(earlier_offset(zone, local.div_euclid(MICROS)) * MICROS)
}

fn earlier_offset(zone: Zone, local: i64) -> i64 {
    let before = zone.offset_at(local - DAY);
    if zone.offset_at(local - before) == before { before } else { zone.offset_of_local(local) }
}
