//! Cutting a script, or what was typed so far, into statements.
//!
//! ```
//! use iceberg_datafusion::script;
//!
//! let pieces = script::split("SELECT ';'; -- one\nSELECT 2");
//! assert_eq!(pieces.iter().map(|piece| piece.text()).collect::<Vec<_>>(), ["SELECT ';'", "SELECT 2"]);
//! assert!(!script::is_complete("SELECT 'a;"));
//! ```

use std::ops::Range;

use datafusion::sql::sqlparser::ast::Query;
use datafusion::sql::sqlparser::tokenizer::Token;
use icesql_functions::Dialect;

use crate::SqlError;
use crate::sql_error::Offsets;
use crate::syntax::parse;

/// Tokens take many times the room of their text, so a long script is tokenized a window at a time.
const WINDOW_BYTES: usize = 64 * 1024;

/// One statement of a script.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Piece<'a> {
    text: &'a str,
    offset: usize,
    terminated: bool,
}

impl<'a> Piece<'a> {
    /// The statement, without the comments before it or its semicolon.
    pub fn text(&self) -> &'a str {
        self.text
    }

    /// The byte of the script at which the statement starts.
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// Whether a semicolon ends it. Only the last statement of a script can lack one.
    pub fn is_terminated(&self) -> bool {
        self.terminated
    }
}

/// The statements of `script`, leaving out empty ones.
///
/// This never fails: text with an unclosed quote or comment becomes the last statement, and running
/// it reports the fault.
pub fn split(script: &str) -> Vec<Piece<'_>> {
    split_in(script, Dialect::default())
}

/// Like [`split`], for any dialect. In Spark's, `\'` does not end a string.
pub fn split_in(script: &str, dialect: Dialect) -> Vec<Piece<'_>> {
    let mut pieces = Vec::new();
    let mut base = script.len() - script.trim_start_matches('\u{feff}').len();
    let mut window = WINDOW_BYTES;
    loop {
        let end = script.floor_char_boundary(base.saturating_add(window));
        let text = &script[base..end];
        let mut tokens = Vec::new();
        let stopped = parse::tokens::read(text, dialect, &mut tokens).is_err();
        let mut offsets = Offsets::new(text);
        let (mut start, mut done) = (None, 0);
        for token in &tokens {
            match token.token {
                Token::Whitespace(_) => {}
                Token::SemiColon => {
                    let semicolon = offsets.advance_to(token.span.start);
                    if let Some(start) = start.take() {
                        let text = text[start..semicolon].trim_end();
                        pieces.push(Piece { text, offset: base + start, terminated: true });
                    }
                    done = offsets.advance_to(token.span.end);
                }
                _ => start = start.or_else(|| Some(offsets.advance_to(token.span.start))),
            }
        }
        if end == script.len() {
            let unreadable = stopped
                .then(|| tokens.last().map_or(0, |token| offsets.advance_to(token.span.end)));
            if let Some(start) = start.or(unreadable) {
                pieces.push(Piece {
                    text: text[start..].trim_end(),
                    offset: base + start,
                    terminated: false,
                });
            }
            return pieces;
        }
        base += done;
        window = if done == 0 { window.saturating_mul(4) } else { WINDOW_BYTES };
    }
}

/// Whether `text` holds no unfinished statement, so that a prompt need not ask for another line.
pub fn is_complete(text: &str) -> bool {
    is_complete_in(text, Dialect::default())
}

/// Like [`is_complete`], for any dialect.
pub fn is_complete_in(text: &str, dialect: Dialect) -> bool {
    split_in(text, dialect).last().is_none_or(Piece::is_terminated)
}

/// The tokens of `sql` and their bytes, without white space and comments. Also tells whether that is all of it.
#[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
pub(crate) fn tokens(sql: &str, dialect: Dialect) -> (Vec<(Token, Range<usize>)>, bool) {
    let (mut tokens, mut offsets) = (Vec::new(), Offsets::new(sql));
    let is_whole = parse::tokens::read(sql, dialect, &mut tokens).is_ok();
    let tokens = tokens.into_iter().filter(|it| !matches!(it.token, Token::Whitespace(_)));
    let located = tokens
        .map(|it| (it.token, offsets.advance_to(it.span.start)..offsets.advance_to(it.span.end)));
    (located.collect(), is_whole)
}

/// Parses a query in the default dialect.
#[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
pub(crate) fn parse_query(sql: &str) -> Result<Box<Query>, SqlError> {
    Ok(parse::query(sql, Dialect::default())?)
}

/// Parses one statement without running it.
#[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
pub(crate) fn check_syntax(sql: &str) -> Result<(), SqlError> {
    parse::statement(sql, Dialect::default(), &|_| None)
        .map(drop)
        .map_err(|error| SqlError::new(error, sql))
}

/// Whether `text` may hold a password or key, and so should stay out of a history or a log.
///
/// This errs towards yes, and does not need the text to be valid SQL.
pub fn holds_secrets(text: &str) -> bool {
    const KEYS: [&str; 6] = ["secret", "password", "credential", "token", "authorization", "key"];
    let text = text.to_ascii_lowercase();
    let pieces = split(&text);
    let attaches = pieces.iter().any(|piece| piece.text.starts_with("attach"));
    let secret_variable = pieces.iter().any(|piece| {
        let name = piece.text.split('=').next().unwrap_or_default();
        name.starts_with("set") && name.contains("var") && KEYS.iter().any(|key| name.contains(key))
    });
    let url_with_secret = text.split("://").skip(1).any(|rest| {
        let url = rest.split(|c: char| c == '\'' || c.is_whitespace()).next().unwrap_or_default();
        url.contains(['@', '?'])
    });
    // A dotted or hyphenated setting such as `'s3.secret-access-key' = ..`, unlike a column named `token`.
    let secret_setting = text.split('=').rev().skip(1).any(|before| {
        let before = before.trim_end();
        let name = before
            .trim_end_matches(['\'', '"'])
            .rsplit([' ', '\n', '\t', '(', ',', '\'', '"'])
            .next();
        name.is_some_and(|name| {
            (before.ends_with('\'') || name.contains('-')) && KEYS.iter().any(|k| name.contains(k))
        })
    });
    let has_storage_options = text.contains("iceberg_scan")
        && KEYS.iter().any(|key| text.split("map").skip(1).any(|map| map.contains(key)));
    attaches || secret_variable || url_with_secret || secret_setting || has_storage_options
}
