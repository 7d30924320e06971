//! Computes a function for all partitions of sorted rows.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BooleanArray, Int64Array, RecordBatch, UInt32Array, UInt64Array,
};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{SortOptions, concat, take};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::functions_aggregate::count::Count;
use datafusion::functions_aggregate::min_max::{Max, Min};
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_plan::WindowExpr;
use icesql_workarounds::{Corrected, canonical};
use itertools::Itertools;

use super::definition::Function;
use super::frames::{self, stretches};
use crate::execution::order::{Boundaries, Codes};

/// Stands for a row where there is none.
const NO_ROW: u32 = u32::MAX;

pub(super) fn evaluate(
    call: &dyn WindowExpr,
    function: &Function,
    sorted: &RecordBatch,
    boundaries: &Boundaries,
) -> Result<ArrayRef> {
    let frames = || frames::of(call.get_window_frame(), boundaries);
    let partitions = || stretches(&boundaries.partitions);
    let results = match function {
        Function::RowNumber => {
            let mut numbers = Vec::with_capacity(sorted.num_rows());
            partitions().for_each(|rows| numbers.extend(1..rows.len() as u64 + 1));
            Some(Arc::new(UInt64Array::from(numbers)) as ArrayRef)
        }
        Function::Rank => Some(ranks(boundaries, |rows_before, _| rows_before + 1)),
        Function::DenseRank => Some(ranks(boundaries, |_, groups_before| groups_before + 1)),
        Function::Shift { offset, default } => {
            Some(shift(&call.evaluate_args(sorted)?[0], *offset, default, boundaries)?)
        }
        Function::First | Function::Last => {
            let row = |frame: Range<u32>| match function {
                Function::First => frame.min().unwrap_or(NO_ROW),
                _ => frame.max().unwrap_or(NO_ROW),
            };
            let rows = frames().map(|frames| frames.into_iter().map(row).collect());
            rows.map(|rows| values_at(&call.evaluate_args(sorted)?[0], rows)).transpose()?
        }
        Function::Aggregate(aggregate) => match frames().filter(|_| !aggregate.is_distinct()) {
            Some(frames) => over_frames(aggregate, &call.evaluate_args(sorted)?, &frames)?,
            None => None,
        },
        Function::Other => None,
    };
    if let Some(results) = results {
        return Ok(results);
    }
    let each =
        partitions().map(|rows| call.evaluate(&sorted.slice(rows.start as usize, rows.len())));
    let each: Vec<_> = each.try_collect()?;
    Ok(concat(&each.iter().map(AsRef::as_ref).collect_vec())?)
}

/// `rank` is given how many rows, and how many groups of peers, come before in the partition.
fn ranks(boundaries: &Boundaries, rank: impl Fn(u64, u64) -> u64) -> ArrayRef {
    let mut ranks = Vec::new();
    let mut peers = stretches(&boundaries.peers).peekable();
    for partition in stretches(&boundaries.partitions) {
        let own = peers.peeking_take_while(|rows| rows.end <= partition.end);
        for (rows, groups_before) in own.zip(0..) {
            ranks.resize(
                rows.end as usize,
                rank((rows.start - partition.start).into(), groups_before),
            );
        }
    }
    Arc::new(UInt64Array::from(ranks))
}

fn shift(
    values: &ArrayRef,
    offset: i64,
    default: &ScalarValue,
    boundaries: &Boundaries,
) -> Result<ArrayRef> {
    let mut rows = Vec::with_capacity(values.len());
    for partition in stretches(&boundaries.partitions) {
        let other = |row: u32| {
            let other = u32::try_from(i64::from(row).saturating_add(offset)).ok();
            other.filter(|other| partition.contains(other)).unwrap_or(NO_ROW)
        };
        rows.extend(partition.clone().map(other));
    }
    if default.is_null() {
        return values_at(values, rows);
    }
    let exists = BooleanArray::new(existing(&rows), None);
    Ok(zip(&exists, &values_at(values, rows)?, &default.to_scalar()?)?)
}

fn existing(rows: &[u32]) -> BooleanBuffer {
    BooleanBuffer::collect_bool(rows.len(), |at| rows[at] != NO_ROW)
}

fn values_at(values: &ArrayRef, mut rows: Vec<u32>) -> Result<ArrayRef> {
    let nulls = Some(NullBuffer::new(existing(&rows))).filter(|nulls| nulls.null_count() > 0);
    rows.iter_mut().for_each(|row| *row = if *row == NO_ROW { 0 } else { *row });
    Ok(take(values, &UInt32Array::new(rows.into(), nulls), None)?)
}

/// `None` for an aggregate that has to go through each frame's rows.
fn over_frames(
    aggregate: &AggregateFunctionExpr,
    arguments: &[ArrayRef],
    frames: &[Range<u32>],
) -> Result<Option<ArrayRef>> {
    let function = Corrected::original(aggregate.fun()).inner();
    match arguments {
        [values] if function.is::<Count>() => Ok(Some(counts(values, frames))),
        [values]
            if (function.is::<Min>() || function.is::<Max>())
                && values.data_type() == aggregate.field().data_type()
                && !(values.data_type().is_nested()
                    || canonical::applies_to(values.data_type())) =>
        {
            let options = SortOptions { descending: function.is::<Max>(), nulls_first: false };
            values_at(values, least_rows(&Codes::of(values, options)?.values, frames)).map(Some)
        }
        _ => Corrected::over_frames(
            aggregate.fun(),
            arguments,
            aggregate.field().data_type(),
            frames,
        ),
    }
}

fn counts(values: &ArrayRef, frames: &[Range<u32>]) -> ArrayRef {
    let Some(nulls) = values.logical_nulls() else {
        return Arc::new(Int64Array::from_iter_values(
            frames.iter().map(|frame| frame.len() as i64),
        ));
    };
    let mut before = vec![0];
    before.extend(nulls.iter().scan(0, |count, is_valid| {
        *count += i64::from(is_valid);
        Some(*count)
    }));
    let count = |frame: &Range<u32>| before[frame.end as usize] - before[frame.start as usize];
    Arc::new(Int64Array::from_iter_values(frames.iter().map(count)))
}

/// The row of each frame with the least code.
fn least_rows(codes: &[u64], frames: &[Range<u32>]) -> Vec<u32> {
    // The rows of the frame that no later one beats.
    let (mut candidates, mut next) = (VecDeque::<u32>::new(), 0);
    let least = |frame: &Range<u32>| {
        for row in next.max(frame.start)..frame.end {
            while candidates
                .pop_back_if(|last| codes[*last as usize] >= codes[row as usize])
                .is_some()
            {}
            candidates.push_back(row);
        }
        next = frame.end;
        while candidates.pop_front_if(|first| *first < frame.start).is_some() {}
        candidates.front().copied().unwrap_or(NO_ROW)
    };
    frames.iter().map(least).collect()
}
