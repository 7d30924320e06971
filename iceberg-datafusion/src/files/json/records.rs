//! The records of a JSON file: one a line, pretty-printed, or the elements of an array.

use std::cell::Cell;
use std::io::{self, BufReader, Read};
use std::ops::ControlFlow;

use datafusion::common::Result;
use iceberg_core::progress::Stage;
use serde_json::value::RawValue;

use crate::files::source::SourceFile;
use crate::files::text_table::fault;

/// Counts the lines read. The parser takes a byte at a time, so the count is where the parser is.
struct Counted<'a, R> {
    inner: R,
    line: &'a Cell<u64>,
}

impl<R: Read> Read for Counted<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.inner.read(buffer)?;
        self.line.set(self.line.get() + line_breaks(&buffer[..length]));
        Ok(length)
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
    let text =
        Counted { inner: BufReader::with_capacity(1 << 16, file.text(None, stage)?), line: &line };
    let invalid = |error: serde_json::Error| {
        let message = error.to_string();
        let cause = message.rsplit_once(" at line ").map_or(message.as_str(), |(cause, _)| cause);
        let place = if error.line() == 0 { line.get() } else { error.line() as u64 };
        fault(file.name(), place, format!("not valid JSON at column {}: {cause}", error.column()))
    };
    for value in serde_json::Deserializer::from_reader(text).into_iter::<Box<RawValue>>() {
        let value = value.map_err(invalid)?;
        let mut rest = value.get();
        let mut start = line.get() - line_breaks(rest.as_bytes());
        let records = if rest.starts_with('[') {
            serde_json::from_str(rest).map_err(invalid)?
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
    Ok(())
}
