//! Bounds the memory that decoding a Parquet file takes: the rows of a batch, and what a page inflates to.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use parquet::arrow::arrow_reader::ArrowReaderOptions;
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::basic::Compression;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{ColumnChunkMetaData, PageIndexPolicy, ParquetMetaData};

use crate::MAX_BATCH_BYTES;

/// No page may inflate to more.
pub const MAX_PAGE_BYTES: usize = 1 << 30;

/// About how many bytes these top-level fields of a row group take once decoded.
pub fn decoded_bytes(footer: &ParquetMetaData, row_group: usize, fields: &[usize]) -> u64 {
    let schema = footer.file_metadata().schema_descr();
    let chunks =
        footer.row_group(row_group).columns().iter().take(schema.num_columns()).enumerate();
    let bytes = |chunk: &ColumnChunkMetaData| {
        chunk.uncompressed_size().max(chunk.unencoded_byte_array_data_bytes().unwrap_or(0))
    };
    let wanted = chunks.filter(|(leaf, _)| fields.contains(&schema.get_column_root_idx(*leaf)));
    wanted.fold(0, |sum, (_, chunk)| sum.saturating_add(bytes(chunk).unsigned_abs()))
}

/// The rows of a batch, given that so many rows take so many bytes.
pub fn rows_per_batch(rows: u64, bytes: u64, max_rows: usize) -> usize {
    let fitting = MAX_BATCH_BYTES as u64 / (bytes / rows.max(1)).max(1);
    // Few different sizes, so that scans of different columns can share cached batches.
    if fitting >= max_rows as u64 { max_rows } else { 1 << fitting.max(1).ilog2() }
}

/// A reader that refuses a page which would inflate past a limit.
pub struct BoundedPages<R> {
    reader: R,
    limit: usize,
    footer: Option<Arc<ParquetMetaData>>,
}

impl<R> BoundedPages<R> {
    /// The limit is [`MAX_PAGE_BYTES`], or `memory_limit` if that is less.
    pub fn new(reader: R, memory_limit: usize) -> Self {
        Self { reader, limit: memory_limit.clamp(MAX_BATCH_BYTES, MAX_PAGE_BYTES), footer: None }
    }

    /// Spares the reader a request for it.
    pub fn with_footer(self, footer: Arc<ParquetMetaData>) -> Self {
        Self { footer: Some(footer), ..self }
    }
}

impl<R: AsyncFileReader> AsyncFileReader for BoundedPages<R> {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, Result<Bytes>> {
        self.reader.get_bytes(range)
    }

    /// Decoders fetch pages only through this, each range from the start of one.
    fn get_byte_ranges(&mut self, ranges: Vec<Range<u64>>) -> BoxFuture<'_, Result<Vec<Bytes>>> {
        async move {
            let footer = match &self.footer {
                Some(footer) => Arc::clone(footer),
                None => {
                    // An index that cannot be decoded must not fail the read.
                    let options =
                        ArrowReaderOptions::new().with_page_index_policy(PageIndexPolicy::Skip);
                    self.get_metadata(Some(&options)).await?
                }
            };
            let fetched = self.reader.get_byte_ranges(ranges.clone()).await?;
            for (range, pages) in ranges.iter().zip(&fetched) {
                check_pages(pages, || codec_at(&footer, range.start), self.limit)?;
            }
            Ok(fetched)
        }
        .boxed()
    }

    fn get_metadata<'a>(
        &'a mut self,
        options: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, Result<Arc<ParquetMetaData>>> {
        async move { Ok(Arc::clone(self.footer.insert(self.reader.get_metadata(options).await?))) }
            .boxed()
    }
}

fn codec_at(footer: &ParquetMetaData, offset: u64) -> Option<Compression> {
    let start = |chunk: &ColumnChunkMetaData| {
        chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset())
    };
    let holds = |chunk: &&ColumnChunkMetaData| {
        (start(chunk)..start(chunk).saturating_add(chunk.compressed_size()))
            .contains(&(offset as i64))
    };
    // The chunks of one row group lie together, and most often in the order of the row groups.
    let groups = footer.row_groups();
    let next = groups
        .partition_point(|it| it.columns().first().is_some_and(|it| start(it) <= offset as i64));
    let chunks =
        groups[next.saturating_sub(1)..].iter().chain(groups).flat_map(|group| group.columns());
    chunks.into_iter().find(holds).map(ColumnChunkMetaData::compression)
}

/// What is not a page is left for the decoder to refuse.
fn check_pages(
    mut pages: &[u8],
    codec: impl Fn() -> Option<Compression>,
    limit: usize,
) -> Result<()> {
    let codec = std::cell::LazyCell::new(codec);
    while let Some(header) = PageHeader::read(&mut pages)
        && let Some(body) = pages.split_off(..header.compressed)
    {
        let values = body.get(header.levels..).unwrap_or_default();
        let exceeds = |inflated: &mut dyn Read| {
            io::copy(&mut inflated.take(limit as u64 + 1), &mut io::sink())
                .is_ok_and(|it| it > limit as u64)
        };
        // These decoders go on past the size that the header states. The factors are the most that each can inflate.
        let is_too_large = header.inflated > limit
            || match *codec {
                Some(Compression::GZIP(_)) if values.len() > limit / 1032 => {
                    exceeds(&mut flate2::read::MultiGzDecoder::new(values))
                }
                Some(Compression::LZ4) if values.len() > limit / 255 => {
                    exceeds(&mut lz4_flex::frame::FrameDecoder::new(values))
                }
                Some(Compression::BROTLI(_)) => {
                    exceeds(&mut brotli::Decompressor::new(values, 4096))
                }
                _ => false,
            };
        if is_too_large {
            let remedy = if limit < MAX_PAGE_BYTES { "raise the memory limit, or " } else { "" };
            return Err(ParquetError::General(format!(
                "a page inflates to more than {} MiB; {remedy}write the file with smaller pages",
                limit >> 20
            )));
        }
    }
    Ok(())
}

/// Whether every page of a column chunk is plain or refers to a dictionary, with its levels in runs.
pub fn has_usual_encodings(mut pages: &[u8], has_levels: bool) -> bool {
    while let Some(header) = PageHeader::read(&mut pages) {
        if header.is_unusual
            || has_levels && header.has_packed_levels
            || pages.split_off(..header.compressed).is_none()
        {
            return false;
        }
    }
    pages.is_empty()
}

/// What a page's header says, which the `parquet` crate does not show.
#[derive(Default)]
struct PageHeader {
    inflated: usize,
    compressed: usize,
    /// The bytes before the values, which a page of version 2 leaves uncompressed.
    levels: usize,
    is_unusual: bool,
    has_packed_levels: bool,
}

impl PageHeader {
    fn read(input: &mut &[u8]) -> Option<Self> {
        let mut header = Self::default();
        let mut note = |path: &[i64], value: i64| match (path, value as u32 as usize) {
            ([2], size) => header.inflated = size,
            ([3], size) => header.compressed = size,
            ([5, 2] | [7, 2] | [8, 4], encoding) => {
                header.is_unusual |= !USUAL_ENCODINGS.contains(&encoding)
            }
            ([5, 3], encoding) => header.has_packed_levels |= encoding != RLE,
            ([8, 5 | 6], size) => header.levels = header.levels.saturating_add(size),
            _ => {}
        };
        read_value(input, STRUCT, &mut Vec::new(), &mut note)?;
        Some(header)
    }
}

/// PLAIN, PLAIN_DICTIONARY and RLE_DICTIONARY.
const USUAL_ENCODINGS: [usize; 3] = [0, 2, 8];
const RLE: usize = 3;
const STRUCT: u8 = 12;
const MAX_DEPTH: usize = 64;

/// Reads a value of Thrift's compact protocol, and tells `note` each integer with the field ids that lead to it.
fn read_value(
    input: &mut &[u8],
    kind: u8,
    path: &mut Vec<i64>,
    note: &mut dyn FnMut(&[i64], i64),
) -> Option<()> {
    let signed = |value: u64| (value >> 1) as i64 ^ -((value & 1) as i64);
    let mut nested = |input: &mut &[u8], kind, id| {
        path.push(id);
        (path.len() <= MAX_DEPTH).then(|| read_value(input, kind, path, note))??;
        path.pop()
    };
    match kind {
        1 | 2 => {}
        3 | 7 | 13 => drop(input.split_off(..[1, 8, 16][usize::from(kind / 6)])?),
        4..=6 => note(path, signed(varint(input)?)),
        8 => {
            let length = varint(input)?.try_into().ok()?;
            input.split_off(..length)?;
        }
        9 | 10 => {
            let start = *input.split_off_first()?;
            let count = if start >> 4 == 15 { varint(input)? } else { (start >> 4).into() };
            // A boolean takes a byte only here.
            (0..count).try_for_each(|_| nested(input, (start & 15).max(3), 0).map(drop))?;
        }
        STRUCT => {
            let mut id = 0_i64;
            while let start @ 1.. = *input.split_off_first()? {
                id = if start >> 4 == 0 {
                    signed(varint(input)?)
                } else {
                    id.wrapping_add((start >> 4).into())
                };
                nested(input, start & 15, id)?;
            }
        }
        _ => return None,
    }
    Some(())
}

fn varint(input: &mut &[u8]) -> Option<u64> {
    let length = input.iter().take(10).position(|byte| *byte < 0x80)? + 1;
    Some(
        input
            .split_off(..length)?
            .iter()
            .rev()
            .fold(0, |value, byte| value << 7 | u64::from(byte & 0x7f)),
    )
}
