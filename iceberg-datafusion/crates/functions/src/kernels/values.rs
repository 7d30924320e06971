//! Kernels for values of any type.

use std::sync::Arc;

use arrow::array::{ArrayRef, StructArray};
use arrow::buffer::NullBuffer;
use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, Field, Fields};
use arrow::row::{RowConverter, Rows, SortField};
use datafusion::common::exec_err;
use datafusion::error::Result;
use icesql_common::nulls::{masked, spread_nulls};
use icesql_workarounds::canonical;

use super::row::{Bytes, Text};
use crate::definition::{Call, Definition};
use crate::type_name;

pub(super) static KERNELS: &[Definition] = &[
    Definition {
        names: &["unless_null"],
        takes: "a result, and the values whose NULL it has too",
        returns: |types, _| types.first().cloned(),
        run: |call| {
            Ok(spread_nulls(&masked(&call.array(0)?, nulls_of(&arrays(call)?[1..]).as_ref())?)?)
        },
    },
    Definition {
        names: &["complete_row"],
        takes: "values",
        returns: |types, _| Some(DataType::Struct(numbered(types.iter().cloned()))),
        run: |call| {
            let columns = arrays(call)?;
            let (fields, nulls) =
                (numbered(columns.iter().map(|it| it.data_type().clone())), nulls_of(&columns));
            Ok(spread_nulls(
                &(Arc::new(StructArray::try_new(fields, columns, nulls)?) as ArrayRef),
            )?)
        },
    },
    Definition {
        names: &["type_of"],
        takes: "a value",
        returns: |types, _| (types.len() == 1).then(Text::data_type),
        run: |call| {
            let name = type_name(&call.arguments[0].data_type());
            Text::collect((0..call.rows).map(|_| Ok(Some(&name))))
        },
    },
    Definition {
        names: &["raise_error"],
        takes: "a message",
        returns: |types, _| (types.len() == 1).then_some(DataType::Null),
        run: |call| {
            exec_err!("{}", Text::read(call, 0)?.get(0).unwrap_or("raise_error was called"))
        },
    },
];

/// Its first argument. The others are only evaluated.
pub static FIRST: Definition = Definition {
    names: &["first_argument"],
    takes: "values",
    returns: |types, _| types.first().cloned(),
    run: |call| call.array(0),
};

/// Bytes that sort as their value does. A NULL inside a list or a struct is lowest, as in Spark, unless a second
/// argument is true.
pub static ORDER_KEY: Definition = Definition {
    names: &["order_key"],
    takes: "a value",
    returns: |types, _| (!types.is_empty()).then(Bytes::data_type),
    run: |call| {
        let values = call.array(0)?;
        Ok(masked(
            &(Arc::new(keys(&values, !call.is_true(1))?.try_into_binary()?) as ArrayRef),
            values.nulls(),
        )?)
    },
};

pub(super) fn arrays(call: &Call) -> Result<Vec<ArrayRef>> {
    (0..call.arguments.len()).map(|position| call.array(position)).collect()
}

/// NULL in each row where one of the columns is.
pub(super) fn nulls_of(columns: &[ArrayRef]) -> Option<NullBuffer> {
    columns
        .iter()
        .fold(None, |nulls, next| NullBuffer::union(nulls.as_ref(), next.logical_nulls().as_ref()))
}

/// Optional fields named `0`, `1` and so on.
pub(super) fn numbered(types: impl IntoIterator<Item = DataType>) -> Fields {
    types
        .into_iter()
        .enumerate()
        .map(|(index, it)| Field::new(index.to_string(), it, true))
        .collect()
}

/// Bytes that are equal and ordered as the values are in SQL, with NULL lowest at any depth.
pub(super) fn sort_keys(values: &ArrayRef) -> Result<Rows> {
    keys(values, true)
}

fn keys(values: &ArrayRef, nulls_first: bool) -> Result<Rows> {
    let field = SortField::new_with_options(
        values.data_type().clone(),
        SortOptions { descending: false, nulls_first },
    );
    Ok(RowConverter::new(vec![field])?.convert_columns(&[canonical::of(values)?])?)
}
