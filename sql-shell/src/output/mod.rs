//! Prints results.

pub(crate) mod arrow;
mod grid;
mod markdown;
mod table;

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::path::Path;

use clap::ValueEnum;
use iceberg_datafusion::arrow::datatypes::SchemaRef;
use iceberg_datafusion::arrow::util::display::FormatOptions;
use icesql_files::encode::{self, EXACT, Printer};

use crate::error::{Error, Result};
use crate::text::{self, Colors};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Format {
    /// Aligned columns
    Table,
    /// Exact CSV, with a header
    Csv,
    /// One JSON object a line
    Jsonl,
    /// A JSON array of objects
    Json,
    /// A Markdown table
    Markdown,
    /// CSV in which no text can be taken for a formula
    Spreadsheet,
    /// An Arrow IPC stream
    Arrow,
}

/// Values for people: times as SQL spells them.
const READABLE: FormatOptions<'static> = EXACT
    .with_timestamp_format(Some("%Y-%m-%d %H:%M:%S%.f"))
    .with_timestamp_tz_format(Some("%Y-%m-%d %H:%M:%S%.f%:z"));

/// Where results go, and how they look.
pub(crate) struct Output {
    pub(crate) format: Format,
    pub(crate) vertical: bool,
    /// How many rows of a table a terminal shows.
    pub(crate) max_rows: usize,
    file: Option<File>,
}

impl Output {
    pub(crate) fn new(format: Format) -> Self {
        Self { format, vertical: false, max_rows: 40, file: None }
    }

    /// Sends results to a file, or back to standard output.
    pub(crate) fn redirect(&mut self, path: Option<&Path>) -> Result<()> {
        self.file = path
            .map(|path| File::create(path).map_err(|error| Error::file(path, error)))
            .transpose()?;
        Ok(())
    }

    pub(crate) fn is_redirected(&self) -> bool {
        self.file.is_some()
    }

    fn is_terminal(&self) -> bool {
        self.file.is_none() && io::stdout().is_terminal()
    }

    /// `None` unless results go to a terminal.
    pub(crate) fn width(&self) -> Option<usize> {
        self.is_terminal().then(|| {
            terminal_size::terminal_size_of(io::stdout()).map_or(80, |(width, _)| width.0.into())
        })
    }

    /// Only a terminal gets abridged output.
    pub(crate) fn row_limit(&self) -> usize {
        if self.is_terminal() { self.max_rows } else { usize::MAX }
    }

    pub(crate) fn colors(&self) -> Colors {
        Colors::new(self.is_terminal())
    }

    /// `None` for the format that is not text.
    pub(crate) fn printer(&self, schema: SchemaRef) -> Option<Box<dyn Printer>> {
        Some(match self.format {
            Format::Table => {
                let screen =
                    self.width().map(|width| table::Screen { width, max_rows: self.max_rows });
                table::printer(schema, screen, self.vertical, self.colors())
            }
            Format::Csv => encode::csv(&schema, ',', true),
            Format::Spreadsheet => encode::spreadsheet(&schema, ',', true),
            Format::Jsonl => encode::json_lines(&schema),
            Format::Json => encode::json_array(&schema),
            Format::Markdown => Box::new(markdown::Markdown::new(&schema)),
            Format::Arrow => return None,
        })
    }

    /// Writes a piece of what `COPY … TO STDOUT` gives. A terminal gets only text, with control characters escaped.
    pub(crate) fn write_file(&mut self, piece: &[u8]) -> Result<()> {
        if !self.is_terminal() {
            return self.write_bytes(piece);
        }
        let text = str::from_utf8(piece)
            .map_err(|_| Error::failed("this output is binary; send it to a file or a pipe"))?;
        self.write(&text::escape_lines(text))
    }

    /// Writes what a [`Printer`] made. Exact formats keep control characters, except on a terminal.
    pub(crate) fn write_result(&mut self, text: &str) -> Result<()> {
        if self.format != Format::Table && self.is_terminal() {
            return self.write(&text::escape_lines(text));
        }
        self.write(text)
    }

    /// Writes text whose users' parts are already escaped.
    pub(crate) fn write(&mut self, text: &str) -> Result<()> {
        self.write_bytes(text.as_bytes())
    }

    fn write_bytes(&mut self, bytes: &[u8]) -> Result<()> {
        match &mut self.file {
            Some(file) => file.write_all(bytes),
            None => io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()),
        }
        .map_err(Error::Output)
    }
}
