//! Arrow's type `Null`, which a column has if it is null in every row of its files.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef};

/// The type with text wherever it has `Null`, in structs and lists too.
pub fn text_for_nulls(data_type: &DataType) -> DataType {
    let inner = |field: &FieldRef| {
        Arc::new(field.as_ref().clone().with_data_type(text_for_nulls(field.data_type())))
    };
    match data_type {
        DataType::Null => DataType::Utf8View,
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(inner).collect()),
        DataType::List(element) => DataType::List(inner(element)),
        other => other.clone(),
    }
}

pub(super) fn has_null_type(data_type: &DataType) -> bool {
    text_for_nulls(data_type) != *data_type
}
