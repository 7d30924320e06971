//! The messages of `COPY` to and from the client.

use bytes::Bytes;
use futures::TryStreamExt;
use futures::stream::BoxStream;
use iceberg_datafusion::datafusion::error::DataFusionError;
use pgwire::messages::PgWireFrontendMessage as Frontend;
use pgwire::messages::copy::{CopyData, CopyDone, CopyInResponse, CopyOutResponse};
use tempfile::NamedTempFile;
use tokio::io::{AsyncWriteExt, BufWriter};

use super::Connection;
use crate::postgres::copy::{CopyIn, CopyOut, Layout};
use crate::postgres::error::{PgError, Result, code};
use crate::postgres::query::Query;
use crate::postgres::rows::{Framing, Rows};

/// The format, the number of columns, and the format of each.
fn formats(layout: &Layout, columns: usize) -> (i8, i16, Vec<i16>) {
    let is_binary = matches!(layout, Layout::Binary);
    (is_binary.into(), columns as i16, vec![is_binary.into(); columns])
}

impl Connection<'_> {
    pub(super) async fn copy_out(&mut self, copy: &CopyOut, query: Query) -> Result<String> {
        let rows = self.supervisor.run(async move { query.rows().await }).await?;
        let layout = copy.options.layout(&rows.columns)?;
        let (format, columns, each) = formats(&layout, rows.columns.len());
        self.wire().send(CopyOutResponse::new(format, columns, each))?;
        let (head, tail) = layout.head_and_tail(&rows.columns);
        let count = match layout {
            Layout::Binary => self.send_binary(rows, head, tail).await?,
            Layout::Text(_) => {
                self.send_piece(head)?;
                self.send_rows(rows, None, Framing::Copy(layout)).await?.1
            }
        };
        self.wire().send(CopyDone::new())?;
        Ok(format!("COPY {count}"))
    }

    /// Drivers expect the signature in one message with what follows it: the first row, or else the trailer.
    async fn send_binary(&mut self, mut rows: Rows, head: Bytes, tail: Bytes) -> Result<u64> {
        const FRAMING: Framing = Framing::Copy(Layout::Binary);
        let ((first, _), rows) = self
            .supervisor
            .run(async move { Ok((rows.next_chunk(1, &FRAMING).await?, rows)) })
            .await?;
        let Some(row) = first.get(5..) else {
            return self.send_piece([head, tail].concat().into()).map(|()| 0);
        };
        self.send_piece([&head, row].concat().into())?;
        let (_, count) = self.send_rows(rows, None, FRAMING).await?;
        self.send_piece(tail)?;
        Ok(1 + count)
    }

    /// A file in one of the engine's formats, which does not tell its number of rows.
    pub(super) async fn copy_file_out(
        &mut self,
        mut file: BoxStream<'static, Result<Bytes, DataFusionError>>,
    ) -> Result<String> {
        self.wire().send(CopyOutResponse::new(0, 0, Vec::new()))?;
        loop {
            let piece;
            (piece, file) =
                self.supervisor.run(async move { Ok((file.try_next().await?, file)) }).await?;
            let Some(piece) = piece else { break };
            self.send_piece(piece)?;
            self.flush_if_large().await?;
        }
        self.wire().send(CopyDone::new())?;
        Ok("COPY".to_owned())
    }

    fn send_piece(&mut self, piece: Bytes) -> Result<()> {
        if piece.is_empty() { Ok(()) } else { self.wire().send(CopyData::new(piece)) }
    }

    /// The data waits in a temporary file, so that the insert can be planned again if another writer comes first.
    pub(super) async fn copy_in(&mut self, copy: &CopyIn) -> Result<String> {
        let (client, copy) = (self.client.clone(), copy.clone());
        let load = self.supervisor.run(async move { copy.plan(client).await }).await?;
        let (format, columns, each) = formats(&load.layout, load.columns.len());
        self.wire().send(CopyInResponse::new(format, columns, each))?;
        self.flush().await?;
        let spool = NamedTempFile::with_prefix("icesql-copy-")?;
        let mut file =
            BufWriter::with_capacity(1 << 20, tokio::fs::File::from_std(spool.reopen()?));
        loop {
            match self.supervisor.on_wire(async |wire| wire.receive().await).await?.message {
                Frontend::CopyData(piece) => file.write_all(&piece.data).await?,
                Frontend::CopyDone(_) => break,
                Frontend::CopyFail(_) => {
                    return Err(PgError::new(code::CANCELLED, "the client gave up the COPY"));
                }
                Frontend::Flush(_) | Frontend::Sync(_) => {}
                _ => return Err(PgError::protocol("expected the data of COPY")),
            }
        }
        file.flush().await?;
        let max_row_bytes = self.wire().max_message_bytes;
        let rows = self.supervisor.run(load.run(spool, max_row_bytes)).await?;
        Ok(format!("COPY {rows}"))
    }
}
