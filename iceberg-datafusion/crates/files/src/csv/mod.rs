//! Reads CSV as people save it. A file is read once for its column types and again for its rows;
//! whatever does not fit is an error with the line and the option that fixes it.

mod layout;
mod non_numeric_cells;
mod notation;
mod records;
mod rows;
mod settings;

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{RecordBatch, new_null_array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::{DataFusionError, Result, exec_err, plan_datafusion_err};
use icesql_common::progress::Stage;

use self::layout::{Layout, unpad};
use self::non_numeric_cells::NonNumericCells;
use self::records::Record;
pub(super) use self::settings::OPTIONS;
use self::settings::Settings;
use super::options::Options;
use super::source::SourceFile;
use super::text_table::{BATCH_BYTES, BATCH_ROWS, TextFiles, excerpt, fault, sample_rows};
use super::values::{Evidence, Kind, Misfit, convert, describe};

pub(super) struct CsvFiles {
    files: Vec<CsvFile>,
    settings: Settings,
    schema: SchemaRef,
}

struct CsvFile {
    source: SourceFile,
    layout: Layout,
    /// The table's column for each of the file's. Unnamed, empty columns at the end have none.
    columns: Vec<usize>,
}

/// The table's columns, matched by name whatever its case.
#[derive(Default)]
struct Columns {
    positions: HashMap<String, usize>,
    found: Vec<(String, Evidence, NonNumericCells)>,
}

impl Columns {
    fn position(&mut self, name: &str) -> usize {
        *self.positions.entry(name.to_lowercase()).or_insert_with(|| {
            self.found.push((name.to_owned(), Evidence::default(), NonNumericCells::default()));
            self.found.len() - 1
        })
    }
}

impl CsvFiles {
    pub(super) fn sample(
        sources: Vec<SourceFile>,
        options: &Options,
        stage: &Stage,
    ) -> Result<Self> {
        let (settings, rows) = (Settings::new(options)?, sample_rows(options, sources.len())?);
        let mut columns = Columns::default();
        let files = sources
            .into_iter()
            .map(|source| CsvFile::sample(source, &settings, rows, &mut columns, stage));
        let files = files.collect::<Result<Vec<_>>>()?;
        let mut fields: Vec<_> = columns
            .found
            .iter()
            .map(|(name, seen, _)| Field::new(name, seen.data_type(), true))
            .collect();
        for file in &files {
            file.check_columns(&fields, &settings)?;
        }
        for name in &settings.text_columns {
            let position = columns.positions.get(&name.to_lowercase());
            let position = position
                .ok_or_else(|| plan_datafusion_err!("text_columns: there is no column {name}"))?;
            fields[*position].set_data_type(DataType::Utf8View);
        }
        columns.found.iter().try_for_each(|(name, _, non_numeric_cells)| {
            non_numeric_cells.check(name, &settings)
        })?;
        Ok(Self { files, settings, schema: Arc::new(Schema::new(fields)) })
    }

    fn batch(&self, file: &CsvFile, rows: &[Record]) -> Result<RecordBatch> {
        let mut arrays = vec![None; self.schema.fields().len()];
        for (index, &column) in file.columns.iter().enumerate() {
            let field = self.schema.field(column);
            let values = rows.iter().map(|row| file.value(row, index, &self.settings));
            let array = convert(values, field.data_type(), &file.layout.notation);
            arrays[column] =
                Some(array.map_err(|Misfit(row)| file.misfit(&rows[row], index, field))?);
        }
        let arrays = arrays.into_iter().zip(self.schema.fields());
        let arrays = arrays.map(|(array, field)| {
            array.unwrap_or_else(|| new_null_array(field.data_type(), rows.len()))
        });
        Ok(RecordBatch::try_new(self.schema.clone(), arrays.collect())?)
    }
}

impl TextFiles for CsvFiles {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn file_count(&self) -> usize {
        self.files.len()
    }

    fn read(
        &self,
        file: usize,
        stage: &Stage,
        emit: &mut dyn FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let file = &self.files[file];
        let (mut rows, mut bytes) = (Vec::new(), 0);
        for row in rows::rows(&file.source, &file.layout, &self.settings, stage)? {
            let row = row?;
            if row.used_width() > file.columns.len() {
                let message = "this row has a value in a column that was unnamed and empty so far; use read_csv(…, sample_rows => 'all')";
                return Err(fault(file.source.name(), row.line, message));
            }
            bytes += row.cells.as_slice().len();
            rows.push(row);
            if rows.len() == BATCH_ROWS || bytes >= BATCH_BYTES {
                emit(self.batch(file, &rows)?)?;
                rows.clear();
                bytes = 0;
            }
        }
        if rows.is_empty() { Ok(()) } else { emit(self.batch(file, &rows)?) }
    }
}

impl CsvFile {
    fn sample(
        source: SourceFile,
        settings: &Settings,
        rows: usize,
        table: &mut Columns,
        stage: &Stage,
    ) -> Result<Self> {
        let file = Self { layout: Layout::of(&source, settings)?, source, columns: Vec::new() };
        let Layout { names, notation, .. } = &file.layout;
        let named = file.layout.named_columns();
        let mut columns: Vec<_> = names[..named].iter().map(|name| table.position(name)).collect();
        for row in rows::rows(&file.source, &file.layout, settings, stage)?
            .take(if settings.all_text && named == names.len() { 0 } else { rows })
        {
            let row = row?;
            while columns.len() < row.used_width() {
                columns.push(table.position(&names[columns.len()]));
            }
            for (index, &column) in columns.iter().enumerate() {
                if let Some(text) =
                    file.value(&row, index, settings).filter(|text| !text.trim().is_empty())
                {
                    let (_, seen, non_numeric_cells) = &mut table.found[column];
                    seen.observe(text, if settings.all_text { 0 } else { Kind::ANY }, notation);
                    non_numeric_cells.observe(text, (file.source.name(), row.line), seen, notation);
                }
            }
        }
        Ok(Self { columns, ..file })
    }

    /// Refuses a file that lacks a column of the others, or whose header looks like one more row.
    fn check_columns(&self, fields: &[Field], settings: &Settings) -> Result<()> {
        let name = self.source.name();
        if let Some(header) = self.layout.header.as_ref().filter(|_| settings.header.is_none()) {
            for cell in header.cells.iter().filter(|cell| !cell.trim().is_empty()) {
                let mut seen = Evidence::default();
                seen.observe(cell, Kind::ANY, &self.layout.notation);
                if seen.data_type() != DataType::Utf8View {
                    let remedy =
                        "use read_csv with header => false, or with header => true if it is a name";
                    return Err(fault(
                        name,
                        header.line,
                        format!("{cell} looks like a value, not a column name; {remedy}"),
                    ));
                }
            }
        }
        let lacks =
            |&position: &usize| !settings.union_by_name && !self.columns.contains(&position);
        match (0..fields.len()).find(lacks).map(|position| fields[position].name()) {
            Some(missing) => exec_err!(
                "{name} lacks column {missing}, which another file has; to read NULL there, use read_csv(…, union_by_name => true)"
            ),
            None => Ok(()),
        }
    }

    fn value<'a>(&self, row: &'a Record, index: usize, settings: &Settings) -> Option<&'a str> {
        let (cell, is_quoted) = (row.cells.get(index)?, row.is_quoted(index));
        let cell = if self.layout.trims && !is_quoted {
            unpad(cell, true, self.layout.dialect)
        } else {
            cell
        };
        let may_be_null = !is_quoted || self.layout.quotes_everything;
        let is_null = may_be_null && (cell.is_empty() || settings.null.as_deref() == Some(cell));
        (!is_null).then_some(cell)
    }

    fn misfit(&self, row: &Record, index: usize, field: &Field) -> DataFusionError {
        let (value, name, held) =
            (excerpt(&row.cells[index]), field.name(), describe(field.data_type()));
        let remedy = format!("use read_csv with sample_rows => 'all' or text_columns => '{name}'");
        fault(
            self.source.name(),
            row.line,
            format!("{value:?} does not fit column {name}, which held {held} so far; {remedy}"),
        )
    }
}
