//! Lays out rows of text in columns.

use iceberg_datafusion::arrow::datatypes::Schema;
use unicode_width::UnicodeWidthStr;

use crate::text::{self, Colors};

/// Escaped values; `None` is NULL.
pub(super) type Row = Vec<Option<String>>;

const NULL: &str = "NULL";
/// What a border and the padding add to a column's width.
const FRAME: usize = 3;
/// A column cut narrower than this says too little; better to hide another.
const MIN_WIDTH: usize = 16;

struct Column {
    name: String,
    is_number: bool,
    /// Numbers and times are never cut, since part of one reads as another value.
    keeps_values: bool,
    value_width: usize,
    width: usize,
}

impl Column {
    fn least_width(&self) -> usize {
        self.width.min(if self.keeps_values { self.value_width.max(MIN_WIDTH) } else { MIN_WIDTH })
    }
}

pub(super) struct Grid {
    columns: Vec<Column>,
    /// How many columns, from the left, are drawn.
    shown: usize,
    colors: Colors,
}

impl Grid {
    pub(super) fn new(schema: &Schema, colors: Colors) -> Self {
        let columns: Vec<_> = (schema.fields().iter())
            .map(|field| {
                let name = text::escape(field.name()).into_owned();
                let is_number = field.data_type().is_numeric();
                let keeps_values = is_number || field.data_type().is_temporal();
                Column { width: name.width().max(1), name, is_number, keeps_values, value_width: 0 }
            })
            .collect();
        Self { shown: columns.len(), columns, colors }
    }

    /// Widens the columns to hold these rows.
    pub(super) fn measure(&mut self, rows: &[Row]) {
        for row in rows {
            for (column, value) in self.columns.iter_mut().zip(row) {
                column.value_width =
                    column.value_width.max(value.as_deref().unwrap_or(NULL).width());
                column.width = column.width.max(column.value_width);
            }
        }
    }

    /// Hides the columns that have no room, and narrows the widest of the rest. Returns how many are shown.
    pub(super) fn fit(&mut self, screen_width: usize) -> usize {
        let needed = |grid: &Self, cap: usize| {
            let widths = grid.columns[..grid.shown]
                .iter()
                .map(|c| c.width.min(cap).max(c.least_width()) + FRAME);
            1 + widths.sum::<usize>() + if grid.hides_columns() { 1 + FRAME } else { 0 }
        };
        while self.shown > 1 && needed(self, 0) > screen_width {
            self.shown -= 1;
        }
        let cap =
            (0..screen_width).rev().find(|&cap| needed(self, cap) <= screen_width).unwrap_or(0);
        for column in &mut self.columns {
            column.width = column.width.min(cap).max(column.least_width());
        }
        self.shown
    }

    fn hides_columns(&self) -> bool {
        self.shown < self.columns.len()
    }

    pub(super) fn header(&self, out: &mut String) {
        self.rule(['┌', '┬', '┐'], out);
        self.line(out, |_, column| self.colors.bold(&pad(&column.name, column)));
        self.rule(['├', '┼', '┤'], out);
    }

    pub(super) fn row(&self, row: &Row, out: &mut String) {
        self.line(out, |index, column| match &row[index] {
            Some(value) => pad(value, column),
            None => self.colors.dim(&pad(NULL, column)),
        });
    }

    /// Stands for the rows left out.
    pub(super) fn gap(&self, out: &mut String) {
        self.line(out, |_, column| self.colors.dim(&pad("⋮", column)));
    }

    pub(super) fn footer(&self, out: &mut String) {
        self.rule(['└', '┴', '┘'], out);
    }

    /// Draws a row with one column a line, and nothing cut.
    pub(super) fn record(&self, number: usize, row: &Row, out: &mut String) {
        let width = self.columns.iter().map(|column| column.name.width()).max().unwrap_or(0);
        out.push_str(&self.colors.dim(&format!("── row {number} {}", "─".repeat(width.max(8)))));
        out.push('\n');
        for (column, value) in self.columns.iter().zip(row) {
            let padding = " ".repeat(width - column.name.width());
            let value = value.clone().unwrap_or_else(|| self.colors.dim(NULL));
            out.push_str(&format!(
                "{}{padding} {} {value}\n",
                self.colors.bold(&column.name),
                self.colors.dim("│")
            ));
        }
    }

    fn line(&self, out: &mut String, cell: impl Fn(usize, &Column) -> String) {
        let border = self.colors.dim("│");
        let cells = self.columns[..self.shown]
            .iter()
            .enumerate()
            .map(|(index, column)| cell(index, column));
        for cell in cells.chain(self.hides_columns().then(|| self.colors.dim("…"))) {
            out.extend([&border, " ", &cell, " "]);
        }
        out.extend([&border, "\n"]);
    }

    fn rule(&self, [left, middle, right]: [char; 3], out: &mut String) {
        let widths = self.columns[..self.shown].iter().map(|column| column.width);
        let spans: Vec<_> =
            widths.chain(self.hides_columns().then_some(1)).map(|w| "─".repeat(w + 2)).collect();
        out.push_str(
            &self.colors.dim(&format!("{left}{}{right}", spans.join(&middle.to_string()))),
        );
        out.push('\n');
    }
}

fn pad(value: &str, column: &Column) -> String {
    let value = text::truncate(value, column.width);
    let padding = " ".repeat(column.width.saturating_sub(value.width()));
    if column.is_number { padding + &value } else { value.into_owned() + &padding }
}
