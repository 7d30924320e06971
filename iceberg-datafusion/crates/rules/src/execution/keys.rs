//! The columns that rows are grouped, joined or ordered by.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::datatypes::{ArrowNativeType, DataType, Schema};
use arrow::row::{RowConverter, SortField};
use datafusion::error::Result;
use datafusion::physical_expr::PhysicalExprRef;
use icesql_workarounds::canonical;

/// Multiplying by this spreads an integer's bits toward the top.
pub(crate) const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;

/// Whether the operators can compare values of this expression.
pub(crate) fn is_supported(key: &PhysicalExprRef, schema: &Schema) -> bool {
    key.data_type(schema).is_ok_and(|data_type| {
        !matches!(data_type, DataType::Dictionary(..) | DataType::RunEndEncoded(..))
            && RowConverter::supports_fields(&[SortField::new(data_type)])
    })
}

/// The values of keys. Floats that are equal get the same bits, as they do in DataFusion's operators.
pub(crate) fn evaluate(keys: &[PhysicalExprRef], batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
    let values = |key: &PhysicalExprRef| {
        let values = key.evaluate(batch)?.into_array(batch.num_rows())?;
        if canonical::has_intervals(values.data_type()) {
            Ok(values)
        } else {
            canonical::of(&values)
        }
    };
    keys.iter().map(values).collect()
}

/// Whether [`integers`] takes every array of this type.
pub(crate) fn is_integer_like(data_type: &DataType) -> bool {
    use DataType::{Boolean, Float16, Interval};
    *data_type == Boolean
        || !matches!(data_type, Float16 | Interval(_))
            && data_type.primitive_width().is_some_and(|width| width <= 8)
}

/// An integer for each value, in the order of the values. What stands for a NULL is arbitrary.
pub(crate) fn integers(array: &dyn Array) -> Option<ScalarBuffer<i64>> {
    fn map<T: ArrowNativeType>(array: &dyn Array, to: impl Fn(T) -> i64) -> ScalarBuffer<i64> {
        array.to_data().buffer::<T>(0)[..array.len()].iter().map(|value| to(*value)).collect()
    }
    let in_order = |bits: i64| bits ^ ((bits >> 63) & i64::MAX);
    Some(match array.data_type() {
        DataType::Boolean => array.as_boolean().values().iter().map(i64::from).collect(),
        DataType::UInt8 => map::<u8>(array, i64::from),
        DataType::UInt16 => map::<u16>(array, i64::from),
        DataType::UInt32 => map::<u32>(array, i64::from),
        DataType::UInt64 => map::<i64>(array, |bits| bits ^ i64::MIN),
        DataType::Float32 => map::<i32>(array, |bits| (bits ^ ((bits >> 31) & i32::MAX)).into()),
        DataType::Float64 => map::<i64>(array, in_order),
        DataType::Decimal128(..) => {
            let data = array.to_data();
            let values = &data.buffer::<i128>(0)[..array.len()];
            let fit = values.iter().fold(true, |fit, &value| fit & (value as i64 as i128 == value));
            return fit.then(|| values.iter().map(|&value| value as i64).collect());
        }
        other if !is_integer_like(other) => return None,
        other => match other.primitive_width()? {
            1 => map::<i8>(array, i64::from),
            2 => map::<i16>(array, i64::from),
            4 => map::<i32>(array, i64::from),
            _ => {
                let data = array.to_data();
                ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
            }
        },
    })
}

/// The least and the greatest value that is not NULL.
pub(crate) fn bounds(values: &[i64], nulls: Option<&NullBuffer>) -> Option<(i64, i64)> {
    let widen = |(low, high): (i64, i64), value: i64| (low.min(value), high.max(value));
    let none = (i64::MAX, i64::MIN);
    let (low, high) = match nulls.filter(|nulls| nulls.null_count() > 0) {
        Some(nulls) => nulls.valid_indices().map(|row| values[row]).fold(none, widen),
        None => values.iter().copied().fold(none, widen),
    };
    (low <= high).then_some((low, high))
}

/// Puts `filler` in place of each NULL.
pub(crate) fn fill_nulls<T: Copy>(values: &mut [T], nulls: &NullBuffer, filler: T) {
    (!nulls.inner()).set_indices().for_each(|row| values[row] = filler);
}

/// How many bits it takes to count up to `highest`.
pub(crate) fn bits_for(highest: u64) -> u32 {
    u64::BITS - highest.leading_zeros()
}

/// The rows in the order of their numbers, which are below `count`, and where those of each number end.
pub(crate) fn counting_sort(numbers: &[usize], count: usize) -> (Vec<u32>, Vec<u32>) {
    let mut places = vec![0_u32; count];
    numbers.iter().for_each(|&number| places[number] += 1);
    let mut start = 0;
    for place in &mut places {
        start += std::mem::replace(place, start);
    }
    let mut order = vec![0; numbers.len()];
    for (&number, row) in numbers.iter().zip(0..) {
        order[places[number] as usize] = row;
        places[number] += 1;
    }
    (order, places)
}
