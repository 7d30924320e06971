//! Finds runs of rows with the same keys, as a join gives where its probe side is clustered.

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::{ArrowNativeType, DataType};

/// The rows that tell whether a batch has runs.
const SAMPLE_ROWS: usize = 256;

/// The first row of each run. `None` if runs are short, or if the keys have no fixed width.
///
/// Only bits are compared, so equal keys may start another run.
pub(super) fn starts(keys: &[ArrayRef]) -> Option<Vec<u32>> {
    let rows = keys.first()?.len();
    let sample = changes(keys, rows.min(SAMPLE_ROWS))?;
    if sample.iter().filter(|is_new| **is_new).count() * 3 > sample.len() {
        return None;
    }
    Some(
        changes(keys, rows)?
            .into_iter()
            .zip(0..)
            .filter(|(is_new, _)| *is_new)
            .map(|(_, row)| row)
            .collect(),
    )
}

/// Whether each of the first rows differs from the one before.
fn changes(keys: &[ArrayRef], rows: usize) -> Option<Vec<bool>> {
    fn compare<T: ArrowNativeType>(key: &ArrayRef, changes: &mut [bool]) {
        let data = key.to_data();
        let values = data.buffer::<T>(0);
        for ((is_new, before), value) in changes[1..].iter_mut().zip(values).zip(&values[1..]) {
            *is_new |= before != value;
        }
    }
    let mut changes = vec![false; rows];
    *changes.first_mut()? = true;
    for key in keys {
        match (key.data_type(), key.data_type().primitive_width()) {
            (DataType::Utf8View | DataType::BinaryView | DataType::Decimal128(..), _) => {
                compare::<i128>(key, &mut changes)
            }
            (_, Some(8)) => compare::<i64>(key, &mut changes),
            (_, Some(4)) => compare::<i32>(key, &mut changes),
            _ => return None,
        }
        if let Some(valid) = key.nulls().map(|nulls| nulls.inner()) {
            let flips = &valid.slice(0, rows - 1) ^ &valid.slice(1, rows - 1);
            flips.set_indices().for_each(|row| changes[row + 1] = true);
        }
    }
    Some(changes)
}
