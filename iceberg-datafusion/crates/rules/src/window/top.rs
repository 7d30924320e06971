//! Finds the first rows of each partition without sorting.

use arrow::array::RecordBatch;
use datafusion::error::Result;

use super::definition::Window;
use crate::execution::order::Codes;
use crate::execution::{Groups, keys, take_rows};

/// The rows whose rank within `batch` is at most `top`. Among more rows, their ranks could only be higher.
pub(super) fn first_rows(window: &Window, top: usize, batch: &RecordBatch) -> Result<RecordBatch> {
    let partition = keys::evaluate(&window.partition_by, batch)?;
    let mut table = Groups::of(&partition);
    let (groups, _) = table.number(&partition, batch.num_rows())?;
    let codes = Codes::of_keys(&window.order_by, batch)?.values;

    // The code of each partition's last wanted row.
    let mut limits = vec![u64::MAX; table.len()];
    if top <= 1 {
        groups
            .iter()
            .zip(&codes)
            .for_each(|(&group, &code)| limits[group] = limits[group].min(code));
    } else {
        let (rows, ends) = keys::counting_sort(&groups, table.len());
        let mut grouped: Vec<_> = rows.into_iter().map(|row| codes[row as usize]).collect();
        let mut start = 0;
        for (limit, end) in limits.iter_mut().zip(ends) {
            let own = &mut grouped[std::mem::replace(&mut start, end as usize)..end as usize];
            if own.len() > top {
                *limit = *own.select_nth_unstable(top - 1).1;
            }
        }
    }
    let (mut kept, mut count) = (vec![0; codes.len()], 0);
    for ((&group, &code), row) in groups.iter().zip(&codes).zip(0..) {
        kept[count] = row;
        count += usize::from(code <= limits[group]);
    }
    kept.truncate(count);
    if count == batch.num_rows() { Ok(batch.clone()) } else { take_rows(batch, kept) }
}
