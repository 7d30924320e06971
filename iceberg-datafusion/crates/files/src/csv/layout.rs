//! Works out from the start of a CSV file how it is laid out.

use std::collections::HashSet;
use std::io::{self, BufRead, BufReader, Read};

use csv_nose::Sniffer;
use datafusion::common::Result;
use icesql_common::progress::Stage;

use super::notation::Sample;
use super::records::{Dialect, Record, Records};
use super::rows::check_first_row;
use super::settings::Settings;
use crate::batches::OnError;
use crate::faults::{Lines, fault};
use crate::source::SourceFile;
use crate::values::Notation;

const DELIMITERS: [u8; 4] = *b",;\t|";
const SAMPLE_BYTES: u64 = 1 << 20;
const SAMPLE_RECORDS: usize = 1000;
const SNIFFED_BYTES: usize = 16 << 10;
const MAX_TITLE_ROWS: usize = 20;

pub(super) struct Layout {
    pub(super) dialect: Dialect,
    /// The line of the header, or else of the first row.
    pub(super) first_line: u64,
    pub(super) header: Option<Record>,
    pub(super) names: Vec<String>,
    /// Whether the cells are padded with spaces, as the header is.
    pub(super) trims: bool,
    /// A file that quotes every cell has no other way to write NULL than `""`.
    pub(super) quotes_everything: bool,
    pub(super) notation: Notation,
}

/// The file's text from the start of line `line`.
pub(super) fn text_from(
    file: &SourceFile,
    line: u64,
    settings: &Settings,
    stage: &Stage,
) -> Result<impl Read + use<>> {
    let mut text = BufReader::new(file.text(settings.encoding, stage)?);
    let mut lines = Lines::starting_at(1);
    let mut skip = || -> io::Result<()> {
        while let Some(&byte) = text.fill_buf()?.first() {
            if lines.current >= line && !(byte == b'\n' && lines.is_after_return()) {
                break;
            }
            lines.pass(&[byte]);
            text.consume(1);
        }
        Ok(())
    };
    skip().map_err(|error| fault(file.name(), 1, error))?;
    Ok(text)
}

impl Layout {
    /// `None` if the file is empty.
    pub(super) fn of(file: &SourceFile, settings: &Settings) -> Result<Option<Self>> {
        let (name, line) = (file.name(), (settings.skip.unwrap_or(0) as u64).saturating_add(1));
        let mut sample = Vec::new();
        let mut text = text_from(file, line, settings, &Stage::default())?;
        text.by_ref()
            .take(SAMPLE_BYTES)
            .read_to_end(&mut sample)
            .map_err(|error| fault(name, line, error))?;
        let delimiter =
            settings.delimiter.unwrap_or_else(|| find_delimiter(file, &sample, settings));
        let dialect = Dialect { delimiter, quote: settings.quote, escape: settings.escape };

        let mut records = Records::new(name, sample.chain(text), line, dialect);
        let mut rows = Vec::new();
        let (mut after_empty_row, mut first_damage) = (false, None);
        while rows.len() < SAMPLE_RECORDS
            && let Some(mut record) = records.read_any()?
        {
            if let Some(problem) = record.problem {
                if settings.on_error == OnError::Stop {
                    return Err(fault(name, record.line, problem));
                }
                first_damage.get_or_insert((record.line, problem));
                continue;
            }
            record.follows_blank_line |= after_empty_row;
            after_empty_row = record.used_width() == 0
                && !(settings.header == Some(false) && settings.keep_empty_rows);
            if !after_empty_row {
                rows.push(record);
            }
        }
        let titles = if settings.skip.is_none() && settings.header != Some(false) {
            title_rows(&rows)
        } else {
            0
        };
        let mut rows = rows.into_iter();
        let title = rows.by_ref().take(titles).last();
        let (first, has_header) = (rows.next(), settings.header != Some(false));
        let early_damage =
            first_damage.filter(|(line, _)| first.as_ref().is_none_or(|first| *line < first.line));
        let first = match (first, &early_damage) {
            (None, None) => return Ok(None),
            (Some(first), None) => first,
            (Some(first), Some(_)) if !has_header => first,
            // Without it, the columns are unknown.
            (_, Some((line, problem))) => return Err(fault(name, *line, problem)),
        };
        if title.is_some_and(|title| !is_surely_title(&title, &first)) {
            let message = format!(
                "this row has more cells than the rows above; if those are a title, use read_csv(…, skip => {}), or else give the delimiter",
                first.line - 1
            );
            return Err(fault(name, first.line, message));
        }

        let padded = |(index, cell): (usize, &str)| !first.is_quoted(index) && cell.trim() != cell;
        let is_padded = has_header
            && first.cells.len() > 1
            && first.cells.iter().enumerate().skip(1).all(padded);
        let names = match (has_header, &settings.columns) {
            (true, _) => names(first.cells.iter().map(|cell| unpad(cell, is_padded, dialect))),
            (false, None) => names(first.cells.iter().map(|_| "")),
            (false, Some(declared)) => declared.iter().map(|field| field.name().clone()).collect(),
        };
        // The cells of a row that will be set aside may lie in the wrong columns.
        let is_aligned = |row: &Record| {
            settings.on_error == OnError::Stop
                || (row.used_width() <= names.len()
                    && (settings.pad_rows
                        || row.cells.len()
                            >= if has_header { first.used_width() } else { names.len() }))
        };
        let rows: Vec<_> = (!has_header)
            .then(|| first.clone())
            .into_iter()
            .chain(rows)
            .skip(settings.skip_first.unwrap_or(0))
            .filter(is_aligned)
            .collect();
        let layout = Self {
            dialect,
            first_line: early_damage.map_or(first.line, |(line, _)| line),
            trims: settings.trim.unwrap_or(is_padded),
            quotes_everything: has_header
                && (0..first.cells.len()).all(|index| first.is_quoted(index)),
            notation: Sample::new(name, &names, &rows, settings).notation(delimiter, settings)?,
            names,
            header: has_header.then_some(first),
        };
        if settings.header.is_none() && settings.skip_first.is_none() && settings.columns.is_none()
        {
            check_first_row(name, &layout, &rows, settings)?;
        }
        Ok(Some(layout))
    }

    /// How many columns there are up to the last with a name.
    pub(super) fn named_columns(&self) -> usize {
        self.header.as_ref().map_or(self.names.len(), Record::used_width)
    }
}

/// Trims a cell. The quotes of one that starts with a space have been read as text, so they go too.
pub(super) fn unpad(cell: &str, unquote: bool, dialect: Dialect) -> &str {
    let cell = cell.trim();
    let quote = dialect.quote.filter(|_| unquote).map(char::from);
    quote
        .and_then(|quote| {
            cell.strip_prefix(quote)?.strip_suffix(quote).filter(|text| !text.contains(quote))
        })
        .unwrap_or(cell)
}

/// Takes the sniffer's choice, unless it leaves the rows uneven and another delimiter does not.
fn find_delimiter(file: &SourceFile, sample: &[u8], settings: &Settings) -> u8 {
    if file.extension() == "tsv" && sample.contains(&b'\t') {
        return b'\t';
    }
    let cut = sample
        .get(..SNIFFED_BYTES)
        .and_then(|start| start.iter().rposition(|byte| matches!(byte, b'\n' | b'\r')));
    let sample = cut.map_or(sample, |cut| &sample[..cut]);
    let sniffed = Sniffer::new().sniff_bytes(sample).ok().map(|found| found.dialect.delimiter);
    let rank = |&delimiter: &u8| {
        let mut records = Records::new(
            "",
            sample,
            1,
            Dialect { delimiter, quote: settings.quote, escape: settings.escape },
        );
        let rows = std::iter::from_fn(|| match settings.on_error {
            OnError::Stop => records.read().ok()?,
            OnError::Skip | OnError::Only => records.read_any().ok()?,
        });
        let rows = rows.filter(|row| row.problem.is_none() && row.used_width() > 0);
        let rows: Vec<_> = rows.take(SAMPLE_RECORDS).collect();
        let titles = title_rows(&rows);
        let width = rows.get(titles).map_or(0, |first| first.cells.len());
        let is_even = width > 1 && rows[titles..].iter().all(|row| row.cells.len() == width);
        // The header alone can settle it, as in `a;b` above `1,5;2,5`.
        let splits_first_row = rows.first().is_some_and(|first| first.cells.len() > 1);
        let even_rows = rows.iter().filter(|row| width > 1 && row.cells.len() == width).count();
        (is_even && splits_first_row, even_rows, sniffed == Some(delimiter), width)
    };
    // The last of equals wins, and that should be the comma.
    DELIMITERS.into_iter().rev().max_by_key(rank).unwrap_or(b',')
}

/// How many rows stand above the table: those with a first cell alone, when wider ones follow.
fn title_rows(rows: &[Record]) -> usize {
    let titles = rows.iter().take_while(|row| row.used_width() <= 1).count();
    let below = &rows[titles..];
    let is_table = below.iter().filter(|row| row.cells.len() > 1).count() * 2 > below.len();
    if is_table && titles <= MAX_TITLE_ROWS { titles } else { 0 }
}

/// A title above two columns looks just like a header above one column whose values hold a comma.
fn is_surely_title(title: &Record, header: &Record) -> bool {
    let is_remark =
        title.cells.get(0).is_some_and(|cell| cell.starts_with('#') || cell.starts_with("sep="));
    is_remark || header.follows_blank_line || header.used_width() > 2
}

/// Names the unnamed columns by position, and numbers the repeats of a name.
fn names<'a>(header: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut taken = HashSet::new();
    let name = |(cell, position): (&str, usize)| {
        let base = if cell.is_empty() { format!("column{position}") } else { cell.to_owned() };
        let mut choices = std::iter::once(base.clone()).chain((2..).map(|n| format!("{base}_{n}")));
        choices.find(|name| taken.insert(name.to_lowercase())).unwrap_or_default()
    };
    header.zip(1..).map(name).collect()
}
