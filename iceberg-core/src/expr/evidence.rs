//! Ranges of values, as file metrics, partitions and manifest summaries offer them.

use super::{Condition, Rows, Test, ValueRange};
use crate::spec::{Datum, PartitionSpec, Scalar, Transform, Type};

/// Hashing more values than this for each file costs more than it prunes.
const MAX_BUCKET_PROBES: usize = 1000;

/// Something that describes a group of rows.
pub(crate) trait Evidence {
    fn rows_passing(&self, condition: &Condition) -> Rows;
}

impl<F: Fn(&Condition) -> Rows> Evidence for F {
    fn rows_passing(&self, condition: &Condition) -> Rows {
        self(condition)
    }
}

/// One column's metrics, borrowed.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct MetricsView<'a> {
    pub(crate) value_count: Option<u64>,
    pub(crate) null_count: Option<u64>,
    pub(crate) nan_count: Option<u64>,
    pub(crate) lower_bound: Option<&'a [u8]>,
    pub(crate) upper_bound: Option<&'a [u8]>,
}

impl<'a> MetricsView<'a> {
    #[inline]
    pub(crate) fn range(&self, ty: &Type, record_count: u64) -> ValueRange<'a> {
        // Some writers leave rows whose parent struct is null out of both counts.
        let counts_every_row = self.value_count.is_none_or(|values| values == record_count);
        let nulls = match self.null_count {
            Some(0) if counts_every_row => Rows::None,
            Some(nulls) if counts_every_row && nulls == record_count => Rows::All,
            _ => Rows::Some,
        };
        let nans = match self.nan_count {
            Some(0) => Rows::None,
            Some(nans) if nans.checked_add(self.null_count.unwrap_or(0)) == Some(record_count) => {
                Rows::All
            }
            _ => Rows::Some,
        };
        ValueRange::stored(self.lower_bound, self.upper_bound, nulls, nans, ty)
    }
}

/// A spec, with the range of each of its fields by position and type.
pub(crate) struct PartitionEvidence<'s, F>(pub(crate) &'s PartitionSpec, pub(crate) F);

impl<'a, F: Fn(usize, &Type) -> Option<ValueRange<'a>>> Evidence for PartitionEvidence<'_, F> {
    fn rows_passing(&self, condition: &Condition) -> Rows {
        let fields = self
            .0
            .fields()
            .iter()
            .enumerate()
            .filter(|(_, field)| field.source_id == condition.column.id);
        fields.fold(Rows::Some, |known, (position, field)| {
            known.or_ask(|| {
                match self.1(position, &field.transform.result_type(&condition.column.ty)) {
                    Some(range) => through(&field.transform, range, condition),
                    None => Rows::Some,
                }
            })
        })
    }
}

/// Some writers let an hour beyond an int wrap around, which puts it at least this far from zero.
const FIRST_WRAPPED_HOUR: i128 = (1 << 32) - i64::MAX as i128 / 3_600_000_000 - 1;

/// Tests a condition on a column against the range of a transform of that column.
fn through(transform: &Transform, partition: ValueRange<'_>, condition: &Condition) -> Rows {
    let ty = &condition.column.ty;
    if *transform == Transform::Void || !transform.accepts(ty) {
        return Rows::Some;
    }
    let integer = |bound| if let Some(Scalar::Integer(value)) = bound { Some(value) } else { None };
    let (lower, upper) = (integer(partition.lower), integer(partition.upper));
    let between = |lower: Option<i128>, upper: Option<i128>| ValueRange {
        lower: lower.map(Scalar::Integer),
        upper: upper.map(Scalar::Integer),
        ..partition
    };
    let source = match (transform, ty) {
        (Transform::Identity, _) | (Transform::Day, Type::Date) => partition,
        (Transform::Bucket(_), _) => {
            let buckets = lower.unwrap_or(i128::MIN)..=upper.unwrap_or(i128::MAX);
            let is_elsewhere = |value| matches!(transform.apply(value, ty), Ok(Some(Datum::Int(bucket))) if !buckets.contains(&bucket.into()));
            match &condition.test {
                Test::In(values)
                    if values.len() <= MAX_BUCKET_PROBES && values.iter().all(is_elsewhere) =>
                {
                    let others_pass = condition.negated && partition.nulls == Rows::None;
                    return if condition.negated && !others_pass {
                        Rows::Some
                    } else {
                        Rows::all_or_none(others_pass)
                    };
                }
                _ => between(None, None),
            }
        }
        (Transform::Truncate(width), Type::String | Type::Binary) => {
            // A value shorter than the width was not cut.
            let is_whole = match (partition.upper, ty) {
                (Some(Scalar::Bytes(upper)), Type::String) => std::str::from_utf8(upper)
                    .is_ok_and(|upper| upper.chars().count() < *width as usize),
                _ => false,
            };
            ValueRange { upper_is_prefix: !is_whole, ..partition }
        }
        (Transform::Truncate(width), _) => {
            // The lowest ints and longs wrap around to partitions just below the highest.
            let reach = i128::from(*width) - 1;
            let tops = [i128::from(i32::MAX), i128::from(i64::MAX)];
            match upper {
                Some(upper) if !tops.iter().any(|top| (top - reach..=*top).contains(&upper)) => {
                    between(lower, upper.checked_add(reach))
                }
                _ => between(None, None),
            }
        }
        (Transform::Hour, _)
            if [lower, upper]
                .into_iter()
                .flatten()
                .any(|hour| hour.abs() >= FIRST_WRAPPED_HOUR) =>
        {
            between(None, None)
        }
        _ => {
            let start = |period: i128| {
                transform.start_of(i32::try_from(period).ok()?.into(), ty.units_per_day()?)
            };
            // Old Java releases stored periods before 1970 one too high.
            let first =
                lower.and_then(|period| start(if period <= 0 { period - 1 } else { period }));
            between(first, upper.and_then(|period| Some(start(period + 1)? - 1)))
        }
    };
    source.rows_passing(condition)
}
