//! The options of `COPY`, in both of PostgreSQL's syntaxes.

use std::collections::BTreeMap;

use iceberg_datafusion::datafusion::sql::sqlparser::tokenizer::Token;

use super::layout::{Csv, Header, Layout, Style};
use crate::postgres::error::{PgError, Result, code};
use crate::postgres::settings::flag;
use crate::postgres::types::Column;
use crate::postgres::words::Words;

const FOR_TEXT: [&str; 3] = ["delimiter", "null", "header"];
const FOR_CSV: [&str; 5] = ["quote", "escape", "force_quote", "force_null", "force_not_null"];
const ALL_COLUMNS: &str = "*";

/// Each option's values: one, or the names of columns.
#[derive(Clone)]
pub(in crate::postgres) struct Options(BTreeMap<String, Vec<String>>);

impl Options {
    /// `None` if they ask for what only the engine writes.
    pub(super) fn parse(mut words: Words<'_>) -> Result<Option<Self>> {
        if words.eat_any(&["STORED AS", "OPTIONS"]) {
            return Ok(None);
        }
        words.eat("WITH");
        let given = match words.parenthesized() {
            Some(list) => words.end(list.list(option)?)?,
            None => std::iter::from_fn(|| (!words.is_done()).then(|| old_option(&mut words)))
                .collect::<Result<_>>()?,
        };
        let mut options = Self(BTreeMap::new());
        for (name, values) in given {
            if options.0.insert(name.clone(), values).is_some() {
                return Err(invalid(format!("the option {name} is given twice")));
            }
        }
        let allowed = match options.format().as_str() {
            _ if options.0.contains_key("compression") => return Ok(None),
            "binary" => Vec::new(),
            "text" => FOR_TEXT.to_vec(),
            "csv" => [&FOR_TEXT[..], &FOR_CSV].concat(),
            _ => return Ok(None),
        };
        let is_known = |name: &&String| {
            allowed.contains(&name.as_str())
                || ["format", "encoding", "freeze"].contains(&name.as_str())
        };
        if let Some(name) = options.0.keys().find(|name| !is_known(name)) {
            return Err(PgError::unsupported(format!(
                "the option {name} of COPY in the format {}",
                options.format()
            )));
        }
        match options.text("encoding").map(|name| name.to_lowercase().replace('-', "")) {
            Some(name) if name != "utf8" => {
                Err(PgError::unsupported("an encoding other than UTF8"))
            }
            _ => Ok(Some(options)),
        }
    }

    fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name)?.first().map(String::as_str)
    }

    fn format(&self) -> String {
        self.text("format").unwrap_or("text").to_lowercase()
    }

    fn byte(&self, name: &str, default: u8) -> Result<u8> {
        match self.text(name).map(str::as_bytes) {
            None => Ok(default),
            Some(&[byte]) if !b"\r\n".contains(&byte) => Ok(byte),
            Some(_) => {
                Err(invalid(format!("{name} must be one character of one byte, and no line break")))
            }
        }
    }

    /// For each column, whether this option names it.
    fn marks(&self, name: &str, columns: &[Column]) -> Result<Vec<bool>> {
        let names = self.0.get(name).map_or(&[][..], Vec::as_slice);
        let means = |name: &str, column: &Column| {
            name == ALL_COLUMNS || column.name().eq_ignore_ascii_case(name)
        };
        match names.iter().find(|name| !columns.iter().any(|column| means(name, column))) {
            Some(unknown) => Err(PgError::new(
                code::NO_COLUMN,
                format!("{name} names {unknown}, which is not copied"),
            )),
            None => Ok(columns
                .iter()
                .map(|column| names.iter().any(|name| means(name, column)))
                .collect()),
        }
    }

    pub(in crate::postgres) fn layout(&self, columns: &[Column]) -> Result<Layout> {
        let csv = match self.format().as_str() {
            "binary" => return Ok(Layout::Binary),
            "csv" => Some(Csv {
                quote: self.byte("quote", b'"')?,
                escape: self.byte("escape", self.byte("quote", b'"')?)?,
                force_quote: self.marks("force_quote", columns)?,
                force_null: self.marks("force_null", columns)?,
                force_not_null: self.marks("force_not_null", columns)?,
            }),
            _ => None,
        };
        let header = match self.text("header").map(|value| (value, flag(value))) {
            None | Some((_, Some(false))) => Header::Absent,
            Some((_, Some(true))) => Header::Present,
            Some((value, None)) if value.eq_ignore_ascii_case("match") => Header::Matching,
            Some(_) => return Err(invalid("header must be true, false or match")),
        };
        let delimiter = self.byte("delimiter", if csv.is_some() { b',' } else { b'\t' })?;
        let null =
            self.text("null").unwrap_or(if csv.is_some() { "" } else { "\\N" }).as_bytes().to_vec();
        let is_taken = match &csv {
            Some(csv) => delimiter == csv.quote || null.contains(&csv.quote),
            None => {
                delimiter.is_ascii_lowercase()
                    || delimiter.is_ascii_digit()
                    || b"\\.".contains(&delimiter)
            }
        };
        if is_taken || null.iter().any(|byte| [delimiter, b'\r', b'\n'].contains(byte)) {
            return Err(invalid(
                "the delimiter, the quote and the text for NULL could not be told apart",
            ));
        }
        Ok(Layout::Text(Style { delimiter, null, header, csv }.into()))
    }
}

fn invalid(message: impl Into<String>) -> PgError {
    PgError::new(code::BAD_SETTING, message)
}

fn option(words: &mut Words<'_>) -> Result<(String, Vec<String>)> {
    let name = words.name()?;
    words.eat_token(&Token::Eq);
    let values = match words.parenthesized() {
        Some(columns) => columns.list(Words::name)?,
        None if words.eat_token(&Token::Mul) => vec![ALL_COLUMNS.to_owned()],
        None if matches!(words.peek(), None | Some(Token::Comma)) => vec!["true".to_owned()],
        None => vec![words.value()?],
    };
    Ok((name, values))
}

/// One of `CSV HEADER DELIMITER AS ';'`.
fn old_option(words: &mut Words<'_>) -> Result<(String, Vec<String>)> {
    let forced = [
        ("FORCE QUOTE", "force_quote"),
        ("FORCE NULL", "force_null"),
        ("FORCE NOT NULL", "force_not_null"),
    ];
    if let Some((_, name)) = forced.into_iter().find(|(phrase, _)| words.eat(phrase)) {
        let mut columns = vec![if words.eat_token(&Token::Mul) {
            ALL_COLUMNS.to_owned()
        } else {
            words.name()?
        }];
        while words.eat_token(&Token::Comma) {
            columns.push(words.name()?);
        }
        return Ok((name.to_owned(), columns));
    }
    let name = words.name()?;
    Ok(match name.as_str() {
        "csv" | "binary" => ("format".to_owned(), vec![name]),
        "header" | "freeze" => (name, vec!["true".to_owned()]),
        "delimiter" | "null" | "quote" | "escape" | "encoding" => {
            words.eat("AS");
            (name, vec![words.value()?])
        }
        _ => return Err(PgError::unsupported(format!("{} in COPY", name.to_uppercase()))),
    })
}
