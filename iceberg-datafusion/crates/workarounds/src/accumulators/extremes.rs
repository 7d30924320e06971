//! `min` and `max` of floats and intervals.

use std::cmp::Ordering;
use std::fmt::Debug;
use std::marker::PhantomData;

use datafusion::arrow::datatypes::{
    ArrowNativeTypeOp, ArrowPrimitiveType, DataType, Float32Type, Float64Type,
    IntervalMonthDayNanoType, IntervalUnit,
};
use datafusion::arrow::error::ArrowError;
use datafusion::functions_aggregate::min_max::{Max, Min};
use datafusion::logical_expr::AggregateUDF;

use crate::accumulators::canonical::Canonical;
use crate::accumulators::monoid::{Accumulators, Operation};

/// How a value that replaces the best so far compares with it.
pub(crate) fn better(function: &AggregateUDF) -> Option<Ordering> {
    match function.inner() {
        inner if inner.is::<Min>() => Some(Ordering::Less),
        inner if inner.is::<Max>() => Some(Ordering::Greater),
        _ => None,
    }
}

pub(crate) fn accumulators(
    function: &AggregateUDF,
    input: &DataType,
) -> Option<Box<dyn Accumulators>> {
    let better = better(function)?;
    Some(match input {
        DataType::Float32 => Box::new(Extreme::<Float32Type>(better, PhantomData)),
        DataType::Float64 => Box::new(Extreme::<Float64Type>(better, PhantomData)),
        DataType::Interval(IntervalUnit::MonthDayNano) => {
            Box::new(Extreme::<IntervalMonthDayNanoType>(better, PhantomData))
        }
        _ => return None,
    })
}

#[derive(Debug)]
struct Extreme<T>(Ordering, PhantomData<fn(T)>);

impl<T> Clone for Extreme<T> {
    fn clone(&self) -> Self {
        Self(self.0, PhantomData)
    }
}

impl<T: ArrowPrimitiveType<Native: Canonical> + Debug> Operation for Extreme<T> {
    type Of = T;

    fn apply(&self, best: T::Native, next: T::Native) -> Result<T::Native, ArrowError> {
        Ok(if next.canonical().compare(best.canonical()) == self.0 { next } else { best })
    }
}
