//! The records of a JSON file: one a line, pretty-printed, or the elements of an array.
//!
//! After a syntax error only a file of JSON lines can be read on. In any other there is no telling where
//! the next record starts, and an object inside the broken one could pass for it.

use std::io::{BufRead, BufReader, Read};
use std::ops::ControlFlow;

use datafusion::common::Result;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::batches::BadRecord;
use crate::chunks::Rest;
use crate::faults::{Lines, excerpt, fault};
use crate::source::SourceFile;

const CHUNK_BYTES: usize = 256 << 10;
/// How many lines tell JSON lines from records that span lines.
const SAMPLE_LINES: usize = 200;

/// A record and the line that it starts on, or a line that is not JSON.
pub(super) type Item<'a> = Result<(&'a str, u64), BadRecord>;

pub(super) fn for_each(
    file: &SourceFile,
    rest: Rest,
    mut visit: impl FnMut(Item<'_>) -> Result<ControlFlow<()>>,
) -> Result<()> {
    let mut window =
        Window { source: BufReader::new(rest.text), bytes: Vec::new(), used: 0, is_last: false };
    let mut lines = Lines::starting_at(rest.first_line);
    let unreadable = |line, error| fault(file.name(), line, error);
    window.read_more().map_err(|error| unreadable(lines.current, error))?;
    let is_long_array = rest.is_all && !window.is_last && is_open_array(&window.bytes);
    if is_long_array
        && for_each_element(file.name(), &mut window, &mut lines, &mut visit)?.is_break()
    {
        return Ok(());
    }
    window.finish_line().map_err(|error| unreadable(lines.current, error))?;
    let is_named_so = matches!(file.extension(), "jsonl" | "ndjson");
    let mut is_lines = !rest.is_all || !is_long_array && is_json_lines(&window.bytes, is_named_so);
    loop {
        let rest = &window.bytes[window.used..];
        let (gap, rest) = rest.split_at(rest.iter().take_while(|byte| is_line_end(byte)).count());
        lines.pass(gap);
        window.used += gap.len();
        if rest.is_empty() && window.is_last {
            return Ok(());
        }
        let first_line = &rest[..rest.iter().position(is_line_end).unwrap_or(rest.len())];
        if !rest.is_empty() && first_line.iter().all(|byte| matches!(byte, b' ' | b'\t')) {
            lines.pass(first_line);
            window.used += first_line.len();
            continue;
        }
        let mut passed = 0;
        let length = match records_to_line_end(rest) {
            outcome
                if !window.is_last
                    && (rest.is_empty() || outcome.as_ref().is_err_and(|error| error.is_eof())) =>
            {
                let more = window.read_more().and_then(|()| window.finish_line());
                more.map_err(|error| unreadable(lines.current, error))?;
                continue;
            }
            Ok((records, length)) => {
                is_lines &= length <= first_line.len();
                for record in records {
                    let start = record.get().as_ptr().addr() - rest.as_ptr().addr();
                    lines.pass(&rest[passed..start]);
                    passed = start;
                    if visit(Ok((record.get(), lines.current)))?.is_break() {
                        return Ok(());
                    }
                }
                length
            }
            Err(error) if is_lines => {
                // What the parser made of the lines below is no concern of this one.
                let reason =
                    reason(first_line, &records_to_line_end(first_line).err().unwrap_or(error));
                let text = String::from_utf8_lossy(first_line).into_owned();
                if visit(Err(BadRecord { line: lines.current, reason, text }))?.is_break() {
                    return Ok(());
                }
                first_line.len()
            }
            Err(error) => {
                return Err(broken(file.name(), lines.current, rest, &error));
            }
        };
        lines.pass(&rest[passed..length]);
        window.used += length;
    }
}

/// The error for a value that starts `text`, on line `start`, in a file that is not of JSON lines.
fn broken(
    file: &str,
    start: u64,
    text: &[u8],
    error: &serde_json::Error,
) -> datafusion::error::DataFusionError {
    let line = line_of(error, start);
    let within = if line == start {
        String::new()
    } else {
        format!(", in the value that starts on line {start}")
    };
    let reason = reason(text, error);
    fault(
        file,
        line,
        format!("{reason}{within}; this is not a file of JSON lines, so it cannot be read on"),
    )
}

/// The line of an error in a value that starts on line `start`.
fn line_of(error: &serde_json::Error, start: u64) -> u64 {
    if error.is_eof() { start } else { start + error.line().saturating_sub(1) as u64 }
}

fn is_open_array(start: &[u8]) -> bool {
    let first =
        serde_json::Deserializer::from_slice(start).into_iter::<serde::de::IgnoredAny>().next();
    let is_cut = |error: serde_json::Error| error.is_eof() || ends_at(start, &error);
    start.trim_ascii_start().starts_with(b"[")
        && first.is_some_and(|first| first.is_err_and(is_cut))
}

/// Visits the elements of an array that the window starts with, and holds only a few at a time.
fn for_each_element(
    file: &str,
    window: &mut Window<impl Read>,
    lines: &mut Lines,
    visit: &mut impl FnMut(Item<'_>) -> Result<ControlFlow<()>>,
) -> Result<ControlFlow<()>> {
    // The marks that may come next, or none before an element.
    let (mut marks, mut may_end): (&[u8], _) = (b"[", false);
    let mut count = 0;
    loop {
        let rest = &window.bytes[window.used..];
        let gap =
            rest.iter().take_while(|byte| matches!(byte, b' ' | b'\t' | b'\r' | b'\n')).count();
        lines.pass(&rest[..gap]);
        window.used += gap;
        let rest = &rest[gap..];
        match rest.first() {
            Some(b']') if may_end => {
                window.used += 1;
                return Ok(ControlFlow::Continue(()));
            }
            Some(mark) if marks.contains(mark) => {
                (marks, may_end) = (b"", *mark == b'[');
                window.used += 1;
                continue;
            }
            Some(_) if !marks.is_empty() => {
                return Err(fault(
                    file,
                    lines.current,
                    format!(
                        "not valid JSON: expected `,` or `]` after element {count} of the array"
                    ),
                ));
            }
            _ => {}
        }
        match <&RawValue>::deserialize(&mut serde_json::Deserializer::from_slice(rest))
            .map(RawValue::get)
        {
            // A number may go on past the window.
            Ok(element) if element.len() < rest.len() || window.is_last => {
                if visit(Ok((element, lines.current)))?.is_break() {
                    return Ok(ControlFlow::Break(()));
                }
                lines.pass(element.as_bytes());
                window.used += element.len();
                (marks, may_end, count) = (b",", true, count + 1);
            }
            Err(error) if window.is_last || !error.is_eof() && !ends_at(rest, &error) => {
                let line = line_of(&error, lines.current);
                let reason =
                    format!("element {} of the array is {}", count + 1, reason(rest, &error));
                return Err(fault(file, line, reason));
            }
            _ => window.read_more().map_err(|error| fault(file, lines.current, error))?,
        }
    }
}

/// Whether an error lies at the end of the text, as that of a number does which is cut after its point.
fn ends_at(text: &[u8], error: &serde_json::Error) -> bool {
    let last_line = text.rsplit(|&byte| byte == b'\n').next().unwrap_or_default();
    error.line() > memchr::memchr_iter(b'\n', text).count() && error.column() >= last_line.len()
}

/// A part of a file.
struct Window<R> {
    source: BufReader<R>,
    bytes: Vec<u8>,
    used: usize,
    is_last: bool,
}

impl<R: Read> Window<R> {
    /// Drops what is used, and at least doubles the rest, so that a long record is parsed only a few times.
    fn read_more(&mut self) -> std::io::Result<()> {
        self.bytes.drain(..std::mem::take(&mut self.used));
        let wanted = self.bytes.len().max(CHUNK_BYTES);
        self.source.by_ref().take(wanted as u64).read_to_end(&mut self.bytes)?;
        self.is_last = self.source.fill_buf()?.is_empty();
        Ok(())
    }

    fn finish_line(&mut self) -> std::io::Result<()> {
        self.source.read_until(b'\n', &mut self.bytes)?;
        self.is_last = self.source.fill_buf()?.is_empty();
        Ok(())
    }
}

fn is_line_end(byte: &u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

/// The records up to the first line end that is inside none, and how many bytes they take.
fn records_to_line_end(text: &[u8]) -> serde_json::Result<(Vec<&RawValue>, usize)> {
    let mut values = serde_json::Deserializer::from_slice(text).into_iter::<&RawValue>();
    let mut records = Vec::new();
    while let Some(value) = values.next().transpose()? {
        if value.get().starts_with('[') {
            records.extend(serde_json::from_str::<Vec<&RawValue>>(value.get())?);
        } else {
            records.push(value);
        }
        let after = text[values.byte_offset()..].iter().find(|byte| !matches!(byte, b' ' | b'\t'));
        if after.is_none_or(is_line_end) {
            break;
        }
    }
    Ok((records, values.byte_offset()))
}

/// Whether more of the first lines are whole values than look like parts of a longer one.
fn is_json_lines(start: &[u8], is_named_so: bool) -> bool {
    let lines = start.split(is_line_end).map(<[u8]>::trim_ascii).filter(|line| !line.is_empty());
    let (mut whole, mut parts) = (0, 0);
    for line in lines.take(SAMPLE_LINES) {
        let is_whole = |line| records_to_line_end(line).is_ok();
        match line {
            [b'{' | b'[', ..] if is_whole(line) => whole += 1,
            [b'"' | b'}' | b']' | b',', ..] if !is_whole(line) => parts += 1,
            [b'{' | b'['] => parts += 1,
            [value @ .., b','] if is_whole(value) => parts += 1,
            _ => {}
        }
    }
    parts == 0 || whole > parts || (is_named_so && whole == parts)
}

fn reason(text: &[u8], error: &serde_json::Error) -> String {
    if error.is_eof() {
        return "not valid JSON: the record is cut short".to_owned();
    }
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(message.as_str(), |(cause, _)| cause);
    let line =
        text.split(|&byte| byte == b'\n').nth(error.line().saturating_sub(1)).unwrap_or_default();
    let ahead =
        String::from_utf8_lossy(line.get(error.column().saturating_sub(1)..).unwrap_or_default());
    let ahead = match ahead.trim_end() {
        "" => String::new(),
        rest => format!(", at {}", excerpt(rest)),
    };
    format!("not valid JSON at column {}: {cause}{ahead}", error.column())
}
