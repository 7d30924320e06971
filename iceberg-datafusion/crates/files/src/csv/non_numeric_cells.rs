//! Cells such as `N/A` or `$5`, which would turn a column of numbers into text that sorts wrongly.

use datafusion::common::{DataFusionError, Result};

use super::notation::{is_number_somewhere, options_for_spaces};
use super::settings::Settings;
use crate::faults::{excerpt, fault};
use crate::values::{Evidence, Kind, Notation, bare_amount};

/// What programs and spreadsheets write where they have no value.
const PLACEHOLDERS: [&str; 12] = [
    "NA", "N/A", "NULL", "None", "\\N", "-", "#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!",
    "#NAME?",
];

/// What is known of one column.
#[derive(Default)]
pub(super) struct NonNumericCells {
    has_values: bool,
    /// Then it is a column of text anyway.
    has_words: bool,
    first: Option<NonNumericCell>,
}

struct NonNumericCell {
    file: String,
    line: u64,
    text: String,
    is_amount: bool,
}

impl NonNumericCells {
    /// Takes in a cell, which `evidence` has just taken in too.
    pub(super) fn observe<'a>(
        &mut self,
        text: &str,
        place: impl FnOnce() -> (&'a str, u64),
        evidence: &Evidence,
        notation: &Notation,
    ) {
        let text = crate::values::trim(text);
        if !evidence.is_text() || is_value(text, notation) {
            self.has_values = true;
            return;
        }
        let is_amount = is_number_somewhere(&bare_amount(text));
        let is_number = is_amount || options_for_spaces(text).is_some();
        self.has_values |= is_number;
        if is_number || PLACEHOLDERS.iter().any(|known| known.eq_ignore_ascii_case(text)) {
            self.first.get_or_insert_with(|| {
                let (file, line) = place();
                NonNumericCell { file: file.to_owned(), line, text: excerpt(text), is_amount }
            });
        } else {
            self.has_words = true;
        }
    }

    /// Whether no later cell can change anything.
    pub(super) fn has_words(&self) -> bool {
        self.has_words
    }

    pub(super) fn merge(&mut self, later: Self) {
        self.has_values |= later.has_values;
        self.has_words |= later.has_words;
        self.first = self.first.take().or(later.first);
    }

    /// Refuses a column that is text only because of such cells.
    pub(super) fn check(&self, column: &str, settings: &Settings) -> Result<()> {
        match &self.first {
            Some(first)
                if self.has_values && !self.has_words && !settings.keeps_as_text(column) =>
            {
                Err(first.refusal(column, settings))
            }
            _ => Ok(()),
        }
    }
}

impl NonNumericCell {
    fn refusal(&self, column: &str, settings: &Settings) -> DataFusionError {
        let text = &self.text;
        let remedy = match (options_for_spaces(text), self.is_amount) {
            (Some(options), _) => format!("{options} to read it as a number, or with "),
            (None, true) if !settings.notation.amounts => {
                "amounts => true to read it as a number, or with ".to_owned()
            }
            (None, false) if settings.null.is_none() => {
                format!("null => '{text}' to read it as NULL, or with ")
            }
            _ => String::new(),
        };
        let message = format!(
            "{text} would make text of all of column {column}; use read_csv with \
             {remedy}text_columns => '{column}' to keep it as text"
        );
        fault(&self.file, self.line, message)
    }
}

/// Whether a column of this cell alone would have a type.
fn is_value(text: &str, notation: &Notation) -> bool {
    let mut alone = Evidence::default();
    alone.observe(text, Kind::ANY, notation);
    !alone.is_text() || is_number_somewhere(text)
}
