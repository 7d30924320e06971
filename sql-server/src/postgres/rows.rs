//! A result on its way to the client.

use bytes::{BufMut, BytesMut};
use futures::TryStreamExt;
use iceberg_datafusion::arrow::array::RecordBatch;
use iceberg_datafusion::datafusion::execution::SendableRecordBatchStream;
use icesql_common::zones::Zone;

use super::copy::Layout;
use super::error::Result;
use super::types::{Cells, Column, Format};
use super::wire::frame;

/// About how much is encoded before it is sent. The query waits for a client that reads slowly.
const CHUNK_BYTES: usize = 256 << 10;
/// How many rows are converted at a time.
const SLICE_ROWS: usize = 2048;

pub(super) struct Rows {
    pub(super) columns: Vec<Column>,
    /// Dropped at its end, which frees the query's memory.
    stream: Option<SendableRecordBatchStream>,
    /// What is left of the last batch.
    pending: Option<RecordBatch>,
    zone: Zone,
}

/// The messages that carry rows.
#[derive(Clone)]
pub(super) enum Framing {
    /// With each column's format.
    DataRows(Vec<Format>),
    Copy(Layout),
    /// The rows are passed over.
    None,
}

impl Rows {
    pub(super) fn new(columns: Vec<Column>, stream: SendableRecordBatchStream, zone: Zone) -> Self {
        Self { columns, stream: Some(stream), pending: None, zone }
    }

    pub(super) fn is_done(&self) -> bool {
        self.stream.is_none()
    }

    /// Encodes the next rows, up to `limit`, and tells how many they are.
    pub(super) async fn next_chunk(
        &mut self,
        limit: u64,
        framing: &Framing,
    ) -> Result<(BytesMut, u64)> {
        let (mut out, mut count) = (BytesMut::new(), 0);
        while count < limit && out.len() < CHUNK_BYTES {
            let batch = match (self.pending.take(), &mut self.stream) {
                (Some(batch), _) => Some(batch),
                (None, Some(stream)) => stream.try_next().await?,
                (None, None) => None,
            };
            let Some(batch) = batch else {
                self.stream = None;
                break;
            };
            let taken = batch.num_rows().min((limit - count).min(SLICE_ROWS as u64) as usize);
            self.encode(&batch.slice(0, taken), framing, &mut out)?;
            self.pending =
                (taken < batch.num_rows()).then(|| batch.slice(taken, batch.num_rows() - taken));
            count += taken as u64;
            // So that passing over endless rows can be cancelled.
            tokio::task::consume_budget().await;
        }
        Ok((out, count))
    }

    fn encode(&self, batch: &RecordBatch, framing: &Framing, out: &mut BytesMut) -> Result<()> {
        let cells = |format: &dyn Fn(usize) -> Format| -> Result<Vec<Cells>> {
            let columns = self.columns.iter().zip(batch.columns()).enumerate();
            columns
                .map(|(at, (column, values))| column.cells(values, format(at), self.zone))
                .collect()
        };
        let mut rows = 0..batch.num_rows();
        match framing {
            Framing::None => Ok(()),
            Framing::DataRows(formats) => {
                let cells = cells(&|at| Format::at(formats, at))?;
                rows.try_for_each(|row| frame(out, b'D', |out| tuple(&cells, row, out)))
            }
            Framing::Copy(Layout::Binary) => {
                let cells = cells(&|_| Format::Binary)?;
                rows.try_for_each(|row| frame(out, b'd', |out| tuple(&cells, row, out)))
            }
            Framing::Copy(Layout::Text(style)) => {
                let (cells, mut value) = (cells(&|_| Format::Text)?, BytesMut::new());
                rows.try_for_each(|row| {
                    frame(out, b'd', |out| style.write_row(&cells, row, &mut value, out))
                })
            }
        }
    }
}

fn tuple(cells: &[Cells], row: usize, out: &mut BytesMut) -> Result<()> {
    out.put_i16(cells.len() as i16);
    cells.iter().try_for_each(|cells| cells.write_field(row, out))
}
