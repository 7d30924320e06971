//! PostgreSQL's spellings that the engine's parser does not read.

use std::borrow::Cow;
use std::ops::Range;

use iceberg_datafusion::Dialect;
use iceberg_datafusion::datafusion::sql::sqlparser::tokenizer::Token;
use itertools::Itertools;

use super::{functions, rewrite, table};
use crate::postgres::error::{PgError, Result, code};
use crate::postgres::types::split_array;
use crate::postgres::words::{Located, is_word};

/// ADBC sends this as it connects, to learn the fields of composite types. There are none, and it would load every table.
const FIELDS_OF_TYPES: &str =
    "SELECT attrelid, attname, atttypid FROM pg_catalog.pg_attribute ORDER BY attrelid, attnum";

/// Words that are calls without parentheses, and their functions.
const BARE_CALLS: [(&str, &str); 5] = [
    ("current_user", "getpgusername"),
    ("session_user", "getpgusername"),
    ("current_role", "getpgusername"),
    ("current_catalog", "current_database"),
    ("current_schema", "current_schema"),
];

pub(in crate::postgres) struct Respelled<'a> {
    /// What is left out becomes spaces, so that most errors keep their positions.
    pub(in crate::postgres) sql: Cow<'a, str>,
    /// Whether it is PostgreSQL's SQL, whatever the session's dialect.
    pub(in crate::postgres) names_pg_catalog: bool,
    pub(in crate::postgres) needs_rewriting: bool,
}

pub(in crate::postgres) fn respell<'a>(
    sql: &'a str,
    tokens: &[Located],
    dialect: Dialect,
) -> Result<Respelled<'a>> {
    if sql.split_whitespace().eq(FIELDS_OF_TYPES.split(' ')) {
        let sql = "SELECT attrelid, attname, atttypid FROM pg_attribute WHERE false".into();
        return Ok(Respelled { sql, names_pg_catalog: true, needs_rewriting: true });
    }
    let (mut text, mut done, mut at) = (String::new(), 0, 0);
    while at < tokens.len() {
        match edit(sql, tokens, at, dialect)? {
            Some((replaced, new)) => {
                let bytes =
                    tokens[replaced.start].1.start.max(done)..tokens[replaced.end - 1].1.end;
                text.extend([
                    &sql[done..bytes.start],
                    &new,
                    &" ".repeat(bytes.len().saturating_sub(new.len())),
                ]);
                (done, at) = (bytes.end, replaced.end);
            }
            None => at += 1,
        }
    }
    let words = || {
        tokens.iter().filter_map(|(token, _)| {
            if let Token::Word(word) = token { Some(word.value.as_str()) } else { None }
        })
    };
    let is_catalog = |word: &str| {
        word.get(..3).is_some_and(|start| start.eq_ignore_ascii_case("pg_"))
            && (word.eq_ignore_ascii_case("pg_catalog") || table::find(word, false).is_some())
    };
    let names_pg_catalog = words().any(is_catalog);
    let is_ours = |word: &str| {
        word.eq_ignore_ascii_case("information_schema")
            || functions::is_ours(word)
            || rewrite::knows(word)
    };
    let needs_rewriting = names_pg_catalog || done > 0 || words().unique().any(is_ours);
    let sql = if done == 0 { sql.into() } else { (text + &sql[done..]).into() };
    Ok(Respelled { sql, names_pg_catalog, needs_rewriting })
}

/// The tokens to replace from `at` on, and their new text.
fn edit(
    sql: &str,
    tokens: &[Located],
    at: usize,
    dialect: Dialect,
) -> Result<Option<(Range<usize>, String)>> {
    let token = |distance: isize| {
        at.checked_add_signed(distance)
            .and_then(|at| tokens.get(at))
            .map_or(&Token::EOF, |it| &it.0)
    };
    let is_named = |distance, name: &str| matches!(token(distance), Token::Word(word) if word.value.eq_ignore_ascii_case(name));
    let is_prefix =
        |distance| is_named(distance, "pg_catalog") && *token(distance + 1) == Token::Period;
    let replace = |count: isize, text: &str| Some((at..at + count as usize, text.to_owned()));
    Ok(match token(0) {
        Token::Word(_) if is_prefix(0) => replace(2, ""),
        // With its database before it.
        Token::Word(_) if *token(1) == Token::Period && is_prefix(2) => replace(4, ""),
        word if is_word(word, "OPERATOR")
            && *token(1) == Token::LParen
            && is_prefix(2)
            && *token(5) == Token::RParen =>
        {
            replace(6, &sql[tokens[at + 4].1.clone()])
        }
        // Without digits it would hold only whole numbers, where PostgreSQL's holds any.
        word if is_word(word, "NUMERIC") || is_word(word, "DECIMAL") => {
            is_bare_column_type(tokens, at).then(|| replace(1, "DECIMAL(38, 10)")).flatten()
        }
        Token::Caret if dialect == Dialect::Icesql => {
            return Err(PgError::new(
                code::UNSUPPORTED,
                "^ is a power to PostgreSQL and the bitwise XOR to icesql, so the server refuses it; write power(x, y)",
            ));
        }
        // Text is always ordered by its bytes.
        word if is_word(word, "COLLATE") => {
            let name = if is_prefix(1) { 3 } else { 1 };
            (is_named(name, "default") || is_named(name, "C"))
                .then(|| replace(name + 1, ""))
                .flatten()
        }
        Token::Word(_)
            if *token(1) != Token::LParen
                && *token(-1) != Token::Period
                && !is_word(token(-1), "AS") =>
        {
            let call = BARE_CALLS.iter().find(|(word, _)| is_word(token(0), word));
            call.and_then(|(_, function)| replace(1, &format!("{function}()")))
        }
        Token::SingleQuotedString(text) if text.starts_with('{') => {
            let is_quantified = *token(-1) == Token::LParen
                && ["ANY", "ALL"].iter().any(|word| is_word(token(-2), word));
            let is_cast = *token(1) == Token::DoubleColon
                && *token(if is_prefix(2) { 5 } else { 3 }) == Token::LBracket;
            let literal = |element: Option<String>| {
                element.map_or("NULL".to_owned(), |text| format!("'{}'", text.replace('\'', "''")))
            };
            // Dialects disagree on what a backslash in a string means.
            match (is_quantified || is_cast) && !text.contains('\\') {
                true => replace(
                    1,
                    &format!("ARRAY[{}]", split_array(text)?.into_iter().map(literal).join(", ")),
                ),
                false => None,
            }
        }
        _ => None,
    })
}

/// Whether the word at `at` is a type without arguments, in a column of `CREATE TABLE` or `ALTER TABLE`.
fn is_bare_column_type(tokens: &[Located], at: usize) -> bool {
    let is_any = |token: &Token, words: &[&str]| words.iter().any(|word| is_word(token, word));
    let ends =
        tokens.get(at + 1).is_none_or(|(next, _)| !matches!(next, Token::LParen | Token::Period));
    let [(verb, _), .., (before, _), (name @ Token::Word(_), _)] = &tokens[..at] else {
        return false;
    };
    let starts_column = matches!(before, Token::LParen | Token::Comma)
        || is_any(before, &["ADD", "COLUMN", "EXISTS"]);
    is_any(verb, &["CREATE", "ALTER", "REPLACE"])
        && ends
        && (is_word(name, "TYPE") || starts_column && !is_any(name, &["COLUMN"]))
        && !tokens[..at].iter().any(|(token, _)| is_any(token, &["SELECT", "FROM"]))
}
