//! A system table as a list of columns, each a function from rows to an array.
//!
//! Only the selected columns are built, and the schema is what they give for no rows.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BooleanArray, Int32Array, Int64Array, ListArray, MapArray, RecordBatch,
    RecordBatchOptions, StringArray, StructArray, TimestampMicrosecondArray,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{Field, Fields, Schema, SchemaRef};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::Subject;
use crate::read::Batches;
use crate::spec::FieldId;
use crate::{Error, Result};

const BATCH_SIZE: usize = 4096;

/// A name, and how to build the column.
pub(super) type Column<R> = (&'static str, fn(&[R], &Subject) -> Result<ArrayRef>);

/// Rows, in groups of any size.
pub(super) type RowStream<R> = BoxStream<'static, Result<Vec<R>>>;

/// The selected columns of a system table.
pub(super) struct Columns<R> {
    subject: Arc<Subject>,
    columns: Vec<Column<R>>,
}

impl<R: Send + 'static> Columns<R> {
    pub(super) fn new(
        subject: &Arc<Subject>,
        all: Vec<Column<R>>,
        projection: Option<&[usize]>,
    ) -> Result<Self> {
        let select = |&position: &usize| {
            all.get(position)
                .copied()
                .ok_or_else(|| Error::Invalid(format!("there is no column {position}")))
        };
        let selected =
            projection.map(|positions| positions.iter().map(select).try_collect()).transpose()?;
        Ok(Self { subject: Arc::clone(subject), columns: selected.unwrap_or(all) })
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().map(|column| column.0)
    }

    pub(super) fn stream(self, rows: RowStream<R>) -> Result<(SchemaRef, Batches)> {
        let schema = self.batch(&[])?.schema();
        let chunks = rows.map_ok(|rows| {
            let mut rows = rows.into_iter().peekable();
            stream::iter(std::iter::from_fn(move || {
                rows.peek().is_some().then(|| Ok(rows.by_ref().take(BATCH_SIZE).collect()))
            }))
        });
        Ok((
            schema,
            chunks.try_flatten().map(move |rows: Result<Vec<R>>| self.batch(&rows?)).boxed(),
        ))
    }

    fn batch(&self, rows: &[R]) -> Result<RecordBatch> {
        let (fields, arrays, _) = build(&self.columns, rows, &self.subject)?.into_parts();
        let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
        Ok(RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), arrays, &options)?)
    }
}

pub(super) fn build<R>(
    columns: &[Column<R>],
    rows: &[R],
    subject: &Subject,
) -> Result<StructArray> {
    structure(columns.iter().map(|(name, build)| (*name, build(rows, subject))), rows.len())
}

pub(super) fn structure(
    members: impl IntoIterator<Item = (impl Into<String>, Result<ArrayRef>)>,
    rows: usize,
) -> Result<StructArray> {
    let (mut fields, mut arrays) = (Vec::new(), Vec::new());
    for (name, array) in members {
        let array = array?;
        fields.push(Field::new(name, array.data_type().clone(), true));
        arrays.push(array);
    }
    Ok(StructArray::try_new_with_length(fields.into(), arrays, None, rows)?)
}

/// Appends its field id to a name that was used before. A column `a.b` and a field `b` of `a` share one.
pub(super) fn distinct_names<T>(
    named: impl Iterator<Item = (String, FieldId, T)>,
) -> impl Iterator<Item = (String, T)> {
    let mut used = HashSet::new();
    named.map(move |(name, id, item)| {
        (if used.insert(name.clone()) { name } else { format!("{name}_{id}") }, item)
    })
}

pub(super) fn ints<R, T: TryInto<i32>>(
    rows: &[R],
    value: impl Fn(&R) -> Option<T>,
) -> Result<ArrayRef> {
    Ok(Arc::new(rows.iter().map(|row| value(row)?.try_into().ok()).collect::<Int32Array>()))
}

pub(super) fn longs<R, T: TryInto<i64>>(
    rows: &[R],
    value: impl Fn(&R) -> Option<T>,
) -> Result<ArrayRef> {
    Ok(Arc::new(rows.iter().map(|row| value(row)?.try_into().ok()).collect::<Int64Array>()))
}

pub(super) fn booleans<R>(rows: &[R], value: impl Fn(&R) -> Option<bool>) -> Result<ArrayRef> {
    Ok(Arc::new(rows.iter().map(value).collect::<BooleanArray>()))
}

pub(super) fn strings<'a, R, T: AsRef<str>>(
    rows: &'a [R],
    value: impl Fn(&'a R) -> Option<T>,
) -> Result<ArrayRef> {
    Ok(Arc::new(rows.iter().map(value).collect::<StringArray>()))
}

pub(super) fn instants<R>(
    rows: &[R],
    milliseconds: impl Fn(&R) -> Option<i64>,
) -> Result<ArrayRef> {
    let instants: TimestampMicrosecondArray =
        rows.iter().map(|row| milliseconds(row)?.checked_mul(1000)).collect();
    Ok(Arc::new(instants.with_timezone("UTC")))
}

/// `lengths` says how many of `items` each row has, or that it is null.
pub(super) fn lists(
    lengths: impl Iterator<Item = Option<usize>>,
    items: ArrayRef,
) -> Result<ArrayRef> {
    let (offsets, nulls) = layout(lengths);
    Ok(Arc::new(ListArray::try_new(
        Field::new("element", items.data_type().clone(), true).into(),
        offsets,
        items,
        nulls,
    )?))
}

/// As [`lists`], of keys and values.
pub(super) fn maps(
    lengths: impl Iterator<Item = Option<usize>>,
    keys: ArrayRef,
    values: ArrayRef,
) -> Result<ArrayRef> {
    let (offsets, nulls) = layout(lengths);
    let key = Field::new("key", keys.data_type().clone(), false);
    let pair = Fields::from(vec![key, Field::new("value", values.data_type().clone(), true)]);
    let entries = StructArray::try_new(pair.clone(), vec![keys, values], None)?;
    Ok(Arc::new(MapArray::try_new(
        Field::new_struct("key_value", pair, false).into(),
        offsets,
        entries,
        nulls,
        false,
    )?))
}

fn layout(lengths: impl Iterator<Item = Option<usize>>) -> (OffsetBuffer<i32>, Option<NullBuffer>) {
    let lengths = lengths.collect_vec();
    let offsets = OffsetBuffer::from_lengths(lengths.iter().map(|length| length.unwrap_or(0)));
    (offsets, Some(lengths.iter().map(Option::is_some).collect()))
}
