//! Rows that wait, in memory or on disk, and can be read any number of times.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryReservation;
use icesql_common::MAX_BATCH_BYTES;
use itertools::Itertools;

use super::spill_file::SpilledBatch;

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
