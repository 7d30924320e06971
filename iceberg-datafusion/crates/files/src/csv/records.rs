//! Strict CSV records. The `csv` crate forgives a stray quote by swallowing rows into one cell, and
//! does not say which cells were quoted, so each record is checked against the bytes it came from.

use std::io::{self, Read, Seek, SeekFrom};

use csv::{ByteRecord, Position, ReaderBuilder, StringRecord};
use datafusion::common::Result;

use crate::faults::{Lines, fault};
use crate::text_table::MAX_RECORD_BYTES;

const OPEN_QUOTE: &str = "a quote is not closed at the end of its cell; double each quote inside a quoted cell, \
    or read the file with read_csv and escape => '\\' or quote => ''";
const NOT_UTF8: &str = "this is not UTF-8 text, or holds a NUL; name its encoding, as in read_csv(…, encoding => 'windows-1252')";

#[derive(Clone, Copy, Debug)]
pub(super) struct Dialect {
    pub(super) delimiter: u8,
    pub(super) quote: Option<u8>,
    pub(super) escape: Option<u8>,
}

#[derive(Clone)]
pub(super) struct Record {
    pub(super) cells: StringRecord,
    /// Empty if no cell is quoted.
    quoted: Vec<bool>,
    pub(super) line: u64,
    pub(super) follows_blank_line: bool,
    /// Why it cannot be a row.
    pub(super) problem: Option<String>,
    /// As it stands in the file, if [`Records::keeping_text`].
    pub(super) text: String,
}

impl Record {
    /// A cell, and whether it was quoted.
    pub(super) fn get(&self, index: usize) -> Option<(&str, bool)> {
        Some((self.cells.get(index)?, self.is_quoted(index)))
    }

    pub(super) fn is_quoted(&self, index: usize) -> bool {
        self.quoted.get(index).is_some_and(|&quoted| quoted)
    }

    /// The number of cells up to the last that holds something.
    pub(super) fn used_width(&self) -> usize {
        self.cells.len() - self.cells.iter().rev().take_while(|cell| cell.trim().is_empty()).count()
    }
}

/// Keeps the bytes that the parser has been given and [`Records`] has not checked yet.
struct Tap<R> {
    inner: R,
    bytes: Vec<u8>,
    checked: usize,
    /// Less than all the bytes only after a rewind.
    given: usize,
}

impl<R: Read> Read for Tap<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.bytes.drain(..self.checked);
        self.given -= std::mem::take(&mut self.checked);
        if self.bytes.len() > MAX_RECORD_BYTES {
            return Err(io::Error::other("the row is over 256 MiB long; is a quote left open?"));
        }
        let mut length = (&self.bytes[self.given..]).read(buffer)?;
        if length == 0 {
            length = self.inner.read(buffer)?;
            self.bytes.extend_from_slice(&buffer[..length]);
        }
        self.given += length;
        Ok(length)
    }
}

/// Seeking is how the parser is reset. It always rewinds to the first byte that is not checked.
impl<R> Seek for Tap<R> {
    fn seek(&mut self, _: SeekFrom) -> io::Result<u64> {
        self.given = self.checked;
        Ok(0)
    }
}

pub(super) struct Records<'a, R> {
    file: &'a str,
    reader: csv::Reader<Tap<R>>,
    dialect: Dialect,
    lines: Lines,
    /// The bytes and cells of the last record, as a guess at the next.
    last_size: (usize, usize),
    keeps_text: bool,
}

impl<'a, R: Read> Records<'a, R> {
    /// Reads `text`, which starts at line `line` of `file`.
    pub(super) fn new(file: &'a str, text: R, line: u64, dialect: Dialect) -> Self {
        let reader = ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .buffer_capacity(1 << 16)
            .delimiter(dialect.delimiter)
            .quoting(dialect.quote.is_some())
            .quote(dialect.quote.unwrap_or(b'"'))
            .escape(dialect.escape)
            .from_reader(Tap { inner: text, bytes: Vec::new(), checked: 0, given: 0 });
        Self {
            file,
            reader,
            dialect,
            lines: Lines::starting_at(line),
            last_size: (0, 0),
            keeps_text: false,
        }
    }

    pub(super) fn keeping_text(self, keeps_text: bool) -> Self {
        Self { keeps_text, ..self }
    }

    /// The next record. One that is damaged is an error.
    pub(super) fn read(&mut self) -> Result<Option<Record>> {
        match self.read_any()? {
            Some(Record { problem: Some(problem), line, .. }) => {
                Err(fault(self.file, line, problem))
            }
            record => Ok(record),
        }
    }

    /// The next record. One that is damaged has a problem, and its text as its only cell.
    pub(super) fn read_any(&mut self) -> Result<Option<Record>> {
        let start = self.reader.position().byte();
        let mut cells = ByteRecord::with_capacity(self.last_size.0 * 3 / 2, self.last_size.1 + 1);
        if !self
            .reader
            .read_byte_record(&mut cells)
            .map_err(|error| fault(self.file, self.lines.current, error))?
        {
            return Ok(None);
        }
        self.last_size = (cells.as_slice().len(), cells.len());
        let length = (self.reader.position().byte() - start) as usize;
        let tap = self.reader.get_mut();
        let raw = &tap.bytes[tap.checked..][..length];
        let (gap, raw) =
            raw.split_at(raw.iter().take_while(|byte| matches!(byte, b'\r' | b'\n')).count());
        let follows_blank_line = self.lines.pass(gap) > 0;
        let line = self.lines.current;
        let quoted = quoted_cells(cells.iter(), raw, self.dialect);
        let is_line_end = |byte: &u8| matches!(byte, b'\r' | b'\n');
        // An open quote has swallowed the rows below, so the record ends with the line that holds the quote.
        let end = quoted
            .as_ref()
            .err()
            .and_then(|&cell| Some(cell + raw.get(cell..)?.iter().position(is_line_end)?));
        let raw = &raw[..end.unwrap_or(raw.len())];
        self.lines.pass(raw);

        let text = || {
            let line_ends = raw.iter().rev().take_while(|byte| is_line_end(byte)).count();
            String::from_utf8_lossy(&raw[..raw.len() - line_ends]).into_owned()
        };
        let damaged = |problem: &str| {
            (StringRecord::from(vec![text()]), Vec::new(), Some(problem.to_owned()))
        };
        let (cells, quoted, problem) = match (quoted, StringRecord::from_byte_record(cells)) {
            (Ok(quoted), Ok(cells)) if !raw.contains(&0) => (cells, quoted, None),
            (Ok(_), _) => damaged(NOT_UTF8),
            (Err(_), _) => damaged(OPEN_QUOTE),
        };
        let text = if self.keeps_text { text() } else { String::new() };
        tap.checked += gap.len() + raw.len();
        if end.is_some() {
            self.reader
                .seek_raw(SeekFrom::Start(0), Position::new())
                .map_err(|error| fault(self.file, line, error))?;
        }
        Ok(Some(Record { cells, quoted, line, follows_blank_line, problem, text }))
    }
}

/// Which cells are quoted, or the start of the first that is not exactly its text between two quotes.
pub(super) fn quoted_cells<'a>(
    cells: impl Iterator<Item = &'a [u8]>,
    raw: &[u8],
    dialect: Dialect,
) -> Result<Vec<bool>, usize> {
    let Some(quote) = dialect.quote.filter(|quote| memchr::memchr(*quote, raw).is_some()) else {
        return Ok(Vec::new());
    };
    let mut at = 0;
    let check = |cell: &[u8]| {
        let (start, is_quoted) = (at, raw.get(at) == Some(&quote));
        if is_quoted {
            at += 1;
            let is_plain = memchr::memchr2(quote, dialect.escape.unwrap_or(quote), cell).is_none();
            let same = if is_plain && raw[at..].starts_with(cell) { cell.len() } else { 0 };
            at += same;
            for byte in &cell[same..] {
                at += usize::from(
                    raw.get(at).is_some_and(|&next| next == quote || Some(next) == dialect.escape),
                );
                raw.get(at).filter(|&next| next == byte).ok_or(start)?;
                at += 1;
            }
            raw.get(at).filter(|&&next| next == quote).ok_or(start)?;
            at += 1;
        } else {
            at += cell.len();
        }
        at += 1;
        Ok(is_quoted)
    };
    cells.map(check).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const PLAIN: Dialect = Dialect { delimiter: b',', quote: Some(b'"'), escape: None };

    fn read(text: &[u8], dialect: Dialect) -> Result<Vec<Record>> {
        let mut records = Records::new("f.csv", text, 1, dialect);
        std::iter::from_fn(|| records.read().transpose()).collect()
    }

    #[test]
    fn lines_are_counted_alike_whatever_ends_them() {
        for end in ["\n", "\r\n", "\r"] {
            let text = "a,b\n\"two\nlines\",1\n\nlast,2".replace('\n', end);
            let records = read(text.as_bytes(), PLAIN).unwrap();
            let found = records.iter().map(|record| (record.line, record.follows_blank_line));
            assert_eq!(Vec::from_iter(found), [(1, false), (2, false), (5, true)], "{end:?}");
            assert_eq!(records[1].cells[0], format!("two{end}lines"));
        }
    }

    #[test]
    fn a_quoted_empty_cell_differs_from_a_bare_one() {
        let record = read(br#""",,"say ""hi""",5" pipe, "#, PLAIN).unwrap().remove(0);
        assert_eq!(Vec::from_iter(&record.cells), ["", "", "say \"hi\"", "5\" pipe", " "]);
        assert_eq!([0, 1, 2, 3].map(|index| record.is_quoted(index)), [true, false, true, false]);
        assert_eq!(record.used_width(), 4);
    }

    #[test]
    fn a_backslash_escapes_only_if_it_is_asked_to() {
        let text = br#""a\"b",c"#;
        assert!(read(text, PLAIN).is_err());
        let record = read(text, Dialect { escape: Some(b'\\'), ..PLAIN }).unwrap().remove(0);
        assert_eq!(Vec::from_iter(&record.cells), ["a\"b", "c"]);
    }

    #[test]
    fn damage_is_reported_with_its_line() {
        for (text, message) in [
            (&b"a,b\n1,\"open\n2,x\n"[..], "a quote is not closed"),
            (b"a,b\n1,\"x\"y\n", "a quote is not closed"),
            (b"a,b\n1,caf\xe9\n", "not UTF-8"),
            (b"a,b\n1,\0\n", "holds a NUL"),
        ] {
            let error = read(text, PLAIN).map(drop).unwrap_err().to_string();
            assert!(error.contains(message) && error.contains("line 2"), "{error}");
        }
    }
}
