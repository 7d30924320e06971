//! Finds the columns of a table of CSV files, and where each file has them. Names match whatever their case.

use std::collections::HashMap;

use arrow::datatypes::{DataType, Field, Fields};
use datafusion::common::{Result, exec_err, plan_datafusion_err};
use icesql_common::progress::Stage;

use super::cells::{Cells, can_be_chunked};
use super::non_numeric_cells::NonNumericCells;
use super::settings::Settings;
use super::{CsvFile, rows};
use crate::batches::OnError;
use crate::chunks::Chunk;
use crate::faults::fault;
use crate::text_table::MIN_CHUNKED_ROWS;
use crate::text_table::Reading;
use crate::values::trim;
use crate::values::{Evidence, Kind};

pub(super) fn find_declared(
    file: &mut CsvFile,
    fields: &Fields,
    settings: &Settings,
) -> Result<()> {
    let position = |name: &String| {
        fields.iter().position(|field| field.name().to_lowercase() == name.to_lowercase())
    };
    file.columns = file.layout.names.iter().map(position).collect();
    // A file that has none of the columns more likely lacks its header.
    let may_lack = settings.union_by_name && file.columns.iter().any(Option::is_some);
    match missing(file, fields).filter(|_| !may_lack) {
        Some(missing) => exec_err!(
            "the header of {} lacks column {missing}; to read NULL there, use read_csv(…, union_by_name => true), \
             or to take the columns by position, header => false",
            file.source.name()
        ),
        None => Ok(()),
    }
}

pub(super) fn infer(
    files: &mut [&mut CsvFile],
    settings: &Settings,
    reading: &Reading,
    stage: &Stage,
) -> Result<Fields> {
    let mut sample = Sample::of(files, settings, reading.sample_rows, stage)?;
    let is_null = |column: &Column| !column.has_value && !settings.keeps_as_text(&column.name);
    if !sample.is_whole && reading.may_sample_all() && sample.columns.iter().any(is_null) {
        sample = Sample::of(files, settings, usize::MAX, stage)?;
    }
    let field = |column: &Column| {
        let data_type = match () {
            () if settings.keeps_as_text(&column.name) => DataType::Utf8View,
            () if is_null(column) && sample.is_whole && reading.keeps_null_type => DataType::Null,
            () => column.seen.data_type(),
        };
        Field::new(&column.name, data_type, true)
    };
    let fields = sample.columns.iter().map(field).collect();
    for file in files.iter() {
        check(file, &fields, settings)?;
    }
    if let Some(name) = settings
        .text_columns
        .iter()
        .find(|name| !sample.positions.contains_key(&name.to_lowercase()))
    {
        return Err(plan_datafusion_err!("text_columns: there is no column {name}"));
    }
    sample
        .columns
        .iter()
        .try_for_each(|column| column.non_numeric_cells.check(&column.name, settings))?;
    Ok(fields)
}

#[derive(Default)]
struct Column {
    name: String,
    has_value: bool,
    seen: Evidence,
    non_numeric_cells: NonNumericCells,
}

impl Column {
    #[inline]
    fn observe(
        &mut self,
        cell: (&str, bool),
        line: impl FnOnce() -> u64,
        file: &CsvFile,
        settings: &Settings,
    ) {
        let Some(text) = file.value(cell, settings) else { return };
        self.has_value = true;
        if !self.non_numeric_cells.has_words() && !trim(text).is_empty() {
            let (seen, notation) = (&mut self.seen, &file.layout.notation);
            seen.observe(text, if settings.all_text { 0 } else { Kind::ANY }, notation);
            self.non_numeric_cells.observe(text, || (file.source.name(), line()), seen, notation);
        }
    }

    /// Takes in what later rows say.
    fn merge(&mut self, later: Self) {
        self.has_value |= later.has_value;
        self.seen.merge(&later.seen);
        self.non_numeric_cells.merge(later.non_numeric_cells);
    }
}

/// What the first rows of each file say about the columns.
struct Sample {
    positions: HashMap<String, usize>,
    columns: Vec<Column>,
    /// Whether those were all the rows.
    is_whole: bool,
}

impl Sample {
    fn of(
        files: &mut [&mut CsvFile],
        settings: &Settings,
        rows: usize,
        stage: &Stage,
    ) -> Result<Self> {
        let mut sample = Self { positions: HashMap::new(), columns: Vec::new(), is_whole: true };
        for file in files {
            file.columns =
                sample.observe(file, settings, rows, stage)?.into_iter().map(Some).collect();
        }
        Ok(sample)
    }

    fn position(&mut self, name: &str) -> usize {
        *self.positions.entry(name.to_lowercase()).or_insert_with(|| {
            self.columns.push(Column { name: name.to_owned(), ..Column::default() });
            self.columns.len() - 1
        })
    }

    /// Gives the table's column for each of the file's.
    fn observe(
        &mut self,
        file: &CsvFile,
        settings: &Settings,
        rows: usize,
        stage: &Stage,
    ) -> Result<Vec<usize>> {
        let (name, names) = (file.source.name(), &file.layout.names);
        let named = file.layout.named_columns();
        let mut positions: Vec<_> = names[..named].iter().map(|name| self.position(name)).collect();
        let mut rest = rows::table_text(&file.source, &file.layout, settings, stage)?;
        let mut rows_left = if settings.all_text && named == names.len() { 0 } else { rows };
        if rows_left >= MIN_CHUNKED_ROWS
            && named == names.len()
            && can_be_chunked(&file.layout, settings)
        {
            let observe = |chunk: Chunk| {
                let cells = Cells::of(chunk, &file.layout)?;
                let column = |index| {
                    let mut column = Column::default();
                    for row in 0..cells.rows() {
                        column.observe(cells.get(row, index), || cells.line(row), file, settings);
                    }
                    column
                };
                Some(((0..named).map(column).collect::<Vec<_>>(), cells.rows()))
            };
            let accept = |(columns, rows): (Vec<Column>, usize)| {
                let Some(left) = rows_left.checked_sub(rows) else { return Ok(false) };
                rows_left = left;
                columns
                    .into_iter()
                    .zip(&positions)
                    .for_each(|(new, &at)| self.columns[at].merge(new));
                Ok(true)
            };
            rest = rest.in_chunks(name, file.layout.dialect.quote, observe, accept)?;
        }
        let mut all = rows::rows(name, rest, &file.layout, settings)?;
        while rows_left > 0
            && let Some(row) = all.next().transpose()?
        {
            match row.problem {
                Some(problem) if settings.on_error == OnError::Stop => {
                    return Err(fault(name, row.line, problem));
                }
                Some(_) => continue,
                None => rows_left -= 1,
            }
            while positions.len() < row.used_width() {
                positions.push(self.position(&names[positions.len()]));
            }
            for (index, &position) in positions.iter().enumerate() {
                if let Some(cell) = row.get(index) {
                    self.columns[position].observe(cell, || row.line, file, settings);
                }
            }
        }
        self.is_whole &= rows_left > 0;
        Ok(positions)
    }
}

/// Refuses a file that lacks a column of the others, or whose header looks like one more row.
fn check(file: &CsvFile, fields: &Fields, settings: &Settings) -> Result<()> {
    let name = file.source.name();
    if let Some(header) = file.layout.header.as_ref().filter(|_| settings.header.is_none()) {
        for cell in header.cells.iter().filter(|cell| !cell.trim().is_empty()) {
            let mut seen = Evidence::default();
            seen.observe(cell, Kind::ANY, &file.layout.notation);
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
    match missing(file, fields).filter(|_| !settings.union_by_name) {
        Some(missing) => exec_err!(
            "{name} lacks column {missing}, which another file has; to read NULL there, use read_csv(…, union_by_name => true)"
        ),
        None => Ok(()),
    }
}

fn missing<'a>(file: &CsvFile, fields: &'a Fields) -> Option<&'a String> {
    (0..fields.len())
        .find(|&position| !file.columns.contains(&Some(position)))
        .map(|position| fields[position].name())
}
