//! Sorts rows by a binary key within a memory budget, spilling sorted runs to temporary files.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::fs::File;
use std::io::BufReader;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, LargeBinaryArray, RecordBatch};
use arrow::compute::interleave_record_batch;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::error::ArrowError;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use icesql_common::{batch_size, compact};
use tempfile::{NamedTempFile, TempPath};

type Result<T> = std::result::Result<T, ArrowError>;

/// Runs merged at once. One chunk of each is in memory, so a chunk is this share of the budget.
const FAN_IN: usize = 64;
const MAX_CHUNK_ROWS: usize = 8192;

/// Batches in key order, with the key as their last column.
type Run = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// A stable external sort.
pub(super) struct Sorter {
    /// The rows' fields, then the key.
    schema: SchemaRef,
    pub(super) budget: usize,
    spill_folder: PathBuf,
    buffered: Vec<RecordBatch>,
    buffered_bytes: usize,
    chunk_rows: usize,
    spilled: Vec<TempPath>,
}

impl Sorter {
    pub(super) fn new(rows: &Schema, budget: usize, spill_folder: PathBuf) -> Self {
        let key = Arc::new(Field::new("", DataType::LargeBinary, false));
        let schema =
            Arc::new(Schema::new(rows.fields().iter().cloned().chain([key]).collect::<Vec<_>>()));
        Self {
            schema,
            budget,
            spill_folder,
            buffered: Vec::new(),
            buffered_bytes: 0,
            chunk_rows: MAX_CHUNK_ROWS,
            spilled: Vec::new(),
        }
    }

    pub(super) fn memory_size(&self) -> usize {
        self.buffered_bytes
    }

    pub(super) fn push(&mut self, rows: &RecordBatch, keys: LargeBinaryArray) -> Result<()> {
        let columns = rows.columns().iter().cloned().chain([Arc::new(keys) as ArrayRef]).collect();
        let batch = compact(&RecordBatch::try_new(Arc::clone(&self.schema), columns)?)?;
        self.buffered_bytes += batch_size(&batch) + batch.num_rows() * size_of::<Entry>();
        self.buffered.push(batch);
        if self.buffered_bytes > self.budget {
            let run = self.sort_buffered();
            let file = self.spill(run)?;
            self.spilled.push(file);
        }
        Ok(())
    }

    /// Every row pushed, in key order, each batch beside its keys.
    pub(super) fn finish(
        mut self,
    ) -> Result<impl Iterator<Item = Result<(RecordBatch, LargeBinaryArray)>> + Send> {
        let mut run = self.sort_buffered();
        let mut files = std::mem::take(&mut self.spilled);
        if !files.is_empty() {
            files.push(self.spill(run)?);
            while files.len() > FAN_IN {
                let mut unmerged = std::mem::take(&mut files);
                while !unmerged.is_empty() {
                    let some = unmerged.drain(..FAN_IN.min(unmerged.len())).collect();
                    files.push(self.spill(Box::new(Merge::open(some, self.chunk_rows)?))?);
                }
            }
            run = Box::new(Merge::open(files, self.chunk_rows)?);
        }
        Ok(run.map(|batch| {
            let mut batch = batch?;
            let keys = keys_of(&batch).clone();
            batch.remove_column(batch.num_columns() - 1);
            Ok((batch, keys))
        }))
    }

    fn sort_buffered(&mut self) -> Run {
        let batches = std::mem::take(&mut self.buffered);
        let bytes = std::mem::take(&mut self.buffered_bytes);
        let keys: Vec<&LargeBinaryArray> = batches.iter().map(keys_of).collect();
        let mut entries = Vec::with_capacity(keys.iter().map(|keys| keys.len()).sum());
        for (batch, keys) in keys.iter().enumerate() {
            entries.extend((0..keys.len()).map(|row| Entry::new(keys.value(row), batch, row)));
        }
        let key = |entry: &Entry| keys[entry.batch as usize].value(entry.row as usize);
        entries.sort_unstable_by(|a, b| {
            a.prefix.cmp(&b.prefix).then_with(|| key(a).cmp(key(b))).then(a.cmp(b))
        });

        if let Some(row_bytes) = bytes.checked_div(entries.len()) {
            self.chunk_rows = (self.budget / FAN_IN / row_bytes.max(1)).clamp(16, self.chunk_rows);
        }
        let chunk_rows = self.chunk_rows;
        Box::new((0..entries.len()).step_by(chunk_rows).map(move |start| {
            let chunk = entries[start..].iter().take(chunk_rows);
            let picks: Vec<_> =
                chunk.map(|entry| (entry.batch as usize, entry.row as usize)).collect();
            interleave_record_batch(&batches.iter().collect::<Vec<_>>(), &picks)
        }))
    }

    fn spill(&self, run: Run) -> Result<TempPath> {
        let write = || {
            let (file, path) =
                NamedTempFile::with_prefix_in("icesql-sort-", &self.spill_folder)?.into_parts();
            let mut writer = StreamWriter::try_new_buffered(file, &self.schema)?;
            for batch in run {
                writer.write(&compact(&batch?)?)?;
            }
            writer.finish()?;
            writer.flush()?;
            Ok(path)
        };
        write().map_err(|error| spill_failure(error, &self.spill_folder))
    }
}

pub(super) fn spill_failure(error: ArrowError, folder: &std::path::Path) -> ArrowError {
    match error {
        ArrowError::IoError(_, cause) => ArrowError::IoError(
            format!("cannot spill rows to {}: {cause}", folder.display()),
            cause,
        ),
        other => other,
    }
}

/// A buffered row. Most comparisons end at the key's first bytes, which are kept inline.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    prefix: [u64; 2],
    batch: u32,
    row: u32,
}

impl Entry {
    fn new(key: &[u8], batch: usize, row: usize) -> Self {
        let mut bytes = [0; 16];
        let length = key.len().min(bytes.len());
        bytes[..length].copy_from_slice(&key[..length]);
        let prefix = u128::from_be_bytes(bytes);
        Self {
            prefix: [(prefix >> 64) as u64, prefix as u64],
            batch: batch as u32,
            row: row as u32,
        }
    }
}

fn keys_of(batch: &RecordBatch) -> &LargeBinaryArray {
    batch.column(batch.num_columns() - 1).as_binary()
}

/// Merges spilled runs. Equal keys come in the order of their runs.
struct Merge {
    runs: Vec<SpilledRun>,
    heads: BinaryHeap<Reverse<Head>>,
    chunk_rows: usize,
}

struct SpilledRun {
    reader: StreamReader<BufReader<File>>,
    chunk: RecordBatch,
    _file: TempPath,
}

/// The next row of a run.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Head {
    key: Vec<u8>,
    run: usize,
    row: usize,
}

impl Merge {
    fn open(files: Vec<TempPath>, chunk_rows: usize) -> Result<Self> {
        let mut merge = Self { runs: Vec::new(), heads: BinaryHeap::new(), chunk_rows };
        for file in files {
            let mut reader = StreamReader::try_new_buffered(File::open(&file)?, None)?;
            if let Some(chunk) = reader.next().transpose()? {
                let key = keys_of(&chunk).value(0).to_vec();
                merge.heads.push(Reverse(Head { key, run: merge.runs.len(), row: 0 }));
                merge.runs.push(SpilledRun { reader, chunk, _file: file });
            }
        }
        Ok(merge)
    }

    fn next_chunk(&mut self) -> Result<RecordBatch> {
        let mut sources: Vec<RecordBatch> = self.runs.iter().map(|run| run.chunk.clone()).collect();
        let mut source_of: Vec<usize> = (0..sources.len()).collect();
        let mut picks = Vec::with_capacity(self.chunk_rows);
        while picks.len() < self.chunk_rows
            && let Some(mut top) = self.heads.peek_mut()
        {
            let Reverse(head) = &mut *top;
            let run = &mut self.runs[head.run];
            picks.push((source_of[head.run], head.row));
            head.row += 1;
            if head.row == run.chunk.num_rows() {
                let Some(chunk) = run.reader.next().transpose()? else {
                    PeekMut::pop(top);
                    continue;
                };
                source_of[head.run] = sources.len();
                sources.push(chunk.clone());
                run.chunk = chunk;
                head.row = 0;
            }
            head.key.clear();
            head.key.extend_from_slice(keys_of(&run.chunk).value(head.row));
        }
        interleave_record_batch(&sources.iter().collect::<Vec<_>>(), &picks)
    }
}

impl Iterator for Merge {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        (!self.heads.is_empty()).then(|| self.next_chunk())
    }
}
