//! Keeps the conversion of a map's keys from making two of them one.

use arrow::array::{Array, ArrayRef, MapArray};
use arrow::compute::SortOptions;
use arrow::util::display::array_value_to_string;
use hashbrown::HashMap;

use super::keys::comparable_rows;
use crate::{Error, Result};

/// Fails if one map of `maps` has equal keys that differed when they were `given`, such as `'1'` and `'01'` as INT.
pub(super) fn check_distinct(maps: &MapArray, given: &ArrayRef, column: &str) -> Result<()> {
    let (from, to) = (given.data_type(), maps.key_type());
    if from == to || (from.is_string() && to.is_string()) || given.is_empty() {
        return Ok(());
    }
    let encode =
        |keys: &ArrayRef| comparable_rows(std::slice::from_ref(keys), |_| SortOptions::default());
    let (before, after) = (encode(given)?, encode(maps.keys())?);
    let mut seen = HashMap::new();
    for (_, ends) in maps.offsets().windows(2).enumerate().filter(|(row, _)| maps.is_valid(*row)) {
        seen.clear();
        for at in ends[0] as usize..ends[1] as usize {
            let Some(earlier) = seen.insert(after.row(at), at) else { continue };
            if before.row(earlier) != before.row(at) {
                return Err(Error::InvalidValue(format!(
                    "cannot store a map in column {column}: its keys {} and {} would both become {}",
                    array_value_to_string(given, earlier)?,
                    array_value_to_string(given, at)?,
                    array_value_to_string(maps.keys(), at)?
                )));
            }
        }
    }
    Ok(())
}
