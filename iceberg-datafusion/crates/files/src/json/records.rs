//! The records of a JSON file: one a line, pretty-printed, or the elements of an array.

use std::cell::Cell;
use std::io::{self, BufReader, Read};
use std::ops::ControlFlow;

use datafusion::common::Result;
use icesql_common::progress::Stage;
use serde_json::value::RawValue;

use crate::source::SourceFile;
use crate::text_table::{excerpt, fault};

/// Counts the lines read. The parser takes a byte at a time, so the count is where the parser is.
struct Counted<'a, R> {
    inner: R,
    line: &'a Cell<u64>,
    last: u8,
}

impl<R: Read> Read for Counted<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.inner.read(buffer)?;
        self.line.set(self.line.get() + line_breaks(&buffer[..length]));
        self.last = buffer[..length].last().copied().unwrap_or(b'\n');
        Ok(length)
    }
}

impl<R: Read> Counted<'_, R> {
    /// The rest of the line from where the parser stopped, for a message.
    fn ahead(&mut self) -> String {
        let mut bytes = vec![self.last];
        // What could be read is enough.
        self.inner.by_ref().take(200).read_to_end(&mut bytes).ok();
        match String::from_utf8_lossy(&bytes).lines().next() {
            None | Some("") => String::new(),
            Some(rest) => format!(", at {}", excerpt(rest)),
        }
    }
}

fn line_breaks(bytes: &[u8]) -> u64 {
    bytes.iter().filter(|&&byte| byte == b'\n').count() as u64
}

/// Calls `visit` with each record and the line it starts on.
pub(super) fn for_each(
    file: &SourceFile,
    stage: &Stage,
    mut visit: impl FnMut(&RawValue, u64) -> Result<ControlFlow<()>>,
) -> Result<()> {
    let line = Cell::new(1);
    let inner = BufReader::with_capacity(1 << 16, file.text(None, stage)?);
    let mut text = Counted { inner, line: &line, last: b'\n' };
    let invalid = |error: serde_json::Error, ahead: &str| {
        let message = error.to_string();
        let cause = message.rsplit_once(" at line ").map_or(message.as_str(), |(cause, _)| cause);
        let place = if error.line() == 0 { line.get() } else { error.line() as u64 };
        fault(
            file.name(),
            place,
            format!("not valid JSON at column {}: {cause}{ahead}", error.column()),
        )
    };
    let mut values = serde_json::Deserializer::from_reader(&mut text).into_iter::<Box<RawValue>>();
    loop {
        let value = match values.next() {
            None => return Ok(()),
            Some(Ok(value)) => value,
            Some(Err(error)) => return Err(invalid(error, &text.ahead())),
        };
        let mut rest = value.get();
        let mut start = line.get() - line_breaks(rest.as_bytes());
        let records = if rest.starts_with('[') {
            serde_json::from_str(rest).map_err(|error| invalid(error, ""))?
        } else {
            vec![&*value]
        };
        for record in records {
            let (before, from_record) =
                rest.split_at(record.get().as_ptr().addr() - rest.as_ptr().addr());
            (start, rest) = (start + line_breaks(before.as_bytes()), from_record);
            if visit(record, start)?.is_break() {
                return Ok(());
            }
        }
    }
}
