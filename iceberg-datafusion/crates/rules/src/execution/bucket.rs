//! Rows that wait, in memory or on disk, and can be read any number of times.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryReservation;
use icesql_common::{MAX_BATCH_BYTES, compact, held_size};
use itertools::Itertools;

use super::Task;
use super::spill_file::{SpillFileWriter, SpilledBatch};

/// A merge holds a piece of each of many buckets.
const PIECE_BYTES: usize = 512 << 10;

#[derive(Clone, Default)]
pub(crate) struct Bucket {
    pieces: Vec<Piece>,
    /// Pays for the pieces in memory, whose batches other buckets share.
    memory: Vec<Arc<MemoryReservation>>,
}

#[derive(Clone)]
pub(super) struct Piece {
    pub(super) place: Place,
    pub(super) rows: usize,
    pub(super) bytes: usize,
}

#[derive(Clone)]
pub(super) enum Place {
    Memory(Arc<RecordBatch>, Range<usize>),
    Disk(SpilledBatch),
}

impl Piece {
    fn read(&self) -> Result<RecordBatch> {
        match &self.place {
            Place::Memory(batch, rows) => Ok(batch.slice(rows.start, rows.len())),
            Place::Disk(batch) => batch.read(),
        }
    }
}

impl Bucket {
    /// One batch, for which `memory` pays.
    pub(crate) fn holding(batch: RecordBatch, memory: MemoryReservation) -> Self {
        let (rows, bytes) = (batch.num_rows(), held_size(batch.columns()));
        let piece = Piece { place: Place::Memory(Arc::new(batch), 0..rows), rows, bytes };
        Self { pieces: vec![piece], memory: vec![Arc::new(memory)] }
    }

    /// Adds rows on disk, in small pieces. The file is made if there is none yet.
    pub(crate) fn spill(
        &mut self,
        batch: &RecordBatch,
        file: &mut Option<SpillFileWriter>,
        task: &Task,
    ) -> Result<()> {
        let file = match file {
            Some(file) => file,
            none => none.insert(SpillFileWriter::create(task)?),
        };
        let count = batch.num_rows();
        let step = count.div_ceil(held_size(batch.columns()).div_ceil(PIECE_BYTES).max(1)).max(1);
        for start in (0..count).step_by(step) {
            let rows = step.min(count - start);
            // A slice of a list still has all the elements of the others.
            let piece = match rows < count
                && batch.columns().iter().any(|it| it.data_type().is_nested())
            {
                true => super::take_rows(batch, (start as u32..(start + rows) as u32).collect())?,
                false => batch.slice(start, rows),
            };
            let piece = compact(&piece)?;
            self.push(Piece {
                bytes: held_size(piece.columns()),
                place: Place::Disk(file.write(&piece, task)?),
                rows,
            });
        }
        Ok(())
    }

    pub(super) fn push(&mut self, piece: Piece) {
        self.pieces.push(piece);
    }

    pub(super) fn paid_by(&mut self, memory: &Arc<MemoryReservation>) {
        self.memory.push(Arc::clone(memory));
    }

    pub(super) fn append(&mut self, other: Self) {
        self.pieces.extend(other.pieces);
        self.memory.extend(other.memory);
    }

    pub(crate) fn rows(&self) -> usize {
        self.pieces.iter().map(|piece| piece.rows).sum()
    }

    /// About how much memory the rows take once they are read.
    pub(crate) fn bytes(&self) -> usize {
        self.pieces.iter().map(|piece| piece.bytes).sum()
    }

    /// The rows in the order in which they came, with small pieces joined up to `max_rows`.
    pub(crate) fn batches(
        &self,
        max_rows: usize,
    ) -> impl Iterator<Item = Result<RecordBatch>> + Send + use<> {
        let memory = self.memory.clone();
        self.pieces.clone().into_iter().peekable().batching(move |pieces| {
            let _paid = &memory;
            let mut run = vec![pieces.next()?];
            let (mut rows, mut bytes) = (run[0].rows, run[0].bytes);
            while let Some(piece) = pieces.next_if(|piece| {
                rows + piece.rows <= max_rows && bytes + piece.bytes <= MAX_BATCH_BYTES
            }) {
                (rows, bytes) = (rows + piece.rows, bytes + piece.bytes);
                run.push(piece);
            }
            Some(joined(&run))
        })
    }

    /// All rows in one batch.
    pub(crate) fn into_batch(self, schema: &SchemaRef) -> Result<RecordBatch> {
        match self.pieces.is_empty() {
            true => Ok(RecordBatch::new_empty(Arc::clone(schema))),
            false => joined(&self.pieces),
        }
    }
}

fn joined(pieces: &[Piece]) -> Result<RecordBatch> {
    let batches: Vec<_> = pieces.iter().map(Piece::read).try_collect()?;
    Ok(concat_batches(batches[0].schema_ref(), &batches)?)
}
