//! The cells of a chunk in which every record is an ordinary row.

use csv_core::{ReadRecordResult, ReaderBuilder};

use super::layout::Layout;
use super::records::{Dialect, quoted_cells};
use super::rows::is_total;
use super::settings::Settings;
use crate::batches::OnError;
use crate::chunks::Chunk;
use crate::faults::Lines;
use crate::values::trim;

pub(super) struct Cells<'a> {
    chunk: Chunk<'a>,
    text: String,
    /// Where each cell starts in `text`, and where the last ends.
    bounds: Vec<usize>,
    quoted: Vec<bool>,
    /// Where each row starts in the chunk.
    starts: Vec<usize>,
    width: usize,
}

/// Whether a file's rows can be told apart from what surrounds them, a chunk at a time.
pub(super) fn can_be_chunked(layout: &Layout, settings: &Settings) -> bool {
    let Dialect { delimiter, quote, escape } = layout.dialect;
    [Some(delimiter), quote, escape].iter().flatten().all(u8::is_ascii)
        && settings.skip_first.unwrap_or(0) == 0
        && settings.skip_last.unwrap_or(0) == 0
        && settings.on_error != OnError::Only
}

impl<'a> Cells<'a> {
    /// `None` if a record is damaged, empty, of another width, or may be a header or a total.
    pub(super) fn of(chunk: Chunk<'a>, layout: &Layout) -> Option<Self> {
        let (input, width, dialect) = (chunk.text.as_bytes(), layout.names.len(), layout.dialect);
        if memchr::memchr(0, input).is_some() || chunk.text.starts_with('\u{feff}') {
            return None;
        }
        let mut reader = ReaderBuilder::new()
            .delimiter(dialect.delimiter)
            .quoting(dialect.quote.is_some())
            .quote(dialect.quote.unwrap_or(b'"'))
            .escape(dialect.escape)
            .build();
        let (mut text, mut ends) = (vec![0; input.len() + 1], vec![0; width]);
        let (mut bounds, mut quoted, mut starts) = (vec![0], Vec::new(), Vec::new());
        let (mut read, mut written) = (0, 0);
        let mut is_header = chunk.is_first && layout.header.is_some();
        loop {
            let start =
                read + input[read..].iter().take_while(|it| matches!(it, b'\r' | b'\n')).count();
            let (mut length, mut cells) = (0, 0);
            let result = loop {
                let (result, taken, given, ended) = reader.read_record(
                    &input[read..],
                    &mut text[written + length..],
                    &mut ends[cells..],
                );
                (read, length, cells) = (read + taken, length + given, cells + ended);
                if result != ReadRecordResult::InputEmpty {
                    break result;
                }
            };
            match result {
                ReadRecordResult::End => break,
                ReadRecordResult::Record if cells == width => {}
                _ => return None,
            }
            let cells = ends.iter().scan(written, |start, end| {
                Some(&text[std::mem::replace(start, written + end)..written + end])
            });
            let own = quoted_cells(cells, &input[start..read], dialect).ok()?;
            if std::mem::take(&mut is_header) {
                continue;
            }
            if !own.is_empty() {
                quoted.resize(bounds.len() - 1, false);
                quoted.extend(own);
            }
            bounds.extend(ends.iter().map(|end| written + end));
            starts.push(start);
            written += length;
        }
        text.truncate(written);
        let text = String::from_utf8(text).ok().filter(|_| !is_header)?;
        let cells = Self { chunk, text, bounds, quoted, starts, width };
        cells.are_ordinary(layout).then_some(cells)
    }

    fn are_ordinary(&self, layout: &Layout) -> bool {
        let row = |row: usize| (0..self.width).map(move |column| self.get(row, column).0);
        let is_header = |at| layout.header.as_ref().is_some_and(|header| row(at).eq(&header.cells));
        (0..self.rows()).all(|at| row(at).any(|cell| !trim(cell).is_empty()) && !is_header(at))
            && !self.rows().checked_sub(1).is_some_and(|last| is_total(row(last)))
    }

    pub(super) fn rows(&self) -> usize {
        self.starts.len()
    }

    /// A cell, and whether it was quoted.
    #[inline]
    pub(super) fn get(&self, row: usize, column: usize) -> (&str, bool) {
        let at = row * self.width + column;
        (&self.text[self.bounds[at]..self.bounds[at + 1]], self.quoted.get(at) == Some(&true))
    }

    pub(super) fn line(&self, row: usize) -> u64 {
        let mut lines = Lines::starting_at(self.chunk.first_line);
        lines.pass(&self.chunk.text.as_bytes()[..self.starts[row]]);
        lines.current
    }
}
