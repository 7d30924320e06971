//! The options of `read_csv`.

use arrow::datatypes::Fields;
use chrono::format::StrftimeItems;
use datafusion::common::{Result, plan_datafusion_err, plan_err};
use encoding_rs::Encoding;

use crate::batches::OnError;
use crate::options::Options;
use crate::text_table::Reading;
use crate::values::Notation;

pub(crate) const OPTIONS: &[&str] = &[
    "delimiter",
    "quote",
    "escape",
    "header",
    "skip",
    "skip_first",
    "skip_last",
    "encoding",
    "compression",
    "null",
    "trim",
    "decimal",
    "thousands",
    "amounts",
    "date_format",
    "timestamp_format",
    "all_text",
    "text_columns",
    "sample_rows",
    "pad_rows",
    "keep_empty_rows",
    "union_by_name",
    "errors",
];

/// `None` leaves a choice to the file's contents.
pub(super) struct Settings {
    pub(super) delimiter: Option<u8>,
    pub(super) quote: Option<u8>,
    pub(super) escape: Option<u8>,
    pub(super) header: Option<bool>,
    /// Lines above the header, then rows below it, and rows at the end.
    pub(super) skip: Option<usize>,
    pub(super) skip_first: Option<usize>,
    pub(super) skip_last: Option<usize>,
    pub(super) encoding: Option<&'static Encoding>,
    pub(super) null: Option<String>,
    pub(super) trim: Option<bool>,
    pub(super) decimal_comma: Option<bool>,
    pub(super) notation: Notation,
    pub(super) all_text: bool,
    pub(super) text_columns: Vec<String>,
    pub(super) pad_rows: bool,
    pub(super) keep_empty_rows: bool,
    pub(super) union_by_name: bool,
    pub(super) columns: Option<Fields>,
    pub(super) on_error: OnError,
}

impl Settings {
    /// Whether a cell says anything about its column's type.
    pub(super) fn is_value(&self, cell: &str) -> bool {
        !cell.trim().is_empty() && self.null.as_deref() != Some(cell.trim())
    }

    pub(super) fn keeps_as_text(&self, column: &str) -> bool {
        self.all_text
            || self.text_columns.iter().any(|name| name.to_lowercase() == column.to_lowercase())
    }

    pub(super) fn new(options: &Options, reading: &Reading) -> Result<Self> {
        let encoding = |label: String| {
            Encoding::for_label_no_replacement(label.as_bytes())
                .ok_or_else(|| plan_datafusion_err!("unknown encoding {label}"))
        };
        let thousands = options.character("thousands")?.map(char::from);
        let decimal_comma = match (options.character("decimal")?, thousands) {
            (Some(b','), Some(',')) | (Some(b'.'), Some('.')) => {
                return plan_err!("decimal and thousands must differ");
            }
            (Some(b','), _) | (None, Some('.')) => Some(true),
            (Some(b'.'), _) | (None, Some(',')) => Some(false),
            (Some(_), _) => return plan_err!("decimal must be '.' or ','"),
            (None, _) => None,
        };
        let quote = match options.text("quote")?.as_deref() {
            Some("") => None,
            _ => options.character("quote")?.or(Some(b'"')),
        };
        let delimiter = options.character("delimiter")?;
        if delimiter.is_some() && delimiter == quote {
            return plan_err!("delimiter and quote must differ");
        }
        let text_columns = options.text("text_columns")?;
        let all_text = options.flag("all_text")?.unwrap_or(false);
        if reading.columns.is_some() && (all_text || text_columns.is_some()) {
            return plan_err!(
                "all_text and text_columns cannot go with columns; declare those columns as STRING"
            );
        }
        Ok(Self {
            columns: reading.columns.clone(),
            on_error: reading.on_error,
            delimiter,
            quote,
            escape: options.character("escape")?.filter(|&escape| Some(escape) != quote),
            header: options.flag("header")?,
            skip: options.count("skip")?,
            skip_first: options.count("skip_first")?,
            skip_last: options.count("skip_last")?,
            encoding: options.text("encoding")?.map(encoding).transpose()?,
            null: options.text("null")?,
            trim: options.flag("trim")?,
            decimal_comma,
            notation: Notation {
                decimal_comma: false,
                thousands,
                amounts: options.flag("amounts")?.unwrap_or(false),
                date_format: pattern(options, "date_format")?,
                timestamp_format: pattern(options, "timestamp_format")?,
            },
            all_text,
            text_columns: text_columns
                .iter()
                .flat_map(|list| list.split(','))
                .map(|name| name.trim().to_owned())
                .collect(),
            pad_rows: options.flag("pad_rows")?.unwrap_or(false),
            keep_empty_rows: options.flag("keep_empty_rows")?.unwrap_or(false),
            union_by_name: options.flag("union_by_name")?.unwrap_or(false),
        })
    }
}

/// A faulty pattern would match nothing, and leave its columns as text without a word.
fn pattern(options: &Options, name: &str) -> Result<Option<String>> {
    match options.text(name)? {
        Some(pattern) if StrftimeItems::new(&pattern).parse().is_err() => {
            plan_err!("{name} must be a strftime pattern, such as '%d/%m/%Y'")
        }
        pattern => Ok(pattern),
    }
}
