//! One representation for values that SQL holds equal and Arrow tells apart.
//!
//! Arrow compares floats by their bits, so -0.0 is below 0.0 and a NaN with its sign bit set is below every
//! number. It compares intervals field by field, so 1 day is above 36 hours. On canonical values, its order
//! and equality are those of SQL.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, make_array};
use datafusion::arrow::datatypes::{
    ArrowNativeTypeOp, ArrowPrimitiveType, DataType, Float32Type, Float64Type,
    IntervalMonthDayNano, IntervalMonthDayNanoType, IntervalUnit,
};
use datafusion::error::Result;

/// A type with several representations of one value.
pub(crate) trait Canonical: ArrowNativeTypeOp {
    fn canonical(self) -> Self;
}

// Adding zero turns -0.0 into 0.0.
impl Canonical for f32 {
    fn canonical(self) -> Self {
        if self.is_nan() { Self::NAN } else { self + 0.0 }
    }
}

impl Canonical for f64 {
    fn canonical(self) -> Self {
        if self.is_nan() { Self::NAN } else { self + 0.0 }
    }
}

/// A day has 24 hours and a month 30 days, as in PostgreSQL. Each field takes as much as it can hold.
impl Canonical for IntervalMonthDayNano {
    fn canonical(self) -> Self {
        const DAY: i128 = 86_400_000_000_000;
        let days = 30 * i128::from(self.months) + i128::from(self.days);
        let mut rest = days * DAY + i128::from(self.nanoseconds);
        let mut take = |unit: i128| {
            let count = (rest / unit).clamp(i32::MIN.into(), i32::MAX.into());
            rest -= count * unit;
            count as i32
        };
        let (months, days) = (take(30 * DAY), take(DAY));
        Self::new(months, days, rest as i64)
    }
}

/// Whether values of this type, or their parts, can be other than canonical.
pub fn applies_to(data_type: &DataType) -> bool {
    has_intervals(data_type)
        || contains(data_type, |part| matches!(part, DataType::Float32 | DataType::Float64))
}

/// Equal intervals are shown differently and move a date differently, so a canonical one cannot replace them.
pub fn has_intervals(data_type: &DataType) -> bool {
    contains(data_type, |part| *part == DataType::Interval(IntervalUnit::MonthDayNano))
}

fn contains(data_type: &DataType, test: fn(&DataType) -> bool) -> bool {
    use DataType::{Dictionary, FixedSizeList, LargeList, List, Map, Struct};
    match data_type {
        List(item) | LargeList(item) | FixedSizeList(item, _) | Map(item, _) => {
            contains(item.data_type(), test)
        }
        Struct(fields) => fields.iter().any(|field| contains(field.data_type(), test)),
        Dictionary(_, values) => contains(values, test),
        _ => test(data_type),
    }
}

/// The canonical form of each value, in the same type.
pub fn of(values: &ArrayRef) -> Result<ArrayRef> {
    fn map<T: ArrowPrimitiveType<Native: Canonical>>(values: &ArrayRef) -> ArrayRef {
        Arc::new(values.as_primitive::<T>().unary::<_, T>(Canonical::canonical))
    }
    Ok(match values.data_type() {
        other if !applies_to(other) => Arc::clone(values),
        DataType::Float32 => map::<Float32Type>(values),
        DataType::Float64 => map::<Float64Type>(values),
        DataType::Interval(_) => map::<IntervalMonthDayNanoType>(values),
        _ => {
            let data = values.to_data();
            let parts =
                data.child_data().iter().map(|part| Ok(of(&make_array(part.clone()))?.to_data()));
            let parts = parts.collect::<Result<_>>()?;
            make_array(data.into_builder().child_data(parts).build()?)
        }
    })
}
