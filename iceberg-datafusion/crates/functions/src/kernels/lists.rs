//! Kernels of lists. Each picks positions among the elements of all rows, and takes them at once.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Int32Array, ListArray, StructArray, UInt32Array, UInt32Builder,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::take;
use arrow::datatypes::{DataType, Field, Fields};
use datafusion::common::exec_err;
use datafusion::error::Result;
use icesql_common::nulls::masked;
use itertools::Itertools;

use super::row::{Boolean, Int, Long};
use super::values::{numbered, sort_keys};
use crate::definition::{Call, Definition};

/// The most elements that `array_insert` may fill with NULL.
const MAX_GAP: i64 = 1 << 20;

const SAME_LIST: Definition = Definition {
    names: &["list_from"],
    takes: "a list",
    returns: |types, _| element_type(types.first()?).map(list_of),
    run: list_from,
};

pub(super) static KERNELS: &[Definition] = &[
    SAME_LIST,
    Definition {
        names: &["or_empty"],
        run: |call| {
            let (lists, mut picks) = (lists(call, 0)?, Picks::default());
            ranges(&lists).for_each(|range| picks.push(Some(range.unwrap_or_default())));
            Ok(Arc::new(picks.take(lists.values())?))
        },
        ..SAME_LIST
    },
    Definition { names: &["move_last"], run: move_last, ..SAME_LIST },
    Definition { names: &["sort_list"], run: sort_list, ..SAME_LIST },
    Definition {
        names: &["where_last"],
        takes: "a list of structs that end in a boolean",
        returns: |types, _| {
            let last = struct_fields(types.first()?)?.last()?.data_type();
            matches!(last, DataType::Boolean | DataType::Null)
                .then(|| element_type(&types[0]).map(list_of))?
        },
        run: where_last,
    },
    Definition {
        names: &["element"],
        takes: "a list, a position, and how positions count",
        returns: |types, _| element_type(types.first()?).cloned(),
        run: element,
    },
    Definition {
        names: &["zipped"],
        takes: "lists",
        returns: |types, _| {
            let elements: Option<Vec<_>> =
                types.iter().map(|it| element_type(it).cloned()).collect();
            Some(list_of(&DataType::Struct(numbered(elements?))))
        },
        run: zipped,
    },
    Definition {
        names: &["indexed"],
        takes: "a list and the number of its first element",
        returns: |types, _| {
            Some(list_of(&DataType::Struct(numbered([
                element_type(types.first()?)?.clone(),
                DataType::Int32,
            ]))))
        },
        run: |call| {
            let lists = lists(call, 0)?;
            let columns = vec![Arc::clone(lists.values()), positions(call, &lists)?];
            with_values(&lists, rows_of(columns)?)
        },
    },
    Definition {
        names: &["has_truth"],
        takes: "a list of booleans and a boolean",
        returns: |types, _| {
            matches!(element_type(types.first()?)?, DataType::Boolean | DataType::Null)
                .then(Boolean::data_type)
        },
        run: has_truth,
    },
];

/// For a list of structs, the list of one field.
pub static FIELD_OF_EACH: Definition = Definition {
    names: &["field_of_each"],
    takes: "a list of structs, and a struct that has the wanted field",
    returns: |types, _| {
        Some(list_of(struct_fields(types.first()?)?[wanted_field(types)?].data_type()))
    },
    run: |call| {
        let (lists, types) =
            (lists(call, 0)?, call.arguments.iter().map(|it| it.data_type()).collect_vec());
        let rows = lists.values().as_struct();
        with_values(&lists, masked(rows.column(wanted_field(&types).unwrap_or(0)), rows.nulls())?)
    },
};

/// The numbers of a list's elements, counted from the second argument.
pub static POSITIONS: Definition = Definition {
    names: &["positions"],
    takes: "a list and the number of its first element",
    returns: |types, _| element_type(types.first()?).map(|_| list_of(&DataType::Int32)),
    run: |call| {
        let lists = lists(call, 0)?;
        with_values(&lists, positions(call, &lists)?)
    },
};

/// The result's type depends on the field, so its name comes as a type too: that of a struct with this one field.
fn wanted_field(types: &[DataType]) -> Option<usize> {
    let [list, DataType::Struct(example)] = types else { return None };
    struct_fields(list)?.find(example.first()?.name()).map(|(position, _)| position)
}

pub(super) fn element_type(list: &DataType) -> Option<&DataType> {
    if let DataType::List(element) = list { Some(element.data_type()) } else { None }
}

pub(super) fn struct_fields(list: &DataType) -> Option<&Fields> {
    if let DataType::Struct(fields) = element_type(list)? { Some(fields) } else { None }
}

pub(super) fn list_of(element: &DataType) -> DataType {
    DataType::new_list(element.clone(), true)
}

pub(super) fn lists(call: &Call, position: usize) -> Result<ListArray> {
    Ok(call.array(position)?.as_list().clone())
}

/// Where the elements of each list lie among those of all.
pub(super) fn ranges(lists: &ListArray) -> impl Iterator<Item = Option<Range<u32>>> {
    let bounds = lists.offsets().iter().map(|offset| offset.cast_unsigned()).tuple_windows();
    bounds.enumerate().map(|(row, (start, end))| lists.is_valid(row).then_some(start..end))
}

fn new_lists(
    offsets: OffsetBuffer<i32>,
    values: ArrayRef,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let element = Arc::new(Field::new_list_field(values.data_type().clone(), true));
    Ok(Arc::new(ListArray::try_new(element, offsets, values, nulls)?))
}

/// Lists of the same lengths, with other elements.
pub(super) fn with_values(lists: &ListArray, values: ArrayRef) -> Result<ArrayRef> {
    new_lists(lists.offsets().clone(), values, lists.nulls().cloned())
}

/// Structs of these columns, with numbered fields.
pub(super) fn rows_of(columns: Vec<ArrayRef>) -> Result<ArrayRef> {
    let fields = numbered(columns.iter().map(|column| column.data_type().clone()));
    Ok(Arc::new(StructArray::try_new(fields, columns, None)?))
}

/// The positions that make up new lists.
#[derive(Default)]
pub(super) struct Picks {
    positions: UInt32Builder,
    lengths: Vec<usize>,
    present: Vec<bool>,
}

impl Picks {
    /// Adds a list, in which `None` is a NULL element.
    pub(super) fn push(&mut self, list: Option<impl IntoIterator<Item = impl Into<Option<u32>>>>) {
        self.present.push(list.is_some());
        let positions = list.into_iter().flatten();
        self.lengths.push(positions.map(|it| self.positions.append_option(it.into())).count());
    }

    pub(super) fn take(mut self, values: &dyn Array) -> Result<ListArray> {
        let values = take(values, &self.positions.finish(), None)?;
        let lists =
            new_lists(OffsetBuffer::from_lengths(self.lengths), values, Some(self.present.into()))?;
        Ok(lists.as_list().clone())
    }
}

/// New lists of the elements that `pick` chooses for each row.
fn gather<I: IntoIterator<Item: Into<Option<u32>>>>(
    lists: &ListArray,
    mut pick: impl FnMut(usize, Range<u32>) -> Result<Option<I>>,
) -> Result<ArrayRef> {
    let mut picks = Picks::default();
    for (row, range) in ranges(lists).enumerate() {
        picks.push(range.map_or(Ok(None), |range| pick(row, range))?);
    }
    Ok(Arc::new(picks.take(lists.values())?))
}

fn positions(call: &Call, lists: &ListArray) -> Result<ArrayRef> {
    let first = Int::read(call, 1)?.get(0).unwrap_or(0);
    let mut numbers = vec![0; lists.values().len()];
    for range in ranges(lists).flatten() {
        range.zip(first..).for_each(|(position, number)| numbers[position as usize] = number);
    }
    Ok(Arc::new(Int32Array::from(numbers)))
}

/// The index of a position that counts from 1, or from the end if it is negative.
fn index(position: i64, length: usize) -> Result<i64> {
    match position {
        0 => exec_err!("the positions of a list count from 1, or back from -1, so there is no 0"),
        1.. => Ok(position - 1),
        _ => Ok(position + length as i64),
    }
}

/// With a third argument of 0 or 1, positions count from that. With -1 they count from 1, or from the end. A fourth
/// that is true makes it an error to miss.
fn element(call: &Call) -> Result<ArrayRef> {
    let (lists, positions, first) =
        (lists(call, 0)?, Long::read(call, 1)?, Long::read(call, 2)?.get(0));
    let picks = ranges(&lists).enumerate().map(|(row, range)| {
        let (Some(mut range), Some(position)) = (range, positions.get(row)) else {
            return Ok(None);
        };
        let length = range.len();
        let index = match first {
            Some(first @ 0..) => position.saturating_sub(first),
            _ => index(position, length)?,
        };
        match usize::try_from(index).ok().and_then(|index| range.nth(index)) {
            None if call.is_true(3) => {
                exec_err!("the index {position} is out of bounds for a list of {length} elements")
            }
            found => Ok(found),
        }
    });
    Ok(take(lists.values(), &picks.collect::<Result<UInt32Array>>()?, None)?)
}

fn list_from(call: &Call) -> Result<ArrayRef> {
    let (starts, lengths) = (Long::read(call, 1)?, Long::read(call, 2)?);
    gather(&lists(call, 0)?, |row, range| {
        let (Some(start), Some(length)) = (starts.get(row), lengths.get(row)) else {
            return Ok(None);
        };
        let Ok(length) = usize::try_from(length) else {
            return exec_err!("a slice cannot have the length {length}");
        };
        let skipped = usize::try_from(index(start, range.len())?).unwrap_or(usize::MAX);
        Ok(Some(range.skip(skipped).take(length)))
    })
}

/// Moves the last element to a position. NULLs fill the gap to one that lies outside the list.
fn move_last(call: &Call) -> Result<ArrayRef> {
    let positions = Long::read(call, 1)?;
    gather(&lists(call, 0)?, |row, mut others| {
        let Some(position) = positions.get(row) else { return Ok(None) };
        let index = index(position, others.len())?;
        let (moved, count) = (others.next_back(), others.len() as i64);
        if !(-MAX_GAP..=count + MAX_GAP).contains(&index) {
            return exec_err!("the position {position} lies more than {MAX_GAP} outside the list");
        }
        let gap = |length: i64| (0..length).map(|_| None);
        let mut elements =
            gap(-index).chain(others.map(Some)).chain(gap(index - count)).collect_vec();
        elements.insert(index.max(0) as usize, moved);
        Ok(Some(elements))
    })
}

/// The second argument says whether the order ascends, and the third whether NULLs come first.
fn sort_list(call: &Call) -> Result<ArrayRef> {
    let (lists, ascends, nulls_first) =
        (lists(call, 0)?, Boolean::read(call, 1)?, Boolean::read(call, 2)?);
    let (keys, nulls) = (sort_keys(lists.values())?, lists.values().logical_nulls());
    gather(&lists, |row, range| {
        let (Some(ascends), Some(nulls_first)) = (ascends.get(row), nulls_first.get(row)) else {
            return Ok(None);
        };
        let group =
            |at: u32| nulls.as_ref().is_some_and(|nulls| nulls.is_null(at as usize)) != nulls_first;
        Ok(Some(range.sorted_by(|&first, &second| {
            let order = keys.row(first as usize).cmp(&keys.row(second as usize));
            group(first).cmp(&group(second)).then(if ascends { order } else { order.reverse() })
        })))
    })
}

fn where_last(call: &Call) -> Result<ArrayRef> {
    let lists = lists(call, 0)?;
    let tests = lists.values().as_struct().columns().last().and_then(|last| last.as_boolean_opt());
    let holds = |at: &u32| {
        tests.is_some_and(|tests| tests.is_valid(*at as usize) && tests.value(*at as usize))
    };
    gather(&lists, |_, range| Ok(Some(range.filter(holds))))
}

/// The lists side by side, the shorter padded with NULL.
fn zipped(call: &Call) -> Result<ArrayRef> {
    let all: Vec<_> =
        (0..call.arguments.len()).map(|position| lists(call, position)).try_collect()?;
    let longest = |row| {
        all.iter().try_fold(0, |most, it| it.is_valid(row).then(|| it.value_length(row).max(most)))
    };
    let lengths = (0..call.rows).map(longest).collect_vec();
    let padded = |lists: &ListArray| {
        let pad = |row: usize, range: Range<u32>| {
            Ok(lengths[row].map(|length| range.map(Some).pad_using(length as usize, |_| None)))
        };
        Ok::<_, datafusion::error::DataFusionError>(gather(lists, pad)?.as_list::<i32>().clone())
    };
    let padded: Vec<ListArray> = all.iter().map(padded).try_collect()?;
    with_values(
        &padded[0],
        rows_of(padded.iter().map(|lists| Arc::clone(lists.values())).collect())?,
    )
}

/// Whether an element is the second argument. NULL if none is, but one is unknown.
fn has_truth(call: &Call) -> Result<ArrayRef> {
    let (lists, wanted) = (lists(call, 0)?, call.is_true(1));
    let tests = arrow::compute::cast(lists.values(), &DataType::Boolean)?;
    let tests = tests.as_boolean();
    let search = |mut range: Range<u32>| {
        let test = |at: u32| tests.is_valid(at as usize).then(|| tests.value(at as usize));
        let is_found = range.clone().any(|at| test(at) == Some(wanted));
        (is_found || range.all(|at| test(at).is_some())).then_some(is_found)
    };
    Boolean::collect(ranges(&lists).map(|range| Ok(range.and_then(search))))
}
