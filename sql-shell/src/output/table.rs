//! The `table` format: abridged to fit on a terminal, whole and streamed anywhere else.

use std::collections::VecDeque;

use iceberg_datafusion::arrow::array::RecordBatch;
use iceberg_datafusion::arrow::datatypes::{Schema, SchemaRef};
use iceberg_datafusion::arrow::error::Result;
use icesql_files::encode::{Cells, Printer};

use super::READABLE;
use super::grid::{Grid, Row};
use crate::text::{self, Colors};

/// How many rows set the column widths before a streamed table starts. Later rows may widen them.
const ROWS_MEASURED: usize = 10_000;

#[derive(Clone, Copy)]
pub(super) struct Screen {
    pub(super) width: usize,
    pub(super) max_rows: usize,
}

pub(super) fn printer(
    schema: SchemaRef,
    screen: Option<Screen>,
    vertical: bool,
    colors: Colors,
) -> Box<dyn Printer> {
    if is_document(&schema) {
        return Box::new(Document);
    }
    let grid = Grid::new(&schema, colors);
    match screen {
        Some(screen) => Box::new(Fitted {
            grid,
            vertical,
            screen,
            colors,
            columns: schema.fields().len(),
            head: Vec::new(),
            tail: VecDeque::new(),
            total: 0,
        }),
        None => Box::new(Streamed { grid, vertical, pending: Vec::new(), printed: 0 }),
    }
}

fn rows(batch: &RecordBatch) -> Result<Vec<Row>> {
    let columns = Cells::of_batch(batch, &READABLE)?;
    let mut buffer = String::new();
    let mut cell = |cells: &Cells, row| {
        Ok(cells.get(row, &mut buffer)?.map(|value| text::escape(value).into_owned()))
    };
    (0..batch.num_rows())
        .map(|row| columns.iter().map(|cells| cell(cells, row)).collect())
        .collect()
}

/// Whether this is the result of EXPLAIN or SHOW CREATE, whose values are pages of text.
fn is_document(schema: &Schema) -> bool {
    let names: Vec<_> = schema.fields().iter().map(|field| field.name().as_str()).collect();
    matches!(names[..], ["plan_type", "plan"] | ["createtab_stmt"])
}

struct Document;

impl Printer for Document {
    fn batch(&mut self, batch: &RecordBatch, out: &mut String) -> Result<()> {
        let columns = Cells::of_batch(batch, &READABLE)?;
        let mut buffer = String::new();
        for row in 0..batch.num_rows() {
            for (index, cells) in columns.iter().enumerate() {
                let value =
                    text::escape_lines(cells.get(row, &mut buffer)?.unwrap_or("NULL").trim_end());
                let is_title = index + 1 < columns.len();
                out.extend(if is_title {
                    ["── ", &value, " ──\n"]
                } else {
                    ["", &value, "\n"]
                });
            }
        }
        Ok(())
    }

    fn finish(&mut self, _: &mut String) -> Result<()> {
        Ok(())
    }
}

struct Streamed {
    grid: Grid,
    vertical: bool,
    pending: Vec<Row>,
    printed: usize,
}

impl Streamed {
    fn flush(&mut self, out: &mut String) {
        self.grid.measure(&self.pending);
        if self.printed == 0 && !self.vertical {
            self.grid.header(out);
        }
        for row in self.pending.drain(..) {
            self.printed += 1;
            if self.vertical {
                self.grid.record(self.printed, &row, out)
            } else {
                self.grid.row(&row, out)
            }
        }
    }
}

impl Printer for Streamed {
    fn batch(&mut self, batch: &RecordBatch, out: &mut String) -> Result<()> {
        self.pending.extend(rows(batch)?);
        if self.printed + self.pending.len() >= ROWS_MEASURED {
            self.flush(out);
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut String) -> Result<()> {
        self.flush(out);
        if !self.vertical {
            self.grid.footer(out);
        }
        Ok(())
    }
}

/// Keeps the first and the last rows, and counts the rest.
struct Fitted {
    grid: Grid,
    vertical: bool,
    screen: Screen,
    colors: Colors,
    columns: usize,
    head: Vec<Row>,
    tail: VecDeque<Row>,
    total: usize,
}

impl Fitted {
    fn summary(&self, columns_shown: usize) -> String {
        let mut summary = text::count(self.total as u64, "row");
        let rows_shown = self.head.len() + self.tail.len();
        if rows_shown < self.total {
            summary += &format!(" ({rows_shown} shown; \\rows N for more)");
        }
        if columns_shown < self.columns {
            summary += &format!(", {} columns ({columns_shown} shown; \\x for all)", self.columns);
        }
        self.colors.dim(&summary) + "\n"
    }
}

impl Printer for Fitted {
    fn batch(&mut self, batch: &RecordBatch, _: &mut String) -> Result<()> {
        let (length, max_rows) = (batch.num_rows(), self.screen.max_rows);
        self.total += length;
        let for_head = length.min(max_rows.div_ceil(2) - self.head.len());
        self.head.extend(rows(&batch.slice(0, for_head))?);
        let for_tail = (length - for_head).min(max_rows / 2);
        self.tail.extend(rows(&batch.slice(length - for_tail, for_tail))?);
        self.tail.drain(..self.tail.len().saturating_sub(max_rows / 2));
        Ok(())
    }

    fn finish(&mut self, out: &mut String) -> Result<()> {
        let tail = &*self.tail.make_contiguous();
        let is_abridged = self.head.len() + tail.len() < self.total;
        let mut columns_shown = self.columns;
        if self.vertical {
            let numbers = (1..=self.head.len()).chain(self.total - tail.len() + 1..);
            for (number, row) in numbers.zip(self.head.iter().chain(tail)) {
                self.grid.record(number, row, out);
            }
        } else {
            self.grid.measure(&self.head);
            self.grid.measure(tail);
            columns_shown = self.grid.fit(self.screen.width);
            self.grid.header(out);
            self.head.iter().for_each(|row| self.grid.row(row, out));
            if is_abridged {
                self.grid.gap(out);
            }
            tail.iter().for_each(|row| self.grid.row(row, out));
            self.grid.footer(out);
        }
        out.push_str(&self.summary(columns_shown));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use iceberg_datafusion::arrow::array::{ArrayRef, Int64Array, StringArray};

    use super::*;

    /// Prints seven rows, in batches of two, on a terminal.
    fn on_screen(width: usize, max_rows: usize) -> String {
        let ids: ArrayRef =
            Arc::new(Int64Array::from_iter_values((1..=7).map(|n| n * 1_000_000_000_000_000_000)));
        let notes: ArrayRef = Arc::new(StringArray::from(vec!["北京".repeat(20); 7]));
        let batch =
            RecordBatch::try_from_iter([("id", ids), ("note", notes.clone()), ("more", notes)])
                .unwrap();
        let mut printer =
            printer(batch.schema(), Some(Screen { width, max_rows }), false, Colors::new(false));
        let mut out = String::new();
        for start in (0..7).step_by(2) {
            printer.batch(&batch.slice(start, 2.min(7 - start)), &mut out).unwrap();
        }
        printer.finish(&mut out).unwrap();
        out
    }

    #[test]
    fn a_terminal_gets_the_ends_of_a_result_and_the_columns_that_fit() {
        let expected = "\
┌─────────────────────┬────────────────────┬───┐
│                  id │ note               │ … │
├─────────────────────┼────────────────────┼───┤
│ 1000000000000000000 │ 北京北京北京北京…  │ … │
│ 2000000000000000000 │ 北京北京北京北京…  │ … │
│                   ⋮ │ ⋮                  │ … │
│ 7000000000000000000 │ 北京北京北京北京…  │ … │
└─────────────────────┴────────────────────┴───┘
7 rows (3 shown; \\rows N for more), 3 columns (2 shown; \\x for all)
";
        assert_eq!(on_screen(48, 3), expected);
    }

    #[test]
    fn a_result_that_fits_is_whole() {
        let printed = on_screen(200, 7);
        assert!(printed.ends_with("┘\n7 rows\n") && !printed.contains(['…', '⋮']), "{printed}");
    }
}
