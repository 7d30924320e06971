//! Reads JSON records, as columns or as raw text.

mod convert;
mod records;
mod shape;

use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;

use arrow::array::{ArrayRef, StringViewArray};
use arrow::datatypes::{DataType, Field, Fields};
use datafusion::common::{Result, exec_err, plan_err};
use icesql_common::progress::Stage;
use serde_json::value::RawValue;

use self::convert::Types;
use self::records::Item;
use self::shape::Shape;
use crate::batches::{BadRecord, Batches, Converter, Emit, OnError};
use crate::declared;
use crate::faults::{excerpt, fault};
use crate::null_type::{has_null_type, text_for_nulls};
use crate::options::Options;
use crate::source::SourceFile;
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
        records::for_each(file, stage, |item| {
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

fn object(item: Item<'_>) -> Item<'_> {
    let (record, line) = item?;
    if record.get().starts_with('{') {
        return Ok((record, line));
    }
    let reason = format!("{} is not an object; {USE_RAW}", excerpt(record.get()));
    Err(BadRecord { line, reason, text: record.get().to_owned() })
}

impl Converter for JsonFiles {
    type Record = (Box<RawValue>, u64);

    fn convert(&self, records: &[Self::Record]) -> Result<Vec<ArrayRef>, String> {
        let records = records.iter().map(|(record, _)| &**record);
        match self.types {
            None => {
                Ok(vec![Arc::new(StringViewArray::from_iter_values(records.map(RawValue::get)))])
            }
            Some(types) => {
                let owner = Field::new("", DataType::Null, false);
                types.members(&Vec::from_iter(records.map(Some)), &owner, &self.fields)
            }
        }
    }

    fn set_aside(&self, (record, line): &Self::Record, reason: String) -> BadRecord {
        BadRecord { line: *line, reason, text: record.get().to_owned() }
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
        let mut batches = Batches::new(file.name(), self.on_error, self, emit);
        records::for_each(file, stage, |item| {
            match if self.types.is_some() { object(item) } else { item } {
                Ok((record, line)) => {
                    batches.push((record.to_owned(), line), record.get().len())?
                }
                Err(bad) => batches.reject(bad)?,
            }
            Ok(Continue(()))
        })?;
        batches.flush()
    }
}
