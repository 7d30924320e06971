//! What is known about the values of one column.

use datafusion::common::{ColumnStatistics, ScalarValue};

/// The values that a column draws from. Filters on other columns and joins leave them unchanged:
/// a row that survives those is taken to be a random sample.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Values {
    /// The number of distinct values if `counted`, or else the most that there can be.
    pub(crate) distinct: f64,
    pub(crate) counted: bool,
    pub(super) range: Option<Range>,
    pub(super) null_share: Option<f64>,
    /// The rows of the table or subquery that the column comes from.
    pub(super) source_rows: f64,
    pub(super) is_aggregate: bool,
}

#[cfg(test)]
impl Values {
    /// A column with this many distinct values, in a table of this many rows.
    pub(crate) fn counted(distinct: f64, source_rows: f64) -> Self {
        Self {
            distinct,
            counted: true,
            range: None,
            null_share: None,
            source_rows,
            is_aggregate: false,
        }
    }
}

/// Inclusive bounds, in units of the type's smallest step if it has one.
#[derive(Debug, Clone, Copy)]
pub(super) struct Range {
    pub(super) low: f64,
    pub(super) high: f64,
    /// 1 for integers, dates, times and decimals; 0 for floating point.
    pub(super) step: f64,
}

impl Range {
    /// The range that holds `value` alone.
    pub(super) fn point(value: &ScalarValue) -> Option<Self> {
        use ScalarValue as V;
        let (number, step) = match *value {
            V::Int8(value) => (value?.into(), 1.0),
            V::Int16(value) => (value?.into(), 1.0),
            V::Int32(value) | V::Date32(value) => (value?.into(), 1.0),
            V::UInt32(value) => (value?.into(), 1.0),
            V::UInt64(value) => (value? as f64, 1.0),
            V::Int64(value)
            | V::Time64Microsecond(value)
            | V::TimestampSecond(value, _)
            | V::TimestampMillisecond(value, _)
            | V::TimestampMicrosecond(value, _)
            | V::TimestampNanosecond(value, _) => (value? as f64, 1.0),
            V::Decimal128(value, ..) => (value? as f64, 1.0),
            V::Float32(value) => (value?.into(), 0.0),
            V::Float64(value) => (value?, 0.0),
            _ => return None,
        };
        f64::is_finite(number).then_some(Self { low: number, high: number, step })
    }

    pub(super) fn width(self) -> f64 {
        (self.high - self.low + self.step).max(f64::MIN_POSITIVE)
    }

    pub(super) fn spanning(self, other: Self) -> Self {
        Self { low: self.low.min(other.low), high: self.high.max(other.high), ..self }
    }
}

impl Values {
    pub(crate) fn unknown(rows: f64) -> Self {
        Self {
            distinct: rows,
            counted: false,
            range: None,
            null_share: None,
            source_rows: rows,
            is_aggregate: false,
        }
    }

    pub(super) fn aggregated(groups: f64) -> Self {
        Self { is_aggregate: true, ..Self::unknown(groups) }
    }

    pub(super) fn reported(column: &ColumnStatistics, rows: f64) -> Self {
        let low = column.min_value.get_value().and_then(Range::point);
        let high = column.max_value.get_value().and_then(Range::point);
        let range = low.zip(high).map(|(low, high)| low.spanning(high));
        let steps = range.filter(|range| range.step > 0.0).map_or(f64::MAX, Range::width);
        let count = column.distinct_count.get_value().map(|&count| (count as f64).max(1.0));
        Self {
            distinct: count.unwrap_or(rows).min(rows).min(steps),
            // As many rows as the range has values: a surrogate key.
            counted: count.is_some() || steps == rows,
            range,
            null_share: column.null_count.get_value().map(|&nulls| (nulls as f64 / rows).min(1.0)),
            ..Self::unknown(rows)
        }
    }
}
