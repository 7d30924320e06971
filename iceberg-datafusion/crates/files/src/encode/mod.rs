//! Writes rows as CSV and JSON without loss, for `COPY … TO` and for the shell's output.

mod cells;
mod csv;
mod json;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use arrow::error::Result;

pub use self::cells::{Cells, EXACT};
pub use self::json::json_texts;

/// Turns one result into text, a batch at a time.
///
/// Nothing is written before the first batch, so a query that fails at once leaves no header.
pub trait Printer: Send {
    /// Appends these rows, or holds them back for a later call.
    fn batch(&mut self, batch: &RecordBatch, out: &mut String) -> Result<()>;
    /// Appends whatever is left.
    fn finish(&mut self, out: &mut String) -> Result<()>;
}

/// CSV, in which NULL is an empty cell and the empty string is `""`.
pub fn csv(schema: &Schema, delimiter: char, header: bool) -> Box<dyn Printer> {
    Box::new(csv::Csv::new(schema, csv::Style { delimiter, defuses_formulas: false }, header))
}

/// CSV in which no text can be taken for a formula.
pub fn spreadsheet(schema: &Schema, delimiter: char, header: bool) -> Box<dyn Printer> {
    Box::new(csv::Csv::new(schema, csv::Style { delimiter, defuses_formulas: true }, header))
}

/// One JSON object a line.
pub fn json_lines(schema: &Schema) -> Box<dyn Printer> {
    Box::new(json::Json::lines(schema))
}

/// One JSON array of objects.
pub fn json_array(schema: &Schema) -> Box<dyn Printer> {
    Box::new(json::Json::array(schema))
}
