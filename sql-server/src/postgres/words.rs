//! Reading a statement's tokens, for what the server does itself.

use std::ops::Range;

use iceberg_datafusion::datafusion::sql::sqlparser::tokenizer::Token;
use iceberg_datafusion::script;

use super::error::{PgError, Result, code};

const MAX_LOGGED_BYTES: usize = 1000;

/// A token, and its bytes in the statement.
pub(super) type Located = (Token, Range<usize>);

#[derive(Clone, Copy)]
pub(super) struct Words<'a> {
    sql: &'a str,
    tokens: &'a [Located],
}

pub(super) fn is_word(token: &Token, word: &str) -> bool {
    matches!(token, Token::Word(it) if it.quote_style.is_none() && it.value.eq_ignore_ascii_case(word))
}

impl<'a> Words<'a> {
    pub(super) fn new(sql: &'a str, tokens: &'a [Located]) -> Self {
        Self { sql, tokens }
    }

    pub(super) fn is_done(&self) -> bool {
        self.tokens.is_empty()
    }

    pub(super) fn peek(&self) -> Option<&'a Token> {
        self.tokens.first().map(|(token, _)| token)
    }

    pub(super) fn next(&mut self) -> Option<&'a Token> {
        self.tokens.split_off_first().map(|(token, _)| token)
    }

    /// Passes these keywords, if they all come next.
    pub(super) fn eat(&mut self, phrase: &str) -> bool {
        let mut rest = *self;
        let is_there =
            phrase.split(' ').all(|word| rest.next().is_some_and(|token| is_word(token, word)));
        if is_there {
            *self = rest;
        }
        is_there
    }

    pub(super) fn eat_any(&mut self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.eat(phrase))
    }

    pub(super) fn eat_token(&mut self, token: &Token) -> bool {
        self.peek() == Some(token) && self.next().is_some()
    }

    /// Whether these keywords come anywhere from here on.
    pub(super) fn contains(&self, phrase: &str) -> bool {
        (0..self.tokens.len()).any(|at| Self { tokens: &self.tokens[at..], ..*self }.eat(phrase))
    }

    /// A name, in lower case unless it is quoted.
    pub(super) fn name(&mut self) -> Result<String> {
        match self.peek() {
            Some(Token::Word(word)) => {
                self.next();
                Ok(if word.quote_style.is_some() {
                    word.value.clone()
                } else {
                    word.value.to_lowercase()
                })
            }
            _ => Err(self.expected("a name")),
        }
    }

    /// A string, number or word.
    pub(super) fn value(&mut self) -> Result<String> {
        let sign = if self.eat_token(&Token::Minus) { "-" } else { "" };
        self.eat_token(&Token::Plus);
        let value = match self.peek() {
            Some(Token::Word(word)) => &word.value,
            Some(
                Token::SingleQuotedString(text)
                | Token::DoubleQuotedString(text)
                | Token::EscapedStringLiteral(text)
                | Token::Number(text, _),
            ) => text,
            _ => return Err(self.expected("a value")),
        };
        self.next();
        Ok(format!("{sign}{value}"))
    }

    /// What is in the parentheses that come next, if some do.
    pub(super) fn parenthesized(&mut self) -> Option<Self> {
        let mut depth = 0;
        self.peek().filter(|token| **token == Token::LParen)?;
        let end = self.tokens.iter().position(|(token, _)| {
            depth += i32::from(*token == Token::LParen) - i32::from(*token == Token::RParen);
            depth == 0
        })?;
        let inside = Self { tokens: &self.tokens[1..end], ..*self };
        self.tokens = &self.tokens[end + 1..];
        Some(inside)
    }

    /// A name of one or more parts, as it was written.
    pub(super) fn dotted_name(&mut self) -> Result<&'a str> {
        let start = *self;
        self.name()?;
        while self.eat_token(&Token::Period) {
            self.name()?;
        }
        Ok(Self { tokens: &start.tokens[..start.tokens.len() - self.tokens.len()], ..start }.text())
    }

    /// Items with commas between them, up to the end.
    pub(super) fn list<T>(
        mut self,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = vec![item(&mut self)?];
        while self.eat_token(&Token::Comma) {
            items.push(item(&mut self)?);
        }
        self.end(items)
    }

    /// The text of the tokens that are left.
    pub(super) fn text(&self) -> &'a str {
        let ends = self.tokens.first().zip(self.tokens.last());
        ends.map_or("", |((_, first), (_, last))| &self.sql[first.start..last.end])
    }

    /// Gives `parsed`, if nothing is left.
    pub(super) fn end<T>(&self, parsed: T) -> Result<T> {
        self.is_done().then_some(parsed).ok_or_else(|| self.expected("the end of the statement"))
    }

    pub(super) fn expected(&self, what: &str) -> PgError {
        let found = self.peek().map_or("the end".to_owned(), ToString::to_string);
        PgError::new(code::SYNTAX, format!("syntax error: expected {what}, found {found}"))
    }

    /// The statement for a log: without comments or values, and only its first word if names might be secrets too.
    pub(super) fn masked(&self) -> String {
        let shown = if script::holds_secrets(self.sql) {
            self.tokens.len().min(1)
        } else {
            self.tokens.len()
        };
        let (mut text, mut end) = (String::new(), None);
        for (token, bytes) in &self.tokens[..shown] {
            if text.len() > MAX_LOGGED_BYTES {
                break;
            }
            let written = &self.sql[bytes.clone()];
            let is_value = match token {
                Token::Word(_) | Token::Placeholder(_) => false,
                _ => written.contains(|c: char| c.is_alphanumeric() || "'\"$".contains(c)),
            };
            text +=
                if end.replace(bytes.end).is_some_and(|end| end < bytes.start) { " " } else { "" };
            text += if is_value { "?" } else { written };
        }
        if text.len() > MAX_LOGGED_BYTES || shown < self.tokens.len() {
            text.truncate(text.floor_char_boundary(MAX_LOGGED_BYTES));
            text += " ...";
        }
        text
    }
}
