//! The memory that record batches hold.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, GenericByteViewArray, RecordBatch, RecordBatchOptions, make_array,
};
use arrow::datatypes::{ByteViewType, DataType};
use arrow::error::Result;

/// A batch of wide rows ends at about this size, however few rows that is.
pub const MAX_BATCH_BYTES: usize = 16 << 20;

/// The bytes that a batch's values take, leaving out the parts of shared buffers that it does not use.
pub fn batch_size(batch: &RecordBatch) -> usize {
    batch.columns().iter().map(|column| size(column, |views| views.used)).sum()
}

/// Like [`batch_size`], but a text that many rows point to counts once.
pub fn held_size(columns: &[ArrayRef]) -> usize {
    columns.iter().map(|column| size(column, |views| views.used.min(views.held))).sum()
}

fn size(column: &ArrayRef, of_views: fn(Views) -> usize) -> usize {
    match Views::of(column) {
        Some(views) => 16 * column.len() + of_views(views),
        None => column
            .to_data()
            .get_slice_memory_size()
            .unwrap_or_else(|_| column.get_array_memory_size()),
    }
}

/// Copies the values out of view columns, which otherwise keep whole Parquet pages alive and serialise them too.
pub fn compact(batch: &RecordBatch) -> Result<RecordBatch> {
    compact_columns(batch, |views| views.used < views.held)
}

/// Like [`compact`], only where that frees more than it copies.
pub fn compact_sparse(batch: &RecordBatch) -> Result<RecordBatch> {
    compact_columns(batch, |views| 2 * views.used < views.held)
}

fn compact_columns(batch: &RecordBatch, is_worth: fn(Views) -> bool) -> Result<RecordBatch> {
    let columns = batch.columns().iter().map(|column| compact_column(column, is_worth));
    let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    RecordBatch::try_new_with_options(batch.schema(), columns.collect::<Result<_>>()?, &rows)
}

fn compact_column(column: &ArrayRef, is_worth: fn(Views) -> bool) -> Result<ArrayRef> {
    if column.data_type().is_nested() {
        let data = column.to_data();
        let parts: Vec<_> = data.child_data().iter().cloned().map(make_array).collect();
        let compacted = parts.iter().map(|part| compact_column(part, is_worth));
        let compacted = compacted.collect::<Result<Vec<_>>>()?;
        if parts.iter().zip(&compacted).all(|(old, new)| Arc::ptr_eq(old, new)) {
            return Ok(Arc::clone(column));
        }
        let parts = compacted.iter().map(Array::to_data).collect();
        return Ok(make_array(data.into_builder().child_data(parts).build()?));
    }
    Ok(match (Views::of(column).is_some_and(is_worth), column.data_type()) {
        (true, DataType::Utf8View) => Arc::new(column.as_string_view().gc()),
        (true, DataType::BinaryView) => Arc::new(column.as_binary_view().gc()),
        _ => Arc::clone(column),
    })
}

/// The bytes of a view column's long values, and those of the buffers that it keeps alive.
struct Views {
    used: usize,
    held: usize,
}

impl Views {
    fn of(column: &ArrayRef) -> Option<Self> {
        fn of<T: ByteViewType>(column: &GenericByteViewArray<T>) -> Views {
            let held = column.data_buffers().iter().map(|buffer| buffer.len()).sum();
            Views { used: if held == 0 { 0 } else { column.total_buffer_bytes_used() }, held }
        }
        column.as_string_view_opt().map(of).or_else(|| column.as_binary_view_opt().map(of))
    }
}
