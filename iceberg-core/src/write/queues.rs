//! Rows that wait for their partition's turn, within a memory budget and beyond it in a temporary file.

use std::fs::File;
use std::io::{BufReader, BufWriter, Seek, SeekFrom, Write};
use std::path::PathBuf;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::error::ArrowError;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use icesql_common::{batch_size, compact, compact_sparse};
use itertools::Itertools;

use super::sorter::spill_failure;

type Result<T> = std::result::Result<T, ArrowError>;

/// Small pieces are joined up to this many rows.
const JOINED_ROWS: usize = 8192;

pub(super) struct Queues {
    pub(super) budget: usize,
    spill_folder: PathBuf,
    /// By the number of the partition.
    queues: Vec<Queue>,
    held_bytes: usize,
    file: Option<File>,
}

#[derive(Default)]
struct Queue {
    /// Where each stream of its earlier rows starts in the file.
    spilled: Vec<u64>,
    held: Vec<RecordBatch>,
}

impl Queues {
    pub(super) fn new(budget: usize, spill_folder: PathBuf) -> Self {
        Self { budget, spill_folder, queues: Vec::new(), held_bytes: 0, file: None }
    }

    pub(super) fn memory_size(&self) -> usize {
        self.held_bytes
    }

    /// Takes rows that are in the order of their partitions, given each partition and how many rows it has.
    pub(super) fn push(&mut self, rows: &RecordBatch, runs: &[(usize, usize)]) -> Result<()> {
        /// What a slice takes for each column, however few rows it has.
        const SLICE_BYTES: usize = 160;
        let (rows, mut start) = (compact_sparse(rows)?, 0);
        for &(partition, count) in runs {
            self.queues.resize_with(self.queues.len().max(partition + 1), Queue::default);
            self.queues[partition].held.push(rows.slice(start, count));
            start += count;
        }
        self.held_bytes += batch_size(&rows) + runs.len() * rows.num_columns() * SLICE_BYTES;
        if self.held_bytes > self.budget {
            self.spill().map_err(|error| spill_failure(error, &self.spill_folder))?;
        }
        Ok(())
    }

    fn spill(&mut self) -> Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile_in(&self.spill_folder)?),
        };
        let mut file = BufWriter::new(file);
        for queue in self.queues.iter_mut().filter(|queue| !queue.held.is_empty()) {
            queue.spilled.push(file.stream_position()?);
            let mut writer = StreamWriter::try_new(&mut file, &queue.held[0].schema())?;
            for batch in joined(std::mem::take(&mut queue.held)) {
                writer.write(&compact(&batch?)?)?;
            }
            writer.finish()?;
        }
        self.held_bytes = 0;
        Ok(file.flush()?)
    }

    /// Every row in the order in which it came, a partition at a time, each batch with the partition's number.
    pub(super) fn finish(self) -> impl Iterator<Item = Result<(u32, RecordBatch)>> + Send {
        let file = self.file.map(std::sync::Arc::new);
        self.queues.into_iter().zip(0..).flat_map(move |(queue, number)| {
            let file = file.clone();
            let open = move |start| {
                let mut file = file
                    .clone()
                    .ok_or_else(|| ArrowError::IpcError("no rows were spilled".into()))?;
                file.seek(SeekFrom::Start(start))?;
                StreamReader::try_new(BufReader::new(file), None)
            };
            let spilled = queue.spilled.into_iter().map(open).flatten_ok().map(Result::flatten);
            spilled.chain(joined(queue.held)).map_ok(move |batch| (number, batch))
        })
    }
}

fn joined(pieces: Vec<RecordBatch>) -> impl Iterator<Item = Result<RecordBatch>> + Send {
    pieces.into_iter().peekable().batching(|pieces| {
        let mut run = vec![pieces.next()?];
        let (mut rows, mut bytes) = (run[0].num_rows(), batch_size(&run[0]));
        while let Some(piece) =
            pieces.next_if(|_| rows < JOINED_ROWS && bytes < icesql_common::MAX_BATCH_BYTES / 4)
        {
            (rows, bytes) = (rows + piece.num_rows(), bytes + batch_size(&piece));
            run.push(piece);
        }
        Some(concat_batches(run[0].schema_ref(), &run))
    })
}
