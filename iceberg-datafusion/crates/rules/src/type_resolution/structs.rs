//! Structs that must share a type, as in the branches of a UNION or CASE.
//!
//! DataFusion pairs their fields by position if the names differ. `{id, phone}` beside `{id, email}` would lose one
//! of the two, or within a map give a phone number as an email address.

use datafusion::arrow::datatypes::{DataType, Fields};
use datafusion::common::plan_err;
use datafusion::error::Result;
use itertools::Itertools;

/// Fails if two of the types hold structs, at any depth, whose fields have other names.
pub(super) fn check_same_fields(types: &[DataType]) -> Result<()> {
    let mut nested = types.iter().filter(|data_type| data_type.is_nested());
    let Some(first) = nested.next() else { return Ok(()) };
    nested.try_for_each(|other| check_pair(first, other))
}

fn check_pair(left: &DataType, right: &DataType) -> Result<()> {
    use DataType::{FixedSizeList, LargeList, List, Map, Struct};
    match (left, right) {
        (Struct(left), Struct(right)) => left.iter().try_for_each(|field| {
            let Some((_, namesake)) = right.find(field.name()) else {
                let names = |fields: &Fields| fields.iter().map(|field| field.name()).join(", ");
                return plan_err!(
                    "cannot combine a struct of ({}) with one of ({}); give them the same fields",
                    names(left),
                    names(right)
                );
            };
            check_pair(field.data_type(), namesake.data_type())
        }),
        (
            List(left) | LargeList(left) | FixedSizeList(left, _),
            List(right) | LargeList(right) | FixedSizeList(right, _),
        ) => check_pair(left.data_type(), right.data_type()),
        // Writers name the two parts of a map's entry differently.
        (Map(left, _), Map(right, _)) => match (left.data_type(), right.data_type()) {
            (Struct(left), Struct(right)) => (left.iter().zip(right))
                .try_for_each(|(left, right)| check_pair(left.data_type(), right.data_type())),
            _ => Ok(()),
        },
        _ => Ok(()),
    }
}
