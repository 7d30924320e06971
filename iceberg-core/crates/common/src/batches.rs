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
        None => match column.to_data().get_slice_memory_size() {
            Ok(size) => size + buffers_size(column, of_views),
            Err(_) => column.get_array_memory_size(),
        },
    }
}

/// What Arrow's size of a slice leaves out: the long values of view arrays, at any depth.
pub fn view_buffers_size(column: &ArrayRef) -> usize {
    buffers_size(column, |views| views.used.min(views.held))
}

fn buffers_size(column: &ArrayRef, of_views: fn(Views) -> usize) -> usize {
    if !column.data_type().is_nested() {
        return Views::of(column).map_or(0, of_views);
    }
    let parts = match column.as_list_opt::<i32>() {
        Some(lists) => {
            let (start, end) = (lists.value_offsets()[0], lists.value_offsets()[lists.len()]);
            vec![lists.values().slice(start as usize, (end - start) as usize)]
        }
        None => column.to_data().child_data().iter().cloned().map(make_array).collect(),
    };
    parts.iter().map(|part| buffers_size(part, of_views)).sum()
}

/// Copies the values out of view columns, which otherwise keep whole Parquet pages alive and serialise them too.
pub fn compact(batch: &RecordBatch) -> Result<RecordBatch> {
    compact_columns(batch, |views| views.used < views.held || views.is_scattered)
}

/// Like [`compact`], only where that frees more than it copies.
pub fn compact_sparse(batch: &RecordBatch) -> Result<RecordBatch> {
    compact_columns(batch, is_sparse)
}

/// [`compact_sparse`] for one column.
pub fn compact_sparse_column(column: &ArrayRef) -> Result<ArrayRef> {
    compact_column(column, is_sparse)
}

fn is_sparse(views: Views) -> bool {
    2 * views.used < views.held || views.is_scattered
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
    /// Whether those are many and small. Each slice of the column may copy their list.
    is_scattered: bool,
}

impl Views {
    fn of(column: &ArrayRef) -> Option<Self> {
        fn of<T: ByteViewType>(column: &GenericByteViewArray<T>) -> Views {
            let held = column.data_buffers().iter().map(|buffer| buffer.len()).sum();
            let used = if held == 0 { 0 } else { column.total_buffer_bytes_used() };
            Views { used, held, is_scattered: column.data_buffers().len() > 64 + used / (64 << 10) }
        }
        column.as_string_view_opt().map(of).or_else(|| column.as_binary_view_opt().map(of))
    }
}
