//! Values as text.

use std::fmt::Write;

use arrow::array::{Array, AsArray, FixedSizeBinaryArray, RecordBatch, StringArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Field};
use arrow::error::Result;
use arrow::util::display::{
    ArrayFormatter, ArrayFormatterFactory, DisplayIndex, FormatOptions, FormatResult,
};
use icesql_functions::json::json_text;
use uuid::Uuid;

/// Values for programs: ISO 8601 times.
pub const EXACT: FormatOptions<'static> = FormatOptions::new()
    .with_display_error(false)
    .with_null("NULL")
    .with_formatter_factory(Some(&LogicalTypes));

/// The text of one column's values.
pub struct Cells<'a> {
    formatter: ArrayFormatter<'a>,
    nulls: Option<NullBuffer>,
}

impl<'a> Cells<'a> {
    pub(super) fn new(
        field: &'a Field,
        array: &'a dyn Array,
        options: &FormatOptions<'a>,
    ) -> Result<Self> {
        let formatter = match LogicalTypes.create_array_formatter(array, options, Some(field))? {
            Some(formatter) => formatter,
            None => ArrayFormatter::try_new(array, options)?,
        };
        Ok(Self { formatter, nulls: array.logical_nulls() })
    }

    /// One for each column.
    pub fn of_batch(batch: &'a RecordBatch, options: &FormatOptions<'a>) -> Result<Vec<Self>> {
        let columns = batch.schema_ref().fields().iter().zip(batch.columns());
        columns.map(|(field, array)| Self::new(field, array, options)).collect()
    }

    /// Formats one value in `buffer`; `None` is NULL.
    pub fn get<'b>(&self, row: usize, buffer: &'b mut String) -> Result<Option<&'b str>> {
        if self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            return Ok(None);
        }
        buffer.clear();
        self.formatter.value(row).write(buffer)?;
        Ok(Some(buffer))
    }
}

pub(super) fn is_uuid(field: &Field) -> bool {
    field.data_type() == &DataType::FixedSizeBinary(16)
        && field.extension_type_name() == Some("arrow.uuid")
}

/// Shows UUIDs, variants and JSON values as such, where Arrow would show how they are stored.
#[derive(Debug)]
struct LogicalTypes;

impl ArrayFormatterFactory for LogicalTypes {
    fn create_array_formatter<'a>(
        &self,
        array: &'a dyn Array,
        _: &FormatOptions<'a>,
        field: Option<&'a Field>,
    ) -> Result<Option<ArrayFormatter<'a>>> {
        let Some(field) = field else { return Ok(None) };
        let display: Box<dyn DisplayIndex> = match array.as_fixed_size_binary_opt() {
            Some(bytes) if is_uuid(field) => Box::new(Uuids(bytes)),
            _ => match json_text(field, array)? {
                Some(json) => Box::new(Texts(json)),
                None => return Ok(None),
            },
        };
        Ok(Some(ArrayFormatter::new(display, false)))
    }
}

struct Uuids<'a>(&'a FixedSizeBinaryArray);

impl DisplayIndex for Uuids<'_> {
    fn write(&self, row: usize, out: &mut dyn Write) -> FormatResult {
        if self.0.is_null(row) {
            return Ok(out.write_str("NULL")?);
        }
        let uuid = Uuid::from_slice(self.0.value(row)).map_err(|_| std::fmt::Error)?;
        Ok(write!(out, "{uuid}")?)
    }
}

struct Texts(StringArray);

impl DisplayIndex for Texts {
    fn write(&self, row: usize, out: &mut dyn Write) -> FormatResult {
        Ok(out.write_str(if self.0.is_null(row) { "NULL" } else { self.0.value(row) })?)
    }
}
