//! The rows of a CSV file's table, without what surrounds it, and each of the wrong width marked.

use std::collections::VecDeque;
use std::io::Read;

use arrow::datatypes::DataType;
use datafusion::common::Result;
use icesql_common::progress::Stage;

use super::layout::{Layout, text_from};
use super::records::{Record, Records};
use super::settings::Settings;
use crate::batches::OnError;
use crate::chunks::Rest;
use crate::faults::fault;
use crate::source::SourceFile;
use crate::values::{Evidence, Kind};

/// How a spreadsheet's last row starts if it sums the others.
const TOTALS: [&str; 12] = [
    "total",
    "totals",
    "grand total",
    "sum",
    "summe",
    "gesamt",
    "totale",
    "totaal",
    "итого",
    "合计",
    "总计",
    "合計",
];

/// The text of a file's table, from its header on.
pub(super) fn table_text(
    file: &SourceFile,
    layout: &Layout,
    settings: &Settings,
    stage: &Stage,
) -> Result<Rest<'static>> {
    Ok(Rest::all(text_from(file, layout.first_line, settings, stage)?, layout.first_line))
}

pub(super) fn rows<'a>(
    file: &'a str,
    rest: Rest<'a>,
    layout: &'a Layout,
    settings: &'a Settings,
) -> Result<impl Iterator<Item = Result<Record>> + use<'a>> {
    let records = Records::new(file, rest.text, rest.first_line, layout.dialect)
        .keeping_text(settings.on_error == OnError::Only);
    let mut rows = Rows { records, layout, settings, ahead: VecDeque::new() };
    if layout.header.is_some() && rest.is_all {
        rows.records.read()?;
    }
    for _ in 0..settings.skip_first.unwrap_or(0) {
        if rows.read()?.is_none() {
            break;
        }
    }
    Ok(std::iter::from_fn(move || rows.next().transpose()))
}

struct Rows<'a, R> {
    records: Records<'a, R>,
    layout: &'a Layout,
    settings: &'a Settings,
    /// Rows that have been read to learn whether the file ends.
    ahead: VecDeque<Record>,
}

impl<R: Read> Rows<'_, R> {
    fn read(&mut self) -> Result<Option<Record>> {
        let stops = self.settings.on_error == OnError::Stop;
        while let Some(row) = if stops { self.records.read()? } else { self.records.read_any()? } {
            let is_lone_value = self.layout.names.len() == 1 && row.is_quoted(0);
            if row.used_width() > 0 || self.settings.keep_empty_rows || is_lone_value {
                return Ok(Some(row));
            }
        }
        Ok(None)
    }

    fn next(&mut self) -> Result<Option<Record>> {
        let footer = self.settings.skip_last.unwrap_or(0);
        while self.ahead.len() < footer.saturating_add(2)
            && let Some(row) = self.read()?
        {
            self.ahead.push_back(row);
        }
        let Some(mut row) = (self.ahead.len() > footer).then(|| self.ahead.pop_front()).flatten()
        else {
            return Ok(None);
        };
        row.problem = row.problem.take().or_else(|| self.problem_with(&row));
        Ok(Some(row))
    }

    fn problem_with(&self, row: &Record) -> Option<String> {
        let (Layout { header, names, dialect, first_line, .. }, settings) =
            (self.layout, self.settings);
        let (named, is_last) = (self.layout.named_columns(), self.ahead.is_empty());
        let or_drop = if is_last { ", or drop the row with skip_last => 1" } else { "" };
        let model = || match (header, &settings.columns) {
            (None, Some(_)) => "the declaration".to_owned(),
            _ => format!("line {first_line}"),
        };
        Some(if row.used_width() > names.len() {
            let (cells, delimiter) = (row.cells.len(), char::from(dialect.delimiter));
            format!(
                "this row has {cells} cells, and {} has only {}; quote the values that hold \
                 {delimiter:?}, or use read_csv with delimiter or skip",
                model(),
                names.len()
            )
        } else if row.cells.len() < named && !settings.pad_rows && row.used_width() > 0 {
            format!(
                "this row has {} of the {named} cells of {}; read NULL for the others with \
                 read_csv(…, pad_rows => true){or_drop}",
                row.cells.len(),
                model()
            )
        } else if named > 1
            && settings.header.is_none()
            && header.as_ref().is_some_and(|header| header.cells == row.cells)
        {
            "this row repeats the header; remove it, or keep it as a row with read_csv(…, header => true)".to_owned()
        } else if is_last && settings.skip_last.is_none() && is_total(row.cells.iter()) {
            "this last row looks like a total; drop it with read_csv(…, skip_last => 1), or keep it with 0".to_owned()
        } else {
            return None;
        })
    }
}

pub(super) fn is_total<'a>(cells: impl Iterator<Item = &'a str>) -> bool {
    let mut cells = cells.map(str::trim).filter(|cell| !cell.is_empty());
    cells
        .next()
        .is_some_and(|label| TOTALS.contains(&label.trim_end_matches(':').to_lowercase().as_str()))
        && cells.any(|cell| cell.contains(|c: char| c.is_ascii_digit()))
}

/// Refuses a first row that has text in every column where the rows below have numbers or times.
/// It is a row of units, or the header itself.
pub(super) fn check_first_row(
    file: &str,
    layout: &Layout,
    rows: &[Record],
    settings: &Settings,
) -> Result<()> {
    let [first, below @ ..] = rows else { return Ok(()) };
    let is_typed = |rows: &[Record], index: usize| {
        let mut seen = Evidence::default();
        let cells = rows
            .iter()
            .filter_map(|row| row.cells.get(index))
            .filter(|cell| settings.is_value(cell));
        cells.for_each(|cell| seen.observe(cell, Kind::ANY, &layout.notation));
        seen.data_type() != DataType::Utf8View
    };
    let above_typed =
        (first.cells.iter().zip(&layout.names).enumerate()).filter(|&(index, (cell, name))| {
            settings.is_value(cell) && !settings.keeps_as_text(name) && is_typed(below, index)
        });
    let labels: Vec<_> = above_typed
        .map(|(index, (cell, _))| {
            !cell.trim().starts_with(|c: char| c.is_ascii_digit()) && !is_typed(rows, index)
        })
        .collect();
    if below.len() < 2 || labels.is_empty() || labels.contains(&false) {
        return Ok(());
    }
    let message = format!(
        "this row looks like a header or units, not values; use read_csv with skip => {} if it is the header, \
         skip_first => 1 to drop it, or skip_first => 0 to keep it",
        first.line - 1
    );
    Err(fault(file, first.line, message))
}
