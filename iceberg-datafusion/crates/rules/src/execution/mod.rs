//! What icesql's own operators are built from.
//!
//! | Module | Job |
//! | --- | --- |
//! | `exchange`, `bucket`, `spill_file` | Deal rows out to buckets by their keys, in memory or on disk |
//! | `groups`, `dictionary`, `index`, `keys`, `runs` | Number the distinct values of keys |
//! | `order` | Sorts rows by keys that are packed into integers |
//! | `task`, `coalescer` | Run one partition of an operator |

mod bucket;
mod coalescer;
mod dictionary;
mod exchange;
mod groups;
mod index;
pub(crate) mod keys;
pub(crate) mod order;
mod runs;
mod spill_file;
mod task;

use std::fmt;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use datafusion::physical_plan::DisplayFormatType;
use itertools::Itertools;

pub(crate) use self::bucket::Bucket;
pub(crate) use self::coalescer::Coalescer;
pub(crate) use self::exchange::{Exchange, Scattered, Writer};
pub(crate) use self::groups::Groups;
pub(crate) use self::task::{Output, PerRun, Phase, Task, in_parallel, phase, result_of};

/// A batch, which may have no columns.
pub(crate) fn batch_of(
    schema: &SchemaRef,
    columns: Vec<ArrayRef>,
    rows: usize,
) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(SchemaRef::clone(schema), columns, &options)?)
}

/// The given rows of a batch, which may have no columns.
pub(crate) fn take_rows(batch: &RecordBatch, rows: Vec<u32>) -> Result<RecordBatch> {
    let rows = arrow::array::UInt32Array::from(rows);
    let columns = arrow::compute::take_arrays(batch.columns(), &rows, None)?;
    batch_of(batch.schema_ref(), columns, rows.len())
}

/// Shows an operator in EXPLAIN, with those of its facts that are not empty.
pub(crate) fn describe(
    operator: &str,
    facts: &[(&str, String)],
    format: DisplayFormatType,
    f: &mut fmt::Formatter<'_>,
) -> fmt::Result {
    let mut facts = facts.iter().filter(|(_, value)| !value.is_empty());
    if format == DisplayFormatType::TreeRender {
        return facts.try_for_each(|(name, value)| writeln!(f, "{name}={value}"));
    }
    let facts = facts.format_with(", ", |(name, value), f| f(&format_args!("{name}=[{value}]")));
    write!(f, "{operator}: {facts}")
}
