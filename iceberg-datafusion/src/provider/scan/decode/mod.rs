//! Decodes every row of some fields of a row group.
//!
//! Numbers, dates and times in the usual encodings go straight into their Arrow type, by `numbers`. The `parquet`
//! crate decodes the other fields. A read that skips rows goes through DataFusion's Parquet source instead.

mod hybrid;
mod numbers;

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use bytes::buf::Reader;
use bytes::{Buf, Bytes};
use icesql_common::parquet_sizes::{BoundedPages, has_usual_encodings};
use itertools::Itertools;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader,
    ParquetRecordBatchReaderBuilder,
};
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::errors::{ParquetError, Result};
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;

use self::numbers::Numbers;
use super::footer::FileInput;
use super::parquet::ParquetFile;

pub(super) struct Decoder {
    sources: Vec<Source>,
    others: Option<ParquetRecordBatchReader>,
    rows_left: usize,
    batch_size: usize,
}

enum Source {
    Numbers(Box<dyn Numbers>),
    /// A column of the batches that the `parquet` crate gives.
    Other(usize),
}

impl Decoder {
    /// Fetches the top-level fields at these positions.
    pub(super) async fn open(
        file: &ParquetFile,
        row_group: usize,
        fields: &[usize],
        batch_size: usize,
    ) -> Result<Self> {
        let (schema, group) =
            (file.footer.file_metadata().schema_descr(), file.footer.row_group(row_group));
        let rows = group.num_rows() as usize;
        let leaves = (0..schema.num_columns())
            .filter(|leaf| fields.contains(&schema.get_column_root_idx(*leaf)));
        let leaves = leaves.collect_vec();
        let ranges = leaves.iter().map(|leaf| group.column(*leaf).byte_range());
        let ranges =
            ranges.map(|(start, length)| start..start.saturating_add(length)).collect_vec();
        let mut input = BoundedPages::new(FileInput::clone(&file.input), file.input.memory_limit);
        let fetched = input.get_byte_ranges(ranges.clone()).await?;
        let chunks = Chunks(ranges.into_iter().zip(fetched).collect());

        let (mut own, mut others) = (Vec::new(), Vec::new());
        for &field in fields {
            let position =
                leaves.iter().position(|leaf| schema.get_column_root_idx(*leaf) == field);
            let position = position.filter(|at| {
                has_usual_encodings(
                    &chunks.0[*at].1,
                    schema.column(leaves[*at]).max_def_level() > 0,
                )
            });
            let numbers = position.and_then(|at| {
                let pages = || {
                    SerializedPageReader::new(
                        Arc::new(chunks.clone()),
                        group.column(leaves[at]),
                        rows,
                        None,
                    )
                };
                numbers::decoder(
                    &schema.column(leaves[at]),
                    file.schema.field(field).data_type(),
                    rows,
                    pages,
                )
            });
            others.extend(numbers.is_none().then_some(field));
            own.push(numbers.transpose()?);
        }
        let source = |(numbers, field): (Option<_>, &usize)| {
            let before = others.iter().filter(|other| *other < field).count();
            numbers.map_or(Source::Other(before), Source::Numbers)
        };
        let sources = own.into_iter().zip(fields).map(source).collect();
        let reader = || {
            let options = ArrowReaderOptions::new().with_schema(Arc::clone(&file.schema));
            let metadata = ArrowReaderMetadata::try_new(Arc::clone(&file.footer), options)?;
            ParquetRecordBatchReaderBuilder::new_with_metadata(chunks, metadata)
                .with_row_groups(vec![row_group])
                .with_projection(ProjectionMask::roots(schema, others.iter().copied()))
                .with_batch_size(batch_size)
                .build()
        };
        let others = (!others.is_empty()).then(reader).transpose()?;
        Ok(Self { sources, others, rows_left: rows, batch_size })
    }

    /// A column for each field.
    pub(super) fn next_batch(&mut self) -> Result<Option<Vec<ArrayRef>>> {
        let rows = self.rows_left.min(self.batch_size);
        if rows == 0 {
            return Ok(None);
        }
        self.rows_left -= rows;
        let others = self.others.as_mut().and_then(Iterator::next).transpose()?;
        let others =
            others.as_ref().filter(|batch| batch.num_rows() == rows).map(RecordBatch::columns);
        let column = |source: &mut Source| match source {
            Source::Numbers(numbers) => numbers.read(rows),
            Source::Other(position) => {
                others.map(|all| Arc::clone(&all[*position])).ok_or_else(cut_short)
            }
        };
        self.sources.iter_mut().map(column).try_collect().map(Some)
    }
}

fn cut_short() -> ParquetError {
    ParquetError::EOF("a column has fewer values than its row group".into())
}

/// The column chunks that were fetched, each with its place in the file.
#[derive(Clone)]
struct Chunks(Arc<[(Range<u64>, Bytes)]>);

impl Chunks {
    fn starting_at(&self, start: u64) -> Result<Bytes> {
        let mut found = self.0.iter().filter(|(range, _)| range.contains(&start));
        let rest = found.find_map(|(range, bytes)| {
            Some(bytes.slice_ref(bytes.get((start - range.start) as usize..)?))
        });
        rest.ok_or_else(cut_short)
    }
}

impl Length for Chunks {
    fn len(&self) -> u64 {
        self.0.iter().map(|(range, _)| range.end).max().unwrap_or(0)
    }
}

impl ChunkReader for Chunks {
    type T = Reader<Bytes>;

    fn get_read(&self, start: u64) -> Result<Self::T> {
        self.starting_at(start).map(Buf::reader)
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        let rest = if length == 0 { Bytes::new() } else { self.starting_at(start)? };
        (length <= rest.len()).then(|| rest.slice(..length)).ok_or_else(cut_short)
    }
}
