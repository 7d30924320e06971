//! Page indexes and bloom filters only save work, so a file whose own cannot be decoded is read without them.

use std::ops::RangeInclusive;
use std::panic::AssertUnwindSafe;

use futures::FutureExt;
use parquet::arrow::async_reader::MetadataFetch;
use parquet::errors::Result;
use parquet::file::metadata::{
    ColumnChunkMetaData, ColumnChunkMetaDataBuilder, PageIndexPolicy, ParquetMetaData,
    ParquetMetaDataReader,
};

/// A bloom filter is a header and a whole number of blocks.
const BLOOM_HEADER_BYTES: RangeInclusive<i32> = 15..=19;
const BLOOM_BLOCK_BYTES: i32 = 32;

/// `footer` with its page index, ready for a read that filters.
///
/// An index that cannot be loaded is taken out of the footer, so that no reader tries it again.
pub async fn with_usable_indexes(
    mut footer: ParquetMetaData,
    file: impl MetadataFetch,
) -> Result<ParquetMetaData> {
    if chunks(&footer).any(lacks_null_count) {
        footer = edit_chunks(footer, |chunk| chunk.clear_statistics())?;
    }
    if chunks(&footer).any(has_misfit_bloom_filter) {
        footer = edit_chunks(footer, |chunk| {
            chunk.set_bloom_filter_offset(None).set_bloom_filter_length(None)
        })?;
    }
    if chunks(&footer)
        .all(|chunk| chunk.offset_index_offset().or(chunk.column_index_offset()).is_none())
    {
        return Ok(footer);
    }
    let mut reader = ParquetMetaDataReader::new_with_metadata(footer.clone())
        .with_page_index_policy(PageIndexPolicy::Optional);
    // The decoder panics on some damage.
    let loaded = AssertUnwindSafe(reader.load_page_index(file)).catch_unwind().await;
    if matches!(loaded, Ok(Ok(()))) {
        let indexed = reader.finish()?;
        if indexed.offset_index().is_some() {
            return Ok(indexed);
        }
    }
    edit_chunks(footer, |chunk| {
        let chunk = chunk.set_column_index_offset(None).set_column_index_length(None);
        chunk.set_offset_index_offset(None).set_offset_index_length(None)
    })
}

fn chunks(footer: &ParquetMetaData) -> impl Iterator<Item = &ColumnChunkMetaData> {
    footer.row_groups().iter().flat_map(|group| group.columns())
}

/// Whether a chunk has statistics that say nothing of its NULLs. A reader would take it to have none.
pub fn lacks_null_count(chunk: &ColumnChunkMetaData) -> bool {
    chunk.column_descr().max_def_level() > 0
        && chunk.statistics().is_some_and(|statistics| statistics.null_count_opt().is_none())
}

/// A reader skips a filter whose header is damaged, but trusts the length that the footer gives it.
fn has_misfit_bloom_filter(chunk: &ColumnChunkMetaData) -> bool {
    chunk.bloom_filter_length().is_some_and(|length| {
        length < BLOOM_BLOCK_BYTES || !BLOOM_HEADER_BYTES.contains(&(length % BLOOM_BLOCK_BYTES))
    })
}

fn edit_chunks(
    footer: ParquetMetaData,
    edit: impl Fn(ColumnChunkMetaDataBuilder) -> ColumnChunkMetaDataBuilder,
) -> Result<ParquetMetaData> {
    let mut footer = footer.into_builder();
    let mut groups = footer.take_row_groups();
    for chunk in groups.iter_mut().flat_map(|group| group.columns_mut()) {
        *chunk = edit(chunk.clone().into_builder()).build()?;
    }
    Ok(footer.set_row_groups(groups).build())
}
