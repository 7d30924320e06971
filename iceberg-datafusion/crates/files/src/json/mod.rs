//! Reads JSON records, as columns or as raw text.

mod convert;
mod parts;
mod records;
mod shape;

use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;

use arrow::array::{ArrayRef, StringViewArray};
use arrow::datatypes::{DataType, Field, Fields};
use datafusion::common::{Result, exec_err, plan_err};
use icesql_common::progress::Stage;

pub(super) use self::convert::Types;
use self::records::Item;
use self::shape::Shape;
use crate::batches::{BadRecord, Batches, Converter, Emit, OnError};
use crate::chunks::{Chunk, Rest};
use crate::declared;
use crate::faults::{excerpt, fault};
use crate::null_type::{has_null_type, text_for_nulls};
use crate::options::Options;
use crate::source::SourceFile;
use crate::text_table::MIN_CHUNKED_ROWS;
use crate::text_table::{Reading, TextFiles};

pub(super) const OPTIONS: &[&str] = &["raw", "errors", "sample_rows", "compression"];

const USE_RAW: &str = "read_json(…, raw => true) gives each record as text";

pub(super) struct JsonFiles {
    files: Vec<SourceFile>,
    fields: Fields,
    /// `None` for raw text.
    types: Option<Types>,
    on_error: OnError,
}

impl JsonFiles {
    pub(super) fn sample(
        files: Vec<SourceFile>,
        options: &Options,
        reading: &Reading,
        stage: &Stage,
    ) -> Result<Self> {
        let (fields, types) = match (options.flag("raw")? == Some(true), &reading.columns) {
            (true, Some(_)) => {
                return plan_err!(
                    "raw => true gives one column of text, so it cannot go with columns"
                );
            }
            (true, None) => (vec![Field::new("json", DataType::Utf8View, true)].into(), None),
            (false, Some(columns)) => {
                declared::check("columns", columns, true)?;
                (columns.clone(), Some(Types::Declared(reading.zone)))
            }
            (false, None) => match infer(&files, reading, stage)? {
                Some(fields) => (fields, Some(Types::Inferred)),
                None => (Fields::empty(), Some(Types::Declared(reading.zone))),
            },
        };
        Ok(Self { files, fields, types, on_error: reading.on_error })
    }

    fn columns(&self, types: Types, records: &[Option<&str>]) -> Result<Vec<ArrayRef>, String> {
        types.members(records, &Field::new("", DataType::Null, false), &self.fields)
    }
}

/// `None` if there are no columns to be found, and only the bad records are wanted.
fn infer(files: &[SourceFile], reading: &Reading, stage: &Stage) -> Result<Option<Fields>> {
    let (mut shape, mut is_whole) = observe(files, reading.sample_rows, reading.on_error, stage)?;
    if !is_whole && reading.may_sample_all() && has_null_type(&shape.data_type()) {
        (shape, is_whole) = observe(files, usize::MAX, reading.on_error, stage)?;
    }
    let data_type = match reading.keeps_null_type && is_whole {
        true => shape.data_type(),
        false => text_for_nulls(&shape.data_type()),
    };
    let name = files.first().map_or("", SourceFile::name);
    match (data_type, shape, reading.on_error) {
        (DataType::Struct(fields), ..) => Ok(Some(fields)),
        (_, _, OnError::Only) => Ok(None),
        (_, Shape::Unseen, on_error) => {
            let or_bad = if on_error == OnError::Skip { " or has only bad records" } else { "" };
            exec_err!(
                "{name} is empty{or_bad}, so its columns are unknown; declare them with read_json(…, columns => …)"
            )
        }
        _ => exec_err!("{name} has no fields, or too many, to make columns of; {USE_RAW}"),
    }
}

/// The shape of the first `rows` records of each file, and whether those were all.
fn observe(
    files: &[SourceFile],
    rows: usize,
    on_error: OnError,
    stage: &Stage,
) -> Result<(Shape, bool)> {
    let (mut shape, mut is_whole) = (Shape::default(), true);
    for file in files {
        let mut rows_left = rows;
        let mut rest = Rest::all(file.text(None, stage)?, 1);
        if rows >= MIN_CHUNKED_ROWS {
            let observe = |chunk: Chunk| {
                let (mut shape, records) = (Shape::default(), object_lines(chunk.text)?);
                records.iter().flatten().try_for_each(|record| shape.observe(record, 0)).ok()?;
                Some((shape, records.len()))
            };
            let accept = |(later, rows): (Shape, usize)| {
                let is_within = rows < rows_left;
                if is_within {
                    rows_left -= rows;
                    shape.merge(later);
                }
                Ok(is_within)
            };
            rest = rest.in_chunks(file.name(), None, observe, accept)?;
        }
        records::for_each(file, rest, |item| {
            match object(item) {
                // What cannot be observed cannot be converted either, and is reported then.
                Ok((record, _)) => shape.observe(record, 0).unwrap_or_default(),
                Err(bad) if on_error == OnError::Stop => {
                    return Err(fault(file.name(), bad.line, bad.reason));
                }
                Err(_) => return Ok(Continue(())),
            }
            rows_left = rows_left.saturating_sub(1);
            is_whole &= rows_left > 0;
            Ok(if rows_left == 0 { Break(()) } else { Continue(()) })
        })?;
    }
    Ok((shape, is_whole))
}

/// The lines that are not blank. `None` unless there are some, and each looks like an object.
fn object_lines(text: &str) -> Option<Vec<Option<&str>>> {
    let mut start = 0;
    let ends = memchr::memchr_iter(b'\n', text.as_bytes()).map(|at| at + 1).chain([text.len()]);
    let lines = ends.map(|end| {
        text[std::mem::replace(&mut start, end)..end].trim_matches([' ', '\t', '\r', '\n'])
    });
    let lines = lines.filter(|line| !line.is_empty());
    let objects =
        lines.map(|line| (line.starts_with('{') && line.ends_with('}')).then_some(Some(line)));
    objects.collect::<Option<Vec<_>>>().filter(|objects| !objects.is_empty())
}

fn object(item: Item<'_>) -> Item<'_> {
    let (record, line) = item?;
    if record.starts_with('{') {
        return Ok((record, line));
    }
    let reason = format!("{} is not an object; {USE_RAW}", excerpt(record));
    Err(BadRecord { line, reason, text: record.to_owned() })
}

impl Converter for JsonFiles {
    type Record = (String, u64);

    fn convert(&self, records: &[Self::Record]) -> Result<Vec<ArrayRef>, String> {
        let records = records.iter().map(|(record, _)| &**record);
        match self.types {
            None => Ok(vec![Arc::new(StringViewArray::from_iter_values(records))]),
            Some(types) => self.columns(types, &Vec::from_iter(records.map(Some))),
        }
    }

    fn set_aside(&self, (record, line): &Self::Record, reason: String) -> BadRecord {
        BadRecord { line: *line, reason, text: record.clone() }
    }
}

impl TextFiles for JsonFiles {
    fn format(&self) -> &'static str {
        "json"
    }

    fn fields(&self) -> &Fields {
        &self.fields
    }

    fn read<'a>(&'a self, file: usize, stage: &Stage, emit: &'a mut Emit<'a>) -> Result<()> {
        let file = &self.files[file];
        let mut rest = Rest::all(file.text(None, stage)?, 1);
        if let Some(types) = self.types.filter(|_| self.on_error != OnError::Only) {
            let convert = |chunk: Chunk| {
                let records = object_lines(chunk.text)?;
                Some((self.columns(types, &records).ok()?, records.len()))
            };
            let accept = |(columns, rows)| emit(columns, rows).map(|()| true);
            rest = rest.in_chunks(file.name(), None, convert, accept)?;
        }
        let mut batches = Batches::new(file.name(), self.on_error, self, emit);
        records::for_each(file, rest, |item| {
            match if self.types.is_some() { object(item) } else { item } {
                Ok((record, line)) => batches.push((record.to_owned(), line), record.len())?,
                Err(bad) => batches.reject(bad)?,
            }
            Ok(Continue(()))
        })?;
        batches.flush()
    }
}
