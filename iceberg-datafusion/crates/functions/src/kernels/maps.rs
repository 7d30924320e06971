//! Kernels of maps, which the library handles as lists of their entries.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray};
use arrow::compute::{cast, concat};
use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use arrow::util::display::array_value_to_string;
use datafusion::common::exec_err;
use datafusion::error::Result;
use datafusion::logical_expr::binary::comparison_coercion;
use itertools::Itertools;

use super::lists::{Picks, list_of, lists, ranges, rows_of, struct_fields, with_values};
use super::values::{numbered, sort_keys};
use crate::definition::{Call, Definition};

pub(super) static KERNELS: &[Definition] = &[
    Definition {
        names: &["map_of"],
        takes: "a list of structs of a key and a value",
        returns: |types, _| match struct_fields(types.first()?)?.as_ref() {
            [key, value] => {
                Some(DataType::Map(entry(pair(key.data_type(), value.data_type())), false))
            }
            _ => None,
        },
        run: map_of,
    },
    Definition {
        names: &["two_fields"],
        takes: "a list of structs, and a struct that has the wanted fields",
        returns: |types, _| {
            let fields = struct_fields(types.first()?)?;
            let wanted = wanted_fields(fields, types.get(1)?)?.into_iter();
            Some(list_of(&DataType::Struct(numbered(
                wanted.map(|at| fields[at].data_type().clone()),
            ))))
        },
        run: |call| {
            let lists = lists(call, 0)?;
            let rows = lists.values().as_struct();
            let wanted =
                wanted_fields(rows.fields(), &call.arguments[1].data_type()).into_iter().flatten();
            with_values(&lists, rows_of(wanted.map(|at| Arc::clone(rows.column(at))).collect())?)
        },
    },
    Definition {
        names: &["joined_entries"],
        takes: "two lists of the entries of maps",
        returns: |types, _| {
            let ([left_key, left], [right_key, right]) =
                (struct_fields(types.first()?)?.as_ref(), struct_fields(types.get(1)?)?.as_ref())
            else {
                return None;
            };
            let key = comparison_coercion(left_key.data_type(), right_key.data_type())?;
            Some(list_of(&DataType::Struct(numbered([
                key,
                left.data_type().clone(),
                right.data_type().clone(),
            ]))))
        },
        run: joined_entries,
    },
];

fn pair(key: &DataType, value: &DataType) -> Fields {
    vec![Field::new("key", key.clone(), false), Field::new("value", value.clone(), true)].into()
}

fn entry(pair: Fields) -> FieldRef {
    Arc::new(Field::new_struct("entries", pair, false))
}

fn wanted_fields(fields: &Fields, example: &DataType) -> Option<Vec<usize>> {
    let DataType::Struct(wanted) = example else { return None };
    wanted.iter().map(|it| fields.find(it.name()).map(|(position, _)| position)).collect()
}

/// A key that comes twice keeps its last value if the second argument is true, and is otherwise an error.
fn map_of(call: &Call) -> Result<ArrayRef> {
    let lists = lists(call, 0)?;
    let entries = lists.values().as_struct();
    let (keys, null_keys) = (sort_keys(entries.column(0))?, entries.column(0).logical_nulls());
    let (mut picks, mut places) = (Picks::default(), HashMap::new());
    for range in ranges(&lists) {
        let Some(range) =
            range.filter(|range| range.clone().all(|at| entries.is_valid(at as usize)))
        else {
            picks.push(None::<Vec<u32>>);
            continue;
        };
        let mut kept = Vec::with_capacity(range.len());
        places.clear();
        for at in range {
            if null_keys.as_ref().is_some_and(|nulls| nulls.is_null(at as usize)) {
                return exec_err!("the key of a map cannot be NULL");
            }
            match *places.entry(keys.row(at as usize)).or_insert(kept.len()) {
                new if new == kept.len() => kept.push(at),
                old if call.is_true(1) => kept[old] = at,
                _ => {
                    return exec_err!(
                        "the map would have the key {} twice",
                        array_value_to_string(entries.column(0), at as usize)?
                    );
                }
            }
        }
        picks.push(Some(kept));
    }
    let (_, offsets, entries, nulls) = picks.take(entries)?.into_parts();
    let columns = entries.as_struct().columns().to_vec();
    let pair = pair(columns[0].data_type(), columns[1].data_type());
    let entries = StructArray::try_new(pair.clone(), columns, None)?;
    Ok(Arc::new(MapArray::try_new(entry(pair), offsets, entries, nulls, false)?))
}

/// Each key of either map, with its value in the first and in the second.
fn joined_entries(call: &Call) -> Result<ArrayRef> {
    let (left, right) = (lists(call, 0)?, lists(call, 1)?);
    let column = |lists: &ListArray, index| Arc::clone(lists.values().as_struct().column(index));
    let key_type =
        struct_fields(call.result).map_or(&DataType::Null, |fields| fields[0].data_type());
    let keys =
        concat(&[&cast(&column(&left, 0), key_type)?, &cast(&column(&right, 0), key_type)?])?;
    let (hashed, shift) = (sort_keys(&keys)?, left.values().len() as u32);
    let mut picks: [Picks; 3] = Default::default();
    for (of_left, of_right) in ranges(&left).zip(ranges(&right)) {
        let joined = of_left.zip(of_right).map(|(of_left, of_right)| {
            let mut joined = of_left.clone().map(|at| [Some(at), Some(at), None]).collect_vec();
            let places: HashMap<_, _> =
                of_left.map(|at| hashed.row(at as usize)).zip(0..).collect();
            for at in of_right {
                match places.get(&hashed.row((at + shift) as usize)) {
                    Some::<&usize>(&place) => joined[place][2] = Some(at),
                    None => joined.push([Some(at + shift), None, Some(at)]),
                }
            }
            joined
        });
        for (index, picks) in picks.iter_mut().enumerate() {
            picks.push(joined.as_ref().map(|joined| joined.iter().map(|entry| entry[index])));
        }
    }
    let sources = [keys, column(&left, 1), column(&right, 1)];
    let parts: Vec<_> =
        picks.into_iter().zip(&sources).map(|(picks, values)| picks.take(values)).try_collect()?;
    with_values(&parts[0], rows_of(parts.iter().map(|part| Arc::clone(part.values())).collect())?)
}
