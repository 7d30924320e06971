//! Reads CSV as people save it. A file is read once for its column types and again for its rows;
//! whatever does not fit is an error with the line and the option that fixes it.

mod cells;
mod columns;
mod layout;
mod non_numeric_cells;
mod notation;
mod records;
mod rows;
mod settings;

use arrow::array::{ArrayRef, new_null_array};
use arrow::datatypes::{Field, Fields};
use datafusion::common::{Result, exec_err};
use icesql_common::progress::Stage;
use icesql_common::zones::Zone;

use self::cells::{Cells, can_be_chunked};
use self::layout::{Layout, unpad};
use self::records::Record;
pub(super) use self::settings::OPTIONS;
use self::settings::Settings;
use crate::batches::{BadRecord, Batches, Converter, Emit, OnError};
use crate::declared;
use crate::faults::excerpt;
use crate::options::Options;
use crate::source::SourceFile;
use crate::text_table::{Reading, TextFiles};
use crate::values::{self, Misfit, describe};

pub(super) struct CsvFiles {
    /// `None` for a file that is empty.
    files: Vec<Option<CsvFile>>,
    settings: Settings,
    fields: Fields,
    zone: Zone,
}

struct CsvFile {
    source: SourceFile,
    layout: Layout,
    /// The table's column for each of the file's, unless it is not declared. Unnamed, empty columns at the end
    /// have no entry.
    columns: Vec<Option<usize>>,
}

impl CsvFiles {
    pub(super) fn sample(
        sources: Vec<SourceFile>,
        options: &Options,
        reading: &Reading,
        stage: &Stage,
    ) -> Result<Self> {
        let settings = Settings::new(options, reading)?;
        let first = sources.first().map_or("", SourceFile::name).to_owned();
        let open = |source| {
            Ok(Layout::of(&source, &settings)?.map(|layout| CsvFile {
                source,
                layout,
                columns: Vec::new(),
            }))
        };
        let mut files = sources.into_iter().map(open).collect::<Result<Vec<_>>>()?;
        let mut with_rows: Vec<_> = files.iter_mut().flatten().collect();
        let fields = match &reading.columns {
            Some(fields) => {
                declared::check("columns", fields, false)?;
                with_rows
                    .iter_mut()
                    .try_for_each(|file| columns::find_declared(file, fields, &settings))?;
                fields.clone()
            }
            None if with_rows.is_empty() && reading.on_error != OnError::Only => {
                return exec_err!(
                    "{first} is empty, so its columns are unknown; declare them with read_csv(…, columns => …)"
                );
            }
            None => columns::infer(&mut with_rows, &settings, reading, stage)?,
        };
        Ok(Self { files, settings, fields, zone: reading.zone })
    }
}

impl TextFiles for CsvFiles {
    fn format(&self) -> &'static str {
        "csv"
    }

    fn fields(&self) -> &Fields {
        &self.fields
    }

    fn read<'a>(&'a self, file: usize, stage: &Stage, emit: &'a mut Emit<'a>) -> Result<()> {
        let Some(file) = &self.files[file] else { return Ok(()) };
        let converter = FileOfTable { table: self, file };
        let (name, layout) = (file.source.name(), &file.layout);
        let mut rest = rows::table_text(&file.source, layout, &self.settings, stage)?;
        if can_be_chunked(layout, &self.settings) && file.columns.len() == layout.names.len() {
            let convert = |chunk: crate::chunks::Chunk| {
                let cells = Cells::of(chunk, layout)?;
                let columns =
                    converter.columns(cells.rows(), |row, column| Some(cells.get(row, column)));
                Some((columns.ok()?, cells.rows()))
            };
            let accept = |(columns, rows)| emit(columns, rows).map(|()| true);
            rest = rest.in_chunks(name, layout.dialect.quote, convert, accept)?;
        }
        let emit = &mut |columns, rows| emit(columns, rows);
        let mut batches = Batches::new(name, self.settings.on_error, &converter, emit);
        for row in rows::rows(name, rest, layout, &self.settings)? {
            let mut row = row?;
            if row.problem.is_none() && row.used_width() > file.columns.len() {
                let message = "this row has a value in a column that was unnamed and empty so far; use read_csv(…, sample_rows => 'all')";
                row.problem = Some(message.to_owned());
            }
            let bytes = row.cells.as_slice().len();
            match row.problem.take() {
                Some(problem) => batches.reject(converter.set_aside(&row, problem))?,
                None => batches.push(row, bytes)?,
            }
        }
        batches.flush()
    }
}

struct FileOfTable<'a> {
    table: &'a CsvFiles,
    file: &'a CsvFile,
}

impl FileOfTable<'_> {
    /// `cell` gives that of a row and a column, and whether it was quoted.
    fn columns<'c>(
        &self,
        rows: usize,
        cell: impl Fn(usize, usize) -> Option<(&'c str, bool)>,
    ) -> Result<Vec<ArrayRef>, String> {
        let fields = &self.table.fields;
        let mut arrays = vec![None; fields.len()];
        for (index, column) in self.file.columns.iter().enumerate() {
            if let &Some(column) = column {
                arrays[column] =
                    Some(self.column(rows, |row| cell(row, index), &fields[column])?);
            }
        }
        let arrays = arrays.into_iter().zip(fields);
        Ok(arrays
            .map(|(array, field)| array.unwrap_or_else(|| new_null_array(field.data_type(), rows)))
            .collect())
    }

    fn column<'c>(
        &self,
        rows: usize,
        cell: impl Fn(usize) -> Option<(&'c str, bool)>,
        field: &Field,
    ) -> Result<ArrayRef, String> {
        let (CsvFiles { settings, zone, .. }, notation) = (self.table, &self.file.layout.notation);
        let (name, data_type) = (field.name(), field.data_type());
        let values = (0..rows).map(|row| self.file.value(cell(row)?, settings));
        let quoted = |row: usize| format!("{:?}", excerpt(cell(row).unwrap_or_default().0));
        if settings.columns.is_some() {
            let values = values
                .map(|value| value.filter(|text| data_type.is_string() || !text.trim().is_empty()));
            return declared::convert(values, data_type, notation, *zone).map_err(|Misfit(row)| {
                declared::misfit(&quoted(row), &format!("column {name}"), data_type)
            });
        }
        values::convert(values, data_type, notation).map_err(|Misfit(row)| {
            format!(
                "{} does not fit column {name}, which held {} so far; use read_csv with sample_rows => 'all' or \
                 text_columns => '{name}'",
                quoted(row),
                describe(data_type)
            )
        })
    }
}

impl Converter for FileOfTable<'_> {
    type Record = Record;

    fn convert(&self, rows: &[Record]) -> Result<Vec<ArrayRef>, String> {
        self.columns(rows.len(), |row, column| rows[row].get(column))
    }

    fn set_aside(&self, row: &Record, reason: String) -> BadRecord {
        BadRecord { line: row.line, reason, text: row.text.clone() }
    }
}

impl CsvFile {
    #[inline]
    fn value<'a>(
        &self,
        (cell, is_quoted): (&'a str, bool),
        settings: &Settings,
    ) -> Option<&'a str> {
        let cell = if self.layout.trims && !is_quoted {
            unpad(cell, true, self.layout.dialect)
        } else {
            cell
        };
        let may_be_null = !is_quoted || self.layout.quotes_everything;
        let is_null = may_be_null && (cell.is_empty() || settings.null.as_deref() == Some(cell));
        (!is_null).then_some(cell)
    }
}
