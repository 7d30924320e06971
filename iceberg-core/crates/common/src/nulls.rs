//! What lies under a null struct is arbitrary in Arrow. These make it null.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, ListArray, MapArray, StructArray};
use arrow::buffer::NullBuffer;
use arrow::compute::nullif;
use arrow::datatypes::DataType;
use arrow::error::Result;

/// The values of a struct's field, null also wherever the struct is.
pub fn masked(values: &ArrayRef, parent: Option<&NullBuffer>) -> Result<ArrayRef> {
    let has_null_buffer = !matches!(
        values.data_type(),
        DataType::Null | DataType::RunEndEncoded(..) | DataType::Union(..)
    );
    let adds_nulls = |parent: &&NullBuffer| {
        parent.null_count() > 0 && !values.nulls().is_some_and(|own| own.contains(parent))
    };
    match parent.filter(adds_nulls).filter(|_| has_null_buffer) {
        Some(nulls) => Ok(nullif(values.as_ref(), &BooleanArray::new(!nulls.inner(), None))?),
        None => Ok(Arc::clone(values)),
    }
}

/// The same values, with every field of a null struct null, at any depth.
pub fn spread_nulls(array: &ArrayRef) -> Result<ArrayRef> {
    let nulls = || array.nulls().cloned();
    Ok(match array.data_type() {
        DataType::Struct(_) => Arc::new(spread_in_struct(array.as_struct())?),
        DataType::List(element) if element.data_type().is_nested() => {
            let list = array.as_list::<i32>();
            let values = spread_nulls(list.values())?;
            Arc::new(ListArray::try_new(
                Arc::clone(element),
                list.offsets().clone(),
                values,
                nulls(),
            )?)
        }
        DataType::Map(entry, sorted) => {
            let (offsets, entries) = (array.as_map().offsets().clone(), array.as_map().entries());
            let entries = spread_in_struct(entries)?;
            Arc::new(MapArray::try_new(Arc::clone(entry), offsets, entries, nulls(), *sorted)?)
        }
        _ => Arc::clone(array),
    })
}

fn spread_in_struct(array: &StructArray) -> Result<StructArray> {
    let columns =
        array.columns().iter().map(|column| spread_nulls(&masked(column, array.nulls())?));
    let (fields, nulls) = (array.fields().clone(), array.nulls().cloned());
    StructArray::try_new_with_length(fields, columns.collect::<Result<_>>()?, nulls, array.len())
}
