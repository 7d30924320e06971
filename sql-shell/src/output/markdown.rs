//! Markdown tables.

use iceberg_datafusion::arrow::array::RecordBatch;
use iceberg_datafusion::arrow::datatypes::Schema;
use iceberg_datafusion::arrow::error::Result;
use icesql_files::encode::{Cells, Printer};

use super::READABLE;
use crate::text;

pub(super) struct Markdown {
    /// Empty once printed.
    header: String,
}

impl Markdown {
    pub(super) fn new(schema: &Schema) -> Self {
        let mut header = String::new();
        for field in schema.fields() {
            push_cell(field.name(), &mut header);
        }
        header.push_str("|\n");
        for field in schema.fields() {
            header.push_str(if field.data_type().is_numeric() { "| ---: " } else { "| --- " });
        }
        header.push_str("|\n");
        Self { header }
    }
}

impl Printer for Markdown {
    fn batch(&mut self, batch: &RecordBatch, out: &mut String) -> Result<()> {
        out.push_str(&std::mem::take(&mut self.header));
        let columns = Cells::of_batch(batch, &READABLE)?;
        let mut buffer = String::new();
        for row in 0..batch.num_rows() {
            for cells in &columns {
                push_cell(cells.get(row, &mut buffer)?.unwrap_or("NULL"), out);
            }
            out.push_str("|\n");
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut String) -> Result<()> {
        // Without a blank line, the next result would continue this table.
        out.push_str(&self.header);
        out.push('\n');
        Ok(())
    }
}

fn push_cell(value: &str, out: &mut String) {
    out.push_str("| ");
    let escaped = text::escape(value);
    let mut chars = escaped.chars().peekable();
    let mut previous = ' ';
    while let Some(c) = chars.next() {
        let inside_word =
            previous.is_alphanumeric() && chars.peek().is_some_and(|next| next.is_alphanumeric());
        if "\\|`*[]<>&~$".contains(c) || (c == '_' && !inside_word) {
            out.push('\\');
        }
        out.push(c);
        previous = c;
    }
    out.push(' ');
}
