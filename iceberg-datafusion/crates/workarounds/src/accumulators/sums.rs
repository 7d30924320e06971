//! `sum` and `avg` that neither wrap nor cut.

use std::fmt::Debug;
use std::marker::PhantomData;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, PrimitiveArray};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{
    ArrowNativeTypeOp, ArrowPrimitiveType, DECIMAL128_MAX_PRECISION, DataType, Decimal32Type,
    Decimal64Type, Decimal128Type, Decimal256Type, DecimalType, DurationMicrosecondType,
    DurationMillisecondType, DurationNanosecondType, DurationSecondType, Float64Type, Int64Type,
    IntervalMonthDayNanoType, IntervalUnit, TimeUnit, UInt64Type, i256,
};
use datafusion::arrow::error::ArrowError;
use datafusion::common::exec_datafusion_err;
use datafusion::error::{DataFusionError, Result};
use datafusion::functions_aggregate::average::Avg;
use datafusion::functions_aggregate::sum::Sum;
use datafusion::logical_expr::AggregateUDF;

use crate::accumulators::monoid::{Accumulators, Monoid, Operation, Value, values};
use crate::accumulators::rounding::rounded_quotient;

/// It takes 10^14 decimals of this many digits to overflow 128 bits.
const NARROW_DIGITS: u8 = 24;
/// The places that the mean of decimals has beyond theirs.
const MORE_PLACES: i8 = 4;
/// A mean gives up places for whole digits, but only down to this many, as a quotient does in Spark.
const MIN_PLACES: i8 = 6;

pub(crate) fn is_total(function: &AggregateUDF) -> bool {
    function.inner().is::<Sum>() || function.inner().is::<Avg>()
}

/// The type of `avg` of a decimal. `None` for any other call.
pub(crate) fn mean_type(function: &AggregateUDF, input: &DataType) -> Option<DataType> {
    let &DataType::Decimal128(precision, scale) = input else { return None };
    let room = DECIMAL128_MAX_PRECISION.saturating_sub(precision) as i8;
    let more = MORE_PLACES.min(room.max(MIN_PLACES.saturating_sub(scale)));
    let precision = DECIMAL128_MAX_PRECISION.min(precision + more as u8);
    function.inner().is::<Avg>().then_some(DataType::Decimal128(precision, scale + more))
}

pub(crate) fn accumulators(
    function: &AggregateUDF,
    input: &DataType,
    result: &DataType,
) -> Option<Box<dyn Accumulators>> {
    use DataType::{
        Decimal32, Decimal64, Decimal128, Decimal256, Duration, Int64, Interval, UInt64,
    };
    if !is_total(function) {
        return None;
    }
    let is_mean = function.inner().is::<Avg>();
    let more_places = u32::try_from(places(result) - places(input)).ok()?;
    let goal = Goal { result: result.clone(), mean: is_mean.then_some(more_places) };
    Some(match *input {
        Int64 => goal.of::<Int64Type, Decimal128Type>(),
        UInt64 => goal.of::<UInt64Type, Decimal128Type>(),
        Decimal32(..) => goal.of::<Decimal32Type, Decimal128Type>(),
        Decimal64(..) => goal.of::<Decimal64Type, Decimal128Type>(),
        Decimal128(..=NARROW_DIGITS, _) if !is_mean => return None,
        Decimal128(..=NARROW_DIGITS, _) => goal.of::<Decimal128Type, Decimal128Type>(),
        Decimal128(..) => goal.of::<Decimal128Type, Decimal256Type>(),
        Decimal256(..) => goal.of::<Decimal256Type, Decimal256Type>(),
        Duration(TimeUnit::Second) => goal.of::<DurationSecondType, Decimal128Type>(),
        Duration(TimeUnit::Millisecond) => goal.of::<DurationMillisecondType, Decimal128Type>(),
        Duration(TimeUnit::Microsecond) => goal.of::<DurationMicrosecondType, Decimal128Type>(),
        Duration(TimeUnit::Nanosecond) => goal.of::<DurationNanosecondType, Decimal128Type>(),
        Interval(IntervalUnit::MonthDayNano) => Box::new(AddIntervals),
        _ => return None,
    })
}

/// For sliding frames. Elsewhere DataFusion's own are right, and faster.
pub(crate) fn of_floats(
    function: &AggregateUDF,
    result: &DataType,
) -> Option<Box<dyn Accumulators>> {
    let goal = Goal { result: result.clone(), mean: function.inner().is::<Avg>().then_some(0) };
    (is_total(function) && *result == DataType::Float64)
        .then(|| goal.of::<Float64Type, Float64Type>())
}

/// For many frames at once. Elsewhere DataFusion's own `sum` is right.
pub(crate) fn of_narrow_decimals(
    function: &AggregateUDF,
    input: &DataType,
    result: &DataType,
) -> Option<Box<dyn Accumulators>> {
    let is_narrow = matches!(input, DataType::Decimal128(..=NARROW_DIGITS, _));
    let goal = Goal { result: result.clone(), mean: None };
    (function.inner().is::<Sum>() && is_narrow).then(|| goal.of::<Decimal128Type, Decimal128Type>())
}

fn places(data_type: &DataType) -> i16 {
    use DataType::{Decimal32, Decimal64, Decimal128, Decimal256};
    match *data_type {
        Decimal32(_, scale) | Decimal64(_, scale) | Decimal128(_, scale) | Decimal256(_, scale) => {
            scale.into()
        }
        _ => 0,
    }
}

/// What is to be made of a total.
#[derive(Debug, Clone)]
struct Goal {
    result: DataType,
    /// For a mean, how many more places it has than the total.
    mean: Option<u32>,
}

impl Goal {
    fn of<I: ArrowPrimitiveType + Debug, W: Wide<Native: From<I::Native>>>(
        self,
    ) -> Box<dyn Accumulators> {
        Box::new(Total::<I, W>(self, PhantomData))
    }

    fn overflow(&self) -> DataFusionError {
        let name = if self.mean.is_some() { "avg" } else { "sum" };
        exec_datafusion_err!("Arithmetic overflow: the result of {name} is out of range")
    }

    /// The results of exact totals and their counts.
    fn exact(&self, totals: impl Iterator<Item = (i256, i64)>) -> Result<ArrayRef> {
        let factor = self.mean.map(|places| i256::from(10).wrapping_pow(places));
        let results = totals.map(|(total, count)| {
            let result = match factor {
                _ if count == 0 => return Ok(None),
                Some(factor) => rounded_quotient(total, factor, count.into()),
                None => Some(total),
            };
            result.map(Some).ok_or_else(|| self.overflow())
        });
        match self.result {
            DataType::Decimal128(precision, _) => {
                self.narrowed::<Decimal128Type>(results, |value| {
                    value.to_i128().filter(|value| {
                        Decimal128Type::is_valid_decimal_precision(*value, precision)
                    })
                })
            }
            DataType::UInt64 => {
                self.narrowed::<UInt64Type>(results, |value| value.to_i128()?.try_into().ok())
            }
            ref other if other.is_decimal() => {
                let wide = DataType::Decimal256(Decimal256Type::MAX_PRECISION, places(other) as i8);
                let results = results
                    .collect::<Result<PrimitiveArray<Decimal256Type>>>()?
                    .with_data_type(wide);
                results
                    .validate_decimal_precision(Decimal256Type::MAX_PRECISION)
                    .map_err(|_| self.overflow())?;
                self.cast(Arc::new(results))
            }
            _ => self.narrowed::<Int64Type>(results, |value| value.to_i128()?.try_into().ok()),
        }
    }

    fn narrowed<T: ArrowPrimitiveType>(
        &self,
        results: impl Iterator<Item = Result<Option<i256>>>,
        narrow: impl Fn(i256) -> Option<T::Native>,
    ) -> Result<ArrayRef> {
        let narrow = |value| narrow(value).ok_or_else(|| self.overflow());
        let results = results.map(|result| result?.map(narrow).transpose());
        let results = results.collect::<Result<PrimitiveArray<T>>>()?;
        match PrimitiveArray::<T>::is_compatible(&self.result) {
            true => Ok(Arc::new(results.with_data_type(self.result.clone()))),
            false => self.cast(Arc::new(results)),
        }
    }

    fn cast(&self, results: ArrayRef) -> Result<ArrayRef> {
        let strict = CastOptions { safe: false, ..CastOptions::default() };
        cast_with_options(&results, &self.result, &strict).map_err(|_| self.overflow())
    }
}

/// A type in which totals are kept.
trait Wide: ArrowPrimitiveType + Debug {
    fn results(goal: &Goal, totals: &[(Self::Native, i64)]) -> Result<ArrayRef>;
}

impl Wide for Decimal128Type {
    fn results(goal: &Goal, totals: &[(i128, i64)]) -> Result<ArrayRef> {
        let nulls = || Some(totals.iter().map(|total| total.1 > 0).collect::<NullBuffer>());
        let sums = || totals.iter().map(|total| total.0);
        let all_fit = |highest: i128| sums().all(|sum| (-highest..=highest).contains(&sum));
        match (goal.mean, &goal.result) {
            (None, DataType::Int64) if all_fit(i64::MAX.into()) => {
                Ok(Arc::new(Int64Array::new(sums().map(|sum| sum as i64).collect(), nulls())))
            }
            (None, &DataType::Decimal128(digits, _)) if all_fit(10_i128.pow(digits.into()) - 1) => {
                let sums = PrimitiveArray::<Self>::new(sums().collect(), nulls());
                Ok(Arc::new(sums.with_data_type(goal.result.clone())))
            }
            _ => goal.exact(totals.iter().map(|&(total, count)| (i256::from_i128(total), count))),
        }
    }
}

impl Wide for Decimal256Type {
    fn results(goal: &Goal, totals: &[(i256, i64)]) -> Result<ArrayRef> {
        goal.exact(totals.iter().copied())
    }
}

impl Wide for Float64Type {
    fn results(goal: &Goal, totals: &[(f64, i64)]) -> Result<ArrayRef> {
        let result = |&(total, count): &(f64, i64)| {
            (count > 0).then(|| if goal.mean.is_some() { total / count as f64 } else { total })
        };
        Ok(Arc::new(totals.iter().map(result).collect::<PrimitiveArray<Self>>()))
    }
}

/// Adds values of type `I` in type `W`.
#[derive(Debug)]
struct Total<I, W>(Goal, PhantomData<fn(I, W)>);

impl<I, W> Clone for Total<I, W> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), PhantomData)
    }
}

impl<I: ArrowPrimitiveType + Debug, W: Wide<Native: From<I::Native>>> Monoid for Total<I, W> {
    /// The total, and the count. For a sum, it only matters whether that is zero.
    type State = (W::Native, i64);

    fn rows(&self, arguments: &[ArrayRef]) -> impl Fn(usize) -> Self::State {
        let values = values::<I>(&arguments[0]);
        move |row| (values[row].into(), 1)
    }

    #[inline]
    fn merge(&self, state: &mut Self::State, other: Self::State) -> Result<(), ArrowError> {
        // The total of any narrower type has room for more rows than a query can read.
        let total = match size_of::<I::Native>() == size_of::<i256>() {
            true => state.0.add_checked(other.0)?,
            false => state.0.add_wrapping(other.0),
        };
        *state = (total, state.1 + other.1);
        Ok(())
    }

    fn results(&self, states: &[Self::State]) -> Result<ArrayRef> {
        W::results(&self.0, states)
    }

    fn encode(&self, states: &[Self::State]) -> Vec<ArrayRef> {
        let nulls = states.iter().map(|state| state.1 > 0).collect::<NullBuffer>();
        let totals =
            PrimitiveArray::<W>::new(states.iter().map(|state| state.0).collect(), Some(nulls));
        let counts =
            || Arc::new(Int64Array::from_iter_values(states.iter().map(|state| state.1))) as _;
        [Arc::new(totals) as _].into_iter().chain(self.0.mean.map(|_| counts())).collect()
    }

    fn decode(&self, columns: &[ArrayRef]) -> impl Fn(usize) -> Self::State {
        let (totals, counts) = (values::<W>(&columns[0]), columns.get(1).map(values::<Int64Type>));
        move |row| (totals[row], counts.map_or(1, |counts| counts[row]))
    }
}

#[derive(Debug, Clone)]
struct AddIntervals;

impl Operation for AddIntervals {
    type Of = IntervalMonthDayNanoType;

    fn apply(&self, left: Value<Self>, right: Value<Self>) -> Result<Value<Self>, ArrowError> {
        left.add_checked(right)
    }
}
