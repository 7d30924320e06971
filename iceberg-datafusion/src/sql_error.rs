//! Errors that know where in the statement they arose.

use std::error::Error;
use std::fmt;
use std::ops::Range;

use datafusion::common::SchemaError;
use datafusion::error::DataFusionError;
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::{Location, Span};

use super::names;
use crate::error::{Classified, ErrorKind, iceberg_error};

/// How a syntax error ends when the text ran out. No token is there to give it a position.
const FOUND_END: &str = "found the end of the statement";
/// How DataFusion's error starts when no rule has made a join of a subquery.
const UNPLANNED: &str = "Physical plan does not support logical expression";

/// Why a statement failed.
///
/// It displays as the message, the position and the hint on one line.
#[derive(Debug)]
pub struct SqlError(Box<Details>);

#[derive(Debug)]
struct Details {
    message: String,
    position: Option<Position>,
    hint: Option<String>,
    cause: DataFusionError,
}

/// A place in the text of a statement.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Position {
    line: usize,
    column: usize,
    bytes: Range<usize>,
}

impl Position {
    /// The line, counted from 1.
    pub fn line(&self) -> usize {
        self.line
    }

    /// The character within the line, counted from 1.
    pub fn column(&self) -> usize {
        self.column
    }

    /// The bytes of the statement that are at fault. Empty where only the start is known.
    pub fn byte_range(&self) -> Range<usize> {
        self.bytes.clone()
    }
}

impl SqlError {
    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        ErrorKind::of(&self.0.cause)
    }

    /// The SQLSTATE code of its [kind](Self::kind).
    pub fn sqlstate(&self) -> &'static str {
        self.kind().sqlstate()
    }

    /// Whether nothing was changed, and running the statement again may succeed. Inside a transaction,
    /// that means all of the transaction.
    pub fn is_retryable(&self) -> bool {
        self.iceberg_error().is_some_and(iceberg_core::Error::is_retryable)
    }

    /// What went wrong.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// Where in the statement, if one place is to blame.
    pub fn position(&self) -> Option<&Position> {
        self.0.position.as_ref()
    }

    /// What might fix it, such as a similar name.
    pub fn hint(&self) -> Option<&str> {
        self.0.hint.as_deref()
    }

    /// The error from the table format, a catalog or storage, if that is what this comes from.
    pub fn iceberg_error(&self) -> Option<&iceberg_core::Error> {
        iceberg_error(&self.0.cause)
    }

    pub(crate) fn new(cause: DataFusionError, sql: &str) -> Self {
        let mut report = Report::default();
        report.read(&cause);
        if is_failed_spill(&cause, &report.message) {
            let folder = std::env::temp_dir();
            report.hint = Some(format!(
                "rows that do not fit in memory go to {}: make room there, name another folder in TMPDIR, \
                 or raise the memory limit (--memory-limit)",
                folder.display()
            ));
        }
        if report.message.ends_with(FOUND_END) {
            let (lines, last) =
                sql.trim_end().split('\n').fold((0, ""), |(count, _), line| (count + 1, line));
            let end = Location::new(lines, last.chars().count() as u64 + 1);
            report.span = Some(Span::new(end, end));
        }
        let position =
            report.span.filter(|span| span.start.line > 0 && !sql.is_empty()).map(|span| {
                let mut offsets = Offsets::new(sql);
                let bytes = offsets.advance_to(span.start)..offsets.advance_to(span.end);
                Position {
                    line: span.start.line as usize,
                    column: span.start.column as usize,
                    bytes,
                }
            });
        Self(Box::new(Details { message: report.message, position, hint: report.hint, cause }))
    }
}

/// Tables and exports are written through object stores, so a bare error of a full disk comes from a spill file.
fn is_failed_spill(cause: &DataFusionError, message: &str) -> bool {
    use std::io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
    let bare = match cause.find_root() {
        DataFusionError::IoError(error) => Some(error),
        DataFusionError::ArrowError(error, _) => match &**error {
            arrow::error::ArrowError::IoError(_, error) => Some(error),
            _ => None,
        },
        _ => None,
    };
    message.contains("cannot spill rows")
        || bare
            .is_some_and(|error| matches!(error.kind(), StorageFull | QuotaExceeded | FileTooLarge))
}

impl From<DataFusionError> for SqlError {
    /// Words an error from a stream of rows as those of statements are worded.
    fn from(cause: DataFusionError) -> Self {
        Self::new(cause, "")
    }
}

impl From<iceberg_core::Error> for SqlError {
    fn from(cause: iceberg_core::Error) -> Self {
        crate::error::external(cause).into()
    }
}

impl From<SqlError> for DataFusionError {
    fn from(error: SqlError) -> Self {
        Self::External(Box::new(error))
    }
}

impl fmt::Display for SqlError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())?;
        if let Some(position) = self.position() {
            write!(f, " (line {}, column {})", position.line, position.column)?;
        }
        self.hint().map_or(Ok(()), |hint| write!(f, "; {hint}"))
    }
}

impl Error for SqlError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(&self.0.cause)
    }
}

/// What a user needs from DataFusion's layers of wrapping.
#[derive(Default)]
struct Report {
    message: String,
    span: Option<Span>,
    hint: Option<String>,
}

impl Report {
    fn read(&mut self, error: &DataFusionError) {
        match error {
            DataFusionError::Diagnostic(diagnostic, inner) => {
                self.read(inner);
                let location = |at: datafusion::common::Location| Location::new(at.line, at.column);
                self.span = self
                    .span
                    .or(diagnostic.span.map(|at| Span::new(location(at.start), location(at.end))));
                self.hint =
                    self.hint.take().or(diagnostic.helps.first().map(|help| help.message.clone()));
            }
            DataFusionError::Context(context, inner) => {
                // The names of analyzer and optimizer rules mean nothing to a user.
                if context.contains(' ') && !context.starts_with("Optimizer rule") {
                    // DataFusion's advice on memory names settings that the engine's limit overrides.
                    let context = context.split(". Consider increasing").next().unwrap_or_default();
                    self.message += &format!("{context}: ");
                }
                self.read(inner);
            }
            DataFusionError::Shared(inner) => self.read(inner),
            DataFusionError::Collection(errors) if !errors.is_empty() => self.read(&errors[0]),
            DataFusionError::External(inner)
                if let Some(Classified { error, .. }) = inner.downcast_ref() =>
            {
                self.read(error)
            }
            DataFusionError::External(inner) => match inner.downcast_ref() {
                Some(inner) => self.read(inner),
                None => self.message += &inner.to_string(),
            },
            DataFusionError::SQL(error, _) => self.read_syntax_error(error),
            DataFusionError::SchemaError(inner, _) => match inner.as_ref() {
                SchemaError::FieldNotFound { field, valid_fields } => {
                    self.message += &format!("unknown column {}", field.flat_name());
                    self.hint = names::suggest(
                        &field.name,
                        valid_fields.iter().map(|column| column.name()),
                    );
                }
                other => self.message += &other.to_string(),
            },
            // What follows is a dump of its plan.
            DataFusionError::NotImplemented(what) if what.starts_with(UNPLANNED) => {
                self.message += "this subquery or reference to an outer row is not supported here";
                self.hint = Some("write it as a join, or unnest in the select list".to_owned());
            }
            DataFusionError::NotImplemented(what) => {
                self.message += if what.contains("support") { "" } else { "not supported: " };
                self.message += without_dump(what);
            }
            DataFusionError::Plan(what) if what.starts_with("Plan: [") => {
                self.message +=
                    "Internal error: the plan lacks an order or partitioning that it needs";
            }
            DataFusionError::Internal(_) => self.message += without_dump(&error.strip_backtrace()),
            DataFusionError::ResourcesExhausted(cause) => {
                self.message += &format!("out of memory: {cause}");
                self.hint = Some(
                    "raise the memory limit (--memory-limit), or read fewer rows or columns".into(),
                );
            }
            other => {
                let text = other.message();
                let (text, near) = text
                    .split_once("\nDid you mean ")
                    .map_or((&*text, None), |(text, near)| (text, Some(near)));
                // DataFusion takes it for a bug of its own when none of several signatures fits.
                let unfit =
                    text.find("No function matches").filter(|_| text.starts_with("Internal"));
                let text = without_dump(&text[unfit.unwrap_or(0)..]);
                self.hint = near.map(|near| format!("did you mean {}", near.replace('\'', "")));
                self.message += if near.is_some() { text.trim_end_matches('.') } else { text };
            }
        }
    }

    /// sqlparser gives positions only as the end of its messages.
    fn read_syntax_error(&mut self, error: &ParserError) {
        let (ParserError::TokenizerError(text) | ParserError::ParserError(text)) = error else {
            self.message += "the statement nests too deeply";
            return;
        };
        let located = text.rsplit_once(" at Line: ").and_then(|(text, place)| {
            let (line, column) = place.split_once(", Column: ")?;
            Some((text, Location::new(line.parse().ok()?, column.parse().ok()?)))
        });
        self.span = located.map(|(_, at)| Span::new(at, at));
        let text = located.map_or(text.as_str(), |(text, _)| text);
        let text = text.replacen("Expected: ", "expected ", 1).replacen(", found: ", ", found ", 1);
        self.message += &format!("syntax error: {}", text.replacen("found EOF", FOUND_END, 1));
    }
}

/// The words before a value in Rust's debug notation, such as `Ident { value: ..`, which DataFusion appends to some.
fn without_dump(text: &str) -> &str {
    let is_dump = |&(at, brace): &(usize, &str)| {
        let name = text[..at].rsplit(|c: char| !c.is_ascii_alphanumeric()).next().unwrap_or("");
        let field = text[at + brace.len()..].split_once(": ").map_or("", |(field, _)| field);
        name.starts_with(|c: char| c.is_ascii_uppercase())
            && !field.is_empty()
            && field.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_')
    };
    let text = text.split_once(", got Literal(").map_or(text, |(words, _)| words);
    let Some((brace, _)) = text.match_indices(" { ").find(is_dump) else { return text };
    // The value starts with the word that holds the first bracket still open there.
    let mut open = Vec::new();
    for (at, c) in text[..brace].char_indices() {
        match c {
            '(' | '[' => open.push(at),
            ')' | ']' => drop(open.pop()),
            _ => {}
        }
    }
    let start = open.first().copied().unwrap_or(brace);
    text[..start]
        .rsplit_once(' ')
        .map_or(text, |(words, _)| words.trim_end_matches([':', ',', ' ']))
}

/// Where in the statement `error` arose, if that is known.
pub(crate) fn span_of(error: &DataFusionError) -> Option<Span> {
    let mut report = Report::default();
    report.read(error);
    report.span
}

/// Turns the tokenizer's lines and columns into byte offsets, moving forwards only.
pub(crate) struct Offsets<'a> {
    text: &'a str,
    offset: usize,
    location: Location,
}

impl<'a> Offsets<'a> {
    pub(crate) fn new(text: &'a str) -> Self {
        Self { text, offset: 0, location: Location::new(1, 1) }
    }

    pub(crate) fn advance_to(&mut self, wanted: Location) -> usize {
        for c in self.text[self.offset..].chars() {
            if self.location >= wanted {
                break;
            }
            self.offset += c.len_utf8();
            let Location { line, column } = self.location;
            self.location = if c == '\n' {
                Location::new(line + 1, 1)
            } else {
                Location::new(line, column + 1)
            };
        }
        self.offset
    }
}
