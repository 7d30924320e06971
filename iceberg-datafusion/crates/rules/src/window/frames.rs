//! The frame of each row.

use std::ops::Range;

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{WindowFrame, WindowFrameBound, WindowFrameUnits};

use crate::execution::order::Boundaries;

/// The stretches between starts.
pub(super) fn stretches(starts: &[u32]) -> impl Iterator<Item = Range<u32>> {
    starts.windows(2).map(|pair| pair[0]..pair[1])
}

/// Neither end of a frame lies before that of the row above. `None` for offsets other than in rows.
pub(super) fn of(frame: &WindowFrame, boundaries: &Boundaries) -> Option<Vec<Range<u32>>> {
    let (start, end) =
        (offset(&frame.start_bound, frame.units)?, offset(&frame.end_bound, frame.units)?);
    let mut frames = Vec::with_capacity(*boundaries.partitions.last()? as usize);
    let mut peers = stretches(&boundaries.peers).peekable();
    for partition in stretches(&boundaries.partitions) {
        let at = |row: u32, offset: i64| {
            (i64::from(row) + offset).clamp(partition.start.into(), partition.end.into()) as u32
        };
        let around =
            |rows: Range<u32>| at(rows.start, start)..at(rows.end, end).max(at(rows.start, start));
        if frame.units == WindowFrameUnits::Rows {
            frames.extend(partition.clone().map(|row| around(row..row + 1)));
            continue;
        }
        while let Some(rows) = peers.next_if(|rows| rows.end <= partition.end) {
            frames.extend(std::iter::repeat_n(around(rows.clone()), rows.len()));
        }
    }
    Some(frames)
}

/// How far a bound lies after the current row, or its peers.
fn offset(bound: &WindowFrameBound, units: WindowFrameUnits) -> Option<i64> {
    let (distance, sign) = match bound {
        WindowFrameBound::CurrentRow => return Some(0),
        WindowFrameBound::Preceding(distance) => (distance, -1),
        WindowFrameBound::Following(distance) => (distance, 1),
    };
    let rows = match *distance {
        _ if distance.is_null() => u32::MAX,
        ScalarValue::UInt64(Some(rows)) if units == WindowFrameUnits::Rows => {
            rows.try_into().unwrap_or(u32::MAX)
        }
        _ => return None,
    };
    Some(sign * i64::from(rows))
}
