//! Reads JSON records, as columns or as raw text.

mod records;
mod shape;

use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, StringViewArray};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::{Result, exec_err};
use icesql_common::progress::Stage;
use serde_json::value::RawValue;

use self::shape::{Misfit, Shape};
use super::options::Options;
use super::source::SourceFile;
use super::text_table::{BATCH_BYTES, BATCH_ROWS, TextFiles, excerpt, fault, sample_rows};

pub(super) const OPTIONS: &[&str] = &["raw", "sample_rows", "compression"];

const USE_RAW: &str = "read_json(…, raw => true) gives each record as text";

pub(super) struct JsonFiles {
    files: Vec<SourceFile>,
    schema: SchemaRef,
    is_raw: bool,
}

impl JsonFiles {
    pub(super) fn sample(files: Vec<SourceFile>, options: &Options, stage: &Stage) -> Result<Self> {
        if options.flag("raw")? == Some(true) {
            let schema = Arc::new(Schema::new(vec![Field::new("json", DataType::Utf8View, true)]));
            return Ok(Self { files, schema, is_raw: true });
        }
        let mut shape = Shape::default();
        for file in &files {
            let mut rows_left = sample_rows(options, files.len())?;
            records::for_each(file, stage, |record, line| {
                check_is_object(file, record, line)?;
                shape.observe(record, 0).map_err(|error| fault(file.name(), line, error))?;
                rows_left = rows_left.saturating_sub(1);
                Ok(if rows_left == 0 { Break(()) } else { Continue(()) })
            })?;
        }
        let DataType::Struct(fields) = shape.data_type() else {
            let name = files.first().map_or("", SourceFile::name);
            return match shape {
                Shape::Unseen => exec_err!("{name} is empty, so its columns are unknown"),
                _ => exec_err!("{name} has no fields, or too many, to make columns of; {USE_RAW}"),
            };
        };
        Ok(Self { files, schema: Arc::new(Schema::new(fields)), is_raw: false })
    }

    fn batch(&self, file: &SourceFile, rows: &[(Box<RawValue>, u64)]) -> Result<RecordBatch> {
        let columns = if self.is_raw {
            vec![Arc::new(StringViewArray::from_iter_values(
                rows.iter().map(|(record, _)| record.get()),
            )) as _]
        } else {
            let records: Vec<_> = rows.iter().map(|(record, _)| Some(&**record)).collect();
            let objects = shape::convert(
                &records,
                &Field::new_struct("", self.schema.fields().clone(), false),
            );
            let objects =
                objects.map_err(|Misfit(row, cause)| fault(file.name(), rows[row].1, cause))?;
            objects.as_struct().columns().to_vec()
        };
        Ok(RecordBatch::try_new(self.schema.clone(), columns)?)
    }
}

fn check_is_object(file: &SourceFile, record: &RawValue, line: u64) -> Result<()> {
    if record.get().starts_with('{') {
        return Ok(());
    }
    Err(fault(file.name(), line, format!("{} is not an object; {USE_RAW}", excerpt(record.get()))))
}

impl TextFiles for JsonFiles {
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
        records::for_each(file, stage, |record, line| {
            if !self.is_raw {
                check_is_object(file, record, line)?;
            }
            bytes += record.get().len();
            rows.push((record.to_owned(), line));
            if rows.len() == BATCH_ROWS || bytes >= BATCH_BYTES {
                emit(self.batch(file, &rows)?)?;
                rows.clear();
                bytes = 0;
            }
            Ok(Continue(()))
        })?;
        if rows.is_empty() { Ok(()) } else { emit(self.batch(file, &rows)?) }
    }
}
