//! CSV. Written here because CSV libraries print NULL and the empty string alike.

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;

use super::Printer;
use super::cells::{Cells, EXACT};
use super::json::nested_as_text;
use arrow::error::Result;

#[derive(Clone, Copy)]
pub(super) struct Style {
    pub(super) delimiter: char,
    pub(super) defuses_formulas: bool,
}

pub(super) struct Csv {
    /// Empty once printed.
    header: String,
    style: Style,
}

impl Csv {
    pub(super) fn new(schema: &Schema, style: Style, has_header: bool) -> Self {
        let mut header = String::new();
        if has_header {
            for (index, field) in schema.fields().iter().enumerate() {
                if index > 0 {
                    header.push(style.delimiter);
                }
                push_cell(field.name(), style, &mut header);
            }
            header.push('\n');
        }
        Self { header, style }
    }
}

impl Printer for Csv {
    fn batch(&mut self, batch: &RecordBatch, out: &mut String) -> Result<()> {
        out.push_str(&std::mem::take(&mut self.header));
        let batch = &nested_as_text(batch)?;
        let columns = Cells::of_batch(batch, &EXACT)?;
        let mut buffer = String::new();
        for row in 0..batch.num_rows() {
            for (index, cells) in columns.iter().enumerate() {
                if index > 0 {
                    out.push(self.style.delimiter);
                }
                match cells.get(row, &mut buffer)? {
                    Some(text) => {
                        let is_number = || {
                            batch.column(index).data_type().is_numeric() && !text.ends_with("inf")
                        };
                        let defuses_formulas = self.style.defuses_formulas && !is_number();
                        push_cell(text, Style { defuses_formulas, ..self.style }, out);
                    }
                    // Readers skip a blank line, which would lose the row.
                    None if columns.len() == 1 => out.push_str("\"\""),
                    None => {}
                }
            }
            out.push('\n');
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut String) -> Result<()> {
        out.push_str(&self.header);
        Ok(())
    }
}

fn push_cell(text: &str, Style { delimiter, defuses_formulas }: Style, out: &mut String) {
    let is_formula = defuses_formulas && could_be_formula(text);
    let needs_quotes = text.is_empty()
        || text.contains([delimiter, '"', '\n', '\r'])
        // In some locales a spreadsheet splits on these, and what follows would start a cell.
        || (defuses_formulas && text.contains([',', ';', '\t']));
    if needs_quotes {
        out.push('"');
    }
    if is_formula {
        out.push('\'');
    }
    if needs_quotes {
        out.push_str(&text.replace('"', "\"\""));
        out.push('"');
    } else {
        out.push_str(text);
    }
}

fn could_be_formula(text: &str) -> bool {
    let visible =
        text.trim_start_matches(|c: char| c.is_whitespace() || c.is_control() || c == '\u{feff}');
    text.starts_with(['\t', '\r', '\n'])
        || visible.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
}
