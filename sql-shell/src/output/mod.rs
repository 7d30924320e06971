//! Prints results.

mod grid;
mod markdown;
mod table;

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::path::Path;

use clap::ValueEnum;
use iceberg_datafusion::arrow::array::RecordBatch;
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

    pub(crate) fn printer(&self, schema: SchemaRef) -> Box<dyn Printer> {
        match self.format {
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
        }
    }

    /// Prints a result that is one batch.
    pub(crate) fn print(&mut self, batch: &RecordBatch) -> Result<()> {
        let (mut printer, mut text) = (self.printer(batch.schema()), String::new());
        printer.batch(batch, &mut text)?;
        printer.finish(&mut text)?;
        self.write_result(&text)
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
        match &mut self.file {
            Some(file) => file.write_all(text.as_bytes()),
            None => io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush()),
        }
        .map_err(Error::Output)
    }
}
