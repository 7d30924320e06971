//! Messages on a socket.

use bytes::{BufMut, BytesMut};
use pgwire::messages::response::{CommandComplete, ErrorResponse, NoticeResponse};
use pgwire::messages::{DecodeContext, Message, PgWireFrontendMessage, ProtocolVersion};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::error::{PgError, Result, code};
use crate::tls::Socket;

/// The limit on a message before its sender has logged in.
const LOGIN_MESSAGE_BYTES: usize = 10_000;
/// How much is read at a time, and how much room an idle connection keeps.
const BUFFER_BYTES: usize = 16 << 10;
/// How much may be read while a statement runs, in order to notice that the client has gone.
const READ_AHEAD_BYTES: usize = 1 << 20;

pub(super) struct Wire {
    socket: Socket,
    input: BytesMut,
    pub(super) output: BytesMut,
    pub(super) max_message_bytes: usize,
}

/// A message after the startup packet.
pub(super) struct Received {
    pub(super) message: PgWireFrontendMessage,
    /// Whether decoding kept its SQL as it was sent.
    pub(super) is_utf8: bool,
}

impl Wire {
    pub(super) fn new(socket: Socket) -> Self {
        Self {
            socket,
            input: BytesMut::new(),
            output: BytesMut::new(),
            max_message_bytes: LOGIN_MESSAGE_BYTES,
        }
    }

    /// Bytes that came before the TLS handshake would pass for encrypted ones.
    pub(super) fn into_socket(self) -> Result<Socket> {
        self.input
            .is_empty()
            .then_some(self.socket)
            .ok_or_else(|| PgError::protocol("data follows the request for TLS"))
    }

    async fn fill(&mut self) -> Result<()> {
        if self.input.is_empty() && self.input.capacity() > READ_AHEAD_BYTES {
            self.input = BytesMut::new();
        }
        self.input.reserve(BUFFER_BYTES);
        match self.socket.read_buf(&mut self.input).await.map_err(PgError::lost)? {
            0 => Err(PgError::lost("the client closed it")),
            _ => Ok(()),
        }
    }

    /// The size of the next message, whose length is at `offset`, once all of it is here.
    fn whole_size(&self, offset: usize) -> Result<Option<usize>> {
        let Some(length) = self.input.get(offset..).and_then(<[u8]>::first_chunk) else {
            return Ok(None);
        };
        match u32::from_be_bytes(*length) as usize {
            ..4 => Err(PgError::protocol("a message has no valid length")),
            length if length > self.max_message_bytes => {
                let limit = self.max_message_bytes;
                let message = format!(
                    "a message of {length} bytes is larger than the server's limit of {limit} (--max-message-size)"
                );
                Err(PgError::fatal(code::LIMIT, message))
            }
            length => Ok(Some(offset + length).filter(|&size| size <= self.input.len())),
        }
    }

    /// Takes nothing from the input until it ends, so it may be dropped.
    async fn frame(&mut self, offset: usize) -> Result<BytesMut> {
        loop {
            match self.whole_size(offset)? {
                Some(size) => return Ok(self.input.split_to(size)),
                None => self.fill().await?,
            }
        }
    }

    /// The startup packet, or a request for encryption or for cancelling.
    pub(super) async fn receive_first(&mut self) -> Result<PgWireFrontendMessage> {
        let mut frame = self.frame(0).await?;
        let mut context = DecodeContext::new(ProtocolVersion::PROTOCOL3_0);
        context.awaiting_frontend_ssl = frame.len() == 8;
        decode(&mut frame, &context)
    }

    pub(super) async fn receive(&mut self) -> Result<Received> {
        let mut frame = self.frame(1).await?;
        let texts = if b"QP".contains(&frame[0]) { 2 } else { 0 };
        let is_utf8 = frame[5..]
            .split(|&byte| byte == 0)
            .take(texts)
            .all(|text| str::from_utf8(text).is_ok());
        let mut context = DecodeContext::new(ProtocolVersion::PROTOCOL3_0);
        (context.awaiting_frontend_ssl, context.awaiting_frontend_startup) = (false, false);
        Ok(Received { message: decode(&mut frame, &context)?, is_utf8 })
    }

    pub(super) fn has_message(&self) -> bool {
        !matches!(self.whole_size(1), Ok(None))
    }

    /// Waits for the start of the next message.
    pub(super) async fn is_sync_next(&mut self) -> Result<bool> {
        while self.input.is_empty() {
            self.fill().await?;
        }
        Ok(self.input[0] == b'S')
    }

    /// Ends when the client has gone.
    pub(super) async fn closed(&mut self) -> PgError {
        while self.input.len() < READ_AHEAD_BYTES {
            if let Err(error) = self.fill().await {
                return error;
            }
        }
        std::future::pending().await
    }

    pub(super) fn send(&mut self, message: impl Message) -> Result<()> {
        message
            .encode(&mut self.output)
            .map_err(|cause| PgError::fatal(code::INTERNAL, cause.to_string()))
    }

    pub(super) fn complete(&mut self, tag: impl Into<String>) -> Result<()> {
        self.send(CommandComplete::new(tag.into()))
    }

    pub(super) fn send_error(&mut self, error: &PgError) -> Result<()> {
        self.send(ErrorResponse::new(error.fields(if error.is_fatal { "FATAL" } else { "ERROR" })))
    }

    pub(super) fn warn(&mut self, code: &'static str, message: &str) -> Result<()> {
        self.send(NoticeResponse::new(PgError::new(code, message).fields("WARNING")))
    }

    pub(super) fn notify(&mut self, message: &str) -> Result<()> {
        self.send(NoticeResponse::new(PgError::new("00000", message).fields("NOTICE")))
    }

    /// If it is dropped, the output keeps what was not written.
    pub(super) async fn flush(&mut self) -> Result<()> {
        let was_large = self.output.len() > BUFFER_BYTES;
        self.socket.write_all_buf(&mut self.output).await.map_err(PgError::lost)?;
        if was_large {
            self.output = BytesMut::new();
        }
        self.socket.flush().await.map_err(PgError::lost)
    }

    /// Sends what is left, and reads on until the client closes. Unread input would reset the connection, and could
    /// lose the last message.
    pub(super) async fn close(&mut self) -> Result<()> {
        self.flush().await?;
        self.socket.shutdown().await.map_err(PgError::lost)?;
        loop {
            self.input.clear();
            self.fill().await?;
        }
    }
}

fn decode(frame: &mut BytesMut, context: &DecodeContext) -> Result<PgWireFrontendMessage> {
    let message = PgWireFrontendMessage::decode(frame, context).map_err(PgError::protocol)?;
    message.ok_or_else(|| PgError::protocol("a message is too short"))
}

/// Writes a length, and then what `write` appends. With `counts_itself`, the length includes its own four bytes.
pub(super) fn with_length(
    out: &mut BytesMut,
    counts_itself: bool,
    write: impl FnOnce(&mut BytesMut) -> Result<()>,
) -> Result<()> {
    let start = out.len();
    out.put_i32(0);
    write(out)?;
    let length =
        i32::try_from(out.len() - start - if counts_itself { 0 } else { 4 }).map_err(|_| {
            PgError::new(code::LIMIT, "a row is larger than the protocol's limit of 2 GiB")
        })?;
    out[start..start + 4].copy_from_slice(&length.to_be_bytes());
    Ok(())
}

/// Writes a message in place, where pgwire's would be copied or has a lower limit.
pub(super) fn frame(
    out: &mut BytesMut,
    tag: u8,
    body: impl FnOnce(&mut BytesMut) -> Result<()>,
) -> Result<()> {
    out.put_u8(tag);
    with_length(out, true, body)
}
