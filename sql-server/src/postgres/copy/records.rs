//! Cutting the data of a `COPY` into rows and fields.

use std::io::{BufRead, BufReader, ErrorKind, Read};
use std::ops::Range;
use std::sync::Arc;

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::layout::{Csv, END_MARK, Header, Layout, SIGNATURE, Style};
use crate::postgres::error::{PgError, Result, code};

/// Some rows, whose values are not decoded yet.
#[derive(Default)]
pub(super) struct Records {
    pub(super) bytes: Vec<u8>,
    /// Each row's fields in turn. `None` is NULL.
    pub(super) fields: Vec<Option<Range<usize>>>,
    /// The line on which each row starts, or in the binary format its number.
    pub(super) lines: Vec<usize>,
}

pub(super) struct Reader {
    input: BufReader<Box<dyn Read + Send>>,
    style: Option<Arc<Style>>,
    names: Vec<String>,
    max_row_bytes: usize,
    lines_read: usize,
    /// The row at hand, as it was written.
    line: Vec<u8>,
}

fn malformed(message: impl Into<String>) -> PgError {
    PgError::new(code::BAD_COPY_FILE, message)
}

impl Reader {
    /// Reads up to the first row.
    pub(super) fn new(
        input: impl Read + Send + 'static,
        layout: &Layout,
        names: Vec<String>,
        max_row_bytes: usize,
    ) -> Result<Self> {
        let (input, style): (Box<dyn Read + Send>, _) = match layout {
            Layout::Binary => (Box::new(input), None),
            Layout::Text(style) => (
                Box::new(
                    DecodeReaderBytesBuilder::new()
                        .utf8_passthru(true)
                        .strip_bom(true)
                        .build(input),
                ),
                Some(Arc::clone(style)),
            ),
        };
        let input = BufReader::with_capacity(1 << 16, input);
        let mut reader = Self {
            input,
            style: style.clone(),
            names,
            max_row_bytes,
            lines_read: 0,
            line: Vec::new(),
        };
        match style {
            None => reader.read_signature()?,
            Some(style) if style.header != Header::Absent => {
                reader.read_header(&style).map_err(|error| error.within("the header"))?
            }
            Some(_) => {}
        }
        Ok(reader)
    }

    /// Adds the next row, unless the data has ended.
    pub(super) fn read(&mut self, records: &mut Records) -> Result<bool> {
        let (first, mut line) = (records.fields.len(), self.lines_read + 1);
        let found = match self.style.clone() {
            Some(style) => self.read_text(&style, records, &mut line),
            None => self.read_binary(records),
        };
        let checked = found.and_then(|found| {
            if found {
                self.check_count(records.fields.len() - first).map(|()| true)
            } else {
                Ok(false)
            }
        });
        let found = checked.map_err(|error| error.within(format!("line {line}")))?;
        records.lines.extend(found.then_some(line));
        Ok(found)
    }

    fn check_count(&self, count: usize) -> Result<()> {
        let wanted = self.names.len();
        if count == wanted {
            return Ok(());
        }
        let splits = |separator: &u8| self.line.split(|byte| byte == separator).count() == wanted;
        let advice = match b",;|\t"
            .iter()
            .copied()
            .find(splits)
            .filter(|_| count == 1 && self.style.is_some())
        {
            Some(b'\t') => "; if tabs separate them, add DELIMITER E'\\t'".to_owned(),
            Some(separator) => format!(
                "; if '{0}' separates them, add FORMAT csv, DELIMITER '{0}'",
                char::from(separator)
            ),
            None => String::new(),
        };
        Err(malformed(format!("expected {wanted} fields, found {count}{advice}")))
    }

    fn read_header(&mut self, style: &Style) -> Result<()> {
        let mut header = Records::default();
        if !self.read_text(style, &mut header, &mut 1)? {
            return Ok(());
        }
        let advice = |error: PgError| {
            malformed(format!(
                "{}; it must be the first line, with no title above it",
                error.message
            ))
        };
        self.check_count(header.fields.len()).map_err(advice)?;
        let name = |field: &Option<Range<usize>>| {
            String::from_utf8_lossy(&header.bytes[field.clone().unwrap_or_default()])
                .trim()
                .to_lowercase()
        };
        let given: Vec<_> = header.fields.iter().map(name).collect();
        let wanted: Vec<_> = self.names.iter().map(|name| name.to_lowercase()).collect();
        // Fields go by position, so a name in another column's place would put its values in the wrong column.
        let is_wrong = |(given, own): &(&String, &String)| {
            given != own && (style.header == Header::Matching || wanted.contains(given))
        };
        match given.iter().zip(&wanted).find(is_wrong) {
            Some((given, own)) => Err(malformed(format!(
                "it has {given} in the place of {own}; list the columns after the table, in the file's order"
            ))),
            None => Ok(()),
        }
    }

    /// Adds a line to the row at hand. False at the end of the data.
    fn read_line(&mut self) -> Result<bool> {
        let room = (self.max_row_bytes + 1).saturating_sub(self.line.len());
        let size = (&mut self.input).take(room as u64).read_until(b'\n', &mut self.line)?;
        self.lines_read += 1;
        self.check_size(self.line.len()).map(|()| size > 0)
    }

    fn check_size(&self, bytes: usize) -> Result<()> {
        match bytes <= self.max_row_bytes {
            true => Ok(()),
            false => Err(PgError::new(
                code::LIMIT,
                format!(
                    "the row is longer than the server's limit of {} bytes (--max-message-size)",
                    self.max_row_bytes
                ),
            )),
        }
    }

    fn read_text(
        &mut self,
        style: &Style,
        records: &mut Records,
        line: &mut usize,
    ) -> Result<bool> {
        loop {
            self.line.clear();
            *line = self.lines_read + 1;
            if !self.read_line()? {
                return Ok(false);
            }
            match self.line.trim_ascii_end() {
                END_MARK if self.input.fill_buf()?.trim_ascii().is_empty() => return Ok(false),
                END_MARK if style.csv.is_none() => {
                    return Err(malformed("rows follow the mark \\. that ends the data"));
                }
                // With one column, an empty line is a value.
                [] if self.names.len() > 1 && !self.line.contains(&style.delimiter) => {}
                _ => break,
            }
        }
        let mut at = 0;
        loop {
            let (start, written) = (records.bytes.len(), at);
            let column = records.fields.len() - records.lines.len() * self.names.len();
            let is_null = match &style.csv {
                Some(csv) => {
                    let is_quoted = self.read_csv_field(style, csv, &mut at, &mut records.bytes)?;
                    let is_marked = |marks: &[bool]| marks.get(column) == Some(&true);
                    records.bytes[start..] == style.null
                        && if is_quoted {
                            is_marked(&csv.force_null)
                        } else {
                            !is_marked(&csv.force_not_null)
                        }
                }
                None => {
                    self.read_escaped_field(style, &mut at, &mut records.bytes)?;
                    self.line[written..at] == style.null
                }
            };
            records.fields.push((!is_null).then_some(start..records.bytes.len()));
            match self.line[at..] {
                [] | [b'\n'] | [b'\r', b'\n'] | [b'\r'] => return Ok(true),
                [b'\r', ..] => {
                    return Err(malformed(
                        "a carriage return stands outside a value; end lines with LF or CRLF",
                    ));
                }
                _ => at += 1,
            }
        }
    }

    /// Tells whether any of it was quoted.
    fn read_csv_field(
        &mut self,
        style: &Style,
        csv: &Csv,
        at: &mut usize,
        out: &mut Vec<u8>,
    ) -> Result<bool> {
        let (mut is_inside, mut was_quoted) = (false, false);
        loop {
            match self.line[*at..] {
                [] if is_inside => match self.read_line()? {
                    true => continue,
                    false => return Err(malformed("a quote is not closed")),
                },
                [] => return Ok(was_quoted),
                [byte, ..] if !is_inside && [style.delimiter, b'\r', b'\n'].contains(&byte) => {
                    return Ok(was_quoted);
                }
                [byte, next, ..]
                    if is_inside
                        && byte == csv.escape
                        && [csv.quote, csv.escape].contains(&next) =>
                {
                    out.push(next);
                    *at += 1;
                }
                [byte, ..] if byte == csv.quote => (is_inside, was_quoted) = (!is_inside, true),
                [byte, ..] => out.push(byte),
            }
            *at += 1;
        }
    }

    fn read_escaped_field(
        &mut self,
        style: &Style,
        at: &mut usize,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        loop {
            let (byte, size) = match self.line[*at..] {
                [] | [b'\r' | b'\n', ..] => return Ok(()),
                [byte, ..] if byte == style.delimiter => return Ok(()),
                [b'\\'] => return Err(malformed("the data ends in a backslash")),
                [b'\\', b'\n'] => self.read_line().map(|_| (b'\n', 2))?,
                [b'\\', b'0'..=b'7', ..] => in_radix(&self.line[*at..], 1, 3, 8),
                [b'\\', b'x', digit, ..] if digit.is_ascii_hexdigit() => {
                    in_radix(&self.line[*at..], 2, 2, 16)
                }
                [b'\\', letter, ..] => (
                    b"btnvfr".iter().position(|&it| it == letter).map_or(letter, |at| 8 + at as u8),
                    2,
                ),
                [byte, ..] => (byte, 1),
            };
            out.push(byte);
            *at += size;
        }
    }

    fn read_exact(&mut self, bytes: &mut [u8]) -> Result<()> {
        self.input.read_exact(bytes).map_err(|error| match error.kind() {
            ErrorKind::UnexpectedEof => malformed("the data ends too early"),
            _ => error.into(),
        })
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.read_exact(&mut bytes).map(|()| bytes)
    }

    fn read_signature(&mut self) -> Result<()> {
        if self.array::<11>()? != SIGNATURE || self.array::<8>()? != [0; 8] {
            return Err(malformed("the data does not start as COPY's binary format does"));
        }
        Ok(())
    }

    fn read_binary(&mut self, records: &mut Records) -> Result<bool> {
        self.lines_read += 1;
        if self.input.fill_buf()?.is_empty() {
            return Ok(false);
        }
        let (count, row_start) = (i16::from_be_bytes(self.array()?), records.bytes.len());
        if count == -1 {
            return if self.input.fill_buf()?.is_empty() {
                Ok(false)
            } else {
                Err(malformed("data follows the trailer"))
            };
        }
        for _ in 0..count {
            let start = records.bytes.len();
            let field = usize::try_from(i32::from_be_bytes(self.array()?))
                .ok()
                .map(|size| start..start + size);
            if let Some(field) = &field {
                self.check_size(field.end - row_start)?;
                records.bytes.resize(field.end, 0);
                self.read_exact(&mut records.bytes[start..])?;
            }
            records.fields.push(field);
        }
        Ok(true)
    }
}

/// The byte that an escape such as `\101` spells, and the escape's length.
fn in_radix(escape: &[u8], prefix: usize, max_digits: usize, radix: u32) -> (u8, usize) {
    let digits = escape[prefix..]
        .iter()
        .take(max_digits)
        .map_while(|&digit| char::from(digit).to_digit(radix));
    let (value, size) =
        digits.fold((0, prefix), |(value, size), digit| (value * radix + digit, size + 1));
    (value as u8, size)
}
