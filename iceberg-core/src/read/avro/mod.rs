//! Decodes an Avro file. apache-avro reads synchronously, so it works on the blocking pool.

mod columns;

use std::io::{self, Read};

use apache_avro::Reader;
use arrow::array::RecordBatch;
use bytes::{Buf, Bytes};
use futures::{StreamExt, stream};
use tokio::runtime::Handle;
use tokio::task::spawn_blocking;

use self::columns::Record;
use super::file::Request;
use super::input::Input;
use super::{Cause, Decoded};

pub(super) async fn decode(
    input: Input,
    request: &Request,
    record_count: u64,
) -> Result<Decoded, Cause> {
    let source = Source { input, runtime: Handle::current(), position: 0, buffered: Bytes::new() };
    let reader = spawn_blocking(|| Reader::new(source)).await??;
    let row = Record::of_row(
        reader.writer_schema(),
        request.schema.fields(),
        request.mapping.as_deref(),
    )?;
    let decoder = Decoder { reader, row, batch_size: request.batch_size, decoded: 0, record_count };
    let batches = stream::try_unfold(decoder, |mut decoder| async move {
        spawn_blocking(move || Ok::<_, Cause>(decoder.next_batch()?.map(|batch| (batch, decoder))))
            .await?
    });
    Ok(batches.boxed())
}

struct Decoder {
    reader: Reader<'static, Source>,
    row: Record,
    batch_size: usize,
    decoded: u64,
    record_count: u64,
}

impl Decoder {
    fn next_batch(&mut self) -> Result<Option<RecordBatch>, Cause> {
        let rows = self.reader.by_ref().take(self.batch_size).collect::<Result<Vec<_>, _>>()?;
        self.decoded += rows.len() as u64;
        if !rows.is_empty() {
            return Ok(Some(self.row.build(&rows.iter().collect::<Vec<_>>())?.into()));
        }
        // Avro has no footer, so only the count shows that a file ended early between two blocks.
        if self.decoded < self.record_count {
            return Err(format!(
                "it ends after {} of the {} rows that its manifest records",
                self.decoded, self.record_count
            )
            .into());
        }
        Ok(None)
    }
}

struct Source {
    input: Input,
    runtime: Handle,
    position: u64,
    buffered: Bytes,
}

impl Read for Source {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.buffered.is_empty() {
            self.buffered = self
                .runtime
                .block_on(self.input.get_from(self.position))
                .map_err(io::Error::other)?;
            self.position += self.buffered.len() as u64;
        }
        (&mut self.buffered).reader().read(into)
    }
}
